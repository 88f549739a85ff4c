"""The first and the last value, in C order over the reduced axes."""

import math
from typing import Any, NamedTuple

from ..catalog import GENERAL_TRAVERSALS
from ..numerics import Complex
from ..packets.flow import when
from ..packets.packet import I32, I64, Packet, any_lane, constant, where
from .base import NO_INDEX, NO_RANK, Tile, TileReducer, wanted


class End(NamedTuple):
    value: Any
    place: Packet  # the index, negated for the last value, so that the lowest wins


class Ends(TileReducer):
    family, elements = "ends", "i4 i8 f4 f8 c8 c16"
    results = ("first", "last", "found")
    traversals = GENERAL_TRAVERSALS
    needs_index = True

    def identity(self) -> End:
        nothing = constant(math.nan if self.real.kind == "f" else 0, self.real)
        value = Complex(nothing, constant(0, self.real)) if self.element.kind == "c" else nothing
        return End(value, constant(NO_INDEX, I64))

    def update(self, state: End, tile: Tile) -> End:
        order, sign = tile.order(), where(wanted(0), constant(1, I32), -1)
        value, best = state.value, constant(NO_RANK, I32)
        for ok, candidate, rank in zip(tile.valid, tile.values, order.ranks, strict=True):
            value, best = where(ok & (rank * sign < best), (candidate, rank * sign), (value, best))

        def challenge() -> End:
            place = order.index_of(best * sign) * sign.astype(I64)
            return self.merge(state, End(value, where(best == NO_RANK, NO_INDEX, place)))

        return when(any_lane(best != NO_RANK), challenge, state)

    def merge(self, a: End, b: End) -> End:
        return where(b.place < a.place, b, a)

    def finalize(self, state: End, count: Packet) -> tuple:
        return state.value, state.value, (state.place != NO_INDEX).astype(I32)
