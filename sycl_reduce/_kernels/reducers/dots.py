"""Sums of products, any of which may leave the range where the result does not."""

import operator
from typing import Any, NamedTuple

import numpy as np

from ..catalog import AXIS_TRAVERSALS, GENERAL_TRAVERSALS
from ..dpex.control import shared
from ..numerics import Complex, Pair, is_nan, number_of, pairwise, saturated, scaled, split
from ..packets.flow import when
from ..packets.packet import I32, Packet, any_lane, constant, each, flatten, fma, maximum, where
from ..switches import request_switches
from .base import Tile, TileReducer
from .sums import SHRINK, Sum

NO_EXPONENT = -(1 << 20)  # This is the exponent that zero is given.

Factors = list[tuple[Packet, Packet]]


class Wide(NamedTuple):
    """A pair times 2 ** exponent."""

    pair: Pair
    exponent: Packet

    @staticmethod
    def of(pair: Pair, exponent: Any = 0) -> "Wide":
        """Make a `Wide` whose pair is scaled to be near 1."""
        pair, found_exponent = split(pair, by=[pair.high])
        return Wide(pair, where(pair.high == 0, NO_EXPONENT, found_exponent + exponent))

    def at(self, exponent: Packet) -> Pair:
        return each(lambda part: scaled(part, self.exponent - exponent), self.pair)

    def merged(self, other: "Wide") -> "Wide":
        top = maximum(self.exponent, other.exponent)
        return Wide.of(self.at(top).merged(other.at(top)).settled(), top)


@shared
def _with_wide_products(total: Wide, factors: Factors) -> Wide:
    terms = []
    for (a, a_exponent), (b, b_exponent) in (map(split, pair) for pair in factors):
        terms.append((a * b, where(a * b == 0, NO_EXPONENT, a_exponent + b_exponent)))
    top = pairwise([exponent for _, exponent in terms], maximum)
    addend = pairwise([scaled(term, exponent - top) for term, exponent in terms])
    return total.merged(Wide.of(Pair(addend, constant(0, addend.dtype)), top))


class ProductTotal(NamedTuple):
    """A sum of products.

    Products that overflow, or that underflow with nothing beside them, go to `odd`.
    """

    ordinary: Pair
    odd: Wide

    @staticmethod
    def zero(dtype: np.dtype) -> "ProductTotal":
        return ProductTotal(Pair.zero(dtype), Wide(Pair.zero(dtype), constant(NO_EXPONENT, I32)))

    def plus(self, factors: Factors) -> "ProductTotal":
        addend = pairwise([a * b for a, b in factors])
        info = np.finfo(addend.dtype)
        is_huge = ~(abs(addend) < float(info.max) * SHRINK)
        is_tiny = abs(addend) + abs(self.ordinary.high) < float(info.smallest_normal) / SHRINK

        def divert() -> tuple[Packet, Wide]:
            # Runs of zeros are common, and lose nothing.
            has_term = pairwise([(a != 0) & (b != 0) for a, b in factors], operator.or_)
            is_odd = (is_huge | (is_tiny & has_term)) & ~is_nan(self.odd.pair.high)  # NaN stays
            odd = when(any_lane(is_odd), lambda: _with_wide_products(self.odd, factors), self.odd)
            return where(is_odd, (constant(0, addend.dtype), odd), (addend, self.odd))

        rest, odd = when(any_lane(is_huge | is_tiny), divert, (addend, self.odd))
        return ProductTotal(self.ordinary.plus(rest), odd)

    def merged(self, other: "ProductTotal") -> "ProductTotal":
        has_odd = other.odd.pair.high != 0
        odd = when(
            any_lane(has_odd),
            lambda: where(has_odd, self.odd.merged(other.odd), self.odd),
            self.odd,
        )
        return ProductTotal(self.ordinary.merged(other.ordinary), odd)

    def whole(self) -> Wide:
        ordinary, has_odd = Wide.of(self.ordinary), self.odd.pair.high != 0
        return when(
            any_lane(has_odd), lambda: where(has_odd, ordinary.merged(self.odd), ordinary), ordinary
        )

    def value(self) -> Packet:
        def joined() -> Packet:
            pair, exponent = self.whole()
            return scaled(pair.high, exponent)

        return when(any_lane(self.odd.pair.high != 0), joined, self.ordinary.high)


class Dot(TileReducer):
    """The sum of conj(x) * y, with one `ProductTotal` for each real part."""

    family, elements = "dot", "f4 f8 c8 c16"
    results = ("sum",)
    traversals = AXIS_TRAVERSALS

    def identity(self) -> tuple[ProductTotal, ...]:
        return (ProductTotal.zero(self.real),) * (2 if self.element.kind == "c" else 1)

    def add(self, state: tuple, xs: list[Any], ys: list[Any], *, conjugates: bool) -> tuple:
        if self.element.kind != "c":
            return (state[0].plus(list(zip(xs, ys, strict=True))),)
        real, imag = [], []
        for (a, b), (c, d) in zip(xs, ys, strict=True):
            b = -b if conjugates else b
            real += [(a, c), (-b, d)]
            imag += [(a, d), (b, c)]
        return state[0].plus(real), state[1].plus(imag)

    def update(self, state: tuple, tile: Tile) -> tuple:
        return self.add(
            state, tile.filled(-0.0), tile.masked(tile.operand("y"), 0), conjugates=True
        )

    def merge(self, a: tuple, b: tuple) -> tuple:
        return tuple(map(ProductTotal.merged, a, b))

    def finalize(self, state: tuple, count: Packet) -> tuple:
        return (number_of([total.value() for total in state]),)


def _quotient(dividend: Wide, divisor: Wide) -> Packet:
    ratio, exponent = dividend.pair.over(divisor.pair), dividend.exponent - divisor.exponent
    return saturated(scaled(ratio, exponent), scaled(ratio, exponent - 1))


def _complex_quotient(dividend: list[Wide], divisor: list[Wide]) -> Complex:
    above, below = (maximum(real.exponent, imag.exponent) for real, imag in (dividend, divisor))
    a, b = (part.at(above).high for part in dividend)
    c, d = (part.at(below).high for part in divisor)
    parts = fma(a, c, b * d), fma(b, c, -a * d)
    return Complex(*(scaled(part / fma(c, c, d * d), above - below) for part in parts))


class WeightedMean(TileReducer):
    family, elements = "weighted_mean", "f4 f8 c8 c16"
    results = ("mean", "weight")
    traversals = GENERAL_TRAVERSALS

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.dot, self.sum = Dot(element), Sum(element)

    def identity(self) -> tuple:
        return self.dot.identity(), self.sum.identity()

    def update(self, state: tuple, tile: Tile) -> tuple:
        weights, keeps_all = tile.operand("weights"), request_switches.skips_weightless == 0
        tile = tile.where([keeps_all | (flatten(weight)[0] != 0) for weight in weights])
        weights = tile.masked(weights, 0)
        terms = self.dot.add(state[0], tile.filled(-0.0), weights, conjugates=False)
        return terms, self.sum.add(state[1], weights)

    def merge(self, a: tuple, b: tuple) -> tuple:
        return self.dot.merge(a[0], b[0]), self.sum.merge(a[1], b[1])

    def finalize(self, state: tuple, count: Packet) -> tuple:
        terms = [total.whole() for total in state[0]]
        weights = [Wide.of(pair, split(unit)[1]) for pair, unit in (t.in_units() for t in state[1])]
        mean = number_of([_quotient(part, weights[0]) for part in terms])
        if self.element.kind == "c":
            mean = where(weights[1].pair.high == 0, mean, _complex_quotient(terms, weights))
        return mean, self.sum.value(state[1])
