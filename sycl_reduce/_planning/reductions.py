"""Choosing a policy, splitting the reduced axes, and adding the second step."""

import numpy as np

from .._kernels.abi import MAX_VALUES_PER_LANE, STORED_TYPES, Layout, Position, Spans, Switches
from .._kernels.catalog import KernelKey
from . import panels, streaming
from .plan import Launch, Plan, Walk, table_of
from .policy import TilePolicy, sub_groups
from .problem import (
    UNIT_AXIS,
    Axis,
    Limits,
    Problem,
    Recipe,
    blocks_of,
    ceil_div,
    pace,
    power_of_two_above,
    round_up,
    size_of,
    times,
)

MAX_BLOCK = 1 << 24  # offsets inside a block are 32-bit
PLANE_ALIGNMENT = 16


def regime(problem: Problem) -> str | None:
    """The family of large problems that one tuned policy serves, if this is in one."""
    if problem.nbytes < 1 << 24:
        return None
    if not problem.runs_along_rows:
        return "columns" if min(problem.kept[0].extent, problem.depth) >= 1024 else None
    if problem.depth <= 16:
        return "short rows"
    if problem.reduced[0].extent < 2048:
        return None
    return "rows" if problem.outputs >= 1024 else "few rows"


def default_policy(problem: Problem, limits: Limits) -> TilePolicy:
    choose = streaming.stream_policy if limits.is_cpu else panels.panel_policy
    return choose(problem, limits)


def _walk(problem: Problem, limits: Limits, policy: TilePolicy) -> Walk:
    if policy.wg_n * policy.k > MAX_BLOCK:
        raise ValueError(f"{policy}: wg_n * k is limited to {MAX_BLOCK}")
    if sub_groups(policy) != (1, 1) or not limits.is_cpu:
        return panels.panel_walk(problem, limits, policy)
    fills_lanes = streaming.inner_run(problem).extent >= problem.recipe.spec.width
    if (policy.wg_n > 1 and fills_lanes) or not problem.depth:
        return streaming.inner_walk(problem, limits, policy)
    return streaming.outer_walk(problem, limits, policy)


def type_code(dtype: np.dtype) -> int:
    return STORED_TYPES.index(f"f{dtype.itemsize // 2}" if dtype.kind == "c" else dtype.str[1:])


def recipe_switches(recipe: Recipe, x_dtype: np.dtype, *, writes_states: bool) -> dict[str, int]:
    sizes = 0
    for name, dtype in recipe.results:
        size = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
        sizes |= size << 4 * recipe.spec.results.index(name)
    return {
        "x_type": type_code(x_dtype),
        "exponentiates": int(recipe.exponentiates),
        "skip_nan": int(recipe.skip_nan),
        "initial": int(recipe.initial and not writes_states),
        "result_sizes": sizes,
        "writes_states": int(writes_states),
    }


def operand_switches(problem: Problem, *, writes_states: bool) -> dict[str, int]:
    x, y = problem.operands["x"].dtype, problem.operands.get("y")
    return {
        **recipe_switches(problem.recipe, x, writes_states=writes_states),
        "magnitude": int(problem.recipe.magnitude),
        "x_complex": int(x.kind == "c"),
        "y_type": type_code(y.dtype) if y else 0,
        "y_complex": int(y.dtype.kind == "c") if y else 0,
    }


def _split(problem: Problem, walk: Walk, unsplit_tasks: int) -> tuple[int, int, int]:
    """(block, steps, steps in a task): split only as far as it takes to fill the device."""
    block, fold = walk.layout.block, walk.layout.fold
    steps = ceil_div(walk.run.extent, block) * size_of(walk.other_reduced)
    affordable = problem.affordable_partials // fold
    splits = max(1, min(walk.wanted_tasks // unsplit_tasks, affordable, steps))
    longest = MAX_VALUES_PER_LANE // max(1, min(block, walk.run.extent))
    per_task = max(1, min(ceil_div(steps, splits), longest))
    if walk.traversal != "outer" and not walk.other_reduced:
        # Consecutive steps along one axis are one longer block.
        return block * per_task, ceil_div(steps, per_task), 1
    return block, steps, per_task


def _into_partials(kept: tuple[Axis, ...], partials: int) -> list[Axis]:
    """Partial states lie as [other kept axes][partial][first kept axis]."""
    axes, stride = [], 1
    for axis in kept:
        axes.append(Axis(axis.extent, axis.stride._replace(out=stride)))
        stride *= axis.extent * (partials if len(axes) == 1 else 1)
    return axes


def second_step(
    recipe: Recipe,
    x_dtype: np.dtype,
    limits: Limits,
    outputs: list[Axis],
    partials: Axis,
    count: int,
    *,
    within: Axis = UNIT_AXIS,
    first_output: int = 0,
    spans: int = 0,
    writes_states: bool = False,
) -> Launch:
    """`outputs` and `partials` move through the states in `x`; `outputs` moves in `out` too.

    Each partial is a run of states along `within`.
    """
    within, partials = sorted((within, partials), key=lambda axis: axis.extent)
    tasks, state_bytes = size_of(outputs), recipe.spec.state_bytes
    if limits.is_cpu:
        panel, per_group = panels.ALONE, ceil_div(1024, partials.extent * within.extent)
    else:
        items = panels.group_size(limits, state_bytes)
        team = min(items, power_of_two_above(ceil_div(partials.extent, 2)))
        panel, per_group = panels.Panel(team, items // team), items // team
    layout = Layout(
        Position(out=first_output),
        partials.stride,
        Position(),
        run_length=partials.extent,
        steps=within.extent,
        steps_per_task=within.extent,
        tasks=tasks,
        tasks_per_group=per_group,
        reduced_count=count,
        spans=spans,
        team_is_adjacent=int(panel.teams == 1 or outputs[0].extent == 1),
    )
    return Launch(
        KernelKey(recipe.reducer, "second_step"),
        ceil_div(tasks, per_group),
        panel.team * panel.teams,
        panel.local_bytes(state_bytes),
        Switches(
            team=panel.team,
            step_rank=1,
            spans=Spans.LIST if spans else Spans.NONE,
            **recipe_switches(recipe, x_dtype, writes_states=writes_states),
        ),
        table_of(layout, outputs, [within]),
    )


def _first_step(
    problem: Problem, walk: Walk, *, writes_states: bool, defers: bool
) -> tuple[Launch, int]:
    """The launch, and how many partial states it leaves for each output."""
    strips = ceil_div(walk.layout.lane_length, walk.layout.strip)
    is_outer = walk.traversal == "outer"
    unsplit_tasks = strips * size_of(walk.kept[1:]) if is_outer else problem.outputs
    block, steps, per_task = _split(problem, walk, unsplit_tasks)
    splits, fold = max(1, ceil_div(steps, per_task)), walk.layout.fold
    partials, layout, task_axes = splits * fold, walk.layout, list(walk.kept)
    if has_second_step := defers or partials > 1:
        task_axes = _into_partials(walk.kept, partials)
        layout = layout._replace(start=layout.start._replace(out=0))
    if is_outer:
        lane = task_axes[0].stride._replace(across=1)
        layout, task_axes[0] = layout._replace(lane=lane), Axis(strips, times(lane, layout.strip))
        task_axes.sort(key=pace)
    task_axes.append(Axis(splits, Position(out=walk.kept[0].extent * fold, step=per_task)))
    run = walk.run.stride._replace(along=1)
    blocks = blocks_of(walk.run, block)
    tasks, per_group = unsplit_tasks * splits, layout.tasks_per_group
    layout = layout._replace(
        run=run,
        run_length=walk.run.extent,
        block=block,
        steps=steps,
        steps_per_task=per_task,
        tasks=tasks,
        reduced_count=problem.depth,
    )
    task_axes, step_axes = (
        moving(task_axes),
        moving(sorted([blocks, *walk.other_reduced], key=pace)),
    )
    is_contiguous = run.x == problem.itemsize and not problem.is_tiny
    switches = walk.switches._replace(
        **operand_switches(problem, writes_states=writes_states or has_second_step),
        run_step=problem.itemsize if is_contiguous else 0,
    )
    if walk.traversal == "panel" and max(len(task_axes), len(step_axes)) <= 2:
        # Without its loops over axes, a GPU kernel needs far fewer registers.
        switches = switches._replace(task_rank=len(task_axes), step_rank=len(step_axes))
    launch = Launch(
        KernelKey(problem.recipe.reducer, walk.traversal),
        ceil_div(tasks, per_group),
        walk.group_size,
        walk.local_bytes,
        switches,
        table_of(layout, task_axes, step_axes),
    )
    return launch, partials


def moving(axes: list[Axis]) -> list[Axis]:
    """An axis of extent 1 would only cost a division."""
    return [axis for axis in axes if axis.extent > 1] or axes[:1]


def _among_partials(
    problem: Problem, walk: Walk, lanes: Axis, partials: int
) -> tuple[list[Axis], Axis]:
    """How the outputs move through partial states, and how the axis deferred in `lanes` does."""
    outputs = [
        Axis(axis.extent, Position(x=states.stride.out, out=axis.stride.out))
        for axis, states in zip(walk.kept, _into_partials(walk.kept, partials), strict=True)
    ]
    if problem.deferred == UNIT_AXIS:
        return outputs, UNIT_AXIS
    place, around = walk.kept.index(lanes), problem.kept[0]
    within = Axis(problem.deferred.extent, Position(x=outputs[place].stride.x))
    stride = Position(x=within.stride.x * within.extent, out=around.stride.out)
    outputs[place] = Axis(around.extent, stride)
    return outputs, within


def make_plan(
    problem: Problem,
    limits: Limits,
    policy: TilePolicy | None,
    *,
    writes_states: bool = False,
) -> Plan:
    recipe = problem.recipe
    # An empty result launches nothing, but a policy must fit all the same.
    shaped = problem.less_deferred() if problem.outputs else problem._replace(kept=(UNIT_AXIS,))
    defers = len(shaped.reduced) < len(problem.reduced)
    policy = policy or default_policy(shaped, limits)
    walk = _walk(shaped, limits, policy)
    first, partials = _first_step(shaped, walk, writes_states=writes_states, defers=defers)
    launches, plane = [first] if problem.outputs else [], 0
    if launches and (defers or partials > 1):
        plane = round_up(size_of(walk.kept) * partials, PLANE_ALIGNMENT)
        outputs, within = _among_partials(problem, walk, shaped.kept[0], partials)
        launches.append(
            second_step(
                recipe,
                problem.operands["x"].dtype,
                limits,
                outputs,
                Axis(partials, Position(x=walk.kept[0].extent)),
                problem.depth,
                within=within,
                first_output=problem.start.out,
                writes_states=writes_states,
            )
        )
    kept, reduced = (
        tuple(axis.extent for axis in axes) for axes in (problem.kept, problem.reduced)
    )
    scratch = plane * recipe.spec.state_bytes
    if plane and problem.outputs == 1 and recipe.may_stop_early:
        launches[0] = first._replace(switches=first.switches._replace(shares_verdict=1))
        scratch += 8
    return Plan(limits.name, kept, reduced, walk.traversal, policy, tuple(launches), scratch, plane)
