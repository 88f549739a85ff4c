"""What a reducer is, and what a traversal hands to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..numerics import Complex, Pair, from_bits, is_nan, pairwise
from ..packets.flow import when
from ..packets.packet import BOOL, I32, I64, Packet, constant, minimum, where
from ..switches import load_switches, request_switches

NO_INDEX = np.iinfo(np.int64).max
NO_RANK = np.iinfo(np.int32).max


class Order(NamedTuple):
    """The indices of a tile's places. Ranks rise with them, and are cheaper, at 32 bits."""

    ranks: list[Packet]
    index_of: Callable[[Packet], Packet]
    earliest: Packet  # no place has a lower index

    @staticmethod
    def at(index: Packet, places: int = 1) -> "Order":
        return Order([constant(0, I32)] * places, lambda _: index, index)

    def first(self, marks: list[Packet]) -> Packet:
        """Return the lowest index among the marked places, or NO_INDEX if none is marked."""
        lowest = constant(NO_RANK, I32)
        for mark, rank in zip(marks, self.ranks, strict=True):
            lowest = minimum(where(mark, rank, NO_RANK), lowest)
        return where(lowest == NO_RANK, NO_INDEX, self.index_of(lowest))


@dataclass
class Tile:
    """A register tile: a few packets whose lanes each belong to that lane of the state."""

    values: list[Any]
    valid: list[Packet]  # false past the end, where masked, and for a NaN that is skipped
    operand: Callable[..., list[Any]]  # loads the same places of the operand that it names
    order: Callable[[], Order]
    is_unbounded: bool = False  # whether the state may take more than MAX_VALUES_PER_LANE values
    is_brief: Packet | None = None  # whether the state takes at most a stage before a merge
    is_place: Packet | None = None  # false for the padding after a sequence's end
    is_due: bool | None = None  # A traversal that unrolls its steps says when to tend the state.
    is_initial: bool = False  # Its value is `initial`, which has no second input.

    def filled(self, fill: Any) -> list[Any]:
        return self.masked(self.values, fill)

    def masked(self, values: list[Any], fill: Any) -> list[Any]:
        return [where(ok, value, fill) for ok, value in zip(self.valid, values, strict=True)]

    def added_to(self, size: Pair) -> Pair:
        count = self.count(size.high.dtype)
        return size.plus(count) if self.is_unbounded else Pair(size.high + count, size.low)

    def count(self, dtype: np.dtype) -> Packet:
        return pairwise([ok.astype(dtype) for ok in self.valid])

    def first_valid(self, values: list[Packet]) -> Packet:
        first = values[-1]
        for ok, value in zip(self.valid[-2::-1], values[-2::-1], strict=True):
            first = where(ok, value, first)
        return first

    def mapped(self, function: Callable[[Any], Any]) -> "Tile":
        return replace(self, values=[function(value) for value in self.values])

    def where(self, marks: list[Packet]) -> "Tile":
        return replace(self, valid=[ok & mark for ok, mark in zip(self.valid, marks, strict=True)])

    def with_second(self, combine: Callable[[Any, Any], Any]) -> "Tile":
        """Combine each value with that of the second input, if the call has one."""
        if self.is_initial:
            return self
        values = when(
            load_switches.y_access != 0,
            lambda: [combine(*pair) for pair in zip(self.values, self.operand("y"), strict=True)],
            self.values,
        )
        return replace(self, values=values)

    @staticmethod
    def of(*values: Any, valid: list[Packet] | None = None) -> "Tile":
        """Make a tile of values that have no place in the array."""
        order = partial(Order.at, constant(0, I64), len(values))
        return Tile(list(values), valid or [constant(True, BOOL)], lambda _: list(values), order)


class TileReducer(ABC):
    """The base of all reducers. A state is nested tuples of packets, whose lanes never interact.

    `merge` may get its states in any order and grouping, and the identity among them.
    """

    # A class that lists `elements` is in the catalog, once for each.
    family: str
    elements: str
    results: tuple[str, ...]
    traversals: tuple[str, ...]  # It is compiled for these, so a plan should reach each.
    most_values = 1 << 62
    needs_index = False
    stops_early: tuple[str, ...] = ()
    takes_initial = skips_nan_initial = False
    takes_magnitude = steps_quickly = can_hurry = False
    number_bits: Packet
    second_bits: Packet

    def __init__(self, element: np.dtype) -> None:
        self.element = self.other_element = element  # The other operands load as `other_element`.
        self.real = np.dtype(f"f{element.itemsize // 2}") if element.kind == "c" else element

    def given(self, number_bits: Packet, second_bits: Packet | None = None) -> "TileReducer":
        """Return a copy that holds the call's numbers, such as ddof or a norm's order."""
        bound = copy(self)
        bound.number_bits = number_bits
        bound.second_bits = number_bits if second_bits is None else second_bits
        return bound

    @abstractmethod
    def identity(self) -> Any: ...

    @abstractmethod
    def update(self, state: Any, tile: Tile) -> Any: ...

    def hurried(self, state: Any, tile: Tile) -> tuple[Any, Packet]:
        """Update with no branch, if the reducer `can_hurry`. Mark the lanes that it got right."""
        return self.update(state, tile), constant(True, BOOL)

    def suits_steps(self, values: list[Packet]) -> Packet:
        """Mark the lanes whose values `stepped` may all take."""
        return constant(True, BOOL)

    def can_step(self, state: Any) -> Packet:
        """Say whether the state may take a step. If not, it gets an `update` that is due."""
        return constant(True, BOOL)

    def stepped(self, state: Any, tile: Tile) -> Any:
        """Take a shortcut for `update`, for one valid value, if the reducer `steps_quickly`.

        Fields that it returns as the very same packets are not stored again.
        """
        return self.update(state, tile)

    def with_initial(self, state: Any, words: tuple[Packet, Packet], width: int) -> Any:
        """Update the state with `initial`, given as the bits of its real and imaginary parts."""
        parts = [from_bits(word, self.real).broadcast(width) for word in words]
        tile = Tile.of(Complex(*parts) if self.element.kind == "c" else parts[0])
        tile.is_initial = True
        if self.skips_nan_initial:
            tile.valid = [(request_switches.skip_nan == 0) | ~is_nan(tile.values[0])]
        return self.update(state, tile)

    def is_decided(self, state: Any, earliest: Packet) -> Packet | None:
        """Mark the lanes that no value from index `earliest` on can change.

        A reducer that can never stop early returns None.
        """
        return None

    @abstractmethod
    def merge(self, a: Any, b: Any) -> Any: ...

    def brief_merge(self, a: Any, b: Any) -> Any:
        """Merge states of a window, whose values each go through a few dozen merges at most."""
        return self.merge(a, b)

    def appended(self, before: Any, part: Any) -> Any:
        """Merge states for a running result. A sum must change only when the part's sum does."""
        return self.merge(before, part)

    def for_result(self, before: Any, part: Any) -> Any:
        """Merge as `appended` does, for a state that is finalized at once and takes no more."""
        return self.appended(before, part)

    def unguarded(self, state: Any) -> Any:
        """Return a form of the state whose arithmetic has no guards against overflow, if any.

        In the place of its scale it has a flag, which turns false if a guard would have acted.
        """
        return state

    def size_in(self, state: Any) -> Packet | None:
        """Return how many values the state has counted, or None if it keeps no count.

        If the state keeps a count, a window need not keep another.
        """
        return None

    def counted(self, tile: Tile) -> Tile:
        """Return the tile without the values that this reducer skips for reasons of its own."""
        return tile

    @abstractmethod
    def finalize(self, state: Any, count: Packet) -> tuple:
        """Return the values that `results` names. `count` includes masked and skipped values."""


def result_size(place: int) -> Packet:
    return (request_switches.result_sizes >> (4 * place)) & 15


def wanted(place: int) -> Packet:
    return result_size(place) != 0


def is_unsigned() -> Packet:
    return request_switches.unsigned != 0
