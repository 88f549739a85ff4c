"""Normalisation layers. A piece has the whole of the axes that are reduced."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from ..._backends.device import Device
from ..._inputs.computed import Operands
from ..._inputs.views import View
from ..._planning.cuts import Needs, Region, Shape
from ..._planning.normalising.layers import Layer, add_layer, memory_order
from ..._planning.plan import Plan
from ..cache import cached
from ..programs import Program, number_words
from ..work import forms_of, stored_of
from .base import Carry, Fold, Outcome, Piece


@dataclass
class LayerFold(Fold):
    """Its results are the output, and then the statistics, which lack the reduced axes."""

    layer: Layer
    converted: Mapping[str, np.dtype]
    running: Mapping[str, View]  # the statistics that the call moves, where the caller has them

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
        along = [region[axis] for axis in self.layer.weight_axes]
        return {n: view.window(region if n == "x" else along) for n, view in operands.items()}

    def plan(self, piece: Piece) -> Plan:
        shape, stored = piece.operands["x"].shape, stored_of(piece.operands)
        add = partial(add_layer, layer=self.layer, shape=shape, operands=stored)
        return self.work(piece.device).plan(add)

    def loaded(self, piece: Piece) -> tuple[Program, list[int] | None]:
        """The program, and the transposition from its output to x's axes."""
        request, running = self.request, self.layer.running_spec
        order = memory_order(piece.operands["x"].stored)
        words = number_words(request.number, request.spec.number_type)
        if running:
            words |= number_words(request.number, running.number_type, "running_number")
        axes = None if order == sorted(order) else np.argsort(order).tolist()
        return Program(piece.device, self.plan(piece), words), axes

    def whole(self, piece: Piece, carry: Carry) -> Outcome:
        key = piece.device, self.layer, self.policy, forms_of(piece.operands)
        program, axes = cached(key, self.loaded, piece)
        output, *statistics = program.run(piece.operands, self.arguments)
        for name, original in self.running.items():
            if (moved := piece.operands[name]).owner is not original.owner:
                values = piece.device.to_host(moved.owner).view(moved.dtype)
                original.owner[piece.region[1]] = values
        return Outcome([output.transpose(axes) if axes else output, *statistics])
