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

from ..abi.loads import Boundary
from ..abi.running import Written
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
from ..reducers.base import Order, Tile, TileReducer, result_size, wanted
from ..switches import block_switches, frame_switches, request_switches, task_switches
from . import cells, states
from .counting import Counted, Counting, Form
from .geometry import (
    moved,
    within_axis,
)
from .loads import Places
from .seats import Cell, Seat, depth, is_along, pace
from .tiles import tile_at

FAR = 3 << 29  # Distances are 32-bit. They stop at this, which is more than any window.
UNROLLED = 4


class Phases(NamedTuple):
    """What a team does for a stretch. Each is given the index of its first result."""

    fetch: Callable[[Packet], Packet]  # It says whether all that it has loaded is ordinary.
    work: Callable[[Packet, Form], None]  # It has a barrier, if the team shares its values.
    deliver: Callable[[Packet], None]


class Slot(NamedTuple):
    """A result's place in global memory, in the same two parts as a cell."""

    own: Packet
    later: Packet
    exists: Packet


class Gap(NamedTuple):
    """Values that a stretch leaves out, before one of its places."""

    place: Packet
    length: Packet


class Loaded(NamedTuple):
    """Some places that a work-item fetches at once."""

    places: Places
    inside: list[Packet]
    cells: list[Cell]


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


def _votes(at: Seat) -> tuple[Local, Packet]:
    return Local.at(at.local), block_switches.votes_at


class Blocks:
    """The cells of a stretch. A spare one after each block keeps work-items on their own banks."""

    def __init__(self, reducer: TileReducer, places: int, flight: int) -> None:
        """A work-item starts the loads of `flight` places at once."""
        self.reducer, self.places, self.counting = reducer, places, Counting(reducer)
        self.others, self.flight = cells.other_operands(reducer), flight

    def plane(self) -> Packet:
        return task_switches.team * (self.places + 1)

    def value_plane(self) -> Packet:
        return self.plane() * block_switches.shelves

    def span(self) -> Packet:
        return (depth() * self.places).astype(I64)

    def _cell(self, at: Seat, padded_place: Packet, later: Any) -> Cell:
        first = at.sequence * where(is_along(), depth() * (self.places + 1), 1)
        return Cell(first + padded_place * pace(), later * pace())

    def cell(self, at: Seat, block: Packet, place: Any) -> Cell:
        return self._cell(at, block * (self.places + 1), place)

    def _turns(self, at: Seat) -> tuple[Packet, Packet]:
        """Return the first place that a work-item moves, and the step to its next."""
        return where(is_along(), (at.block, depth()), (at.block * self.places, constant(1, I32)))

    def _turn_cell(self, at: Seat, turn: Any) -> Cell:
        first, step = self._turns(at)
        shift = self.places.bit_length() - 1
        own = first + (first >> shift) + at.shelf * (self.places + 1)
        return self._cell(at, own, step * turn + (step * turn >> shift))

    def _marks_with_nan(self) -> Packet:
        """Whether a NaN stands for each value that does not count."""
        return (request_switches.skip_nan != 0) & (self.reducer.real.kind == "f")

    def _entry(self, at: Seat, cell: Cell, entry: Any, use: Callable) -> list:
        place, has_flags = (at.local, self.value_plane(), cell.later), block_switches.has_flags != 0
        return cells.input_cell(
            self.reducer, self.others, has_flags, entry, place, cell.with_own(use)
        )

    def keep_values(self, at: Seat, loaded: Loaded) -> Packet:
        """Put loaded values in their cells, and return whether they are all ordinary."""
        is_ordinary = constant(True, BOOL)
        tile = tile_at(self.reducer, at.arguments, loaded.places).where(loaded.inside)
        for turn, (value, counts, *others) in enumerate(cells.entries_of(tile, self.others)):
            is_ordinary &= self.counting.are_ordinary(at.arguments, value)
            if self.reducer.real.kind == "f":
                is_kept = where(cells.is_given("mask"), counts, loaded.inside[turn])
                is_kept |= ~self._marks_with_nan()
                value = where(is_kept, value, cells.blank_of(self.reducer, math.nan))
            self._entry(at, loaded.cells[turn], (value, counts, *others), cells.store_cell)
        return is_ordinary

    def keep_states(self, at: Seat, loaded: Loaded) -> Packet:
        identity, stored, places = self.identity(at), at.arguments.earlier_states, loaded.places
        slots = (places.start.reduced_index + places.run.reduced_index * o for o in places.offsets)
        found = [states.load_global(identity, stored, slot) for slot in slots]
        for state, is_inside, cell in zip(found, loaded.inside, loaded.cells, strict=True):
            cell.store(where(is_inside, state, identity), at.local, self.value_plane())
        return reduce(operator.and_, map(self.counting.is_ordinary, found))

    def fetch(
        self, at: Seat, first: Packet, keep: Callable[[Loaded], Packet], gap: Gap | None = None
    ) -> Packet:
        """Load the stretch that starts at index `first`, and return whether `keep` always held."""
        length, run, (own, step) = at.layout.run_length, at.layout.run, self._turns(at)
        start, everywhere = first + own.astype(I64), [constant(True, BOOL)] * self.flight

        def in_flights(locate: Callable[[list[Packet]], tuple]) -> Packet:
            def flight(number: Packet, so_far: Packet, _: Any) -> Packet:
                turns = [number * self.flight + turn for turn in range(self.flight)]
                distances = [step * turn for turn in turns]
                if gap:
                    distances = [d + where(d >= gap.place - own, gap.length, 0) for d in distances]
                anchor, offsets, inside = locate(distances)
                places = Places(moved(at.origin, run, anchor), run, offsets, 1)
                return so_far & keep(
                    Loaded(places, inside, [self._turn_cell(at, t) for t in turns])
                )

            return in_turns(self.places // self.flight, 1, flight, constant(True, BOOL))

        def whole(distances: list[Packet]) -> tuple:
            return start, _wide(distances), everywhere

        def clamped(distances: list[Packet]) -> tuple:
            anchor = maximum(minimum(start, length - 1), 0)
            wishes = [(_near(start - anchor) + distance).view(U32) for distance in distances]
            inside = [wish <= _near(length - 1 - anchor).view(U32) for wish in wishes]
            return anchor, _wide(list(map(where, inside, wishes, [0] * self.flight))), inside

        def continued(distances: list[Packet]) -> tuple:
            within = partial(within_axis, frame_switches.boundary, length=length)
            return constant(0, I64), [within(start + d) for d in _wide(distances)], everywhere

        def at_an_end(distances: list[Packet]) -> tuple:
            has_boundary = frame_switches.boundary != Boundary.NONE
            return when(has_boundary, partial(continued, distances), partial(clamped, distances))

        def nothing(turn: Packet) -> None:
            blank = cells.blank_of(self.reducer, math.nan if self.reducer.real.kind == "f" else 0)
            entry = blank, constant(False, BOOL), *[blank] * len(self.others)
            self._entry(at, self._turn_cell(at, turn), entry, cells.store_cell)

        def if_empty() -> Packet:
            over(constant(0, I32), self.places, 1, nothing)
            return constant(True, BOOL)

        stop = first + self.span() + (gap.length.astype(I64) if gap else 0)
        partly = partial(when, length > 0, partial(in_flights, at_an_end), if_empty)
        return when((first >= 0) & (stop <= length), partial(in_flights, whole), partly)

    def identity(self, at: Seat) -> Counted:
        return self.counting.identity(at.arguments, 1)

    def tile(self, at: Seat, run: list[Cell], index: Packet) -> Tile:
        """Return the values of neighbouring places. The first has that index on the axis."""
        blank, stride, count = cells.blank_of(self.reducer), at.layout.run.reduced_index, len(run)
        like = blank, constant(True, BOOL), *[blank] * len(self.others)
        entries = (self._entry(at, own, like, cells.load_cell) for own in run)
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

    def over_stretches(self, at: Seat, results: tuple, is_shared: Packet, phases: Phases) -> None:
        """Go through a range of first results.

        Where all is ordinary, the work is in the reducer's unguarded form, which gives the same.
        Work-items that share values must agree on that, so they count the odd ones among them.
        """
        has_guards = self.counting.has_guards(self.identity(at))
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
                when(
                    count == before,
                    partial(phases.work, result, self.counting.unguarded),
                    with_guards,
                )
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

    def _results_at(self, at: Seat) -> Packet:
        return at.local + block_switches.results_at.astype(I64)

    def _results(self, at: Seat, cell: Cell, results: list, use: Callable) -> list:
        place = self._results_at(at), self.plane(), cell.later
        return cells.in_planes(
            *place, results, list(map(wanted, range(len(results)))), cell.with_own(use)
        )

    def put_results(self, at: Seat, place: Any, whole: Counted) -> None:
        results = self.counting.results(at.arguments, at.running, whole)
        self._results(at, self.cell(at, at.block, place), results, cells.store_cell)

    def put_state(self, at: Seat, place: Any, whole: Counted) -> None:
        self.cell(at, at.block, place).store(
            self.counting.guarded(whole), self._results_at(at), self.plane()
        )

    def write_results(self, at: Seat, cell: Cell, slot: Slot) -> None:
        """Only the store is under the condition, so the compiler needs no branch for it."""
        like = trace(self.counting.results, (at.arguments, at.running, self.identity(at)))
        like = each(lambda packet: constant(0, packet.dtype), like)
        for number, result in enumerate(self._results(at, cell, like, cells.load_cell)):
            size, parts = result_size(number), len(flatten(result))
            start = at.arguments.results[number] + slot.own * (size * parts).astype(I64)
            write = partial(states.write_result, size, start, slot.later, result)
            when(wanted(number) & slot.exists, write)

    def write_state(self, at: Seat, cell: Cell, slot: Slot) -> None:
        state = cell.load(self.identity(at), self._results_at(at), self.plane())
        write = partial(states.store_global, state, at.arguments.states, slot.own + slot.later)
        when(slot.exists, write)

    def deliver(self, at: Seat, first: Packet, halo: Packet, write: Callable[..., None]) -> None:
        """Write what the stretch has after its halo. Its first place has the result `first`."""
        (own, step), run = self._turns(at), at.layout.run.out
        run = where(block_switches.dense_results != 0, 1, run)
        start, low = at.origin.out + (first + own.astype(I64)) * run, halo - own
        high = where(at.is_used, _near(at.running.outputs - first) - own, -FAR)

        def turn(number: Packet, *_: Any) -> tuple:
            place = number * step
            slot = Slot(start, place.view(U32).astype(I64) * run, (place >= low) & (place < high))
            write(at, self._turn_cell(at, number), slot)
            return ()

        in_turns(self.places, self.flight, turn)
