"""Means and variances."""

from typing import Any

from .._backends.device import Array
from .._inputs.arguments import Axes
from .._ops import statistics as ops
from .._ops.operation import Arguments
from .._planning.policy import TilePolicy
from .public import ArrayResult, public, same_parameters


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
    """Compute the arithmetic mean along the given axes.

    The mean is finite whenever the values are, even if their sum would overflow.

    Returns:
        The mean of each slice, which is NaN for an empty one. By default, integers give floats.

    Example:
        >>> print(sr.mean(np.full(4, 2e38, 'f4')))
        2e+38
    """
    return locals()


@same_parameters(mean, ops.NANMEAN)
def nanmean() -> None:
    """Compute the arithmetic mean along the given axes, skipping NaNs.

    Returns:
        The mean of each slice, which is NaN if it has only NaNs.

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
    """Compute the variance along the given axes, in one read of the data.

    The result stays accurate when the values lie far from zero.

    Args:
        mean: The centre to measure from, in the shape that `keepdims=True` gives. By default it is
            the mean of each slice. It cannot go with `weights`.

    Returns:
        The variance of each slice. It is NaN for an empty slice, and for one with a negative
        weight.

    Example:
        >>> print(sr.var(1e6 + np.arange(4, dtype='f4')))
        1.25
    """
    return locals()


@same_parameters(var, ops.STD)
def std() -> None:
    """Compute the standard deviation along the given axes, in one read of the data.

    It is the square root of the variance, but it does not overflow where only the variance would.

    Returns:
        The standard deviation of each slice. It is NaN for an empty slice, and for one with a
        negative weight.

    Example:
        >>> print(sr.std(np.array([-3e20, 3e20], 'f4')))
        3e+20
    """


@same_parameters(var, ops.NANVAR)
def nanvar() -> None:
    """Compute the variance along the given axes, skipping NaNs.

    Returns:
        The variance of each slice, which is NaN if it has only NaNs.

    Example:
        >>> print(sr.nanvar([1, np.nan, 3], ddof=1))
        2.0
    """


@same_parameters(var, ops.NANSTD)
def nanstd() -> None:
    """Compute the standard deviation along the given axes, skipping NaNs.

    Returns:
        The standard deviation of each slice, which is NaN if it has only NaNs.

    Example:
        >>> print(sr.nanstd([1, np.nan, 5]))
        2.0
    """


@public(ops.MEAN_VAR, returns=tuple[ArrayResult, ArrayResult])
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
    """Compute the mean and the variance along the given axes, in one read of the data.

    Returns:
        The tuple `(mean, var)`, each with a value for every slice.

    Example:
        >>> print(*sr.mean_var([1, 2, 3, 4]))
        2.5 1.25
    """
    return locals()


@public(ops.DESCRIBE, returns=ops.Description)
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
    """Compute six summary statistics along the given axes, in one read of the data.

    An empty axis raises `ValueError`, as it does in `min`.

    Args:
        ddof: The variance of n values is divided by `n - ddof`. Pass 1 for a sample's variance.

    Returns:
        A `Description`, which is the named tuple `(count, mean, var, std, min, max)`. The minimum
        and the maximum have the input's dtype.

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
    """Compute the weighted mean along the given axes, as `numpy.average` does.

    Weights that sum to zero raise `ZeroDivisionError`, so a weighted call waits for its result.
    With `where` or `skipna`, they give NaN instead.

    Args:
        weights: The weight of each value. They have the input's number of axes, where a length of 1
            is broadcast, or the reduced axes alone. Unlike in `mean`, a NaN of weight 0 still
            counts.
        returned: If true, the sum of the weights is returned too.

    Returns:
        The weighted mean of each slice, or with `returned` the tuple `(mean, sum_of_weights)`.

    Example:
        >>> print(sr.average([[1, 2], [3, 6]], axis=1, weights=[3, 1]))
        [1.25 3.75]
    """
    return locals()
