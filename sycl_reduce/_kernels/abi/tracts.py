"""Moving quantiles and ranks along one axis, from a sort of each tract.

A *tract* is the values that a block of neighbouring windows covers.
"""

from enum import IntEnum
from typing import NamedTuple

from .loads import Boundary, LoadArguments
from .order import Ranking, Ties
from .results import Results
from .running import Running
from .tasks import Word

DIGITS, MAX_DIGIT_BITS = 3, 11  # of the CPU's radix sort
FAN_BITS = 4  # A count in the CPU's tree stands for 2 ** this of the level below.
WORD_BITS = 32  # the places that share a count in a level of a wavelet matrix


class Tracts(NamedTuple):
    """What follows the axes in the table. The quantiles' shares follow it."""

    running: Running
    ranking: Ranking
    capacity: Word  # the most values of a tract
    pitch: Word = 0  # CPU: the bytes of a work-group's scratch memory
    digit_bits: Word = 0
    first: Word = 0  # GPU: the number of the batch's first tract
    batch: Word = 0  # its tracts
    level: Word = 0  # the bit that a launch splits by; or for the results, how many there are


class Phase(IntEnum):
    """A GPU's launches, in their order. A sort follows the first."""

    LIST = 0
    INDEX = 1
    COUNT = 2  # This and the next are repeated for each level.
    SPLIT = 3
    READ = 4


class TractSwitches(NamedTuple):
    boundary: Word = Boundary.NONE
    listed: Word = 0  # a table has the ends of each window
    gives_ranks: Word = 0  # and not quantiles
    ties: Word = Ties.AVERAGE
    are_groups: Word = 0  # each window is a whole group
    interpolates: Word = 0
    levels: Word = 0  # of the CPU's tree of counts
    phase: Word = Phase.LIST


class SweepingArguments(NamedTuple):
    loads: LoadArguments
    windows: Word
    memory: Word
    results: Results


class WaveletArguments(NamedTuple):
    loads: LoadArguments
    windows: Word
    items: Word
    indices: Word  # where each value is among the sorted ones
    unsplit: Word  # the indices in the order of one level
    split: Word  # and of the next
    counts: Word
    totals: Word
    levels: Word
    results: Results | None
