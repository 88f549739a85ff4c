"""The kernel of the small steps between tallies, in which a work-item takes a task alone."""

from collections.abc import Callable
from typing import Any

import numba_dpex as dpex

from ..abi.order import Ranking
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..packets.packet import Packet
from ..traversals.geometry import (
    details_of,
    group_of,
    locate_task,
    read_layout,
    record_at,
    tasks_of,
)
from ..traversals.spans import enter_span


def lone_task_kernel(visit: Callable[[Arguments, Position, Ranking, Packet], None]) -> Any:
    """Make a kernel that calls `visit` for each task.

    The position's `state` is its slice's place in the scratch memory. The last argument is the
    address of what follows the `Ranking` in the table.
    """

    @packet_func
    def take_task(arguments: Arguments, layout: Layout, at: Position) -> None:
        ranking = record_at(Ranking, details := details_of(arguments, layout))
        visit(arguments, at, ranking, details + 8 * len(ranking))

    @dpex.kernel
    def lone_tasks(item: Any, scratch: Any, arguments: Arguments) -> None:
        table = read_layout(arguments.table)
        first, last = tasks_of(table, group_of(item, arguments))
        for task in range(first + item.get_local_id(0), last, item.get_local_range(0)):
            layout, at = enter_span(arguments, table, locate_task(arguments, table, task))
            take_task(arguments, layout, at)

    return lone_tasks
