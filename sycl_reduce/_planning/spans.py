"""Launches for batches, segments and groups. In each, the problem's kept axes are a row's."""

from .._kernels.abi import TILE_DEPTH, Access, Layout, Position, Spans, Switches
from .._kernels.catalog import KernelKey
from . import panels
from .plan import Launch, table_of
from .planner import PLANE_ALIGNMENT, moving, operand_switches, second_step
from .problem import UNIT_AXIS, Axis, Limits, Problem, ceil_div, power_of_two_above, round_up, times
from .streaming import BLOCK_PREFETCH_BYTES, TASK_BYTES

GPU_SPAN_VALUES = 1 << 13
SHORT_SPAN = 64
HOST_BYTES_PER_RUN = 400  # while a batch's tables are built
MIN_SPAN_ROWS = 1024  # so that partial states stay a small part of the input
GROUP_SCRATCH_BYTES, TABLE_BYTES_PER_VALUE = 32 << 20, 8
MIN_ROWS_PER_STATE = 4
CACHED_TABLE_BYTES = 1 << 19
TABLE_GAP = 256
PREFETCH_ROWS = 16


def affordable_runs(nbytes: int) -> int:
    return max(4 << 20, nbytes // 200) // HOST_BYTES_PER_RUN


def longest_span(problem: Problem, limits: Limits) -> int:
    """Rows. Longer members and segments are cut up, which keeps the device evenly busy."""
    values = TASK_BYTES // problem.itemsize if limits.is_cpu else GPU_SPAN_VALUES
    return max(MIN_SPAN_ROWS, values // problem.outputs)


def _stream(
    problem: Problem, mean_length: int, is_dense: bool
) -> tuple[str, Layout, Switches, list[Axis]]:
    run, lane, width = problem.reduced[0], problem.kept[0], problem.recipe.spec.width
    is_real = problem.operands["x"].dtype.kind != "c"
    per_group = max(1, TASK_BYTES // (problem.itemsize * mean_length * lane.extent))
    layout = Layout(problem.start, run.stride, run.stride, tasks_per_group=per_group)
    if lane.extent < width // 2:
        access = Access.GATHER if not is_real else Access.CONTIGUOUS if is_dense else Access.MIXED
        switches = Switches(x_access=access, tail=TILE_DEPTH, prefetch=1)
        return "inner", layout._replace(ahead=BLOCK_PREFETCH_BYTES), switches, list(problem.kept)
    is_full = is_real and lane.extent >= width and lane.stride.x == problem.itemsize
    switches = Switches(x_access=Access.CONTIGUOUS if is_full else Access.GATHER, tail=TILE_DEPTH)
    layout = layout._replace(
        lane=lane.stride, lane_length=lane.extent, strip=round_up(lane.extent, width)
    )
    return "outer", layout, switches, list(problem.kept[1:])


def span_launch(
    problem: Problem,
    limits: Limits,
    kind: Spans,
    address: int,
    count: int,
    mean_length: int,
    *,
    is_dense: bool,
) -> Launch:
    """Segments give results, and listed spans give states.

    `is_dense`: every span is contiguous, in an array no shorter than a packet.
    """
    spec, mean_length = problem.recipe.spec, max(1, mean_length)
    panel = panels.ALONE
    # Merging a packet's lanes costs more than a short span's values do, one at a time.
    if limits.is_cpu and (mean_length >= SHORT_SPAN or problem.outputs > 1):
        traversal, layout, switches, axes = _stream(problem, mean_length, is_dense)
    else:
        items = 1 if limits.is_cpu else panels.group_size(limits, spec.state_bytes)
        team = min(power_of_two_above(mean_length // (2 * spec.panel_depth)), 32, items)
        panel = panels.Panel(team, items // team)
        traversal, axes = "panel", list(problem.kept)
        layout = Layout(
            problem.start,
            problem.reduced[0].stride,
            Position(),
            tasks_per_group=longest_span(problem, limits) // mean_length
            if limits.is_cpu
            else panel.teams,
            team_is_adjacent=int(problem.outputs == 1),
        )
        switches = Switches(x_access=Access.GATHER, tail=spec.panel_depth, team=team)
    axes = moving([*axes, Axis(count, Position(out=problem.outputs, step=1))])
    tasks = count * problem.outputs // (layout.lane_length if traversal == "outer" else 1)
    layout = layout._replace(
        spans=address, block=longest_span(problem, limits), steps=1, steps_per_task=1, tasks=tasks
    )
    switches = switches._replace(
        **operand_switches(problem, writes_states=kind == Spans.LIST),
        spans=kind,
        run_step=problem.itemsize if is_dense else 0,
        task_rank=len(axes) if len(axes) <= 2 else 0,
        step_rank=1,
    )
    return Launch(
        KernelKey(spec.name, traversal),
        ceil_div(tasks, layout.tasks_per_group),
        panel.team * panel.teams,
        panel.local_bytes(spec.state_bytes),
        switches,
        table_of(layout, axes, [UNIT_AXIS]),
    )


def span_merge(
    problem: Problem, limits: Limits, address: int, count: int, most_partials: int
) -> Launch:
    """The second step over listed runs of states."""
    outputs = [Axis(problem.outputs, Position(x=1, out=1)), Axis(count, Position(step=1))]
    partials = Axis(max(1, min(most_partials, 64)), Position())
    return second_step(
        problem.recipe, problem.operands["x"].dtype, limits, outputs, partials, 0, spans=address
    )


def label_ranges(problem: Problem, groups: int) -> list[range]:
    """The labels of each pass over the rows, so that a table is never much larger than they are."""
    budget = max(GROUP_SCRATCH_BYTES, TABLE_BYTES_PER_VALUE * problem.outputs * problem.depth)
    most = max(1, (budget // problem.recipe.spec.record_bytes - 2 * TABLE_GAP) // problem.outputs)
    return [range(first, min(first + most, groups)) for first in range(0, groups, most)]


def group_launches(
    problem: Problem, limits: Limits, labels: range
) -> tuple[Launch, Launch, int, int]:
    """Both steps, the number of entries in their tables, and their bytes."""
    spec, rows, columns = problem.recipe.spec, problem.reduced[0], problem.outputs
    groups, first_output = len(labels), labels.start * columns
    states = groups * columns
    wanted = limits.compute_units if limits.is_cpu else ceil_div(limits.resident_items, columns)
    # Tables that share a cache line would stall each other.
    spacing = states + TABLE_GAP if limits.is_cpu else states
    fits_cache = states * (spec.record_bytes + spec.queue_bytes) <= CACHED_TABLE_BYTES
    # A queue does not keep its values' indices.
    queues = limits.is_cpu and fits_cache and not problem.recipe.needs_index
    entry_bytes = spec.record_bytes + queues * spec.queue_bytes
    affordable = GROUP_SCRATCH_BYTES // (spacing * entry_bytes)
    tables = max(1, min(wanted, affordable, rows.extent // (MIN_ROWS_PER_STATE * groups)))
    block = max(1, ceil_div(rows.extent, tables))
    # With too few tables to fill the device, several tasks read each row and share out the labels.
    labels_per_task = ceil_div(groups, max(1, wanted // tables))
    run = rows.stride._replace(along=1)
    task_axes = [
        Axis(ceil_div(groups, labels_per_task), Position(across=labels_per_task)),
        Axis(tables, times(run, block)._replace(out=spacing)),
    ]
    step_axes = list(problem.kept) if limits.is_cpu else [UNIT_AXIS]
    task_axes = task_axes if limits.is_cpu else [*problem.kept, *task_axes]
    tasks = task_axes[-2].extent * tables * (1 if limits.is_cpu else columns)
    layout = Layout(
        problem.start._replace(out=problem.start.out - first_output, across=labels.start),
        run,
        Position(out=columns),
        run_length=rows.extent,
        block=block,
        steps=columns if limits.is_cpu else 1,
        tasks=tasks,
        lane_length=labels.stop,
        strip=labels_per_task,
        ahead=PREFETCH_ROWS,
    )
    switches = Switches(
        **operand_switches(problem, writes_states=True),
        queues=int(queues),
        prefetch=int(limits.is_cpu and not fits_cache),
        one_column=int(layout.steps == 1),
        step_rank=int(len(step_axes) == 1),
    )
    items = 1 if limits.is_cpu else min(64, limits.max_group_size)
    table = table_of(layout, moving(task_axes), step_axes)
    first = Launch(
        KernelKey(spec.name, "groups"), ceil_div(tasks, items), items, 0, switches, table
    )
    outputs, partials = [Axis(states, Position(x=1, out=1))], Axis(tables, Position(x=spacing))
    second = second_step(
        problem.recipe,
        problem.operands["x"].dtype,
        limits,
        outputs,
        partials,
        0,
        first_output=first_output,
    )
    second = second._replace(switches=second.switches._replace(reads_records=1))
    plane = round_up(tables * spacing, PLANE_ALIGNMENT)
    return first, second, plane, plane * entry_bytes
