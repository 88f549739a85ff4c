"""The step between a scan's two launches: each chunk's state becomes that of all chunks before it.

A work-item takes a run of chunks in order. Where there are many, the runs' totals go the same way.
"""

from functools import partial
from typing import Any

import numba_dpex as dpex

from ..abi import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.control import switches
from ..packets.flow import over, when
from ..packets.packet import I64, Packet, constant, minimum, where
from ..reducers.base import Reducer
from . import states
from .geometry import group_of, locate_task, read_layout, tasks_of
from .running import Counted, Counting

FLIGHT, SMALL_STATE_BYTES = 8, 20


def carries_kernel(reducer: Reducer) -> Any:
    counting = Counting(reducer)

    @packet_func
    def carry(arguments: Arguments, layout: Layout, at: Position) -> None:
        identity, length = (
            counting.identity(arguments, 1),
            minimum(layout.block, layout.run_length - at.along),
        )
        flight = FLIGHT if states.size_of(identity) <= SMALL_STATE_BYTES else 1

        def place(number: Packet) -> tuple:
            return (
                arguments.partials,
                arguments.partials_plane,
                at.state + number * layout.run.state,
            )

        def turn(first: Packet, before: Counted) -> Counted:
            numbers = [first + n for n in range(flight)]
            own = [
                states.load_global(identity, *place(where(n < length, n, first))) for n in numbers
            ]
            for number, state in zip(numbers, own, strict=True):
                when(number < length, partial(states.store_global, before, *place(number)))
                before = where(
                    number < length, counting.appended(arguments.number, before, state), before
                )
            return before

        total = arguments.states_plane, at.out
        start = when(
            switches().resumes != 0,
            lambda: states.load_global(identity, arguments.source, *total),
            identity,
        )
        states.store_global(
            over(constant(0, I64), length, flight, turn, start), arguments.states, *total
        )

    @dpex.kernel
    def carries(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first, last = tasks_of(layout, group_of(item, arguments))
        for task in range(first + item.get_local_id(0), last, item.get_local_range(0)):
            carry(arguments, layout, locate_task(arguments, layout, task))

    return carries
