"""Products."""

import operator
from typing import Any, NamedTuple

import numpy as np

from ..catalog import GENERAL_TRAVERSALS
from ..dpex.control import shared
from ..numerics import Complex, is_finite, multiply, pairwise, scaled, split, two_sum
from ..packets.flow import when
from ..packets.packet import (
    I64,
    Packet,
    any_lane,
    constant,
    each,
    flatten,
    fma,
    maximum,
    minimum,
    where,
)
from .base import Tile, TileReducer


class IntegerProduct(TileReducer):
    family, elements = "product", "i8"
    results = ("product",)
    traversals = GENERAL_TRAVERSALS
    takes_initial = True

    def identity(self) -> Packet:
        return constant(1, I64)

    def update(self, state: Packet, tile: Tile) -> Packet:
        return state * pairwise(tile.filled(1), multiply)

    def merge(self, a: Packet, b: Packet) -> Packet:
        return a * b

    def finalize(self, state: Packet, count: Packet) -> tuple:
        return (state,)


class Scaled(NamedTuple):
    """The number (high + low) * 2 ** exponent.

    `low` is needed because the roundings of factors near 1 all lean the same way.
    """

    high: Any
    low: Any  # None for a value as it was loaded
    exponent: Packet


def _exact_product(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the rounded product, and what the rounding lost."""
    if not isinstance(a, Complex):
        return (rounded := a * b), fma(a, b, -rounded)

    def part(*pairs: tuple[Packet, Packet]) -> tuple[Packet, Packet]:
        (first, first_loss), (second, second_loss) = (_exact_product(*pair) for pair in pairs)
        rounded, loss = two_sum(first, second)
        return rounded, loss + (first_loss + second_loss)

    real = part((a.real, b.real), (-a.imag, b.imag))
    imag = part((a.real, b.imag), (a.imag, b.real))
    return Complex(real[0], imag[0]), Complex(real[1], imag[1])


def _times(a: Scaled, b: Scaled) -> Scaled:
    high, low = _exact_product(a.high, b.high)
    for large, small in ((a.high, b.low), (b.high, a.low)):
        if isinstance(small, Complex):
            low = each(operator.add, low, multiply(large, small))
        elif small is not None:
            low = fma(large, small, low)
    return Scaled(high, low, a.exponent + b.exponent.astype(a.exponent.dtype))


def _normalised(number: Scaled) -> Scaled:
    # An infinite product leaves NaN in `low`, and a zero must keep its sign.
    high = each(lambda h, lo: where(abs(lo) > 0, h + lo, h), number.high, number.low)
    high = each(lambda new, old: where(is_finite(old), new, old), high, number.high)
    low = each(lambda new, old, lo: lo - (new - old), high, number.high, number.low)
    (high, low), carry = split((high, low), by=flatten(high))
    return Scaled(high, low, number.exponent + carry.astype(I64))


@shared
def _times_any(state: Scaled, values: list[Any]) -> Scaled:
    factors = [Scaled(high, None, exponent.astype(I64)) for high, exponent in map(split, values)]
    # A subnormal's mantissa is far below 1, so no more than four go without a rescale.
    state = _normalised(state)
    for start in range(0, len(factors), 4):
        state = _normalised(_times(state, pairwise(factors[start : start + 4], _times)))
    return state


def _times_ordinary(state: Scaled, values: list[Packet]) -> Scaled:
    """Multiply the state by eight real values.

    Where no pair of them has a product far from 1, none need be split from its exponent.
    """
    factors = [Scaled(value, None, constant(0, I64)) for value in values]
    pairs = list(map(_times, factors[::2], factors[1::2]))
    (high, low), carry = split((state.high, state.low), by=[state.high])
    sizes = [abs(high), *(abs(pair.high) for pair in pairs)]
    far = 2.0 ** (np.finfo(high.dtype).maxexp * 3 // 16)
    is_far = (pairwise(sizes, maximum) > far) | (pairwise(sizes, minimum) < 1 / far)

    def directly() -> Scaled:
        # The next tile waits for this, so it is kept to three steps.
        tile = pairwise(pairs, _times)
        small = fma(low, tile.high, high * tile.low)
        product = fma(high, tile.high, small)
        rest = fma(high, tile.high, -product) + small
        return Scaled(product, rest, state.exponent + carry.astype(I64))

    return when(any_lane(is_far), lambda: _times_any(state, values), directly)


class Product(TileReducer):
    """A product of floats.

    The exponent is kept apart, or one lane could reach infinity and another zero.
    """

    family, elements = "product", "f4 f8 c8 c16"
    results = ("product",)
    traversals = GENERAL_TRAVERSALS
    takes_initial = True

    def _number(self, real: int) -> Any:
        number = constant(real, self.real)
        return Complex(number, constant(0, self.real)) if self.element.kind == "c" else number

    def identity(self) -> Scaled:
        return Scaled(self._number(1), self._number(0), constant(0, I64))

    def update(self, state: Scaled, tile: Tile) -> Scaled:
        values = tile.filled(self._number(1))
        if self.element.kind == "c" or len(values) < 8:
            return _times_any(state, values)
        for start in range(0, len(values), 8):
            state = _times_ordinary(state, values[start : start + 8])
        return state

    def merge(self, a: Scaled, b: Scaled) -> Scaled:
        return _normalised(_times(_normalised(a), _normalised(b)))

    def finalize(self, state: Scaled, count: Packet) -> tuple:
        high, _, exponent = _normalised(state)
        return (each(lambda part: scaled(part, exponent), high),)
