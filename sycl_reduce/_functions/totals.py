"""Sums, products and counts."""

from typing import Any

from .._backends.device import Array
from .._inputs.arguments import Axes
from .._ops import totals as ops
from .._ops.operation import Arguments
from .._planning.policy import TilePolicy
from .public import like, public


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
    """The sum, within 4 eps of the sum of magnitudes on any axis.

    With `exact=True` it is the true sum rounded once, for float32 and float64, and has the same
    bits on every device and for every order of the data.

    Example:
        >>> print(sr.sum([[1, 2], [3, 4]], axis=0), sr.sum([1e16, 3, -1e16, 4], exact=True))
        [4 6] 7.0
    """
    return locals()


@like(sum, ops.NANSUM)
def nansum() -> None:
    """`sum`, skipping NaNs.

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
    """The product, rounded about once. It overflows or underflows only if the result does.

    Example:
        >>> print(sr.prod([2.0**600, 2.0**600, 2.0**-1000, 2.0**-198]))
        4.0
    """
    return locals()


@like(prod, ops.NANPROD)
def nanprod() -> None:
    """`prod`, skipping NaNs.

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
    """Whether some value is not zero. NaN is not zero.

    Example:
        >>> print(sr.any([[0, 0], [0, 3]], axis=1))
        [False  True]
    """
    return locals()


@like(any, ops.ALL)
def all() -> None:
    """Whether no value is zero.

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
    """How many values are not zero.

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
    """How many values are neither NaN nor left out by `where`.

    Example:
        >>> print(sr.count([0.0, np.nan, np.inf]))
        2
    """
    return locals()
