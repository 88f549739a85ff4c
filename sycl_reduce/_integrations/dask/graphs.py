"""Which kind of graph a call becomes."""

from typing import Any

import dask.array as da
import numpy as np

from ..._execution.groups import check_label_count
from ..._execution.masked_results import TALLIES
from ..._execution.reductions import check_identity
from ..._execution.work import placed
from ..._inputs.arguments import (
    checked_fill_value,
    checked_offsets,
    refuse_empty_part,
    small_on_host,
)
from ..._inputs.arranging import UNKNOWN
from ..._inputs.grouping import Grouping
from ..._ops.operation import Call, Parts
from . import rankings, running, states
from .blockwise import blockwise
from .chunks import Chunked


def _labels_of(parts: Parts, rows: int) -> tuple[np.ndarray, int]:
    """And the number of groups. Segments become groups."""
    keys = parts.keys._labels if isinstance(parts.keys, Grouping) else small_on_host(parts.keys)
    if keys.ndim != 1 or (keys.dtype.kind not in "iu" and keys.size):
        raise TypeError(
            f"offsets and labels must be integers along one axis, not {keys.dtype} of {keys.shape}"
        )
    if parts.noun == "segment":
        return np.searchsorted(checked_offsets(keys, rows), np.arange(rows), "right") % len(
            keys
        ) - 1, len(keys) - 1
    check_label_count(len(keys), rows, parts.axis)
    needed = (
        len(parts.keys) if isinstance(parts.keys, Grouping) else int(keys.max()) + 1 if rows else 0
    )
    if (count := max(0, needed) if parts.num_groups is None else parts.num_groups) < needed:
        raise ValueError(f"label {needed - 1} is past num_groups={count}")
    return keys if rows else keys.astype("i8"), count


def _grouped(chunked: Chunked, parts: Parts, split_every: Any) -> list[da.Array]:
    (axis,), request, shape = chunked.reader.axes, chunked.reader.request, chunked.reader.shape
    labels, count = _labels_of(parts, shape[axis])
    is_empty, fill = (
        np.bincount(labels[labels >= 0].astype("i8"), minlength=count) == 0,
        parts.fill_value,
    )
    has_rules = fill is not None or request.lacks_identity or chunked.is_masked
    is_unknown = request.marks_missing or ("mask" in chunked.reader.operands and has_rules)
    # If the data decides which groups are empty, one task must see all of a group.
    if (
        chunked.has_whole_slices
        or request.statistic
        or is_unknown
        or chunked.is_masked
        or not count
    ):
        return blockwise(
            chunked.in_whole_slices(), [count], Parts("group", labels, fill, axis, count)
        )
    if request.lacks_identity and fill is None and is_empty.any():
        raise refuse_empty_part(parts.noun, is_empty, request.lacks_identity)
    moved = shape[axis], *shape[:axis], *shape[axis + 1 :]
    first = chunked.with_arrays(lambda array: da.moveaxis(array, axis, 0), axes=(0,), shape=moved)
    results = states.merged_by_label(first, labels, count, split_every)
    if fill is not None:
        marks = is_empty.reshape(-1, *[1] * (len(shape) - 1))
        results = [
            r
            if name in TALLIES and len(results) > 1
            else da.where(marks, checked_fill_value(fill, r.dtype), r)
            for (name, _), r in zip(request.results, results, strict=True)
        ]
    return [da.moveaxis(result, 0, axis) for result in results]


def _over_axes(chunked: Chunked, split_every: Any) -> list[da.Array]:
    request, axes, keepdims = (
        chunked.reader.request,
        chunked.reader.axes,
        chunked.call.arguments["keepdims"],
    )
    check_identity(request, chunked.inputs, axes)
    chunked = chunked if request.statistic else chunked.deepened()
    if chunked.has_whole_slices and axes and UNKNOWN not in chunked.reader.shape:
        results = blockwise(chunked)
    elif request.statistic:
        results = rankings.ranked(chunked, split_every)
    else:
        return states.merged(chunked, keepdims, split_every)
    return results if keepdims else [da.squeeze(result, axes) for result in results]


def lazily(call: Call, split_every: Any) -> Any:
    chunked, parts = Chunked.of(call), call.parts
    request = chunked.reader.request
    if (parts or request.statistic) and UNKNOWN in chunked.reader.shape:
        raise ValueError("this needs known chunk sizes: call compute_chunk_sizes() first")
    if not parts:
        results = _over_axes(chunked, split_every)
        return request.gather(placed(request, results, min(chunked.reader.axes, default=0)))
    results = (
        running.along(chunked, parts)
        if parts.noun == "place"
        else _grouped(chunked, parts, split_every)
    )
    return request.gather(placed(request, results, None))
