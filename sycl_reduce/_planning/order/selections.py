"""Order statistics in one launch, for slices that fit in local memory, or else in rounds.

On the CPU, the top few of a long slice are sifted from it.
"""

from typing import Any

from ..._kernels.abi import BOARD_BYTES, CACHE_UNROLL, ITEM_BYTES, PANEL_PACKET, TILE_DEPTH, Ranking
from ..order_statistics import Quantiles, Top
from ..plan import ONE_BY_ONE, Builder
from ..problem import Limits, Problem, ceil_div, halves, power_of_two_above, size_of, without
from . import crews
from .crews import Crew, Slices, from_slot_zero
from .rounds import Extent, add_merges, ranking_of, rounds_of
from .slice_sorts import add_sorted, suits_sorting

KEYS_PER_ITEM, MAX_TEAM = 64, 32
# Extracting each of the top k takes a pass over the slice. Rounds are faster once both k and the
# slice's length exceed these.
MAX_EXTRACTED, SHORT_SLICE = 24, 512
LOCAL_PASSES_PER_READ = 8  # this many passes over local memory take as long as one read from memory
MIN_SIFTED_TASK = 1 << 16
MAX_SHORT_INDEX = (1 << 30) - 1


def _has_short_places(problem: Problem) -> bool:
    """Whether an item's place fits in the type of its key."""
    return problem.depth < MAX_SHORT_INDEX or problem.spec.value_bytes == 8


def _suits_one_launch(problem: Problem, depth: int) -> bool:
    if isinstance(statistic := problem.request.statistic, Top):
        return _has_short_places(problem) and (statistic.k <= MAX_EXTRACTED or depth <= SHORT_SLICE)
    return isinstance(statistic, Quantiles) and not statistic.is_weighted


def _cache_bytes(slices: Slices, crew: Crew, team: int = 1) -> int:
    """Return a team's bytes of local memory. A packet takes room if any lane holds a value."""
    problem, spec = slices.problem, slices.problem.spec
    length = slices.longest if slices.walked else crew.run.extent
    if crew.kind == "along":
        length = ceil_div(length, spec.width) + 1
    elif team > 1:
        length = ceil_div(length, team * PANEL_PACKET) * PANEL_PACKET
    entries = length * size_of(without(problem.reduced, crew.run)) + CACHE_UNROLL
    planes = 2 if isinstance(problem.request.statistic, Top) else 1
    return entries * planes * spec.value_bytes * (team if crew.kind == "panel" else spec.width)


def fitting_crew(slices: Slices, limits: Limits) -> tuple[Crew, int] | None:
    """Return a crew that holds each slice in local memory and each team's bytes, or None."""
    if not _suits_one_launch(slices.problem, slices.longest or slices.problem.depth):
        return None
    if limits.is_cpu:
        crew = crews.stream_crew(slices)
        nbytes = _cache_bytes(slices, crew)
        return (crew, nbytes) if nbytes + 64 <= limits.local_bytes else None
    length = max(slices.longest // 4, crews.depth_of(slices))
    team = min(MAX_TEAM, power_of_two_above(ceil_div(length, KEYS_PER_ITEM)))
    nbytes = _cache_bytes(slices, crews.panel_crew(slices, limits, team, 0), team)
    crew = crews.panel_crew(slices, limits, team, nbytes)
    fits = crew.panel.teams * nbytes + crew.panel.items * BOARD_BYTES <= crews.local_room(limits)
    return (crew, nbytes) if fits and crew.panel.items >= crews.MIN_GPU_ITEMS else None


def lone_crew(slices: Slices) -> tuple[Crew, int]:
    """Return a crew of one work-item, which takes a value at a time, and its bytes."""
    crew = Crew("panel", slices.problem.reduced[0])
    return crew, _cache_bytes(slices, crew)


def add_selection(
    builder: Builder,
    slices: Slices,
    crew: Crew,
    nbytes: int,
    edges: tuple[int, list[int]] | None = None,
) -> None:
    """Add the one launch that selects from slices in local memory.

    For windows at the edges of an array, `edges` holds the boundary mode and the table words that
    describe the axes.
    """
    request = slices.problem.request
    switches, results = crews.results_of(request)
    if isinstance(statistic := request.statistic, Quantiles):
        ranking, shares = ranking_of(statistic)
        name, details = "select", (*ranking, *shares)
        switches["interpolates"] = int(statistic.interpolates)
        if edges:
            name, details, switches["boundary"] = "select_edges", (*details, *edges[1]), edges[0]
        passes = ranking.each * 8 * request.spec.value_bytes  # one for each bit of a key
    else:
        assert isinstance(statistic, Top)
        name, details, passes = "extract", Ranking(statistic.k), statistic.k
        switches["ranks_top"] = 1 + statistic.is_largest
    if all(request.each):
        kernel, reads = (request.spec, name), 1 + passes // LOCAL_PASSES_PER_READ
        crews.add_crews(
            builder, slices, crew, kernel, details, switches, nbytes, reads=reads, **results
        )


def _sieve_bytes(problem: Problem, k: int) -> int:
    """Return the bytes for the keys and places of k tiles and of their leaders.

    A spare packet follows each of those.
    """
    spec = problem.spec
    return 2 * spec.value_bytes * (k * (TILE_DEPTH * spec.width + 1) + 2 * spec.width)


def _sifted_values(problem: Problem, k: int) -> int:
    """Return the fewest values for which sifting pays: there must be more tiles than it keeps."""
    return k * TILE_DEPTH * problem.spec.width


def _suits_sifting(slices: Slices, limits: Limits, k: int) -> bool:
    problem = slices.problem
    return (
        limits.is_cpu
        and 0 < _sifted_values(problem, k) <= problem.depth
        and _has_short_places(problem)
        and _sieve_bytes(problem, k) + 64 <= limits.local_bytes
        and crews.stream_crew(slices).kind == "along"
    )


def _add_sifting(builder: Builder, problem: Problem, top: Top, given: dict[str, Any]) -> None:
    request, (slices, slots) = problem.request, from_slot_zero(problem, given)
    k, is_largest = top
    # Merges need runs whose length is a power of two. They would mistake runs of one item for the
    # output of a radix select.
    run = power_of_two_above(max(2, k))
    runs = crews.add_crews(
        builder,
        slices,
        crews.stream_crew(slices),
        (request.spec, "sift"),
        Ranking(count=k, run=run),
        {"ranks_top": 1 + is_largest, "shares_counts": 0},
        _sieve_bytes(problem, k),
        least_values=max(MIN_SIFTED_TASK, 8 * _sifted_values(problem, k)),
        target="items",
    )
    for name in ("items", "more items"):
        builder.scratch(name, slots.size * runs * run * ITEM_BYTES)
    add_merges(request, top, slots, runs * run, run, builder)


def add_order_statistic(builder: Builder, problem: Problem, **given: Any) -> None:
    limits, slices = builder.limits, Slices(problem, given)
    if not problem.outputs:
        builder.headline(problem, "select", ONE_BY_ONE)
    elif suits_sorting(problem, limits):
        add_sorted(builder, problem, **given)
    elif isinstance(top := problem.request.statistic, Top) and _suits_sifting(
        slices, limits, top.k
    ):
        _add_sifting(builder, problem, top, given)
    elif fitting := fitting_crew(slices, limits):
        add_selection(builder, slices, *fitting)
    else:
        builder.headline(problem, "tally", ONE_BY_ONE)
        _add_rounds(builder, problem, given)
    builder.untiled("select")


def _add_rounds(builder: Builder, problem: Problem, given: dict[str, Any]) -> None:
    """Add the rounds. If their buffers are too large for one allocation, take half at a time."""
    limits, (slices, slots) = builder.limits, from_slot_zero(problem, given)
    rounds = rounds_of(problem.request, Extent(slots, problem.depth), is_cpu=limits.is_cpu)
    if 2 * sum(rounds.buffers.values()) > limits.max_allocation and problem.outputs > 1:
        for half in halves(problem):
            _add_rounds(builder, half, given)
    else:
        rounds.add(builder, slices)
