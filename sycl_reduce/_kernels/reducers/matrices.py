"""The reducers of a matrix of covariances."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..catalog import MATRIX_TRAVERSALS
from ..numerics import Pair, two_sum
from ..packets.packet import I32, I64, Packet, constant, fma, where
from .base import Tile, TileReducer
from .moments import Central, Comoments


class CentredProducts(TileReducer):
    """The sum of the products of scaled deviations, which need no guard.

    A traversal sums only a step's products in one state, and the merges are compensated.
    """

    family, elements = "centred_products", "f4 f8"
    results = ("sum",)
    traversals = (
        "centre_stream",
        "centre_panel",
        "pairs_stream",
        "products_panel",
        "gaps_stream",
        "gaps_panel",
    )

    def identity(self) -> Pair:
        return Pair.zero(self.real)

    def update(self, state: Pair, tile: Tile) -> Pair:
        high = state.high
        for x, y in zip(tile.filled(0), tile.operand("y"), strict=True):
            high = fma(x, y, high)
        return Pair(high, state.low)

    def merge(self, a: Pair, b: Pair) -> Pair:
        high, error = two_sum(a.high, b.high)
        return Pair(high, a.low + b.low + error)

    def finalize(self, state: Pair, count: Packet) -> tuple:
        return (state.high + state.low,)


class CountedMoments(NamedTuple):
    moments: Central
    size: Packet


class MatrixMoments(TileReducer):
    """A pair's moments, with the count of its rows. The call's second number is the least count."""

    family, elements = "matrix_moments", "f4 f8"
    results = ("covariance", "correlation")
    traversals = (*MATRIX_TRAVERSALS, "second_step", "second_step_across")

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.comoments = Comoments(element)

    def with_count(self, state: Central, count: Packet) -> Any:
        return CountedMoments(state, count.astype(I32).astype(I64))

    def identity(self) -> CountedMoments:
        return CountedMoments(self.comoments.identity(), constant(0, I64))

    def update(self, state: CountedMoments, tile: Tile) -> CountedMoments:
        counted = self.comoments.counted(tile).where(
            [w != 0 for w in self.comoments.weights_of(tile)]
        )
        size = state.size + counted.count(I32).astype(I64)
        return CountedMoments(self.comoments.update(state.moments, tile), size)

    def merge(self, a: CountedMoments, b: CountedMoments) -> CountedMoments:
        return CountedMoments(self.comoments.merge(a.moments, b.moments), a.size + b.size)

    def finalize(self, state: CountedMoments, count: Packet) -> tuple:
        results = self.comoments.given(self.number_bits).finalize(state.moments, count)[:2]
        return where(state.size >= self.second_bits, results, math.nan)
