"""Floating-point building blocks on packets. None needs float64 or a device's maths library."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .packets.packet import (
    F32,
    I32,
    I64,
    U64,
    Packet,
    constant,
    each,
    flatten,
    fma,
    maximum,
    minimum,
    sqrt,
    where,
)


class Complex(NamedTuple):
    real: Packet
    imag: Packet


def number_of(parts: Sequence[Packet]) -> Any:
    return Complex(*parts) if len(parts) == 2 else parts[0]


class Pair(NamedTuple):
    """A number with twice the precision: `high` is its nearest float, `low` the rest."""

    high: Packet
    low: Packet

    @staticmethod
    def zero(dtype: np.dtype) -> Pair:
        return Pair(constant(0, dtype), constant(0, dtype))

    @staticmethod
    def of_integer(integer: Packet, dtype: np.dtype) -> Pair:
        high = integer.astype(dtype)
        return Pair(high, (integer - high.astype(integer.dtype)).astype(dtype))

    def plus(self, value: Packet) -> Pair:
        return two_sum(self.high, value + self.low)

    def merged(self, other: Pair) -> Pair:
        high, low = two_sum(self.high, other.high).settled()
        return two_sum(high, low + (self.low + other.low))

    def settled(self) -> Pair:
        """Clear the NaN that an infinite `high` leaves in `low`, so that no sum takes it in."""
        return Pair(self.high, where(is_finite(self.high), self.low, 0))

    def times(self, factor: Any) -> Pair:
        return Pair(self.high * factor, self.low * factor)

    def over(self, divisor: Pair) -> Packet:
        """Return the quotient, with about the error of one rounding."""
        rough = self.high / divisor.high
        rest = fma(-rough, divisor.low, fma(-rough, divisor.high, self.high) + self.low)
        refined = rough + rest / divisor.high
        return where(is_finite(refined), refined, rough)


def two_sum(a: Packet, b: Packet) -> Pair:
    """Knuth's error-free addition."""
    total = a + b
    from_b = total - a
    return Pair(total, (a - (total - from_b)) + (b - from_b))


def pairwise(items: Sequence[Any], combine: Callable[[Any, Any], Any] = operator.add) -> Any:
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return combine(pairwise(items[:half], combine), pairwise(items[half:], combine))


def sum_of_products(a: Sequence[Packet], b: Sequence[Packet]) -> Packet:
    if len(a) == 1:
        return a[0] * b[0]
    return pairwise([fma(a[n], b[n], a[n + 1] * b[n + 1]) for n in range(0, len(a), 2)])


def sum_of_squares(values: Sequence[Packet]) -> Packet:
    return sum_of_products(values, values)


def is_finite(value: Packet) -> Packet:
    return abs(value) < math.inf


def is_nan(number: Packet | Complex) -> Packet:
    return pairwise([part != part for part in flatten(number)], operator.or_)


def copysign(size: Packet, sign: Packet) -> Packet:
    return (abs(size).bits | (sign.bits & np.iinfo(sign.bits.dtype).min)).view(size.dtype)


def saturated(result: Packet, half: Packet) -> Packet:
    """The result, or the largest float if only rounding took it past that. `half` is its half.

    A mean or a deviation of values at the end of the range would otherwise be infinite.
    """
    largest = float(np.finfo(result.dtype).max)
    slack = 1 + (2.0**-18 if result.dtype == F32 else 2.0**-38)
    is_just_over = (abs(half) > largest / 2) & (abs(half) <= largest / 2 * slack)
    return where(is_just_over, copysign(constant(largest, result.dtype), half), result)


def unscaled(value: Packet, unit: Packet) -> Packet:
    """`value * unit`, for a mean or a deviation."""
    return saturated(value * unit, value * 0.5 * unit)


def from_bits(word: Packet, dtype: np.dtype) -> Packet:
    """The number that the host put in the low bytes of a 64-bit argument."""
    return word.astype(np.dtype(f"i{dtype.itemsize}")).view(dtype)


def multiply(a: Any, b: Any) -> Any:
    if not isinstance(a, Complex):
        return a * b
    return Complex(fma(a.real, b.real, -a.imag * b.imag), fma(a.real, b.imag, a.imag * b.real))


def power_of_two(exponent: Packet, dtype: np.dtype) -> Packet:
    """2 ** exponent, for the exponent of a normal number."""
    info = np.finfo(dtype)
    biased = (exponent + (info.maxexp - 1)).astype(np.dtype(f"i{dtype.itemsize}"))
    return (biased << info.nmant).view(dtype)


def scaled(value: Packet, exponent: Packet) -> Packet:
    """value * 2 ** exponent, for a value near 1 and any exponent."""
    limit = 2 * (np.finfo(value.dtype).maxexp - 2)
    exponent = maximum(minimum(exponent, limit), -limit).astype(I32)
    half = exponent >> 1
    return value * power_of_two(half, value.dtype) * power_of_two(exponent - half, value.dtype)


def exponent_of(value: Packet) -> Packet:
    """The exponent field, unbiased, as a 32-bit integer."""
    info = np.finfo(value.dtype)
    return ((value.bits >> info.nmant).astype(I32) & (2 * info.maxexp - 1)) - (info.maxexp - 1)


def unit_of(values: Sequence[Packet], at_least: Packet) -> Packet:
    """A power of two near the largest magnitude. It and its reciprocal are normal numbers."""
    info = np.finfo(at_least.dtype)
    exponent_field = (2 * info.maxexp - 1) << info.nmant
    # These compare alike as integers or floats. AVX2 has a maximum of 32-bit integers, but not of
    # 64-bit ones.
    order = I32 if info.bits == 32 else at_least.dtype
    largest = pairwise([(v.bits & exponent_field).view(order) for v in values], maximum)
    largest = largest.view(at_least.dtype)
    largest = minimum(maximum(largest, info.smallest_normal), 1 / info.smallest_normal)
    return maximum(largest, at_least)


def inverse_of_unit(unit: Packet) -> Packet:
    """Exactly 1 / unit, with no division. It is finite for a unit of 0."""
    info = np.finfo(unit.dtype)
    return (((2 * info.maxexp - 2) << info.nmant) - unit.bits).view(unit.dtype)


def split(number: Any, by: Sequence[Packet] = ()) -> tuple[Any, Packet]:
    """Return (mantissa, exponent). The largest of `by`, or of the number's parts, comes near 1."""
    parts = by or flatten(number)
    unit = unit_of(parts, constant(0, parts[0].dtype))
    return each(lambda part: part * inverse_of_unit(unit), number), exponent_of(unit)


def hypot(real: Packet, imag: Packet) -> Packet:
    unit = unit_of([real, imag], constant(0, real.dtype))
    scale = inverse_of_unit(unit)
    length = sqrt(sum_of_squares([real * scale, imag * scale])) * unit
    return where((abs(real) == math.inf) | (abs(imag) == math.inf), math.inf, length)


def polynomial(variable: Packet, coefficients: Sequence[float]) -> Packet:
    total = constant(coefficients[-1], variable.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, variable, coefficient)
    return total


def log_of_two(dtype: np.dtype) -> tuple[float, float]:
    high = float(dtype.type(math.log(2)))
    beyond_float64 = 2.3190468138462996e-17
    return high, math.log(2) - high + beyond_float64


def exp(value: Packet) -> Packet:
    """e ** value, within about an ulp. It is 0 below the normal range, and NaN stays NaN."""
    info = np.finfo(value.dtype)
    high, low = log_of_two(value.dtype)
    value = minimum(info.maxexp * high, maximum(-(info.maxexp - 1) * high, value))
    # Adding this rounds to an integer and leaves it, biased, in the low bits.
    rounder = 1.5 * 2.0**info.nmant + (info.maxexp - 1)
    biased = fma(value, 1 / math.log(2), rounder)
    exponent = biased - rounder
    rest = fma(exponent, -low, fma(exponent, -high, value))
    terms = 8 if value.dtype.itemsize == 4 else 14
    series = polynomial(rest, [1 / math.factorial(n) for n in range(terms)])
    return series * (biased.bits << info.nmant).view(value.dtype)


def around_one(value: Packet) -> tuple[Packet, Packet]:
    """Return floats (e, m) with value = m 2 ** e, and m within a factor of sqrt(2) of 1."""
    info = np.finfo(value.dtype)
    tiny = value < info.smallest_normal
    normal = where(tiny, value * 2.0**info.nmant, value)
    above_root = normal.bits - constant(math.sqrt(0.5), value.dtype).bits
    exponent = above_root >> info.nmant
    mantissa = (normal.bits - (exponent << info.nmant)).view(value.dtype)
    exponent = exponent.astype(I32).astype(value.dtype)
    return where(tiny, exponent - info.nmant, exponent), mantissa


def _log_parts(value: Packet) -> tuple[Packet, Packet]:
    """Return (e, l) with log(value) = e log(2) + l."""
    exponent, mantissa = around_one(value)
    ratio = (mantissa - 1) / (mantissa + 1)
    terms = 5 if value.dtype.itemsize == 4 else 11
    series = ratio * polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(terms)])
    return exponent, where(value == 0, -math.inf, where(value < math.inf, series, value))


def log_ratio(value: Packet, reference: Packet) -> Packet:
    """log(value / reference) for non-negative numbers, even if the ratio would overflow."""
    (exponent, series), (base_exponent, base_series) = _log_parts(value), _log_parts(reference)
    high, low = log_of_two(value.dtype)
    exponent -= base_exponent
    return fma(exponent, high, fma(exponent, low, series - base_series))


def log(value: Packet) -> Packet:
    return log_ratio(value, constant(1, value.dtype))


def float_bits(integer: Packet, is_unsigned: Packet, size: Packet) -> Packet:
    """Return the bits of the nearest float of `size` bytes.

    A float64 is built by hand, since a kernel of integers must not mention that type.
    """
    is_negative = (integer < 0) & ~is_unsigned
    magnitude, exponent = where(is_negative, -integer, integer).view(U64), constant(1022 + 63, U64)
    single = where(is_negative, -magnitude.astype(F32), magnitude.astype(F32)).bits.astype(I64)
    for shift in (32, 16, 8, 4, 2, 1):
        is_short = magnitude >> (64 - shift) == 0
        magnitude, exponent = where(
            is_short, (magnitude << shift, exponent - shift), (magnitude, exponent)
        )
    rounds_up = (magnitude & 0x7FF) + ((magnitude >> 11) & 1) > 0x400
    double = (
        (exponent << 52)
        + (magnitude >> 11)
        + rounds_up.astype(U64)
        + (is_negative.astype(U64) << 63)
    )
    return where(size == 4, single, where(integer == 0, 0, double.view(I64)))
