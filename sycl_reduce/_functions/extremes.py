"""Minima, maxima and their indices, and first and last values."""

from typing import Any

from .._backends.device import Array
from .._inputs.arguments import Axes
from .._ops import extremes as ops
from .._ops.operation import Arguments
from .._planning.policy import TilePolicy
from .public import ArrayResult, public, same_parameters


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
    """Find the smallest value along the given axes.

    As in NumPy, an empty axis or a `where` raises `ValueError` unless you give `initial`.

    Returns:
        The minimum of each slice, in the input's dtype. It is NaN if the slice has a NaN.

    Example:
        >>> print(sr.min([[3, 1], [2, 4]], axis=0))
        [2 1]
    """
    return locals()


@same_parameters(min, ops.MAX)
def max() -> None:
    """Find the largest value along the given axes.

    As in NumPy, an empty axis or a `where` raises `ValueError` unless you give `initial`.

    Returns:
        The maximum of each slice, in the input's dtype. It is NaN if the slice has a NaN.

    Example:
        >>> print(sr.max([[3, 1], [2, 4]], axis=0))
        [3 4]
    """


@same_parameters(min, ops.NANMIN)
def nanmin() -> None:
    """Find the smallest value along the given axes, skipping NaNs.

    As in NumPy, an empty axis or a `where` raises `ValueError` unless you give `initial`.

    Returns:
        The minimum of each slice, in the input's dtype. It is NaN if the slice has only NaNs.

    Example:
        >>> print(sr.nanmin([3, np.nan, 1]))
        1.0
    """


@same_parameters(min, ops.NANMAX)
def nanmax() -> None:
    """Find the largest value along the given axes, skipping NaNs.

    As in NumPy, an empty axis or a `where` raises `ValueError` unless you give `initial`.

    Returns:
        The maximum of each slice, in the input's dtype. It is NaN if the slice has only NaNs.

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
    """Find the index of the smallest value along the given axes.

    A slice with no value raises `ValueError`.

    Returns:
        For each slice, the index of its first minimum, or of its first NaN if it has one. Over
        several axes the index is flat, in C order over those axes.

    Example:
        >>> print(sr.argmin([[3, 1], [2, 4]], axis=0))
        [1 0]
    """
    return locals()


@same_parameters(argmin, ops.ARGMAX)
def argmax() -> None:
    """Find the index of the largest value along the given axes.

    A slice with no value raises `ValueError`.

    Returns:
        For each slice, the index of its first maximum, or of its first NaN if it has one. Over
        several axes the index is flat, in C order over those axes.

    Example:
        >>> print(sr.argmax([[3, 1], [2, 4]], axis=0))
        [0 1]
    """


@same_parameters(argmin, ops.NANARGMIN)
def nanargmin() -> None:
    """Find the index of the smallest value along the given axes, skipping NaNs.

    A slice of only NaNs raises `ValueError`, so this call waits for its result.

    Returns:
        For each slice, the index of its first minimum. Over several axes the index is flat, in C
        order over those axes.

    Example:
        >>> print(sr.nanargmin([3, np.nan, 1]))
        2
    """


@same_parameters(argmin, ops.NANARGMAX)
def nanargmax() -> None:
    """Find the index of the largest value along the given axes, skipping NaNs.

    A slice of only NaNs raises `ValueError`, so this call waits for its result.

    Returns:
        For each slice, the index of its first maximum. Over several axes the index is flat, in C
        order over those axes.

    Example:
        >>> print(sr.nanargmax([3, np.nan, 1]))
        0
    """


@public(ops.MINMAX, returns=tuple[ArrayResult, ArrayResult])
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
    """Find the smallest and the largest value along the given axes, in one read of the data.

    A slice that `where` leaves empty gives NaN, or for integers raises `ValueError`.

    Returns:
        The tuple `(min, max)`. Both have the input's dtype, and a NaN that is not skipped makes
        both NaN.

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
    """Find the range of the values ("peak to peak") along the given axes, in one read of the data.

    Returns:
        The maximum of each slice less its minimum. It has the input's dtype, so integers may wrap
        around unless you give a wider `out`.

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
    """Take the first value along the given axes that is not masked or left out.

    Several axes are searched in C order.

    Returns:
        The first value of each slice. A slice with none gives NaN, or for integers raises
        `ValueError`.

    Example:
        >>> print(sr.first([np.nan, 2, 3], skipna=True))
        2.0
    """
    return locals()


@same_parameters(first, ops.LAST)
def last() -> None:
    """Take the last value along the given axes that is not masked or left out.

    Several axes are searched in C order.

    Returns:
        The last value of each slice. A slice with none gives NaN, or for integers raises
        `ValueError`.

    Example:
        >>> print(sr.last([[1, 2], [3, 4]], axis=1, where=[True, False]))
        [1 3]
    """
