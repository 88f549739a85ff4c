"""What the calls share that give a result for each segment or group of an array's rows."""

from collections.abc import Callable, Iterable, Iterator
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
from .._planning import sorting, spans
from .._planning.crews import Slots
from .._planning.plan import Builder, Plan
from .._planning.problem import Problem, by_rows
from .._planning.rounds import Extent
from . import rankings
from .cache import cached
from .collections import CollectionJob, Division, Verdict
from .fetching import fetched, piece_bytes, staging
from .operands import beside
from .pieces import Gathered, leading
from .work import Outcome, Slot, Work, emptiness, forms_of, probe, stored_of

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

    def lengths() -> list[int]:
        ends = {"x": offsets.window([slice(1, None)]), "y": offsets.window([slice(-1)])}
        return probe(device, MINMAX.bind, ends, skipna=False) if segments.size else [1, 0]

    def is_empty() -> np.ndarray:
        if mask := operands.get("mask"):
            return by_offsets(emptiness(device), {"x": mask}, tables, longest).is_false()
        return np.array(False) if lengths()[0] else np.diff(device.to_host(offsets.owner)) == 0

    def add(builder: Builder, into: Slot = IN_RESULTS) -> None:
        spans.add_segments(builder, problem, segments, into)

    facts, shape = (forms_of(operands), segments), (segments.size, *operands["x"].shape[1:])
    division = Division(work, facts, add, shape, {**operands, **tables}, is_empty, verdict, earlier)
    if not work.request.statistic:
        return division
    own_facts, own_add, lists = rankings.of_segments(work, problem, segments, offsets, lengths())
    return division._replace(
        facts=(facts, own_facts), add=own_add, views={**division.views, **lists}
    )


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

    def _ranked_in_pieces(
        self,
        operands: Operands,
        count: int,
        divide: Callable[[Operands, range], Division],
        *,
        asks_empty: bool,
    ) -> Outcome:
        """An order statistic. `divide` takes a piece and its rows, and gives all the parts."""
        work, (rows, *row) = self.work, operands["x"].shape
        pieces = rankings.RankedPieces(
            work._replace(axes=(0,)), operands, count, sorting.most_rows(self.device.limits)
        )
        gathered = Gathered(work, (count, *row))
        for block, windows in pieces.blocks() if count * prod(row) else ():
            shape = count, *operands["x"].window(block).shape[1:]
            is_empty = np.full(shape, asks_empty)

            def divisions(
                windows: list = windows, is_empty: np.ndarray = is_empty
            ) -> Iterator[tuple]:
                for window, piece in pieces.stream(windows):
                    division = divide(piece, own := range(rows)[window[0]])
                    if is_empty.any():
                        is_empty &= leading(division.is_empty(), is_empty.ndim)
                    yield division, piece, own.start

            def readings(divisions: Any = divisions) -> Iterator[rankings.Reading]:
                for division, piece, first_row in divisions():
                    if division.verdict:
                        division.verdict.check()
                    tables = {
                        n: view for n, view in division.views.items() if n in ("order", "offsets")
                    }
                    yield rankings.piece_of_segments(
                        work, problem_of(work, piece), piece, tables, first_row
                    )

            if len(windows) == 1:
                (results,) = [own.run({}, asks_empty=False).results for own, _, _ in divisions()]
            else:
                results = rankings.InRounds(work, Extent(Slots(prod(shape)), rows), shape).run(
                    readings
                )
            gathered.put(block, Outcome(results, is_empty))
        return gathered.outcome

    def _fetched(self, operands: Operands, pieces: Iterable[range]) -> Iterator[Operands]:
        return fetched(self.device, map(partial(some_rows, operands), pieces))
