"""Norms, dot products and logsumexp."""

from typing import Any

from .._backends.device import Array
from .._inputs.arguments import Axes
from .._ops import norms as ops
from .._ops.operation import Arguments
from .._planning.policy import TilePolicy
from .public import public


@public(ops.VECTOR_NORM)
def vector_norm(
    x: Any,
    /,
    *,
    axis: Axes = None,
    keepdims: bool = False,
    ord: float = 2,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Compute the vector norm along the given axes, as `numpy.linalg.vector_norm` does.

    The result overflows only if the norm itself does.

    Args:
        ord: The order p of the norm `sum(abs(x) ** p) ** (1 / p)`. Infinity gives the largest
            magnitude, minus infinity the smallest, and 0 counts the values that are not zero.

    Returns:
        The norm of each slice, as a float.

    Example:
        >>> print(sr.vector_norm(np.array([300, 400], "f2")))
        500.0
        >>> print(sr.vector_norm([3, -4], ord=1))
        7.0
    """
    return locals()


@public(ops.LOGSUMEXP)
def logsumexp(
    x: Any,
    /,
    axis: Axes = None,
    *,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Compute `log(sum(exp(x)))` along the given axes, in one read and without overflow.

    Returns:
        A float for each slice, which is minus infinity for an empty one.

    Example:
        >>> print(sr.logsumexp([-np.inf, 1000.0]))
        1000.0
    """
    return locals()


@public(ops.VECDOT)
def vecdot(
    x1: Any,
    x2: Any,
    /,
    out: Array = None,
    *,
    axis: int = -1,
    dtype: Any = None,
    keepdims: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Compute the dot product `sum(conj(x1) * x2)` along an axis, with no temporary array.

    Args:
        x1: The first vectors, as an array, a list, a dataset or an `Expression`.
        x2: The second vectors. Their other axes are broadcast against those of `x1`.
        axis: The axis along which the vectors lie. It must have the same length in both inputs.

    Returns:
        The dot product of each pair of vectors.

    Example:
        >>> print(sr.vecdot([[1, 2], [3, 4]], [10, 1]))
        [12 34]
    """
    return locals()
