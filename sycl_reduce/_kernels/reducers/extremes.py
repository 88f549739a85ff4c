"""Minima, maxima and where they are. NaN beats every number, and the first of a tie wins."""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..abi.loads import STORED_TYPES
from ..catalog import GENERAL_TRAVERSALS
from ..numerics import Complex, is_nan, pairwise
from ..packets.flow import when
from ..packets.packet import (
    I32,
    I64,
    Packet,
    any_lane,
    constant,
    each,
    flatten,
    maximum,
    minimum,
    where,
)
from ..switches import load_switches, request_switches
from .base import NO_INDEX, Tile, TileReducer, is_unsigned, wanted

U8, I16 = np.dtype("u1"), np.dtype("i2")


def limits(dtype: np.dtype) -> tuple[Packet, Packet]:
    if dtype.kind == "f":
        return constant(-math.inf, dtype), constant(math.inf, dtype)
    return constant(np.iinfo(dtype).min, dtype), constant(np.iinfo(dtype).max, dtype)


def signed_order(value: Packet) -> Packet:
    """Map uint64 to int64 in the same order, or back. Other types are returned as they are."""
    if value.dtype != I64:
        return value
    return value ^ where(is_unsigned(), limits(I64)[0], 0)


def _extreme(values: list[Packet], pick: Any) -> Packet:
    best = pairwise(values, pick)
    if best.dtype.kind != "f":
        return best
    return where(pairwise([is_nan(value) for value in values], operator.or_), math.nan, best)


def may_be_empty() -> Packet:
    """Whether a slice may have no value. Both extremes are then needed: only low > high tells."""
    return (request_switches.skip_nan != 0) | (request_switches.marks_empty != 0)


class Range(NamedTuple):
    low: Any
    high: Any


class Extremes(TileReducer):
    """The minimum and the maximum. `places` lists the kernel's results that need each of them."""

    family, elements = "extremes", "i4 i8 f4 f8"
    results = ("min", "max", "ptp", "found")
    traversals = GENERAL_TRAVERSALS
    takes_initial = skips_nan_initial = takes_magnitude = True

    def __init__(
        self, element: np.dtype, places: tuple[list[int], list[int]] = ([0, 2], [1, 2])
    ) -> None:
        super().__init__(element)
        self.places = places

    def _needed(self) -> list[Packet]:
        return [
            pairwise([may_be_empty(), *map(wanted, side)], operator.or_) for side in self.places
        ]

    def identity(self) -> Range:
        lowest, highest = limits(self.real)
        return Range(highest, lowest)

    def _widened(self, state: Range, lows: list[Packet], highs: list[Packet]) -> Range:
        needs_low, needs_high = self._needed()

        def side(values: list[Packet], old: Packet, pick: Any) -> Packet:
            new = _extreme(values, pick)
            return where(is_nan(new), new, pick(new, old))

        return Range(
            where(needs_low, side(lows, state.low, minimum), state.low),
            where(needs_high, side(highs, state.high, maximum), state.high),
        )

    def update(self, state: Range, tile: Tile) -> Range:
        if self.element == I64:
            # Offsets are checked by the extremes of their differences.
            tile = tile.with_second(operator.sub)
        tile, empty = tile.mapped(signed_order), self.identity()
        return self._widened(state, tile.filled(empty.low), tile.filled(empty.high))

    def merge(self, a: Range, b: Range) -> Range:
        return self._widened(a, [b.low], [b.high])

    def finalize(self, state: Range, count: Packet) -> tuple:
        is_empty = state.low > state.high
        if self.real.kind == "f":
            state = where(may_be_empty() & is_empty, math.nan, state)
        low, high = map(signed_order, state)
        return low, high, high - low, (~is_empty).astype(I32)


class Leader(NamedTuple):
    key: Any  # the value, in an order where the largest wins
    place: Packet


def _compare(a: Any, b: Any) -> tuple[Packet, Packet]:
    """Return (a is ahead, they tie). Complex numbers go by real part, then imaginary part."""
    if isinstance(a, Complex):
        level = a.real == b.real
        above, equal = (a.real > b.real) | (level & (a.imag > b.imag)), level & (a.imag == b.imag)
    else:
        above, equal = a > b, a == b
    a_nan, b_nan = is_nan(a), is_nan(b)
    return ~b_nan & (a_nan | above), equal | (a_nan & b_nan)


def _reversed_if(condition: Packet, number: Any) -> Any:
    return each(lambda p: where(condition, -p if p.dtype.kind == "f" else ~p, p), number)


def _is_stored_as(*types: str) -> Packet:
    return pairwise([load_switches.x_type == STORED_TYPES.index(t) for t in types], operator.or_)


class Arg(TileReducer):
    """The index of the extreme, or -1 if there was no value."""

    family, elements = "arg", "i4 i8 f4 f8 c8 c16"
    results = ("argmin", "argmax")
    traversals = GENERAL_TRAVERSALS
    needs_index = True

    def seeks_minimum(self) -> Packet:
        return wanted(0)

    def identity(self) -> Leader:
        lowest = limits(self.real)[0]
        key = Complex(lowest, lowest) if self.element.kind == "c" else lowest
        return Leader(key, constant(NO_INDEX, I64))

    def _best(self, keys: list[Any]) -> Any:
        if self.element.kind != "c":
            return _extreme(keys, maximum)
        return pairwise(keys, lambda a, b: where(_compare(b, a)[0], b, a))

    def update(self, state: Leader, tile: Tile) -> Leader:
        reverse = self.seeks_minimum()
        keys = tile.mapped(lambda value: _reversed_if(reverse, each(signed_order, value)))
        in_full = partial(self._challenged, state, keys, self.identity().key, lambda key: key)
        if self.element != I32 or keys.values[0].width == 1:
            return in_full()

        def narrowed(dtype: np.dtype) -> Leader:
            """Compare the keys in a narrower type, of which a register holds more lanes."""
            lost = where(reverse, constant(-256 * (dtype == U8), I32), 0)
            narrow = keys.mapped(lambda key: key.astype(dtype))
            return self._challenged(state, narrow, limits(dtype)[0], lambda k: k.astype(I32) + lost)

        def in_halves() -> Leader:
            return when(_is_stored_as("i1", "i2"), partial(narrowed, I16), in_full)

        return when(_is_stored_as("b1", "u1"), partial(narrowed, U8), in_halves)

    def _challenged(self, state: Leader, keys: Tile, lowest: Any, widened: Any) -> Leader:
        top = self._best(keys.filled(lowest))
        best = widened(top)

        def challenge() -> Leader:
            # If a valid key is NaN then so is `top`, which equals no key.
            marks = [
                ok & (pairwise(flatten(each(operator.eq, key, top)), operator.and_) | is_nan(key))
                for ok, key in zip(keys.valid, keys.values, strict=True)
            ]
            return self.merge(state, Leader(best, keys.order().first(marks)))

        def may_win() -> Packet:
            ahead, tied = _compare(best, state.key)
            return any_lane(ahead | (tied & (state.place > keys.order().earliest)))

        # Indices cost more than values, and few tiles need them.
        is_level = any_lane(~_compare(state.key, best)[0])
        return when(when(is_level, may_win, is_level), challenge, state)

    def is_decided(self, state: Leader, earliest: Packet) -> Packet | None:
        if self.element != I32:
            return None
        top = where(self.seeks_minimum(), constant(~0, I32), 1)
        return _is_stored_as("b1") & (state.key == top) & (state.place < earliest)

    def merge(self, a: Leader, b: Leader) -> Leader:
        ahead, tied = _compare(b.key, a.key)
        return where(ahead | (tied & (b.place < a.place)), b, a)

    def finalize(self, state: Leader, count: Packet) -> tuple:
        return (where(state.place == NO_INDEX, -1, state.place),) * 2


class _FixedArg(Arg):
    def __init__(self, element: np.dtype, *, seeks_minimum: bool) -> None:
        super().__init__(element)
        self._seeks_minimum = seeks_minimum

    def seeks_minimum(self) -> Packet:
        return constant(self._seeks_minimum, np.dtype("?"))

    def value(self, state: Leader) -> Complex:
        value = _reversed_if(self.seeks_minimum(), state.key)
        return where(
            state.place == NO_INDEX,
            Complex(constant(math.nan, self.real), constant(0, self.real)),
            value,
        )


class ComplexExtremes(TileReducer):
    """Complex extremes. NumPy returns the first value with a NaN part, so indices are tracked."""

    family, elements = "extremes", "c8 c16"
    results = ("min", "max", "ptp")
    traversals = GENERAL_TRAVERSALS
    needs_index = takes_initial = skips_nan_initial = True

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.sides = [_FixedArg(element, seeks_minimum=flag) for flag in (True, False)]

    def identity(self) -> tuple:
        return tuple(side.identity() for side in self.sides)

    def update(self, state: tuple, tile: Tile) -> tuple:
        return tuple(side.update(s, tile) for side, s in zip(self.sides, state, strict=True))

    def merge(self, a: tuple, b: tuple) -> tuple:
        return tuple(map(Arg.merge, self.sides, a, b))

    def finalize(self, state: tuple, count: Packet) -> tuple:
        low, high = map(_FixedArg.value, self.sides, state)
        return low, high, each(operator.sub, high, low)
