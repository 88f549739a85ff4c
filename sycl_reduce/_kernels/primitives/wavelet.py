"""A GPU's moving quantiles and ranks, from a wavelet matrix of each tract's sorted indices.

Each level splits the indices by one bit, the highest first, and keeps their order otherwise. A
window then stays one range from level to level, so each work-item answers for its own window in
a step for each bit.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba_dpex as dpex
import numpy as np

from ..abi.order import ITEM_BYTES, Ties
from ..abi.tasks import Arguments, Layout, Position
from ..abi.tracts import WORD_BITS, Phase, Tracts
from ..dpex.bridge import packet_func
from ..dpex.control import choose
from ..dpex.llvm_writer import bit_count
from ..dpex.memory import store
from ..packets.flow import first_true, over, when
from ..packets.packet import I32, I64, Packet, constant, minimum, where
from ..reducers.base import NO_INDEX
from ..switches import tract_switches
from ..traversals.geometry import (
    group_of,
    locate_step,
    locate_task,
    read_details,
    read_layout,
    tasks_of,
)
from .agents import Agent
from .arrays import Array
from .keys import Item
from .sorted_slices import Sorted
from .tracts import Tract, gives_ranks, twice_the_rank
from .values import LEFT_OUT

U32 = np.dtype("u4")
NOT_A_NUMBER = LEFT_OUT >> 1  # This bit marks the place of a NaN that is not skipped.


def _is_tied(a: Item, b: Item) -> Packet:
    return (a.key == b.key) & ((a.place < NOT_A_NUMBER) == (b.place < NOT_A_NUMBER))


def _ones_before(word: Packet, count: Packet, position: Packet) -> Packet:
    lower = (1 << (position & (WORD_BITS - 1))) - 1
    return count + bit_count((word & lower).astype(I32)).astype(I64)


class Wavelet:
    """Every tract has the full capacity. Its padding is left out, and so is sorted last."""

    def __init__(self, tract: Tract, number: Packet) -> None:
        """`number` is that of the tract in its batch."""
        self.tract, self.table, self.number, arguments = tract, tract.table, number, tract.arguments
        self.capacity = capacity = tract.table.capacity
        self.words = (capacity >> (WORD_BITS.bit_length() - 1)) + 1
        self.items = Sorted(arguments.items + ITEM_BYTES * number * capacity, capacity)
        self.indices, self.unsplit, self.split = (
            Array(address + 4 * number * capacity, I32)
            for address in (arguments.indices, arguments.unsplit, arguments.split)
        )
        self.counts = Array(arguments.counts + 4 * number * self.words, I32)

    def _level(self, level: Packet) -> Array:
        """An entry has a word of bits in its low half, and the ones before it in its high half."""
        first = (level * self.table.batch + self.number) * self.words
        return Array(self.tract.arguments.levels + 8 * first)

    def list(self, position: Packet) -> None:
        nothing = Item(constant(NO_INDEX, I64), position | LEFT_OUT)

        def item() -> Item:
            key, counts, is_nan = self.tract.entry(position)
            nan = Item(nothing.key, position | NOT_A_NUMBER)
            return where(counts, where(is_nan, nan, Item(key, position)), nothing)

        for word, field in enumerate(when(position < self.tract.size, item, nothing)):
            store(self.items.address + ITEM_BYTES * position + 8 * word, field)

    def index(self, index: Packet) -> None:
        """For dense ranks, a value that repeats one of its group counts as beyond all others."""
        item, previous = self.items.at(index), self.items.at(index - 1)
        position = item.place & (NOT_A_NUMBER - 1)

        def repeats() -> Packet:
            start, _ = self.tract.window(self.tract.start + position)
            return _is_tied(item, previous) & (previous.place >= start)

        may_repeat = (tract_switches.ties == Ties.DENSE) & (item.place < NOT_A_NUMBER) & (index > 0)
        self.indices[position] = index
        self.unsplit[position] = where(when(may_repeat, repeats, may_repeat), self.capacity, index)

    def _bit(self, position: Packet) -> Packet:
        return (self.unsplit[position] >> self.table.level) & 1

    def count(self, word: Packet) -> None:
        first = WORD_BITS * word
        last = minimum(first + WORD_BITS, self.capacity)
        bits = over(first, last, 1, lambda n, b: b | self._bit(n) << (n - first), constant(0, I64))
        self._level(self.table.level)[word] = bits
        self.counts[word] = bit_count(bits)

    def move(self, position: Packet) -> None:
        """The counts have been scanned. There is a task for one position past the end."""
        word, level = position // WORD_BITS, self._level(self.table.level)
        bits = Array(level.address, U32)[2 * word]
        ones = _ones_before(bits, self.counts[word], position)
        zeros = self.capacity - Array(self.tract.arguments.totals, I32)[self.number]

        def keep_count() -> None:
            Array(level.address, I32)[2 * word + 1] = ones

        def split() -> None:
            target = where(self._bit(position) != 0, zeros + ones, position - ones)
            self.split[target] = self.unsplit[position]

        when(position & (WORD_BITS - 1) == 0, keep_count)
        when(position < self.capacity, split)

    def _descend(self, window: tuple, goes_high: Callable[..., Packet]) -> tuple[Packet, Packet]:
        """Return the index that the way down spells, and how many of the window's are below it.

        `goes_high(bit, count)` is told how many would be below, if it did.
        """

        def step(depth: Packet, so_far: tuple) -> tuple:
            (start, stop), index, below = so_far
            level = self._level(bit := self.table.level - 1 - depth)

            def ones_before(position: Packet) -> Packet:
                entry = level[position // WORD_BITS]
                return _ones_before(entry, entry >> WORD_BITS, position)

            first, last, zeros = *map(ones_before, (start, stop)), -ones_before(self.capacity)
            low = (start - first, stop - last), index, below
            passed, zeros = below + (stop - last) - (start - first), zeros + self.capacity
            high = (zeros + first, zeros + last), index | 1 << bit, passed
            return where(goes_high(bit, passed), high, low)

        zero = constant(0, I64)
        return over(zero, self.table.level, 1, step, (window, zero, zero))[1:]

    def count_below(self, window: tuple, index: Packet) -> Packet:
        return self._descend(window, lambda bit, _: (index >> bit) & 1 != 0)[1]

    def key_at(self, window: tuple, rank: Packet) -> Packet:
        return self.items.at(self._descend(window, lambda _, passed: passed <= rank)[0]).key

    def read(self, offset: Packet) -> None:
        tract, place, zero = self.tract, self.tract.first + offset, constant(0, I64)
        window = tract.window(place)

        def first_with(mark: int) -> Packet:
            return first_true(lambda n: self.items.at(n).place >= mark, zero, self.capacity)

        numbers, counted = first_with(NOT_A_NUMBER), first_with(LEFT_OUT)
        count_below = partial(self.count_below, window)
        size = when(numbers < tract.size, partial(count_below, numbers), window[1] - window[0])
        nans = when(numbers < counted, lambda: count_below(counted) - size, zero)

        def quantile(number: Packet) -> None:
            rank, fraction = tract.quantile_place(number, size)
            low = self.key_at(window, rank)
            high = when(fraction != 0, partial(self.key_at, window, rank + 1), low)
            tract.write_quantile(place, number, (low, high), fraction, size, nans)

        def rank() -> None:
            own = partial(self.indices.__getitem__, tract.own_position(place))
            index = when(window[0] < window[1], own, numbers)

            def twice() -> Packet:
                return twice_the_rank(count_below, index, self.items.tie_around(index, _is_tied))

            tract.write_rank(place, size, index < numbers, when(index < numbers, twice, zero))

        when(gives_ranks(), rank, partial(over, zero, self.table.ranking.each, 1, quantile))


def wavelet_kernel(agent: Agent) -> Any:
    """A task's `state` is its tract, and `across` a part of that. Tracts are the table's steps."""

    @packet_func
    def tract_of(arguments: Arguments, layout: Layout, task: Position) -> Packet:
        return read_details(Tracts, arguments, layout)[0].first + task.state

    @packet_func
    def take(arguments: Arguments, layout: Layout, task: Position, origin: Position) -> None:
        tract, part = Tract(agent, arguments, layout, origin), task.across
        wavelet = Wavelet(tract, task.state)
        phases = {
            Phase.LIST: partial(wavelet.list, part),
            Phase.INDEX: partial(wavelet.index, part),
            Phase.COUNT: partial(wavelet.count, part),
            Phase.SPLIT: partial(wavelet.move, part),
            Phase.READ: partial(when, tract.first + part < tract.last, partial(wavelet.read, part)),
        }
        choose(tract_switches.phase, phases)

    @dpex.kernel
    def wavelets(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first, last = tasks_of(layout, group_of(item, arguments))
        for number in range(first + item.get_local_id(0), last, item.get_local_range(0)):
            task = locate_task(arguments, layout, number)
            origin = locate_step(arguments, layout, task, tract_of(arguments, layout, task))
            take(arguments, layout, task, origin)

    return wavelets
