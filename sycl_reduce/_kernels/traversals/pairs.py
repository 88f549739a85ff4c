"""A reduction whose operands are broadcast along different kept axes, tiled as a matrix product.

A work-item holds the states of a small tile of results in registers. An operand that does not move
along the tile's rows, or its columns, is read from the same address for each of them, and the
driver makes one load of those. If a task has several steps, the states of each join those in local
memory.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numba_dpex as dpex

from ..abi.axes import PANEL_PACKET
from ..abi.loads import OPERANDS
from ..abi.pairs import MAX_PAIR_ROWS, Pairs, PairTurns
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.control import shared
from ..dpex.memory import Local
from ..packets.flow import over, when
from ..packets.packet import BOOL, I32, I64, Packet, constant, each, maximum, minimum, where
from ..reducers.base import Tile, TileReducer
from ..switches import pair_switches
from . import states
from .cells import entries_of, other_operands
from .geometry import group_of, locate_task, moved, read_details, read_layout, tasks_of, team_size
from .tiles import run_tile

FAR = 1 << 30  # No task has so many rows or columns.


def _with_operands(position: Position, change: Callable[[str, Packet], Packet]) -> Position:
    """`change` gets an operand's name, and whether that moves from row to row."""
    moves = ((n, pair_switches.row_operands & (1 << bit) != 0) for bit, n in enumerate(OPERANDS))
    return position._replace(**{name: change(name, is_moving) for name, is_moving in moves})


class PairTask:
    """On a GPU a work-item's rows and columns lie between its neighbours'."""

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
        known = pair_switches.run_step.astype(I64)
        run = _with_operands(
            layout.run, lambda n, _: where(known != 0, known, getattr(layout.run, n))
        )
        lane = _with_operands(
            layout.lane, lambda n, moves: where(moves, 0, getattr(layout.lane, n))
        )
        self.layout = layout._replace(run=run, lane=lane)
        self.rows, self.packets = pair_switches.rows, pair_switches.packets
        self.tile_rows, self.tile_columns = pair_switches.tile_rows, pair_switches.tile_columns
        self.last_row, self.last_column = (
            minimum(last, FAR).astype(I32)
            for last in (
                self.pairs.rows - 1 - origin.band,
                self.pairs.columns - width - origin.across,
            )
        )
        self.length = minimum(layout.block, layout.run_length - origin.along)
        self.identity = states.identity(reducer, arguments, width)

    def place(self, tile: Packet, row: Any, packet: Any) -> tuple[Packet, Packet]:
        """Return the row and the first column, within the task, of a packet in that tile."""
        tile_row = tile // self.tile_columns
        tile_column = tile - tile_row * self.tile_columns
        together = tile_row * self.rows + row, (tile_column * self.packets + packet) * self.width
        apart = tile_row + self.tile_rows * row, tile_column + self.tile_columns * packet
        return together if self.width > 1 else apart

    def is_inside(self, row: Packet, column: Packet) -> Packet:
        return (row <= self.last_row) & (column < self.last_column + self.width)

    def down(self, start: Position, row: Packet) -> Position:
        """Past the edge, a row repeats the last one."""
        row = where(pair_switches.has_edges != 0, minimum(row, self.last_row), row)
        return moved(start, self.pairs.row_stride, row.astype(I64))

    def across(self, start: Position, column: Packet) -> Position:
        """Past the edge, a packet moves back to fit."""
        column = where(pair_switches.has_edges != 0, minimum(column, self.last_column), column)
        return moved(start, self.layout.lane, column.astype(I64))

    def positions(self, tile: Packet, along: Packet, packets: int) -> list[Position]:
        """Return those of the cells. The driver must see which addresses are one and the same."""
        start = moved(self.origin, self.layout.run, along)
        rows = [self.down(start, self.place(tile, n, 0)[0]) for n in range(MAX_PAIR_ROWS)]
        columns = [self.across(start, self.place(tile, 0, n)[1]) for n in range(packets)]

        def meeting(row: Position, column: Position) -> Position:
            return _with_operands(
                column, lambda n, moves: where(moves, getattr(row, n), getattr(column, n))
            )

        return [meeting(*cell) for cell in product(rows, columns)]

    def is_wanted(self, tile: Packet) -> Packet:
        (row, column), (_, last) = self.place(tile, 0, 0), self.place(tile, 0, self.packets - 1)
        is_below = (last + self.width - row).astype(I64) <= self.origin.band - self.origin.across
        return self.is_inside(row, column) & ~((pair_switches.is_triangle != 0) & is_below)


def _in_cell(row: int, packet: int, change: Any, state: Any = None) -> Any:
    return when((pair_switches.rows > row) & (pair_switches.packets > packet), change, state)


def pairs_kernel(reducer: TileReducer, width: int, turns: PairTurns) -> Any:
    others = other_operands(reducer)
    cells = list(product(range(MAX_PAIR_ROWS), range(turns.packets)))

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
        def entries_at(at: Position, offset: int, count: int) -> list[tuple]:
            start = moved(at, task.layout.run, constant(offset, I64))
            inside = [constant(True, BOOL)] * count
            return entries_of(
                run_tile(reducer, task.arguments, task.layout, start, width, inside), others
            )

        def turn(count: int, along: Packet, tiles: list) -> list:
            def update(at: Position, state: Any) -> Any:
                offsets = range(0, count, size := min(count, PANEL_PACKET))
                entries = [entry for offset in offsets for entry in entries_at(at, offset, size)]
                return updated(task.arguments.parameters, state, entries)

            placed = zip(cells, task.positions(tile, along, turns.packets), tiles, strict=True)
            return [
                _in_cell(*cell, partial(update, at, state), state) for cell, at, state in placed
            ]

        tiles, length = [task.identity] * len(cells), last - first
        for depth in turns.depths:
            rest = last - (length & (depth - 1))
            take = partial(over, first, rest, depth, partial(turn, depth), tiles)
            is_deepest = depth == turns.depths[0]
            tiles = take() if is_deepest else when(pair_switches.has_tail != 0, take, tiles)
            first = rest
        return tiles

    def finish(task: PairTask, tile: Packet, row: Any, packet: Any, state: Any) -> None:
        (row, column), layout = task.place(tile, row, packet), task.layout
        lanes = (layout.lane.out, constant(width - 1, I64)) if width > 1 else None
        slot = (
            task.down(task.origin, row).out + task.across(task.origin, column).out - task.origin.out
        )
        where_to = layout.reduced_count, slot, lanes
        when(
            task.is_inside(row, column),
            partial(states.finish, reducer, state, task.arguments, *where_to),
        )

    def take_step(task: PairTask, scratch: Local, first: Packet, tile: Packet) -> None:
        tiles, zero = task.tile_rows * task.tile_columns, constant(0, I32)
        plane = (tiles * task.rows * task.packets * width).astype(I64)
        last = first + task.pairs.step
        found = accumulated(task, tile, first, minimum(last, task.length))

        def slot(row: Any, packet: Any) -> Packet:
            return (((row * task.packets + packet) * tiles + tile) * width).astype(I64)

        def kept(row: Any, packet: Any) -> Any:
            return states.load_local(task.identity, scratch, plane, slot(row, packet))

        def keep(row: int, packet: int, state: Any) -> None:
            whole = when(
                first > 0,
                lambda: merged(task.arguments.parameters, kept(row, packet), state),
                state,
            )
            states.store_local(whole, scratch, plane, slot(row, packet))

        def finish_row(row: Packet) -> None:
            over(zero, task.packets, 1, lambda n: finish(task, tile, row, n, kept(row, n)))

        def each_cell(visit: Callable[[int, int, Any], None]) -> None:
            for cell, state in zip(cells, found, strict=True):
                _in_cell(*cell, partial(visit, *cell, state))

        def through_local_memory() -> None:
            each_cell(keep)
            when(last >= task.length, partial(over, zero, task.rows, 1, finish_row))

        if width > 1:  # A CPU has too few registers to gain from sparing that.
            return through_local_memory()
        at_once = partial(each_cell, partial(finish, task, tile))
        return when(pair_switches.has_steps != 0, through_local_memory, at_once)

    @packet_func
    def take(
        arguments: Arguments, layout: Layout, origin: Position, member: Packet, scratch: Local
    ) -> None:
        task = PairTask(reducer, width, arguments, layout, origin)

        def step(first: Packet) -> None:
            def of_tile(tile: Packet) -> None:
                when(task.is_wanted(tile), partial(take_step, task, scratch, first, tile))

            tiles = task.tile_rows * task.tile_columns
            over(member.astype(I32), tiles, team_size().astype(I32), of_tile)

        over(constant(0, I64), maximum(task.length, 1), task.pairs.step, step)

    @dpex.kernel
    def pairs(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first, last = tasks_of(layout, group_of(item, arguments))
        for task in range(first, last):
            origin = locate_task(arguments, layout, task)
            take(arguments, layout, origin, item.get_local_id(0), scratch)

    return pairs
