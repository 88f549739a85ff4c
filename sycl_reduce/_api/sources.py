"""What a public function reduces: usually one array, over some of its axes."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import Array, Device
from .._backends.select import namespace_of
from .._execution import programs
from .._execution.pieces import Pieces
from .._execution.programs import NO_PARAMETER, Job
from .._planning.plan import Parameter, Plan, parameter_of
from .._planning.policy import TilePolicy
from .arguments import Axes, as_array, checked_axes, checked_dtype, result_shape
from .containers import host_array
from .recipes import BOOL, Request, Types, extremes, truth


class Planned(Exception):
    """Carries a plan out of the public function that was asked for it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan


class Source(ABC):
    """Public functions choose a reducer from `types`, and hand it to `reduce`."""

    types: Types
    is_masked = False

    @abstractmethod
    def reduce(self, request: Request, number: Any = None, second: Any = None) -> list[Array]:
        """`number` is ddof, an order or `initial`; `second` is broadcast against the input."""

    def deliver(self, result: Array) -> Any:
        return result[()] if isinstance(result, np.ndarray) else result

    def cast(self, result: Array, dtype: np.dtype) -> Array:
        home = select.home_of(result)
        return result.astype(dtype) if home is None else home.stage(result, dtype)

    def one(self, request: Request, number: Any = None, second: Any = None) -> Any:
        return self.deliver(self.reduce(request, number, second)[0])


class Wrapped(ABC):
    """Stands in for the array in a call, to give it another kind of source."""

    @abstractmethod
    def source(self, **options: Any) -> Source: ...


def source_of(a: Any, **options: Any) -> Source:
    return a.source(**options) if isinstance(a, Wrapped) else ArraySource(a, **options)


@functools.lru_cache(maxsize=256, typed=True)
def _parameter(number: Any, negative: bool, element: str) -> Parameter:
    return parameter_of(number, np.dtype(element.rpartition("_")[2]))


def parameter(request: Request, number: Any) -> Parameter:
    if number is None:
        return NO_PARAMETER
    # 0.0 and -0.0 are one key to a cache.
    return _parameter(number, str(number).startswith("-"), request.recipe.spec.element)


def readable(device: Device, home: Device | None, types: Types, array: Array) -> bool:
    """Whether the device's kernels can read an array where and as it is."""
    is_within_reach = home is not None or device.holds_host_arrays
    return is_within_reach and array.dtype == types.available(checked_dtype(array.dtype))


def within_reach(
    device: Device, home: Device | None, types: Types, array: Array, convert_to: np.dtype | None
) -> Array:
    """The array itself if the device can read it and no cast is asked for, or else a whole copy."""
    if convert_to is not None:
        return device.stage(array, convert_to)
    if readable(device, home, types, array):
        return array
    return device.stage(array, types.available(checked_dtype(array.dtype)))


def check_one_input(request: Request, second: Any, how: str) -> None:
    if second is not None:
        raise TypeError(f"a reduction {how} has one input, so mean= does not apply")
    if request.nan_as is not None:
        raise TypeError(f"a reduction {how} cannot skip NaNs with an integer dtype=")


def refuse_empty(operation: str) -> ValueError:
    if operation.startswith("arg"):
        return ValueError(f"attempt to get {operation} of an empty sequence")
    return ValueError(f"zero-size array to reduction operation {operation} which has no identity")


class ArraySource(Source):
    progress: Callable[[int], object] | None = None
    only_plans = False

    def __init__(
        self,
        a: Any,
        *,
        axis: Axes = None,
        keepdims: bool = False,
        out: Array = None,
        where: Any = True,
        device: Any = None,
        policy: TilePolicy | None = None,
    ) -> None:
        self.x, self.home = x, home = as_array(a)
        dtype = checked_dtype(x.dtype)
        self.axes = checked_axes(axis, x.ndim)
        self.shape = result_shape(x.shape, self.axes, keepdims)
        if policy is not None and not isinstance(policy, TilePolicy):
            raise TypeError(f"policy must be a TilePolicy, not {policy!r}")
        self.named_device, self.device = device, select.device_for(home, device, needs_fp64=True)
        self.types, self.policy, self.out = Types(dtype, self.device.limits.has_fp64), policy, out
        self.is_masked = where is not True
        self.mask = self._mask(where) if self.is_masked else None
        if out is not None:
            self._check_out(out)

    def _beside(self, data: Any, name: str) -> Array:
        """Another operand, where x is and with its shape."""
        array, home = as_array(data)
        dtype = checked_dtype(array.dtype)
        if home is None and self.home is not None:
            array = self.home.stage(array, self.types.available(dtype))
        elif home is not self.home:
            raise ValueError(f"{name} and the input are on different queues or devices")
        if array.shape == self.x.shape:
            return array
        try:
            return namespace_of(array).broadcast_to(array, self.x.shape)
        except ValueError:
            raise ValueError(
                f"{name} of shape {array.shape} cannot be broadcast to {self.x.shape}"
            ) from None

    def _mask(self, where: Any) -> Array:
        where = as_array(where)[0] if hasattr(where, "dtype") else host_array(where, BOOL)
        if where.dtype != BOOL:
            raise TypeError(f"where must be boolean, not {where.dtype}")
        return self._beside(where, "where")

    def _check_out(self, out: Array) -> None:
        home = select.home_of(out)
        if (home is None) != (self.home is None) or not (home or isinstance(out, np.ndarray)):
            raise TypeError(
                f"out must be the same kind of array as the input, not {type(out).__name__}"
            )
        if home is not self.home:
            raise ValueError("out and the input are on different queues or devices")
        if out.shape != self.shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {self.shape}")
        if not select.is_writable(out):
            raise ValueError("out is read-only")

    def _check_identity(self, operation: str) -> None:
        if self.is_masked:
            raise ValueError(
                f"reduction operation '{operation}' does not have an identity, "
                "so to use a where mask one has to specify 'initial'"
            )
        if 0 in [self.x.shape[axis] for axis in self.axes]:
            raise refuse_empty(operation)

    def _staged_as(self, operand: Array, convert_to: np.dtype | None = None) -> np.dtype | None:
        if operand is None or convert_to is not None:
            return convert_to
        if readable(self.device, self.home, self.types, operand):
            return None
        return self.types.available(checked_dtype(operand.dtype))

    def place(self, request: Request, second: Array = None) -> None:
        if self.home is None:
            needs_fp64 = request.needs_fp64(self.x, second)
            self.device = select.for_host_data(self.named_device, needs_fp64=needs_fp64)

    def reduce(self, request: Request, number: Any = None, second: Any = None) -> list[Array]:
        if request.lacks_identity:
            self._check_identity(request.lacks_identity)
        y = None if second is None else self._beside(second, "the second input")
        self.place(request, y)
        job = Job(
            request.recipe,
            (self.x, y, self.mask),
            self.axes,
            self.policy,
            parameter(request, number),
        )
        device, pieces = self.device, None
        if self.home is None or request.convert_to is not None:
            staged_as = (
                self._staged_as(self.x, request.convert_to),
                self._staged_as(y),
                self._staged_as(self.mask),
            )
            if self.progress or any(dtype is not None for dtype in staged_as):
                pieces = Pieces(device, job, staged_as, request.nan_as, on_host=self.home is None)
        if self.only_plans:
            raise Planned(programs.plan_of(device, pieces.first_job() if pieces else job))
        if pieces:
            with device.current():
                results = pieces.run(self.shape, self.progress or (lambda _: None))
        else:
            results = programs.run(device, job, self.shape)
        if request.recipe.skip_nan and request.recipe.spec.family == "arg":
            self._check_found(results[0])
        return results

    def _fetched(self, request: Request, number: Any = None) -> np.ndarray:
        (result,) = self.reduce(request, number)
        return result if self.home is None else self.home.to_host(result)

    def holds(self, quantifier: str) -> bool:
        """Whether "any" or "all" values are true. It waits."""
        return bool(self._fetched(truth(quantifier)))

    def _check_found(self, indices: Array) -> None:
        source = copy(self)
        source.x, source.axes, source.shape = indices, tuple(range(indices.ndim)), ()
        source.policy = source.progress = None
        types = Types(indices.dtype, self.types.has_fp64)
        if source._fetched(extremes(types, ("min",), False, True), 0) < 0:
            raise ValueError("All-NaN slice encountered")

    def deliver(self, result: Array) -> Any:
        if self.out is None:
            return super().deliver(result)
        # The result is complete before this copy, so `out` may overlap the input.
        with self.device.current():
            namespace_of(result).copyto(self.out, result, casting="unsafe")
        return self.out


class Watched(Wrapped):
    """An array whose reduction reports each piece's number of values, or is only planned."""

    def __init__(
        self, a: Any, progress: Callable[[int], object] | None = None, *, only_plans: bool = False
    ) -> None:
        self.a, self.progress, self.only_plans = a, progress, only_plans

    def of(self, a: Any) -> Watched:
        return Watched(a, self.progress, only_plans=self.only_plans)

    def source(self, **options: Any) -> Source:
        source = ArraySource(self.a, **options)
        source.progress, source.only_plans = self.progress, self.only_plans
        return source
