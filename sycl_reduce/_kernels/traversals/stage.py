"""Where a running reduction keeps a stretch of each of its sequences, and then their results.

A lane or work-item goes along a sequence of its own. Values come and go through local memory, so
that global memory is read and written in whichever direction it lies.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..abi import CACHE_LINE, TILE_DEPTH, Arguments, Layout, Position, Running
from ..dpex.control import shared, switches, trace
from ..dpex.memory import Local, barrier, prefetch
from ..numerics import number_of
from ..packets.flow import over, when
from ..packets.lanes import QUAD, transposed
from ..packets.packet import (
    BOOL,
    I32,
    I64,
    Packet,
    constant,
    each,
    lane_numbers,
    leaves,
    maximum,
    minimum,
    shuffle,
    where,
)
from ..reducers.base import Order, Reducer, Tile, result_size, wanted
from .geometry import moved, team_size
from .loads import Places
from .states import write_result
from .tiles import tile_at

PREFETCH_BYTES = 4 * CACHE_LINE


class Stretch(NamedTuple):
    """Some places of a crew of sequences."""

    arguments: Arguments
    layout: Layout
    running: Running
    origin: Position  # the first sequence's operands and results at index 0
    first: Packet  # the index of its first place; the next one's is `lane.along` further
    length: Packet
    member: Packet
    local: Packet  # the address of local memory


def _blank(reducer: Reducer) -> Any:
    return number_of([constant(0, reducer.real)] * (2 if reducer.element.kind == "c" else 1))


def _other_operands(reducer: Reducer) -> list[str]:
    """Those that it asks its tiles for."""
    names: dict[str, None] = {}

    def update() -> None:
        bound, tile = reducer.given(constant(0, I64)), Tile.of(_blank(reducer))
        tile.operand = lambda name: names.setdefault(name) or tile.values
        bound.update(bound.identity(), tile)

    trace(update, ())
    return list(names)


def _is_along() -> Packet:
    return switches().along != 0


@shared
def _write_rows(size: Packet, address: Packet, slot: Packet, pitch: Packet, places: list) -> None:
    """Four places of each lane, which are neighbours in memory."""
    parts = [transposed(list(part)) for part in zip(*map(leaves, places), strict=True)]
    for lane in range(parts[0][0].width):
        picks = range(lane - lane % QUAD, lane - lane % QUAD + QUAD)
        quad = number_of([shuffle(part[lane % QUAD], part[0], picks) for part in parts])
        write_result(
            size, address, slot + pitch * lane, quad, (constant(1, I64), constant(QUAD - 1, I64))
        )


class Stage:
    """A plane of cells for each part of what it holds. A cell is a place of a sequence."""

    def __init__(self, reducer: Reducer, width: int) -> None:
        self.reducer, self.width, self.others = reducer, width, _other_operands(reducer)

    def crew(self) -> Packet:
        return team_size() * self.width

    def _pitch(self) -> Packet:
        """The gap keeps the cells of a row on different banks."""
        return self.crew() + where(_is_along() & (switches().team > 1), constant(2, I64), 0)

    def _cells(
        self, start: Packet, trees: list, has: list, place: Any, sequence: Any, use: Any
    ) -> list:
        """`use(local memory, offset, packet)` for each packet of the trees that it has."""
        plane, cell, found = (
            switches().stage.astype(I64) * self._pitch(),
            self._pitch() * place + sequence,
            [],
        )
        for tree, is_there in zip(trees, has, strict=True):
            sizes = [4 if part.dtype == BOOL else part.dtype.itemsize for part in leaves(tree)]
            offsets = iter([plane * sum(sizes[:n]) + cell * size for n, size in enumerate(sizes)])
            visit = partial(
                each, lambda p, at=start, own=offsets: use(Local.at(at), next(own), p), tree
            )
            found.append(when(is_there, visit, tree))
            start += where(is_there, plane * sum(sizes), 0)
        return found

    def _inputs(self, at: Stretch, entry: list, *cell: Any) -> list:
        has = [getattr(switches(), f"{name}_access") != 0 for name in self.others]
        return self._cells(
            at.local, entry, [constant(True, BOOL), switches().all_valid == 0, *has], *cell
        )

    def _put_inputs(self, at: Stretch, entry: list, place: Any, sequence: Any) -> None:
        self._inputs(at, entry, place, sequence, _store)

    def _results(self, at: Stretch, results: Any, *cell: Any) -> list:
        has = list(map(wanted, range(len(results))))
        return self._cells(at.local + at.running.results_at, results, has, *cell)

    def _wide(self, tree: Any) -> Any:
        return each(lambda packet: packet.broadcast(self.width), tree)

    def tile(self, at: Stretch, place: Packet) -> Tile:
        blank, _, *more = self._nothing()
        like = self._wide([blank, constant(True, BOOL), *more])
        value, ok, *others = self._inputs(at, like, place, at.member, _load)
        sequences = lane_numbers(self.width).astype(I64) if self.width > 1 else at.member
        index = at.arguments.first_index + at.first + place + sequences * at.layout.lane.along
        return Tile(
            [value],
            [ok],
            lambda name: [others[self.others.index(name)]],
            partial(Order.at, index),
            True,
        )

    def put(self, at: Stretch, place: Packet, results: Any) -> None:
        self._results(at, self._wide(results), place, at.member, _store)

    def _keep(self, at: Stretch, places: Places, cells: list[tuple]) -> None:
        tile = tile_at(self.reducer, at.arguments, places)
        others = [
            when(
                getattr(switches(), f"{name}_access") != 0, partial(tile.operand, name), tile.values
            )
            for name in self.others
        ]
        for cell, *entry in zip(cells, tile.values, tile.valid, *others, strict=True):
            self._put_inputs(at, each(lambda p: p.broadcast(places.width), entry), *cell)

    def _share(self, at: Stretch, sequence: Packet, number: Any) -> tuple[Packet, Packet]:
        """A work-item's n-th cell, as (place, sequence). Neighbours take neighbours in memory."""
        stage = switches().stage.astype(I64)
        row = sequence // stage
        along = sequence - row * stage, row + number * (self.crew() // stage)
        return where(_is_along(), along, (number + constant(0, I64), sequence))

    def _index(
        self, at: Stretch, place: Packet, sequence: Packet, end: Packet
    ) -> tuple[Packet, Packet]:
        """And whether there is such a value."""
        index, is_sequence = (
            at.first + place + sequence * at.layout.lane.along,
            sequence < self._sequences(at),
        )
        return index, is_sequence & (place < at.length) & (index >= 0) & (index < end)

    def _sequences(self, at: Stretch) -> Packet:
        return at.layout.lane_length - at.origin.across

    def _progression(self, at: Stretch, own: Packet, first: Packet, end: Packet) -> tuple:
        """Where a tile of a work-item's cells starts, its stride, and whether it is whole."""
        layout, cells = at.layout, [self._share(at, own, first + n) for n in (0, TILE_DEPTH - 1)]
        (index, has_first), (_, has_last) = (self._index(at, *cell, end) for cell in cells)
        start = moved(moved(at.origin, layout.run, index), layout.lane, cells[0][1])
        lane, rows = (
            moved(layout.lane, layout.run, layout.lane.along),
            self.crew() // switches().stage.astype(I64),
        )
        return (
            start,
            where(_is_along(), each(lambda step: step * rows, lane), layout.run),
            has_first & has_last,
        )

    def _nothing(self) -> list:
        blank = _blank(self.reducer)
        return [blank, constant(False, BOOL), *[blank] * len(self.others)]

    def _fetch_singly(self, at: Stretch, own: Packet, first: Packet) -> None:
        start, stride, is_whole = self._progression(at, own, first, at.layout.run_length)

        def read(*numbers: Packet) -> None:
            cells = [self._share(at, own, first + number) for number in numbers]
            self._keep(at, Places(start, stride, list(numbers), 1), cells)

        def read_if_inside(number: Packet) -> None:
            cell = self._share(at, own, first + number)
            is_inside = self._index(at, *cell, at.layout.run_length)[1]
            when(
                is_inside,
                partial(read, number),
                partial(self._put_inputs, at, self._nothing(), *cell),
            )

        whole = partial(read, *(constant(number, I64) for number in range(TILE_DEPTH)))
        when(is_whole, whole, partial(over, constant(0, I64), TILE_DEPTH, 1, read_if_inside))

    def _fetch_packets(self, at: Stretch, first: Packet) -> None:
        layout, places = at.layout, [first + n for n in range(TILE_DEPTH)]
        lane, offsets = (
            moved(layout.lane, layout.run, layout.lane.along),
            [at.first + place for place in places],
        )
        for offset in offsets:
            when(
                switches().prefetch != 0,
                partial(prefetch, at.origin.x + layout.run.x * offset + PREFETCH_BYTES),
            )
        lanes = self.width, lane, constant(self.width - 1, I64)
        whole = Places(at.origin, layout.run, offsets, *lanes, transposable=True)
        self._keep(at, whole, [(place, 0) for place in places])

    def _ends(self, at: Stretch) -> tuple[Packet, Packet]:
        """The first index of the first sequence and of the last."""
        return at.first, at.first + (self.width - 1) * at.layout.lane.along

    def _fetch_tile(self, at: Stretch, wanted_first: Packet) -> None:
        # The last tile moves back to fit.
        first, end = maximum(minimum(wanted_first, at.length - TILE_DEPTH), 0), at.layout.run_length
        low, high = (index + first for index in self._ends(at))

        def nothing() -> None:
            blank = self._wide(self._nothing())
            over(first, first + TILE_DEPTH, 1, lambda place: self._put_inputs(at, blank, place, 0))

        def singly() -> None:
            over(constant(0, I64), self.width, 1, lambda lane: self._fetch_singly(at, lane, first))

        is_whole = (self._sequences(at) >= self.width) & (low >= 0) & (high + TILE_DEPTH <= end)
        is_outside = (high + TILE_DEPTH <= 0) | (low >= end)
        when(
            is_whole,
            partial(self._fetch_packets, at, first),
            lambda: when(is_outside, nothing, singly),
        )

    def _turns(self, at: Stretch) -> Packet:
        return where(_is_along(), switches().stage.astype(I64), at.length)

    def fetch(self, at: Stretch) -> None:
        when(_is_along(), barrier)
        turn = (
            partial(self._fetch_tile, at)
            if self.width > 1
            else partial(self._fetch_singly, at, at.member)
        )
        over(constant(0, I64), self._turns(at), TILE_DEPTH, turn)
        when(_is_along(), barrier)

    def _each_result(
        self, at: Stretch, write: Callable[[Packet, Packet, int], None], count: int
    ) -> None:
        for number in range(count):
            address = getattr(at.arguments, f"result{number}")
            when(wanted(number), partial(write, result_size(number), address, number))

    def _deliver_singly(self, at: Stretch, like: Any, own: Packet) -> None:
        def tile(first: Packet) -> None:
            start, stride, is_whole = self._progression(at, own, first, at.running.outputs)

            def write(number: Packet) -> None:
                results = self._results(at, like, *self._share(at, own, first + number), _load)
                slot = start.out + stride.out * number
                self._each_result(
                    at,
                    lambda *to: write_result(*to[:2], slot, results[to[2]]),  # type: ignore[call-arg]
                    len(like),
                )

            def write_if_inside(number: Packet) -> None:
                cell = self._share(at, own, first + number)
                when(self._index(at, *cell, at.running.outputs)[1], partial(write, number))

            each_cell = partial(over, constant(0, I64), TILE_DEPTH, 1)
            when(is_whole, partial(each_cell, write), partial(each_cell, write_if_inside))

        over(constant(0, I64), self._turns(at), TILE_DEPTH, tile)

    def _deliver_packets(self, at: Stretch, like: Any) -> None:
        run, lane, zero = (
            at.layout.run.out,
            at.layout.lane.out + at.layout.run.out * at.layout.lane.along,
            constant(0, I64),
        )
        start, lanes = at.origin.out + at.first * run, (lane, constant(self.width - 1, I64))

        def by_place(place: Packet) -> None:
            results = self._results(at, self._wide(like), place, 0, _load)
            self._each_result(
                at,
                lambda *to: write_result(*to[:2], start + place * run, results[to[2]], lanes),  # type: ignore[call-arg]
                len(like),
            )

        def by_quad(wanted_first: Packet) -> None:
            first = minimum(wanted_first, at.length - QUAD)
            places = list(
                zip(
                    *(
                        self._results(at, self._wide(like), first + n, 0, _load)
                        for n in range(QUAD)
                    ),
                    strict=True,
                )
            )
            self._each_result(
                at,
                lambda *to: _write_rows(*to[:2], start + first, lane, list(places[to[2]])),
                len(like),
            )

        is_rows = (switches().writes_rows != 0) & (at.length >= QUAD)
        when(
            is_rows,
            lambda: over(zero, at.length, QUAD, by_quad),
            lambda: over(zero, at.length, 1, by_place),
        )

    def deliver(self, at: Stretch, results: Any) -> None:
        """`results` are only to show their types."""
        like = each(lambda packet: constant(0, packet.dtype), results)
        when(_is_along(), barrier)
        if self.width == 1:
            self._deliver_singly(at, like, at.member)
            return
        is_whole = (self._sequences(at) >= self.width) & (
            self._ends(at)[1] + at.length <= at.running.outputs
        )
        singly = partial(
            over, constant(0, I64), self.width, 1, partial(self._deliver_singly, at, like)
        )
        when(is_whole, partial(self._deliver_packets, at, like), singly)


def _store(local: Local, offset: Packet, packet: Packet) -> Packet:
    local.store(offset, packet.astype(I32) if packet.dtype == BOOL else packet)
    return packet


def _load(local: Local, offset: Packet, like: Packet) -> Packet:
    stored: np.dtype = I32 if like.dtype == BOOL else like.dtype
    return local.load(offset, stored, like.width).astype(like.dtype)
