"""Minima, maxima and their indices, and first and last values."""

from typing import Any

from .._backends.device import Array
from .._inputs.arguments import Axes
from .._ops import extremes as ops
from .._ops.operation import Arguments
from .._planning.policy import TilePolicy
from .public import like, public


@public(ops.MIN)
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
) -> Arguments:
    """The minimum, or NaN if there is one.

    Example:
        >>> print(sr.min([[3, 1], [2, 4]], axis=0))
        [2 1]
    """
    return locals()


@like(min, ops.MAX)
def max() -> None:
    """The maximum, or NaN if there is one.

    Example:
        >>> print(sr.max([[3, 1], [2, 4]], axis=0))
        [3 4]
    """


@like(min, ops.NANMIN)
def nanmin() -> None:
    """`min`, skipping NaNs. A slice of only NaNs gives NaN.

    Example:
        >>> print(sr.nanmin([3, np.nan, 1]))
        1.0
    """


@like(min, ops.NANMAX)
def nanmax() -> None:
    """`max`, skipping NaNs. A slice of only NaNs gives NaN.

    Example:
        >>> print(sr.nanmax([3, np.nan, 1]))
        3.0
    """


@public(ops.ARGMIN)
def argmin(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """The index of the first minimum, or of the first NaN.

    Over several axes the index is flat, in C order over those axes.

    Example:
        >>> print(sr.argmin([[3, 1], [2, 4]], axis=0))
        [1 0]
    """
    return locals()


@like(argmin, ops.ARGMAX)
def argmax() -> None:
    """The index of the first maximum, or of the first NaN.

    Over several axes the index is flat, in C order over those axes.

    Example:
        >>> print(sr.argmax([[3, 1], [2, 4]], axis=0))
        [0 1]
    """


@like(argmin, ops.NANARGMIN)
def nanargmin() -> None:
    """`argmin`, skipping NaNs.

    A slice of only NaNs raises ValueError, so this call waits for its result.

    Example:
        >>> print(sr.nanargmin([3, np.nan, 1]))
        2
    """


@like(argmin, ops.NANARGMAX)
def nanargmax() -> None:
    """`argmax`, skipping NaNs.

    A slice of only NaNs raises ValueError, so this call waits for its result.

    Example:
        >>> print(sr.nanargmax([3, np.nan, 1]))
        0
    """


@public(ops.MINMAX)
def minmax(
    a: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """`(min, max)` in one read.

    Example:
        >>> print(*sr.minmax([3, 1, 2]))
        1 3
    """
    return locals()


@public(ops.PTP)
def ptp(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """`max - min` in one read. Without `out` it has the input's dtype, so integers may wrap.

    Example:
        >>> print(sr.ptp([3, 1, 8]))
        7
    """
    return locals()


@public(ops.FIRST)
def first(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """The first value that is not left out, in C order over the axes.

    A slice with none gives NaN, or for integers raises ValueError.

    Example:
        >>> print(sr.first([np.nan, 2, 3], skipna=True))
        2.0
    """
    return locals()


@like(first, ops.LAST)
def last() -> None:
    """`first`, from the other end.

    Example:
        >>> print(sr.last([[1, 2], [3, 4]], axis=1, where=[True, False]))
        [1 3]
    """
