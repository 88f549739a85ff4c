"""Means and variances of integers of up to 16 bits, from sums that are exact."""

from typing import NamedTuple

import numpy as np

from ..abi.loads import STORED_TYPES
from ..catalog import GENERAL_TRAVERSALS
from ..numerics import Pair, from_bits, pairwise
from ..packets.flow import when
from ..packets.packet import F64, I32, I64, Packet, constant, fma, sqrt, where
from ..switches import load_switches
from .base import Tile, TileReducer, wanted
from .deviations import variance_of

U32 = np.dtype("u4")


class PowerSums(NamedTuple):
    """The sum of the squares is `high * 2**16 + low`, so no part overflows below 2**44 values."""

    size: Packet
    total: Packet
    high: Packet
    low: Packet


def _has_bytes() -> Packet:
    is_word = [load_switches.x_type == STORED_TYPES.index(name) for name in ("i2", "u2")]
    return ~(is_word[0] | is_word[1])


def _product(a: Pair, b: Pair) -> Pair:
    high = a.high * b.high
    return Pair(high, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -high))))


class NarrowMoments(TileReducer):
    """A tile is summed in 32 bits, and only those sums are widened."""

    family, elements = "narrow_moments", "i4_f8"
    results = ("mean", "var", "std")
    traversals = GENERAL_TRAVERSALS
    steps_quickly = True

    def __init__(self, element: np.dtype, floating: np.dtype) -> None:
        super().__init__(element)

    def identity(self) -> PowerSums:
        return PowerSums(*[constant(0, I64)] * 4)

    def update(self, state: PowerSums, tile: Tile) -> PowerSums:
        values = tile.filled(0)
        squares = [(value * value).view(U32) for value in values]
        # The low halves are what is left of the wrapped sum once the high halves are taken away.
        zero = constant(0, U32)
        high = when(_has_bytes(), lambda: zero, lambda: pairwise([s >> 16 for s in squares]))
        low = pairwise(squares) - (high << 16)
        halves = where(wanted(1) | wanted(2), (high, low), (zero, zero))
        sums = tile.count(I32), pairwise(values), *halves
        return self.merge(state, PowerSums(*(each.astype(I64) for each in sums)))

    def merge(self, a: PowerSums, b: PowerSums) -> PowerSums:
        return PowerSums(*(one + other for one, other in zip(a, b, strict=True)))

    def finalize(self, state: PowerSums, count: Packet) -> tuple:
        size, total, high, low = (Pair.of_integer(field, F64) for field in state)
        # Pairs hold n * sum(x**2) - sum(x)**2 with so little error that its cancellation is safe.
        squares = high.times(2.0**16).merged(low)
        spread = _product(size, squares).merged(_product(total, total).times(-1)).high
        variance = variance_of(spread, size.high, from_bits(self.number_bits, F64))
        return total.over(size), variance, sqrt(variance)
