"""Skewness, kurtosis, and the moments of pairs."""

from typing import Any

from .._inputs.arguments import Axes
from .._ops import higher_moments as ops
from .._ops.operation import Arguments
from .._planning.policy import TilePolicy
from .public import like, public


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
    """The skewness, as SciPy defines it, in one read. It is NaN for a constant.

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
    """The kurtosis, as SciPy defines it, less 3 if `fisher`. It is NaN for a constant.

    Example:
        >>> print(sr.kurtosis([1, 3, 1, 3]), sr.kurtosis([1, 3, 1, 3], fisher=False))
        -2.0 1.0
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
    """The covariance of the pairs along `axis`, with `x` and `y` broadcast. It is no matrix.

    `weights` are as in `var`. `skipna` drops a pair that has a NaN.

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
    """Pearson's correlation, for pairs as in `covariance`. It is NaN if either is constant.

    Example:
        >>> print(sr.correlation([[1, 3], [8, 2]], [0, 2], axis=1))
        [ 1. -1.]
    """
    return locals()


@like(correlation, ops.LINREGRESS)
def linregress() -> None:
    """The least-squares line of `y` on `x`, as `(slope, intercept, rvalue)`, from one read.

    The pairs and `weights` are as in `covariance`. All three are NaN if `x` is constant.

    Example:
        >>> print(*sr.linregress([0, 1, 2], [1, 3, 5]))
        2.0 1.0 1.0
    """
