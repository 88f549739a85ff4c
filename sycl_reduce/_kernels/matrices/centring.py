"""The centred copy of a table, with a summary of each variable and a list of its gaps.

A deviation is scaled by a power of two, and by the root of its row's weight. So its products can
neither overflow nor need a third factor.
"""

import math
from functools import partial
from typing import Any

from ..abi.pairs import GAP_UNROLL, Summary
from ..dpex.memory import store
from ..numerics import Pair, inverse_of_unit, unit_of
from ..packets.flow import over, when
from ..packets.packet import (
    I32,
    I64,
    Packet,
    any_lane,
    constant,
    each,
    fma,
    maximum,
    minimum,
    sqrt,
    where,
)
from ..reducers.base import TileReducer
from ..switches import matrix_switches
from ..traversals.geometry import moved
from ..traversals.loads import Places
from ..traversals.tiles import tile_at
from .chunks import Chunk, chunk_kernel, is_weighted

SHRINK = 2.0**-24  # No sum of so scaled values overflows within a chunk.


class Variables:
    """A packet of neighbouring variables. Past the last variable, the lanes repeat it."""

    def __init__(self, reducer: TileReducer, width: int, chunk: Chunk) -> None:
        self.reducer, self.width, self.chunk, self.column = reducer, width, chunk, chunk.at.across
        self.zero, self.one = (constant(n, reducer.real) for n in (0, 1))
        first = minimum(self.column, chunk.matrix.x_count - 1)
        self.start = moved(chunk.at, chunk.layout.lane, first)
        last = minimum(chunk.matrix.x_count - first, width) - 1
        self.lanes: tuple = (chunk.layout.lane, last) if width > 1 else ()
        heaviest = partial(self._over_rows, lambda n, top: maximum(self._weight(n), top), self.zero)
        self.weight_unit = when(is_weighted(), lambda: unit_of([heaviest()], self.zero), self.one)

    def _over_rows(self, body: Any, carried: Any) -> Any:
        return over(constant(0, I64), self.chunk.length, 1, body, carried)

    def _wide(self, tree: Any) -> Any:
        return each(lambda packet: packet.broadcast(self.width), tree)

    def _weight(self, row: Packet) -> Packet:
        places = Places(self.start, self.chunk.layout.run, [row], 1)
        return tile_at(self.reducer, self.chunk.arguments, places).operand("weights")[0]

    def _row(self, row: Packet) -> tuple[Packet, Packet, Packet]:
        """Return the values, which of them count, and the row's weight. A negative one is NaN."""
        places = Places(self.start, self.chunk.layout.run, [row], self.width, *self.lanes)
        tile = tile_at(self.reducer, self.chunk.arguments, places)
        weight = when(is_weighted(), partial(self._weight, row), self.one)
        share = where(weight < 0, math.nan, weight * inverse_of_unit(self.weight_unit))
        return *self._wide((tile.values[0], tile.valid[0] & (weight != 0))), share

    def _located(self) -> tuple[Packet, Packet, Packet, Packet]:
        """Return the least and the greatest value, a value near the mean, and the count."""

        def step(row: Packet, so_far: tuple) -> tuple:
            (low, high, first, total, weight, size), (value, counts, share) = so_far, self._row(row)
            first = where(size == 0, value, first)
            total = fma(fma(value, SHRINK, first * -SHRINK), share, total)
            grown = (
                minimum(value, low),
                maximum(value, high),
                first,
                total,
                weight + share,
                size + 1,
            )
            return where(counts, grown, so_far)

        far = constant(math.inf, self.zero.dtype)
        low, high, first, total, weight, size = self._over_rows(
            step, self._wide((far, -far, *[self.zero] * 4))
        )
        mean = fma(total / weight, 1 / SHRINK, first)
        low, high = where(size > 0, (low, high), self.zero)
        return low, high, minimum(maximum(mean, low), high), size

    def _list(self, row: Any, is_listed: Packet, lengths: Packet) -> Packet:
        chunk = self.chunk

        def append() -> None:
            for lane in range(self.width):
                start = chunk.list_of(
                    chunk.arguments.centred, chunk.matrix.x_columns, self.column + lane
                )
                store(start + 4 * lengths.lane(lane).astype(I64), row.astype(I32))

        when((matrix_switches.has_gaps != 0) & any_lane(is_listed), append)
        return lengths + is_listed.astype(I32)

    def centre(self) -> None:
        chunk, matrix, side = self.chunk, self.chunk.matrix, self.chunk.arguments.centred
        low, high, mean, size = self._located()
        unit, length = unit_of([low, high], self.zero), chunk.length.astype(I32).astype(size.dtype)
        pivot, lists_gaps = mean * inverse_of_unit(unit), 2 * size >= length
        first = chunk.deviations(side, matrix.x_columns, self.column)

        def keep(row: Packet, deviation: Packet, root: Packet) -> None:
            store(first + chunk.size * matrix.panel * row, deviation)
            when(is_weighted() & (self.column == 0), partial(store, chunk.root(row), root))

        def step(row: Packet, so_far: tuple) -> tuple:
            (*sums, lengths), (value, counts, share) = so_far, self._row(row)
            # Adding 0 leaves -0.0 to the gaps.
            deviation = fma(fma(value, inverse_of_unit(unit), -pivot), root := sqrt(share), 0)
            keep(row, deviation := where(counts, deviation + 0, -0.0), root)
            terms = where(counts, (deviation * root, deviation * deviation, share), self.zero)
            return *map(Pair.plus, sums, terms), self._list(row, counts ^ lists_gaps, lengths)

        nothing = self._wide((*[Pair.zero(size.dtype)] * 3, constant(0, I32)))
        *sums, lengths = self._over_rows(step, nothing)
        keep(chunk.layout.block, self._wide(constant(-0.0, size.dtype)), self.zero)
        everywhere = lengths == lengths
        over(
            constant(0, I32),
            GAP_UNROLL,
            1,
            lambda _, n: self._list(chunk.layout.block, everywhere, n),
            lengths,
        )
        total, squares, weight = (pair.high for pair in sums)
        flags = (flag.astype(size.dtype) for flag in (low != high, lengths, lists_gaps))
        summary = Summary(unit, pivot, total, squares, weight, size, self.weight_unit, *flags)
        each(store, chunk.summary(side, matrix.x_columns, self.column), self._wide(summary))


def centring_kernel(reducer: TileReducer, width: int) -> Any:
    return chunk_kernel(reducer.real, lambda chunk: Variables(reducer, width, chunk).centre())
