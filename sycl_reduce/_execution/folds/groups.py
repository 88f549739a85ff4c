"""A result for each group of rows: through tables of states, or as sorted segments."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..._backends.device import Device
from ..._inputs.computed import Operand, Operands
from ..._inputs.datasets import rows_in_order
from ..._inputs.grouping import Grouping
from ..._inputs.views import FORM, View, copied, even_step, view_of
from ..._ops.extremes import MAX, MINMAX
from ..._planning.collections import sorting
from ..._planning.collections.groups import add_groups, suits_tables
from ..._planning.cuts import Needs, Shape, cuts_of
from ..._planning.order.slice_sorts import add_sorted
from ..._planning.plan import Builder, Plan, StatePlace
from ..cache import cached
from ..fetching import has_dataset, storage_of
from ..partitions import ByAxes, ErrorFlag, Launches, Partition, probe
from ..programs import Program, planned
from ..work import Work, finding_values, forms_of, types_of
from .base import Fold, Piece
from .segments import ByOffsets, RowsFold, SegmentsFold, problem_of

MIN_WIDE_ROW = 8  # values, beside which a look at the row's label on the host costs little


def largest_label(device: Device | None, labels: View) -> int:
    if not labels.size:
        return -1
    if device and labels.is_readable(device):
        return probe(device, MINMAX.bind, {"x": labels}, skipna=False)[1]
    return int(labels.to_numpy().max())


def has_negative_label(device: Device | None, labels: View) -> bool:
    if not labels.size or labels.dtype.kind == "u":
        return False
    if device and labels.is_readable(device):
        return probe(device, MINMAX.bind, {"x": labels}, skipna=False)[0] < 0
    return bool(labels.to_numpy().min() < 0)


def check_labels(device: Device | None, labels: View, count: int) -> None:
    if (largest := largest_label(device, labels)) >= count:
        raise ValueError(f"label {largest} is past num_groups={count}")


def check_label_shape(labels: Shape, shape: Shape, axes: Shape) -> None:
    """The axes are in the order that the caller gave."""
    rows = tuple(shape[axis] for axis in axes)
    if len(rows) == len(labels) == 1 and labels != rows:
        raise ValueError(
            f"there are {labels[0]} labels for x's {rows[0]} rows along axis {axes[0]}; "
            "labels, and the keys of a Grouping, need one for each"
        )
    if labels != rows:
        raise ValueError(
            f"the labels have shape {labels}, but x has shape {rows} along the axes {axes}; "
            "pass as many axes as the labels have, as in axis=(0, 1)"
        )


def as_rows(device: Device, operand: Operand, rank: int) -> Operand:
    """Its first axes become one, and the others of them have an extent of 1. It may be a copy."""
    shape = prod(operand.shape[:rank]), *[1] * (rank - 1), *operand.shape[rank:]
    if None in (even_step(view, rank) for view in operand.arrays):
        # The largest of one value is that value, in a result that is in C order.
        types = types_of({"x": operand}, has_fp64=device.limits.has_fp64)
        copying = ByAxes(Work(device, MAX.bind(types, initial=False)), {"x": operand}, (), None)
        operand = view_of(copying.results({})[0])

    def merged(view: View) -> View:
        strides = even_step(view, rank) or 0, *[0] * (rank - 1), *view.strides[rank:]
        return view._replace(shape=shape, strides=strides)

    return operand.mapped(merged)


def sorted_rows(device: Device, labels: View, count: int, flag: ErrorFlag) -> tuple[dict, Plan]:
    def add(builder: Builder) -> None:
        sorting.add_sort(builder, labels.stored, labels.size, count)

    key = "sort", device, labels[FORM], count
    program = cached(key, lambda: Program(device, planned(device, None, add), {}))
    order, offsets = map(view_of, flag.run(program, {"labels": labels}, {}))
    return {"order": order, "offsets": offsets}, program.plan


class ByLabels(Partition):
    """Each core fills a table with a state for each group. A mode sorts by label and value."""

    def __init__(self, work: Work, operands: Operands, labels: View, count: int) -> None:
        self.work, self.operands, self.labels = work, operands, labels
        self.shape = count, *operands["x"].shape[1:]

    def launches(self) -> Launches:
        column = self.labels.with_axes([0, *[None] * len(self.shape[1:])])
        views = {**self.operands, "labels": column}

        def add(builder: Builder, into: StatePlace) -> None:
            problem, count = problem_of(self.work, views), self.shape[0]
            if not problem.request.sorts_slices:
                add_groups(builder, problem, count, into)
            elif problem.outputs:
                builder.scratch("flag", 0 if self.flag else 8)
                add_sorted(builder, problem, Labels(count, problem.outputs))
            builder.untiled("sort_runs")

        return Launches((forms_of(views), self.shape[0], bool(self.flag)), add, views)

    def is_empty(self) -> np.ndarray:
        device, mask = self.work.device, self.operands.get("mask")
        mask = mask or copied(view_of(True), device).broadcast_to(self.labels.shape, "x")
        work, count = finding_values(device), self.shape[0]
        if device.limits.is_cpu:
            return ByLabels(work, {"x": mask}, self.labels, count).is_false()
        tables, _ = sorted_rows(device, self.labels, count, ErrorFlag.new(device, tuple))
        return ByOffsets(work, {"x": mask}, tables, self.labels.size).is_false()


def kept_on_device(grouping: Grouping, device: Device, name: str, make: Callable[[], Any]) -> Any:
    """A grouping keeps its tables on each device."""
    if (device, name) not in grouping._on_devices:
        made = make()
        device.wait()  # Any stream may use it from now on.
        grouping._on_devices[device, name] = made
    return grouping._on_devices[device, name]


def _by_grouping(work: Work, operands: Operands, grouping: Grouping, *, in_tables: bool) -> Any:
    device, count = work.device, len(grouping)

    def labels() -> View:
        return view_of(grouping._labels).within_reach(device)

    def tables() -> dict[str, View]:
        if grouping._offsets is not None:
            return {"offsets": view_of(grouping._offsets).within_reach(device)}
        return sorted_rows(device, labels(), count, ErrorFlag.new(device, tuple))[0]

    if work.request.sorts_slices or (in_tables and grouping._offsets is None):
        return ByLabels(work, operands, kept_on_device(grouping, device, "labels", labels), count)
    return ByOffsets(
        work, operands, kept_on_device(grouping, device, "tables", tables), grouping._largest
    )


@dataclass
class GroupsFold(RowsFold):
    labels: View | Grouping | None  # For pieces they are an operand instead.
    most_rows: int  # that one sort can take

    @property
    def slices_in_a_column(self) -> int:
        return self.parts

    def needs(self) -> Needs:
        needs = super().needs()
        # A piece counts its rows from 0, so across several axes no offset leads to their indices.
        if self.request.sorts_slices or (self.axes[1:] and self.request.spec.needs_index):
            return needs._replace(least_depth=max(1, self.longest))
        return needs._replace(most_depth=self.most_rows)

    def fits(self, device: Device, operands: Operands) -> bool:
        is_sorted = isinstance(self.labels, Grouping) and self.labels._offsets is not None
        return (is_sorted or self.longest <= self.most_rows) and super().fits(device, operands)

    def _as_segments(self, labels: np.ndarray) -> SegmentsFold:
        """The labels never fall."""
        check_labels(None, view_of(labels), self.parts)
        shared = {field.name: getattr(self, field.name) for field in fields(RowsFold)}
        return SegmentsFold(**shared, offsets=labels.searchsorted(np.arange(self.parts + 1)))

    def _order_that_saves_reads(self, operands: Operands, labels: np.ndarray) -> np.ndarray | None:
        """Where chunks are wide and shallow, a few groups at a time beat a few columns."""
        if self.request.spec.needs_index or not has_dataset(operands):
            return None
        storage, (axis,) = storage_of(None, operands), self.axes
        cuts, starts = cuts_of(storage, self.needs()), storage.chunk_starts
        rereads = prod(len(cuts[a]) / len(starts[a]) for a in range(len(cuts)) if a != axis)
        if rereads <= 1:
            return None
        order = labels.argsort(kind="stable")
        runs = 1 + np.count_nonzero(np.diff(order) != 1)
        return order if runs / len(starts[axis]) < rereads else None

    def for_pieces(self, operands: Operands) -> tuple[Fold, Operands]:
        assert self.labels is not None
        is_grouping, (axis, *others) = isinstance(self.labels, Grouping), self.axes
        labels = view_of(self.labels._labels if isinstance(self.labels, Grouping) else self.labels)
        is_wide = prod(self.shape) >= MIN_WIDE_ROW * labels.size
        may_be_segments = (is_grouping or is_wide) and not (others or self.request.sorts_slices)
        if isinstance(on_host := labels.owner, np.ndarray) and may_be_segments:
            if not (on_host[1:] < on_host[:-1]).any():
                return self._as_segments(on_host), operands
            if (order := self._order_that_saves_reads(operands, on_host)) is not None:
                take = partial(rows_in_order, axis=axis, order=order)
                taken = {name: view.mapped(take) for name, view in operands.items()}
                return self._as_segments(on_host[order]), taken
        if is_grouping:
            labels = view_of(labels.owner.reshape([self.shape[axis] for axis in self.axes]))
        places = [self.axes.index(a) if a in self.axes else None for a in range(len(self.shape))]
        column = labels.with_axes(places)
        labelled = {**operands, "labels": column.broadcast_to(self.shape, "labels")}
        return replace(self, labels=None), labelled

    def partition(self, piece: Piece) -> Partition:
        work, operands, labels = self.work(piece.device), dict(piece.operands), self.labels
        if labels is None:
            (column,) = operands.pop("labels").arrays
            labels = column.with_axes(self.axes)
        operands, device = dict(self.rows_first(operands)), piece.device
        if rank := len(self.axes[1:]):
            operands = {name: as_rows(device, view, 1 + rank) for name, view in operands.items()}
            if not isinstance(labels, Grouping):
                labels = (
                    as_rows(device, labels.within_reach(device), 1 + rank).arrays[0].with_axes([0])
                )
        in_tables = suits_tables(problem_of(work, operands), device.limits, self.parts, self.policy)
        if isinstance(labels, Grouping):
            partition = _by_grouping(work, operands, labels, in_tables=in_tables)
            if "mask" not in operands:
                partition.is_empty = lambda: labels._is_empty
            return partition
        flag = ErrorFlag.new(device, partial(check_labels, device, labels, self.parts))
        if in_tables or self.request.sorts_slices:
            partition = ByLabels(work, operands, labels, self.parts)
        else:
            tables, sort = sorted_rows(device, labels, self.parts, flag)
            partition = ByOffsets(work, operands, tables, labels.size)
            partition.earlier = sort
        partition.flag = flag
        return partition
