"""The second-step reducer: merges any number of partial states for each output."""

from typing import Any

import numba_dpex as dpex

from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..packets.packet import Packet, constant, minimum
from ..reducers.base import TileReducer
from . import states
from .geometry import (
    group_of,
    locate_step,
    locate_task,
    moved,
    over_steps,
    read_layout,
    tasks_of,
    team,
)
from .teams import team_kernel


def _merger(reducer: TileReducer) -> Any:
    @packet_func
    def merge_partial(state: Any, arguments: Arguments, slot: Packet) -> Any:
        partial = states.load_global(state, arguments.partials, slot)
        return states.bound(reducer, arguments).merge(state, partial)

    return merge_partial


def second_step_kernel(reducer: TileReducer) -> Any:
    merge_partial = _merger(reducer)

    @dpex.device_func
    def merge_run(
        state: Any, arguments: Arguments, layout: Layout, position: Position, member: int
    ) -> Any:
        partial = member
        while partial < layout.run_length - position.along:
            state = merge_partial(state, arguments, position.state + partial * layout.run.state)
            partial += team()
        return state

    return team_kernel(reducer, over_steps(merge_run))


def second_step_across_kernel(reducer: TileReducer, width: int) -> Any:
    """Make the CPU's kernel for outputs whose states are neighbours.

    A task is a packet of outputs, and a step is a row of their states.
    """
    merge_partial = _merger(reducer)

    @packet_func
    def fitted(layout: Layout, origin: Position) -> Position:
        # The last packet overlaps the one before, and writes the same results again.
        return moved(origin, layout.lane, minimum(layout.lane_length - width - origin.across, 0))

    @packet_func
    def first_partial(arguments: Arguments, slot: Packet) -> Any:
        like = states.identity(reducer, arguments, width)
        return states.load_global(like, arguments.partials, slot)

    @packet_func
    def finish(state: Any, arguments: Arguments, layout: Layout, origin: Position) -> None:
        lanes = layout.lane.out, constant(width - 1, layout.lane.out.dtype)
        states.finish(reducer, state, arguments, layout.reduced_count, origin.out, lanes)

    @dpex.kernel
    def second_step_across(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        task, last_task = tasks_of(layout, group_of(item, arguments))
        while task < last_task:
            origin = fitted(layout, locate_task(arguments, layout, task))
            state, step = first_partial(arguments, origin.state), 1
            while step < layout.steps:
                row = locate_step(arguments, layout, origin, step)
                state = merge_partial(state, arguments, row.state)
                step += 1
            finish(state, arguments, layout, origin)
            task += 1

    return second_step_across
