"""Order statistics of segments, and of data that comes in pieces."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backends.device import BYTE, Array
from .._errors import refuse_changed_data
from .._inputs.arguments import checked_offsets, result_shape
from .._inputs.computed import Operands
from .._inputs.views import View, view_of
from .._kernels.abi import Span, Spans
from .._planning import selections
from .._planning.crews import Slices, Slots
from .._planning.plan import ONE_BY_ONE, Builder
from .._planning.problem import Problem, c_strides, power_of_two_above, simplify
from .._planning.rounds import CHANGED, Extent, Rounds, rounds_of
from .._planning.spans import Segments, walked_segments
from . import span_tables
from .cache import cached
from .fetching import Window, cuts_of, fetched, piece_bytes, staging
from .pieces import Gathered
from .programs import Program, planned, tickets
from .work import Outcome, Shape, Work, forms_of, stored_of

SPAN_ROWS = 1 << 16
SPARE_ROOM = 8  # a segment may be so many times the mean and still be held in local memory
WHOLE_SLICES = 8  # a piece may be so many times the usual size, if it then has whole slices
MAX_REREADS = 8  # of a chunk; rounds would read it as often
MAX_SLOTS = 1 << 20


class Reading(NamedTuple):
    """How a round reads one piece."""

    facts: Hashable
    slices: Slices
    views: Operands
    first_index: int = 0


def _listed(
    work: Work, problem: Problem, segments: Segments, ends: np.ndarray, chosen: np.ndarray
) -> tuple[Slices, dict[str, View]]:
    """The chosen segments' spans. The slices of the n-th have the n-th slots."""
    starts, columns = ends[chosen], problem.outputs
    runs = Span(starts, ends[chosen + 1] - starts, np.arange(len(chosen)) * columns)
    spans, _ = span_tables.cut(runs, SPAN_ROWS)
    mean_length = power_of_two_above(int(spans.length.sum()) // max(1, len(spans.row)))
    walked = walked_segments(problem, segments)._replace(
        kind=Spans.ROWS, size=len(spans.row), mean_length=mean_length
    )
    tables = {"listed": spans, "chosen": Span(np.arange(len(chosen)), 1, chosen * columns)}
    views = {name: span_tables.uploaded(work.device, own) for name, own in tables.items()}
    return Slices(problem, {"spans": "listed"}, walked), views


def of_segments(
    work: Work, problem: Problem, segments: Segments, offsets: View, lengths: list[int]
) -> tuple[Hashable, Callable[[Builder], None], dict[str, View]]:
    """`lengths` are the least and the greatest. Segments that are too long to hold go in rounds."""
    limits, walked = work.device.limits, walked_segments(problem, segments)
    longest = power_of_two_above(
        min(lengths[1], max(SPARE_ROOM * walked.mean_length, 4096 * limits.is_cpu, 64))
    )
    short = Slices(problem, {"spans": "offsets"}, walked, longest)
    while not (fitting := selections.fitting_crew(short, limits)) and short.longest > max(
        64, walked.mean_length
    ):
        short = short._replace(longest=short.longest // 2)
    long, tables, extent = None, dict[str, View](), Extent(Slots(0), problem.depth)
    if not fitting or lengths[1] > short.longest:
        ends = checked_offsets(work.device.to_host(offsets.owner), problem.depth)
        chosen = np.flatnonzero(np.diff(ends) > (short.longest if fitting else -1))
        long, tables = _listed(work, problem, segments, ends, chosen)
        extent = extent._replace(slots=Slots(len(chosen) * problem.outputs, 0, problem.outputs))

    def add(builder: Builder) -> None:
        if fitting:
            selections.add_selection(builder, short, *fitting)
        builder.headline(problem, "tally", ONE_BY_ONE)
        if long:
            rounds_of(work.request, limits, extent).add(builder, long)

    return (bool(fitting), short.longest, long and long.walked, extent), add, tables


def piece_of_segments(
    work: Work, problem: Problem, piece: Operands, tables: dict, first_row: int
) -> Reading:
    """Every segment has a slot, though this piece may have none of its rows."""
    ends = work.device.to_host(tables["offsets"].owner)
    segments = Segments(len(ends) - 1, problem.depth, "order" in tables)
    slices, views = _listed(work, problem, segments, ends, np.arange(segments.size))
    return Reading(
        (forms_of(piece), slices.walked), slices, {**piece, **tables, **views}, first_row
    )


def piece_of_slices(work: Work, piece: Operands, whole: Shape, first_index: int) -> Reading:
    problem = simplify(work.request, piece["x"].shape, stored_of(piece), work.axes, whole)
    return Reading((forms_of(piece), whole), Slices(problem), piece, first_index)


class InRounds:
    """The rounds of one block of slices, each step a program, with buffers that outlive them."""

    def __init__(self, work: Work, extent: Extent, shape: Shape) -> None:
        device, request = work.device, work.request
        self.work, self.extent, self.words = work, extent, {"ticket": next(tickets)}
        self.plan: Rounds = cached((work, extent), rounds_of, request, device.limits, extent)
        results = [device.empty(shape + request.each, dtype)[0] for _, dtype in request.results]
        self.views = {
            name: view_of(device.empty((size,), BYTE)[0])
            for name, size in self.plan.buffers.items()
        }
        self.views |= dict(zip(dict(request.results), map(view_of, results), strict=True))

    def _program(self, step: tuple, add: Callable[[Builder], None]) -> Program:
        def named(builder: Builder) -> None:
            add(builder)
            builder.untiled("tally")

        work = self.work
        return cached(
            (work, self.extent, step), lambda: work.loaded(planned(work.device, None, named))
        )

    def clear(self, number: int) -> None:
        self._program((number, "clear"), self.plan.rounds[number].clear).run(self.views)

    def read(self, number: int, reading: Reading) -> None:
        read = self.plan.rounds[number].read
        program = self._program(
            (number, reading.facts), lambda builder: read(builder, reading.slices)
        )
        program.run(
            {**reading.views, **self.views}, self.words | {"first_index": reading.first_index}
        )

    def conclude(self, number: int) -> None:
        program = self._program((number, "conclude"), self.plan.rounds[number].conclude)
        program.run(self.views, self.words)
        reported = self.work.device.to_host(self.views[CHANGED].owner).view("i8")
        if reported[0] == self.words["ticket"]:
            raise refuse_changed_data()

    def run(self, readings: Callable[[], Iterator[Reading]]) -> list[Array]:
        for number in range(len(self.plan.rounds)):
            self.clear(number)
            for reading in readings():
                self.read(number, reading)
            self.conclude(number)
        return [self.views[name].owner for name, _ in self.work.request.results]


class RankedPieces:
    """Host data that the device cannot read as it is. A piece has whole slices if it can."""

    def __init__(
        self, work: Work, views: Operands, parts: int = 1, most_rows: int = 1 << 62
    ) -> None:
        self.work, self.views, axes, shape = work, views, work.axes, views["x"].shape
        values = min(
            most_rows, piece_bytes(work.device, views) // max(1, staging(work.device, views))
        )
        self.depth, most = prod(shape[axis] for axis in axes), min(most_rows, WHOLE_SLICES * values)
        self.cuts = cuts_of(views, axes, values, values, axes)
        size = prod(max(cut.stop - cut.start for cut in own) for own in self.cuts)
        if self.depth > most or size > MAX_REREADS * most:
            self.cuts = cuts_of(
                views,
                axes,
                values,
                max(1, MAX_SLOTS // (max(1, parts) * max(1, prod(work.request.each)))),
            )
        elif size > most:
            self.cuts = cuts_of(views, axes, most, most, axes, follows_chunks=False)

    def blocks(self) -> Iterator[tuple[Window, list[Window]]]:
        """Each block of slices, with the windows that it comes in."""
        axes = self.work.axes
        for block in product(
            *([slice(None)] if a in axes else own for a, own in enumerate(self.cuts))
        ):
            yield (
                block,
                list(
                    product(*(own if a in axes else [block[a]] for a, own in enumerate(self.cuts)))
                ),
            )

    def stream(self, windows: list[Window]) -> Iterator[tuple[Window, Operands]]:
        pieces = ({name: view.window(w) for name, view in self.views.items()} for w in windows)
        with closing(fetched(self.work.device, pieces)) as stream:
            for number, piece in enumerate(stream):
                yield windows[number], piece

    def first(self) -> Operands:
        ((_, piece),) = self.stream(next(self.blocks())[1][:1])
        return piece

    def _block(self, windows: list[Window], kept: Shape, asks_empty: bool) -> Outcome:
        work, whole, is_empty = self.work, self.views["x"].shape, np.full(kept, asks_empty)
        strides = c_strides(whole, work.axes)

        def readings() -> Iterator[Reading]:
            for window, piece in self.stream(windows):
                if is_empty.any():
                    is_empty[...] &= work.is_empty(piece)
                first_index = sum(window[axis].start * strides[axis] for axis in work.axes)
                yield piece_of_slices(work, piece, whole, first_index)

        if len(windows) > 1:
            return Outcome(
                InRounds(work, Extent(Slots(prod(kept)), self.depth), kept).run(readings), is_empty
            )
        (results,) = [work.program(own.views, kept).run(own.views) for own in readings()]
        return Outcome(results, is_empty)

    def run(self, shape: Shape, *_: Any, asks_empty: bool) -> Outcome:
        x, axes = self.views["x"], self.work.axes
        gathered = Gathered(self.work, full := result_shape(x.shape, axes, keepdims=True))
        for block, windows in self.blocks() if prod(full) else ():
            kept = result_shape(x.window(block).shape, axes, keepdims=True)
            gathered.put(block, self._block(windows, kept, asks_empty))
        return gathered.reshaped(shape)
