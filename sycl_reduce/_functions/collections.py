"""One result for each member of a batch, each segment, or each group."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._inputs import coordinates
from .._inputs.arguments import axis_number
from .._inputs.expressions import Expression
from .._inputs.grouping import Grouping
from .._inputs.tensor_refs import TensorRefArray
from .._ops.parts import ByGroup, ByMember, BySegment
from .public import Divided, divides


def _rows_axis(axis: Any) -> int:
    return 0 if axis is None else axis_number(axis)


def compare_rows(x: Any, labels: Any, axis: int | tuple[int, ...]) -> None:
    """Labelled arrays must have the same coordinates along the axes that they share."""
    theirs = labels._coordinates if isinstance(labels, Grouping) else coordinates.of(labels)
    own = x._coordinates if isinstance(x, Expression) else coordinates.of(x)
    if own and theirs:
        lasts = [
            number if number < 0 else number - x.ndim for number in np.atleast_1d(axis).tolist()
        ]
        if all(-len(own) <= last < 0 for last in lasts):
            coordinates.joined(tuple(own[last] for last in lasts), theirs)


@divides
def reduce_batch(
    op: Callable[..., Any],
    arrays_or_refs: Iterable[Any],
    *,
    fill_value: Any = None,
    device: Any = None,
    **options: Any,
) -> Divided:
    """`op` over the whole of each array, without copying them.

    The number of launches does not grow with the number of arrays. The exception is a member that
    is a masked array, or whose weights, second input or `where` is not contiguous.

    `options` go to `op`. An empty member gives `fill_value`, or else the identity, or NaN for a
    mean or a variance; where there is none it raises. An index is flat in its member.

    Example:
        >>> print(sr.reduce_batch(sr.vector_norm, [np.array([3.0, 4.0]), np.ones((2, 2))]))
        [5. 2.]
    """
    refs = arrays_or_refs
    if not isinstance(refs, TensorRefArray) or device is not None:
        refs = TensorRefArray(refs, device=device)
    options |= {"device": refs._named_device}
    return op, refs, options, ByMember(refs, fill_value)


@divides
def reduce_segments(
    op: Callable[..., Any],
    x: Any,
    offsets: Any,
    *,
    axis: int = 0,
    fill_value: Any = None,
    device: Any = None,
    **options: Any,
) -> Divided:
    """`op` over the rows `x[offsets[i]:offsets[i + 1]]`, for each i. Other axes are kept.

    The rows lie along `axis`, and the segments take its place. Empty segments are as in
    `reduce_batch`. An index is a row of `x`. The call waits for the check of its offsets.

    Example:
        >>> print(sr.reduce_segments(sr.sum, [5, 6, 7], [0, 2, 2, 3]))
        [11  0  7]
    """
    return op, x, options | {"device": device}, BySegment(offsets, fill_value, _rows_axis(axis))


@divides
def reduce_groups(
    op: Callable[..., Any],
    x: Any,
    labels: Any,
    num_groups: int | None = None,
    *,
    axis: int | Sequence[int] = 0,
    fill_value: Any = None,
    device: Any = None,
    **options: Any,
) -> Divided:
    """`op` over the rows of `x` with each label, or in each group of a `Grouping`.

    The rows lie along `axis`, and the groups take its place. Labels with several axes, such as
    an image's regions, need as many in `axis`. A row with a negative or masked label is skipped.
    `num_groups` is by default the largest label plus one. Empty groups are as in
    `reduce_batch`. An index is a row of `x`. The call waits for the check of its labels.

    Example:
        >>> print(sr.reduce_groups(sr.mean, [1, 10, 3, 99], [0, 2, 0, -1]))
        [ 2. nan 10.]
    """
    axes = tuple(map(axis_number, axis)) if isinstance(axis, tuple | list) else _rows_axis(axis)
    if axes == ():
        raise ValueError("the labels need at least one axis")
    compare_rows(x, labels, axes)
    parts = ByGroup(labels, num_groups, fill_value, axes)
    return op, x, options | {"device": device}, parts
