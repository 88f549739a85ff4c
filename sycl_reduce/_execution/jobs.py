"""Running a call here and now: bind, drive and deliver, or take the direct path."""

from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import Array, Device
from .._inputs.computed import Operands
from .._inputs.views import View, is_writable
from .._ops.operation import Call
from .._planning.arguments import ERROR
from .._planning.plan import Plan
from . import driver
from .binding import Binder
from .delivery import Bound, Delivery
from .folds.base import NONE_EMPTY, Outcome, Piece
from .folds.sliced import AxesFold
from .layers import bound_layer
from .partitions import ErrorFlag
from .programs import Program
from .work import can_have_fp64, needs_fp64

# A program, the fold that finds the empty slices of a masked array, and the delivery.
Direct = tuple[Program, AxesFold | None, Delivery]


def _results(bound: Bound, device: Device, out: View | None, progress: Any) -> list[Array]:
    """If kernels could write `out`, that is the one result."""
    fold, delivery, operands = bound
    out, home = out if out and fold.can_write(out, operands) else None, operands["x"].home
    if fold.fits(device, operands) and not progress:
        piece = Piece(device, operands, out=out if out and out.is_readable(device) else None)
        return delivery.finished(device, fold.whole(piece, {}), to_host=not home)
    fills_out = out and not (out.home or delivery.is_masked)
    results = [out.owner] if out and fills_out else delivery.allocated(fold.result_shape)
    if any(result.size for result in results):
        with closing(driver.outcomes(fold, device, operands, progress)) as outcomes:
            for block, outcome in outcomes:
                found = delivery.finished(device, outcome, block.place, to_host=True)
                delivery.store(results, block, found)
    results = delivery.assembled(results)
    return [device.stage(result, result.dtype) for result in results] if home else results


def _written(call: Call, views: Operands, device: Device, result: Array) -> Array:
    """The call's `out`. The result is complete before this copy, so that may overlap the input."""
    out, target, home = call.arguments["out"], views["out"].owner, views["x"].home
    if isinstance(out, np.ma.MaskedArray):
        out.mask = np.ma.getmaskarray(result)
    elif np.ma.is_masked(result):
        raise ValueError("a slice has only masked values, so out must be a masked array")
    if result is not target:
        with device.current():
            (home.arrays if home else np).copyto(target, result, "unsafe")
    return out


class Job:
    """What the calls of one form share. It keeps no array alive."""

    def __init__(self, call: Call, views: Operands) -> None:
        named, home = call.arguments["device"], views["x"].home
        request = self.request = call.request(views, has_fp64=can_have_fp64(views, named))
        self.device = select.device_for(home, named, needs_fp64=needs_fp64(request, views))
        self.may_move, self.on_host = home is None and named is None, home is None
        self.gives_scalars, finish = self.on_host and not request.layer, request.finish
        blends = request.layer and request.layer.blends
        has_numbers = blends or request.takes_initial or finish.discards_imaginary
        self.has_arguments = has_numbers or "precheck" in call.arguments
        checks = finish.marks_missing, finish.refuses_zero, finish.delivered_as is not None
        self.needs_finishing = bool(request.each or any(checks))
        # Windows write `out` themselves, and where that lies is no part of the form.
        is_alike = not call.parts or (call.parts.key is not None and "out" not in views)
        self.may_be_direct = is_alike and all(view.home is home for view in views.values())
        self.direct: Direct | None = None

    def _bound(self, call: Call, views: Operands) -> tuple[Bound, Device]:
        with self.device.current():
            if self.request.layer:
                bound = bound_layer(call, views, self.request, self.device)
            else:
                bound = Binder(call, views, self.request, self.device).bound()
        return bound, bound.fold.device_for(self.device, bound.operands, may_move=self.may_move)

    def _direct(self, bound: Bound, views: Operands) -> Direct | None:
        """Later calls of this form need no binding, if one program reads their arrays in place."""
        (fold, delivery, operands), device = bound, self.device
        is_in_place = all(view.owner is views[name].owner for name, view in operands.items())
        if not (is_in_place and fold.fits(device, operands)):
            return None
        with device.current():
            program = fold.direct(device, operands, delivery.shape)
        masked = fold if isinstance(fold, AxesFold) and fold.finds_empty else None
        return (program, masked, delivery) if program and (masked or not fold.finds_empty) else None

    def _refuse(self, call: Call, views: Operands) -> None:
        """A kernel has found a table to be bad, and cutting it finds the culprit."""
        (fold, _, operands), _ = self._bound(call, views)
        fold.for_pieces(operands)

    def plan(self, call: Call, views: Operands) -> Plan:
        (fold, _, operands), device = self._bound(call, views)
        return driver.plan(fold, device, operands)

    def run(self, call: Call, views: Operands) -> Any:
        direct, device, out = None if call.progress else self.direct, self.device, views.get("out")
        if not direct:
            bound, device = self._bound(call, views)
        arguments = call.words(self.request, views) if self.has_arguments else {}
        if out and not is_writable(out.owner):
            raise ValueError("out is read-only")
        if not direct and self.may_be_direct and device is self.device and not call.progress:
            direct = self.direct = self._direct(bound, views)
            self.may_be_direct = direct is not None
        if direct:
            program, masked, delivery = direct
            if ERROR in program.plan._inputs:
                flag = ErrorFlag.new(device, partial(self._refuse, call, views))
                results = flag.run(program, views, arguments)
                flag.check()
            else:
                results = program.run(views, arguments)
            if masked or self.needs_finishing:
                empty = (
                    masked.shaped(device, views, delivery.shape).is_empty()
                    if masked
                    else NONE_EMPTY
                )
                found = delivery.finished(device, Outcome(results, empty), to_host=self.on_host)
                results = delivery.placed(found)
        else:
            bound.fold.arguments, delivery = arguments, bound.delivery
            with device.current():
                target = out.arrays[0] if out else None
                results = delivery.placed(_results(bound, device, target, call.progress))
        if out:
            return _written(call, views, device, results[0])
        results = [result[()] for result in results] if self.gives_scalars else results
        return delivery.request.finish.gather(results)
