"""Means and variances."""

from typing import Any

from .._backends.device import Array
from .._inputs.arguments import Axes
from .._ops import statistics as ops
from .._ops.operation import Arguments
from .._planning.policy import TilePolicy
from .public import like, public


@public(ops.MEAN)
def mean(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    weights: Any = None,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """The mean. It is finite whenever the values are, and NaN for an empty slice.

    `weights` are broadcast as in `average`. A value of weight 0 is skipped, whatever it is.

    Example:
        >>> print(sr.mean(np.full(4, 2e38, 'f4')))
        2e+38
    """
    return locals()


@like(mean, ops.NANMEAN)
def nanmean() -> None:
    """`mean`, skipping NaNs.

    Example:
        >>> print(sr.nanmean([1, np.nan, 2]))
        1.5
    """


@public(ops.VAR)
def var(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
    weights: Any = None,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """The variance, in one read, and accurate far from zero. It is NaN if `ddof >= n`.

    `correction` is another name for `ddof`. `mean` gives the centre to measure from.
    `weights` are frequencies, given as for `mean`: n is their sum. A negative one gives NaN.

    Example:
        >>> print(sr.var(1e6 + np.arange(4, dtype='f4')))
        1.25
    """
    return locals()


@like(var, ops.STD)
def std() -> None:
    """The square root of `var`. It does not overflow where only the variance would.

    Example:
        >>> print(sr.std(np.array([-3e20, 3e20], 'f4')))
        3e+20
    """


@like(var, ops.NANVAR)
def nanvar() -> None:
    """`var`, skipping NaNs.

    Example:
        >>> print(sr.nanvar([1, np.nan, 3], ddof=1))
        2.0
    """


@like(var, ops.NANSTD)
def nanstd() -> None:
    """`std`, skipping NaNs.

    Example:
        >>> print(sr.nanstd([1, np.nan, 5]))
        2.0
    """


@public(ops.MEAN_VAR)
def mean_var(
    a: Any,
    axis: Axes = None,
    *,
    ddof: float = 0,
    correction: float | None = None,
    skipna: bool = False,
    keepdims: bool = False,
    weights: Any = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """`(mean, var)` in one read.

    Example:
        >>> print(*sr.mean_var([1, 2, 3, 4]))
        2.5 1.25
    """
    return locals()


@public(ops.DESCRIBE)
def describe(
    x: Any,
    axis: Axes = None,
    *,
    ddof: float = 0,
    skipna: bool = False,
    keepdims: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Count, mean, variance, standard deviation, minimum and maximum in one read.

    The extremes have the input's dtype. Like `min`, it raises ValueError for an empty axis.

    Example:
        >>> print(*sr.describe([1, np.nan, 5], skipna=True))
        2 3.0 4.0 2.0 1.0 5.0
    """
    return locals()


@public(ops.AVERAGE)
def average(
    a: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """The weighted mean; with `returned`, also the sum of the weights.

    `weights` has the reduced axes alone, or all of `a`'s, where an extent of 1 is broadcast.
    Weights that sum to zero raise ZeroDivisionError, so a weighted call waits for its result;
    with `where` or `skipna` they give NaN.

    Example:
        >>> print(sr.average([[1, 2], [3, 6]], axis=1, weights=[3, 1]))
        [1.25 3.75]
    """
    return locals()
