"""Normalisation layers. A piece has the whole of the axes that are reduced."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from ..._backends.device import Device
from ..._inputs.computed import Operands
from ..._planning.cuts import Needs, Region, Shape
from ..._planning.normalising.layers import add_layer
from ..._planning.plan import Add, Plan
from ..programs import Program
from ..work import forms_of, stored_of
from .base import Carry, Fold, Outcome, Piece


@dataclass
class LayerFold(Fold):
    """Its results are the output, and then the statistics, which lack the reduced axes."""

    weight_axes: Shape
    converted: Mapping[str, np.dtype]
    running: Operands  # the statistics that the call moves, where the caller has them

    @property
    def result_shape(self) -> Shape:
        return self.shape

    def needs(self) -> Needs:
        depth = prod(self.shape[axis] for axis in self.axes)
        return Needs(self.axes, depth, least_depth=max(1, depth))

    def casts(self) -> Mapping[str, np.dtype]:
        return self.converted

    def fits(self, device: Device, operands: Operands) -> bool:
        return not self.converted and super().fits(device, operands)

    def operands_at(self, operands: Operands, region: Region) -> Operands:
        along = [region[axis] for axis in self.weight_axes]
        return {n: view.window(region if n == "x" else along) for n, view in operands.items()}

    def _add(self, operands: Operands) -> Add:
        return lambda b: add_layer(b, self.request, operands["x"].shape, stored_of(operands))

    def plan(self, piece: Piece) -> Plan:
        return self.work(piece.device).plan(self._add(piece.operands), piece.operands)

    def direct(self, device: Device, operands: Operands, shape: Shape) -> Program:
        return self.work(device).program(forms_of(operands), self._add(operands), operands)

    def whole(self, piece: Piece, carry: Carry) -> Outcome:
        device, operands, region, _ = piece
        results = self.direct(device, operands, operands["x"].shape).run(operands, self.arguments)
        for name, original in self.running.items():
            if (moved := operands[name]).owner is not original.owner:
                original.owner[region[1]] = device.to_host(moved.owner).view(moved.dtype)
        return Outcome(results)
