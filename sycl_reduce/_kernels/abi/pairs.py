"""Reductions over pairs, and the matrices of covariances that are built on them."""

from collections.abc import Collection
from typing import NamedTuple

from .loads import LoadArguments
from .results import Parameters, Results, States
from .tasks import Position, Word

MAX_PAIR_ROWS = 4  # of a work-item's tile in registers
GAP_UNROLL = 4  # A list of rows is read so many at a time, and is padded to that.
GAP_PACKET_BYTES = 16  # of the variables that a GPU's work-item sums. A panel holds whole ones.
MAX_PRODUCT_SIDE = 4  # of the tile of products in a GPU's registers


class PairTurns(NamedTuple):
    """How a tile of pairs goes through its values."""

    packets: int  # the most across the tile
    depths: tuple[int, ...]  # the values that each state takes at a time, and then of those left


def pair_turns(traversals: Collection[str], is_cpu: bool) -> PairTurns:
    """A CPU's registers hold several packets only of centred products, which need no tile."""
    if not is_cpu:
        return PairTurns(4, (8, 1))
    return PairTurns(4, (1,)) if "centre_stream" in traversals else PairTurns(1, (16, 4, 1))


class Pairs(NamedTuple):
    """What follows the axes in the table. The layout's lanes are the columns of the results.

    A task's `band` is its first row, and `across` its first column.
    """

    rows: Word
    columns: Word
    row_stride: Position
    step: Word  # the values that the tiles in registers take before their states are merged


class PairSwitches(NamedTuple):
    """XeTLA's tiles. A work-item takes `rows` by `packets`, and a task so many of those tiles."""

    rows: Word = 1
    packets: Word = 1
    tile_rows: Word = 1
    tile_columns: Word = 1
    row_operands: Word = 0  # a bit for each operand that moves from row to row
    run_step: Word = 0  # the stride of every operand along the run, or 0 if it is left to the table
    has_steps: Word = 1
    has_edges: Word = 0  # a tile may reach past the operands
    has_tail: Word = 0
    is_triangle: Word = 0  # no result below the diagonal is wanted


class PairArguments(NamedTuple):
    loads: LoadArguments
    parameters: Parameters
    results: Results | None
    states: States | None


class ChunkSummary(NamedTuple):
    """What is known of a variable in one chunk of the observations. Each field has a plane."""

    unit: Word  # a power of two, in which the others are measured
    pivot: Word
    total: Word  # of the deviations from the pivot
    squares: Word
    weight: Word
    size: Word
    weight_unit: Word
    varies: Word  # 1 unless all its values are equal
    listed: Word  # the length of its list of rows
    lists_gaps: Word  # 1 if that has the rows which it lacks, and 0 if those which it has


class SharedSums(NamedTuple):
    """A variable's sums over the rows that it shares with another. Each field has a plane."""

    total: Word
    squares: Word
    size: Word
    weight: Word


class Matrix(NamedTuple):
    """The table of the kernels below. A task's `state` numbers its chunk in the scratch memory."""

    pairs: Pairs  # a band of results, with its padding. Its `step` is the rows of a task.
    x_count: Word  # of variables
    y_count: Word
    panel: Word  # the variables that lie side by side in the centred copy
    x_columns: Word  # of that copy, with its padding
    y_columns: Word
    list_length: Word
    first_row: Word = 0  # of the band of results that the launch works on
    first_column: Word = 0


class MatrixSwitches(NamedTuple):
    has_gaps: Word = 0
    is_symmetric: Word = 0
    counts_shared: Word = 0  # the sums of the gaps include the size and the weight
    slices: Word = 1  # of a chunk's rows, which the members of a team centre side by side


class ProductSwitches(NamedTuple):
    """A team is `down` by `across` work-items, each with `rows` by `columns` sums."""

    rows: Word = 1
    columns: Word = 1
    down: Word = 1
    across: Word = 1
    slabs: Word = 1  # that are summed plainly, before a compensated addition


class Centred(NamedTuple):
    """The addresses of what is kept of one input."""

    deviations: Word  # in panels. A gap is -0.0, and a row of gaps follows each panel.
    summaries: Word
    lists: Word


class CentringArguments(NamedTuple):
    loads: LoadArguments
    centred: Centred
    roots: Word  # of the weights


class ProductArguments(NamedTuple):
    x: Centred
    y: Centred
    products: Word


class GapArguments(NamedTuple):
    listing: Centred  # the input whose rows are listed
    summed: Centred
    roots: Word
    sums: States


class ConclusionArguments(NamedTuple):
    loads: LoadArguments
    x: Centred
    y: Centred
    products: Word
    x_sums: States  # with a row for each variable of y
    y_sums: States
    parameters: Parameters
    results: Results | None
    states: States | None
