"""What it takes for our result to stand in for NumPy's: the array, the device, and the warnings."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ..._backends import select
from ..._backends.forks import check_not_forked
from ..._functions import extremes
from ..._inputs.arguments import checked_axes
from .mechanism import LeftError, Offer
from .thresholds import MIN_DEPTH

# No value can make these warn of an overflow or an invalid operation.
ONLY_COMPARE = frozenset(["min", "max", "argmin", "argmax", "any", "all", "count", "count_nonzero"])
MAX_REPEATED_WARNINGS = 100  # NumPy's quantiles warn again for each slice, which is slow.


def host_device(offer: Offer) -> Any:
    """A copy to a GPU costs more than most of these calls, so it is the CPU unless one is named."""
    device = "cpu" if offer.device is None else offer.device
    if not str(device).startswith("cuda"):
        check_not_forked()
    select.for_host_data(device)
    return device


def check_values(x: Any) -> None:
    if x.dtype.kind not in "biuf" or (x.dtype.kind == "f" and x.dtype.itemsize not in (4, 8)):
        raise LeftError(f"the dtype is {x.dtype}")
    if not (x.ndim and x.size):
        raise LeftError("the array has no axis or no value")


def check_plain(x: Any) -> None:
    if type(x) is not np.ndarray:
        raise LeftError(f"the input is a {type(x).__name__}")
    check_values(x)


def check_depth(offer: Offer, x: Any, axis: Any) -> None:
    depth = prod(x.shape[number] for number in checked_axes(axis, x.ndim))
    if depth < MIN_DEPTH and offer.min_size is None:
        raise LeftError("each result is of only a few values")


def has_nan_without_warning(name: str, x: np.ndarray, result: Any, device: Any) -> bool:
    """Whether a result is NaN. If NumPy might warn of an infinity, the call is left to it."""
    if np.asarray(result).dtype.kind != "f" or np.isfinite(result).all():
        return False
    if name.removeprefix("nan") not in ONLY_COMPARE:
        ends = extremes.minmax(x, skipna=True, device=device)
        if np.isinf(result).any() or np.isinf(ends).any():
            raise LeftError("an infinity may need the original's warning")
    return bool(np.isnan(result).any())


def in_order(result: Any, strides: tuple[int, ...]) -> Any:
    """With its axes in the same order in memory as an array with those strides has."""
    if not isinstance(result, np.ndarray):
        return result
    order = sorted(range(result.ndim), key=lambda axis: -abs(strides[axis]))
    if result.transpose(order).flags.c_contiguous:
        return result
    moved = np.empty([result.shape[axis] for axis in order], result.dtype).transpose(
        np.argsort(order)
    )
    moved[...] = result
    return moved


def like_a_trial(result: Any, trial: Any) -> Any:
    """`trial` is the original's result for a tiny array of the same dtype and memory order."""
    if (type(result) is np.ndarray) != (type(trial) is np.ndarray) or np.ndim(result) != np.ndim(
        trial
    ):
        raise LeftError("the original gives another kind of result")
    if type(trial) is int:
        return int(result)
    if result.dtype.kind != trial.dtype.kind or result.dtype.itemsize < trial.dtype.itemsize:
        raise LeftError(f"the original gives {trial.dtype}")
    return in_order(result.astype(trial.dtype, copy=False), trial.strides)


def tiny_like(x: np.ndarray) -> np.ndarray:
    if any(extent > 1 and not step for extent, step in zip(x.shape, x.strides, strict=True)):
        raise LeftError("the array is broadcast")
    return np.ones_like(x, shape=[min(2, extent) for extent in x.shape])


def warn_of_empty_slices(
    original: Callable[..., Any], dtype: np.dtype, result: Any, q: Any = None
) -> None:
    """The original words its own warnings, when it is given some slices of NaNs."""
    slices = min(int(np.isnan(result).sum()) // np.size(q), MAX_REPEATED_WARNINGS)
    original(np.full((slices, 1), np.nan, dtype), *[] if q is None else [0], axis=1)
