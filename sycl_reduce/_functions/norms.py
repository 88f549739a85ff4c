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
    """As `numpy.linalg.vector_norm`, for any order. It overflows only if the norm does.

    Example:
        >>> print(sr.vector_norm(np.array([300, 400], "f2")), sr.vector_norm([3, -4], ord=1))
        500.0 7.0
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
    """`log(sum(exp(x)))` in one read, without overflow. An empty slice gives -inf.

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
    """`sum(conj(x1) * x2)` along `axis`, with the other axes broadcast, and no temporary.

    Example:
        >>> print(sr.vecdot([[1, 2], [3, 4]], [10, 1]))
        [12 34]
    """
    return locals()
