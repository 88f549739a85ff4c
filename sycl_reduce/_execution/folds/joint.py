"""A joint histogram. Each sample of a piece gets the number of its cell, and those are counted."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._inputs.views import view_of
from ..._planning.order.values import add_digitizing
from ..._planning.order_statistics import Histogram
from ..._planning.problem import simplify
from ..._planning.requests import Request
from ..partitions import ByAxes
from ..work import Work, forms_of, stored_of
from .base import Fold, Piece
from .sliced import AxesFold

CELL = np.dtype("i4")


@dataclass
class JointFold(AxesFold):
    direct = Fold.direct  # It has none, since each call must find its cells first.

    def partition(self, piece: Piece) -> ByAxes:
        device, operands, histogram = piece.device, dict(piece.operands), self.request.statistic
        assert isinstance(histogram, Histogram)
        shape, outside = operands["x"].shape, histogram.bins - 1
        cells = view_of(device.empty(shape, CELL, operands["x"].owner)[0])
        for number, digitizer in enumerate(histogram.digitizers):
            work = Work(device, Request(digitizer.spec, (), unsigned=digitizer.is_unsigned))
            sample = {"x": operands.pop(digitizer.operand)}
            problem = simplify(work.request, shape, stored_of(sample), ())
            given: Any = {"digitizer": digitizer, "outside": outside, "is_first": not number}
            add = partial(add_digitizing, problem=problem, **given)
            work.run((forms_of(sample), *given.values()), add, {**sample, "cells": cells})
        return ByAxes(self.work(device), {"x": cells, **operands}, self.axes, None)
