"""Launches for quantiles of large windows over several axes. A window is a slice of its own."""

from collections.abc import Iterator

from ..._kernels.abi.order import BOUNDARY_BITS, MAX_WINDOW_AXES, WindowAxis
from ..._kernels.abi.tasks import Position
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


def _fitting(builder: Builder, slices: Slices) -> tuple[AgentPolicy, int]:
    if not (fitting := fitting_agent(slices, builder.limits)):
        area = slices.problem.depth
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


def add_rolling(builder: Builder, problem: Problem, frames: Frames) -> None:
    inner = [
        _inner(axis.extent, frame) for axis, frame in zip(problem.reduced, frames, strict=True)
    ]
    inside = Slices(_sliding(problem, frames, inner, [axis.stride for axis in problem.reduced]))
    if inside.problem.outputs:
        add_selection(builder, inside, *_fitting(builder, inside))
    _add_edges(builder, problem, frames, inner)
    builder.untiled("select")
