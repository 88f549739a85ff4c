"""Sums and variances of float32 in float64, for the CPU's traversals that take a value at a time.

The usual states are pairs with a scale, which pay for themselves only over a tile. A float64 holds
any float32 and its square with bits to spare, so these need neither.
"""

import math
from typing import NamedTuple

from ..numerics import from_bits, pairwise, sum_of_squares
from ..packets.flow import when
from ..packets.packet import F32, F64, Packet, any_lane, constant, fma, maximum, sqrt, where
from .base import Reducer, Tile

SERIAL_TRAVERSALS = ("groups", "second_step", "second_step_across", "running_stream", "carries")
RECENTRING_PERIOD = 1 << 10


def _widened(tile: Tile) -> tuple[list[Packet], Packet]:
    """Its values, with 0 for those that do not count, and the number that do."""
    values = [value.astype(F64) for value in tile.filled(0)]
    return values, tile.count(F32).astype(F64)


class WideSum(Reducer):
    family, elements = "wide_sum", "f4"
    results = ("sum",)
    traversals, steps_quickly = SERIAL_TRAVERSALS, True
    takes_initial = True

    def identity(self) -> Packet:
        return constant(0, F64)

    def update(self, state: Packet, tile: Tile) -> Packet:
        return state + pairwise(_widened(tile)[0])

    def merge(self, a: Packet, b: Packet) -> Packet:
        return a + b

    def finalize(self, state: Packet, count: Packet) -> tuple:
        return (state.astype(F32),)


class Counted(NamedTuple):
    total: Packet
    size: Packet


class WideMean(Reducer):
    family, elements = "wide_mean", "f4"
    results = ("mean",)
    traversals, steps_quickly = SERIAL_TRAVERSALS, True

    def identity(self) -> Counted:
        return Counted(constant(0, F64), constant(0, F64))

    def update(self, state: Counted, tile: Tile) -> Counted:
        values, size = _widened(tile)
        return self.merge(state, Counted(pairwise(values), size))

    def merge(self, a: Counted, b: Counted) -> Counted:
        return Counted(a.total + b.total, a.size + b.size)

    def finalize(self, state: Counted, count: Packet) -> tuple:
        return ((state.total / state.size).astype(F32),)


class Deviations(NamedTuple):
    """Sums of the values' distances from a pivot, which is at first one of them."""

    size: Packet
    total: Packet
    squares: Packet
    pivot: Packet

    def about(self, pivot: Packet) -> "Deviations":
        shift = self.pivot - pivot
        total = fma(self.size, shift, self.total)
        return Deviations(self.size, total, fma(shift, total + self.total, self.squares), pivot)

    def plus(self, other: "Deviations") -> "Deviations":
        """The other has the same pivot."""
        sums = self.size + other.size, self.total + other.total, self.squares + other.squares
        return Deviations(*sums, self.pivot)

    def recentred(self) -> "Deviations":
        return self.about(self.pivot + self.total / maximum(self.size, 1))


class WideSpread(Reducer):
    """A pivot far from the mean costs bits as the count grows, so it moves there now and then."""

    family, elements = "wide_spread", "f4"
    results = ("var", "std")
    traversals, steps_quickly = SERIAL_TRAVERSALS, True

    def identity(self) -> Deviations:
        return Deviations(*[constant(0, F64)] * 4)

    def update(self, state: Deviations, tile: Tile) -> Deviations:
        values, size = _widened(tile)
        first = values[-1]
        for ok, value in zip(tile.valid[-2::-1], values[-2::-1], strict=True):
            first = where(ok, value, first)
        pivot = where(state.size == 0, first, state.pivot)
        distances = tile.masked([value - pivot for value in values], 0)
        state = Deviations(size, pairwise(distances), sum_of_squares(distances), pivot).plus(state)
        # Adding 2**52 leaves the count in the low bits. No tile steps over a period's last places.
        place = (state.size + 2.0**52).bits & (RECENTRING_PERIOD - 1)
        is_due = place >= RECENTRING_PERIOD - len(values)
        return when(any_lane(is_due), lambda: where(is_due, state.recentred(), state), state)

    def merge(self, a: Deviations, b: Deviations) -> Deviations:
        pivot = where(b.size > a.size, b.pivot, a.pivot)
        return a.about(pivot).plus(b.about(pivot))

    def appended(self, before: Deviations, part: Deviations) -> Deviations:
        return before.about(where(part.size > 0, part.pivot, before.pivot)).plus(part)

    def finalize(self, state: Deviations, count: Packet) -> tuple:
        size, total, squares, _ = state
        freedom = size - from_bits(self.number_bits, F32).astype(F64)
        variance = fma(size, squares, -total * total) / (size * freedom)
        variance = where(freedom > 0, where(variance < 0, 0, variance), math.nan)
        return variance.astype(F32), sqrt(variance).astype(F32)
