"""Launches for rows with labels, into tables of states. The problem's kept axes are a row's."""

from ..._kernels.abi.groups import (
    BAND_LABELS,
    ROW_LANES,
    STAGE_BYTES,
    GroupArguments,
    GroupStep,
    GroupSwitches,
)
from ..._kernels.abi.loads import Access
from ..._kernels.abi.tasks import Flag, Layout, Position, TaskSwitches
from ..arguments import ERROR_FLAG, TICKET, destination, load_arguments
from ..hardware import panels
from ..plan import RESULTS, Builder, Hints, StatePlace
from ..policy import TilePolicy
from ..problem import Axis, Limits, Problem, blocks_of, ceil_div, round_up, times
from ..switches import load_switches, request_switches

SCRATCH_BYTES, SCRATCH_BYTES_PER_ROW = 32 << 20, 16
SORT_COST = 4  # the cost of sorting the rows, counted in passes that update tables
MAX_COLUMNS = 3  # wider rows pay for a sort
MIN_ROWS_PER_STATE, SMALL_GROUP = 2, 32
COPIED_TABLE_BYTES, CACHED_TABLE_BYTES = 1 << 14, 1 << 19
TABLE_GAP = 256  # tables that share a cache line would stall each other
MAX_TUNED_GROUPS = 1024
BANDED_TABLE_BYTES, BAND_TASKS = 8 << 20, 8  # for each core
OUT_OF_ORDER = Flag("out of order", TICKET)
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


def _add_launch(
    builder: Builder,
    problem: Problem,
    switches: GroupSwitches,
    layout: Layout,
    tasks: list[Axis],
    into: StatePlace | None,
) -> None:
    """With no `into`, the launch leaves its states in the tables."""
    request, (rows,) = problem.request, problem.reduced

    def access_of(name: str) -> Access:
        dtype = problem.operands[name].dtype
        is_dense = getattr(rows.stride, name) == dtype.itemsize and dtype.kind != "c"
        return Access.CONTIGUOUS if is_dense else Access.GATHER

    to = destination(request, into.plane) if into else destination(request, 1)._replace(states=None)
    records: list = [request_switches(request, writes_states=not into or into.plane > 0)]
    flag = OUT_OF_ORDER if switches.follows_bands else None
    arguments = GroupArguments(None, None, flag, "partials", "reaches", *to)
    if switches.step != GroupStep.MERGE:
        step = rows.stride.labels * (access_of("labels") == Access.CONTIGUOUS)
        switches = switches._replace(label_step=step)
        is_dense = rows.stride.x == problem.itemsize
        records += [
            TaskSwitches(run_step=problem.itemsize * is_dense),
            load_switches(problem, access_of),
        ]
        arguments = arguments._replace(loads=load_arguments(problem), bad_label=ERROR_FLAG)
    builder.launch(
        problem.spec,
        "groups",
        layout._replace(tasks_per_group=1),
        [*records, switches],
        arguments,
        tasks,
        local_bytes=STAGE_BYTES,
        hints=SCATTERS,
    )


def _over_rows(problem: Problem, groups: int, first_span: int = 0) -> tuple[Layout, list[Axis]]:
    """Return the layout of a launch that reads the rows, and the axes of its columns."""
    start, rows = problem.start._replace(span=problem.start.out + first_span), problem.reduced[0]
    layout = Layout(start, rows.stride, Position(), rows.extent)._replace(label_count=groups)
    return layout, [Axis(extent, step._replace(span=step.out)) for extent, step in problem.kept]


def _add_bands(
    builder: Builder, problem: Problem, groups: int, switches: GroupSwitches, into: StatePlace
) -> None:
    layout, columns = _over_rows(problem, groups, into.first)
    strip = round_up(ceil_div(groups, BAND_TASKS * builder.limits.compute_units), BAND_LABELS)
    spacing, count = BAND_LABELS * problem.outputs + TABLE_GAP, ceil_div(groups, strip)
    builder.partials(count * spacing, problem.spec.record_bytes)
    builder.scratch(OUT_OF_ORDER.address, 8)
    tasks = [Axis(count, Position(out=spacing, across=strip)), *columns]
    switches = switches._replace(step=GroupStep.BANDS, prefetches_states=0)
    _add_launch(builder, problem, switches, layout._replace(strip=strip), tasks, into)


def _add_table_merge(
    builder: Builder,
    problem: Problem,
    groups: int,
    tables: Axis,
    filled: GroupSwitches,
    into: StatePlace,
) -> None:
    columns = problem.outputs
    labels = Axis(groups, Position(state=columns * filled.copies, out=columns))
    layout = Layout(Position(out=into.first), labels.stride, tables.stride, groups, MERGED_LABELS)
    switches = GroupSwitches(
        queues=filled.queues, step=GroupStep.MERGE, follows_bands=filled.follows_bands
    )
    tasks = [Axis(columns, Position(state=1, out=1, span=1)), blocks_of(labels, MERGED_LABELS)]
    _add_launch(builder, problem, switches, layout._replace(lane_length=tables.extent), tasks, into)


def _switches_for(problem: Problem, groups: int) -> GroupSwitches:
    spec, states = problem.spec, groups * problem.outputs
    is_small = states * spec.record_bytes * ROW_LANES <= COPIED_TABLE_BYTES
    fits_cache = states * (spec.record_bytes + spec.queue_bytes) <= CACHED_TABLE_BYTES
    # A queue keeps only the values of x.
    needs_more = spec.needs_index or "y" in problem.operands or "weights" in problem.operands
    return GroupSwitches(
        problem.outputs,
        copies=ROW_LANES if is_small and spec.steps_quickly else 1,
        queues=int(fits_cache and not (needs_more or spec.steps_quickly)),
        prefetches_states=int(states * spec.record_bytes > CACHED_TABLE_BYTES),
        small_groups=int(problem.depth < SMALL_GROUP * groups),
        follows_bands=int(states * spec.record_bytes > BANDED_TABLE_BYTES),
    )


def add_groups(builder: Builder, problem: Problem, groups: int, into: StatePlace = RESULTS) -> None:
    rows, columns = problem.reduced[0], problem.outputs
    regime = "groups" if columns == 1 and groups <= MAX_TUNED_GROUPS else None
    policy = builder.given_policy(problem, regime) or _default_policy(
        problem, builder.limits, groups
    )
    builder.headline(problem, "groups", policy)
    problem = problem if into.plane else problem.serially(builder.limits, "groups")
    if (switches := _switches_for(problem, groups)).follows_bands:
        _add_bands(builder, problem, groups, switches, into)
    spacing = groups * columns * switches.copies + TABLE_GAP
    entry_bytes = problem.spec.record_bytes + switches.queues * problem.spec.queue_bytes
    affordable = _affordable_tables(problem, spacing * entry_bytes)
    tables = max(1, min(ceil_div(rows.extent, policy.wg_n * policy.k), affordable))
    block = max(1, ceil_div(rows.extent, tables))
    builder.partials(tables * spacing, entry_bytes)
    # Each table of each column notes the labels that it reaches.
    builder.scratch("reaches", 16 * tables * columns)
    layout, of_columns = _over_rows(problem, groups)
    step = times(rows.stride._replace(along=1), block)._replace(out=spacing, span=columns)
    tasks = [Axis(tables, step), *of_columns]
    _add_launch(builder, problem, switches, layout._replace(block=block, strip=groups), tasks, None)
    of_tables = Axis(tables, Position(state=spacing, span=columns))
    _add_table_merge(builder, problem, groups, of_tables, switches, into)
