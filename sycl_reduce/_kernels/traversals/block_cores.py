"""Two ways to find cores: the state of the whole blocks inside all of a block's windows."""

from collections.abc import Callable
from functools import partial

from ..abi.running import Cores
from ..dpex.memory import barrier
from ..packets.flow import iterate, over, when
from ..packets.packet import I32, I64, Packet, constant, where
from ..switches import block_switches, task_switches, window_switches
from .blocks import Blocks
from .counting import Counted, Form
from .seats import Cell, Seat, depth, pace


def gap_of(at: Seat) -> Packet:
    return where(window_switches.cores == Cores.WITH_GAP, at.running.gap, 0)


def is_in_halo(at: Seat) -> Packet:
    return at.block < at.running.halo.astype(I32)


def is_lone() -> Packet:
    return window_switches.lone_blocks != 0


def core_blocks(at: Seat, places: int) -> Packet:
    """Count the blocks of a core, without those of its gap."""
    values = (at.running.window - gap_of(at)).astype(I32) - window_switches.rim
    return where(window_switches.cores == Cores.NONE, 0, values >> (places.bit_length() - 1))


class _LocalStates:
    """Rows of states in local memory. Each row has one for each work-item."""

    def __init__(self, blocks: Blocks, at: Seat, rows: Packet | int) -> None:
        self.blocks, self.at = blocks, at
        self.planes = at.local + block_switches.states_at.astype(I64), rows * task_switches.team
        self.merge = partial(blocks.counting.brief_merge, at.arguments)

    def _cell(self, row: Packet, blocks_on: Packet | int) -> Cell:
        return Cell(self.at.member + row * task_switches.team + blocks_on * pace())

    def load(self, row: Packet, blocks_on: Packet | int = 0) -> Counted:
        return self._cell(row, blocks_on).load(self.blocks.identity(self.at), *self.planes)

    def store(self, row: Packet, state: Counted) -> None:
        self._cell(row, 0).store(self.blocks.counting.guarded(state), *self.planes)


class TeamCores(_LocalStates):
    """A team merges its blocks' states in rounds. They take turns on two rows, to save barriers."""

    def __init__(self, blocks: Blocks, at: Seat) -> None:
        super().__init__(blocks, at, 2)

    def stretch_total(self, form: Form, total: Counted) -> Counted:
        """Merge the blocks after the halo in a tree. The first work-item gets their state."""

        def halve(now: tuple) -> tuple:
            half, row, state = now
            self.store(row, state)
            barrier()

            def merged() -> Counted:
                return self.merge(state, form(self.load(row, half)))

            return half >> 1, row ^ 1, when(self.at.block < half, merged, state)

        own = where(is_in_halo(self.at), form(self.blocks.identity(self.at)), total)
        return iterate(halve, (depth() >> 1, constant(0, I32), own), lambda now: now[0] > 0)[2]

    def core(self, form: Form, total: Counted, of_gap: Counted) -> Counted:
        """Find spans of 1, 2, 4 and more blocks. The core takes one for each bit of its length."""
        count = core_blocks(self.at, self.blocks.places)

        def double(now: tuple) -> tuple:
            size, row, span, core = now

            def after_earlier(blocks: Packet, state: Counted) -> Counted:
                return self.merge(form(self.load(row, -blocks)), state)

            self.store(row, span)
            barrier()
            back = (count & (size - 1)) + 1
            takes = ((count & size) != 0) & ~is_in_halo(self.at) & (back <= self.at.block)
            core = when(takes, partial(after_earlier, back, core), core)
            grows = (2 * size <= count) & (size <= self.at.block)
            return 2 * size, row ^ 1, when(grows, partial(after_earlier, size, span), span), core

        start = constant(1, I32), constant(0, I32), total, of_gap
        return iterate(double, start, lambda now: now[0] <= count)[3]


class LoneCores(_LocalStates):
    """A work-item goes down a few blocks of its own column, by van Herk's method for blocks.

    Each block has a row for the part of its core that lies before the first block. The last row
    has the state of the blocks so far.
    """

    def __init__(self, blocks: Blocks, at: Seat) -> None:
        self.last = window_switches.lone_blocks
        super().__init__(blocks, at, self.last + 1)

    def look_back(
        self, count: Packet, state: Counted, total_before: Callable[[Packet], Counted]
    ) -> Counted:
        """Join `count` blocks to the state, the nearest first. Return the state of them all."""

        def keep(row: Packet, state: Counted) -> None:
            when(window_switches.cores != Cores.NONE, partial(self.store, row, state))

        def step(number: Packet, so_far: Counted) -> Counted:
            when(count - number < self.last, partial(keep, count - number, so_far))
            return self.merge(total_before(number + 1), so_far)

        whole = over(constant(0, I32), count, 1, step, state)
        keep(constant(0, I32), whole)
        keep(self.last, self.blocks.identity(self.at))
        return whole

    def is_ordinary(self, number: Packet) -> Packet:
        earlier, so_far = (
            self.blocks.counting.is_ordinary(self.load(row)) for row in (number, self.last)
        )
        return earlier & so_far

    def core(self, form: Form, total: Counted, number: Packet) -> Counted:
        so_far = form(self.load(self.last))
        self.store(self.last, self.merge(so_far, total))
        return self.merge(form(self.load(number)), so_far)
