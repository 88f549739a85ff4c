"""CPU traversal with a packet's lanes along the reduced axis: one work-item streams each task."""

from typing import Any

import numba_dpex as dpex

from ..abi.axes import TILE_DEPTH
from ..abi.loads import Access
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..packets.packet import I64, across, constant, lane_numbers, minimum, where
from ..reducers.base import Tile, TileReducer
from ..switches import load_switches, task_switches
from . import states
from .geometry import group_of, locate_task, over_steps, read_layout, tasks_of
from .runs import block_reducer
from .spans import enter_span
from .tiles import Cut, packet_tile


def row_reducer(reducer: TileReducer, width: int) -> Any:
    def tile_of(cut: Cut) -> Tile:
        layout = cut.layout._replace(joined_rows=constant(width, I64), lane=cut.layout.run)
        is_short = (task_switches.spans != 0) & (load_switches.x_access != Access.CONTIGUOUS)
        last_lane = where(is_short, minimum(layout.run_length, width), width) - 1
        return packet_tile(
            reducer, width, cut._replace(layout=layout), lane_numbers(width), last_lane
        )

    return over_steps(block_reducer(reducer, tile_of, lambda _: constant(TILE_DEPTH * width, I64)))


def inner_kernel(reducer: TileReducer, width: int) -> Any:
    @packet_func
    def finish(state: Any, arguments: Arguments, layout: Layout, origin: Position) -> None:
        state = across(states.bound(reducer, arguments).merge, state)
        states.finish(reducer, state, arguments, layout.reduced_count, origin.out)

    identity = packet_func(lambda arguments: states.identity(reducer, arguments, width))
    reduce_task = row_reducer(reducer, width)

    @dpex.kernel
    def inner(item: Any, scratch: Any, arguments: Arguments) -> None:
        table = read_layout(arguments.table)
        task, last_task = tasks_of(table, group_of(item, arguments))
        while task < last_task:
            layout, origin = enter_span(arguments, table, locate_task(arguments, table, task))
            state = reduce_task(identity(arguments), arguments, layout, origin, 0)
            finish(state, arguments, layout, origin)
            task += 1

    return inner
