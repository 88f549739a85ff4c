"""The CPU's scans and moving windows. The problem's one reduced axis is the one they go along.

Here `out` moves through the results, and `state` numbers the sequences.
"""

from typing import NamedTuple

from ..._kernels.abi.axes import TILE_DEPTH
from ..._kernels.abi.loads import LoadSwitches
from ..._kernels.abi.results import States
from ..._kernels.abi.running import Prefetch, Running, RunningArguments, RunningSwitches, Written
from ..._kernels.abi.tasks import Layout, Position, TaskSwitches
from ..arguments import destination, load_arguments
from ..axes.merges import adjacent
from ..hardware import cpu, panels
from ..order.agents import local_room
from ..plan import PLANE_ALIGNMENT, Builder
from ..problem import (
    Axis,
    Limits,
    Problem,
    ceil_div,
    pace,
    round_up,
    times,
    without,
)
from ..switches import request_switches
from .carries import add_carries
from .frames import MAX_WINDOW, Frame, frames_of_cores, is_all_valid, result_cell_bytes, state_bytes
from .ranges import add_windows_of_states

ROW_STAGE, COLUMN_STAGE = 64, 16
CPU_CHUNK, MIN_CHUNK = 1 << 14, 128
CPU_STRIP_BYTES, TASKS_PER_CORE = 1 << 13, 8


class _Sharing(NamedTuple):
    """How the sequences are shared out."""

    lane: Axis | None  # None if the lanes are chunks
    breadth: int  # the sequences that go side by side
    strip: int
    stage: int
    chunk: int = 0


def _block(frame: Frame, stage: int) -> int:
    """Return how many results share one pass over the starts of their windows.

    If the window is longer than the stage, a block and the remainder `window % block` must fit in
    the stage together.
    """
    if frame.window <= stage:
        return frame.window or stage
    fitting = (block for block in range(1, stage + 1) if block + frame.window % block <= stage)
    return max(fitting, key=lambda block: block - frame.window % block)


def core_block(frame: Frame) -> int:
    """Return the usual block length of a window that needs cores, or 0 if it needs none.

    A core is the run of whole blocks that all the windows of one block share.
    """
    return _block(frame, ROW_STAGE) if frame.window > ROW_STAGE else 0


def _stage_length(frame: Frame, stage: int) -> int:
    block = _block(frame, stage)
    return block if frame.window > stage else stage // block * block


def _local_layout(problem: Problem, frame: Frame, cut: _Sharing) -> tuple[dict[str, int], int]:
    """Return the offsets of what lies in local memory, and its total size in bytes."""
    spec, cells, state = problem.spec, cut.stage * (cut.breadth + 2), state_bytes(problem.request)
    inputs = spec.value_bytes * (not is_all_valid(problem, frame)) + spec.value_bytes * sum(
        name in problem.operands for name in ("x", "y", "weights")
    )
    results = result_cell_bytes(problem.request, frame)
    states_at = round_up(cells * inputs, 64)
    suffixes_at = round_up(states_at + (0 if frame.window else 3) * cut.strip * state, 64)
    results_at = round_up(suffixes_at + bool(frame.window) * cut.stage * cut.breadth * state, 64)
    offsets = {"states_at": states_at, "suffixes_at": suffixes_at, "results_at": results_at}
    return offsets, results_at + cells * results


def _fitted(problem: Problem, limits: Limits, frame: Frame, cut: _Sharing) -> _Sharing:
    """Shrink the strip and then the stage, until they fit in local memory."""
    while _local_layout(problem, frame, cut)[1] > local_room(limits):
        if cut.strip > cut.breadth:
            cut = cut._replace(strip=round_up(cut.strip // 2, cut.breadth))
        elif cut.stage > TILE_DEPTH:
            cut = cut._replace(stage=round_up(cut.stage // 2, TILE_DEPTH))
        else:
            raise ValueError(
                f"the reducer's state is too large for the local memory of {limits.name}"
            )
    return cut


def _chunked(frame: Frame, cut: _Sharing, wanted_length: int) -> _Sharing:
    period = _stage_length(frame, cut.stage)
    periods = ceil_div(min(max(wanted_length, MIN_CHUNK), frame.outputs, MAX_WINDOW), period)
    # An odd number keeps the chunks out of one cache set.
    return cut._replace(chunk=(periods | 1) * period)


def _for_stream(problem: Problem, limits: Limits, frame: Frame) -> _Sharing:
    width, run, wanted = (
        problem.spec.running_width,
        problem.reduced[0],
        limits.compute_units * TASKS_PER_CORE,
    )
    lane = cpu.fastest(problem.kept, width)
    if lane.extent < width and frame.outputs >= MIN_CHUNK * width:
        cut = _fitted(problem, limits, frame, _Sharing(None, width, width, ROW_STAGE))
        return _chunked(
            frame, cut, min(CPU_CHUNK, frame.outputs * problem.outputs // (2 * wanted * width))
        )
    stage, strip = ROW_STAGE, width
    if pace(lane) < pace(run):
        stage = min(ROW_STAGE, max(COLUMN_STAGE, round_up(frame.window, TILE_DEPTH)))
        strips = ceil_div(lane.extent, CPU_STRIP_BYTES // problem.itemsize)
        strips = min(
            max(strips, ceil_div(wanted, problem.outputs // lane.extent)),
            ceil_div(lane.extent, 8 * width),
        )
        strip = round_up(ceil_div(lane.extent, strips), 2 * width)
    cut = _fitted(problem, limits, frame, _Sharing(lane, width, strip, stage))
    tasks = ceil_div(lane.extent, cut.strip) * problem.outputs // lane.extent
    # A scan in chunks reads twice.
    is_enough = tasks * (1 if frame.window else 2) >= (
        wanted if frame.window else limits.compute_units
    )
    return _chunked(frame, cut, frame.outputs if is_enough else frame.outputs * tasks // wanted)


def _switches(
    problem: Problem, cut: _Sharing, lane: Position
) -> tuple[LoadSwitches, RunningSwitches]:
    run = problem.reduced[0]
    is_along = cut.lane is None or pace(run) < pace(cut.lane)
    loads = cpu.accesses(problem, run.stride, lane if cut.lane else times(run.stride, cut.chunk))
    prefetch = Prefetch.ALONG_ROWS if is_along else Prefetch.ACROSS_COLUMNS
    return loads, RunningSwitches(prefetch=prefetch, writes_rows=int(run.stride.out == 1))


def _running(problem: Problem, frame: Frame, cut: _Sharing) -> Running:
    block, stage_length = _block(frame, cut.stage), _stage_length(frame, cut.stage)
    return frame.table()._replace(
        block=block,
        overhang=frame.window % block,
        stage_length=min(stage_length, cut.chunk),
        columns=problem.outputs,
        **_local_layout(problem, frame, cut)[0],
    )


def _add_launch(
    builder: Builder, problem: Problem, frame: Frame, cut: _Sharing, written: Written, plane: int
) -> None:
    """`plane` is that of the states that it writes as totals, or that it starts from, if any."""
    request, run = problem.request, problem.reduced[0]
    # A window's cores are numbered by block, and a scan's carries by chunk.
    state_step = 0 if frame.window else problem.outputs
    chunks = Axis(ceil_div(frame.outputs, cut.chunk), Position(along=cut.chunk, state=state_step))
    lane, others = chunks, list(problem.kept)
    if cut.lane:
        lane, others = cut.lane, [*without(problem.kept, cut.lane), chunks]
    step = lane.stride._replace(across=1)
    tasks = [Axis(ceil_div(lane.extent, cut.strip), times(step, cut.strip)), *others]
    if cut.lane and pace(run) < pace(lane):
        tasks.insert(0, tasks.pop())  # One task then reads on where the last one stopped.
    task_bytes = cut.strip * cut.chunk * problem.itemsize
    layout = Layout(problem.start, run.stride, step, run.extent, cut.chunk)._replace(
        tasks_per_group=max(1, cpu.TASK_BYTES // task_bytes),
        lane_length=lane.extent,
        strip=cut.strip,
    )
    to = destination(request, frame.state_plane, frame.state_buffer)
    earlier = States("partials", plane) if plane else None
    if written == Written.TOTALS:
        earlier = None
        to = destination(request, plane, "blocks" if frame.is_of_blocks else "partials")
    cores, carries = (earlier, None) if frame.window else (None, earlier)
    loads, running = _switches(problem, cut, step)
    switches = [
        TaskSwitches(run_step=problem.itemsize * (run.stride.x == problem.itemsize)),
        loads,
        request_switches(request, writes_states=bool(to.states)),
        frame.switches(written),
        running._replace(
            stage=cut.stage,
            all_valid=int(is_all_valid(problem, frame)),
            windowed=int(frame.window > 0),
            has_cores=int(bool(cores)),
            has_carries=int(bool(carries)),
        ),
    ]
    builder.launch(
        problem.spec,
        "running_stream",
        layout,
        switches,
        RunningArguments(load_arguments(problem), cores, carries, *to),
        tasks,
        local_bytes=_local_layout(problem, frame, cut)[1],
        details=_running(problem, frame, cut),
        known_ranks=2,
    )


def _add_cores(builder: Builder, problem: Problem, frame: Frame, cut: _Sharing) -> int:
    """Find the cores of a long window: the state of each block, and then windows of those states.

    Return the size of the cores' plane, or 0 if the window needs none.
    """
    block, columns, request = _block(frame, cut.stage), problem.outputs, problem.request
    if frame.window <= cut.stage:
        return 0
    totals, cores = frames_of_cores(frame, block)
    counts = totals.outputs // block, cores.outputs
    planes = [round_up(count * columns, PLANE_ALIGNMENT) for count in counts]
    for name, plane in zip(("blocks", "partials"), planes, strict=True):
        builder.scratch(name, plane * state_bytes(request))
    totals_cut = _fitted(problem, builder.limits, totals, cut)._replace(chunk=block)
    _add_launch(builder, problem, totals, totals_cut, Written.TOTALS, planes[0])
    step = Position(state=columns, out=columns)
    of_blocks = Problem(request, {}, Position(), (adjacent(columns),), (Axis(counts[0], step),))
    cores = cores._replace(state_plane=planes[1], state_buffer="partials")
    add_windows_of_states(builder, of_blocks, cores, States("blocks", planes[0]))
    return planes[1]


def _add_scan_totals(builder: Builder, problem: Problem, frame: Frame, cut: _Sharing) -> int:
    """Find each chunk's total and then its carry. Return the size of the carries' plane, if any."""
    count = ceil_div(frame.outputs, cut.chunk)
    if count == 1 and not (frame.resumes or frame.gives_total):
        return 0
    plane = round_up(count * problem.outputs, PLANE_ALIGNMENT)
    _add_launch(builder, problem, frame, cut, Written.TOTALS, plane)
    add_carries(builder, problem, frame, count)
    return plane


def add_stream(builder: Builder, problem: Problem, frame: Frame) -> None:
    if (
        frame.window
        and frame.back >= frame.outputs - 1
        and not (frame.lead or frame.boundary or frame.state_plane)
    ):
        frame = frame._replace(window=0)  # Each window starts before the axis, so this is a scan.
    limits, cut = builder.limits, _for_stream(problem, builder.limits, frame)
    builder.headline(problem, "running_stream", builder.forced or panels.ALONE.policy(limits, 1))
    plane = (_add_cores if frame.window else _add_scan_totals)(builder, problem, frame, cut)
    _add_launch(builder, problem, frame, cut, frame.written, plane)
