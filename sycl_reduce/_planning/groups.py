"""Launches for rows with labels. The problem's kept axes are a row's."""

from typing import Any

from .._kernels.abi import Access, Layout, Position
from . import panels
from .merges import Partials, add_merge, adjacent
from .plan import Builder
from .policy import TilePolicy
from .problem import UNIT_AXIS, Axis, Limits, Problem, ceil_div, size_of, times
from .switches import access_switches, destination, leaf_arguments, reading_switches

SCRATCH_BYTES, SCRATCH_BYTES_PER_VALUE = 32 << 20, 8
MIN_ROWS_PER_STATE = 4
CACHED_TABLE_BYTES = 1 << 19
TABLE_GAP = 256  # tables that share a cache line would stall each other
MAX_TUNED_GROUPS = 1024


def _wanted_tasks(problem: Problem, limits: Limits) -> int:
    if limits.is_cpu:
        return limits.compute_units
    return ceil_div(limits.resident_items, max(1, problem.outputs))


def _default_policy(problem: Problem, limits: Limits, groups: int) -> TilePolicy:
    worthwhile = problem.depth // (MIN_ROWS_PER_STATE * groups or 1)
    tables = min(_wanted_tasks(problem, limits), worthwhile)
    rows = min(max(1, ceil_div(problem.depth, max(1, tables))), (1 << 31) - 1)
    items = 1 if limits.is_cpu else min(64, limits.max_group_size)
    return panels.Panel(1, items).policy(limits, rows)


def _add_pass(
    builder: Builder, problem: Problem, policy: TilePolicy, labels: range, into: tuple[int, int]
) -> None:
    limits, spec, request = builder.limits, problem.spec, problem.request
    rows, columns = problem.reduced[0], problem.outputs
    states, first_output = len(labels) * columns, labels.start * columns
    spacing = states + TABLE_GAP * limits.is_cpu
    fits_cache = states * (spec.record_bytes + spec.queue_bytes) <= CACHED_TABLE_BYTES
    # A queue keeps only the values of x.
    needs_more = spec.needs_index or "y" in problem.operands or "weights" in problem.operands
    queues = limits.is_cpu and fits_cache and not needs_more
    entry_bytes = spec.record_bytes + queues * spec.queue_bytes
    affordable = SCRATCH_BYTES // (spacing * entry_bytes)
    tables = max(1, min(ceil_div(rows.extent, policy.wg_n * policy.k), affordable))
    block = max(1, ceil_div(rows.extent, tables))
    # With too few tables to fill the device, several tasks read each row and share out the labels.
    per_task = ceil_div(len(labels), max(1, _wanted_tasks(problem, limits) // tables))
    task_axes = [
        *(() if limits.is_cpu else problem.kept),
        Axis(ceil_div(len(labels), per_task), Position(label=per_task)),
        Axis(tables, times(rows.stride._replace(along=1), block)._replace(out=spacing)),
    ]
    step_axes = problem.kept if limits.is_cpu else (UNIT_AXIS,)
    is_panel = panels.applies(policy, limits)
    items = panels.fit(policy, spec, limits, along_rows=True).items if is_panel else 1
    layout = Layout(
        problem.start._replace(out=problem.start.out - first_output, label=labels.start),
        rows.stride,
        Position(),
        run_length=rows.extent,
        block=block,
        steps=size_of(step_axes),
        tasks_per_group=items,
        last_label=labels.stop,
        labels_per_task=per_task,
        label_pitch=columns,
    )
    switches = access_switches(problem.operands, lambda _: Access.GATHER)._replace(
        **reading_switches(request, problem.operands, writes_states=True),
        queues=int(queues),
        prefetch=int(limits.is_cpu and not fits_cache),
        one_column=int(layout.steps == 1),
        step_rank=int(len(step_axes) == 1),
    )
    plane = builder.partials(tables * spacing, entry_bytes)
    hints = panels.hints(spec, switches)._replace(scatters=True)
    arguments: Any = destination(request, plane, "partials") | {"group_size": items, "hints": hints}
    arguments |= leaf_arguments(problem.operands)
    builder.launch(spec, "groups", layout, switches, task_axes, step_axes, **arguments)
    partials = Partials(plane, [adjacent(states)], Axis(tables, Position(state=spacing)))
    plane, first_state = into
    start = Position(out=first_state + first_output)
    add_merge(builder, request, partials._replace(start=start, are_records=True), 0, plane)


def add_groups(
    builder: Builder, problem: Problem, groups: int, into_plane: int = 0, first_state: int = 0
) -> None:
    """Labels go in passes, so that a table is never much larger than the rows.

    It writes results, or states with planes of `into_plane`.
    """
    regime = "groups" if problem.outputs == 1 and groups <= MAX_TUNED_GROUPS else None
    policy = builder.given_policy(problem, regime) or _default_policy(
        problem, builder.limits, groups
    )
    builder.headline(problem, "groups", policy)
    if problem.outputs:
        budget = max(SCRATCH_BYTES, SCRATCH_BYTES_PER_VALUE * problem.outputs * problem.depth)
        most = max(1, (budget // problem.spec.record_bytes - 2 * TABLE_GAP) // problem.outputs)
        for first in range(0, groups, most):
            labels = range(first, min(first + most, groups))
            _add_pass(builder, problem, policy, labels, (into_plane, first_state))
