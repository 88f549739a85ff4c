"""Reducers for filters, with as small a state as stays accurate.

They keep no count, since a window knows its own.
"""

import numpy as np

from ..catalog import BOX_TRAVERSALS, RUNNING_TRAVERSALS, on_gpus
from ..numerics import Pair, pairwise, two_sum, unscaled
from ..packets.packet import F32, F64, I32, Packet, constant, fma, maximum, minimum, where
from ..primitives.keys import is_nan, key_of, value_of
from .base import Tile, TileReducer, wanted
from .extremes import limits, may_be_empty
from .wide import WideSum

ON_THE_CPU = BOX_TRAVERSALS[:1]
HEADROOM = 1 << 15


class LeanExtreme(TileReducer):
    """Either the minimum or the maximum. Floats are keys, so that a NaN costs a merge nothing."""

    family, elements = "lean_extreme", "u1 i1 u2 i2 i4 f4 f8"
    results = ("min", "max", "all", "any")

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.traversals = BOX_TRAVERSALS if element.itemsize >= 4 else ON_THE_CPU

    def _either(self, of_minimum: Packet, of_maximum: Packet) -> Packet:
        return where(wanted(0) | wanted(2), of_minimum, of_maximum)

    def identity(self) -> Packet:
        last = key_of(self._either(*limits(self.element)[::-1]))
        # The keys beyond the infinities are NaNs.
        return where(may_be_empty(), self._either(*limits(last.dtype)[::-1]), last)

    def update(self, state: Packet, tile: Tile) -> Packet:
        first = self._either(*limits(state.dtype))
        keys = [where(is_nan(value), first, key_of(value)) for value in tile.values]
        return pairwise([*tile.masked(keys, self.identity()), state], self.merge)

    def merge(self, a: Packet, b: Packet) -> Packet:
        return self._either(minimum(a, b), maximum(a, b))

    def finalize(self, state: Packet, count: Packet) -> tuple:
        value = value_of(state, self.element)
        return value, value, *[(value != 0).astype(I32)] * 2


class LeanSum(TileReducer):
    """Sums of bytes in 16 bits, or of integers of up to 16 bits in 32."""

    family, elements = "lean_sum", "u2_f4 u2_f8 i4_f4 i4_f8"
    results = ("sum", "mean", "truncated_mean")

    def __init__(self, element: np.dtype, floating: np.dtype) -> None:
        super().__init__(element)
        self.floating = floating
        self.traversals = RUNNING_TRAVERSALS if element == I32 else ON_THE_CPU
        self.most_values = np.iinfo(element).max // (0xFFFF if element == I32 else 0xFF)

    def identity(self) -> Packet:
        return constant(0, self.element)

    def update(self, state: Packet, tile: Tile) -> Packet:
        return state + pairwise(tile.filled(0))

    def merge(self, a: Packet, b: Packet) -> Packet:
        return a + b

    def _quotient(self, total: Packet, count: Packet) -> Packet:
        """No CPU divides vectors of integers, and a float32 comes close enough to mend."""
        inverse = 1 / maximum(count, 1).astype(F32)
        if self.element != I32:
            return fma(total.astype(F32), inverse, inverse * 0.5).astype(I32)
        size = abs(total)
        nearest = fma(size.astype(F32), inverse, 0.5).astype(I32)
        whole = nearest - (nearest * count > size).astype(I32)
        return where(total < 0, -whole, whole)

    def finalize(self, state: Packet, count: Packet) -> tuple:
        total, size = state.astype(I32), count.astype(I32)
        mean = total.astype(self.floating) / size.astype(self.floating)
        return total, mean, self._quotient(total, size)


class LeanWideSum(WideSum):
    """A sum or a mean of float32 in float64."""

    family, elements = "lean_wide_sum", "f4"
    results = ("sum", "mean")  # type: ignore[assignment]
    traversals = ON_THE_CPU  # type: ignore[assignment]

    def finalize(self, state: Packet, count: Packet) -> tuple:
        inverse = 1 / count.astype(I32).astype(F64)
        return state.astype(F32), (state * inverse).astype(F32)


class LeanPairSum(TileReducer):
    """A compensated sum or mean with no guard, since its high part is scaled down beforehand.

    The sum is `high * HEADROOM + low`. What the scaling takes from a tiny value goes to `low`.
    """

    family, elements = "lean_pair_sum", "f4 f8"
    results = ("sum", "mean")
    most_values = HEADROOM // 2

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.traversals = BOX_TRAVERSALS if element == F64 else on_gpus(BOX_TRAVERSALS)

    def identity(self) -> Pair:
        return Pair.zero(self.real)

    def update(self, state: Pair, tile: Tile) -> Pair:
        pairs = [Pair(high := v * (1 / HEADROOM), fma(high, -HEADROOM, v)) for v in tile.filled(0)]
        return pairwise([state, *pairs], self.merge)

    def merge(self, a: Pair, b: Pair) -> Pair:
        high, error = two_sum(a.high, b.high)
        return Pair(high, fma(error, HEADROOM, a.low + b.low))

    def finalize(self, state: Pair, count: Packet) -> tuple:
        high, low = state.settled()
        total, is_large = fma(high, HEADROOM, low), abs(high) > 1
        size = count.astype(I32).astype(self.real)
        mean = where(is_large, fma(low, 1 / HEADROOM, high), total) / size
        return total, where(is_large, unscaled(mean, constant(HEADROOM, self.real)), mean)
