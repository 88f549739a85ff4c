"""Ranks and modes."""

import math
from typing import Any

from .._inputs.arguments import Axes, axis_number, checked_axes
from .._inputs.containers import rounded_floats
from .._inputs.expressions import lazy
from .._ops import ranks as ops
from .._ops.operation import Arguments, Call
from .._ops.windows import WholeGroups
from .prechecks import refuse_batch
from .public import ArrayResult, public, states_call
from .running import checked_groups


@states_call(returns=ArrayResult)
def rank(
    x: Any,
    axis: int | None = None,
    *,
    method: str = "average",
    groups: Any = None,
    where: Any = True,
    device: Any = None,
) -> Call:
    """Give each value its position in sorted order, from 1, as `scipy.stats.rankdata` does.

    Args:
        axis: The axis along which values are compared. With None, the array is flattened first.
        method: What equal values get. "average", "min" and "max" give that of their positions.
            "dense" gives them one rank and leaves no gap before the next, and "ordinal" gives them
            different ranks in the order of the input.
        groups: An integer label for each place along the axis, or a `Grouping`. A value is then
            compared only with those of its group. A row with a negative label has no rank.

    Returns:
        The ranks as floats, in the shape of the input, or flat if `axis` is None. The rank is NaN
        for a NaN or a value that `where` leaves out, and masked for a masked value.

    Example:
        >>> print(sr.rank([30, 10, np.nan, 10]))
        [3.  1.5 nan 1.5]
    """
    axis = None if axis is None else axis_number(axis)
    refuse_batch(x, "a rank")
    shape = lazy(rounded_floats(x)).shape
    length = math.prod(shape[reduced] for reduced in checked_axes(axis, len(shape)))
    given = {"x": x, "axis": axis, "method": method, "where": where, "device": device}
    given |= {"length": length, "keepdims": False, "policy": None}
    if checked_groups(x, groups, axis) is None:
        return Call(ops.RANK, given)
    return Call(ops.RANK, given | {"axis": None}, WholeGroups(axis, 0, None, groups))


@public(ops.MODE, returns=ops.ModeResult)
def mode(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
) -> Arguments:
    """Find the most frequent value along the given axes, and how often it occurs.

    The smallest value wins a tie. NaNs that are not skipped count as one value, which loses any
    tie.

    Returns:
        A `ModeResult`, which is the named tuple `(mode, count)`. A slice with no value has a count
        of 0, and its mode is NaN, or 0 for integers.

    Example:
        >>> print(*sr.mode([4, 2, 4, 2, 9]))
        2 2
    """
    return locals() | {"policy": None}
