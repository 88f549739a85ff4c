"""Binding a reduction: its fold and its delivery, which are the same on every route."""

from math import prod
from typing import Any

import numpy as np

from .._backends.device import BYTE, Device
from .._inputs.arguments import check_out, checked_axes, checked_fill_value, result_shape
from .._inputs.computed import Operand, Operands
from .._inputs.times import check_order
from .._inputs.views import flattened
from .._ops.operation import Call, Reduction
from .._ops.parts import ByGroup, ByMember, BySegment, Parts
from .._ops.slices import check_slices, check_sortable
from .._ops.windows import ByPlace
from .._planning.collections import sorting
from .._planning.cuts import Shape
from .._planning.plan import check_allocation
from .._planning.policy import TilePolicy
from .._planning.requests import Request
from .delivery import Bound, Delivery, MatrixDelivery, PartsDelivery, PlacesDelivery, check_room
from .folds.base import Fold
from .folds.batches import BatchFold
from .folds.groups import GroupsFold
from .folds.joint import JointFold
from .folds.matrices import MatrixFold
from .folds.segments import SegmentsFold
from .folds.sequences import SequencesFold
from .folds.sliced import AxesFold, StatesFold
from .folds.windows import WindowsFold
from .labels import Labels, labels_of

MOST_ROWS_ON_ANY_DEVICE = 1 << 27
FEW_LABELS = 1 << 16  # A state for each of so many takes little memory.
FEW_RESULTS = 1 << 12  # There is always room for so many.
Settings = tuple[Request, TilePolicy | None, Shape, Shape, bool]  # the fields of every fold


class TooManyGroupsError(ValueError, MemoryError):
    """It is a bad value, and the reason is memory."""


class Binder:
    """For Dask the device is None, and the views only stand in for the arrays."""

    def __init__(
        self, call: Call, views: Operands, request: Request, device: Device | None
    ) -> None:
        assert isinstance(call.operation, Reduction)
        self.call, self.operation, self.views = call, call.operation, views
        self.request, self.device, self.is_masked = request, device, call.gives_masked(views)
        self.policy = call.arguments["policy"]

    def bound(self) -> Bound:
        match parts := self.call.parts:
            case ByMember():
                bound = self._by_member(parts)
            case BySegment():
                bound = self._by_segment(parts)
            case ByGroup():
                bound = self._by_group(parts)
            case ByPlace():
                bound = self._by_place(parts)
            case _:
                bound = self._over_axes()
        if out := self.views.get("out"):
            check_out(out.shape, bound.delivery.result_shape)
        if not (isinstance(parts, ByGroup) or (out and parts)):
            self._check_room(bound.delivery)
        return bound

    def _check_room(self, delivery: Delivery) -> None:
        if self.device and prod(delivery.shape) * prod(delivery.request.each) > FEW_RESULTS:
            dtypes, home = dict(delivery.request.results).values(), self.views["x"].home
            check_room(self.device, delivery.result_shape, dtypes, on_host=home is None)

    def _over_axes(self) -> Bound:
        request, keepdims = self.request, self.call.arguments["keepdims"]
        operands, axis = self.operation.arranged(self.views, self.call.arguments["axis"], keepdims)
        axes = checked_axes(axis, len(shape := operands["x"].shape))
        depth, name = prod(shape[axis] for axis in axes), request.finish.lacks_identity
        settings = request, self.policy, shape, axes
        where = result_shape(shape, axes, keepdims), () if keepdims else axes, min(axes, default=0)
        if request.gives_states:
            as_bytes = Request(request.spec, (("states", BYTE),), each=(request.spec.state_bytes,))
            return Bound(StatesFold(*settings, False), Delivery(as_bytes, *where), operands)
        check_slices(request, depth, has_mask="mask" in operands)
        # Dask may not know yet that there are no values.
        finds_empty = self.is_masked or bool(name and not self.device and "mask" not in operands)
        if request.is_matrix:
            delivery = MatrixDelivery(request, *where, self.is_masked)
            return Bound(MatrixFold(*settings, finds_empty), delivery, operands)
        fold = (JointFold if request.is_joint else AxesFold)(*settings, finds_empty)
        return Bound(fold, Delivery(request, *where, self.is_masked), operands)

    def _settings(self, parts: Parts, shape: Shape, axes: Shape) -> Settings:
        lacks_identity = bool(self.request.finish.lacks_identity)
        finds_empty = self.is_masked or parts.fill_value is not None or lacks_identity
        return self.request, self.policy, shape, axes, finds_empty

    def _collected(self, parts: Parts, fold: Fold, operands: Operands) -> Bound:
        """A fill that no result could hold is refused now, and others once a part is empty."""
        request, fill, dropped = self.request, parts.fill_value, fold.axes[1:]
        where = result_shape(fold.result_shape, dropped, keepdims=False), dropped, fold.axes[0]
        delivery = PartsDelivery(request, *where, self.is_masked, fill, parts.noun)
        if fill is not None:
            is_number = np.ndim(fill) == 0 and np.asarray(fill).dtype.kind in "biufc"
            for (name, _), dtype in zip(request.results, delivery.dtypes, strict=True):
                if delivery.is_filled(name) and (request.finish.lacks_identity or not is_number):
                    checked_fill_value(fill, dtype)
        return Bound(fold, delivery, operands)

    def _by_member(self, parts: ByMember) -> Bound:
        settings = self._settings(parts, (len(parts.members),), (0,))
        fold = BatchFold(*settings, self.operation.original or self.operation, parts)
        return self._collected(parts, fold, self.views)

    def _rows(self, parts: Parts) -> tuple[Operands, Shape, Shape]:
        if not self.views["x"].shape:
            raise ValueError(f"x needs an axis to be reduced by {parts.noun}")
        operands, axis = self.operation.arranged(self.views, parts.axis, False)
        axes = checked_axes(axis, len(shape := operands["x"].shape))
        check_sortable(self.request, prod(shape[axis] for axis in axes))
        return operands, shape, axes

    def _by_segment(self, parts: BySegment) -> Bound:
        operands, shape, axes = self._rows(parts)
        offsets = parts.checked_offsets(operands["x"])
        if self.request.sorts_slices:
            return self._by_group(parts.as_groups(offsets, shape[axes[0]]))
        fold = SegmentsFold(*self._settings(parts, shape, axes), offsets.size - 1, offsets.owner)
        return self._collected(parts, fold, operands)

    def _by_group(self, parts: ByGroup) -> Bound:
        operands, shape, axes = self._rows(parts)
        labels, rows = labels_of(parts, operands["x"], self.device), MOST_ROWS_ON_ANY_DEVICE
        rows = sorting.most_rows(self.device.limits) if self.device else rows
        fold = GroupsFold(*self._settings(parts, shape, axes), labels.count, labels, rows)
        bound = self._collected(parts, fold, operands)
        self._check_group_count(labels.count, parts.num_groups, bound.delivery)
        return bound

    def _check_group_count(self, count: int, num_groups: Any, delivery: Delivery | None) -> None:
        try:
            if delivery:
                self._check_room(delivery)
            if self.device:
                check_allocation(self.device.limits, 8 * count, f"the offsets of {count} groups")
            if count > sorting.MAX_GROUPS:
                raise MemoryError(f"there may be {sorting.MAX_GROUPS} groups")
        except MemoryError as error:
            culprit = f"label {count - 1}" if num_groups is None else f"num_groups={count}"
            raise TooManyGroupsError(
                f"{culprit} is too large: {error}; a Grouping numbers only the keys that occur"
            ) from None

    def _sequence_labels(self, groups: Any, x: Operand, axis: int) -> Labels:
        labels = labels_of(ByGroup(groups, None, None, axis), x, self.device)
        if not labels.is_prepared and labels.count > max(FEW_LABELS, x.shape[axis]):
            given = labels.on_host().array  # Each label takes memory, so the unused ones go.
            dense = np.where(given < 0, -1, np.unique(given, return_inverse=True)[1])
            return self._sequence_labels(dense, x, axis)
        self._check_group_count(labels.count, None, None)
        return labels

    def _by_place(self, parts: ByPlace) -> Bound:
        operands, axis = self.operation.arranged(self.views, parts.axis, False)
        if axis is None or not operands["x"].shape:
            operands, axis = {name: flattened(view) for name, view in operands.items()}, axis or 0
        axes = checked_axes(axis, len(shape := operands["x"].shape))
        is_listed, labels = parts.has_listed_windows, None
        if is_listed and (length := shape[axes[0]]) > (most := sorting.MAX_SORTED_ROWS):
            raise ValueError(f"groups= and on= can take {most} places, not {length}")
        if parts.groups is not None:
            labels = self._sequence_labels(parts.groups, operands["x"], axes[0])

        def host_labels() -> np.ndarray | None:
            return labels.on_host().array if labels else None

        if times := parts.times(shape, axes[0]):
            check_order(times, host_labels())
        has_fp64 = not self.device or self.device.limits.has_fp64
        skips_rows = labels is not None and labels.skips_rows
        is_masked = self.is_masked and parts.fill_value is None
        flags = {"has_fp64": has_fp64, "skips_rows": skips_rows, "is_masked": is_masked}
        request, frames = parts.bind(self.request, operands, axes, **flags)
        settings = request, self.policy, shape, axes, is_masked, frames
        fold = SequencesFold(*settings, labels, times) if is_listed else WindowsFold(*settings)
        fold.halvings = parts.halvings(shape, axes[0], host_labels)
        delivery = PlacesDelivery(request, fold.result_shape, is_masked=is_masked)
        return Bound(fold, delivery, operands)
