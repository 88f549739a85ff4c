"""Minima, maxima and their indices."""

from typing import Any

from .._backends.device import Array
from .._inputs.arguments import Axes
from .._ops import extremes as ops
from .._ops.operation import Call
from .._planning.policy import TilePolicy
from .public import public


@public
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
) -> Call:
    """The minimum, or NaN if there is one.

    Example:
        >>> print(sr.min([[3, 1], [2, 4]], axis=0))
        [2 1]
    """
    return Call(ops.MIN, locals())


@public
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
) -> Call:
    """The maximum, or NaN if there is one.

    Example:
        >>> print(sr.max([[3, 1], [2, 4]], axis=0))
        [3 4]
    """
    return Call(ops.MAX, locals())


@public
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
) -> Call:
    """`min`, skipping NaNs. A slice of only NaNs gives NaN.

    Example:
        >>> print(sr.nanmin([3, np.nan, 1]))
        1.0
    """
    return Call(ops.NANMIN, locals())


@public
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
) -> Call:
    """`max`, skipping NaNs. A slice of only NaNs gives NaN.

    Example:
        >>> print(sr.nanmax([3, np.nan, 1]))
        3.0
    """
    return Call(ops.NANMAX, locals())


@public
def argmin(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    *,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Call:
    """The index of the first minimum, or of the first NaN.

    Over several axes the index is flat, in C order over those axes.

    Example:
        >>> print(sr.argmin([[3, 1], [2, 4]], axis=0))
        [1 0]
    """
    return Call(ops.ARGMIN, locals())


@public
def argmax(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    *,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Call:
    """The index of the first maximum, or of the first NaN.

    Over several axes the index is flat, in C order over those axes.

    Example:
        >>> print(sr.argmax([[3, 1], [2, 4]], axis=0))
        [0 1]
    """
    return Call(ops.ARGMAX, locals())


@public
def nanargmin(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    *,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Call:
    """`argmin`, skipping NaNs.

    A slice of only NaNs raises ValueError, so this call waits for its result.

    Example:
        >>> print(sr.nanargmin([3, np.nan, 1]))
        2
    """
    return Call(ops.NANARGMIN, locals())


@public
def nanargmax(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    *,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Call:
    """`argmax`, skipping NaNs.

    A slice of only NaNs raises ValueError, so this call waits for its result.

    Example:
        >>> print(sr.nanargmax([3, np.nan, 1]))
        0
    """
    return Call(ops.NANARGMAX, locals())


@public
def minmax(
    a: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    skipna: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Call:
    """`(min, max)` in one read.

    Example:
        >>> print(*sr.minmax([3, 1, 2]))
        1 3
    """
    return Call(ops.MINMAX, locals())


@public
def ptp(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Call:
    """`max - min` in one read. Without `out` it has the input's dtype, so integers may wrap.

    Example:
        >>> print(sr.ptp([3, 1, 8]))
        7
    """
    return Call(ops.PTP, locals())
