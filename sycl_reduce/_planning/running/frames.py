"""Where the windows of an axis lie, and the problem of moving along such axes.

In these problems `out` moves through the results, and `state` numbers the sequences.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.abi.loads import Boundary
from ..._kernels.abi.running import FrameSwitches, Running, Written
from ..._kernels.abi.tasks import Position
from ..cuts import Shape
from ..hardware import panels
from ..plan import PLANE_ALIGNMENT, Builder
from ..problem import Axis, Problem, c_strides, ceil_div, moved, round_up, simplify, times
from ..requests import Request, Stored

MAX_WINDOW = (1 << 30) - 1
CORE_BYTES = 28 << 20  # for the states of a long window's blocks
COUNT_BYTES = 4  # each state has a count of its values beside it


class Frame(NamedTuple):
    """A window frame, as in SQL: result i reduces the `window` values that end at `i + lead`.

    A `window` of 0 takes all the values up to there, which makes a scan.
    """

    outputs: int
    window: int = 0
    lead: int = 0
    min_count: int = 0
    # The bits of the result of a window with too few values, as float32, float64 and an integer.
    fills: tuple[int, int, int] | None = None
    as_floats: int = 0
    reverse: bool = False
    boundary: Boundary = Boundary.NONE
    # The type and the bytes of what a constant boundary supplies. A NaN would not equal itself.
    constant: tuple[str, bytes] = ("?", b"\0")
    skipped: int = 0  # the places that a piece has before that of its first result
    resumes: bool = False  # whether a scan starts from the states in the buffer "earlier"
    gives_total: bool = False  # whether a scan writes its last states to the result "total"
    # For the launches that lead up to a call's last one:
    state_plane: int = 0  # Unless this is 0, each window's state is written in place of a result.
    state_buffer: str = ""
    is_of_blocks: bool = False  # Only the state of each block of a long window is wanted.

    @property
    def back(self) -> int:
        """How many places a window reaches back before its result's place."""
        return self.window - 1 - self.lead

    @property
    def constant_value(self) -> np.ndarray:
        dtype, content = self.constant
        return np.frombuffer(content, dtype).reshape(())

    @property
    def written(self) -> Written:
        return Written.STATES if self.state_plane else Written.RESULTS

    def table(self) -> Running:
        single, double, integer = self.fills or (0, 0, 0)
        return Running(self.outputs, self.window, self.lead, min_count=self.min_count)._replace(
            single_fill=single, double_fill=double, integer_fill=integer
        )

    def switches(self, writes: Written) -> FrameSwitches:
        return FrameSwitches(writes, self.boundary, int(self.fills is not None), self.as_floats)


Frames = tuple[Frame, ...]  # one for each axis of a window


def frames_of_cores(frame: Frame, block: int) -> tuple[Frame, Frame]:
    """Return the frame of a long window's blocks, and that of its cores over their states."""
    blocks, in_core = ceil_div(frame.outputs, block), frame.window // block - 1
    earlier = in_core if frame.boundary else min(in_core, ceil_div(max(0, frame.lead), block))
    count, lead = max(1, earlier + blocks - 1), frame.lead - earlier * block
    totals = Frame(count * block, lead=lead, boundary=frame.boundary, is_of_blocks=True)
    return totals, Frame(blocks, in_core, earlier - 1)


def is_all_valid(problem: Problem, frame: Frame) -> bool:
    """Whether no result depends on a place without a value."""
    skips = problem.request.skip_nan or "mask" in problem.operands
    return not (skips or frame.window or frame.lead or frame.gives_total or frame.is_of_blocks)


def result_cell_bytes(request: Request, frame: Frame) -> int:
    """Return the local memory that one place's results or state may take."""
    widest = max(request.spec.value_bytes, request.spec.number_type.itemsize)
    results = sum(
        max(widest, dtype.itemsize, 8 * (dtype.kind not in "fc" or frame.as_floats > 0))
        for _, dtype in request.results
    )
    return state_bytes(request) if frame.state_plane else results


def results_shape(shape: Shape, axes: Shape, frames: Frames) -> Shape:
    outputs = {axis: frame.outputs for axis, frame in zip(axes, frames, strict=True)}
    return tuple(outputs.get(axis, extent) for axis, extent in enumerate(shape))


def dense_strides(shape: Shape) -> Shape:
    return c_strides(shape, tuple(range(len(shape))))


def along_axes(
    request: Request,
    shape: Shape,
    operands: dict[str, Stored],
    axes: Shape,
    out_strides: Shape,
    index_strides: Shape | None = None,
) -> Problem:
    """Make a problem whose reduced axes are `axes`, in that order, with none turned round."""
    indices = index_strides if index_strides and request.spec.needs_index else (0,) * len(shape)
    row_shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    row = simplify(request, row_shape, operands, axes, output=out_strides, index_strides=indices)

    def renamed(position: Position) -> Position:
        return position._replace(out=position.output, state=position.out, output=0)

    def run(axis: int) -> Axis:
        strides = {name: stored.strides[axis] for name, stored in row.operands.items()}
        step = Position(**strides, out=out_strides[axis], reduced_index=indices[axis])
        return Axis(shape[axis], step)

    kept = tuple(Axis(extent, renamed(stride)) for extent, stride in row.kept)
    return row._replace(start=renamed(row.start), kept=kept, reduced=tuple(map(run, axes)))


def backwards(problem: Problem, frame: Frame) -> Problem:
    """If the frame is reversed, return the one-axis problem as walked from its far end."""
    if not frame.reverse:
        return problem
    ((length, run),) = problem.reduced
    start = moved(problem.start, run, max(0, length - 1))
    start = start._replace(out=problem.start.out + run.out * (frame.outputs - 1))
    return problem._replace(start=start, reduced=(Axis(length, times(run, -1)),))


def state_bytes(request: Request) -> int:
    return request.spec.state_bytes + COUNT_BYTES


def total_bytes(request: Request, columns: int) -> int:
    return round_up(columns, PLANE_ALIGNMENT) * state_bytes(request)


def takes_panel(builder: Builder) -> bool:
    """Whether work-items take the sequences, and not the lanes of packets."""
    forced, limits = builder.forced, builder.limits
    return panels.applies(forced, limits) if forced else not limits.is_cpu
