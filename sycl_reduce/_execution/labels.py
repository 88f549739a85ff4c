"""The labels of rows as folds read them, whether the caller gave integers or a Grouping."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from .._backends.device import Array, Device
from .._inputs.arguments import small_on_host
from .._inputs.computed import Operand
from .._inputs.grouping import Grouping
from .._inputs.views import FORM, View, even_step, view_of
from .._ops.extremes import MAX, MINMAX
from .._ops.parts import ByGroup
from .._ops.types import types_of
from .._planning.collections import sorting
from .._planning.plan import Builder, Plan
from .cache import cached
from .partitions import ByAxes, ErrorFlag, probe
from .programs import Program
from .work import Work


def least_and_largest(device: Device | None, labels: View) -> list[int]:
    if not labels.size:
        return [0, -1]
    if device and labels.is_readable(device):
        return probe(device, MINMAX.bind, {"x": labels}, skipna=False)
    return [int(labels.to_numpy().min()), int(labels.to_numpy().max())]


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


class Labels:
    """Integers, of which nothing is known until a kernel has read them."""

    offsets: np.ndarray | None = None  # of the groups, if the rows are known to be in order
    is_empty: np.ndarray | None = None  # which groups have no row, if that is known
    is_prepared = False  # whether they serve many calls

    def __init__(self, array: Array, count: int, least: int = -1) -> None:
        """No label is below `least`. Only an array can be pickled, since a view has an address."""
        self.array, self.count, self._least = array, count, least

    @property
    def view(self) -> View:
        return view_of(self.array)

    @property
    def longest(self) -> int:
        """No group has more rows."""
        return self.view.size

    @property
    def skips_rows(self) -> bool:
        return self._least < 0

    def on_host(self) -> "Labels":
        return Labels(small_on_host(self.view.owner), self.count, self._least)

    def check(self, device: Device | None) -> None:
        if (largest := least_and_largest(device, self.view)[1]) >= self.count:
            raise ValueError(f"label {largest} is past num_groups={self.count}")

    def flag(self, device: Device) -> ErrorFlag | None:
        """Where kernels report a label that is too large, unless there can be none."""
        return ErrorFlag.new(device, lambda: self.check(device))

    def kept(self, device: Device, name: str, make: Callable[[], Any]) -> Any:
        """What `make` gives on the device, which a later call may find again by its name."""
        return make()

    def flat(self, device: Device) -> View:
        def make() -> View:
            view = self.view.within_reach(device)
            rank = len(view.shape)
            return view if rank == 1 else as_rows(device, view, rank).arrays[0].with_axes([0])

        return self.kept(device, "labels", make)

    def sorted(
        self, device: Device, flag: ErrorFlag | None = None, *, reverse: bool = False
    ) -> tuple[dict[str, View], Plan | None]:
        """The order of the rows and the offsets of the groups, and the plan that made them."""
        labels = self.flat(device)
        if reverse:
            (length,), (step,) = labels.shape, labels.strides
            labels = labels._replace(address=labels.address + (length - 1) * step, strides=(-step,))

        def add(builder: Builder) -> None:
            sorting.add_sort(builder, labels.stored, labels.size, self.count)

        views = {"labels": labels}
        sort = cached(("sort", device, labels[FORM], self.count), Program, device, None, add, views)
        order, offsets = map(view_of, flag.run(sort, views, {}) if flag else sort.run(views))
        return {"order": order, "offsets": offsets}, sort.plan


class GroupingLabels(Labels):
    """A Grouping has checked and counted its labels, and it keeps their tables on each device."""

    is_prepared = True

    def __init__(self, grouping: Grouping) -> None:
        super().__init__(grouping._labels.reshape(grouping._shape), len(grouping))
        self.grouping, self.offsets, self.is_empty = grouping, grouping._offsets, grouping._is_empty

    @property
    def longest(self) -> int:
        return self.grouping._largest

    @property
    def skips_rows(self) -> bool:
        return bool(self.grouping.sizes.sum() < self.array.size)

    def on_host(self) -> Labels:
        return self

    def flag(self, device: Device) -> None:
        return None

    def kept(self, device: Device, name: str, make: Callable[[], Any]) -> Any:
        if (device, name) not in (tables := self.grouping._on_devices):
            made = make()
            device.wait()  # Any stream may use it from now on.
            tables[device, name] = made
        return tables[device, name]


def labels_of(parts: ByGroup, x: Operand, device: Device | None) -> Labels:
    given, count = parts.checked_labels(x)
    if isinstance(given, Grouping):
        return GroupingLabels(given)
    if count is None:
        least, largest = least_and_largest(device, given)
        return Labels(given, max(0, largest + 1), least)
    if not device and given.owner is not None:
        Labels(given, count).check(None)  # A device checks them as it uses them.
    return Labels(given, count)
