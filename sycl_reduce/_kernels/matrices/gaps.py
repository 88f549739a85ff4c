"""A variable's sums over the rows that it shares with another.

They are its sums over all rows less those over the other's gaps, or if the other is mostly gaps,
those over its values. So they cost at most half a product of matrices each, and usually far less.
"""

import operator
from functools import partial
from typing import Any

import numpy as np

from ..abi.pairs import GAP_UNROLL, SharedSums
from ..dpex.memory import store
from ..numerics import pairwise
from ..packets.flow import over, when
from ..packets.packet import I32, I64, Packet, constant, each, fma, load, minimum, where
from ..switches import matrix_switches
from .chunks import Chunk, chunk_kernel, is_gap, is_weighted

STEP = 128  # So many rows are summed on their own, which keeps the rounding of a long list small.


def _added(a: Any, b: Any) -> Any:
    return each(operator.add, a, b)


def _sum_shared(chunk: Chunk, width: int, own: Packet) -> None:
    """The lanes are variables of `summed`, and they share rows with `own` of `listing`."""
    arguments, matrix, dtype = chunk.arguments, chunk.matrix, chunk.dtype
    listing, summed = (arguments.listing, matrix.x_columns), (arguments.summed, matrix.y_columns)
    own_summary = chunk.summary(*listing, matrix.first_row + own)
    column = matrix.first_column + chunk.at.across
    rows, first = chunk.list_of(*listing, matrix.first_row + own), chunk.deviations(*summed, column)
    length = load(own_summary.listed, dtype).astype(I32).astype(I64)
    zero = constant(0, dtype).broadcast(width)

    def terms(entry: Packet) -> SharedSums:
        row = load(rows + 4 * entry, I32).astype(I64)
        deviation = load(first + chunk.pitch * row, dtype, width)
        root = when(is_weighted(), lambda: load(chunk.root(row), dtype), constant(1, dtype))
        # A weight that is NaN spoils only the variables that have its row.
        has = where(is_gap(deviation), zero, root)
        total = where(is_weighted(), deviation * has, deviation)
        return SharedSums(total, deviation, where(is_gap(deviation), zero, 1), has * has)

    def turn(entry: Packet, sums: SharedSums) -> SharedSums:
        found = [terms(entry + n) for n in range(GAP_UNROLL)]
        squares = pairwise(
            [
                fma(a.squares, a.squares, b.squares * b.squares)
                for a, b in zip(found[::2], found[1::2], strict=True)
            ]
        )
        return _added(sums, pairwise(found, _added)._replace(squares=squares))

    def step(entry: Packet, sums: SharedSums) -> SharedSums:
        return _added(sums, over(entry, minimum(entry + STEP, length), GAP_UNROLL, turn, nothing))

    nothing = SharedSums(zero, zero, zero, zero)
    listed = over(constant(0, I64), length, STEP, step, nothing)
    wholes = chunk.summary(*summed, column)
    lists_gaps = load(own_summary.lists_gaps, dtype) != 0
    counts = matrix_switches.counts_shared != 0
    slot = (chunk.at.state * matrix.pairs.rows + own) * matrix.pairs.columns + chunk.at.across
    are_wanted = None, None, counts, counts & is_weighted()
    for number, (name, part, is_wanted) in enumerate(
        zip(SharedSums._fields, listed, are_wanted, strict=True)
    ):
        shared = where(lists_gaps, load(getattr(wholes, name), dtype, width) - part, part)
        write = partial(
            store,
            arguments.sums.address + chunk.size * (arguments.sums.plane * number + slot),
            shared,
        )
        write() if is_wanted is None else when(is_wanted, write)


def gaps_kernel(dtype: np.dtype, width: int) -> Any:
    def visit(chunk: Chunk) -> None:
        pairs, first = chunk.matrix.pairs, chunk.at.band
        last = minimum(first + pairs.step, pairs.rows)
        over(first, last, 1, partial(_sum_shared, chunk, width))

    return chunk_kernel(dtype, visit)
