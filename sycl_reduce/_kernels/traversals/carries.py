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

        def place(number: Packet) -> tuple:
            return arguments.chunks, at.state + number * layout.run.state

        def afresh(number: Packet, chunk_state: Counted, joined: Counted) -> Counted:
            """Return the chunk's own state if its last group starts within it, or else `joined`."""
            return where(
                load(arguments.restarts + 4 * minimum(number, length - 1), I32) != 0,
                chunk_state,
                joined,
            )

        def turn(first: Packet, before: Counted) -> Counted:
            numbers = [first + n for n in range(flight)]
            chunk_state = [
                states.load_global(identity, *place(where(n < length, n, first))) for n in numbers
            ]
            for number, state in zip(numbers, chunk_state, strict=True):
                when(number < length, partial(states.store_global, before, *place(number)))
                joined = counting.appended(arguments, before, state)
                joined = when(
                    carry_switches.restarts != 0, partial(afresh, number, state, joined), joined
                )
                before = where(number < length, joined, before)
            return before

        start = when(
            carry_switches.resumes != 0,
            lambda: states.load_global(identity, arguments.earlier_totals, at.out),
            identity,
        )
        states.store_global(
            over(constant(0, I64), length, flight, turn, start), arguments.totals, at.out
        )

    @dpex.kernel
    def carries(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first, last = tasks_of(layout, group_of(item, arguments))
        for task in range(first + item.get_local_id(0), last, item.get_local_range(0)):
            carry(arguments, layout, locate_task(arguments, layout, task))

    return carries
