"""Where a running reduction keeps a stretch of each of its sequences, and then their results.

A lane or work-item goes along a sequence of its own. Values come and go through local memory, so
that global memory is read and written in whichever direction it lies.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..abi.axes import TILE_DEPTH
from ..abi.loads import Boundary
from ..abi.running import Prefetch, Running, Written
from ..abi.tasks import CACHE_LINE, Arguments, Layout, Position
from ..dpex.control import trace
from ..dpex.memory import Local, barrier, prefetch
from ..numerics import number_of
from ..packets.flow import over, when
from ..packets.packet import (
    BOOL,
    I32,
    I64,
    Packet,
    constant,
    each,
    flatten,
    lane_numbers,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Order, Tile, TileReducer, result_size, wanted
from ..switches import frame_switches, load_switches, running_switches, task_switches
from .geometry import moved, team_size, within_axis
from .loads import Places
from .tiles import tile_at

PREFETCH_BYTES = 4 * CACHE_LINE
FLIGHT = 16  # A work-item of a GPU starts this many loads before it uses any.


class Stretch(NamedTuple):
    """A range of places in each of the sequences that go side by side."""

    arguments: Arguments
    layout: Layout
    running: Running
    origin: Position  # the first sequence's operands and results at index 0
    first: Packet  # the index of the first place; each later sequence starts `lane.along` further
    length: Packet
    member: Packet
    local: Packet  # the address of local memory


def _blank(reducer: TileReducer) -> Any:
    return number_of([constant(0, reducer.real)] * (2 if reducer.element.kind == "c" else 1))


def _other_operands(reducer: TileReducer) -> list[str]:
    """Find the operands besides x that the reducer asks its tiles for."""
    names: dict[str, None] = {}

    def update() -> None:
        bound, tile = reducer.given(constant(0, I64)), Tile.of(_blank(reducer))
        tile.operand = lambda name: names.setdefault(name) or tile.values
        bound.update(bound.identity(), tile)

    trace(update, ())
    return list(names)


def is_along() -> Packet:
    return running_switches.along != 0


class Stage:
    """Local memory with a plane of cells for each field. A cell is one place of one sequence."""

    def __init__(self, reducer: TileReducer, width: int) -> None:
        self.reducer, self.width, self.others = reducer, width, _other_operands(reducer)

    def breadth(self) -> Packet:
        """Return how many sequences go side by side."""
        return team_size() * self.width

    def _pitch(self) -> Packet:
        """Return the distance, in cells, from one place to the next.

        The padding keeps the cells of a row on different banks.
        """
        return self.breadth() + where(is_along() & (task_switches.team > 1), constant(2, I64), 0)

    def plane(self) -> Packet:
        return running_switches.stage.astype(I64) * self._pitch()

    def cell(self, place: Any, sequence: Any) -> Packet:
        return self._pitch() * place + sequence

    def cells(
        self, start: Packet, trees: list, has: list, place: Any, sequence: Any, use: Any
    ) -> list:
        """Call `use(local memory, offset, packet)` on each packet of the trees `has` marks."""
        plane, cell, found = self.plane(), self.cell(place, sequence), []
        for tree, is_there in zip(trees, has, strict=True):
            sizes = [4 if part.dtype == BOOL else part.dtype.itemsize for part in flatten(tree)]
            offsets = iter([plane * sum(sizes[:n]) + cell * size for n, size in enumerate(sizes)])
            visit = partial(
                each, lambda p, at=start, places=offsets: use(Local.at(at), next(places), p), tree
            )
            found.append(when(is_there, visit, tree))
            start += where(is_there, plane * sum(sizes), 0)
        return found

    def _inputs(self, at: Stretch, entry: list, *cell: Any) -> list:
        """Load or store the inputs of a cell.

        A value's flag of validity is an integer as wide as the value, so neither changes lanes.
        """
        value, ok, *others = entry
        has = [getattr(load_switches, f"{name}_access") != 0 for name in self.others]
        has = [constant(True, BOOL), running_switches.all_valid == 0, *has]
        flag = where(ok, constant(-1, I64 if self.reducer.real.itemsize == 8 else I32), 0)
        value, flag, *others = self.cells(at.local, [value, flag, *others], has, *cell)
        return [value, flag < 0, *others]

    def _put_inputs(self, at: Stretch, entry: list, place: Any, sequence: Any) -> None:
        self._inputs(at, entry, place, sequence, store_cell)

    def wide(self, tree: Any) -> Any:
        return each(lambda packet: packet.broadcast(self.width), tree)

    def tile(self, at: Stretch, place: Packet) -> Tile:
        blank, _, *more = self._nothing()
        like = self.wide([blank, constant(True, BOOL), *more])
        value, ok, *others = self._inputs(at, like, place, at.member, load_cell)
        sequences = lane_numbers(self.width).astype(I64) if self.width > 1 else at.member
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
            lane_start, places = (
                moved(at.origin, lane, place & (self.width - 1)),
                place & -self.width,
            )
            prefetch(lane_start.x + layout.run.x * (at.first + at.length + places))
            ask_for_result(lane_start, places + self.width, 0)

        if self.width > 1:
            when(running_switches.prefetch == Prefetch.ALONG_ROWS, along_rows)
            across = partial(ask_for_result, at.origin, place, PREFETCH_BYTES // 2)
            when(running_switches.prefetch == Prefetch.ACROSS_COLUMNS, across)

    def _keep(self, at: Stretch, places: Places, cells: list[tuple]) -> None:
        tile = tile_at(self.reducer, at.arguments, places)
        others = [
            when(
                getattr(load_switches, f"{name}_access") != 0,
                partial(tile.operand, name),
                tile.values,
            )
            for name in self.others
        ]
        for cell, *entry in zip(cells, tile.values, tile.valid, *others, strict=True):
            self._put_inputs(at, each(lambda p: p.broadcast(places.width), entry), *cell)

    def share(self, sequence: Packet, number: Any) -> tuple[Packet, Packet]:
        """Return a work-item's n-th cell, as (place, sequence).

        Neighbouring work-items take cells that are neighbours in memory.
        """
        stage = running_switches.stage.astype(I64)
        row = sequence // stage
        along = sequence - row * stage, row + number * (self.breadth() // stage)
        return where(is_along(), along, (number + constant(0, I64), sequence))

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

    def progression(self, at: Stretch, sequence: Packet, first: Packet, end: Packet) -> tuple:
        """Return (start, stride, whether it is whole) for a tile of a work-item's cells."""
        layout, cells = at.layout, [self.share(sequence, first + n) for n in (0, TILE_DEPTH - 1)]
        (index, has_first), (_, has_last) = (self.index(at, *cell, end) for cell in cells)
        start = moved(moved(at.origin, layout.run, index), layout.lane, cells[0][1])
        lane, rows = (
            moved(layout.lane, layout.run, layout.lane.along),
            self.breadth() // running_switches.stage.astype(I64),
        )
        return (
            start,
            where(is_along(), each(lambda step: step * rows, lane), layout.run),
            has_first & has_last,
        )

    def _nothing(self) -> list:
        blank = _blank(self.reducer)
        return [blank, constant(False, BOOL), *[blank] * len(self.others)]

    def _fetch_singly(self, at: Stretch, member: Packet, first: Packet) -> None:
        layout = at.layout
        start, stride, is_whole = self.progression(at, member, first, layout.run_length)

        def read_all() -> None:
            numbers = [constant(number, I64) for number in range(TILE_DEPTH)]
            cells = [self.share(member, first + number) for number in numbers]
            self._keep(at, Places(start, stride, numbers, 1), cells)

        def read_one(number: Packet) -> None:
            place, sequence = cell = self.share(member, first + number)
            index = at.first + place + sequence * layout.lane.along
            index = within_axis(frame_switches.boundary, index, layout.run_length)
            is_inside = (index >= 0) & (index < layout.run_length) & self._has_cell(at, *cell)
            places = Places(moved(at.origin, layout.lane, sequence), layout.run, [index], 1)
            nothing = partial(self._put_inputs, at, self._nothing(), *cell)
            when(is_inside, partial(self._keep, at, places, [cell]), nothing)

        when(is_whole, read_all, partial(over, constant(0, I64), TILE_DEPTH, 1, read_one))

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

    def turns(self, at: Stretch) -> Packet:
        return where(is_along() & (at.length > 0), running_switches.stage.astype(I64), at.length)

    def _fetch_deeply(self, at: Stretch) -> None:
        """Fetch on a GPU, which reaches full speed only with more loads in flight than a tile."""
        whole = at._replace(length=running_switches.stage.astype(I64))
        last, end = running_switches.stage.astype(I64) - 1, at.layout.run_length
        has_ends = (self.index(whole, *self.share(at.member, n), end)[1] for n in (0, last))

        def flight(first: Packet) -> None:
            start, stride, _ = self.progression(whole, at.member, first, end)
            numbers = [constant(number, I64) for number in range(FLIGHT)]
            cells = [self.share(at.member, first + number) for number in numbers]
            self._keep(at, Places(start, stride, numbers, 1), cells)

        is_deep = (running_switches.stage >= FLIGHT) & (2 * at.length > whole.length)
        in_tiles = partial(self._fetch_singly, at, at.member)
        when(
            is_deep & next(has_ends) & next(has_ends),
            lambda: over(constant(0, I64), whole.length, FLIGHT, flight),
            lambda: over(constant(0, I64), self.turns(at), TILE_DEPTH, in_tiles),
        )

    def fetch(self, at: Stretch) -> None:
        when(is_along(), barrier)
        if self.width > 1:
            over(constant(0, I64), at.length, TILE_DEPTH, partial(self._fetch_tile, at))
        else:
            self._fetch_deeply(at)
        when(is_along(), barrier)


def store_cell(local: Local, offset: Packet, packet: Packet) -> Packet:
    local.store(offset, packet.astype(I32) if packet.dtype == BOOL else packet)
    return packet


def load_cell(local: Local, offset: Packet, like: Packet) -> Packet:
    stored: np.dtype = I32 if like.dtype == BOOL else like.dtype
    return local.load(offset, stored, like.width).astype(like.dtype)
