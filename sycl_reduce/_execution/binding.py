"""Binding a call: its arguments are checked here, before anything runs, on every route."""

import operator
import warnings
from collections.abc import Iterable
from importlib import import_module
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backends.device import Device
from .._inputs.arguments import (
    checked_axes,
    checked_fill_value,
    checked_flag,
    checked_initial,
    checked_offsets,
    refuse_empty,
    result_shape,
    small_on_host,
)
from .._inputs.computed import Operands
from .._inputs.containers import checked_labels
from .._inputs.grouping import Grouping
from .._inputs.times import check_order, times_of
from .._inputs.views import View, flattened, view_of
from .._ops import windows
from .._ops.operation import Call, Reduction
from .._ops.parts import NOUNS, ByGroup, ByMember, BySegment, ByWindow
from .._ops.types import EXACT_FLOATS, I64
from .._planning.collections import sorting
from .._planning.cuts import Shape
from .._planning.order.slice_sorts import MAX_SORTED_VALUES
from .._planning.order_statistics import Histogram, Ranks, Top
from .._planning.plan import check_allocation
from .._planning.policy import TilePolicy
from .._planning.requests import Request
from .delivery import Delivery, is_filled
from .folds.base import Fold
from .folds.batches import BatchFold
from .folds.groups import (
    GroupsFold,
    check_label_shape,
    check_labels,
    has_negative_label,
    largest_label,
)
from .folds.joint import JointFold
from .folds.segments import SegmentsFold
from .folds.sequences import SequencesFold
from .folds.sliced import AxesFold
from .folds.windows import WindowsFold
from .operands import beside
from .programs import KernelArguments, number_words
from .work import types_of

LABELS_ADVICE = "; a Grouping takes keys of any kind or size, from any device"
MOST_ROWS_ON_ANY_DEVICE = 1 << 27
ALWAYS_ON_HOST_BYTES = 1 << 30
FLAGS = {"keepdims", "skipna", "exact", "bias", "fisher", "returned"}
FEW_LABELS = 1 << 16  # A state for each of so many takes little memory.
FEW_RESULTS = 1 << 12  # There is always room for so many.


class Bound(NamedTuple):
    fold: Fold
    delivery: Delivery
    operands: Operands  # all of the fold's shape


class TooManyGroupsError(ValueError, MemoryError):
    """It is a bad value, and the reason is memory."""


def _host_bytes() -> int:
    """A trial allocation would not tell, since a system may promise more memory than it has."""
    psutil = import_module("psutil")
    return psutil.virtual_memory().total + psutil.swap_memory().total


def check_room(device: Device, shape: Shape, dtypes: Iterable[np.dtype], *, on_host: bool) -> None:
    """Host data goes to a GPU in pieces, and its results stay behind."""
    for dtype in dtypes:
        nbytes, purpose = prod(shape) * dtype.itemsize, f"a result of shape {shape}"
        if device.limits.is_cpu or not on_host:
            check_allocation(device.limits, nbytes, purpose)
        elif nbytes > ALWAYS_ON_HOST_BYTES and nbytes > _host_bytes():
            raise MemoryError(f"the host has no room for {purpose}: it needs {nbytes:,} bytes")


def check_policy(policy: Any) -> None:
    if policy is not None and not isinstance(policy, TilePolicy):
        raise TypeError(f"policy must be a TilePolicy, not {policy!r}")


def _shape_of(labels: View | Grouping) -> Shape:
    return labels._shape if isinstance(labels, Grouping) else labels.shape


def _dense(labels: View) -> np.ndarray:
    """The same groups with no unused label between them, since each label takes memory."""
    given = small_on_host(labels.owner)
    return np.where(given < 0, -1, np.unique(given, return_inverse=True)[1])


def _is_masked(call: Call, views: Operands) -> bool:
    assert isinstance(call.operation, Reduction)
    return call.operation.gives_masked and views["x"].home is None


def _check_options(call: Call, request: Request, views: Operands) -> None:
    """Parts have their own axis, and drop none."""
    noun, statistic = NOUNS[type(call.parts)], request.statistic
    is_joint = isinstance(statistic, Histogram) and statistic.digitizers
    if is_joint or isinstance(statistic, Ranks):
        name = "a joint histogram" if is_joint else "rank"
        raise TypeError(f"{name} cannot be the op of a reduction by {noun}")
    if call.arguments["axis"] is not None and not isinstance(request.statistic, Top):
        raise TypeError(f"the op's own axis= does not apply to a reduction by {noun}")
    if call.arguments["keepdims"] and isinstance(call.parts, ByMember):
        raise TypeError(f"keepdims= does not apply to a reduction by {noun}")
    if "out" in views and not isinstance(call.parts, ByWindow):
        raise TypeError(f"out= is not supported in a reduction by {noun}")


def _check_sortable(request: Request, depth: int) -> None:
    if request.sorts_slices and depth > MAX_SORTED_VALUES:
        raise ValueError(f"a rank or a mode can take {MAX_SORTED_VALUES} values, not {depth}")


def request_of(call: Call, views: Operands, options: dict[str, Any], *, has_fp64: bool) -> Request:
    """What the call computes, whatever its shape. `options` are those of `options_of`."""
    assert isinstance(call.operation, Reduction)
    check_policy(options["policy"])
    for name in FLAGS & options.keys():
        checked_flag(options[name], name)
    chosen = {n: v for n, v in options.items() if n not in ("axis", "keepdims", "device", "policy")}
    types = types_of(views, has_fp64=has_fp64, may_be_empty=bool(call.parts) or "mask" in views)
    request = call.operation.bind(types, **chosen)
    if call.parts:
        _check_options(call, request, views)
    if isinstance(call.parts, ByWindow):
        request = windows.moving_request(request, has_fp64=has_fp64)
    if isinstance(call.parts, ByWindow) or _is_masked(call, views):
        # A slice with no value is no error then.
        return request._replace(lacks_identity=None, marks_missing="", refuses_zero=None)
    return request


def kernel_arguments(call: Call, request: Request) -> KernelArguments:
    """It also gives the warning that every call owes, and runs the call's precheck."""
    if precheck := call.arguments.get("precheck"):
        precheck.run()
    if request.discards_imaginary:
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=5)
    if request.initial is None or request.number is not None:
        return {}
    initial = checked_initial(call.arguments["initial"], request.initial)
    return number_words(initial, request.spec.number_type)


class Binder:
    """For Dask the device is None, and the views only stand in for the arrays."""

    def __init__(
        self,
        call: Call,
        views: Operands,
        request: Request,
        arguments: KernelArguments,
        device: Device | None,
    ) -> None:
        assert isinstance(call.operation, Reduction)
        self.call, self.operation, self.views = call, call.operation, views
        self.request, self.device, self.is_masked = request, device, _is_masked(call, views)
        self.policy, self.arguments = call.arguments["policy"], arguments

    def bound(self) -> Bound:
        match parts := self.call.parts:
            case None:
                bound = self._over_axes()
            case ByMember():
                bound = self._by_member(parts)
            case BySegment():
                bound = self._by_segment(parts)
            case ByGroup():
                bound = self._by_group(parts)
            case ByWindow():
                bound = self._by_window(parts)
        if (out := self.views.get("out")) and out.shape != (shape := bound.delivery.result_shape):
            raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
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
        depth, name = prod(shape[axis] for axis in axes), request.lacks_identity
        if isinstance(top := request.statistic, Top) and top.k > depth:
            raise ValueError(f"k={top.k} is past the axis, which has {depth} values")
        if name and "mask" in operands and not request.marks_empty:
            raise ValueError(
                f"reduction operation '{name}' does not have an identity, "
                "so to use a where mask one has to specify 'initial'"
            )
        if name and not depth:
            raise refuse_empty(name)
        # Dask may not know yet that there are no values.
        finds_empty = self.is_masked or bool(name and not self.device and "mask" not in operands)
        delivered = result_shape(shape, axes, keepdims), () if keepdims else axes
        delivery = Delivery(request, *delivered, min(axes, default=0), is_masked=self.is_masked)
        is_joint = isinstance(request.statistic, Histogram) and request.statistic.digitizers
        _check_sortable(request, depth)
        return Bound(
            (JointFold if is_joint else AxesFold)(
                request, self.policy, self.arguments, shape, axes, finds_empty
            ),
            delivery,
            operands,
        )

    def _fields(self, shape: Shape, axes: Shape, fill_value: Any) -> dict[str, Any]:
        """Those that the folds of all collections have."""
        finds_empty = self.is_masked or fill_value is not None or bool(self.request.lacks_identity)
        settings = {"request": self.request, "policy": self.policy, "arguments": self.arguments}
        return settings | {"shape": shape, "axes": axes, "finds_empty": finds_empty}

    def _collected(self, fold: Fold, operands: Operands, fill_value: Any) -> Bound:
        """A fill that no result could hold is refused now, and others once a part is empty."""
        request, noun = self.request, NOUNS[type(self.call.parts)]
        dropped = fold.axes[1:]
        where = result_shape(fold.result_shape, dropped, keepdims=False), dropped, fold.axes[0]
        delivery = Delivery(request, *where, noun, fill_value, self.is_masked)
        if fill_value is not None:
            is_number = np.ndim(fill_value) == 0 and np.asarray(fill_value).dtype.kind in "biufc"
            for (name, _), dtype in zip(request.results, delivery.dtypes, strict=True):
                if is_filled(request, name) and (request.lacks_identity or not is_number):
                    checked_fill_value(fill_value, dtype)
        return Bound(fold, delivery, operands)

    def _by_member(self, parts: ByMember) -> Bound:
        fields = self._fields((len(parts.members),), (0,), parts.fill_value)
        operation = self.operation.original or self.operation
        fold = BatchFold(**fields, operation=operation, batch=parts)
        return self._collected(fold, self.views, parts.fill_value)

    def _rows(self, parts: BySegment | ByGroup) -> tuple[Operands, dict[str, Any]]:
        if not self.views["x"].shape:
            raise ValueError(f"x needs an axis to be reduced by {NOUNS[type(parts)]}")
        operands, axis = self.operation.arranged(self.views, parts.axis, False)
        axes = checked_axes(axis, len(shape := operands["x"].shape))
        _check_sortable(self.request, prod(shape[axis] for axis in axes))
        return operands, self._fields(shape, axes, parts.fill_value)

    def _keys(self, keys: Any, name: str, advice: str = "", rank: int = 1) -> View:
        """The offsets or the labels, beside x."""
        view = view_of(keys)
        if view.dtype.kind not in "iu" and view.size:
            raise TypeError(f"{name} must be integers, not {view.dtype}{advice}")
        if len(view.shape) != 1 and rank == 1:
            hint = ", unless axis= names as many, as in axis=(0, 1)" if name == "labels" else ""
            raise ValueError(f"{name} must have one axis, not shape {view.shape}{hint}")
        if not view.size:
            view = view_of(np.empty(view.shape, I64))
        elif not view.dtype.isnative:
            view = view_of(view.to_numpy().astype(view.dtype.newbyteorder()))
        return beside(self.views["x"], view, f"the {name}", advice).arrays[0]

    def _by_segment(self, parts: BySegment) -> Bound:
        operands, fields = self._rows(parts)
        offsets = self._keys(parts.offsets, "offsets")
        if not offsets.size:
            raise ValueError("offsets needs at least one entry: one more than there are segments")
        if self.request.sorts_slices:
            ends = checked_offsets(
                small_on_host(offsets.owner), rows := fields["shape"][fields["axes"][0]]
            )
            labels = np.repeat([-1, *range(len(ends) - 1), -1], np.diff([0, *ends, rows]))
            return self._by_group(ByGroup(labels, len(ends) - 1, parts.fill_value, parts.axis))
        fold = SegmentsFold(**fields, parts=offsets.size - 1, offsets=offsets.owner)
        return self._collected(fold, operands, parts.fill_value)

    def _labels(self, parts: ByGroup) -> tuple[View | Grouping, int]:
        """And the number of groups."""
        count = None if parts.num_groups is None else operator.index(parts.num_groups)
        if count is not None and count < 0:
            raise ValueError(f"the number of groups must not be negative, as {count} is")
        if isinstance(given := parts.labels, Grouping):
            if count in (None, len(given)):
                return given, len(given)
            if count is not None and count < len(given):
                raise ValueError(f"num_groups={count}, but the Grouping has {len(given)} groups")
            given = given.labels
        given = given if isinstance(given, View) else checked_labels(given)
        labels = self._keys(given, "labels", LABELS_ADVICE, np.size(parts.axis))
        if count is None:
            return labels, max(0, largest_label(self.device, labels) + 1)
        if not self.device and labels.owner is not None:
            check_labels(None, labels, count)  # A device checks them as it uses them.
        return labels, count

    def _by_group(self, parts: ByGroup) -> Bound:
        (operands, fields), (labels, count) = self._rows(parts), self._labels(parts)
        most_rows = (
            sorting.most_rows(self.device.limits) if self.device else MOST_ROWS_ON_ANY_DEVICE
        )
        given = np.atleast_1d(parts.axis) % len(fields["shape"])
        check_label_shape(_shape_of(labels), fields["shape"], tuple(given.tolist()))
        if tuple(given) != fields["axes"]:
            labels = view_of(labels.labels) if isinstance(labels, Grouping) else labels
            labels = labels.with_axes(given.argsort().tolist())
        fold = GroupsFold(**fields, parts=count, labels=labels, most_rows=most_rows)
        bound = self._collected(fold, operands, parts.fill_value)
        self._check_group_count(parts, count, bound.delivery)
        return bound

    def _check_group_count(self, parts: ByGroup, count: int, delivery: Delivery | None) -> None:
        try:
            if delivery:
                self._check_room(delivery)
            if self.device:
                check_allocation(self.device.limits, 8 * count, f"the offsets of {count} groups")
            if count > sorting.MAX_GROUPS:
                raise MemoryError(f"there may be {sorting.MAX_GROUPS} groups")
        except MemoryError as error:
            culprit = f"label {count - 1}" if parts.num_groups is None else f"num_groups={count}"
            raise TooManyGroupsError(
                f"{culprit} is too large: {error}; a Grouping numbers only the keys that occur"
            ) from None

    def _sequences(self, parts: ByWindow, shape: Shape, axis: int) -> tuple[dict[str, Any], bool]:
        """The fields of a fold within groups or by times, and whether a row is in no group."""
        fields: dict[str, Any] = {}
        has_strays, labels = False, None
        if shape[axis] > sorting.MAX_SORTED_ROWS:
            raise ValueError(
                f"groups= and on= can take {sorting.MAX_SORTED_ROWS} places, not {shape[axis]}"
            )
        if parts.groups is not None:
            found, count = self._labels(by_group := ByGroup(parts.groups, None, None, axis))
            check_label_shape(_shape_of(found), shape, (axis,))
            if isinstance(found, View) and count > max(FEW_LABELS, shape[axis]):
                found, count = self._labels(by_group._replace(labels=_dense(found)))
            self._check_group_count(by_group, count, None)
            if isinstance(found, Grouping):
                labels, has_strays = found._labels, found.sizes.sum() < shape[axis]
            else:
                labels, has_strays = found.owner, has_negative_label(self.device, found)
            fields |= {"labels": found if isinstance(found, Grouping) else labels, "groups": count}
        if parts.on is not None:
            fields["times"] = times = times_of(parts.on, parts.window)
            if len(times.keys) != shape[axis]:
                raise ValueError(
                    f"on has {len(times.keys)} times for x's {shape[axis]} places along axis {axis}"
                )
            check_order(times, None if labels is None else small_on_host(labels))
        return fields, bool(has_strays)

    def _by_window(self, parts: ByWindow) -> Bound:
        """With no axis the operands are flattened. If that needs a copy, only the delivery is."""
        operands, axis = self.operation.arranged(self.views, parts.axis, False)
        if axis is None or not operands["x"].shape:
            flat = {name: flattened(view) for name, view in operands.items()}
            operands, axis = (flat, axis or 0) if all(flat.values()) else (operands, -1)
        axes = checked_axes(axis, len(shape := operands["x"].shape))
        has_fp64 = self.device.limits.has_fp64 if self.device else True
        lengths = tuple(shape[axis] for axis in axes)
        sizes = (0,) if parts.on is not None else (parts.window,)
        if isinstance(axis, tuple):
            by_axis = sorted(zip((given % len(shape) for given in axis), parts.window, strict=True))
            sizes = tuple(size for _, size in by_axis)
        has_integers = any(dtype.kind in "biu" for _, dtype in self.request.results)
        counts_all = not (operands.keys() - {"x"} or self.request.skip_nan)
        is_never_short = parts.boundary or (parts.min_count == 1 and not parts.with_initial)
        if counts_all and is_never_short and (has_integers or operands["x"].dtype.kind in "biu"):
            # Integer results need no room for NaN, which would round them.
            parts = parts._replace(min_count=0)
        is_plain = parts.groups is None and parts.on is None
        fields, has_strays = ({}, False) if is_plain else self._sequences(parts, shape, axes[0])
        request, frames = windows.framed(
            self.request, parts, sizes, lengths, has_fp64=has_fp64, has_strays=has_strays
        )
        if request.spec.needs_index and frames[0].as_floats == 4 and prod(lengths) > EXACT_FLOATS:
            raise ValueError(
                f"without float64, an index past {EXACT_FLOATS} cannot go beside the NaN of a "
                "short window: pass a fill_value, such as -1"
            )
        is_masked = self.is_masked and parts.fill_value is None
        settings = request, self.policy, self.arguments, shape, axes, is_masked, frames
        fold = WindowsFold(*settings) if is_plain else SequencesFold(*settings, **fields)
        delivered = (prod(shape) + parts.with_initial,) if parts.axis is None else fold.result_shape
        return Bound(
            fold, Delivery(request, delivered, noun="window", is_masked=is_masked), operands
        )
