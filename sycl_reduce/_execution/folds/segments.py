"""A result for each segment of an array's rows."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._backends.device import Array, Device
from ..._inputs.arguments import checked_offsets, result_shape, small_on_host
from ..._inputs.computed import Operands
from ..._inputs.views import View, view_of
from ..._kernels.abi.tasks import Span
from ..._ops.extremes import MINMAX
from ..._ops.types import I64
from ..._planning.collections import span_tables, spans
from ..._planning.cuts import (
    Band,
    Block,
    Needs,
    Shape,
    bands_of_segments,
    length_of,
)
from ..._planning.order.agents import Slices
from ..._planning.plan import Builder, StatePlace
from ..._planning.problem import Problem, by_rows
from ..cache import cached
from ..partitions import ErrorFlag, Launches, Partition, probe
from ..programs import Program
from ..work import Work, finding_values, forms_of, stored_of, uploaded
from .base import NONE_EMPTY, Piece
from .sliced import SlicedFold


def problem_of(work: Work, operands: Operands) -> Problem:
    """The rows lie along the first axis."""
    key, shape = (work, forms_of(operands), "rows"), operands["x"].shape
    return cached(key, lambda: by_rows(work.request, shape, stored_of(operands)))


class ByOffsets(Partition):
    def __init__(
        self, work: Work, operands: Operands, tables: dict[str, View], longest: int
    ) -> None:
        """`tables` has the offsets, and the order of the rows unless that is their own."""
        self.work, self.operands, self.tables = work, operands, tables
        self.segments = spans.Segments(tables["offsets"].size - 1, longest, "order" in tables)
        self.shape = self.segments.size, *operands["x"].shape[1:]
        self.problem, self.views = problem_of(work, operands), {**operands, **tables}

    @cached_property
    def _shortest_and_longest(self) -> list[int]:
        offsets, device = self.tables["offsets"], self.work.device
        ends = {"x": offsets.window([slice(1, None)]), "y": offsets.window([slice(-1)])}
        return probe(device, MINMAX.bind, ends, skipna=False) if self.segments.size else [1, 0]

    def _runs(self) -> Span:
        if self.flag:
            self.flag.check()
        offsets = self.work.device.to_host(self.tables["offsets"].owner)
        return Span(offsets[:-1], np.diff(checked_offsets(offsets, self.problem.depth)))

    def launches(self) -> Launches:
        device, key = self.work.device, (forms_of(self.operands), self.segments)
        if not self.work.request.statistic:

            def add(builder: Builder, into: StatePlace) -> None:
                spans.add_segments(builder, self.problem, self.segments, into)

            return Launches(key, add, self.views)
        span_layout = spans.layout_of_segments(self.problem, self.segments)
        ranked, tables = span_tables.ranked_parts(
            self.problem, device.limits, span_layout, self._shortest_and_longest[1], self._runs
        )
        views = self.views | uploaded(device, tables)
        return Launches((key, ranked.key), lambda builder, _: ranked.add(builder), views)

    def slices(self) -> tuple[Hashable, Slices, Operands]:
        """Every segment has a slot, though this piece may have none of its rows."""
        span_layout, every = (
            spans.layout_of_segments(self.problem, self.segments),
            np.arange(self.shape[0]),
        )
        slices, tables = span_tables.listed_for_rounds(
            self.problem, span_layout, self._runs(), every
        )
        views = self.views | uploaded(self.work.device, tables)
        return (forms_of(self.operands), slices.span_layout), slices, views

    def is_empty(self) -> np.ndarray:
        if mask := self.operands.get("mask"):
            work = finding_values(self.work.device)
            return ByOffsets(work, {"x": mask}, self.tables, self.segments.longest).is_false()
        return NONE_EMPTY if self._shortest_and_longest[0] else self._runs().length == 0


@dataclass
class RowsFold(SlicedFold):
    """In the result, its parts take the place of the rows. A partition puts them first."""

    parts: int

    @property
    def result_shape(self) -> Shape:
        kept = result_shape(self.shape, self.axes, keepdims=True)
        return *kept[: self.axes[0]], self.parts, *kept[self.axes[0] + 1 :]

    @property
    def _order(self) -> list[int]:
        return [*self.axes, *(axis for axis in range(len(self.shape)) if axis not in self.axes)]

    def rows_first(self, operands: Operands) -> Operands:
        if self.axes == (0,):
            return operands
        return {name: view.with_axes(self._order) for name, view in operands.items()}

    def in_operands_order(self, array: Array) -> Array:
        if self.axes == (0,):
            return array
        rank = len(self.shape)
        return array.transpose([*map(self._order.index, range(rank)), *range(rank, array.ndim)])


@dataclass
class SegmentsFold(RowsFold):
    """A block is some segments that fit in a piece together, or one that does not."""

    offsets: Array  # For pieces they are on the host, and have been checked.

    def _checked_offsets(self) -> np.ndarray:
        return checked_offsets(small_on_host(self.offsets), self.shape[self.axes[0]])

    def for_pieces(self, operands: Operands) -> tuple["SegmentsFold", Operands]:
        return replace(self, offsets=self._checked_offsets()), operands

    def needs(self) -> Needs:
        return super().needs()._replace(depth=int(np.diff(self.offsets).max(initial=0)))

    def bands(self, cuts: list[slice]) -> list[Band]:
        return bands_of_segments(self.offsets, cuts)

    def at(self, block: Block) -> "SegmentsFold":
        parts = block.place[self.axes[0]]
        offsets = self.offsets[parts.start : parts.stop + 1]
        return replace(self, parts=length_of(parts), offsets=offsets)

    def direct(self, device: Device, operands: Operands, shape: Shape) -> Program | None:
        """There is none if the offsets need the host, or if the results need transposing."""
        partition = self.partition(Piece(device, operands))
        is_in_place = partition.tables["offsets"].owner is self.offsets and self.axes == (0,)
        if self.request.statistic or not (is_in_place and self.parts and operands["x"].size):
            return None
        return partition.program(partition.launches())

    def partition(self, piece: Piece) -> ByOffsets:
        device, operands = piece.device, self.rows_first(piece.operands)
        rows, given = operands["x"].shape[0], self.offsets
        if piece.region:
            given = np.clip(given - piece.region[self.axes[0]].start, 0, rows)
        elif not (self.parts and operands["x"].size):
            self._checked_offsets()  # No kernel will check them.
        offsets = view_of(given).within_reach(device)
        if offsets.dtype != I64 or offsets.strides != (8,):
            offsets = view_of(device.arrays.ascontiguousarray(offsets.owner, dtype=I64))
        partition = ByOffsets(self.work(device), operands, {"offsets": offsets}, rows)
        partition.flag = None if piece.region else ErrorFlag.new(device, self._checked_offsets)
        return partition
