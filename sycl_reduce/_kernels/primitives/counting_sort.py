"""Moving values to their groups on the CPU, by a stable counting sort of the rows' labels.

A work-item takes a chunk of the rows, and has a line of counts with one for each label. Rows with
no group count as the label after the last.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba_dpex as dpex
import numpy as np

from ..abi.rows import CountingSort
from ..abi.tasks import CACHE_LINE, Arguments, Position
from ..dpex.bridge import packet_func
from ..dpex.control import choose
from ..dpex.memory import prefetch, store
from ..numerics import pairwise
from ..packets.flow import over, when
from ..packets.packet import BOOL, I32, I64, Packet, constant, load, minimum, where
from ..switches import moving_switches
from ..traversals.geometry import group_of, raise_flag, record_at
from ..traversals.labels import has_group, labels_at, report_if_past

FLIGHT = 8  # rows that are taken at a time
STREAM_ROWS, TARGET_ROWS = 256, 16  # by which prefetches lead


def _keys(arguments: Arguments, table: CountingSort, rows: list[Packet]) -> list[Packet]:
    labels = labels_at(Position(labels=arguments.labels), Position(labels=table.label_stride), rows)
    if hasattr(arguments, "falls"):
        report_if_past(arguments.bad_label, labels, table.label_count)
    return [
        where(has_group(label, table.label_count), label, table.label_count) for label in labels
    ]


def _line(address: Packet, table: CountingSort, chunk: Packet) -> Packet:
    return address + 4 * chunk * table.line


def _over_rows(table: CountingSort, chunk: Packet, visit: Callable[..., Any], carried: Any) -> Any:
    """Do `carried = visit(rows, carried)` for some of the chunk's rows at a time."""
    first = minimum(chunk * table.chunk, table.rows)
    last = minimum(first + table.chunk, table.rows)
    rest = last - ((last - first) & (FLIGHT - 1))

    def flight(row: Packet, so_far: Any) -> Any:
        return visit([row + number for number in range(FLIGHT)], so_far)

    carried = over(first, rest, FLIGHT, flight, carried)
    return over(rest, last, 1, lambda row, so_far: visit([row], so_far), carried)


def _per_chunk(serve: Callable[[Arguments, CountingSort, Packet], None]) -> Any:
    take = packet_func(
        lambda arguments, n: serve(arguments, record_at(CountingSort, arguments.table), n)
    )

    @dpex.kernel
    def chunks(item: Any, scratch: Any, arguments: Arguments) -> None:
        take(arguments, group_of(item, arguments))

    return chunks


def _count(arguments: Arguments, table: CountingSort, chunk: Packet) -> None:
    counts = _line(arguments.counts, table, chunk)

    def add(key: Packet, amount: int) -> None:
        store(counts + 4 * key, load(counts + 4 * key, I32) + amount)

    def visit(rows: list[Packet], so_far: tuple) -> tuple:
        prefetch(arguments.labels + table.label_stride * (rows[0] + STREAM_ROWS))
        before, falls = so_far
        keys = _keys(arguments, table, rows)

        def singly() -> None:
            for key in keys:
                add(key, 1)

        steps = (key - earlier for earlier, key in zip([before, *keys], keys, strict=False))
        changes = pairwise(list(steps), operator.or_)
        when(changes == 0, partial(add, before, len(keys)), singly)
        return keys[-1], falls | (changes < 0)

    def key_before() -> Packet:
        return _keys(arguments, table, [minimum(chunk * table.chunk, table.rows) - 1])[0]

    over(constant(0, I64), table.line, 1, lambda key: store(counts + 4 * key, constant(0, I32)))
    start = when(chunk > 0, key_before, constant(0, I64)), constant(False, BOOL)
    store(arguments.falls + 4 * chunk, _over_rows(table, chunk, visit, start)[1].astype(I32))


def _place(arguments: Arguments, table: CountingSort, _: Packet) -> None:
    """Turn each count into the first place of its rows. One more line has where each group ends."""

    def of_key(key: Packet, total: Packet) -> Packet:
        def of_chunk(chunk: Packet, place: Packet) -> Packet:
            address = _line(arguments.counts, table, chunk) + 4 * key
            count = load(address, I32)
            store(address, place)
            return place + count

        store(arguments.offsets + 8 * key, total.astype(I64))
        total = over(constant(0, I64), table.chunks, 1, of_chunk, total)
        store(_line(arguments.counts, table, table.chunks) + 4 * key, total)
        return total

    over(constant(0, I64), table.label_count + 1, 1, of_key, constant(0, I32))


def _copy(source: Packet, target: Packet) -> None:
    def copy(size: int) -> None:
        word = np.dtype(f"i{min(size, 8)}")
        store(target, load(source, word, size // word.itemsize, align=1))

    choose(moving_switches.value_bytes, {size: partial(copy, size) for size in (1, 2, 4, 8, 16)})


def _move(arguments: Arguments, table: CountingSort, chunk: Packet) -> None:
    """Labels that changed after the count are reported, and lead nowhere outside the target."""
    firsts, cursors = (_line(at, table, chunk) for at in (arguments.places, arguments.cursors))
    size, zero = moving_switches.value_bytes.astype(I64), constant(0, I64)
    is_far = moving_switches.has_many_groups != 0

    def target(place: Packet) -> Packet:
        return arguments.moved + size * minimum(place.astype(I64), table.rows - 1)

    def look_ahead(rows: list[Packet]) -> None:
        def keys(distance: int) -> list[Packet]:
            ahead = minimum(distance, table.rows - 1 - rows[-1])
            return _keys(arguments, table, [row + ahead for row in rows])

        for near, far in zip(keys(TARGET_ROWS), keys(2 * TARGET_ROWS), strict=True):
            prefetch(cursors + 4 * far)
            prefetch(arguments.moved + size * load(cursors + 4 * near, I32).astype(I64))

    def visit(rows: list[Packet], nothing: tuple) -> tuple:
        prefetch(arguments.labels + table.label_stride * (rows[0] + STREAM_ROWS))
        prefetch(arguments.values + table.value_stride * (rows[0] + STREAM_ROWS))
        when(is_far, partial(look_ahead, rows))
        for row, key in zip(rows, _keys(arguments, table, rows), strict=True):
            place = load(cursors + 4 * key, I32)
            store(cursors + 4 * key, place + 1)
            _copy(arguments.values + table.value_stride * row, target(place))
            # The hardware follows only a few streams of writes.
            when(~is_far, partial(prefetch, target(place) + CACHE_LINE))
        return nothing

    def compare(key: Packet, differs: Packet) -> Packet:
        return differs | (load(cursors + 4 * key, I32) ^ load(firsts + 4 * (table.line + key), I32))

    over(zero, table.line, 1, lambda key: store(cursors + 4 * key, load(firsts + 4 * key, I32)))
    _over_rows(table, chunk, visit, ())
    differs = over(zero, table.label_count, 1, compare, constant(0, I32))
    raise_flag(arguments.bad_label, differs != 0)


count_labels, place_groups, move_values = map(_per_chunk, (_count, _place, _move))
