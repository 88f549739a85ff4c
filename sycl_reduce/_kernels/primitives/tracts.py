"""What both devices share for moving quantiles and ranks: a tract's values, and its results."""

import math
from collections.abc import Callable
from typing import Any

from ..abi.loads import ORDER_MARGIN, ROW_BITS, Boundary
from ..abi.order import Share, Ties
from ..abi.tasks import Arguments, Layout, Position
from ..abi.tracts import Tracts
from ..dpex.memory import prefetch
from ..numerics import from_bits
from ..packets.flow import when
from ..packets.packet import F32, I32, I64, Packet, constant, load, maximum, minimum, where
from ..reducers.base import result_size
from ..switches import load_switches, tract_switches
from ..traversals.geometry import moved, read_details, record_at, within_axis
from ..traversals.spans import listed_window
from ..traversals.states import write_if_wanted
from ..traversals.tiles import single_tile
from .agents import Agent, Visitor
from .keys import Fixed, between, is_nan, key_of, quantile_place, tying_key, value_of

AHEAD = ORDER_MARGIN // 2


def gives_ranks() -> Packet:
    return tract_switches.gives_ranks != 0


class Tract:
    """A *place* is a result's number along the axis. A *position* counts from the tract's start.

    Windows move on in order, so the first one's start and the last one's stop bound the others.
    """

    def __init__(
        self, agent: Agent, arguments: Arguments, layout: Layout, origin: Position
    ) -> None:
        self.agent, self.arguments, self.layout, self.origin = agent, arguments, layout, origin
        self.table, self.shares = read_details(Tracts, arguments, layout)
        self.first, self.last = map(self._cut_at, (origin.along, origin.along + layout.block))

        def extent() -> tuple[Packet, Packet]:
            return (start := self._ends(self.first)[0]), self._ends(self.last - 1)[1] - start

        self.start, self.size = when(self.first < self.last, extent, (constant(0, I64),) * 2)

    def _cut_at(self, place: Packet) -> Packet:
        """A group that is ranked whole belongs to the block in which it starts."""
        outputs = self.table.running.outputs

        def past_its_group() -> Packet:
            start, stop = self._ends(place)
            return where((start < place) & (place < stop), stop, place)

        may_divide = (tract_switches.are_groups != 0) & (place < outputs)
        return when(may_divide, past_its_group, minimum(place, outputs))

    def _ends(self, place: Packet) -> tuple[Packet, Packet]:
        running, length = self.table.running, self.layout.run_length
        ends = place + running.lead + 1 - running.window, place + running.lead + 1
        inside = tuple(maximum(minimum(end, length), 0) for end in ends)
        ends = where(tract_switches.boundary == Boundary.NONE, inside, ends)
        listed = tract_switches.listed != 0
        return when(listed, lambda: tuple(listed_window(self.arguments.windows, place)[0]), ends)

    def window(self, place: Packet) -> tuple[Packet, Packet]:
        """The positions between which its values lie."""
        start, stop = self._ends(place)
        return start - self.start, stop - self.start

    def own_position(self, place: Packet) -> Packet:
        """A piece has places before those of its results, which the ranking's `first` counts."""
        return place + self.table.ranking.first - self.start

    def _row(self, place: Packet) -> Packet:
        def listed() -> Packet:
            return load(self.arguments.loads.order + 8 * place, I64) & ((1 << ROW_BITS) - 1)

        return when(load_switches.indexed != 0, listed, place)

    def _prefetch(self, place: Packet, first: Packet, stride: Packet) -> None:
        """A group's rows lie far apart. The list of rows has a margin, which holds any words."""
        when(
            load_switches.indexed != 0, lambda: prefetch(first + stride * self._row(place + AHEAD))
        )

    def prefetch_value(self, position: Packet) -> None:
        self._prefetch(self.start + position, self.origin.x, self.layout.run.x)

    def prefetch_result(self, place: Packet) -> None:
        size = result_size(0).astype(I64)
        self._prefetch(
            place, self.arguments.results[0] + size * self.origin.out, size * self.layout.run.out
        )

    def entry(self, position: Packet) -> tuple[Packet, Packet, Packet]:
        """Return a value's key, whether it counts, and whether it is a NaN."""
        row = self._row(self.start + position)
        row = within_axis(tract_switches.boundary, row, self.layout.run_length)
        at, reader = moved(self.origin, self.layout.run, row), Visitor(self.agent, lambda s, _: s)
        tile = single_tile(reader, self.arguments, self.layout, at)
        (value,), (counts,) = tile.values, tile.valid
        key = where(gives_ranks(), tying_key(value), key_of(value))
        return key.astype(I64), counts, is_nan(value)

    def _write(self, place: Packet, number: Any, size: Packet, value: Packet) -> None:
        running = self.table.running
        floating = running.single_fill if value.dtype == F32 else running.double_fill
        fill = from_bits(floating if value.dtype.kind == "f" else running.integer_fill, value.dtype)
        slot = self.origin.out + self._row(place) * self.layout.run.out
        result = where(size >= running.min_count, value, fill)
        write_if_wanted(self.arguments, 0, slot * self.table.ranking.each + number, result)

    def quantile_place(self, number: Packet, size: Packet) -> Fixed:
        return quantile_place(size, self.table.ranking, record_at(Share, self.shares, number))

    def write_quantile(
        self, place: Packet, number: Packet, keys: Any, fraction: Packet, size: Packet, nans: Packet
    ) -> None:
        """`size` is the count of the window's numbers, to which that of its NaNs is added."""
        agent, total = self.agent, size + nans
        low, high = (value_of(key.astype(agent.key_type), agent.element) for key in keys)

        def as_float() -> None:
            value = between(low, high, fraction, agent.floating)
            self._write(place, number, total, where(nans > 0, math.nan, value))

        if agent.element.kind == "f":
            return as_float()
        interpolates = tract_switches.interpolates != 0
        return when(
            interpolates, as_float, lambda: self._write(place, number, total, low.astype(I64))
        )

    def write_rank(self, place: Packet, size: Packet, has_rank: Packet, rank: Packet) -> None:
        """`rank` is twice the result."""
        value = rank.astype(I32).astype(self.agent.floating) * 0.5
        self._write(place, 0, size, where(has_rank, value, math.nan))


def twice_the_rank(
    count_below: Callable[[Packet], Packet], index: Packet, tie: tuple[Packet, Packet]
) -> Packet:
    """For the value at `index` in sorted order, whose equals lie in the range `tie`.

    For dense ranks, `count_below` must count only the first of equal values.
    """
    ties, (start, stop) = tract_switches.ties, tie
    low = where(ties == Ties.ORDINAL, index, start)
    high = where(ties == Ties.ORDINAL, index + 1, stop)
    to_the_last = (ties == Ties.MAX) | (ties == Ties.DENSE)
    first = count_below(where(to_the_last, high, low)) + (~to_the_last).astype(I64)
    is_shared = (ties == Ties.AVERAGE) & (high - low > 1)
    return first + when(is_shared, lambda: count_below(high), first)
