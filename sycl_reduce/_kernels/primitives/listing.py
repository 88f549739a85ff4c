"""Listing where each place's window starts and stops, within its group or by a span of time."""

from typing import Any

import numba_dpex as dpex

from ..abi.loads import ROW_BITS
from ..abi.running import Listing
from ..abi.tasks import Arguments
from ..dpex.bridge import packet_func
from ..dpex.memory import store
from ..numerics import pairwise
from ..packets.flow import first_true, iterate, over, when
from ..packets.packet import I32, I64, U64, Packet, constant, load, maximum, minimum, where
from ..switches import listing_switches
from ..traversals.geometry import group_of, table_reader

NEAR = 4

read_listing = table_reader(Listing)


def _word(arguments: Arguments, place: Packet) -> Packet:
    return when(
        listing_switches.within_groups != 0, lambda: load(arguments.order + 8 * place, I64), place
    )


def _group(arguments: Arguments, table: Listing, place: Packet) -> tuple[Packet, Packet]:
    """Return where a place's group starts and stops.

    Places in no group come last, and get an empty range.
    """

    def of_label() -> tuple[Packet, Packet]:
        label = _word(arguments, place) >> ROW_BITS
        ends = (minimum(label + end, table.label_count) for end in (0, 1))
        low, high = (load(arguments.offsets + 8 * number, I64) for number in ends)
        return low, high

    return when(listing_switches.within_groups != 0, of_label, (constant(0, I64), table.rows))


def _time(arguments: Arguments, times: Packet, place: Packet) -> Packet:
    return load(times + 8 * (_word(arguments, place) & ((1 << ROW_BITS) - 1)), I64)


def _first_at_time(arguments: Arguments, place: Packet, earliest: Packet) -> Packet:
    """Return the first place from `earliest` on that has the time of `place`."""
    time = _time(arguments, arguments.times, place)

    def is_as_late(at: Packet) -> Packet:
        return _time(arguments, arguments.times, at) >= time

    is_tied = is_as_late(maximum(place - 1, earliest))
    return when(is_tied, lambda: first_true(is_as_late, earliest, place), place)


def _start_in_time(arguments: Arguments, table: Listing, place: Packet, earliest: Packet) -> Packet:
    """Return the window's first place, from `earliest` on.

    That is the first place whose time is less than the window's span before `reach`.
    """

    reach = _time(arguments, arguments.reaches, place)

    def is_inside(at: Packet) -> Packet:
        key = _time(arguments, arguments.times, minimum(at, place))
        return (at >= place) | (key > reach) | ((reach - key).view(U64) < table.window.view(U64))

    def search() -> Packet:
        step = iterate(lambda n: 2 * n, constant(NEAR, I64), lambda n: ~is_inside(earliest + n - 1))
        return first_true(is_inside, earliest, minimum(earliest + step - 1, place))

    # The start is nearly always near the last window's, and counting those places has no branch.
    passed = pairwise([(~is_inside(earliest + n)).astype(I64) for n in range(NEAR)])
    return when(passed == NEAR, search, earliest + passed)


@packet_func
def _list(arguments: Arguments, table: Listing, item: Packet) -> None:
    def window(place: Packet, so_far: tuple[Packet, Packet]) -> tuple[Packet, Packet]:
        (low, high), (last_start, longest) = _group(arguments, table, place), so_far
        stop = place + 1 + table.lead

        def in_time() -> tuple[Packet, Packet]:
            start = _start_in_time(arguments, table, place, maximum(low, last_start))
            return start, when(
                table.lead < 0, lambda: _first_at_time(arguments, place, start), stop
            )

        start, stop = when(listing_switches.reads_times != 0, in_time, (stop - table.window, stop))
        start, stop = where(low < high, (maximum(start, low), minimum(stop, high)), (low, low - 1))
        for word, end in enumerate((start, stop)):
            store(arguments.windows + 8 * place + 4 * word, end.astype(I32))
        # A window that leaves out its place is measured up to there.
        reach = where(low < high, maximum(stop, place + 1) - start, 0)
        return start, maximum(longest, reach)

    first, zero = item * table.rows_per_item, constant(0, I64)
    last = minimum(first + table.rows_per_item, table.rows)
    store(arguments.longest + 8 * item, over(first, last, 1, window, (zero, zero))[1])


@dpex.kernel
def list_windows(item: Any, scratch: Any, arguments: Arguments) -> None:
    table = read_listing(arguments.table)
    number = group_of(item, arguments) * item.get_local_range(0) + item.get_local_id(0)
    if number * table.rows_per_item < table.rows:
        _list(arguments, table, number)
