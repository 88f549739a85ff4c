"""Ranks and modes."""

import math
from typing import Any

from .._inputs.arguments import Axes, axis_number, checked_axes
from .._inputs.expressions import lazy
from .._inputs.tensor_refs import TensorRefArray
from .._ops import ranks as ops
from .._ops.operation import Arguments
from .public import public


@public(ops.RANK)
def rank(
    x: Any,
    axis: int | None = None,
    *,
    method: str = "average",
    where: Any = True,
    device: Any = None,
) -> Arguments:
    """Each value's rank along `axis`, from 1, as a float. With no `axis`, `x` is flattened.

    Ties get their "average", "min", "max", "dense" or "ordinal" rank, as in SciPy's `rankdata`.
    A NaN is left out, and so is a masked value; the rank of either is NaN.

    Example:
        >>> print(sr.rank([30, 10, np.nan, 10]))
        [3.  1.5 nan 1.5]
    """
    axis = None if axis is None else axis_number(axis)
    shape = lazy(x._first if isinstance(x, TensorRefArray) else x).shape
    length = math.prod(shape[own] for own in checked_axes(axis, len(shape)))
    given = {"x": x, "axis": axis, "method": method, "where": where, "device": device}
    return given | {"length": length, "keepdims": False, "policy": None}


@public(ops.MODE)
def mode(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
) -> Arguments:
    """`(mode, count)`: the most frequent value along `axis`, and how often it occurs.

    The smallest value wins a tie. All NaNs count as one value, which is the largest, unless
    `skipna` leaves them out. With no value, the count is 0 and the mode is NaN, or 0 for integers.

    Example:
        >>> print(*sr.mode([4, 2, 4, 2, 9]))
        2 2
    """
    return locals() | {"policy": None}
