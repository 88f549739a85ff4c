"""Checking what users pass."""

import functools
import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._backends.device import Array, Device
from .._backends.select import home_of
from .containers import host_array

Axes = int | Sequence[int] | None
REDUCTION_MODULES = {
    f"{__package__}.{name}" for name in ("extremes", "norms", "reducer", "statistics", "totals")
}
WIDEST = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}


def checked_dtype(dtype: Any) -> np.dtype:
    """The same dtype in this machine's byte order."""
    dtype = np.dtype(dtype)
    if not 0 < dtype.itemsize <= WIDEST.get(dtype.kind, 0):
        raise TypeError(
            f"cannot reduce dtype {dtype}: only bool, integers, floats of up to 64 bits and "
            "their complex types are supported"
        )
    return dtype if dtype.isnative else dtype.newbyteorder()


def as_array(data: Any) -> tuple[Array, Device | None]:
    """The array, and its device unless it is host data."""
    if type(data) is np.ndarray:
        return data, None
    if (home := home_of(data)) is not None:
        return data, home
    return host_array(data), None


def _axis_number(axis: Any) -> int:
    if isinstance(axis, bool | np.bool_):
        raise TypeError("an axis must be an integer, not a bool")
    return operator.index(axis)


@functools.lru_cache(maxsize=1024)
def _normalised(axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    return tuple(sorted(normalize_axis_tuple(axes, rank)))


def checked_axes(axis: Axes, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    if isinstance(axis, tuple | list):
        return _normalised(tuple(map(_axis_number, axis)), rank)
    number = _axis_number(axis)
    # NumPy lets a scalar be reduced over its one imaginary axis.
    return () if rank == 0 and number in (0, -1) else _normalised((number,), rank)


def result_shape(shape: tuple[int, ...], axes: tuple[int, ...], keepdims: bool) -> tuple[int, ...]:
    if keepdims:
        return tuple([1 if axis in axes else extent for axis, extent in enumerate(shape)])
    return tuple([extent for axis, extent in enumerate(shape) if axis not in axes])


def checked_ddof(ddof: float, correction: float | None) -> float:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    value = ddof if correction is None else correction
    if isinstance(value, str | bytes | complex):
        raise TypeError(f"ddof must be a real number, not {value!r}")
    return float(value)


def checked_initial(initial: Any, dtype: np.dtype) -> Any:
    if initial is None:
        return None
    if np.ndim(initial) or isinstance(initial, str | bytes):
        raise ValueError(f"initial must be a single number, not {initial!r}")
    is_array = hasattr(initial, "dtype") and not isinstance(initial, np.generic)
    return np.array(as_array(initial)[0].item() if is_array else initial, dtype)[()]


def checked_op(op: Any) -> Any:
    """A reduction of ours, a `Reducer` or its subclass, or a `functools.partial` of one."""
    target = op.func if isinstance(op, functools.partial) else op
    owners = [target] if inspect.isfunction(target) else type(target).__mro__
    if not any(owner.__module__ in REDUCTION_MODULES for owner in owners):
        raise TypeError(f"op must be one of sycl_reduce's reductions or a Reducer, not {op!r}")
    return op
