"""The second-step reducer: merges any number of partial states for each output."""

from typing import Any

import numba_dpex as dpex

from ..abi import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.packet import Packet
from ..reducers.base import Reducer
from . import states
from .geometry import over_steps, team
from .teams import team_kernel


def second_step_kernel(reducer: Reducer) -> Any:
    """Here a position's `x` moves in states, from the address of their first plane."""

    @packet_func
    def merge_partial(state: Any, arguments: Arguments, slot: Packet) -> Any:
        partial = states.load_partial(state, arguments, slot)
        return states.bound(reducer, arguments).merge(state, partial)

    @dpex.device_func
    def merge_run(
        state: Any, arguments: Arguments, layout: Layout, position: Position, member: int
    ) -> Any:
        partial = member
        while partial < layout.run_length:
            state = merge_partial(
                state, arguments, position.x - arguments.x + partial * layout.run.x
            )
            partial += team()
        return state

    return team_kernel(reducer, over_steps(merge_run))
