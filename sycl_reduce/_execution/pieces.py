"""Reducing an array in bounded pieces, when the device cannot read it as it is."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from .._backends.device import BYTE, Array
from .._inputs.arguments import result_shape
from .._inputs.computed import Operands
from .._inputs.views import View, view_of
from .._planning.plan import PLANE_ALIGNMENT
from .._planning.problem import c_strides, round_up
from .fetching import Window, cuts_of, fetched, piece_bytes, staging
from .programs import KernelArguments
from .work import Outcome, Shape, Slot, Work

IN_PLACE_PIECE_BYTES = 256 << 20


def leading(marks: np.ndarray, rank: int) -> np.ndarray:
    """As the first axes of an array of that rank."""
    return marks[(..., *[None] * (rank - marks.ndim))]


class Accumulator:
    """Three rows of states. A piece's go in the middle, and the total moves from end to end."""

    def __init__(self, work: Work, shape: Shape) -> None:
        self.work, self.outputs, self.depth = work, prod(shape), 0
        self.plane, self.row = round_up(3 * max(1, self.outputs), PLANE_ALIGNMENT), -1
        nbytes = self.plane * work.request.spec.state_bytes
        memory = view_of(work.device.empty((nbytes,), BYTE)[0])
        self.views = {"states": memory, "partials": memory}

    def _slot(self, row: int) -> Slot:
        return Slot(self.plane, row * self.outputs)

    def add(self, write_states: Callable[[Slot, View], object], depth: int = 0) -> None:
        write_states(self._slot(int(self.row >= 0)), self.views["states"])
        self.depth += depth
        if self.row >= 0:
            pair, other_end = self._slot(self.row // 2), self._slot(2 - self.row)
            self.work.merger(pair, 2, self.outputs, other_end, 0).run(self.views)
        self.row = 2 - self.row if self.row >= 0 else 0

    def finish(self, into: Shape | Slot, words: KernelArguments, **views: View) -> list[Array]:
        merger = self.work.merger(self._slot(self.row), 1, self.outputs, into, self.depth)
        return merger.run(self.views | views, words)


class Gathered:
    """Results on the host, which come a window at a time."""

    def __init__(self, work: Work, shape: Shape) -> None:
        results = [np.empty(shape + work.request.each, dtype) for _, dtype in work.request.results]
        self.device, self.outcome = work.device, Outcome(results, np.zeros(shape, bool))

    def put(self, window: Any, outcome: Outcome) -> None:
        for result, part in zip(self.outcome.results, outcome.results, strict=True):
            result[window] = part if isinstance(part, np.ndarray) else self.device.to_host(part)
        if (marks := outcome.is_empty).any():
            self.outcome.is_empty[window] = leading(marks, self.outcome.is_empty.ndim)

    def reshaped(self, shape: Shape) -> Outcome:
        results, is_empty = self.outcome
        each = results[0].shape[is_empty.ndim :]
        return Outcome(
            [result.reshape(shape + each) for result in results], is_empty.reshape(shape)
        )


class Pieces:
    """Of host data."""

    def __init__(
        self,
        work: Work,
        views: Operands,
        progress: Callable[[int], Any] | None = None,
        *,
        cuts_outputs: bool = True,
    ) -> None:
        self.work, self.views, self.progress, x = work, views, progress, views["x"]
        copied, budget = staging(work.device, views), piece_bytes(work.device, views)
        values = budget // copied if copied else IN_PLACE_PIECE_BYTES // x.dtype.itemsize
        outputs = budget // (3 * work.request.spec.state_bytes)
        self.shape, kept = x.shape, [axis for axis in range(len(x.shape)) if axis not in work.axes]
        self.cuts = cuts_of(views, work.axes, values, outputs, () if cuts_outputs else kept)

    def _blocks(self) -> Iterator[Window]:
        """Of outputs."""
        axes = self.work.axes
        return product(*([slice(None)] if a in axes else own for a, own in enumerate(self.cuts)))

    def _windows(self, block: Window) -> Iterator[Window]:
        axes = self.work.axes
        return product(*(own if a in axes else [block[a]] for a, own in enumerate(self.cuts)))

    def stream(self) -> Any:
        """Every piece in order, as a context."""
        windows = (window for block in self._blocks() for window in self._windows(block))
        pieces = ({name: view.window(w) for name, view in self.views.items()} for w in windows)
        return closing(fetched(self.work.device, pieces))

    def first(self) -> Operands:
        with self.stream() as stream:
            return next(stream)

    def _accumulated(
        self, stream: Iterator[Operands], block: Window, whole: Shape, first_index: int, asks: bool
    ) -> tuple[Accumulator, np.ndarray]:
        work, index_strides = self.work, c_strides(whole, self.work.axes)
        kept = result_shape(self.views["x"].window(block).shape, work.axes, keepdims=True)
        total, is_empty = Accumulator(work, kept), np.full(kept, asks)
        for window, views in zip(self._windows(block), stream, strict=False):
            index = sum(window[axis].start * index_strides[axis] for axis in work.axes)
            write = partial(work.write_states, views, whole, first_index + index)
            total.add(write, prod(views["x"].shape[axis] for axis in work.axes))
            if is_empty.any():
                is_empty &= work.is_empty(views)
            if self.progress:
                self.progress(views["x"].size)
        return total, is_empty

    def write_states(self, whole: Shape, first_index: int, into: Slot, states: View) -> None:
        (block,) = self._blocks()
        with self.stream() as stream:
            total, _ = self._accumulated(stream, block, whole, first_index, False)
            total.finish(into, {}, states=states)
            self.work.device.wait()

    def run(
        self, shape: Shape, words: KernelArguments, first_index: int = 0, *, asks_empty: bool
    ) -> Outcome:
        full = result_shape(self.shape, self.work.axes, keepdims=True)
        gathered = Gathered(self.work, full)
        with self.stream() as stream:
            for block in self._blocks() if prod(full) else ():
                total, is_empty = self._accumulated(
                    stream, block, self.shape, first_index, asks_empty
                )
                gathered.put(block, Outcome(total.finish(is_empty.shape, words), is_empty))
        return gathered.reshaped(shape)
