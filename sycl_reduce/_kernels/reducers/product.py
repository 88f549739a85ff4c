"""Products."""

from typing import Any, NamedTuple

from ..dpex.packet import I64, Packet, constant, each, leaves
from ..numerics import Complex, exponent_of, inverse_of_unit, multiply, pairwise, scaled, unit_of
from .base import Reducer, Tile


class IntegerProduct(Reducer):
    takes_initial = True

    def identity(self) -> Packet:
        return constant(1, I64)

    def update(self, state: Packet, tile: Tile) -> Packet:
        return state * pairwise(tile.filled(1), multiply)

    def merge(self, a: Packet, b: Packet) -> Packet:
        return a * b

    def finalize(self, state: Packet, count: Packet) -> tuple:
        return (state,)


class Scaled(NamedTuple):
    mantissa: Any
    exponent: Packet


class Product(Reducer):
    """Keeps the exponent apart, or one lane could reach infinity and another zero."""

    takes_initial = True

    def _one(self) -> Any:
        one = constant(1, self.real)
        return Complex(one, constant(0, self.real)) if self.element.kind == "c" else one

    def _split(self, number: Any) -> Scaled:
        unit = unit_of(leaves(number), constant(0, self.real))
        scale = inverse_of_unit(unit)
        return Scaled(each(lambda part: part * scale, number), exponent_of(unit))

    def _times(self, a: Scaled, b: Scaled) -> Scaled:
        mantissa, carry = self._split(multiply(a.mantissa, b.mantissa))
        return Scaled(mantissa, a.exponent + b.exponent + carry.astype(a.exponent.dtype))

    def identity(self) -> Scaled:
        return Scaled(self._one(), constant(0, I64))

    def update(self, state: Scaled, tile: Tile) -> Scaled:
        factors = [self._split(value) for value in tile.filled(self._one())]
        # A subnormal's mantissa is far below 1, so no more than four go without a rescale.
        quads = [factors[start : start + 4] for start in range(0, len(factors), 4)]
        for quad in quads:
            mantissa = pairwise([factor.mantissa for factor in quad], multiply)
            exponent = pairwise([factor.exponent for factor in quad])
            state = self._times(state, Scaled(mantissa, exponent.astype(I64)))
        return state

    def merge(self, a: Scaled, b: Scaled) -> Scaled:
        return self._times(a, b)

    def finalize(self, state: Scaled, count: Packet) -> tuple:
        return (each(lambda part: scaled(part, state.exponent), state.mantissa),)
