"""Quantiles of long slices on the CPU, by narrowing a bracket. A packet goes along a slice.

One read finds the range of the keys. Others count them in equal bins, and keep the bin that has the
rank, until its keys are few or all alike. The last read gathers those for a bisection.

The first read also notes the range of each zone of the slice. The later ones pass over the zones
that cannot meet their bracket, which for sorted or smooth data are nearly all.
"""

import operator
from functools import partial
from typing import Any, NamedTuple

import numba_dpex as dpex

from ..abi.order import MOST_ZONES, ZONE_BYTES
from ..dpex.bridge import packet_func
from ..dpex.memory import Local
from ..packets.flow import when
from ..packets.packet import (
    I64,
    Packet,
    across,
    any_lane,
    constant,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Tile
from ..reducers.extremes import limits
from ..traversals.geometry import length_of_block, moved, raise_flag
from .agents import Agent, Task
from .census import BIN_BYTES, Bracket, Census, comparable
from .keys import is_nan, key_of
from .select import Cache, KeyRange, conclude, neighbours, place_of

FEW_KEYS, FEW_SHARE = 256, 16  # So many keys are gathered, or one in so many of a slice.
SHORTEST_ZONE = 1 << 12


class Gathering(NamedTuple):
    bracket: Bracket
    cursor: Packet
    end: Packet
    wants_next: Packet  # The quantile lies between the bracket's last value and the next.
    above: Packet  # the least comparable value after the bracket

    def plus(self, tile: Tile) -> "Gathering":
        """Data that has changed cannot take the cursor past the end."""
        bracket, cursor, end, wants_next, above = self

        def append(ok: Packet, value: Packet, cursor: Packet) -> Packet:
            keys = key_of(value)
            steps = where(ok & bracket.holds(keys), constant(keys.dtype.itemsize, keys.dtype), 0)
            for lane in range(keys.width):
                Local.at(cursor).store(constant(0, I64), keys.lane(lane))
                cursor += steps.lane(lane).astype(I64)
            return minimum(cursor, end)

        def nearest() -> Packet:
            least = above
            for ok, value in zip(tile.valid, tile.values, strict=True):
                is_after = ok & (key_of(value) > bracket.high)
                least = minimum(where(is_after, comparable(value), least), least)
            return least

        for ok, value in zip(tile.valid, tile.values, strict=True):
            is_near = ok & bracket.may_meet(comparable(value), comparable(value))
            cursor = when(any_lane(is_near), partial(append, ok, value, cursor), cursor)
        return self._replace(cursor=cursor, above=when(wants_next != 0, nearest, above))


def _bounded(state: KeyRange, tile: Tile) -> KeyRange:
    """Here the ends are comparable values."""
    size, nans, low, high = state
    lowest, highest = limits(low.dtype)
    for ok, value in zip(tile.valid, tile.values, strict=True):
        size, nans = size + ok.astype(size.dtype), nans + (ok & is_nan(value)).astype(size.dtype)
        ends = where(ok, (comparable(value),) * 2, (highest, lowest))
        low, high = minimum(ends[0], low), maximum(ends[1], high)
    return KeyRange(size, nans, low, high)


def _counts_at(task: Task, number: Any) -> Packet:
    """The first census serves all the quantiles, the latest comes next, and then gathered keys."""
    return task.local + MOST_ZONES * ZONE_BYTES + number * (task.ranking.bins + 1) * BIN_BYTES


def _zone_length(length: Packet) -> Packet:
    return (length // (MOST_ZONES * SHORTEST_ZONE) + 1) * SHORTEST_ZONE


@packet_func
def _zones_of(length: Packet) -> Packet:
    return (length + _zone_length(length) - 1) // _zone_length(length)


@packet_func
def _zone(task: Task, length: Packet, number: Packet) -> Task:
    first, layout = number * _zone_length(length), task.layout
    rows, origin = (
        minimum(_zone_length(length), length - first),
        moved(task.origin, layout.run, first),
    )
    return task._replace(
        layout=layout._replace(run_length=origin.along + rows, block=rows), origin=origin
    )


def _as_key(value: Packet) -> Packet:
    return key_of(value) if value.dtype.kind == "f" else value


def narrow_kernel(agent: Agent) -> Any:
    bound, gather = agent.walk(_bounded), agent.walk(Gathering.plus)
    count_all, count_some = agent.walk(Census.with_all), agent.walk(Census.with_some)
    element, key_type, key_bytes = agent.element, agent.key_type, agent.key_type.itemsize

    def no_range() -> KeyRange:
        zero, (lowest, highest) = constant(0, key_type), limits(element)
        return KeyRange(zero, zero, highest, lowest)

    nothing, in_lanes = packet_func(no_range), packet_func(lambda: agent.wide(no_range()))

    @packet_func
    def with_zone(task: Task, so_far: KeyRange, number: Packet, found: KeyRange) -> KeyRange:
        size, nans = (across(operator.add, counts) for counts in found[:2])
        low, high = across(minimum, found.low), across(maximum, found.high)
        for side, end in enumerate((low, high)):
            Local.at(task.local).store(number * ZONE_BYTES + 8 * side, end)
        ends = minimum(low, so_far.low), maximum(high, so_far.high)
        return KeyRange(so_far.size + size, so_far.nans + nans, *ends)

    def ends_of(task: Task, number: Packet) -> list[Packet]:
        return [
            Local.at(task.local).load(number * ZONE_BYTES + side, element, 1) for side in (0, 8)
        ]

    meets = packet_func(lambda task, bracket, number: bracket.may_meet(*ends_of(task, number)))

    @packet_func
    def bracket_of(whole: KeyRange) -> Bracket:
        size, nans, low, high = whole
        if element.kind == "f":
            # The two zeros are equal, but their keys are not.
            low, high = key_of(where(low == 0, -0.0, low)), key_of(where(high == 0, 0.0, high))
        high = where(nans == 0, maximum(low, high), low)
        return Bracket(low, high, size.astype(I64), constant(0, I64))

    @packet_func
    def no_census(task: Task, bracket: Bracket, number: Packet) -> Census:
        return Census.empty(agent, bracket, _counts_at(task, number), task.ranking.bins)

    narrowed = packet_func(lambda task, census, rank: census.narrowed(rank, task.arguments.changed))
    rank_of = packet_func(lambda task, whole, number: place_of(task, whole, number).whole)
    has_rank = packet_func(Bracket.has_rank)

    @packet_func
    def is_wide(task: Task, whole: KeyRange, bracket: Bracket) -> Packet:
        few = maximum(whole.size.astype(I64) // FEW_SHARE, FEW_KEYS)
        return (bracket.size > minimum(few, task.ranking.capacity)) & (bracket.low < bracket.high)

    @packet_func
    def no_keys(task: Task, whole: KeyRange, bracket: Bracket, number: Packet) -> Gathering:
        start, (rank, fraction) = _counts_at(task, 2), place_of(task, whole, number)
        wants_next = (fraction != 0) & (rank + 1 == bracket.below + bracket.size)
        # Keys that are all alike need no room. One more than is expected shows a change.
        end = start + where(bracket.low < bracket.high, bracket.size + 1, 0) * key_bytes
        return Gathering(
            bracket, start, end, wants_next.astype(I64), agent.wide(limits(element)[1])
        )

    @packet_func
    def needs_zone(task: Task, found: Gathering, number: Packet) -> Packet:
        (low, high), bracket = ends_of(task, number), found.bracket
        has_keys = (bracket.low < bracket.high) & bracket.may_meet(low, high)
        onwards = bracket._replace(low=bracket.high, high=_as_key(across(minimum, found.above)))
        return has_keys | ((found.wants_next != 0) & onwards.may_meet(low, high))

    @packet_func
    def answer(task: Task, whole: KeyRange, number: Packet, found: Gathering) -> None:
        (low, high, size, below), start = found.bracket, _counts_at(task, 2)
        rank, highest = place_of(task, whole, number).whole - below, agent.wide(limits(key_type)[1])

        def bisected() -> tuple:
            raise_flag(task.arguments.changed, found.cursor != start + size * key_bytes)
            cache = Cache(start, found.cursor, constant(agent.width * key_bytes, I64))
            cache.plus(highest).padded(highest)
            keys = agent.wide(KeyRange(size.astype(key_type), whole.nans, low, high))
            return neighbours(agent, task, cache, keys, agent.wide(rank.astype(key_type)))

        at_rank, following = when(low < high, bisected, agent.wide((low, low)))
        following = where(found.wants_next != 0, _as_key(across(minimum, found.above)), following)
        conclude(agent, task, agent.wide(whole), number, (at_rank, following))

    @dpex.device_func
    def select(task: Task) -> None:
        length, whole = length_of_block(task.layout, task.origin), nothing()
        zones = _zones_of(length)
        for zone in range(zones):
            whole = with_zone(task, whole, zone, bound(in_lanes(), _zone(task, length, zone)))
        everything = bracket_of(whole)
        first = no_census(task, everything, 0)
        if is_wide(task, whole, everything):
            first = count_all(first, task)
        latest = first
        for number in range(task.ranking.each):
            bracket, rank = everything, rank_of(task, whole, number)
            census = latest if has_rank(latest.bracket, rank) else first
            while is_wide(task, whole, bracket):
                bracket = narrowed(task, census, rank)
                if is_wide(task, whole, bracket):
                    census = no_census(task, bracket, 1)
                    for zone in range(zones):
                        if meets(task, bracket, zone):
                            census = count_some(census, _zone(task, length, zone))
                    latest = census
            found = no_keys(task, whole, bracket, number)
            for zone in range(zones):
                if needs_zone(task, found, zone):
                    found = gather(found, _zone(task, length, zone))
            answer(task, whole, number, found)

    return agent.kernel(select)
