"""Rows with unsorted labels, on the CPU.

A task is a run of rows in one column. It owns a table with a state for each label and takes its
rows in order, so there are no atomics and the bits never vary. The second step merges the tables.

An update costs nearly as much for one value as for a tile. So where there is room, a value waits
in its group's queue until that holds a whole tile. A tile of rows with one label needs no queue,
and nor does a reducer that steps quickly.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numba_dpex as dpex

from ..abi import Arguments, Layout, Position
from ..catalog import ReducerSpec
from ..dpex.bridge import packet_func
from ..dpex.control import switches
from ..dpex.memory import prefetch, store
from ..numerics import Complex
from ..packets.flow import when
from ..packets.packet import (
    BOOL,
    I32,
    I64,
    Packet,
    any_lane,
    constant,
    each,
    leaves,
    load,
    minimum,
    where,
)
from ..reducers.base import Reducer, Tile
from . import states
from .geometry import advance, group_of, length_of_block, locate_task, read_layout, smaller
from .labels import has_group, labels_at, report_if_past
from .loads import Places
from .tiles import Cut, panel_tile, single_tile

PREFETCH_ROWS, STREAM_ROWS = 16, 128  # ahead, for a state and for the rows themselves


class Table:
    """All states lie first, then the queues' lengths and values."""

    def __init__(self, reducer: Reducer, spec: ReducerSpec, arguments: Arguments) -> None:
        self.reducer, self.depth = states.bound(reducer, arguments), spec.panel_depth
        self.states, self.identity = arguments.states, self.reducer.identity()
        self.lengths = self.states + arguments.states_plane * spec.record_bytes
        self.queues = self.lengths + 4 * arguments.states_plane
        self.has_queues = switches().queues != 0
        self.part = I32 if reducer.real == BOOL else reducer.real
        zero = constant(0, reducer.real)
        self.like = Complex(zero, zero) if reducer.element.kind == "c" else zero

    def update(self, slot: Packet, tile: Tile) -> None:
        state = states.load_record(self.identity, self.states, slot)
        state = self.reducer.update(state, replace(tile, is_unbounded=True))
        states.store_record(state, self.states, slot)

    def _step(self, slot: Packet, tile: Tile) -> None:
        state = states.load_record(self.identity, self.states, slot)
        if not (step := self.reducer.stepped(state, tile)):
            self.update(slot, tile)
            return
        stepped, holds = step
        keep = partial(states.store_record, stepped, self.states, slot, unless_in=state)
        when(holds, keep, partial(self.update, slot, tile))

    def _addresses(self, slot: Packet, place: Any) -> Any:
        parts, size = len(leaves(self.like)), self.part.itemsize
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


def groups_kernel(reducer: Reducer, spec: ReducerSpec) -> Any:
    depth, table = spec.panel_depth, partial(Table, reducer, spec)
    clear = packet_func(lambda arguments, *place: table(arguments).clear(_slot(*place)))
    close = packet_func(lambda arguments, *place: table(arguments).close(_slot(*place)))

    @packet_func
    def add_row(arguments: Arguments, layout: Layout, at: Position) -> None:
        def look_ahead() -> None:
            ahead = minimum(layout.run_length - 1 - at.along, PREFETCH_ROWS)
            slot = _slot(layout, at, *labels_at(at, layout.run, [ahead]))
            prefetch(arguments.states + slot * spec.record_bytes)

        def add() -> None:
            tile = single_tile(reducer, arguments, layout, at)
            table(arguments).add(_slot(layout, at, label), tile)

        when(switches().prefetch != 0, look_ahead)
        (label,) = labels_at(at, layout.run, [constant(0, I64)])
        skip = partial(report_if_past, arguments, [label], layout.label_count)
        when(has_group(label, layout.label_count), add, skip)

    @packet_func
    def label_of_run(layout: Layout, at: Position) -> Packet:
        """The label that a tile of rows shares, or -1. It must be the very one that is checked."""
        lanes = depth, layout.run, constant(depth - 1, I64)
        (labels,) = Places(at, layout.run, [constant(0, I64)], *lanes).numbers("labels", I64)
        label = labels.lane(0)
        return where(~any_lane(labels != label) & has_group(label, layout.label_count), label, -1)

    @packet_func
    def add_run(arguments: Arguments, layout: Layout, at: Position, label: Packet) -> None:
        zero = constant(0, I64)
        tile = panel_tile(reducer, depth, Cut(arguments, layout, at, zero, zero))
        table(arguments).update(_slot(layout, at, label), tile)

    @dpex.kernel
    def groups(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        row = origin = locate_task(arguments, layout, group_of(item, arguments))
        for label in range(layout.label_count):
            clear(arguments, layout, origin, label)
        left = length_of_block(layout, origin)
        while left > 0:
            _fetch_rows(layout, row)
            shared_label = label_of_run(layout, row) if left >= depth else -1
            if shared_label >= 0:
                add_run(arguments, layout, row, shared_label)
            else:
                for place in range(smaller(left, depth)):
                    add_row(arguments, layout, advance(row, layout.run, place))
            row, left = advance(row, layout.run, depth), left - depth
        for label in range(layout.label_count):
            close(arguments, layout, origin, label)

    return groups
