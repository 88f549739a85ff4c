"""Cutting register tiles from a run of the reduced axis.

Nothing outside the array is ever read. The last tile of a run moves its packets back until
they fit, and marks what it sees again as not valid.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..abi.axes import COMPANIONS, MAX_PREFETCH_LINES, PANEL_PACKET, TILE_DEPTH
from ..abi.loads import ORDER_MARGIN
from ..abi.tasks import CACHE_LINE, Arguments, Layout, Position, Spans
from ..dpex.control import shared
from ..dpex.memory import prefetch
from ..numerics import is_nan
from ..packets.flow import when
from ..packets.lanes import QUAD
from ..packets.packet import (
    BOOL,
    I32,
    I64,
    Packet,
    constant,
    each,
    lane_numbers,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Order, Tile, TileReducer
from ..switches import load_switches, request_switches, task_switches, tile_switches
from .geometry import earliest_index, listed_rows, team_size
from .loads import Places

PREFETCH_SKEW = 2 * CACHE_LINE


class Cut(NamedTuple):
    """Where a tile starts."""

    arguments: Arguments
    layout: Layout
    position: Position
    member: Packet  # panel: the work-item's place in its team
    gap: Packet  # CPU: rows between streams
    remaining: Packet | None = None  # rows left, for the last tile of a run


def _tile(
    reducer: TileReducer,
    read: Callable[[Callable[[Places], list[Any]]], list[Any]],
    inside: list[Packet],
    order: Callable[[], Order],
) -> Tile:
    element = reducer.element
    values = read(lambda p: p.numbers("x", element, magnitude=reducer.takes_magnitude))
    valid = list(map(operator.and_, inside, read(Places.mask)))
    if element.kind in "fc":
        keeps_nan = request_switches.skip_nan == 0
        valid = [ok & (keeps_nan | ~is_nan(v)) for ok, v in zip(valid, values, strict=True)]

    def operand(name: str, dtype: np.dtype = reducer.other_element) -> list[Any]:
        return read(lambda places: places.numbers(name, dtype))

    return Tile(values, valid, operand, order)


def _order(offsets: list[Packet], cut: Cut, lane_row: Packet) -> Order:
    """Make a tile's `Order`. Offsets rise within the tile, but on a reversed axis indices fall."""
    stride = cut.layout.run.reduced_index
    sign = where(stride < 0, constant(-1, I32), 1)
    return Order(
        [offset.astype(I32) * sign for offset in offsets],
        lambda rank: (
            cut.position.reduced_index + (rank + lane_row * sign).astype(I64) * abs(stride)
        ),
        earliest_index(cut.layout, cut.position),
    )


@shared
def _prefetch_lines(address: Packet) -> None:
    for line in range(MAX_PREFETCH_LINES):
        when(tile_switches.prefetch > line, partial(prefetch, address + CACHE_LINE * line))


@shared
def _prefetch_packets(address: Packet, distances: list[Packet]) -> None:
    _prefetch_lines(address)
    for bit, distance in enumerate(distances):
        when(
            (tile_switches.companions & (1 << bit)) != 0,
            partial(_prefetch_lines, address + distance),
        )


def _prefetch(
    width: int, layout: Layout, position: Position, offsets: list[Packet], *, is_last: bool
) -> None:
    """Prefetch for a later tile.

    Hardware prefetchers follow neither bands of rows nor rows that are read side by side.
    """
    # Short rows fill one block of memory, and each tile asks for its share of a later block.
    short_rows = tile_switches.short_rows != 0
    pitch = where(short_rows, layout.run.x * width, layout.run.x)
    start = position.x + (pitch - layout.run.x) * position.along + layout.ahead
    distances = [getattr(position, name) - position.x for name in COMPANIONS]
    for depth, offset in enumerate(offsets):
        in_own_row = position.x + layout.lane.x * (depth * width // TILE_DEPTH) + layout.ahead
        address = where(tile_switches.short_rows == 2, in_own_row, start + pitch * offset)
        # Streams a power of two apart would otherwise fill one cache set at the same moment.
        address += where(tile_switches.interleaved != 0, constant(PREFETCH_SKEW * depth, I64), 0)
        when(
            tile_switches.tail > (depth if is_last else -1),
            partial(_prefetch_packets, address, distances),
        )


def packet_tile(
    reducer: TileReducer, width: int, cut: Cut, lane_row: Packet, last_lane: Packet
) -> Tile:
    """Load a CPU tile. A packet spans `layout.joined_rows` rows, and `lane_row` is each lane's."""
    arguments, layout, position, _, gap, remaining = cut
    per_stream = constant(TILE_DEPTH, I64)
    if remaining is None:
        per_stream >>= tile_switches.stream_doublings.astype(I64)
    offsets = [
        gap * (stream := constant(depth, I64) // per_stream)
        + layout.joined_rows * (depth - stream * per_stream)
        for depth in range(TILE_DEPTH)
    ]
    inside = [constant(True, BOOL)] * TILE_DEPTH
    wanted = offsets
    if remaining is not None:
        offsets = [minimum(offset, remaining - layout.joined_rows) for offset in offsets]
        # A span may be shorter than a packet, with too little before it to move back into.
        is_span = task_switches.spans != Spans.NONE
        offsets = [where(is_span, maximum(o, -position.along), o) for o in offsets]
        inside = [
            (tile_switches.tail > depth)
            & (lane_row >= (wanted[depth] - offset).astype(I32))
            & (~is_span | (lane_row < (remaining - offset).astype(I32)))
            for depth, offset in enumerate(offsets)
        ]
    offsets = listed_rows(arguments, position, offsets)
    ahead = where(load_switches.indexed != 0, offsets, wanted)
    _prefetch(width, layout, position, ahead, is_last=remaining is not None)
    lanes = width, layout.lane, last_lane
    places = Places(
        position,
        layout.run,
        offsets,
        *lanes,
        transposable=remaining is None,
        scalars=arguments.loads.scalars,
    )
    return _tile(reducer, lambda load: load(places), inside, lambda: _order(offsets, cut, lane_row))


def tile_at(reducer: TileReducer, arguments: Arguments, places: Places) -> Tile:
    """Load a tile from places that are all inside the array. The tile has no order."""
    places.scalars, inside = arguments.loads.scalars, [constant(True, BOOL)] * len(places.offsets)
    return _tile(reducer, lambda load: load(places), inside, partial(Order.at, constant(0, I64)))


def run_tile(
    reducer: TileReducer,
    arguments: Arguments,
    layout: Layout,
    at: Position,
    width: int,
    inside: list[Packet],
) -> Tile:
    """Load consecutive places of the run, which are all in the array. The tile has no order."""
    depth, scalars = len(inside), arguments.loads.scalars
    offsets = [constant(offset, I64) for offset in range(depth)]

    def read(load: Callable[[Places], list[Any]]) -> list[Any]:
        def in_one_packet() -> list[Any]:
            (packet,) = load(Places(at, layout.run, offsets[:1], depth, scalars=scalars))
            return [packet.lane(lane) for lane in range(depth)]

        lanes: tuple = (layout.lane, constant(width - 1, I64)) if width > 1 else ()
        is_square = width > 1 and depth % QUAD == 0
        places = Places(
            at, layout.run, offsets, width, *lanes, transposable=is_square, scalars=scalars
        )
        if width > 1 or depth != PANEL_PACKET:
            return load(places)
        return when(tile_switches.packed != 0, in_one_packet, partial(load, places))

    return _tile(reducer, read, inside, partial(Order.at, constant(0, I64), depth))


def tile_along(reducer: TileReducer, cut: Cut, places: Places) -> Tile:
    """Load a tile whose lanes lie along the run, at places that are all inside the array."""
    order = partial(_order, places.offsets, cut, lane_numbers(places.width))
    return replace(tile_at(reducer, cut.arguments, places), order=order)


def single_tile(reducer: TileReducer, arguments: Arguments, layout: Layout, at: Position) -> Tile:
    places = Places(at, layout.run, [constant(0, I64)], 1)
    tile = tile_at(reducer, arguments, places)
    return replace(tile, order=partial(Order.at, at.reduced_index))


def panel_tile(reducer: TileReducer, depth: int, cut: Cut) -> Tile:
    """Load one work-item's tile. A team's members take packets in turn, so loads coalesce."""
    arguments, layout, position, member, _, remaining = cut
    packed = tile_switches.packed > (0 if remaining is None else 1)

    def starts(width: int) -> list[Packet]:
        return [(member + team_size() * turn) * width for turn in range(depth // width)]

    def fitted(width: int) -> list[Packet]:
        if remaining is None:
            return starts(width)
        last = (remaining - width).astype(I32)
        return [minimum(offset.astype(I32), last).astype(I64) for offset in starts(width)]

    def look_ahead() -> None:
        later = [offset + ORDER_MARGIN // 2 for offset in starts(1)]
        for place, row in enumerate(listed_rows(arguments, position, later)):
            when(tile_switches.tail > place, partial(prefetch, position.x + layout.run.x * row))

    when((load_switches.indexed != 0) & (tile_switches.prefetch != 0), look_ahead)
    singles = listed_rows(arguments, position, fitted(1))

    def read_by(width: int, load: Callable[[Places], list[Any]]) -> list[Any]:
        offsets = singles if width == 1 else fitted(width)
        packets = load(
            Places(position, layout.run, offsets, width, scalars=arguments.loads.scalars)
        )
        return [each(lambda p, i=i: p.lane(i), packet) for packet in packets for i in range(width)]

    def read(load: Callable[[Places], list[Any]]) -> list[Any]:
        return when(packed, lambda: read_by(PANEL_PACKET, load), lambda: read_by(1, load))

    in_packets = [start + lane for start in starts(PANEL_PACKET) for lane in range(PANEL_PACKET)]
    offsets = [offset.astype(I32) for offset in where(packed, in_packets, starts(1))]
    inside = [constant(True, BOOL)] * depth
    if remaining is not None:
        inside = [
            (tile_switches.tail > place) & (offset < remaining.astype(I32))
            for place, offset in enumerate(offsets)
        ]
    rows = where(load_switches.indexed != 0, [single.astype(I32) for single in singles], offsets)
    return _tile(reducer, read, inside, lambda: _order(rows, cut, constant(0, I32)))
