"""A reduction over axes: choosing a policy, splitting the axes, and adding the second step."""

from ..._kernels.abi.axes import MAX_VALUES_PER_LANE, ReductionArguments
from ..._kernels.abi.tasks import Flag, Position, TaskSwitches
from ..arguments import TICKET, Destination, destination, load_arguments
from ..hardware import cpu, panels, watchdog
from ..order.selections import add_order_statistic
from ..pairs.matrices import add_matrix, as_matrix
from ..pairs.tiles import add_pairs, pairing_of, suits_tiles
from ..plan import Builder, FirstStep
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
from ..switches import request_switches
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


def _first_step(problem: Problem, limits: Limits, policy: TilePolicy) -> FirstStep:
    if policy.wg_n * policy.k > MAX_BLOCK:
        raise ValueError(f"{policy}: wg_n * k is limited to {MAX_BLOCK}")
    if panels.applies(policy, limits):
        return panels.panel_step(problem, limits, policy)
    fills_lanes = cpu.inner_run(problem).extent >= problem.spec.width
    if (policy.wg_n > 1 and fills_lanes) or not problem.depth:
        return cpu.inner_step(problem, limits, policy)
    return cpu.outer_step(problem, limits, policy)


def _split(problem: Problem, limits: Limits, step: FirstStep) -> tuple[int, int, int]:
    """Split the reduced axes only as far as it takes to fill the device.

    Return the length of a block, the number of steps, and the steps in each task.
    """
    block, joined_rows, tasks = step.layout.block, step.layout.joined_rows, problem.outputs
    if step.traversal == "outer":
        tasks = ceil_div(step.layout.lane_length, step.layout.strip) * size_of(step.kept[1:])
    steps = ceil_div(step.run.extent, block) * size_of(step.other_reduced)
    splits = max(
        1, min(step.wanted_tasks // tasks, problem.affordable_partials // joined_rows, steps)
    )
    team_values = watchdog.most_values(limits, problem.formulas) * step.team
    longest = min(MAX_VALUES_PER_LANE, team_values) // max(1, min(block, step.run.extent))
    per_task = max(1, min(ceil_div(steps, splits), longest))
    if step.traversal != "outer" and not step.other_reduced:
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


def _among_partials(
    problem: Problem, step: FirstStep, lanes: Axis, plane: int, count: int
) -> Partials:
    """Describe where the second step finds the partial states.

    `lanes` is the first step's kept axis that holds the deferred axis, if there is one.
    """
    outputs = [
        Axis(axis.extent, Position(state=states.stride.out, out=axis.stride.out))
        for axis, states in zip(step.kept, _into_partials(step.kept, count), strict=True)
    ]
    within = UNIT_AXIS
    if problem.deferred != UNIT_AXIS:
        place, around = step.kept.index(lanes), problem.kept[0]
        within = Axis(problem.deferred.extent, Position(state=outputs[place].stride.state))
        stride = Position(state=within.stride.state * within.extent, out=around.stride.out)
        outputs[place] = Axis(around.extent, stride)
    rows = Axis(count, Position(state=step.kept[0].extent))
    return Partials(plane, outputs, rows, within, Position(out=problem.start.out))


def _add_first_step(
    builder: Builder, problem: Problem, step: FirstStep, splits: Axis, to: Destination
) -> None:
    layout, task_axes = step.layout, list(step.kept)
    if step.traversal == "outer":
        lane = task_axes[0].stride._replace(across=1)
        task_axes[0] = Axis(ceil_div(layout.lane_length, layout.strip), times(lane, layout.strip))
        order = (lambda axis: abs(axis.stride.out)) if step.follows_results else pace
        layout, task_axes = layout._replace(lane=lane), sorted(task_axes, key=order)
    layout = layout._replace(
        run=step.run.stride, run_length=step.run.extent, reduced_count=problem.depth
    )
    is_contiguous = step.run.stride.x == problem.itemsize and not problem.is_tiny
    is_one_block = layout.steps == 1 and layout.joined_rows == 1 and not problem.is_tiny
    tasks = TaskSwitches(
        step.team,
        only_block=problem.depth if is_one_block and problem.depth <= MAX_KNOWN_RUN else 0,
        run_step=problem.itemsize if is_contiguous else 0,
    )
    writing = request_switches(problem.request, writes_states=bool(to.states))
    decided = Flag("flag", TICKET) if step.tiles.shares_flag else None
    builder.launch(
        problem.spec,
        step.traversal,
        layout,
        [tasks, step.loads, step.tiles, writing],
        ReductionArguments(load_arguments(problem), None, decided, *to),
        [*task_axes, splits],
        sorted([blocks_of(step.run, layout.block), *step.other_reduced], key=pace),
        group_size=step.group_size,
        local_bytes=step.local_bytes,
        hints=panels.hints(problem.spec, step.tiles),
        known_ranks=2 if step.traversal == "panel" else 0,
        task_values=ceil_div(problem.depth, splits.extent),
    )


def add_reduction(builder: Builder, problem: Problem, into_plane: int = 0) -> None:
    """Add the launches of a reduction over axes.

    They write results, or states if `into_plane` gives the size of their planes.
    """
    request, limits = problem.request, builder.limits
    if request.statistic:
        add_order_statistic(builder, problem)
        return
    if pairing := pairing_of(problem):
        if matrix := as_matrix(pairing):
            return add_matrix(builder, matrix, into_plane)
        if suits_tiles(pairing, limits):
            return add_pairs(builder, pairing, into_plane)
    # An empty result launches nothing, but a policy must fit all the same.
    first_problem = (
        problem.less_deferred() if problem.outputs else problem._replace(kept=(UNIT_AXIS,))
    )
    default = cpu.stream_policy if limits.is_cpu else panels.panel_policy
    policy = builder.given_policy(problem, _regime(problem)) or default(first_problem, limits)
    step = _first_step(first_problem, limits, policy)
    builder.headline(problem, step.traversal, policy)
    if not problem.outputs:
        return
    block, steps, per_task = _split(first_problem, limits, step)
    layout = step.layout._replace(block=block, steps=steps, steps_per_task=per_task)
    joined_rows = layout.joined_rows
    stride = Position(out=step.kept[0].extent * joined_rows, step=per_task)
    splits = Axis(max(1, ceil_div(steps, per_task)), stride)
    if (count := splits.extent * joined_rows) == 1 and len(first_problem.reduced) == len(
        problem.reduced
    ):
        to = destination(request, into_plane)
        _add_first_step(builder, first_problem, step._replace(layout=layout), splits, to)
        return
    plane = builder.partials(size_of(step.kept) * count, problem.spec.state_bytes)
    is_decidable = all(name in problem.spec.stops_early for name, _ in request.results)
    if shares_flag := bool(request.results) and is_decidable and problem.outputs == 1:
        builder.scratch("flag", 8)
    splitting = step._replace(
        layout=layout._replace(start=layout.start._replace(out=0)),
        tiles=step.tiles._replace(shares_flag=int(shares_flag)),
        kept=tuple(_into_partials(step.kept, count)),
    )
    _add_first_step(
        builder, first_problem, splitting, splits, destination(request, plane, "partials")
    )
    partials = _among_partials(problem, step, first_problem.kept[0], plane, count)
    add_merge(builder, request, partials, problem.depth, into_plane)
