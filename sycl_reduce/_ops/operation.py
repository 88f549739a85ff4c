"""What an operation is, and a call of one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from .._inputs.views import View
from .._planning.layers import Layer
from .._planning.problem import Request

Arguments = dict[str, Any]  # by parameter


class Operation:
    """It keys the cache, by identity."""

    arrays: Mapping[str, str]  # the parameter that holds each operand, with x first
    variable: str  # a number that may change from call to call. `bind` is told if it was given

    @cached_property
    def array_parameters(self) -> tuple[str, ...]:
        return *self.arrays.values(), "where", "out"


@dataclass(eq=False)
class Reduction(Operation):
    """`bind(types, **options)` gives a request.

    The options are the function's own parameters: all but its arrays, and `axis`, `keepdims`,
    `out`, `where`, `device` and `policy`, which mean the same everywhere.
    """

    bind: Callable[..., Request]
    arrays: Mapping[str, str] = field(default_factory=lambda: {"x": "a"})
    # `arrange(views, axis, keepdims)` aligns the views in place, and gives the axis to reduce.
    arrange: Callable[[dict[str, View], Any, bool], Any] | None = None
    variable = "initial"


@dataclass(eq=False)
class Normalisation(Operation):
    """`bind(types, shape, **options)` gives a layer."""

    bind: Callable[..., Layer]
    arrays: Mapping[str, str]
    variable = "momentum"


class Parts(NamedTuple):
    """How a collection divides its input."""

    noun: str  # "member", "segment" or "group"
    keys: Any  # a TensorRefArray, the offsets or the labels
    fill_value: Any
    num_groups: int | None = None


class Call(NamedTuple):
    operation: Reduction | Normalisation
    arguments: Arguments
    parts: Parts | None = None
