"""Laying out the traversal of order statistics, and the small steps between its launches."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..._kernels.abi import BOARD_BYTES, TILE_DEPTH, Access, Layout, Position, Spans, Switches
from ..._kernels.catalog import ReducerSpec
from ..collections.sorting import team_of
from ..collections.spans import Walked, stream_accesses
from ..hardware import cpu, panels, watchdog
from ..plan import Builder, Hints
from ..problem import (
    MAX_BLOCK,
    UNIT_AXIS,
    Axis,
    Limits,
    Problem,
    blocks_of,
    ceil_div,
    pace,
    power_of_two_below,
    round_up,
    size_of,
    times,
    without,
)
from ..requests import Request
from ..switches import access_switches, leaf_arguments, reading_switches, result_sizes

MIN_ALONG = 128  # a shorter slice is best left to one lane
GPU_LOCAL_BYTES = 48 << 10
MIN_GPU_ITEMS = 32
TASKS_PER_CORE = 4
MAX_TASK_VALUES = 1 << 30  # a bin in local memory has 32 bits
CPU_LONE_TASKS = 256  # the tasks of `add_lone_tasks` in one work-group
WORDS_PER_FILL = 1 << 13


class Slices(NamedTuple):
    """The slices of a problem, or of its spans. A slice's number is its place in `out`."""

    problem: Problem
    arguments: Mapping[str, Any] = {}
    walked: Walked | None = None
    longest: int = 0  # the length of the longest span


class Slots(NamedTuple):
    """The slices as the steps between tallies see them."""

    size: int
    first_out: int = 0
    columns: int = 0  # if not 0, each entry of the table "chosen" stands for this many slices


class Crew(NamedTuple):
    """What goes through a slice: the lanes of a packet, or a team of work-items."""

    kind: str  # "along" or "across" for a packet, or "panel"
    run: Axis
    lane: Axis = UNIT_AXIS
    panel: panels.Panel = panels.ALONE


def from_slot_zero(problem: Problem, given: Mapping[str, Any]) -> tuple[Slices, Slots]:
    """Number the slices from 0, for scratch memory. Reversed axes start at their far ends."""
    start = sum((1 - axis.extent) * axis.stride.out for axis in problem.kept if axis.stride.out < 0)
    slices = Slices(problem._replace(start=problem.start._replace(out=start)), given)
    return slices, Slots(problem.outputs, problem.start.out - start)


def depth_of(slices: Slices) -> int:
    return slices.walked.mean_length if slices.walked else slices.problem.depth


def local_room(limits: Limits) -> int:
    return limits.local_bytes if limits.is_cpu else min(limits.local_bytes, GPU_LOCAL_BYTES)


def stream_crew(slices: Slices) -> Crew:
    problem, walked, width = slices.problem, slices.walked, slices.problem.spec.width
    lane = problem.kept[0] if walked else cpu.fastest(problem.kept, width)
    length = walked.mean_length // 2 if walked else (run := cpu.inner_run(problem)).extent
    run = problem.reduced[0] if walked else run
    fills_lanes = length >= width and not (walked and walked.is_indexed)
    if (
        problem.depth
        and lane.extent >= width
        and (pace(lane) < pace(run) or length < MIN_ALONG or not fills_lanes)
    ):
        return Crew("across", cpu.fastest(problem.reduced, TILE_DEPTH), lane)
    return Crew("along" if fills_lanes else "panel", run)


def panel_crew(slices: Slices, limits: Limits, team: int, team_bytes: int) -> Crew:
    """Make a crew with as many teams as local memory has room for."""
    items = min(panels.GROUP_SIZE, limits.max_group_size // 2)
    fitting = local_room(limits) // (team_bytes + BOARD_BYTES * team)
    teams = power_of_two_below(min(items // min(team, items), fitting))
    return Crew(
        "panel", panels.panel_run(slices.problem), panel=panels.Panel(min(team, items), teams)
    )


def _switches_and_prefetch(slices: Slices, crew: Crew, block: int) -> tuple[Switches, int]:
    """Return the traversal's switches, and how many bytes ahead the CPU prefetches."""
    problem, walked, (kind, run, lane, panel) = slices.problem, slices.walked, crew
    if kind == "panel":
        switches = access_switches(problem.operands, lambda _: Access.GATHER)
        if walked or problem.is_tiny:
            return switches._replace(tail=problem.spec.panel_depth, team=panel.team), 0
        return panels.panel_switches(problem, run, panel), 0
    if walked:
        switches = stream_accesses(problem, walked, is_along=kind == "along")
    else:
        switches = cpu.accesses(problem, run.stride, (run if kind == "along" else lane).stride)
    switches = switches._replace(tail=TILE_DEPTH, prefetch=1, companions=cpu.companions(problem))
    if kind == "along":
        doublings = 0 if walked else cpu.stream_doublings(problem, run, block)
        ahead = cpu.STREAM_PREFETCH_BYTES if doublings else cpu.BLOCK_PREFETCH_BYTES
        return switches._replace(stream_doublings=doublings), ahead
    is_rows = pace(run) < pace(lane) and not walked
    ahead = problem.spec.width * lane.stride.x if is_rows else cpu.ROW_PREFETCH_BYTES // 2
    return switches._replace(across=1, short_rows=int(is_rows)), ahead


def _tasks(slices: Slices, crew: Crew) -> list[Axis]:
    problem, walked, width = slices.problem, slices.walked, slices.problem.spec.width
    tasks = list(problem.kept)
    if crew.kind == "across":
        packets = Axis(
            ceil_div(crew.lane.extent, width), times(crew.lane.stride._replace(across=1), width)
        )
        tasks = [packets, *without(problem.kept, crew.lane)]
    if not walked:
        return tasks
    # A list names each span's slice itself.
    parts = Axis(
        walked.size, Position(out=problem.outputs * (walked.kind == Spans.OFFSETS), span=1)
    )
    return [parts, *tasks] if problem.runs_along_rows else [*tasks, parts]


def _splits(slices: Slices, limits: Limits, crew: Crew, tasks: int, least_values: int) -> int:
    if slices.walked or not least_values:
        return 1
    depth = slices.problem.depth
    wanted = (
        limits.compute_units * TASKS_PER_CORE
        if limits.is_cpu
        else limits.resident_items // crew.panel.team
    )
    team_values = watchdog.most_values(limits, slices.problem.formulas) * crew.panel.team
    needed = ceil_div(depth, min(MAX_TASK_VALUES, team_values))
    return max(1, min(wanted // tasks, depth // least_values), needed)


def _tasks_per_group(slices: Slices, limits: Limits, crew: Crew, values: int) -> int:
    if not limits.is_cpu:
        return crew.panel.teams
    lanes = slices.problem.spec.width if crew.kind == "across" else 1
    return max(1, cpu.TASK_BYTES // (slices.problem.itemsize * lanes * max(1, values)))


def results_of(request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the switches and arguments of a launch that writes the request's results."""
    sizes = result_sizes({place: dtype for place, (_, dtype) in enumerate(request.results)})
    names = {f"result{place}": name for place, (name, _) in enumerate(request.results)}
    return {"result_sizes": sizes, "unsigned": int(request.unsigned)}, names


def add_crews(
    builder: Builder,
    slices: Slices,
    crew: Crew,
    kernel: tuple[ReducerSpec, str],
    details: Sequence[int],
    kernel_switches: Mapping[str, int],
    team_bytes: int,
    *,
    least_values: int = 0,
    reads: int = 1,
    **arguments: Any,
) -> int:
    """Add a launch that goes through the slices, and return the number of tasks for each slice.

    If `least_values` is not 0, slices are split among tasks that each take at least that many
    values. `reads` estimates a task's time, as a number of reads of its values.
    """
    problem, walked, limits, (kind, run, lane, panel) = (
        slices.problem,
        slices.walked,
        builder.limits,
        crew,
    )
    traversal = f"{kernel[1]}_{'panel' if kind == 'panel' else 'stream'}"
    builder.headline(problem, traversal, panel.policy(limits, 1))
    if not size_of(tasks := _tasks(slices, crew)):
        return 0
    splits, others = (
        _splits(slices, limits, crew, size_of(tasks), least_values),
        without(problem.reduced, run),
    )
    tile = (
        problem.spec.panel_depth * panel.team
        if kind == "panel"
        else TILE_DEPTH * problem.spec.width
    )
    block = round_up(
        max(1, min(ceil_div(run.extent, ceil_div(splits, max(1, size_of(others)))), MAX_BLOCK)),
        tile,
    )
    steps = 1 if walked else ceil_div(run.extent, block) * size_of(others)
    per_task = max(1, ceil_div(steps, splits))
    layout = Layout(
        problem.start, run.stride, (lane if kind == "across" else run).stride, run.extent
    )
    switches, ahead = _switches_and_prefetch(slices, crew, block)
    layout = layout._replace(
        lane=layout.lane._replace(across=1),
        block=block,
        steps=steps,
        steps_per_task=per_task,
        tasks_per_group=_tasks_per_group(slices, limits, crew, depth_of(slices) // splits),
        lane_length=lane.extent,
        ahead=ahead,
        longest_span=slices.longest,
        team_is_adjacent=int(problem.runs_along_rows),
    )
    is_dense = (
        walked.is_dense if walked else run.stride.x == problem.itemsize and not problem.is_tiny
    )
    known = reading_switches(
        problem.request._replace(results=()), problem.operands, writes_states=False
    )
    known |= {"run_step": problem.itemsize * is_dense}
    known |= {"spans": walked.kind, "indexed": int(walked.is_indexed)} if walked else {}
    if least_values:
        known["shares_counts"] = int(bool(walked) or steps > per_task or panel.team > 1)
    builder.launch(
        kernel[0],
        traversal,
        layout,
        switches._replace(**known | kernel_switches),
        [*tasks, Axis(parts := max(1, ceil_div(steps, per_task)), Position(step=per_task))],
        [blocks_of(run, block), *others],
        group_size=panel.items,
        local_bytes=panel.teams * team_bytes + BOARD_BYTES * panel.items,
        hints=Hints(scatters=True),
        known_ranks=2,
        details=details,
        task_values=reads * ceil_div(depth_of(slices), splits),
        **leaf_arguments(problem.operands) | {**slices.arguments} | arguments,
    )
    return parts


def add_lone_tasks(
    builder: Builder,
    slots: Slots,
    kernel: tuple[ReducerSpec, str],
    within: Axis,
    details: Sequence[int],
    switches: Switches,
    **arguments: Any,
) -> None:
    """Add a launch in which one work-item takes each step of the axis `within`, in each slice."""
    tasks, team = (
        [within, Axis(slots.columns or slots.size, Position(state=1, out=1))],
        team_of(builder.limits, 64),
    )
    if slots.columns:
        tasks.append(Axis(slots.size // slots.columns, Position(span=1)))
        switches, arguments["spans"] = switches._replace(spans=Spans.ROWS), "chosen"
    step_items = max(1, within.stride.across // 16)
    per_group = ceil_div(CPU_LONE_TASKS, step_items) if builder.limits.is_cpu else team
    layout = Layout(
        Position(out=slots.first_out),
        Position(state=slots.columns),
        Position(),
        tasks_per_group=per_group,
    )
    builder.untiled(kernel[1])
    builder.launch(*kernel, layout, switches, tasks, group_size=team, details=details, **arguments)


def add_fill(builder: Builder, name: str, words: range, word: int = 0) -> None:
    table = words.start, words.stop, WORDS_PER_FILL, word
    groups, switches = ceil_div(len(words), WORDS_PER_FILL), Switches(team=team_of(builder.limits))
    builder.untiled("fill")
    builder.primitive("fill", table, groups, switches, 0, target=name)
