"""Scans and windows whose places are not all alike: within groups, or over a span of time."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._backends import select
from ..._backends.device import Array, Device
from ..._inputs.computed import Operand, Operands
from ..._inputs.times import Times
from ..._inputs.views import View, view_of
from ..._kernels.abi.loads import Formula
from ..._ops.extremes import MAX
from ..._planning.arguments import FIRST_INDEX
from ..._planning.cuts import Band, Block, Needs, Shape
from ..._planning.hardware import watchdog
from ..._planning.plan import Add, Builder
from ..._planning.problem import Limits, Problem
from ..._planning.running import ranges, windows
from ..._planning.running.frames import backwards, takes_panel
from ..._planning.running.tracts import ListedWindows, add_sorted_windows
from ..cache import cached
from ..labels import Labels
from ..partitions import probe
from ..programs import Program
from ..work import Work
from .base import Carry, Outcome, Piece
from .windows import Outs, WindowsFold

Tables = dict[str, Operand]


def _check_watchdog(limits: Limits, window: int, formulas: Iterable[Formula]) -> None:
    if window > (longest := watchdog.longest_window(limits, formulas)):
        raise ValueError(
            f"a window of {window} values could keep {limits.name} busy until its watchdog "
            f"resets it; the limit there is {longest}, so use the CPU device"
        )


def _signed(word: int) -> int:
    return (word + (1 << 63)) % (1 << 64) - (1 << 63)


@dataclass
class SequencesFold(WindowsFold):
    """With labels, a piece has whole sequences. With only times, it has a stretch and its past."""

    labels: Labels | None = None
    times: Times | None = None
    skipped: int = 0  # the places that a piece has before those of its own results

    def needs(self) -> Needs:
        needs = super().needs()
        return needs._replace(least_depth=max(1, needs.depth if self.labels is not None else 1))

    def for_pieces(self, operands: Operands) -> tuple["SequencesFold", Operands]:
        return replace(self, labels=self.labels and self.labels.on_host()), operands

    def device_for(self, device: Device, operands: Operands, *, may_move: bool) -> Device:
        """Host data passes over a GPU whose watchdog would not wait for so long a window."""
        window = 0 if self.times or self.request.statistic else self.frame.window
        if not (window and device.limits.has_watchdog):
            return device
        formulas = [view.stored.formula for view in operands.values()]
        if may_move and window > watchdog.longest_window(device.limits, formulas):
            device = select.nearest_to_host()
        _check_watchdog(device.limits, window, formulas)
        return device

    def can_write(self, out: View, operands: Operands) -> bool:
        return False

    def is_boxed(self, work: Work, operands: Operands, outs: Outs) -> bool:
        return False

    def tiles(self, work: Work, operands: Operands, outs: Outs) -> list[Block]:
        return []

    def bands_along(self, shape: Shape, axis: int, cuts: list[slice]) -> list[Band]:
        if axis not in self.axes or len(cuts) == 1:
            return [Band(cut, [cut]) for cut in cuts]
        assert self.times is not None
        bands: list[Band] = []
        for cut in cuts:
            start = self.times.start_of(cut.start)
            if bands and cut.start - start > cut.start - bands[-1].place.start:
                # Its past would be most of the piece, so it joins the one before.
                place, (read,), _ = bands.pop()
                cut, start = slice(place.start, cut.stop), read.start
            bands.append(Band(cut, [slice(start, cut.stop)]))
        return bands

    def at(self, block: Block) -> "SequencesFold":
        (axis,), (region,) = self.axes, block.pieces
        read = region[axis]
        return replace(
            self,
            frames=(self.frame._replace(outputs=read.stop - read.start),),
            arguments={**self.arguments, FIRST_INDEX: read.start},
            times=self.times and self.times.window(read),
            skipped=block.place[axis].start - read.start,
        )

    def _sorted(self, device: Device) -> Tables:
        if not (labels := self.labels):
            return {}
        if self.frame.reverse:
            return dict(labels.sorted(device, reverse=True)[0])
        return dict(labels.kept(device, "order", lambda: labels.sorted(device))[0])

    def _listed(self, device: Device) -> tuple[Tables, int]:
        """With the table of each place's window, and the length of the longest."""
        tables, span = self._sorted(device), self.times and _signed(self.times.span)
        given = dict(tables)
        if times := self.times:
            given["times"] = given["reaches"] = view_of(times.keys).within_reach(device)
            if times.reaches is not times.keys:
                given["reaches"] = view_of(times.reaches).within_reach(device)
        groups = self.labels.count if self.labels else None
        listing = self.frame, groups, span
        add = partial(ranges.add_listing, frame=self.frame, groups=groups, span=span)
        program = cached(("windows", device, *listing), Program, device, None, add, given)
        tables["windows"], lengths = map(view_of, program.run(given))
        return tables, probe(device, MAX.bind, {"x": lengths}, initial=False)[0]

    def _of_windows(self, work: Work, problem: Problem) -> tuple[Hashable, Add, Tables]:
        tables, longest = self._listed(work.device)
        if not work.request.statistic:
            _check_watchdog(work.device.limits, longest, problem.formulas)
        frame, is_indexed = self.frame._replace(window=max(1, longest)), self.labels is not None

        def add(builder: Builder) -> None:
            if work.request.statistic:
                add_sorted_windows(builder, problem, frame, ListedWindows(is_indexed))
            else:
                serial = windows.with_serial_reducer(builder, problem, longest)
                ranges.add_listed_windows(builder, serial, frame, is_indexed=is_indexed)

        return (longest, is_indexed), add, tables

    def launches(self, work: Work, operands: Operands, outs: Outs) -> tuple[Hashable, Add, Tables]:
        device, request, frame, (axis,) = work.device, work.request, self.frame, self.axes
        shape, tables = operands["x"].shape, Tables()
        groups = self.labels.count if self.labels else 0
        if not operands["x"].size:
            return (shape, axis), lambda builder: builder.untiled("ranges_panel"), {}
        is_scan = not (frame.window or self.times)
        is_labelled = is_scan and not takes_panel(Builder(device.limits, self.policy))
        is_labelled &= ranges.suits_labelled_scan(device.limits, request, shape[axis], groups)
        if is_labelled and self.labels:
            axes = [0 if each == axis else None for each in range(len(shape))]
            column = self.labels.flat(device).with_axes(axes)
            tables["labels"] = column.broadcast_to(shape, "labels")
        key, moving = self.moving({**operands, **tables}, outs)
        problem = backwards(moving.problem(request, self.axes, moving.out_strides), frame)
        if not is_scan:
            own_key, add_windows, tables = self._of_windows(work, problem)
            return (key, own_key), add_windows, tables

        def add(builder: Builder) -> None:
            serial = windows.with_serial_reducer(builder, problem, shape[axis])
            add_scan = ranges.add_labelled_scan if is_labelled else ranges.add_sorted_scan
            add_scan(builder, serial, frame, groups)

        return (key, groups), add, tables or self._sorted(device)

    def is_short(self, piece: Piece, earlier: Array) -> tuple[np.ndarray, Array]:
        """A row in no group is masked too."""
        is_short, total = super().is_short(piece, earlier)
        if self.labels is not None:
            shape = [-1 if axis in self.axes else 1 for axis in range(len(self.shape))]
            is_short = is_short | (self.labels.on_host().array < 0).reshape(shape)
        return is_short, total

    def whole(self, piece: Piece, carry: Carry) -> Outcome:
        results, is_short, _ = super().whole(piece, carry)
        kept = (slice(None),) * self.axes[0] + (slice(self.skipped, None),)
        return Outcome([r[kept] for r in results], is_short[kept] if is_short.ndim else is_short)
