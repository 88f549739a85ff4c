"""What an order statistic asks of each slice."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from .._kernels.abi.order import Amount, Rounding, Share, Ties
from .._kernels.catalog import ReducerSpec

HALF_WAY = 1 << 63  # as a 64-bit fraction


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

    def place_among(self, count: int, number: int = 0) -> tuple[int, int]:
        """Return a quantile's rank, and how far it is on the way to the next as a 64-bit fraction.

        The kernels' `quantile_place` finds the same, for counts that only they know.
        """
        high, low, whole_offset, fraction_offset = self.shares[number]
        share = Fraction((high % (1 << 64) << 64) + low % (1 << 64), 1 << 127)
        product = Fraction(float(max(count + self.count_shift, 0) * share))  # as NumPy rounds it
        place = int(product * (1 << 64)) + (whole_offset << 64) + fraction_offset % (1 << 64)
        (rank, fraction), kind = divmod(place, 1 << 64), self.rounding
        rank, fraction = {
            Rounding.NONE: (rank, fraction),
            Rounding.DOWN: (rank, 0),
            Rounding.UP: (rank + bool(fraction), 0),
            Rounding.NEAREST: (round(Fraction(place, 1 << 64)), 0),
            Rounding.MIDPOINT: (rank, HALF_WAY * bool(fraction)),
            Rounding.AVERAGED: (rank + 1, 0) if fraction else (rank, HALF_WAY),
            Rounding.CLOSEST: (rank + bool(fraction or rank % 2 == 0), 0),
        }[kind]
        return max(min(rank, count - 1), 0), fraction * (0 <= rank < count - 1)


class Top(NamedTuple):
    k: int
    is_largest: bool


class Ranks(NamedTuple):
    ties: Ties
    of_whole_groups: bool = False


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
