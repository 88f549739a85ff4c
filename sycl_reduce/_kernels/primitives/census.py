"""Counting a range of keys in equal bins, to find a narrower range that has a given rank."""

import operator
from functools import partial
from typing import NamedTuple

from ..abi.order import BIN_COPIES
from ..abi.tasks import Flag
from ..dpex.memory import U32, Local
from ..packets.flow import iterate, over, when
from ..packets.packet import (
    I32,
    I64,
    Packet,
    across,
    any_lane,
    constant,
    lane_numbers,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Tile
from ..traversals.geometry import raise_flag
from .agents import Agent
from .keys import key_of, unsigned, value_of

BIN_BYTES = 4 * BIN_COPIES
FEWEST_BINS, KEYS_PER_BIN = 256, 32


def comparable(value: Packet) -> Packet:
    """Floats are compared as they are, which is quicker than making keys."""
    return value if value.dtype.kind == "f" else key_of(value)


class Bracket(NamedTuple):
    """The keys from `low` to `high`."""

    low: Packet
    high: Packet
    size: Packet
    below: Packet  # the keys before it

    def distance(self, key: Packet) -> Packet:
        return (key - self.low).view(unsigned(key).dtype)

    def holds(self, key: Packet) -> Packet:
        return self.distance(key) <= self.distance(self.high)

    def has_rank(self, rank: Packet) -> Packet:
        return (rank >= self.below) & (rank < self.below + self.size)

    def may_meet(self, low: Packet, high: Packet) -> Packet:
        """Whether it may hold some of those comparable values. It takes both zeros for one."""
        own = (
            value_of(key, low.dtype) if low.dtype.kind == "f" else key
            for key in (self.low, self.high)
        )
        return (high >= next(own)) & (low <= next(own))


class Census(NamedTuple):
    """The counts of a bracket's keys. Their distances' bits also tell if they are all alike."""

    bracket: Bracket
    counts: Packet  # an address in local memory
    bins: Packet
    shift: Packet
    in_all: Packet
    in_any: Packet

    @staticmethod
    def empty(agent: Agent, bracket: Bracket, counts: Packet, most_bins: Packet) -> "Census":
        wanted = minimum(maximum(bracket.size // KEYS_PER_BIN, FEWEST_BINS), most_bins)
        bins = iterate(lambda bins: 2 * bins, constant(1, I64), lambda bins: bins < wanted)
        span = bracket.distance(bracket.high)
        zero = constant(0, span.dtype)
        shift = iterate(lambda n: n + 1, ~zero, lambda n: span >> n >= bins.astype(span.dtype))
        clear = partial(Local.at(counts).store, packet=constant(0, I32).broadcast(BIN_COPIES))
        over(constant(0, I64), (bins + 1) * BIN_BYTES, BIN_BYTES, clear)
        return Census(bracket, counts, bins, shift, *agent.wide((~zero, zero)))

    def _count(self, distance: Packet, counts: Packet) -> None:
        """The lanes that do not count go to a spare bin, as does data that has changed."""
        spare = self.bins.astype(distance.dtype)
        found = minimum(where(counts, distance >> self.shift, spare).astype(U32), spare.astype(U32))
        local, lanes = Local.at(self.counts), lane_numbers(found.width).view(U32)

        def add(offset: Packet, amount: int) -> None:
            local.store(offset.astype(I64), local.load(offset.astype(I64), I32, 1) + amount)

        def singly() -> None:
            offsets = found * BIN_BYTES + (lanes & (BIN_COPIES - 1)) * 4
            for lane in range(found.width):
                add(offsets.lane(lane), 1)

        together = partial(add, found.lane(0) * BIN_BYTES, found.width)
        when(any_lane(found != found.lane(0)), singly, together)

    def with_all(self, tile: Tile) -> "Census":
        """Count a tile, for the bracket of a whole slice."""
        for ok, value in zip(tile.valid, tile.values, strict=True):
            self._count(self.bracket.distance(key_of(value)), ok)
        zero = self.in_all ^ self.in_all
        return self._replace(in_all=zero, in_any=~zero)

    def with_some(self, tile: Tile) -> "Census":
        def count(ok: Packet, value: Packet, in_all: Packet, in_any: Packet) -> tuple:
            distance = self.bracket.distance(key := key_of(value))
            self._count(distance, is_inside := ok & self.bracket.holds(key))
            return where(is_inside, (in_all & distance, in_any | distance), (in_all, in_any))

        bits = self.in_all, self.in_any
        for ok, value in zip(tile.valid, tile.values, strict=True):
            is_near = ok & self.bracket.may_meet(comparable(value), comparable(value))
            bits = when(any_lane(is_near), partial(count, ok, value, *bits), bits)
        return self._replace(in_all=bits[0], in_any=bits[1])

    def narrowed(self, rank: Packet, changed: Flag) -> Bracket:
        """Return the bracket of the bin that has the rank."""
        bracket, counts, bins, shift, in_all, in_any = self

        def size_of(number: Packet) -> Packet:
            copies = Local.at(counts).load(number * BIN_BYTES, I32, BIN_COPIES)
            return across(operator.add, copies).astype(I64)

        def after(now: tuple) -> tuple:
            return now[0] + 1, now[1] + size_of(now[0] + 1)

        start = constant(-1, I64), bracket.below
        number, through = iterate(after, start, lambda now: (now[1] <= rank) & (now[0] < bins - 1))
        raise_flag(changed, through <= rank)
        first = number.astype(shift.dtype) << shift
        last = minimum(first + ((1 << shift) - 1), across(operator.or_, in_any))
        first = maximum(first, across(operator.and_, in_all))
        last = maximum(minimum(last, bracket.distance(bracket.high)), first)
        low, high = (bracket.low + end.view(bracket.low.dtype) for end in (first, last))
        return Bracket(low, high, size_of(number), through - size_of(number))
