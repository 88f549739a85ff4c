"""Moving windows on a GPU, by the method of van Herk, Gil and Werman, in registers.

All the windows that end in a work-item's block share a core of whole blocks. Each is that core, a
suffix of the places before it, and a prefix of the block. Nothing is ever taken away.

A team's first blocks, its halo, hold the values before its results. Down columns, a work-item may
instead go alone through a few blocks. Either way, the middle of a long window is a gap that all
those windows share, and earlier launches of this kernel have stored its state.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ..abi.running import LONE_SHELVES, Cores, Written
from ..dpex.memory import barrier
from ..packets.flow import over, when
from ..packets.packet import BOOL, I32, I64, U64, Packet, constant, maximum, minimum, where
from ..reducers.base import TileReducer
from ..switches import block_switches, frame_switches, window_switches
from . import states
from .block_cores import LoneCores, TeamCores, core_blocks, gap_of, is_in_halo, is_lone
from .blocks import UNROLLED, Blocks, Gap, Loaded, Phases
from .counting import Counted, Form
from .seats import Cell, Seat, block_kernel


def _restarts_at(place: int) -> Packet:
    return (window_switches.restarts & (1 << place)) != 0


def _reads_states() -> Packet:
    return window_switches.reads_states != 0


def _writes(kind: Written) -> Packet:
    return frame_switches.writes == kind


class Value(NamedTuple):
    """Where a value lies in the stretch, and on the axis."""

    cell: Cell
    is_there: Packet
    index: Packet  # type: ignore[assignment]


class BlockWindows:
    """`first` is the index that the stretch's first place would have with no gap after the halo."""

    def __init__(self, reducer: TileReducer, places: int) -> None:
        self.blocks, self.places = Blocks(reducer, places, places), places
        self.counting, self.shift = self.blocks.counting, places.bit_length() - 1
        self.tile_length = min(places, UNROLLED)

    def _plus(
        self, at: Seat, form: Form, state: Counted, run: list[Value], is_due: bool | None
    ) -> Counted:
        def with_values() -> Counted:
            tile = self.blocks.tile(at, [value.cell for value in run], run[0].index)
            tile = replace(tile, is_due=is_due, is_brief=constant(True, BOOL))
            return self.counting.update(at.arguments, state, tile.where([v.is_there for v in run]))

        def with_states() -> Counted:
            identity, merged = self.blocks.identity(at), state
            for cell, is_there, _ in run:
                other = where(
                    is_there, cell.load(identity, at.local, self.blocks.value_plane()), identity
                )
                merged = self.counting.brief_merge(at.arguments, merged, form(other))
            return merged

        return when(_reads_states(), with_states, with_values)

    def _head(self, at: Seat, first: Packet, place: Any) -> Value:
        index = first + (at.block * self.places + place).astype(I64)
        index -= where(is_in_halo(at), gap_of(at), 0)
        return Value(self.blocks.cell(at, at.block, place), constant(True, BOOL), index)

    def _tail(self, at: Seat, first: Packet, place: Any) -> Value:
        """Return the first value of the window that ends at that place of the block."""
        index = self._head(at, first, place).index - (at.running.window - 1)
        back = place - (window_switches.rim - 1)
        block = where(is_lone(), LONE_SHELVES, at.block - core_blocks(at, self.places))
        block += back >> self.shift
        return Value(
            self.blocks.cell(at, maximum(block, 0), back & (self.places - 1)), block >= 0, index
        )

    def _total(self, at: Seat, first: Packet, form: Form) -> Counted:
        total = form(self.blocks.identity(at))
        for start in range(0, self.places, self.tile_length):
            run = [self._head(at, first, start + place) for place in range(self.tile_length)]
            total = self._plus(at, form, total, run, True)
        return total

    def _last_suffix(self, at: Seat, first: Packet, form: Form, state: Counted) -> Counted:
        """Add the values that the block's last window has before its core."""
        count, last = window_switches.overhang, self.places - 1

        def value(number: int) -> Value:
            found = self._tail(at, first, last + minimum(number, count - 1))
            return found._replace(is_there=found.is_there & (number < count))

        for start in range(0, last, self.tile_length):
            run = list(map(value, range(start, start + self.tile_length)))
            state = when(start < count, partial(self._plus, at, form, state, run, True), state)
        return state

    def _windows(self, at: Seat, first: Packet, form: Form, core: Counted) -> None:
        """A window that is shorter than the block divides it into periods of its own length."""
        last, identity = self.places - 1, form(self.blocks.identity(at))

        def give(place: int, *sides: Counted) -> None:
            def results() -> None:
                self.blocks.put_results(at, place, self.counting.for_result(at.arguments, *sides))

            def state() -> None:
                self.blocks.put_state(at, place, self.counting.brief_merge(at.arguments, *sides))

            when(_writes(Written.STATES), state, results)

        suffixes = [self._last_suffix(at, first, form, core)]
        for place in reversed(range(last)):
            tail, is_due = self._tail(at, first, place), place == last - UNROLLED
            take = partial(self._plus, at, form, suffixes[0], [tail], is_due)
            suffixes.insert(0, when(~_restarts_at(place + 1), take, identity))
        prefix = identity
        for place, suffix in enumerate(suffixes):
            prefix = where(_restarts_at(place), identity, prefix)
            prefix = self._plus(
                at, form, prefix, [self._head(at, first, place)], place == UNROLLED - 1
            )
            give(place, suffix, prefix)

    def _fetch(self, at: Seat, first: Packet) -> Packet:
        def keep(loaded: Loaded) -> Packet:
            of_states = partial(self.blocks.keep_states, at, loaded)
            return when(_reads_states(), of_states, partial(self.blocks.keep_values, at, loaded))

        length = where(is_lone(), 0, gap_of(at))
        gap = Gap(at.running.halo.astype(I32) * self.places, length.astype(I32))
        return self.blocks.fetch(at, first - length, keep, gap)

    def _fetch_shelves(self, at: Seat, first: Packet) -> Packet:
        """A lone work-item also needs the two blocks before its core."""
        core = gap_of(at) + (core_blocks(at, self.places) * self.places).astype(I64)

        def of_shelf(shelf: Packet, so_far: Packet) -> Packet:
            back = where(shelf == 0, 0, core + ((LONE_SHELVES - shelf) * self.places).astype(I64))
            return so_far & self._fetch(at._replace(shelf=shelf), first - back)

        return over(constant(0, I32), block_switches.shelves, 1, of_shelf, constant(True, BOOL))

    def serve(self, at: Seat, start: Packet) -> None:
        blocks, running, identity = self.blocks, at.running, self.blocks.identity(at)
        team, lone = TeamCores(blocks, at), LoneCores(blocks, at)
        halo, is_total = running.halo * self.places, _writes(Written.TOTALS)
        stretch = blocks.span() - halo

        def slot(result: Packet) -> Packet:
            """Return where the state of that result's unit, or of its gap, is stored."""
            unit = where(
                is_lone(), (window_switches.lone_blocks * self.places).astype(I64), stretch
            )
            return (
                at.origin.state + (result.view(U64) // unit.view(U64)).view(I64) * running.columns
            )

        def of_gap(result: Packet) -> Counted:
            def load() -> Counted:
                return states.load_global(identity, at.arguments.gaps, slot(result))

            return when(window_switches.cores == Cores.WITH_GAP, load, identity)

        def write_total(result: Packet, total: Counted) -> None:
            write = partial(states.store_global, total, at.arguments.states, slot(result))
            when((at.block == 0) & at.is_used, write)

        def look_back() -> None:
            stop = start + running.lead + where(is_total, at.layout.block, -gap_of(at))

            def total_before(number: Packet) -> Counted:
                self._fetch(at, first := stop - (number * self.places).astype(I64))
                return self._total(at, first, lambda state: state)

            count = where(is_total, window_switches.lone_blocks, core_blocks(at, self.places))
            whole = lone.look_back(count, of_gap(start), total_before)
            when(is_total, partial(write_total, start, whole))

        def number_of(result: Packet) -> Packet:
            return (result - start).astype(I32) >> self.shift

        def fetch(result: Packet) -> Packet:
            of_lone = partial(lone.is_ordinary, number_of(result))
            is_ordinary = when(
                is_lone(), of_lone, lambda: blocks.counting.is_ordinary(of_gap(result))
            )
            return self._fetch_shelves(at, result + running.lead - halo) & is_ordinary

        def work(result: Packet, form: Form) -> None:
            first, has_core = result + running.lead - halo, window_switches.cores != Cores.NONE
            total = when(has_core | is_total, partial(self._total, at, first, form), form(identity))

            def totals() -> None:
                write_total(result, blocks.counting.guarded(team.stretch_total(form, total)))

            def find_core() -> Counted:
                alone = partial(lone.core, form, total, number_of(result))
                return when(is_lone(), alone, lambda: team.core(form, total, form(of_gap(result))))

            def windows() -> None:
                core = when(has_core, find_core, form(identity))
                own = result - halo + (at.block * self.places).astype(I64)
                has_results = ~is_in_halo(at) & (own < running.outputs) & at.is_used
                when(has_results, partial(self._windows, at, first, form, core))

            when(is_total, totals, windows)
            when(~is_lone(), barrier)

        def deliver(result: Packet) -> None:
            by = partial(blocks.deliver, at, result - halo, halo.astype(I32))
            of_states = partial(by, blocks.write_state)
            when(_writes(Written.STATES), of_states, partial(by, blocks.write_results))

        when(is_lone(), look_back)
        results = start, minimum(start + at.layout.block, running.outputs), stretch
        go = partial(blocks.over_stretches, at, results, ~is_lone(), Phases(fetch, work, deliver))
        when(~(is_lone() & is_total), go)


def window_kernel(reducer: TileReducer, places: int) -> Any:
    return block_kernel(BlockWindows(reducer, places).serve)
