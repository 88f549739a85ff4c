"""The normalisation layers and softmax."""

from enum import IntEnum
from typing import NamedTuple

from .loads import LoadArguments
from .results import Parameters, Results
from .tasks import Word

# A layer's sweep loads this many packets before it stores any.
IN_FLIGHT = 4


class Coefficients(NamedTuple):
    """Every layer is `f(x - shift - remainder) * factor`, where f is exp or nothing."""

    shift: Word
    remainder: Word
    factor: Word


class SweepSwitches(NamedTuple):
    fused: Word = 0  # each task finds its own statistics
    coefficient_access: Word = 0
    output_size: Word = 0  # bytes of a value of the output
    bypass_alignment: Word = 0  # CPU: the output's, if its stores go past the caches
    packets_across: Word = 0  # panel: lanes are channels, and the run goes through rows


class SweepArguments(NamedTuple):
    loads: LoadArguments
    coefficients: Coefficients | None  # from an earlier launch
    output: Word
    parameters: Parameters
    results: Results


class ChannelStep(IntEnum):
    """What the channels kernel does."""

    INVERT = 0  # running statistics to coefficients
    BLEND = 1  # a batch's statistics into the running ones
    REPEAT = 2  # a group's coefficients for each of its channels


class ChannelSwitches(NamedTuple):
    step: Word = ChannelStep.INVERT
    statistic_size: Word = 0  # bytes of the statistics that are read


class ChannelArguments(NamedTuple):
    loads: LoadArguments | None  # The running mean is x, and the running variance is y.
    eps: Word
    momentum: Word
    mean: Word  # of the batch
    variance: Word
    group_coefficients: Coefficients | None
    coefficients: Coefficients | None  # of each channel
