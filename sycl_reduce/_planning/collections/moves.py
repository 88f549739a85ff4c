"""Launches that move values to their groups on the CPU, so that groups become plain segments."""

import numpy as np

from ..._kernels.abi.rows import (
    CountingSort,
    LabelCountArguments,
    MoveArguments,
    MovingSwitches,
    PlacingArguments,
)
from ..arguments import ERROR_FLAG
from ..plan import Builder, Result
from ..problem import Limits, ceil_div, round_up
from ..requests import Stored
from ..switches import storage_switches

ROWS_PER_COUNT = 2  # so that the counts stay a small part of the input
MIN_CHUNK = 1 << 14
LINE_ALIGNMENT = 32  # Cores that share a cache line of counts would stall each other.
CACHED_GROUPS = 1 << 13
COUNT = np.dtype("i4")


def _table(limits: Limits, labels: Stored, rows: int, groups: int) -> CountingSort:
    line = round_up(groups + 1, LINE_ALIGNMENT)
    chunks = max(1, min(limits.compute_units, rows // max(MIN_CHUNK, ROWS_PER_COUNT * groups)))
    return CountingSort(rows, groups, labels.strides[0], ceil_div(rows, chunks), chunks, line)


def add_counts(builder: Builder, labels: Stored, rows: int, groups: int) -> None:
    """The results are the places for `add_move`, the groups' offsets, and where labels fall."""
    table = _table(builder.limits, labels, rows, groups)
    builder.untiled("count_labels")
    builder.add_result(Result("places", (table.chunks + 1, table.line), COUNT))
    builder.add_result(Result("offsets", (groups + 1,), np.dtype("i8")))
    builder.add_result(Result("falls", (table.chunks,), COUNT))
    counting, reading = (
        LabelCountArguments("labels", "places", "falls", ERROR_FLAG),
        storage_switches({"labels": labels}),
    )
    builder.primitive("count_labels", table, counting, table.chunks, 1, [reading])
    builder.primitive("place_groups", table, PlacingArguments("places", "offsets"), 1, 1)


def add_move(builder: Builder, labels: Stored, values: Stored, rows: int, groups: int) -> None:
    table = _table(builder.limits, labels, rows, groups)._replace(value_stride=values.strides[0])
    builder.untiled("move_values")
    builder.scratch("cursors", COUNT.itemsize * table.chunks * table.line)
    moving = MovingSwitches(values.dtype.itemsize, int(groups > CACHED_GROUPS))
    arguments = MoveArguments("labels", "values", "places", "cursors", "moved", ERROR_FLAG)
    builder.primitive(
        "move_values",
        table,
        arguments,
        table.chunks,
        1,
        [storage_switches({"labels": labels}), moving],
    )
