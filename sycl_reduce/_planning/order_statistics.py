"""What an order statistic asks of each slice."""

from dataclasses import dataclass
from typing import NamedTuple

from .._kernels.abi.order import Amount, Rounding, Share, Ties
from .._kernels.catalog import ReducerSpec


class Quantiles(NamedTuple):
    shares: tuple[Share, ...]
    rounding: Rounding
    count_shift: int
    interpolates: bool
    is_weighted: bool
    min_count: int = 1
    # The bits of the result for a slice with fewer than `min_count` values. -1 is a NaN at any
    # width.
    fill: int = -1
    narrow: range = range(0)  # If the values are narrow integers, all that they can be.


class Top(NamedTuple):
    k: int
    is_largest: bool


class Ranks(NamedTuple):
    ties: Ties


@dataclass(frozen=True)
class Mode:
    """The most frequent value of a slice, or of each label's values in it."""


class Digitizer(NamedTuple):
    """How one operand of a joint histogram finds its bin."""

    operand: str
    spec: ReducerSpec
    bins: int
    binning: tuple[int, ...]
    is_unsigned: bool


class Histogram(NamedTuple):
    bins: int
    binning: tuple[int, ...]  # the kernel's table; empty if each value is its own bin
    amount: Amount  # ONE, INTEGER, or LIMB for weights that are floats
    # A joint histogram has these. Its bins are the cells of a grid, and one more for values outside
    # the grid.
    digitizers: tuple[Digitizer, ...] = ()

    @property
    def adds_into_result(self) -> bool:
        return self.amount != Amount.LIMB


OrderStatistic = Quantiles | Top | Ranks | Mode | Histogram
