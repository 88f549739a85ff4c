"""Putting the rows of operands in the order of their groups, by a copy. It is for the CPU."""

from math import prod

import numpy as np

from .._backends.device import Device
from .._inputs.computed import Operands
from .._inputs.views import FORM, View, view_of
from .._planning.collections import moves
from .._planning.plan import Add, Allocation, Plan
from .._planning.problem import c_strides
from .cache import cached
from .labels import Labels
from .partitions import ErrorFlag
from .programs import Program


class RowMover:
    def __init__(self, device: Device, labels: Labels, flag: ErrorFlag | None) -> None:
        self.device, self.flag, self.groups = device, flag, labels.count
        self.labels = labels.flat(device)
        self.plan: Plan | None = None  # of all that it has run
        self.places, self.offsets, falls = labels.kept(device, "places", self._counted)
        self.is_in_order = not device.to_host(falls.owner).any()

    def _run(self, add: Add, views: Operands) -> list[View]:
        key: tuple = "move", self.device, self.groups, *(view[FORM] for view in views.values())
        program = cached(key, Program, self.device, None, add, views)
        self.plan = program.plan._after(self.plan) if self.plan else program.plan
        return list(
            map(view_of, self.flag.run(program, views, {}) if self.flag else program.run(views))
        )

    def _counted(self) -> list[View]:
        given = self.labels.stored, self.labels.size, self.groups
        return self._run(lambda builder: moves.add_counts(builder, *given), {"labels": self.labels})

    def _move(self, values: View, moved: View) -> None:
        given = self.labels.stored, values.stored, self.labels.size, self.groups
        views = {"labels": self.labels, "values": values, "places": self.places, "moved": moved}
        self._run(lambda builder: moves.add_move(builder, *given), views)

    def moved(self, view: View) -> View:
        """Each column of the copy is contiguous. What was broadcast stays so."""
        (rows, *shape), (row_stride, *strides), size = view.shape, view.strides, view.dtype.itemsize
        if self.is_in_order or not row_stride:
            return view
        columns = tuple(
            extent if stride else 1 for extent, stride in zip(shape, strides, strict=True)
        )
        raw = np.dtype(f"u{size}" if size <= 8 else "c16")
        copy = view_of(self.device.empty((prod(columns) * rows,), raw, view.owner)[0])
        for number, place in enumerate(np.ndindex(columns)):
            start = view.address + sum(map(int.__mul__, place, strides))
            values = view._replace(address=start, shape=(rows,), strides=(row_stride,))
            self._move(values, copy._replace(address=copy.address + number * rows * size))
        assert self.plan is not None
        self.plan = self.plan._with(Allocation(copy.size * size, (("moved", 0),)))
        steps = c_strides(columns, tuple(range(len(columns))))
        across = (
            step * rows * size * (extent > 1) for step, extent in zip(steps, columns, strict=True)
        )
        return copy._replace(dtype=view.dtype, shape=view.shape, strides=(size, *across))
