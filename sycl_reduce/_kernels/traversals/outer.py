"""CPU traversal with a packet's lanes along a kept axis.

A task is a strip of outputs. It takes a band of rows at a time across the whole strip, so memory
is read in long streams, and the strip's states wait in the local accessor between bands. Where
there are rows enough, bands interleave, and each stream runs on from one band to the next. Short
rows are the same thing with a transposing load. Rows narrower than a packet are joined: several
lie side by side, and the second step merges their lanes.
"""

from typing import Any

import numba_dpex as dpex

from ..abi.axes import TILE_DEPTH
from ..abi.loads import Access
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.memory import Local
from ..packets.packet import F32, I32, I64, Packet, constant, flatten, lane_numbers, minimum, where
from ..reducers.base import Tile, TileReducer
from ..switches import load_switches, tile_switches
from . import states
from .geometry import (
    advance,
    group_of,
    larger,
    locate_step,
    locate_task,
    read_layout,
    smaller,
    steps_of,
    tasks_of,
)
from .runs import block_reducer
from .spans import enter_span
from .tiles import Cut, packet_tile


def _local_slot(state: Any, scratch: Local, lane: Packet) -> tuple[Local, Packet, Packet]:
    """Locate a packet's state in local memory.

    Its fields lie together, since planes a whole strip long would share cache sets.
    """
    width = constant(flatten(state)[0].width, I64)
    return scratch.after(lane * states.size_of(state)), width, constant(0, I64)


@packet_func
def load_state(like: Any, scratch: Local, lane: Packet) -> Any:
    return states.load_local(like, *_local_slot(like, scratch, lane))


@packet_func
def store_state(state: Any, scratch: Local, lane: Packet) -> None:
    states.store_local(state, *_local_slot(state, scratch, lane))


def _last_lane(layout: Layout, width: int) -> Packet:
    """Return the last lane in use. Only a gather may have fewer outputs than lanes."""
    gathers = load_switches.x_access == Access.GATHER
    return where(gathers, minimum(layout.lane_length, width), width) - 1


@packet_func
def _with_known_joining(layout: Layout) -> Layout:
    return layout._replace(joined_rows=where(tile_switches.joins_rows != 0, layout.joined_rows, 1))


def outer_kernel(reducer: TileReducer, width: int) -> Any:
    def tile_of(cut: Cut) -> Tile:
        layout = cut.layout
        # Joined rows are 2 ** 15 lanes at most, so float32 divides them exactly enough.
        lane = (cut.position.across.astype(I32) + lane_numbers(width)).astype(F32)
        rows_per_lane = layout.joined_rows.astype(F32) / layout.lane_length.astype(F32)
        lane_row = where(
            tile_switches.joins_rows != 0, ((lane + 0.5) * rows_per_lane).astype(I32), 0
        )
        return packet_tile(reducer, width, cut, lane_row, _last_lane(layout, width))

    @packet_func
    def finish(state: Any, arguments: Arguments, layout: Layout, position: Position) -> None:
        lanes = layout.lane.out, _last_lane(layout, width)
        states.finish(reducer, state, arguments, layout.reduced_count, position.out, lanes)

    identity = packet_func(lambda arguments: states.identity(reducer, arguments, width))
    reduce_block = block_reducer(
        reducer, tile_of, lambda layout: TILE_DEPTH * layout.joined_rows, lanes_share_output=False
    )

    @dpex.kernel
    def outer(item: Any, scratch: Any, arguments: Arguments) -> None:
        table = _with_known_joining(read_layout(arguments.table))
        task, last_task = tasks_of(table, group_of(item, arguments))
        while task < last_task:
            layout, origin = enter_span(arguments, table, locate_task(arguments, table, task))
            lanes_left = layout.lane_length - origin.across
            # The last packet overlaps the one before, and writes the same results again.
            last_packet = larger(lanes_left - width, -origin.across)
            first_step, last_step = steps_of(layout, origin)
            step = first_step
            while step < last_step:
                band = locate_step(arguments, layout, origin, step)
                lane = 0
                while lane < smaller(layout.strip, lanes_left):
                    position = advance(band, layout.lane, smaller(lane, last_packet))
                    state = identity(arguments)
                    if step > first_step:
                        state = load_state(state, scratch, lane)
                    state = reduce_block(state, arguments, layout, position, 0)
                    if step + 1 < last_step:
                        store_state(state, scratch, lane)
                    else:
                        finish(state, arguments, layout, position)
                    lane += width
                step += 1
            task += 1

    return outer
