"""Reducers on chunks: our kernels on each, and a tree merge of their states."""

from functools import partial
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.core import flatten

from ..._execution import host_states
from ..._execution.groups import by_label
from ..._execution.masked_results import with_masks
from ..._execution.programs import KernelArguments
from ..._execution.reductions import initial_words
from ..._execution.work import Shape, check_results
from ..._inputs.arguments import refuse_empty, result_shape
from ..._inputs.arranging import UNKNOWN
from ..._inputs.views import view_of
from ..._ops.totals import ANY
from ..._ops.types import BOOL, Types
from .chunks import Boxed, Chunked, Reader


def _rows(parts: Any) -> tuple[list[host_states.Planes], Shape, int]:
    """The states, their shape, and the values behind each output."""
    parts = list(flatten([parts]))
    shape = next(iter(parts[0].arrays.values())).shape
    return [part.arrays for part in parts], shape, sum(part.depth for part in parts)


class _Task(NamedTuple):
    reader: Reader
    words: KernelArguments
    groups: int | None = None  # along the first axis

    def chunk(self, *blocks: Any, block_info: Any = None) -> Boxed:
        reader, views = self.reader, self.reader.views(blocks)
        shape, needs_index = views["x"].shape, reader.request.spec.needs_index
        place = (reader.shape, reader.first_index(block_info)) if needs_index else (shape, 0)
        planes = host_states.reduced(reader.work(views["x"].home), views, *place)
        return Boxed(planes, prod(shape[axis] for axis in reader.axes))

    def grouped_chunk(self, labels: np.ndarray, *blocks: Any, block_info: Any = None) -> Boxed:
        work, views = self.reader.staged(blocks)
        with work.device.current():
            own = view_of(labels.reshape(-1)).within_reach(work.device)
            division = by_label(work, views, own, self.groups or 0)
            states, slot = host_states.buffer(work, division.shape)
            division.write_states(slot, states, self.reader.first_index(block_info, 1))
            return Boxed(host_states.on_host(work, states, division.shape), 1)

    def combine(self, parts: Any, computing_meta: bool = False, **_: Any) -> Any:
        if computing_meta:
            return np.empty((0,) * len(self.reader.shape), object)
        rows, shape, depth = _rows(parts)
        return Boxed(host_states.merged(self.reader.work(), rows, shape), depth)

    def aggregate(
        self, parts: Any, keepdims: bool = False, computing_meta: bool = False, **_: Any
    ) -> np.ndarray:
        if computing_meta:
            return parts
        request, (rows, shape, depth) = self.reader.request, _rows(parts)
        if request.lacks_identity and not depth:
            raise refuse_empty(request.lacks_identity)
        fields = host_states.results(self.reader.work(), rows, shape, depth, self.words)
        check_results(request, fields)
        records = np.empty(
            shape if keepdims else result_shape(shape, self.reader.axes, False),
            list(request.results),
        )
        for (name, _dtype), field in zip(request.results, fields, strict=True):
            records[name] = field.reshape(records.shape)
        return records


def as_it_is(part: Boxed, **_: Any) -> Boxed:
    return part


def _tree(task: _Task, partials: da.Array, keepdims: bool, split_every: Any) -> list[da.Array]:
    reader = task.reader
    if reader.request.spec.needs_index and UNKNOWN in reader.shape:
        raise ValueError("indices need known chunk sizes: call compute_chunk_sizes() first")
    fields = np.dtype(list(reader.request.results))
    nothing = (0,) * len(result_shape(reader.shape, reader.axes, keepdims))
    records = da.reduction(
        partials,
        as_it_is,
        partial(_Task.aggregate, task),
        axis=reader.axes,
        keepdims=keepdims,
        dtype=fields,
        split_every=split_every,
        combine=partial(_Task.combine, task),
        name="sycl-reduce",
        concatenate=False,
        output_size=1 if task.groups is None else task.groups,
        meta=np.empty(nothing, fields),
    )
    results = [
        records.map_blocks(itemgetter(n), meta=np.empty(nothing, t))
        for n, t in reader.request.results
    ]
    dtype = reader.request.delivered_as
    return results if dtype is None else [results[0].astype(dtype)]


def merged(chunked: Chunked, keepdims: bool, split_every: Any) -> list[da.Array]:
    request = chunked.reader.request
    task = _Task(chunked.reader, initial_words(request, chunked.call))
    results = _tree(task, chunked.mapped(task.chunk), keepdims, split_every)
    return (
        with_masks(request, results, is_empty(chunked, keepdims, split_every), da)
        if chunked.is_masked
        else results
    )


def is_empty(chunked: Chunked, keepdims: bool, split_every: Any) -> da.Array:
    inputs = chunked.inputs
    # With no mask, a slice has a value if it has a place.
    counts = chunked.reading(
        {"x": inputs["mask"] if "mask" in inputs else (inputs["x"] == 0) | True}
    )
    task = _Task(counts.reader._replace(request=ANY.bind(Types(BOOL, False))), {})
    (has_value,) = _tree(task, counts.mapped(task.chunk), keepdims, split_every)
    return ~has_value


def merged_by_label(
    chunked: Chunked, labels: np.ndarray, groups: int, split_every: Any
) -> list[da.Array]:
    """The rows lie along the first axis."""
    task = _Task(chunked.reader, initial_words(chunked.reader.request, chunked.call), groups)
    own = da.from_array(labels, (chunked.chunks[0],))[(..., *[None] * (len(chunked.chunks) - 1))]
    return _tree(task, chunked.mapped(task.grouped_chunk, own), True, split_every)
