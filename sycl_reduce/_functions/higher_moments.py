"""Skewness, kurtosis, and the moments of pairs."""

from typing import Any

from .._inputs.arguments import Axes
from .._ops import higher_moments as ops
from .._ops.operation import Arguments
from .._planning.policy import TilePolicy
from .public import public


@public(ops.SKEW)
def skew(
    x: Any,
    axis: Axes = None,
    *,
    bias: bool = True,
    keepdims: bool = False,
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Compute the skewness along the given axes, as `scipy.stats.skew` defines it.

    Args:
        bias: If false, the result is corrected for the bias of a sample.

    Returns:
        The skewness of each slice, which is NaN if all its values are equal.

    Example:
        >>> print(round(sr.skew([1, 1, 1, 5]), 6))
        1.154701
    """
    return locals()


@public(ops.KURTOSIS)
def kurtosis(
    x: Any,
    axis: Axes = None,
    *,
    fisher: bool = True,
    bias: bool = True,
    keepdims: bool = False,
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Compute the kurtosis along the given axes, as `scipy.stats.kurtosis` defines it.

    Args:
        fisher: If true, 3 is subtracted, so that a normal distribution gives 0.
        bias: If false, the result is corrected for the bias of a sample.

    Returns:
        The kurtosis of each slice, which is NaN if all its values are equal.

    Example:
        >>> print(sr.kurtosis([1, 3, 1, 3]))
        -2.0
        >>> print(sr.kurtosis([1, 3, 1, 3], fisher=False))
        1.0
    """
    return locals()


@public(ops.COVARIANCE)
def covariance(
    x: Any,
    y: Any,
    axis: Axes = None,
    *,
    ddof: float = 0,
    weights: Any = None,
    keepdims: bool = False,
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Compute the covariance of `x` and `y`, pair by pair along the given axes.

    Args:
        x: The first value of each pair, as an array, a list, a dataset or an `Expression`.
        skipna: If true, a pair is left out if either of its values is NaN.

    Returns:
        One covariance for each slice. Unlike `numpy.cov`, it gives no matrix.

    Example:
        >>> print(sr.covariance([[1, 3], [8, 2]], [0, 2], axis=1))
        [ 1. -3.]
    """
    return locals()


@public(ops.CORRELATION)
def correlation(
    x: Any,
    y: Any,
    axis: Axes = None,
    *,
    weights: Any = None,
    keepdims: bool = False,
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Compute Pearson's correlation of `x` and `y`, pair by pair along the given axes.

    Args:
        x: The first value of each pair, as an array, a list, a dataset or an `Expression`.
        skipna: If true, a pair is left out if either of its values is NaN.

    Returns:
        One coefficient for each slice, which is NaN if either input is constant there. Unlike
        `numpy.corrcoef`, it gives no matrix.

    Example:
        >>> print(sr.correlation([[1, 3], [8, 2]], [0, 2], axis=1))
        [ 1. -1.]
    """
    return locals()


@public(ops.LINREGRESS, returns=ops.LinregressResult)
def linregress(
    x: Any,
    y: Any,
    axis: Axes = None,
    *,
    weights: Any = None,
    keepdims: bool = False,
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Fit the line `y = slope * x + intercept` by least squares, along the given axes.

    The data is read once. Unlike SciPy's function, this gives no p-value or standard error.

    Args:
        x: The first value of each pair, as an array, a list, a dataset or an `Expression`.
        skipna: If true, a pair is left out if either of its values is NaN.

    Returns:
        A `LinregressResult`, which is the named tuple `(slope, intercept, rvalue)`. All three are
        NaN for a slice in which `x` is constant.

    Example:
        >>> print(*sr.linregress([0, 1, 2], [1, 3, 5]))
        2.0 1.0 1.0
    """
    return locals()
