"""Sums of squares, of powers and of exponentials, kept relative to their largest term."""

import math
from abc import abstractmethod
from typing import NamedTuple

from ..catalog import GENERAL_TRAVERSALS
from ..numerics import (
    Pair,
    exp,
    from_bits,
    inverse_of_unit,
    is_finite,
    is_nan,
    log,
    log_ratio,
    pairwise,
    sum_of_squares,
    two_sum,
    unit_of,
)
from ..packets.flow import when
from ..packets.packet import Packet, any_lane, constant, flatten, fma, maximum, minimum, sqrt, where
from ..switches import load_switches
from .base import Tile, TileReducer
from .welford import variance_and_deviation


class SquareSum(NamedTuple):
    size: Pair
    unit: Packet
    squares: Pair  # in units of unit ** 2

    def in_unit(self, unit: Packet) -> Pair:
        ratio = self.unit * inverse_of_unit(unit)
        return self.squares.times(ratio * ratio)

    def that_matter(self, values: list[Packet]) -> list[Packet]:
        """Replace finite values with 0 in the lanes whose sum is no longer finite.

        They cannot change such a sum, and in its unit they would be subnormal.
        """
        is_lost = ~is_finite(self.squares.high)
        return when(
            any_lane(is_lost),
            lambda: [where(is_lost & is_finite(value), 0, value) for value in values],
            values,
        )


class Squares(TileReducer):
    """The 2-norm, or the variance about a mean that is given as the second input."""

    family, elements = "squares", "f4 f8 c8 c16"
    results = ("norm", "var", "std")
    traversals = GENERAL_TRAVERSALS
    reads_second = True

    def identity(self) -> SquareSum:
        return SquareSum(Pair.zero(self.real), constant(0, self.real), Pair.zero(self.real))

    def update(self, state: SquareSum, tile: Tile) -> SquareSum:
        values = state.that_matter(flatten(tile.filled(0)))

        def plain() -> tuple[Packet, Packet]:
            unit = unit_of(values, state.unit)
            return unit, sum_of_squares([value * inverse_of_unit(unit) for value in values])

        def centred() -> tuple[Packet, Packet]:
            centres = state.that_matter(flatten(tile.masked(tile.operand("y"), 0)))
            unit = unit_of(values + centres, state.unit)
            scale = inverse_of_unit(unit)
            pairs = zip(values, centres, strict=True)
            return unit, sum_of_squares([fma(v, scale, -c * scale) for v, c in pairs])

        unit, squares = (
            when(load_switches.y_access != 0, centred, plain) if self.reads_second else plain()
        )
        size = tile.added_to(state.size)
        return SquareSum(size, unit, state.in_unit(unit).plus(squares).settled())

    def merge(self, a: SquareSum, b: SquareSum) -> SquareSum:
        unit = maximum(a.unit, b.unit)
        squares = a.in_unit(unit).merged(b.in_unit(unit)).settled()
        return SquareSum(a.size.merged(b.size), unit, squares)

    def finalize(self, state: SquareSum, count: Packet) -> tuple:
        squares, ddof = state.squares.high, from_bits(self.number_bits, self.real)
        spread = variance_and_deviation(squares, state.unit, state.size, ddof)
        return sqrt(squares) * state.unit, *spread


class Relative(NamedTuple):
    reference: Packet  # a value whose term is near the largest
    others: Pair  # the sum of all the other terms, divided by the reference's term

    def total(self) -> Pair:
        return self.others.plus(constant(1, self.reference.dtype))


class RelativeSum(TileReducer):
    """A sum of exp(level(value)), where levels may be far too large to exponentiate.

    The reference's term of 1 is left out, since small terms would be lost beside it.
    """

    @abstractmethod
    def level(self, value: Packet, reference: Packet) -> Packet:
        """Return the log of the ratio of the value's term to the reference's."""

    @abstractmethod
    def nothing(self) -> Packet:
        """Return the value whose term is zero."""

    @abstractmethod
    def stronger(self, a: Packet, b: Packet) -> Packet:
        """Return whichever value has the larger term."""

    def _term(self, value: Packet, reference: Packet) -> Packet:
        return where(value == reference, 1, exp(self.level(value, reference)))

    def _rebased(self, state: Relative, reference: Packet) -> Pair:
        return state.total().times(self._term(state.reference, reference))

    def identity(self) -> Relative:
        return Relative(self.nothing(), Pair.zero(self.real))

    def update(self, state: Relative, tile: Tile) -> Relative:
        values = tile.filled(self.nothing())
        top = pairwise(values, self.stronger)
        # A rebase rounds. Waiting for a factor of e lets old roundings fade, on sorted data too.
        moves = (self.level(top, state.reference) > 1) | is_nan(top)

        def rebase() -> Relative:
            reference = where(moves, top, state.reference)
            return Relative(reference, where(moves, self._rebased(state, reference), state.others))

        reference, others = when(any_lane(moves), rebase, state)
        terms = [self._term(value, reference) for value in values]

        def less_the_new_reference() -> Packet:
            ties = [moves & (value == reference) for value in values]
            rest = pairwise([where(tie, 0, term) for tie, term in zip(ties, terms, strict=True)])
            return rest + maximum(pairwise([tie.astype(self.real) for tie in ties]) - 1, 0)

        addend = when(any_lane(moves), less_the_new_reference, lambda: pairwise(terms))
        return Relative(reference, others.plus(addend))

    def merge(self, a: Relative, b: Relative) -> Relative:
        reference = self.stronger(a.reference, b.reference)
        strong, weak = where(a.reference == reference, (a, b), (b, a))
        return Relative(reference, strong.others.merged(self._rebased(weak, reference)))

    def log_of_total(self, state: Relative) -> Packet:
        high, low = two_sum(constant(1, self.real), state.others.high)
        return log(high) + (low + state.others.low) / high


class LogSumExp(RelativeSum):
    family, elements = "logsumexp", "f4 f8"
    results = ("logsumexp",)
    traversals = GENERAL_TRAVERSALS

    def level(self, value: Packet, reference: Packet) -> Packet:
        return value - reference

    def nothing(self) -> Packet:
        return constant(-math.inf, self.real)

    def stronger(self, a: Packet, b: Packet) -> Packet:
        return maximum(a, b)

    def finalize(self, state: Relative, count: Packet) -> tuple:
        return (state.reference + self.log_of_total(state),)


class PowerNorm(RelativeSum):
    """The norm of any finite order but 0, on magnitudes."""

    family, elements = "power_norm", "f4 f8"
    results = ("norm",)
    traversals = GENERAL_TRAVERSALS
    takes_magnitude = True

    @property
    def order(self) -> Packet:
        return from_bits(self.number_bits, self.real)

    def level(self, value: Packet, reference: Packet) -> Packet:
        return self.order * log_ratio(value, reference)

    def nothing(self) -> Packet:
        return where(self.order > 0, constant(0, self.real), math.inf)

    def stronger(self, a: Packet, b: Packet) -> Packet:
        return where(self.order > 0, maximum(a, b), minimum(a, b))

    def finalize(self, state: Relative, count: Packet) -> tuple:
        # The root is applied in two halves, since it may overflow where the norm does not.
        half = exp(self.log_of_total(state) / (2 * self.order))
        reference = state.reference
        is_limit = ((reference == 0) | ~is_finite(reference)) & ~is_nan(state.others.high)
        return (where(is_limit, reference, reference * half * half),)
