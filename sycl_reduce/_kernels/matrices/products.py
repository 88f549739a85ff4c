"""A GPU's product of two centred panels, which its team reads through local memory.

The panels go by in slabs, with a row for each row of the team. While one slab is multiplied, the
next is on its way to the registers, so no work-item waits for global memory.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..abi.pairs import MAX_PRODUCT_SIDE
from ..dpex.memory import barrier, store
from ..numerics import two_sum
from ..packets.flow import over, when
from ..packets.packet import I32, I64, Packet, constant, each, fma, load, maximum, minimum, where
from ..switches import matrix_switches, product_switches
from .chunks import Chunk, chunk_kernel


class TileSide(NamedTuple):
    """A work-item's `size` rows or columns. Those of its neighbours lie between them."""

    size: Packet
    first: Packet
    apart: Packet

    def places(self) -> list[tuple[Packet, Packet]]:
        """Return whether it has each of the most that it may, and its distance from the first."""
        return [(self.size > n, self.apart * n) for n in range(MAX_PRODUCT_SIDE)]


class ProductTile:
    """A work-item's sums. It stages its own columns of one row of each slab."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk, self.zero, member = chunk, constant(0, chunk.dtype), chunk.member.astype(I32)
        row = member // product_switches.across
        column = member - row * product_switches.across
        self.rows, self.columns = each(
            lambda number: number.astype(I64),
            (
                TileSide(product_switches.rows, row, product_switches.down),
                TileSide(product_switches.columns, column, product_switches.across),
            ),
        )
        self.depth, self.pitch = self.rows.apart, chunk.size * self.rows.apart * self.rows.size
        self.slabs = chunk.scratch, chunk.scratch.after(self.depth * self.pitch)
        matrix, arguments, at = chunk.matrix, chunk.arguments, chunk.at
        self.panels = (
            chunk.deviations(arguments.x, matrix.x_columns, matrix.first_row + at.band),
            chunk.deviations(arguments.y, matrix.y_columns, matrix.first_column + at.across),
        )

    def _values(
        self, side: TileSide, read: Callable[..., Packet], row_start: Packet
    ) -> list[Packet]:
        size, dtype = self.chunk.size, self.chunk.dtype
        first = row_start + size * side.first
        return [
            when(has, partial(read, first + size * distance, dtype, 1), self.zero)
            for has, distance in side.places()
        ]

    def _fetched(self, first: Packet) -> list[list[Packet]]:
        """Return this work-item's share of each panel's slab. Past the end it is all gaps."""
        chunk, row = self.chunk, first + self.rows.first
        offset = self.pitch * where(row < chunk.length, row, chunk.layout.block)
        return [self._values(self.columns, load, panel + offset) for panel in self.panels]

    def _stage(self, shares: list[list[Packet]]) -> None:
        size = self.chunk.size
        first = self.pitch * self.rows.first + size * self.columns.first
        barrier()
        for slab, share in zip(self.slabs, shares, strict=True):
            for (has, distance), value in zip(self.columns.places(), share, strict=True):
                when(has, partial(slab.store, first + size * distance, value))
        barrier()

    def _with_row(self, row: Packet, sums: list[Packet]) -> list[Packet]:
        x, y = (
            self._values(side, slab.load, self.pitch * row)
            for side, slab in zip((self.rows, self.columns), self.slabs, strict=True)
        )
        return [fma(*factors, total) for factors, total in zip(product(x, y), sums, strict=True)]

    def _added(self, sums: list[Packet], is_first: Packet) -> list[Packet]:
        """Add to the totals, which wait where they will end up. Return what their rounding lost."""
        chunk, pairs = self.chunk, self.chunk.matrix.pairs
        first_row = chunk.at.state * pairs.rows + chunk.at.band + self.rows.first
        first_column = chunk.at.across + self.columns.first
        cells = []
        for (has_row, row), (has, column) in product(self.rows.places(), self.columns.places()):
            slot = (first_row + row) * pairs.columns + first_column + column
            cells.append((has_row & has, chunk.arguments.products + chunk.size * slot))

        def totals() -> list[Packet]:
            return [when(has, partial(load, at, chunk.dtype), self.zero) for has, at in cells]

        added = list(map(two_sum, when(is_first, lambda: [self.zero] * len(cells), totals), sums))
        for (has, at), (total, _) in zip(cells, added, strict=True):
            when(has, partial(store, at, total))
        return [error for _, error in added]

    def multiply(self) -> None:
        start, depth, length = constant(0, I64), self.depth, self.chunk.length
        step_rows = depth * product_switches.slabs.astype(I64)

        def slab(first: Packet, carried: tuple) -> tuple:
            shares, sums = carried
            self._stage(shares)
            return self._fetched(first + depth), over(start, depth, 1, self._with_row, sums)

        def step(first: Packet, carried: tuple) -> tuple:
            shares, sums = over(first, minimum(first + step_rows, length), depth, slab, carried)
            return shares, self._added(sums, first == 0)

        zeros = [self.zero] * MAX_PRODUCT_SIDE**2
        over(start, maximum(length, 1), step_rows, step, (self._fetched(start), zeros))


def products_kernel(dtype: np.dtype) -> Any:
    def visit(chunk: Chunk) -> None:
        is_wanted = (matrix_switches.is_symmetric == 0) | (chunk.at.across >= chunk.at.band)
        when(is_wanted, lambda: ProductTile(chunk).multiply())

    return chunk_kernel(dtype, visit)
