"""What is read from a slice's sorted items: ranks, modes and quantiles."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..abi.order import ITEM_BYTES, ItemKind, Ranking, Share, Ties
from ..abi.tasks import Arguments, Position
from ..dpex.memory import atomic_add, store
from ..numerics import from_bits, inverse_of_unit, power_of_two, unit_of
from ..packets.flow import first_true, over, when
from ..packets.packet import I32, I64, Packet, ceil, constant, load, maximum, minimum, where
from ..reducers.base import result_size
from ..switches import order_switches
from ..traversals.geometry import record_at
from ..traversals.states import write_if_wanted, write_result
from .agents import Agent
from .keys import Item, is_nan, quantile_place, value_of, weighted_place
from .lone_tasks import lone_task_kernel
from .select import write_quantile
from .values import LEFT_OUT

LAST_PLACE = (1 << 31) - 1


class Sorted(NamedTuple):
    """The items of one slice."""

    address: Packet
    size: Packet

    @staticmethod
    def of(arguments: Arguments, at: Position, ranking: Ranking) -> "Sorted":
        return Sorted(arguments.items + ITEM_BYTES * at.state * ranking.items, ranking.items)

    def at(self, place: Packet) -> Item:
        address = self.address + ITEM_BYTES * maximum(minimum(place, self.size - 1), 0)
        return Item(load(address, I64), load(address + 8, I64))

    def tie_around(self, place: Packet, is_same: Any) -> tuple[Packet, Packet]:
        """Return where the items that tie with the one at `place` start and stop."""
        item = self.at(place)

        def start() -> Packet:
            return first_true(lambda n: is_same(self.at(n), item), constant(0, I64), place)

        return when(is_same(self.at(place - 1), item), start, place), self.tie_end(place, is_same)

    def tie_end(self, place: Packet, is_same: Any) -> Packet:
        item = self.at(place)

        def search() -> Packet:
            return first_true(lambda n: ~is_same(self.at(n), item), place + 1, self.size)

        return when(is_same(self.at(place + 1), item), search, place + 1)


def _has_one_rank(a: Item, b: Item) -> Packet:
    return (a.key == b.key) & (((a.place ^ b.place) & LEFT_OUT) == 0)


def _is_one_value(a: Item, b: Item) -> Packet:
    return (a.key == b.key) & (a.place == b.place)


def _block(at: Position, ranking: Ranking) -> tuple[Packet, Packet]:
    """Return the range of a task's items. It starts at `across`, and has at most `block`."""
    return at.across, minimum(at.across + ranking.block, ranking.items)


def write_ranks_kernel(dtype: np.dtype) -> Any:
    """For dense ranks, a first round counts the distinct values that start in each block."""

    def write_ranks(arguments: Arguments, at: Position, ranking: Ranking, _: Packet) -> None:
        items, (first, last), ties = (
            Sorted.of(arguments, at, ranking),
            _block(at, ranking),
            ranking.ties,
        )
        counter = arguments.distinct_counts + 4 * (at.state * ranking.bins + first // ranking.block)
        is_counting = order_switches.counts_distinct != 0

        def step(place: Packet, tie: tuple) -> tuple:
            def next_tie() -> tuple:
                return place, items.tie_end(place, _has_one_rank), tie[2] + 1

            start, stop, distinct = tie = when(place >= tie[1], next_tie, tie)
            # The rank is the mean of two, which a CPU converts quickly only from 32 bits.
            ends = where(ties == Ties.AVERAGE, (start + 1, stop), (place + 1, place + 1))
            for kind, rank in ((Ties.MIN, start + 1), (Ties.MAX, stop), (Ties.DENSE, distinct)):
                ends = where(ties == kind, (rank, rank), ends)
            low, high = (end.astype(I32).astype(dtype) for end in ends)
            index = items.at(place).place
            rank = where(index >= LEFT_OUT, math.nan, (low + high) * 0.5)
            slot = at.out * ranking.items + (index & (LEFT_OUT - 1))
            when(
                ~is_counting,
                partial(write_result, result_size(0), arguments.results[0], slot, rank),
            )
            return tie

        start, stop = items.tie_around(first, _has_one_rank)
        has_counts = (ties == Ties.DENSE) & ~is_counting & (first > 0)
        before = when(has_counts, lambda: load(counter, I32).astype(I64), constant(0, I64))
        *_, distinct = over(
            first, last, 1, step, (start, stop, before + (start == first).astype(I64))
        )
        when(is_counting, lambda: store(counter, distinct.astype(I32)))

    return lone_task_kernel(write_ranks)


def find_modes_kernel(agent: Agent) -> Any:
    """A vote is a tie's size above its negated start, so the largest vote is the smallest mode.

    The first round casts them, for each of a slice's `bins` labels. The last one writes results.
    """

    def cast_votes(arguments: Arguments, at: Position, ranking: Ranking) -> None:
        items, (first, last) = Sorted.of(arguments, at, ranking), _block(at, ranking)

        def cast(label: Packet, vote: Packet) -> None:
            address = arguments.votes + 8 * (at.state * ranking.bins + label)

            def challenge() -> None:
                atomic_add(address, vote, "max")

            when(label < ranking.bins, lambda: when(vote > load(address, I64), challenge))

        def step(place: Packet, so_far: tuple) -> tuple:
            """`so_far` is the last item, where its tie started, and its label's best vote."""
            (earlier, start, best), current = so_far, items.at(place)
            when(is_new := current.key != earlier.key, partial(cast, earlier.key, best))
            best = where(is_new, 0, best)
            start = where(_is_one_value(current, earlier), start, place)
            return current, start, maximum(best, (place + 1 - start) << 32 | (LAST_PLACE - start))

        zero, current = constant(0, I64), items.at(first)
        start = items.tie_around(first, _is_one_value)[0]
        (label, _), _, best = over(first, last, 1, step, (current, start, zero))
        cast(label, best)

    def write_mode(arguments: Arguments, at: Position, ranking: Ranking) -> None:
        vote = load(arguments.votes + 8 * (at.state * ranking.bins + at.across), I64)
        item = when(
            vote > 0,
            lambda: Sorted.of(arguments, at, ranking).at(LAST_PLACE - (vote & LAST_PLACE)).place,
            constant(0, I64),
        )
        value = value_of(item.astype(agent.key_type), agent.element)
        value = where(vote > 0, value, math.nan if agent.element.kind == "f" else 0)
        for number, result in enumerate((value, vote >> 32)):
            write_result(result_size(number), arguments.results[number], at.out, result)

    def find_modes(arguments: Arguments, at: Position, ranking: Ranking, _: Packet) -> None:
        steps = (partial(step, arguments, at, ranking) for step in (write_mode, cast_votes))
        when(order_switches.writes_results != 0, *steps)

    return lone_task_kernel(find_modes)


def _weighted_key(agent: Agent, items: Sorted, ranking: Ranking, share: Share) -> tuple:
    """Return what `_ranked_keys` does, for a weighted quantile.

    The weights are put in the same fixed point that a radix select uses.
    """
    dtype, zero = agent.floating, constant(0, I64)
    heaviest = over(zero, items.size, 1, lambda n, top: maximum(top, items.at(n).place), zero)
    unit = unit_of([from_bits(heaviest, dtype)], constant(0, dtype))
    scale = power_of_two(ranking.limb_bits.astype(I32), dtype)

    def units(place: Packet) -> Packet:
        weight = from_bits(items.at(place).place, dtype)
        rounded_up = ceil(weight * inverse_of_unit(unit) * scale).astype(I64)
        return maximum(rounded_up, (weight > 0).astype(I64))

    def added(place: Packet, so_far: tuple) -> tuple:
        return so_far[0] + units(place), where(units(place) > 0, place, so_far[1])

    def passed(place: Packet, so_far: tuple) -> tuple:
        below = so_far[0] + units(place)
        return below, so_far[1] + (below <= rank).astype(I64)

    total, last = over(zero, items.size, 1, added, (zero, zero))
    rank = weighted_place(total, share).whole
    place = over(zero, items.size, 1, passed, (zero, zero))[1]
    key = items.at(place).key
    return key, key, zero.view(np.dtype("u8")), total > 0, items.at(last).key


def _ranked_keys(items: Sorted, ranking: Ranking, share: Share) -> tuple:
    """Return (lower key, upper key, fraction between them, whether any exist, highest key)."""
    size = first_true(lambda n: items.at(n).key != 0, constant(0, I64), items.size)
    rank, fraction = quantile_place(size, ranking, share)
    low, high, highest = (items.at(n).place for n in (rank, minimum(rank + 1, size - 1), size - 1))
    return low, high, fraction, size > 0, highest


def read_quantiles_kernel(agent: Agent) -> Any:
    """Make the kernel that reads quantiles from sorted items. A task's `across` is a quantile."""

    def read(arguments: Arguments, at: Position, ranking: Ranking, shares: Packet) -> None:
        items, share = Sorted.of(arguments, at, ranking), record_at(Share, shares, at.across)
        *keys, fraction, has_values, highest = when(
            order_switches.items == ItemKind.WEIGHTS,
            partial(_weighted_key, agent, items, ranking, share),
            partial(_ranked_keys, items, ranking, share),
        )

        def write(place: int, value: Packet) -> None:
            write_if_wanted(arguments, place, at.out * ranking.each + at.across, value)

        has_nan = is_nan(value_of(highest.astype(agent.key_type), agent.element))
        keys = [key.astype(agent.key_type) for key in keys]
        write_quantile(agent, write, keys, fraction, has_values & ~has_nan)

    return lone_task_kernel(read)
