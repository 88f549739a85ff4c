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


def _added(a: Any, b: Any) -> Any:
    return each(operator.add, a, b)


def _list_length(chunk: Chunk, own: Packet) -> Packet:
    matrix = chunk.matrix
    summary = chunk.summary(chunk.arguments.listing, matrix.x_columns, matrix.first_row + own)
    return load(summary.listed, chunk.dtype).astype(I32).astype(I64)


def _sum_shared(chunk: Chunk, width: int, start: Packet, stop: Packet, own: Packet) -> None:
    """The lanes are variables of `summed`, and they share rows with `own` of `listing`.

    Only a stretch of its list is read. Between stretches, the sums wait where they will end up.
    """
    arguments, matrix, dtype = chunk.arguments, chunk.matrix, chunk.dtype
    listing, summed = (arguments.listing, matrix.x_columns), (arguments.summed, matrix.y_columns)
    own_summary = chunk.summary(*listing, matrix.first_row + own)
    column = matrix.first_column + chunk.at.across
    rows, first = chunk.list_of(*listing, matrix.first_row + own), chunk.deviations(*summed, column)
    length, zero = _list_length(chunk, own), constant(0, dtype).broadcast(width)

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
    counts = matrix_switches.counts_shared != 0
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
        subtracts = (load(own_summary.lists_gaps, dtype) != 0) & (stop >= length)
        for name, part, place, is_wanted in zip(
            SharedSums._fields, listed, places, are_wanted, strict=True
        ):
            shared = where(subtracts, load(getattr(wholes, name), dtype, width) - part, part)
            when(is_wanted, partial(store, place, shared))

    when((start == 0) | (start < length), add_stretch)


def gaps_kernel(dtype: np.dtype, width: int) -> Any:
    def visit(chunk: Chunk) -> None:
        pairs, first = chunk.matrix.pairs, chunk.at.band
        last = minimum(first + pairs.step, pairs.rows)

        def take(start: Packet, stop: Packet) -> None:
            over(first, last, 1, partial(_sum_shared, chunk, width, start, stop))

        if width == 1:
            take(constant(0, I64), chunk.matrix.list_length)
        else:
            one = constant(1, I64)
            longest = over(first, last, 1, lambda own, n: maximum(n, _list_length(chunk, own)), one)
            over(constant(0, I64), longest, CPU_STRETCH, lambda at: take(at, at + CPU_STRETCH))

    return chunk_kernel(dtype, visit)
