"""Laying out the traversal of order statistics, and the small steps between its launches."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._kernels.abi.axes import TILE_DEPTH, TileSwitches
from ..._kernels.abi.loads import LoadArguments, LoadSwitches
from ..._kernels.abi.order import BOARD_BYTES, OrderSwitches
from ..._kernels.abi.rows import FillArguments
from ..._kernels.abi.tasks import Arguments, Layout, Position, SpanArguments, Spans, TaskSwitches
from ..._kernels.catalog import ReducerSpec
from ..arguments import load_arguments, span_arguments
from ..collections.sorting import team_of
from ..collections.spans import SpanLayout, stream_accesses, stream_tiles
from ..hardware import cpu, panels, watchdog
from ..plan import Builder, Hints, Records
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
from ..switches import load_switches, request_switches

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
    table: str = ""  # of the spans
    span_layout: SpanLayout | None = None
    longest: int = 0  # the length of the longest span

    @property
    def arguments(self) -> tuple[LoadArguments, SpanArguments | None]:
        """The first two of each kernel that goes through the slices."""
        if not (span_layout := self.span_layout):
            return load_arguments(self.problem), None
        loads = load_arguments(self.problem, is_indexed=span_layout.is_indexed)
        return loads, span_arguments(self.table, span_layout.kind)


class Slots(NamedTuple):
    """The slices as the steps between tallies see them."""

    size: int
    first_out: int = 0
    columns: int = 0  # if not 0, each entry of the table "chosen" stands for this many slices

    @property
    def listed_spans(self) -> str | None:
        return "chosen" if self.columns else None


class AgentPolicy(NamedTuple):
    """What goes through a slice: the lanes of a packet, or a team of work-items."""

    kind: str  # "along" or "across" for a packet, or "panel"
    run: Axis
    lane: Axis = UNIT_AXIS
    panel: panels.Panel = panels.ALONE


def from_slot_zero(problem: Problem) -> tuple[Slices, Slots]:
    """Number the slices from 0, for scratch memory. Reversed axes start at their far ends."""
    start = sum((1 - axis.extent) * axis.stride.out for axis in problem.kept if axis.stride.out < 0)
    slices = Slices(problem._replace(start=problem.start._replace(out=start)))
    return slices, Slots(problem.outputs, problem.start.out - start)


def depth_of(slices: Slices) -> int:
    return slices.span_layout.mean_length if slices.span_layout else slices.problem.depth


def local_room(limits: Limits) -> int:
    return limits.local_bytes if limits.is_cpu else min(limits.local_bytes, GPU_LOCAL_BYTES)


def stream_agent(slices: Slices) -> AgentPolicy:
    problem, span_layout, width = slices.problem, slices.span_layout, slices.problem.spec.width
    lane = problem.kept[0] if span_layout else cpu.fastest(problem.kept, width)
    length = span_layout.mean_length // 2 if span_layout else (run := cpu.inner_run(problem)).extent
    run = problem.reduced[0] if span_layout else run
    fills_lanes = length >= width and not (span_layout and span_layout.is_indexed)
    if (
        problem.depth
        and lane.extent >= width
        and (pace(lane) < pace(run) or length < MIN_ALONG or not fills_lanes)
    ):
        return AgentPolicy("across", cpu.fastest(problem.reduced, TILE_DEPTH), lane)
    return AgentPolicy("along" if fills_lanes else "panel", run)


def panel_agent(slices: Slices, limits: Limits, team: int, team_bytes: int) -> AgentPolicy:
    """Make an agent with as many teams as local memory has room for."""
    items = min(panels.GROUP_SIZE, limits.max_group_size // 2)
    fitting = local_room(limits) // (team_bytes + BOARD_BYTES * team)
    teams = power_of_two_below(min(items // min(team, items), fitting))
    return AgentPolicy(
        "panel", panels.panel_run(slices.problem), panel=panels.Panel(min(team, items), teams)
    )


def _switches_and_prefetch(
    slices: Slices, agent: AgentPolicy, block: int
) -> tuple[LoadSwitches, TileSwitches, int]:
    """Return the traversal's switches, and how many bytes ahead the CPU prefetches."""
    problem, span_layout, (kind, run, lane, panel) = slices.problem, slices.span_layout, agent
    if kind == "panel":
        if span_layout or problem.is_tiny:
            return load_switches(problem), TileSwitches(tail=problem.spec.panel_depth), 0
        return *panels.panel_switches(problem, run, panel), 0
    if span_layout:
        loads = stream_accesses(problem, span_layout, is_along=kind == "along")
    else:
        loads = cpu.accesses(problem, run.stride, (run if kind == "along" else lane).stride)
    if kind == "along":
        doublings = 0 if span_layout else cpu.stream_doublings(problem, run, block)
        ahead = cpu.STREAM_PREFETCH_BYTES if doublings else cpu.BLOCK_PREFETCH_BYTES
        return loads, stream_tiles(problem)._replace(stream_doublings=doublings), ahead
    is_rows = pace(run) < pace(lane) and not span_layout
    ahead = problem.spec.width * lane.stride.x if is_rows else cpu.ROW_PREFETCH_BYTES // 2
    return loads, stream_tiles(problem)._replace(short_rows=int(is_rows)), ahead


def _tasks(slices: Slices, agent: AgentPolicy) -> list[Axis]:
    problem, span_layout, width = slices.problem, slices.span_layout, slices.problem.spec.width
    tasks = list(problem.kept)
    if agent.kind == "across":
        packets = Axis(
            ceil_div(agent.lane.extent, width), times(agent.lane.stride._replace(across=1), width)
        )
        tasks = [packets, *without(problem.kept, agent.lane)]
    if not span_layout:
        return tasks
    # A list names each span's slice itself.
    parts = Axis(
        span_layout.size,
        Position(out=problem.outputs * (span_layout.kind == Spans.OFFSETS), span=1),
    )
    return [parts, *tasks] if problem.runs_along_rows else [*tasks, parts]


def _splits(
    slices: Slices, limits: Limits, agent: AgentPolicy, tasks: int, least_values: int
) -> int:
    if slices.span_layout or not least_values:
        return 1
    depth = slices.problem.depth
    wanted = (
        limits.compute_units * TASKS_PER_CORE
        if limits.is_cpu
        else limits.resident_items // agent.panel.team
    )
    team_values = watchdog.most_values(limits, slices.problem.formulas) * agent.panel.team
    needed = ceil_div(depth, min(MAX_TASK_VALUES, team_values))
    return max(1, min(wanted // tasks, depth // least_values), needed)


def _tasks_per_group(slices: Slices, limits: Limits, agent: AgentPolicy, values: int) -> int:
    if not limits.is_cpu:
        return agent.panel.teams
    lanes = slices.problem.spec.width if agent.kind == "across" else 1
    return max(1, cpu.TASK_BYTES // (slices.problem.itemsize * lanes * max(1, values)))


def add_agents(
    builder: Builder,
    slices: Slices,
    agent: AgentPolicy,
    kernel: tuple[ReducerSpec, str],
    details: Sequence[int],
    switches: OrderSwitches,
    arguments: Arguments,
    team_bytes: int,
    *,
    least_values: int = 0,
    reads: int = 1,
    longest_block: int = MAX_BLOCK,
) -> int:
    """Add a launch that goes through the slices, and return the number of tasks for each slice.

    If `least_values` is not 0, slices are split among tasks that each take at least that many
    values. `reads` estimates a task's time, as a number of reads of its values.
    """
    problem, span_layout, limits, (kind, run, lane, panel) = (
        slices.problem,
        slices.span_layout,
        builder.limits,
        agent,
    )
    traversal = f"{kernel[1]}_{'panel' if kind == 'panel' else 'stream'}"
    builder.headline(problem, traversal, panel.policy(limits, 1))
    if not size_of(tasks := _tasks(slices, agent)):
        return 0
    splits, others = (
        _splits(slices, limits, agent, size_of(tasks), least_values),
        without(problem.reduced, run),
    )
    tile = (
        problem.spec.panel_depth * panel.team
        if kind == "panel"
        else TILE_DEPTH * problem.spec.width
    )
    block = round_up(
        max(1, min(ceil_div(run.extent, ceil_div(splits, max(1, size_of(others)))), longest_block)),
        tile,
    )
    steps = 1 if span_layout else ceil_div(run.extent, block) * size_of(others)
    per_task = max(1, ceil_div(steps, splits))
    layout = Layout(
        problem.start, run.stride, (lane if kind == "across" else run).stride, run.extent
    )
    loads, tiles, ahead = _switches_and_prefetch(slices, agent, block)
    layout = layout._replace(
        lane=layout.lane._replace(across=1),
        block=block,
        steps=steps,
        steps_per_task=per_task,
        tasks_per_group=_tasks_per_group(slices, limits, agent, depth_of(slices) // splits),
        lane_length=lane.extent,
        ahead=ahead,
        longest_span=slices.longest,
        team_is_adjacent=int(problem.runs_along_rows),
    )
    is_dense = (
        span_layout.is_dense
        if span_layout
        else run.stride.x == problem.itemsize and not problem.is_tiny
    )
    of_tasks = TaskSwitches(panel.team, run_step=problem.itemsize * is_dense)
    if span_layout:
        of_tasks = of_tasks._replace(spans=span_layout.kind)
        loads = loads._replace(indexed=int(span_layout.is_indexed))
    switches = switches._replace(across=int(kind == "across"))
    if switches.shares_counts and not (span_layout or steps > per_task or panel.team > 1):
        switches = switches._replace(shares_counts=0)
    # A kernel that writes no results is the same for results of any type.
    writes = hasattr(arguments, "results")
    request = problem.request if writes else problem.request._replace(results=())
    builder.launch(
        kernel[0],
        traversal,
        layout,
        [of_tasks, loads, tiles, request_switches(request), switches],
        arguments,
        [*tasks, Axis(parts := max(1, ceil_div(steps, per_task)), Position(step=per_task))],
        [blocks_of(run, block), *others],
        group_size=panel.items,
        local_bytes=panel.teams * team_bytes + BOARD_BYTES * panel.items,
        hints=Hints(scatters=True),
        known_ranks=2,
        details=details,
        task_values=reads * ceil_div(depth_of(slices), splits),
    )
    return parts


def add_lone_tasks(
    builder: Builder,
    slots: Slots,
    kernel: tuple[ReducerSpec, str],
    within: Axis,
    details: Sequence[int],
    switches: Records,
    arguments: Arguments,
) -> None:
    """Add a launch in which one work-item takes each step of the axis `within`, in each slice."""
    tasks, team = (
        [within, Axis(slots.columns or slots.size, Position(state=1, out=1))],
        team_of(builder.limits, 64),
    )
    if slots.columns:
        tasks.append(Axis(slots.size // slots.columns, Position(span=1)))
        switches = [TaskSwitches(spans=Spans.ROWS), *switches]
    step_items = max(1, within.stride.across // 16)
    per_group = ceil_div(CPU_LONE_TASKS, step_items) if builder.limits.is_cpu else team
    layout = Layout(
        Position(out=slots.first_out),
        Position(state=slots.columns),
        Position(),
        tasks_per_group=per_group,
    )
    builder.untiled(kernel[1])
    builder.launch(*kernel, layout, switches, arguments, tasks, group_size=team, details=details)


def add_fill(builder: Builder, name: str, words: range, word: int = 0) -> None:
    table = words.start, words.stop, WORDS_PER_FILL, word
    groups, team = ceil_div(len(words), WORDS_PER_FILL), team_of(builder.limits)
    builder.untiled("fill")
    builder.primitive("fill", table, FillArguments(name), groups, team)
