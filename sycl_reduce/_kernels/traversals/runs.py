"""The loop that every first step shares: whole tiles along a run, then a masked one."""

from collections.abc import Callable
from typing import Any

import numba_dpex as dpex

from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.memory import poll
from ..packets.flow import when
from ..packets.packet import BOOL, I64, Packet, any_lane, constant, where
from ..reducers.base import Tile, TileReducer
from ..switches import tile_switches
from .geometry import advance, earliest_index, length_of_block, raise_flag, team_size
from .states import bound
from .tiles import Cut

POLL_VALUES = 1 << 16  # A task polls the flag of the other tasks once in this many values.


@packet_func
def _streams(length: Packet, span: Packet) -> tuple[Packet, Packet, Packet]:
    """Return (rows between streams, rows from tile to tile, rows that the other streams cover).

    A CPU core reads several distant streams a third faster than it reads one.
    """
    doublings = tile_switches.stream_doublings.astype(I64)
    stride = span >> doublings
    gap = where(doublings > 0, length // span * stride, 0)
    return gap, stride, (gap << doublings) - gap


@packet_func
def _has_whole_tile(remaining: Packet, span: Packet) -> Packet:
    return (tile_switches.whole_tiles != 0) & (remaining >= span)


@packet_func
def _has_tail(remaining: Packet) -> Packet:
    return (tile_switches.tail != 0) & (remaining > 0)


@packet_func
def _short_tile(remaining: Packet) -> tuple[Packet, Packet]:
    """Return the rows of a short tile, and whether another one follows.

    Short spans use such tiles, since they would leave a whole tile nearly empty.
    """
    rows = tile_switches.tail.astype(I64) * team_size()
    return rows, (tile_switches.short_tiles != 0) & (remaining > rows)


def block_reducer(
    reducer: TileReducer,
    tile_of: Callable[[Cut], Tile],
    rows_of: Callable[[Layout], Packet],
    *,
    lanes_share_output: bool = True,
) -> Any:
    """Make a device function that updates a state with one block, `rows_of` rows to a tile."""
    span_of = packet_func(rows_of)

    @packet_func
    def update(state: Any, arguments: Arguments, *cut: Any) -> Any:
        return bound(reducer, arguments).update(state, tile_of(Cut(arguments, *cut)))

    @packet_func
    def is_decided(
        state: Any, arguments: Arguments, layout: Layout, position: Position, done: Packet
    ) -> Packet:
        if (lanes := reducer.is_decided(state, earliest_index(layout, position))) is None:
            return constant(False, BOOL)
        is_known = any_lane(lanes) if lanes_share_output else ~any_lane(~lanes)
        shares, flag = tile_switches.shares_flag != 0, arguments.decided
        raise_flag(flag, shares & is_known)
        is_due = shares & ((done & (POLL_VALUES - 1)) < rows_of(layout))
        return when(is_due, lambda: is_known | (poll(flag.address) == flag.ticket), is_known)

    @dpex.device_func
    def reduce_block(
        state: Any, arguments: Arguments, layout: Layout, position: Position, member: int
    ) -> Any:
        remaining, span = length_of_block(layout, position), span_of(layout)
        length, (gap, stride, covered) = remaining, _streams(remaining, span)
        while _has_whole_tile(remaining, span):
            if is_decided(state, arguments, layout, position, length - remaining):
                return state
            state = update(state, arguments, layout, position, member, gap)
            position = advance(position, layout.run, stride)
            remaining -= span
        if _has_tail(remaining):
            goes_on = True
            while goes_on:
                position = advance(position, layout.run, covered)
                state = update(state, arguments, layout, position, member, gap, remaining)
                covered, goes_on = _short_tile(remaining)
                remaining -= covered
        return state

    return reduce_block
