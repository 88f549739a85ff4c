"""Checking what users pass."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._backends.select import home_of
from . import dlpack
from .containers import host_array

Axes = int | Sequence[int] | None


def checked_flag(value: Any, name: str) -> bool:
    """Python would take the text "False" for true."""
    if isinstance(value, str | bytes):
        raise TypeError(f"{name} must be True or False, not the text {value!r}")
    return bool(value)


def axis_number(axis: Any) -> int:
    if isinstance(axis, bool | np.bool_):
        raise TypeError("an axis must be an integer, not a bool")
    if axis is None or isinstance(axis, tuple):
        raise TypeError(f"an axis must be one integer here, not {axis}")
    return operator.index(axis)


@functools.lru_cache(maxsize=256)
def _normalised(axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    return tuple(sorted(normalize_axis_tuple(axes, rank)))


def checked_axes(axis: Axes, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    if isinstance(axis, tuple | list):
        return _normalised(tuple(map(axis_number, axis)), rank)
    number = axis_number(axis)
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
    if not isinstance(initial, int | float | complex | np.number):
        if np.ndim(initial) or isinstance(initial, str | bytes):
            raise ValueError(f"initial must be a single number, not {initial!r}")
        initial = (initial if home_of(initial) else host_array(initial)).item()
    return np.array(initial, dtype)


def checked_fill_value(
    fill_value: Any, dtype: np.dtype, name: str = "fill_value", whose: str = "the result's"
) -> np.ndarray:
    value = np.asarray(fill_value)
    if value.ndim == 0 and value.dtype.kind in ("biufc" if dtype.kind == "c" else "biuf"):
        with np.errstate(invalid="ignore"):
            if dtype.kind in "fc" or value.astype(dtype).item() == value.item():
                return value.astype(dtype)
    raise ValueError(f"{name}={fill_value!r} is not a value of {whose} {dtype}")


def refuse_empty(operation: str) -> ValueError:
    if operation.startswith("arg"):
        return ValueError(f"attempt to get {operation} of an empty sequence")
    return ValueError(f"zero-size array to reduction operation {operation} which has no identity")


def checked_offsets(offsets: np.ndarray, rows: int) -> np.ndarray:
    if (low := offsets.min()) < 0 or (high := offsets.max()) > rows:
        raise ValueError(f"offset {low if low < 0 else high} is outside x's {rows} rows")
    if (falls := offsets[1:] < offsets[:-1]).any():
        place = falls.argmax()
        raise ValueError(f"offsets must not fall, but do from entry {place} to {place + 1}")
    return offsets.astype("i8", copy=False)


def small_on_host(data: Any) -> np.ndarray:
    """Bring a small argument to the host as a NumPy array, wherever it is."""
    if dlpack.is_foreign(data):
        data, _ = dlpack.borrowed(data)
    return home.to_host(data) if (home := home_of(data)) else host_array(data)


def refuse_empty_part(noun: str, number: int, operation: str) -> ValueError:
    return ValueError(
        f"{noun} {number} is empty, and {operation} has no identity: pass fill_value="
    )


def check_out(shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if shape != wanted:
        raise ValueError(f"out has shape {shape}, but the result has shape {wanted}")
