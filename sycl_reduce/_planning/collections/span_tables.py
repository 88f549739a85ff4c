"""The tables that cut members and long segments into spans, for reducers and order statistics."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from ..._kernels.abi.tasks import Span, Spans
from ..order import selections
from ..order.agents import Slices, Slots
from ..order.rounds import Extent, rounds_of
from ..plan import ONE_BY_ONE, Builder
from ..problem import Limits, Problem, power_of_two_above
from .spans import Listed, SpanLayout

ROUND_SPAN_ROWS = 1 << 16
SPARE_ROOM = 8  # A part may be this many times the mean length and still be held in local memory.
MIN_HELD, MIN_HELD_ON_CPU = 64, 4096

Tables = dict[str, Span]  # by the names that launches know them by


def _picked(spans: Span, places: np.ndarray) -> Span:
    return Span(*(np.broadcast_to(column, spans.length.shape)[places] for column in spans))


def _cut_into_spans(runs: Span, longest: int) -> tuple[Span, np.ndarray]:
    """Cut runs into spans of at most `longest` rows. Return the spans, and each run's count."""
    counts = -(-runs.length // longest)
    whole = _picked(runs, np.repeat(np.arange(len(counts)), counts))
    start = (np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)) * longest
    length = np.minimum(whole.length - start, longest)
    return whole._replace(row=whole.row + start, length=length), counts


def _in_their_places(spans: Span, is_chosen: np.ndarray) -> Span:
    """Pick the chosen spans.

    Each still writes its state where it would have among all the spans.
    """
    places = np.flatnonzero(is_chosen)
    return _picked(spans, places)._replace(out=places - np.arange(len(places)))


def tables_of(
    runs: Span, owners: np.ndarray, parts: int, longest: int, is_dense: np.ndarray
) -> tuple[Listed, Tables]:
    """Make the tables of spans, and of the merges of their states.

    Run i belongs to part `owners[i]`, and `owners` never falls. If only some runs are dense, those
    get a table of their own.
    """
    spans, counts = _cut_into_spans(runs, longest)
    partials = np.bincount(owners, counts, parts).astype("i8")
    merges = Span(partials.cumsum() - partials, partials, np.arange(parts))
    listed = Listed(len(spans.row), parts, int(partials.max(initial=0)))
    tables, is_dense = {"listed": spans, "merges": merges}, np.repeat(is_dense, counts)
    if is_dense.any() and not is_dense.all():
        tables["listed"] = _in_their_places(spans, ~is_dense)
        tables["dense"] = _in_their_places(spans, is_dense)
        listed = listed._replace(dense=int(is_dense.sum()))
    return listed, tables


def listed_for_rounds(
    problem: Problem, span_layout: SpanLayout, runs: Span, chosen: np.ndarray
) -> tuple[Slices, Tables]:
    """List the spans of the `chosen` parts, which are read in rounds.

    `runs` has one run for each part. The slices of the n-th chosen part take the n-th set of slots.
    """
    numbers, columns = np.arange(len(chosen)), problem.outputs
    spans, _ = _cut_into_spans(
        _picked(runs, chosen)._replace(out=numbers * columns), ROUND_SPAN_ROWS
    )
    tables = {"listed": spans, "chosen": Span(numbers, 1, chosen * columns)}
    return _listed(problem, span_layout, spans), tables


def _listed(problem: Problem, span_layout: SpanLayout, spans: Span) -> Slices:
    span_layout = span_layout._replace(
        kind=Spans.ROWS if span_layout.kind == Spans.OFFSETS else span_layout.kind,
        size=len(spans.row),
        mean_length=power_of_two_above(int(spans.length.sum()) // max(1, len(spans.row))),
    )
    return Slices(problem, "listed", span_layout)


def _listed_whole(
    problem: Problem, span_layout: SpanLayout, runs: Span, chosen: np.ndarray
) -> tuple[Slices, Tables]:
    """List the `chosen` parts, each as one span that writes its own results."""
    spans = _picked(runs, chosen)._replace(out=chosen * problem.outputs)
    return _listed(problem, span_layout, spans), {"listed": spans}


class RankedParts(NamedTuple):
    """An order statistic of parts: short ones are held in local memory, and others read again."""

    problem: Problem
    short: Slices | None
    long: Slices | None
    extent: Extent | None  # of the rounds, unless the long parts are narrowed

    @property
    def key(self) -> Hashable:
        """All that the plan depends on, besides the problem."""
        return *(s and (s.span_layout, s.longest) for s in (self.short, self.long)), self.extent

    def add(self, builder: Builder) -> None:
        if self.short and (fitting := selections.fitting_agent(self.short, builder.limits)):
            selections.add_selection(builder, self.short, *fitting)
        if self.long and not self.extent:
            selections.add_narrowing(builder, self.long)
        builder.headline(self.problem, "tally", ONE_BY_ONE)
        if self.long and self.extent:
            rounds = rounds_of(self.problem.request, self.extent, is_cpu=builder.limits.is_cpu)
            rounds.add(builder, self.long)


def _short_parts(
    problem: Problem, limits: Limits, span_layout: SpanLayout, longest: int
) -> Slices | None:
    """Return the parts up to a length that local memory has room for, or None if it has none."""
    least = MIN_HELD_ON_CPU if limits.is_cpu else MIN_HELD
    length = power_of_two_above(min(longest, max(SPARE_ROOM * span_layout.mean_length, least)))
    table = "offsets" if span_layout.kind == Spans.OFFSETS else "short"
    while not selections.fitting_agent(
        short := Slices(problem, table, span_layout, length), limits
    ):
        if length <= max(MIN_HELD, span_layout.mean_length):
            return None
        length //= 2
    return short


def ranked_parts(
    problem: Problem,
    limits: Limits,
    span_layout: SpanLayout,
    longest: int,
    list_runs: Callable[[], Span],
) -> tuple[RankedParts, Tables]:
    """Divide the parts into short and long ones, and make their tables.

    `list_runs` gives one run for each part. For segments it is called only if some are long.
    """
    short, long, tables = _short_parts(problem, limits, span_layout, longest), None, Tables()
    are_members = span_layout.kind == Spans.MEMBERS
    extent: Extent | None = None
    usual, mean = Slices(problem, "listed", span_layout), span_layout.mean_length
    if mean >= selections.MIN_NARROWED and selections.suits_narrowing(
        usual, limits, mean, mean * span_layout.size
    ):
        short = None
    if not short or longest > short.longest:
        runs = list_runs()
        chosen = np.flatnonzero(runs.length > (short.longest if short else -1))
        long, tables = _listed_whole(problem, span_layout, runs, chosen)
        if not selections.suits_narrowing(
            long, limits, longest, int(runs.length.sum()) * problem.outputs
        ):
            long, tables = listed_for_rounds(problem, span_layout, runs, chosen)
            slots = Slots(len(chosen) * problem.outputs, 0, problem.outputs)
            extent = Extent(slots, longest if are_members else problem.depth)
    if short and are_members:
        runs = list_runs()
        length = np.where(runs.length > short.longest, 0, runs.length)
        tables["short"] = runs._replace(length=length, out=np.arange(len(length)))
    return RankedParts(problem, short, long, extent), tables
