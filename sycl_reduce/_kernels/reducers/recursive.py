"""Decays in their recursive form, where the weights are brought back to a sum of 1 at each value.

A value's share depends on the gap before it, which for a state's first value lies partly in the
state before. So that value is kept apart, and the others are an ordinary decayed state.
The weights there are in units of alpha, which is the share of a value that follows no gap.
"""

from typing import Any, NamedTuple

import numpy as np

from ..numerics import from_bits
from ..packets.flow import when
from ..packets.packet import I32, Packet, any_lane, constant, where
from .base import Tile
from .decayed import Decayed, DecayedMean, DecayedMoments, floored, has_halvings
from .precise import Precise, added, divided, multiplied, negated, precise, rounded


class Recursion(NamedTuple):
    first: tuple[Packet, ...]
    has_first: Packet
    lead: Precise  # the decay over the state's places up to its first value
    lag: Precise  # the decay over the places since its last value
    later: Any


class Recursive(Decayed):
    mixing: type[DecayedMean] | type[DecayedMoments]

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self._mixture = self.mixing(element)

    @property
    def mixture(self) -> Any:
        return self._mixture.given(self.number_bits, self.second_bits)

    def identity(self) -> Recursion:
        first, one = (constant(0, self.real),) * self.mixing.inputs, self.number(1)
        return Recursion(first, constant(0, I32), one, one, self.mixture.identity())

    def counted(self, tile: Tile) -> Tile:
        return self.mixture.counted(tile)

    def _alpha(self) -> Precise:
        return precise(from_bits(self.second_bits, self.real))

    def _with_first(self, a: Recursion, b: Recursion) -> Recursion:
        """Join the states, but for the later values of `b`."""
        alpha = self._alpha()
        decay = where(self.forgets(), self.number(0), floored(multiplied(a.lag, b.lead)))
        whole, one = added(decay, alpha), self.number(1)
        by_places = divided(decay, whole), divided(one, whole)
        by_time = decay, divided(added(one, negated(decay)), alpha)
        kept, share = where(has_halvings(), by_time, by_places)
        later = self.mixture.merge(a.later, self.mixture.of_value(b.first, kept, share))
        followed = where(
            a.has_first != 0,
            a._replace(lag=b.lag, later=later),
            b._replace(lead=decay, later=a.later),
        )
        return where(b.has_first != 0, followed, a._replace(lag=floored(multiplied(a.lag, b.lag))))

    def update(self, state: Recursion, tile: Tile) -> Recursion:
        (counts,) = self.counted(tile).valid

        def after_a_gap() -> Recursion:
            factor = self.decay_at(tile)
            lag = where(counts, self.number(1), factor)
            place = Recursion(self.mixture.values_of(tile), counts.astype(I32), factor, lag, ())
            return self._with_first(state, place)

        def in_step() -> Recursion:
            return state._replace(later=self.mixture.update(state.later, tile))

        follows = (
            counts & (state.has_first != 0) & (rounded(added(state.lag, self.number(-1))) == 0)
        )
        return when(has_halvings() | any_lane(~follows), after_a_gap, in_step)

    def merge(self, a: Recursion, b: Recursion) -> Recursion:
        joined = self._with_first(a, b)
        return joined._replace(later=self.mixture.merge(joined.later, b.later))

    def finalize(self, state: Recursion, count: Packet) -> tuple:
        weight = where(state.has_first != 0, divided(self.number(1), self._alpha()), self.number(0))
        first = self.mixture.of_value(state.first, self.number(1), weight)
        return self.mixture.finalize(self.mixture.merge(first, state.later), count)[
            : len(self.results)
        ]


class RecursiveMean(Recursive):
    family, elements = "recursive_mean", "f4 f8"
    results = DecayedMean.results[:1]
    mixing = DecayedMean


class RecursiveMoments(Recursive):
    family, elements = "recursive_moments", "f4 f8"
    results = DecayedMoments.results
    mixing = DecayedMoments
