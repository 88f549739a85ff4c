"""The step between a scan's two launches: each chunk's state becomes that of all chunks before it.

A work-item takes a run of chunks in order. Where there are many, the runs' totals go the same way.
"""

from functools import partial
from typing import Any

import numba_dpex as dpex

from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..packets.flow import over, when
from ..packets.packet import I32, I64, Packet, constant, load, minimum, where
from ..reducers.base import TileReducer
from ..switches import carry_switches
from . import states
from .counting import Counted, Counting
from .geometry import group_of, locate_task, read_layout, tasks_of

FLIGHT, SMALL_STATE_BYTES = 8, 20


def carries_kernel(reducer: TileReducer) -> Any:
    counting = Counting(reducer)

    @packet_func
    def carry(arguments: Arguments, layout: Layout, at: Position) -> None:
        identity, length = (
            counting.identity(arguments, 1),
            minimum(layout.block, layout.run_length - at.along),
        )
        flight = FLIGHT if states.size_of(identity) <= SMALL_STATE_BYTES else 1

        def afresh(number: Packet, chunk_state: Counted, joined: Counted) -> Counted:
            """Return the chunk's own state if its last group starts within it, or else `joined`."""
            return where(load(arguments.restarts + 4 * number, I32) != 0, chunk_state, joined)

        def turn(count: int, first: Packet, before: Counted) -> Counted:
            """The device waits for this chain, so all of a turn's loads start at once."""
            slot, step = at.state + first * layout.run.state, layout.run.state
            places = [(arguments.chunks, slot + number * step) for number in range(count)]
            found = [states.load_global(identity, *place) for place in places]
            for number, (place, state) in enumerate(zip(places, found, strict=True)):
                states.store_global(before, *place)
                joined = counting.appended(arguments, before, state)
                restarted = partial(afresh, first + number, state, joined)
                before = when(carry_switches.restarts != 0, restarted, joined)
            return before

        start = when(
            carry_switches.resumes != 0,
            lambda: states.load_global(identity, arguments.earlier_totals, at.out),
            identity,
        )
        in_whole_turns = length & -flight
        total = over(constant(0, I64), in_whole_turns, flight, partial(turn, flight), start)
        if flight > 1:
            total = over(in_whole_turns, length, 1, partial(turn, 1), total)
        states.store_global(total, arguments.totals, at.out)

    @dpex.kernel
    def carries(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first, last = tasks_of(layout, group_of(item, arguments))
        for task in range(first + item.get_local_id(0), last, item.get_local_range(0)):
            carry(arguments, layout, locate_task(arguments, layout, task))

    return carries
