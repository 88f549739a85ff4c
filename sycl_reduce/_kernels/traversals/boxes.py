"""A reducer over boxes, in one pass whose states never leave registers and local memory.

A row's values become states, merged across the planes. Shifted loads of those make the row's
windows, and a ring holds the windows of the last rows. A few rows are merged afresh for each
result. For more, the ring is the two-stack queue, so that the cost does not grow with their number.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..abi.boxes import LEVEL_BITS, MAX_LEVELS
from ..dpex.memory import Local, barrier
from ..packets.flow import over, when
from ..packets.packet import I32, I64, Packet, constant, each, where
from ..reducers.base import Tile, TileReducer
from ..switches import box_switches, merge_switches
from . import states
from .counting import Counted, Counting
from .regions import Region, region_kernel


def _taps_and_extras(level: int) -> list[Packet]:
    fields, mask = (merge_switches.taps, merge_switches.extras), (1 << LEVEL_BITS) - 1
    return [((field >> (LEVEL_BITS * level)) & mask).astype(I64) for field in fields]


class BoxReducer:
    """Local memory has the staged row, two lines for the levels to take in turn, and the ring."""

    def __init__(self, counting: Counting, region: Region, scratch: Local) -> None:
        self.counting, self.region, self.scratch = counting, region, scratch
        self.arguments, self.box, self.lines = region.arguments, region.box, region.box.lines
        self.identity = counting.identity(region.arguments, region.width)
        self.counts = scratch.after(self.lines.cells * states.size_of(self.identity.state))
        self.has_counts = box_switches.has_counts != 0
        self.row_taps = merge_switches.row_taps.astype(I64)
        self.height = where(self.row_taps > 0, self.row_taps, self.box.rows.window)

    def kept(self, slot: Packet) -> Counted:
        def size(none: Packet) -> Packet:
            return when(self.has_counts, partial(self.counts.load, 4 * slot, I32, none.width), none)

        state = states.load_local(self.identity.state, self.scratch, self.lines.cells, slot)
        return Counted(state, each(size, self.identity.size))

    def keep(self, slot: Packet, counted: Counted) -> None:
        state, size = self.region.wide(counted)
        states.store_local(state, self.scratch, self.lines.cells, slot)
        each(lambda n: when(self.has_counts, partial(self.counts.store, 4 * slot, n)), size)

    def merged(self, taps: Packet, state_at: Callable[[Packet], Counted]) -> Counted:
        """`taps` comes from switches, so the driver unrolls this loop."""

        def turn(number: Packet, so_far: Counted) -> Counted:
            state = self.region.wide(state_at(number))
            merge = partial(self.counting.brief_merge, self.arguments, so_far, state)
            return when(number > 0, merge, state)

        return over(constant(0, I64), taps, 1, turn, self.identity)

    def _stage(self, cell: Packet, tile_in_plane: Callable[[Packet], Tile]) -> None:
        def single(plane: Packet) -> Counted:
            tile = replace(tile_in_plane(plane), is_due=False)
            return self.counting.update(self.arguments, self.identity, tile)

        self.keep(cell, self.merged(box_switches.plane_taps.astype(I64), single))

    def _widened(self, level: int, line: Packet, span: Packet, cell: Packet) -> Counted:
        """Merge the windows of `span` places in that line, and then the level's extras."""
        taps, extras = _taps_and_extras(level)

        def state_at(number: Packet) -> Counted:
            start, place = where(
                number < taps, (line, number * span), (0, taps * span + number - taps)
            )
            return self.kept(start + cell + place * self.region.spacing)

        return self.merged(taps + extras, state_at)

    def _along_lanes(self) -> Callable[[Packet], Counted]:
        """Write all the levels but the last, and return that as a function of the cell."""
        line, span = constant(0, I64), constant(1, I64)
        for level in range(MAX_LEVELS - 1, 0, -1):
            taps, extras = _taps_and_extras(level)
            grown = self.lines.line * (1 + level % 2), taps * span + extras
            widened = partial(self._widened, level, line, span)
            when(taps > 0, partial(self._write_level, *grown, widened))
            line, span = where(taps > 0, grown, (line, span))
        return partial(self._widened, 0, line, span)

    def _write_level(self, line: Packet, span: Packet, widened: Callable) -> None:
        cells = self.region.cells - (span - 1) * self.region.spacing
        self.region.sweep(0, cells, lambda cell, _: self.keep(line + cell, widened(cell)))
        barrier()

    def _ring(self, number: Any) -> Packet:
        """Where a line of the ring starts. The queue has an empty line and its prefix after it."""
        return self.lines.ring_at + number * self.lines.ring_line

    def _afresh(self, phase: Packet, slot: Packet, latest: Counted) -> Counted:
        def state_at(number: Packet) -> Counted:
            line = phase + 1 + number
            line = where(line < self.height, line, line - self.height)
            earlier = partial(self.kept, self._ring(line) + slot)
            return when(number < self.row_taps - 1, earlier, latest)

        return self.merged(self.row_taps, state_at)

    def _queued(self, phase: Packet, slot: Packet, latest: Counted) -> Counted:
        """The lines after `phase` have the suffixes of the rows before this turn of the ring."""
        prefix_at, merge = self._ring(self.height + 1) + slot, self.counting.merge
        prefix = merge(self.arguments, self.kept(prefix_at), latest)
        self.keep(prefix_at, prefix)
        return merge(self.arguments, self.kept(self._ring(phase + 1) + slot), prefix)

    def _each_slot(self, visit: Callable[[Packet], None]) -> None:
        self.region.sweep(0, self.region.layout.strip, lambda _, slot: visit(slot))

    def _empty(self, first: Any, last: Packet) -> None:
        def line(number: Packet) -> None:
            self._each_slot(lambda slot: self.keep(self._ring(number) + slot, self.identity))

        over(first, last, 1, line)

    def _turn_over(self) -> None:
        def suffixes(later: Packet) -> None:
            line, following = (self._ring(self.height - later - n) for n in (1, 0))

            def suffix(slot: Packet) -> None:
                pair = self.kept(line + slot), self.kept(following + slot)
                self.keep(line + slot, self.counting.merge(self.arguments, *pair))

            self._each_slot(suffix)

        over(constant(1, I64), self.height - 1, 1, suffixes)
        self._empty(self.height + 1, self.height + 2)

    def _deliver(self, row: Packet, cell: Packet, whole: Counted) -> None:
        places = self.region.wide(self.region.places_in_window(row, cell))
        whole = whole._replace(size=each(lambda n: where(self.has_counts, n, places), whole.size))
        results = self.counting.results(self.arguments, self.box.running, whole)
        for place, result in enumerate(results):
            self.region.write(place, row, cell, result)

    def _take_row(self, number: Packet, phase: Packet) -> Packet:
        """`phase` is the row's line in the ring."""
        self.region.fetch(self.counting.reducer, number, self._stage)
        barrier()
        windows, row = self._along_lanes(), number - (self.height - 1)

        def finish(cell: Packet, slot: Packet) -> None:
            latest = windows(cell)

            def deliver() -> None:
                afresh, queued = (
                    partial(f, phase, slot, latest) for f in (self._afresh, self._queued)
                )
                self._deliver(row, cell, when(self.row_taps > 0, afresh, queued))

            when(row >= 0, deliver)
            when(self.row_taps != 1, partial(self.keep, self._ring(phase) + slot, latest))

        self.region.sweep(0, self.region.layout.strip, finish)
        barrier()
        is_last = phase == self.height - 1
        when((self.row_taps == 0) & is_last, self._turn_over)
        return where(is_last, 0, phase + 1)

    def run(self) -> None:
        when(self.row_taps == 0, partial(self._empty, self.height, self.height + 2))
        # The first window's earlier rows fill the ring, so that its last row starts a turn.
        phase = (self.height > 1).astype(I64)
        over(constant(0, I64), self.region.rows + self.height - 1, 1, self._take_row, phase)


def box_kernel(reducer: TileReducer, width: int) -> Any:
    counting = Counting(reducer)
    return region_kernel(width, lambda *place: BoxReducer(counting, *place).run())
