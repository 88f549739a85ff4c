"""The traversal of order statistics, in which an agent goes through a slice.

On the CPU an agent is a packet, whose lanes lie along one slice or across several. On a GPU it is a
team of work-items. Either way the tiles are those of the reductions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba_dpex as dpex
import numpy as np

from ..abi.axes import TILE_DEPTH
from ..abi.loads import Access
from ..abi.order import BOARD_BYTES, Ranking
from ..abi.tasks import Arguments, Layout, Position
from ..catalog import ReducerSpec
from ..dpex.bridge import packet_func
from ..dpex.memory import Local, barrier
from ..packets.flow import over, when
from ..packets.packet import (
    I64,
    Packet,
    across,
    constant,
    each,
    flatten,
    lane_numbers,
    minimum,
    where,
)
from ..reducers.base import Tile, TileReducer, result_size, wanted
from ..switches import load_switches, order_switches, task_switches
from ..traversals.geometry import (
    details_of,
    group_of,
    locate_task,
    moved,
    over_steps,
    read_layout,
    record_at,
    tasks_of,
    team_size,
)
from ..traversals.panel import share_reducer
from ..traversals.runs import block_reducer
from ..traversals.spans import enter_span
from ..traversals.states import write_result
from ..traversals.teams import seat
from ..traversals.tiles import Cut, packet_tile


class Task(NamedTuple):
    arguments: Arguments
    layout: Layout
    origin: Position
    ranking: Ranking
    entries: Packet  # the address of what follows `ranking` in the table
    fresh: Packet  # the first lane that does not overlap another task
    member: Packet
    team: Packet  # the team's number in the work-group
    item: Packet
    items: Packet
    is_busy: Packet  # An idle team still meets the others at their barriers.
    board: Packet  # the address of local memory

    @property
    def local(self) -> Packet:
        return self.board + where(task_switches.team > 1, BOARD_BYTES * self.items, 0)


class Visitor(TileReducer):
    """A visitor is given tiles as a reducer is, but it keeps what it gathers in memory."""

    def __init__(self, agent: "Agent", visit: Callable[[Any, Tile], Any]) -> None:
        super().__init__(agent.element)
        self.other_element, self.visit = agent.floating, visit

    def update(self, state: Any, tile: Tile) -> Any:
        return self.visit(state, tile)

    def _unused(self, *_: Any) -> Any:
        raise TypeError("a visitor has no states to merge")

    identity = merge = finalize = _unused  # type: ignore[assignment]


def is_across() -> Packet:
    return order_switches.across != 0


class Agent:
    def __init__(self, spec: ReducerSpec, *, is_stream: bool) -> None:
        self.spec, self.width = spec, spec.width if is_stream else 1
        self.element, self.floating = np.dtype(spec.fields[0][1]), spec.number_type
        self.key_type = np.dtype(f"i{self.element.itemsize}")

    def _tile(self, visitor: Visitor, cut: Cut) -> Tile:
        width, layout = self.width, cut.layout._replace(joined_rows=self._joined_rows())
        is_short = (
            ~is_across()
            & (task_switches.spans != 0)
            & (load_switches.x_access != Access.CONTIGUOUS)
        )
        last_lane = where(is_short, minimum(layout.run_length, width), width) - 1
        lane_row = where(is_across(), 0, lane_numbers(width))
        return packet_tile(visitor, width, cut._replace(layout=layout), lane_row, last_lane)

    def _joined_rows(self) -> Packet:
        return where(is_across(), constant(1, I64), self.width)

    def walk(self, visit: Callable[[Any, Tile], Any]) -> Any:
        """Make a device function that does `state = visit(state, tile)` for each tile of a task."""
        visitor = Visitor(self, visit)
        steps = share_reducer(visitor, self.spec.panel_depth)
        if self.width > 1:
            tiles = (
                (lambda cut: self._tile(visitor, cut)),
                (lambda _: TILE_DEPTH * self._joined_rows()),
            )
            steps = over_steps(block_reducer(visitor, *tiles))

        @dpex.device_func
        def walk(state: Any, task: Task) -> Any:
            return steps(state, task.arguments, task.layout, task.origin, task.member)

        return walk

    def wide(self, tree: Any) -> Any:
        return each(lambda packet: packet.broadcast(self.width), tree)

    def slots(self, task: Task) -> list[Packet]:
        """Return the number of each lane's slice."""
        stride = where(is_across(), task.layout.lane.out, 0)
        return [task.origin.out + stride * lane for lane in range(self.width)]

    def agreed(self, task: Task, combine: Callable[[Any, Any], Any], found: Any) -> Any:
        """Combine what all the lanes or members of a slice have found, and give it to each."""
        if self.width > 1:
            return when(is_across(), lambda: found, lambda: self.wide(across(combine, found)))
        board, first = Local.at(task.board), task.team * team_size()

        def cell(place: Packet, use: Callable[[Packet, Packet], Any]) -> Any:
            planes = iter(range(len(flatten(found))))
            return each(
                lambda p: use((next(planes) * task.items + place) * p.dtype.itemsize, p), found
            )

        def read(member: Packet) -> Any:
            # Teams start at different members, and so on different banks.
            place = first + ((member + task.team) & (team_size() - 1))
            return cell(place, lambda at, like: board.load(at, like.dtype, 1))

        def confer() -> Any:
            barrier()
            cell(first + task.member, board.store)
            barrier()
            start = read(constant(0, I64))
            return over(
                constant(1, I64), team_size(), 1, lambda n, so_far: combine(so_far, read(n)), start
            )

        return when(task_switches.team > 1, confer, found)

    def write(self, task: Task, place: int, number: Packet, value: Packet) -> None:
        """Write one of a slice's results, which lie next to each other."""
        pitch, lanes = task.ranking.each, None
        if self.width > 1:
            last = constant(self.width - 1, I64)
            lanes = where(is_across(), (task.layout.lane.out * pitch, last), 0)
        address, slot = task.arguments.results[place], task.origin.out * pitch + number
        writes = wanted(place) & task.is_busy & (task.member == 0)
        when(
            writes, lambda: write_result(result_size(place), address, slot, self.wide(value), lanes)
        )

    def kernel(self, serve: Any) -> Any:
        """Make a kernel that calls the device function `serve` with each `Task`."""

        @packet_func
        def task_of(
            arguments: Arguments, layout: Layout, origin: Position, scratch: Local, *seating: Packet
        ) -> Task:
            # The last packet overlaps the one before.
            back = where(
                is_across(), minimum(layout.lane_length - self.width - origin.across, 0), 0
            )
            ranking = record_at(Ranking, details := details_of(arguments, layout))
            place = moved(origin, layout.lane, back), ranking, details + 8 * len(ranking), -back
            return Task(arguments, layout, *place, *seating, scratch.address)  # type: ignore[call-arg]

        @dpex.kernel
        def agents(item: Any, scratch: Any, arguments: Arguments) -> None:
            table, item_id, items = (
                read_layout(arguments.table),
                item.get_local_id(0),
                item.get_local_range(0),
            )
            teams, team, member = seat(table, item_id, items)
            first, last = tasks_of(table, group_of(item, arguments))
            while first < last:
                busy = first + team < last
                task = first + team if busy else first
                layout, origin = enter_span(arguments, table, locate_task(arguments, table, task))
                serve(
                    task_of(arguments, layout, origin, scratch, member, team, item_id, items, busy)
                )
                first += teams

        return agents
