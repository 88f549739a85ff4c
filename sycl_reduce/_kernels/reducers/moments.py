"""Weighted central moments of one or two variables: `welford` for any powers.

A moment is named by its powers: (2,) is the squared deviations, and (1, 1) the products of two
variables' deviations. As in `Spread`, each variable has a unit that is a power of two. So do the
weights.
"""

import math
import operator
from abc import abstractmethod
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..catalog import GENERAL_TRAVERSALS, MATRIX_TRAVERSALS
from ..numerics import (
    Pair,
    exponent_of,
    from_bits,
    inverse_of_unit,
    is_finite,
    is_nan,
    number_of,
    pairwise,
    scaled,
    sum_of_products,
    two_sum,
    unit_of,
)
from ..packets.flow import when
from ..packets.packet import (
    I32,
    Packet,
    any_lane,
    constant,
    flatten,
    fma,
    maximum,
    minimum,
    sqrt,
    where,
)
from ..switches import load_switches, request_switches
from .base import Tile, TileReducer
from .welford import MAX_SQUARES, variance_and_deviation

Powers = tuple[int, ...]
Sums = dict[Powers, Packet]
# A tile that outweighs the state by more would cancel too many digits in one step.
MAX_GROWTH = 3
MAX_WEIGHT = 2.0**20  # the most weight that one step may add, in the weights' unit


class Centre(NamedTuple):
    unit: Packet
    mean: Pair
    infinite: Packet  # the sum of the values that are not finite, which is then the mean


class Central(NamedTuple):
    weight_unit: Packet
    size: Pair
    centres: tuple[Centre, ...]
    sums: tuple[Pair, ...]  # in the order of the reducer's `powers`


class Observations(NamedTuple):
    """A tile with its variables and weights. Places that are not valid have a weight of 0."""

    tile: Tile
    variables: list[list[Packet]]
    weights: list[Packet]


def _times(factor: Any, bases: list[Packet], powers: Powers) -> Any:
    for base, power in zip(bases, powers, strict=True):
        for _ in range(power):
            factor = base * factor
    return factor


def _infinite(values: list[Packet]) -> Packet:
    return pairwise([where(is_finite(value), 0, value) for value in values])


def _gain(powers: Powers, sums: Sums, steps: list[Packet]) -> Packet:
    """Return what a sum gains when every deviation grows by its variable's step.

    This is the binomial theorem.
    """
    terms = []
    for lower in product(*(range(power + 1) for power in powers)):
        if lower != powers and lower in sums:
            ways = math.prod(map(math.comb, powers, lower))
            terms.append(_times(sums[lower] * ways, steps, tuple(map(operator.sub, powers, lower))))
    return pairwise(terms)


class CentralMoments(TileReducer):
    powers: tuple[Powers, ...]  # the moments of order 2 and more, with all those below each

    @abstractmethod
    def has_weights(self) -> Packet: ...

    def variables(self, tile: Tile) -> tuple[Tile, list[list[Packet]]]:
        return tile, [list(part) for part in zip(*map(flatten, tile.values), strict=True)]

    def is_lost(self, state: Central) -> Packet:
        """Mark the lanes whose results no finite value can change, so that any step will do."""
        return is_nan(pairwise([total.high for total in state.sums]))

    @property
    def _count(self) -> int:
        return len(self.powers[0])

    @property
    def _firsts(self) -> list[Powers]:
        return [
            tuple(int(n == variable) for n in range(self._count)) for variable in range(self._count)
        ]

    def identity(self) -> Central:
        zero, pair = constant(0, self.real), Pair.zero(self.real)
        centres = (Centre(zero, pair, zero),) * self._count
        return Central(zero, pair, centres, (pair,) * len(self.powers))

    def weights_of(self, tile: Tile) -> list[Packet]:
        ones = [constant(1, self.real)] * len(tile.values)
        return when(
            self.has_weights(), lambda: [flatten(w)[0] for w in tile.operand("weights")], ones
        )

    def _sums(self, sample: Observations, unit: Packet, deviations: list[list[Packet]]) -> Sums:
        """Return the sample's sums of every order from 0. Each product builds on a lower one."""
        scale = where(self.has_weights(), inverse_of_unit(unit), 1)
        terms = {(0,) * self._count: [weight * scale for weight in sample.weights]}
        sums = {powers: pairwise(shares) for powers, shares in terms.items()}
        for powers in (*self._firsts, *self.powers):
            variable = next(n for n, power in enumerate(powers) if power)
            lower = terms[tuple(map(operator.sub, powers, self._firsts[variable]))]
            terms[powers] = list(map(operator.mul, lower, deviations[variable]))
            is_highest = sum(powers) == max(map(sum, self.powers))
            sums[powers] = (
                sum_of_products(lower, deviations[variable])
                if is_highest
                else pairwise(terms[powers])
            )
        return sums

    def _measured(self, sample: Observations) -> Central:
        """Make a state from one sample, in two passes.

        The pivot is the heaviest value, so that equal values deviate by exactly 0.
        """
        tile, zero = sample.tile, constant(0, self.real)
        weights = [where(weight < 0, math.nan, weight) for weight in sample.weights]
        weight_unit = where(self.has_weights(), unit_of(weights, zero), 1)
        shares = [weight * inverse_of_unit(weight_unit) for weight in weights]
        size, centres, deviations = pairwise(shares), [], []
        for values in (tile.masked(variable, 0) for variable in sample.variables):
            unit, pairs = unit_of(values, zero), list(zip(weights, values, strict=True))
            scale = inverse_of_unit(unit)
            pivot = pairwise(pairs, lambda a, b: where(b[0] > a[0], b, a))[1] * scale
            offsets = tile.masked([fma(value, scale, -pivot) for value in values], 0)
            total = pairwise(list(map(operator.mul, shares, offsets)))
            centre = where(size == 0, 0, total / size)
            centres.append(Centre(unit, two_sum(pivot, centre), _infinite(values)))
            deviations.append([offset - centre for offset in offsets])
        sums = self._sums(sample._replace(weights=weights), weight_unit, deviations)
        pairs_of_sums = tuple(Pair(sums[powers], zero) for powers in self.powers)
        return Central(weight_unit, Pair(size, zero), tuple(centres), pairs_of_sums)

    def _stepped(self, state: Central, sample: Observations) -> tuple[Central, Packet]:
        """Add a sample's sums about the old means, and move them to the new means.

        Return the new state, and the lanes in which this shortcut is valid.
        """
        deviations = [
            sample.tile.masked([fma(v, inverse_of_unit(unit), -high) - low for v in values], 0)
            for (unit, (high, low), _), values in zip(state.centres, sample.variables, strict=True)
        ]
        added, none = self._sums(sample, state.weight_unit, deviations), (0,) * self._count
        size = state.size.plus(added[none])
        inverse = 1 / size.high
        steps = [added[first] * inverse for first in self._firsts]
        totals = added | {none: size.high}
        totals |= {p: added[p] + old.high for p, old in zip(self.powers, state.sums, strict=True)}
        back = [-step for step in steps]
        sums = tuple(
            old.plus(added[powers] + _gain(powers, totals, back))
            for powers, old in zip(self.powers, state.sums, strict=True)
        )
        centres = tuple(
            centre._replace(mean=centre.mean.plus(step))
            for centre, step in zip(state.centres, steps, strict=True)
        )
        largest = pairwise([added[p] for p in self.powers if not any(n % 2 for n in p)])
        is_light = added[none] <= minimum(state.size.high * MAX_GROWTH, MAX_WEIGHT)
        is_sound = (state.size.high > 0) & (pairwise(sample.weights, minimum) >= 0)

        def with_infinities() -> tuple[Centre, ...]:
            return tuple(
                centre._replace(infinite=centre.infinite + _infinite(sample.tile.masked(values, 0)))
                for centre, values in zip(centres, sample.variables, strict=True)
            )

        is_lost = self.is_lost(state)
        noted = when(any_lane(is_lost), with_infinities, centres)
        stepped = Central(state.weight_unit, size, noted, sums)
        return stepped, (is_sound & is_light & (largest < MAX_SQUARES)) | is_lost

    def update(self, state: Central, tile: Tile) -> Central:
        (tile, variables), weights = self.variables(tile), self.weights_of(tile)
        tile = tile.where([weight != 0 for weight in weights])
        sample = Observations(tile, variables, tile.masked(weights, 0))
        stepped, holds = self._stepped(state, sample)
        # A lane that has no value here needs no slower path, even if it has had none before.
        is_idle = ~pairwise(tile.valid, operator.or_)
        stepped = where(is_idle, state, stepped)
        fails = ~(holds | is_idle)
        return when(
            any_lane(fails),
            lambda: where(fails, self.merge(state, self._measured(sample)), stepped),
            stepped,
        )

    def _in_units(self, state: Central, weight_unit: Packet, units: list[Packet]) -> Central:
        weight = state.weight_unit * inverse_of_unit(weight_unit)
        ratios = [c.unit * inverse_of_unit(u) for c, u in zip(state.centres, units, strict=True)]
        centres = tuple(
            Centre(unit, centre.mean.times(ratio), centre.infinite)
            for centre, unit, ratio in zip(state.centres, units, ratios, strict=True)
        )
        sums = tuple(
            total.times(_times(weight, ratios, powers))
            for powers, total in zip(self.powers, state.sums, strict=True)
        )
        return Central(weight_unit, state.size.times(weight), centres, sums)

    def merge(self, a: Central, b: Central) -> Central:
        weight_unit = maximum(a.weight_unit, b.weight_unit)
        units = [maximum(p.unit, q.unit) for p, q in zip(a.centres, b.centres, strict=True)]
        a, b = (self._in_units(state, weight_unit, units) for state in (a, b))
        # Moving the heavier mean keeps the step, and so its rounding, small.
        heavy, light = where(b.size.high > a.size.high, (b, a), (a, b))
        size = heavy.size.merged(light.size)
        share = where(size.high == 0, 0, light.size.high / size.high)
        pairs = list(zip(heavy.centres, light.centres, strict=True))
        gaps = [(q.mean.high - p.mean.high) + (q.mean.low - p.mean.low) for p, q in pairs]
        centres = tuple(
            Centre(p.unit, p.mean.plus(gap * share), p.infinite + q.infinite)
            for (p, q), gap in zip(pairs, gaps, strict=True)
        )
        moves = [(heavy, [-gap * share for gap in gaps]), (light, [g * (1 - share) for g in gaps])]
        sums = []
        for place, powers in enumerate(self.powers):
            gains = [_gain(powers, self.named(side), steps) for side, steps in moves]
            sums.append(heavy.sums[place].merged(light.sums[place]).plus(pairwise(gains)))
        return Central(weight_unit, size, centres, tuple(sums))

    def named(self, state: Central) -> Sums:
        highs = (total.high for total in state.sums)
        return {(0,) * self._count: state.size.high, **dict(zip(self.powers, highs, strict=True))}

    def over_freedom(self, state: Central, total: Packet, unit: Packet) -> tuple[Packet, Packet]:
        """Return total / (weight - ddof) and its square root, in the values' own units."""
        ddof = from_bits(self.number_bits, self.real) * inverse_of_unit(state.weight_unit)
        return variance_and_deviation(total, unit, state.size, ddof)


class WeightedSpread(CentralMoments):
    """The weighted mean and variance. A complex value's two parts are separate variables."""

    family, elements = "weighted_spread", "f4 f8 c8 c16"
    results = ("mean", "var", "std")
    traversals = GENERAL_TRAVERSALS

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.powers = ((2, 0), (0, 2)) if element.kind == "c" else ((2,),)

    def has_weights(self) -> Packet:
        return constant(True, np.dtype("?"))

    def is_lost(self, state: Central) -> Packet:
        return pairwise([centre.infinite != 0 for centre in state.centres], operator.and_)

    def finalize(self, state: Central, count: Packet) -> tuple:
        means = [
            where(infinite == 0, where(state.size.high > 0, mean.high * unit, math.nan), infinite)
            for unit, mean, infinite in state.centres
        ]
        # A constant part must not set the unit: the other's squares could vanish in it.
        parts = [
            (s.high, where(s.high == 0, 0, c.unit))
            for s, c in zip(state.sums, state.centres, strict=True)
        ]
        unit = pairwise([part_unit for _, part_unit in parts], maximum)
        scale = inverse_of_unit(unit)
        squares = pairwise(
            [total * (part_unit * scale) * (part_unit * scale) for total, part_unit in parts]
        )
        return number_of(means), *self.over_freedom(state, squares, unit)


class Comoments(CentralMoments):
    family, elements = "comoments", "f4 f8"
    results = ("covariance", "correlation", "slope", "intercept")
    traversals = (*GENERAL_TRAVERSALS, *MATRIX_TRAVERSALS)
    powers = ((2, 0), (1, 1), (0, 2))

    def has_weights(self) -> Packet:
        return load_switches.weights_access != 0

    def counted(self, tile: Tile) -> Tile:
        return self.variables(tile)[0]

    def with_count(self, state: Central, count: Packet) -> Any:
        """Return the state of a matrix's pair that has so many values."""
        return state

    def variables(self, tile: Tile) -> tuple[Tile, list[list[Packet]]]:
        ys, keeps_nan = tile.operand("y"), request_switches.skip_nan == 0
        return tile.where([keeps_nan | ~is_nan(y) for y in ys]), [tile.values, ys]

    def finalize(self, state: Central, count: Packet) -> tuple:
        (xx, xy, yy), (x, y) = (total.high for total in state.sums), state.centres
        in_units, _ = self.over_freedom(state, xy, constant(1, self.real))
        covariance = scaled(in_units, exponent_of(x.unit) + exponent_of(y.unit))
        # In this order a variable's correlation with itself is exactly 1.
        correlation = (xy / xx) * (sqrt(xx) / sqrt(yy))
        slope = scaled(xy / xx, exponent_of(y.unit) - exponent_of(x.unit))
        # With the means as pairs, a line far from zero keeps the digits of its intercept.
        rest = fma(-(xy / xx), x.mean.low, y.mean.low)
        intercept = (fma(-(xy / xx), x.mean.high, y.mean.high) + rest) * y.unit
        return covariance, minimum(1, maximum(-1, correlation)), slope, intercept


class SkewAndKurtosis(CentralMoments):
    """Skew and kurtosis.

    The call's number holds flags: 1 asks for the estimate without bias, and 2 for Pearson's
    kurtosis.
    """

    family, elements = "shape", "f4 f8"
    results = ("skew", "kurtosis")
    traversals = GENERAL_TRAVERSALS
    powers = ((2,), (3,), (4,))

    def has_weights(self) -> Packet:
        return constant(False, np.dtype("?"))

    def finalize(self, state: Central, count: Packet) -> tuple:
        size, second, third, fourth = self.named(state).values()
        variance, flags = second / size, from_bits(self.number_bits, self.real).astype(I32)
        skew, excess = third / second / sqrt(variance), fourth / second / variance - 3
        # As in SciPy, the bias is not corrected if there are too few values.
        corrects = (flags & 1) != 0
        skew = where(corrects & (size > 2), skew * sqrt(size * (size - 1)) / (size - 2), skew)
        unbiased = fma(excess, size + 1, 6) / (size - 2) * ((size - 1) / (size - 3))
        excess = where(corrects & (size > 3), unbiased, excess)
        return skew, where((flags & 2) != 0, excess + 3, excess)
