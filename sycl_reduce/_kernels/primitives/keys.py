"""Integers that sort as values do, and where a quantile lies among them."""

import math
from typing import NamedTuple

import numpy as np

from ..abi.order import Ranking, Rounding, Share
from ..numerics import is_finite
from ..packets.packet import BOOL, I64, U64, Packet, constant, fma, maximum, minimum, where
from ..reducers.base import Tile, is_unsigned
from ..reducers.extremes import limits, signed_order
from ..switches import order_switches

HALF = 1 << 63  # This is one half, as a 64-bit fraction.


def _flipped(bits: Packet) -> Packet:
    """Reverse the order of negative floats, whose bits run backwards. This is its own inverse."""
    return bits ^ ((bits >> (8 * bits.dtype.itemsize - 1)) & limits(bits.dtype)[1])


def key_of(value: Packet) -> Packet:
    return _flipped(value.bits) if value.dtype.kind == "f" else signed_order(value)


def value_of(key: Packet, dtype: np.dtype) -> Packet:
    return _flipped(key).view(dtype) if dtype.kind == "f" else signed_order(key)


def is_nan(value: Packet) -> Packet:
    return value != value if value.dtype.kind == "f" else constant(False, BOOL)


def _is_negative_zero(value: Packet) -> Packet:
    return (
        value.bits == limits(value.bits.dtype)[0]
        if value.dtype.kind == "f"
        else constant(False, BOOL)
    )


def tying_key(value: Packet) -> Packet:
    """Return a key that is the same for 0.0 and -0.0."""
    return where(_is_negative_zero(value), 0, key_of(value))


class Item(NamedTuple):
    """A value as `top_k` ranks it: the lowest key leads, and then the lowest place."""

    key: Packet
    place: Packet  # twice the index, plus 1 for a negative zero

    @staticmethod
    def nothing(dtype: np.dtype) -> "Item":
        """Return an item that comes after every item that has a value."""
        return Item(limits(dtype)[1], limits(dtype)[1])

    @staticmethod
    def before_all(dtype: np.dtype) -> "Item":
        return Item(limits(dtype)[0], constant(-1, dtype))

    def is_nothing(self) -> Packet:
        return self.place == limits(self.place.dtype)[1]

    def precedes(self, other: "Item") -> Packet:
        return (self.key < other.key) | ((self.key == other.key) & (self.place < other.place))

    def value_and_index(self, dtype: np.dtype) -> tuple[Packet, Packet]:
        """Return the item's value and its index."""
        value = value_of(where(order_switches.ranks_top == 2, ~self.key, self.key), dtype)
        is_missing, index = self.is_nothing(), (self.place >> 1).astype(I64)
        if dtype.kind == "f":
            value = where(self.place & 1 != 0, -0.0, value)
        return where(is_missing, math.nan if dtype.kind == "f" else 0, value), where(
            is_missing, -1, index
        )


def leader(a: Item, b: Item) -> Item:
    return where(b.precedes(a), b, a)


def top_key(value: Packet) -> Packet:
    key = tying_key(value)
    return where(
        is_nan(value), limits(key.dtype)[0], where(order_switches.ranks_top == 2, ~key, key)
    )


def items_of(tile: Tile) -> list[Item]:
    order = tile.order()
    return [
        Item(top_key(value), order.index_of(rank) * 2 + _is_negative_zero(value).astype(I64))
        for value, rank in zip(tile.values, order.ranks, strict=True)
    ]


def unsigned(key: Packet) -> Packet:
    """Map a key to an unsigned one in the same order, so that its digits can be counted."""
    return (key ^ limits(key.dtype)[0]).view(np.dtype(f"u{key.dtype.itemsize}"))


def signed(prefix: Packet, dtype: np.dtype) -> Packet:
    return prefix.astype(dtype) ^ limits(dtype)[0]


class Fixed(NamedTuple):
    """A fixed-point number in 128 bits, which is used because a GPU may have no float64."""

    whole: Packet
    fraction: Packet  # unsigned

    def plus(self, whole: Packet | int, fraction: Packet) -> "Fixed":
        total = self.fraction + fraction
        return Fixed(self.whole + whole + (total < fraction).astype(I64), total)


def _product(a: Packet, b: Packet) -> Fixed:
    """Return the product of two unsigned words, divided by 2 ** 64."""
    (a1, a0), (b1, b0) = ((word.view(U64) >> 32, word.view(U64) & 0xFFFFFFFF) for word in (a, b))
    product = Fixed((a1 * b1).view(I64), a0 * b0)
    for middle in (a1 * b0, a0 * b1):
        product = product.plus((middle >> 32).view(I64), middle << 32)
    return product


def _share_of(count: Packet, share: Share) -> Fixed:
    return _product(2 * count, share.high).plus(0, _product(2 * count, share.low).whole.view(U64))


def _as_float64(number: Fixed) -> Fixed:
    """Round to 53 bits, as NumPy's product is. That puts 0.1 of ten values exactly on a rank."""
    smeared = number.whole.view(U64) << 2 | number.fraction >> 62
    for shift in (1, 2, 4, 8, 16, 32):
        smeared |= smeared >> shift
    unit = (smeared + 1) << 9
    whole, fraction = number.plus(0, (unit >> 1) - (number.fraction & unit == 0).astype(U64))
    return Fixed(whole, fraction & (0 - unit))


def quantile_place(count: Packet, ranking: Ranking, share: Share) -> Fixed:
    """Return a rank, and how far the quantile is on the way to the next rank."""
    product = _as_float64(_share_of(maximum(count + ranking.count_shift, 0), share))
    whole, fraction = product.plus(share.whole_offset, share.fraction_offset.view(U64))
    is_between, is_odd, kind = fraction != 0, whole & 1 != 0, ranking.rounding
    goes_up = (
        ((kind == Rounding.UP) | (kind == Rounding.AVERAGED)) & is_between
        | (kind == Rounding.NEAREST) & ((fraction > HALF) | (fraction == HALF) & is_odd)
        | (kind == Rounding.CLOSEST) & (is_between | ~is_odd)
    )
    is_halfway = (kind == Rounding.MIDPOINT) & is_between | (
        kind == Rounding.AVERAGED
    ) & ~is_between
    fraction = where(is_halfway, HALF, where(kind == Rounding.NONE, fraction, 0))
    rank = whole + goes_up.astype(I64)
    is_inside = (rank >= 0) & (rank < count - 1)
    return Fixed(maximum(minimum(rank, count - 1), 0), where(is_inside, fraction, 0))


def weighted_place(total: Packet, share: Share) -> Fixed:
    """Return the first unit of weight that brings the share up to the quantile."""
    whole, fraction = _share_of(total, share)
    return Fixed(maximum(whole - (fraction == 0).astype(I64), 0), constant(0, U64))


def _real(fraction: Packet, dtype: np.dtype) -> Packet:
    return (fraction >> 1).view(I64).astype(dtype) * 2.0**-63


def between(low: Packet, high: Packet, fraction: Packet, dtype: np.dtype) -> Packet:
    """Interpolate from `low` to `high` in `dtype`. Neither an infinity nor a wide gap spoils it."""
    if low.dtype.kind != "f":
        whole, rest = _product(high.astype(I64) - low.astype(I64), fraction)
        whole += low.astype(I64)
        return where(is_unsigned(), whole.view(U64).astype(dtype), whole.astype(dtype)) + _real(
            rest, dtype
        )
    a, b, ahead, back = (
        low.astype(dtype),
        high.astype(dtype),
        _real(fraction, dtype),
        _real(0 - fraction, dtype),
    )
    near = where(fraction < HALF, fma(b - a, ahead, a), fma(a - b, back, b))
    near = where(fraction == HALF, (a + b) * 0.5, near)
    return where(
        (fraction == 0) | (a == b), a, where(is_finite(near), near, fma(a, back, b * ahead))
    )
