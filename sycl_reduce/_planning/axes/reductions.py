"""A reduction over axes: choosing a policy, splitting the axes, and adding the second step."""

from typing import Any

from ..._kernels.abi import MAX_VALUES_PER_LANE, Position
from ..hardware import cpu, panels, watchdog
from ..order.selections import add_order_statistic
from ..plan import Builder, Walk
from ..policy import TilePolicy
from ..problem import (
    MAX_BLOCK,
    UNIT_AXIS,
    Axis,
    Limits,
    Problem,
    blocks_of,
    ceil_div,
    pace,
    size_of,
    times,
)
from ..switches import destination, leaf_arguments, reading_switches
from .merges import Partials, add_merge

MAX_KNOWN_RUN = 16  # each length up to this gets a build of its own, without loops or masks


def _regime(problem: Problem) -> str | None:
    """Name the family of shapes whose tuned policy serves this problem, if there is one."""
    if not problem.runs_along_rows:
        return "columns" if min(problem.kept[0].extent, problem.depth) >= 1024 else None
    if problem.depth <= 16:
        return "short rows"
    if problem.reduced[0].extent < 2048:
        return None
    return "rows" if problem.outputs >= 1024 else "few rows"


def _walk(problem: Problem, limits: Limits, policy: TilePolicy) -> Walk:
    if policy.wg_n * policy.k > MAX_BLOCK:
        raise ValueError(f"{policy}: wg_n * k is limited to {MAX_BLOCK}")
    if panels.applies(policy, limits):
        return panels.panel_walk(problem, limits, policy)
    fills_lanes = cpu.inner_run(problem).extent >= problem.spec.width
    if (policy.wg_n > 1 and fills_lanes) or not problem.depth:
        return cpu.inner_walk(problem, limits, policy)
    return cpu.outer_walk(problem, limits, policy)


def _split(problem: Problem, limits: Limits, walk: Walk) -> tuple[int, int, int]:
    """Split the reduced axes only as far as it takes to fill the device.

    Return the length of a block, the number of steps, and the steps in each task.
    """
    block, fold, tasks = walk.layout.block, walk.layout.fold, problem.outputs
    if walk.traversal == "outer":
        tasks = ceil_div(walk.layout.lane_length, walk.layout.strip) * size_of(walk.kept[1:])
    steps = ceil_div(walk.run.extent, block) * size_of(walk.other_reduced)
    splits = max(1, min(walk.wanted_tasks // tasks, problem.affordable_partials // fold, steps))
    team_values = watchdog.most_values(limits, problem.formulas) * walk.switches.team
    longest = min(MAX_VALUES_PER_LANE, team_values) // max(1, min(block, walk.run.extent))
    per_task = max(1, min(ceil_div(steps, splits), longest))
    if walk.traversal != "outer" and not walk.other_reduced:
        # Consecutive steps along one axis are one longer block.
        return block * per_task, ceil_div(steps, per_task), 1
    return block, steps, per_task


def _into_partials(kept: tuple[Axis, ...], partials: int) -> list[Axis]:
    """Point the kept axes at partial states, laid out as [other kept][partial][first kept]."""
    axes, stride = [], 1
    for axis in kept:
        axes.append(Axis(axis.extent, axis.stride._replace(out=stride)))
        stride *= axis.extent * (partials if len(axes) == 1 else 1)
    return axes


def _among_partials(problem: Problem, walk: Walk, lanes: Axis, plane: int, count: int) -> Partials:
    """Describe where the second step finds the partial states.

    `lanes` is the first step's kept axis that holds the deferred axis, if there is one.
    """
    outputs = [
        Axis(axis.extent, Position(state=states.stride.out, out=axis.stride.out))
        for axis, states in zip(walk.kept, _into_partials(walk.kept, count), strict=True)
    ]
    within = UNIT_AXIS
    if problem.deferred != UNIT_AXIS:
        place, around = walk.kept.index(lanes), problem.kept[0]
        within = Axis(problem.deferred.extent, Position(state=outputs[place].stride.state))
        stride = Position(state=within.stride.state * within.extent, out=around.stride.out)
        outputs[place] = Axis(around.extent, stride)
    rows = Axis(count, Position(state=walk.kept[0].extent))
    return Partials(plane, outputs, rows, within, Position(out=problem.start.out))


def _add_first_step(
    builder: Builder, problem: Problem, walk: Walk, splits: Axis, **arguments: Any
) -> None:
    layout, task_axes = walk.layout, list(walk.kept)
    if walk.traversal == "outer":
        lane = task_axes[0].stride._replace(across=1)
        task_axes[0] = Axis(ceil_div(layout.lane_length, layout.strip), times(lane, layout.strip))
        order = (lambda axis: abs(axis.stride.out)) if walk.follows_results else pace
        layout, task_axes = layout._replace(lane=lane), sorted(task_axes, key=order)
    layout = layout._replace(
        run=walk.run.stride, run_length=walk.run.extent, reduced_count=problem.depth
    )
    is_contiguous = walk.run.stride.x == problem.itemsize and not problem.is_tiny
    is_one_block = layout.steps == 1 and layout.fold == 1 and not problem.is_tiny
    switches = walk.switches._replace(
        only_block=problem.depth if is_one_block and problem.depth <= MAX_KNOWN_RUN else 0,
        **reading_switches(problem.request, problem.operands, writes_states="states" in arguments),
        run_step=problem.itemsize if is_contiguous else 0,
    )
    builder.launch(
        problem.spec,
        walk.traversal,
        layout,
        switches,
        [*task_axes, splits],
        sorted([blocks_of(walk.run, layout.block), *walk.other_reduced], key=pace),
        group_size=walk.group_size,
        local_bytes=walk.local_bytes,
        hints=panels.hints(problem.spec, switches),
        known_ranks=2 if walk.traversal == "panel" else 0,
        task_values=ceil_div(problem.depth, splits.extent),
        **leaf_arguments(problem.operands) | arguments,
    )


def add_reduction(builder: Builder, problem: Problem, into_plane: int = 0, **given: Any) -> None:
    """Add the launches of a reduction over axes.

    They write results, or states if `into_plane` gives the size of their planes. `given` holds
    further kernel arguments.
    """
    request, limits = problem.request, builder.limits
    if request.statistic:
        add_order_statistic(builder, problem, **given)
        return
    # An empty result launches nothing, but a policy must fit all the same.
    first_step = problem.less_deferred() if problem.outputs else problem._replace(kept=(UNIT_AXIS,))
    default = cpu.stream_policy if limits.is_cpu else panels.panel_policy
    policy = builder.given_policy(problem, _regime(problem)) or default(first_step, limits)
    walk = _walk(first_step, limits, policy)
    builder.headline(problem, walk.traversal, policy)
    if not problem.outputs:
        return
    block, steps, per_task = _split(first_step, limits, walk)
    layout = walk.layout._replace(block=block, steps=steps, steps_per_task=per_task)
    fold = layout.fold
    stride = Position(out=walk.kept[0].extent * fold, step=per_task)
    splits = Axis(max(1, ceil_div(steps, per_task)), stride)
    if (count := splits.extent * fold) == 1 and len(first_step.reduced) == len(problem.reduced):
        arguments = destination(request, into_plane) | given
        _add_first_step(builder, first_step, walk._replace(layout=layout), splits, **arguments)
        return
    plane = builder.partials(size_of(walk.kept) * count, problem.spec.state_bytes)
    is_decidable = all(name in problem.spec.stops_early for name, _ in request.results)
    if shares_flag := bool(request.results) and is_decidable and problem.outputs == 1:
        builder.scratch("flag", 8)
    first_walk = walk._replace(
        layout=layout._replace(start=layout.start._replace(out=0)),
        switches=walk.switches._replace(shares_flag=int(shares_flag)),
        kept=tuple(_into_partials(walk.kept, count)),
    )
    into = destination(request, plane, "partials")
    _add_first_step(builder, first_step, first_walk, splits, **into, **given)
    partials = _among_partials(problem, walk, first_step.kept[0], plane, count)
    add_merge(builder, request, partials, problem.depth, into_plane)
