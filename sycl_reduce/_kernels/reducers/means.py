"""The base of the means that count their own values."""

from typing import Any, NamedTuple

import numpy as np

from ..packets.packet import Packet, constant
from .base import Tile, TileReducer


class SumAndCount(NamedTuple):
    total: Any
    size: Any


class CountingMean(TileReducer):
    """A reducer of sums with a count beside it. It goes wherever that reducer does."""

    summing: type[TileReducer]

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.sum: Any = self.summing(element)
        self.traversals, self.steps_quickly = self.sum.traversals, self.sum.steps_quickly
        self.can_hurry = self.sum.can_hurry

    def no_size(self) -> Any:
        return constant(0, self.real)

    def grown(self, size: Any, tile: Tile, *, is_step: bool = False) -> Any:
        return size + tile.count(self.real).astype(size.dtype)

    def joined(self, a: Any, b: Any) -> Any:
        return a + b

    def identity(self) -> SumAndCount:
        return SumAndCount(self.sum.identity(), self.no_size())

    def update(self, state: SumAndCount, tile: Tile) -> SumAndCount:
        return SumAndCount(self.sum.update(state.total, tile), self.grown(state.size, tile))

    def hurried(self, state: SumAndCount, tile: Tile) -> tuple[SumAndCount, Packet]:
        total, is_right = self.sum.hurried(state.total, tile)
        return SumAndCount(total, self.grown(state.size, tile)), is_right

    def suits_steps(self, values: list[Packet]) -> Packet:
        return self.sum.suits_steps(values)

    def stepped(self, state: SumAndCount, tile: Tile) -> SumAndCount:
        total = self.sum.stepped(state.total, tile)
        return SumAndCount(total, self.grown(state.size, tile, is_step=True))

    def merge(self, a: SumAndCount, b: SumAndCount) -> SumAndCount:
        return SumAndCount(self.sum.merge(a.total, b.total), self.joined(a.size, b.size))

    def brief_merge(self, a: SumAndCount, b: SumAndCount) -> SumAndCount:
        return SumAndCount(self.sum.brief_merge(a.total, b.total), self.joined(a.size, b.size))

    def unguarded(self, state: SumAndCount) -> SumAndCount:
        return state._replace(total=self.sum.unguarded(state.total))

    def size_in(self, state: SumAndCount) -> Packet | None:
        return state.size if isinstance(state.size, Packet) else None
