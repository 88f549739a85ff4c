"""What an operation is, and a call of one."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._backends.device import is_tensor
from .._backends.select import home_of
from .._inputs.arguments import checked_flag, checked_initial
from .._inputs.computed import Operand, Operands
from .._inputs.containers import host_array
from .._inputs.dlpack import is_foreign
from .._inputs.views import is_writable
from .._planning.arguments import INITIAL, MOMENTUM, number_words
from .._planning.cuts import Shape
from .._planning.policy import TilePolicy
from .._planning.requests import Request
from .parts import Parts
from .types import Types, types_of

Arguments = dict[str, Any]  # by parameter
FLAGS = {"keepdims", "skipna", "exact", "bias", "fisher", "returned"}


RUNNING = ("running_mean", "running_var")


def _own(options: Arguments) -> Arguments:
    return {n: v for n, v in options.items() if n not in ("axis", "keepdims", "device", "policy")}


class Operation:
    """It keys the cache, by identity."""

    arrays: Mapping[str, str]  # the parameter that holds each operand, with x first
    required: tuple[str, ...] = ()  # the operands besides x that may not be None
    variable: str  # a number that may change from call to call. `bind` is told if it was given

    original: "Operation | None" = None  # of a twin for masked arrays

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
    original: "Reduction | None" = None
    required: tuple[str, ...] = ()
    variable = "initial"

    @cached_property
    def for_masked_arrays(self) -> "Reduction":
        """Its inputs have been arranged, and its results on the host are masked arrays."""
        return Reduction(self.bind, self.arrays, original=self)

    def request(self, types: Types, shape: Shape, options: Arguments) -> Request:
        return self.bind(types, **_own(options))

    def words(self, request: Request, arguments: Arguments, views: Operands) -> dict[Any, int]:
        """The kernels' arguments that hold a call's `initial`."""
        if request.initial is None or not request.takes_initial:
            return {}
        initial = checked_initial(arguments["initial"], request.initial)
        return dict(zip(INITIAL, number_words(initial, request.spec.number_type), strict=True))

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
    """`bind(types, shape, **options)` gives a request that has a layer."""

    bind: Callable[..., Request]
    arrays: Mapping[str, str]
    variable = "momentum"

    def request(self, types: Types, shape: Shape, options: Arguments) -> Request:
        return self.bind(types, shape, **_own(options))

    def words(self, request: Request, arguments: Arguments, views: Operands) -> dict[Any, int]:
        """The momentum of a call that updates its running statistics, which it must be able to."""
        if not ((layer := request.layer) and layer.blends and layer.running_spec):
            return {}
        for name in RUNNING:
            given, view = arguments[name], views[name]
            is_shared = isinstance(given, np.ndarray) or is_tensor(given)
            is_in_place = (home_of(given) or is_foreign(given)) if view.home else is_shared
            if not is_in_place or view.dtype.kind not in "fV":
                raise TypeError(
                    f"{name} is updated in place, so it must be a float array beside the input"
                )
            if not is_writable(view.owner):
                raise ValueError(f"{name} is read-only")
        dtype = layer.running_spec.number_type
        return {MOMENTUM: number_words(float(arguments["momentum"]), dtype).first}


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

    def options(self) -> Arguments:
        """The arguments that are not arrays."""
        operation, options = self.operation, self.arguments.copy()
        for name in operation.array_parameters:
            options.pop(name, None)
        if operation.variable in options:
            options[operation.variable] = options[operation.variable] is not None
        return options

    def gives_masked(self, views: Operands) -> bool:
        return self.operation.original is not None and views["x"].home is None

    def request(self, views: Operands, *, has_fp64: bool) -> Request:
        """What it computes, wherever its arrays lie."""
        options, parts = self.options(), self.parts
        if not isinstance(policy := options["policy"], TilePolicy | None):
            raise TypeError(f"policy must be a TilePolicy, not {policy!r}")
        for name in FLAGS & options.keys():
            checked_flag(options[name], name)
        types = types_of(views, has_fp64=has_fp64, may_be_empty=bool(parts) or "mask" in views)
        request = self.operation.request(types, views["x"].shape, options)
        request = parts.request(request, self.arguments, has_fp64=has_fp64) if parts else request
        return request.tolerating_empty() if self.gives_masked(views) else request

    def words(self, request: Request, views: Operands) -> dict[Any, int]:
        """Its own arguments for kernels. This also runs its precheck, and gives any warning."""
        if precheck := self.arguments.get("precheck"):
            precheck.run()
        if request.finish.discards_imaginary:
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=5)
        return self.operation.words(request, self.arguments, views)

    def inputs(self) -> dict[str, Any]:
        """By operand, with x first."""
        arguments, found = self.arguments, {}
        for name, parameter in self.operation.arrays.items():
            if arguments[parameter] is not None or name == "x":
                found[name] = arguments[parameter]
            elif name in self.operation.required:
                raise TypeError(f"{parameter} must be an array, not None")
        if (where := arguments.get("where", True)) is not True:
            is_typed = hasattr(where, "dtype") or hasattr(where, "__dlpack__")
            if isinstance(where, str):
                raise TypeError(f"where must be boolean, not the text {where!r}")
            found["mask"] = where if is_typed else host_array(where).astype(bool)
        return found
