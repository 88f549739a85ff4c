"""The step between two rounds of a radix select: each target learns its next digit.

A task's `across` is a quantile, which has two targets: its rank and the next. `top_k` has one.
"""

from functools import partial
from typing import Any

from ..abi.order import Amount, Bins, Ranking, Share, Target
from ..abi.tasks import Arguments, Position
from ..dpex.memory import store
from ..packets.flow import iterate, over, when
from ..packets.packet import I64, U64, Packet, constant, load, where
from ..switches import order_switches
from ..traversals.geometry import raise_flag, record_at
from ..traversals.states import write_if_wanted
from .agents import Agent
from .keys import quantile_place, signed, weighted_place
from .lone_tasks import lone_task_kernel
from .select import write_quantile

FLIGHT = 8  # This many counts are loaded before any is used. A digit has at least 3 bits.


def _over_bins(counts: Packet, size: Packet, step: Any, state: Any) -> Any:
    def turn(first: Packet, so_far: Any) -> Any:
        for count in [load(counts + 8 * (first + n), I64) for n in range(FLIGHT)]:
            so_far = step(so_far, count)
        return so_far

    return over(constant(0, I64), size, FLIGHT, turn, state)


def _first_targets(counts: Packet, ranking: Ranking, share: Share) -> list[Target]:
    zero, size = constant(0, I64), 1 << ranking.bits
    total = _over_bins(counts, size, lambda so_far, count: so_far + count, zero)
    rank, fraction = when(
        order_switches.amount == Amount.ONE,
        lambda: quantile_place(total, ranking, share),
        lambda: weighted_place(total, share),
    )
    rank = where(
        order_switches.ranks_top != 0, where(total > ranking.each, ranking.each - 1, -1), rank
    )
    is_found = (total >= ranking.min_count) & (load(counts + 8 * size, I64) == 0)
    low = Target(zero, zero, rank, fraction.view(I64), is_found.astype(I64), total)
    return [low, low._replace(rank=rank + (fraction != 0).astype(I64))]


def _refined(arguments: Arguments, target: Target, counts: Packet, ranking: Ranking) -> Target:
    def step(so_far: tuple, count: Packet) -> tuple:
        digit, below, total = so_far
        is_passed = total + count <= target.rank
        return digit + is_passed.astype(I64), where(is_passed, total + count, below), total + count

    bits, is_settled = ranking.bits, target.rank < 0
    last = (1 << bits) - 1
    digit, below, total = _over_bins(counts, last + 1, step, (constant(0, I64),) * 3)
    raise_flag(arguments.changed, ~is_settled & (total != target.size))
    digit, rank = where(is_settled | (digit > last), last, digit), target.rank - below
    size = load(counts + 8 * digit, I64)
    takes_all = (order_switches.ranks_top != 0) & (rank + 1 == size)
    target = target._replace(
        rank=where(takes_all | is_settled, -1, rank),
        size=where(is_settled, target.size, where(takes_all, ranking.each, size)),
    )
    return where(
        order_switches.bins == Bins.PLACE_DIGITS,
        target._replace(place=target.place << bits | digit),
        target._replace(prefix=target.prefix << bits | digit),
    )


def refine_kernel(agent: Agent) -> Any:
    def refine(arguments: Arguments, at: Position, ranking: Ranking, shares: Packet) -> None:
        counts, is_first = (
            arguments.counts + 8 * at.state * ranking.bins,
            order_switches.first_round != 0,
        )
        first, number = at.state * order_switches.targets.astype(I64), ranking.first + at.across
        known = partial(record_at, Target, arguments.targets + 8 * len(Target._fields) * first)
        is_top = order_switches.ranks_top != 0
        sides = [2 * at.across, 2 * at.across + (~is_top).astype(I64)]

        def own_counts(target: Target) -> Packet:
            def leader() -> Packet:
                return iterate(
                    lambda n: n + 1, constant(-1, I64), lambda n: known(n).prefix != target.prefix
                )

            return counts + (8 * when(~is_first, leader, constant(0, I64)) << ranking.bits)

        pair = when(
            is_first,
            lambda: _first_targets(counts, ranking, record_at(Share, shares, at.across)),
            lambda: list(map(known, sides)),
        )
        pair = [_refined(arguments, target, own_counts(target), ranking) for target in pair]

        def pass_on() -> None:
            for side, target in zip(sides, pair, strict=True):
                for word, field in enumerate(target):
                    store(arguments.next_targets + 8 * (len(target) * (first + side) + word), field)

        def write(place: int, value: Packet) -> None:
            write_if_wanted(arguments, place, at.out * ranking.each + number, value)

        keys = [signed(target.prefix + ranking.origin, agent.key_type) for target in pair]
        finish = partial(
            write_quantile, agent, write, keys, pair[0].fraction.view(U64), pair[0].is_found != 0
        )
        when(order_switches.writes_results != 0, finish, pass_on)

    return lone_task_kernel(refine)
