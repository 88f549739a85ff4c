"""How a GPU's team holds a stretch of its sequences, for a scan or a window.

Each work-item takes one block of neighbouring places, and keeps its states in registers. Values and
results pass through local memory, so that global memory is read and written in the direction in
which it lies.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numba_dpex as dpex

from ..abi.loads import Boundary
from ..abi.running import Running, Written
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.control import trace
from ..dpex.memory import U32, Local, barrier
from ..numerics import is_nan
from ..packets.flow import over, repeat, when
from ..packets.packet import (
    BOOL,
    I32,
    I64,
    Packet,
    constant,
    each,
    flatten,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Order, Tile, TileReducer, wanted
from ..switches import block_switches, frame_switches, request_switches, task_switches
from . import cells, states
from .counting import Counted, Counting
from .geometry import (
    details_of,
    group_of,
    locate_task,
    moved,
    read_layout,
    record_at,
    within_axis,
)
from .loads import Places
from .tiles import tile_at

FAR = 1 << 30  # Distances within a stretch are 32-bit, and those to its surroundings stop at this.
UNROLLED = 4
Form = Callable[[Counted], Counted]  # It gives a state with its guards, or without them.


class Seat(NamedTuple):
    """A work-item's place in its team, and the sequence that it has there.

    Places in the team and in its local memory are 32-bit.
    """

    arguments: Arguments
    layout: Layout
    running: Running
    origin: Position  # of the sequence, at index 0
    is_used: Packet  # A seat past the last sequence repeats that one, and writes nothing.
    member: Packet
    sequence: Packet  # among those of the team
    block: Packet  # among those of the stretch
    local: Packet  # the address of local memory


class Phases(NamedTuple):
    """What a team does for a stretch. Each is given the index of its first result."""

    fetch: Callable[[Packet], Packet]  # It says whether all that it has loaded is ordinary.
    work: Callable[[Packet, Form], None]  # It has a barrier, if the team shares its values.
    deliver: Callable[[Packet], None]


def depth() -> Packet:
    return 1 << block_switches.depth_bits


def breadth() -> Packet:
    return 1 << block_switches.breadth_bits


def is_along() -> Packet:
    return block_switches.along != 0


def _near(distance: Packet) -> Packet:
    return maximum(minimum(distance, FAR), -FAR).astype(I32)


def _wide(counts: list[Packet]) -> list[Packet]:
    return [count.view(U32).astype(I64) for count in counts]


def in_turns(count: int, unrolled: int, step: Callable[..., Any], carried: Any = ()) -> Any:
    """Do `carried = step(n, carried, is_due)` `count` times. Each fourth step is due."""
    unrolled = min(count, unrolled)

    def turn(number: Packet, now: Any) -> Any:
        for own in range(unrolled):
            is_due = own == unrolled - 1 if unrolled == UNROLLED else None
            now = step(number * unrolled + own, now, is_due)
        return now

    if unrolled == count:
        return turn(constant(0, I32), carried)
    return repeat(count // unrolled, turn, carried)


def _fits(state: Counted) -> Packet:
    """Whether no guard would have acted on an unguarded state."""
    flags = (leaf for leaf in flatten(state) if leaf.dtype == BOOL)
    return reduce(operator.and_, flags, constant(True, BOOL))


def _votes(at: Seat) -> tuple[Local, Packet]:
    return Local.at(at.local), block_switches.votes_at


class Blocks:
    """The cells of a stretch. A spare one after each block keeps work-items on their own banks."""

    def __init__(self, reducer: TileReducer, places: int) -> None:
        self.reducer, self.places, self.counting = reducer, places, Counting(reducer)
        self.others = cells.other_operands(reducer)

    def plane(self) -> Packet:
        return task_switches.team * (self.places + 1)

    def span(self) -> Packet:
        return (depth() * self.places).astype(I64)

    def _cell(self, at: Seat, padded_place: Packet) -> Packet:
        along = at.sequence * depth() * (self.places + 1) + padded_place
        return where(is_along(), along, padded_place * breadth() + at.sequence)

    def cell(self, at: Seat, block: Packet, place: Any) -> Packet:
        return self._cell(at, block * (self.places + 1) + place)

    def _turns(self, at: Seat) -> tuple[Packet, Packet]:
        """Return the first place that a work-item moves, and the step to its next."""
        return where(is_along(), (at.block, depth()), (at.block * self.places, constant(1, I32)))

    def _turn_cell(self, at: Seat, turn: Any) -> Packet:
        first, step = self._turns(at)
        shift = self.places.bit_length() - 1
        later = (step * turn + (step * turn >> shift)) * where(is_along(), 1, breadth())
        return self._cell(at, first + (first >> shift)) + later

    def _marks_with_nan(self) -> Packet:
        """Whether a NaN stands for each value that does not count."""
        return (request_switches.skip_nan != 0) & (self.reducer.real.kind == "f")

    def _entry(self, start: Packet, cell: Packet, entry: Any, use: Callable) -> list:
        place, has_flags = (start, self.plane(), cell), block_switches.has_flags != 0
        return cells.input_cell(self.reducer, self.others, has_flags, entry, place, use)

    def keep_values(self, at: Seat, start: Packet, places: Places, inside: list[Packet]) -> Packet:
        """Put loaded values in their cells, and return whether they are all ordinary."""
        state = self.unguarded(self.identity(at))
        tile = tile_at(self.reducer, at.arguments, places).where(inside)
        for turn, (value, counts, *others) in enumerate(cells.entries_of(tile, self.others)):
            if any(leaf.dtype == BOOL for leaf in flatten(state)):
                # Only the flag is used, so the compiler drops the rest.
                alone = replace(Tile.of(value), is_due=False)
                state = self.counting.update(at.arguments, state, alone)
            if self.reducer.real.kind == "f":
                is_kept = where(cells.is_given("mask"), counts, inside[turn])
                is_kept |= ~self._marks_with_nan()
                value = where(is_kept, value, cells.blank_of(self.reducer, math.nan))
            entry = value, counts, *others
            self._entry(start, self._turn_cell(at, turn), entry, cells.store_cell)
        return _fits(state)

    def keep_states(self, at: Seat, start: Packet, places: Places, inside: list[Packet]) -> Packet:
        identity, stored = self.identity(at), at.arguments.earlier_states
        slots = (places.start.reduced_index + places.run.reduced_index * o for o in places.offsets)
        found = [states.load_global(identity, stored, slot) for slot in slots]
        for turn, state in enumerate(found):
            place = Local.at(start), self.plane(), self._turn_cell(at, turn)
            states.store_local(where(inside[turn], state, identity), *place)
        return reduce(operator.and_, map(self.is_ordinary, found))

    def fetch(
        self, at: Seat, first: Packet, keep: Callable[[Places, list[Packet]], Packet]
    ) -> Packet:
        """Load the stretch that starts at index `first`. A work-item's loads all start at once."""
        length, run, (own, step) = at.layout.run_length, at.layout.run, self._turns(at)
        turns, start = [step * turn for turn in range(self.places)], first + own.astype(I64)
        everywhere = [constant(True, BOOL)] * self.places

        def whole() -> Packet:
            return keep(Places(moved(at.origin, run, start), run, _wide(turns), 1), everywhere)

        def clamped() -> tuple:
            anchor = maximum(minimum(start, length - 1), 0)
            wishes = [(_near(start - anchor) + turn).view(U32) for turn in turns]
            inside = [wish <= _near(length - 1 - anchor).view(U32) for wish in wishes]
            return anchor, _wide(list(map(where, inside, wishes, [0] * self.places))), inside

        def continued() -> tuple:
            offsets = [
                within_axis(frame_switches.boundary, start + turn, length) for turn in _wide(turns)
            ]
            return constant(0, I64), offsets, everywhere

        def at_an_end() -> Packet:
            has_boundary = frame_switches.boundary != Boundary.NONE
            anchor, offsets, inside = when(has_boundary, continued, clamped)
            return keep(Places(moved(at.origin, run, anchor), run, offsets, 1), inside)

        def nothing(turn: Packet) -> None:
            blank = cells.blank_of(self.reducer, math.nan if self.reducer.real.kind == "f" else 0)
            entry = blank, constant(False, BOOL), *[blank] * len(self.others)
            self._entry(at.local, self._turn_cell(at, turn), entry, cells.store_cell)

        def if_empty() -> Packet:
            over(constant(0, I32), self.places, 1, nothing)
            return constant(True, BOOL)

        is_whole = (first >= 0) & (first + self.span() <= length)
        return when(is_whole, whole, lambda: when(length > 0, at_an_end, if_empty))

    def identity(self, at: Seat) -> Counted:
        return self.counting.identity(at.arguments, 1)

    def tile(self, at: Seat, start: Packet, cell: Packet, index: Packet, count: int = 1) -> Tile:
        """Return the values of a block from that cell on. The first has that index on the axis."""
        blank, stride = cells.blank_of(self.reducer), at.layout.run.reduced_index
        like = blank, constant(True, BOOL), *[blank] * len(self.others)
        steps = [number * where(is_along(), 1, breadth()) for number in range(count)]
        entries = (self._entry(start, cell + step, like, cells.load_cell) for step in steps)
        values, valid, *others = map(list, zip(*entries, strict=True))
        if self.reducer.real.kind == "f":
            skipped = (self._marks_with_nan() & is_nan(value) for value in values)
            valid = [ok & ~is_skipped for ok, is_skipped in zip(valid, skipped, strict=True)]

        def order() -> Order:
            first = at.origin.reduced_index + index * stride
            if count == 1:
                return Order.at(first)
            ranks = [where(stride < 0, constant(-number, I32), number) for number in range(count)]
            earliest = constant(-1, I64)
            return Order(ranks, lambda rank: first + rank.astype(I64) * abs(stride), earliest)

        tile = Tile(values, valid, lambda name: others[self.others.index(name)], order)
        return replace(tile, is_unbounded=True, is_place=index < at.layout.run_length)

    def unguarded(self, state: Counted) -> Counted:
        return state._replace(state=self.reducer.unguarded(state.state))

    def guarded(self, state: Counted) -> Counted:
        one = constant(1, self.reducer.real)
        return each(lambda leaf: one if leaf.dtype == BOOL else leaf, state)

    def is_ordinary(self, state: Counted) -> Packet:
        return _fits(self.unguarded(state))

    def over_stretches(self, at: Seat, results: tuple, is_shared: Packet, phases: Phases) -> None:
        """Go through a range of first results.

        Where all is ordinary, the work is in the reducer's unguarded form, which gives the same.
        Work-items that share values must agree on that, so they count the odd ones among them.
        """
        has_guards = any(leaf.dtype == BOOL for leaf in flatten(self.unguarded(self.identity(at))))
        (local, votes), zero = _votes(at), constant(0, I32)

        def stretch(result: Packet, before: Packet) -> Packet:
            is_odd, count = ~phases.fetch(result), before

            def vote() -> Packet:
                when(is_odd, lambda: local.add(votes, constant(1, I32)), zero)
                barrier()
                return local.load(votes, I32, 1)

            with_guards = partial(phases.work, result, lambda state: state)
            if has_guards:
                count = when(is_shared, vote, before + is_odd.astype(I32))
                when(count == before, partial(phases.work, result, self.unguarded), with_guards)
            else:
                when(is_shared, barrier)
                with_guards()
            when(frame_switches.writes != Written.TOTALS, partial(phases.deliver, result))
            return count

        if has_guards:
            when(is_shared & (at.member == 0), partial(local.store, votes, zero))
            when(is_shared, barrier)
        first, last, step = results
        over(first, last, step, stretch, zero)

    def _results(self, at: Seat, cell: Packet, results: list, use: Callable) -> list:
        start, has = (
            at.local + block_switches.results_at.astype(I64),
            map(wanted, range(len(results))),
        )
        return cells.in_planes(start, self.plane(), cell, results, list(has), use)

    def _state_cell(self, at: Seat, cell: Packet) -> tuple:
        return Local.at(at.local + block_switches.results_at.astype(I64)), self.plane(), cell

    def put_results(self, at: Seat, place: Any, whole: Counted) -> None:
        results = self.counting.results(at.arguments, at.running, whole)
        self._results(at, self.cell(at, at.block, place), results, cells.store_cell)

    def put_state(self, at: Seat, place: Any, whole: Counted) -> None:
        states.store_local(
            self.guarded(whole), *self._state_cell(at, self.cell(at, at.block, place))
        )

    def write_results(self, at: Seat, cell: Packet, slot: Packet) -> None:
        like = trace(self.counting.results, (at.arguments, at.running, self.identity(at)))
        like = each(lambda packet: constant(0, packet.dtype), like)
        for number, result in enumerate(self._results(at, cell, like, cells.load_cell)):
            states.write_if_wanted(at.arguments, number, slot, result)

    def write_state(self, at: Seat, cell: Packet, slot: Packet) -> None:
        state = states.load_local(self.identity(at), *self._state_cell(at, cell))
        states.store_global(state, at.arguments.states, slot)

    def deliver(self, at: Seat, first: Packet, halo: Packet, write: Callable[..., None]) -> None:
        """Write what the stretch has after its halo. Its first place has the result `first`."""
        (own, step), run = self._turns(at), at.layout.run.out
        run = where(block_switches.dense_results != 0, 1, run)
        start, low = at.origin.out + (first + own.astype(I64)) * run, halo - own
        high = where(at.is_used, _near(at.running.outputs - first) - own, -FAR)

        def turn(number: Packet, *_: Any) -> tuple:
            place = number * step
            slot = start + place.view(U32).astype(I64) * run
            is_result = (place >= low) & (place < high)
            when(is_result, lambda: write(at, self._turn_cell(at, number), slot))
            return ()

        in_turns(self.places, 2 * UNROLLED, turn)


def block_kernel(serve: Callable[[Seat, Packet], None]) -> Any:
    """A team's task is a strip of sequences over a chunk. `serve` is told where that starts."""

    @packet_func
    def take(
        arguments: Arguments, layout: Layout, task: Position, member: Packet, local: Local
    ) -> None:
        running, number = record_at(Running, details_of(arguments, layout)), member.astype(I32)
        bits = where(is_along(), block_switches.depth_bits, block_switches.breadth_bits)
        slow, fast = number >> bits, number & ((1 << bits) - 1)
        sequence, block = where(is_along(), (slow, fast), (fast, slow))
        count = minimum(layout.strip, layout.lane_length - task.across)

        def side_by_side(first: Packet) -> None:
            own = first + sequence.astype(I64)
            origin = moved(task, layout.lane, minimum(own, count - 1))
            place = own < count, number, sequence, block, local.address
            serve(Seat(arguments, layout, running, origin, *place), task.along)

        over(constant(0, I64), count, breadth().astype(I64), side_by_side)

    @dpex.kernel
    def blocks(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        task = locate_task(arguments, layout, group_of(item, arguments))
        take(arguments, layout, task, item.get_local_id(0), scratch)

    return blocks
