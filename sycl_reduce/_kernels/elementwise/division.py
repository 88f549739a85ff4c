"""Python's divmod, complex quotients and integer powers. A zero divisor is as in NumPy."""

import math

import numpy as np

from ..numerics import Complex, copysign, exponent_of, is_finite, is_nan, scaled
from ..packets.flow import iterate
from ..packets.packet import I32, Packet, aligned, any_lane, constant, floor, fma, maximum, where


def _true_exponent(size: Packet) -> Packet:
    info = np.finfo(size.dtype)
    is_tiny = size < info.smallest_normal
    return where(is_tiny, exponent_of(size * 2.0**info.nmant) - info.nmant, exponent_of(size))


def fmod(a: Packet, b: Packet) -> Packet:
    """Find the remainder by exact long division, nearly a mantissa's bits at a time."""
    info, (a, b) = np.finfo(a.dtype), aligned(a, b)
    divides = is_finite(a) & is_finite(b) & (b != 0)
    divisor = where(divides, abs(b), 1)
    exponent = _true_exponent(divisor)
    lift = where(divisor < 1, constant(info.nmant, I32), 0)  # clears the subnormal range
    lifted = scaled(divisor, lift)

    def shorten(rest: Packet) -> Packet:
        shift = maximum(_true_exponent(rest) - exponent - (info.nmant - 2), 0)
        step = scaled(lifted, shift - lift)
        rest = fma(-floor(rest / step), step, rest)
        return where(rest < 0, rest + step, rest)

    rest = iterate(shorten, where(divides, abs(a), 0), lambda rest: any_lane(rest >= divisor))
    special = where(is_finite(a) & (b != 0) & ~is_nan(b), a, math.nan)
    return where(divides, copysign(rest, a), special)


def _float_divmod(a: Packet, b: Packet) -> tuple[Packet, Packet]:
    rest, zero = fmod(a, b), constant(0, a.dtype)
    wraps = (rest != 0) & ((rest < 0) != (b < 0))
    quotient = (a - rest) / b - wraps.astype(a.dtype)
    whole = floor(quotient)
    whole = where(
        quotient == 0, copysign(zero, a / b), where(quotient - whole > 0.5, whole + 1, whole)
    )
    rest = where(rest == 0, copysign(zero, b), where(wraps, rest + b, rest))
    return where(b == 0, a / b, whole), rest


def divmod(a: Packet, b: Packet) -> tuple[Packet, Packet]:
    if a.dtype.kind == "f":
        return _float_divmod(a, b)
    # Division by 0 or by -1 can trap.
    negates = (b == -1) if a.dtype.kind == "i" else constant(False, np.dtype("?"))
    safe = where((b == 0) | negates, 1, b)
    whole = a // safe
    rest = a - whole * safe
    wraps = (rest != 0) & ((rest ^ safe) < 0)
    whole, rest = where(wraps, (whole - 1, rest + safe), (whole, rest))
    return where(b == 0, 0, where(negates, -a, whole)), rest


def complex_quotient(a: Complex, b: Complex) -> Complex:
    """Smith's method: the divisor's smaller part is taken relative to its larger one."""
    is_flat = abs(b.real) >= abs(b.imag)
    # Where the imaginary part is the larger, both numbers are turned by a right angle.
    a, b = where(is_flat, (a, b), (Complex(a.imag, -a.real), Complex(b.imag, -b.real)))
    slope = where(b.real == 0, 0, b.imag / b.real)
    size = where(b.real == 0, 0, fma(b.imag, slope, b.real))
    real, imag = where(b.real == 0, a, (fma(a.imag, slope, a.real), fma(-a.real, slope, a.imag)))
    return Complex(real / size, imag / size)


def integer_power(base: Packet, exponent: Packet) -> Packet:
    """Raise to a power, wrapping on overflow.

    A negative exponent gives the whole part of the true power.
    """
    bits = exponent.view(np.dtype(f"u{exponent.dtype.itemsize}"))

    def one_bit(now: tuple[Packet, ...]) -> tuple[Packet, ...]:
        total, square, left = now
        return where((left & 1) != 0, total * square, total), square * square, left >> 1

    first = (*aligned(1, base, exponent)[:2], bits)
    total = iterate(one_bit, first, lambda now: any_lane(now[2] != 0))[0]
    return where((exponent < 0) & (abs(base) != 1), 0, total)
