"""The ways in which a call divides its input, to give a result for each part."""

import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._backends.select import is_plain_array
from .._inputs.arguments import checked_offsets, small_on_host
from .._inputs.computed import Operand, on_device_of
from .._inputs.containers import checked_labels
from .._inputs.grouping import Grouping
from .._inputs.tensor_refs import TensorRefArray
from .._inputs.views import View, view_of
from .._planning.cuts import Shape
from .._planning.order_statistics import Ranks, Top
from .._planning.requests import Request
from .types import I64

LABELS_ADVICE = "; a Grouping takes keys of any kind or size, from any device"


def _integers(given: Any, x: Operand, name: str, advice: str = "", rank: int = 1) -> View:
    """The offsets or the labels, on x's device."""
    view = view_of(given)
    if view.dtype.kind not in "iu" and view.size:
        raise TypeError(f"{name} must be integers, not {view.dtype}{advice}")
    if len(view.shape) != 1 and rank == 1:
        hint = ", unless axis= names as many, as in axis=(0, 1)" if name == "labels" else ""
        raise ValueError(f"{name} must have one axis, not shape {view.shape}{hint}")
    if not view.size:
        view = view_of(np.empty(view.shape, I64))
    elif not view.dtype.isnative:
        view = view_of(view.to_numpy().astype(view.dtype.newbyteorder()))
    return on_device_of(x, view, f"the {name}", advice).arrays[0]


def _check_label_shape(labels: Shape, shape: Shape, axes: Shape) -> None:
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


class Parts:
    noun: ClassVar[str]  # for one of them, in messages
    axis: Any
    fill_value: Any
    takes_out, takes_keepdims, takes_ranks = False, True, False

    def request(self, request: Request, arguments: Mapping[str, Any], *, has_fp64: bool) -> Request:
        """What each part gives, for an op with those arguments. Parts have an axis of their own."""
        where = f"a reduction by {self.noun}"
        if request.is_matrix:
            raise TypeError(f"a matrix cannot be the op of {where}")
        if request.is_joint or (isinstance(request.statistic, Ranks) and not self.takes_ranks):
            name = "a joint histogram" if request.is_joint else "rank"
            raise TypeError(f"{name} cannot be the op of {where}")
        if arguments["axis"] is not None and not isinstance(request.statistic, Top):
            raise TypeError(f"the op's own axis= does not apply to {where}")
        if arguments["keepdims"] and not self.takes_keepdims:
            raise TypeError(f"keepdims= does not apply to {where}")
        if arguments.get("out") is not None and not self.takes_out:
            raise TypeError(f"out= is not supported in {where}")
        return request

    @property
    def key(self) -> Hashable:
        """It is equal for parts that bind alike, and None if binding must look at an array."""
        return None

    def tables(self) -> dict[str, View]:
        """Those of its arrays that kernels can read as they are. Their forms go with its key."""
        return {}

    @property
    def divider(self) -> Any:
        """The array that says where the parts lie, if there is one."""
        return None


@dataclass(eq=False)
class ByMember(Parts):
    members: TensorRefArray
    fill_value: Any
    others: Mapping[str, TensorRefArray]  # the operands besides x
    noun, axis, takes_keepdims = "member", None, False


@dataclass(eq=False)
class BySegment(Parts):
    offsets: Any
    fill_value: Any
    axis: int
    noun = "segment"

    @property
    def divider(self) -> Any:
        return self.offsets

    @property
    def _is_table(self) -> bool:
        kind: type = type(self.offsets)
        return is_plain_array(kind) and self.offsets.dtype == I64

    @property
    def key(self) -> Hashable:
        return self.axis if self._is_table and self.fill_value is None else None

    def tables(self) -> dict[str, View]:
        return {"offsets": view_of(self.offsets)} if self._is_table else {}

    def checked_offsets(self, x: Operand) -> View:
        if not (offsets := _integers(self.offsets, x, "offsets")).size:
            raise ValueError("offsets needs at least one entry: one more than there are segments")
        return offsets

    def as_groups(self, offsets: View, rows: int) -> "ByGroup":
        ends = checked_offsets(small_on_host(offsets.owner), rows)
        labels = np.repeat([-1, *range(len(ends) - 1), -1], np.diff([0, *ends, rows]))
        return ByGroup(labels, len(ends) - 1, self.fill_value, self.axis)


@dataclass(eq=False)
class ByGroup(Parts):
    labels: Any  # or a Grouping
    num_groups: int | None
    fill_value: Any
    axis: int | tuple[int, ...]
    noun = "group"

    @property
    def divider(self) -> Any:
        return self.labels

    def checked_labels(self, x: Operand) -> tuple[View | Grouping, int | None]:
        """The labels, with their axes in the order of x's, and any number of groups."""
        count = None if self.num_groups is None else operator.index(self.num_groups)
        if count is not None and count < 0:
            raise ValueError(f"the number of groups must not be negative, as {count} is")
        given, numbers = self.labels, self.axis if isinstance(self.axis, tuple) else [self.axis]
        axes = tuple(axis % len(x.shape) for axis in numbers)
        is_ordered = axes == tuple(sorted(axes))
        if isinstance(given, Grouping):
            if count is not None and count < len(given):
                raise ValueError(f"num_groups={count}, but the Grouping has {len(given)} groups")
            if is_ordered and count in (None, len(given)):
                _check_label_shape(given._shape, x.shape, axes)
                return given, count
            given, count = given.labels, len(given) if count is None else count
        given = given if isinstance(given, View) else checked_labels(given)
        view = _integers(given, x, "labels", LABELS_ADVICE, len(axes))
        _check_label_shape(view.shape, x.shape, axes)
        return view if is_ordered else view.with_axes(np.argsort(axes).tolist()), count
