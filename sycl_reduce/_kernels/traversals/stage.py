"""Where the CPU keeps a stretch of each of its sequences, and then their results.

A lane goes along a sequence of its own. Values come and go through local memory, so
that global memory is read and written in whichever direction it lies.
"""

from functools import partial
from typing import Any, NamedTuple

from ..abi.axes import TILE_DEPTH
from ..abi.loads import Boundary
from ..abi.running import Prefetch, Running, Written
from ..abi.tasks import CACHE_LINE, Arguments, Layout, Position
from ..dpex.memory import prefetch
from ..packets.flow import over, when
from ..packets.packet import (
    BOOL,
    I64,
    Packet,
    constant,
    each,
    lane_numbers,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Order, Tile, TileReducer, result_size, wanted
from ..switches import frame_switches, running_switches
from .cells import blank_of, entries_of, input_cell, load_cell, other_operands, store_cell
from .geometry import moved, within_axis
from .loads import Places
from .tiles import tile_at

PREFETCH_BYTES = 4 * CACHE_LINE


class Stretch(NamedTuple):
    """A range of places in each of the sequences that go side by side."""

    arguments: Arguments
    layout: Layout
    running: Running
    origin: Position  # the first sequence's operands and results at index 0
    first: Packet  # the index of the first place; each later sequence starts `lane.along` further
    length: Packet
    local: Packet  # the address of local memory


class Stage:
    """Local memory with a plane of cells for each field. A cell is one place of one sequence."""

    def __init__(self, reducer: TileReducer, width: int) -> None:
        self.reducer, self.width, self.others = reducer, width, other_operands(reducer)

    def plane(self) -> Packet:
        return running_switches.stage.astype(I64) * self.width

    def cell(self, place: Any, sequence: Any) -> Packet:
        return constant(self.width, I64) * place + sequence

    def _inputs(self, at: Stretch, entry: Any, place: Any, sequence: Any, use: Any) -> list:
        cell, has_flags = self.cell(place, sequence), running_switches.all_valid == 0
        planes = at.local, self.plane(), cell
        return input_cell(self.reducer, self.others, has_flags, entry, planes, use)

    def _put_inputs(self, at: Stretch, entry: Any, place: Any, sequence: Any) -> None:
        self._inputs(at, entry, place, sequence, store_cell)

    def wide(self, tree: Any) -> Any:
        return each(lambda packet: packet.broadcast(self.width), tree)

    def tile(self, at: Stretch, place: Packet) -> Tile:
        blank, _, *more = self._nothing()
        like = self.wide([blank, constant(True, BOOL), *more])
        value, ok, *others = self._inputs(at, like, place, 0, load_cell)
        sequences = lane_numbers(self.width).astype(I64)
        lane, along = at.layout.lane, at.first + place + sequences * at.layout.lane.along
        index = at.origin.reduced_index + sequences * lane.reduced_index
        return Tile(
            [value],
            [ok],
            lambda name: [others[self.others.index(name)]],
            partial(Order.at, index + along * at.layout.run.reduced_index),
            is_unbounded=True,
            is_brief=running_switches.windowed != 0,
            is_place=along < at.layout.run_length,
        )

    def look_ahead(self, at: Stretch, place: Packet) -> None:
        """Prefetch a line of the next values and one of results, to keep memory busy."""
        layout, lane = at.layout, moved(at.layout.lane, at.layout.run, at.layout.lane.along)

        def ask_for_result(position: Position, places: Packet, ahead: int) -> None:
            slot = position.out + layout.run.out * (at.first - at.running.lead + places)
            size = result_size(0) | result_size(1)
            address = where(wanted(0), *at.arguments.results[:2])
            is_written = frame_switches.writes == Written.RESULTS
            when(is_written, partial(prefetch, address + slot * size.astype(I64) + ahead))

        def along_rows() -> None:
            for lane_start in (moved(at.origin, lane, constant(n, I64)) for n in range(self.width)):
                prefetch(lane_start.x + layout.run.x * (at.first + at.length + place))
                ask_for_result(lane_start, place + in_line, 0)

        in_line = CACHE_LINE // max(4, self.reducer.element.itemsize)
        is_due = (running_switches.prefetch == Prefetch.ALONG_ROWS) & (place & (in_line - 1) == 0)
        when(is_due, along_rows)
        across = partial(ask_for_result, at.origin, place, PREFETCH_BYTES // 2)
        when(running_switches.prefetch == Prefetch.ACROSS_COLUMNS, across)

    def _keep(self, at: Stretch, places: Places, cells: list[tuple]) -> None:
        entries = entries_of(tile_at(self.reducer, at.arguments, places), self.others)
        for cell, entry in zip(cells, entries, strict=True):
            self._put_inputs(at, each(lambda p: p.broadcast(places.width), entry), *cell)

    def index(
        self, at: Stretch, place: Packet, sequence: Packet, end: Packet
    ) -> tuple[Packet, Packet]:
        """Return a cell's index on the axis, and whether there is a value at that index."""
        index = at.first + place + sequence * at.layout.lane.along
        return index, self._has_cell(at, place, sequence) & (index >= 0) & (index < end)

    def _has_cell(self, at: Stretch, place: Packet, sequence: Packet) -> Packet:
        return (sequence < self.sequences(at)) & (place < at.length)

    def sequences(self, at: Stretch) -> Packet:
        return at.layout.lane_length - at.origin.across

    def _nothing(self) -> list:
        blank = blank_of(self.reducer)
        return [blank, constant(False, BOOL), *[blank] * len(self.others)]

    def _fetch_singly(self, at: Stretch, sequence: Packet, first: Packet) -> None:
        layout, origin = at.layout, moved(at.origin, at.layout.lane, sequence)
        (start, has_first), (_, has_last) = (
            self.index(at, first + n, sequence, layout.run_length) for n in (0, TILE_DEPTH - 1)
        )

        def read_all() -> None:
            numbers = [constant(number, I64) for number in range(TILE_DEPTH)]
            places = Places(moved(origin, layout.run, start), layout.run, numbers, 1)
            self._keep(at, places, [(first + number, sequence) for number in numbers])

        def read_one(number: Packet) -> None:
            place, _ = cell = first + number, sequence
            index = at.first + place + sequence * layout.lane.along
            index = within_axis(frame_switches.boundary, index, layout.run_length)
            is_inside = (index >= 0) & (index < layout.run_length) & self._has_cell(at, *cell)
            places = Places(origin, layout.run, [index], 1)
            nothing = partial(self._put_inputs, at, self._nothing(), *cell)
            when(is_inside, partial(self._keep, at, places, [cell]), nothing)

        when(
            has_first & has_last, read_all, partial(over, constant(0, I64), TILE_DEPTH, 1, read_one)
        )

    def _fetch_packets(self, at: Stretch, first: Packet) -> None:
        layout, places = at.layout, [first + n for n in range(TILE_DEPTH)]
        lane, offsets = (
            moved(layout.lane, layout.run, layout.lane.along),
            [at.first + place for place in places],
        )
        for offset in offsets:
            when(
                running_switches.prefetch == Prefetch.ACROSS_COLUMNS,
                partial(prefetch, at.origin.x + layout.run.x * offset + PREFETCH_BYTES),
            )
        lanes = self.width, lane, constant(self.width - 1, I64)
        whole = Places(at.origin, layout.run, offsets, *lanes, transposable=True)
        self._keep(at, whole, [(place, 0) for place in places])

    def ends(self, at: Stretch) -> tuple[Packet, Packet]:
        """Return the first index of the first sequence, and that of the last sequence."""
        return at.first, at.first + (self.width - 1) * at.layout.lane.along

    def _fetch_tile(self, at: Stretch, wanted_first: Packet) -> None:
        # The last tile moves back to fit.
        first, end = maximum(minimum(wanted_first, at.length - TILE_DEPTH), 0), at.layout.run_length
        low, high = (index + first for index in self.ends(at))

        def nothing() -> None:
            blank = self.wide(self._nothing())
            over(first, first + TILE_DEPTH, 1, lambda place: self._put_inputs(at, blank, place, 0))

        def singly() -> None:
            over(constant(0, I64), self.width, 1, lambda lane: self._fetch_singly(at, lane, first))

        is_whole = (self.sequences(at) >= self.width) & (low >= 0) & (high + TILE_DEPTH <= end)
        is_outside = (high + TILE_DEPTH <= 0) | (low >= end)
        is_outside &= frame_switches.boundary == Boundary.NONE
        when(
            is_whole,
            partial(self._fetch_packets, at, first),
            lambda: when(is_outside, nothing, singly),
        )

    def fetch(self, at: Stretch) -> None:
        over(constant(0, I64), at.length, TILE_DEPTH, partial(self._fetch_tile, at))
