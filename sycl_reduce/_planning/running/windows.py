"""A scan or a moving window as a whole: its passes, its results, and how it goes in pieces."""

from math import prod
from typing import NamedTuple

import numpy as np

from ..._kernels.abi.loads import Boundary
from ..._kernels.abi.results import States
from ..._kernels.abi.tasks import Position
from ..cuts import Band, Cuts, Needs, Shape, joined, length_of, slices_from
from ..plan import PLANE_ALIGNMENT, Builder, Result
from ..problem import Axis, Limits, Problem, ceil_div, merged_axes, round_up
from ..requests import Request, Stored
from . import rolling
from .blocks import add_block_scan, add_block_windows
from .box_merges import merging
from .box_networks import selecting
from .boxes import Tiling, add_box, geometry_of
from .frames import (
    CORE_BYTES,
    Frame,
    Frames,
    along_axes,
    backwards,
    dense_strides,
    results_shape,
    state_bytes,
    takes_panel,
    total_bytes,
)
from .ranges import add_windows_of_states
from .streams import add_stream, core_block
from .tracts import add_sorted_windows

WINDOWS_IN_A_PIECE = 4  # so that the edges which neighbours share are a small part of it
# For the states between the passes of a window over several axes. The CPU's stay in its cache.
CPU_PASS_BYTES, GPU_PASS_BYTES = 6 << 20, 512 << 20


class Moving(NamedTuple):
    """What a plan of windows depends on, besides the request."""

    shape: Shape
    operands: dict[str, Stored]
    axes: Shape
    frames: Frames
    out_strides: Shape  # of the results, in elements
    index_strides: Shape  # of the indices that a reducer gives

    def problem(self, request: Request, axes: Shape, out_strides: Shape) -> Problem:
        return along_axes(request, self.shape, self.operands, axes, out_strides, self.index_strides)


def with_serial_reducer(builder: Builder, problem: Problem, most_values: int) -> Problem:
    traversal = "scan_panel" if takes_panel(builder) else "running_stream"
    return problem.serially(builder.limits, traversal, most_values)


def add_running(builder: Builder, problem: Problem, frame: Frame) -> None:
    """Add a scan or a window along the problem's one reduced axis."""
    if not problem.outputs * frame.outputs:
        builder.untiled("running_stream")
    elif not takes_panel(builder):
        add_stream(builder, problem, frame)
    else:
        (add_block_windows if frame.window else add_block_scan)(builder, problem, frame)


def _of_states(request: Request, shape: Shape, axis: int, out_strides: Shape) -> Problem:
    """Make the problem of moving along one axis of states that lie in C order."""
    steps = map(
        lambda state, out: Position(state=state, out=out), dense_strides(shape), out_strides
    )
    axes = list(map(Axis, shape, steps))
    run = axes.pop(axis)
    kept = merged_axes([axis for axis in reversed(axes) if axis.extent != 1])
    return Problem(request, {}, Position(), kept, (run,))


def _add_passes(builder: Builder, request: Request, moving: Moving) -> None:
    """Add a pass along each axis, the last axis first. All but the final pass write states."""
    passes = list(zip(moving.axes, moving.frames, strict=True))[::-1]
    shape, source, area = (
        moving.shape,
        States(None, 0),
        prod(frame.window for frame in moving.frames),
    )
    for number, (axis, frame) in enumerate(passes):
        written = results_shape(shape, (axis,), (frame,))
        strides, buffer = moving.out_strides, f"pass {number}"
        if number < len(passes) - 1:
            strides, plane = dense_strides(written), round_up(prod(written), PLANE_ALIGNMENT)
            frame = frame._replace(state_plane=plane, state_buffer=buffer)
        if number:
            add = add_block_windows if takes_panel(builder) else add_windows_of_states
            add(builder, _of_states(request, shape, axis, strides), frame, source)
        else:
            problem = with_serial_reducer(builder, moving.problem(request, (axis,), strides), area)
            request = problem.request
            add_running(builder, problem, frame)
        builder.scratch(buffer, frame.state_plane * state_bytes(request))
        shape, source = written, States(buffer, frame.state_plane)


def box_tiling(builder: Builder, request: Request, moving: Moving) -> Tiling | None:
    """Return the one launch that takes the windows as boxes, if there is one."""
    problem = moving.problem(request, moving.axes, moving.out_strides)
    if not (geometry := geometry_of(problem, moving.frames)):
        return None
    tiled = selecting if request.statistic else merging
    return tiled(geometry, builder.limits, is_panel=takes_panel(builder))


def add_windows(builder: Builder, request: Request, moving: Moving) -> None:
    (frame, *others), axes = moving.frames, moving.axes
    problem = moving.problem(request, axes, moving.out_strides)
    if frame.gives_total:
        builder.add_result(
            Result("total", (total_bytes(request, problem.outputs),), np.dtype("u1"))
        )
    if tiling := box_tiling(builder, request, moving):
        add_box(builder, tiling)
    elif request.statistic and not others:
        add_sorted_windows(builder, problem, frame)
    elif request.statistic:
        rolling.add_rolling(builder, problem, moving.frames)
    elif others and 0 not in moving.shape:
        _add_passes(builder, request, moving)
    elif others:
        builder.untiled("running_stream")
    else:
        if not (frame.resumes or frame.gives_total):
            problem = with_serial_reducer(builder, problem, frame.window or problem.depth)
        add_running(builder, backwards(problem, frame), frame)


def _least_length(frame: Frame) -> int:
    return max(1, WINDOWS_IN_A_PIECE * frame.window)


def needs_of(request: Request, frames: Frames, axes: Shape, shape: Shape) -> Needs:
    """Say what windows ask of their pieces.

    A window that wraps round takes values from both ends, so its axis stays whole.
    """
    depth = prod(shape[axis] for axis in axes)
    least = prod(
        shape[axis] if frame.boundary == Boundary.WRAP else _least_length(frame)
        for axis, frame in zip(axes, frames, strict=True)
    )
    return Needs(axes, depth, state_bytes(request), least_depth=max(1, least))


def long_enough(frame: Frame, cuts: list[slice]) -> list[slice]:
    """Join the cuts along one of several axes, until the shared edges are a small part of each."""
    is_whole = frame.boundary == Boundary.WRAP
    return joined(cuts, cuts[-1].stop + 1 if is_whole else _least_length(frame))


def tiles_of(request: Request, limits: Limits, shape: Shape, axes: Shape, frames: Frames) -> Cuts:
    """Cut data in memory into regions, to bound the scratch that states take between launches."""
    places, cuts = prod(shape), [[slice(0, extent)] for extent in shape]
    if request.statistic or not places:
        return cuts
    if len(frames) > 1:
        budget = (
            CPU_PASS_BYTES if limits.is_cpu else min(GPU_PASS_BYTES, limits.max_allocation // 4)
        )
        most = budget // (state_bytes(request) * (len(frames) - 1))
    elif block := limits.is_cpu and core_block(frames[0]):
        # Each block has a state of its own, and one for its core.
        most = CORE_BYTES * block // (2 * state_bytes(request))
    else:
        return cuts
    frame_at = dict(zip(axes, frames, strict=True))
    for axis, extent in enumerate(shape):
        frame = frame_at.get(axis)
        # The first pass reads the operands, so it alone can wrap round from any tile.
        if frame and frame.boundary == Boundary.WRAP and axis != axes[-1]:
            continue
        length = max(most // (places // extent), _least_length(frame) if frame else 1)
        length = ceil_div(extent, ceil_div(extent, length))
        cuts[axis] = slices_from(range(0, extent, length), extent)
        places = places // extent * length
    return cuts


def margins_of(frame: Frame, length: int) -> tuple[int, int]:
    """Return how many constants the windows take before and after the axis."""
    if frame.boundary != Boundary.CONSTANT:
        return 0, 0
    return max(0, frame.back), max(0, frame.outputs + frame.lead - length)


def _read_for(frame: Frame, cut: slice, length: int) -> slice:
    start, stop = cut.start - frame.back, cut.stop + max(0, frame.lead)
    if frame.boundary == Boundary.WRAP and (start < 0 or stop > length):
        start, stop = 0, length
    elif frame.boundary:
        # What lies beyond an end is a reflection of what lies as far inside it.
        start, stop = min(start, 2 * length - 1 - stop), max(stop, 1 - start)
    return slice(max(0, start), min(length, stop))


def bands_of(frame: Frame, cuts: list[slice], length: int) -> list[Band]:
    """Make a band for each cut.

    A window's piece overlaps the edges of its neighbours. A scan's pieces follow one another.
    """
    if frame.window:
        return [Band(cut, [_read_for(frame, cut, length)]) for cut in cuts]
    # The result of no values, if there is one, belongs to the piece that is scanned first.
    initial = frame.outputs - length
    first, *later = cuts[::-1] if frame.reverse else cuts
    shift = 0 if frame.reverse else initial
    bands = [Band(slice(c.start + shift, c.stop + shift), [c], follows=True) for c in later]
    return [Band(slice(first.start, first.stop + initial), [first]), *bands]


def frame_of_band(frame: Frame, band: Band, length: int) -> Frame:
    """The frame within the band's piece."""
    place, (read,), follows = band
    if frame.window:
        skipped = place.start - read.start
        moved = {"lead": frame.lead + skipped, "skipped": frame.skipped + skipped}
        return frame._replace(outputs=length_of(place), **moved)
    is_last = read.start == 0 if frame.reverse else read.stop == length
    narrowed = frame._replace(outputs=length_of(place), lead=length_of(read) - length_of(place))
    return narrowed._replace(resumes=follows, gives_total=not is_last)
