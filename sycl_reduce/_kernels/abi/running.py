"""Scans and moving windows."""

from enum import IntEnum
from typing import NamedTuple

from .loads import Boundary, LoadArguments
from .results import Parameters, Results, States
from .tasks import Flag, Word


class Written(IntEnum):
    """What a launch writes."""

    RESULTS = 0
    TOTALS = 1  # the state of each task, for a later merge
    STATES = 2  # the state of each window, for a window along another axis


class FrameSwitches(NamedTuple):
    writes: Word = Written.RESULTS
    boundary: Word = Boundary.NONE
    fills: Word = 0  # a result may have too few values
    as_floats: Word = 0  # bytes of the floats that integer results become


class Running(NamedTuple):
    """What follows the axes in the table of a scan or a moving window."""

    outputs: Word  # how many results lie along the axis
    window: Word = 1
    lead: Word = 0  # from a result's index to that of its window's last value
    block: Word = 1  # the results that share one pass over the starts of their windows
    overhang: Word = 0  # the values between a block's suffixes and its core
    stage_length: Word = 0  # places that are staged at a time
    min_count: Word = 0
    single_fill: Word = 0  # the bits of the result for fewer than `min_count` values
    double_fill: Word = 0
    integer_fill: Word = 0
    results_at: Word = 0  # This and the next two are byte offsets in local memory.
    states_at: Word = 0
    suffixes_at: Word = 0
    columns: Word = 1  # the distance, in states, from one chunk's carry to the next
    fan: Word = 1  # chunks that share a far carry
    halo: Word = 0  # a team's first blocks, which only supply the windows of its others
    gap: Word = 0  # the values in the middle of a long window, whose state is stored


class Prefetch(IntEnum):
    NONE = 0
    ACROSS_COLUMNS = 1
    ALONG_ROWS = 2


class RunningSwitches(NamedTuple):
    """Those of the CPU's kernel."""

    windowed: Word = 0  # the launch computes windows, and not a scan
    has_cores: Word = 0  # a window is longer than the stage
    has_carries: Word = 0  # a scan is in several chunks
    stage: Word = 0  # places that local memory has room for
    all_valid: Word = 0  # no result depends on a place without a value
    writes_rows: Word = 0  # a sequence's results are neighbours
    prefetch: Word = Prefetch.NONE


class RunningArguments(NamedTuple):
    loads: LoadArguments
    cores: States | None
    carries: States | None
    parameters: Parameters
    results: Results | None
    states: States | None


SCAN_PLACES = 16  # in a work-item's block of a scan
LONE_SHELVES = 3  # A lone work-item holds its block, and the two in which its windows start.
CHAIN_BITS = 4  # One work-item finds the carries of 2 ** this blocks of a scan.


class BlockSwitches(NamedTuple):
    """How a team lies on its sequences, in blocks of places, and how it uses its local memory."""

    depth_bits: Word = 0  # 2 ** this work-items take the same sequence
    breadth_bits: Word = 0  # 2 ** this sequences go side by side
    along: Word = 0  # the places of a sequence are neighbours in memory, and not the sequences
    dense_results: Word = 0  # the results of a sequence are neighbours
    has_flags: Word = 0  # a plane of cells says which values count
    shelves: Word = 1  # the blocks of values that each work-item holds
    # These are byte offsets. The values come first.
    results_at: Word = 0
    states_at: Word = 0
    votes_at: Word = 0


class ScanSwitches(NamedTuple):
    carry_levels: Word = 0


class ScanArguments(NamedTuple):
    loads: LoadArguments
    near_carries: States | None
    far_carries: States | None
    parameters: Parameters
    results: Results | None
    states: States | None


class Cores(IntEnum):
    """Where the state of the whole blocks inside a work-item's windows comes from."""

    NONE = 0
    OF_BLOCKS = 1
    WITH_GAP = 2  # The state of the windows' middle is stored.


class WindowSwitches(NamedTuple):
    rim: Word = 1  # the window's length without its core, which is less than two blocks
    restarts: Word = 1  # a bit for each place of a block at which a short window starts afresh
    overhang: Word = 0  # the values before the block that its last window has outside its core
    cores: Word = Cores.NONE
    lone_blocks: Word = 0  # Unless this is 0, each work-item goes alone through so many blocks.
    reads_states: Word = 0  # the values are an earlier launch's states, at their `reduced_index`


class WindowArguments(NamedTuple):
    loads: LoadArguments
    earlier_states: States | None
    gaps: States | None
    parameters: Parameters
    results: Results | None
    states: States | None


class RangeKind(IntEnum):
    """How the ranges kernel goes along its axis."""

    WINDOWS = 0  # of one length
    LISTED_WINDOWS = 1  # A table has the ends of each.
    SORTED_SCAN = 2  # The rows are sorted by label, and each group is scanned.
    LABELLED_SCAN = 3  # The rows stay in their order, and each label has a state.


class RangeSwitches(NamedTuple):
    kind: Word = RangeKind.WINDOWS
    reads_states: Word = 0  # the values are the states of an earlier launch
    has_carries: Word = 0


class RangeArguments(NamedTuple):
    loads: LoadArguments
    earlier_states: States | None
    windows: Word  # a table of WindowEnds
    offsets: Word  # where each group starts among the sorted rows
    restarts: Word  # whether each chunk's last group starts within it
    carries: States | None
    bad_label: Flag | None
    stacks: States  # Its plane is that of one work-group.
    parameters: Parameters
    results: Results | None
    states: States | None


class CarrySwitches(NamedTuple):
    restarts: Word = 0  # a chunk may begin a new group
    resumes: Word = 0  # the scan starts from an earlier piece's total


class CarryArguments(NamedTuple):
    chunks: States  # Each one's state becomes its carry.
    restarts: Word
    earlier_totals: States | None
    totals: States
    parameters: Parameters


class ListingSwitches(NamedTuple):
    within_groups: Word = 0
    reads_times: Word = 0  # a window reaches back by a span of time


class ListingArguments(NamedTuple):
    order: Word
    offsets: Word
    times: Word
    reaches: Word  # the time from which each place's window reaches back
    windows: Word
    longest: Word  # of each work-item's windows


class Listing(NamedTuple):
    """The table of the kernel that lists windows."""

    rows: Word
    rows_per_item: Word
    label_count: Word
    window: Word  # the window's length in places, or its span if there are times
    lead: Word
