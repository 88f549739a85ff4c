"""A few leading items of a long slice, in one read. It is for the CPU, with lanes along the slice.

The k leaders lie in the k tiles whose own leaders are best, so a task keeps just those tiles. Most
tiles are dismissed by one comparison with the worst leader that is kept. Keeping whole tiles, and
not single values, bounds the work for rising data, in which every tile is kept for a while.
"""

import operator
from typing import Any, NamedTuple

import numba_dpex as dpex
import numpy as np

from ..abi.axes import TILE_DEPTH
from ..abi.order import ITEM_BYTES
from ..dpex.bridge import packet_func
from ..dpex.memory import Local, store
from ..numerics import pairwise
from ..packets.flow import over, when
from ..packets.packet import I64, Packet, across, any_lane, constant, lane_numbers, where
from ..reducers.base import Tile
from ..reducers.extremes import limits
from ..switches import order_switches
from .agents import Agent, Task
from .keys import Item, items_of, leader, top_key


class ItemPlanes(NamedTuple):
    """An array of items in local memory, as the addresses of its keys and of its places."""

    keys: Packet
    places: Packet

    def load(self, number: Packet, dtype: np.dtype, width: int = 1) -> Item:
        return Item(
            *(Local.at(plane).load(number * dtype.itemsize, dtype, width) for plane in self)
        )

    def store(self, number: Packet, item: Item) -> None:
        for plane, field in zip(self, item, strict=True):
            Local.at(plane).store(number * field.dtype.itemsize, field)


class Sieve(NamedTuple):
    tiles: ItemPlanes  # the k tiles that are kept
    leaders: ItemPlanes  # the best item of each of those tiles
    k: Packet
    worst: Item  # the worst of the leaders
    worst_slot: Packet
    bound: Packet  # the value of the worst leader


def _empty(agent: Agent, task: Task) -> Sieve:
    k, size, nothing = task.ranking.count, agent.key_type.itemsize, Item.nothing(agent.key_type)
    # Each plane ends in a spare packet, so that its last items can be loaded as a whole one.
    tile_plane, leader_plane = (k * TILE_DEPTH + 1) * agent.width * size, (k + agent.width) * size
    tiles = ItemPlanes(task.local, task.local + tile_plane)
    leaders = ItemPlanes(tiles.places + tile_plane, tiles.places + tile_plane + leader_plane)
    over(constant(0, I64), k, agent.width, lambda slot: leaders.store(slot, agent.wide(nothing)))
    return Sieve(
        tiles, leaders, k, nothing, constant(0, I64), nothing.value_and_index(agent.element)[0]
    )


def _with_new_worst(agent: Agent, sieve: Sieve) -> Sieve:
    dtype = agent.key_type

    def worse(a: tuple[Item, Packet], b: tuple[Item, Packet]) -> tuple[Item, Packet]:
        return where(a[0].precedes(b[0]), b, a)

    def look(first: Packet, so_far: tuple[Item, Packet]) -> tuple[Item, Packet]:
        slots = lane_numbers(agent.width).astype(dtype) + first.astype(dtype)
        found = sieve.leaders.load(first, dtype, agent.width), slots
        return where(slots < sieve.k.astype(dtype), worse(so_far, found), so_far)

    start = agent.wide((Item.before_all(dtype), constant(0, dtype)))
    worst, slot = across(worse, over(constant(0, I64), sieve.k, agent.width, look, start))
    bound = worst.value_and_index(agent.element)[0]
    return sieve._replace(worst=worst, worst_slot=slot.astype(I64), bound=bound)


def _may_lead(sieve: Sieve, value: Packet) -> Packet:
    if value.dtype.kind != "f":
        return top_key(value) <= sieve.worst.key
    # Floats are compared as they are, which is quicker than making keys. A NaN passes.
    return where(order_switches.ranks_top == 2, ~(value < sieve.bound), ~(value > sieve.bound))


def _sifted(agent: Agent, sieve: Sieve, tile: Tile) -> Sieve:
    def examine() -> Sieve:
        items = [
            where(ok, Item(key, place.astype(key.dtype)), Item.nothing(agent.key_type))
            for ok, (key, place) in zip(tile.valid, items_of(tile), strict=True)
        ]
        best = across(leader, agent.wide(pairwise(items, leader)))

        def keep() -> Sieve:
            for depth, item in enumerate(items):
                number = (sieve.worst_slot * TILE_DEPTH + depth) * agent.width
                sieve.tiles.store(number, agent.wide(item))
            sieve.leaders.store(sieve.worst_slot, best)
            return _with_new_worst(agent, sieve)

        return when(best.precedes(sieve.worst), keep, sieve)

    passes = [ok & _may_lead(sieve, v) for ok, v in zip(tile.valid, tile.values, strict=True)]
    return when(any_lane(pairwise(passes, operator.or_)), examine, sieve)


def _gather_candidates(agent: Agent, sieve: Sieve) -> Packet:
    """Move the items that are no worse than the worst leader to the front, and count them."""
    dtype, width, tiles = agent.key_type, agent.width, sieve.tiles

    def is_candidate(item: Item) -> Packet:
        return ~sieve.worst.precedes(item) & ~item.is_nothing()

    def from_item(number: Packet, count: Packet) -> Packet:
        tiles.store(count, item := tiles.load(number, dtype))
        return count + is_candidate(item).astype(I64)

    def from_packet(first: Packet, count: Packet) -> Packet:
        has_any = any_lane(is_candidate(tiles.load(first, dtype, width)))
        return when(has_any, lambda: over(first, first + width, 1, from_item, count), count)

    def from_tile(slot: Packet, count: Packet) -> Packet:
        first, last = slot * TILE_DEPTH * width, (slot + 1) * TILE_DEPTH * width
        is_used = ~sieve.leaders.load(slot, dtype).is_nothing()
        return when(is_used, lambda: over(first, last, width, from_packet, count), count)

    count = over(constant(0, I64), sieve.k, 1, from_tile, constant(0, I64))
    tiles.store(count, agent.wide(Item.nothing(dtype)))
    return count


def _write_run(agent: Agent, task: Task, sieve: Sieve) -> None:
    """Write the task's leaders in order as one of its slice's runs, padded with empty items."""
    dtype, layout, run = agent.key_type, task.layout, task.ranking.run
    nothing, count = Item.nothing(dtype), _gather_candidates(agent, sieve)
    runs = (layout.steps + layout.steps_per_task - 1) // layout.steps_per_task
    own_run = task.origin.out * runs + task.origin.step // layout.steps_per_task

    def write_next(number: Packet, last: Item) -> Item:
        def look(first: Packet, best: Item) -> Item:
            item = sieve.tiles.load(first, dtype, agent.width)
            return leader(best, where(last.precedes(item), item, nothing))

        left = where(number < sieve.k, count, 0)
        best = across(leader, over(constant(0, I64), left, agent.width, look, agent.wide(nothing)))
        address = task.arguments.items + ITEM_BYTES * (own_run * run + number)
        for word, field in enumerate(best):
            store(address + 8 * word, where(best.is_nothing(), limits(I64)[1], field.astype(I64)))
        return best

    over(constant(0, I64), run, 1, write_next, Item.before_all(dtype))


def sift_kernel(agent: Agent) -> Any:
    empty = packet_func(lambda task: _empty(agent, task))
    write_run = packet_func(lambda task, sieve: _write_run(agent, task, sieve))
    walk = agent.walk(lambda sieve, tile: _sifted(agent, sieve, tile))

    @dpex.device_func
    def sift(task: Task) -> None:
        write_run(task, walk(empty(task), task))

    return agent.kernel(sift)
