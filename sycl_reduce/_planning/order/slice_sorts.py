"""Order statistics from a sort of each slice: ranks, modes, many quantiles and a large k.

The slices' items are listed, short runs are sorted in local memory, and the runs are merged.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

from ..._kernels.abi.order import (
    ITEM_BYTES,
    SORT_LANES,
    ItemKind,
    ItemListArguments,
    ModeArguments,
    OrderSwitches,
    QuantileArguments,
    RankArguments,
    Ranking,
    RunMergeArguments,
    RunSortArguments,
    Ties,
)
from ..._kernels.abi.tasks import Layout, Position, TaskSwitches
from ..._kernels.catalog import ROWS, primitive
from ..arguments import ERROR_FLAG, load_arguments, result_arguments
from ..collections.sorting import add_scan, team_of
from ..order_statistics import Mode, Quantiles, Ranks, Top
from ..plan import ONE_BY_ONE, Builder, Hints
from ..problem import (
    Axis,
    Limits,
    Problem,
    ceil_div,
    halves,
    power_of_two_above,
    power_of_two_below,
)
from ..switches import result_switches
from . import agents
from .agents import Slots, add_fill, add_lone_tasks, from_slot_zero
from .rounds import add_merges, limb_bits, merged_block, ranking_of, ranking_spec
from .values import add_each_value

MAX_SORTED_VALUES = (1 << 31) - 1
MAX_RUN = 1024
MAX_BATCHES = 128  # Each has launches of its own, so a larger problem gets larger batches.
# The size of the two buffers of items together, unless one slice needs more. The CPU's stay in its
# cache.
CPU_SORT_BYTES, GPU_SORT_BYTES = 12 << 20, 1 << 30
CPU_BLOCK, GPU_RANKED_BLOCK, GPU_VOTING_BLOCK = 2048, 2, 32  # sorted items that a work-item reads
# Sorting a run takes as long as selecting the first number of quantiles, and each merge adds the
# second number.
QUANTILES_PER_SORT, QUANTILES_PER_MERGE = 16, 4
# Top-k sorts if k is at least MIN_SORTED_K, and at least 1 / SORTED_SHARE of the slice.
MIN_SORTED_K, SORTED_SHARE = 64, 16


class ModeGroups(NamedTuple):
    """The groups of a mode. Their results lie `pitch` apart."""

    size: int = 1
    pitch: int = 0


def _item_bytes(problem: Problem) -> int:
    """Return the size of the two buffers of items together."""
    return 2 * problem.outputs * problem.depth * ITEM_BYTES


def suits_sorting(problem: Problem, limits: Limits) -> bool:
    depth = problem.depth
    if problem.request.sorts_slices:
        return True
    if not 0 < depth <= min(MAX_SORTED_VALUES, limits.max_allocation // (4 * ITEM_BYTES)):
        return False
    if _item_bytes(problem) > MAX_BATCHES * limits.max_allocation // 4:
        return False
    match problem.request.statistic:
        case Quantiles(is_weighted=True):
            return depth <= MAX_RUN and all(problem.request.each)
        case Quantiles(shares=shares):
            return (
                len(shares)
                > QUANTILES_PER_SORT + QUANTILES_PER_MERGE * (depth // MAX_RUN).bit_length()
            )
        case Top(k=k):
            return k >= max(MIN_SORTED_K, depth // SORTED_SHARE)
    return False


def _into_items(problem: Problem) -> Problem:
    """Set `state` to where each value's item goes.

    A slice's items lie together. Items that carry a place are in the order of their places.
    """
    depth, reduced, step = problem.depth, [], 1
    for extent, stride in problem.reduced:
        state = stride.reduced_index if problem.spec.needs_index else step
        reduced.append(Axis(extent, stride._replace(state=state)))
        step *= extent
    kept = (
        Axis(extent, stride._replace(state=stride.out * depth)) for extent, stride in problem.kept
    )
    start = problem.start._replace(state=problem.start.out * depth + problem.start.reduced_index)
    return problem._replace(start=start, kept=tuple(kept), reduced=tuple(reduced))


def _add_runs(builder: Builder, slices: int, depth: int, *, is_packed: bool) -> int:
    """Sort short runs from the buffer "more items" into "items", and return a run's length."""
    limits, cell_bytes = builder.limits, 8 if is_packed else ITEM_BYTES
    is_stream = limits.is_cpu and not builder.forced
    room = power_of_two_below(
        agents.local_room(limits) // cell_bytes // (SORT_LANES if is_stream else 1)
    )
    run = min(power_of_two_above(max(2, depth)), MAX_RUN, room)
    runs, team = slices * ceil_div(depth, run), team_of(limits)
    in_task = SORT_LANES if is_stream else min(MAX_RUN, room) // run
    layout = Layout(Position(), Position(), Position(), runs, in_task)
    per_group = ceil_div(16 * MAX_RUN, run * in_task) if limits.is_cpu else 1
    builder.launch(
        ROWS,
        "sort_runs_stream" if is_stream else "sort_runs_panel",
        layout._replace(tasks_per_group=per_group),
        [TaskSwitches(team), OrderSwitches(packs_items=int(is_packed))],
        RunSortArguments("more items", "items"),
        [Axis(ceil_div(runs, in_task), Position())],
        group_size=team,
        local_bytes=run * in_task * cell_bytes,
        hints=Hints(scatters=True),
        details=Ranking(items=depth, run=run, shift=run.bit_length() - 1),
        task_values=8 * run * in_task,
    )
    return run


def _add_all_merges(builder: Builder, slots: Slots, depth: int, run: int) -> str:
    """Merge runs until each slice is sorted, and return the name of the buffer that holds them."""
    source, target = "items", "more items"
    while run < depth:
        blocks = _blocks(depth, length := merged_block(builder.limits, run))
        kernel, details = (
            (primitive("top", "i8"), "merge_runs"),
            Ranking(depth, run=run, block=length),
        )
        arguments = RunMergeArguments(None, source, target, None, None, None, None)
        add_lone_tasks(builder, slots, kernel, blocks, details, [], arguments)
        source, target, run = target, source, 2 * run
    return source


def add_item_sort(builder: Builder, slots: Slots, depth: int) -> str:
    """Sort each slice of the buffer "more items", and return the name of the one that has them."""
    return _add_all_merges(
        builder, slots, depth, _add_runs(builder, slots.size, depth, is_packed=False)
    )


def _blocks(depth: int, length: int) -> Axis:
    return Axis(ceil_div(depth, length), Position(across=length))


def _add_ranks(builder: Builder, problem: Problem, ties: Ties, slots: Slots, source: str) -> None:
    depth, ((_, dtype),) = problem.depth, problem.request.results
    length = CPU_BLOCK if builder.limits.is_cpu else GPU_RANKED_BLOCK
    # One team adds up a slice's counts of distinct values, so there must be few of them.
    length = max(length, isqrt(depth) // 8) if ties == Ties.DENSE else length
    blocks, arguments = _blocks(depth, length), RankArguments(source, None, None)
    kernel = primitive("ties", dtype.str[1:]), "write_ranks"
    details = Ranking(items=depth, block=length, bins=blocks.extent, ties=ties)
    if ties == Ties.DENSE and blocks.extent > 1:
        builder.scratch("counts", 4 * slots.size * blocks.extent)
        builder.scratch("totals", 4 * slots.size)
        counting, arguments = (
            [OrderSwitches(counts_distinct=1)],
            RankArguments(source, "counts", None),
        )
        add_lone_tasks(builder, slots, kernel, blocks, details, counting, arguments)
        add_scan(builder, slots.size, blocks.extent, "counts", "totals")
    arguments = arguments._replace(results=result_arguments(problem.request))
    writing = [result_switches(problem.request)]
    add_lone_tasks(builder, slots, kernel, blocks, details, writing, arguments)


def _add_modes(
    builder: Builder, problem: Problem, labels: ModeGroups, slots: Slots, source: str
) -> None:
    length = CPU_BLOCK if builder.limits.is_cpu else GPU_VOTING_BLOCK
    kernel, details = (
        (problem.spec, "find_modes"),
        Ranking(items=problem.depth, block=length, bins=labels.size),
    )
    builder.scratch("counts", 8 * slots.size * labels.size)
    add_fill(builder, "counts", range(slots.size * labels.size))
    blocks, arguments = _blocks(problem.depth, length), ModeArguments(source, "counts", None)
    add_lone_tasks(builder, slots, kernel, blocks, details, [], arguments)
    groups = Axis(labels.size, Position(across=1, out=labels.pitch))
    writing = [result_switches(problem.request), OrderSwitches(writes_results=1)]
    arguments = arguments._replace(results=result_arguments(problem.request))
    add_lone_tasks(builder, slots, kernel, groups, details, writing, arguments)


def _add_quantiles(
    builder: Builder, problem: Problem, statistic: Quantiles, slots: Slots, source: str
) -> None:
    ranking, shares = ranking_of(statistic)
    ranking = ranking._replace(items=problem.depth, limb_bits=limb_bits(problem.depth))
    reading = OrderSwitches(items=_items(problem), interpolates=int(statistic.interpolates))
    switches = [result_switches(problem.request), reading]
    arguments = QuantileArguments(source, result_arguments(problem.request))
    kernel, each = (problem.spec, "read_quantiles"), Axis(ranking.each, Position(across=1))
    add_lone_tasks(builder, slots, kernel, each, (*ranking, *shares), switches, arguments)


def _items(problem: Problem) -> ItemKind:
    match problem.request.statistic:
        case Top():
            return ItemKind.LEADERS
        case Ranks():
            return ItemKind.PLACES
        case Quantiles(is_weighted=True):
            return ItemKind.WEIGHTS
    return ItemKind.VALUES


def _batches(problem: Problem, budget: int) -> Iterator[Problem]:
    if _item_bytes(problem) <= budget or problem.outputs == 1:
        yield problem
        return
    for half in halves(problem):
        yield from _batches(half, budget)


def add_sorted(builder: Builder, problem: Problem, labels: ModeGroups = ModeGroups()) -> None:  # noqa: B008
    """Sort the slices a batch at a time, through the same scratch memory."""
    limits = builder.limits
    builder.headline(problem, "sort_runs", ONE_BY_ONE)
    usual = CPU_SORT_BYTES if limits.is_cpu else GPU_SORT_BYTES
    budget = min(max(usual, _item_bytes(problem) // MAX_BATCHES), limits.max_allocation // 2)
    for batch in _batches(problem, budget):
        _add_batch(builder, batch, labels)


def _add_batch(builder: Builder, problem: Problem, labels: ModeGroups) -> None:
    depth, statistic = problem.depth, problem.request.statistic
    (slices, slots), items = from_slot_zero(problem), _items(problem)
    for name in ("items", "more items"):
        builder.scratch(name, _item_bytes(problem) // 2)
    switches = OrderSwitches(
        items=items,
        unites_zeros=int(isinstance(statistic, Mode)),
        ranks_top=1 + statistic.is_largest if isinstance(statistic, Top) else 0,
    )
    bad_label = ERROR_FLAG if "labels" in problem.operands else None
    arguments = ItemListArguments(load_arguments(problem), "more items", bad_label)
    listing, listed = (ranking_spec(problem.spec), "list_items"), _into_items(slices.problem)
    add_each_value(builder, listed, listing, (), switches, arguments, labels.size)
    is_packed = items in (ItemKind.LEADERS, ItemKind.PLACES) and problem.spec.value_bytes == 4
    run = _add_runs(builder, slots.size, depth, is_packed=is_packed)
    if isinstance(statistic, Top):
        add_merges(problem.request, statistic, slots, depth, run, builder)
        return
    source = _add_all_merges(builder, slots, depth, run)
    match statistic:
        case Ranks():
            _add_ranks(builder, problem, statistic.ties, slots, source)
        case Mode():
            _add_modes(builder, problem, labels, slots, source)
        case Quantiles():
            _add_quantiles(builder, problem, statistic, slots, source)
