"""What every kernel shares: its table, and how it finds its tasks there."""

from enum import IntEnum
from typing import Any, NamedTuple

# An int on the host, a 64-bit integer in a kernel. In a plan, an argument may also be the name of
# a buffer or of a word that each run supplies, or None if the launch's switches rule out its use.
Word = Any
# Any family's record of arguments. Shared code reads only the fields that many of them have. In a
# kernel, the record starts with two more: the address of the `table`, and the `first_group` of the
# submission.
Arguments = Any

ENTRY = "reduce"
CACHE_LINE = 64


class Spans(IntEnum):
    """Where tasks of uneven length are described."""

    NONE = 0
    OFFSETS = 1  # segment i is from entry i to entry i + 1 of the run axis
    ROWS = 2  # a table of Span, on the run axis
    MEMBERS = 3  # a table of Span, each on a run of its own


class TaskSwitches(NamedTuple):
    team: Word = 1  # work-items that share a task; a power of two
    task_rank: Word = 0  # the table's number, if it is small
    step_rank: Word = 0
    run_step: Word = 0  # bytes between values of x along the run, if they are adjacent
    only_block: Word = 0  # the length of a short run that is all of each task
    spans: Word = Spans.NONE
    banded: Word = 0  # a span has a step for each block


class Flag(NamedTuple):
    """A task raises it by storing the ticket, which no earlier launch had, at the address."""

    address: Word
    ticket: Word


class SpanArguments(NamedTuple):
    table: Word  # of the kind that the switch `spans` names
    bad_offsets: Flag


class Span(NamedTuple):
    """A part of a run. The host holds a table of them as arrays."""

    row: Word
    length: Word  # negative for an entry that is not in use
    out: Word = 0  # an offset that is added to the task's `out`
    # These describe the run of a batch's member:
    x: Word = 0
    stride: Word = 0
    first_index: Word = 0
    index_stride: Word = 0
    # The addresses of the member's other operands, which are contiguous:
    y: Word = 0
    weights: Word = 0
    mask: Word = 0


class WindowEnds(NamedTuple):
    """A listed window, as two 32-bit places."""

    start: Word
    stop: Word


class Position(NamedTuple):
    """Everything that moves linearly along an axis. An axis's stride is a Position too."""

    # The operands, in bytes.
    x: Word = 0
    y: Word = 0  # a second input
    weights: Word = 0
    bias: Word = 0
    mask: Word = 0
    labels: Word = 0
    leaf0: Word = 0  # the arrays of expressions
    leaf1: Word = 0
    leaf2: Word = 0
    leaf3: Word = 0
    leaf4: Word = 0
    leaf5: Word = 0
    leaf6: Word = 0
    leaf7: Word = 0
    # The rest count elements.
    reduced_index: Word = 0  # flat, in C order over the reduced axes
    output: Word = 0  # in a layer's output
    out: Word = 0  # among the results, or the states that are written in their place
    state: Word = 0  # among the states that are read
    along: Word = 0  # on the run axis
    across: Word = 0  # on the lane axis
    step: Word = 0  # a task's first step
    band: Word = 0  # among interleaved bands
    span: Word = 0


class Layout(NamedTuple):
    """The head of a launch's table. The task axes and then the step axes follow it.

    An axis is its extent and its stride, and the fastest-varying comes first. A task is one
    output, or one strip of them, over one split of the reduced axes. A step is one block of the
    run axis, which is the reduced axis that tiles are cut from.
    """

    start: Position  # This is not zero when reversed axes are walked forwards.
    run: Position
    lane: Position  # the stride between the lanes of a packet
    run_length: Word = 0
    block: Word = 0
    steps: Word = 0
    steps_per_task: Word = 0
    step_rank: Word = 0
    tasks: Word = 0
    tasks_per_group: Word = 0
    task_rank: Word = 0
    reduced_count: Word = 0  # how many values each result is reduced from
    lane_length: Word = 1  # outer: extent of the lane axis, times `joined_rows`
    strip: Word = 1  # outer: lanes in a task
    joined_rows: Word = 1  # outer: rows laid side by side to fill the lanes
    full_bands: Word = 0  # outer: later interleaved bands lack their last row
    ahead: Word = 0  # bytes from a load to its prefetch
    longest_span: Word = 0  # a longer segment is left to a list of spans
    label_count: Word = 0
    team_is_adjacent: Word = 0  # panel: neighbouring work-items share a task


SPAN_WORDS = len(Span._fields)
POSITION_WORDS = len(Position._fields)
AXIS_WORDS = 1 + POSITION_WORDS
LAYOUT_WORDS = len(Layout._fields) + 3 * (POSITION_WORDS - 1)
