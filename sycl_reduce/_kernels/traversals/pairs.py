"""A reduction whose operands are broadcast along different kept axes, tiled as a matrix product.

A work-item holds the states of a small tile of results in registers. An operand that does not move
along the tile's rows, or its columns, is read from the same address for each of them, and the
driver makes one load of those. If a task has several steps, the states of each join those in local
memory.
"""

import operator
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

Cell = tuple[Any, Any]  # a row of a work-item's tile, and a packet of that row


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

    def positions(self, tile: Packet, along: Packet, cells: list[Cell]) -> list[Position]:
        """Return those of the cells. The driver must see which addresses are one and the same."""
        start = moved(self.origin, self.layout.run, along)

        def position(cell: Cell) -> Position:
            row, column = self.place(tile, *cell)
            down, across = self.down(start, row), self.across(start, column)
            return _with_operands(
                across, lambda n, moves: where(moves, getattr(down, n), getattr(across, n))
            )

        return list(map(position, cells))

    def is_wanted(self, tile: Packet) -> Packet:
        (row, column), (_, last) = self.place(tile, 0, 0), self.place(tile, 0, self.packets - 1)
        is_below = (last + self.width - row).astype(I64) <= self.origin.band - self.origin.across
        return self.is_inside(row, column) & ~((pair_switches.is_triangle != 0) & is_below)


def _in_cell(row: Any, packet: Any, change: Any, otherwise: Any = None) -> Any:
    return when((pair_switches.rows > row) & (pair_switches.packets > packet), change, otherwise)


def _over_cells(visit: Callable[[Packet, Packet], None]) -> None:
    """Visit the cells in a loop, which keeps the code short."""
    zero, rows, packets = constant(0, I32), pair_switches.rows, pair_switches.packets
    over(zero, rows, 1, lambda row: over(zero, packets, 1, partial(visit, row)))


class PairTiles:
    """The work on one tile. A GPU first tries the reducer's hurried form.

    There a branch in each cell would keep the cells' arithmetic from overlapping.
    """

    def __init__(self, reducer: TileReducer, width: int, turns: PairTurns) -> None:
        self.reducer, self.width, self.depths = reducer, width, turns.depths
        self.others, self.hurries = other_operands(reducer), reducer.can_hurry and width == 1
        self.cells = list(product(range(MAX_PAIR_ROWS), range(turns.packets)))

        @shared
        def updated(parameters: tuple, hurries: bool, state: Any, entries: list[tuple]) -> tuple:
            """Return the state, and whether it is right if that is in doubt."""
            values, valid, *operands = map(list, zip(*entries, strict=True))
            named = dict(zip(self.others, operands, strict=True))
            tile = replace(Tile.of(*values, valid=valid), operand=named.get)
            bound = reducer.given(*parameters)
            found = bound.hurried(state, tile) if hurries else (bound.update(state, tile), ())
            return each(lambda field: field.broadcast(width), found)

        @shared
        def merged(parameters: tuple, a: Any, b: Any) -> Any:
            return reducer.given(*parameters).merge(a, b)

        self.updated, self.merged = updated, merged

    def _entries(self, task: PairTask, at: Position, count: int) -> list[tuple]:
        entries, size = [], min(count, PANEL_PACKET)
        for offset in range(0, count, size):
            start = moved(at, task.layout.run, constant(offset, I64))
            inside = [constant(True, BOOL)] * size
            tile = run_tile(self.reducer, task.arguments, task.layout, start, self.width, inside)
            entries += entries_of(tile, self.others)
        return entries

    def _accumulated(
        self, task: PairTask, tile: Packet, first: Packet, cells: list[Cell], hurries: bool
    ) -> tuple[list, Any]:
        """Return the cells' states over a step, and whether all are right if that is in doubt."""

        def update(count: int, at: Position, state: Any, are_right: Any) -> tuple:
            entries = self._entries(task, at, count)
            state, is_right = self.updated(task.arguments.parameters, hurries, state, entries)
            return state, each(operator.and_, are_right, is_right)

        def turn(count: int, along: Packet, carried: tuple) -> tuple:
            (before, are_right), after = carried, []
            places = task.positions(tile, along, cells)
            for cell, at, state in zip(cells, places, before, strict=True):
                change = partial(update, count, at, state, are_right)
                state, are_right = _in_cell(*cell, change, (state, are_right))
                after.append(state)
            return after, are_right

        found = [task.identity] * len(cells), constant(True, BOOL) if hurries else ()
        last = minimum(first + task.pairs.step, task.length)
        length = last - first
        for depth in self.depths:
            rest = last - (length & (depth - 1))
            take = partial(over, first, rest, depth, partial(turn, depth), found)
            is_deepest = depth == self.depths[0]
            found = take() if is_deepest else when(pair_switches.has_tail != 0, take, found)
            first = rest
        return found

    def _finish(self, task: PairTask, tile: Packet, row: Any, packet: Any, state: Any) -> None:
        (row, column), layout = task.place(tile, row, packet), task.layout
        lanes = (layout.lane.out, constant(self.width - 1, I64)) if self.width > 1 else None
        slot = (
            task.down(task.origin, row).out + task.across(task.origin, column).out - task.origin.out
        )
        where_to = layout.reduced_count, slot, lanes
        when(
            task.is_inside(row, column),
            partial(states.finish, self.reducer, state, task.arguments, *where_to),
        )

    def _each_state(self, task: PairTask, tile: Packet, first: Packet, use: Callable) -> None:
        """Call `use(row, packet, state)` with each cell's state over a step."""
        found, are_right = self._accumulated(task, tile, first, self.cells, self.hurries)

        def use_found() -> None:
            for cell, state in zip(self.cells, found, strict=True):
                _in_cell(*cell, partial(use, *cell, state))

        def take_again(*cell: Packet) -> None:
            (state,), _ = self._accumulated(task, tile, first, [cell], hurries=False)
            use(*cell, state)

        if not self.hurries:
            return use_found()
        return when(are_right, use_found, partial(_over_cells, take_again))

    def take_step(self, task: PairTask, scratch: Local, first: Packet, tile: Packet) -> None:
        tiles, finish = task.tile_rows * task.tile_columns, partial(self._finish, task, tile)
        plane = (tiles * task.rows * task.packets * self.width).astype(I64)
        # A CPU has too few registers to gain from sparing the local memory.
        has_steps = (pair_switches.has_steps != 0) | (self.width > 1)

        def slot(row: Any, packet: Any) -> Packet:
            return (((row * task.packets + packet) * tiles + tile) * self.width).astype(I64)

        def kept(row: Any, packet: Any) -> Any:
            return states.load_local(task.identity, scratch, plane, slot(row, packet))

        def keep(row: Any, packet: Any, state: Any) -> None:
            parameters = task.arguments.parameters
            whole = when(
                first > 0, lambda: self.merged(parameters, kept(row, packet), state), state
            )
            states.store_local(whole, scratch, plane, slot(row, packet))

        def keep_or_finish(*found: Any) -> None:
            when(has_steps, partial(keep, *found), partial(finish, *found))

        self._each_state(task, tile, first, keep if self.width > 1 else keep_or_finish)
        is_last = has_steps & (first + task.pairs.step >= task.length)
        when(is_last, partial(_over_cells, lambda row, n: finish(row, n, kept(row, n))))


def pairs_kernel(reducer: TileReducer, width: int, turns: PairTurns) -> Any:
    work = PairTiles(reducer, width, turns)

    @packet_func
    def take(
        arguments: Arguments, layout: Layout, origin: Position, member: Packet, scratch: Local
    ) -> None:
        task = PairTask(reducer, width, arguments, layout, origin)

        def step(first: Packet) -> None:
            def of_tile(tile: Packet) -> None:
                when(task.is_wanted(tile), partial(work.take_step, task, scratch, first, tile))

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
