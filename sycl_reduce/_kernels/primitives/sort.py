"""A stable radix sort of rows by their labels, lowest digit first.

A pass is a histogram of each chunk's digits, a scan of those counts, and a scatter. A word is a
label above its row's number, and a row with no group sorts last.
"""

from functools import partial
from typing import Any

import numba_dpex as dpex

from ..abi.loads import ROW_BITS
from ..abi.rows import SortPass
from ..abi.tasks import Arguments, Position
from ..codings import I16
from ..dpex.bridge import packet_func
from ..dpex.llvm_writer import bit_count
from ..dpex.memory import Local, barrier, store
from ..packets.flow import first_true, over, when
from ..packets.packet import I32, I64, Packet, constant, load, minimum, where
from ..switches import sort_switches, task_switches
from ..traversals.geometry import group_of, raise_flag, smaller, table_reader, team, team_size
from ..traversals.labels import has_group, labels_at, report_if_past

FLIGHT = 8  # A work-item loads this many words before it uses any.

read_pass, sync = table_reader(SortPass), packet_func(barrier)
_is_alone = packet_func(lambda: task_switches.team == 1)


def _digit(table: SortPass, word: Packet) -> Packet:
    return (word >> table.shift) & (table.bins - 1)


def _flight(
    arguments: Arguments, table: SortPass, first: Packet, last: Packet, *, checks: bool
) -> list[tuple[Packet, Packet, Packet]]:
    """Load FLIGHT words, each as (word, its digit, whether it lies before `last`)."""
    wanted = [first + team_size() * turn for turn in range(FLIGHT)]
    rows = [minimum(row.astype(I32), last.astype(I32) - 1).astype(I64) for row in wanted]

    def from_labels() -> list[Packet]:
        count, run = table.label_count, Position(labels=table.label_stride)
        labels = labels_at(Position(labels=arguments.labels), run, rows)
        if checks:
            report_if_past(arguments.bad_label, labels, count)
        keys = [where(has_group(label, count), label, count) for label in labels]
        return [key << ROW_BITS | row for key, row in zip(keys, rows, strict=True)]

    words = when(
        sort_switches.reads_labels != 0,
        from_labels,
        lambda: [load(arguments.unsorted + 8 * row, I64) for row in rows],
    )
    digits = [_digit(table, word) for word in words]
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
    store(arguments.chunk_counts + 4 * slot, scratch.load(4 * digit, I32, 1))


@dpex.kernel
def count_digits(item: Any, scratch: Any, arguments: Arguments) -> None:
    table, member = read_pass(arguments.table), item.get_local_id(0)
    chunk = group_of(item, arguments)
    for digit in range(member, table.bins, team()):
        _clear(scratch, digit)
    sync()
    last = smaller((chunk + 1) * table.chunk, table.rows)
    for first in range(chunk * table.chunk, last, FLIGHT * team()):
        _count(scratch, arguments, table, first + member, last)
    sync()
    for digit in range(member, table.bins, team()):
        _publish(arguments, digit * table.chunks + chunk, scratch, digit)


class Room:
    """The scatter's local memory: words for each digit, and then a tile of the chunk."""

    def __init__(self, scratch: Local, table: SortPass) -> None:
        digits = (scratch.after(4 * table.bins * number) for number in range(4))
        # For each digit: where its next word goes, how many words the tile has, which members hold
        # one now, and its first place in the tile.
        self.cursors, self.sizes, self.holders, self.starts = digits
        self.words = scratch.after(16 * table.bins)
        self.ranks = self.words.after(8 * table.tile)
        self.order = self.ranks.after(2 * table.tile)

    def rank(self, member: Packet, digit: Packet, is_inside: Packet) -> Packet:
        """Return a word's rank among the tile's words with this digit.

        Of the words that the team holds now, that of the lower member comes first.
        """
        bit = 1 << member.astype(I32)
        self.holders.add(4 * digit, where(is_inside, bit, 0))
        barrier()
        before, holders = (plane.load(4 * digit, I32, 1) for plane in (self.sizes, self.holders))
        barrier()

        def move_on() -> None:
            self.sizes.store(4 * digit, before + bit_count(holders))
            self.holders.store(4 * digit, constant(0, I32))

        when(is_inside & (holders & (bit - 1) == 0), move_on)
        barrier()
        return before + bit_count(holders & (bit - 1))


def _first_place(arguments: Arguments, table: SortPass, slot: Packet) -> Packet:
    """Return where the words of one digit and chunk go. Slots are in the order of their words."""

    def counted() -> Packet:
        digit = slot // table.chunks
        return load(arguments.digit_counts + 4 * digit, I32) + load(
            arguments.chunk_counts + 4 * slot, I32
        )

    return when(slot < table.bins * table.chunks, counted, table.rows.astype(I32))


def _put(arguments: Arguments, table: SortPass, place: Packet, word: Packet) -> None:
    """Store a word within bounds: labels that changed after the count may lead past the end."""
    store(arguments.sorted + 8 * minimum(place.astype(I64), table.rows - 1), word)


@packet_func
def _finish(
    arguments: Arguments, table: SortPass, scratch: Local, chunk: Packet, digit: Packet
) -> None:
    """Report and fill any places of a digit that were left with no word.

    Labels that changed after the count may leave some, and stale bytes would be taken for rows.
    """
    cursor = Room(scratch, table).cursors.load(4 * digit, I32, 1)
    end = _first_place(arguments, table, digit * table.chunks + chunk + 1)
    raise_flag(arguments.bad_label, cursor != end)
    over(cursor, end, 1, lambda place: _put(arguments, table, place, table.label_count << ROW_BITS))


@packet_func
def _start(
    arguments: Arguments, table: SortPass, scratch: Local, chunk: Packet, digit: Packet
) -> None:
    room = Room(scratch, table)
    room.cursors.store(4 * digit, _first_place(arguments, table, digit * table.chunks + chunk))
    for plane in (room.sizes, room.holders):
        plane.store(4 * digit, constant(0, I32))


@packet_func
def _move_alone(
    scratch: Local, arguments: Arguments, table: SortPass, first: Packet, last: Packet
) -> None:
    for word, digit, is_inside in _flight(arguments, table, first, last, checks=False):
        place = Room(scratch, table).cursors.add(4 * digit, is_inside.astype(I32))
        when(is_inside, partial(_put, arguments, table, place, word))


@packet_func
def _move_tile(
    scratch: Local,
    arguments: Arguments,
    table: SortPass,
    first: Packet,
    last: Packet,
    member: Packet,
) -> None:
    """Sort a tile in local memory, and then write it out.

    A GPU takes four times as long to write the words one by one.
    """
    room, zero, size = Room(scratch, table), constant(0, I64), last - first

    def rank(done: Packet) -> None:
        flight = _flight(arguments, table, first + done + member, last, checks=False)
        for turn, (word, digit, is_inside) in enumerate(flight):
            place = done + member + team_size() * turn
            room.words.store(8 * place, word)
            room.ranks.store(2 * place, room.rank(member, digit, is_inside).astype(I16))

    def start(digit: Packet) -> None:
        def added(lower: Packet, total: Packet) -> Packet:
            return total + room.sizes.load(4 * lower, I32, 1)

        room.starts.store(4 * digit, over(zero, digit, 1, added, constant(0, I32)))

    def of_digit(plane: Local, word: Packet) -> Packet:
        return plane.load(4 * _digit(table, word), I32, 1).astype(I64)

    def arrange(place: Packet) -> None:
        before = of_digit(room.starts, room.words.load(8 * place, I64, 1))
        room.order.store(
            2 * (before + room.ranks.load(2 * place, I16, 1).astype(I64)), place.astype(I16)
        )

    def write(place: Packet) -> None:
        word = room.words.load(8 * room.order.load(2 * place, I16, 1).astype(I64), I64, 1)
        among_its_digit = place - of_digit(room.starts, word)
        _put(arguments, table, of_digit(room.cursors, word) + among_its_digit, word)

    def move_on(digit: Packet) -> None:
        cursor, taken = (part.load(4 * digit, I32, 1) for part in (room.cursors, room.sizes))
        room.cursors.store(4 * digit, cursor + taken)
        room.sizes.store(4 * digit, constant(0, I32))

    over(zero, size, FLIGHT * team_size(), rank)
    for step, count in ((start, table.bins), (arrange, size), (write, size), (move_on, table.bins)):
        over(member, count, team_size(), step)
        barrier()


@dpex.kernel
def scatter(item: Any, scratch: Any, arguments: Arguments) -> None:
    """Move each word to its place for this digit. The team is the work-group, of 32 at most."""
    table, member = read_pass(arguments.table), item.get_local_id(0)
    chunk = group_of(item, arguments)
    for digit in range(member, table.bins, team()):
        _start(arguments, table, scratch, chunk, digit)
    sync()
    first, last = chunk * table.chunk, smaller((chunk + 1) * table.chunk, table.rows)
    while first < last:
        if _is_alone():
            _move_alone(scratch, arguments, table, first, last)
            first += FLIGHT
        else:
            _move_tile(scratch, arguments, table, first, smaller(first + table.tile, last), member)
            first += table.tile
    for digit in range(member, table.bins, team()):
        _finish(arguments, table, scratch, chunk, digit)


@packet_func
def _find(arguments: Arguments, table: SortPass, first: Packet, member: Packet) -> None:
    def start_of(label: Packet, low: Packet, high: Packet) -> Packet:
        return first_true(
            lambda n: load(arguments.order + 8 * n, I64) >> ROW_BITS >= label, low, high
        )

    def note(label: Packet) -> None:
        store(arguments.offsets + 8 * label, start_of(label, *ends))

    last = minimum(first + table.chunk, table.label_count + 1)
    ends = [start_of(label, constant(0, I64), table.rows) for label in (first, last)]
    over(first + member, last, team_size(), note)


@dpex.kernel
def find_offsets(item: Any, scratch: Any, arguments: Arguments) -> None:
    """Find where each label starts among the sorted words. Here a chunk is a range of labels."""
    table = read_pass(arguments.table)
    _find(arguments, table, group_of(item, arguments) * table.chunk, item.get_local_id(0))
