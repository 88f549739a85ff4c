"""Rows with unsorted labels, on the CPU.

A task is a run of rows in one column. It owns a table with a state for each label and takes its
rows in order, so there are no atomics and the bits never vary. A second launch merges the tables.
A table is cleared only as far as its labels reach, which for sorted ones is a small part of it.

A tile's rows are loaded and checked in packets, and those that do not count get the label of a
spare state. So the loop that then updates the states has no mask, and no branch on the values.
Tiles whose rows all have one label stay in packets.

Large tables cost more than their rows. So a first launch hopes that the labels are in order: it
takes a band of them at a time, in a small table, and gives up at the first row that lies elsewhere.
"""

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numba_dpex as dpex

from ..abi.groups import (
    BAND_LABELS,
    BATCH_ROWS,
    ROW_LANES,
    STAGE_CELLS,
    STATE_ROWS,
    TILE_ROWS,
    GroupStep,
)
from ..abi.tasks import Arguments, Layout, Position
from ..catalog import ReducerSpec
from ..dpex.bridge import packet_func
from ..dpex.memory import Local, poll, prefetch, store
from ..numerics import pairwise
from ..packets.flow import first_true, iterate, over, when
from ..packets.packet import (
    BOOL,
    I64,
    Packet,
    across,
    any_lane,
    constant,
    lane_numbers,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Tile, TileReducer
from ..switches import group_switches
from . import cells, states
from .geometry import group_of, locate_task, moved, raise_flag, read_layout, record_at
from .group_tables import Reach, Table, entry_bytes
from .labels import is_skipped, labels_at, report_if_past
from .loads import Places
from .tiles import Cut, single_tile, tile_along

UNROLLED = 8  # So many rows' labels or values are at most a cache line.


def _any(marks: list[Packet]) -> Packet:
    return any_lane(pairwise(marks, operator.or_))


def _is_in_bands() -> Packet:
    return group_switches.step == GroupStep.BANDS


def _is_out_of_order(arguments: Arguments) -> Packet:
    flag, is_tried = arguments.out_of_order, _is_in_bands() | (group_switches.follows_bands != 0)
    return when(is_tried, lambda: poll(flag.address) == flag.ticket, constant(True, BOOL))


class Rows:
    """A task's way through its rows, which it counts from its origin."""

    def __init__(
        self,
        reducer: TileReducer,
        table: Table,
        arguments: Arguments,
        layout: Layout,
        origin: Position,
        length: Packet,
        stage: Packet,
    ) -> None:
        self.reducer, self.table, self.arguments, self.layout = reducer, table, arguments, layout
        self.origin, self.length, self.stage = origin, length, stage

    def _at(self, row: Packet) -> Position:
        return moved(self.origin, self.layout.run, row)

    def _label(self, row: Packet) -> Packet:
        return labels_at(self.origin, self.layout.run, [row])[0]

    def _places(self, row: Packet) -> Places:
        offsets = [constant(offset, I64) for offset in range(0, TILE_ROWS, ROW_LANES)]
        run, last = self.layout.run, constant(ROW_LANES - 1, I64)
        return Places(self._at(row), run, offsets, ROW_LANES, run, last)

    def _prefetch(self, row: Packet) -> None:
        """Ask for a later row, so that memory stays busy while states are updated."""
        for address in (later := self._at(row + BATCH_ROWS)).x, later.labels:
            prefetch(address)

    def _labels(self, row: Packet) -> list[Packet]:
        return self._places(row).numbers("labels", I64)

    def _tile(self, row: Packet) -> Tile:
        zero = constant(0, I64)
        cut = Cut(self.arguments, self.layout, self._at(row), zero, zero)
        return tile_along(self.reducer, cut, self._places(row))

    def _has_tile(self, row: Packet) -> Packet:
        return row + TILE_ROWS <= self.length

    def _add_run(self, row: Packet, reach: Reach) -> Packet:
        """Add the tiles from this row on that have only its label, and return the next row."""
        bound, label = self.table.reducer, self._label(row)

        def turn(now: tuple) -> tuple:
            row, state = now
            for later in range(0, TILE_ROWS, UNROLLED):
                self._prefetch(row + later)
            tile = replace(self._tile(row), is_unbounded=True, is_due=True)
            return row + TILE_ROWS, bound.update(state, tile)

        def goes_on(now: tuple) -> Packet:
            def has_label() -> Packet:
                return ~_any([labels != label for labels in self._labels(now[0])])

            return when(self._has_tile(now[0]), has_label, constant(False, BOOL))

        def add() -> Packet:
            start = row, states.identity(self.reducer, self.arguments, ROW_LANES)
            stop, state = iterate(turn, start, goes_on)
            self.table.merge(label, across(bound.merge, state))
            return stop

        return when(goes_on((row,)) & reach.covers(label), add, row)

    def _staged(self, place: Packet, entry: tuple, use: Any) -> list:
        has = [constant(True, BOOL)] * len(entry)
        return cells.in_planes(self.stage, constant(STAGE_CELLS, I64), place, list(entry), has, use)

    def _stage_tile(self, row: Packet, place: Packet, reach: Reach) -> Packet:
        """Stage each row's value and the place of its state. Say if the tile suits that way.

        The labels are loaded once, so those that are used are those that were checked.
        """
        labels, spare = self._labels(row), self.table.band.high

        def without_skipped() -> tuple:
            is_new = _any([~reach.covers(label) & ~is_skipped(label) for label in labels])
            return [where(label < 0, spare, label) for label in labels], ~is_new

        def is_run() -> Packet:
            return ~_any([label != labels[0].lane(0) for label in labels])

        suits = ~when(any_lane(labels[0] != labels[-1]), lambda: constant(False, BOOL), is_run)
        # Its sign says whether any label is out of reach.
        spread = [(label - reach.low) | (reach.high - 1 - label) for label in labels]
        is_outside = any_lane(pairwise(spread, operator.or_) < 0)
        used, are_reached = when(is_outside, without_skipped, (labels, constant(True, BOOL)))
        values = (tile := self._tile(row)).filled(0)
        for number, (label, value) in enumerate(zip(tile.masked(used, spare), values, strict=True)):
            entry = self.table.offset_of(label, lane_numbers(ROW_LANES).astype(I64)), value
            self._staged(place + number * ROW_LANES, entry, cells.store_cell)
        if self.reducer.steps_quickly:
            suits &= ~any_lane(~self.reducer.suits_steps(values))
        return suits & are_reached

    def _stage(self, row: Packet, reach: Reach) -> Packet:
        """Stage as many tiles as suit that, up to a batch, and return the number of their rows."""
        most = minimum(self.length - row - TILE_ROWS + 1, BATCH_ROWS)

        def turn(now: tuple) -> tuple:
            suits = self._stage_tile(row + now[0], now[0], reach)
            return now[0] + TILE_ROWS, suits

        def stage() -> Packet:
            start = constant(0, I64), constant(True, BOOL)
            count, suits = iterate(turn, start, lambda now: now[1] & (now[0] < most))
            return where(suits, count, count - TILE_ROWS)

        return when(most > 0, stage, constant(0, I64))

    def _add_staged(self, row: Packet, count: Packet) -> None:
        table, like = self.table, (constant(0, I64), cells.blank_of(self.reducer))

        def staged(place: Packet) -> tuple[Packet, Tile]:
            offset, value = self._staged(place, like, cells.load_cell)
            tile = single_tile(self.reducer, self.arguments, self.layout, self._at(row + place))
            return offset, replace(tile, values=[value], valid=[constant(True, BOOL)])

        def look_ahead(place: Packet) -> None:
            is_far = group_switches.prefetches_states != 0
            when(is_far, lambda: table.prefetch(self._staged(place, like, cells.load_cell)[0]))

        def add(place: Packet) -> None:
            self._prefetch(row + place)
            look_ahead(place + STATE_ROWS)
            table.add(*staged(place))

        def steps(first: Packet) -> None:
            self._prefetch(row + first)
            for place in (first + own for own in range(UNROLLED)):
                look_ahead(place + STATE_ROWS)
                table.step(*staged(place))

        zero = constant(0, I64)
        over(zero, minimum(count, STATE_ROWS), 1, look_ahead)
        if self.reducer.steps_quickly:
            over(zero, count, UNROLLED, steps)
        else:
            over(zero, count, 1, add)

    def _add_carefully(self, row: Packet, stop: Packet, reach: Reach) -> Reach:
        band, arguments = self.table.band, self.arguments

        def with_row(row: Packet, wanted: Reach) -> Reach:
            label = self._label(row)
            wider = Reach(minimum(wanted.low, label), maximum(wanted.high, label + 1))
            return where(band.covers(label), wider, wanted)

        def add_row(row: Packet) -> None:
            def add() -> None:
                at = self._at(row)
                self.table.add(
                    self.table.offset_of(label),
                    single_tile(self.reducer, self.arguments, self.layout, at),
                )

            label = self._label(row)
            give_up = partial(raise_flag, arguments.out_of_order, ~is_skipped(label))
            check = partial(report_if_past, arguments.bad_label, [label], band.high)
            when(band.covers(label), add, lambda: when(_is_in_bands(), give_up, check))

        wanted = over(row, stop, 1, with_row, reach)
        is_new = (wanted.low < reach.low) | (wanted.high > reach.high)
        reach = when(
            is_new | self.table.has_queues, partial(self.table.widened, reach, wanted), reach
        )
        over(row, stop, 1, add_row)
        return reach

    def add_all(self, reach: Reach) -> Reach:
        def turn(now: tuple) -> tuple:
            row, reach = now
            self._add_staged(row, count := self._stage(row, reach))
            left = when(count > 0, lambda: row + count, partial(self._add_run, row, reach))

            def carefully() -> tuple:
                stop = minimum(row + TILE_ROWS, self.length)
                wider = self._add_carefully(row, stop, reach)
                return where(
                    _is_in_bands() & _is_out_of_order(self.arguments), self.length, stop
                ), wider

            return when(left == row, carefully, (left, reach))

        self.table.clear(self.table.band.high)
        start = constant(0, I64), reach
        return when(
            self.length > 0,
            lambda: iterate(turn, start, lambda now: now[0] < self.length)[1],
            reach,
        )


def _rows_of_band(layout: Layout, origin: Position, band: Reach) -> tuple[Packet, Packet]:
    """Neighbouring bands find the same row between them, so each row is in a band."""

    def first_row(label: Packet) -> Packet:
        def has_reached(row: Packet) -> Packet:
            return labels_at(origin, layout.run, [row])[0] >= label

        found = first_true(has_reached, constant(0, I64), layout.run_length)
        return where(label == 0, 0, where(label == layout.label_count, layout.run_length, found))

    return first_row(band.low), first_row(band.high)


def groups_kernel(reducer: TileReducer, spec: ReducerSpec) -> Any:
    @packet_func
    def fill_table(arguments: Arguments, layout: Layout, origin: Position, stage: Local) -> None:
        """In bands, a task has `strip` labels from `across` on, and its results start at `span`."""
        step, count, zero = (
            group_switches.label_step.astype(I64),
            layout.label_count,
            constant(0, I64),
        )
        run = layout.run._replace(labels=where(step != 0, step, layout.run.labels))
        layout, in_bands = layout._replace(run=run), _is_in_bands()
        width = where(in_bands, BAND_LABELS, count)

        def fill(low: Packet) -> None:
            band = Reach(low, minimum(low + width, count))
            table, reach = Table(reducer, spec, arguments, origin.out, band), Reach(count, zero)
            block = zero, minimum(layout.block, layout.run_length - origin.along)
            first, stop = when(in_bands, partial(_rows_of_band, layout, origin, band), block)
            raise_flag(arguments.out_of_order, in_bands & (first > stop))
            rows = Rows(
                reducer,
                table,
                arguments,
                layout,
                moved(origin, run, first),
                stop - first,
                stage.address,
            )
            table.close(
                reach := rows.add_all(when(in_bands, partial(table.widened, reach, band), reach))
            )

            def finish(label: Packet) -> None:
                slot = origin.span + label * group_switches.columns.astype(I64)
                states.finish(reducer, table.state_of(label), arguments, zero, slot)

            def note_reach() -> None:
                for word, end in enumerate(reach):
                    store(arguments.reaches + 8 * (len(reach) * origin.span + word), end)

            when(in_bands, partial(over, *band, 1, finish), note_reach)

        def fill_if_needed(low: Packet) -> None:
            when(in_bands != _is_out_of_order(arguments), partial(fill, low))

        over(origin.across, minimum(origin.across + layout.strip, count), width, fill_if_needed)

    @packet_func
    def merge_tables(arguments: Arguments, layout: Layout, origin: Position) -> None:
        """Merge each label's states. The run goes through labels, and `lane` through tables."""
        bound, lane = states.bound(reducer, arguments), layout.lane

        def group(label: Packet) -> None:
            def with_table(number: Packet, so_far: tuple) -> tuple:
                reach = record_at(Reach, arguments.reaches, origin.span + number * lane.span)
                slot = (
                    origin.state + (label - origin.along) * layout.run.state + number * lane.state
                )

                def taken() -> tuple:
                    found = states.load_record(
                        so_far[0], arguments.tables + slot * entry_bytes(spec)
                    )
                    return when(so_far[1], lambda: bound.merge(so_far[0], found), found), constant(
                        True, BOOL
                    )

                return when(reach.covers(label), taken, so_far)

            nothing = bound.identity(), constant(False, BOOL)
            state, _ = over(constant(0, I64), layout.lane_length, 1, with_table, nothing)
            slot = origin.out + (label - origin.along) * layout.run.out
            states.finish(reducer, state, arguments, constant(0, I64), slot)

        labels = origin.along, minimum(origin.along + layout.block, layout.run_length)
        when(_is_out_of_order(arguments), partial(over, *labels, 1, group))

    is_merging = packet_func(lambda: group_switches.step == GroupStep.MERGE)

    @dpex.kernel
    def groups(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        origin = locate_task(arguments, layout, group_of(item, arguments))
        if is_merging():
            merge_tables(arguments, layout, origin)
        else:
            fill_table(arguments, layout, origin, scratch)

    return groups
