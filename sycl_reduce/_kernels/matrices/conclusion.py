"""From a chunk's sums about the variables' pivots to each pair's central moments.

That subtracts, and it loses digits if a pair's shared rows lie far from a pivot or hold little of a
variable's spread. The sums themselves show it, and such a pair is then reduced from its own values.
"""

from functools import partial
from typing import Any

import numpy as np

from ..abi.pairs import SharedSums
from ..numerics import Pair, two_sum
from ..packets.flow import over, when
from ..packets.packet import (
    I32,
    I64,
    Packet,
    any_lane,
    constant,
    each,
    fma,
    lane_numbers,
    load,
    maximum,
    minimum,
    where,
)
from ..reducers.moments import Central, Centre
from ..switches import matrix_switches
from ..traversals import states
from ..traversals.geometry import moved
from ..traversals.loads import Places
from ..traversals.tiles import tile_at
from .chunks import Chunk, chunk_kernel, is_weighted, packet_at

MOST_CANCELLED = 16  # the factor by which a sum may exceed what a subtraction leaves of it
EXACT_DEPTH = 4


def _has_gaps() -> Packet:
    return matrix_switches.has_gaps != 0


class PairPacket:
    """The pairs of one variable of x with neighbouring ones of y. Lanes past `last` repeat it."""

    def __init__(
        self, reducer: Any, width: int, chunk: Chunk, row: Packet, column: Packet, last: Packet
    ) -> None:
        """`row` and `column` count from the start of the launch's band."""
        self.reducer, self.width, self.chunk, self.last = reducer, width, chunk, last
        self.row, self.column, matrix, arguments = row, column, chunk.matrix, chunk.arguments
        self.i = matrix.first_row + row
        self.j = matrix.first_column + column
        self.one = constant(1, I64)
        self.x = each(
            lambda at: load(at, chunk.dtype).broadcast(width),
            chunk.summary(arguments.x, matrix.x_columns, self.i),
        )
        self.y = each(self._read, chunk.summary(arguments.y, matrix.y_columns, self.j))

    def _read(self, address: Packet, stride: Packet | None = None) -> Packet:
        step = self.one if stride is None else stride
        return packet_at(address, self.chunk.dtype, self.width, step, self.last)

    def _sums(self) -> tuple[SharedSums, SharedSums, Packet]:
        """Return those of x, those of y, and that of their products."""
        chunk, pairs, arguments = self.chunk, self.chunk.matrix.pairs, self.chunk.arguments
        slot = (chunk.at.state * pairs.rows + self.row) * pairs.columns + self.column
        turned = (chunk.at.state * pairs.columns + self.column) * pairs.rows + self.row

        def shared() -> tuple[SharedSums, SharedSums]:
            def field(sums: Any, number: int, at: Packet, stride: Packet) -> Packet:
                return self._read(sums.address + chunk.size * (sums.plane * number + at), stride)

            total, squares, size = (field(arguments.y_sums, n, slot, self.one) for n in range(3))
            weight = when(is_weighted(), partial(field, arguments.y_sums, 3, slot, self.one), size)
            x_total, x_squares = (field(arguments.x_sums, n, turned, pairs.rows) for n in range(2))
            return SharedSums(x_total, x_squares, size, weight), SharedSums(
                total, squares, size, weight
            )

        wholes = tuple(SharedSums(s.total, s.squares, s.size, s.weight) for s in (self.x, self.y))
        x, y = when(_has_gaps(), shared, wholes)
        return x, y, self._read(arguments.products + chunk.size * slot)

    def _from_sums(self) -> tuple[Any, Packet]:
        """Return the state, and the lanes in which it may be inaccurate."""
        x, y, products = self._sums()
        zero, is_empty = constant(0, products.dtype), y.size == 0
        inverse, info = where(is_empty, 0, 1 / y.weight), np.finfo(zero.dtype)
        tiny = float(info.smallest_normal / info.eps**2)
        centres = []
        squares = []
        is_sound = y.weight * MOST_CANCELLED >= where(self.x.lists_gaps != 0, self.y.weight, 0)
        for sums, whole, other in ((x, self.x, self.y), (y, self.y, self.x)):
            shift = sums.total * inverse
            centres.append(Centre(whole.unit, two_sum(whole.pivot, shift), zero))
            squares.append(centred := fma(-shift, sums.total, sums.squares))
            source = where(other.lists_gaps != 0, whole.squares, sums.squares)
            is_flat = (whole.varies == 0) & (whole.squares == 0)
            is_sound &= is_flat | (centred * MOST_CANCELLED >= maximum(tiny, source))
        xx, xy, yy = squares[0], fma(-(x.total * inverse), y.total, products), squares[1]
        # A variable's correlation with itself must be exactly 1.
        columns = self.j.astype(I32) + minimum(lane_numbers(self.width), self.last.astype(I32))
        is_diagonal = (matrix_switches.is_symmetric != 0) & (columns == self.i.astype(I32))
        moments = tuple(Pair(where(is_diagonal, xx, total), zero) for total in (xx, xy, yy))
        state = self.reducer.with_count(
            Central(self.y.weight_unit, Pair(y.weight, zero), tuple(centres), moments), y.size
        )
        # Without gaps, a value that is not finite spoils all the pairs of its variable.
        is_lost = ~_has_gaps() & ((xx != xx) | (yy != yy))
        return where(is_empty, self._identity(), state), ~(is_sound | is_empty | is_lost)

    def _identity(self) -> Any:
        return states.identity(self.reducer, self.chunk.arguments, self.width)

    def _from_values(self) -> Any:
        chunk, layout = self.chunk, self.chunk.layout
        at = moved(moved(chunk.at, chunk.matrix.pairs.row_stride, self.i), layout.lane, self.j)
        lanes: tuple = (layout.lane, self.last) if self.width > 1 else ()

        def step(first: Packet, state: Any) -> Any:
            rows = [first + n for n in range(EXACT_DEPTH)]
            places = Places(
                at, layout.run, [minimum(row, chunk.length - 1) for row in rows], self.width, *lanes
            )
            tile = tile_at(self.reducer, chunk.arguments, places).where(
                [row < chunk.length for row in rows]
            )
            updated = states.bound(self.reducer, chunk.arguments).update(state, tile)
            return each(lambda field: field.broadcast(self.width), updated)

        return over(constant(0, I64), chunk.length, EXACT_DEPTH, step, self._identity())

    def conclude(self) -> None:
        state, is_doubtful = self._from_sums()
        state = when(
            any_lane(is_doubtful), lambda: where(is_doubtful, self._from_values(), state), state
        )
        state = each(lambda field: field.broadcast(self.width), state)
        chunk = self.chunk
        strides = self.chunk.matrix.pairs.row_stride.out, self.chunk.layout.lane.out
        finish = partial(
            states.finish, self.reducer, state, chunk.arguments, chunk.layout.reduced_count
        )

        def write(down: Packet, across: Packet) -> None:
            slot = chunk.at.out + self.i * down + self.j * across
            lanes = (across, self.last) if self.width > 1 else None
            finish(slot, lanes)

        write(*strides)
        when(matrix_switches.is_symmetric != 0, partial(write, *strides[::-1]))


def conclusion_kernel(reducer: Any, width: int) -> Any:
    def visit(chunk: Chunk) -> None:
        matrix, at = chunk.matrix, chunk.at
        rows = minimum(matrix.pairs.rows, matrix.x_count - matrix.first_row)
        columns = matrix.y_count - matrix.first_column
        stop = minimum(at.across + chunk.layout.strip, columns)

        def of_row(row: Packet) -> None:
            def of_packet(column: Packet) -> None:
                last = minimum(stop - column, width) - 1
                PairPacket(reducer, width, chunk, row, column, last).conclude()

            first = where(matrix_switches.is_symmetric != 0, maximum(at.across, row), at.across)
            over(first, stop, width, of_packet)

        over(at.band, minimum(at.band + matrix.pairs.step, rows), 1, of_row)

    return chunk_kernel(reducer.real, visit)
