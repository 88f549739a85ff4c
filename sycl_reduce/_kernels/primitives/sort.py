"""A stable radix sort of rows by their labels, lowest digit first.

A pass is a histogram of each chunk's digits, a scan of those counts, and a scatter. A word is a
label above its row's number, and a row with no group sorts last.
"""

from functools import partial
from typing import Any

import numba_dpex as dpex

from ..abi import ROW_BITS, Arguments, Position, SortPass
from ..dpex.bridge import packet_func
from ..dpex.control import switches
from ..dpex.llvm_writer import bit_count
from ..dpex.memory import Local, barrier, store
from ..packets.flow import first_true, over, when
from ..packets.packet import I32, I64, Packet, constant, load, minimum, where
from ..traversals.geometry import smaller, table_reader, team, team_size
from ..traversals.labels import has_group, labels_at, report_if_past

FLIGHT = 8  # words that a work-item loads before it uses any

read_pass, sync = table_reader(SortPass), packet_func(barrier)


def _flight(
    arguments: Arguments, table: SortPass, first: Packet, last: Packet, *, checks: bool
) -> list[tuple[Packet, Packet, Packet]]:
    """Each is a word, its digit, and whether it is one of the chunk's."""
    wanted = [first + team_size() * turn for turn in range(FLIGHT)]
    rows = [minimum(row.astype(I32), last.astype(I32) - 1).astype(I64) for row in wanted]

    def from_labels() -> list[Packet]:
        count, run = table.label_count, Position(labels=table.label_stride)
        labels = labels_at(Position(labels=arguments.labels), run, rows)
        if checks:
            report_if_past(arguments, labels, count)
        keys = [where(has_group(label, count), label, count) for label in labels]
        return [key << ROW_BITS | row for key, row in zip(keys, rows, strict=True)]

    words = when(
        switches().reads_labels != 0,
        from_labels,
        lambda: [load(arguments.source + 8 * row, I64) for row in rows],
    )
    digits = [(word >> table.shift) & (table.bins - 1) for word in words]
    return list(zip(words, digits, [row < last for row in wanted], strict=True))


@packet_func
def _clear(scratch: Local, digit: Packet) -> None:
    scratch.store(4 * digit, constant(0, I32))


@packet_func
def _count(scratch: Local, *place: Any) -> None:
    def add(digit: Packet) -> None:
        scratch.add(4 * digit, constant(1, I32))

    for _, digit, is_inside in _flight(*place, checks=True):
        when(is_inside, partial(add, digit))


@packet_func
def _publish(arguments: Arguments, slot: Packet, scratch: Local, digit: Packet) -> None:
    store(arguments.counts + 4 * slot, scratch.load(4 * digit, I32, 1))


@dpex.kernel
def count_digits(item: Any, scratch: Any, arguments: Arguments) -> None:
    table, member = read_pass(arguments.table), item.get_local_id(0)
    chunk = item.get_group().get_group_id(0)
    for digit in range(member, table.bins, team()):
        _clear(scratch, digit)
    sync()
    last = smaller((chunk + 1) * table.chunk, table.rows)
    for first in range(chunk * table.chunk, last, FLIGHT * team()):
        _count(scratch, arguments, table, first + member, last)
    sync()
    for digit in range(member, table.bins, team()):
        _publish(arguments, digit * table.chunks + chunk, scratch, digit)


@packet_func
def _start(arguments: Arguments, slot: Packet, scratch: Local, digit: Packet) -> None:
    """A digit has a cursor, and a bit for each member that holds it just now."""
    before = load(arguments.totals + 4 * digit, I32) + load(arguments.counts + 4 * slot, I32)
    scratch.store(8 * digit, before)
    scratch.store(8 * digit + 4, constant(0, I32))


def _rank(scratch: Local, member: Packet, digit: Packet, is_inside: Packet) -> Packet:
    """A word's place. Of the members that hold one digit, the lower ones go first."""
    bit = 1 << member.astype(I32)
    scratch.add(8 * digit + 4, where(is_inside, bit, 0))
    barrier()
    cursor, holders = (scratch.load(8 * digit + word, I32, 1) for word in (0, 4))
    barrier()

    def move_on() -> None:
        scratch.store(8 * digit, cursor + bit_count(holders))
        scratch.store(8 * digit + 4, constant(0, I32))

    when(is_inside & (holders & (bit - 1) == 0), move_on)
    barrier()
    return cursor + bit_count(holders & (bit - 1))


@packet_func
def _move(
    scratch: Local,
    arguments: Arguments,
    table: SortPass,
    first: Packet,
    last: Packet,
    member: Packet,
) -> None:
    for word, digit, is_inside in _flight(arguments, table, first + member, last, checks=False):
        place = when(
            switches().team > 1,
            partial(_rank, scratch, member, digit, is_inside),
            partial(scratch.add, 8 * digit, is_inside.astype(I32)),
        )
        when(is_inside, partial(store, arguments.target + 8 * place.astype(I64), word))


@dpex.kernel
def scatter(item: Any, scratch: Any, arguments: Arguments) -> None:
    """The team is the work-group, of 32 members at most."""
    table, member = read_pass(arguments.table), item.get_local_id(0)
    chunk = item.get_group().get_group_id(0)
    for digit in range(member, table.bins, team()):
        _start(arguments, digit * table.chunks + chunk, scratch, digit)
    sync()
    last = smaller((chunk + 1) * table.chunk, table.rows)
    for first in range(chunk * table.chunk, last, FLIGHT * team()):
        _move(scratch, arguments, table, first, last, member)


@packet_func
def _find(arguments: Arguments, table: SortPass, first: Packet, member: Packet) -> None:
    def start_of(label: Packet, low: Packet, high: Packet) -> Packet:
        return first_true(
            lambda n: load(arguments.source + 8 * n, I64) >> ROW_BITS >= label, low, high
        )

    def note(label: Packet) -> None:
        store(arguments.target + 8 * label, start_of(label, *ends))

    last = minimum(first + table.chunk, table.label_count + 1)
    ends = [start_of(label, constant(0, I64), table.rows) for label in (first, last)]
    over(first + member, last, team_size(), note)


@dpex.kernel
def find_offsets(item: Any, scratch: Any, arguments: Arguments) -> None:
    """Where each label starts among the sorted words. Here a chunk is of labels."""
    table = read_pass(arguments.table)
    _find(arguments, table, item.get_group().get_group_id(0) * table.chunk, item.get_local_id(0))
