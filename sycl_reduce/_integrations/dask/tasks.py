"""What workers run. Each task is one step of a fold, on the worker's own device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._backends import select
from ..._backends.device import Device
from ..._errors import DeviceError
from ..._execution.delivery import Delivery
from ..._execution.folds.base import Carry, Fold, Outcome, Piece
from ..._execution.folds.sliced import Saved, SlicedFold
from ..._execution.operands import operand_views
from ..._execution.work import needs_fp64, on_host
from ..._inputs.containers import as_declared, host_array
from ..._inputs.expressions import Expression
from ..._inputs.terms import Term
from ..._inputs.views import SINGLE
from ..._planning.cuts import Region, length_of


def _joined(cells: Any, dtype: np.dtype, axis: int = 0) -> Any:
    """One array of chunks that are nested in a list for each axis."""
    if not isinstance(cells, list):
        return as_declared(cells if select.home_of(cells) else host_array(cells), dtype)
    first, *others = (_joined(cell, dtype, axis + 1) for cell in cells)
    arrays = home.arrays if (home := select.home_of(first)) else np
    return arrays.concatenate([first, *others], axis=axis) if others else first


class BlockTasks(NamedTuple):
    """The steps of one block. `cells` has the chunks of a piece, for each array."""

    fold: Fold
    delivery: Delivery
    place: Region
    operands: dict[str, Term]  # Each array is there as its place among the arrays.
    dtypes: list[np.dtype]  # of the arrays
    named_device: Any

    @property
    def _sliced(self) -> SlicedFold:
        assert isinstance(self.fold, SlicedFold)
        return self.fold

    def _device(self, home: Device | None = None) -> Device:
        steps = (step for term in self.operands.values() for step in term.steps)
        is_wide = needs_fp64(self.fold.request, {}) or any(step.dtype in SINGLE for step in steps)
        device = select.device_for(home, self.named_device, needs_fp64=is_wide)
        if is_wide and not device.limits.has_fp64:
            raise DeviceError(f"this reduction needs float64, which {device.limits.name} lacks")
        return device

    def _piece(self, region: Region, cells: Sequence) -> Piece:
        arrays = list(map(_joined, cells, self.dtypes))
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        inputs = {
            n: Expression(t.over(arrays.__getitem__), shape) for n, t in self.operands.items()
        }
        views = operand_views({name: name for name in inputs}, inputs, self.named_device)
        if not all(map(length_of, region)):  # It was given some chunk, to stand for none.
            window = [slice(None if length_of(cut) else 0) for cut in region]
            views = {name: view.window(window) for name, view in views.items()}
        may_move = not views["x"].home and self.named_device is None
        device = self.fold.device_for(self._device(views["x"].home), views, may_move=may_move)
        with device.current():
            return Piece(
                device, {n: view.within_reach(device) for n, view in views.items()}, region
            )

    def _finished(self, device: Device, outcome: Outcome) -> Outcome:
        results = self.delivery.finished(device, outcome, self.place, to_host=True)
        return Outcome(results, carry={n: on_host(device, a) for n, a in outcome.carry.items()})

    def whole(self, region: Region, cells: Sequence, carry: Carry) -> Outcome:
        piece = self._piece(region, cells)
        with piece.device.current():
            return self._finished(piece.device, self.fold.whole(piece, carry))

    def read(self, number: int, region: Region, cells: Sequence, earlier: Saved | None) -> Saved:
        """`earlier` is what the round before this one concluded."""
        piece = self._piece(region, cells)
        with piece.device.current():
            state = earlier and self._sliced.merged(number - 1, piece.device, [earlier])
            return Saved.of(self._sliced.read(number, piece, state))

    def merge(self, number: int, saved: Sequence[Saved]) -> Saved:
        with (device := self._device()).current():
            return Saved.of(self._sliced.merged(number, device, saved))

    def conclude(self, number: int, saved: Sequence[Saved], *, is_last: bool) -> Saved | Outcome:
        with (device := self._device()).current():
            (state := self._sliced.merged(number, device, saved)).conclude(number)
            return (
                self._finished(device, self._sliced.outcome(state)) if is_last else Saved.of(state)
            )


def carry_of(outcome: Outcome) -> Carry:
    return outcome.carry


def result_of(outcome: Outcome, number: int) -> np.ndarray:
    return outcome.results[number]
