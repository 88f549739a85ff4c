"""What an array must be like for our result to stand in for the original's."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..deferred import Deferred, ours
from .mechanism import LeftError, Offer, check_arguments, unusual_input

DEVICE_ARRAYS = ("dpnp", "ndarray"), ("cupy", "ndarray")

_select, _limits = Deferred("_backends.select"), Deferred("_backends.limits")


def is_on_device(data: Any) -> bool:
    return any(type(data) is getattr(sys.modules.get(m), name, None) for m, name in DEVICE_ARRAYS)


def size_of(data: Any) -> int:
    """It is -1 for what we never take. The chunks of a Dask array are offered one by one."""
    return data.size if type(data) is np.ndarray or is_on_device(data) else -1


def host_size(data: Any) -> int:
    return data.size if type(data) is np.ndarray else -1


def starred_data(values: tuple) -> Any:
    """The data of a wrapper whose parameters end in `*args, **kwargs`."""
    return values[-2][0] if values[-2] else next(iter(values[-1].values()), None)


def only(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """The options that are set, which must be among those."""
    given = {name: value for name, value in options.items() if value is not None}
    check_arguments(given, names)
    return given


@contextmanager
def leaving_on(*errors: type[Exception]) -> Iterator[None]:
    """For what our functions refuse by design. The program expects the original's exception."""
    try:
        yield
    except errors as error:
        raise LeftError(str(error)) from error


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    with leaving_on(TypeError, ValueError):
        axes = normalize_axis_tuple(range(rank) if axis is None else axis, rank)
    if not axes:
        raise LeftError("it reduces no axis")
    return tuple(sorted(axes))


def check_ddof(ddof: Any, fewest_values: float = math.inf) -> None:
    """With too few values, some libraries divide by zero or warn, where we give NaN."""
    if not isinstance(ddof, int | np.integer) or not 0 <= ddof < fewest_values:
        raise LeftError("its ddof is no integer below the number of values")


def _check_array(array: Any, *, may_be_on_device: bool) -> None:
    if type(array) is not np.ndarray and not (may_be_on_device and is_on_device(array)):
        raise unusual_input(array)
    if array.dtype.char not in "?bBhHiIlLqQfd" or array.dtype.metadata:
        raise LeftError(f"the dtype is {array.dtype}")
    if not (array.ndim and array.size):
        raise LeftError("the array has no axis or no value")


def largest_safe(dtype: Any, terms: int, power: int) -> float:
    """No sum of so many such powers, of values up to this or of their differences, overflows."""
    return float((float(np.finfo(dtype).max) / (4 * terms)) ** (1 / power) / 2)


class Admitted:
    """An array that we may reduce for another library. Making one raises if we may not."""

    def __init__(
        self,
        offer: Offer,
        data: Any,
        threshold: int,
        *others: Any,
        floats: bool = False,
        devices: bool = False,
        swapped: bool = False,
    ) -> None:
        """The flags ask for floats, and allow arrays on devices and in the other byte order."""
        for array in (data, *others):
            _check_array(array, may_be_on_device=devices)
            if not (swapped or array.dtype.isnative):
                raise LeftError("the data is in the other byte order")
        if floats and data.dtype.kind != "f":
            raise LeftError(f"the dtype is {data.dtype}")
        offer.require_size(data.size, threshold)
        if np.geterr()["under"] != "ignore":
            raise LeftError("NumPy is to report underflows")
        if len({type(array) for array in (data, *others)} - {np.ndarray}) > 1:
            raise LeftError("the arrays are of different libraries")
        self.offer, self.data = offer, data
        self.is_host = not any(map(is_on_device, (data, *others)))

    @cached_property
    def device(self) -> Any:
        """A copy to a GPU costs more than most of these calls, so it is the CPU unless named."""
        if not self.is_host:
            return None
        if self.offer.device is None and not _limits.leaves_room_for_runtime():
            raise LeftError("ulimit leaves too little address space for a runtime")
        device = "cpu" if self.offer.device is None else self.offer.device
        with leaving_on(TypeError):
            _select.for_host_data(device)
        return device

    def run(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return function(*arguments, device=self.device, **options)

    def require_moderate(
        self,
        terms: int = 1,
        power: int = 1,
        *,
        values: Any = None,
        dtype: Any = None,
        nans: bool = True,
    ) -> None:
        """Leave the call if the original may meet an infinity, in the data or on its way.

        Each library has its own values and warnings for those. A device's library has no warnings,
        and for much of this work no function either. Without `nans`, a NaN leaves the call too.
        """
        values = self.data if values is None else values
        floats = [each for each in (values.dtype, np.dtype(dtype)) if each.kind == "f"]
        limit = min((largest_safe(each, terms, power) for each in floats), default=math.inf)
        may_exceed = values.dtype.kind == "f" or 256**values.itemsize > limit
        if may_exceed and self.is_host:
            low, high = map(float, self.run(ours.minmax, values, skipna=nans))
            if math.isnan(low) and not nans:
                raise LeftError("the original has its own rules for NaNs")
            if low < -limit or high > limit:
                raise LeftError("an infinity or a huge value may need the original's warning")
