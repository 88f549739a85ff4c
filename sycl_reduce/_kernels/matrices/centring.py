"""The centred copy of a table, with a summary of each variable and a list of its gaps.

A deviation is scaled by a power of two, and by the root of its row's weight. So its products can
neither overflow nor need a third factor.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..abi.pairs import GAP_UNROLL, ChunkSummary
from ..dpex.memory import barrier, store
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
from ..traversals import states
from ..traversals.geometry import moved, team_size
from ..traversals.loads import Places
from ..traversals.tiles import tile_at
from .chunks import Chunk, chunk_kernel, is_weighted

SHRINK = 2.0**-24  # No sum of so scaled values overflows within a chunk.
GPU_DEPTH = 4  # So many rows are loaded together, since a work-item would wait for each.


class Location(NamedTuple):
    """Where some values lie. The total is of their weighted distances from the first."""

    low: Packet
    high: Packet
    first: Packet
    total: Packet
    weight: Packet
    size: Packet

    def joined(self, other: "Location") -> "Location":
        """The other's values count as if they all were its `first`."""
        first = where(self.size == 0, other.first, self.first)
        total = fma(fma(other.first, SHRINK, first * -SHRINK), other.weight, self.total)
        ends = minimum(other.low, self.low), maximum(other.high, self.high)
        return Location(*ends, first, total, self.weight + other.weight, self.size + other.size)

    def mean(self) -> Packet:
        mean = fma(self.total / self.weight, 1 / SHRINK, self.first)
        return minimum(maximum(mean, self.low), self.high)


class Variables:
    """A slice of the rows of neighbouring variables. Past the last variable, the lanes repeat it.

    The slice's number is the task's `band`, and the other slices are those of the same team.
    """

    def __init__(self, reducer: TileReducer, width: int, chunk: Chunk) -> None:
        self.reducer, self.width, self.chunk, self.column = reducer, width, chunk, chunk.at.across
        self.zero, self.one = (constant(n, reducer.real) for n in (0, 1))
        first = minimum(self.column, chunk.matrix.x_count - 1)
        self.start = moved(chunk.at, chunk.layout.lane, first)
        last = minimum(chunk.matrix.x_count - first, width) - 1
        self.lanes: tuple = (chunk.layout.lane, last) if width > 1 else ()
        self.slices = matrix_switches.slices.astype(I64)
        self.first_row, self.last_row = (
            chunk.length * (chunk.at.band + end) // self.slices for end in (0, 1)
        )
        self.weight_unit = when(is_weighted(), self._unit_of_weights, self.one)

    def _over_rows(self, read: Callable[[Packet], Any], body: Any, carried: Any) -> Any:
        """Do `carried = body(row, read(row), carried)` for each row of the slice."""

        def turn(count: int, first: Packet, carried: Any) -> Any:
            for row, found in [(first + n, read(first + n)) for n in range(count)]:
                carried = body(row, found, carried)
            return carried

        rest = self.first_row
        if self.width == 1:
            rest = self.last_row - ((self.last_row - self.first_row) & (GPU_DEPTH - 1))
            carried = over(self.first_row, rest, GPU_DEPTH, partial(turn, GPU_DEPTH), carried)
        return over(rest, self.last_row, 1, partial(turn, 1), carried)

    def _of_all_slices(self, own: Any, join: Callable[[Packet, Any, Any], Any], none: Any) -> Any:
        """Return `join(number, so far, a slice's)` over the slices in order, or `own` if alone."""
        scratch, team = self.chunk.scratch, team_size()
        if self.width > 1:  # A CPU's team has one member.
            return own

        def exchanged() -> Any:
            def step(number: Packet, so_far: Any) -> Any:
                slot = self.chunk.member + (number - self.chunk.at.band) * (team // self.slices)
                return join(number, so_far, states.load_local(own, scratch, team, slot))

            states.store_local(own, scratch, team, self.chunk.member)
            barrier()
            whole = over(constant(0, I64), self.slices, 1, step, none)
            barrier()
            return whole

        return when(self.slices > 1, exchanged, own)

    def _unit_of_weights(self) -> Packet:
        own = self._over_rows(self._weight, lambda _, weight, top: maximum(weight, top), self.zero)
        heaviest = self._of_all_slices(own, lambda _, a, b: maximum(b, a), self.zero)
        return unit_of([heaviest], self.zero)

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

    def _located(self) -> tuple[Location, Packet]:
        """Return the location of the whole chunk, and the count of values before this slice."""

        def step(_: Packet, found: tuple, so_far: Location) -> Location:
            value, counts, share = found
            single = Location(value, value, value, self.zero, share, self.one)
            return where(counts, so_far.joined(single), so_far)

        def join(number: Packet, so_far: tuple, other: tuple) -> tuple:
            (whole, before), (part, _) = so_far, other
            whole = where(part.size > 0, whole.joined(part._replace(first=part.mean())), whole)
            return whole, before + where(number < self.chunk.at.band, part.size, 0)

        far = constant(math.inf, self.zero.dtype)
        nowhere, none = self._wide((Location(far, -far, *[self.zero] * 4), self.zero))
        own = self._over_rows(self._row, step, nowhere)
        return self._of_all_slices((own, none), join, (nowhere, none))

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
        whole, before = self._located()
        size, before = whole.size, before.astype(I32)
        low, high, mean = where(size > 0, (whole.low, whole.high, whole.mean()), self.zero)
        unit, length = unit_of([low, high], self.zero), chunk.length.astype(I32).astype(size.dtype)
        pivot, lists_gaps = mean * inverse_of_unit(unit), 2 * size >= length
        first = chunk.deviations(side, matrix.x_columns, self.column)

        def keep(row: Packet, deviation: Packet, root: Packet) -> None:
            store(first + chunk.pitch * row, deviation)
            when(is_weighted() & (self.column == 0), partial(store, chunk.root(row), root))

        def step(row: Packet, found: tuple, so_far: tuple) -> tuple:
            (*sums, lengths), (value, counts, share) = so_far, found
            # Adding 0 leaves -0.0 to the gaps.
            deviation = fma(fma(value, inverse_of_unit(unit), -pivot), root := sqrt(share), 0)
            keep(row, deviation := where(counts, deviation + 0, -0.0), root)
            terms = where(counts, (deviation * root, deviation * deviation, share), self.zero)
            return *map(Pair.plus, sums, terms), self._list(row, counts ^ lists_gaps, lengths)

        def close(sums: tuple, lengths: Packet) -> None:
            gaps, everywhere = chunk.layout.block, lengths == lengths
            keep(gaps, self._wide(constant(-0.0, size.dtype)), self.zero)
            over(
                constant(0, I32),
                GAP_UNROLL,
                1,
                lambda _, n: self._list(gaps, everywhere, n),
                lengths,
            )
            total, squares, weight = (pair.high for pair in sums)
            flags = (flag.astype(size.dtype) for flag in (low != high, lengths, lists_gaps))
            summary = ChunkSummary(
                unit, pivot, total, squares, weight, size, self.weight_unit, *flags
            )
            each(store, chunk.summary(side, matrix.x_columns, self.column), self._wide(summary))

        none = self._wide((Pair.zero(size.dtype),) * 3)
        listed = where(lists_gaps, self.first_row.astype(I32) - before, before)
        *own, lengths = self._over_rows(self._row, step, (*none, listed))
        sums = self._of_all_slices(tuple(own), lambda _, a, b: tuple(map(Pair.merged, a, b)), none)
        when(chunk.at.band == self.slices - 1, partial(close, sums, lengths))


def centring_kernel(reducer: TileReducer, width: int) -> Any:
    return chunk_kernel(reducer.real, lambda chunk: Variables(reducer, width, chunk).centre())
