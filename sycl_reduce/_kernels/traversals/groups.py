"""Rows with unsorted labels.

A task is a run of rows and a range of labels. It owns a table of states for them and takes its
rows in order, so there are no atomics and the bits never vary. The second step merges the tables.

An update costs nearly as much for one value as for a tile. So where there is room, a value waits
in its group's queue until that holds a whole tile.
"""

from dataclasses import replace
from typing import Any

import numba_dpex as dpex

from ..abi import Arguments, Layout, Position
from ..catalog import ReducerSpec
from ..dpex.bridge import packet_func
from ..dpex.control import switches
from ..dpex.memory import prefetch, store
from ..numerics import Complex
from ..packets.flow import when
from ..packets.packet import BOOL, I32, I64, Packet, constant, each, leaves, load, minimum, where
from ..reducers.base import Reducer, Tile
from . import states
from .geometry import (
    advance,
    length_of_block,
    locate_step,
    locate_task,
    read_layout,
    smaller,
)
from .loads import Places
from .tiles import single_tile

PREFETCH_ROWS = 16


def _label(layout: Layout, row: Position, ahead: Packet) -> Packet:
    return Places(row, layout.run, [ahead], 1).numbers("labels", I64)[0]


read_label = packet_func(lambda layout, row: _label(layout, row, constant(0, I64)))


@packet_func
def _columns(layout: Layout) -> Packet:
    """A constant for a single column, so that its loops vanish."""
    return where(switches().one_column != 0, 1, layout.steps)


class Entry:
    """One group's state and queue. All states lie first, then the queues' lengths and values."""

    def __init__(
        self, reducer: Reducer, spec: ReducerSpec, arguments: Arguments, slot: Packet
    ) -> None:
        self.reducer, self.depth = states.bound(reducer, arguments), spec.panel_depth
        self.table, self.slot, self.identity = arguments.states, slot, self.reducer.identity()
        lengths = self.table + arguments.states_plane * spec.record_bytes
        self.length = lengths + 4 * slot
        self.queue = lengths + 4 * arguments.states_plane + slot * (spec.queue_bytes - 4)
        self.has_queue = switches().queues != 0
        self.part = I32 if reducer.real == BOOL else reducer.real

    def _update(self, tile: Tile) -> None:
        state = states.load_record(self.identity, self.table, self.slot)
        state = self.reducer.update(state, replace(tile, is_unbounded=True))
        states.store_record(state, self.table, self.slot)

    def _addresses(self, like: Any, place: Any) -> Any:
        parts, size = len(leaves(like)), self.part.itemsize
        numbers = iter(range(parts))
        return each(lambda _: self.queue + (place * parts + next(numbers)) * size, like)

    def _flush(self, like: Tile, length: Packet) -> None:
        values = [
            each(
                lambda at: load(at, self.part).astype(self.reducer.real),
                self._addresses(like.values[0], place),
            )
            for place in range(self.depth)
        ]
        valid = [length > place for place in range(self.depth)]
        self._update(Tile.of(*values, valid=valid))

    def clear(self) -> None:
        states.store_record(self.identity, self.table, self.slot)
        when(self.has_queue, lambda: store(self.length, constant(0, I32)))

    def add(self, tile: Tile) -> None:
        def enqueue() -> None:
            length, (value,) = load(self.length, I32), tile.values
            addresses = self._addresses(value, length.astype(I64))
            each(lambda at, part: store(at, part.astype(self.part)), addresses, value)
            length += tile.valid[0].astype(I32)
            store(self.length, length & (self.depth - 1))
            when(length == self.depth, lambda: self._flush(tile, constant(self.depth, I32)))

        when(self.has_queue, enqueue, lambda: self._update(tile))

    def close(self) -> None:
        zero = constant(0, self.reducer.real)
        like = Tile.of(Complex(zero, zero) if self.reducer.element.kind == "c" else zero)
        when(self.has_queue, lambda: self._flush(like, load(self.length, I32)))


def groups_kernel(reducer: Reducer, spec: ReducerSpec) -> Any:
    """The steps are a row's columns."""

    def entry(arguments: Arguments, layout: Layout, at: Position, label: Packet) -> Entry:
        return Entry(reducer, spec, arguments, at.out + label * layout.label_pitch)

    clear = packet_func(lambda *place: entry(*place).clear())
    close = packet_func(lambda *place: entry(*place).close())

    @packet_func
    def add(arguments: Arguments, layout: Layout, at: Position, label: Packet) -> None:
        entry(arguments, layout, at, label).add(single_tile(reducer, arguments, layout, at))

    @packet_func
    def look_ahead(arguments: Arguments, layout: Layout, row: Position) -> None:
        def fetch() -> None:
            ahead = minimum(layout.run_length - 1 - row.along, PREFETCH_ROWS)
            slot = row.out + _label(layout, row, ahead) * layout.label_pitch
            prefetch(arguments.states + slot * spec.record_bytes)

        when(switches().prefetch != 0, fetch)

    @dpex.kernel
    def groups(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        task = item.get_group().get_group_id(0) * item.get_local_range(0) + item.get_local_id(0)
        if task >= layout.tasks:
            return
        row = origin = locate_task(arguments, layout, task)
        first_label = origin.label
        last_label = smaller(first_label + layout.labels_per_task, layout.last_label)
        for label in range(first_label, last_label):
            for column in range(_columns(layout)):
                clear(arguments, layout, locate_step(arguments, layout, origin, column), label)
        for _ in range(length_of_block(layout, origin)):
            look_ahead(arguments, layout, row)
            label = read_label(layout, row)
            if first_label <= label < last_label:
                for column in range(_columns(layout)):
                    add(arguments, layout, locate_step(arguments, layout, row, column), label)
            row = advance(row, layout.run, 1)
        for label in range(first_label, last_label):
            for column in range(_columns(layout)):
                close(arguments, layout, locate_step(arguments, layout, origin, column), label)

    return groups
