"""Launches for scans and moving windows. The problem's one reduced axis is the one they go along.

Here `out` moves through the results, and `state` numbers the sequences.
"""

from typing import Any, NamedTuple

from ..._kernels.abi.axes import TILE_DEPTH
from ..._kernels.abi.loads import LoadSwitches
from ..._kernels.abi.results import States
from ..._kernels.abi.running import Prefetch, Running, RunningArguments, RunningSwitches, Written
from ..._kernels.abi.tasks import Layout, Position, TaskSwitches
from ..arguments import destination, load_arguments
from ..axes.merges import adjacent
from ..hardware import cpu, panels, watchdog
from ..order.agents import local_room
from ..plan import PLANE_ALIGNMENT, Builder, Hints
from ..problem import (
    Axis,
    Limits,
    Problem,
    ceil_div,
    pace,
    power_of_two_above,
    round_up,
    times,
    without,
)
from ..switches import load_switches, request_switches
from .carries import FAN, add_carries
from .frames import MAX_WINDOW, Frame, state_bytes, takes_panel
from .ranges import add_windows_of_states

ROW_STAGE, COLUMN_STAGE, GPU_STAGE = 64, 16, 32
GPU_TEAM, MIN_GPU_LANES = 64, 32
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


def core_block(limits: Limits, frame: Frame) -> int:
    """Return the usual block length of a window that needs cores, or 0 if it needs none.

    A core is the run of whole blocks that all the windows of one block share.
    """
    stage = ROW_STAGE if limits.is_cpu else GPU_STAGE
    return _block(frame, stage) if frame.window > stage else 0


def _stage_length(frame: Frame, stage: int) -> int:
    block = _block(frame, stage)
    return block if frame.window > stage else stage // block * block


def _passes(frame: Frame) -> int:
    """The most times that one launch goes over a value."""
    return 3 if frame.window else 1


def _is_all_valid(problem: Problem, frame: Frame) -> bool:
    skips = problem.request.skip_nan or "mask" in problem.operands
    return not (skips or frame.window or frame.lead or frame.gives_total or frame.is_of_blocks)


def _local_layout(problem: Problem, frame: Frame, cut: _Sharing) -> tuple[dict[str, int], int]:
    """Return the offsets of what lies in local memory, and its total size in bytes."""
    spec, cells, state = problem.spec, cut.stage * (cut.breadth + 2), state_bytes(problem.request)
    inputs = spec.value_bytes * (not _is_all_valid(problem, frame)) + spec.value_bytes * sum(
        name in problem.operands for name in ("x", "y", "weights")
    )
    widest = max(spec.value_bytes, spec.number_type.itemsize)
    results = sum(
        max(widest, dtype.itemsize, 8 * (dtype.kind not in "fc" or frame.as_floats > 0))
        for _, dtype in problem.request.results
    )
    results = state if frame.state_plane else results
    states_at = round_up(cells * inputs, 64)
    suffixes_at = round_up(states_at + (0 if frame.window else 3) * cut.strip * state, 64)
    results_at = round_up(suffixes_at + bool(frame.window) * cut.stage * cut.breadth * state, 64)
    offsets = {"states_at": states_at, "suffixes_at": suffixes_at, "results_at": results_at}
    return offsets, results_at + cells * results


def _fitted(
    problem: Problem, limits: Limits, frame: Frame, cut: _Sharing, *, is_panel: bool
) -> _Sharing:
    """Shrink the strip, the breadth and then the stage, until they fit in local memory."""
    while _local_layout(problem, frame, cut)[1] > local_room(limits):
        if cut.strip > cut.breadth:
            cut = cut._replace(strip=round_up(cut.strip // 2, cut.breadth))
        elif is_panel and cut.breadth > cut.stage:
            cut = cut._replace(breadth=cut.breadth // 2, strip=cut.breadth // 2)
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
        cut = _fitted(
            problem, limits, frame, _Sharing(None, width, width, ROW_STAGE), is_panel=False
        )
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
    cut = _fitted(problem, limits, frame, _Sharing(lane, width, strip, stage), is_panel=False)
    tasks = ceil_div(lane.extent, cut.strip) * problem.outputs // lane.extent
    # A scan in chunks reads twice.
    is_enough = tasks * (1 if frame.window else 2) >= (
        wanted if frame.window else limits.compute_units
    )
    return _chunked(frame, cut, frame.outputs if is_enough else frame.outputs * tasks // wanted)


def _for_panel(problem: Problem, limits: Limits, frame: Frame) -> _Sharing:
    chunks = limits.resident_items // (2 * problem.outputs)
    chunks = max(
        1, min(chunks if frame.window else min(chunks, FAN * FAN), frame.outputs // MIN_CHUNK)
    )
    lane = cpu.fastest(problem.kept, MIN_GPU_LANES)
    is_kept = lane.extent >= min(MIN_GPU_LANES, chunks)
    # A window's suffixes take much room, so a short one has half the stage.
    stage = GPU_STAGE // 2 if 0 < frame.window <= GPU_STAGE // 2 else GPU_STAGE
    breadth = max(
        stage,
        min(
            GPU_TEAM if frame.window or pace(lane) < pace(problem.reduced[0]) else GPU_STAGE,
            limits.max_group_size // 2,
            power_of_two_above(lane.extent if is_kept else chunks),
        ),
    )
    cut = _fitted(
        problem,
        limits,
        frame,
        _Sharing(lane if is_kept else None, breadth, breadth, stage),
        is_panel=True,
    )
    longest = watchdog.most_values(limits, problem.formulas) // (2 * _passes(frame))
    return _chunked(frame, cut, min(ceil_div(frame.outputs, chunks), longest))


def _switches(
    problem: Problem, cut: _Sharing, lane: Position, *, is_panel: bool
) -> tuple[LoadSwitches, RunningSwitches]:
    run = problem.reduced[0]
    is_along = cut.lane is None or pace(run) < pace(cut.lane)
    if is_panel:
        return load_switches(problem), RunningSwitches(along=int(is_along))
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
        fan=FAN,
        **_local_layout(problem, frame, cut)[0],
    )


def _add_launch(
    builder: Builder,
    problem: Problem,
    frame: Frame,
    cut: _Sharing,
    written: Written,
    planes: list[int],
) -> None:
    """Add one launch of the running kernel.

    `planes` holds the plane sizes of the states that it writes as totals, or that it starts from.
    """
    limits, request, run = builder.limits, problem.request, problem.reduced[0]
    is_panel = takes_panel(builder)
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
        tasks_per_group=max(1, cpu.TASK_BYTES // task_bytes) if limits.is_cpu else 1,
        lane_length=lane.extent,
        strip=cut.strip,
    )
    to = destination(request, frame.state_plane, frame.state_buffer)
    earlier: list[States | None] = list(map(States, ("partials", "totals"), planes))
    if written == Written.TOTALS:
        to, earlier = (
            destination(request, planes[0], "blocks" if frame.is_of_blocks else "partials"),
            [],
        )
    near, far = [*earlier, None, None][:2]
    starts: tuple[Any, Any, Any] = (near, None, None) if frame.window else (None, near, far)
    loads, running = _switches(problem, cut, step, is_panel=is_panel)
    run_step = problem.itemsize * (run.stride.x == problem.itemsize)
    switches = [
        TaskSwitches(cut.breadth if is_panel else 1, run_step=run_step),
        loads,
        request_switches(request, writes_states=bool(to.states)),
        frame.switches(written),
        running._replace(
            stage=cut.stage,
            all_valid=int(_is_all_valid(problem, frame)),
            windowed=int(frame.window > 0),
            has_cores=int(bool(frame.window and earlier)),
            carry_levels=0 if frame.window else len(earlier),
        ),
    ]
    builder.launch(
        problem.spec,
        "running_panel" if is_panel else "running_stream",
        layout,
        switches,
        RunningArguments(load_arguments(problem), *starts, *to),
        tasks,
        group_size=cut.breadth if is_panel else 1,
        local_bytes=_local_layout(problem, frame, cut)[1],
        details=_running(problem, frame, cut),
        known_ranks=2,
        task_values=cut.strip * min(cut.chunk, frame.outputs) * _passes(frame),
        hints=Hints(scatters=is_panel),
    )


def _add_cores(builder: Builder, problem: Problem, frame: Frame, cut: _Sharing) -> list[int]:
    """Find the cores of a long window: the state of each block, and then windows of those states.

    Return the plane size of the cores in a list, which is empty if the window needs none.
    """
    block, columns, request = _block(frame, cut.stage), problem.outputs, problem.request
    if frame.window <= cut.stage:
        return []
    blocks, in_core = ceil_div(frame.outputs, block), frame.window // block - 1
    earlier = in_core if frame.boundary else min(in_core, ceil_div(max(0, frame.lead), block))
    count = max(1, earlier + blocks - 1)
    planes = [round_up(states * columns, PLANE_ALIGNMENT) for states in (count, blocks)]
    for name, plane in zip(("blocks", "partials"), planes, strict=True):
        builder.scratch(name, plane * state_bytes(request))
    totals = Frame(count * block, lead=frame.lead - earlier * block, boundary=frame.boundary)
    totals = totals._replace(is_of_blocks=True)
    totals_cut = _fitted(problem, builder.limits, totals, cut, is_panel=takes_panel(builder))
    _add_launch(
        builder, problem, totals, totals_cut._replace(chunk=block), Written.TOTALS, planes[:1]
    )
    step = Position(state=columns, out=columns)
    of_blocks = Problem(request, {}, Position(), (adjacent(columns),), (Axis(count, step),))
    cores = Frame(blocks, in_core, earlier - 1, state_plane=planes[1], state_buffer="partials")
    add_windows_of_states(builder, of_blocks, cores, States("blocks", planes[0]))
    return planes[1:]


def _add_scan_totals(builder: Builder, problem: Problem, frame: Frame, cut: _Sharing) -> list[int]:
    """Find each chunk's total and then its carry. Return the carries' plane size at each level."""
    count = ceil_div(frame.outputs, cut.chunk)
    if count == 1 and not (frame.resumes or frame.gives_total):
        return []
    levels = [count, ceil_div(count, FAN)] if count > FAN and takes_panel(builder) else [count]
    planes = [round_up(states * problem.outputs, PLANE_ALIGNMENT) for states in levels]
    _add_launch(builder, problem, frame, cut, Written.TOTALS, planes)
    add_carries(builder, problem, frame, levels)
    return planes


def add_running(builder: Builder, problem: Problem, frame: Frame) -> None:
    limits, is_panel = builder.limits, takes_panel(builder)
    traversal = "running_panel" if is_panel else "running_stream"
    if not problem.outputs * frame.outputs:
        builder.untiled(traversal)
        return
    cut = (_for_panel if is_panel else _for_stream)(problem, limits, frame)
    team = cut.breadth if is_panel else 1
    builder.headline(problem, traversal, builder.forced or panels.Panel(1, team).policy(limits, 1))
    planes = (_add_cores if frame.window else _add_scan_totals)(builder, problem, frame, cut)
    written = Written.STATES if frame.state_plane else Written.RESULTS
    _add_launch(builder, problem, frame, cut, written, planes)
