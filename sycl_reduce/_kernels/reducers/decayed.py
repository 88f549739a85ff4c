"""Reductions in which a value's weight shrinks by the factor `1 - alpha` at every later place.

A state's weights are those at its own last value. What the places since then have taken is kept
apart, so a long gap changes no result. A merge puts its first state before its second, so only
scans can use these reducers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..catalog import SCAN_TRAVERSALS, on_gpus
from ..dpex.control import shared
from ..elementwise.exponentials import exp, expm1
from ..numerics import (
    Pair,
    from_bits,
    inverse_of_unit,
    is_finite,
    is_nan,
    saturated,
    scaled,
    split,
    unit_of,
)
from ..packets.flow import when
from ..packets.packet import F64, I32, Packet, constant, each, floor, maximum, minimum, sqrt, where
from ..switches import load_switches, request_switches
from .base import Tile, TileReducer, wanted
from .dots import NO_EXPONENT
from .precise import (
    Precise,
    added,
    divided,
    multiplied,
    multiplied_and_added,
    precise,
    rounded,
    square_root,
)

MOST_HALVINGS = 1 << 16  # Nothing finite is left after so many.


def has_halvings() -> Packet:
    return request_switches.has_halvings != 0


class Decayed(TileReducer):
    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        # The states are float64 wherever a device has that.
        self.traversals = SCAN_TRAVERSALS if element == F64 else on_gpus(SCAN_TRAVERSALS)

    def number(self, value: float) -> Precise:
        return precise(constant(value, self.real))

    def factor(self) -> Precise:
        return added(self.number(1), -from_bits(self.second_bits, self.real))

    def at_place(self, tile: Tile, factor: Precise) -> Precise:
        """Return the factor, or 1 in the padding after a sequence's end, where nothing decays."""
        return factor if tile.is_place is None else where(tile.is_place, factor, self.number(1))

    def halvings(self, tile: Tile) -> Packet:
        return minimum(tile.operand("weights")[0], MOST_HALVINGS)

    def halved(self, times: Packet) -> Precise:
        """Return 2 ** -times. Near 1, its distance from there is what must be accurate."""
        exponent = times * -math.log(2)
        return where(times < 1, added(self.number(1), expm1(exponent)), precise(exp(exponent)))

    def decay_at(self, tile: Tile) -> Precise:
        """Return the factor of the tile's place, by its time if it has one."""
        factor = when(has_halvings(), lambda: self.halved(self.halvings(tile)), self.factor())
        return self.at_place(tile, factor)

    def forgets(self) -> Packet:
        return from_bits(self.second_bits, self.real) == 1


class Level(NamedTuple):
    """The two sums are in units of about 2 / alpha, so the total stays within its values' range.

    The two factors are square roots, so that a huge total is gone before they reach their floor.
    """

    total: Precise
    weight: Precise
    lead: Precise  # the decay over the state's places up to its last value
    lag: Precise  # the decay over the places since that value
    least: Packet  # of the values. The sums' roundings must not take the mean past these.
    greatest: Packet


def floored(root: Precise) -> Precise:
    """Keep a root above a floor: zero would turn an infinity into NaN, and subnormals are slow."""
    info = np.finfo(dtype := rounded(root).dtype)
    least = constant(float(info.smallest_normal / np.sqrt(info.eps) * 4), dtype)
    return where(rounded(root) > least, root, precise(least))


class DecayedMean(Decayed):
    """It takes no weights, since their products would need exponents of their own."""

    family, elements = "decayed_mean", "f4 f8"
    results = ("mean", "sum")
    inputs = 1

    def values_of(self, tile: Tile) -> tuple[Packet, ...]:
        return tuple(tile.values)

    def of_value(self, values: tuple[Packet, ...], decay: Precise, weight: Precise) -> Level:
        """Return the state of one value, which ages those before it by `decay`.

        The weight is a multiple of the one that `update` gives.
        """
        (value,), half = values, multiplied(weight, self._unit() * 0.5)
        lead = floored(square_root(decay))
        return Level(multiplied(half, value), half, lead, self.number(1), value, value)

    def _unit(self) -> Packet:
        return unit_of([from_bits(self.second_bits, self.real)], constant(0, self.real))

    def identity(self) -> Level:
        zero, one, far = self.number(0), self.number(1), constant(math.inf, self.real)
        return Level(zero, zero, one, one, far, -far)

    def _older(self, state: Level, root: Precise, is_followed: Packet) -> tuple[Precise, Precise]:
        """Multiply both sums by the square of `root`, in the lanes where a later value follows."""
        root, sums = where(is_followed, root, self.number(1)), (state.total, state.weight)
        kept = tuple(multiplied(multiplied(total, root), root) for total in sums)
        zero = each(lambda part: part * 0, root)
        return when(self.forgets(), lambda: where(is_followed, (zero, zero), kept), kept)

    def update(self, state: Level, tile: Tile) -> Level:
        (counts,), (value,), one = tile.valid, tile.values, self.number(1)
        weight = where(counts, self._unit() * 0.5, 0)
        root = when(
            has_halvings(),
            lambda: self.halved(self.halvings(tile) * 0.5),
            square_root(self.factor()),
        )
        lag = floored(multiplied(state.lag, self.at_place(tile, root)))
        # The factor itself is rounded less than the square of its root.
        total, size = self._older(state, where(has_halvings(), lag, state.lag), counts)
        factor = where(counts & ~has_halvings(), self.factor(), one)
        total = multiplied_and_added(total, factor, where(counts, value * weight, 0))
        led = floored(multiplied(state.lead, lag))
        ends = minimum(value, state.least), maximum(value, state.greatest)
        rest = where(counts, (led, one, *ends), (state.lead, lag, state.least, state.greatest))
        return Level(total, multiplied_and_added(size, factor, weight), *rest)

    def merge(self, a: Level, b: Level) -> Level:
        counts, root = rounded(b.weight) != 0, floored(multiplied(a.lag, b.lead))
        total, size = self._older(a, root, counts)
        factors = where(
            counts, (multiplied(a.lead, root), b.lag), (a.lead, multiplied(a.lag, b.lag))
        )
        ends = minimum(a.least, b.least), maximum(a.greatest, b.greatest)
        lead, lag = map(floored, factors)
        return Level(added(total, b.total), added(size, b.weight), lead, lag, *ends)

    def finalize(self, state: Level, count: Packet) -> tuple:
        total, weight, lag = map(rounded, (state.total, state.weight, state.lag))
        mean = minimum(state.greatest, maximum(state.least, total / weight))
        total = total * lag * lag * inverse_of_unit(self._unit()) * 2
        return mean, where(self.forgets() & (lag < 1), 0, total)


class Extended(NamedTuple):
    """`mantissa * 2 ** exponent`. A weight or a sum of squares may be far outside the range."""

    mantissa: Precise
    exponent: Packet

    @staticmethod
    def of(number: Precise, exponent: Any = 0) -> "Extended":
        mantissa, found = split(precise(number), by=[size := rounded(number)])
        return Extended(
            mantissa, where(size == 0, NO_EXPONENT, maximum(found + exponent, NO_EXPONENT))
        )

    def is_zero(self) -> Packet:
        return rounded(self.mantissa) == 0

    def times(self, other: "Extended") -> "Extended":
        """Multiply without normalising. The mantissa grows until a sum or `of` brings it back."""
        return Extended(multiplied(self.mantissa, other.mantissa), self.exponent + other.exponent)

    def over(self, other: "Extended") -> "Extended":
        return Extended(divided(self.mantissa, other.mantissa), self.exponent - other.exponent)

    def root(self) -> "Extended":
        mantissa = rounded(self.mantissa)
        even = where((self.exponent & 1) != 0, mantissa * 2, mantissa)
        return Extended(precise(sqrt(even)), self.exponent >> 1)

    def at(self, exponent: Any) -> Precise:
        return each(lambda part: scaled(part, self.exponent - exponent), self.mantissa)

    def value(self) -> Packet:
        return scaled(rounded(self.mantissa), self.exponent)


@shared
def _sum(a: Extended, b: Extended) -> Extended:
    top = maximum(a.exponent, b.exponent)
    return Extended.of(added(a.at(top), b.at(top)), top)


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
    return load_switches.y_access != 0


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
        # An infinity has no gap to the mean, but it must stay.
        is_ordinary = is_finite(a.high) & is_finite(b.high)
        mean = where(is_ordinary, mean, Pair(a.high + b.high, constant(0, a.high.dtype)))
        means.append(where(forgets, b, mean))
        gaps.append(gap)

    def joined(place: int, first: int, second: int) -> Extended:
        between = gaps[first].times(gaps[second]).times(both.over(weight))
        total = _sum(_sum(before.sums[place].times(factor), part.sums[place]), between)
        return where(forgets, part.sums[place], total)

    sums = (
        when(~wanted(4), lambda: joined(0, 0, 0), part.sums[0]),
        when(wanted(2) | wanted(3), lambda: joined(1, 0, 1), part.sums[1]),
        when(wanted(3), lambda: joined(2, 1, 1), part.sums[2]),
    )
    whole = Trend(weight, pairs, tuple(means), sums, _product(before.lead, factor), part.lag)
    return where(part.weight.is_zero(), before._replace(lag=_product(before.lag, part.lag)), whole)


class DecayedMoments(Decayed):
    family, elements = "decayed_moments", "f4 f8"
    results = ("var", "std", "covariance", "correlation", "mean")
    inputs = 2

    def identity(self) -> Trend:
        zero = Extended(self.number(0), constant(NO_EXPONENT, I32))
        one = Extended(self.number(1), constant(0, I32))
        return Trend(zero, zero, (Pair.zero(self.real),) * 2, (zero,) * 3, one, one)

    def _second(self, tile: Tile) -> Packet:
        return when(_is_paired(), lambda: tile.operand("y")[0], tile.values[0])

    def values_of(self, tile: Tile) -> tuple[Packet, ...]:
        return tile.values[0], self._second(tile)

    def weight(self, tile: Tile) -> Packet:
        has_weights = (load_switches.weights_access != 0) & ~has_halvings()
        weight = when(has_weights, lambda: tile.operand("weights")[0], constant(1, self.real))
        return where(tile.valid[0], weight, 0)

    def counted(self, tile: Tile) -> Tile:
        return tile.where([(request_switches.skip_nan == 0) | ~is_nan(self._second(tile))])

    def _factor_at(self, tile: Tile) -> Extended:
        def by_time() -> tuple[Precise, Packet]:
            whole = floor(times := self.halvings(tile))
            return self.halved(times - whole), -whole.astype(I32)

        by_place = self.factor(), constant(0, I32)
        none = self.number(1), constant(0, I32)
        factor = when(has_halvings(), by_time, by_place)
        return Extended.of(
            *(factor if tile.is_place is None else where(tile.is_place, factor, none))
        )

    def _single(self, values: tuple[Packet, ...], factor: Extended, weight: Precise) -> Trend:
        (x, y), empty, zero = values, self.identity(), constant(0, self.real)
        # A value's deviation from itself is 0, or NaN if the value is not finite.
        sums = tuple(
            empty.weight._replace(mantissa=precise(number * 0)) for number in (x, x * 0 + y * 0, y)
        )
        lag = where(rounded(weight) != 0, empty.lag, factor)
        means = Pair(x, zero), Pair(y, zero)
        return Trend(Extended.of(weight), empty.pairs, means, sums, factor, lag)

    def of_value(self, values: tuple[Packet, ...], decay: Precise, weight: Precise) -> Trend:
        return self._single(values, Extended.of(decay), weight)

    def update(self, state: Trend, tile: Tile) -> Trend:
        tile = self.counted(tile)
        return self.merge(
            state, self._single(self.values_of(tile), self._factor_at(tile), self.weight(tile))
        )

    def merge(self, a: Trend, b: Trend) -> Trend:
        width = max(rounded(state.weight.mantissa).width for state in (a, b))
        a, b = each(lambda field: field.broadcast(width), (a, b))
        return _joined(a, b, self.forgets())

    def finalize(self, state: Trend, count: Packet) -> tuple:
        """Divide by the degrees of freedom, `W - ddof * sum(w**2) / W`.

        That formula is rearranged here so that nothing cancels.
        """
        ddof, (weight, pairs, means, (xx, xy, yy), *_) = (
            from_bits(self.number_bits, self.real),
            state,
        )
        biased = weight.times(Extended.of(1 - ddof))
        freedom = _sum(biased, pairs.over(weight).times(Extended.of(2 * ddof)))
        is_free = rounded(freedom.mantissa) > 0
        freedom = freedom._replace(mantissa=where(is_free, freedom.mantissa, self.number(math.nan)))
        variance, correlation = xx.over(freedom), xy.over(xx.times(yy).root()).value()
        clipped = minimum(1, maximum(-1, correlation))
        root, mean = variance.root(), where(weight.is_zero(), math.nan, means[0].high)
        deviation = saturated(root.value(), rounded(root.at(1)))
        return variance.value(), deviation, xy.over(freedom).value(), clipped, mean
