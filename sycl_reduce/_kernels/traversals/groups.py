"""Rows with unsorted labels, on the CPU.

A task is a run of rows in one column. It owns a table with a state for each label and takes its
rows in order, so there are no atomics and the bits never vary. A second launch merges the tables.
A table is cleared only as far as its labels reach, which for sorted ones is a small part of it.

An update costs nearly as much for one value as for a tile. So where there is room, a value waits
in its group's queue until that holds a whole tile. A tile of rows with one label needs no queue,
and nor does a reducer that steps quickly.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numba_dpex as dpex

from ..abi.tasks import Arguments, Layout, Position
from ..catalog import ReducerSpec
from ..dpex.bridge import packet_func
from ..dpex.memory import prefetch, store
from ..numerics import Complex
from ..packets.flow import over, when
from ..packets.packet import (
    BOOL,
    I32,
    I64,
    Packet,
    any_lane,
    constant,
    each,
    flatten,
    load,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Tile, TileReducer
from ..switches import group_switches
from . import states
from .geometry import (
    advance,
    group_of,
    length_of_block,
    locate_task,
    read_layout,
    record_at,
    smaller,
)
from .labels import has_group, labels_at, report_if_past
from .loads import Places
from .tiles import Cut, panel_tile, single_tile

PREFETCH_ROWS, STREAM_ROWS = 16, 128  # how many rows ahead states and values are prefetched
CLEARED_LABELS = 1 << 10  # The states of this many labels are cleared at a time.


class Reach(NamedTuple):
    """The range of labels that a table has states for, kept in `reaches` at the task's `span`."""

    low: Packet
    high: Packet


class Table:
    """A state for each label. All states come first in memory, then queue lengths, then queues."""

    def __init__(self, reducer: TileReducer, spec: ReducerSpec, arguments: Arguments) -> None:
        self.reducer, self.depth = states.bound(reducer, arguments), spec.panel_depth
        (self.states, plane), self.identity = arguments.tables, self.reducer.identity()
        self.lengths = self.states + plane * spec.record_bytes
        self.queues = self.lengths + 4 * plane
        self.has_queues = group_switches.queues != 0
        self.part = I32 if reducer.real == BOOL else reducer.real
        zero = constant(0, reducer.real)
        self.like = Complex(zero, zero) if reducer.element.kind == "c" else zero

    def update(self, slot: Packet, tile: Tile) -> None:
        state = states.load_record(self.identity, self.states, slot)
        state = self.reducer.update(state, replace(tile, is_unbounded=True))
        states.store_record(state, self.states, slot)

    def _step(self, slot: Packet, tile: Tile) -> None:
        state = states.load_record(self.identity, self.states, slot)
        if (holds := self.reducer.can_step(state, tile)) is None:
            self.update(slot, tile)
            return

        def step() -> None:
            stepped = self.reducer.stepped(state, tile)
            states.store_record(stepped, self.states, slot, unless_in=state)

        when(holds, step, partial(self.update, slot, tile))

    def _addresses(self, slot: Packet, place: Any) -> Any:
        parts, size = len(flatten(self.like)), self.part.itemsize
        first, numbers = (slot * self.depth + place) * parts, iter(range(parts))
        return each(lambda _: self.queues + (first + next(numbers)) * size, self.like)

    def _flush(self, slot: Packet, length: Packet) -> None:
        def read(address: Packet) -> Packet:
            return load(address, self.part).astype(self.reducer.real)

        values = [each(read, self._addresses(slot, place)) for place in range(self.depth)]
        self.update(slot, Tile.of(*values, valid=[length > place for place in range(self.depth)]))

    def clear(self, slot: Packet) -> None:
        states.store_record(self.identity, self.states, slot)
        when(self.has_queues, lambda: store(self.lengths + 4 * slot, constant(0, I32)))

    def add(self, slot: Packet, tile: Tile) -> None:
        def enqueue() -> None:
            length, (value,) = load(self.lengths + 4 * slot, I32), tile.values
            addresses = self._addresses(slot, length.astype(I64))
            each(lambda at, part: store(at, part.astype(self.part)), addresses, value)
            length += tile.valid[0].astype(I32)
            store(self.lengths + 4 * slot, length & (self.depth - 1))
            when(length == self.depth, lambda: self._flush(slot, constant(self.depth, I32)))

        when(self.has_queues, enqueue, partial(self._step, slot, tile))

    def close(self, slot: Packet) -> None:
        when(self.has_queues, lambda: self._flush(slot, load(self.lengths + 4 * slot, I32)))


def _slot(layout: Layout, at: Position, label: Packet) -> Packet:
    return at.out + label * layout.label_pitch


@packet_func
def _fetch_rows(layout: Layout, at: Position) -> None:
    for name, rows in (("x", 0), ("labels", 0), ("labels", 8)):
        prefetch(getattr(at, name) + getattr(layout.run, name) * (STREAM_ROWS + rows))


def groups_kernel(reducer: TileReducer, spec: ReducerSpec) -> Any:
    depth, table = spec.panel_depth, partial(Table, reducer, spec)

    @packet_func
    def widened(
        arguments: Arguments, layout: Layout, at: Position, reach: Reach, rows: Packet
    ) -> Reach:
        """Widen the reach to cover the labels of the next rows, and clear the states it gains."""
        count, zero = layout.label_count, constant(0, I64)

        def with_row(row: Packet, wanted: Reach) -> Reach:
            (label,) = labels_at(at, layout.run, [row])
            wider = Reach(minimum(wanted.low, label), maximum(wanted.high, label + 1))
            return where(has_group(label, count), wider, wanted)

        def clear(label: Packet) -> None:
            table(arguments).clear(_slot(layout, at, label))

        def grown() -> Reach:
            low, high = wanted.low & -CLEARED_LABELS, (wanted.high - 1 | CLEARED_LABELS - 1) + 1
            # A queue's length must never be stale memory, even if the labels change meanwhile.
            whole = where(
                group_switches.queues != 0, Reach(zero, count), Reach(low, minimum(high, count))
            )
            known = where(reach.low < reach.high, reach, Reach(whole.low, whole.low))
            over(whole.low, known.low, 1, clear)
            over(known.high, whole.high, 1, clear)
            return whole

        wanted = over(zero, rows, 1, with_row, reach)
        is_new = (wanted.low < reach.low) | (wanted.high > reach.high)
        return when(is_new | (group_switches.queues != 0), grown, reach)

    @packet_func
    def close(arguments: Arguments, layout: Layout, at: Position, reach: Reach) -> None:
        over(reach.low, reach.high, 1, lambda n: table(arguments).close(_slot(layout, at, n)))
        for word, end in enumerate(reach):
            store(arguments.reaches + 8 * (len(reach) * at.span + word), end)

    @packet_func
    def merge_tables(arguments: Arguments, layout: Layout, origin: Position) -> None:
        """Merge each label's states. The run goes through labels, and `lane` through tables."""
        bound, lane = states.bound(reducer, arguments), layout.lane

        def group(label: Packet) -> None:
            def with_table(number: Packet, so_far: tuple) -> tuple:
                low, high = record_at(Reach, arguments.reaches, origin.span + number * lane.span)
                slot = (
                    origin.state + (label - origin.along) * layout.run.state + number * lane.state
                )

                def taken() -> tuple:
                    found = states.load_record(so_far[0], arguments.tables.address, slot)
                    return when(so_far[1], lambda: bound.merge(so_far[0], found), found), constant(
                        True, BOOL
                    )

                return when((low <= label) & (label < high), taken, so_far)

            nothing = bound.identity(), constant(False, BOOL)
            state, _ = over(constant(0, I64), layout.lane_length, 1, with_table, nothing)
            slot = origin.out + (label - origin.along) * layout.run.out
            states.finish(reducer, state, arguments, constant(0, I64), slot)

        over(origin.along, minimum(origin.along + layout.block, layout.run_length), 1, group)

    @packet_func
    def add_row(arguments: Arguments, layout: Layout, at: Position) -> None:
        def look_ahead() -> None:
            ahead = minimum(layout.run_length - 1 - at.along, PREFETCH_ROWS)
            slot = _slot(layout, at, *labels_at(at, layout.run, [ahead]))
            prefetch(arguments.tables.address + slot * spec.record_bytes)

        def add() -> None:
            tile = single_tile(reducer, arguments, layout, at)
            table(arguments).add(_slot(layout, at, label), tile)

        when(group_switches.prefetches_states != 0, look_ahead)
        (label,) = labels_at(at, layout.run, [constant(0, I64)])
        skip = partial(report_if_past, arguments.bad_label, [label], layout.label_count)
        when(has_group(label, layout.label_count), add, skip)

    @packet_func
    def label_of_run(layout: Layout, at: Position) -> Packet:
        """Return the label that a whole tile of rows shares, or -1.

        The label is loaded only once, so the one that is returned is the one that was checked.
        """
        lanes = depth, layout.run, constant(depth - 1, I64)
        (labels,) = Places(at, layout.run, [constant(0, I64)], *lanes).numbers("labels", I64)
        label = labels.lane(0)
        return where(~any_lane(labels != label) & has_group(label, layout.label_count), label, -1)

    @packet_func
    def add_run(arguments: Arguments, layout: Layout, at: Position, label: Packet) -> None:
        zero = constant(0, I64)
        tile = panel_tile(reducer, depth, Cut(arguments, layout, at, zero, zero))
        table(arguments).update(_slot(layout, at, label), tile)

    no_labels = packet_func(lambda layout: Reach(layout.label_count, constant(0, I64)))
    is_merging = packet_func(lambda: group_switches.merges_tables != 0)

    @dpex.device_func
    def fill_table(arguments: Arguments, layout: Layout, origin: Position) -> None:
        row, left, reach = origin, length_of_block(layout, origin), no_labels(layout)
        while left > 0:
            _fetch_rows(layout, row)
            shared_label = label_of_run(layout, row) if left >= depth else -1
            if reach.high - reach.low < layout.label_count:
                rows = 1 if shared_label >= 0 else smaller(left, depth)
                reach = widened(arguments, layout, row, reach, rows)
            if shared_label >= 0:
                add_run(arguments, layout, row, shared_label)
            else:
                for place in range(smaller(left, depth)):
                    add_row(arguments, layout, advance(row, layout.run, place))
            row, left = advance(row, layout.run, depth), left - depth
        close(arguments, layout, origin, reach)

    @dpex.kernel
    def groups(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        origin = locate_task(arguments, layout, group_of(item, arguments))
        if is_merging():
            merge_tables(arguments, layout, origin)
        else:
            fill_table(arguments, layout, origin)

    return groups
