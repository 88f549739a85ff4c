"""Launches for moving quantiles and ranks along one axis, which sort the values tract by tract."""

from typing import NamedTuple

from ..._kernels.abi.loads import Boundary, LoadArguments
from ..._kernels.abi.order import ITEM_BYTES, Ranking
from ..._kernels.abi.records import flattened
from ..._kernels.abi.tasks import CACHE_LINE, Layout, Position
from ..._kernels.abi.tracts import (
    DIGITS,
    FAN_BITS,
    MAX_DIGIT_BITS,
    WORD_BITS,
    Phase,
    SweepingArguments,
    Tracts,
    TractSwitches,
    WaveletArguments,
)
from ..arguments import load_arguments, result_arguments
from ..collections.sorting import add_scan, team_of
from ..order.agents import Slots
from ..order.rounds import ranking_of
from ..order.slice_sorts import GPU_SORT_BYTES, MAX_RUN, add_item_sort
from ..order_statistics import Quantiles, Ranks
from ..plan import ONE_BY_ONE, Builder, Hints
from ..problem import Axis, Problem, ceil_div, power_of_two_above, round_up, size_of
from ..switches import load_switches, request_switches
from .frames import Frame, takes_panel

# Neighbouring tracts overlap by a window, which is sorted twice.
WINDOWS_IN_A_TRACT, CPU_MIN_BLOCK, MIN_DIGIT_BITS = 4, 3 << 10, 4
CPU_VALUE_BYTES, TREE_BYTES = 32, 1 << 10  # keys, two sets of words, indices, and a set or counts
GROUPS_PER_CORE, SMALL_BYTES = 4, 1 << 20
GPU_VALUE_BYTES, GPU_TEAM = 2 * ITEM_BYTES + 3 * 4 + 8, 256


class ListedWindows(NamedTuple):
    """The table "windows" has the ends of each window. The frame has the longest."""

    is_indexed: bool


class Sorting(NamedTuple):
    problem: Problem
    frame: Frame
    listed: ListedWindows | None

    @property
    def are_groups(self) -> bool:
        statistic = self.problem.request.statistic
        return isinstance(statistic, Ranks) and statistic.of_whole_groups

    def capacity(self, block: int) -> int:
        """A listed window that looks ahead may lie wholly before its place, or after it."""
        sides = 2 if self.listed and self.frame.lead > 0 and not self.are_groups else 1
        values = block + sides * self.frame.window
        return values if self.frame.boundary else max(1, min(values, self.problem.depth))

    def tracts(self, block: int) -> list[Axis]:
        blocks = Axis(ceil_div(self.frame.outputs, block), Position(along=block))
        return [blocks, *self.problem.kept]

    def layout(self, block: int) -> Layout:
        (run,) = self.problem.reduced
        return Layout(self.problem.start, run.stride, Position(), run.extent, block)

    def details(self, capacity: int, **fields: int) -> list[int]:
        statistic, shares = self.problem.request.statistic, tuple[int, ...]()
        ranking = Ranking(each=1, first=self.frame.skipped)
        if isinstance(statistic, Quantiles):
            ranking, shares = ranking_of(statistic)
        return [*flattened(Tracts(self.frame.table(), ranking, capacity, **fields)), *shares]

    def switches(self, **fields: int) -> list[tuple]:
        request, statistic = self.problem.request, self.problem.request.statistic
        own = TractSwitches(self.frame.boundary, int(bool(self.listed)), **fields)
        if isinstance(statistic, Ranks):
            own = own._replace(gives_ranks=1, ties=statistic.ties, are_groups=int(self.are_groups))
        elif isinstance(statistic, Quantiles):
            own = own._replace(interpolates=int(statistic.interpolates))
        loads = load_switches(self.problem)._replace(indexed=int(self._is_indexed))
        return [loads, request_switches(request), own]

    @property
    def _is_indexed(self) -> bool:
        return bool(self.listed and self.listed.is_indexed)

    @property
    def sources(self) -> tuple[LoadArguments, str | None]:
        """The first fields of both kernels' arguments."""
        loads = load_arguments(self.problem, is_indexed=self._is_indexed)
        return loads, "windows" if self.listed else None


def _add_sweep(builder: Builder, sorting: Sorting) -> None:
    (problem, frame, _), cores = sorting, builder.limits.compute_units
    wanted = CPU_MIN_BLOCK if sorting.are_groups else (WINDOWS_IN_A_TRACT - 1) * frame.window
    blocks = ceil_div(frame.outputs, max(CPU_MIN_BLOCK, wanted))
    # Every core gets as many tracts, unless they would be little but overlap.
    even = round_up(blocks, ceil_div(cores, problem.outputs))
    blocks = max(blocks, min(even, frame.outputs // max(frame.window, CPU_MIN_BLOCK)))
    block = ceil_div(frame.outputs, blocks)
    capacity, tasks = round_up(sorting.capacity(block), CACHE_LINE), sorting.tracts(block)
    pitch = capacity * CPU_VALUE_BYTES + TREE_BYTES
    digit_bits = min(MAX_DIGIT_BITS, max(MIN_DIGIT_BITS, capacity.bit_length() - 1))
    # More work-groups share the load better, but each has memory of its own to fault in.
    per_group = ceil_div(size_of(tasks), cores * (GROUPS_PER_CORE if pitch < SMALL_BYTES else 1))
    builder.scratch("tracts", ceil_div(size_of(tasks), per_group) * pitch)
    builder.launch(
        problem.spec,
        "sweep",
        sorting.layout(block)._replace(tasks_per_group=per_group),
        sorting.switches(levels=max(2, ceil_div((capacity >> 6).bit_length(), FAN_BITS))),
        SweepingArguments(*sorting.sources, "tracts", result_arguments(problem.request)),
        tasks,
        local_bytes=4 * DIGITS << digit_bits,
        hints=Hints(scatters=True),
        details=sorting.details(capacity, pitch=pitch, digit_bits=digit_bits),
    )


def _add_wavelets(builder: Builder, sorting: Sorting, block: int, tracts: range) -> None:
    """Add the launches for one batch of tracts."""
    capacity, batch, problem = sorting.capacity(block), len(tracts), sorting.problem
    levels, words = capacity.bit_length(), capacity // WORD_BITS + 1
    sizes = dict.fromkeys(("items", "more items"), ITEM_BYTES * capacity)
    sizes |= dict.fromkeys(("indices", "order 0", "order 1"), 4 * capacity)
    for name, nbytes in (
        sizes | {"counts": 4 * words, "totals": 4, "levels": 8 * words * levels}
    ).items():
        builder.scratch(name, batch * nbytes)

    def launch(phase: Phase, parts: int, items: str, level: int) -> None:
        orders = (f"order {(level + n) % 2}" for n in (0, 1))
        team = team_of(builder.limits, GPU_TEAM)
        buffers = items, "indices", next(orders), next(orders), "counts", "totals", "levels"
        results = result_arguments(problem.request) if phase == Phase.READ else None
        builder.launch(
            problem.spec,
            "wavelet",
            sorting.layout(block)._replace(tasks_per_group=GPU_TEAM),
            sorting.switches(phase=phase),
            WaveletArguments(*sorting.sources, *buffers, results),
            [Axis(parts, Position(across=1)), Axis(batch, Position(state=1))],
            sorting.tracts(block),
            group_size=team,
            hints=Hints(scatters=True),
            details=sorting.details(capacity, first=tracts.start, batch=batch, level=level),
            task_values=4 * levels * max(1, *problem.request.each, 1),
        )

    launch(Phase.LIST, capacity, "more items", 0)
    items = add_item_sort(builder, Slots(batch), capacity)
    launch(Phase.INDEX, capacity, items, levels - 1)
    for level in reversed(range(levels)):
        launch(Phase.COUNT, words, items, level)
        add_scan(builder, batch, words, "counts", "totals")
        launch(Phase.SPLIT, capacity + 1, items, level)
    launch(Phase.READ, capacity if sorting.are_groups else block, items, levels)


def add_sorted_windows(
    builder: Builder, problem: Problem, frame: Frame, listed: ListedWindows | None = None
) -> None:
    sorting, is_panel = Sorting(problem, frame, listed), takes_panel(builder)
    builder.headline(problem, "wavelet" if is_panel else "sweep", ONE_BY_ONE)
    if not (problem.outputs and frame.outputs and all(problem.request.each)):
        return
    if not is_panel:
        return _add_sweep(builder, sorting)
    overlap = sorting._replace(frame=frame._replace(boundary=Boundary.WRAP)).capacity(0)
    block = min(frame.outputs, max(MAX_RUN, power_of_two_above(2 * overlap)) - overlap)
    budget = min(GPU_SORT_BYTES, builder.limits.max_allocation // 2)
    count = size_of(sorting.tracts(block))
    batch = max(1, budget // (GPU_VALUE_BYTES * sorting.capacity(block)))
    for first in range(0, count, batch):
        _add_wavelets(builder, sorting, block, range(first, min(first + batch, count)))
