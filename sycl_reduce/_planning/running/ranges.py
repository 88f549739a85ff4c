"""Launches of the ranges kernel: windows of states, listed windows, and scans within groups."""

from math import isqrt
from typing import Any, NamedTuple

from ..._kernels.abi import Access, Layout, Listing, Position, Switches, Walk, Written
from ..collections.sorting import WORD, team_of
from ..hardware import cpu, panels, watchdog
from ..plan import PLANE_ALIGNMENT, Builder, Hints, Result
from ..problem import Axis, Limits, Problem, ceil_div, round_up, size_of, times, without
from ..requests import Request
from ..switches import access_switches, destination, leaf_arguments, reading_switches
from .carries import add_carries
from .frames import Frame, state_bytes, takes_panel

STACK_BYTES, GPU_STACK_BYTES = 16 << 20, 256 << 20
CACHED_STACK_BYTES = 1 << 18  # the size of one strip's stacks on the CPU
MAX_STRIP, GPU_TEAM = 1024, 128
GROUPS_PER_CORE = 4
# A chunk reads one window's values before its first result, so on a GPU it spans several windows.
WINDOWS_IN_A_CHUNK, MIN_CHUNK = 4, 16
CPU_LISTED_ROWS, GPU_LISTED_ROWS = 1 << 14, 4  # the rows that one work-item lists


class Course(NamedTuple):
    """How a launch goes along its axis."""

    walk: Walk
    slots: int  # the states that a column keeps in scratch memory
    chunk: int = 0  # the places in a chunk; 0 leaves the choice to the planner
    groups: int = 0
    is_indexed: bool = False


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


def _strip(problem: Problem, lane: Axis, course: Course, limits: Limits) -> int:
    width = problem.spec.running_width
    cached = CACHED_STACK_BYTES // (course.slots * _record_bytes(problem.request))
    strips = ceil_div(lane.extent, max(width, min(cached, MAX_STRIP)))
    if course.chunk:  # Only the columns can be shared out.
        strips = max(strips, min(limits.compute_units, lane.extent // (4 * width)))
    return round_up(ceil_div(lane.extent, strips), width)


def _chunk(limits: Limits, frame: Frame, course: Course, tasks: int) -> int:
    wanted = limits.compute_units * GROUPS_PER_CORE if limits.is_cpu else limits.resident_items
    filling = ceil_div(frame.outputs, ceil_div(wanted, tasks))
    shortest = max(MIN_CHUNK, course.slots * (1 if limits.is_cpu else WINDOWS_IN_A_CHUNK))
    return max(min(filling, watchdog.most_values(limits, ()) // 4), shortest)


def _add_launch(
    builder: Builder,
    problem: Problem,
    frame: Frame,
    course: Course,
    kernel_switches: dict[str, int],
    **arguments: Any,
) -> None:
    limits, request, (run,) = builder.limits, problem.request, problem.reduced
    reads_planes = any(kernel_switches.get(n) for n in ("reads_states", "carries", "writes_states"))
    kept, strip, step = list(problem.kept), 1, Position()
    switches = access_switches(problem.operands, lambda _: Access.GATHER)
    if lane := _lane(builder, problem, frame, reads_planes=reads_planes):
        strip, step = _strip(problem, lane, course, limits), lane.stride._replace(across=1)
        strips = Axis(ceil_div(lane.extent, strip), times(step, strip))
        kept = [strips, *without(problem.kept, lane)]
        switches = cpu.accesses(problem, Position(), step)
    traversal = "ranges_stream" if lane else "ranges_panel"
    chunk = course.chunk or _chunk(limits, frame, course, size_of(kept))
    state_step = problem.outputs if course.walk == Walk.SORTED_SCAN else 0
    tasks = [*kept, Axis(ceil_div(frame.outputs, chunk), Position(along=chunk, state=state_step))]
    column_bytes = course.slots * _record_bytes(request)
    budget = STACK_BYTES if limits.is_cpu or course.slots > GPU_TEAM else GPU_STACK_BYTES
    team = max(1, min(team_of(limits, GPU_TEAM), size_of(tasks), GPU_STACK_BYTES // column_bytes))
    per_group = team
    if limits.is_cpu:
        per_group = ceil_div(size_of(tasks), limits.compute_units * GROUPS_PER_CORE)
    plane = round_up(course.slots * strip * team, PLANE_ALIGNMENT)
    group_bytes = plane * _record_bytes(request)
    at_once = min(ceil_div(size_of(tasks), per_group), max(2, budget // group_bytes))
    builder.scratch("counts", at_once * group_bytes)
    builder.headline(problem, traversal, builder.forced or panels.Panel(1, team).policy(limits, 1))
    written = Written.STATES if frame.state_plane else Written.RESULTS
    known = reading_switches(request, problem.operands, writes_states=written) | frame.switches()
    known |= {"walk": course.walk, "indexed": int(course.is_indexed), "team": team}
    layout = Layout(problem.start, run.stride, step, run.extent, chunk)._replace(
        tasks_per_group=per_group,
        lane_length=lane.extent if lane else 1,
        strip=strip,
        label_count=course.groups,
    )
    buffers = destination(request, frame.state_plane, frame.state_buffer)
    builder.launch(
        problem.spec,
        traversal,
        layout,
        switches._replace(**known | kernel_switches),
        tasks,
        group_size=team,
        details=frame.table()._replace(stack_plane=plane),
        known_ranks=2,
        task_values=3 * min(chunk, frame.outputs),
        most_groups=at_once,
        hints=Hints(scatters=True),
        **buffers | leaf_arguments(problem.operands) | arguments,
    )


def add_windows_of_states(
    builder: Builder, problem: Problem, frame: Frame, source: str, plane: int
) -> None:
    """Add windows over the states in the buffer `source`, which the problem's `state` indexes."""
    longest = frame.window if frame.boundary else min(frame.window, problem.depth)
    course, buffers = (
        Course(Walk.WINDOWS, longest + 2),
        {"partials": source, "partials_plane": plane},
    )
    _add_launch(builder, problem, frame, course, {"reads_states": 1}, **buffers)


def add_listed_windows(
    builder: Builder, problem: Problem, frame: Frame, *, is_indexed: bool
) -> None:
    """Add windows whose ends are in the table "windows". `frame.window` is the longest of them."""
    course = Course(Walk.LISTED_WINDOWS, frame.window + 2, is_indexed=is_indexed)
    _add_launch(builder, problem, frame, course, {}, spans="windows")


def suits_labelled_scan(limits: Limits, request: Request, rows: int, groups: int) -> bool:
    """Whether a core can scan the rows in order, with a state for each group.

    If not, the rows are sorted by label.
    """
    table_bytes = groups * _record_bytes(request)
    return limits.is_cpu and table_bytes <= max(STACK_BYTES, 2 * WORD.itemsize * rows)


def add_labelled_scan(builder: Builder, problem: Problem, frame: Frame, groups: int) -> None:
    course = Course(Walk.LABELLED_SCAN, groups + 2, frame.outputs, groups)
    builder.scratch("flag", 8)  # The labels have been checked, so nothing reads this flag.
    _add_launch(builder, problem, frame, course, {})


def add_sorted_scan(builder: Builder, problem: Problem, frame: Frame, groups: int) -> None:
    """Add a scan within groups, over rows that are sorted by label.

    One work-item finds all of a column's carries, so a chunk's length is kept near the number of
    chunks.
    """
    limits, rows, columns = builder.limits, frame.outputs, problem.outputs
    chunks = min(ceil_div(limits.resident_items, columns), 4 * isqrt(rows), rows // MIN_CHUNK)
    chunk = min(ceil_div(rows, max(1, chunks)), watchdog.most_values(limits, problem.formulas) // 4)
    course, count = (
        Course(Walk.SORTED_SCAN, 2, chunk, groups, is_indexed=True),
        ceil_div(rows, chunk),
    )
    plane = round_up(count * columns, PLANE_ALIGNMENT)
    if count > 1:
        builder.scratch("restarts", 4 * count)
        totals = destination(problem.request, plane, "partials")
        buffers = totals | {"spans": "offsets", "target": "restarts"}
        _add_launch(builder, problem, frame, course, {"writes_states": Written.TOTALS}, **buffers)
        add_carries(builder, problem, frame, [count], "restarts")
    _add_launch(builder, problem, frame, course, {"carries": int(count > 1)}, partials_plane=plane)


def add_listing(builder: Builder, frame: Frame, groups: int | None, span: int | None) -> None:
    """Add the launch that finds the ends of each place's window.

    The result "windows" holds the ends, and "longest" holds the longest window that each work-item
    found.
    """
    team = team_of(builder.limits)
    per_item = CPU_LISTED_ROWS if builder.limits.is_cpu else GPU_LISTED_ROWS
    rows, items = frame.outputs, ceil_div(frame.outputs, per_item)
    table = Listing(rows, per_item, groups or 0, frame.window if span is None else span, frame.lead)
    switches = Switches(
        team=team, indexed=int(groups is not None), reads_times=int(span is not None)
    )
    builder.untiled("list_windows")
    builder.add_result(Result("windows", (rows,), WORD))
    builder.add_result(Result("longest", (items,), WORD))
    buffers: Any = {"spans": "offsets", "source": "times", "totals": "reaches"}
    buffers |= {"target": "windows", "counts": "longest"}
    builder.primitive("list_windows", table, ceil_div(items, team), switches, 0, **buffers)
