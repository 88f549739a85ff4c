"""Listing the spans of long segments, so that the host need not see the offsets.

A long segment holds at least one row that is a multiple of the longest span. Each such row has an
entry in both lists: the span that goes on from it, and for a segment's first, the spans to merge.
"""

from typing import Any

import numba_dpex as dpex

from ..abi.rows import Cutting
from ..abi.tasks import SPAN_WORDS, Arguments, Span
from ..dpex.bridge import packet_func
from ..dpex.memory import store
from ..packets.flow import first_true
from ..packets.packet import I64, Packet, constant, load, minimum, where
from ..traversals.geometry import group_of, table_reader
from ..traversals.spans import segment

read_cutting = table_reader(Cutting)


@packet_func
def _list(arguments: Arguments, table: Cutting, entry: Packet) -> None:
    offsets, longest, zero = arguments.offsets, table.longest_span, constant(0, I64)
    row = entry * longest
    number = first_true(lambda n: load(offsets + 8 * n + 8, I64) > row, zero, table.segments - 1)
    start, stop, _ = segment(offsets, number, table.rows)
    is_long = (stop - start > longest) & (start <= row) & (row < stop)
    is_first = is_long & (row - start < longest)
    first = where(is_first, start, row)
    span = Span(first, where(is_long, minimum(row + longest, stop) - first, -1), zero)
    spans = where(is_first, (stop - row + longest - 1) // longest, -1)
    lists = (arguments.spans, span), (arguments.merges, Span(entry, spans, number * table.columns))
    for address, fields in lists:
        for word, field in enumerate(fields[:3]):
            store(address + 8 * (SPAN_WORDS * entry + word), field)


@dpex.kernel
def cut_segments(item: Any, scratch: Any, arguments: Arguments) -> None:
    table = read_cutting(arguments.table)
    entry = group_of(item, arguments) * item.get_local_range(0) + item.get_local_id(0)
    if entry < table.entries:
        _list(arguments, table, entry)
