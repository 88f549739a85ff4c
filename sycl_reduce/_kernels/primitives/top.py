"""The k leading items of each slice, in order.

A slice that fits in local memory gives them up one by one. For a longer one a radix select finds
the k-th, the items up to it are collected in any order, and their runs are merged into one. On the
CPU, a few items come from the runs that `sift` leaves.
"""

from functools import partial
from typing import Any, NamedTuple

import numba_dpex as dpex

from ..abi.order import ITEM_BYTES, Ranking, Target
from ..abi.tasks import Arguments, Position
from ..dpex.bridge import packet_func
from ..dpex.control import shared
from ..dpex.llvm_writer import lane_at
from ..dpex.memory import atomic_add, store
from ..numerics import pairwise
from ..packets.flow import first_true, over, repeat, when
from ..packets.packet import (
    I32,
    I64,
    Packet,
    any_lane,
    constant,
    join,
    lane_numbers,
    load,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Tile, result_size
from ..switches import order_switches
from ..traversals.geometry import raise_flag, record_at
from ..traversals.states import write_result
from .agents import Agent, Task
from .binning import target_of
from .keys import Item, items_of, leader, signed, top_key
from .lone_tasks import lone_task_kernel
from .select import Cache


def extract_kernel(agent: Agent) -> Any:
    def nothing() -> Item:
        return agent.wide(Item.nothing(agent.key_type))

    def cached(cache: Cache, tile: Tile) -> Cache:
        for ok, (key, place) in zip(tile.valid, items_of(tile), strict=True):
            cache = cache.plus(
                where(ok, Item(key, place.astype(key.dtype)), nothing()), any_lane(ok)
            )
        return cache

    @packet_func
    def answer(task: Task, cache: Cache) -> None:
        def next_after(number: Packet, last: Item) -> Item:
            def best_of(best: Item, items: list[Item]) -> Item:
                later = [where(last.precedes(item), item, nothing()) for item in items]
                return leader(best, pairwise(later, leader))

            best = agent.agreed(task, leader, cache.reduced(last, best_of, nothing()))
            for place, result in enumerate(best.value_and_index(agent.element)):
                agent.write(task, place, number, result)
            return best

        cache.padded(nothing())
        before_all = agent.wide(Item.before_all(agent.key_type))
        over(constant(0, I64), task.ranking.each, 1, next_after, before_all)

    empty, walk = packet_func(lambda task: Cache.empty(agent, task)), agent.walk(cached)

    @dpex.device_func
    def extract(task: Task) -> None:
        answer(task, walk(empty(task), task))

    return agent.kernel(extract)


class Collector(NamedTuple):
    """Where each lane collects the items that come no later than `last`."""

    last: Item
    is_open: Packet
    cursor: Packet  # the address of the number of items so far
    items: Packet
    room: Packet  # how many items fit


@shared
def _put(collector: Collector, item: Item, is_valid: Packet) -> None:
    is_taken = (is_valid & (collector.is_open != 0) & ~collector.last.precedes(item)).astype(I32)

    def put(lane: Packet, _: tuple) -> tuple:
        def in_lane(packet: Packet) -> Packet:
            return packet if packet.width == 1 else lane_at(packet, lane)

        def write(place: Packet) -> None:
            for word, field in enumerate(item):
                store(
                    in_lane(collector.items) + ITEM_BYTES * place + 8 * word,
                    in_lane(field).astype(I64),
                )

        def append() -> None:
            # Data that has changed since the rounds may have more leaders than there is room for.
            place = atomic_add(in_lane(collector.cursor), constant(1, I64))
            when(place < collector.room, partial(write, place))

        when(in_lane(is_taken) != 0, append)
        return ()

    repeat(is_taken.width, put)


def _collected(collector: Collector, tile: Tile) -> Collector:
    def put_all() -> None:
        for ok, item in zip(tile.valid, items_of(tile), strict=True):
            when(
                any_lane(ok & (item.key <= collector.last.key)), partial(_put, collector, item, ok)
            )

    when(
        any_lane(pairwise(list(map(top_key, tile.values)), minimum) <= collector.last.key), put_all
    )
    return collector


def collect_kernel(agent: Agent) -> Any:
    @packet_func
    def collector_of(task: Task) -> Collector:
        target, slots, arguments = (
            target_of(agent, task, 0),
            join(agent.slots(task)),
            task.arguments,
        )
        is_open = task.is_busy & (lane_numbers(agent.width).astype(I64) >= task.fresh)
        items = arguments.items + ITEM_BYTES * slots * task.ranking.each
        last = Item(signed(target.prefix, agent.key_type), target.place)
        return Collector(
            last, is_open.astype(I32), arguments.item_counts + 8 * slots, items, task.ranking.each
        )

    walk = agent.walk(_collected)

    @dpex.device_func
    def collect(task: Task) -> None:
        walk(collector_of(task), task)

    return agent.kernel(collect)


def merge_kernel(agent: Agent) -> Any:
    """Make the kernel that merges pairs of sorted runs.

    A task's `across` is its first item, whose place on the merge path is found by bisection.
    """

    def merge(arguments: Arguments, at: Position, ranking: Ranking, _: Packet) -> None:
        count, run, base = ranking.each, ranking.run, ITEM_BYTES * at.state * ranking.each
        wanted = where(order_switches.writes_results != 0, ranking.count, count)
        start = at.across & -(2 * run)
        middle, stop = minimum(start + run, count), minimum(start + 2 * run, count)

        def check_collected() -> None:
            expected = record_at(Target, arguments.targets, at.state).size
            raise_flag(
                arguments.changed, load(arguments.item_counts + 8 * at.state, I64) != expected
            )

        def item(place: Packet) -> Item:
            address = arguments.items + base + ITEM_BYTES * minimum(place, count - 1)
            return Item(load(address, I64), load(address + 8, I64))

        def deliver(place: Packet, merged_item: Item) -> None:
            narrowed = merged_item._replace(key=merged_item.key.astype(agent.key_type))
            for number, result in enumerate(narrowed.value_and_index(agent.element)):
                address = arguments.results[number]
                write_result(result_size(number), address, at.out * wanted + place, result)

        def pass_on(place: Packet, merged_item: Item) -> None:
            for word, field in enumerate(merged_item):
                store(arguments.merged + base + ITEM_BYTES * place + 8 * word, field)

        def step(place: Packet, left: Packet) -> Packet:
            right = middle + place - left
            a, b = item(left), item(right)
            takes_right = (right < stop) & ((left >= middle) | b.precedes(a))
            merged_item = where(takes_right, b, a)
            when(
                order_switches.writes_results != 0,
                partial(deliver, place, merged_item),
                partial(pass_on, place, merged_item),
            )
            return left + (~takes_right).astype(I64)

        when((run == 1) & (at.across == 0), check_collected)
        left = first_true(
            lambda n: item(middle + at.across - n - 1).precedes(item(n)),
            maximum(start, at.across - (stop - middle)),
            minimum(middle, at.across),
        )
        over(at.across, minimum(minimum(at.across + ranking.block, stop), wanted), 1, step, left)

    return lone_task_kernel(merge)
