"""A table with a state for each label, in one column of a task's rows.

An update costs nearly as much for one value as for a tile. So where there is room, a value waits
in its group's queue until that holds a whole tile. A reducer that steps quickly needs no queue.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ..abi.tasks import CACHE_LINE, Arguments
from ..catalog import ReducerSpec
from ..dpex.memory import prefetch, store
from ..packets.flow import over, when
from ..packets.packet import (
    BOOL,
    I32,
    I64,
    Packet,
    constant,
    each,
    flatten,
    load,
    minimum,
    where,
)
from ..reducers.base import Tile, TileReducer
from ..switches import group_switches
from . import states
from .cells import blank_of

CLEARED_LABELS = 1 << 10  # The states of this many labels are cleared at a time.


class Reach(NamedTuple):
    """The range of labels that a table has states for, kept in `reaches` at the task's `span`."""

    low: Packet
    high: Packet

    def covers(self, label: Packet) -> Packet:
        return (label >= self.low) & (label < self.high)


def entry_bytes(spec: ReducerSpec) -> Packet:
    return spec.record_bytes + where(group_switches.queues != 0, constant(spec.queue_bytes, I64), 0)


class Table:
    """An entry is a state, which may be followed by the length of a queue and the queue.

    It has room for a band of labels, and then a spare entry for the rows that do not count.
    """

    def __init__(
        self,
        reducer: TileReducer,
        spec: ReducerSpec,
        arguments: Arguments,
        first: Packet,
        band: Reach,
    ) -> None:
        self.reducer, self.depth = states.bound(reducer, arguments), spec.panel_depth
        self.identity = self.reducer.identity()
        self.record_bytes, self.has_queues = spec.record_bytes, group_switches.queues != 0
        self.part, self.like = I32 if reducer.real == BOOL else reducer.real, blank_of(reducer)
        self.entry_bytes = entry_bytes(spec)
        self.band, self.start = (
            band,
            arguments.tables + first * self.entry_bytes - self.offset_of(band.low),
        )

    def offset_of(self, label: Packet, turn: Any = 0) -> Packet:
        """Neighbouring rows take turns on a label's copies, so that they need not wait."""
        copies, pitch = group_switches.copies.astype(I64), group_switches.columns.astype(I64)
        return (label * copies + (turn & (copies - 1))) * (self.entry_bytes * pitch)

    def state_of(self, label: Packet) -> Any:
        return self._load(self.offset_of(label))

    def _load(self, offset: Packet) -> Any:
        return states.load_record(self.identity, self.start + offset)

    def _store(self, offset: Packet, state: Any, unless_in: Any = ()) -> None:
        states.store_record(state, self.start + offset, unless_in)

    def prefetch(self, offset: Packet) -> None:
        prefetch(self.start + offset)
        if CACHE_LINE % self.record_bytes:
            prefetch(self.start + offset + self.record_bytes - 1)

    def merge(self, label: Packet, state: Any) -> None:
        offset = self.offset_of(label)
        self._store(offset, self.reducer.merge(self._load(offset), state))

    def _update(self, offset: Packet, tile: Tile) -> None:
        tile = replace(tile, is_unbounded=True, is_due=True)
        self._store(offset, self.reducer.update(self._load(offset), tile))

    def step(self, offset: Packet, tile: Tile) -> None:
        """Add one valid value that suits steps."""
        state = self._load(offset)

        def quickly() -> None:
            stepped = self.reducer.stepped(state, replace(tile, is_unbounded=True))
            self._store(offset, stepped, unless_in=state)

        def usually() -> None:
            when(self.reducer.can_step(state), quickly, partial(self._update, offset, tile))

        def as_any_value() -> None:
            self._store(offset, self.reducer.update(state, replace(tile, is_unbounded=True)))

        if type(self.reducer).can_step is TileReducer.can_step:
            quickly()
        else:
            # A group's first value may be no step, and then small groups make that a hard guess.
            when(group_switches.small_groups != 0, as_any_value, usually)

    def _length(self, offset: Packet) -> Packet:
        return self.start + offset + self.record_bytes

    def _addresses(self, offset: Packet, place: Any) -> Any:
        parts, size = len(flatten(self.like)), self.part.itemsize
        first, numbers = self._length(offset) + 8 + place * parts * size, iter(range(parts))
        return each(lambda _: first + next(numbers) * size, self.like)

    def _flush(self, offset: Packet, length: Packet) -> None:
        def read(address: Packet) -> Packet:
            return load(address, self.part).astype(self.reducer.real)

        values = [each(read, self._addresses(offset, place)) for place in range(self.depth)]
        self._update(
            offset, Tile.of(*values, valid=[length > place for place in range(self.depth)])
        )

    def _enqueue(self, offset: Packet, tile: Tile) -> None:
        length, (value,) = load(self._length(offset), I32), tile.values
        addresses = self._addresses(offset, length.astype(I64))
        each(lambda at, part: store(at, part.astype(self.part)), addresses, value)
        length += tile.valid[0].astype(I32)
        store(self._length(offset), length & (self.depth - 1))
        when(length == self.depth, lambda: self._flush(offset, constant(self.depth, I32)))

    def add(self, offset: Packet, tile: Tile) -> None:
        """Add any one value."""
        update = partial(self._update, offset, tile)
        if self.reducer.steps_quickly:
            update()
        else:
            when(self.has_queues, partial(self._enqueue, offset, tile), update)

    def clear(self, label: Packet) -> None:
        def clear_copy(copy: Packet) -> None:
            self._store(offset := self.offset_of(label, copy), self.identity)
            when(self.has_queues, lambda: store(self._length(offset), constant(0, I32)))

        over(constant(0, I64), group_switches.copies.astype(I64), 1, clear_copy)

    def widened(self, reach: Reach, wanted: Reach) -> Reach:
        """Return a reach that covers the wanted labels, and clear the states that it gains."""
        low, high = wanted.low & -CLEARED_LABELS, (wanted.high - 1 | CLEARED_LABELS - 1) + 1
        # A queue's length must never be stale memory, even if the labels change meanwhile.
        whole = where(self.has_queues, self.band, Reach(low, minimum(high, self.band.high)))
        known = where(reach.low < reach.high, reach, Reach(whole.low, whole.low))
        over(whole.low, known.low, 1, self.clear)
        over(known.high, whole.high, 1, self.clear)
        return whole

    def close(self, reach: Reach) -> None:
        def flush(label: Packet) -> None:
            offset = self.offset_of(label)
            self._flush(offset, load(self._length(offset), I32))

        def join_copies(label: Packet) -> None:
            def join(copy: Packet) -> None:
                self.merge(label, self._load(self.offset_of(label, copy)))

            over(constant(1, I64), group_switches.copies.astype(I64), 1, join)

        if self.reducer.steps_quickly:
            when(group_switches.copies > 1, partial(over, reach.low, reach.high, 1, join_copies))
        else:
            when(self.has_queues, partial(over, reach.low, reach.high, 1, flush))
