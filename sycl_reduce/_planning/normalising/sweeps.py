"""The launch that writes a normalisation layer's output."""

from functools import partial
from math import gcd
from typing import NamedTuple

from ..._kernels.abi.axes import PANEL_PACKET, TILE_DEPTH, TileSwitches
from ..._kernels.abi.layers import Coefficients, SweepArguments, SweepSwitches
from ..._kernels.abi.loads import Access
from ..._kernels.abi.tasks import Layout, Position, TaskSwitches
from ..arguments import destination, load_arguments, result_arguments
from ..hardware import panels
from ..hardware.cpu import BLOCK_PREFETCH_BYTES, PAGE_BYTES, TASK_BYTES
from ..plan import ONE_BY_ONE, Builder, Records, moving
from ..policy import TilePolicy
from ..problem import (
    MAX_ALIGNMENT,
    UNIT_AXIS,
    Axis,
    Limits,
    Problem,
    blocks_of,
    ceil_div,
    pace,
    power_of_two_above,
    size_of,
    times,
    without,
)
from ..switches import load_switches, request_switches, size_code

# A row up to this long is still in a cache for its second sweep. A longer one is split.
CPU_ROW_BYTES, GPU_ROW_BYTES = 8 << 20, 1 << 19
# Up to this row size, one launch beats three even if the rows are too few to fill the device.
GPU_IDLE_ROW_BYTES = 1 << 15
# Up to this input size, one launch beats three even if each row lies in small, scattered parts.
SCATTERED_BYTES = 1 << 20
# A copy of 25 MB is a quarter faster if its stores bypass the caches, where it would not have
# stayed anyway.
BYPASS_BYTES = 16 << 20
GPU_BLOCK = 1 << 13
# Measured on an NVIDIA H200.
MIN_TEAM, TILES_PER_MEMBER, ROUNDS = 8, 4, 4
ROWS_ACROSS = 16
TUNED_ROWS = range(512, 8192)


def _panel(problem: Problem, limits: Limits, tasks: int, block: int) -> panels.Panel:
    """Choose the size of a team.

    Each member takes a few tiles, to pay for its share of the merging tree. Few rows need larger
    teams to fill the device.
    """
    spec = problem.spec
    wanted = 256 if tasks * 256 >= limits.resident_items else 512
    items = panels.group_size(limits, spec.state_bytes, wanted)
    useful = power_of_two_above(ceil_div(block, spec.panel_depth))
    filling = power_of_two_above(ceil_div(limits.resident_items, tasks))
    team = min(items, useful, max(MIN_TEAM, filling, useful // TILES_PER_MEMBER))
    return panels.Panel(team, items // team)


def fuses(problem: Problem, limits: Limits) -> bool:
    """Whether whole rows lie along memory, fit on chip, and are enough to fill the device."""
    run, row_bytes = problem.reduced[0], problem.depth * problem.itemsize
    if not problem.runs_along_rows or run.extent < problem.spec.width:
        return False
    is_interleaved = pace(problem.kept[0]) < pace(problem.reduced[-1])
    is_scattered = is_interleaved and run.extent * problem.itemsize < PAGE_BYTES
    if is_scattered and problem.nbytes > SCATTERED_BYTES:
        return False
    if limits.is_cpu:
        is_busy = problem.outputs >= 2 * limits.compute_units
        return row_bytes <= (CPU_ROW_BYTES if is_busy else TASK_BYTES)
    items = problem.outputs * _panel(problem, limits, problem.outputs, run.extent).team
    is_busy = 2 * items >= limits.resident_items
    return row_bytes <= (GPU_ROW_BYTES if is_busy else GPU_IDLE_ROW_BYTES)


def _access(stride: int, itemsize: int, *, full: bool) -> Access:
    if not full or stride not in (0, itemsize):
        return Access.GATHER
    return Access.CONTIGUOUS if stride else Access.BROADCAST


def _is_packed(problem: Problem, run: Axis, others: tuple[Axis, ...]) -> bool:
    """Whether each array is constant along the run, or in whole packets."""
    is_whole = run.extent % PANEL_PACKET == 0 and panels.lies_in_packets("output", 1, run, others)
    return is_whole and panels.loads_as_packets(problem, run, others)


def _bypass_alignment(problem: Problem, run: Axis) -> int:
    """Return the alignment of stores that bypass the caches, or 0 for ordinary stores.

    Stores bypass them only if the output is too large to stay in cache, and is written once, in
    order.
    """
    is_direct = run.stride.output == 1 and problem.itemsize >= 4
    if problem.nbytes < BYPASS_BYTES or not is_direct or run.extent % PANEL_PACKET:
        return 0
    return gcd(run.extent * problem.itemsize, MAX_ALIGNMENT)


class _SweepTiling(NamedTuple):
    """How a device's traversal cuts up the work."""

    traversal: str
    run: Axis
    lane: Position
    block: int
    task_axes: list[Axis]
    step_axes: list[Axis]
    steps_per_task: int
    policy: TilePolicy
    has_full_packets: bool
    tiles: TileSwitches
    switches: SweepSwitches = SweepSwitches()
    panel: panels.Panel = panels.ALONE


def _run_and_others(problem: Problem, *, fused: bool) -> tuple[Axis, tuple[Axis, ...]]:
    all_axes = tuple(sorted(problem.kept + problem.reduced, key=pace))
    long_enough = (axis for axis in all_axes if axis.extent >= PANEL_PACKET)
    run = problem.reduced[0] if fused else next(long_enough, all_axes[0])
    return run, without(all_axes, run)


def _block_and_axes(
    problem: Problem, run: Axis, others: tuple[Axis, ...], longest: int, *, fused: bool
) -> tuple[int, list[Axis], list[Axis]]:
    """Return the block's length, the task axes and the step axes.

    A fused task takes a whole row, and any other task takes one block.
    """
    if fused:
        return run.extent, list(problem.kept), [*without(problem.reduced, run), UNIT_AXIS]
    block = min(run.extent, longest)
    return block, [blocks_of(run, block), *others], [UNIT_AXIS]


def _stream_sweep(problem: Problem, policy: TilePolicy | None, *, fused: bool) -> _SweepTiling:
    run, others = _run_and_others(problem, fused=fused)
    task_values = TASK_BYTES // problem.itemsize
    block, task_axes, step_axes = _block_and_axes(problem, run, others, task_values, fused=fused)
    steps = size_of(step_axes)
    if not fused and block == run.extent:
        # Short runs follow one another as steps, which take no division to find.
        step_axes, steps = [others[0]], min(others[0].extent, task_values // block)
        task_axes = [Axis(ceil_div(others[0].extent, steps), Position(step=steps)), *others[1:]]
    tail = TILE_DEPTH if run.extent % (TILE_DEPTH * problem.spec.width) else 0
    tiles = TileSwitches(tail=tail, prefetch=int(fused))
    switches = SweepSwitches(bypass_alignment=_bypass_alignment(problem, run))
    per_group, is_full = max(1, task_values // (steps * block)), run.extent >= PANEL_PACKET
    policy = policy or TilePolicy(problem.spec.width, per_group, 1, problem.spec.width, per_group)
    cuts = block, task_axes, step_axes, steps, policy
    return _SweepTiling("normalise_stream", run, run.stride, *cuts, is_full, tiles, switches)


def _sweep_across(
    problem: Problem, limits: Limits, policy: TilePolicy | None, axes: tuple[Axis, ...]
) -> _SweepTiling:
    """Give each work-item one packet of channels, and their coefficients, for a block of rows."""
    lanes, rows, *others = axes
    packets = Axis(lanes.extent // PANEL_PACKET, times(lanes.stride, PANEL_PACKET))
    items = panels.group_size(limits, problem.spec.state_bytes)
    policy = policy or panels.Panel(1, items).policy(limits, 1)
    panel = panels.Panel(1, panels.fit(policy, problem.spec, limits, along_rows=True).items)
    cuts = ROWS_ACROSS, [packets, blocks_of(rows, ROWS_ACROSS), *others], [UNIT_AXIS], 1, policy
    switches = TileSwitches(packed=2), SweepSwitches(packets_across=1)
    return _SweepTiling("normalise_panel", rows, lanes.stride, *cuts, True, *switches, panel)


def _panel_sweep(
    problem: Problem, limits: Limits, policy: TilePolicy | None, *, fused: bool
) -> _SweepTiling:
    run, others = _run_and_others(problem, fused=fused)
    is_packed, rows = _is_packed(problem, run, others), others[0]
    is_shared = not (rows.stride.weights or rows.stride.bias or rows.stride.out)
    if is_packed and run.stride.out == 1 and is_shared and rows.extent >= ROWS_ACROSS:
        return _sweep_across(problem, limits, policy, (run, *others))
    block, task_axes, step_axes = _block_and_axes(problem, run, others, GPU_BLOCK, fused=fused)
    tasks, steps, depth = size_of(task_axes), size_of(step_axes), problem.spec.panel_depth
    panel = _panel(problem, limits, tasks, block)
    tiles = steps * power_of_two_above(ceil_div(block, depth))
    rounds = min(ROUNDS * panel.team // tiles, tasks * panel.team // limits.resident_items)
    policy = policy or panel.policy(limits, 1, max(1, rounds))
    panel = panels.fit(policy, problem.spec, limits, along_rows=True)
    tail = depth if run.extent % (depth * panel.team) else 0
    switches = TileSwitches(tail=tail, packed=2 * is_packed), SweepSwitches()
    cuts = block, task_axes, step_axes, steps, policy
    return _SweepTiling("normalise_panel", run, run.stride, *cuts, is_packed, *switches, panel)


def _switches(problem: Problem, sweep: _SweepTiling, *, fused: bool) -> Records:
    access, operands = partial(_access, full=sweep.has_full_packets), problem.operands
    loads = load_switches(
        problem, lambda name: access(getattr(sweep.lane, name), operands[name].dtype.itemsize)
    )
    run_step = problem.itemsize if sweep.run.stride.x == problem.itemsize else 0
    return [
        TaskSwitches(sweep.panel.team, run_step=run_step),
        loads._replace(misaligned=int(sweep.tiles.packed and panels.is_misaligned(problem))),
        sweep.tiles,
        request_switches(problem.request),
        sweep.switches._replace(
            fused=int(fused),
            coefficient_access=access(sweep.lane.out, 1),
            output_size=size_code(operands["x"].dtype),
        ),
    ]


def add_sweep(
    builder: Builder, problem: Problem, coefficients: Coefficients | None, *, leads: bool
) -> None:
    """Add the launch that writes the output.

    Without `coefficients`, each task finds its own. If `leads` is set, a forced or tuned policy
    applies to this launch. Otherwise it applies to the reduction before it.
    """
    fused = coefficients is None
    limits, regime = builder.limits, "layer" if fused and problem.depth in TUNED_ROWS else None
    policy = builder.given_policy(problem, regime) if leads else None
    if panels.applies(policy or ONE_BY_ONE, limits):
        sweep = _panel_sweep(problem, limits, policy, fused=fused)
    else:
        sweep = _stream_sweep(problem, policy, fused=fused)
    builder.headline(problem, sweep.traversal, sweep.policy)
    layout = Layout(
        problem.start,
        sweep.run.stride,
        sweep.lane,
        run_length=sweep.run.extent,
        block=sweep.block,
        steps=size_of(sweep.step_axes),
        steps_per_task=sweep.steps_per_task,
        tasks_per_group=sweep.policy.wg_m,
        reduced_count=problem.depth,
        # A fused task fetches the next row while it works on its own.
        ahead=moving(sweep.task_axes)[0].stride.x if fused else BLOCK_PREFETCH_BYTES,
        team_is_adjacent=1,
    )
    parameters, results = destination(problem.request).parameters, result_arguments(problem.request)
    builder.launch(
        problem.spec,
        sweep.traversal,
        layout,
        _switches(problem, sweep, fused=fused),
        SweepArguments(load_arguments(problem), coefficients, "output", parameters, results),
        sweep.task_axes,
        sweep.step_axes,
        known_ranks=3,
        task_values=sweep.block * sweep.steps_per_task * (2 if fused else 1),
        **sweep.panel.launch(problem.spec),
    )
