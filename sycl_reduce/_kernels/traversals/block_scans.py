"""Scans on a GPU. A result joins its block's values so far to the carries of all that came before.

Blocks form chains, chains form a chunk, and chunks have carries of two levels. Each level is summed
up in order, and a chunk's total comes from an earlier launch of this kernel. So a sum, whose result
adds the levels one by one, meets itself exactly at every seam.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from ..abi.running import CHAIN_BITS, SCAN_PLACES, Written
from ..dpex.memory import barrier
from ..packets.flow import over, when
from ..packets.packet import I32, I64, Packet, constant, minimum, where
from ..reducers.base import TileReducer
from ..switches import block_switches, frame_switches, scan_switches, task_switches
from . import states
from .blocks import UNROLLED, Blocks, Phases, in_turns
from .cells import other_operands
from .counting import Counted, Form
from .seats import Cell, Seat, block_kernel, depth, is_along

SMALL_STATE_BYTES, MOST_WINDOW_PLACES = 24, 8


def _chain_bits() -> Packet:
    return minimum(block_switches.depth_bits, CHAIN_BITS)


def _chains(blocks: Packet) -> Packet:
    return blocks >> _chain_bits()


def _gives_results() -> Packet:
    return frame_switches.writes == Written.RESULTS


class BlockScan:
    """Local memory has the states of the blocks, of the chains, and of each chunk so far."""

    def __init__(self, reducer: TileReducer, unrolled: int, flight: int) -> None:
        self.blocks, self.unrolled = Blocks(reducer, SCAN_PLACES, flight), unrolled
        self.counting = self.blocks.counting
        # Other reducers promise nothing at a seam, and so can simply go on from their carry.
        self.is_nested = type(reducer).appended is not TileReducer.appended

    def _planes(self, at: Seat) -> tuple[Packet, Packet]:
        plane = task_switches.team + where(depth() > 1, 3 * (_chains(task_switches.team)), 0)
        return at.local + block_switches.states_at.astype(I64), plane

    def _load(self, at: Seat, slot: Cell) -> Counted:
        return slot.load(self.blocks.identity(at), *self._planes(at))

    def _store(self, at: Seat, slot: Cell, state: Counted) -> None:
        slot.store(self.counting.guarded(state), *self._planes(at))

    def _block_slot(self, at: Seat) -> Cell:
        number = at.sequence * depth() + at.block
        return Cell(number + _chains(number))

    def _chain_slot(self, number: Packet) -> Cell:
        return Cell(number, task_switches.team + _chains(task_switches.team))

    def _chunk_slot(self, at: Seat) -> Cell:
        after_chains = task_switches.team + 2 * _chains(task_switches.team)
        return Cell(at.sequence, where(depth() > 1, after_chains, 0))

    def _carries(self, at: Seat, chunk: Packet) -> list[tuple[Counted, Packet]]:
        """Return the chunk's near and far carry, each with whether it has one."""
        identity, levels = self.blocks.identity(at), scan_switches.carry_levels
        stored = at.arguments.near_carries, at.arguments.far_carries
        found = []
        for level, number in enumerate((chunk, chunk // at.running.fan)):
            slot = at.origin.state + number * at.running.columns
            load = partial(states.load_global, identity, stored[level], slot)
            found.append((when(levels > level, load, identity), levels > level))
        return found

    def _steps(self, at: Seat, first: Packet, state: Counted, give: Any = None) -> Counted:
        def step(place: Packet, so_far: Counted, is_due: bool | None) -> Counted:
            index = first + (at.block * SCAN_PLACES + place).astype(I64)
            tile = self.blocks.tile(at, [self.blocks.cell(at, at.block, place)], index)
            so_far = self.counting.update(at.arguments, so_far, replace(tile, is_due=is_due))
            if give:
                when(_gives_results(), partial(give, place, so_far))
            return so_far

        return in_turns(SCAN_PLACES, self.unrolled, step, state)

    def _sum_up(self, at: Seat, form: Form, first: Cell, count: Packet, start: Counted) -> Counted:
        """Replace the states in those slots by their carries, and return their total.

        The team waits for this, so the states of a turn are loaded before any is used.
        """
        flight = self.unrolled if states.size_of(start) <= SMALL_STATE_BYTES else 1

        def turn(number: Packet, so_far: Counted) -> Counted:
            slots = [first.after(number + minimum(own, count - 1)) for own in range(flight)]
            for own, part in enumerate([form(self._load(at, slot)) for slot in slots]):
                when(_gives_results() & (own < count), partial(self._store, at, slots[own], so_far))
                joined = partial(self.counting.appended, at.arguments, so_far, part)
                so_far = when(own < count, joined, so_far)
            return so_far

        return over(constant(0, I32), count, flight, turn, form(start))

    def _find_carries(self, at: Seat, first: Packet, form: Form) -> None:
        identity, length = self.blocks.identity(at), 1 << _chain_bits()

        def of_blocks() -> None:
            total = self._sum_up(at, form, Cell(at.member * (length + 1)), length, identity)
            self._store(at, self._chain_slot(at.member), total)

        def of_chains() -> None:
            slot, count = self._chunk_slot(at), _chains(depth())
            chains = self._chain_slot(at.sequence * count)
            self._store(at, slot, self._sum_up(at, form, chains, count, self._load(at, slot)))

        self._store(at, self._block_slot(at), self._steps(at, first, form(identity)))
        barrier()
        when(at.member < _chains(task_switches.team), of_blocks)
        barrier()
        when(at.block == 0, of_chains)
        barrier()

    def _run_on(self, at: Seat, first: Packet, form: Form, carries: list) -> None:
        """Go through the block. A work-item that has a sequence to itself keeps its total."""
        identity, is_shared = self.blocks.identity(at), depth() > 1
        chain = self._chain_slot(at.sequence * _chains(depth()) + _chains(at.block))
        near, far = (
            form(when(is_shared, partial(self._load, at, slot), identity))
            for slot in (self._block_slot(at), chain)
        )
        start = form(
            when(is_shared, lambda: identity, partial(self._load, at, self._chunk_slot(at)))
        )
        levels = [(near, is_shared), (far, is_shared), *((form(c), has) for c, has in carries)]
        if not self.is_nested:
            joined = partial(self.counting.appended, at.arguments, far, near)
            start, levels = when(is_shared, joined, start), []

        def give(place: Packet, whole: Counted) -> None:
            for carry, is_there in levels:
                joined = partial(self.counting.for_result, at.arguments, carry, whole)
                whole = when(is_there, joined, whole)
            self.blocks.put_results(at, place, whole)

        total = self._steps(at, first, start, give)
        when(~is_shared, partial(self._store, at, self._chunk_slot(at), total))

    def serve(self, at: Seat, start: Packet) -> None:
        blocks, chunk, is_shared = self.blocks, start // at.layout.block, depth() > 1
        (near, _), (far, has_far) = carries = self._carries(at, chunk)

        def fetch(result: Packet) -> Packet:
            first, keep = result + at.running.lead, partial(blocks.keep_values, at)
            so_far = when(at.block == 0, partial(self._load, at, self._chunk_slot(at)), near)
            is_ordinary = blocks.counting.is_ordinary(near) & blocks.counting.is_ordinary(far)
            return blocks.fetch(at, first, keep) & is_ordinary & blocks.counting.is_ordinary(so_far)

        def work(result: Packet, form: Form) -> None:
            first = result + at.running.lead
            when(is_shared, partial(self._find_carries, at, first, form))
            when(_gives_results() | ~is_shared, partial(self._run_on, at, first, form, carries))

        def deliver(result: Packet) -> None:
            when(is_shared & is_along(), barrier)
            blocks.deliver(at, result, constant(0, I32), blocks.write_results)

        def write_total() -> None:
            slot = at.origin.state + chunk * at.running.columns
            states.store_global(self._load(at, self._chunk_slot(at)), at.arguments.states, slot)

        carry = blocks.identity(at)
        if not self.is_nested:
            carry = when(has_far, partial(self.counting.appended, at.arguments, far, near), near)
        when(at.block == 0, partial(self._store, at, self._chunk_slot(at), carry))
        results = start, minimum(start + at.layout.block, at.running.outputs), blocks.span()
        blocks.over_stretches(at, results, is_shared, Phases(fetch, work, deliver))
        when(~_gives_results() & at.is_used & (at.block == 0), write_total)


def scan_kernel(reducer: TileReducer, window_places: int) -> Any:
    """A large state has long steps, so they are not unrolled. It also leaves few registers."""
    is_light = window_places == MOST_WINDOW_PLACES and reducer.element.kind != "c"
    flight = SCAN_PLACES if is_light and not other_operands(reducer) else UNROLLED
    return block_kernel(
        BlockScan(reducer, UNROLLED if window_places >= UNROLLED else 1, flight).serve
    )
