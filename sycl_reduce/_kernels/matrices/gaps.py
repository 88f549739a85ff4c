"""A variable's sums over the rows that it shares with another.

They are its sums over all rows less those over the other's gaps, or if the other is mostly gaps,
those over its values. So they cost at most half a product of matrices each, and usually far less.
"""

import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from ..abi.pairs import GAP_UNROLL, ChunkSummary, SharedSums
from ..dpex.memory import store
from ..numerics import pairwise
from ..packets.flow import over, when
from ..packets.packet import (
    BOOL,
    I32,
    I64,
    Packet,
    constant,
    each,
    fma,
    load,
    maximum,
    minimum,
    where,
)
from ..switches import matrix_switches
from .chunks import Chunk, chunk_kernel, is_gap, is_weighted

STEP = 128  # So many rows are summed on their own, which keeps the rounding of a long list small.
CPU_STRETCH = 2 * STEP  # A task's lists take turns, so that their rows are still in the cache.


def _own_summary(chunk: Chunk, own: Packet) -> ChunkSummary:
    matrix = chunk.matrix
    return chunk.summary(chunk.arguments.listing, matrix.x_columns, matrix.first_row + own)


def _list_length(chunk: Chunk, own: Packet) -> Packet:
    return load(_own_summary(chunk, own).listed, chunk.dtype).astype(I32).astype(I64)


def _sum_shared(
    chunk: Chunk, width: int, start: Packet, stop: Packet, counts: Packet, own: Packet
) -> None:
    """The lanes are variables of `summed`, and they share rows with `own` of `listing`.

    Only a stretch of its list is read. Between stretches, the sums wait where they will end up.
    """
    arguments, matrix, dtype = chunk.arguments, chunk.matrix, chunk.dtype
    summed, column = (arguments.summed, matrix.y_columns), matrix.first_column + chunk.at.across
    rows = chunk.list_of(arguments.listing, matrix.x_columns, matrix.first_row + own)
    first, length = chunk.deviations(*summed, column), _list_length(chunk, own)
    zero = constant(0, dtype).broadcast(width)
    # A packet's comparison gives a mask, which one instruction adds to integers that are as wide.
    counter = zero.bits.dtype if width > 1 else I32

    def terms(entry: Packet) -> SharedSums:
        """Its `squares` are still to be squared, and its `size` counts a gap."""
        row = load(rows + 4 * entry, I32).astype(I64)
        deviation = load(first + chunk.pitch * row, dtype, width)
        root = when(is_weighted(), lambda: load(chunk.root(row), dtype), constant(1, dtype))
        # A weight that is NaN spoils only the variables that have its row.
        has = where(is_gap(deviation), zero, root)
        total = where(is_weighted(), deviation * has, deviation)
        return SharedSums(total, deviation, is_gap(deviation).astype(counter), has * has)

    def turn(entry: Packet, sums: SharedSums) -> SharedSums:
        totals, (one, *others), gaps, weights = zip(
            *(terms(entry + n) for n in range(GAP_UNROLL)), strict=True
        )
        return SharedSums(
            sums.total + pairwise(totals),
            sums.squares
            + reduce(lambda so_far, other: fma(other, other, so_far), others, one * one),
            reduce(operator.sub, gaps, sums.size),
            sums.weight + pairwise(weights),
        )

    def step(entry: Packet, sums: SharedSums) -> SharedSums:
        end = minimum(entry + STEP, length)
        padded = ((end - entry + GAP_UNROLL - 1) & -GAP_UNROLL).astype(counter).broadcast(width)
        found = over(entry, end, GAP_UNROLL, turn, nothing._replace(size=padded))
        return each(operator.add, sums, found._replace(size=found.size.astype(I32).astype(dtype)))

    nothing = SharedSums(zero, zero, zero, zero)
    slot = (chunk.at.state * matrix.pairs.rows + own) * matrix.pairs.columns + chunk.at.across
    places = [
        arguments.sums.address + chunk.size * (arguments.sums.plane * number + slot)
        for number in range(len(nothing))
    ]
    always = constant(True, BOOL)
    are_wanted = always, always, counts, counts & is_weighted()

    def add_stretch() -> None:
        earlier = SharedSums._make(
            when(is_wanted & (start > 0), partial(load, place, dtype, width), zero)
            for place, is_wanted in zip(places, are_wanted, strict=True)
        )
        listed = over(start, minimum(stop, length), STEP, step, earlier)
        wholes = chunk.summary(*summed, column)
        subtracts = (load(_own_summary(chunk, own).lists_gaps, dtype) != 0) & (stop >= length)
        for name, part, place, is_wanted in zip(
            SharedSums._fields, listed, places, are_wanted, strict=True
        ):
            shared = where(subtracts, load(getattr(wholes, name), dtype, width) - part, part)
            when(is_wanted, partial(store, place, shared))

    when((start == 0) | (start < length), add_stretch)


def _take_turns(chunk: Chunk, width: int, first: Packet, last: Packet, counts: Packet) -> None:
    """Sum over a CPU task's lists, a stretch of each at a time."""
    # Nobody reads the counts below the diagonal of a symmetric matrix.
    diagonal = maximum(first, minimum(chunk.at.across + width, last))
    uncounted = where(matrix_switches.is_symmetric != 0, diagonal, last)

    def take(start: Packet) -> None:
        add = partial(_sum_shared, chunk, width, start, start + CPU_STRETCH)
        over(first, uncounted, 1, partial(add, counts))
        over(uncounted, last, 1, partial(add, constant(False, BOOL)))

    one = constant(1, I64)
    longest = over(first, last, 1, lambda own, n: maximum(n, _list_length(chunk, own)), one)
    over(constant(0, I64), longest, CPU_STRETCH, take)


def gaps_kernel(dtype: np.dtype, width: int) -> Any:
    def visit(chunk: Chunk) -> None:
        pairs, first = chunk.matrix.pairs, chunk.at.band
        last, counts = minimum(first + pairs.step, pairs.rows), matrix_switches.counts_shared != 0
        if width > 1:
            return _take_turns(chunk, width, first, last, counts)
        whole = constant(0, I64), chunk.matrix.list_length
        return over(first, last, 1, partial(_sum_shared, chunk, width, *whole, counts))

    return chunk_kernel(dtype, visit)
