"""exp, log and their relatives, over the whole range and with C's special values."""

import math
from typing import Any

import numpy as np

from .. import numerics
from ..numerics import Pair, copysign, is_finite, log_of_two, polynomial, power_of_two, two_sum
from ..packets.flow import when
from ..packets.packet import I32, Packet, constant, floor, fma, maximum, minimum, where


def _reduced(value: Packet, lowest: float) -> tuple[Packet, Packet]:
    """(k, r) with value = k log(2) + r, once value is clipped to 2 ** lowest and an overflow."""
    info, (high, low) = np.finfo(value.dtype), log_of_two(value.dtype)
    value = minimum((info.maxexp + 0.4) * high, maximum(lowest * high, value))
    # Adding this rounds to an integer and leaves it in the low bits.
    rounder = constant(1.5 * 2.0**info.nmant, value.dtype)
    biased = fma(value, 1 / math.log(2), rounder)
    whole = biased - rounder
    return (biased.bits - rounder.bits).astype(I32), fma(whole, -low, fma(whole, -high, value))


def _small_expm1(rest: Packet) -> Packet:
    terms = 8 if rest.dtype.itemsize == 4 else 14
    return fma(
        rest * rest, polynomial(rest, [1 / math.factorial(n) for n in range(2, terms)]), rest
    )


def exp(value: Packet, correction: Any = None) -> Packet:
    """e ** (value + correction), where the correction is below the value's last bit."""
    info = np.finfo(value.dtype)
    whole, rest = _reduced(value, info.minexp - info.nmant - 2)
    near_one = _small_expm1(rest if correction is None else rest + correction) + 1
    # The power of two is applied in two steps, since the whole of it may be out of range.
    first, second = (power_of_two(n, value.dtype) for n in (whole >> 1, whole - (whole >> 1)))
    return near_one * first * second


def expm1(value: Packet) -> Packet:
    info = np.finfo(value.dtype)
    whole, rest = _reduced(value, -info.nmant - 4)
    half = power_of_two(whole - 1, value.dtype)  # the whole power may overflow
    return where(abs(value) < info.eps / 4, value, fma(half, _small_expm1(rest), half - 0.5) * 2)


def tanh(value: Packet) -> Packet:
    grown = expm1(minimum(20, abs(value)) * 2)
    return copysign(grown / (grown + 2), value)


def _log_of_parts(value: Packet, exponent: Packet, excess: Packet) -> Packet:
    """Return log(value), given that value = (1 + excess) 2 ** exponent."""
    ratio, (high, low) = excess / (excess + 2), log_of_two(value.dtype)
    square, terms = ratio * ratio, 5 if value.dtype.itemsize == 4 else 11
    series = polynomial(square, [2 / (2 * n + 1) for n in range(1, terms)])
    # `excess` is added last, so the ratio's rounding reaches only a small term.
    small = fma(ratio, fma(square, series, -excess), exponent * low)
    special = where(value == 0, -math.inf, where(value < 0, math.nan, value))
    return where((value > 0) & (value < math.inf), fma(exponent, high, excess + small), special)


def log(value: Packet) -> Packet:
    exponent, mantissa = numerics.around_one(value)
    return _log_of_parts(value, exponent, mantissa - 1)


def log1p(value: Packet) -> Packet:
    total, info = value + 1, np.finfo(value.dtype)
    above_root = total.bits - constant(math.sqrt(0.5), value.dtype).bits
    exponent = above_root >> info.nmant
    # Twice 2 ** -exponent, which is a normal number or 0, where what the sum lost counts no more.
    scale = (constant(2, value.dtype).bits - (exponent << info.nmant)).view(value.dtype)
    mantissa = (total.bits - (exponent << info.nmant)).view(value.dtype)
    excess = fma((value - (total - 1)), scale * 0.5, mantissa - 1)
    whole = exponent.astype(I32).astype(value.dtype)
    return where(total == 1, value, _log_of_parts(total, whole, excess))


def _product(a: Pair, b: Pair) -> Pair:
    high = a.high * b.high
    return Pair(high, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -high))))


def _wide_log(value: Packet) -> Pair:
    """Return log(value) with a dozen more bits, which a power's exponent can use up."""
    dtype, zero = value.dtype, constant(0, value.dtype)
    exponent, mantissa = numerics.around_one(value)
    excess, total = mantissa - 1, two_sum(mantissa, constant(1, dtype))
    rough = excess / total.high
    ratio = Pair(rough, fma(-rough, total.low, fma(-rough, total.high, excess)) / total.high)
    square, terms = _product(ratio, ratio), 7 if dtype.itemsize == 4 else 13
    tail = square.high * polynomial(square.high, [2 / (2 * n + 1) for n in range(2, terms)])
    thirds = constant(2 / 3, dtype)
    factor = Pair(thirds, fma(thirds, -3, 2) / 3).merged(Pair(tail, zero))
    series = ratio.times(2).merged(_product(_product(ratio, square), factor))
    two = Pair(*(constant(part, dtype) for part in log_of_two(dtype)))
    whole = _product(Pair(exponent, zero), two).merged(series)
    special = Pair(where(value == 0, -math.inf, value), zero)
    return where((value > 0) & (value < math.inf), whole, special)


def _log_in_base(value: Packet, high: float, low: float) -> Packet:
    """`high + low` is 1 / log(base). The wide logarithm makes a power of the base exact."""
    rounded = float(value.dtype.type(high))
    factor = Pair(constant(rounded, value.dtype), constant(high - rounded + low, value.dtype))
    natural = _wide_log(value)
    product = _product(natural, factor)
    special = where(value < 0, math.nan, natural.high)
    return where((value > 0) & (value < math.inf), product.high + product.low, special)


def log2(value: Packet) -> Packet:
    return _log_in_base(value, 1.4426950408889634, 2.0355273740931033e-17)


def log10(value: Packet) -> Packet:
    return _log_in_base(value, 0.4342944819032518, 1.098319650216765e-17)


def _any_power(base: Packet, exponent: Packet) -> Packet:
    level = _product(_wide_log(abs(base)), Pair(exponent, constant(0, base.dtype)))
    size = exp(level.high, where(abs(level.high) < 1000, level.low, 0))
    is_whole = floor(exponent) == exponent
    is_odd = is_whole & (floor(exponent * 0.5) * 2 != exponent)
    signed = where(is_odd, copysign(size, base), size)
    is_one = (base == 1) | (exponent == 0) | ((base == -1) & (abs(exponent) == math.inf))
    return where(is_one, 1, where((base < 0) & is_finite(base) & ~is_whole, math.nan, signed))


def power(base: Packet, exponent: Packet) -> Packet:
    """Raise to a power. Cubes and fourth powers are common, and far quicker as products."""
    if exponent.width > 1:
        return _any_power(base, exponent)

    def by_products() -> Packet:
        square = base * base
        return square * where(exponent == 3, base, square)

    return when((exponent == 3) | (exponent == 4), by_products, lambda: _any_power(base, exponent))
