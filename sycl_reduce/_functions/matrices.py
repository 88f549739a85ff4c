"""The covariances and correlations of every pair of variables."""

from typing import Any

import numpy as np

from .._inputs.arguments import axis_number, checked_flag
from .._inputs.expressions import Expression, filled, lazy, with_gaps
from .._ops import matrices as ops
from .._ops.operation import Arguments
from .._planning.policy import TilePolicy
from .docstrings import SHARED, entries_of
from .prechecks import refuse_batch
from .public import public

MATRICES = SHARED | entries_of("""
    x: A table, with at least two axes. The last one besides `axis` holds the variables, and any
        others are kept, in front. It may be any array, a dataset or an `Expression`.
    y: A second table with the same observations. By default, x is paired with itself.
    axis: The axis along which the observations lie.
    weights: How often each observation counts. They have one axis, or those of x with a length
        of 1 for the variables.
    skipna: If true, each pair uses the observations at which neither of its values is NaN.
    min_count: The fewest observations that a pair must share. With fewer, its result is NaN.
    where: Booleans that are broadcast to x, and to y. Only the values where they are true count.
""")


def _stated(arguments: Arguments) -> Arguments:
    """What is masked or left out becomes a NaN to skip, so that each table has its own gaps."""
    where, skipna = arguments.pop("where"), checked_flag(arguments["skipna"], "skipna")
    x, y = arguments["x"], arguments["y"]
    refuse_batch(x, "a matrix")
    tables: list[Any] = [x] if y is None else [x, y]
    if where is not True and (where := lazy(where)).dtype != np.bool_:
        raise TypeError(f"where must be boolean, not {where.dtype}")
    expressions: list[Expression] = list(map(lazy, tables))
    if (weights := arguments["weights"]) is not None and lazy(weights)._is_masked:
        weights = filled(lazy(weights), False)  # A weight of 0 skips its row.
    others = (where, weights, *expressions)
    is_masked = any(isinstance(other, Expression) and other._is_masked for other in others)
    if where is not True or any(table._is_masked for table in expressions):
        tables = [with_gaps(table, where, skipna, is_masked) for table in expressions]
        skipna = True
    arguments = arguments | {"weights": weights}
    given = {"x": tables[0], "y": tables[-1], "skipna": skipna, "is_symmetric": y is None}
    return arguments | given | {"axis": axis_number(arguments["axis"]), "keepdims": False}


@public(ops.COVARIANCE_MATRIX, shared=MATRICES)
def covariance_matrix(
    x: Any,
    y: Any = None,
    *,
    axis: int = 0,
    ddof: float = 0,
    weights: Any = None,
    skipna: bool = False,
    min_count: int = 1,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Compute the covariance of each variable of `x` with each of `y`, or of `x`.

    Each entry is as accurate as `covariance` is. With `ddof=1` and `skipna=True`, the result is
    that of pandas' `DataFrame.cov`.

    Returns:
        A matrix with a row for each variable of `x`. That of `x` alone is exactly symmetric.

    Example:
        >>> print(sr.covariance_matrix([[1, 8], [3, 2], [np.nan, 5]], skipna=True))
        [[ 1. -3.]
         [-3.  6.]]
    """
    return _stated(locals())


@public(ops.CORRELATION_MATRIX, shared=MATRICES)
def correlation_matrix(
    x: Any,
    y: Any = None,
    *,
    axis: int = 0,
    ddof: float = 0,
    weights: Any = None,
    skipna: bool = False,
    min_count: int = 1,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Compute Pearson's correlation of each variable of `x` with each of `y`, or of `x`.

    With `skipna=True`, the result is that of pandas' `DataFrame.corr`.

    Args:
        ddof: It has no effect, since it cancels.

    Returns:
        A matrix with a row for each variable of `x`. That of `x` alone is exactly symmetric. An
        entry is NaN if either variable is constant over the observations that they share.

    Example:
        >>> print(sr.correlation_matrix([[1, 8], [3, 2], [np.nan, 5]], skipna=True))
        [[ 1. -1.]
         [-1.  1.]]
    """
    return _stated(locals())
