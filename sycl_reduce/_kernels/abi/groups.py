"""Groups in tables of states."""

from enum import IntEnum
from typing import NamedTuple

from .loads import LoadArguments
from .results import Parameters, Results, States
from .tasks import Flag, Word

TILE_ROWS, ROW_LANES = 16, 4  # Rows are loaded and checked so many at a time, in such packets.
BATCH_ROWS = 512  # that are staged at a time
STATE_ROWS = 32  # by which a prefetch of states leads
BAND_LABELS = 1 << 12  # that a table holds at a time, if the labels are in order
STAGE_CELLS = BATCH_ROWS + STATE_ROWS
STAGE_BYTES = STAGE_CELLS * (8 + 16)  # for the place of a state, and a value


class GroupStep(IntEnum):
    BANDS = 0  # Take a band of labels at a time, in the hope that they are in order.
    FILL = 1
    MERGE = 2


class GroupSwitches(NamedTuple):
    columns: Word = 1  # the states of one label in a table
    copies: Word = 1  # of each of those, which end up merged in the first
    label_step: Word = 0  # the bytes from a row's label to the next, if they are neighbours
    queues: Word = 0  # values wait until they fill a tile
    prefetches_states: Word = 0
    small_groups: Word = 0
    step: Word = GroupStep.FILL
    follows_bands: Word = (
        0  # The launch has no work unless an earlier one found labels out of order.
    )


class GroupArguments(NamedTuple):
    loads: LoadArguments | None
    bad_label: Flag | None
    out_of_order: Flag | None
    tables: Word
    reaches: Word  # the range of labels that each table has states for
    parameters: Parameters
    results: Results | None
    states: States | None
