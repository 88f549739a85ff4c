"""Order statistics in rounds, for slices of any length.

A round reads the slices once and counts their values. Its counts only add up, so the slices may
come in pieces.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.abi.order import (
    ITEM_BYTES,
    MAX_LIMBS,
    MAX_TARGETS,
    Amount,
    Bins,
    CollectArguments,
    OrderSwitches,
    Ranking,
    RefineArguments,
    RunMergeArguments,
    Share,
    TallyArguments,
    Target,
    WeighArguments,
)
from ..._kernels.abi.tasks import Flag, Position
from ..._kernels.catalog import ReducerSpec, primitive
from ..arguments import TICKET, result_arguments
from ..hardware import panels
from ..order_statistics import Histogram, Quantiles, Top
from ..plan import Builder, Records
from ..problem import Axis, Limits, ceil_div, power_of_two_above, power_of_two_below
from ..requests import Request
from ..switches import result_switches
from . import agents
from .agents import AgentPolicy, Slices, Slots, add_agents, add_fill, add_lone_tasks

COUNTS_BYTES = 32 << 20
MIN_DIGIT_BITS, DIGIT_BITS, LONG_DIGIT_BITS = 4, 8, 11
MAX_COPIES, COPIES_BYTES = 4, 1 << 15
CPU_MERGED_BLOCK, GPU_MERGED_BLOCK = 256, 16
MIN_TASK_VALUES = 1 << 13
VALUES_PER_COUNT = 4
TARGET_BYTES = 8 * len(Target._fields)
CHANGED = "changed"  # the buffer in which kernels say that two reads disagree
CHANGED_FLAG = Flag(CHANGED, TICKET)
NO_ITEM = np.iinfo("i8").max


class Round(NamedTuple):
    clear: Callable[[Builder], None]
    read: Callable[[Builder, Slices], None]
    conclude: Callable[[Builder], None] = lambda _: None
    counts: str = "counts"  # the buffer that a read adds to
    combine: np.ufunc = np.add  # how the counts of two reads become those of both


class Rounds(NamedTuple):
    buffers: dict[str, int]  # the size of each buffer in bytes, by name
    rounds: list[Round]

    def add(self, builder: Builder, slices: Slices) -> None:
        for name, nbytes in self.buffers.items():
            builder.scratch(name, nbytes)
        for clear, read, conclude, *_ in self.rounds:
            clear(builder)
            read(builder, slices)
            conclude(builder)


class Extent(NamedTuple):
    """The size of the whole problem. One launch may read only a piece of it."""

    slots: Slots
    depth: int  # no slice has more values, and every index is below it


def _agent(slices: Slices, limits: Limits, team_bytes: int) -> AgentPolicy:
    if limits.is_cpu:
        return agents.stream_agent(slices)
    problem = slices.problem
    team = power_of_two_above(agents.depth_of(slices) // (4 * problem.spec.panel_depth))
    fitting = power_of_two_below(agents.local_room(limits) // 2 // max(1, team_bytes))
    if not problem.runs_along_rows:
        team = min(
            team,
            max(
                1, panels.GROUP_SIZE // min(fitting, 32, power_of_two_above(problem.kept[0].extent))
            ),
        )
    return agents.panel_agent(
        slices, limits, max(team, panels.GROUP_SIZE // 2 // fitting), team_bytes
    )


def _add_tally(
    spec: ReducerSpec,
    ranking: Ranking,
    entries: tuple[int, ...],
    switches: OrderSwitches,
    buffers: tuple[str | None, str | None, str],
    first_slot: int,
    builder: Builder,
    slices: Slices,
) -> None:
    limits, problem = builder.limits, slices.problem
    bin_bytes = 4 if switches.amount in (Amount.ONE, Amount.HEAVIEST) else 8
    nbytes = ((ranking.bins + 1) | 1) * bin_bytes
    room = agents.local_room(limits) - (0 if limits.is_cpu else 4096) - 64
    agent = _agent(slices, limits, nbytes if nbytes <= room else 0)
    copies = {
        "across": spec.width,
        "along": min(MAX_COPIES, power_of_two_below(COPIES_BYTES // nbytes)),
    }.get(agent.kind, 1)
    # Clearing a bin and adding it to the rest must not outweigh the values.
    in_global = nbytes * copies > room or ranking.bins > 4 * agents.depth_of(slices)
    slices = slices._replace(
        problem=problem._replace(start=problem.start._replace(out=problem.start.out + first_slot))
    )
    # Cores that share the counts of a few common values would wait for each other.
    is_alone = limits.is_cpu and in_global and switches.bins == Bins.KEY_DIGITS
    add_agents(
        builder,
        slices,
        agent,
        (spec, "tally"),
        (*ranking._replace(copies=copies), *entries),
        switches._replace(in_global=int(in_global), shares_counts=1),
        TallyArguments(*slices.arguments, *buffers, CHANGED_FLAG),
        0 if in_global else nbytes * copies,
        least_values=0 if is_alone else max(MIN_TASK_VALUES, 0 if in_global else 8 * ranking.bins),
    )


def _tally(
    spec: ReducerSpec,
    slots: int,
    ranking: Ranking,
    switches: OrderSwitches,
    entries: tuple[int, ...] = (),
    first_slot: int = 0,
    *,
    targets: str | None = None,
    counts: str = "counts",
) -> Round:
    words = range(first_slot * ranking.bins, (first_slot + slots) * ranking.bins)
    heaviest = "heaviest" if switches.amount in (Amount.SHARE, Amount.LIMB) else None
    buffers = targets, heaviest, counts
    return Round(
        partial(add_fill, name=counts, words=words),
        partial(_add_tally, spec, ranking, entries, switches, buffers, first_slot),
        counts=counts,
        combine=np.maximum if switches.amount == Amount.HEAVIEST else np.add,
    )


def _digits(extent: Extent, targets: int, word_bits: int, *, is_cpu: bool) -> tuple[int, range]:
    """Return the number of bits in a digit, and each digit's shift, highest first."""
    is_long = is_cpu and extent.slots.size < 8 and extent.depth >= 1 << 20
    most = LONG_DIGIT_BITS if is_long else DIGIT_BITS
    affordable = (COUNTS_BYTES // (8 * targets * max(1, extent.slots.size))).bit_length() - 1
    count = ceil_div(
        word_bits, max(MIN_DIGIT_BITS, min(most, affordable, extent.depth.bit_length() - 4))
    )
    bits = max(MIN_DIGIT_BITS, ceil_div(word_bits, count))
    return bits, range(bits * (count - 1), -1, -bits)


def _selection(
    request: Request,
    spec: ReducerSpec,
    extent: Extent,
    ranking: Ranking,
    words: list[tuple[Bins, int, range]],
    switches: OrderSwitches,
    shares: tuple[int, ...],
) -> Iterator[Round]:
    """Yield the rounds of a radix select, one for each digit.

    `words` describes the digits of the key and, for top-k, those of the place.
    """
    digits = [(kind, bits, shift) for kind, bits, shifts in words for shift in shifts]
    for number, (kind, bits, shift) in enumerate(digits):
        left = len(digits) - number
        known, found = ("older targets", "targets")[:: 1 if left % 2 else -1]
        bins = switches.targets << bits if number else (1 << bits) + 1
        this_round = ranking._replace(bins=bins, shift=shift, bits=bits)
        of_round = switches._replace(bins=kind, first_round=int(not number))
        refining: Records = [of_round]
        buffers = extent.slots.listed_spans, "counts", known, found, CHANGED_FLAG
        arguments = RefineArguments(*buffers, None)
        if left == 1 and not switches.ranks_top:
            refining = [of_round._replace(writes_results=1), result_switches(request)]
            arguments = arguments._replace(results=result_arguments(request))
        refine = partial(
            add_lone_tasks,
            slots=extent.slots,
            kernel=(spec, "refine"),
            within=Axis(ranking.count, Position(across=1)),
            details=(*this_round, *shares),
            switches=refining,
            arguments=arguments,
        )
        tally = _tally(spec, extent.slots.size, this_round, of_round, targets=known)
        yield tally._replace(conclude=refine)


def ranking_of(statistic: Quantiles) -> tuple[Ranking, tuple[int, ...]]:
    ranking = Ranking(
        len(statistic.shares), rounding=statistic.rounding, count_shift=statistic.count_shift
    )
    return ranking._replace(min_count=statistic.min_count, fill=statistic.fill), tuple(
        w for s in statistic.shares for w in s
    )


def _selection_buffers(slots: int, targets: int, bits: int) -> dict[str, int]:
    both = dict.fromkeys(("targets", "older targets"), slots * targets * TARGET_BYTES)
    return {"counts": 8 * slots * ((targets << bits) + 1), **both}


def limb_bits(depth: int) -> int:
    """Return the fraction bits with which `depth` weights, each below 2, add without overflow."""
    return 61 - depth.bit_length()


def has_one_digit(request: Request, slices: int, depth: int) -> bool:
    """Whether to count each value of narrow integers, which then gives any number of quantiles."""
    if not isinstance(statistic := request.statistic, Quantiles) or statistic.is_weighted:
        return False
    counts = len(statistic.narrow)
    is_worth_it = (
        0 < VALUES_PER_COUNT * counts <= depth and len(statistic.shares) > MAX_TARGETS // 2
    )
    return is_worth_it and 8 * slices * counts <= max(COUNTS_BYTES, slices * depth)


def _quantile_rounds(
    request: Request, statistic: Quantiles, extent: Extent, *, is_cpu: bool
) -> Rounds:
    spec, slots, (ranking, shares), rounds = (
        request.spec,
        extent.slots.size,
        ranking_of(statistic),
        [],
    )
    ranking, batch = (
        ranking._replace(limb_bits=limb_bits(extent.depth)),
        min(ranking.each, MAX_TARGETS // 2),
    )
    key_bits = 8 * spec.value_bytes
    if narrow := statistic.narrow:
        ranking = ranking._replace(origin=narrow.start + (1 << key_bits - 1))
        key_bits = len(narrow).bit_length() - 1
    bits, shifts = _digits(extent, 2 * batch, key_bits, is_cpu=is_cpu)
    if has_one_digit(request, slots, extent.depth):
        bits, shifts = key_bits, range(1)
    batch = ranking.each if len(shifts) == 1 else batch
    if statistic.is_weighted:
        heaviest = OrderSwitches(bins=Bins.SINGLE, amount=Amount.HEAVIEST)
        rounds.append(_tally(spec, slots, Ranking(bins=1), heaviest, counts="heaviest"))
    for first in range(0, ranking.each, batch):
        batch_ranking = ranking._replace(first=first, count=min(batch, ranking.each - first))
        switches = OrderSwitches(
            targets=2 * batch_ranking.count,
            interpolates=int(statistic.interpolates),
            amount=Amount.SHARE if statistic.is_weighted else Amount.ONE,
        )
        words = [(Bins.KEY_DIGITS, bits, shifts)]
        batch_shares = shares[len(Share._fields) * first : len(Share._fields) * (first + batch)]
        rounds += _selection(request, spec, extent, batch_ranking, words, switches, batch_shares)
    targets = 2 * batch if len(shifts) > 1 else 1
    return Rounds(_selection_buffers(slots, targets, bits) | {"heaviest": 8 * slots}, rounds)


def _add_collect(
    request: Request, k: int, switches: OrderSwitches, builder: Builder, slices: Slices
) -> None:
    agent = _agent(slices, builder.limits, 0)
    arguments = CollectArguments(*slices.arguments, "targets", "counts", "items")
    kernel, ranking = (request.spec, "collect"), Ranking(k)
    add_agents(
        builder,
        slices,
        agent,
        kernel,
        ranking,
        switches,
        arguments,
        0,
        least_values=MIN_TASK_VALUES,
    )


def merged_block(limits: Limits, run: int) -> int:
    """Return how many items one work-item merges, after a bisection finds where they start."""
    return min(CPU_MERGED_BLOCK if limits.is_cpu else GPU_MERGED_BLOCK, 2 * run)


def add_merges(
    request: Request, top: Top, slots: Slots, items: int, run: int, builder: Builder
) -> None:
    """Merge each slice's `items` items from sorted runs of `run`.

    The first k become the results. Runs of one item are those that `collect` has left, whose
    number is checked.
    """
    checks: tuple[Any, Any, Any] = (
        ("targets", "counts", CHANGED_FLAG) if run == 1 else (None, None, None)
    )
    last = [result_switches(request), OrderSwitches(ranks_top=1 + top.is_largest, writes_results=1)]
    for number in range(passes := max(1, (ceil_div(items, run) - 1).bit_length())):
        runs, merged = ("items", "more items")[:: -1 if number % 2 else 1]
        is_last, step = number == passes - 1, merged_block(builder.limits, run << number)
        results = result_arguments(request) if is_last else None
        add_lone_tasks(
            builder,
            slots,
            (request.spec, "merge_runs"),
            Axis(ceil_div(top.k if is_last else items, step), Position(across=step)),
            Ranking(items, count=top.k, run=run << number, block=step),
            last if is_last else [],
            RunMergeArguments(slots.listed_spans, runs, merged, *checks, results),
        )


def ranking_spec(spec: ReducerSpec) -> ReducerSpec:
    """Return the kernels of quantiles for the same values. Each of those names a float type."""
    return primitive("ranks", spec.element + "_f4" * (spec.number_type.kind != "f"))


def _top_rounds(request: Request, statistic: Top, extent: Extent, *, is_cpu: bool) -> Rounds:
    spec, slots, k = ranking_spec(request.spec), extent.slots.size, statistic.k
    key_bits, key_shifts = _digits(extent, 1, 8 * spec.value_bytes, is_cpu=is_cpu)
    place_bits, place_shifts = _digits(extent, 1, extent.depth.bit_length() + 1, is_cpu=is_cpu)
    words = [(Bins.KEY_DIGITS, key_bits, key_shifts), (Bins.PLACE_DIGITS, place_bits, place_shifts)]
    switches = OrderSwitches(targets=1, ranks_top=1 + statistic.is_largest)
    rounds = list(_selection(request, spec, extent, Ranking(k, count=1), words, switches, (0,) * 4))

    def clear(builder: Builder) -> None:
        add_fill(builder, "counts", range(slots))
        add_fill(builder, "items", range(slots * k * ITEM_BYTES // 8), NO_ITEM)

    merges = partial(add_merges, request, statistic, extent.slots, k, 1)
    rounds.append(Round(clear, partial(_add_collect, request, k, switches), merges))
    items = dict.fromkeys(("items", "more items"), slots * k * ITEM_BYTES)
    return Rounds(_selection_buffers(slots, 1, max(key_bits, place_bits)) | items, rounds)


def _histogram_rounds(request: Request, statistic: Histogram, extent: Extent) -> Rounds:
    spec, slots, bins = request.spec, extent.slots, statistic.bins
    kind = Bins.EDGES if statistic.binning else Bins.VALUES

    def tally(amount: Amount, ranking: Ranking, first_slot: int = 0, *, counts: str) -> Round:
        switches, edges = OrderSwitches(bins=kind, amount=amount), statistic.binning
        return _tally(spec, slots.size, ranking, switches, edges, first_slot, counts=counts)

    if statistic.adds_into_result:
        only = tally(statistic.amount, Ranking(bins=bins), slots.first_out, counts="count")
        return Rounds({}, [only])
    bits, plane = limb_bits(extent.depth), slots.size * bins
    wanted_bits = np.finfo(spec.number_type).nmant + extent.depth.bit_length() + 3
    limbs = min(max(2, ceil_div(wanted_bits, bits)), MAX_LIMBS)
    ranking = Ranking(bins=bins, limb_bits=bits)
    rounds = [tally(Amount.HEAVIEST, ranking, counts="heaviest")]
    rounds += [
        tally(Amount.LIMB, ranking._replace(limb=n), counts=f"limb {n}") for n in range(limbs)
    ]
    names = tuple(f"limb {n}" if n < limbs else None for n in range(MAX_LIMBS))
    weigh = partial(
        add_lone_tasks,
        slots=slots,
        kernel=(spec, "weigh"),
        within=Axis(bins, Position(across=1)),
        details=ranking._replace(limb=limbs),
        switches=[result_switches(request)],
        arguments=WeighArguments(slots.listed_spans, "heaviest", names, result_arguments(request)),
    )
    buffers = dict.fromkeys(["heaviest", *filter(None, names)], 8 * plane)
    return Rounds(buffers, [*rounds[:-1], rounds[-1]._replace(conclude=weigh)])


def rounds_of(request: Request, extent: Extent, *, is_cpu: bool) -> Rounds:
    """Return the rounds of the request's order statistic.

    Any device can run them: `is_cpu` only allows the long digits that suit a CPU.
    """
    if not extent.slots.size or not all(request.each):
        return Rounds({}, [])
    match statistic := request.statistic:
        case Quantiles():
            buffers, rounds = _quantile_rounds(request, statistic, extent, is_cpu=is_cpu)
        case Top():
            buffers, rounds = _top_rounds(request, statistic, extent, is_cpu=is_cpu)
        case Histogram():
            buffers, rounds = _histogram_rounds(request, statistic, extent)
    return Rounds(buffers | {CHANGED: 8}, rounds)
