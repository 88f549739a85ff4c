"""Launches for scans and moving windows. The problem's one reduced axis is the one they go along.

Here `out` moves through the results, and `state` numbers the sequences.
"""

from typing import Any, NamedTuple

from .._kernels.abi import TILE_DEPTH, Access, Layout, Position, Running, Switches
from . import cpu, panels, watchdog
from .crews import local_room
from .plan import PLANE_ALIGNMENT, Builder, Hints
from .problem import (
    Axis,
    Limits,
    Problem,
    ceil_div,
    pace,
    power_of_two_above,
    round_up,
    simplify,
    size_of,
    times,
    without,
)
from .requests import Request, Stored
from .sorting import team_of
from .switches import (
    access_switches,
    destination,
    leaf_arguments,
    reading_switches,
    request_switches,
)

MAX_WINDOW = (1 << 30) - 1
COUNT_BYTES = 4  # beside each state
CHECKPOINT_BYTES = 32 << 20
ROW_STAGE, COLUMN_STAGE, GPU_STAGE = 64, 16, 32
GPU_TEAM, MIN_GPU_LANES = 64, 32
CPU_CHUNK, MIN_CHUNK = 1 << 14, 128
CPU_STRIP_BYTES, TASKS_PER_CORE = 1 << 13, 8
FAN = 256  # chunks whose carries one work-item of a GPU finds


class Frame(NamedTuple):
    """A window frame, as in SQL: result i is of the `window` values that end at `i + lead`.

    A `window` of 0 takes all the values up to there, which makes a scan.
    """

    outputs: int
    window: int = 0
    lead: int = 0
    min_count: int = 0
    fills: tuple[int, int, int] = (0, 0, 0)  # as in the kernel's table
    as_floats: int = 0
    reverse: bool = False
    resumes: bool = False  # from the states in "earlier"
    gives_total: bool = False  # in the result "total"


def along_axis(
    request: Request,
    shape: tuple[int, ...],
    operands: dict[str, Stored],
    axis: int,
    out_strides: tuple[int, ...],
    frame: Frame,
) -> Problem:
    def renamed(position: Position) -> Position:
        return position._replace(out=position.output, state=position.out, output=0, reduced_index=0)

    row = simplify(
        request, (*shape[:axis], 1, *shape[axis + 1 :]), operands, (axis,), output=out_strides
    )
    run = Position(
        **{name: own.strides[axis] for name, own in row.operands.items()}, out=out_strides[axis]
    )
    start = renamed(row.start)
    if frame.reverse:
        last = times(run, max(0, shape[axis] - 1))._replace(out=run.out * (frame.outputs - 1))
        start, run = Position(*map(sum, zip(start, last, strict=True))), times(run, -1)
    kept = tuple(Axis(extent, renamed(stride)) for extent, stride in row.kept)
    return row._replace(start=start, kept=kept, reduced=(Axis(shape[axis], run),))


def state_bytes(request: Request) -> int:
    return request.spec.state_bytes + COUNT_BYTES


def total_bytes(request: Request, columns: int) -> int:
    return round_up(columns, PLANE_ALIGNMENT) * state_bytes(request)


class _Cut(NamedTuple):
    """How the sequences are shared out."""

    lane: Axis | None  # None if the lanes are chunks
    crew: int
    strip: int
    stage: int
    chunk: int = 0


def _periods(frame: Frame, stage: int) -> dict[str, int]:
    window = frame.window or stage
    length = stage // window * window or stage
    return {
        "stage_length": length,
        "period": max(length, window),
        "stages": ceil_div(window, stage),
    }


def _passes(frame: Frame) -> int:
    """The most times that one launch goes over a value."""
    return 3 if frame.window else 1


def _is_all_valid(problem: Problem, frame: Frame) -> bool:
    skips = problem.request.skip_nan or "mask" in problem.operands
    return not (skips or frame.window or frame.lead or frame.gives_total)


def _places(problem: Problem, frame: Frame, cut: _Cut) -> tuple[dict[str, int], int]:
    """Of what lies in local memory, and its size."""
    spec, cells, state = problem.spec, cut.stage * (cut.crew + 2), state_bytes(problem.request)
    inputs = COUNT_BYTES * (not _is_all_valid(problem, frame)) + spec.value_bytes * sum(
        name in problem.operands for name in ("x", "y", "weights")
    )
    widest = max(spec.value_bytes, spec.number_type.itemsize)
    results = sum(
        max(widest, dtype.itemsize, 8 * (dtype.kind not in "fc" or frame.as_floats > 0))
        for _, dtype in problem.request.results
    )
    states_at = round_up(cells * inputs, 64)
    suffixes_at = round_up(states_at + (1 if frame.window else 3) * cut.strip * state, 64)
    results_at = round_up(suffixes_at + bool(frame.window) * cut.stage * cut.crew * state, 64)
    places = {"states_at": states_at, "suffixes_at": suffixes_at, "results_at": results_at}
    return places, results_at + cells * results


def _fitted(problem: Problem, limits: Limits, frame: Frame, cut: _Cut, *, is_panel: bool) -> _Cut:
    checkpoints = frame.window // cut.stage * state_bytes(problem.request) * limits.compute_units
    widest = max(cut.crew, CHECKPOINT_BYTES // max(1, checkpoints) // cut.crew * cut.crew)
    cut = cut._replace(strip=min(cut.strip, widest))
    while _places(problem, frame, cut)[1] > local_room(limits):
        if cut.strip > cut.crew:
            cut = cut._replace(strip=round_up(cut.strip // 2, cut.crew))
        elif is_panel and cut.crew > cut.stage:
            cut = cut._replace(crew=cut.crew // 2, strip=cut.crew // 2)
        elif cut.stage > TILE_DEPTH:
            cut = cut._replace(stage=round_up(cut.stage // 2, TILE_DEPTH))
        else:
            raise ValueError(
                f"the reducer's state is too large for the local memory of {limits.name}"
            )
    return cut


def _chunked(frame: Frame, cut: _Cut, wanted_length: int) -> _Cut:
    period = _periods(frame, cut.stage)["period"]
    periods = ceil_div(min(max(wanted_length, MIN_CHUNK), frame.outputs, MAX_WINDOW), period)
    # An odd number keeps the chunks out of one cache set.
    return cut._replace(chunk=(periods | 1) * period)


def _for_stream(problem: Problem, limits: Limits, frame: Frame) -> _Cut:
    width, run, wanted = (
        problem.spec.running_width,
        problem.reduced[0],
        limits.compute_units * TASKS_PER_CORE,
    )
    lane = cpu.fastest(problem.kept, width)
    if lane.extent < width and frame.outputs >= MIN_CHUNK * width:
        cut = _fitted(problem, limits, frame, _Cut(None, width, width, ROW_STAGE), is_panel=False)
        return _chunked(
            frame, cut, min(CPU_CHUNK, frame.outputs * problem.outputs // (2 * wanted * width))
        )
    stage, strip = ROW_STAGE, width
    if pace(lane) < pace(run):
        stage = (
            round_up(frame.window, TILE_DEPTH)
            if COLUMN_STAGE < frame.window <= ROW_STAGE
            else COLUMN_STAGE
        )
        strips = ceil_div(lane.extent, CPU_STRIP_BYTES // problem.itemsize)
        strips = min(
            max(strips, ceil_div(wanted, problem.outputs // lane.extent)),
            ceil_div(lane.extent, 8 * width),
        )
        strip = round_up(ceil_div(lane.extent, strips), 2 * width)
    cut = _fitted(problem, limits, frame, _Cut(lane, width, strip, stage), is_panel=False)
    tasks = ceil_div(lane.extent, cut.strip) * problem.outputs // lane.extent
    # A scan in chunks reads twice.
    is_enough = tasks * (1 if frame.window else 2) >= (
        wanted if frame.window else limits.compute_units
    )
    return _chunked(frame, cut, frame.outputs if is_enough else frame.outputs * tasks // wanted)


def _for_panel(problem: Problem, limits: Limits, frame: Frame) -> _Cut:
    chunks = limits.resident_items // (2 * problem.outputs)
    chunks = max(
        1, min(chunks if frame.window else min(chunks, FAN * FAN), frame.outputs // MIN_CHUNK)
    )
    lane = cpu.fastest(problem.kept, MIN_GPU_LANES)
    is_kept = lane.extent >= min(MIN_GPU_LANES, chunks)
    # A window's suffixes take much room, so its stage is halved unless one block then just fits.
    stage = (
        GPU_STAGE // 2
        if frame.window and not GPU_STAGE // 2 < frame.window <= GPU_STAGE
        else GPU_STAGE
    )
    crew = max(
        stage,
        min(
            GPU_TEAM,
            limits.max_group_size // 2,
            power_of_two_above(lane.extent if is_kept else chunks),
        ),
    )
    cut = _fitted(
        problem, limits, frame, _Cut(lane if is_kept else None, crew, crew, stage), is_panel=True
    )
    # Whole windows can make a chunk longer than it was asked to be.
    longest = watchdog.most_values(limits, problem.formulas) // (2 * _passes(frame))
    return _chunked(frame, cut, min(ceil_div(frame.outputs, chunks), longest))


def _switches(problem: Problem, cut: _Cut, lane: Position, *, is_panel: bool) -> Switches:
    run = problem.reduced[0]
    is_along = cut.lane is None or pace(run) < pace(cut.lane)
    if is_panel:
        return access_switches(problem.operands, lambda _: Access.GATHER)._replace(
            team=cut.crew, along=int(is_along)
        )
    switches = cpu.accesses(problem, run.stride, lane if cut.lane else times(run.stride, cut.chunk))
    return switches._replace(prefetch=int(not is_along), writes_rows=int(run.stride.out == 1))


def _add_level(
    builder: Builder, problem: Problem, count: int, fan: int, switches: Switches, **buffers: Any
) -> None:
    columns, team = (
        problem.outputs,
        team_of(builder.limits, 64 if problem.outputs >= MIN_GPU_LANES else 8),
    )
    runs = Axis(ceil_div(count, fan), Position(state=fan * columns, out=columns, along=fan))
    per_group = ceil_div(1024, fan) if builder.limits.is_cpu else team
    layout = Layout(
        Position(), Position(state=columns), Position(), count, fan, tasks_per_group=per_group
    )
    tasks = [Axis(columns, Position(state=1, out=1)), runs]
    builder.launch(
        problem.spec,
        "carries",
        layout,
        switches,
        tasks,
        group_size=team,
        hints=Hints(scatters=True),
        **buffers,
    )


def _add_carries(
    builder: Builder, problem: Problem, frame: Frame, counts: list[int], switches: Switches
) -> None:
    """`counts` are the states of a column at each level."""
    names = [*["partials", "totals"][: len(counts)], "total"]
    planes = [round_up(count * problem.outputs, PLANE_ALIGNMENT) for count in (*counts, 1)]
    for name, plane in zip(names, planes, strict=True):
        if name != "total" or not frame.gives_total:
            builder.scratch(name, plane * state_bytes(problem.request))
    for level, count in enumerate(counts):
        is_top = level == len(counts) - 1
        buffers = {"partials": names[level], "partials_plane": planes[level], "source": "earlier"}
        buffers |= {"states": names[level + 1], "states_plane": planes[level + 1]}
        own = switches._replace(resumes=int(is_top and frame.resumes))
        _add_level(builder, problem, count, count if is_top else FAN, own, **buffers)


def add_running(builder: Builder, problem: Problem, frame: Frame) -> None:
    limits, run, columns = builder.limits, problem.reduced[0], problem.outputs
    is_panel = panels.applies(builder.forced, limits) if builder.forced else not limits.is_cpu
    if not (is_panel or frame.resumes or frame.gives_total):
        problem = problem.serially(limits)
    request = problem.request
    traversal = "running_panel" if is_panel else "running_stream"
    if not columns * frame.outputs:
        builder.untiled(traversal)
        return
    cut = (_for_panel if is_panel else _for_stream)(problem, limits, frame)
    team, count = cut.crew if is_panel else 1, ceil_div(frame.outputs, cut.chunk)
    builder.headline(problem, traversal, builder.forced or panels.Panel(1, team).policy(limits, 1))
    chunks = Axis(count, Position(along=cut.chunk, state=columns))
    lane, others = (
        (cut.lane, [*without(problem.kept, cut.lane), chunks])
        if cut.lane
        else (chunks, problem.kept)
    )
    step = lane.stride._replace(across=1)
    tasks = [Axis(ceil_div(lane.extent, cut.strip), times(step, cut.strip)), *others]
    (places, local_bytes), periods = _places(problem, frame, cut), _periods(frame, cut.stage)
    checkpoint_bytes = round_up((periods["stages"] - 1) * cut.strip * state_bytes(request), 64)
    task_bytes = cut.strip * cut.chunk * problem.itemsize
    per_group = max(1, cpu.TASK_BYTES // task_bytes if limits.is_cpu else 1)
    groups_at_once = ceil_div(size_of(tasks), per_group)
    if checkpoint_bytes:
        groups_at_once = max(1, min(groups_at_once, CHECKPOINT_BYTES // checkpoint_bytes))
    builder.scratch("counts", groups_at_once * checkpoint_bytes)
    levels = [count, ceil_div(count, FAN)] if count > FAN and is_panel else [count]
    levels = (
        [] if frame.window or (count == 1 and not (frame.resumes or frame.gives_total)) else levels
    )
    planes = [round_up(states * columns, PLANE_ALIGNMENT) for states in levels]
    running = Running(frame.outputs, frame.window or 1, frame.lead, **periods, **places)._replace(
        min_count=frame.min_count,
        **dict(zip(("single_fill", "double_fill", "integer_fill"), frame.fills, strict=True)),
        checkpoint_bytes=checkpoint_bytes,
        columns=columns,
        fan=FAN,
        far_plane=planes[-1] if planes else 0,
    )
    layout = Layout(problem.start, run.stride, step, run.extent, cut.chunk)._replace(
        tasks_per_group=per_group, lane_length=lane.extent, strip=cut.strip
    )
    switches = _switches(problem, cut, step, is_panel=is_panel)._replace(
        stage=cut.stage,
        all_valid=int(_is_all_valid(problem, frame)),
        windowed=min(2, periods["stages"]) * bool(frame.window),
        run_step=problem.itemsize * (run.stride.x == problem.itemsize),
    )
    shared: Any = {
        "group_size": team,
        "local_bytes": local_bytes,
        "details": running,
        "known_ranks": 2,
        "task_values": cut.strip * min(cut.chunk, frame.outputs) * _passes(frame),
        "most_groups": groups_at_once,
    }
    shared |= leaf_arguments(problem.operands) | {"hints": Hints(scatters=is_panel)}
    if levels:
        first = switches._replace(**reading_switches(request, problem.operands, writes_states=True))
        builder.launch(
            problem.spec,
            traversal,
            layout,
            first,
            tasks,
            **shared,
            **destination(request, planes[0], "partials"),
        )
        _add_carries(
            builder,
            problem,
            frame,
            levels,
            Switches(**request_switches(request, writes_states=True)),
        )
        shared["partials_plane"] = planes[0]
    switches = switches._replace(
        **reading_switches(request, problem.operands, writes_states=False),
        carries=len(levels),
        fills=int(frame.min_count > 0),
        as_floats=frame.as_floats,
    )
    builder.launch(
        problem.spec, traversal, layout, switches, tasks, **shared, **destination(request, 0)
    )
