"""A result for each group of rows: through tables of states, or as sorted segments."""

from dataclasses import dataclass, fields, replace
from functools import partial
from math import prod

import numpy as np

from ..._backends.device import Device
from ..._inputs.computed import Operands
from ..._inputs.datasets import rows_in_order
from ..._inputs.views import copied, view_of
from ..._planning.collections.groups import add_groups, suits_tables
from ..._planning.cuts import Needs, cuts_of
from ..._planning.order.slice_sorts import ModeGroups, add_sorted
from ..._planning.plan import Builder, StatePlace
from ..fetching import datasets_in, storage_of
from ..labels import Labels, as_rows
from ..moving import RowMover
from ..partitions import ErrorFlag, Launches, Partition
from ..work import Work, finding_values, forms_of
from .base import Fold, Piece
from .segments import ByOffsets, RowsFold, SegmentsFold, problem_of

MIN_WIDE_ROW = 8  # values, beside which a look at the row's label on the host costs little


class ByLabels(Partition):
    """Each core fills a table with a state for each group. A mode sorts by label and value."""

    def __init__(self, work: Work, operands: Operands, labels: Labels) -> None:
        self.work, self.operands, self.labels = work, operands, labels
        self.shape = labels.count, *operands["x"].shape[1:]

    def launches(self) -> Launches:
        column = self.labels.flat(self.work.device).with_axes([0, *[None] * len(self.shape[1:])])
        views = {**self.operands, "labels": column}

        def add(builder: Builder, into: StatePlace) -> None:
            problem, count = problem_of(self.work, views), self.shape[0]
            if not problem.request.sorts_slices:
                add_groups(builder, problem, count, into)
            elif problem.outputs:
                add_sorted(builder, problem, ModeGroups(count, problem.outputs))
            builder.untiled("sort_runs")

        return Launches((forms_of(views), self.shape[0]), add, views)

    def is_empty(self) -> np.ndarray:
        device, mask = self.work.device, self.operands.get("mask")
        mask = mask or copied(view_of(True), device).broadcast_to((self.labels.view.size,), "x")
        of_mask = ByLabels if device.limits.is_cpu else _sorted
        return of_mask(finding_values(device), {"x": mask}, self.labels).is_false()


def _sorted(
    work: Work, operands: Operands, labels: Labels, flag: ErrorFlag | None = None
) -> ByOffsets:
    device, sort = work.device, None
    if labels.offsets is not None:
        offsets = partial(view_of(labels.offsets).within_reach, device)
        tables = {"offsets": labels.kept(device, "offsets", offsets)}
    else:
        tables, sort = labels.kept(device, "order", lambda: labels.sorted(device, flag))
    partition = ByOffsets(work, operands, tables, labels.longest)
    partition.earlier = None if labels.is_prepared else sort
    return partition


def _suits_moving(work: Work, operands: Operands, labels: Labels) -> bool:
    """An order statistic reads a group many times, and a narrow row is a small part of its line."""
    request, (rows, *columns) = work.request, operands["x"].shape
    reads_again = request.statistic and not request.spec.needs_index
    is_narrow = rows and 0 < prod(columns) < request.spec.width
    return bool(work.device.limits.is_cpu and reads_again and is_narrow and labels.offsets is None)


def _moved(work: Work, operands: Operands, labels: Labels, flag: ErrorFlag | None) -> ByOffsets:
    mover = RowMover(work.device, labels, flag)
    moved = {name: operand.mapped(mover.moved) for name, operand in operands.items()}
    partition = ByOffsets(work, moved, {"offsets": mover.offsets}, labels.longest)
    partition.earlier = mover.plan
    return partition


@dataclass
class GroupsFold(RowsFold):
    labels: Labels | None  # For pieces they are an operand instead.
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
        is_sorted = self.labels and self.labels.offsets is not None
        return (is_sorted or self.longest <= self.most_rows) and super().fits(device, operands)

    def _as_segments(self, labels: np.ndarray) -> SegmentsFold:
        """The labels never fall."""
        Labels(labels[-1:], self.parts).check(None)
        shared = {field.name: getattr(self, field.name) for field in fields(RowsFold)}
        return SegmentsFold(**shared, offsets=labels.searchsorted(np.arange(self.parts + 1)))

    def _order_that_saves_reads(self, operands: Operands, labels: np.ndarray) -> np.ndarray | None:
        """Where chunks are wide and shallow, a few groups at a time beat a few columns."""
        if self.request.spec.needs_index or not datasets_in(operands):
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
        labels, (axis, *others) = self.labels.view, self.axes
        is_cheap = self.labels.is_prepared or prod(self.shape) >= MIN_WIDE_ROW * labels.size
        may_be_segments = is_cheap and not (others or self.request.sorts_slices)
        if isinstance(on_host := labels.owner, np.ndarray) and may_be_segments:
            if not (on_host[1:] < on_host[:-1]).any():
                return self._as_segments(on_host), operands
            if (order := self._order_that_saves_reads(operands, on_host)) is not None:
                take = partial(rows_in_order, axis=axis, order=order)
                taken = {name: view.mapped(take) for name, view in operands.items()}
                return self._as_segments(on_host[order]), taken
        places = [self.axes.index(a) if a in self.axes else None for a in range(len(self.shape))]
        column = labels.with_axes(places)
        labelled = {**operands, "labels": column.broadcast_to(self.shape, "labels")}
        return replace(self, labels=None), labelled

    def _is_empty(self, piece: Piece, partition: Partition) -> np.ndarray:
        known = self.labels.is_empty if self.labels and "mask" not in piece.operands else None
        return partition.is_empty() if known is None else known

    def partition(self, piece: Piece) -> Partition:
        device, work, operands = piece.device, self.work(piece.device), dict(piece.operands)
        if not (labels := self.labels):
            labels = Labels(operands.pop("labels").arrays[0].with_axes(self.axes), self.parts)
        operands, flag = dict(self.rows_first(operands)), labels.flag(device)
        if self.axes[1:]:
            operands = {name: as_rows(device, v, len(self.axes)) for name, v in operands.items()}
        partition: Partition
        if self.request.sorts_slices or (
            labels.offsets is None
            and suits_tables(problem_of(work, operands), device.limits, self.parts, self.policy)
        ):
            partition = ByLabels(work, operands, labels)
        else:
            arranged = _moved if _suits_moving(work, operands, labels) else _sorted
            partition = arranged(work, operands, labels, flag)
        partition.flag = flag
        return partition
