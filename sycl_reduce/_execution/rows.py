"""What the calls share that give a result for each segment or group of an array's rows."""

from collections.abc import Iterable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from .._backends.device import Device
from .._inputs.arguments import checked_axes
from .._inputs.computed import Operands
from .._inputs.views import View, view_of
from .._ops.extremes import MINMAX
from .._ops.operation import Parts
from .._ops.types import I64
from .._pack import store
from .._planning import spans
from .._planning.plan import Builder, Plan
from .._planning.problem import Problem, by_rows
from .cache import cached
from .collections import CollectionJob, Division, Verdict, stored_of
from .fetching import fetched, piece_bytes, staging
from .operands import beside
from .work import Slot, Work, emptiness, forms_of, probe

ROW_PRIMITIVES = "rows-i8"
IN_RESULTS = Slot(0)


def range_of(device: Device, view: View) -> list[int]:
    return probe(device, MINMAX.bind, {"x": view}, skipna=False)


def some_rows(operands: Operands, rows: range) -> dict[str, Any]:
    rank = len(operands["x"].shape)
    window = slice(rows.start, rows.stop), *[slice(None)] * (rank - 1)
    return {name: view.window(window) for name, view in operands.items()}


def problem_of(work: Work, operands: Operands) -> Problem:
    shape = operands["x"].shape
    return cached(
        (work, forms_of(operands)), lambda: by_rows(work.request, shape, stored_of(operands))
    )


def by_offsets(
    work: Work,
    operands: Operands,
    tables: dict[str, View],
    longest: int,
    verdict: Verdict | None = None,
    earlier: Plan | None = None,
) -> Division:
    """`tables` has the offsets, and the order of the rows unless that is their own."""
    device, offsets, problem = work.device, tables["offsets"], problem_of(work, operands)
    segments = spans.Segments(offsets.size - 1, longest, "order" in tables)

    def is_empty() -> np.ndarray:
        if mask := operands.get("mask"):
            return by_offsets(emptiness(device), {"x": mask}, tables, longest).is_false()
        shortest = {"x": offsets.window([slice(1, None)]), "y": offsets.window([slice(-1)])}
        has_none = segments.count and not probe(device, MINMAX.bind, shortest, skipna=False)[0]
        return np.diff(device.to_host(offsets.owner)) == 0 if has_none else np.array(False)

    def add(builder: Builder, into: Slot = IN_RESULTS) -> None:
        spans.add_segments(builder, problem, store.catalog()[ROW_PRIMITIVES], segments, into)

    facts, shape = (forms_of(operands), segments), (segments.count, *operands["x"].shape[1:])
    return Division(work, facts, add, shape, {**operands, **tables}, is_empty, verdict, earlier)


class RowsJob(CollectionJob):
    keys_name: str
    advice = ""  # for keys that cannot be used

    def _operands(self, parts: Parts, views: Operands) -> dict[str, Any]:
        """With the rows along their first axis."""
        if not views["x"].shape:
            raise ValueError(f"x needs an axis to be reduced by {self.noun}")
        operands, axis = self.operation.arranged(views, parts.axis, False)
        (first,) = checked_axes(axis, rank := len(operands["x"].shape))
        order = [first, *(number for number in range(rank) if number != first)]
        return {n: view.with_axes(order) for n, view in operands.items()} if first else operands

    def _keys(self, keys: Any, views: Operands) -> View:
        """The offsets or labels."""
        name, view = self.keys_name, view_of(keys)
        if view.dtype.kind not in "iu" and view.size:
            raise TypeError(f"{name} must be integers, not {view.dtype}{self.advice}")
        if len(view.shape) != 1:
            raise ValueError(f"{name} must have one axis, not shape {view.shape}{self.advice}")
        (view,) = beside(views["x"], view, f"the {name}", self.advice).arrays
        return view if view.size else view.within_reach(self.device, I64)

    def _rows_in_a_piece(self, operands: Operands) -> int | None:
        """None if the device reads them all where they are."""
        if not (copied_bytes := staging(self.device, operands)):
            return None
        row_bytes = copied_bytes * max(1, prod(operands["x"].shape[1:]))
        return max(1, piece_bytes(self.device, operands) // row_bytes)

    def _fetched(self, operands: Operands, pieces: Iterable[range]) -> Iterator[Operands]:
        return fetched(self.device, map(partial(some_rows, operands), pieces))
