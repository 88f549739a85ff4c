"""A result at every place along an axis: scans and moving windows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np

from ..._backends.device import Array, Device
from ..._inputs.computed import Operand, Operands
from ..._inputs.views import View, copied, overlaps, view_of
from ..._kernels.abi.loads import Boundary
from ..._ops.extremes import MAX
from ..._ops.types import Types
from ..._planning.arguments import FIRST_INDEX
from ..._planning.cuts import Band, Block, Cuts, Needs, Shape
from ..._planning.dtypes import value_type
from ..._planning.plan import Add, Builder, Plan
from ..._planning.problem import c_strides
from ..._planning.running import windows
from ..._planning.running.frames import Frame, Frames, dense_strides, results_shape
from ..cache import cached
from ..programs import Program
from ..work import Work, finding_values, forms_of, stored_of
from .base import NONE_EMPTY, Carry, Fold, Outcome, Piece

Outs = Mapping[str, View]  # where kernels write the results, by name


@dataclass
class WindowsFold(Fold):
    """A window's piece has the edges of its neighbours. A scan's goes on from a total."""

    frames: Frames
    halvings: np.ndarray | None = field(default=None, kw_only=True)  # of a decay by time

    @property
    def frame(self) -> Frame:
        """All the frames say the same of fills, and only a lone one can be a scan's."""
        return self.frames[0]

    @property
    def result_shape(self) -> Shape:
        return results_shape(self.shape, self.axes, self.frames)

    def needs(self) -> Needs:
        return windows.needs_of(self.request, self.frames, self.axes, self.shape)

    def can_write(self, out: View, operands: Operands) -> bool:
        """A scan reads a value before it replaces it."""
        request, ((_, dtype), *others) = self.request, self.request.results
        size, is_scan = out.dtype.itemsize, not (self.frame.window or self.frame.lead)
        if others or request.each or request.finish.delivered_as or out.dtype != dtype:
            return False
        return not any(step % size for step in (out.address % size, *out.strides)) and not any(
            overlaps(array, out)
            and not (is_scan and array[:4] == out[:4] and array.address == out.address)
            for view in operands.values()
            for array in view.arrays
        )

    def bands_along(self, shape: Shape, axis: int, cuts: list[slice]) -> list[Band]:
        if axis not in self.axes:
            return [Band(cut, [cut]) for cut in cuts]
        return windows.bands_of(self.frames[self.axes.index(axis)], cuts, shape[axis])

    def _blocks(self, shape: Shape, cuts: Cuts) -> list[Block]:
        """Those along a scan's axis come one after another."""
        order = sorted(range(len(shape)), key=lambda axis: axis in self.axes)
        blocks = []
        for ordered in product(*(self.bands_along(shape, axis, cuts[axis]) for axis in order)):
            bands = [ordered[order.index(axis)] for axis in range(len(shape))]
            place, read = tuple(b.place for b in bands), tuple(b.reads[0] for b in bands)
            blocks.append(Block(place, [read], any(band.follows for band in bands)))
        return blocks

    def blocks(self, cuts: Cuts) -> list[Block]:
        cuts = list(cuts)
        for axis, frame in zip(self.axes, self.frames, strict=True) if self.frames[1:] else ():
            cuts[axis] = windows.long_enough(frame, cuts[axis])
        return self._blocks(self.shape, cuts)

    def _within(self, shape: Shape, block: Block) -> "WindowsFold":
        """The fold of a block of operands that have this shape."""
        (read,), frames = block.pieces, []
        for axis, frame in zip(self.axes, self.frames, strict=True):
            band = Band(block.place[axis], [read[axis]], block.follows)
            frames.append(windows.frame_of_band(frame, band, shape[axis]))
        offsets = zip(read, c_strides(self.shape, self.axes), strict=True)
        first_index = self.arguments.get(FIRST_INDEX, 0) + sum(c.start * n for c, n in offsets)
        arguments = {**self.arguments, FIRST_INDEX: first_index}
        halvings = None if self.halvings is None else self.halvings[read[self.axes[0]]]
        return replace(self, frames=tuple(frames), arguments=arguments, halvings=halvings)

    def at(self, block: Block) -> "WindowsFold":
        return self._within(self.shape, block)

    def moving(self, operands: Operands, outs: Outs) -> tuple[Hashable, windows.Moving]:
        """And a key for it. Without `outs`, the results are in C order."""
        shape, out = operands["x"].shape, next(iter(outs.values()), None)
        strides = dense_strides(results_shape(shape, self.axes, self.frames))
        strides = tuple(step // out.dtype.itemsize for step in out.strides) if out else strides
        indices = c_strides(self.shape, self.axes) if self.request.spec.needs_index else ()
        form = self.axes, self.frames, strides, indices
        key = forms_of(operands), bool(outs), *form
        return key, windows.Moving(shape, stored_of(operands), *form)

    def is_boxed(self, work: Work, operands: Operands, outs: Outs) -> bool:
        """Whether one launch takes the windows whole, with no scratch, table or padding."""
        key, moving = self.moving(operands, outs)

        def has_tiling() -> bool:
            builder = Builder(work.device.limits, work.policy)
            return windows.box_tiling(builder, work.request, moving) is not None

        return cached((work, key, "box"), has_tiling)

    def launches(
        self, work: Work, operands: Operands, outs: Outs
    ) -> tuple[Hashable, Add, dict[str, Operand]]:
        """The key of one program, what adds its launches, and the tables that they read."""
        key, moving = self.moving(operands, outs)
        return key, lambda builder: windows.add_windows(builder, work.request, moving), {}

    def _complete(
        self, work: Work, operands: Operands, outs: Outs, earlier: Array = None
    ) -> tuple[Hashable, Add, Operands]:
        """Its program gives the results unless `outs` takes them, and then any total."""
        if work.request.has_halvings:
            shape = operands["x"].shape
            along = view_of(self.halvings).within_reach(work.device)
            along = along.with_axes([0 if n in self.axes else None for n in range(len(shape))])
            operands = {**operands, "weights": along.broadcast_to(shape, "on")}
        key, add, views = self.launches(work, operands, outs)
        if self.frame.resumes:
            views["earlier"] = view_of(earlier).within_reach(work.device)

        def add_with_results(builder: Builder) -> None:
            shape = results_shape(operands["x"].shape, self.axes, self.frames)
            builder.add_results(work.request, shape)
            add(builder)

        return key, add if outs else add_with_results, {**operands, **views, **outs}

    def _needs_padding(self, work: Work, operands: Operands, outs: Outs) -> bool:
        has_constant = any(frame.boundary == Boundary.CONSTANT for frame in self.frames)
        return has_constant and not self.is_boxed(work, operands, outs)

    def _padded(self, work: Work, operands: Operands, *, copies: bool) -> tuple[Self, Operands]:
        """The same windows with no constant boundary, over copies that have their constants."""
        device, shape, frames, padded = work.device, list(operands["x"].shape), [], {}
        inside = [slice(None)] * len(shape)
        for axis, frame in zip(self.axes, self.frames, strict=True):
            before, after = windows.margins_of(frame, shape[axis])
            inside[axis] = slice(before, before + shape[axis])
            shape[axis] += before + after
            boundary = Boundary.NONE if frame.boundary == Boundary.CONSTANT else frame.boundary
            moved: Any = {"lead": frame.lead + before, "skipped": frame.skipped + before}
            frames.append(frame._replace(boundary=boundary, **moved))
        for name, view in operands.items():
            types = Types(value_type(view.dtype), device.limits.has_fp64)
            array, _ = device.empty(tuple(shape), types.available(types.dtype), view.owner)
            padded[name] = view_of(array)
            if copies:
                array.fill(self.frame.constant_value.item() if name == "x" else True)
                # The largest value of a window of one is a copy, also of an expression.
                alone = (len(shape) - 1,), False, (Frame(view.shape[-1], 1),)
                copying = WindowsFold(MAX.bind(types, False), None, view.shape, *alone)
                copying.whole(Piece(device, {"x": view}, out=padded[name].window(inside)), {})
        return replace(self, frames=tuple(frames)), padded

    def _run(self, work: Work, operands: Operands, outs: Outs, earlier: Array) -> list[Array]:
        fold = self
        if self._needs_padding(work, operands, outs):
            fold, operands = self._padded(work, operands, copies=True)
        return work.run(*fold._complete(work, operands, outs, earlier), self.arguments)

    def tiles(self, work: Work, operands: Operands, outs: Outs) -> list[Block]:
        """Empty if the piece needs no dividing."""
        if self.is_boxed(work, operands, outs):
            return []
        placed = results_shape(shape := operands["x"].shape, self.axes, self.frames)
        cuts = windows.tiles_of(work.request, work.device.limits, placed, self.axes, self.frames)
        return self._blocks(shape, cuts) if prod(map(len, cuts)) > 1 else []

    def plan(self, piece: Piece) -> Plan:
        """That of the first tile."""
        work, fold, operands = self.work(piece.device), self, piece.operands
        for tile in self.tiles(work, operands, {})[:1]:
            fold = self._within(operands["x"].shape, tile)
            operands = self.operands_at(operands, tile.pieces[0])
        if fold._needs_padding(work, operands, {}):
            fold, operands = fold._padded(work, operands, copies=False)
        _, add, views = fold._complete(work, operands, {})
        return work.plan(add, views)

    def direct(self, device: Device, operands: Operands, shape: Shape) -> Program | None:
        """There is none if the whole goes in tiles or is padded, or for an array of quantiles."""
        work = self.work(device)
        place: tuple[Work, Operands, Outs] = work, operands, {}
        if self.request.each or self.tiles(*place) or self._needs_padding(*place):
            return None
        return work.program(*self._complete(work, operands, {}))

    def _results(self, work: Work, piece: Piece, earlier: Array) -> tuple[list[Array], Array]:
        """And the total that a later piece goes on from."""
        operands, results, x = piece.operands, work.request.results, piece.operands["x"]
        outs = {results[0][0]: piece.out} if piece.out else {}
        if not (tiles := self.tiles(work, operands, outs)):
            found = self._run(work, operands, outs, earlier)
            total = found.pop() if self.frame.gives_total else None
            return [out.owner for out in outs.values()] or found, total
        shape = results_shape(x.shape, self.axes, self.frames)
        outs = outs or {n: view_of(work.device.empty(shape, t, x.owner)[0]) for n, t in results}
        for tile in tiles:
            places = {name: out.window(tile.place) for name, out in outs.items()}
            fold, read = self._within(x.shape, tile), self.operands_at(operands, tile.pieces[0])
            fold._run(work, read, places, None)
        return [out.owner for out in outs.values()], None

    def _of_own_places(self, shape: Shape) -> "WindowsFold":
        """Each result is of its own place alone."""
        frames = zip(self.frames, self.axes, strict=True)
        single = tuple(
            Frame(min(frame.outputs, shape[axis]), 1, frame.skipped) for frame, axis in frames
        )
        return WindowsFold(self.request, None, self.shape, self.axes, False, single)

    def is_short(self, piece: Piece, earlier: Array) -> tuple[np.ndarray, Array]:
        """With a `min_count`, where too few values count. Otherwise, where the input is masked."""
        device, frame, shape = piece.device, self.frame, piece.operands["x"].shape
        mask = piece.operands.get("mask") or copied(view_of(True), device).broadcast_to(shape, "x")
        of_truths: Any = {"as_floats": 0, "fills": (0, 0, 0), "constant": ("?", b"\1")}
        frames = tuple(each._replace(**of_truths) for each in self.frames)
        counting = replace(self, frames=frames) if frame.min_count else self._of_own_places(shape)
        of_mask = Piece(device, {"x": mask, "mask": mask})
        (has_values,), total = counting._results(finding_values(device), of_mask, earlier)
        is_short = ~device.to_host(has_values)
        if (counted := counting.frame.outputs) < frame.outputs:
            is_short = np.insert(is_short, counted if frame.reverse else 0, False, self.axes[0])
        return is_short, total

    def whole(self, piece: Piece, carry: Carry) -> Outcome:
        is_short, counted = NONE_EMPTY, None
        if self.finds_empty:
            is_short, counted = self.is_short(piece, carry.get("counted"))
        results, total = self._results(self.work(piece.device), piece, carry.get("total"))
        totals = {"total": total, "counted": counted}
        return Outcome(results, is_short, {n: t for n, t in totals.items() if t is not None})
