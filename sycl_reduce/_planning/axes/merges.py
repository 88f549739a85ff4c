"""The second step, which merges partial states."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._kernels.abi.axes import MergeArguments, TileSwitches
from ..._kernels.abi.results import States
from ..._kernels.abi.tasks import Layout, Position, Spans, TaskSwitches
from ..arguments import destination
from ..hardware import panels
from ..plan import ONE_BY_ONE, Builder, StatePlace
from ..problem import UNIT_AXIS, Axis, Problem, ceil_div, power_of_two_above, times
from ..requests import Request
from ..switches import request_switches

CPU_STATES_PER_GROUP = 1024
MIN_ACROSS = 64  # the fewest outputs that pay for building `second_step_across` as well


class Partials(NamedTuple):
    """Where the partial states lie.

    The axes in `outputs` move through the states in `state`, and through the results in `out`.
    """

    plane: int
    outputs: Sequence[Axis]
    rows: Axis  # from one of an output's states to the next
    within: Axis = UNIT_AXIS  # a second axis through one output's states
    start: Position = Position()
    spans: str = ""  # the name of a table that gives each output its own rows


def adjacent(outputs: int) -> Axis:
    return Axis(outputs, Position(state=1, out=1))


def add_merge(
    builder: Builder, request: Request, partials: Partials, depth: int, into_plane: int = 0
) -> None:
    """Add the launch that merges partial states.

    `depth` is the number of values that each output reduces, for reducers that do not count them.
    """
    spec, limits, (lanes, *others) = request.spec, builder.limits, partials.outputs
    within, rows = sorted((partials.within, partials.rows), key=lambda axis: axis.extent)
    per_group = ceil_div(CPU_STATES_PER_GROUP, rows.extent * within.extent)
    layout = Layout(
        partials.start, rows.stride, Position(), tasks_per_group=per_group, reduced_count=depth
    )
    writing = request_switches(request, writes_states=into_plane > 0)
    source = States("partials", partials.plane)
    arguments = MergeArguments(source, partials.spans or None, *destination(request, into_plane))
    is_plain = not partials.spans and lanes.stride.state == 1
    if limits.is_cpu and is_plain and lanes.extent >= MIN_ACROSS:
        lane = lanes.stride._replace(across=1)
        layout = layout._replace(
            lane=lane, lane_length=lanes.extent, steps=rows.extent * within.extent
        )
        tasks = [Axis(ceil_div(lanes.extent, spec.width), times(lane, spec.width)), *others]
        steps = [rows, within]
        builder.launch(spec, "second_step_across", layout, [writing], arguments, tasks, steps)
        return
    panel = panels.ALONE
    if not limits.is_cpu:
        items = panels.group_size(limits, spec.state_bytes)
        team = min(items, power_of_two_above(ceil_div(rows.extent, 2)))
        panel, per_group = panels.Panel(team, items // team), items // team
    layout = layout._replace(
        run_length=rows.extent,
        steps=within.extent,
        steps_per_task=within.extent,
        tasks_per_group=per_group,
        team_is_adjacent=int(panel.teams == 1 or lanes.extent == 1),
    )
    spans = Spans.ROWS if partials.spans else Spans.NONE
    builder.launch(
        spec,
        "second_step",
        layout,
        [TaskSwitches(panel.team, step_rank=1, spans=spans), writing],
        arguments,
        partials.outputs,
        [within],
        hints=panels.hints(spec, TileSwitches()),
        task_values=rows.extent * within.extent,
        **panel.launch(spec),
    )


def add_row_merge(
    builder: Builder,
    request: Request,
    source: StatePlace,
    shape: tuple[int, int],
    into: StatePlace,
    depth: int,
) -> None:
    """Merge the rows of states that follow one another in the buffer "partials" into one row."""
    rows, outputs = shape
    kept, start = adjacent(outputs), Position(state=source.first, out=into.first)
    builder.headline(Problem(request, {}, start, (kept,), (UNIT_AXIS,)), "second_step", ONE_BY_ONE)
    partials = Partials(source.plane, [kept], Axis(rows, Position(state=outputs)), start=start)
    add_merge(builder, request, partials, depth, into.plane)
