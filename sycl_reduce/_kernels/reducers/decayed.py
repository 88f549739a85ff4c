"""Reductions in which a value's weight shrinks by the factor `1 - alpha` at every later place.

A state's weights are those at its own last value. What the places since then have taken is kept
apart, so a long gap changes no result. A merge puts its first state before its second, so only
scans can use these reducers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..catalog import RUNNING_TRAVERSALS
from ..dpex.control import shared, switches
from ..numerics import Pair, from_bits, inverse_of_unit, is_nan, scaled, split, unit_of
from ..packets.flow import when
from ..packets.packet import I32, Packet, constant, each, fma, maximum, minimum, sqrt, where
from .base import Reducer, Tile, wanted
from .dots import NO_EXPONENT


def _at_place(tile: Tile, factor: Packet) -> Packet:
    """Return the factor, or 1 in the padding after a sequence's end, where no weight decays."""
    return factor if tile.is_place is None else where(tile.is_place, factor, 1)


class Decayed(Reducer):
    traversals = RUNNING_TRAVERSALS

    def factor(self) -> Packet:
        return 1 - from_bits(self.second_bits, self.real)

    def forgets(self) -> Packet:
        return from_bits(self.second_bits, self.real) == 1

    def weight(self, tile: Tile) -> Packet:
        has_weights, one = switches().weights_access != 0, constant(1, self.real)
        weight = when(has_weights, lambda: tile.operand("weights")[0], one)
        return where(tile.valid[0], weight, 0)


class Level(NamedTuple):
    """The two sums are in units of about 1 / alpha, so the total stays within its values' range.

    The two factors are square roots, so that a huge total is gone before they reach their floor.
    """

    total: Packet
    weight: Packet
    lead: Packet  # the decay over the state's places up to its last value
    lag: Packet  # the decay over the places since that value


def _floored(root: Packet) -> Packet:
    """Keep a root above a floor: zero would turn an infinity into NaN, and subnormals are slow."""
    info = np.finfo(root.dtype)
    return maximum(root, float(info.smallest_normal / np.sqrt(info.eps) * 4))


class DecayedMean(Decayed):
    family, elements = "decayed_mean", "f4 f8"
    results = ("mean", "sum")

    def _scale(self) -> Packet:
        return unit_of([from_bits(self.second_bits, self.real)], constant(0, self.real))

    def identity(self) -> Level:
        zero, one = constant(0, self.real), constant(1, self.real)
        return Level(zero, zero, one, one)

    def _older(self, state: Level, root: Packet, is_followed: Packet) -> tuple[Packet, Packet]:
        """Multiply both sums by the square of `root`, in the lanes where a later value follows."""
        root, sums = where(is_followed, root, 1), (state.total, state.weight)
        kept = tuple(total * root * root for total in sums)
        return when(self.forgets(), lambda: where(is_followed, (root * 0, root * 0), kept), kept)

    def update(self, state: Level, tile: Tile) -> Level:
        weight = self.weight(tile) * self._scale()
        counts, lag = weight != 0, _floored(state.lag * _at_place(tile, sqrt(self.factor())))
        # The factor itself is rounded less than the square of its root.
        (total, size), factor = (
            self._older(state, state.lag, counts),
            where(counts, self.factor(), 1),
        )
        total = fma(total, factor, where(counts, tile.values[0] * weight, 0))
        lead, lag = where(
            counts, (_floored(state.lead * lag), constant(1, self.real)), (state.lead, lag)
        )
        return Level(total, fma(size, factor, weight), lead, lag)

    def merge(self, a: Level, b: Level) -> Level:
        counts, root = b.weight != 0, _floored(a.lag * b.lead)
        total, size = self._older(a, root, counts)
        factors = where(counts, (a.lead * root, b.lag), (a.lead, a.lag * b.lag))
        return Level(total + b.total, size + b.weight, *map(_floored, factors))

    def finalize(self, state: Level, count: Packet) -> tuple:
        total = state.total * state.lag * state.lag * inverse_of_unit(self._scale())
        return state.total / state.weight, where(self.forgets() & (state.lag < 1), 0, total)


class Extended(NamedTuple):
    """`mantissa * 2 ** exponent`. A weight or a sum of squares may be far outside the range."""

    mantissa: Packet
    exponent: Packet

    @staticmethod
    def of(number: Packet, exponent: Any = 0) -> "Extended":
        mantissa, found_exponent = split(number)
        return Extended(
            mantissa,
            where(number == 0, NO_EXPONENT, maximum(found_exponent + exponent, NO_EXPONENT)),
        )

    def times(self, other: "Extended") -> "Extended":
        """Multiply without normalising. The mantissa grows until a sum or `of` brings it back."""
        return Extended(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def over(self, other: "Extended") -> "Extended":
        return Extended(self.mantissa / other.mantissa, self.exponent - other.exponent)

    def root(self) -> "Extended":
        return Extended(
            sqrt(where((self.exponent & 1) != 0, self.mantissa * 2, self.mantissa)),
            self.exponent >> 1,
        )

    def value(self) -> Packet:
        return scaled(self.mantissa, self.exponent)


@shared
def _sum(a: Extended, b: Extended) -> Extended:
    top = maximum(a.exponent, b.exponent)
    return Extended.of(
        scaled(a.mantissa, a.exponent - top) + scaled(b.mantissa, b.exponent - top), top
    )


def _product(a: Extended, b: Extended) -> Extended:
    return Extended.of(*a.times(b))


class Trend(NamedTuple):
    weight: Extended
    pairs: Extended  # the sum of the products of two different values' weights, each pair once
    means: tuple[Pair, Pair]
    sums: tuple[Extended, ...]  # the sums of dx * dx, dx * dy and dy * dy, for deviations dx, dy
    lead: Extended
    lag: Extended


def _is_paired() -> Packet:
    return switches().y_access != 0


@shared
def _joined(before: Trend, part: Trend, forgets: Packet) -> Trend:
    factor = _product(before.lag, part.lead)
    old = before.weight.times(factor)
    weight, both = _sum(old, part.weight), old.times(part.weight)
    pairs = _sum(_sum(before.pairs.times(factor).times(factor), part.pairs), both)
    old_share, new_share = (side.over(weight) for side in (old, part.weight))
    means, gaps = [], []
    for a, b in zip(before.means, part.means, strict=True):
        # The halves cannot overflow. Moving the heavier mean keeps the step's rounding small.
        gap = Extended.of((b.high * 0.5 - a.high * 0.5) + (b.low - a.low) * 0.5, 1)
        back, forth = (gap.times(share).value() for share in (old_share, new_share))
        mean = where(new_share.value() > 0.5, b.plus(-back), a.plus(forth))
        means.append(where(forgets, b, mean))
        gaps.append(gap)

    def joined(place: int, first: int, second: int) -> Extended:
        between = gaps[first].times(gaps[second]).times(both.over(weight))
        total = _sum(_sum(before.sums[place].times(factor), part.sums[place]), between)
        return where(forgets, part.sums[place], total)

    sums = (
        joined(0, 0, 0),
        when(wanted(2) | wanted(3), lambda: joined(1, 0, 1), part.sums[1]),
        when(wanted(3), lambda: joined(2, 1, 1), part.sums[2]),
    )
    whole = Trend(weight, pairs, tuple(means), sums, _product(before.lead, factor), part.lag)
    return where(
        part.weight.mantissa != 0, whole, before._replace(lag=_product(before.lag, part.lag))
    )


class DecayedMoments(Decayed):
    family, elements = "decayed_moments", "f4 f8"
    results = ("var", "std", "covariance", "correlation")

    def identity(self) -> Trend:
        zero = Extended(constant(0, self.real), constant(NO_EXPONENT, I32))
        one = Extended(constant(1, self.real), constant(0, I32))
        return Trend(zero, zero, (Pair.zero(self.real),) * 2, (zero,) * 3, one, one)

    def _second(self, tile: Tile) -> Packet:
        return when(_is_paired(), lambda: tile.operand("y")[0], tile.values[0])

    def counted(self, tile: Tile) -> Tile:
        return tile.where([(switches().skip_nan == 0) | ~is_nan(self._second(tile))])

    def update(self, state: Trend, tile: Tile) -> Trend:
        tile, empty, zero = self.counted(tile), self.identity(), constant(0, self.real)
        weight, factor = self.weight(tile), Extended.of(_at_place(tile, self.factor()))
        x, y = tile.values[0], self._second(tile)
        # A value's deviation from itself is 0, or NaN if the value is not finite.
        sums = tuple(empty.weight._replace(mantissa=number * 0) for number in (x, x * 0 + y * 0, y))
        lag = where(weight != 0, empty.lag, factor)
        means = Pair(x, zero), Pair(y, zero)
        return self.merge(state, Trend(Extended.of(weight), empty.pairs, means, sums, factor, lag))

    def merge(self, a: Trend, b: Trend) -> Trend:
        width = max(a.weight.mantissa.width, b.weight.mantissa.width)
        a, b = each(lambda field: field.broadcast(width), (a, b))
        return _joined(a, b, self.forgets())

    def finalize(self, state: Trend, count: Packet) -> tuple:
        """Divide by the degrees of freedom, `W - ddof * sum(w**2) / W`.

        That formula is rearranged here so that nothing cancels.
        """
        ddof, (weight, pairs, _, (xx, xy, yy), *_) = from_bits(self.number_bits, self.real), state
        biased = weight.times(Extended.of(1 - ddof))
        freedom = _sum(biased, pairs.over(weight).times(Extended.of(2 * ddof)))
        freedom = freedom._replace(mantissa=where(freedom.mantissa > 0, freedom.mantissa, math.nan))
        variance, correlation = xx.over(freedom), xy.over(xx.times(yy).root()).value()
        clipped = minimum(1, maximum(-1, correlation))
        return variance.value(), variance.root().value(), xy.over(freedom).value(), clipped
