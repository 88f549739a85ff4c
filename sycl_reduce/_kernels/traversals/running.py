"""The CPU's scans and moving windows: reductions that give a result at every place.

A result merges what lies before a block with the block's own values so far.

For a scan the block is a chunk of the axis, and what lies before is its carry. An earlier launch of
this kernel has found each chunk's state in just the same way, so results meet exactly at the seams.

For a window the block has the window's length, and what lies before is a suffix of the last block
(van Herk; Gil and Werman). Nothing is ever taken away. A window that is longer than the stage has
shorter blocks. All the windows of such a block share a core of whole blocks, whose state earlier
launches have found, and the suffixes start from that.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba_dpex as dpex

from ..abi.loads import Boundary
from ..abi.running import Running, Written
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.control import trace
from ..dpex.memory import Local
from ..packets.flow import over, when
from ..packets.packet import (
    BOOL,
    I64,
    Packet,
    any_lane,
    constant,
    each,
    join,
    maximum,
    minimum,
    where,
)
from ..reducers.base import TileReducer
from ..switches import frame_switches, running_switches
from . import outlets, states
from .counting import Counted, Counting, Form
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

RUNNING, CARRY = range(2)  # Each sequence of a strip keeps these states.


def _is_windowed() -> Packet:
    return running_switches.windowed != 0


def _over_blocks(at: Stretch, visit: Any) -> None:
    """Call `visit(first place, end)` for each part of the stretch that lies in one block."""
    size = where(_is_windowed(), at.running.block, at.length)
    over(constant(0, I64), at.length, size, lambda n: visit(n, minimum(n + size, at.length)))


def _tail_of(at: Stretch) -> Stretch:
    """Return the stretch of values at the starts of this stretch's windows."""
    running = at.running
    first = at.first + running.lead - (running.window - 1)
    return at._replace(first=first, length=at.length - 1 + running.overhang)


def _head_of(at: Stretch) -> Stretch:
    """Return the stretch of values at the ends of this stretch's windows."""
    length = minimum(at.length, at.running.outputs - at.first)
    return at._replace(first=at.first + at.running.lead, length=length)


class Sequences:
    """The steps of a packet, whose lanes each go along a sequence."""

    def __init__(self, reducer: TileReducer, width: int) -> None:
        self.width, self.stage, self.counting = width, Stage(reducer, width), Counting(reducer)

    def _local_slot(self, at: Stretch, like: Counted, row: int, sequence: Packet) -> tuple:
        start = at.local + at.running.states_at + row * at.layout.strip * states.size_of(like)
        return Local.at(start), at.layout.strip, sequence

    def _suffix(self, at: Stretch, like: Counted, place: Packet) -> tuple:
        breadth = constant(self.width, I64)
        start = at.local + at.running.suffixes_at + place * breadth * states.size_of(like)
        return Local.at(start), breadth, constant(0, I64)

    def _core(self, at: Stretch) -> Counted:
        """Load the core of each sequence's block. A sequence past the last takes the last one's."""
        running, lane, like = at.running, at.layout.lane, self.counting.identity(at.arguments, 1)
        block, blocks_apart = at.first // running.block, lane.along // running.block
        last_block = (running.outputs - 1) // running.block

        def of_sequence(number: int) -> Counted:
            sequence = minimum(number, self.stage.sequences(at) - 1)
            own_block = minimum(block + sequence * blocks_apart, last_block)
            slot = at.origin.state + sequence * lane.state + own_block * running.columns
            return states.load_global(like, at.arguments.cores, slot)

        return each(lambda *lanes: join(lanes), *map(of_sequence, range(self.width)))

    def is_before_axis(self, at: Stretch) -> Packet:
        """Whether no sequence has a value at the start of a window."""
        tail = _tail_of(at)
        last = tail.first + (self.width - 1) * at.layout.lane.along + tail.length
        return (frame_switches.boundary == Boundary.NONE) & (last <= 0)

    def _in_suitable_form(
        self, at: Stretch, is_ordinary: Packet, work: Callable[[Form], None]
    ) -> Packet:
        """Work unguarded if the states and all the staged values are ordinary. Say if they were."""
        if not self.counting.has_guards(self.counting.identity(at.arguments, 1)):
            work(lambda state: state)
            return constant(True, BOOL)

        def with_place(place: Packet, so_far: Packet) -> Packet:
            (value,) = self.stage.tile(at, place).filled(0)
            return so_far & self.counting.are_ordinary(at.arguments, value)

        lanes = over(constant(0, I64), at.length, 1, with_place, is_ordinary.broadcast(self.width))
        with_guards = partial(work, lambda state: state)
        when(is_odd := any_lane(~lanes), with_guards, partial(work, self.counting.unguarded))
        return ~is_odd

    def find_suffixes(self, at: Stretch) -> Packet:
        """Return whether they are all ordinary."""
        counting, identity = self.counting, self.counting.identity(at.arguments, self.width)
        core = when(running_switches.has_cores != 0, partial(self._core, at), identity)
        tail, is_empty = _tail_of(at), self.is_before_axis(at)

        def keep(place: Packet, state: Counted) -> None:
            states.store_local(counting.guarded(state), *self._suffix(at, identity, place))

        def block(form: Form, first: Packet, end: Packet) -> None:
            def step(number: Packet, later: Counted) -> Counted:
                place = end - 2 + at.running.overhang - number
                suffix = counting.update(at.arguments, later, self.stage.tile(tail, place))
                keep(minimum(place, end - 1), suffix)
                return suffix

            over(where(is_empty, first, end - 1), end, 1, lambda place: keep(place, core))
            steps = where(is_empty, 0, end - 1 + at.running.overhang - first)
            over(constant(0, I64), steps, 1, step, form(core))

        def work(form: Form) -> None:
            _over_blocks(at, partial(block, form))

        staged = tail._replace(length=where(is_empty, 0, tail.length))
        return self._in_suitable_form(staged, counting.is_ordinary(core), work)

    def run_on(self, at: Stretch, sequence: Packet, has_ordinary_suffixes: Packet) -> None:
        counting, written = self.counting, frame_switches.writes
        identity = counting.identity(at.arguments, self.width)
        has_carries = running_switches.has_carries != 0

        def kept(row: int, is_kept: Packet) -> Counted:
            place = self._local_slot(at, identity, row, sequence)
            return when(is_kept, lambda: states.load_local(identity, *place), identity)

        def work(form: Form) -> None:
            def before(place: Packet) -> Counted:
                suffix = partial(states.load_local, identity, *self._suffix(at, identity, place))
                return form(when(_is_windowed(), suffix, carry))

            def give_results(place: Packet, prefix: Counted) -> None:
                joined = partial(counting.for_result, at.arguments, before(place), prefix)
                whole = when(_is_windowed() | has_carries, joined, prefix)
                results = counting.results(at.arguments, at.running, whole)
                outlets.put_results(self.stage, at, place, results)

            def give_state(place: Packet, prefix: Counted) -> None:
                whole = counting.merge(at.arguments, before(place), prefix)
                outlets.put_state(self.stage, at, place, counting.guarded(whole))

            def step(place: Packet, so_far: Counted) -> Counted:
                self.stage.look_ahead(at, place)
                prefix = counting.update(at.arguments, so_far, self.stage.tile(at, place))
                when(written == Written.RESULTS, partial(give_results, place, prefix))
                when(written == Written.STATES, partial(give_state, place, prefix))
                return prefix

            def block(first: Packet, end: Packet) -> None:
                prefix = counting.guarded(over(first, end, 1, step, form(start)))
                place = self._local_slot(at, prefix, RUNNING, sequence)
                when(~_is_windowed(), partial(states.store_local, prefix, *place))

            _over_blocks(at, block)

        start, carry = kept(RUNNING, ~_is_windowed()), kept(CARRY, has_carries)
        are_ordinary = counting.is_ordinary(start) & counting.is_ordinary(carry)
        self._in_suitable_form(at, are_ordinary & has_ordinary_suffixes, work)

    def deliver(self, at: Stretch) -> None:
        at, written = at._replace(length=_head_of(at).length), frame_switches.writes
        state = self.counting.identity(at.arguments, self.width)
        results = trace(self.counting.results, (at.arguments, at.running, state))
        when(written == Written.RESULTS, partial(outlets.deliver_results, self.stage, at, results))
        when(written == Written.STATES, partial(outlets.deliver_states, self.stage, at, state))

    def _over_strip(self, at: Stretch, visit: Any) -> None:
        """Call `visit` for each sequence of the strip.

        It gets an identity, the sequence's number in the strip, and its chunk's place among the
        states.
        """
        identity, layout = self.counting.identity(at.arguments, 1), at.layout
        last = minimum(layout.strip, layout.lane_length - at.origin.across)

        def sequence(number: Packet) -> None:
            visit(identity, number, at.origin.state + number * layout.lane.state)

        over(constant(0, I64), last, 1, sequence)

    def begin(self, at: Stretch) -> None:
        def sequence(identity: Counted, number: Packet, slot: Packet) -> None:
            def take_carry() -> None:
                carry = states.load_global(identity, at.arguments.carries, slot)
                states.store_local(carry, *self._local_slot(at, identity, CARRY, number))

            states.store_local(identity, *self._local_slot(at, identity, RUNNING, number))
            when(running_switches.has_carries != 0, take_carry)

        when(~_is_windowed(), partial(self._over_strip, at, sequence))

    def end(self, at: Stretch) -> None:
        def sequence(identity: Counted, number: Packet, slot: Packet) -> None:
            total = states.load_local(identity, *self._local_slot(at, identity, RUNNING, number))
            states.store_global(total, at.arguments.states, slot)

        when(frame_switches.writes == Written.TOTALS, partial(self._over_strip, at, sequence))


@packet_func
def _task_of(arguments: Arguments, layout: Layout, origin: Position, local: Local) -> Stretch:
    running = record_at(Running, details_of(arguments, layout))
    has_cores = running_switches.has_cores != 0
    running = running._replace(overhang=where(has_cores, running.overhang, 0))
    place = origin, origin.along, constant(0, I64)
    return Stretch(arguments, layout, running, *place, local.address)


@packet_func
def _stretch_of(task: Stretch, sequence: Packet, first: Packet) -> Stretch:
    """Return the stretch of a task that starts at `first`, which is an index among results."""
    return task._replace(
        origin=moved(task.origin, task.layout.lane, sequence),
        first=first + sequence * task.layout.lane.along,
        length=task.running.stage_length,
    )


def running_kernel(reducer: TileReducer, width: int) -> Any:
    steps = Sequences(reducer, width)
    begin, end, deliver = (
        packet_func(steps.begin),
        packet_func(steps.end),
        packet_func(steps.deliver),
    )
    find_suffixes, run_on = packet_func(steps.find_suffixes), packet_func(steps.run_on)
    head_of = packet_func(_head_of)
    first_side = packet_func(lambda: (~_is_windowed()).astype(I64))

    @packet_func
    def fetch(at: Stretch, is_head: Packet) -> None:
        head, tail = _head_of(at), _tail_of(at)
        first, length = where(is_head, (head.first, head.length), (tail.first, tail.length))
        is_needed = is_head | ~steps.is_before_axis(at)
        steps.stage.fetch(at._replace(first=first, length=where(is_needed, maximum(length, 0), 0)))

    @dpex.device_func
    def take_stretch(at: Stretch, sequence: int) -> None:
        is_ordinary = True
        # One loop serves both sides, so that the kernel holds the long code of a fetch only once.
        for side in range(first_side(), 2 if at.first < at.running.outputs else 0):
            fetch(at, side == 1)
            if side == 0:
                is_ordinary = find_suffixes(at)
            else:
                run_on(head_of(at), sequence, is_ordinary)
                deliver(at)

    @dpex.kernel
    def running(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first_task, last_task = tasks_of(layout, group_of(item, arguments))
        for number in range(first_task, last_task):
            origin = locate_task(arguments, layout, number)
            task = _task_of(arguments, layout, origin, scratch)
            sequences = smaller(layout.strip, layout.lane_length - origin.across)
            begin(task)
            first = origin.along
            while first < smaller(origin.along + layout.block, task.running.outputs):
                sequence = 0
                while sequence < sequences:
                    take_stretch(_stretch_of(task, sequence, first), sequence)
                    sequence += width
                first += task.running.stage_length
            end(task)

    return running
