"""The launch that writes a normalisation layer's output."""

from .._kernels.abi import (
    LAYER_OUTPUT,
    PANEL_PACKET,
    TILE_DEPTH,
    Access,
    Layout,
    Position,
    Switches,
)
from .._kernels.catalog import KernelKey
from . import panels
from .plan import Launch, table_of
from .planner import moving, operand_switches, type_code
from .problem import (
    Axis,
    Limits,
    Problem,
    ceil_div,
    pace,
    power_of_two_above,
    size_of,
    times,
    without,
)
from .streaming import TASK_BYTES

# A row this long is still in a cache for its second sweep. A longer one is split.
CPU_ROW_BYTES, GPU_ROW_BYTES = 8 << 20, 1 << 19
GPU_BLOCK = 1 << 13
# Measured on an NVIDIA H200.
MIN_TEAM, TILES_PER_MEMBER, ROUNDS = 8, 4, 4


def fuses(problem: Problem, limits: Limits) -> bool:
    """Whether whole rows lie along memory, fit on chip, and are enough to fill the device."""
    if not problem.runs_along_rows or problem.reduced[0].extent < problem.recipe.spec.width:
        return False
    row_bytes = problem.depth * problem.itemsize
    if limits.is_cpu:
        return row_bytes <= (
            CPU_ROW_BYTES if problem.outputs >= 2 * limits.compute_units else TASK_BYTES
        )
    return row_bytes <= (
        GPU_ROW_BYTES if problem.outputs >= limits.resident_items // 1024 else 1 << 15
    )


def _access(stride: int, itemsize: int, *, full: bool) -> Access:
    if not full or stride not in (0, itemsize):
        return Access.GATHER
    return Access.CONTIGUOUS if stride else Access.BROADCAST


def _is_packed(problem: Problem, run: Axis, others: tuple[Axis, ...]) -> bool:
    """Whether each array is constant along the run, or in aligned packets."""
    sizes = {name: stored.dtype.itemsize for name, stored in problem.operands.items()}
    for name, size in (sizes | {"reduced_index": 1}).items():
        if not getattr(run.stride, name) and name in ("y", "mask"):
            continue
        first = getattr(problem.start, name) + (
            problem.operands[name].misalignment if name in sizes else 0
        )
        starts = [first, *(getattr(axis.stride, name) for axis in others)]
        if getattr(run.stride, name) != size or any(s % (PANEL_PACKET * size) for s in starts):
            return False
    return run.extent % PANEL_PACKET == 0


def layer_launch(problem: Problem, limits: Limits, output_size: int, *, fused: bool) -> Launch:
    spec, every = problem.recipe.spec, tuple(sorted(problem.kept + problem.reduced, key=pace))
    run = (
        problem.reduced[0]
        if fused
        else next((a for a in every if a.extent >= PANEL_PACKET), every[0])
    )
    others = without(every, run)
    block = (
        run.extent
        if fused
        else min(run.extent, TASK_BYTES // problem.itemsize if limits.is_cpu else GPU_BLOCK)
    )
    stride = run.stride._replace(along=1)
    blocks = Axis(ceil_div(run.extent, block), times(stride, block))
    task_axes = moving(list(problem.kept) if fused else [blocks, *others])
    step_axes = moving([*without(problem.reduced, run), blocks]) if fused else [Axis(1, Position())]
    tasks, steps, panel = size_of(tuple(task_axes)), size_of(tuple(step_axes)), panels.Panel(1, 1)
    if limits.is_cpu:
        traversal, full = "normalise_stream", run.extent >= spec.width
        per_group = max(1, TASK_BYTES // (steps * block * problem.itemsize))
        switches = Switches(tail=TILE_DEPTH if run.extent % (TILE_DEPTH * spec.width) else 0)
    else:
        traversal, full = "normalise_panel", _is_packed(problem, run, others)
        # A few tiles each pay for a member's share of the tree; few rows need larger teams.
        items = panels.group_size(
            limits, spec.state_bytes, 256 if tasks * 256 >= limits.resident_items else 512
        )
        tiles = ceil_div(block, spec.panel_depth)
        useful = power_of_two_above(tiles)
        filling = power_of_two_above(ceil_div(limits.resident_items, tasks))
        team = min(items, useful, max(MIN_TEAM, filling, useful // TILES_PER_MEMBER))
        panel = panels.Panel(team, items // team)
        per_group = panel.teams * max(
            1, min(ROUNDS * team // (useful * steps), tasks * team // limits.resident_items)
        )
        tail = spec.panel_depth if run.extent % (spec.panel_depth * team) else 0
        switches = Switches(tail=tail, team=team, packed=2 * full)
    accesses = {
        f"{'bias' if name == 'mask' else name}_access": _access(
            getattr(stride, name), stored.dtype.itemsize, full=full
        )
        for name, stored in problem.operands.items()
    }
    switches = switches._replace(**operand_switches(problem, writes_states=False), **accesses)
    bias = problem.operands.get("mask")
    switches = switches._replace(
        bias_type=type_code(bias.dtype) if bias else 0,
        coefficient_access=_access(stride.out, 1, full=full),
        fused=int(fused),
        run_step=problem.itemsize if stride.x == problem.itemsize else 0,
        result_sizes=switches.result_sizes | output_size << 4 * LAYER_OUTPUT,
        task_rank=len(task_axes) if len(task_axes) <= 3 else 0,
        step_rank=len(step_axes) if len(step_axes) <= 2 else 0,
    )
    layout = Layout(
        problem.start,
        stride,
        stride,
        run_length=run.extent,
        block=block,
        steps=steps,
        steps_per_task=steps,
        tasks=tasks,
        tasks_per_group=per_group,
        reduced_count=problem.depth,
        team_is_adjacent=1,
    )
    return Launch(
        KernelKey(spec.name, traversal),
        ceil_div(tasks, per_group),
        panel.team * panel.teams,
        panel.local_bytes(spec.state_bytes),
        switches,
        table_of(layout, task_axes, step_axes),
    )
