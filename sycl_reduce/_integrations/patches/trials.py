"""Learning a result's type and layout from the original, on a tiny array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .mechanism import LeftError, Offer

# NumPy takes the median of shorter slices in another way, which warns from another line.
LONG_SLICE = 600


def tiny_like(x: Any) -> np.ndarray:
    """Ones on the host, with the same dtype and memory order."""
    shape = [min(2, extent) for extent in x.shape]
    if not isinstance(x, np.ndarray):
        return np.ones(shape, x.dtype)
    if any(extent > 1 and not step for extent, step in zip(x.shape, x.strides, strict=True)):
        raise LeftError("the array is broadcast")
    return np.ones_like(x, shape=shape)


def trial(offer: Offer, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """A bad argument raises here, and so leaves the call."""
    with np.errstate(all="ignore"):
        return offer.ask(function, *arguments, **options)


def _order_of(array: np.ndarray) -> list[int]:
    long_axes = (axis for axis, extent in enumerate(array.shape) if extent > 1)
    return sorted(long_axes, key=array.strides.__getitem__)


def conformed(tried: Any, result: Any) -> Any:
    """Our result with the type, dtype and memory order of a trial's. It owns its data."""
    if not isinstance(result, np.ndarray | np.generic):
        return result  # It is on a device.
    if np.ndim(result) != np.ndim(tried):
        raise LeftError("the original gives another kind of result")
    if not isinstance(tried, np.ndarray):
        return type(tried)(result)
    result = np.asarray(result)
    # A result is often a view of the whole of an array that nothing else holds.
    if getattr(result.base, "__array_interface__", None) == result.__array_interface__:
        result = result.base
    is_alike = result.dtype == tried.dtype and _order_of(result) == _order_of(tried)
    if is_alike and result.flags.owndata:
        return result
    copy = np.empty_like(tried, shape=result.shape)
    copy[...] = result
    return copy


def empty_slices(
    name: str, x: np.ndarray, axes: tuple[int, ...], count: int = 1
) -> tuple[np.ndarray, Any]:
    """Slices of NaNs and their axis, on which that function warns as for so many of x's."""
    if len(axes) == x.ndim:
        return np.full(1, np.nan, x.dtype), None
    is_long = name == "nanmedian" and np.prod([x.shape[axis] for axis in axes]) >= LONG_SLICE
    return np.broadcast_to(np.array(np.nan, x.dtype), (count, LONG_SLICE if is_long else 1)), 1
