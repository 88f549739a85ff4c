"""The statistics of normalisation layers, which are other reducers with a new finalize.

Every layer is `f((x - shift) - remainder) * factor`, where f is exp or nothing.
"""

import math
from typing import Any, NamedTuple

from ..dpex.control import switches
from ..dpex.packet import Packet, constant, sqrt, where
from ..numerics import hypot, is_finite
from .base import from_bits
from .norms import LogSumExp, Relative, Squares, SquareSum
from .welford import Spread, Welford


class Coefficients(NamedTuple):
    shift: Any
    remainder: Any
    factor: Any


def _inverse(deviation: Packet, eps: Packet) -> Packet:
    """1 / sqrt(deviation ** 2 + eps), even where the square would overflow."""
    return 1 / hypot(deviation, sqrt(eps))


class Standardise(Welford):
    def finalize(self, state: tuple[Spread, ...], count: Packet) -> tuple:
        ((size, unit, mean, squares),) = state
        variance = squares.high / size.high
        factor = _inverse(sqrt(variance) * unit, from_bits(self.parameter_bits, self.real))
        return *mean.times(unit), factor, variance * unit * unit


class RootMeanSquare(Squares):
    reads_second = False

    def finalize(self, state: SquareSum, count: Packet) -> tuple:
        root, zero = sqrt(state.squares.high / state.size.high) * state.unit, constant(0, self.real)
        zero = zero.broadcast(root.width)
        return zero, zero, _inverse(root, from_bits(self.parameter_bits, self.real))


class Softmax(LogSumExp):
    def finalize(self, state: Relative, count: Packet) -> tuple:
        exponentiates = switches().exponentiates != 0
        # As in PyTorch, a row with +inf, or with only -inf, is all NaN.
        shift = where(is_finite(state.reference), state.reference, math.nan)
        remainder = where(exponentiates, 0, self.log_of_total(state))
        return shift, remainder, where(exponentiates, 1 / state.total().high, 1)
