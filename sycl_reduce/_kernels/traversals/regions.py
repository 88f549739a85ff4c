"""A task of the box traversals: a strip of lanes over a band of rows, in one plane.

The lanes lie along the axis whose results are neighbours. A row of the strip is read with its halo,
and with what the boundaries supply, so that no later step knows of an edge.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba_dpex as dpex

from ..abi.boxes import Box, BoxAxis
from ..abi.loads import Boundary
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.memory import Local, prefetch
from ..numerics import from_bits, number_of
from ..packets.flow import over, when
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
from ..switches import box_switches
from .geometry import group_of, locate_task, moved, read_details, read_layout, tasks_of, team_size
from .loads import Places
from .states import write_if_wanted
from .tiles import tile_at

PREFETCHED_ROWS = 2


class Source(NamedTuple):
    """Where the value of a place along one axis comes from."""

    place: Packet  # inside the axis, so that a load is always safe
    is_constant: Packet
    is_absent: Packet


def _source(boundary: Packet, place: Packet, length: Packet) -> Source:
    """No window reaches further than the axis's length, so this needs no division or branch."""
    place, length = place.astype(I32), length.astype(I32)
    repeats, is_wrapped = (boundary == Boundary.REFLECT).astype(I32), boundary == Boundary.WRAP
    before = where(is_wrapped, place + length, -place - repeats)
    after = where(is_wrapped, place - length, 2 * length - 2 + repeats - place)
    continued = where(place < 0, before, where(place >= length, after, place))
    is_continued = is_wrapped | (boundary == Boundary.REFLECT) | (boundary == Boundary.MIRROR)
    is_outside = (place < 0) | (place >= length)
    return Source(
        maximum(minimum(where(is_continued, continued, place), length - 1), 0).astype(I64),
        is_outside & (boundary == Boundary.CONSTANT),
        is_outside & (boundary == Boundary.NONE),
    )


def _place_of(lane: Packet) -> Packet:
    # NVIDIA's driver would call a subroutine even to divide by 1.
    return when(box_switches.spacing > 1, lambda: lane // box_switches.spacing, lane)


def _places_in_window(boundary: Packet, axis: BoxAxis, result: Packet) -> Packet:
    length, _, window, back = (word.astype(I32) for word in axis)
    inside = minimum(result - back + window, length) - maximum(result - back, 0)
    return where(boundary == Boundary.NONE, maximum(inside, 0), window)


class Region:
    """A *cell* is a lane of a staged row. Cell n starts the window of the strip's result n."""

    def __init__(
        self, width: int, arguments: Arguments, layout: Layout, origin: Position, member: Packet
    ) -> None:
        self.width, self.arguments, self.layout, self.member = width, arguments, layout, member
        self.origin, self.spacing = origin, box_switches.spacing.astype(I64)
        self.box, self.entries = box, _ = read_details(Box, arguments, layout)
        # The last strip overlaps the one before, and writes the same results again.
        self.first_lane = minimum(origin.across, box.lanes.outputs * self.spacing - layout.strip)
        self.cells = layout.strip + (box.lanes.window - 1) * self.spacing
        self.rows = minimum(layout.block, box.rows.outputs - origin.along)

    def sweep(self, first: Any, last: Packet, visit: Callable[[Packet, Packet], Any]) -> None:
        """Call `visit(cell, slot)` for each packet. The last cell moves back, but not its slot."""

        def turn(slot: Packet) -> None:
            visit(minimum(slot, last - self.width) if self.width > 1 else slot, slot)

        over(first + self.member * self.width, last, team_size() * self.width, turn)

    def _tile(
        self, reducer: TileReducer, row: Source, lane: Source, width: int, number: Packet
    ) -> Tile:
        box, layout, planes = self.box, self.layout, self.box.planes
        wanted_plane = self.origin.band - planes.back + number
        plane = _source(box_switches.plane_boundary, wanted_plane, planes.length)
        at = moved(moved(self.origin, box.plane_stride, plane.place), layout.run, row.place)
        at = moved(at, layout.lane, lane.place)
        lanes: tuple = (layout.lane, constant(width - 1, I64)) if width > 1 else ()
        places = Places(at, layout.run, [constant(0, I64)], width, *lanes)
        tile = tile_at(reducer, self.arguments, places)
        if width > 1:
            ahead = at.x + PREFETCHED_ROWS * layout.run.x
            when(box_switches.prefetches != 0, partial(prefetch, ahead))
        is_constant = row.is_constant | lane.is_constant | plane.is_constant
        is_absent = row.is_absent | lane.is_absent | plane.is_absent
        value = where(is_constant, self._constant(reducer), tile.values[0])
        is_valid = ~is_absent & where(is_constant, box.constant_counts != 0, tile.valid[0])
        index = at.reduced_index + layout.lane.reduced_index * lane_numbers(width).astype(I64)
        return Tile(
            [self.wide(value)],
            [self.wide(is_valid)],
            lambda *name: self.wide(tile.operand(*name)),
            partial(Order.at, self.wide(index)),
        )

    def _constant(self, reducer: TileReducer) -> Any:
        if reducer.element == BOOL:
            return self.box.constant.first != 0
        parts = self.box.constant[: 1 + (reducer.element.kind == "c")]
        return number_of([from_bits(word, reducer.real) for word in parts])

    def wide(self, tree: Any) -> Any:
        return each(lambda packet: packet.broadcast(self.width), tree)

    def fetch(
        self, reducer: TileReducer, number: Packet, keep: Callable[[Packet, Callable], None]
    ) -> None:
        """Read the band's row of that number, counted from the start of its first window.

        Each packet goes to `keep(cell, tile_in_plane)`. Beyond an edge a packet repeats one value,
        and the next packet overwrites all but its first cell.
        """
        lanes, rows, spacing = self.box.lanes, self.box.rows, self.spacing
        row = _source(
            box_switches.row_boundary, self.origin.along - rows.back + number, rows.length
        )
        start, zero = self.first_lane - lanes.back * spacing, constant(0, I64)

        def singly(cell: Packet) -> None:
            place = _place_of((self.first_lane + cell).astype(I32)).astype(I64)
            lane = _source(box_switches.lane_boundary, place - lanes.back, lanes.length)
            lane = lane._replace(place=(lane.place - place) * spacing + self.first_lane + cell)
            keep(cell, partial(self._tile, reducer, row, lane, 1))

        def in_packets(cell: Packet, _: Packet) -> None:
            inside = Source(start + cell, constant(False, BOOL), constant(False, BOOL))
            keep(cell, partial(self._tile, reducer, row, inside, self.width))

        if self.width == 1:
            return self.sweep(0, self.cells, lambda cell, _: singly(cell))
        first, last = maximum(-start, 0), minimum(lanes.length * spacing - start, self.cells)
        first, last = where(last - first < self.width, (zero, zero), (first, last))

        def side(is_after: Packet) -> None:
            low, high = where(is_after != 0, (last, self.cells), (zero, first))
            over(low, high, 1, singly)
            when(is_after == 0, partial(self.sweep, first, last, in_packets))

        return over(zero, 2, 1, side)

    def places_in_window(self, row: Packet, cell: Packet) -> Packet:
        """The count of a result's values, if none is masked or skipped."""
        lane = (self.first_lane + cell).astype(I32) + lane_numbers(self.width)
        box, switches, origin = self.box, box_switches, self.origin
        across = _places_in_window(
            switches.row_boundary, box.rows, (origin.along + row).astype(I32)
        )
        across *= _places_in_window(switches.plane_boundary, box.planes, origin.band.astype(I32))
        along = _places_in_window(switches.lane_boundary, box.lanes, _place_of(lane))
        return across * along

    def write(self, place: int, row: Packet, cell: Packet, result: Any) -> None:
        layout, origin = self.layout, self.origin
        stride = where(box_switches.dense_results != 0, 1, layout.lane.out)
        slot = (
            origin.out
            + (origin.along + row) * layout.run.out
            + origin.band * self.box.plane_stride.out
        )
        lanes = (stride, constant(self.width - 1, I64)) if self.width > 1 else None
        slot += (self.first_lane + cell) * stride
        write_if_wanted(self.arguments, place, slot, self.wide(result), lanes)


def region_kernel(width: int, serve: Callable[[Region, Local], None]) -> Any:
    """Make a kernel whose work-groups each take one region at a time."""

    @packet_func
    def take(
        arguments: Arguments, layout: Layout, origin: Position, member: Packet, scratch: Local
    ) -> None:
        member = where(team_size() > 1, member, 0)
        serve(Region(width, arguments, layout, origin, member), scratch)

    @dpex.kernel
    def regions(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first, last = tasks_of(layout, group_of(item, arguments))
        for task in range(first, last):
            origin = locate_task(arguments, layout, task)
            take(arguments, layout, origin, item.get_local_id(0), scratch)

    return regions
