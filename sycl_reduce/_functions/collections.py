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
    of_labels = labels._coordinates if isinstance(labels, Grouping) else coordinates.of(labels)
    of_x = x._coordinates if isinstance(x, Expression) else coordinates.of(x)
    if of_x and of_labels:
        lasts = [
            number if number < 0 else number - x.ndim for number in np.atleast_1d(axis).tolist()
        ]
        if all(-len(of_x) <= last < 0 for last in lasts):
            coordinates.joined(tuple(of_x[last] for last in lasts), of_labels)


@divides
def reduce_batch(
    op: Callable[..., Any],
    arrays_or_refs: Iterable[Any],
    *,
    fill_value: Any = None,
    device: Any = None,
    **options: Any,
) -> Divided:
    """Reduce each of several arrays to one result, without copying them.

    The number of kernel launches does not grow with the number of arrays, which are called members.
    Some members need launches of their own, such as a masked array, or one whose weights, second
    input or `where` is not contiguous.

    Args:
        arrays_or_refs: A list of arrays with one dtype, on one device, of any shapes. To reduce the
            same arrays many times, pass a `TensorRefArray` of them.
        fill_value: The result for an empty member. By default it is the identity of `op`, such as 0
            for a sum, or NaN for a mean or a variance. An `op` with no identity, such as `min`,
            raises `ValueError` instead.
        **options: Keywords for `op`, such as `ddof`. Each of `y`, `weights` and `where` is a list
            with an array for each member.

    Returns:
        An array with a result for each member, or a tuple of them if `op` has several results. An
        index is that of the flattened member.

    Example:
        >>> print(sr.reduce_batch(sr.vector_norm, [np.array([3.0, 4.0]), np.ones((2, 2))]))
        [5. 2.]
    """
    refs = arrays_or_refs
    if not isinstance(refs, TensorRefArray) or device is not None:
        refs = TensorRefArray(refs, device=device)
    options |= {"device": refs._named_device}
    return op, refs, options, ByMember(refs, fill_value, {})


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
    """Reduce each run of neighbouring rows, `x[offsets[i]:offsets[i + 1]]`, to one result.

    Args:
        offsets: Integers that say where each segment starts, and where the last one ends. The call
            waits to check that they never fall and that they lie within `x`.
        axis: The axis along which the rows lie.
        fill_value: The result for an empty segment. By default it is the identity of `op`, such as
            0 for a sum, or NaN for a mean or a variance. An `op` with no identity, such as `min`,
            raises `ValueError` instead.

    Returns:
        An array in which the segments take the place of `axis`, or a tuple of them if `op` has
        several results. An index is the number of a row of `x`.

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
    """Reduce the rows that share a label to one result for each label.

    The call waits while it checks the labels.

    Args:
        labels: An integer for each row, in any order, or a `Grouping` for keys of other kinds. A
            row with a negative or masked label is skipped.
        num_groups: The number of groups, which is by default the largest label plus one.
        axis: The axis along which the rows lie. For labels with several axes, such as the regions
            of an image, it is a tuple of as many.
        fill_value: The result for an empty group. By default it is the identity of `op`, such as 0
            for a sum, or NaN for a mean or a variance. An `op` with no identity, such as `min`,
            raises `ValueError` instead.

    Returns:
        An array in which the groups take the place of `axis`, or a tuple of them if `op` has
        several results. An index is the number of a row of `x`.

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
