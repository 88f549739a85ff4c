"""sin, cos and arctan2, for any argument."""

import functools
import math
from fractions import Fraction

import numpy as np

from ..numerics import Pair, copysign, exponent_of, polynomial
from ..packets.flow import when
from ..packets.packet import I32, I64, U64, Packet, any_lane, constant, fma, where

PI_BITS = 1400  # enough for the largest float64
WINDOW_WORDS = 3
# Below these angles, by the size of their type, three floats hold enough of pi.
NEAR = {4: 2.0**16, 8: 2.0**30}


@functools.cache
def _pi() -> Fraction:
    """Compute pi by Machin's formula."""

    def arctan_of_inverse(n: int) -> int:
        return sum(
            (-1) ** k * ((1 << PI_BITS) // n ** (2 * k + 1) // (2 * k + 1)) for k in range(310)
        )

    return Fraction(16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239), 1 << PI_BITS)


def _as_floats(number: Fraction, dtype: np.dtype, count: int) -> list[float]:
    parts: list[float] = []
    for _ in range(count):
        parts.append(float(dtype.type(float(number - sum(map(Fraction, parts))))))
    return parts


def _high_product(a: Packet, b: Packet) -> Packet:
    """The top half of the product of two 64-bit words."""
    mask = (1 << 32) - 1
    middle = (a >> 32) * (b & mask) + (((a & mask) * (b & mask)) >> 32)
    other = (a & mask) * (b >> 32) + (middle & mask)
    return (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32)


def _window(skipped: Packet, most_skipped: int) -> list[Packet]:
    """The bits of 2 / pi after the first `skipped`, where 64 zeros stand before the point."""
    choices = most_skipped // 64 + 1
    table = [int(2 / _pi() * 2 ** (64 * n)) % 2**64 for n in range(choices + WINDOW_WORDS)]
    words = [constant(word, U64) for word in table[: WINDOW_WORDS + 1]]
    for first in range(1, choices):
        words = where((skipped >> 6) == first, table[first : first + len(words)], words)
    shift = (skipped & 63).astype(U64)
    return [(words[n] << shift) | (words[n + 1] >> 1 >> (63 - shift)) for n in range(WINDOW_WORDS)]


def _far_turns(size: Packet) -> tuple[Packet, Packet]:
    """Payne and Hanek's reduction: earlier bits of 2 / pi would only add whole turns."""
    info, dtype = np.finfo(size.dtype), size.dtype
    mantissa = ((size.bits & ((1 << info.nmant) - 1)) | (1 << info.nmant)).astype(U64)
    lead = 62 - info.nmant
    first, second, third = _window(exponent_of(size) + lead, info.maxexp + lead)
    part = mantissa * second
    low = part + _high_product(mantissa, third)
    # `low` is read as signed below, so its top bit is carried too.
    carries = (low < part).astype(U64) + (low >> 63)
    high = mantissa * first + _high_product(mantissa, second) + carries
    quarters = (high + (1 << 61)) >> 62
    rest = Pair.of_integer((high - (quarters << 62)).view(I64), dtype)
    below = fma(low.view(I64).astype(dtype), 2.0**-64, rest.low)
    unit, unit_low = _as_floats(_pi() / 2**63, dtype, 2)
    return quarters.astype(I32), fma(rest.high, unit, fma(below, unit, rest.high * unit_low))


def _turns(size: Packet) -> tuple[Packet, Packet]:
    """Return (k, r) with size = k pi / 2 + r. Only k's two lowest bits count."""
    rounder = 1.5 * 2.0 ** np.finfo(size.dtype).nmant
    biased, rest = fma(size, 2 / math.pi, rounder), size
    for part in _as_floats(_pi() / 2, size.dtype, 3):
        rest = fma(biased - rounder, -part, rest)
    near, is_far = (
        (biased.bits.astype(I32), rest),
        (size >= NEAR[size.dtype.itemsize]) & (size < math.inf),
    )
    return when(any_lane(is_far), lambda: where(is_far, _far_turns(size), near), near)


def _sine(quarters: Packet, rest: Packet) -> Packet:
    square, terms = rest * rest, 5 if rest.dtype.itemsize == 4 else 9
    odd, even = (
        polynomial(square, [(-1) ** n / math.factorial(2 * n + k) for n in range(1, terms + 1 - k)])
        for k in (1, 0)
    )
    value = where((quarters & 1) == 0, fma(rest * square, odd, rest), fma(square, even, 1))
    return where((quarters & 2) == 0, value, -value)


def sin(angle: Packet) -> Packet:
    value = _sine(*_turns(abs(angle)))
    return where(angle.bits < 0, -value, value)


def cos(angle: Packet) -> Packet:
    quarters, rest = _turns(abs(angle))
    return _sine(quarters + 1, rest)


def arctan2(y: Packet, x: Packet) -> Packet:
    is_steep = abs(y) > abs(x)
    rise, run = where(is_steep, (abs(x), abs(y)), (abs(y), abs(x)))
    rise, run = where((rise == math.inf) & (run == math.inf), 1, (rise, run))
    # Past tan(pi / 8) the angle is measured from the diagonal. Halving keeps the sum finite.
    is_high, half = rise > run * (math.sqrt(2) - 1), where(run > 1, constant(0.5, x.dtype), 1)
    turned = fma(rise, half, -run * half), fma(rise, half, run * half)
    above, below = where(is_high, turned, (rise, where(run == 0, 1, run)))
    slope, terms = above / below, 10 if x.dtype.itemsize == 4 else 21
    series = polynomial(slope * slope, [(-1) ** n / (2 * n + 1) for n in range(1, terms)])
    angle, eighths = fma(slope * slope * slope, series, slope), is_high.astype(x.dtype)
    angle, eighths = where(is_steep, (-angle, 2 - eighths), (angle, eighths))
    angle, eighths = where(x.bits < 0, (-angle, 4 - eighths), (angle, eighths))
    high, low = _as_floats(_pi() / 4, x.dtype, 2)
    return copysign(fma(eighths, high, fma(eighths, low, angle)), y)
