"""Groups in tables of states."""

from typing import NamedTuple

from .loads import LoadArguments
from .results import Parameters, Results, States
from .tasks import Flag, Word


class GroupSwitches(NamedTuple):
    queues: Word = 0  # values wait until they fill a tile
    prefetches_states: Word = 0
    merges_tables: Word = 0  # this is the second launch


class GroupArguments(NamedTuple):
    loads: LoadArguments | None
    bad_label: Flag | None
    tables: States
    reaches: Word  # the range of labels that each table has states for
    parameters: Parameters
    results: Results | None
    states: States | None
