"""Variance: Composable Kernel's threadwise Welford update and its merge."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..catalog import GENERAL_TRAVERSALS
from ..numerics import (
    Pair,
    from_bits,
    inverse_of_unit,
    is_nan,
    pairwise,
    sum_of_squares,
    two_sum,
    unit_of,
    unscaled,
)
from ..packets.flow import when
from ..packets.packet import (
    F32,
    F64,
    Packet,
    any_lane,
    constant,
    flatten,
    fma,
    maximum,
    sqrt,
    where,
)
from .base import Tile, TileReducer
from .deviations import if_free

# In squared units. 2**64 tiles of this size still sum in float32.
MAX_SQUARES = 2.0**40


class Spread(NamedTuple):
    """The mean and the squared deviations are in units of `unit` and of its square.

    The unit is a power of two set from the values seen, so scaling is exact and no square
    overflows or underflows. The mean is a pair because float32 cannot resolve one that is far
    from zero.
    """

    size: Pair
    unit: Packet
    mean: Pair
    squares: Pair

    @staticmethod
    def empty(dtype: np.dtype) -> "Spread":
        return Spread(Pair.zero(dtype), constant(0, dtype), Pair.zero(dtype), Pair.zero(dtype))

    def in_unit(self, unit: Packet) -> "Spread":
        ratio = self.unit * inverse_of_unit(unit)
        return Spread(self.size, unit, self.mean.times(ratio), self.squares.times(ratio * ratio))

    @staticmethod
    def of(tile: Tile, dtype: np.dtype) -> "Spread":
        """Make a state from one tile, in two passes over its registers."""
        values, size, zero = tile.filled(0), tile.count(dtype), constant(0, dtype)
        unit = unit_of(values, zero)
        scale = inverse_of_unit(unit)
        pivot = tile.first_valid(values) * scale
        offsets = tile.masked([fma(value, scale, -pivot) for value in values], -0.0)
        centre = pairwise(offsets) / maximum(size, 1)
        squares = sum_of_squares(tile.masked([offset - centre for offset in offsets], 0))
        return Spread(Pair(size, zero), unit, two_sum(pivot, centre), Pair(squares, zero))

    def _stepped(self, tile: Tile) -> tuple["Spread", Packet]:
        """Apply Welford's update, with one division for the whole tile.

        Return the new state, and the lanes in which it is valid.
        """
        scale, (mean, below) = inverse_of_unit(self.unit), self.mean
        deviations = tile.masked([fma(value, scale, -mean) for value in tile.values], 0)
        count, total, squares = (
            tile.count(scale.dtype),
            pairwise(deviations),
            sum_of_squares(deviations),
        )
        # Move the sums so that they are about the whole mean, `mean + below`.
        centred = fma(-count, below, total)
        squares = fma(-below, total + centred, squares)
        size = tile.added_to(self.size)
        step = centred / size.high
        gain = maximum(0, fma(-centred, step, squares))
        stepped = Spread(size, self.unit, self.mean.plus(step), self.squares.plus(gain))
        # A NaN stays. Its unit is the largest, in which the slower path would meet subnormals.
        is_lost = is_nan(self.squares.high)
        return stepped, ((self.size.high > 0) & (squares < MAX_SQUARES)) | is_lost

    def plus(self, tile: Tile) -> "Spread":
        """Add a tile.

        A lane's first tile, or one that outgrows the unit, is measured alone and then merged.
        """
        dtype = self.unit.dtype

        def go_on() -> Spread:
            stepped, holds = self._stepped(tile)
            return when(
                any_lane(~holds),
                lambda: where(holds, stepped, self.merged(Spread.of(tile, dtype))),
                stepped,
            )

        return when(any_lane(self.size.high > 0), go_on, lambda: Spread.of(tile, dtype))

    def merged(self, other: "Spread") -> "Spread":
        unit = maximum(self.unit, other.unit)
        a, b = self.in_unit(unit), other.in_unit(unit)
        size = a.size.merged(b.size)
        gap = (b.mean.high - a.mean.high) + (b.mean.low - a.mean.low)
        # Moving the heavier mean keeps the step, and so its rounding, small.
        b_is_heavier = b.size.high > a.size.high
        step = gap * (where(b_is_heavier, -a.size.high, b.size.high) / maximum(size.high, 1))
        between = abs(gap * step) * maximum(a.size.high, b.size.high)
        mean = where(b_is_heavier, b.mean, a.mean).plus(step)
        return Spread(size, unit, mean, a.squares.merged(b.squares).plus(between))


def variance_and_deviation(squares: Packet, unit: Packet, size: Pair, ddof: Packet) -> tuple:
    freedom = (size.high - ddof) + size.low
    variance = if_free(where(size.high > 0, freedom, 0), squares / freedom)
    return variance * unit * unit, unscaled(sqrt(variance), unit)


class Welford(TileReducer):
    """The variance and standard deviation. The state has one `Spread` for each real part."""

    family, elements = "welford", "f4 f8 c8 c16"
    results = ("var", "std")

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        # No piece passes on the states of these, so a serial reducer takes them wherever it can.
        always = "ranges_stream", "ranges_panel", "window_panel"
        serial = {F32: always[:1], F64: always}.get(element, ())
        self.traversals = tuple(name for name in GENERAL_TRAVERSALS if name not in serial)

    def identity(self) -> tuple[Spread, ...]:
        return (Spread.empty(self.real),) * (2 if self.element.kind == "c" else 1)

    def update(self, state: tuple[Spread, ...], tile: Tile) -> tuple[Spread, ...]:
        parts = zip(*map(flatten, tile.values), strict=True)
        return tuple(
            spread.plus(replace(tile, values=list(part)))
            for spread, part in zip(state, parts, strict=True)
        )

    def merge(self, a: tuple[Spread, ...], b: tuple[Spread, ...]) -> tuple[Spread, ...]:
        return tuple(map(Spread.merged, a, b))

    def finalize(self, state: tuple[Spread, ...], count: Packet) -> tuple:
        unit, squares = state[0].unit, state[0].squares.high
        if len(state) == 2:
            # A constant part must not set the unit: the other's squares could vanish in it.
            unit = maximum(*(where(part.squares.high == 0, 0, part.unit) for part in state))
            squares = pairwise(
                [where(p.squares.high == 0, 0, p.in_unit(unit).squares.high) for p in state]
            )
        ddof = from_bits(self.number_bits, self.real)
        return variance_and_deviation(squares, unit, state[0].size, ddof)
