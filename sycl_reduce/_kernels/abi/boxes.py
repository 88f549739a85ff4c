"""Windows that are boxes, and that one launch finishes from rows in local memory."""

from enum import IntEnum
from typing import Any, NamedTuple

from .loads import Boundary, LoadArguments, LoadSwitches
from .records import Switches
from .results import Parameters, Results
from .running import Running
from .tasks import Position, Word

MAX_LEVELS, LEVEL_BITS = 4, 4
NETWORK_HOOK = "network"
MAX_NETWORK_ROWS = 4  # One network serves the windows of up to this many neighbouring rows.


class BoxAxis(NamedTuple):
    """The window of result i has the `window` places from `i - back` on."""

    length: Word
    outputs: Word
    window: Word
    back: Word


class Lines(NamedTuple):
    """Where a reducer's states lie in local memory, in cells."""

    line: Word = 0  # the length of the staged row, and of each level's
    ring_at: Word = 0
    ring_line: Word = 0
    cells: Word = 0  # of all of them


class Box(NamedTuple):
    """What follows the axes in the table. The layout has the strides of the lanes and the rows."""

    running: Running  # for its `min_count` and its fills
    lanes: BoxAxis
    rows: BoxAxis
    planes: BoxAxis
    plane_stride: Position
    constant: Parameters  # the bits of what a constant boundary supplies
    constant_counts: Word  # It does not, if it is a NaN that is skipped.
    lines: Lines


class BoxSwitches(NamedTuple):
    lane_boundary: Word = Boundary.NEAREST
    row_boundary: Word = Boundary.NEAREST
    plane_boundary: Word = Boundary.NEAREST
    spacing: Word = 1  # the lanes from one place to the next, such as a pixel's channels
    plane_taps: Word = 1  # the window's length across the planes
    has_counts: Word = 0  # local memory also says how many values each cell has
    dense_results: Word = 0  # the results of neighbouring lanes are neighbours
    prefetches: Word = 0


class MergeSwitches(NamedTuple):
    """How a reducer's states are merged.

    Along the lanes, a window grows level by level. A level merges `taps` windows of the level
    before, and then `extras` single places. Both fields have LEVEL_BITS for each level, and the
    last level is lowest.
    """

    taps: Word = 1
    extras: Word = 0
    row_taps: Word = 1  # the rows that are merged afresh for each result, or 0 to share the merges


class Network(NamedTuple):
    """What a selection network reads in local memory, and what it finds."""

    taps: tuple[int, ...]  # the byte offsets of the keys that a window has in one row
    row_bytes: int
    rows: int  # of a window
    windows: int  # in neighbouring rows
    counts_at: int  # the bytes from a key to its count, or 0 if every window is full
    ranks: tuple[tuple[int, int], ...]  # The last pair is for a full window, and so on backwards.


class Selected(NamedTuple):
    """What the network gives for each window."""

    low: Any  # the keys that the quantile lies between
    high: Any
    least: Any
    size: Any


class Fractions(IntEnum):
    """How far a quantile is from the lower key to the higher one."""

    NONE = 0
    HALF = 1
    LISTED = 2  # The table ends with one for each count.


class NetworkSwitches(NamedTuple):
    windows: Word = 1
    line: Word = 0
    counts_at: Word = 0
    fractions: Word = Fractions.NONE
    interpolates: Word = 0  # the results are floats
    network: Any = None  # The hook is filled in from this.


class BoxArguments(NamedTuple):
    loads: LoadArguments
    parameters: Parameters
    results: Results | None


def spliced_hooks(switches: Switches) -> list[str]:
    """Return the operands of the hooks that a launch fills in."""
    network = [NETWORK_HOOK] if switches.of(NetworkSwitches).network else []
    return [*dict(switches.of(LoadSwitches).formulas), *network]
