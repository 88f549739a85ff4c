"""Arithmetic with about the digits of float64, for states whose roundings add up.

A float64 stays as it is. A float32 becomes a pair.
"""

from typing import Any

from ..numerics import Pair, two_sum
from ..packets.packet import F32, Packet, constant, fma, sqrt, where

Precise = Any  # a Packet of float64, or a Pair of float32


def precise(number: Any) -> Precise:
    is_single = isinstance(number, Packet) and number.dtype == F32
    return Pair(number, constant(0, F32)) if is_single else number


def rounded(number: Precise) -> Packet:
    return number.high if isinstance(number, Pair) else number


def _normalised(high: Packet, low: Packet) -> Pair:
    return two_sum(*Pair(high, low).settled()).settled()


def negated(number: Precise) -> Precise:
    return number.times(-1) if isinstance(number, Pair) else -number


def added(a: Precise, b: Precise) -> Precise:
    a, b = precise(a), precise(b)
    return a.merged(b).settled() if isinstance(a, Pair) else a + b


def multiplied(a: Precise, b: Precise) -> Precise:
    a, b = precise(a), precise(b)
    if not isinstance(a, Pair):
        return a * b
    high = a.high * b.high
    return _normalised(high, fma(a.high, b.high, -high) + fma(a.high, b.low, a.low * b.high))


def multiplied_and_added(a: Precise, b: Precise, c: Precise) -> Precise:
    return added(multiplied(a, b), c) if isinstance(a, Pair) else fma(a, b, c)


def divided(a: Precise, b: Precise) -> Precise:
    if not isinstance(a, Pair):
        return a / b
    high = a.high / b.high
    rest = fma(-high, b.low, fma(-high, b.high, a.high) + a.low) / b.high
    return _normalised(high, where(rest == rest, rest, 0))


def square_root(number: Precise) -> Precise:
    if not isinstance(number, Pair):
        return sqrt(number)
    high = sqrt(number.high)
    return Pair(high, where(high > 0, (fma(-high, high, number.high) + number.low) / (2 * high), 0))
