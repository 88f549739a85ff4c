"""Launches that sort rows by their labels, so that groups become segments."""

import numpy as np

from ..._kernels.abi.loads import ORDER_MARGIN, ROW_BITS
from ..._kernels.abi.rows import (
    CountScanArguments,
    OffsetArguments,
    SortArguments,
    SortPass,
    SortSwitches,
)
from ..arguments import ERROR_FLAG
from ..plan import Builder, Records, Result
from ..problem import Limits, ceil_div
from ..requests import Stored
from ..switches import storage_switches

MAX_SORTED_ROWS, MAX_GROUPS = 1 << ROW_BITS, (1 << (63 - ROW_BITS)) - 1
SCATTER_TEAM = 32  # a word has one bit for each member of the team
GPU_DIGIT_BITS, CPU_DIGIT_BITS = 6, 11
# the words that a team sorts in local memory, and the bytes for each
TILE, BYTES_PER_WORD = 1024, 12
CHUNKS_PER_UNIT = 16
MIN_ROWS_PER_COUNT = 16
TEAM, SCAN_TEAM = 256, 64
LABELS_PER_ITEM = 8
WORD = np.dtype("i8")


def most_rows(limits: Limits) -> int:
    """Return the most rows that one sort takes.

    More rows are sorted in pieces. Using only half of an allocation leaves room for the counts.
    """
    return min(MAX_SORTED_ROWS, limits.max_allocation // (2 * WORD.itemsize))


def team_of(limits: Limits, wanted: int = TEAM) -> int:
    return 1 if limits.is_cpu else min(wanted, limits.max_group_size // 2)


def _chunks(limits: Limits, rows: int, bins: int) -> int:
    filling = (
        limits.compute_units * 2
        if limits.is_cpu
        else limits.resident_items // 1024 * CHUNKS_PER_UNIT
    )
    return max(1, min(filling, rows // max(TILE, bins * MIN_ROWS_PER_COUNT)))


def add_scan(builder: Builder, rows: int, length: int, counts: str, totals: str) -> None:
    team, arguments = team_of(builder.limits, SCAN_TEAM), CountScanArguments(counts, totals)
    builder.primitive("scan", (length,), arguments, rows, team, local_bytes=4 * team)


def _add_pass(
    builder: Builder, table: SortPass, switches: Records, arguments: SortArguments
) -> None:
    counting, moving = (team_of(builder.limits, wanted) for wanted in (TEAM, SCATTER_TEAM))
    launch = table, arguments, table.chunks
    builder.primitive("count_digits", *launch, counting, switches, 4 * table.bins)
    add_scan(builder, table.bins, table.chunks, arguments.chunk_counts, arguments.digit_counts)
    add_scan(builder, 1, table.bins, arguments.digit_counts, "total")
    local_bytes = 16 * table.bins + BYTES_PER_WORD * table.tile
    builder.primitive("scatter", *launch, moving, switches, local_bytes)


def add_sort(builder: Builder, labels: Stored, rows: int, groups: int) -> None:
    """Add the launches of a radix sort of rows by label.

    The result "order" holds the sorted words, and "offsets" holds each group's place among them.
    """
    limits, bits = builder.limits, max(1, groups.bit_length())
    passes = ceil_div(bits, CPU_DIGIT_BITS if limits.is_cpu else GPU_DIGIT_BITS)
    digit_bits = ceil_div(bits, passes)
    chunks = _chunks(limits, rows, bins := 1 << digit_bits)
    table = SortPass(
        rows,
        groups,
        labels.strides[0],
        ceil_div(rows, chunks),
        chunks,
        bins=bins,
        tile=0 if limits.is_cpu else TILE,
    )
    builder.untiled("sort")
    builder.add_result(Result("order", (rows + ORDER_MARGIN,), WORD))
    builder.add_result(Result("offsets", (groups + 1,), WORD))
    builder.scratch("unsorted", 8 * rows * (passes > 1))
    for name, counts in (("counts", bins * chunks), ("totals", bins), ("total", 1)):
        builder.scratch(name, 4 * counts)
    reading = [storage_switches({"labels": labels}), SortSwitches(reads_labels=1)]
    for number in range(passes if rows else 0):
        earlier, later = ("unsorted", "order")[:: 1 if (passes - number) % 2 else -1]
        labelled, unsorted = (None, earlier) if number else ("labels", None)
        arguments = SortArguments(labelled, unsorted, later, "counts", "totals", ERROR_FLAG)
        digit = table._replace(shift=ROW_BITS + number * digit_bits)
        _add_pass(builder, digit, [] if number else reading, arguments)
    table = table._replace(chunk=TEAM * LABELS_PER_ITEM)
    groups, finding = ceil_div(groups + 1, table.chunk), OffsetArguments("order", "offsets")
    builder.primitive("find_offsets", table, finding, groups, team_of(limits))
