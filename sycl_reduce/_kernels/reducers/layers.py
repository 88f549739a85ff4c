"""The statistics of normalisation layers, which are other reducers with a new finalize."""

import math

import numpy as np

from ..abi.layers import Coefficients
from ..catalog import AXIS_TRAVERSALS
from ..numerics import exp, from_bits, hypot, is_finite
from ..packets.flow import when
from ..packets.packet import Packet, constant, fma, sqrt, where
from ..switches import request_switches
from .norms import LogSumExp, Relative, Squares, SquareSum
from .welford import Spread, Welford

TRAVERSALS = (*AXIS_TRAVERSALS, "normalise_stream", "normalise_panel")


def _inverse(deviation: Packet, eps: Packet) -> Packet:
    """Return 1 / sqrt(deviation ** 2 + eps), even where the square would overflow."""
    return 1 / hypot(deviation, sqrt(eps))


class Standardise(Welford):
    family, elements = "standardise", "f4 f8"
    results = ("shift", "remainder", "factor", "variance")  # type: ignore[assignment]

    def __init__(self, element: np.dtype) -> None:
        super().__init__(element)
        self.traversals = (*TRAVERSALS, "channels")

    @staticmethod
    def normalised(x: Packet, known: Coefficients) -> Packet:
        # The difference is taken in halves, since the whole of it may overflow.
        half = fma(x, 0.5, known.shift * -0.5) - known.remainder * 0.5
        return half * (known.factor * 2)

    def finalize(self, state: tuple[Spread, ...], count: Packet) -> tuple:
        ((size, unit, mean, squares),) = state
        variance = squares.high / size.high
        factor = _inverse(sqrt(variance) * unit, from_bits(self.number_bits, self.real))
        return *mean.times(unit), factor, variance * unit * unit


class RootMeanSquare(Squares):
    family, elements = "root_mean_square", "f4 f8"
    results = ("shift", "remainder", "factor")
    traversals = TRAVERSALS
    reads_second = False

    @staticmethod
    def normalised(x: Packet, known: Coefficients) -> Packet:
        return x * known.factor

    def finalize(self, state: SquareSum, count: Packet) -> tuple:
        root, zero = sqrt(state.squares.high / state.size.high) * state.unit, constant(0, self.real)
        zero = zero.broadcast(root.width)
        return zero, zero, _inverse(root, from_bits(self.number_bits, self.real))


class Softmax(LogSumExp):
    family, elements = "softmax", "f4 f8"
    results = ("shift", "remainder", "factor")  # type: ignore[assignment]
    traversals = TRAVERSALS

    @staticmethod
    def normalised(x: Packet, known: Coefficients) -> Packet:
        level = (x - known.shift) - known.remainder
        return when(request_switches.exponentiates != 0, lambda: exp(level) * known.factor, level)

    def finalize(self, state: Relative, count: Packet) -> tuple:
        exponentiates = request_switches.exponentiates != 0
        # As in PyTorch, a row with +inf, or with only -inf, is all NaN.
        shift = where(is_finite(state.reference), state.reference, math.nan)
        remainder = where(exponentiates, 0, self.log_of_total(state))
        return shift, remainder, where(exponentiates, 1 / state.total().high, 1)
