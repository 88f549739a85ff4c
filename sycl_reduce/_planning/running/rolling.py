"""Launches for moving quantiles. A window is a slice, and the slices overlap."""

from collections.abc import Iterator

import numpy as np

from ..._kernels.abi.order import BOUNDARY_BITS, MAX_WINDOW_AXES, WindowAxis
from ..._kernels.abi.tasks import Position, Span, Spans
from ..collections.spans import SpanLayout
from ..order.agents import AgentPolicy, Slices
from ..order.selections import add_selection, fitting_agent, lone_agent
from ..plan import Builder
from ..problem import UNIT_AXIS, Axis, Problem, moved, pace
from .frames import Frame, Frames

MAX_RANKED_WINDOW = 1024
# The words of a position that hold the first index of a window at an edge, along each axis.
COORDINATES = ("output", "state", "span")


def _inner(length: int, frame: Frame) -> range:
    """Return the results whose windows lie wholly inside the axis."""
    first = min(max(0, frame.back), frame.outputs)
    return range(first, max(first, min(frame.outputs, length - frame.lead)))


def lists_short_windows(frames: Frames) -> bool:
    """Whether a table lists the windows at the edges. If not, the kernel finds their values."""
    return len(frames) == 1 and not frames[0].boundary


def short_windows(problem: Problem, frame: Frame) -> Span:
    """Make the table "listed", of the windows that an end of the axis cuts short."""
    whole = _inner(problem.depth, frame)
    results = np.r_[: whole.start, whole.stop : frame.outputs].astype("i8")
    start, stop = np.clip(
        results + frame.lead + 1 - np.array([[frame.window], [0]]), 0, problem.depth
    )
    return Span(start, stop - start, results * problem.reduced[0].stride.out)


def _fitting(builder: Builder, slices: Slices) -> tuple[AgentPolicy, int]:
    if not (fitting := fitting_agent(slices, builder.limits)):
        area = slices.longest or slices.problem.depth
        raise ValueError(f"a window of {area} does not fit in local memory")
    return fitting


def _sliding(
    problem: Problem, frames: Frames, region: list[range], steps: list[Position]
) -> Problem:
    """Make a problem whose slices are the windows of the results in `region`.

    `steps` lead from one window to the next.
    """
    start, kept, reduced = problem.start, list(problem.kept), []
    for (_, stride), frame, results, step in zip(
        problem.reduced, frames, region, steps, strict=True
    ):
        start = moved(start, step._replace(out=0), results.start - frame.back)
        start = start._replace(out=start.out + results.start * stride.out)
        kept.insert(0, Axis(len(results), step._replace(out=stride.out)))
        reduced.append(Axis(frame.window, stride._replace(out=0)))
    kept = sorted((axis for axis in kept if axis != UNIT_AXIS), key=pace)
    return problem._replace(start=start, kept=tuple(kept), reduced=tuple(sorted(reduced, key=pace)))


def _edge_regions(frames: Frames, inner: list[range]) -> Iterator[list[range]]:
    """Yield regions that together hold each result outside `inner` exactly once."""
    for number, frame in enumerate(frames):
        later = [range(each.outputs) for each in frames[number + 1 :]]
        for side in (range(inner[number].start), range(inner[number].stop, frame.outputs)):
            yield [*inner[:number], side, *later]


def _add_edges(builder: Builder, problem: Problem, frames: Frames, inner: list[range]) -> None:
    axes = [
        WindowAxis(n, f.window, step) for (n, step), f in zip(problem.reduced, frames, strict=True)
    ]
    axes += [WindowAxis()] * (MAX_WINDOW_AXES - len(axes))
    words = [word for length, window, step in axes for word in (length, window, *step)]
    boundaries = sum(frame.boundary << BOUNDARY_BITS * n for n, frame in enumerate(frames))
    steps = [Position(**{name: 1}) for name in COORDINATES[: len(frames)]]
    kept = tuple(Axis(extent, stride._replace(state=0)) for extent, stride in problem.kept)
    problem = problem._replace(start=problem.start._replace(state=0), kept=kept)
    for region in _edge_regions(frames, inner):
        if (slices := Slices(_sliding(problem, frames, region, steps))).problem.outputs:
            agent = lone_agent(slices) if builder.limits.is_cpu else _fitting(builder, slices)
            add_selection(builder, slices, *agent, edges=(boundaries, words))


def _add_spans(
    builder: Builder, problem: Problem, table: str, span_layout: SpanLayout, longest: int
) -> None:
    if (
        slices := Slices(problem, table, span_layout, longest)
    ).problem.outputs and span_layout.size:
        add_selection(builder, slices, *_fitting(builder, slices))


def add_rolling(builder: Builder, problem: Problem, frames: Frames) -> None:
    inner = [
        _inner(axis.extent, frame) for axis, frame in zip(problem.reduced, frames, strict=True)
    ]
    inside = Slices(_sliding(problem, frames, inner, [axis.stride for axis in problem.reduced]))
    if inside.problem.outputs:
        add_selection(builder, inside, *_fitting(builder, inside))
    if lists_short_windows(frames):
        (frame,), ((length, stride),) = frames, problem.reduced
        span_layout = SpanLayout(
            Spans.ROWS, frame.outputs - len(inner[0]), frame.window, is_dense=False
        )
        reading = problem._replace(reduced=(Axis(length, stride._replace(out=0)),))
        _add_spans(builder, reading, "listed", span_layout, frame.window)
    else:
        _add_edges(builder, problem, frames, inner)
    builder.untiled("select")


def add_listed_quantiles(
    builder: Builder, problem: Problem, frame: Frame, *, is_indexed: bool
) -> None:
    """Add quantiles of the windows in the table "windows".

    `frame.window` is the longest of them.
    """
    span_layout = SpanLayout(Spans.WINDOWS, frame.outputs, frame.window, False, is_indexed)
    _add_spans(builder, problem, "windows", span_layout, frame.window)
    builder.untiled("select")
