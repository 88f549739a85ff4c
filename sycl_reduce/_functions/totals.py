"""Sums, products and counts."""

from typing import Any

from .._backends.device import Array
from .._inputs.arguments import Axes
from .._ops import totals as ops
from .._ops.operation import Arguments
from .._planning.policy import TilePolicy
from .public import public, same_parameters


@public(ops.SUM)
def sum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    exact: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Add up the values along the given axes.

    Along any axis, the error is at most 4 eps times the sum of the values' magnitudes, where eps is
    the precision of the dtype.

    Args:
        exact: If true, a float32 or float64 result is the true sum, rounded once. It then has the
            same bits on every device and for every order of the data.

    Returns:
        The sum of each slice, which is 0 for an empty one. By default, bools and narrow integers
        give 64-bit integers.

    Example:
        >>> print(sr.sum([[1, 2], [3, 4]], axis=0))
        [4 6]
        >>> print(sr.sum([1e16, 3, -1e16, 4], exact=True))
        7.0
    """
    return locals()


@same_parameters(sum, ops.NANSUM)
def nansum() -> None:
    """Add up the values along the given axes, skipping NaNs.

    Returns:
        The sum of each slice, which is 0 if it has only NaNs.

    Example:
        >>> print(sr.nansum([1, np.nan, 2]))
        3.0
    """


@public(ops.PROD)
def prod(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Multiply the values along the given axes.

    The product is rounded about once. It overflows or underflows only if the final result does.

    Returns:
        The product of each slice, which is 1 for an empty one.

    Example:
        >>> print(sr.prod([2.0**600, 2.0**600, 2.0**-1000, 2.0**-198]))
        4.0
    """
    return locals()


@same_parameters(prod, ops.NANPROD)
def nanprod() -> None:
    """Multiply the values along the given axes, skipping NaNs.

    Returns:
        The product of each slice, which is 1 if it has only NaNs.

    Example:
        >>> print(sr.nanprod([3, np.nan, 2]))
        6.0
    """


@public(ops.ANY)
def any(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Test whether any value along the given axes is true.

    Every value but zero counts as true, and so does NaN.

    Returns:
        A bool for each slice, which is false for an empty one.

    Example:
        >>> print(sr.any([[0, 0], [0, 3]], axis=1))
        [False  True]
    """
    return locals()


@same_parameters(any, ops.ALL)
def all() -> None:
    """Test whether all the values along the given axes are true.

    Every value but zero counts as true, and so does NaN.

    Returns:
        A bool for each slice, which is true for an empty one.

    Example:
        >>> print(sr.all([[1, 2], [0, 3]], axis=1))
        [ True False]
    """


@public(ops.COUNT_NONZERO)
def count_nonzero(
    a: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Array = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Count the values that are not zero along the given axes.

    Returns:
        An integer for each slice. A NaN counts, since it is not zero.

    Example:
        >>> print(sr.count_nonzero([0.0, -0.0, 2.0, np.nan]))
        2
    """
    return locals()


@public(ops.COUNT)
def count(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Count the values that are not missing along the given axes.

    A value is missing if it is NaN, masked, or left out by `where`.

    Returns:
        An integer for each slice.

    Example:
        >>> print(sr.count([0.0, np.nan, np.inf]))
        2
    """
    return locals()
