"""The first step on a GPU, for inner, outer and strided reductions alike."""

from typing import Any

import numba_dpex as dpex

from ..abi import Arguments, Layout, Position
from ..reducers.base import Reducer
from .geometry import locate_step, steps_of, team
from .runs import block_reducer
from .teams import team_kernel
from .tiles import panel_tile


def share_reducer(reducer: Reducer, depth: int) -> Any:
    reduce_block = block_reducer(reducer, lambda cut: panel_tile(reducer, depth, cut))

    @dpex.device_func
    def reduce_share(
        state: Any, arguments: Arguments, layout: Layout, origin: Position, member: int
    ) -> Any:
        step, last_step = steps_of(layout, origin)
        while step < last_step:
            position = locate_step(arguments, layout, origin, step)
            state = reduce_block(state, arguments, layout, position, member, depth * team())
            step += 1
        return state

    return reduce_share


def panel_kernel(reducer: Reducer, depth: int) -> Any:
    return team_kernel(reducer, share_reducer(reducer, depth))
