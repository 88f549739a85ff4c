"""Count, mean, variance and extremes in one read, composed from their own reducers."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..catalog import GENERAL_TRAVERSALS, on_gpus
from ..packets.flow import when
from ..packets.packet import F32, I64, U64, Packet
from .base import Tile, TileReducer, is_unsigned
from .extremes import ComplexExtremes, Extremes
from .sums import Sum
from .welford import Welford


class DescribeState(NamedTuple):
    total: Any
    spread: Any
    extremes: Any


class Describe(TileReducer):
    """Integers keep their type for the extremes, and are converted to `floating` for the rest."""

    family, elements = "describe", "i8_f4 i8_f8 f4 f8 c8 c16"
    results = ("count", "mean", "var", "std", "min", "max")
    traversals = GENERAL_TRAVERSALS

    def __init__(self, element: np.dtype, floating: np.dtype | None = None) -> None:
        super().__init__(element)
        self.floating = element if floating is None else floating
        self.needs_index = element.kind == "c"
        if floating == F32:  # The CPU has float64.
            self.traversals = on_gpus(self.traversals)
        self.sum, self.welford = Sum(self.floating), Welford(self.floating)
        self.extremes = (
            ComplexExtremes(element) if element.kind == "c" else Extremes(element, ([4], [5]))
        )

    def identity(self) -> DescribeState:
        return DescribeState(self.sum.identity(), self.welford.identity(), self.extremes.identity())

    def _converted(self, tile: Tile) -> Tile:
        values = when(
            is_unsigned(),
            lambda: [value.view(U64).astype(self.floating) for value in tile.values],
            lambda: [value.astype(self.floating) for value in tile.values],
        )
        return replace(tile, values=values)

    def update(self, state: DescribeState, tile: Tile) -> DescribeState:
        floats = tile if self.floating == self.element else self._converted(tile)
        return DescribeState(
            self.sum.add(state.total, floats.filled(-0.0)),
            self.welford.update(state.spread, floats),
            self.extremes.update(state.extremes, tile),
        )

    def merge(self, a: DescribeState, b: DescribeState) -> DescribeState:
        return DescribeState(
            self.sum.merge(a.total, b.total),
            self.welford.merge(a.spread, b.spread),
            self.extremes.merge(a.extremes, b.extremes),
        )

    def finalize(self, state: DescribeState, count: Packet) -> tuple:
        size = state.spread[0].size
        var, std = self.welford.given(self.number_bits).finalize(state.spread, count)
        low, high, *_ = self.extremes.finalize(state.extremes, count)
        valid_count = size.high.astype(I64) + size.low.astype(I64)
        return valid_count, self.sum.over(state.total, size), var, std, low, high
