"""Sums, and the means and counts that are a sum plus a finalize."""

import operator
from typing import Any, NamedTuple

import numpy as np

from ..catalog import GENERAL_TRAVERSALS
from ..numerics import Pair, multiply, number_of, pairwise, two_sum
from ..packets.flow import when
from ..packets.packet import F64, I8, I32, I64, Packet, any_lane, constant, flatten, where
from ..switches import load_switches
from .base import Tile, TileReducer, wanted
from .means import CountingMean, SumAndCount

SHRINK = 2.0**-64


def _is_ordinary(addend: Packet) -> Packet:
    return abs(addend) < float(np.finfo(addend.dtype).max) * SHRINK


class Total(NamedTuple):
    """A compensated sum that cannot overflow on the way to its result.

    Huge and non-finite addends go to `huge`, scaled down, on a branch that ordinary data skips.
    """

    ordinary: Pair
    huge: Pair

    @staticmethod
    def zero(dtype: np.dtype) -> "Total":
        return Total(Pair.zero(dtype), Pair.zero(dtype))

    def plus(self, values: list[Packet]) -> "Total":
        addend = pairwise(values)
        is_huge = ~_is_ordinary(addend)

        def divert() -> tuple[Packet, Pair]:
            shrunk = where(is_huge, pairwise([value * SHRINK for value in values]), 0)
            return where(is_huge, 0, addend), self.huge.plus(shrunk).settled()

        rest, huge = when(any_lane(is_huge), divert, (addend, self.huge))
        return Total(self.ordinary.plus(rest), huge)

    def stepped(self, value: Packet) -> "Total":
        """Add one ordinary value. The errors gather in `low`, so the next step need not wait."""
        high, error = two_sum(self.ordinary.high, value)
        return Total(Pair(high, self.ordinary.low + error), self.huge)

    def merged(self, other: "Total") -> "Total":
        has_huge = any_lane(other.huge.high != 0)
        huge = when(has_huge, lambda: self.huge.merged(other.huge).settled(), self.huge)
        return Total(self.ordinary.merged(other.ordinary), huge)

    def appended(self, part: "Total") -> "Total":
        """Add the part's rounded sum.

        Rounding never reverses an order, so the result does not fall while the part rises.
        """
        has_huge = any_lane(part.huge.high != 0)
        huge = when(has_huge, lambda: self.huge.plus(part.huge.high).settled(), self.huge)
        return Total(self.ordinary.plus(part.ordinary.high), huge)

    def in_units(self) -> tuple[Pair, Packet]:
        """Return the sum as a pair, and the unit that the pair must be multiplied by."""
        one, is_huge = constant(1, self.huge.high.dtype), self.huge.high != 0

        def joined() -> tuple[Pair, Packet]:
            whole = self.huge.merged(self.ordinary.times(SHRINK)).settled()
            return where(is_huge, whole, self.ordinary), where(is_huge, one * (1 / SHRINK), one)

        return when(any_lane(is_huge), joined, (self.ordinary, one))

    def value(self) -> Packet:
        pair, unit = self.in_units()
        return pair.high * unit

    def over(self, divisor: Pair) -> Packet:
        pair, unit = self.in_units()
        return pair.over(divisor) * unit


class Sum(TileReducer):
    """The sum and the mean. The state has one `Total` for each real part."""

    family, elements = "sum", "f4 f8 c8 c16"
    results = ("sum", "mean")
    traversals = GENERAL_TRAVERSALS
    takes_initial = takes_magnitude = True

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        # In float32 the errors that steps gather would themselves be rounded too much.
        self.steps_quickly = element == F64
        self.can_hurry = element.kind == "f"

    def identity(self) -> tuple[Total, ...]:
        return (Total.zero(self.real),) * (2 if self.element.kind == "c" else 1)

    def add(self, state: tuple[Total, ...], values: list[Any]) -> tuple[Total, ...]:
        parts = zip(*map(flatten, values), strict=True)
        return tuple(total.plus(list(part)) for total, part in zip(state, parts, strict=True))

    def update(self, state: tuple[Total, ...], tile: Tile) -> tuple[Total, ...]:
        # Adding -0.0 changes nothing, so the driver can drop places that are never valid.
        return self.add(state, tile.filled(-0.0))

    def hurried(self, state: tuple[Total, ...], tile: Tile) -> tuple[tuple[Total, ...], Packet]:
        (total,), addend = state, pairwise(tile.filled(-0.0))
        return (Total(total.ordinary.plus(addend), total.huge),), _is_ordinary(addend)

    def suits_steps(self, values: list[Packet]) -> Packet:
        return pairwise(list(map(_is_ordinary, values)), operator.and_)

    def stepped(self, state: tuple[Total, ...], tile: Tile) -> tuple[Total, ...]:
        return (state[0].stepped(tile.values[0]),)

    def merge(self, a: tuple[Total, ...], b: tuple[Total, ...]) -> tuple[Total, ...]:
        return tuple(map(Total.merged, a, b))

    def appended(self, before: tuple[Total, ...], part: tuple[Total, ...]) -> tuple[Total, ...]:
        return tuple(map(Total.appended, before, part))

    def value(self, state: tuple[Total, ...]) -> Any:
        return number_of([total.value() for total in state])

    def over(self, state: tuple[Total, ...], divisor: Pair) -> Any:
        return number_of([total.over(divisor) for total in state])

    def finalize(self, state: tuple[Total, ...], count: Packet) -> tuple:
        return self.value(state), self.over(state, Pair.of_integer(count, self.real))


class Average(CountingMean):
    """A mean of which some values are masked or skipped. Its count is a pair, which stays exact."""

    family, elements = "average", "f4 f8 c8 c16"
    results = ("mean", "weight")
    summing = Sum

    def no_size(self) -> Pair:
        return Pair.zero(self.real)

    def grown(self, size: Pair, tile: Tile, *, is_step: bool = False) -> Pair:
        if is_step:
            return size._replace(high=size.high + tile.count(self.real))
        return tile.added_to(size)

    def joined(self, a: Pair, b: Pair) -> Pair:
        return a.merged(b)

    def appended(self, before: SumAndCount, part: SumAndCount) -> SumAndCount:
        total = self.sum.appended(before.total, part.total)
        return SumAndCount(total, self.joined(before.size, part.size))

    def finalize(self, state: tuple, count: Packet) -> tuple:
        total, size = state
        zeros = [size.high * 0] * (len(total) - 1)
        return self.sum.over(total, size), number_of([size.high, *zeros])


class IntegerSum(TileReducer):
    """A sum of integers, which wraps at 64 bits.

    A tile is summed in the element type, so i4 is only for values of 16 bits or fewer.
    """

    family, elements = "integer_sum", "i4 i8"
    results = ("sum", "any")
    traversals = GENERAL_TRAVERSALS
    takes_initial = True

    def identity(self) -> Packet:
        return constant(0, I64)

    def update(self, state: Packet, tile: Tile) -> Packet:
        return state + pairwise(tile.with_second(multiply).filled(0)).astype(I64)

    def merge(self, a: Packet, b: Packet) -> Packet:
        return a + b

    def finalize(self, state: Packet, count: Packet) -> tuple:
        return state, (state != 0).astype(I32)


class Truths(NamedTuple):
    true_count: Packet
    has_true: Packet
    has_false: Packet


class Count(TileReducer):
    """A tile is counted in bytes, and only `count` pays for widening them.

    Where the values say which are NaN, the others count.
    """

    family, elements = "count", "b1"
    results = ("count", "any", "all")
    traversals = GENERAL_TRAVERSALS
    stops_early = ("any", "all")

    def identity(self) -> Truths:
        return Truths(constant(0, I64), constant(0, I8), constant(0, I8))

    def update(self, state: Truths, tile: Tile) -> Truths:
        truths = [value ^ (load_switches.tests_nan != 0) for value in tile.values]
        trues = pairwise([value.astype(I8) for value in tile.masked(truths, False)])
        return self.merge(state, Truths(trues.astype(I64), trues, tile.count(I8) - trues))

    def is_decided(self, state: Truths, earliest: Packet) -> Packet:
        knows_any, knows_all = (
            ~wanted(1) | (state.has_true != 0),
            ~wanted(2) | (state.has_false != 0),
        )
        return ~wanted(0) & knows_any & knows_all

    def merge(self, a: Truths, b: Truths) -> Truths:
        merged = a.true_count + b.true_count, a.has_true | b.has_true, a.has_false | b.has_false
        return Truths(*(where(wanted(n), merged[n], a[n]) for n in range(3)))

    def finalize(self, state: Truths, count: Packet) -> tuple:
        any_true, all_true = state.has_true != 0, state.has_false == 0
        return state.true_count, any_true.astype(I32), all_true.astype(I32)
