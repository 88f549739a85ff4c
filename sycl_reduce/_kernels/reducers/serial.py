"""Sums and variances for the traversals that take a value at a time, in the values' own type.

They serve float64, which has no wider type, and float32 on a GPU. Their scale is 1 until a value
is so large or so small that it must change, so ordinary data only pays for a comparison.
"""

from typing import Any, NamedTuple

import numpy as np

from ..catalog import RUNNING_TRAVERSALS, on_gpus
from ..numerics import Pair, from_bits, inverse_of_unit, pairwise, two_sum, unit_of, unscaled
from ..packets.flow import when
from ..packets.packet import (
    BOOL,
    F32,
    F64,
    Packet,
    any_lane,
    constant,
    maximum,
    minimum,
    sqrt,
    where,
)
from .base import Tile, TileReducer
from .deviations import Deviations, in_lanes, unless_brief
from .means import CountingMean, SumAndCount
from .sums import SHRINK

# Between these powers of two, neither a square nor a sum of squares leaves the range.
SQUARABLE_EXPONENT = {F32: 24, F64: 400}
# The rounding of a variance grows with the square of this, if its first value is an outlier.
RECENTRING_PERIOD = {F32: 4, F64: 64}
MOST_COUNTED = {F32: 1 << 22, F64: 1 << 51}  # A count is a plain float.


class SerialReducer(TileReducer):
    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.steps_quickly = True
        # On the CPU, float32 uses the reducers in `wide` instead.
        traversals = "groups", *RUNNING_TRAVERSALS
        self.traversals = traversals if element == F64 else on_gpus(traversals)

    def unguarded(self, state: Any) -> Any:
        return state._replace(scale=state.scale == 1)


def _is_unguarded(state: Any) -> bool:
    return bool(state.scale.dtype == BOOL)


class ScaledSum(NamedTuple):
    """The sum is `pair / scale`."""

    pair: Pair
    scale: Packet

    @staticmethod
    def zero(dtype: np.dtype) -> "ScaledSum":
        return ScaledSum(Pair.zero(dtype), constant(1, dtype))

    def at_scale(self, scale: Packet) -> "ScaledSum":
        return ScaledSum(self.pair.times(scale * inverse_of_unit(self.scale)), scale)

    def settled(self) -> Pair:
        return self.pair if _is_unguarded(self) else self.pair.settled()

    def plus(self, addend: Packet) -> "ScaledSum":
        """Add a value that has already been multiplied by `scale`."""
        if addend.dtype == F32:
            return self._replace(pair=self.settled().plus(addend))
        # In float64 the errors can gather in `low`, so the next step need not wait for them.
        high, error = two_sum(self.pair.high, addend)
        return self._replace(pair=Pair(high, self.pair.low + error))

    def rounded(self) -> Packet:
        return self.pair.high + self.settled().low


def _largest(values: list[Packet]) -> Packet:
    """Return the largest magnitude that is not NaN."""
    largest = constant(0, values[0].dtype)
    for value in values:
        largest = maximum(abs(value), largest)
    return largest


def _is_huge(values: list[Packet]) -> Packet:
    limit = float(np.finfo(values[0].dtype).max) * SHRINK
    return pairwise([abs(value) for value in values], maximum) >= limit


def _at_one_scale(a: ScaledSum, b: ScaledSum) -> tuple[ScaledSum, ScaledSum]:
    if _is_unguarded(a):
        return a._replace(scale=a.scale & b.scale), b
    scale = minimum(a.scale, b.scale)
    return when(
        any_lane(a.scale != b.scale), lambda: (a.at_scale(scale), b.at_scale(scale)), (a, b)
    )


class SerialSum(SerialReducer):
    family, elements = "serial_sum", "f4 f8"
    results = ("sum",)
    takes_initial = True

    def identity(self) -> ScaledSum:
        return ScaledSum.zero(self.real)

    def update(self, state: ScaledSum, tile: Tile) -> ScaledSum:
        values = tile.filled(0)
        if _is_unguarded(state):
            return state._replace(scale=state.scale & ~_is_huge(values)).plus(pairwise(values))
        state = in_lanes(
            _is_huge(values), lambda: state.at_scale(constant(SHRINK, self.real)), state
        )
        return state.plus(pairwise([value * state.scale for value in values]))

    def suits_steps(self, values: list[Packet]) -> Packet:
        return ~_is_huge([_largest(values)])

    def stepped(self, state: ScaledSum, tile: Tile) -> ScaledSum:
        return state.plus(tile.values[0] * state.scale)

    def merge(self, a: ScaledSum, b: ScaledSum) -> ScaledSum:
        if self.real == F64:
            return self.brief_merge(a, b)
        a, b = _at_one_scale(a, b)
        return a._replace(pair=a.settled().merged(b.settled()))

    def brief_merge(self, a: ScaledSum, b: ScaledSum) -> ScaledSum:
        """The errors gather in `low`. In float32, a long chain would round them too much."""
        a, b = _at_one_scale(a, b)
        high, error = two_sum(a.pair.high, b.pair.high)
        return a._replace(pair=Pair(high, (a.pair.low + b.pair.low) + error))

    def appended(self, before: ScaledSum, part: ScaledSum) -> ScaledSum:
        """Add the part's rounded sum.

        Rounding never reverses an order, so the result does not fall while the part rises.
        """
        before, part = _at_one_scale(before, part)
        return before._replace(pair=before.settled().plus(part.rounded()))

    def for_result(self, before: ScaledSum, part: ScaledSum) -> ScaledSum:
        """Return a state that rounds to the same result as that of `appended`."""
        before, part = _at_one_scale(before, part)
        rest = part.rounded() + before.settled().low
        return before._replace(pair=Pair(before.pair.high + rest, constant(-0.0, self.real)))

    def finalize(self, state: ScaledSum, count: Packet) -> tuple:
        if _is_unguarded(state):
            return (state.rounded(),)
        return (state.rounded() * inverse_of_unit(state.scale),)


class SerialMean(CountingMean):
    family, elements = "serial_mean", "f4 f8"
    results = ("mean",)
    summing = SerialSum

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.most_values = MOST_COUNTED[element]

    def for_result(self, before: SumAndCount, part: SumAndCount) -> SumAndCount:
        """Add both errors in one step, since a running mean, unlike a sum, need not rise."""
        a, b = _at_one_scale(before.total, part.total)
        pair = Pair(a.pair.high + b.pair.high, a.pair.low + b.pair.low)
        return SumAndCount(a._replace(pair=pair), before.size + part.size)

    def finalize(self, state: SumAndCount, count: Packet) -> tuple:
        total, size = state
        mean = total.rounded() / size
        return (mean if _is_unguarded(total) else unscaled(mean, inverse_of_unit(total.scale)),)


class ScaledDeviations(NamedTuple):
    """The deviations of the values times `scale`. `banked` and `recent.squares` make a pair."""

    recent: Deviations
    banked: Packet
    scale: Packet

    def magnitude(self) -> Packet:
        """Estimate the magnitude of the largest value that the state has taken."""
        spread = sqrt(abs(self.banked + self.recent.squares))
        return maximum(spread, abs(self.recent.pivot)) * inverse_of_unit(self.scale)

    def at_scale(self, scale: Packet) -> "ScaledDeviations":
        ratio, (size, total, squares, pivot) = scale * inverse_of_unit(self.scale), self.recent
        recent = Deviations(size, total * ratio, squares * ratio * ratio, pivot * ratio)
        return ScaledDeviations(recent, self.banked * ratio * ratio, scale)

    def banking(self) -> "ScaledDeviations":
        banked, rest = two_sum(self.banked, self.recent.squares)
        return ScaledDeviations(self.recent._replace(squares=rest), banked, self.scale)

    def recentred(self) -> "ScaledDeviations":
        return self._replace(recent=self.recent.recentred()).banking()


def _scale_for(magnitudes: list[Packet]) -> Packet:
    return inverse_of_unit(unit_of(magnitudes, constant(0, magnitudes[0].dtype)))


def _is_unsquarable(values: list[Packet]) -> Packet:
    """Whether the values need a new scale to be squared. NaN does not, since none would help."""
    limit = 2.0 ** SQUARABLE_EXPONENT[values[0].dtype]
    # Where the largest is squarable, the error of a tiny one beside it does not show.
    size = pairwise([abs(value) for value in values], maximum)
    return (size >= limit) | ((size < 1 / limit) & (size > 0))


def _deviations_at_one_scale(a: ScaledDeviations, b: ScaledDeviations) -> tuple:
    def rescaled() -> tuple:
        scale = _scale_for([a.magnitude(), b.magnitude()])
        return a.at_scale(scale), b.at_scale(scale)

    if _is_unguarded(a):
        return a._replace(scale=a.scale & b.scale), b
    return in_lanes(a.scale != b.scale, rescaled, (a, b))


class SerialSpread(SerialReducer):
    family, elements = "serial_spread", "f4 f8"
    results = ("var", "std")

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.most_values = MOST_COUNTED[element]

    def identity(self) -> ScaledDeviations:
        zero, one = constant(0, self.real), constant(1, self.real)
        return ScaledDeviations(Deviations.empty(self.real), zero, one)

    def suits_steps(self, values: list[Packet]) -> Packet:
        """Each value goes to another state, so none may be tiny. One less than 0 is a NaN."""
        limit, least = 2.0 ** SQUARABLE_EXPONENT[self.real], constant(1, self.real)
        for value in values:
            least = minimum((abs(value).bits - 1).view(self.real), least)
        return (least >= 1 / limit) & (_largest(values) < limit)

    def can_step(self, state: ScaledDeviations) -> Packet:
        """The tests are in integers, which a CPU compares while its floating-point units add."""
        is_unscaled = state.scale.bits == constant(1, self.real).bits
        return state.recent.is_within_period(RECENTRING_PERIOD[self.real]) & is_unscaled

    def stepped(self, state: ScaledDeviations, tile: Tile) -> ScaledDeviations:
        return state._replace(recent=state.recent.stepped(tile.values[0]))

    def update(self, state: ScaledDeviations, tile: Tile) -> ScaledDeviations:
        values = tile.filled(0)

        def rescaled() -> ScaledDeviations:
            return state.at_scale(_scale_for([state.magnitude(), *values]))

        if _is_unguarded(state):
            recent = state.recent.updated(tile, values, tile.count(self.real))
            stepped = state._replace(recent=recent, scale=state.scale & ~_is_unsquarable(values))
        else:
            misfits = _is_unsquarable([value * state.scale for value in values])
            state = in_lanes(misfits, rescaled, state)
            values = [value * state.scale for value in values]
            stepped = state._replace(
                recent=state.recent.updated(tile, values, tile.count(self.real))
            )
        if tile.is_due:
            stepped = stepped._replace(recent=stepped.recent.roughly_recentred())
            return unless_brief(tile, stepped.banking, stepped)
        if tile.is_due is not None:
            return stepped
        is_due = stepped.recent.ends_period(tile, RECENTRING_PERIOD[self.real])

        def tended() -> ScaledDeviations:
            return in_lanes(is_due, stepped.recentred, stepped)

        # In float32 even one stage is too long to go without recentring.
        return tended() if self.real == F32 else unless_brief(tile, tended, stepped)

    def brief_merge(self, a: ScaledDeviations, b: ScaledDeviations) -> ScaledDeviations:
        a, b = _deviations_at_one_scale(a, b)
        return ScaledDeviations(a.recent.merged_near_mean(b.recent), a.banked + b.banked, a.scale)

    def for_result(self, before: ScaledDeviations, part: ScaledDeviations) -> ScaledDeviations:
        a, b = _deviations_at_one_scale(before, part)
        return ScaledDeviations(a.recent.merged(b.recent), a.banked + b.banked, a.scale)

    def merge(self, a: ScaledDeviations, b: ScaledDeviations) -> ScaledDeviations:
        # The lighter state's squares join the recent ones, whose rounding the pair then keeps.
        heavy, light = where(b.recent.size > a.recent.size, (b, a), (a, b))
        squares, zero = light.banked + light.recent.squares, constant(0, self.real)
        light = light._replace(recent=light.recent._replace(squares=squares), banked=zero)
        return self.for_result(heavy, light).recentred()

    def size_in(self, state: ScaledDeviations) -> Packet:
        return state.recent.size

    def finalize(self, state: ScaledDeviations, count: Packet) -> tuple:
        whole = state.recent._replace(squares=state.banked + state.recent.squares)
        variance = whole.variance(from_bits(self.number_bits, self.real))
        if _is_unguarded(state):
            return variance, sqrt(variance)
        unit = inverse_of_unit(state.scale)
        return variance * unit * unit, unscaled(sqrt(variance), unit)
