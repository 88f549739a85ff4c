"""A scan or a moving window as a whole: its problem, its results, and how it goes in pieces."""

import numpy as np

from . import rolling
from .cuts import Band, Needs, Shape, length_of
from .plan import Builder, Result
from .problem import Problem, c_strides
from .requests import Request, Stored
from .scans import Frame, add_running, along_axis, state_bytes, total_bytes

WINDOWS_IN_A_PIECE = 4  # so that the edges which neighbours share are a small part of it


def problem_along(
    request: Request,
    shape: Shape,
    operands: dict[str, Stored],
    axis: int,
    frame: Frame,
    out_strides: Shape | None,
) -> Problem:
    """Without `out_strides`, the results are in C order."""
    results = *shape[:axis], frame.outputs, *shape[axis + 1 :]
    strides = out_strides or c_strides(results, tuple(range(len(shape))))
    return along_axis(request, shape, operands, axis, strides, frame)


def add_windows(builder: Builder, problem: Problem, frame: Frame, results: Shape | None) -> None:
    """It allocates results of that shape. With None, the caller gives their memory."""
    request = problem.request
    if results is not None:
        builder.add_results(request, results)
    if frame.gives_total:
        builder.add_result(
            Result("total", (total_bytes(request, problem.outputs),), np.dtype("u1"))
        )
    add = rolling.add_rolling if request.statistic else add_running
    add(builder, problem, frame)


def needs_of(request: Request, frame: Frame, axes: Shape, length: int) -> Needs:
    least_depth = max(1, WINDOWS_IN_A_PIECE * frame.window)
    return Needs(axes, length, state_bytes(request), least_depth=least_depth)


def bands_of(frame: Frame, cuts: list[slice]) -> list[Band]:
    """A window's piece has the edges of its neighbours. A scan's pieces follow one another."""
    length = cuts[-1].stop
    if frame.window:
        back = frame.window - 1 - frame.lead
        reads = (slice(max(0, c.start - back), min(length, c.stop + frame.lead)) for c in cuts)
        return [Band(cut, [read]) for cut, read in zip(cuts, reads, strict=True)]
    # The result of no values, if there is one, belongs to the piece that is scanned first.
    initial = frame.outputs - length
    first, *later = cuts[::-1] if frame.reverse else cuts
    shift = 0 if frame.reverse else initial
    bands = [Band(slice(c.start + shift, c.stop + shift), [c], follows=True) for c in later]
    return [Band(slice(first.start, first.stop + initial), [first]), *bands]


def frame_of_band(frame: Frame, band: Band, length: int) -> tuple[Frame, int]:
    """The frame within the band's piece, and the index of the first value that it takes."""
    place, (read,), follows = band
    before, after = read.start, length - read.stop
    if frame.reverse:
        before, after = after, before
    if frame.window:
        lead = frame.lead + place.start - read.start
        return frame._replace(outputs=length_of(place), lead=lead), before
    own = frame._replace(outputs=length_of(place), lead=length_of(read) - length_of(place))
    return own._replace(resumes=follows, gives_total=after > 0), before
