"""Sums about a pivot: the variance's cheap state, where values come one at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..numerics import inverse_of_unit, pairwise, sum_of_squares
from ..packets.flow import when
from ..packets.packet import I64, Packet, any_lane, constant, fma, maximum, where
from .base import Tile


def if_free(freedom: Packet, variance: Packet) -> Packet:
    """With no degrees of freedom left, a variance is NaN."""
    return where(freedom > 0, variance, math.nan)


def variance_of(spread: Packet, size: Packet, ddof: Packet) -> Packet:
    """`spread` is `n * sum(x**2) - sum(x)**2`, which rounding may have taken below zero."""
    freedom = size - ddof
    return if_free(freedom, maximum(0, spread / (size * freedom)))


def _rough_inverse(size: Packet) -> Packet:
    """It is exact for a power of two, and otherwise at most an eighth too large."""
    return inverse_of_unit(maximum(size, 1))


class Deviations(NamedTuple):
    """Sums about a pivot. It starts as one of the values, so a flat run has sums of exactly 0.

    A pivot far from the mean costs bits as the count grows, so it moves there now and then.
    """

    size: Packet
    total: Packet
    squares: Packet
    pivot: Packet

    @staticmethod
    def empty(dtype: np.dtype) -> "Deviations":
        return Deviations(*[constant(0, dtype)] * 4)

    def updated(self, tile: Tile, values: list[Packet], size: Packet) -> "Deviations":
        pivot = where(self.size == 0, tile.first_valid(values), self.pivot)
        distances = tile.masked([value - pivot for value in values], 0)
        return Deviations(size, pairwise(distances), sum_of_squares(distances), pivot).plus(self)

    def stepped(self, value: Packet) -> "Deviations":
        """Take one value into a state that has a pivot already."""
        gap = value - self.pivot
        return Deviations(self.size + 1, self.total + gap, fma(gap, gap, self.squares), self.pivot)

    def is_within_period(self, period: int) -> Packet:
        """It is not, if the state has no pivot yet, or if it is time to move that."""
        return (self.size.astype(I64) & (period - 1)) != 0

    def about(self, pivot: Packet) -> "Deviations":
        shift = self.pivot - pivot
        total = fma(self.size, shift, self.total)
        return Deviations(self.size, total, fma(shift, total + self.total, self.squares), pivot)

    def plus(self, other: "Deviations") -> "Deviations":
        """Add the sums of another state, which must have the same pivot."""
        sums = self.size + other.size, self.total + other.total, self.squares + other.squares
        return Deviations(*sums, self.pivot)

    def merged(self, other: "Deviations") -> "Deviations":
        pivot = where(other.size > self.size, other.pivot, self.pivot)
        return self.about(pivot).plus(other.about(pivot))

    def recentred(self) -> "Deviations":
        return self.about(self.pivot + self.total / maximum(self.size, 1))

    def roughly_recentred(self) -> "Deviations":
        """Any pivot near the mean serves, so this needs no division."""
        return self.about(fma(self.total, _rough_inverse(self.size), self.pivot))

    def merged_near_mean(self, other: "Deviations") -> "Deviations":
        """Merge states whose pivots are near their means, and keep it so."""
        sides = (other.pivot, -self.size), (self.pivot, other.size)
        heavy_pivot, light_size = where(other.size > self.size, *sides)
        share = light_size * _rough_inverse(self.size + other.size)
        pivot = fma(other.pivot - self.pivot, share, heavy_pivot)
        return self.about(pivot).plus(other.about(pivot))

    def ends_period(self, tile: Tile, period: int) -> Packet:
        """Whether the tile has brought the count to the last places of a period."""
        # Adding this power of two leaves the count in the low bits.
        count = (self.size + 2.0 ** np.finfo(self.size.dtype).nmant).bits
        return (count & (period - 1)) >= period - len(tile.values)

    def variance(self, ddof: Packet) -> Packet:
        spread = fma(self.size, self.squares, -self.total * self.total)
        return variance_of(spread, self.size, ddof)


def unless_brief(tile: Tile, tend: Callable[[], Any], state: Any) -> Any:
    return tend() if tile.is_brief is None else when(tile.is_brief, lambda: state, tend)


def in_lanes(marks: Packet, change: Callable[[], Any], state: Any) -> Any:
    """Apply `change` to the state in the marked lanes. Usually no lane is marked."""
    return when(any_lane(marks), lambda: where(marks, change(), state), state)
