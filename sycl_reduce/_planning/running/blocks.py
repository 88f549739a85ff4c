"""A GPU's scans and moving windows, in which each work-item takes a block of places."""

from collections.abc import Iterator
from math import isqrt

from ..._kernels.abi.results import States
from ..._kernels.abi.running import (
    SCAN_PLACES,
    BlockSwitches,
    Cores,
    ScanArguments,
    ScanSwitches,
    WindowArguments,
    WindowSwitches,
    Written,
)
from ..._kernels.abi.tasks import Layout, Position, TaskSwitches
from ..arguments import Destination, destination, load_arguments
from ..hardware import panels, watchdog
from ..plan import PLANE_ALIGNMENT, Builder, Hints
from ..problem import (
    Axis,
    Limits,
    Problem,
    ceil_div,
    moved,
    round_up,
    times,
    without,
)
from ..switches import load_switches, request_switches
from .carries import add_carries
from .frames import CORE_BYTES, Frame, frames_of_cores, state_bytes
from .teams import (
    COLUMNS,
    GAP_STRETCHES,
    Team,
    has_flags,
    local_layout,
    rim_of,
    scan_team,
    totals_team,
    window_team,
)

# Measured on an NVIDIA H200.
WAVES = 4  # of work-groups. More would each pay for its start, and fewer would end unevenly.
LEAST_SHARE = 1 / 4  # of a device, which a scan must fill to do without chunks
MOST_STRETCHES = 8  # in a task of windows
LONGEST_RUN = 32  # of chunks, for whose carries one level is enough
FEW_REGISTERS_BYTES = 24  # Up to this state, more resident work-items pay for a few spills.


def _add_launch(
    builder: Builder,
    problem: Problem,
    frame: Frame,
    team: Team,
    chunk: int,
    written: Written,
    own: tuple[str, tuple, tuple],
    **details: int,
) -> None:
    """`own` has the kernel's name, its arguments and its own switches."""
    (traversal, arguments, own_switches), (run,), limits = own, problem.reduced, builder.limits
    chunks = Axis(ceil_div(frame.outputs, chunk), Position(along=chunk))
    spare = team.strips(problem) * chunks.extent * team.items // (WAVES * limits.resident_items)
    stretches = ceil_div(min(chunk, frame.outputs), team.stretch)
    rounds = max(1, min(spare, MOST_STRETCHES // stretches))
    step, strip = team.lane.stride._replace(across=1), team.breadth * rounds
    tasks = [Axis(ceil_div(team.lane.extent, strip), times(step, strip))]
    tasks += without(problem.kept, team.lane)
    tasks.insert(0 if team.is_along else 1, chunks)
    layout = Layout(problem.start, run.stride, step, run.extent, chunk, tasks_per_group=1)
    *offsets, local_bytes = local_layout(problem, frame, team, written)
    is_dense = bool(problem.operands) and run.stride.x == problem.itemsize
    flags = team.is_along, run.stride.out == 1, has_flags(problem, frame)
    bits = (count.bit_length() - 1 for count in (team.depth, team.breadth))
    shape = [*bits, *map(int, flags), team.shelves]
    switches = [
        TaskSwitches(team.items, run_step=run.stride.x * is_dense),
        load_switches(problem),
        request_switches(problem.request, writes_states=written != Written.RESULTS),
        frame.switches(written),
        BlockSwitches(*shape, *offsets),
        own_switches,
    ]
    can_fill = (
        local_bytes * limits.resident_items
        <= limits.local_bytes * limits.compute_units * team.items
    )
    builder.launch(
        problem.spec,
        traversal,
        layout._replace(lane_length=team.lane.extent, strip=strip),
        switches,
        arguments,
        tasks,
        group_size=team.items,
        local_bytes=local_bytes,
        details=frame.table()._replace(halo=team.halo, **details),
        known_ranks=2,
        task_values=3
        * rounds
        * stretches
        * team.items
        * team.places
        * (1 + GAP_STRETCHES * team.lone_blocks),
        hints=Hints(
            scatters=True,
            few_registers=can_fill and problem.spec.state_bytes <= FEW_REGISTERS_BYTES,
        ),
    )


def _headline(builder: Builder, problem: Problem, traversal: str, team: Team) -> None:
    policy = panels.Panel(team.depth, team.breadth).policy(builder.limits, team.places)
    builder.headline(problem, traversal, builder.forced or policy)


def add_block_scan(builder: Builder, problem: Problem, frame: Frame) -> None:
    """A few long sequences go in chunks, and so are read twice."""
    limits = builder.limits
    team = scan_team(problem, limits, frame)
    _headline(builder, problem, "scan_panel", team)
    items, stretches = team.strips(problem) * team.items, ceil_div(frame.outputs, team.stretch)
    if items < LEAST_SHARE * limits.resident_items:
        stretches = ceil_div(stretches, WAVES * limits.resident_items // items)
    longest = watchdog.most_values(limits, problem.formulas) // (4 * SCAN_PLACES)
    chunk = team.stretch * max(1, min(stretches, longest, (1 << 29) // team.stretch))
    count = ceil_div(frame.outputs, chunk)
    fan, carries = isqrt(count) * (count > LONGEST_RUN), list[States]()

    def launch(written: Written, to: Destination) -> None:
        near, far = [*carries, None, None][:2]
        arguments = ScanArguments(load_arguments(problem), near, far, *to)
        own = "scan_panel", arguments, ScanSwitches(len(carries))
        details = {"columns": problem.outputs, "fan": fan or 1}
        _add_launch(builder, problem, frame, team, chunk, written, own, **details)

    if count > 1 or frame.resumes or frame.gives_total:
        plane = round_up(count * problem.outputs, PLANE_ALIGNMENT)
        launch(Written.TOTALS, destination(problem.request, plane, "partials"))
        carries = add_carries(builder, problem, frame, count, fan)
    launch(Written.RESULTS, destination(problem.request))


def _numbered(problem: Problem, team: Team, count: int) -> tuple[Problem, int]:
    """Give each sequence a place for `count` states. Also return the step from one to the next."""
    kept, stride = [], count if team.is_along else 1
    for extent, step in (team.lane, *without(problem.kept, team.lane)):
        kept.append(Axis(extent, step._replace(state=stride)))
        stride *= extent
    start = problem.start._replace(state=0)
    return problem._replace(start=start, kept=tuple(kept)), 1 if team.is_along else problem.outputs


def _add_window_launch(
    builder: Builder,
    problem: Problem,
    frame: Frame,
    team: Team,
    source: States | None,
    gaps: States | None = None,
    pitch: int = 1,
) -> None:
    limits = builder.limits
    stretches = ceil_div(frame.outputs, team.stretch)
    spare = team.strips(problem) * stretches * team.items // (WAVES * limits.resident_items)
    chunks = ceil_div(stretches, 1 if team.lone_blocks else max(1, min(spare, MOST_STRETCHES)))
    loads = (
        load_arguments(problem)._replace(first_index=None) if source else load_arguments(problem)
    )
    to = destination(problem.request, frame.state_plane, frame.state_buffer)
    period = min(rim := rim_of(frame.window or 1, team.places), team.places)
    restarts = sum(1 << place for place in range(0, team.places, period))
    overhang = rim - 1 - (team.places - 1) % period
    switches = WindowSwitches(
        rim, restarts, overhang, team.cores, team.lone_blocks, int(bool(source))
    )
    own = "window_panel", WindowArguments(loads, source, gaps, *to), switches
    written = Written.TOTALS if frame.is_of_blocks else frame.written
    chunk = team.stretch * ceil_div(stretches, chunks)
    details = {"columns": pitch, "gap": team.gap(frame.window)}
    _add_launch(builder, problem, frame, team, chunk, written, own, **details)


def _parts(problem: Problem, limits: Limits, frame: Frame) -> Iterator[tuple[Problem, Frame]]:
    """Divide the results, so that the states of each part's stretches and gaps fit their budget."""
    team = window_team(problem, limits, frame)
    if team.cores != Cores.WITH_GAP:
        yield problem, frame
        return
    most = CORE_BYTES * (team.stretch - 1) // (2 * state_bytes(problem.request))
    shortest = min(frame.outputs, frame.window * team.places // 2)
    side_by_side = 1 if team.is_along else min(problem.outputs, 8 * COLUMNS)
    length = max(shortest, min(frame.outputs, most // side_by_side))
    reaches_back = length < frame.outputs or frame.lead > 0 or bool(frame.boundary)
    sequences = max(1, most // round_up(length + frame.window * reaches_back, team.stretch))
    if problem.outputs > sequences:
        others = (axis for axis in without(problem.kept, team.lane)[::-1] if axis.extent > 1)
        axis = next(others, max(problem.kept, key=lambda axis: axis.extent))
        size = max(1, sequences // (problem.outputs // axis.extent))
        size = ceil_div(axis.extent, ceil_div(axis.extent, size))
        for first in range(0, axis.extent, size):
            part = axis._replace(extent=min(size, axis.extent - first))
            kept = tuple(part if each is axis else each for each in problem.kept)
            narrower = problem._replace(start=moved(problem.start, axis.stride, first), kept=kept)
            yield from _parts(narrower, limits, frame)
        return
    length = ceil_div(frame.outputs, ceil_div(frame.outputs, length))
    for first in range(0, frame.outputs, length):
        start = problem.start._replace(
            out=problem.start.out + first * problem.reduced[0].stride.out
        )
        outputs, lead = min(length, frame.outputs - first), frame.lead + first
        yield problem._replace(start=start), frame._replace(outputs=outputs, lead=lead)


def _add_with_gaps(
    builder: Builder, problem: Problem, frame: Frame, source: States | None, level: int
) -> None:
    """Find the state of each stretch, and then the gaps, which are windows of those states."""
    limits, request = builder.limits, problem.request
    team = window_team(problem, limits, frame)
    if team.cores != Cores.WITH_GAP:
        _add_window_launch(builder, problem, frame, team, source)
        return
    of_totals, of_gaps = frames_of_cores(frame, team.stretch)
    counts = of_totals.outputs // team.stretch, of_gaps.outputs
    totals, gaps = (
        States(f"{name} {level}", round_up(count * problem.outputs, PLANE_ALIGNMENT))
        for name, count in zip(("stretches", "gaps"), counts, strict=True)
    )
    for name, plane in (totals, gaps):
        builder.scratch(name, plane * state_bytes(request))
    (writing, pitch), (reading, _) = (_numbered(problem, team, count) for count in counts)
    of_totals = of_totals._replace(state_plane=totals.plane, state_buffer=totals.address)
    summing = totals_team(team)._replace(lane=writing.kept[0])
    _add_window_launch(builder, writing, of_totals, summing, source, pitch=pitch)
    steps = (count if team.is_along else 1 for count in counts)
    columns = Axis(problem.outputs, Position(reduced_index=next(steps), out=next(steps)))
    run = Axis(counts[0], Position(reduced_index=pitch, out=pitch))
    of_gaps = of_gaps._replace(
        window=min(of_gaps.window, counts[0]), state_plane=gaps.plane, state_buffer=gaps.address
    )
    over_totals = Problem(request, {}, Position(), (columns,), (run,))
    _add_with_gaps(builder, over_totals, of_gaps, totals, level + 1)
    team = team._replace(lane=reading.kept[0])
    _add_window_launch(builder, reading, frame, team, source, gaps, pitch)


def add_block_windows(
    builder: Builder, problem: Problem, frame: Frame, source: States | None = None
) -> None:
    """With a `source`, the values are the states there, which the problem's `state` indexes."""

    def indexed(position: Position) -> Position:
        return position._replace(reduced_index=position.state)

    if source:
        kept, reduced = (
            tuple(Axis(extent, indexed(stride)) for extent, stride in axes)
            for axes in (problem.kept, problem.reduced)
        )
        problem = problem._replace(kept=kept, reduced=reduced)
    limits = builder.limits
    team = window_team(problem, limits, frame)
    _headline(builder, problem, "window_panel", team)
    for part in _parts(problem, limits, frame):
        _add_with_gaps(builder, *part, source, 0)
