"""Quantiles, top-k, histograms, ranks and modes."""

from enum import IntEnum
from typing import Annotated, Any, NamedTuple

from .loads import Boundary, LoadArguments
from .results import Results
from .tasks import Flag, Position, SpanArguments, Word

MAX_WINDOW_AXES, BOUNDARY_BITS = 3, 4
SORT_LANES = 8  # The CPU sorts this many runs side by side.
MAX_TARGETS = 8
MAX_LIMBS = 5
CACHE_UNROLL = 4  # A selection takes this many packets of keys at a time.
BOARD_BYTES = 16  # Each work-item has this much local memory to share values with its team.
BIN_COPIES = 4  # of each count by which a selection narrows, so that neighbours do not wait
MOST_ZONES, ZONE_BYTES = 256, 16  # It notes the least and the largest value of each zone.
ITEM_BYTES = 16  # An item is two words, such as a key and a place.


class Bins(IntEnum):
    """What decides a value's bin in a tally."""

    SINGLE = 0
    KEY_DIGITS = 1
    PLACE_DIGITS = 2  # of the index, among the values that tie
    EDGES = 3
    VALUES = 4


class Amount(IntEnum):
    """What a value brings to its bin."""

    ONE = 0
    HEAVIEST = 1  # the bin keeps the top 32 bits of the largest magnitude among its weights
    SHARE = 2  # the weight, in fixed point beside the slice's heaviest, rounded up
    LIMB = 3  # a part of the weight, in fixed point beside its bin's heaviest
    INTEGER = 4  # an integer weight, as it is


class Rounding(IntEnum):
    """What a quantile's method does with a place between two ranks."""

    NONE = 0
    DOWN = 1
    UP = 2
    NEAREST = 3
    MIDPOINT = 4
    AVERAGED = 5
    CLOSEST = 6


class ItemKind(IntEnum):
    """What a sort puts in order, as pairs of words."""

    LEADERS = 0  # a key and its place, as top_k ranks them
    PLACES = 1  # a key and its place
    VALUES = 2  # a label and a key
    WEIGHTS = 3  # a key and the bits of its weight


class Ties(IntEnum):
    """The rank that equal values get."""

    AVERAGE = 0
    MIN = 1
    MAX = 2
    DENSE = 3
    ORDINAL = 4


class OrderSwitches(NamedTuple):
    across: Word = 0  # CPU: each lane is a slice of its own
    interpolates: Word = 0  # quantiles: results are floats between two values
    boundaries: Word = Boundary.NONE  # of a moving quantile, with BOUNDARY_BITS for each axis
    ranks_top: Word = 0  # 1 ranks the smallest first, and 2 the largest; NaN leads in both
    writes_results: Word = 0  # this is the last of a kernel's launches
    bins: Word = Bins.SINGLE
    amount: Word = Amount.ONE
    targets: Word = 0  # how many targets a slice has in a round of a radix select
    first_round: Word = 0
    in_global: Word = 0  # tally: the bins do not fit in local memory
    shares_counts: Word = 0  # tally: other tasks add to a slice's bins too
    starts_cells: Word = 0  # digitize: this is the first of the operands
    items: Word = ItemKind.LEADERS
    unites_zeros: Word = 0  # listing items: -0.0 has the key of 0.0
    packs_items: Word = 0  # sorting runs: a key and a place in the run share a word
    counts_distinct: Word = 0  # ranks: this launch only counts the values that start in each block


# These kernels go through the slices.


class SelectArguments(NamedTuple):
    loads: LoadArguments
    spans: SpanArguments | None
    results: Results


class NarrowArguments(NamedTuple):
    loads: LoadArguments
    spans: SpanArguments | None
    changed: Flag  # two reads of the data disagree
    results: Results


class TallyArguments(NamedTuple):
    loads: LoadArguments
    spans: SpanArguments | None
    targets: Word
    heaviest: Word  # the weights that an earlier tally has found
    counts: Word
    changed: Flag  # two reads of the data disagree


class CollectArguments(NamedTuple):
    loads: LoadArguments
    spans: SpanArguments | None
    targets: Word
    item_counts: Word
    items: Word


class SiftArguments(NamedTuple):
    loads: LoadArguments
    spans: SpanArguments | None
    items: Word


class DigitizeArguments(NamedTuple):
    loads: LoadArguments
    cells: Word


class ItemListArguments(NamedTuple):
    loads: LoadArguments
    items: Word
    bad_label: Flag | None


# These take the steps between them. `listed_spans` names the slices, if only some take part.


class RefineArguments(NamedTuple):
    listed_spans: Word
    counts: Word
    targets: Word
    next_targets: Word
    changed: Flag
    results: Results | None


class WeighArguments(NamedTuple):
    listed_spans: Word
    heaviest: Word
    limbs: Annotated[tuple, MAX_LIMBS]
    results: Results


class RunMergeArguments(NamedTuple):
    listed_spans: Word
    items: Word
    merged: Word
    targets: Word
    item_counts: Word
    changed: Flag | None
    results: Results | None


class RunSortArguments(NamedTuple):
    items: Word
    sorted: Word


class RankArguments(NamedTuple):
    items: Word
    distinct_counts: Word
    results: Results | None


class ModeArguments(NamedTuple):
    items: Word
    votes: Word
    results: Results | None


class QuantileArguments(NamedTuple):
    items: Word
    results: Results


class Ranking(NamedTuple):
    """What follows the axes in the table of an order statistic. Each kernel uses some."""

    each: Word = 0  # how many results each slice has
    first: Word = 0  # the first of those results that this launch computes
    count: Word = 0  # quantiles in the launch; or top_k's k, where `each` counts a slice's items
    rounding: Word = 0
    count_shift: Word = 0  # a quantile is a share of the count plus this
    min_count: Word = 1
    fill: Word = 0  # the bits of the result for fewer than `min_count` values
    bins: Word = 0  # how many bins a tally has for one slice
    copies: Word = 1  # copies of a slice's bins in local memory, so that neighbours do not wait
    shift: Word = 0  # the position of the digit's lowest bit
    bits: Word = 0
    limb: Word = 0  # the limb that a tally adds up; for `weigh`, the count of limbs
    limb_bits: Word = 0
    run: Word = 0  # items in each sorted run that is to be merged
    items: Word = 0  # how many items a sorted slice has
    block: Word = 0  # sorted items that a work-item merges or reads
    ties: Word = Ties.AVERAGE
    origin: Word = 0  # the unsigned key from which digits count
    capacity: Word = 0  # the keys that a narrowed selection can hold


class Share(NamedTuple):
    """A quantile, in units of 2 ** -63 and 2 ** -127, and its method's offset in fixed point."""

    high: Word
    low: Word
    whole_offset: Word
    fraction_offset: Word


class Binning(NamedTuple):
    """A histogram's edges, as keys and as bits of floats. A key for each bin's start follows."""

    lowest: Word
    highest: Word
    last_bin: Word
    origin: Word  # a bin is about (value - origin) * scale
    scale: Word
    sure_above: Word  # that guess is sure if its fraction is between `sure_above` and `sure_below`
    sure_below: Word
    reach: Word  # how many bins the guess can be off by; a power of two


class Target(NamedTuple):
    """What the rounds of a radix select know of the value at one rank."""

    prefix: Word  # the digits of the value's key that are known so far
    place: Word  # the digits of the value's place that are known so far
    rank: Word  # among the values with those prefixes; negative once all of them are wanted
    fraction: Word  # how far the quantile is on the way to the next rank
    is_found: Word
    size: Word  # the values that the next read must find, unless the data has changed


class WindowAxis(NamedTuple):
    """An axis of a moving quantile's windows. Three of them follow its shares."""

    length: Word = 1
    window: Word = 1
    stride: Any = Position()
