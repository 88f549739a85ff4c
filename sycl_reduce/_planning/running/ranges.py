"""Launches of the ranges kernel: windows of states, listed windows, and scans within groups."""

from math import isqrt
from typing import NamedTuple

from ..._kernels.abi.results import States
from ..._kernels.abi.running import (
    Listing,
    ListingArguments,
    ListingSwitches,
    RangeArguments,
    RangeKind,
    RangeSwitches,
    Written,
)
from ..._kernels.abi.tasks import Layout, Position, TaskSwitches
from ..arguments import ERROR_FLAG, destination, load_arguments
from ..collections.sorting import WORD, team_of
from ..hardware import cpu, panels, watchdog
from ..plan import PLANE_ALIGNMENT, Builder, Hints, Result
from ..problem import Axis, Limits, Problem, ceil_div, round_up, size_of, times, without
from ..requests import Request
from ..switches import load_switches, request_switches
from .carries import add_carries
from .frames import Frame, state_bytes, takes_panel

STACK_BYTES, GPU_STACK_BYTES = 16 << 20, 256 << 20
CACHED_STACK_BYTES = 1 << 18  # the size of one strip's stacks on the CPU
MAX_STRIP, GPU_TEAM = 1024, 128
GROUPS_PER_CORE = 4
# A chunk reads one window's values before its first result, so on a GPU it spans several windows.
WINDOWS_IN_A_CHUNK, MIN_CHUNK = 4, 16
CPU_LISTED_ROWS, GPU_LISTED_ROWS = 1 << 14, 4  # the rows that one work-item lists


class RangePass(NamedTuple):
    """How a launch goes along its axis."""

    kind: RangeKind
    slots: int  # the states that a column keeps in scratch memory
    chunk: int = 0  # the places in a chunk; 0 leaves the choice to the planner
    groups: int = 0
    is_indexed: bool = False
    earlier_states: States | None = None  # that it reads in the place of values
    carries: States | None = None
    totals: int = 0  # If not 0, it writes only each chunk's state, in planes of this size.


def _record_bytes(request: Request) -> int:
    return round_up(state_bytes(request), 8)


def _lane(builder: Builder, problem: Problem, frame: Frame, *, reads_planes: bool) -> Axis | None:
    """Return the kept axis that a CPU's packets lie along, or None to use the panel kernel.

    Packets of states can be loaded and stored only where they are contiguous.
    """
    if takes_panel(builder) or "ranges_stream" not in problem.spec.traversals:
        return None
    fitting = (
        axis
        for axis in problem.kept
        if axis.extent >= problem.spec.running_width
        and (axis.stride.state == 1 or not reads_planes)
        and (axis.stride.out == 1 or not frame.state_plane)
    )
    return next(fitting, None)


def _strip(problem: Problem, lane: Axis, this_pass: RangePass, limits: Limits) -> int:
    width = problem.spec.running_width
    cached = CACHED_STACK_BYTES // (this_pass.slots * _record_bytes(problem.request))
    strips = ceil_div(lane.extent, max(width, min(cached, MAX_STRIP)))
    if this_pass.chunk:  # Only the columns can be shared out.
        strips = max(strips, min(limits.compute_units, lane.extent // (4 * width)))
    return round_up(ceil_div(lane.extent, strips), width)


def _chunk(limits: Limits, frame: Frame, this_pass: RangePass, tasks: int) -> int:
    wanted = limits.compute_units * GROUPS_PER_CORE if limits.is_cpu else limits.resident_items
    filling = ceil_div(frame.outputs, ceil_div(wanted, tasks))
    shortest = max(MIN_CHUNK, this_pass.slots * (1 if limits.is_cpu else WINDOWS_IN_A_CHUNK))
    return max(min(filling, watchdog.most_values(limits, ()) // 4), shortest)


def _add_launch(builder: Builder, problem: Problem, frame: Frame, this_pass: RangePass) -> None:
    limits, request, (run,) = builder.limits, problem.request, problem.reduced
    reads_planes = bool(this_pass.earlier_states or this_pass.carries or this_pass.totals)
    kept, strip, step = list(problem.kept), 1, Position()
    loads = load_switches(problem)
    if lane := _lane(builder, problem, frame, reads_planes=reads_planes):
        strip, step = _strip(problem, lane, this_pass, limits), lane.stride._replace(across=1)
        strips = Axis(ceil_div(lane.extent, strip), times(step, strip))
        kept = [strips, *without(problem.kept, lane)]
        loads = cpu.accesses(problem, Position(), step)
    traversal = "ranges_stream" if lane else "ranges_panel"
    chunk = this_pass.chunk or _chunk(limits, frame, this_pass, size_of(kept))
    state_step = problem.outputs if this_pass.kind == RangeKind.SORTED_SCAN else 0
    tasks = [*kept, Axis(ceil_div(frame.outputs, chunk), Position(along=chunk, state=state_step))]
    column_bytes = this_pass.slots * _record_bytes(request)
    budget = STACK_BYTES if limits.is_cpu or this_pass.slots > GPU_TEAM else GPU_STACK_BYTES
    team = max(1, min(team_of(limits, GPU_TEAM), size_of(tasks), GPU_STACK_BYTES // column_bytes))
    per_group = team
    if limits.is_cpu:
        per_group = ceil_div(size_of(tasks), limits.compute_units * GROUPS_PER_CORE)
    plane = round_up(this_pass.slots * strip * team, PLANE_ALIGNMENT)
    group_bytes = plane * _record_bytes(request)
    at_once = min(ceil_div(size_of(tasks), per_group), max(2, budget // group_bytes))
    builder.scratch("stacks", at_once * group_bytes)
    builder.headline(problem, traversal, builder.forced or panels.Panel(1, team).policy(limits, 1))
    written, to = frame.written, destination(request, frame.state_plane, frame.state_buffer)
    if this_pass.totals:
        written, to = Written.TOTALS, destination(request, this_pass.totals, "partials")
    switches = [
        TaskSwitches(team),
        loads._replace(indexed=int(this_pass.is_indexed)),
        request_switches(request, writes_states=bool(to.states)),
        frame.switches(written),
        RangeSwitches(
            this_pass.kind, int(bool(this_pass.earlier_states)), int(bool(this_pass.carries))
        ),
    ]
    layout = Layout(problem.start, run.stride, step, run.extent, chunk)._replace(
        tasks_per_group=per_group,
        lane_length=lane.extent if lane else 1,
        strip=strip,
        label_count=this_pass.groups,
    )
    arguments = RangeArguments(
        loads=load_arguments(problem, is_indexed=this_pass.is_indexed),
        earlier_states=this_pass.earlier_states,
        windows="windows" if this_pass.kind == RangeKind.LISTED_WINDOWS else None,
        offsets="offsets" if this_pass.totals else None,
        restarts="restarts" if this_pass.totals else None,
        carries=this_pass.carries,
        bad_label=ERROR_FLAG if this_pass.kind == RangeKind.LABELLED_SCAN else None,
        stacks=States("stacks", plane),
        **to._asdict(),
    )
    builder.launch(
        problem.spec,
        traversal,
        layout,
        switches,
        arguments,
        tasks,
        group_size=team,
        details=frame.table(),
        known_ranks=2,
        task_values=3 * min(chunk, frame.outputs),
        most_groups=at_once,
        hints=Hints(scatters=True),
    )


def add_windows_of_states(builder: Builder, problem: Problem, frame: Frame, source: States) -> None:
    """Add windows over the states in `source`, which the problem's `state` indexes."""
    longest = frame.window if frame.boundary else min(frame.window, problem.depth)
    this_pass = RangePass(RangeKind.WINDOWS, longest + 2, earlier_states=source)
    _add_launch(builder, problem, frame, this_pass)


def add_listed_windows(
    builder: Builder, problem: Problem, frame: Frame, *, is_indexed: bool
) -> None:
    """Add windows whose ends are in the table "windows". `frame.window` is the longest of them."""
    this_pass = RangePass(RangeKind.LISTED_WINDOWS, frame.window + 2, is_indexed=is_indexed)
    _add_launch(builder, problem, frame, this_pass)


def suits_labelled_scan(limits: Limits, request: Request, rows: int, groups: int) -> bool:
    """Whether a core can scan the rows in order, with a state for each group.

    If not, the rows are sorted by label.
    """
    table_bytes = groups * _record_bytes(request)
    return limits.is_cpu and table_bytes <= max(STACK_BYTES, 2 * WORD.itemsize * rows)


def add_labelled_scan(builder: Builder, problem: Problem, frame: Frame, groups: int) -> None:
    this_pass = RangePass(RangeKind.LABELLED_SCAN, groups + 2, frame.outputs, groups)
    _add_launch(builder, problem, frame, this_pass)


def add_sorted_scan(builder: Builder, problem: Problem, frame: Frame, groups: int) -> None:
    """Add a scan within groups, over rows that are sorted by label.

    One work-item finds all of a column's carries, so a chunk's length is kept near the number of
    chunks.
    """
    limits, rows, columns = builder.limits, frame.outputs, problem.outputs
    chunks = min(ceil_div(limits.resident_items, columns), 4 * isqrt(rows), rows // MIN_CHUNK)
    chunk = min(ceil_div(rows, max(1, chunks)), watchdog.most_values(limits, problem.formulas) // 4)
    this_pass, count = (
        RangePass(RangeKind.SORTED_SCAN, 2, chunk, groups, is_indexed=True),
        ceil_div(rows, chunk),
    )
    plane = round_up(count * columns, PLANE_ALIGNMENT)
    if count > 1:
        builder.scratch("restarts", 4 * count)
        _add_launch(builder, problem, frame, this_pass._replace(totals=plane))
        add_carries(builder, problem, frame, count, restarts="restarts")
        this_pass = this_pass._replace(carries=States("partials", plane))
    _add_launch(builder, problem, frame, this_pass)


def add_listing(builder: Builder, frame: Frame, groups: int | None, span: int | None) -> None:
    """Add the launch that finds the ends of each place's window.

    The result "windows" holds the ends, and "longest" holds the longest window that each work-item
    found.
    """
    team = team_of(builder.limits)
    per_item = CPU_LISTED_ROWS if builder.limits.is_cpu else GPU_LISTED_ROWS
    rows, items = frame.outputs, ceil_div(frame.outputs, per_item)
    table = Listing(rows, per_item, groups or 0, frame.window if span is None else span, frame.lead)
    switches = ListingSwitches(int(groups is not None), int(span is not None))
    builder.untiled("list_windows")
    builder.add_result(Result("windows", (rows,), WORD))
    builder.add_result(Result("longest", (items,), WORD))
    order, offsets = ("order", "offsets") if switches.within_groups else (None, None)
    times, reaches = ("times", "reaches") if switches.reads_times else (None, None)
    arguments = ListingArguments(order, offsets, times, reaches, "windows", "longest")
    builder.primitive("list_windows", table, arguments, ceil_div(items, team), team, [switches])
