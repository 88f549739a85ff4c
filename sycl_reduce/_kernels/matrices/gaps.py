"""A variable's sums over the rows that it shares with another.

They are its sums over all rows less those over the other's gaps, or if the other is mostly gaps,
those over its values. So they cost at most half a product of matrices each, and usually far less.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..abi.pairs import GAP_PACKET_BYTES, GAP_UNROLL, ChunkSummary, SharedSums
from ..dpex.memory import U32, store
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


class RowTerms(NamedTuple):
    """What one listed row adds to the sums."""

    total: Packet
    deviation: Packet
    gaps: Packet
    weight: Packet


class SharedRows:
    """The lanes are variables of `summed`, and they share rows with `own` of `listing`."""

    def __init__(self, chunk: Chunk, width: int, counter: np.dtype, own: Packet) -> None:
        self.chunk, self.width, self.counter, self.own = chunk, width, counter, own
        arguments, matrix = chunk.arguments, chunk.matrix
        self.summed = arguments.summed, matrix.y_columns, matrix.first_column + chunk.at.across
        self.rows = chunk.list_of(arguments.listing, matrix.x_columns, matrix.first_row + own)
        self.first, self.length = chunk.deviations(*self.summed), _list_length(chunk, own)
        self.zero = constant(0, chunk.dtype).broadcast(width)

    def _load(self, address: Packet) -> Packet:
        return load(address, self.chunk.dtype, self.width, align=GAP_PACKET_BYTES)

    def _terms(self, entry: Packet) -> RowTerms:
        chunk, row = self.chunk, load(self.rows + 4 * entry, U32).astype(I64)
        deviation, one = self._load(self.first + chunk.pitch * row), constant(1, chunk.dtype)
        root = when(is_weighted(), lambda: load(chunk.root(row), chunk.dtype), one)
        # A weight that is NaN spoils only the variables that have its row.
        has = where(is_gap(deviation), self.zero, root)
        # LLVM would turn a plain product into one by 1 where there are no weights.
        total = where(is_weighted(), fma(deviation, has, 0), deviation)
        return RowTerms(total, deviation, is_gap(deviation).astype(self.counter), has * has)

    def _turn(self, entry: Packet, sums: SharedSums) -> SharedSums:
        totals, (one, *others), gaps, weights = zip(
            *(self._terms(entry + n) for n in range(GAP_UNROLL)), strict=True
        )
        return SharedSums(
            sums.total + pairwise(totals),
            sums.squares
            + reduce(lambda so_far, other: fma(other, other, so_far), others, one * one),
            reduce(operator.sub, gaps, sums.size),
            sums.weight + pairwise(weights),
        )

    def _step(self, entry: Packet, sums: SharedSums) -> SharedSums:
        end, zero = minimum(entry + STEP, self.length), self.zero
        padded = ((end - entry + GAP_UNROLL - 1) & -GAP_UNROLL).astype(self.counter)
        start = SharedSums(zero, zero, padded.broadcast(self.width), zero)
        found = over(entry, end, GAP_UNROLL, self._turn, start)
        size = found.size.astype(I32).astype(zero.dtype)
        return each(operator.add, sums, found._replace(size=size))

    def _places(self) -> list[Packet]:
        chunk, pairs, sums = self.chunk, self.chunk.matrix.pairs, self.chunk.arguments.sums
        slot = (chunk.at.state * pairs.rows + self.own) * pairs.columns + chunk.at.across
        planes = range(len(SharedSums._fields))
        return [sums.address + chunk.size * (sums.plane * number + slot) for number in planes]

    def add(self, start: Packet, stop: Packet, counts: Packet) -> None:
        """Read a stretch of the list. Between stretches, the sums wait where they will end up."""
        chunk, length, always = self.chunk, self.length, constant(True, BOOL)
        are_wanted, places = (always, always, counts, counts & is_weighted()), self._places()

        def add_stretch() -> None:
            earlier = SharedSums._make(
                when(is_wanted & (start > 0), partial(self._load, place), self.zero)
                for place, is_wanted in zip(places, are_wanted, strict=True)
            )
            listed = over(start, minimum(stop, length), STEP, self._step, earlier)
            wholes = chunk.summary(*self.summed)
            lists_gaps = load(_own_summary(chunk, self.own).lists_gaps, chunk.dtype) != 0
            for name, part, place, is_wanted in zip(
                SharedSums._fields, listed, places, are_wanted, strict=True
            ):
                rest = self._load(getattr(wholes, name)) - part
                shared = where(lists_gaps & (stop >= length), rest, part)
                when(is_wanted, partial(store, place, shared, align=GAP_PACKET_BYTES))

        when((start == 0) | (start < length), add_stretch)


def _own_range(chunk: Chunk) -> tuple[Packet, Packet]:
    pairs = chunk.matrix.pairs
    return chunk.at.band, minimum(chunk.at.band + pairs.step, pairs.rows)


def _each_list(chunk: Chunk, last_column: Packet, add: Callable[[Packet, Packet], None]) -> None:
    """Call `add(counts, own)`. Nobody reads the counts below the diagonal of a symmetric matrix."""
    first, last = _own_range(chunk)
    diagonal = maximum(first, minimum(last_column + 1, last))
    uncounted = where(matrix_switches.is_symmetric != 0, diagonal, last)
    over(first, uncounted, 1, partial(add, matrix_switches.counts_shared != 0))
    over(uncounted, last, 1, partial(add, constant(False, BOOL)))


def gaps_stream_kernel(dtype: np.dtype, width: int) -> Any:
    # A packet's comparison gives a mask, which one instruction adds to integers that are as wide.
    counter = np.dtype(f"i{dtype.itemsize}")

    def visit(chunk: Chunk) -> None:
        def add(start: Packet, counts: Packet, own: Packet) -> None:
            SharedRows(chunk, width, counter, own).add(start, start + CPU_STRETCH, counts)

        def take(start: Packet) -> None:
            _each_list(chunk, chunk.at.across + width - 1, partial(add, start))

        def longer(own: Packet, so_far: Packet) -> Packet:
            return maximum(so_far, _list_length(chunk, own))

        longest = over(*_own_range(chunk), 1, longer, constant(1, I64))
        over(constant(0, I64), longest, CPU_STRETCH, take)

    return chunk_kernel(dtype, visit)


def gaps_panel_kernel(dtype: np.dtype) -> Any:
    def visit(chunk: Chunk) -> None:
        def add(counts: Packet, own: Packet) -> None:
            rows = SharedRows(chunk, GAP_PACKET_BYTES // dtype.itemsize, I32, own)
            rows.add(constant(0, I64), chunk.matrix.list_length, counts)

        # All of a panel's work-items decide alike, so that they stay in step.
        panel = chunk.matrix.panel.astype(I32)
        end = (chunk.at.across.astype(I32) // panel + 1) * panel
        _each_list(chunk, (end - 1).astype(I64), add)

    return chunk_kernel(dtype, visit)
