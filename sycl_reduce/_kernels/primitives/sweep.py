"""The CPU's moving quantiles and ranks. A core sorts a tract, and sweeps its windows over it.

The window is a set of indices into the sorted values: a bit for each, and a tree of counts above
the words of bits. A value enters or leaves in a step for each level, and a quantile usually lies
in the same word as the last one did.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba_dpex as dpex

from ..abi.order import Ties
from ..abi.tasks import Arguments, Layout, Position
from ..abi.tracts import FAN_BITS
from ..dpex.bridge import packet_func
from ..dpex.llvm_writer import bit_count
from ..dpex.memory import Local
from ..packets.flow import iterate, over, when
from ..packets.packet import (
    I32,
    I64,
    U64,
    Packet,
    across,
    constant,
    lane_numbers,
    load,
    maximum,
    minimum,
    where,
)
from ..reducers.extremes import limits
from ..switches import tract_switches
from ..traversals.geometry import group_of, locate_task, read_layout, tasks_of
from .agents import Agent
from .arrays import Array
from .key_sort import KeySort, position_in
from .keys import Fixed
from .tracts import Tract, gives_ranks, twice_the_rank

FAN, MAX_LEVELS = 1 << FAN_BITS, 7


def _zero() -> Packet:
    return constant(0, I64)


def _nth_bit(word: Packet, number: Packet) -> Packet:
    """Find it by halving, with no branch."""
    bit = _zero()
    for width in (32, 16, 8, 4, 2, 1):
        lower = bit_count((word.view(U64) >> bit.view(U64)) & ((1 << width) - 1)).view(I64)
        bit, number = where(number >= lower, (bit + width, number - lower), (bit, number))
    return bit


class Bookmark(NamedTuple):
    word: Packet
    below: Packet  # the members in earlier words


class IndexSet:
    """Level 0 of the tree has a count for each word. The top level has at most FAN counts."""

    def __init__(self, address: Packet, words: Packet) -> None:
        self.bits, self.levels = Array(address), []
        address += 8 * words
        for level in range(MAX_LEVELS):
            self.levels.append(Array(address, I32))
            address += 4 * FAN * ((words >> (FAN_BITS * (level + 1))) + 1)
        self.end = address

    def _each_level(self, step: Callable[[int, Any], Any], carried: Any, order: int = 1) -> Any:
        for level in range(MAX_LEVELS)[::order]:
            carried = when(tract_switches.levels > level, partial(step, level, carried), carried)
        return carried

    def clear(self) -> None:
        over(_zero(), (self.end - self.bits.address) >> 3, 1, lambda n: self.bits.store(n, _zero()))

    def change(self, index: Packet, amount: int) -> None:
        self.bits[index >> 6] ^= 1 << (index & 63)

        def count(level: int, _: None) -> None:
            self.levels[level][index >> (6 + FAN_BITS * level)] += amount

        self._each_level(count, None)

    def count_below(self, index: Packet) -> Packet:
        def add(level: int, totals: Packet) -> Packet:
            node = index >> (6 + FAN_BITS * level)
            counts = load(self.levels[level].at(node & -FAN), I32, FAN)
            return totals + where(lane_numbers(FAN) < (node & (FAN - 1)).astype(I32), counts, 0)

        earlier = across(operator.add, self._each_level(add, constant(0, I32).broadcast(FAN)))
        return earlier.astype(I64) + bit_count(self.bits[index >> 6] & ((1 << (index & 63)) - 1))

    def _descended(self, rank: Packet) -> Bookmark:
        def descend(level: int, parent: Bookmark) -> Bookmark:
            counts = self.levels[level]

            def passed(at: Bookmark) -> Bookmark:
                return Bookmark(at.word + 1, at.below + counts[at.word])

            def is_before(at: Bookmark) -> Packet:
                return at.below + counts[at.word] <= rank

            first = Bookmark(parent.word * FAN, parent.below)
            return when(is_before(first), lambda: iterate(passed, first, is_before), first)

        return self._each_level(descend, Bookmark(_zero(), _zero()), -1)

    def word_with(self, rank: Packet, near: Bookmark) -> Bookmark:
        """The set must have more than `rank` members."""

        def misses(at: Bookmark) -> Packet:
            return (rank - at.below).view(U64) >= bit_count(self.bits[at.word]).view(U64)

        def search() -> Bookmark:
            is_earlier = rank < near.below
            count = bit_count(self.bits[near.word - is_earlier.astype(I64)])
            steps = (
                Bookmark(near.word - 1, near.below - count),
                Bookmark(near.word + 1, near.below + count),
            )
            next_door = where(is_earlier, *steps)
            return when(misses(next_door), partial(self._descended, rank), next_door)

        return when(misses(near), search, near)

    def member(self, rank: Packet, at: Bookmark) -> Packet:
        return 64 * at.word + _nth_bit(self.bits[at.word], rank - at.below)

    def following(self, index: Packet, rank: Packet, at: Bookmark) -> Packet:
        """The member after the one that has this index and rank."""
        later = self.bits[at.word] & (-2 << (index & 63))
        return when(
            later != 0,
            lambda: 64 * at.word + bit_count((later - 1) & ~later),
            lambda: self.member(rank + 1, self.word_with(rank + 1, at)),
        )


class Slide(NamedTuple):
    """A window, as it is between two places."""

    start: Packet
    stop: Packet
    size: Packet
    nans: Packet
    bookmark: Bookmark


class Sweep:
    """A value that does not count has the index `left_out`, and a NaN the one after it."""

    def __init__(self, tract: Tract, memory: Packet, scratch: Local) -> None:
        self.tract, self.scratch, capacity = tract, scratch, tract.table.capacity
        self.keys, self.words, self.spare = (Array(memory + 8 * capacity * n) for n in range(3))
        self.indices = Array(self.spare.at(capacity), I32)
        self.left_out = (tract.size + 63) & -64
        self.members = IndexSet(self.indices.at(capacity), (self.left_out >> 6) + 1)

    def _sort(self) -> KeySort:
        def listed(position: Packet, so_far: tuple) -> tuple:
            (size, lowest, highest), (key, counts, is_nan) = so_far, self.tract.entry(position)
            self.tract.prefetch_value(position)
            self.keys[position], self.words[size] = key, position
            self.indices[position] = self.left_out + (counts & is_nan).astype(I64)
            widened = size + 1, minimum(lowest, key), maximum(highest, key)
            return where(counts & ~is_nan, widened, so_far)

        size, *ends = over(_zero(), self.tract.size, 1, listed, (_zero(), *limits(I64)[::-1]))
        arrays = self.keys, self.words, self.spare
        (order := KeySort(*arrays, self.scratch, size, self.tract.table.digit_bits)).sort(*ends)
        return order

    def _slide(self, place: Packet, window: Slide) -> Slide:
        def change(amount: int, position: Packet, now: Slide) -> Slide:
            self.members.change(index := self.indices[position], amount)
            size, nans, below = (
                count + amount * counts.astype(I64)
                for count, counts in (
                    (now.size, index < self.left_out),
                    (now.nans, index > self.left_out),
                    (now.bookmark.below, index >> 6 < now.bookmark.word),
                )
            )
            return now._replace(size=size, nans=nans, bookmark=Bookmark(now.bookmark.word, below))

        start, stop = self.tract.window(place)
        window = over(window.stop, stop, 1, partial(change, 1), window)
        window = over(window.start, start, 1, partial(change, -1), window)
        return window._replace(start=start, stop=stop)

    def _empty(self) -> Slide:
        self.members.clear()
        zero = _zero()
        return Slide(zero, zero, zero, zero, Bookmark(zero, zero))

    def _quantiles(self, number: Packet) -> None:
        tract, members = self.tract, self.members

        def step(place: Packet, so_far: tuple[Slide, Fixed]) -> tuple[Slide, Fixed]:
            before, wanted = so_far
            window = self._slide(place, before)
            find_place = partial(tract.quantile_place, number, window.size)
            rank, fraction = wanted = when(window.size != before.size, find_place, wanted)

            def found() -> tuple:
                low = members.member(rank, bookmark := members.word_with(rank, window.bookmark))
                high = when(fraction != 0, partial(members.following, low, rank, bookmark), low)
                return bookmark, self.spare[low], self.spare[high]

            bookmark, *keys = when(window.size > 0, found, (window.bookmark, _zero(), _zero()))
            tract.write_quantile(place, number, keys, fraction, window.size, window.nans)
            return window._replace(bookmark=bookmark), wanted

        over(tract.first, tract.last, 1, step, (self._empty(), Fixed(_zero(), constant(0, U64))))

    def _note_ties(self, size: Packet) -> tuple[Array, Array]:
        """Return where the equals of each sorted value start and stop. They replace the keys."""
        starts = Array(self.keys.address, I32)
        stops = Array(starts.at(self.tract.table.capacity), I32)

        def forwards(index: Packet, start: Packet) -> Packet:
            is_new = self.spare[index] != self.spare[maximum(index - 1, 0)]
            starts[index] = start = where(is_new, index, start)
            return start

        def backwards(later: Packet, stop: Packet) -> Packet:
            stops[index := size - 1 - later] = stop
            return where(starts[index] == index, index, stop)

        over(_zero(), size, 1, forwards, _zero())
        over(_zero(), size, 1, backwards, size)
        return starts, stops

    def _ranks(self, size: Packet) -> None:
        tract, (starts, stops) = self.tract, self._note_ties(size)

        def step(place: Packet, before: Slide) -> Slide:
            window = self._slide(place, before)
            own = partial(self.indices.__getitem__, tract.own_position(place))
            index = when(window.start < window.stop, own, self.left_out)

            def rank() -> Packet:
                return twice_the_rank(
                    self.members.count_below, index, (starts[index], stops[index])
                )

            has_rank = index < self.left_out
            tract.write_rank(place, window.size, has_rank, when(has_rank, rank, _zero()))
            return window

        over(tract.first, tract.last, 1, step, self._empty())

    def _ranks_in_groups(self, order: KeySort) -> None:
        """A whole group needs no set: its values get their ranks as they come in sorted order.

        A group's count and its latest value are kept at its first position. A sorted value has
        its group and twice its rank in the spare words.
        """
        tract, ties, size = self.tract, tract_switches.ties, order.size
        seen, latest = self.indices, Array(self.indices.at(tract.table.capacity), I32)
        groups = Array(self.spare.address, I32)
        ranks = Array(groups.at(tract.table.capacity), I32)

        def visit(index: Packet, step: int, rank_of: Callable[[Packet, Packet], Packet]) -> None:
            count = seen[group := groups[index]]
            other = where(count > 0, latest[group], index)
            is_tied = (ties != Ties.ORDINAL) & (other != index) & order.are_equal(other, index)
            ranks[index] = where(is_tied, ranks[other], rank_of(count, ranks[other]))
            seen[group], latest[group] = count + step, index

        def forwards(index: Packet) -> None:
            def lowest(before: Packet, others: Packet) -> Packet:
                return where((ties == Ties.DENSE) & (before > 0), others + 2, 2 * before + 2)

            groups[index], _ = tract.window(tract.start + position_in(self.words[index]))
            visit(index, 1, lowest)

        def backwards(later: Packet) -> None:
            lowest = ranks[index := size - 1 - later] >> 1
            visit(index, -1, lambda count, _: count + where(ties == Ties.MAX, count, lowest))

        def write(place: Packet) -> None:
            start, stop = tract.window(place)
            twice = when(start < stop, lambda: seen[tract.own_position(place)], _zero())
            tract.prefetch_result(place)
            tract.write_rank(place, constant(1, I64), twice > 0, twice)

        def clear() -> None:
            over(_zero(), tract.size, 1, lambda position: seen.store(position, _zero()))

        clear()
        over(_zero(), size, 1, forwards)
        when(
            (ties == Ties.AVERAGE) | (ties == Ties.MAX), partial(over, _zero(), size, 1, backwards)
        )
        clear()
        over(_zero(), size, 1, lambda n: seen.store(position_in(self.words[n]), ranks[n]))
        over(tract.first, tract.last, 1, write)

    def _windows(self, order: KeySort) -> None:
        def indexed(index: Packet) -> None:
            self.indices[position := position_in(self.words[index])] = index
            self.spare[index] = self.keys[position]

        over(_zero(), order.size, 1, indexed)
        quantiles = partial(over, _zero(), self.tract.table.ranking.each, 1, self._quantiles)
        when(gives_ranks(), partial(self._ranks, order.size), quantiles)

    def run(self) -> None:
        order, are_groups = self._sort(), tract_switches.are_groups != 0
        when(are_groups, partial(self._ranks_in_groups, order), partial(self._windows, order))


def sweep_kernel(agent: Agent) -> Any:
    @packet_func
    def take(
        arguments: Arguments, layout: Layout, origin: Position, group: Packet, scratch: Local
    ) -> None:
        tract = Tract(agent, arguments, layout, origin)
        # Each submission uses the same memory again.
        memory = arguments.memory + (group - arguments.first_group) * tract.table.pitch
        Sweep(tract, memory, scratch).run()

    @dpex.kernel
    def sweep(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout, group = read_layout(arguments.table), group_of(item, arguments)
        first, last = tasks_of(layout, group)
        for task in range(first, last):
            take(arguments, layout, locate_task(arguments, layout, task), group, scratch)

    return sweep
