"""Reductions over axes, batches and segments, and the tiles that other families read too."""

from typing import NamedTuple

from .loads import LEAVES, LoadArguments
from .results import Parameters, Results, States
from .tasks import Flag, SpanArguments, Word

# Packets in a register tile of the CPU traversals.
TILE_DEPTH = 8
# Values in a packet of the panel traversal.
PANEL_PACKET = 4
# A lane counts in float32 between merges, so it may take no more values than this.
MAX_VALUES_PER_LANE = 1 << 24
MAX_PREFETCH_LINES = 4
COMPANIONS = ("y", "weights", *LEAVES)


class TileSwitches(NamedTuple):
    whole_tiles: Word = 1  # 0 if the run is shorter than a tile
    tail: Word = 0  # how many of the last tile's places can hold a value
    short_tiles: Word = 0  # panel: every tile is a last one, of `tail` places
    packed: Word = 0  # panel: 1 if whole tiles load as packets, 2 if the last tile does too
    short_rows: Word = 0  # outer: each lane reads its own row; 2 if those are far apart
    interleaved: Word = 0  # outer: a band's rows are far apart, and the next band's follow them
    joins_rows: Word = 0  # outer: a packet's lanes span several rows
    prefetch: Word = 0  # CPU: cache lines to ask for, `ahead` of each packet's load
    companions: Word = 0  # CPU: a bit for each operand that lies as x does, and is prefetched too
    stream_doublings: Word = 0  # CPU: a tile takes from 2 ** this distant parts of its block
    shares_flag: Word = 0  # tasks stop once one of them is decided


class ReductionArguments(NamedTuple):
    loads: LoadArguments
    spans: SpanArguments | None
    decided: Flag | None
    parameters: Parameters
    results: Results | None
    states: States | None


class MergeArguments(NamedTuple):
    partials: States
    listed_spans: Word  # a table of Span that gives each output its own partial states
    parameters: Parameters
    results: Results | None
    states: States | None
