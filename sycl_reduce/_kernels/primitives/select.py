"""Quantiles of slices that fit in local memory, by bisection on their keys.

A pass only counts the keys up to a pivot, so it has no branch and moves nothing, and no order of
the data is slower than another.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba_dpex as dpex

from ..abi.order import BOUNDARY_BITS, CACHE_UNROLL, MAX_WINDOW_AXES, Share, WindowAxis
from ..abi.tasks import Position
from ..dpex.bridge import packet_func
from ..dpex.memory import Local
from ..numerics import from_bits, pairwise
from ..packets.flow import iterate, over, when
from ..packets.packet import (
    BOOL,
    I32,
    I64,
    Packet,
    any_lane,
    constant,
    each,
    flatten,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Tile
from ..reducers.extremes import limits
from ..switches import order_switches, task_switches
from ..traversals.geometry import moved, record_at, team_size, within_axis, words_at
from ..traversals.tiles import single_tile
from .agents import Agent, Task, Visitor
from .keys import Fixed, between, is_nan, key_of, quantile_place, value_of


class Cache(NamedTuple):
    """A work-item's packets in local memory. They lie `pitch` apart, between its neighbours'."""

    start: Packet
    end: Packet
    pitch: Packet

    @staticmethod
    def empty(agent: Agent, task: Task) -> "Cache":
        size = agent.width * agent.key_type.itemsize
        start = task.local + task.item * size
        return Cache(start, start, task.items * size)

    def plus(self, entry: Any, is_kept: Any = True) -> "Cache":
        """Append an entry, which is a packet or a tuple of packets."""
        for number, packet in enumerate(parts := flatten(entry)):
            Local.at(self.end).store(self.pitch * number, packet)
        step = self.pitch * len(parts)
        return self._replace(end=self.end + (step if is_kept is True else where(is_kept, step, 0)))

    def padded(self, nothing: Any) -> None:
        cache = self
        for _ in range(CACHE_UNROLL - 1):
            cache = cache.plus(nothing)

    def reduced(self, like: Any, step: Callable[[Any, list], Any], state: Any) -> Any:
        """Do `state = step(state, entries)` over the cache, a few entries at a time."""
        size = len(flatten(like)) * CACHE_UNROLL

        def turn(at: Packet, so_far: Any) -> Any:
            numbers = iter(range(size))

            def read(p: Packet) -> Packet:
                return Local.at(at).load(self.pitch * next(numbers), p.dtype, p.width)

            return step(so_far, [each(read, like) for _ in range(CACHE_UNROLL)])

        return over(self.start, self.end, self.pitch * size, turn, state)


class KeyRange(NamedTuple):
    """The ends of a slice's keys, and how many there are."""

    size: Packet
    nans: Packet
    low: Packet
    high: Packet


def _widest(a: tuple, b: tuple) -> tuple:
    return minimum(a[0], b[0]), maximum(a[1], b[1])


def _cached(state: tuple[Cache, KeyRange], tile: Tile) -> tuple[Cache, KeyRange]:
    cache, (size, nans, low, high) = state
    lowest, highest = limits(low.dtype)
    for ok, value in zip(tile.valid, tile.values, strict=True):
        key = key_of(value)
        cache = cache.plus(where(ok, key, highest), any_lane(ok))
        size, nans = size + ok.astype(size.dtype), nans + (ok & is_nan(value)).astype(size.dtype)
        low, high = _widest((low, high), (where(ok, key, highest), where(ok, key, lowest)))
    return cache, KeyRange(size, nans, low, high)


def neighbours(agent: Agent, task: Task, cache: Cache, key_range: KeyRange, rank: Packet) -> tuple:
    """Return the keys at this rank and at the next."""
    lowest, highest = agent.wide(limits(dtype := rank.dtype))

    def halved(now: tuple) -> tuple:
        turn, low, high, up_to_high = now
        pivot = (low & high) + ((low ^ high) >> 1)

        def counted(count: Packet, keys: list[Packet]) -> Packet:
            for key in keys:
                count = where(key <= pivot, count + 1, count)
            return count

        count = agent.agreed(
            task, operator.add, cache.reduced(low, counted, agent.wide(constant(0, dtype)))
        )
        return turn + 1, *where(count > rank, (low, pivot, count), (pivot + 1, high, up_to_high))

    def goes_on(now: tuple) -> Packet:
        turn, low, high, up_to_high = now
        is_open = any_lane((low < high) & (up_to_high != rank + 1))
        # All the teams of a work-group meet at its barriers.
        return where(task_switches.team > 1, turn < 8 * dtype.itemsize, is_open)

    start = constant(0, I32), key_range.low, key_range.high, key_range.size
    *_, bound, up_to_bound = iterate(halved, start, goes_on)

    def nearest(ends: tuple, keys: list[Packet]) -> tuple:
        sides = [
            (where(key > bound, key, highest), where(key > bound, lowest, key)) for key in keys
        ]
        return pairwise([ends, *sides], _widest)

    above, below = agent.agreed(task, _widest, cache.reduced(bound, nearest, (highest, lowest)))
    return below, where(up_to_bound > rank + 1, below, above)


def write_quantile(
    agent: Agent,
    write: Callable[[int, Packet], None],
    keys: Any,
    fraction: Packet,
    is_found: Packet,
    blank: Any = math.nan,
) -> None:
    low, high = (value_of(key, agent.element) for key in keys)
    nothing = math.nan if agent.element.kind == "f" else 0
    when(
        order_switches.interpolates != 0,
        lambda: write(0, where(is_found, between(low, high, fraction, agent.floating), blank)),
        lambda: write(0, where(is_found, low, nothing)),
    )
    write(1, is_found.astype(I32))


def place_of(task: Task, whole: KeyRange, number: Packet) -> Fixed:
    share = record_at(Share, task.entries, number)
    return quantile_place(whole.size.astype(I64), task.ranking, share)


def conclude(agent: Agent, task: Task, whole: KeyRange, number: Packet, keys: tuple) -> None:
    """Write the quantile with that number, which lies between those keys."""
    is_enough = whole.size.astype(I64) >= task.ranking.min_count
    blank = where(is_enough, math.nan, from_bits(task.ranking.fill, agent.floating))

    def write(place: int, value: Packet) -> None:
        if place == 0 and value.dtype.kind != "f":
            value = where(is_enough, value.astype(I64), task.ranking.fill)
        agent.write(task, place, number, value)

    fraction, is_found = place_of(task, whole, number).fraction, is_enough & (whole.nans == 0)
    write_quantile(agent, write, keys, fraction, is_found, blank)


def _edge_walk(agent: Agent) -> Any:
    """Make a walk that takes a window's values singly, since some may lie beyond an edge."""
    reader = Visitor(agent, _cached)

    @packet_func
    def walk(state: Any, task: Task) -> Any:
        table, origin = task.entries + 8 * len(Share._fields) * task.ranking.each, task.origin
        size = 2 + len(origin)
        rows = (words_at(table + 8 * size * n, size) for n in range(MAX_WINDOW_AXES))
        axes = [WindowAxis(length, window, Position(*step)) for length, window, *step in rows]

        def take(number: Packet, so_far: Any) -> Any:
            at, is_inside = origin, constant(True, BOOL)
            firsts, modes = (origin.output, origin.state, origin.span), order_switches.boundaries
            for first, axis in zip(firsts, axes, strict=True):
                rest = (number.astype(I32) // axis.window.astype(I32)).astype(I64)
                boundary, modes = modes & ((1 << BOUNDARY_BITS) - 1), modes >> BOUNDARY_BITS
                index = within_axis(boundary, first + number - rest * axis.window, axis.length)
                is_inside &= (index >= 0) & (index < axis.length)
                at, number = moved(at, axis.stride, index), rest
            tile = partial(single_tile, reader, task.arguments, task.layout, at)
            return when(is_inside, lambda: _cached(so_far, tile()), so_far)

        area = math.prod(axis.window for axis in axes)
        return over(task.member, area, team_size(), take, state)

    return walk


def select_edges_kernel(agent: Agent) -> Any:
    return _selecting(agent, _edge_walk(agent))


def select_kernel(agent: Agent) -> Any:
    return _selecting(agent, agent.walk(_cached))


def _selecting(agent: Agent, walk: Any) -> Any:
    @packet_func
    def nothing_yet(task: Task) -> tuple[Cache, KeyRange]:
        zero, (lowest, highest) = constant(0, agent.key_type), limits(agent.key_type)
        return Cache.empty(agent, task), agent.wide(KeyRange(zero, zero, highest, lowest))

    @packet_func
    def answer(task: Task, cache: Cache, own_range: KeyRange) -> None:
        cache.padded(agent.wide(limits(agent.key_type)[1]))
        counts = agent.agreed(task, lambda a, b: each(operator.add, a, b), own_range[:2])
        key_range = KeyRange(*counts, *agent.agreed(task, _widest, own_range[2:]))

        def quantile(number: Packet) -> None:
            rank = place_of(task, key_range, number).whole.astype(agent.key_type)
            conclude(
                agent, task, key_range, number, neighbours(agent, task, cache, key_range, rank)
            )

        over(constant(0, I64), task.ranking.each, 1, quantile)

    @dpex.device_func
    def select(task: Task) -> None:
        cache, key_range = walk(nothing_yet(task), task)
        answer(task, cache, key_range)

    return agent.kernel(select)
