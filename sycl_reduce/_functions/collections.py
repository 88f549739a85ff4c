"""One result for each member of a batch, each segment, or each group."""

from collections.abc import Callable, Iterable
from typing import Any

from .._inputs import coordinates
from .._inputs.arguments import axis_number
from .._inputs.expressions import Expression
from .._inputs.grouping import Grouping
from .._inputs.tensor_refs import TensorRefArray
from .._ops.parts import ByGroup, ByMember, BySegment
from .public import Divided, divides


def _rows_axis(axis: int | None) -> int:
    return 0 if axis is None else axis_number(axis)


def _compare_rows(x: Any, labels: Any, axis: int) -> None:
    theirs = labels._coordinates if isinstance(labels, Grouping) else coordinates.of(labels)
    own = x._coordinates if isinstance(x, Expression) else coordinates.of(x)
    if own and theirs and -len(own) <= (last := axis if axis < 0 else axis - x.ndim) < 0:
        coordinates.joined((own[last],), theirs)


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
    axis: int = 0,
    fill_value: Any = None,
    device: Any = None,
    **options: Any,
) -> Divided:
    """`op` over the rows of `x` with each label, or in each group of a `Grouping`.

    The rows lie along `axis`, and the groups take its place. A row with a negative or masked label
    is skipped. `num_groups` is by default the largest label plus one. Empty groups are as in
    `reduce_batch`. An index is a row of `x`. The call waits for the check of its labels.

    Example:
        >>> print(sr.reduce_groups(sr.mean, [1, 10, 3, 99], [0, 2, 0, -1]))
        [ 2. nan 10.]
    """
    _compare_rows(x, labels, _rows_axis(axis))
    parts = ByGroup(labels, num_groups, fill_value, _rows_axis(axis))
    return op, x, options | {"device": device}, parts
