"""Launches for rows with labels, into tables of states. The problem's kept axes are a row's."""

from ..._kernels.abi.groups import GroupArguments, GroupSwitches
from ..._kernels.abi.loads import Access
from ..._kernels.abi.results import States
from ..._kernels.abi.tasks import Layout, Position, TaskSwitches
from ..arguments import ERROR_FLAG, destination, load_arguments
from ..hardware import panels
from ..plan import RESULTS, Builder, Hints, StatePlace
from ..policy import TilePolicy
from ..problem import Axis, Limits, Problem, blocks_of, ceil_div, times
from ..switches import load_switches, request_switches

SCRATCH_BYTES, SCRATCH_BYTES_PER_ROW = 32 << 20, 16
SORT_COST = 4  # the cost of sorting the rows, counted in passes that update tables
MAX_COLUMNS = 3  # wider rows pay for a sort
MIN_ROWS_PER_STATE = 2
CACHED_TABLE_BYTES = 1 << 19
TABLE_GAP = 256  # tables that share a cache line would stall each other
MAX_TUNED_GROUPS = 1024
SCATTERS = Hints(scatters=True)
MERGED_LABELS = 1 << 14  # the labels in each task of the second launch


def _affordable_tables(problem: Problem, table_bytes: int) -> int:
    return max(SCRATCH_BYTES, SCRATCH_BYTES_PER_ROW * problem.depth) // table_bytes


def suits_tables(problem: Problem, limits: Limits, groups: int, policy: TilePolicy | None) -> bool:
    """Whether to reduce the groups in tables of states. If not, the rows are sorted by label."""
    table_bytes = groups * problem.outputs * problem.spec.record_bytes
    return (
        limits.is_cpu
        and not (policy and panels.applies(policy, limits))
        and "groups" in problem.spec.traversals
        and 0 < problem.outputs <= MAX_COLUMNS
        and groups > 0
        and _affordable_tables(problem, table_bytes) * SORT_COST >= limits.compute_units
    )


def _default_policy(problem: Problem, limits: Limits, groups: int) -> TilePolicy:
    tables = min(limits.compute_units, problem.depth // (MIN_ROWS_PER_STATE * groups))
    rows = min(max(1, ceil_div(problem.depth, max(1, tables))), (1 << 31) - 1)
    return panels.ALONE.policy(limits, rows)


def _add_table_merge(
    builder: Builder, problem: Problem, groups: int, tables: Axis, plane: int, into: StatePlace
) -> None:
    request, columns = problem.request, problem.outputs
    labels = Axis(groups, Position(state=columns, out=columns))
    layout = Layout(Position(out=into.first), labels.stride, tables.stride, groups, MERGED_LABELS)
    layout = layout._replace(tasks_per_group=1, lane_length=tables.extent)
    writing = request_switches(request, writes_states=into.plane > 0)
    switches = [writing, GroupSwitches(merges_tables=1)]
    tasks = [Axis(columns, Position(state=1, out=1, span=1)), blocks_of(labels, MERGED_LABELS)]
    to = destination(request, into.plane)
    arguments = GroupArguments(None, None, States("partials", plane), "reaches", *to)
    builder.launch(problem.spec, "groups", layout, switches, arguments, tasks, hints=SCATTERS)


def add_groups(builder: Builder, problem: Problem, groups: int, into: StatePlace = RESULTS) -> None:
    rows, columns = problem.reduced[0], problem.outputs
    regime = "groups" if columns == 1 and groups <= MAX_TUNED_GROUPS else None
    policy = builder.given_policy(problem, regime) or _default_policy(
        problem, builder.limits, groups
    )
    builder.headline(problem, "groups", policy)
    problem = problem if into.plane else problem.serially(builder.limits, is_panel=False)
    spec, request = problem.spec, problem.request
    states, spacing = groups * columns, groups * columns + TABLE_GAP
    fits_cache = states * (spec.record_bytes + spec.queue_bytes) <= CACHED_TABLE_BYTES
    # A queue keeps only the values of x.
    needs_more = spec.needs_index or "y" in problem.operands or "weights" in problem.operands
    queues = fits_cache and not (needs_more or spec.steps_quickly)
    entry_bytes = spec.record_bytes + queues * spec.queue_bytes
    affordable = _affordable_tables(problem, spacing * entry_bytes)
    tables = max(1, min(ceil_div(rows.extent, policy.wg_n * policy.k), affordable))
    block = max(1, ceil_div(rows.extent, tables))
    layout = Layout(
        problem.start._replace(span=problem.start.out), rows.stride, Position()
    )._replace(
        run_length=rows.extent,
        block=block,
        tasks_per_group=1,
        label_count=groups,
        label_pitch=columns,
    )
    is_dense = rows.stride.labels == problem.operands["labels"].dtype.itemsize
    switches = [
        TaskSwitches(run_step=problem.itemsize if rows.stride.x == problem.itemsize else 0),
        load_switches(problem)._replace(
            labels_access=Access.CONTIGUOUS if is_dense else Access.GATHER
        ),
        request_switches(request, writes_states=True),
        GroupSwitches(int(queues), int(states * spec.record_bytes > CACHED_TABLE_BYTES)),
    ]
    plane = builder.partials(tables * spacing, entry_bytes)
    parameters, _, in_tables = destination(request, plane, "partials")
    assert in_tables is not None
    loads = load_arguments(problem)
    arguments = GroupArguments(loads, ERROR_FLAG, in_tables, "reaches", parameters, None, None)
    blocks = Axis(tables, times(rows.stride._replace(along=1), block)._replace(out=spacing))
    # Each table of each column notes the labels that it reaches.
    builder.scratch("reaches", 16 * tables * columns)
    axes = [(blocks, columns), *((axis, axis.stride.out) for axis in problem.kept)]
    tasks = [Axis(axis.extent, axis.stride._replace(span=span)) for axis, span in axes]
    builder.launch(spec, "groups", layout, switches, arguments, tasks, hints=SCATTERS)
    _add_table_merge(
        builder, problem, groups, Axis(tables, Position(state=spacing, span=columns)), plane, into
    )
