"""Scans and windows along an axis whose places need not be alike, with no stage.

It serves windows whose values are the states of an earlier launch, windows whose ends are listed,
and scans within groups. A task is a strip of columns over a chunk of the places. A window is the
two-stack queue: the suffixes of the values before a pivot, and one state of those from it on.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numba_dpex as dpex

from ..abi.loads import ROW_BITS, Boundary
from ..abi.results import States
from ..abi.running import RangeKind, Running, Written
from ..abi.tasks import Arguments, Layout, Position, WindowEnds
from ..dpex.bridge import packet_func
from ..dpex.control import choose
from ..dpex.memory import store
from ..packets.flow import over, when
from ..packets.packet import (
    BOOL,
    I32,
    I64,
    Packet,
    constant,
    load,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Order, TileReducer
from ..switches import frame_switches, load_switches, range_switches
from . import states
from .counting import Counted, Counting
from .geometry import (
    details_of,
    group_of,
    locate_task,
    moved,
    read_layout,
    record_at,
    tasks_of,
    team_size,
    within_axis,
)
from .labels import has_group, labels_at, report_if_past
from .loads import Places
from .spans import listed_window
from .tiles import tile_at

BAND = 8  # One packet of a strip takes this many places before the next packet does.


class Cursor(NamedTuple):
    """How far a chunk has come, which is the same for all its columns."""

    pivot: Packet  # where a window's two stacks meet; or the label of a sorted scan's group
    end: Packet  # The running state has the values up to here.


class ColumnPacket:
    """A packet of neighbouring columns, and its slots in the work-group's scratch memory."""

    def __init__(
        self,
        counting: Counting,
        width: int,
        arguments: Arguments,
        layout: Layout,
        at: Position,
        scratch: Packet,
        lane: Packet,
    ) -> None:
        self.counting, self.width, self.arguments, self.layout, self.at = (
            counting,
            width,
            arguments,
            layout,
            at,
        )
        self.running = record_at(Running, details_of(arguments, layout))
        self.identity = counting.identity(arguments, width)
        self.scratch, self.lane = scratch, lane

    def _slot(self, number: Any) -> tuple:
        pitch = self.layout.strip * team_size()
        return States(self.scratch, self.arguments.stacks.plane), pitch * number + self.lane

    def kept(self, number: Any) -> Counted:
        return states.load_global(self.identity, *self._slot(number))

    def keep(self, number: Any, state: Counted) -> None:
        states.store_global(state, *self._slot(number))

    def word(self, place: Packet) -> Packet:
        return load(self.arguments.loads.order + 8 * place, I64)

    def row(self, place: Packet) -> Packet:
        return when(
            load_switches.indexed != 0, lambda: self.word(place) & ((1 << ROW_BITS) - 1), place
        )

    def plus(self, state: Counted, place: Packet) -> Counted:
        layout, at, arguments = self.layout, self.at, self.arguments
        row = within_axis(frame_switches.boundary, self.row(place), layout.run_length)

        def with_state() -> Counted:
            slot = at.state + row * layout.run.state
            other = states.load_global(self.identity, arguments.earlier_states, slot)
            return self.counting.merge(arguments, state, other)

        def with_value() -> Counted:
            lanes = (layout.lane, constant(self.width - 1, I64)) if self.width > 1 else ()
            places = Places(at, layout.run, [row], self.width, *lanes)
            index = at.reduced_index + row * layout.run.reduced_index
            tile = tile_at(self.counting.reducer, arguments, places)
            tile = replace(tile, order=partial(Order.at, index), is_unbounded=True)
            return self.counting.update(arguments, state, tile)

        return when(range_switches.reads_states != 0, with_state, with_value)

    def write_state(self, slot: Packet, state: Counted) -> None:
        states.store_global(state, self.arguments.states, slot)

    def give(
        self,
        place: Packet,
        before: Counted,
        running_state: Counted,
        has_before: Packet,
        is_grouped: Packet,
    ) -> None:
        """Write a place's results or its state.

        A row in no group has an empty state, which never has enough values for a result.
        """
        arguments, counting, least = self.arguments, self.counting, self.running.min_count
        running = self.running._replace(min_count=where(is_grouped, least, maximum(least, 1)))
        slot = self.at.out + self.row(place) * self.layout.run.out
        lanes = (self.layout.lane.out, constant(self.width - 1, I64)) if self.width > 1 else None

        def results() -> None:
            whole = when(
                has_before,
                partial(counting.for_result, arguments, before, running_state),
                running_state,
            )
            for number, result in enumerate(counting.results(arguments, running, whole)):
                states.write_if_wanted(arguments, number, slot, result, lanes)

        def state() -> None:
            self.write_state(slot, counting.merge(arguments, before, running_state))

        when(frame_switches.writes == Written.RESULTS, results)
        when(frame_switches.writes == Written.STATES, state)


class Step(NamedTuple):
    """What the kernel must do at one place. The kinds of range differ only in this."""

    own: Counted  # the running state
    before: Counted
    values: tuple[Packet, Packet]  # the range of places that the running state must take first
    cursor: Cursor
    is_grouped: Packet


def _window_ends(column: ColumnPacket, place: Packet) -> tuple[WindowEnds, Packet]:
    stop = place + column.running.lead + 1
    ends, length = (stop - column.running.window, stop), column.layout.run_length
    inside = tuple(maximum(minimum(end, length), 0) for end in ends)
    ends = where(frame_switches.boundary == Boundary.NONE, inside, ends)
    is_listed = range_switches.kind == RangeKind.LISTED_WINDOWS
    listed = partial(listed_window, column.arguments.windows, place)
    return when(is_listed, listed, (WindowEnds(*ends), constant(True, BOOL)))


def _window_step(
    column: ColumnPacket, place: Packet, running_state: Counted, cursor: Cursor
) -> Step:
    """Step a window. Slot 1 + n has the state of the last n values before the pivot."""
    (start, stop), is_grouped = _window_ends(column, place)

    def turn_over() -> tuple[Counted, Cursor]:
        def suffix(size: Packet, later: Counted) -> Counted:
            column.keep(1 + size, state := column.plus(later, stop - size))
            return state

        over(constant(1, I64), stop - start + 1, 1, suffix, column.identity)
        return column.identity, Cursor(stop, stop)

    running_state, (pivot, end) = when(start > cursor.pivot, turn_over, (running_state, cursor))
    return Step(
        running_state,
        column.kept(1 + pivot - start),
        (end, stop),
        Cursor(pivot, stop),
        is_grouped,
    )


def _sorted_step(
    column: ColumnPacket, place: Packet, running_state: Counted, cursor: Cursor
) -> Step:
    """Step a sorted scan.

    Slot 1 has the carry of the chunk's first group, until that group ends.
    """
    label = column.word(place) >> ROW_BITS

    def restart() -> Counted:
        column.keep(1, column.identity)
        return column.identity

    running_state = when(label != cursor.pivot, restart, running_state)
    is_grouped = label < column.layout.label_count
    values = place, place + is_grouped.astype(I64)
    return Step(running_state, column.kept(1), values, Cursor(label, place), is_grouped)


def _labelled_step(
    column: ColumnPacket, place: Packet, running_state: Counted, cursor: Cursor
) -> Step:
    """Step a labelled scan.

    Slot 2 + n has the state of label n. Slot 1 stands for no group, and stays empty.
    """
    (label,), count = labels_at(column.at, column.layout.run, [place]), column.layout.label_count
    report_if_past(column.arguments.bad_label, [label], count)
    slot = where(is_grouped := has_group(label, count), 2 + label, 1)
    values = place, place + is_grouped.astype(I64)
    return Step(column.kept(slot), column.identity, values, Cursor(slot, place), is_grouped)


def _take(column: ColumnPacket, first: Packet, last: Packet, cursor: Cursor) -> Cursor:
    """Go through a band of places. Slot 0 has the running state from one band to the next."""
    kind = range_switches.kind
    has_before = (kind <= RangeKind.LISTED_WINDOWS) | (range_switches.has_carries != 0)

    def step(place: Packet, so_far: tuple[Counted, Cursor]) -> tuple[Counted, Cursor]:
        steps = {
            RangeKind.SORTED_SCAN: partial(_sorted_step, column, place, *so_far),
            RangeKind.LABELLED_SCAN: partial(_labelled_step, column, place, *so_far),
            RangeKind.WINDOWS: partial(_window_step, column, place, *so_far),
        }
        running_state, before, (start, stop), cursor, is_grouped = choose(kind, steps)
        running_state = over(
            start, stop, 1, lambda at, state: column.plus(state, at), running_state
        )
        when(kind == RangeKind.LABELLED_SCAN, partial(column.keep, cursor.pivot, running_state))
        column.give(place, before, running_state, has_before, is_grouped)
        return running_state, cursor

    running_state, cursor = over(first, last, 1, step, (column.kept(0), cursor))
    column.keep(0, running_state)
    return cursor


def _begin(column: ColumnPacket) -> None:
    layout, is_labelled = column.layout, range_switches.kind == RangeKind.LABELLED_SCAN
    slots = 2 + where(is_labelled, layout.label_count, 0)
    over(constant(0, I64), slots, 1, lambda slot: column.keep(slot, column.identity))

    def take_carry() -> None:
        carries = column.arguments.carries
        column.keep(1, states.load_global(column.identity, carries, column.at.state))

    when(range_switches.has_carries != 0, take_carry)


def _start(arguments: Arguments, layout: Layout, first: Packet, last: Packet) -> tuple:
    """Return the first place and the cursor. A chunk's total covers only its last group."""

    def label_at(place: Packet) -> Packet:
        return load(arguments.loads.order + 8 * maximum(place, 0), I64) >> ROW_BITS

    def of_total() -> tuple:
        start = load(arguments.offsets + 8 * (label := label_at(last - 1)), I64)
        store(arguments.restarts + 4 * (first // layout.block), (start >= first).astype(I32))
        return maximum(start, first), Cursor(label, first)

    def of_scan() -> tuple:
        is_total = frame_switches.writes == Written.TOTALS
        return when(is_total, of_total, lambda: (first, Cursor(label_at(first - 1), first)))

    before_all = Cursor(constant(-(1 << 62), I64), first)
    return when(range_switches.kind == RangeKind.SORTED_SCAN, of_scan, (first, before_all))


def ranges_kernel(reducer: TileReducer, width: int) -> Any:
    counting = Counting(reducer)

    @packet_func
    def serve(
        arguments: Arguments, layout: Layout, origin: Position, group: Packet, member: Packet
    ) -> None:
        running, zero = record_at(Running, details_of(arguments, layout)), constant(0, I64)
        state_bytes = -(-states.size_of(counting.identity(arguments, 1)) // 8) * 8
        # Each submission uses the same memory again.
        stacks, plane = arguments.stacks
        scratch = stacks + (group - arguments.first_group) * plane * state_bytes
        lanes_left = layout.lane_length - origin.across
        lanes = minimum(layout.strip, lanes_left) if width > 1 else constant(1, I64)

        def column(lane: Packet) -> ColumnPacket:
            # The last packet overlaps the one before, and writes the same results again.
            at = (
                moved(origin, layout.lane, minimum(lane, lanes_left - width))
                if width > 1
                else origin
            )
            return ColumnPacket(counting, width, arguments, layout, at, scratch, lane + member)

        def band(first: Packet, cursor: Cursor) -> Cursor:
            end = minimum(first + band_length, last)
            return over(
                zero, lanes, width, lambda n, _: _take(column(n), first, end, cursor), cursor
            )

        def write_total(lane: Packet) -> None:
            packet = column(lane)
            packet.write_state(packet.at.state, packet.kept(0))

        last = minimum(origin.along + layout.block, running.outputs)
        first, cursor = _start(arguments, layout, origin.along, last)
        band_length = where(lanes > width, BAND, layout.block)
        over(zero, lanes, width, lambda lane: _begin(column(lane)))
        over(first, last, band_length, band, cursor)
        when(
            frame_switches.writes == Written.TOTALS,
            lambda: over(zero, lanes, width, write_total),
        )

    @dpex.kernel
    def ranges(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout, group, member = (
            read_layout(arguments.table),
            group_of(item, arguments),
            item.get_local_id(0),
        )
        first, last = tasks_of(layout, group)
        for task in range(first + member, last, item.get_local_range(0)):
            serve(arguments, layout, locate_task(arguments, layout, task), group, member)

    return ranges
