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

from ..abi import CACHE_UNROLL, MAX_WINDOW_AXES, Position, Share, WindowAxis
from ..dpex.bridge import packet_func
from ..dpex.control import switches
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
    leaves,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Tile
from ..reducers.extremes import limits
from ..traversals.geometry import moved, record_at, team_size, within_axis, words_at
from ..traversals.tiles import single_tile
from .crews import Crew, Task, Visitor
from .keys import between, is_nan, key_of, quantile_place, value_of


class Cache(NamedTuple):
    """A work-item's packets in local memory. They lie `pitch` apart, between its neighbours'."""

    start: Packet
    end: Packet
    pitch: Packet

    @staticmethod
    def empty(crew: Crew, task: Task) -> "Cache":
        size = crew.width * crew.key_type.itemsize
        start = task.local + task.item * size
        return Cache(start, start, task.items * size)

    def plus(self, entry: Any, is_kept: Any = True) -> "Cache":
        """Append an entry, which is a packet or a tuple of packets."""
        for number, packet in enumerate(parts := leaves(entry)):
            Local.at(self.end).store(self.pitch * number, packet)
        step = self.pitch * len(parts)
        return self._replace(end=self.end + (step if is_kept is True else where(is_kept, step, 0)))

    def padded(self, nothing: Any) -> None:
        cache = self
        for _ in range(CACHE_UNROLL - 1):
            cache = cache.plus(nothing)

    def folded(self, like: Any, step: Callable[[Any, list], Any], state: Any) -> Any:
        """Do `state = step(state, entries)` over the cache, a few entries at a time."""
        size = len(leaves(like)) * CACHE_UNROLL

        def turn(at: Packet, so_far: Any) -> Any:
            numbers = iter(range(size))

            def read(p: Packet) -> Packet:
                return Local.at(at).load(self.pitch * next(numbers), p.dtype, p.width)

            return step(so_far, [each(read, like) for _ in range(CACHE_UNROLL)])

        return over(self.start, self.end, self.pitch * size, turn, state)


class Survey(NamedTuple):
    size: Packet
    nans: Packet
    low: Packet
    high: Packet


def _widest(a: tuple, b: tuple) -> tuple:
    return minimum(a[0], b[0]), maximum(a[1], b[1])


def _cached(state: tuple[Cache, Survey], tile: Tile) -> tuple[Cache, Survey]:
    cache, (size, nans, low, high) = state
    lowest, highest = limits(low.dtype)
    for ok, value in zip(tile.valid, tile.values, strict=True):
        key = key_of(value)
        cache = cache.plus(where(ok, key, highest), any_lane(ok))
        size, nans = size + ok.astype(size.dtype), nans + (ok & is_nan(value)).astype(size.dtype)
        low, high = _widest((low, high), (where(ok, key, highest), where(ok, key, lowest)))
    return cache, Survey(size, nans, low, high)


def _neighbours(crew: Crew, task: Task, cache: Cache, survey: Survey, rank: Packet) -> tuple:
    """Return the keys at this rank and at the next."""
    lowest, highest = crew.wide(limits(dtype := rank.dtype))

    def halved(now: tuple) -> tuple:
        turn, low, high, up_to_high = now
        pivot = (low & high) + ((low ^ high) >> 1)

        def counted(count: Packet, keys: list[Packet]) -> Packet:
            for key in keys:
                count = where(key <= pivot, count + 1, count)
            return count

        count = crew.agreed(
            task, operator.add, cache.folded(low, counted, crew.wide(constant(0, dtype)))
        )
        return turn + 1, *where(count > rank, (low, pivot, count), (pivot + 1, high, up_to_high))

    def goes_on(now: tuple) -> Packet:
        turn, low, high, up_to_high = now
        is_open = any_lane((low < high) & (up_to_high != rank + 1))
        # All the teams of a work-group meet at its barriers.
        return where(switches().team > 1, turn < 8 * dtype.itemsize, is_open)

    start = constant(0, I32), survey.low, survey.high, survey.size
    *_, bound, up_to_bound = iterate(halved, start, goes_on)

    def nearest(ends: tuple, keys: list[Packet]) -> tuple:
        sides = [
            (where(key > bound, key, highest), where(key > bound, lowest, key)) for key in keys
        ]
        return pairwise([ends, *sides], _widest)

    above, below = crew.agreed(task, _widest, cache.folded(bound, nearest, (highest, lowest)))
    return below, where(up_to_bound > rank + 1, below, above)


def write_quantile(
    crew: Crew,
    write: Callable[[int, Packet], None],
    keys: Any,
    fraction: Packet,
    is_found: Packet,
    blank: Any = math.nan,
) -> None:
    low, high = (value_of(key, crew.element) for key in keys)
    nothing = math.nan if crew.element.kind == "f" else 0
    when(
        switches().interpolates != 0,
        lambda: write(0, where(is_found, between(low, high, fraction, crew.floating), blank)),
        lambda: write(0, where(is_found, low, nothing)),
    )
    write(1, is_found.astype(I32))


def _edge_walk(crew: Crew) -> Any:
    """Make a walk that takes a window's values singly, since some may lie beyond an edge."""
    reader = Visitor(crew, _cached)

    @packet_func
    def walk(state: Any, task: Task) -> Any:
        table, origin = task.entries + 8 * len(Share._fields) * task.ranking.each, task.origin
        size = 2 + len(origin)
        rows = (words_at(table + 8 * size * n, size) for n in range(MAX_WINDOW_AXES))
        axes = [WindowAxis(length, window, Position(*step)) for length, window, *step in rows]

        def take(number: Packet, so_far: Any) -> Any:
            at, is_inside = origin, constant(True, BOOL)
            for first, axis in zip((origin.output, origin.state, origin.span), axes, strict=True):
                rest = (number.astype(I32) // axis.window.astype(I32)).astype(I64)
                index = within_axis(first + number - rest * axis.window, axis.length)
                is_inside &= (index >= 0) & (index < axis.length)
                at, number = moved(at, axis.stride, index), rest
            tile = partial(single_tile, reader, task.arguments, task.layout, at)
            return when(is_inside, lambda: _cached(so_far, tile()), so_far)

        area = math.prod(axis.window for axis in axes)
        return over(task.member, area, team_size(), take, state)

    return walk


def select_edges_kernel(crew: Crew) -> Any:
    return _selecting(crew, _edge_walk(crew))


def select_kernel(crew: Crew) -> Any:
    return _selecting(crew, crew.walk(_cached))


def _selecting(crew: Crew, walk: Any) -> Any:
    @packet_func
    def nothing_yet(task: Task) -> tuple[Cache, Survey]:
        zero, (lowest, highest) = constant(0, crew.key_type), limits(crew.key_type)
        return Cache.empty(crew, task), crew.wide(Survey(zero, zero, highest, lowest))

    @packet_func
    def answer(task: Task, cache: Cache, share_survey: Survey) -> None:
        cache.padded(crew.wide(limits(crew.key_type)[1]))
        counts = crew.agreed(task, lambda a, b: each(operator.add, a, b), share_survey[:2])
        survey = Survey(*counts, *crew.agreed(task, _widest, share_survey[2:]))
        size = survey.size.astype(I64)
        is_enough = size >= task.ranking.min_count
        is_found = is_enough & (survey.nans == 0)
        blank = where(is_enough, math.nan, from_bits(task.ranking.fill, crew.floating))

        def quantile(number: Packet) -> None:
            rank, fraction = quantile_place(
                size, task.ranking, record_at(Share, task.entries, number)
            )
            keys = _neighbours(crew, task, cache, survey, rank.astype(crew.key_type))
            write_quantile(
                crew,
                lambda n, value: crew.write(task, n, number, value),
                keys,
                fraction,
                is_found,
                blank,
            )

        over(constant(0, I64), task.ranking.each, 1, quantile)

    @dpex.device_func
    def select(task: Task) -> None:
        cache, survey = walk(nothing_yet(task), task)
        answer(task, cache, survey)

    return crew.kernel(select)
