"""A result for each group of rows: through tables of states, or as sorted segments."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..._backends.device import Device
from ..._inputs.computed import Operands
from ..._inputs.datasets import rows_in_order
from ..._inputs.grouping import Grouping
from ..._inputs.views import FORM, View, copied, view_of
from ..._ops.extremes import MINMAX
from ..._planning import sorting
from ..._planning.cuts import Needs, cuts_of
from ..._planning.groups import add_groups, suits_tables
from ..._planning.merges import StatePlace
from ..._planning.plan import Builder, Plan
from ..cache import cached
from ..fetching import has_dataset, storage_of
from ..partitions import ErrorFlag, Launches, Partition, probe
from ..programs import Program, planned
from ..work import Work, finding_values, forms_of
from .base import Fold, Piece
from .segments import ByOffsets, RowsFold, SegmentsFold, problem_of

MIN_WIDE_ROW = 8  # values, beside which a look at the row's label on the host costs little


def largest_label(device: Device | None, labels: View) -> int:
    if not labels.size:
        return -1
    if device and labels.is_readable(device):
        return probe(device, MINMAX.bind, {"x": labels}, skipna=False)[1]
    return int(labels.to_numpy().max())


def check_labels(device: Device | None, labels: View, count: int) -> None:
    if (largest := largest_label(device, labels)) >= count:
        raise ValueError(f"label {largest} is past num_groups={count}")


def check_label_count(labels: int, rows: int, axis: int) -> None:
    if labels != rows:
        raise ValueError(
            f"there are {labels} labels for x's {rows} rows along axis {axis}; "
            "labels, and the keys of a Grouping, need one for each"
        )


def _sorted(device: Device, labels: View, count: int, flag: ErrorFlag) -> tuple[dict, Plan]:
    def add(builder: Builder) -> None:
        sorting.add_sort(builder, labels.stored, labels.size, count)

    key = "sort", device, labels[FORM], count
    program = cached(key, lambda: Program(device, planned(device, None, add), {}))
    order, offsets = map(view_of, flag.run(program, {"labels": labels}, {}))
    return {"order": order, "offsets": offsets}, program.plan


class ByLabels(Partition):
    """Each core fills a table with a state for each group."""

    def __init__(self, work: Work, operands: Operands, labels: View, count: int) -> None:
        self.work, self.operands, self.labels = work, operands, labels
        self.shape = count, *operands["x"].shape[1:]

    def launches(self) -> Launches:
        column = self.labels.with_axes([0, *[None] * len(self.shape[1:])])
        views = {**self.operands, "labels": column}

        def add(builder: Builder, into: StatePlace) -> None:
            add_groups(builder, problem_of(self.work, views), self.shape[0], into)

        return Launches((forms_of(views), self.shape[0]), add, views)

    def is_empty(self) -> np.ndarray:
        device, mask = self.work.device, self.operands.get("mask")
        mask = mask or copied(view_of(True), device).broadcast_to(self.labels.shape, "x")
        return ByLabels(finding_values(device), {"x": mask}, self.labels, self.shape[0]).is_false()


def _kept(grouping: Grouping, device: Device, name: str, make: Callable[[], Any]) -> Any:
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
        return _sorted(device, labels(), count, ErrorFlag.new(device, tuple))[0]

    if in_tables and grouping._offsets is None:
        return ByLabels(work, operands, _kept(grouping, device, "labels", labels), count)
    return ByOffsets(work, operands, _kept(grouping, device, "tables", tables), grouping._largest)


@dataclass
class GroupsFold(RowsFold):
    labels: View | Grouping | None  # For pieces they are an operand instead.
    most_rows: int  # that one sort can take

    @property
    def slices_in_a_column(self) -> int:
        return self.parts

    def needs(self) -> Needs:
        return super().needs()._replace(most_depth=self.most_rows)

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
        is_grouping, (axis,) = isinstance(self.labels, Grouping), self.axes
        labels = view_of(self.labels._labels if isinstance(self.labels, Grouping) else self.labels)
        is_wide = prod(self.shape) >= MIN_WIDE_ROW * labels.size
        if isinstance(on_host := labels.owner, np.ndarray) and (is_grouping or is_wide):
            if not (on_host[1:] < on_host[:-1]).any():
                return self._as_segments(on_host), operands
            if (order := self._order_that_saves_reads(operands, on_host)) is not None:
                take = partial(rows_in_order, axis=axis, order=order)
                taken = {name: view.mapped(take) for name, view in operands.items()}
                return self._as_segments(on_host[order]), taken
        column = labels.with_axes([0 if a == axis else None for a in range(len(self.shape))])
        labelled = {**operands, "labels": column.broadcast_to(self.shape, "labels")}
        return replace(self, labels=None), labelled

    def partition(self, piece: Piece) -> Partition:
        work, operands, labels = self.work(piece.device), dict(piece.operands), self.labels
        if labels is None:
            (column,) = operands.pop("labels").arrays
            labels = column.with_axes(self.axes)
        operands, device = dict(self.rows_first(operands)), piece.device
        in_tables = suits_tables(problem_of(work, operands), device.limits, self.parts, self.policy)
        if isinstance(labels, Grouping):
            partition = _by_grouping(work, operands, labels, in_tables=in_tables)
            if "mask" not in operands:
                partition.is_empty = lambda: labels._is_empty
            return partition
        flag = ErrorFlag.new(device, partial(check_labels, device, labels, self.parts))
        if in_tables:
            partition = ByLabels(work, operands, labels, self.parts)
        else:
            tables, sort = _sorted(device, labels, self.parts, flag)
            partition = ByOffsets(work, operands, tables, labels.size)
            partition.earlier = sort
        partition.flag = flag
        return partition
