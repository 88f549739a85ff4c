"""The histogram of each slice: of its values, or of the digits that a radix select asks about.

Bins hold integers, so atomics leave the same bits in any order. Float weights become fixed point,
beside the heaviest of their bin or slice, which an earlier tally has found.
"""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import numba_dpex as dpex
import numpy as np

from ..abi.order import MAX_LIMBS, Amount, Bins, Ranking
from ..abi.tasks import Arguments, Flag, Position
from ..dpex.bridge import packet_func
from ..dpex.control import choose, shared
from ..dpex.memory import COMBINE, Local, atomic_add, barrier, store
from ..numerics import from_bits, inverse_of_unit, is_finite, pairwise, power_of_two, unit_of
from ..packets.flow import over, when
from ..packets.packet import (
    I32,
    I64,
    Packet,
    any_lane,
    ceil,
    constant,
    join,
    lane_numbers,
    load,
    maximum,
    rint,
    where,
)
from ..reducers.base import Tile, result_size
from ..switches import order_switches
from ..traversals.geometry import raise_flag, team_size
from ..traversals.states import write_result
from .agents import Agent, Task, is_across
from .binning import Rule, bins_of, gathered, rule_of
from .lone_tasks import lone_task_kernel


class Tally(NamedTuple):
    rule: Rule
    local: Packet  # the address of the bins in local memory
    copies: Packet  # the first bin of each lane's copy
    spare: Packet  # the bin of values that are not counted
    counts: Packet  # the address of each lane's bins in global memory, or 0 if it has none
    heaviest: Packet  # the address of each lane's heaviest weights
    limb: Packet
    limb_bits: Packet
    changed: Flag


def _by_counter(use: Any) -> Any:
    """Call `use(dtype, how)` with the type of a bin in local memory, and "add" or "max"."""
    cases = {
        Amount.ONE: partial(use, I32, "add"),
        Amount.HEAVIEST: partial(use, I32, "max"),
        Amount.SHARE: partial(use, I64, "add"),
    }
    return choose(order_switches.amount, cases)


def _top_bits(magnitude: Packet) -> Packet:
    """Return 32 bits that keep a magnitude's exponent, and whether it is infinite or NaN."""
    if magnitude.dtype.itemsize == 4:
        return magnitude.bits.astype(I64)
    return magnitude.bits >> 32 | (magnitude.bits.astype(I32) != 0).astype(I64)


def _from_top_bits(word: Packet, dtype: np.dtype) -> Packet:
    return from_bits(word << (8 * dtype.itemsize - 32), dtype)


def _unit(heaviest: Packet) -> Packet:
    return unit_of([heaviest], constant(0, heaviest.dtype))


@shared
def _amount(tally: Tally, bin: Packet, weight: Packet) -> Packet:
    dtype = weight.dtype
    scale = power_of_two(tally.limb_bits.astype(I32), dtype)

    def heaviest(of_bin: Packet) -> Packet:
        word = gathered(tally.heaviest + 8 * of_bin.astype(I64), I64)
        raise_flag(tally.changed, any_lane((bin >= 0) & (_top_bits(abs(weight)) > word)))
        return _from_top_bits(word, dtype)

    def share() -> Packet:
        units = ceil(weight * inverse_of_unit(_unit(heaviest(constant(0, I32)))) * scale)
        return maximum(units.astype(I64), (weight > 0).astype(I64))

    def limb() -> Packet:
        top = heaviest(maximum(bin, 0))
        rest = where(is_finite(top), weight, 0) * inverse_of_unit(_unit(top)) * scale
        rest = over(constant(0, I64), tally.limb, 1, lambda _, r: (r - rint(r)) * scale, rest)
        # Where a weight is infinite, the first two limbs count those of each sign.
        infinity = where(tally.limb == 0, constant(math.inf, dtype), -math.inf)
        return where(is_finite(top), rint(rest).astype(I64), (weight == infinity).astype(I64))

    cases = {
        Amount.HEAVIEST: lambda: _top_bits(abs(weight)),
        Amount.SHARE: share,
        Amount.LIMB: limb,
    }
    return choose(order_switches.amount, cases)


def _add_in_global(address: Packet, amount: Packet, how: str) -> None:
    def alone() -> None:
        store(address, COMBINE[how](load(address, I64), amount))

    def together() -> None:
        atomic_add(address, amount, how)

    when(amount != 0, lambda: when(order_switches.shares_counts != 0, together, alone))


@shared
def _add(tally: Tally, bins: Packet, amounts: Packet) -> None:
    def in_local(dtype: np.dtype, how: str) -> None:
        offsets = (tally.copies + where(bins < 0, tally.spare, bins)) * dtype.itemsize
        for lane in range(bins.width):
            local, offset = Local.at(tally.local), offsets.lane(lane).astype(I64)
            if dtype == I64:
                local.add_wide(offset, amounts.lane(lane))
            else:
                amount = constant(1, I32) if how == "add" else amounts.lane(lane).astype(I32)
                local.add(offset, amount, how)

    def in_global(_: np.dtype, how: str) -> None:
        addresses = tally.counts + 8 * bins.astype(I64)
        counted = where((bins < 0) | (tally.counts == 0), 0, amounts)
        for lane in range(bins.width):
            _add_in_global(addresses.lane(lane), counted.lane(lane), how)

    when(
        order_switches.in_global != 0,
        partial(_by_counter, in_global),
        partial(_by_counter, in_local),
    )


def _counted(agent: Agent, tally: Tally, tile: Tile) -> Tally:
    bins = bins_of(agent, tally.rule, tile)

    def weighed() -> list[Packet]:
        weights = agent.wide(tile.masked(tile.operand("weights"), 0))
        return [_amount(tally, *pair) for pair in zip(bins, weights, strict=True)]

    def check_values() -> None:
        unbinned = [ok & (found_bin < 0) for ok, found_bin in zip(tile.valid, bins, strict=True)]
        raise_flag(tally.changed, any_lane(pairwise(unbinned, operator.or_)))

    when(order_switches.bins == Bins.VALUES, check_values)
    cases = {
        Amount.ONE: lambda: [constant(1, I64)] * len(bins),
        Amount.INTEGER: lambda: agent.wide(tile.operand("weights", I64)),
        Amount.SHARE: weighed,
    }
    amounts = choose(order_switches.amount, cases)
    for found_bin, amount in zip(bins, amounts, strict=True):
        when(any_lane(found_bin >= 0), partial(_add, tally, found_bin, amount))
    return tally


def _pitch(task: Task) -> Packet:
    """Return the distance between copies of the bins.

    It is odd, to spread the copies over the banks, and it leaves room for the spare bin.
    """
    return (task.ranking.bins + 1) | 1


def _own_bins(task: Task) -> Packet:
    size = _by_counter(lambda dtype, _: constant(dtype.itemsize, I64))
    return task.local + task.team * task.ranking.copies * _pitch(task) * size


def _start(agent: Agent, task: Task) -> tuple[Tally, Packet]:
    def clear(dtype: np.dtype, _: str) -> None:
        local, zero = Local.at(_own_bins(task)), constant(0, dtype)
        last = task.ranking.copies * _pitch(task)
        over(task.member, last, team_size(), lambda n: local.store(n * dtype.itemsize, zero))

    barrier()
    when(order_switches.in_global == 0, partial(_by_counter, clear))
    barrier()
    (rule, is_open), ranking, slots = rule_of(agent, task), task.ranking, join(agent.slots(task))
    lanes = lane_numbers(agent.width)
    copies = (lanes & (ranking.copies - 1).astype(I32)) * _pitch(task).astype(I32)
    counts = where(
        lanes.astype(I64) < task.fresh, 0, task.arguments.counts + 8 * slots * ranking.bins
    )
    heaviest = task.arguments.heaviest + 8 * slots * where(
        order_switches.amount == Amount.LIMB, ranking.bins, 1
    )
    places = _own_bins(task), copies, ranking.bins.astype(I32), counts, heaviest
    tally = Tally(rule, *places, ranking.limb, ranking.limb_bits, task.arguments.changed)
    return tally, is_open & task.is_busy


@packet_func
def _publish(task: Task, is_open: Packet) -> None:
    def publish(dtype: np.dtype, how: str) -> None:
        def copy(number: Packet) -> None:
            slot = task.origin.out + where(is_across(), number * task.layout.lane.out, 0)
            local = Local.at(_own_bins(task) + number * _pitch(task) * dtype.itemsize)

            def bin(n: Packet) -> None:
                amount = local.load(n * dtype.itemsize, dtype, 1).astype(I64)
                _add_in_global(
                    task.arguments.counts + 8 * (slot * task.ranking.bins + n), amount, how
                )

            over(task.member, task.ranking.bins, team_size(), bin)

        over(task.fresh, task.ranking.copies, 1, copy)

    barrier()
    when(is_open & (order_switches.in_global == 0), partial(_by_counter, publish))


def tally_kernel(agent: Agent) -> Any:
    start, walk = (
        packet_func(lambda task: _start(agent, task)),
        agent.walk(partial(_counted, agent)),
    )

    @dpex.device_func
    def tally(task: Task) -> None:
        state, is_open = start(task)
        if is_open:
            walk(state, task)
        _publish(task, is_open)

    return agent.kernel(tally)


def weigh_kernel(agent: Agent) -> Any:
    """Make the kernel that turns each bin's limbs into its weight.

    A task's `across` is a bin.
    """
    dtype = agent.floating

    def weigh(arguments: Arguments, at: Position, ranking: Ranking, _: Packet) -> None:
        bin = at.state * ranking.bins + at.across
        heaviest = _from_top_bits(load(arguments.heaviest + 8 * bin, I64), dtype)
        scale = power_of_two(-ranking.limb_bits.astype(I32), dtype)

        def limb(number: int) -> Packet:
            address = arguments.limbs[number] + 8 * bin
            return when(ranking.limb > number, lambda: load(address, I64).astype(dtype), zero)

        total = zero = constant(0, dtype)
        for number in reversed(range(MAX_LIMBS)):
            total = (total + limb(number)) * scale
        infinite = where(limb(0) > 0, heaviest, 0) - where(limb(1) > 0, heaviest, 0)
        weight = where(
            is_finite(heaviest),
            total * _unit(heaviest),
            where(heaviest == math.inf, infinite, heaviest),
        )
        write_result(
            result_size(0), arguments.results[0], at.out * ranking.bins + at.across, weight
        )

    return lone_task_kernel(weigh)
