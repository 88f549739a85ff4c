"""Selection networks: fixed sequences of minima and maxima that find a rank in small windows.

A network depends on the window's shape, so it is written into a hook as the kernel is loaded. Each
row of keys is sorted once, and windows in neighbouring rows share the merges of the rows that they
have in common, as in Adams's separable median filters.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from .abi.boxes import MAX_NETWORK_ROWS, Network, Selected
from .abi.loads import Hook
from .numerics import pairwise
from .packets.packet import Packet, constant, flatten, load, maximum, minimum, where

Wire = Callable[[], Packet]  # It writes its instructions when it is first read, or never.


def _gate(combine: Callable[[Packet, Packet], Packet], a: Wire, b: Wire) -> Wire:
    return cache(lambda: combine(a(), b()))


def _exchanged(a: Wire, b: Wire) -> list[Wire]:
    return [_gate(minimum, a, b), _gate(maximum, a, b)]


def _merged(a: list[Wire], b: list[Wire]) -> list[Wire]:
    """Batcher's odd-even merge, of any two lengths."""
    if not (a and b):
        return a or b
    if len(a) == len(b) == 1:
        return _exchanged(*a, *b)
    (first, *evens), odds = _merged(a[::2], b[::2]), _merged(a[1::2], b[1::2])
    middle = [wire for pair in zip(odds, evens, strict=False) for wire in _exchanged(*pair)]
    return [first, *middle, *odds[len(evens) :], *evens[len(odds) :]]


class Candidates(NamedTuple):
    """Those keys of a part of a window that may still have a wanted rank, in order."""

    keys: list[Wire]
    seen: int  # the keys of that part
    below: int  # those of them that were dropped as too low
    least: Wire
    size: Wire


class Selector:
    def __init__(self, network: Network, hook: Hook, address: Packet) -> None:
        self.network, self.hook, self.address = network, hook, address
        self.area = len(network.taps) * network.rows
        self.lowest, self.highest = min(flatten(network.ranks)), max(flatten(network.ranks))
        self.rows = [self._row(n) for n in range(network.rows + network.windows - 1)]

    def _load(self, offset: int) -> Wire:
        return cache(lambda: load(self.address + offset, self.hook.returned, self.hook.width))

    def _row(self, number: int) -> Candidates:
        def single(tap: int) -> Candidates:
            key = self._load(offset := number * self.network.row_bytes + tap)
            return Candidates([key], 1, 0, key, self._load(offset + self.network.counts_at))

        return pairwise(list(map(single, self.network.taps)), self._joined)

    def _joined(self, a: Candidates, b: Candidates) -> Candidates:
        seen, below = a.seen + b.seen, a.below + b.below
        # Each key that is yet to be seen can raise a rank by one.
        first = max(0, self.lowest - below - (self.area - seen))
        keys = _merged(a.keys, b.keys)[first : self.highest - below + 1]
        totals = _gate(minimum, a.least, b.least), _gate(operator.add, a.size, b.size)
        return Candidates(keys, seen, below + first, *totals)

    def windows(self, numbers: range, taken: range, shared: list[Candidates]) -> list[Candidates]:
        """Complete those windows, given the rows that they have taken and the merge of these."""
        common = range(numbers[-1], numbers[0] + self.network.rows)
        if added := [self.rows[number] for number in common if number not in taken]:
            shared = [pairwise([*shared, pairwise(added, self._joined)], self._joined)]
        if not (middle := len(numbers) // 2):
            return shared
        halves = numbers[:middle], numbers[middle:]
        return [window for half in halves for window in self.windows(half, common, shared)]

    def _ranked(self, window: Candidates, ranks: Sequence[int]) -> Packet:
        """A missing value has the highest key, so the rank depends only on how many are present."""
        key = window.keys[ranks[-1] - window.below]()
        for missing in range(1, len(ranks)):
            if (rank := ranks[-1 - missing]) != ranks[-missing]:
                fewer = window.size() <= self.area - missing
                key = where(fewer, window.keys[rank - window.below](), key)
        return key

    def selected(self, window: Candidates) -> Selected:
        low, high = map(partial(self._ranked, window), zip(*self.network.ranks, strict=True))
        full = constant(self.area, low.dtype).broadcast(low.width)
        return Selected(
            low, high, window.least(), window.size() if self.network.counts_at else full
        )


def evaluate(hook: Hook, network: Network, words: Sequence[Packet]) -> list[Packet]:
    """The hook's one argument is the address of the first window's first key."""
    selector = Selector(network, hook, *words)
    found = list(map(selector.selected, selector.windows(range(network.windows), range(0), [])))
    return flatten(found + found[:1] * (MAX_NETWORK_ROWS - len(found)))
