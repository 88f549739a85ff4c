"""Order statistics in one launch, for slices that fit in local memory, or else in rounds.

On the CPU, the top few of a long slice are sifted from it.
"""

from ..._kernels.abi.axes import PANEL_PACKET, TILE_DEPTH
from ..._kernels.abi.order import (
    BIN_COPIES,
    BOARD_BYTES,
    CACHE_UNROLL,
    ITEM_BYTES,
    MOST_ZONES,
    ZONE_BYTES,
    NarrowArguments,
    OrderSwitches,
    Ranking,
    SelectArguments,
    SiftArguments,
)
from ..arguments import result_arguments
from ..order_statistics import Quantiles, Top
from ..plan import ONE_BY_ONE, Builder
from ..problem import (
    Limits,
    Problem,
    ceil_div,
    halves,
    power_of_two_above,
    power_of_two_below,
    size_of,
    without,
)
from . import agents
from .agents import AgentPolicy, Slices, from_slot_zero
from .rounds import CHANGED, CHANGED_FLAG, Extent, add_merges, has_one_digit, ranking_of, rounds_of
from .slice_sorts import add_sorted, suits_sorting

KEYS_PER_ITEM, MAX_TEAM = 64, 32
# Extracting each of the top k takes a pass over the slice. Rounds are faster once both k and the
# slice's length exceed these.
MAX_EXTRACTED, SHORT_SLICE = 24, 512
LOCAL_PASSES_PER_READ = 8  # this many passes over local memory take as long as one read from memory
MIN_SIFTED_TASK = 1 << 16
MIN_NARROWED, MOST_BINS = 12_000, 4096  # A bisection of all its keys is faster for a shorter slice.
NARROWING_GAIN = 4  # One core narrows a slice as fast as so many take its rounds.
MAX_SHORT_INDEX = (1 << 30) - 1


def _has_short_places(problem: Problem) -> bool:
    """Whether an item's place fits in the type of its key."""
    return problem.depth < MAX_SHORT_INDEX or problem.spec.value_bytes == 8


def _suits_one_launch(problem: Problem, depth: int) -> bool:
    if isinstance(statistic := problem.request.statistic, Top):
        return _has_short_places(problem) and (statistic.k <= MAX_EXTRACTED or depth <= SHORT_SLICE)
    return isinstance(statistic, Quantiles) and not statistic.is_weighted


def _cache_bytes(slices: Slices, agent: AgentPolicy, team: int = 1) -> int:
    """Return a team's bytes of local memory. A packet takes room if any lane holds a value."""
    problem, spec = slices.problem, slices.problem.spec
    length = slices.longest if slices.span_layout else agent.run.extent
    if agent.kind == "along":
        length = ceil_div(length, spec.width) + 1
    elif team > 1:
        length = ceil_div(length, team * PANEL_PACKET) * PANEL_PACKET
    entries = length * size_of(without(problem.reduced, agent.run)) + CACHE_UNROLL
    planes = 2 if isinstance(problem.request.statistic, Top) else 1
    return entries * planes * spec.value_bytes * (team if agent.kind == "panel" else spec.width)


def fitting_agent(slices: Slices, limits: Limits) -> tuple[AgentPolicy, int] | None:
    """Return an agent that holds each slice in local memory and each team's bytes, or None."""
    if not _suits_one_launch(slices.problem, slices.longest or slices.problem.depth):
        return None
    if limits.is_cpu:
        agent = agents.stream_agent(slices)
        nbytes = _cache_bytes(slices, agent)
        return (agent, nbytes) if nbytes + 64 <= limits.local_bytes else None
    length = max(slices.longest // 4, agents.depth_of(slices))
    team = min(MAX_TEAM, power_of_two_above(ceil_div(length, KEYS_PER_ITEM)))
    nbytes = _cache_bytes(slices, agents.panel_agent(slices, limits, team, 0), team)
    agent = agents.panel_agent(slices, limits, team, nbytes)
    fits = agent.panel.teams * nbytes + agent.panel.items * BOARD_BYTES <= agents.local_room(limits)
    return (agent, nbytes) if fits and agent.panel.items >= agents.MIN_GPU_ITEMS else None


def lone_agent(slices: Slices) -> tuple[AgentPolicy, int]:
    """Return an agent of one work-item, which takes a value at a time, and its bytes."""
    agent = AgentPolicy("panel", slices.problem.reduced[0])
    return agent, _cache_bytes(slices, agent)


def add_selection(
    builder: Builder,
    slices: Slices,
    agent: AgentPolicy,
    nbytes: int,
    edges: tuple[int, list[int]] | None = None,
) -> None:
    """Add the one launch that selects from slices in local memory.

    For windows at the edges of an array, `edges` holds the boundary modes and the table words that
    describe the axes.
    """
    request = slices.problem.request
    if isinstance(statistic := request.statistic, Quantiles):
        ranking, shares = ranking_of(statistic)
        name, details = "select", (*ranking, *shares)
        switches = OrderSwitches(interpolates=int(statistic.interpolates))
        if edges:
            name, details = "select_edges", (*details, *edges[1])
            switches = switches._replace(boundaries=edges[0])
        passes = ranking.each * 8 * request.spec.value_bytes  # one for each bit of a key
    else:
        assert isinstance(statistic, Top)
        name, details, passes = "extract", Ranking(statistic.k), statistic.k
        switches = OrderSwitches(ranks_top=1 + statistic.is_largest)
    if all(request.each):
        kernel, reads = (request.spec, name), 1 + passes // LOCAL_PASSES_PER_READ
        arguments = SelectArguments(*slices.arguments, result_arguments(request))
        agents.add_agents(
            builder, slices, agent, kernel, details, switches, arguments, nbytes, reads=reads
        )


def suits_narrowing(slices: Slices, limits: Limits, longest: int, values: int) -> bool:
    """One core takes each slice, so none may be a large part of all the `values`."""
    statistic = slices.problem.request.statistic
    if not (limits.is_cpu and isinstance(statistic, Quantiles)) or statistic.is_weighted:
        return False
    agent, fair_share = agents.stream_agent(slices), NARROWING_GAIN * values // limits.compute_units
    return agent.kind == "along" and 0 < longest <= min(MAX_SHORT_INDEX, fair_share)


def add_narrowing(builder: Builder, slices: Slices) -> None:
    request, room = slices.problem.request, builder.limits.local_bytes
    assert isinstance(request.statistic, Quantiles)
    ranking, shares = ranking_of(request.statistic)
    bins = min(MOST_BINS, power_of_two_below(room // (16 * BIN_COPIES)))
    ranking = ranking._replace(bins=bins, capacity=room // (3 * request.spec.value_bytes))
    padding = (CACHE_UNROLL + 2) * request.spec.width
    nbytes = 8 * BIN_COPIES * (bins + 1) + (ranking.capacity + padding) * request.spec.value_bytes
    nbytes += MOST_ZONES * ZONE_BYTES
    builder.scratch(CHANGED, 8)
    if all(request.each):
        agents.add_agents(
            builder,
            slices,
            agents.stream_agent(slices),
            (request.spec, "narrow"),
            (*ranking, *shares),
            OrderSwitches(interpolates=int(request.statistic.interpolates)),
            NarrowArguments(*slices.arguments, CHANGED_FLAG, result_arguments(request)),
            nbytes,
            longest_block=MAX_SHORT_INDEX,  # The kernel divides it into zones.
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
        and agents.stream_agent(slices).kind == "along"
    )


def _add_sifting(builder: Builder, problem: Problem, top: Top) -> None:
    request, (slices, slots) = problem.request, from_slot_zero(problem)
    k, is_largest = top
    # Merges need runs whose length is a power of two. They would mistake runs of one item for the
    # output of a radix select.
    run = power_of_two_above(max(2, k))
    runs = agents.add_agents(
        builder,
        slices,
        agents.stream_agent(slices),
        (request.spec, "sift"),
        Ranking(count=k, run=run),
        OrderSwitches(ranks_top=1 + is_largest),
        SiftArguments(*slices.arguments, "items"),
        _sieve_bytes(problem, k),
        least_values=max(MIN_SIFTED_TASK, 8 * _sifted_values(problem, k)),
    )
    for name in ("items", "more items"):
        builder.scratch(name, slots.size * runs * run * ITEM_BYTES)
    add_merges(request, top, slots, runs * run, run, builder)


def add_order_statistic(builder: Builder, problem: Problem) -> None:
    limits, slices = builder.limits, Slices(problem)
    if not problem.outputs:
        builder.headline(problem, "select", ONE_BY_ONE)
    elif has_one_digit(problem.request, problem.outputs, problem.depth):
        _add_rounds(builder, problem)
    elif suits_sorting(problem, limits):
        add_sorted(builder, problem)
    elif isinstance(top := problem.request.statistic, Top) and _suits_sifting(
        slices, limits, top.k
    ):
        _add_sifting(builder, problem, top)
    elif problem.depth >= MIN_NARROWED and suits_narrowing(
        slices, limits, problem.depth, problem.depth * problem.outputs
    ):
        add_narrowing(builder, slices)
    elif fitting := fitting_agent(slices, limits):
        add_selection(builder, slices, *fitting)
    else:
        _add_rounds(builder, problem)
    builder.untiled("select")


def _add_rounds(builder: Builder, problem: Problem) -> None:
    """Add the rounds. If their buffers are too large for one allocation, take half at a time."""
    builder.headline(problem, "tally", ONE_BY_ONE)
    limits, (slices, slots) = builder.limits, from_slot_zero(problem)
    rounds = rounds_of(problem.request, Extent(slots, problem.depth), is_cpu=limits.is_cpu)
    if 2 * sum(rounds.buffers.values()) > limits.max_allocation and problem.outputs > 1:
        for half in halves(problem):
            _add_rounds(builder, half)
    else:
        rounds.add(builder, slices)
