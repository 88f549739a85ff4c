"""A reduction whose operands are broadcast along different kept axes, tiled as a matrix product.

A work-item holds the states of a small tile of results in registers. An operand that does not move
along the tile's rows, or its columns, is read from the same address for each of them, and the
driver makes one load of those. After each step, the states join those in local memory.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numba_dpex as dpex

from ..abi.loads import OPERANDS
from ..abi.pairs import MAX_PAIR_PACKETS, MAX_PAIR_ROWS, Pairs
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.control import shared
from ..dpex.memory import Local
from ..packets.flow import over, when
from ..packets.packet import I32, I64, Packet, constant, each, maximum, minimum, where
from ..reducers.base import Tile, TileReducer
from ..switches import pair_switches
from . import states
from .cells import entries_of, other_operands
from .geometry import group_of, locate_task, moved, read_details, read_layout, tasks_of, team_size
from .tiles import run_tile

CELLS = list(product(range(MAX_PAIR_ROWS), range(MAX_PAIR_PACKETS)))


def _known_stride(stride: Position, moving: Packet) -> Position:
    """The zeros become constants, from which the driver learns that addresses are equal."""
    steps = {
        n: where(moving & (1 << bit) != 0, getattr(stride, n), 0) for bit, n in enumerate(OPERANDS)
    }
    return stride._replace(**steps)


class PairTask:
    """On a GPU the rows and columns of a work-item lie apart, between those of its neighbours."""

    def __init__(
        self,
        reducer: TileReducer,
        width: int,
        arguments: Arguments,
        layout: Layout,
        origin: Position,
    ) -> None:
        self.reducer, self.width, self.arguments, self.origin = reducer, width, arguments, origin
        self.pairs, _ = read_details(Pairs, arguments, layout)
        self.layout = layout._replace(
            lane=_known_stride(layout.lane, pair_switches.column_operands)
        )
        self.row_stride = _known_stride(self.pairs.row_stride, pair_switches.row_operands)
        self.rows, self.packets = pair_switches.rows.astype(I64), pair_switches.packets.astype(I64)
        self.tile_rows = pair_switches.tile_rows.astype(I64)
        self.tile_columns = pair_switches.tile_columns.astype(I64)
        self.length = minimum(layout.block, layout.run_length - origin.along)
        self.identity = states.identity(reducer, arguments, width)

    def place(self, tile: Packet, row: Any, packet: Any) -> tuple[Packet, Packet]:
        """Return the row and the first column, within the task, of a packet in that tile."""
        tile_row = (tile.astype(I32) // pair_switches.tile_columns).astype(I64)
        tile_column = tile - tile_row * self.tile_columns
        if self.width == 1:
            return tile_row + self.tile_rows * row, tile_column + self.tile_columns * packet
        return tile_row * self.rows + row, (tile_column * self.packets + packet) * self.width

    def is_inside(self, row: Packet, column: Packet) -> Packet:
        has_row = self.origin.band + row < self.pairs.rows
        return has_row & (self.origin.across + column < self.pairs.columns)

    def position(self, row: Packet, column: Packet) -> Position:
        """Past an edge, a row repeats the last one and a packet moves back to fit."""
        origin, pairs = self.origin, self.pairs
        lasts = pairs.rows - 1 - origin.band, pairs.columns - self.width - origin.across
        inside = minimum(row, lasts[0]), minimum(column, lasts[1])
        row, column = where(pair_switches.has_edges != 0, inside, (row, column))
        return moved(moved(origin, self.row_stride, row), self.layout.lane, column)

    def is_wanted(self, tile: Packet) -> Packet:
        (row, column), (_, last) = self.place(tile, 0, 0), self.place(tile, 0, self.packets - 1)
        is_below = self.origin.across + last + self.width <= self.origin.band + row
        return self.is_inside(row, column) & ~((pair_switches.is_triangle != 0) & is_below)


def _in_cell(row: int, packet: int, change: Any, state: Any = None) -> Any:
    return when((pair_switches.rows > row) & (pair_switches.packets > packet), change, state)


def pairs_kernel(reducer: TileReducer, width: int, depth: int) -> Any:
    others = other_operands(reducer)

    @shared
    def updated(parameters: tuple, state: Any, entries: list[tuple]) -> Any:
        values, valid, *operands = map(list, zip(*entries, strict=True))
        tile = replace(
            Tile.of(*values, valid=valid), operand=dict(zip(others, operands, strict=True)).get
        )
        return each(
            lambda field: field.broadcast(width), reducer.given(*parameters).update(state, tile)
        )

    @shared
    def merged(parameters: tuple, a: Any, b: Any) -> Any:
        return reducer.given(*parameters).merge(a, b)

    def accumulated(task: PairTask, tile: Packet, first: Packet, last: Packet) -> list:
        positions = [task.position(*task.place(tile, *cell)) for cell in CELLS]

        def turn(wanted: Packet, tiles: list) -> list:
            # The last values move back to fit, and those that were seen before do not count.
            has_tail = pair_switches.has_tail != 0
            along = where(
                has_tail,
                minimum(wanted, task.layout.run_length - task.origin.along - depth),
                wanted,
            )
            inside = [~has_tail | (along + n >= wanted) for n in range(depth)]

            def update(at: Position, state: Any) -> Any:
                start = moved(at, task.layout.run, along)
                values = run_tile(reducer, task.arguments, task.layout, start, width, inside)
                return updated(task.arguments.parameters, state, entries_of(values, others))

            cells = zip(CELLS, positions, tiles, strict=True)
            return [_in_cell(*cell, partial(update, at, state), state) for cell, at, state in cells]

        return over(first, last, depth, turn, [task.identity] * len(CELLS))

    def take_step(task: PairTask, scratch: Local, first: Packet, tile: Packet) -> None:
        tiles, zero = task.tile_rows * task.tile_columns, constant(0, I64)
        plane, last = tiles * task.rows * task.packets * width, first + task.pairs.step

        def slot(row: Any, packet: Any) -> Packet:
            return ((row * task.packets + packet) * tiles + tile) * width

        def kept(row: Any, packet: Any) -> Any:
            return states.load_local(task.identity, scratch, plane, slot(row, packet))

        def keep(row: int, packet: int, state: Any) -> None:
            whole = when(
                first > 0,
                lambda: merged(task.arguments.parameters, kept(row, packet), state),
                state,
            )
            states.store_local(whole, scratch, plane, slot(row, packet))

        def finish(row: Packet, packet: Packet) -> None:
            place, layout = task.place(tile, row, packet), task.layout
            lanes = (layout.lane.out, constant(width - 1, I64)) if width > 1 else None
            where_to = layout.reduced_count, task.position(*place).out, lanes
            write = partial(states.finish, reducer, kept(row, packet), task.arguments, *where_to)
            when(task.is_inside(*place), write)

        for cell, state in zip(
            CELLS, accumulated(task, tile, first, minimum(last, task.length)), strict=True
        ):
            _in_cell(*cell, partial(keep, *cell, state))

        def finish_row(row: Packet) -> None:
            over(zero, task.packets, 1, partial(finish, row))

        when(last >= task.length, partial(over, zero, task.rows, 1, finish_row))

    @packet_func
    def take(
        arguments: Arguments, layout: Layout, origin: Position, member: Packet, scratch: Local
    ) -> None:
        task = PairTask(reducer, width, arguments, layout, origin)

        def step(first: Packet) -> None:
            def of_tile(tile: Packet) -> None:
                when(task.is_wanted(tile), partial(take_step, task, scratch, first, tile))

            over(member, task.tile_rows * task.tile_columns, team_size(), of_tile)

        over(constant(0, I64), maximum(task.length, 1), task.pairs.step, step)

    @dpex.kernel
    def pairs(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first, last = tasks_of(layout, group_of(item, arguments))
        for task in range(first, last):
            origin = locate_task(arguments, layout, task)
            take(arguments, layout, origin, item.get_local_id(0), scratch)

    return pairs
