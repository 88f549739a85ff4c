"""Reducing an array in bounded pieces, when the device cannot read it as it is."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from .._backends.device import BYTE, Array
from .._inputs.arguments import result_shape
from .._inputs.computed import Operand, Operands
from .._inputs.views import View, available, view_of
from .._planning.plan import PLANE_ALIGNMENT
from .._planning.problem import c_strides, round_up
from .programs import Words
from .work import Shape, Slot, Work

CPU_PIECE_BYTES = 2 << 20
GPU_PIECE_BYTES = 64 << 20
IN_PLACE_PIECE_BYTES = 256 << 20

Window = tuple[slice, ...]


def piece_shape(
    shape: Shape, strides: Shape, axes: Shape, values: int, outputs: int, whole: Sequence[int] = ()
) -> Shape:
    """At most so many values and outputs, filling the fastest-varying axes first.

    The axes in `whole` are not cut, even if that takes more.
    """
    piece = [max(1, extent) if axis in whole else 1 for axis, extent in enumerate(shape)]
    values //= prod(piece)
    for axis in sorted(set(range(len(shape))) - set(whole), key=lambda axis: abs(strides[axis])):
        piece[axis] = max(1, min(shape[axis], values, values if axis in axes else outputs))
        values //= piece[axis]
        outputs //= 1 if axis in axes else piece[axis]
    return tuple(piece)


def _windows(
    shape: Shape, piece: Shape, among: Sequence[int], within: Window = ()
) -> Iterator[Window]:
    for starts in product(*(range(0, max(1, shape[axis]), piece[axis]) for axis in among)):
        cuts = {a: slice(s, s + piece[a]) for a, s in zip(among, starts, strict=True)}
        yield tuple(cuts.get(a, cut) for a, cut in enumerate(within or [slice(None)] * len(shape)))


def blocks_of(shape: Shape, size: int) -> Iterator[Window]:
    """Windows of at most `size` values that follow one another in C order."""
    every = tuple(range(len(shape)))
    piece = piece_shape(shape, tuple(len(shape) - axis for axis in every), every, size, size)
    return _windows(shape, piece, every) if prod(shape) else iter(())


def _copied_as(work: Work, name: str, operand: Operand, array: View) -> np.dtype | None:
    """The dtype that one of an operand's arrays is copied to, if it must be."""
    if name == "x" and operand is array and work.request.cast_to is not None:
        return work.request.cast_to
    is_readable = array.is_readable(work.device)
    return None if is_readable else available(array.dtype, work.device.limits.has_fp64)


def staging(work: Work, views: Operands) -> int:
    """The bytes that are copied for each value."""
    dtypes = (
        _copied_as(work, n, view, array) for n, view in views.items() for array in view.arrays
    )
    return sum(dtype.itemsize for dtype in dtypes if dtype is not None)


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

    def add(self, views: Operands, whole: Shape, words: Words) -> None:
        program = self.work.program(views, self._slot(int(self.row >= 0)), whole)
        program.run({**views, "states": self.views["states"]}, words)
        self.depth += prod(views["x"].shape[axis] for axis in self.work.axes)
        if self.row >= 0:
            pair, other_end = self._slot(self.row // 2), self._slot(2 - self.row)
            self.work.merger(pair, 2, self.outputs, other_end, 0).run(self.views)
        self.row = 2 - self.row if self.row >= 0 else 0

    def finish(self, into: Shape | Slot, words: Words, **views: View) -> list[Array]:
        merger = self.work.merger(self._slot(self.row), 1, self.outputs, into, self.depth)
        return merger.run(self.views | views, words)


class Pieces:
    def __init__(self, work: Work, views: Operands, *, cuts_outputs: bool = True) -> None:
        self.work, self.views, copied, x = work, views, staging(work, views), views["x"]
        budget = CPU_PIECE_BYTES if work.device.limits.is_cpu else GPU_PIECE_BYTES
        values = budget // copied if copied else IN_PLACE_PIECE_BYTES // x.dtype.itemsize
        outputs = budget // (3 * work.request.spec.state_bytes)
        self.shape, self.kept = x.shape, [a for a in range(len(x.shape)) if a not in work.axes]
        whole = () if cuts_outputs else self.kept
        self.piece = piece_shape(x.shape, x.strides, work.axes, values, outputs, whole)

    def _staged(self, name: str, window: Window, array: View) -> View:
        work, part = self.work, array.window(window)
        if (dtype := _copied_as(work, name, self.views[name], array)) is None:
            return part
        if array.home:
            # Only an x that is cast comes from the device, and no such one is rearranged.
            piece = array.owner[(*window, ...)]
        else:
            once = [slice(None if step else 1) for step in part.strides]
            piece = part.window(once).to_numpy()
        if array is self.views["x"] and work.request.nan_as is not None:
            arrays = array.home.arrays if array.home else np
            piece = arrays.where(arrays.isnan(piece), work.request.nan_as, piece)
        return view_of(work.device.stage_early(piece, dtype)).broadcast_to(part.shape, name)

    def at(self, window: Window) -> Operands:
        return {n: view.mapped(partial(self._staged, n, window)) for n, view in self.views.items()}

    def accumulate(
        self, outputs: Window, whole: Shape, first_index: int, progress: Callable[[int], Any]
    ) -> Accumulator:
        axes, index_strides = self.work.axes, c_strides(whole, self.work.axes)
        kept = self.views["x"].window(outputs or [slice(None)] * len(self.shape)).shape
        total = Accumulator(self.work, result_shape(kept, axes, keepdims=True))
        for window in _windows(self.shape, self.piece, axes, outputs):
            # This piece is copied while the last one runs. Waiting then bounds what is in flight.
            following = self.at(window)
            self.work.device.wait()
            views = self._in_flight = following
            index = first_index + sum(window[axis].start * index_strides[axis] for axis in axes)
            total.add(views, whole, {"first_index": index})
            progress(views["x"].size)
        return total

    def run(self, shape: Shape, words: Words, progress: Callable[[int], Any]) -> list[Array]:
        x, device = self.views["x"], self.work.device
        full = result_shape(self.shape, self.work.axes, keepdims=True)
        results = [
            x.home.empty(full, dtype, x.owner)[0] if x.home else np.empty(full, dtype)
            for _, dtype in self.work.request.results
        ]
        for outputs in _windows(self.shape, self.piece, self.kept) if prod(full) else ():
            total = self.accumulate(outputs, self.shape, 0, progress)
            block = result_shape(x.window(outputs).shape, self.work.axes, keepdims=True)
            parts = total.finish(block, words)
            for result, part in zip(results, parts, strict=True):
                result[outputs] = part if x.home else device.to_host(part)
        device.wait()
        return [result.reshape(shape) for result in results]
