"""What the host and the kernels agree on: arguments, tables and switches."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

# An int on the host, a 64-bit integer in a kernel.
Word = Any

# Packets in a register tile of the CPU traversals.
TILE_DEPTH = 8
# Values in a packet of the panel traversal.
PANEL_PACKET = 4
# A lane counts in float32 between merges, so it may take no more values than this.
MAX_VALUES_PER_LANE = 1 << 24
CACHE_LINE, MAX_PREFETCH_LINES = 64, 4
MAX_RESULTS = 6
MAX_WINDOW_AXES = 3
SORT_LANES = 8  # The CPU sorts this many runs side by side.
MAX_TARGETS = 8
CACHE_UNROLL = 4  # A selection takes this many packets of keys at a time.
BOARD_BYTES = 16  # Each work-item has this much local memory to share values with its team.
ITEM_BYTES = 16  # An item is two words, such as a key and a place.
# The expressions of one call may hold this many arrays, and this many real parts of scalars.
MAX_LEAVES, MAX_SCALARS = 8, 24
# A layer's sweep loads this many packets before it stores any.
IN_FLIGHT = 4
ENTRY = "reduce"
# A sorted word has a row's number in this many low bits, and the row's label above them.
ROW_BITS = 30
ORDER_MARGIN = 64  # The CPU may read this many words past the end of `order`, to prefetch rows.
# In the compiler's messages, what follows this is about a user's own code.
USER_ERROR = "USER ERROR\n"
# What a user's reducer may call from `math`, with NumPy's name for each.
MATH_FUNCTIONS = {
    **{name: name for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sqrt")},
    **{name: name for name in ("hypot", "copysign", "fabs", "floor", "ceil")},
    **{name: name for name in ("isfinite", "isinf", "isnan")},
    "atan2": "arctan2",
    "pow": "power",
}

# A stored type's code is its place here. Complex data is read as two of its real type.
# To NumPy, bfloat16 is two bytes of no known kind.
STORED_TYPES = ("b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "V2", "f2", "f4", "f8")
BFLOAT16_SIZE = 3  # This code stands for bfloat16 among the sizes of results.


class Access(IntEnum):
    """How the lanes of a packet lie in memory."""

    ABSENT = 0
    CONTIGUOUS = 1
    BROADCAST = 2
    GATHER = 3
    TRANSPOSED = 4  # each lane has its own short contiguous run
    MIXED = 5  # contiguous or a gather, as each span turns out
    ALTERNATE = 6  # every other value, as in one part of complex data


class ChannelStep(IntEnum):
    """What the channels kernel does."""

    INVERT = 0  # running statistics to coefficients
    BLEND = 1  # a batch's statistics into the running ones
    REPEAT = 2  # a group's coefficients for each of its channels


class Spans(IntEnum):
    """Where tasks of uneven length are described."""

    NONE = 0
    OFFSETS = 1  # segment i is from entry i to entry i + 1 of the run axis
    ROWS = 2  # a table of Span, on the run axis
    MEMBERS = 3  # a table of Span, each on a run of its own
    WINDOWS = 4  # a table of WindowEnds, on the run axis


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


class Boundary(IntEnum):
    """What a window finds beyond the ends of its axis. The names are those of scipy.ndimage."""

    NONE = 0
    REFLECT = 1
    NEAREST = 2
    MIRROR = 3
    WRAP = 4


class Written(IntEnum):
    """What a launch writes."""

    RESULTS = 0
    TOTALS = 1  # the state of each task, for a later merge
    STATES = 2  # the state of each window, for a window along another axis


class Walk(IntEnum):
    """How the ranges kernel goes along its axis."""

    WINDOWS = 0  # of one length
    LISTED_WINDOWS = 1  # A table has the ends of each.
    SORTED_SCAN = 2  # The rows are sorted by label, and each group is scanned.
    LABELLED_SCAN = 3  # The rows stay in their order, and each label has a state.


class Items(IntEnum):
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


class Node(NamedTuple):
    """A step of an expression."""

    name: str  # NumPy's name for the function, or "array" or "scalar"
    dtype: np.dtype
    inputs: tuple[int, ...]  # earlier nodes; an array's leaf; or the words of a scalar's parts


Formula = tuple[Node, ...]  # the last node is the result


class Leaf(NamedTuple):
    """How one of an expression's arrays is read."""

    dtype: np.dtype
    access: Access


class HookInputs(NamedTuple):
    """A hook's arguments. A packet of a leaf starts at `start + run * offset`."""

    starts: Sequence[Word]
    runs: Sequence[Word]
    lanes: Sequence[Word]
    last_lane: Sequence[Word]
    offsets: Sequence[Word]
    scalars: Sequence[Word]


class Hook(NamedTuple):
    """A function that a packed kernel calls but lacks. It gives a tile of a computed operand."""

    operand: str
    element: str
    part: int  # 0 for the real part, 1 for the imaginary part
    count: int  # type: ignore[assignment]
    width: int
    has_lanes: int  # whether lanes have a stride of their own, as on the CPU
    is_whole: int  # the tile may be transposed

    @property
    def name(self) -> str:
        return ".".join(map(str, ("hook", *self)))

    @staticmethod
    def named(name: str) -> "Hook":
        _, operand, element, *numbers = name.split(".")
        return Hook(operand, element, *map(int, numbers))

    @property
    def returned(self) -> np.dtype:
        return np.dtype("i4" if self.element == "b1" else self.element)

    def inputs(self, words: Sequence[Word]) -> HookInputs:
        sizes = MAX_LEAVES, MAX_LEAVES, MAX_LEAVES * self.has_lanes, self.has_lanes, self.count
        source = iter(words)
        return HookInputs(*(list(islice(source, size)) for size in (*sizes, MAX_SCALARS)))


class Switches(NamedTuple):
    """Constants that are written into a kernel as it is loaded.

    The driver's compiler drops the branches that they rule out, so one kernel in the pack serves
    many types and options at the speed of a dedicated one.
    """

    x_type: Word = 0
    x_complex: Word = 0
    x_access: Word = 0
    y_type: Word = 0
    y_complex: Word = 0
    y_access: Word = 0
    weights_type: Word = 0
    weights_complex: Word = 0
    weights_access: Word = 0
    bias_type: Word = 0
    bias_access: Word = 0
    mask_access: Word = 0
    labels_type: Word = 0
    labels_access: Word = 0
    swapped: Word = 0  # a bit for each operand in the other byte order
    unsigned: Word = 0  # 64-bit integer elements are uint64
    coefficient_access: Word = 0
    statistic_size: Word = 0  # channels: bytes of the statistics that are read
    output_size: Word = 0  # layers: bytes of a value of the output
    fused: Word = 0  # layers: each task finds its own statistics
    bypass_alignment: Word = 0  # layers, CPU: the output's, if its stores go past the caches
    packets_across: Word = 0  # layers, panel: lanes are channels, and the run goes through rows
    channel_step: Word = 0
    exponentiates: Word = 0  # layers: softmax
    skip_nan: Word = 0
    magnitude: Word = 0  # 1 reduces |x|, and 2 reduces whether x is not zero
    initial: Word = 0  # the argument `number` is one more value to reduce
    result_sizes: Word = 0  # four bits a result: bytes of its real type, or 0 if not wanted
    whole_tiles: Word = 1  # 0 if the run is shorter than a tile
    only_block: Word = 0  # the length of a short run that is all of each task
    tail: Word = 0  # how many of the last tile's places can hold a value
    packed: Word = 0  # panel: 1 if whole tiles load as packets, 2 if the last tile does too
    misaligned: Word = 0  # panel: an array starts off a packet's boundary
    short_rows: Word = 0  # outer: each lane reads its own row; 2 if those are far apart
    prefetch: Word = 0  # CPU: cache lines to ask for, `ahead` of each packet's load
    run_step: Word = 0  # bytes between values of x along the run, if they are adjacent
    stream_doublings: Word = 0  # CPU: a tile takes from 2 ** this distant parts of its block
    interleaved: Word = 0  # outer: a band's rows are far apart, and the next band's follow them
    folded: Word = 0  # outer: a packet's lanes span several rows
    team: Word = 1  # panel: work-items that share a task; a power of two
    task_rank: Word = 0  # panel: the table's number, if it is small
    step_rank: Word = 0
    spans: Word = Spans.NONE
    queues: Word = 0  # groups: values wait until they fill a tile
    indexed: Word = 0  # spans: the rows are listed in `order`
    banded: Word = 0  # outer: a span has a step for each block
    short_tiles: Word = 0  # panel: every tile is a last one, of `tail` places
    across: Word = 0  # streams: each lane is a slice of its own
    interpolates: Word = 0  # quantiles: results are floats between two values
    ranks_top: Word = 0  # 1 ranks the smallest first, and 2 the largest; NaN leads in both
    bins: Word = 0
    amount: Word = 0
    targets: Word = 0  # how many targets a slice has in a round of a radix select
    first_round: Word = 0
    last_round: Word = 0
    in_global: Word = 0  # tally: the bins do not fit in local memory
    shares_counts: Word = 0  # tally: other tasks add to a slice's bins too
    windowed: Word = 0  # running: the launch computes windows, and not a scan
    boundary: Word = Boundary.NONE
    walk: Word = Walk.WINDOWS
    reads_states: Word = 0  # ranges: the values are the states of an earlier launch
    reads_times: Word = 0  # listing windows: a window reaches back by a span of time
    items: Word = Items.LEADERS
    packs_items: Word = 0  # sorting runs: a key and a place in the run share a word
    unites_zeros: Word = 0  # listing items: -0.0 has the key of 0.0
    along: Word = 0  # running: neighbours in a team move neighbouring places, not sequences
    all_valid: Word = 0  # running: no result depends on a place without a value
    stage: Word = 0  # running: places that local memory has room for
    writes_rows: Word = 0  # running, CPU: a sequence's results are neighbours
    carries: Word = 0  # a scan's levels of carries; for a window, whether blocks have cores
    restarts: Word = 0  # carries: a chunk may begin a new group
    resumes: Word = 0  # carries: the scan starts from an earlier piece's total
    fills: Word = 0  # running: a result may have too few values
    as_floats: Word = 0  # running: bytes of the floats that integer results become
    reads_labels: Word = 0  # sort: this is the first pass, which makes words from labels
    merges_tables: Word = 0  # groups: this is the second launch
    shares_flag: Word = 0  # tasks stop once one of them is decided
    writes_states: Word = Written.RESULTS
    computed: Word = 0  # a bit for each operand that comes from a hook
    companions: Word = 0  # CPU: a bit for each operand that lies as x does, and is prefetched too
    tests_nan: Word = 0  # a bool of x says whether the value is NaN, not whether it is nonzero
    skips_weightless: Word = 0  # a value of weight 0 is left out, whatever it is
    marks_empty: Word = 0  # a mask may leave an extreme with no value
    # The hooks are filled in from these two fields.
    formulas: Any = ()  # pairs of an operand and its Formula
    leaves: Any = ()  # a Leaf for each slot


class Arguments(NamedTuple):
    """What a launch is given. All are addresses unless noted, and a kernel uses only some."""

    table: Word
    first_group: Word  # a number: a long launch goes in several submissions
    x: Word
    y: Word
    weights: Word
    bias: Word
    mask: Word
    labels: Word
    leaf0: Word
    leaf1: Word
    leaf2: Word
    leaf3: Word
    leaf4: Word
    leaf5: Word
    leaf6: Word
    leaf7: Word
    first_index: Word  # the index of x's first value, when x is a piece of a larger array
    number: Word  # bits of ddof, a norm's order, eps, a momentum or `initial`
    second_number: Word  # bits of a decay's alpha, or of the imaginary part of `initial`
    spans: Word
    order: Word  # words whose low ROW_BITS are rows
    source: Word  # a primitive's input, output and counts
    target: Word
    counts: Word
    totals: Word
    partials: Word  # states to merge
    partials_plane: Word  # how many states a field's plane holds
    states: Word  # states to write
    states_plane: Word
    flag: Word  # a task stores `ticket` here if it is decided, or finds its data bad or changed
    ticket: Word  # a number that no earlier launch had
    shift: Word  # statistics of a layer, from an earlier launch
    remainder: Word
    factor: Word
    variance: Word
    output: Word  # a layer's output
    result0: Word
    result1: Word
    result2: Word
    result3: Word
    result4: Word
    result5: Word
    scalar0: Word
    scalar1: Word
    scalar2: Word
    scalar3: Word
    scalar4: Word
    scalar5: Word
    scalar6: Word
    scalar7: Word
    scalar8: Word
    scalar9: Word
    scalar10: Word
    scalar11: Word
    scalar12: Word
    scalar13: Word
    scalar14: Word
    scalar15: Word
    scalar16: Word
    scalar17: Word
    scalar18: Word
    scalar19: Word
    scalar20: Word
    scalar21: Word
    scalar22: Word
    scalar23: Word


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


OPERANDS = Position._fields[: Position._fields.index("reduced_index")]
LEAVES = OPERANDS[-MAX_LEAVES:]
SCALARS = Arguments._fields[-MAX_SCALARS:]
COMPUTABLE = ("x", "y", "weights", "mask")
COMPANIONS = ("y", "weights", *LEAVES)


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
    lane_length: Word = 1  # outer: extent of the lane axis, times `fold`
    strip: Word = 1  # outer: lanes in a task
    fold: Word = 1  # outer: rows laid side by side to fill the lanes
    full_bands: Word = 0  # outer: later interleaved bands lack their last row
    ahead: Word = 0  # bytes from a load to its prefetch
    longest_span: Word = 0  # a longer segment is left to a list of spans
    label_count: Word = 0
    label_pitch: Word = 0  # the distance, in states, from one label's state to the next
    team_is_adjacent: Word = 0  # panel: neighbouring work-items share a task


class SortPass(NamedTuple):
    """The table of the sort's kernels. A work-group takes a chunk of the rows."""

    rows: Word
    label_count: Word
    label_stride: Word = 0
    chunk: Word = 0
    chunks: Word = 0
    shift: Word = 0  # the position of the digit's lowest bit in a word
    bins: Word = 0
    tile: Word = 0  # words that a team sorts in local memory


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
    stack_plane: Word = 0  # ranges: the states that a work-group has room for
    columns: Word = 1  # the distance, in states, from one chunk's carry to the next
    fan: Word = 1  # chunks that share a far carry
    far_plane: Word = 0


class WindowEnds(NamedTuple):
    """A listed window, as two 32-bit places. It is empty for a row that is in no group."""

    start: Word
    stop: Word


class Listing(NamedTuple):
    """The table of the kernel that lists windows."""

    rows: Word
    rows_per_item: Word
    label_count: Word
    window: Word  # the window's length in places, or its span if there are times
    lead: Word


class WindowAxis(NamedTuple):
    """An axis of a moving quantile's windows. Three of them follow its shares."""

    length: Word = 1
    window: Word = 1
    stride: Any = Position()


class Cutting(NamedTuple):
    """The table of the kernel that lists the spans of long segments."""

    rows: Word
    segments: Word
    longest_span: Word
    entries: Word
    columns: Word


SPAN_WORDS = len(Span._fields)
POSITION_WORDS = len(Position._fields)
AXIS_WORDS = 1 + POSITION_WORDS
LAYOUT_WORDS = len(Layout._fields) + 3 * (POSITION_WORDS - 1)
