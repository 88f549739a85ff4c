"""Eigen's panel of work-items: a team for each task, merged by a tree in the local accessor."""

from collections.abc import Callable
from typing import Any

import numba_dpex as dpex
from numba_dpex import kernel_api as kapi

from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..packets.flow import when
from ..packets.packet import I32, I64, Packet, constant, where
from ..reducers.base import TileReducer
from ..switches import task_switches
from . import states
from .geometry import group_of, locate_task, read_layout, tasks_of, team
from .spans import enter_span, is_in_use

load_state = packet_func(states.load_local)
store_state = packet_func(states.store_local)


@packet_func
def seat(layout: Layout, item_id: Packet, items: Packet) -> tuple[Packet, Packet, Packet]:
    """Return (number of teams, this work-item's team, its place in that team).

    Neighbouring work-items are seated so that they read neighbouring values.
    """
    item_id, size = item_id.astype(I32), task_switches.team
    teams, adjacent = items.astype(I32) // size, layout.team_is_adjacent != 0
    fast_extent = where(adjacent, size, teams)
    slow = item_id // fast_extent
    fast = item_id - slow * fast_extent
    member = where(size > 1, where(adjacent, fast, slow), constant(0, I32))
    return teams.astype(I64), where(adjacent, slow, fast).astype(I64), member.astype(I64)


def team_kernel(
    reducer: TileReducer,
    reduce_share: Any,
    conclude: Any = None,
    has_states: Callable[[], Any] = lambda: True,
) -> Any:
    """Make a kernel of teams. Both functions take (state, arguments, layout, origin, member).

    `reduce_share` does one member's part of a task. Every member then calls `conclude` with the
    team's state; by default the first one writes it, or its results. `has_states` is packet code
    that says whether there is anything to merge.
    """
    identity = packet_func(lambda arguments: states.identity(reducer, arguments, 1))
    merge = packet_func(lambda arguments, a, b: states.bound(reducer, arguments).merge(a, b))

    @packet_func
    def finish(
        state: Any, arguments: Arguments, layout: Layout, origin: Position, member: Packet
    ) -> None:
        when(
            member == 0,
            lambda: states.finish(reducer, state, arguments, layout.reduced_count, origin.out),
        )

    is_shared, conclude = conclude is not None, conclude or finish
    has_tree = packet_func(lambda: (task_switches.team > 1) & has_states())

    @dpex.kernel
    def panel(item: Any, scratch: Any, arguments: Arguments) -> None:
        group, table = item.get_group(), read_layout(arguments.table)
        teams, own_team, member = seat(table, item.get_local_id(0), item.get_local_range(0))
        # One slot of padding keeps the teams on different banks.
        plane, slot = teams * (team() + 1), own_team * (team() + 1) + member
        first, last = tasks_of(table, group_of(item, arguments))
        while first < last:
            busy = first + own_team < last
            task = first + own_team if busy else first
            layout, origin = enter_span(arguments, table, locate_task(arguments, table, task))
            busy, state = busy and is_in_use(layout), identity(arguments)
            if busy:
                state = reduce_share(state, arguments, layout, origin, member)
            if has_tree():
                # States cross a barrier only in local memory: Intel's CPU runtime has
                # miscompiled private doubles that are updated on both sides of one.
                store_state(state, scratch, plane, slot)
                half = team() >> 1
                while half > 0:
                    kapi.group_barrier(group, kapi.MemoryScope.WORK_GROUP)
                    if member < half:
                        held = load_state(state, scratch, plane, slot)
                        other = load_state(state, scratch, plane, slot + half)
                        store_state(merge(arguments, held, other), scratch, plane, slot)
                    half >>= 1
                kapi.group_barrier(group, kapi.MemoryScope.WORK_GROUP)
                state = load_state(state, scratch, plane, slot - member if is_shared else slot)
                if is_shared:
                    kapi.group_barrier(group, kapi.MemoryScope.WORK_GROUP)
            if busy:
                conclude(state, arguments, layout, origin, member)
            first += teams

    return panel
