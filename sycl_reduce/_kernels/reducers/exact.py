"""The true sum, rounded once.

A few floats hold the running sum without error for as long as it fits them. Behind them is a
fixed-point accumulator that spans the type's whole range, on a rarely taken branch.
"""

import operator
from typing import NamedTuple

import numpy as np

from ..catalog import GENERAL_TRAVERSALS
from ..dpex.control import shared
from ..numerics import exponent_of, from_bits, is_finite, pairwise, two_sum
from ..packets.flow import repeat, when
from ..packets.packet import F32, I32, I64, U64, Packet, any_lane, constant, maximum, where
from .base import Tile, TileReducer, is_unsigned, result_size

LIMB_BITS = (
    52  # a float64's mantissa then spans two limbs at most, and 11 bits are left for carries
)
LIMB_MASK = (1 << LIMB_BITS) - 1
TERMS = 3

Limbs = tuple[Packet, ...]  # least significant first, in units of the smallest subnormal


class Exact(NamedTuple):
    terms: tuple[Packet, ...]
    limbs: Limbs
    non_finite: Packet  # the sum of the infinities and NaNs


def _carried(limbs: Limbs) -> Limbs:
    """The same number, with every limb but the signed last one in range."""
    done, carry = [], constant(0, I64)
    for limb in limbs[:-1]:
        limb += carry
        done.append(limb & LIMB_MASK)
        carry = limb >> LIMB_BITS
    return (*done, limbs[-1] + carry)


def _deposit(limbs: Limbs, value: Packet) -> Limbs:
    info = np.finfo(value.dtype)
    field = exponent_of(value) + (info.maxexp - 1)
    fraction = value.bits.astype(I64) & ((1 << info.nmant) - 1)
    mantissa = where(field > 0, fraction | (1 << info.nmant), fraction)
    place = maximum(field - 1, 0)
    number = (place // LIMB_BITS).astype(I64)
    shift = place.astype(I64) - number * LIMB_BITS
    low, high = (mantissa << shift) & LIMB_MASK, mantissa >> (LIMB_BITS - shift)
    low, high = where(value < 0, (-low, -high), (low, high))
    return tuple(
        limb + where(number == i, low, where(number == i - 1, high, 0))
        for i, limb in enumerate(limbs)
    )


@shared
def _flush(state: Exact, values: list[Packet]) -> Exact:
    """Move the state's terms, and `values`, into the limbs."""
    addends = [*state.terms, *values]
    width = state.non_finite.width

    def add(turn: Packet, wide: tuple[Limbs, Packet]) -> tuple[Limbs, Packet]:
        value = addends[0]
        for number, addend in enumerate(addends[1:], 1):
            value = where(turn == number, addend, value)
        finite = is_finite(value)
        return _deposit(wide[0], where(finite, value, 0)), wide[1] + where(finite, 0, value)

    limbs, non_finite = repeat(len(addends), add, (state.limbs, state.non_finite))
    zero = constant(0, non_finite.dtype).broadcast(width)
    return Exact((zero,) * TERMS, _carried(limbs), non_finite)


def _bit_length(number: Packet) -> Packet:
    """Return the bit length of a non-negative integer.

    Converting it to a float may round up, which the shift detects.
    """
    guess = (exponent_of(number.astype(F32)) + 1).astype(I64)
    return where(number == 0, 0, where((number >> maximum(guess - 1, 0)) == 0, guess - 1, guess))


def _rounded(limbs: Limbs, dtype: np.dtype, to_odd: Packet) -> Packet:
    """Round the limbs to the nearest float, ties to even, or round to odd if `to_odd`.

    Rounding to odd first lets a later narrowing give the correctly rounded result.
    """
    info = np.finfo(dtype)
    negative = limbs[-1] < 0
    limbs = _carried((*(where(negative, -limb, limb) for limb in limbs), constant(0, I64)))
    zero = constant(0, I64)
    top = (zero, zero)
    for number, limb in enumerate(limbs):
        top = where(limb != 0, (limb, constant(number * LIMB_BITS, I64)), top)
    # The result's last bit is at `place`; a subnormal's is at 0.
    place = maximum(top[1] + _bit_length(top[0]) - (info.nmant + 1), 0)
    doubled, sticky = zero, zero  # the mantissa and its rounding bit; all the bits below
    for number, limb in enumerate(limbs):
        up = number * LIMB_BITS + 1 - place
        down = where(up < -62, 62, maximum(-up, 0))
        doubled |= (limb >> down) << (maximum(up, 0) & 63)
        sticky |= limb & ((1 << down) - 1)
    mantissa, sticky = doubled >> 1, (sticky != 0).astype(I64)
    nearest = mantissa + (doubled & (sticky | mantissa) & 1)
    mantissa = where(to_odd, mantissa | sticky | (doubled & 1), nearest)
    infinite_place = 2 * info.maxexp - 2
    bits = where(
        place < infinite_place, (place << info.nmant) + mantissa, (infinite_place + 1) << info.nmant
    )
    magnitude = bits.astype(I32 if dtype == F32 else I64).view(dtype)
    return where(negative, -magnitude, magnitude)


class ExactSum(TileReducer):
    """The exact sum. An integer element is cut into parts that `floating` holds exactly."""

    family, elements = "exact_sum", "f4 f8 i8_f4 i8_f8"
    results = ("sum",)
    traversals = GENERAL_TRAVERSALS
    takes_initial = True

    def __init__(self, element: np.dtype, floating: np.dtype | None = None) -> None:
        super().__init__(element)
        self.floating = element if floating is None else floating

    def with_initial(self, state: Exact, words: tuple[Packet, Packet], width: int) -> Exact:
        return self._plus(state, [from_bits(words[0], self.floating).broadcast(width)])

    def _parts(self, value: Packet) -> list[Packet]:
        if value.dtype == self.floating:
            return [value]
        bits = 22 if self.floating == F32 else 32
        *lower, top = range(0, 64, bits)
        parts = [((value >> place) & ((1 << bits) - 1), place) for place in lower]
        parts.append((where(is_unsigned(), (value.view(U64) >> top).view(I64), value >> top), top))
        return [part.astype(self.floating) * 2.0**place for part, place in parts]

    def identity(self) -> Exact:
        info, zero = np.finfo(self.floating), constant(0, self.floating)
        limb_count = (2 * info.maxexp + info.nmant) // LIMB_BITS + 1
        return Exact((zero,) * TERMS, (constant(0, I64),) * limb_count, zero)

    def _plus(self, state: Exact, values: list[Packet]) -> Exact:
        terms, losses = list(state.terms), []
        for value in values:
            for number in range(TERMS):
                terms[number], value = two_sum(terms[number], value)
            losses.append(value != 0)  # true for the NaN that an overflow leaves, too
        lossless = state._replace(terms=tuple(terms))
        lost = pairwise(losses, operator.or_)
        return when(any_lane(lost), lambda: where(lost, _flush(state, values), lossless), lossless)

    def update(self, state: Exact, tile: Tile) -> Exact:
        return self._plus(state, [part for value in tile.filled(0) for part in self._parts(value)])

    def merge(self, a: Exact, b: Exact) -> Exact:
        limbs = _carried(tuple(map(operator.add, a.limbs, b.limbs)))
        return self._plus(Exact(a.terms, limbs, a.non_finite + b.non_finite), list(b.terms))

    def finalize(self, state: Exact, count: Packet) -> tuple:
        _, limbs, non_finite = _flush(state, [])
        rounded = _rounded(limbs, self.floating, result_size(0) < self.floating.itemsize)
        return (where(non_finite == 0, rounded, non_finite),)
