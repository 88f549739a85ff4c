"""Minima, maxima and their indices."""

from typing import Any

import numpy as np

from .._backends.device import Array
from .._planning.policy import TilePolicy
from . import recipes
from .arguments import Axes, checked_initial
from .shortcuts import remembered
from .sources import Source, source_of


def _extreme(name: str, source: Source, out: Array, initial: Any, *, skip_nan: bool) -> Any:
    types = source.types
    if (
        initial is not None
        and types.dtype.kind == "f"
        and out is not None
        and out.dtype.kind == "f"
    ):
        types = types._replace(dtype=types.no_narrower_than(out, types.dtype))
    request = recipes.extremes(types, (name,), skip_nan, initial is not None)
    initial = checked_initial(initial, types.available(types.dtype))
    if skip_nan and initial is not None and np.isnan(initial):
        request = request._replace(recipe=request.recipe._replace(initial=False))
    return source.one(request, initial)


def _index(name: str, source: Source, out: Array, *, skip_nan: bool) -> Any:
    if out is not None and not np.can_cast(out.dtype, np.intp):
        raise TypeError(f"out must hold integers that fit int64, not {out.dtype}")
    return source.one(recipes.arg(source.types, name, skip_nan))


@remembered
def min(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """The minimum, or NaN if there is one.

    Example:
        >>> print(sr.min([[3, 1], [2, 4]], axis=0))
        [2 1]
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _extreme("min", source, out, initial, skip_nan=False)


@remembered
def max(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """The maximum, or NaN if there is one.

    Example:
        >>> print(sr.max([[3, 1], [2, 4]], axis=0))
        [3 4]
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _extreme("max", source, out, initial, skip_nan=False)


@remembered
def nanmin(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`min`, skipping NaNs. A slice of only NaNs gives NaN.

    Example:
        >>> print(sr.nanmin([3, np.nan, 1]))
        1.0
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _extreme("min", source, out, initial, skip_nan=True)


@remembered
def nanmax(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`max`, skipping NaNs. A slice of only NaNs gives NaN.

    Example:
        >>> print(sr.nanmax([3, np.nan, 1]))
        3.0
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _extreme("max", source, out, initial, skip_nan=True)


@remembered
def argmin(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    *,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """The index of the first minimum, or of the first NaN.

    Over several axes the index is flat, in C order over those axes.

    Example:
        >>> print(sr.argmin([[3, 1], [2, 4]], axis=0))
        [1 0]
    """
    source = source_of(a, axis=axis, keepdims=keepdims, out=out, device=device, policy=policy)
    return _index("argmin", source, out, skip_nan=False)


@remembered
def argmax(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    *,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """The index of the first maximum, or of the first NaN.

    Over several axes the index is flat, in C order over those axes.

    Example:
        >>> print(sr.argmax([[3, 1], [2, 4]], axis=0))
        [0 1]
    """
    source = source_of(a, axis=axis, keepdims=keepdims, out=out, device=device, policy=policy)
    return _index("argmax", source, out, skip_nan=False)


def nanargmin(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    *,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`argmin`, skipping NaNs.

    A slice of only NaNs raises ValueError, so this call waits for its result.

    Example:
        >>> print(sr.nanargmin([3, np.nan, 1]))
        2
    """
    source = source_of(a, axis=axis, keepdims=keepdims, out=out, device=device, policy=policy)
    return _index("argmin", source, out, skip_nan=True)


def nanargmax(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    *,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`argmax`, skipping NaNs.

    A slice of only NaNs raises ValueError, so this call waits for its result.

    Example:
        >>> print(sr.nanargmax([3, np.nan, 1]))
        0
    """
    source = source_of(a, axis=axis, keepdims=keepdims, out=out, device=device, policy=policy)
    return _index("argmax", source, out, skip_nan=True)


def minmax(
    a: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    skipna: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> tuple[Any, Any]:
    """`(min, max)` in one read.

    Example:
        >>> print(*sr.minmax([3, 1, 2]))
        1 3
    """
    source = source_of(a, axis=axis, keepdims=keepdims, device=device, policy=policy)
    request = recipes.extremes(source.types, ("min", "max"), bool(skipna), False)
    low, high = map(source.deliver, source.reduce(request))
    return low, high


@remembered
def ptp(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`max - min` in one read. Without `out` it has the input's dtype, so integers may wrap.

    Example:
        >>> print(sr.ptp([3, 1, 8]))
        7
    """
    source = source_of(a, axis=axis, keepdims=keepdims, out=out, device=device, policy=policy)
    if source.types.dtype == recipes.BOOL:
        raise TypeError("ptp subtracts, which is not defined for bool")
    dtype = source.types.available(source.types.dtype)
    if out is not None and out.dtype != dtype:
        # Every difference of two integers fits uint64.
        dtype = recipes.U64 if dtype.kind in "iu" else source.types.no_narrower_than(out, dtype)
    real = dtype if source.types.dtype.kind == "c" else recipes.real_type(dtype)
    return source.one(recipes.peak_to_peak(source.types, real))
