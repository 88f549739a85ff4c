"""Sums and variances of float32 in float64, for the CPU's traversals that take a value at a time.

The usual states are pairs with a scale, which pay for themselves only over a tile. A float64 holds
any float32 and its square with bits to spare, so these need neither.
"""

from ..numerics import from_bits, pairwise
from ..packets.packet import F32, F64, Packet, constant, sqrt
from .base import Tile, TileReducer
from .deviations import Deviations, in_lanes, unless_brief
from .means import CountingMean, SumAndCount

TRAVERSALS = ("groups", "running_stream", "ranges_stream", "ranges_panel", "carries")
RECENTRING_PERIOD = 1 << 10


def _widened(tile: Tile) -> tuple[list[Packet], Packet]:
    """Return the values in float64, with 0 for those that are not valid, and the valid count."""
    values = [value.astype(F64) for value in tile.filled(0)]
    return values, tile.count(F32).astype(F64)


class WideSum(TileReducer):
    family, elements = "wide_sum", "f4"
    results = ("sum",)
    traversals, steps_quickly = TRAVERSALS, True
    takes_initial = True

    def identity(self) -> Packet:
        return constant(0, F64)

    def update(self, state: Packet, tile: Tile) -> Packet:
        return state + pairwise(_widened(tile)[0])

    def merge(self, a: Packet, b: Packet) -> Packet:
        return a + b

    def finalize(self, state: Packet, count: Packet) -> tuple:
        return (state.astype(F32),)


class WideMean(CountingMean):
    family, elements = "wide_mean", "f4"
    results = ("mean",)
    summing = WideSum

    def no_size(self) -> Packet:
        return constant(0, F64)

    def finalize(self, state: SumAndCount, count: Packet) -> tuple:
        return ((state.total / state.size).astype(F32),)


class WideSpread(TileReducer):
    family, elements = "wide_spread", "f4"
    results = ("var", "std")
    traversals, steps_quickly = (*TRAVERSALS, "box_stream"), True

    def identity(self) -> Deviations:
        return Deviations.empty(F64)

    def update(self, state: Deviations, tile: Tile) -> Deviations:
        state = state.updated(tile, *_widened(tile))
        if tile.is_due:
            return state.roughly_recentred()
        is_due = state.ends_period(tile, RECENTRING_PERIOD)
        return unless_brief(tile, lambda: in_lanes(is_due, state.recentred, state), state)

    def can_step(self, state: Deviations) -> Packet:
        return state.is_within_period(RECENTRING_PERIOD)

    def stepped(self, state: Deviations, tile: Tile) -> Deviations:
        return state.stepped(tile.values[0].astype(F64))

    def merge(self, a: Deviations, b: Deviations) -> Deviations:
        return a.merged(b)

    def size_in(self, state: Deviations) -> Packet:
        return state.size

    def finalize(self, state: Deviations, count: Packet) -> tuple:
        variance = state.variance(from_bits(self.number_bits, F32).astype(F64))
        return variance.astype(F32), sqrt(variance).astype(F32)
