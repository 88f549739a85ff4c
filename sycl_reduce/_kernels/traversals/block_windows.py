"""Moving windows on a GPU, by the method of van Herk, Gil and Werman, in registers.

All the windows that end in a work-item's block share a core of whole blocks. Each is that core, a
suffix of the places before it, and a prefix of the block. Nothing is ever taken away.

A team finds the cores from its own blocks' states, if the window is short beside its stretch.
Otherwise earlier launches of this kernel have found them, as windows over the blocks' states.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ..abi.running import Cores, Written
from ..dpex.memory import Local, barrier
from ..packets.flow import iterate, over, when
from ..packets.packet import BOOL, I32, I64, Packet, constant, maximum, minimum, where
from ..reducers.base import TileReducer
from ..switches import block_switches, frame_switches, task_switches, window_switches
from . import states
from .blocks import (
    UNROLLED,
    Blocks,
    Form,
    Phases,
    Seat,
    block_kernel,
    breadth,
    is_along,
)
from .counting import Counted


def _restarts_at(place: int) -> Packet:
    return (window_switches.restarts & (1 << place)) != 0


def _reads_states() -> Packet:
    return window_switches.reads_states != 0


def _has_stored_cores() -> Packet:
    return window_switches.cores == Cores.STORED


def _writes(kind: Written) -> Packet:
    return frame_switches.writes == kind


class CellRun(NamedTuple):
    """Some neighbouring values of one block."""

    start: Packet  # the address of the stretch's cells
    block: Packet
    place: Any
    index: Packet  # type: ignore[assignment]
    length: int = 1


class BlockWindows:
    """With stored cores, the stretch at the starts of the windows has cells of its own."""

    def __init__(self, reducer: TileReducer, places: int) -> None:
        self.blocks, self.places = Blocks(reducer, places), places
        self.counting, self.shift = self.blocks.counting, places.bit_length() - 1

    def _core_blocks(self, at: Seat) -> Packet:
        count = (at.running.window.astype(I32) - window_switches.rim) >> self.shift
        return where(window_switches.cores == Cores.NONE, 0, count)

    def _tails_at(self, at: Seat) -> Packet:
        return at.local + where(_has_stored_cores(), block_switches.results_at >> 1, 0).astype(I64)

    def _plus(
        self, at: Seat, form: Form, state: Counted, taken: CellRun, is_due: bool | None
    ) -> Counted:
        """There is no value before the first block."""
        start, block, place, index, count = taken
        is_there, first = block >= 0, maximum(block, 0)

        def with_values() -> Counted:
            tile = self.blocks.tile(at, start, self.blocks.cell(at, first, place), index, count)
            tile = replace(tile, is_due=is_due, is_brief=constant(True, BOOL))
            return self.counting.update(at.arguments, state, tile.where([is_there] * count))

        def with_states() -> Counted:
            identity, merged = self.blocks.identity(at), state
            for cell in (self.blocks.cell(at, first, place + number) for number in range(count)):
                other = states.load_local(identity, Local.at(start), self.blocks.plane(), cell)
                other = form(where(is_there, other, identity))
                merged = self.counting.brief_merge(at.arguments, merged, other)
            return merged

        return when(_reads_states(), with_states, with_values)

    def _head(self, at: Seat, first: Packet, place: Any, count: int = 1) -> CellRun:
        index = first + (at.block * self.places + place).astype(I64)
        return CellRun(at.local, at.block, place, index, count)

    def _tail(self, at: Seat, first: Packet, place: Any) -> CellRun:
        """Return the first value of the window that ends at that place of the block."""
        index = self._head(at, first, place).index - (at.running.window - 1)
        back = place - (window_switches.rim - 1)
        block = (
            at.block - where(_has_stored_cores(), 0, self._core_blocks(at)) + (back >> self.shift)
        )
        return CellRun(self._tails_at(at), block, back & (self.places - 1), index)

    def _total(self, at: Seat, first: Packet, form: Form) -> Counted:
        total, count = form(self.blocks.identity(at)), min(self.places, UNROLLED)
        for place in range(0, self.places, count):
            total = self._plus(at, form, total, self._head(at, first, place, count), True)
        return total

    def _core_from_team(self, at: Seat, form: Form, total: Counted) -> Counted:
        """Find spans of 1, 2, 4 and more blocks. The core takes one for each bit of its length."""
        identity, count = self.blocks.identity(at), self._core_blocks(at)
        local = Local.at(at.local + block_switches.states_at.astype(I64))
        merge = partial(self.counting.brief_merge, at.arguments)

        def double(now: tuple) -> tuple:
            size, side, span, core = now
            own, taken = side + at.member, count & (size - 1)

            def earlier(blocks: Packet) -> Counted:
                slot = own - blocks * where(is_along(), 1, breadth())
                load = partial(states.load_local, identity, local, 2 * task_switches.team, slot)
                return form(when(blocks <= at.block, load, identity))

            def longer_core() -> Counted:
                part = earlier(taken + 1)
                return when(taken > 0, lambda: merge(part, core), part)

            states.store_local(self.blocks.guarded(span), local, 2 * task_switches.team, own)
            barrier()
            core = when((count & size) != 0, longer_core, core)
            span = when(2 * size <= count, lambda: merge(earlier(size), span), span)
            return 2 * size, side ^ task_switches.team, span, core

        start = constant(1, I32), constant(0, I32), total, form(identity)
        return iterate(double, start, lambda now: now[0] <= count)[3]

    def _windows(self, at: Seat, first: Packet, form: Form, core: Counted) -> None:
        """A window that is shorter than the block divides it into periods of its own length."""
        last, identity = self.places - 1, form(self.blocks.identity(at))

        def overhang(number: Packet, state: Counted) -> Counted:
            return self._plus(at, form, state, self._tail(at, first, last + number), True)

        def give(place: int, *sides: Counted) -> None:
            def results() -> None:
                self.blocks.put_results(at, place, self.counting.for_result(at.arguments, *sides))

            def state() -> None:
                self.blocks.put_state(at, place, self.counting.brief_merge(at.arguments, *sides))

            when(_writes(Written.STATES), state, results)

        suffixes = [over(constant(0, I32), window_switches.overhang, 1, overhang, core)]
        for place in reversed(range(last)):
            tail, is_due = self._tail(at, first, place), place == last - UNROLLED
            take = partial(self._plus, at, form, suffixes[0], tail, is_due)
            suffixes.insert(0, when(~_restarts_at(place + 1), take, identity))
        prefix = identity
        for place, suffix in enumerate(suffixes):
            prefix = where(_restarts_at(place), identity, prefix)
            prefix = self._plus(
                at, form, prefix, self._head(at, first, place), place == UNROLLED - 1
            )
            give(place, suffix, prefix)

    def serve(self, at: Seat, start: Packet) -> None:
        blocks, running, identity = self.blocks, at.running, self.blocks.identity(at)
        halo = running.halo * self.places

        def own_slot(result: Packet) -> tuple[Packet, Packet]:
            """Return where the block's total or core lies, and whether the block has results."""
            own = result - halo + (at.block * self.places).astype(I64)
            is_used = (at.block >= running.halo.astype(I32)) & (own < running.outputs) & at.is_used
            return at.origin.state + (own >> self.shift) * running.columns, is_used

        def stored_core(result: Packet) -> Counted:
            slot, has_results = own_slot(result)
            load = partial(states.load_global, identity, at.arguments.cores, slot)
            return when(_has_stored_cores() & has_results, load, identity)

        def fetch(result: Packet) -> Packet:
            def of_side(side: Packet, is_ordinary: Packet) -> Packet:
                cells = at, where(side == 0, at.local, self._tails_at(at))

                def keep(*loaded: Any) -> Packet:
                    of_values = partial(blocks.keep_values, *cells, *loaded)
                    return when(
                        _reads_states(), partial(blocks.keep_states, *cells, *loaded), of_values
                    )

                back = (side * self._core_blocks(at) * self.places).astype(I64)
                return blocks.fetch(at, result + running.lead - halo - back, keep) & is_ordinary

            core, sides = stored_core(result), 1 + _has_stored_cores().astype(I32)
            found = over(constant(0, I32), sides, 1, of_side, constant(True, BOOL))
            return found & blocks.is_ordinary(core)

        def work(result: Packet, form: Form) -> None:
            first, (slot, has_results) = result + running.lead - halo, own_slot(result)
            is_in_team, is_total = window_switches.cores == Cores.TEAM, _writes(Written.TOTALS)
            total = when(
                is_in_team | is_total, partial(self._total, at, first, form), form(identity)
            )
            in_team = partial(self._core_from_team, at, form, total)
            core = when(is_in_team, in_team, lambda: form(stored_core(result)))
            write = partial(states.store_global, blocks.guarded(total), at.arguments.states, slot)
            windows = partial(self._windows, at, first, form, core)
            when(has_results, lambda: when(is_total, write, windows))
            barrier()

        def deliver(result: Packet) -> None:
            by = partial(blocks.deliver, at, result - halo, halo.astype(I32))
            of_states, of_results = (
                partial(by, blocks.write_state),
                partial(by, blocks.write_results),
            )
            when(_writes(Written.STATES), of_states, of_results)

        results = start, minimum(start + at.layout.block, running.outputs), blocks.span() - halo
        blocks.over_stretches(at, results, constant(True, BOOL), Phases(fetch, work, deliver))


def window_kernel(reducer: TileReducer, places: int) -> Any:
    return block_kernel(BlockWindows(reducer, places).serve)
