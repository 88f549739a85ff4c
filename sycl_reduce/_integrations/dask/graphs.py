"""A fold as a Dask graph. It has the blocks, pieces and rounds that the driver would take."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod
from typing import Any

import dask
import numpy as np
from dask.array.core import Array, from_array
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, List, Task, TaskRef
from dask.tokenize import tokenize
from dask.utils import parse_bytes

from ..._execution.folds.base import Fold
from ..._functions.extremes import minmax
from ..._functions.public import apply
from ..._inputs.arranging import UNKNOWN
from ..._inputs.datasets import DatasetView
from ..._ops.operation import Call, Precheck
from ..._planning.cuts import Block, Cuts, Region, Storage, cuts_of, slices_from
from .arrays import Chunked, as_expression, bind, declared
from .planner import as_users_have_it
from .recomputing import recomputed
from .tasks import BlockTasks, carry_of, result_of

DEFAULT_SPLIT_EVERY = 8
MAX_CHUNK_BYTES = 512 << 20  # A larger chunk is split, since a GPU takes a piece whole.


def _edges(sizes: Sequence[int]) -> list[int]:
    """Where chunks start, and where the last one stops. One of unknown size counts as one place."""
    return list(accumulate([1] * len(sizes) if np.isnan(sizes).any() else sizes, initial=0))


def _is_on_host(chunked: Chunked) -> bool:
    return all(isinstance(array._meta, np.ndarray) for array in chunked.arrays)


def _cuts(fold: Fold, chunked: Chunked) -> Cuts:
    edges = list(map(_edges, chunked.chunks))
    if UNKNOWN in fold.shape:
        return [slices_from(along[:-1], along[-1]) for along in edges]
    starts: Sequence[Sequence[int]] = [sorted(set(along))[:-1] for along in edges]
    value_bytes = sum(a.dtype.itemsize for a in chunked.arrays if a.shape == fold.shape) or 1
    most_bytes = parse_bytes(dask.config.get("array.chunk-size"))
    storage = Storage(
        fold.shape, tuple(range(len(edges), 0, -1)), starts, value_bytes, 0, most_bytes
    )
    if prod(storage.chunk_shape) * value_bytes > MAX_CHUNK_BYTES:
        storage = storage._replace(
            chunk_starts=list(map(range, fold.shape)), piece_bytes=most_bytes
        )
    return cuts_of(storage, fold.needs())


class _Cells:
    """The arrays in chunks that end wherever a piece does, so that a piece is some whole chunks."""

    def __init__(self, fold: Fold, chunked: Chunked, regions: Sequence[Region]) -> None:
        self.arrays, self.edges = chunked.arrays, list(map(_edges, chunked.chunks))
        if UNKNOWN in fold.shape:
            return
        for axis, before in enumerate(self.edges):
            ends = {end for region in regions for end in (region[axis].start, region[axis].stop)}
            # Dask cannot join the chunks of every library, so those on a device are only split.
            self.edges[axis] = sorted(
                ends | {0, before[-1]} | set(() if _is_on_host(chunked) else before)
            )
        self.arrays = list(map(self._rechunked, self.arrays))

    def _rechunked(self, array: Array) -> Array:
        sizes = (tuple(np.diff(edges).tolist()) or (0,) for edges in self.edges)
        chunks = tuple((1,) if n == 1 else cut for n, cut in zip(array.shape, sizes, strict=True))
        return array if chunks == array.chunks else declared(array).rechunk(chunks)

    def _nested(self, array: Array, region: Region, index: tuple[int, ...]) -> Any:
        if (axis := len(index)) == array.ndim:
            return TaskRef((array.name, *index))
        first, last = (
            bisect_left(self.edges[axis], end) for end in (region[axis].start, region[axis].stop)
        )
        if array.shape[axis] == 1 or first == last:
            first, last = 0, 1
        return List(*(self._nested(array, region, (*index, n)) for n in range(first, last)))

    def of(self, region: Region) -> List:
        return List(*(self._nested(array, region, ()) for array in self.arrays))


class _Graph:
    """Each round is a layer, with an output for each block: its state, or at last its outcome."""

    def __init__(self, call: Call, split_every: Any) -> None:
        fold, self.delivery, self.chunked = bind(call)
        # What gathers the results is not needed by workers, and its copies would not be equal.
        request = fold.request.finished_by(gather=tuple)
        self.fold, delivery = (
            replace(fold, request=request),
            replace(self.delivery, request=request),
        )
        self.named_device, self.task_delivery = call.arguments["device"], delivery
        split_every = split_every or dask.config.get("split_every", DEFAULT_SPLIT_EVERY)
        self.fan_in = max(
            2, prod(split_every.values()) if isinstance(split_every, dict) else split_every
        )
        self.blocks = fold.blocks(_cuts(fold, self.chunked))
        self.rounds = list(map(fold.rounds, self.blocks))

    def _steps(self, block: Block) -> BlockTasks:
        dtypes = [array.dtype for array in self.chunked.arrays]
        shared = self.chunked.operands, dtypes, self.named_device
        return BlockTasks(self.fold.at(block), self.task_delivery, block.place, *shared)

    def _tree(self, name: str, index: int, number: int, cells: _Cells, earlier: Any) -> list[Task]:
        block, steps, tasks = self.blocks[index], self._steps(self.blocks[index]), list[Task]()

        def added(kind: str, *call: Any) -> TaskRef:
            tasks.append(Task((f"{kind}-{name}", index, len(tasks)), *call))
            return TaskRef(tasks[-1].key)

        level = [added("read", steps.read, number, r, cells.of(r), earlier) for r in block.pieces]
        while len(level) > self.fan_in:
            groups = (level[n : n + self.fan_in] for n in range(0, len(level), self.fan_in))
            level = [added("merge", steps.merge, number, List(*group)) for group in groups]
        is_last = number == self.rounds[index] - 1
        return [*tasks, Task((name, index), steps.conclude, number, List(*level), is_last=is_last)]

    def _whole(self, name: str, index: int, cells: _Cells) -> list[Task]:
        block, carry_key = self.blocks[index], (f"carry-{name}", index)
        carry, (region,) = TaskRef(carry_key) if block.follows else {}, block.pieces
        task = Task((name, index), self._steps(block).whole, region, cells.of(region), carry)
        return (
            [task, Task(carry_key, carry_of, TaskRef((name, index - 1)))]
            if block.follows
            else [task]
        )

    def _round(self, name: str, number: int, earlier: Any) -> Array:
        # Each round computes the chunks anew, so that they need not all stay in memory.
        arrays = self.chunked.arrays
        arrays = arrays if earlier is None else recomputed(arrays, earlier, name)
        regions = [region for block in self.blocks for region in block.pieces]
        cells, tasks = _Cells(self.fold, self.chunked._replace(arrays=arrays), regions), []
        for index, block in enumerate(self.blocks):
            if number >= self.rounds[index]:
                tasks.append(Alias((name, index), (earlier.name, index)))
            elif len(block.pieces) == 1:
                tasks += self._whole(name, index, cells)
            else:
                concluded = TaskRef((earlier.name, index)) if number else None
                tasks += self._tree(name, index, number, cells, concluded)
        inputs = [*cells.arrays, *([earlier] if number else [])]
        graph = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, inputs)
        return Array(graph, name, ((1,) * len(self.blocks),), meta=np.empty(0, object))

    def _result(self, outcomes: Array, number: int, meta: np.ndarray) -> Array:
        name, each = f"result{number}-{outcomes.name}", self.fold.request.each
        places = zip(*(block.place for block in self.blocks), strict=True)
        cuts = [sorted({(cut.start, cut.stop) for cut in along}) for along in places]
        chunks = [tuple(stop - start for start, stop in along) for along in cuts]
        for axis, extent in enumerate(self.fold.result_shape):
            chunks[axis] = self.chunked.chunks[axis] if extent == UNKNOWN else chunks[axis]
        tasks = {}
        for index, block in enumerate(self.blocks):
            at = (
                bisect_left(along, (c.start, c.stop))
                for along, c in zip(cuts, block.place, strict=True)
            )
            key = name, *at, *[0] * len(each)
            tasks[key] = Task(key, result_of, TaskRef((outcomes.name, index)), number)
        graph = HighLevelGraph.from_collections(name, tasks, [outcomes])
        return Array(graph, name, (*chunks, *((extent,) for extent in each)), meta=meta)

    def results(self, check: Any) -> list[Array]:
        """No chunk is computed before `check` is."""
        shape, delivery = self.fold.result_shape + self.fold.request.each, self.delivery
        kinds = zip(delivery.dtypes, delivery.masks, strict=True)
        metas = [(np.ma if masked else np).empty((0,) * len(shape), t) for t, masked in kinds]
        if not prod(shape) and UNKNOWN not in shape:
            return [from_array(meta.reshape(shape), -1) for meta in metas]
        formulas = {
            name: [
                (s.name, s.dtype, s.value, [*map(term.steps.index, s.inputs)]) for s in term.steps
            ]
            for name, term in self.chunked.operands.items()
        }
        settings = self.fold, self.task_delivery, self.named_device, self.fan_in, self.blocks
        token, outcomes = tokenize(settings, formulas, self.chunked.arrays, check), check
        for number in range(max(self.rounds)):
            outcomes = self._round(f"sycl-reduce-{tokenize(token, number)}", number, outcomes)
        return [self._result(outcomes, number, meta) for number, meta in enumerate(metas)]


def _run_check(check: Any, low: Any, high: Any) -> None:
    if not np.ma.is_masked(low):
        check(low, high)


def _lazy_check(precheck: Precheck, device: Any, split_every: Any) -> Any:
    """None if the operand is in memory, since it is then checked at once."""
    operand = as_expression(precheck.data)
    if not (operand.size and any(isinstance(array, DatasetView) for array in operand._arrays)):
        return precheck.run()
    ends = apply(minmax, lambda call: lazily(call, split_every), operand, device=device)
    return dask.delayed(_run_check, pure=True)(precheck.check, *ends)


def lazily(call: Call, split_every: Any) -> Any:
    arguments = call.arguments.copy()
    precheck = arguments.pop("precheck", None)
    graph = _Graph(call._replace(arguments=arguments), split_every)
    check = precheck and _lazy_check(precheck, arguments["device"], split_every)
    results = graph.delivery.placed(graph.delivery.assembled(graph.results(check)))
    return graph.delivery.request.finish.gather(list(map(as_users_have_it, results)))
