"""Scans and moving windows: reductions that give a result at every place.

A result merges what lies before a block with the block's own values so far.

For a scan the block is a chunk of the axis, and what lies before is its carry. An earlier launch of
this kernel has found each chunk's state in just the same way, so results meet exactly at the seams.

For a window the block has the window's length, and what lies before is a suffix of the last block
(van Herk; Gil and Werman). Nothing is ever taken away. If a block is longer than the stage, its
suffixes are found twice: first only those at which a stage ends, which are the checkpoints.
"""

from functools import partial
from typing import Any, NamedTuple

import numba_dpex as dpex

from ..abi import Arguments, Layout, Position, Running
from ..dpex.bridge import packet_func
from ..dpex.control import shared, switches, trace
from ..dpex.memory import Local
from ..numerics import float_bits, from_bits
from ..packets.flow import over, when
from ..packets.packet import F32, I32, I64, Packet, constant, each, leaves, minimum, where
from ..reducers.base import Reducer, Tile, is_unsigned
from . import states
from .geometry import (
    details_of,
    group_of,
    locate_task,
    moved,
    read_layout,
    record_at,
    smaller,
    tasks_of,
)
from .stage import Stage, Stretch

MAX_COUNT = 1 << 30
RUNNING, NEAR_CARRY, FAR_CARRY = range(3)  # the states of a strip's sequences


class Counted(NamedTuple):
    state: Any
    size: Packet


class Counting:
    """A reducer whose states also say how many values count."""

    def __init__(self, reducer: Reducer) -> None:
        self.reducer = reducer

        @shared
        def appended(number: Packet, a: Counted, b: Counted) -> Counted:
            return Counted(
                reducer.given(number).appended(a.state, b.state),
                minimum(a.size + b.size, MAX_COUNT),
            )

        self.appended = appended

    def identity(self, arguments: Arguments, width: int) -> Counted:
        return Counted(
            states.identity(self.reducer, arguments, width), constant(0, I32).broadcast(width)
        )

    def update(self, arguments: Arguments, so_far: Counted, tile: Tile) -> Counted:
        reducer = states.bound(self.reducer, arguments)
        size = so_far.size + reducer.counted(tile).valid[0].astype(I32)
        return Counted(reducer.update(so_far.state, tile), size)

    def results(self, at: Stretch, whole: Counted) -> list:
        def filled(result: Any) -> Any:
            first, *others = leaves(result)
            if first.dtype.kind == "f":
                fill = at.running.single_fill if first.dtype == F32 else at.running.double_fill
                parts = iter([from_bits(fill, first.dtype), *[0] * len(others)])
                return each(lambda part: where(is_enough, part, next(parts)), result)
            number = result.astype(I64)
            cases = partial(float_bits, number, is_unsigned(), switches().as_floats)
            return where(
                is_enough, when(switches().as_floats != 0, cases, number), at.running.integer_fill
            )

        is_enough = (switches().fills == 0) | (whole.size >= at.running.min_count.astype(I32))
        return list(
            map(
                filled,
                states.results(self.reducer, whole.state, at.arguments, whole.size.astype(I64)),
            )
        )


def _is_windowed() -> Packet:
    return switches().windowed != 0


class Turn(NamedTuple):
    """Which stage of a block a stretch is, and where its crew's states are kept."""

    stage: Packet
    sequence: Packet  # the crew's first, in its strip
    checkpoints: Packet  # the address of the work-group's


def running_kernel(reducer: Reducer, width: int) -> Any:
    stage, counting = Stage(reducer, width), Counting(reducer)

    def shelf(
        at: Stretch, like: Counted, row: int, sequence: Packet
    ) -> tuple[Local, Packet, Packet]:
        start = at.local + at.running.states_at + row * at.layout.strip * states.size_of(like)
        return Local.at(start), at.layout.strip, sequence

    def suffix(at: Stretch, like: Counted, place: Packet) -> tuple[Local, Packet, Packet]:
        start = at.local + at.running.suffixes_at + place * stage.crew() * states.size_of(like)
        return Local.at(start), stage.crew(), at.member

    def checkpoint(at: Stretch, like: Counted, turn: Turn, number: Packet) -> tuple:
        start = turn.checkpoints + number * at.layout.strip * states.size_of(like)
        return start, at.layout.strip, turn.sequence + at.member

    def over_blocks(at: Stretch, visit: Any) -> None:
        """`visit(first place, end)` for each part of the stretch that lies in one block."""
        size = where(_is_windowed(), at.running.window, at.length)
        over(
            constant(0, I64),
            at.length,
            size,
            lambda first: visit(first, minimum(first + size, at.length)),
        )

    @packet_func
    def find_suffixes(at: Stretch, turn: Turn) -> None:
        identity, is_last = (
            counting.identity(at.arguments, width),
            turn.stage == at.running.stages - 1,
        )

        def block(first: Packet, end: Packet) -> None:
            def step(number: Packet, later: Counted) -> Counted:
                own = counting.update(at.arguments, later, stage.tile(at, end - 1 - number))
                states.store_local(own, *suffix(at, own, end - 1 - number))
                return own

            # A block's last window has nothing from the block before.
            states.store_local(identity, *suffix(at, identity, end - 1))
            later = when(
                is_last,
                lambda: identity,
                lambda: states.load_global(identity, *checkpoint(at, identity, turn, turn.stage)),
            )
            own = over(is_last.astype(I64), end - first, 1, step, later)
            when(
                turn.stage > 0,
                lambda: states.store_global(own, *checkpoint(at, own, turn, turn.stage - 1)),
            )

        over_blocks(at, block)

    @packet_func
    def run_on(at: Stretch, turn: Turn) -> None:
        identity, levels = counting.identity(at.arguments, width), switches().carries

        def kept(row: int, is_kept: Packet) -> Counted:
            own = shelf(at, identity, row, turn.sequence + at.member)
            return when(is_kept, lambda: states.load_local(identity, *own), identity)

        def give(place: Packet, own: Counted) -> None:
            before = when(
                _is_windowed(), lambda: states.load_local(own, *suffix(at, own, place)), near
            )
            for state, is_there in ((before, _is_windowed() | (levels > 0)), (far, levels > 1)):
                own = when(
                    is_there, partial(counting.appended, at.arguments.number, state, own), own
                )
            stage.put(at, place, counting.results(at, own))

        def step(place: Packet, so_far: Counted) -> Counted:
            own = counting.update(at.arguments, so_far, stage.tile(at, place))
            when(switches().writes_states == 0, partial(give, place, own))
            return own

        def block(first: Packet, end: Packet) -> None:
            own = over(first, end, 1, step, kept(RUNNING, ~_is_windowed() | (turn.stage > 0)))
            place = shelf(at, own, RUNNING, turn.sequence + at.member)
            when(switches().windowed != 1, partial(states.store_local, own, *place))

        near, far = kept(NEAR_CARRY, levels > 0), kept(FAR_CARRY, levels > 1)
        over_blocks(at, block)

    @packet_func
    def deliver(at: Stretch) -> None:
        like = trace(counting.results, (at, counting.identity(at.arguments, width)))
        when(switches().writes_states == 0, partial(stage.deliver, at, like))

    def over_sequences(at: Stretch, visit: Any) -> None:
        """`visit(an identity, a number in the strip, its chunk's place among states)`"""
        identity, layout = counting.identity(at.arguments, 1), at.layout
        last, step = (
            minimum(layout.strip, layout.lane_length - at.origin.across),
            switches().team.astype(I64),
        )
        over(
            at.member,
            last,
            step,
            lambda n: visit(identity, n, at.origin.state + n * layout.lane.state),
        )

    @packet_func
    def begin(at: Stretch) -> None:
        arguments, running = at.arguments, at.running

        def sequence(identity: Counted, number: Packet, slot: Packet) -> None:
            def take(row: int, *place: Packet) -> None:
                states.store_local(
                    states.load_global(identity, *place), *shelf(at, identity, row, number)
                )

            chunk = slot // running.columns
            far_slot = slot - (chunk - chunk // running.fan) * running.columns
            states.store_local(identity, *shelf(at, identity, RUNNING, number))
            when(
                switches().carries > 0,
                partial(take, NEAR_CARRY, arguments.partials, arguments.partials_plane, slot),
            )
            when(
                switches().carries > 1,
                partial(take, FAR_CARRY, arguments.totals, running.far_plane, far_slot),
            )

        when(~_is_windowed(), partial(over_sequences, at, sequence))

    @packet_func
    def end(at: Stretch) -> None:
        def sequence(identity: Counted, number: Packet, slot: Packet) -> None:
            own = states.load_local(identity, *shelf(at, identity, RUNNING, number))
            states.store_global(own, at.arguments.states, at.arguments.states_plane, slot)

        when(switches().writes_states != 0, partial(over_sequences, at, sequence))

    @packet_func
    def task_of(
        arguments: Arguments, layout: Layout, origin: Position, member: Packet, local: Local
    ) -> Stretch:
        running = record_at(Running, details_of(arguments, layout))
        running = running._replace(stages=where(switches().windowed > 1, running.stages, 1))
        return Stretch(
            arguments,
            layout,
            running,
            origin,
            origin.along,
            constant(0, I64),
            member,
            local.address,
        )

    @packet_func
    def stretch_of(task: Stretch, turn: Turn, first: Packet) -> Stretch:
        """In the indices of its results."""
        running, origin = task.running, moved(task.origin, task.layout.lane, turn.sequence)
        skipped = turn.stage * running.stage_length
        length = minimum(running.stage_length, running.period - skipped)
        return task._replace(
            origin=origin,
            first=first + skipped + turn.sequence * task.layout.lane.along,
            length=length,
        )

    @packet_func
    def read_for(at: Stretch, is_head: Packet) -> Stretch:
        """The values at the ends of its windows, or those at their starts."""
        first = at.first + at.running.lead - where(is_head, 0, at.running.window - 1)
        return at._replace(
            first=first,
            length=where(is_head, minimum(at.length, at.running.outputs - at.first), at.length),
        )

    fetch, crew = packet_func(stage.fetch), packet_func(stage.crew)
    first_side = packet_func(lambda: (~_is_windowed()).astype(I64))
    shortened = packet_func(lambda at, head: at._replace(length=head.length))

    @dpex.device_func
    def take_turn(at: Stretch, turn: Turn, gives_results: bool) -> None:
        for side in range(
            first_side(), 2 if gives_results and at.first < at.running.outputs else 1
        ):
            values = read_for(at, side == 1)
            fetch(values)
            if side == 0:
                find_suffixes(values, turn)
            else:
                run_on(values, turn)
                deliver(shortened(at, values))

    @dpex.kernel
    def running(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout, group = read_layout(arguments.table), group_of(item, arguments)
        first_task, last_task = tasks_of(layout, group)
        for number in range(first_task, last_task):
            origin = locate_task(arguments, layout, number)
            task = task_of(arguments, layout, origin, item.get_local_id(0), scratch)
            own, sequences = task.running, smaller(layout.strip, layout.lane_length - origin.across)
            # Each submission uses the same memory again.
            checkpoints = arguments.counts + (group - arguments.first_group) * own.checkpoint_bytes
            begin(task)
            first = origin.along
            while first < smaller(origin.along + layout.block, own.outputs):
                for count in range(1 - own.stages, own.stages):
                    sequence = 0
                    while sequence < sequences:
                        turn = Turn(abs(count), sequence, checkpoints)  # type: ignore[arg-type]
                        take_turn(stretch_of(task, turn, first), turn, count >= 0)
                        sequence += crew()
                first += own.period
            end(task)

    return running
