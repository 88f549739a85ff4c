"""Launches for moving quantiles. A window is a slice, and the slices overlap."""

import numpy as np

from .._kernels.abi import Position, Span, Spans
from .crews import Slices
from .plan import Builder
from .problem import UNIT_AXIS, Axis, Problem, pace, times
from .scans import Frame
from .selections import add_selection, fitting_crew
from .spans import Walked

MAX_RANKED_WINDOW = 1024


def _whole(problem: Problem, frame: Frame) -> range:
    """The results whose windows lie inside the axis."""
    first = min(max(0, frame.window - 1 - frame.lead), frame.outputs)
    return range(first, max(first, min(frame.outputs, problem.depth - frame.lead)))


def short_windows(problem: Problem, frame: Frame) -> Span:
    """The table "listed"."""
    whole = _whole(problem, frame)
    results = np.r_[: whole.start, whole.stop : frame.outputs].astype("i8")
    start, stop = np.clip(
        results + frame.lead + 1 - np.array([[frame.window], [0]]), 0, problem.depth
    )
    return Span(start, stop - start, results * problem.reduced[0].stride.out)


def add_rolling(builder: Builder, problem: Problem, frame: Frame) -> None:
    whole, (length, stride) = _whole(problem, frame), problem.reduced[0]
    reading = stride._replace(out=0)
    first = times(reading, whole.start + frame.lead + 1 - frame.window)._replace(
        out=whole.start * stride.out
    )
    kept = [axis for axis in (Axis(len(whole), stride), *problem.kept) if axis != UNIT_AXIS]
    inside = problem._replace(
        start=Position(*map(sum, zip(problem.start, first, strict=True))),
        kept=tuple(sorted(kept, key=pace)),
        reduced=(Axis(frame.window, reading),),
    )
    walked = Walked(Spans.ROWS, frame.outputs - len(whole), frame.window, is_dense=False)
    ends = Slices(
        problem._replace(reduced=(Axis(length, reading),)),
        {"spans": "listed"},
        walked,
        frame.window,
    )
    for slices in (Slices(inside), ends):
        if slices.problem.outputs:
            if not (fitting := fitting_crew(slices, builder.limits)):
                raise ValueError(f"a window of {frame.window} does not fit in local memory")
            add_selection(builder, slices, *fitting)
    builder.untiled("select")
