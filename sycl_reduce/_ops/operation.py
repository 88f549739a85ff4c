"""What an operation is, and a call of one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._inputs.computed import Operand, Operands
from .._inputs.containers import host_array
from .._planning.normalising.layers import Layer
from .._planning.requests import Request
from .parts import Parts

Arguments = dict[str, Any]  # by parameter


class Operation:
    """It keys the cache, by identity."""

    arrays: Mapping[str, str]  # the parameter that holds each operand, with x first
    variable: str  # a number that may change from call to call. `bind` is told if it was given

    @cached_property
    def parameters(self) -> Mapping[str, str]:
        return {**self.arrays, "mask": "where"}

    @cached_property
    def array_parameters(self) -> tuple[str, ...]:
        return *self.parameters.values(), "out", "precheck"


@dataclass(eq=False)
class Reduction(Operation):
    """`bind(types, **options)` gives a request.

    The options are the function's own parameters: all but its arrays, and `axis`, `keepdims`,
    `out`, `where`, `device` and `policy`, which mean the same everywhere.
    """

    bind: Callable[..., Request]
    arrays: Mapping[str, str] = field(default_factory=lambda: {"x": "a"})
    # `arrange(views, axis, keepdims)` aligns the views in place, and gives the axis to reduce.
    arrange: Callable[[dict[str, Operand], Any, bool], Any] | None = None
    original: "Reduction | None" = None  # of a twin for masked arrays
    variable = "initial"

    @cached_property
    def for_masked_arrays(self) -> "Reduction":
        """Its inputs have been arranged, and its results on the host are masked arrays."""
        return Reduction(self.bind, self.arrays, original=self)

    @property
    def gives_masked(self) -> bool:
        return self.original is not None

    def arranged(self, views: Operands, axis: Any, keepdims: bool) -> tuple[dict, Any]:
        """The operands, all in one shape, and the axis to reduce."""
        found = {name: views[name] for name in self.parameters if name in views}
        if "mask" in found and found["mask"].dtype.kind != "b":
            raise TypeError(f"where must be boolean, not {found['mask'].dtype}")
        if self.arrange:
            axis = self.arrange(found, axis, keepdims)
        if len(found) == 1:
            return found, axis
        shape = found["x"].shape
        return {n: view.broadcast_to(shape, self.parameters[n]) for n, view in found.items()}, axis


@dataclass(eq=False)
class Normalisation(Operation):
    """`bind(types, shape, **options)` gives a layer."""

    bind: Callable[..., Layer]
    arrays: Mapping[str, str]
    variable = "momentum"


class Precheck(NamedTuple):
    """A check of an operand's least and greatest value. It is the argument "precheck" of a call."""

    data: Any
    find_ends: Callable[[], np.ndarray]  # It gives none if there is no value.
    check: Callable[[Any, Any], None]

    def run(self) -> None:
        if (ends := self.find_ends()).size:
            self.check(*ends)


class Call(NamedTuple):
    operation: Reduction | Normalisation
    arguments: Arguments
    parts: Parts | None = None
    progress: Callable[[int], Any] | None = None  # is told of each piece's values, for host data

    def inputs(self) -> dict[str, Any]:
        """By operand, with x first."""
        arguments, found = self.arguments, {}
        for name, parameter in self.operation.arrays.items():
            if arguments[parameter] is not None or name == "x":
                found[name] = arguments[parameter]
        if (where := arguments.get("where", True)) is not True:
            is_typed = hasattr(where, "dtype") or hasattr(where, "__dlpack__")
            if isinstance(where, str):
                raise TypeError(f"where must be boolean, not the text {where!r}")
            found["mask"] = where if is_typed else host_array(where).astype(bool)
        return found
