"""A CPU core's sort of 64-bit keys, whose cost for each key does not grow with their number.

A word has some bits of a key above its position. Sorting by the top bits of the keys' range nearly
always leaves a few neighbours for an insertion sort. If it does not, all the bits are sorted by.
"""

from typing import Any, NamedTuple

import numpy as np

from ..abi.tracts import DIGITS
from ..dpex.memory import Local
from ..packets.flow import first_true, iterate, over, when
from ..packets.packet import I32, I64, U64, Packet, constant, maximum, minimum, where
from .arrays import Array

POSITION_BITS = 31
MOVES_PER_KEY = 4  # An insertion sort that needs more gives way to further digits.


def position_in(word: Packet) -> Packet:
    return word & ((1 << POSITION_BITS) - 1)


class KeySort(NamedTuple):
    keys: Array  # by position
    words: Array  # They start as the positions that are to be sorted, and end in order.
    spare: Array
    counts: Local
    size: Packet
    digit_bits: Packet

    def key_at(self, index: Packet) -> Packet:
        return self.keys[position_in(self.words[index])]

    def _share_digits(self, a: Packet, b: Packet) -> Packet:
        return (self.words[a] ^ self.words[b]) >> POSITION_BITS == 0

    def are_equal(self, a: Packet, b: Packet) -> Packet:
        """Whether two sorted keys are. Their words usually tell, and the keys lie far apart."""
        may_be = self._share_digits(a, b)
        return when(may_be, lambda: self.key_at(a) == self.key_at(b), may_be)

    def _each(self, body: Any, carried: Any = None) -> Any:
        return over(constant(0, I64), self.size, 1, body, carried)

    def _next(self, digit: int, word: Packet) -> Packet:
        """Count one more word with that digit, and return the count before it."""
        bins = 1 << self.digit_bits
        value = (word >> (POSITION_BITS + digit * self.digit_bits)) & (bins - 1)
        count = self.counts.load(offset := 4 * (digit * bins + value), I32, 1)
        self.counts.store(offset, count + 1)
        return count.view(np.dtype("u4")).astype(I64)

    def _by_bits_from(self, lowest: Packet, shift: Packet) -> None:
        """A stable sort by three digits of the keys' distances from the lowest."""
        zero, line = constant(0, I64), 4 << self.digit_bits
        over(zero, DIGITS * line, 64, lambda at: self.counts.store(at, zero.broadcast(8)))

        def counted(index: Packet) -> None:
            position = position_in(self.words[index])
            distance = ((self.keys[position] - lowest).view(U64) >> shift.view(U64)).view(I64)
            self.spare[index] = word = distance << POSITION_BITS | position
            for digit in range(DIGITS):
                self._next(digit, word)

        def scanned(at: Packet, totals: list[Packet]) -> list[Packet]:
            counts = [self.counts.load(at + digit * line, I32, 1) for digit in range(DIGITS)]
            for digit, total in enumerate(totals):
                self.counts.store(at + digit * line, total)
            return [total + count for total, count in zip(totals, counts, strict=True)]

        def scatter(digit: int, source: Array, target: Array) -> None:
            self._each(lambda n: target.store(self._next(digit, word := source[n]), word))

        self._each(counted)
        over(zero, line, 4, scanned, [constant(0, I32)] * DIGITS)
        for digit in range(DIGITS):
            scatter(digit, *(self.words, self.spare)[:: 1 if digit % 2 else -1])

    def _insert(self, index: Packet, moves_left: Packet) -> Packet:
        word, key = self.words[index], self.key_at(index)

        def follows(at: Packet) -> Packet:
            return (at > 0) & (self.key_at(maximum(at - 1, 0)) > key)

        def moved_up(at: Packet) -> Packet:
            self.words[at] = self.words[at - 1]
            return at - 1

        def insert() -> Packet:
            self.words[at := iterate(moved_up, index, follows)] = word
            return moves_left - (index - at)

        return when(follows(index) & (moves_left > 0), insert, moves_left)

    def _mended(self) -> Packet:
        """Put the words with equal digits in order, and say whether that was cheap enough."""

        def step(index: Packet, moves_left: Packet) -> Packet:
            is_tied = self._share_digits(index, index - 1)
            return when(is_tied, lambda: self._insert(index, moves_left), moves_left)

        return over(constant(1, I64), self.size, 1, step, MOVES_PER_KEY * self.size + 1) > 0

    def sort(self, lowest: Packet, highest: Packet) -> None:
        """Equal keys stay in the order of their positions."""
        reach, bits = (highest - lowest).view(U64), DIGITS * self.digit_bits
        length = first_true(
            lambda n: reach >> n.view(U64) == 0, constant(0, I64), constant(64, I64)
        )
        top = maximum(length - bits, 0)

        def turn(shift: Packet) -> Packet:
            """The first turn has a negative shift, and tries the top bits alone."""
            self._by_bits_from(lowest, where(shift < 0, top, minimum(shift, top)))
            is_sorted = when((shift < 0) & (top > 0), self._mended, (shift >= top) | (top == 0))
            return where(is_sorted, 64 + bits, shift + bits)

        iterate(turn, -bits, lambda shift: shift < 64 + bits)
