"""Running a reduction here and now: bind, drive and deliver, or take the direct path."""

from contextlib import closing
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import Array, Device
from .._inputs.computed import Operands
from .._inputs.views import View, is_writable, view_of
from .._ops.operation import Call, Reduction
from .._ops.parts import ByWindow, Parts
from .._planning.dtypes import value_type
from .._planning.plan import Plan
from .._planning.running.frames import Frame
from . import driver
from .binding import Binder, Bound, kernel_arguments, request_of
from .cache import cached
from .delivery import Delivery
from .folds.base import Outcome, Piece
from .folds.sliced import AxesFold
from .folds.windows import WindowsFold
from .partitions import ByAxes
from .programs import KernelArguments, Program
from .work import can_have_fp64, needs_fp64


def _gathered(bound: Bound, device: Device, out: View | None, progress: Any) -> list[np.ndarray]:
    """The results of all the blocks, on the host."""
    fold, delivery, operands = bound
    shape = fold.result_shape + fold.request.each
    results = [
        np.ma.masked_all(shape, dtype) if has_mask else np.empty(shape, dtype)
        for dtype, has_mask in zip(delivery.dtypes, delivery.masks, strict=True)
    ]
    results = [out.owner] if out and not (out.home or delivery.is_masked) else results
    if prod(shape):
        with closing(driver.outcomes(fold, device, operands, progress)) as outcomes:
            for block, outcome in outcomes:
                first_part = delivery.first_part_of(block)
                found = delivery.finished(device, outcome, first_part, to_host=True)
                for result, part in zip(results, found, strict=True):
                    result[block.place] = part
    return results


def _results(bound: Bound, device: Device, out: View | None, progress: Any = None) -> list[Array]:
    """If kernels could write `out`, that is the one result."""
    fold, delivery, operands = bound
    out, home = out if out and fold.can_write(out, operands) else None, operands["x"].home
    if fold.fits(device, operands) and not progress:
        piece = Piece(device, operands, out=out if out and out.is_readable(device) else None)
        return delivery.finished(device, fold.whole(piece, {}), to_host=not home)
    results = _gathered(bound, device, out, progress)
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


def _is_repeatable(parts: Parts | None) -> bool:
    """Whether they are windows that equal ones can stand for. A fill of 0.0 equals one of -0.0."""
    if not isinstance(parts, ByWindow) or parts.on is not None or parts.groups is not None:
        return False
    return parts.fill_value is None or type(parts.fill_value) is int


class ReductionJob:
    """What the calls of one form share. It keeps no array alive."""

    def __init__(self, call: Call, views: Operands, options: dict[str, Any]) -> None:
        named, x, self.options = options["device"], views["x"], options
        request = request_of(call, views, options, has_fp64=can_have_fp64(views, named))
        self.request, self.on_host = request, x.home is None
        self.device = select.device_for(x.home, named, needs_fp64=needs_fp64(request, views))
        has_numbers = request.discards_imaginary or request.initial is not None
        self.has_arguments = has_numbers or "precheck" in call.arguments
        self.is_direct = False
        self.program: Program | None = None
        if not call.parts:
            self.fold, self.delivery, operands = self._bound(call, views, {})
            self.is_direct = type(self.fold) is AxesFold and self.fold.fits(self.device, operands)
        checks = request.marks_missing, request.refuses_zero, request.delivered_as is not None
        is_masked = self.is_direct and self.delivery.is_masked
        self.is_plain = not ("out" in views or request.each or is_masked or any(checks))

    def _bound(self, call: Call, views: Operands, arguments: KernelArguments) -> Bound:
        return Binder(call, views, self.request, arguments, self.device).bound()

    def _device_for(self, bound: Bound) -> Device:
        may_move = self.on_host and self.options["device"] is None
        return bound.fold.device_for(self.device, bound.operands, may_move=may_move)

    def _direct_partition(self, call: Call, views: Operands) -> ByAxes:
        """Its results have the caller's shape at once."""
        assert isinstance(call.operation, Reduction)
        assert isinstance(self.fold, AxesFold)
        axis, keepdims = call.arguments["axis"], call.arguments["keepdims"]
        operands, _ = call.operation.arranged(views, axis, keepdims)
        partition = self.fold.partition(Piece(self.device, operands))
        partition.shape = self.delivery.shape
        return partition

    def plan(self, call: Call, views: Operands) -> Plan:
        if self.is_direct:
            return self._direct_partition(call, views).plan()
        with self.device.current():
            bound = self._bound(call, views, {})
        return driver.plan(bound.fold, self._device_for(bound), bound.operands)

    def _flat_scan(self, call: Call, bound: Bound, out: View | None) -> list[Array]:
        """For operands that do not flatten: each value alone goes into the result, in C order.

        Where the result's type would round the values, they go into a wider array.
        """
        fold, delivery, operands = bound
        assert isinstance(fold, WindowsFold)
        request, ((name, dtype),) = fold.request, fold.request.results
        is_narrowed = self.options.get("dtype") is not None and dtype.kind in "fc"
        if is_narrowed and not np.can_cast(value_type(operands["x"].dtype), dtype):
            request = request._replace(results=((name, request.spec.number_type),))
        single = replace(fold, request=request, frames=(Frame(fold.shape[-1], 1),))
        copying = Bound(single, delivery._replace(request=request), operands)
        flat = _results(copying, self.device, None)[0].reshape(-1)
        views = {"x": view_of(np.ma.getdata(flat) if delivery.is_masked else flat)}
        assert isinstance(call.operation, Reduction)
        assert isinstance(call.parts, ByWindow)
        call = call._replace(operation=call.operation.original or call.operation)
        request = request_of(call, views, self.options, has_fp64=self.device.limits.has_fp64)
        scan = Binder(call, views, request, fold.arguments, self.device).bound()
        (result,) = _results(scan, self.device, out or (None if fold.frame.lead else views["x"]))
        if not delivery.is_masked:
            return [result]
        initial = [flat.size if fold.frame.reverse else 0] if fold.frame.lead else []
        return [np.ma.masked_array(result, np.insert(np.ma.getmaskarray(flat), initial, False))]

    def _direct_windows(self, call: Call, views: Operands) -> tuple[Program, Delivery] | None:
        """The one program of a scan or a window, if it needs nothing but the operands."""
        with self.device.current():
            fold, delivery, operands = bound = self._bound(call, views, {})
            assert isinstance(fold, WindowsFold)
            is_plain = not (delivery.is_masked or len(delivery.shape) < len(fold.shape))
            if (
                is_plain
                and self._device_for(bound) is self.device
                and fold.fits(self.device, operands)
            ):
                program = fold.lone_program(self.device, operands)
                return (program, delivery) if program else None
        return None

    def run(self, call: Call, views: Operands) -> Any:
        arguments = kernel_arguments(call, self.request) if self.has_arguments else {}
        out, device = views.get("out"), self.device
        if out and not is_writable(out.owner):
            raise ValueError("out is read-only")
        if self.is_direct and not call.progress:
            if not self.program:
                partition = self._direct_partition(call, views)
                self.program = partition.program(partition.launches())
            results, delivery = self.program.run(views, arguments), self.delivery
            if self.is_plain:
                return self.request.gather([r[()] for r in results] if self.on_host else results)
            outcome = Outcome(results)
            if delivery.is_masked:
                outcome = Outcome(results, self._direct_partition(call, views).is_empty())
            results = delivery.finished(device, outcome, to_host=self.on_host)
        elif (
            not (out or call.progress)
            and _is_repeatable(call.parts)
            and (direct := cached((self, call.parts), self._direct_windows, call, views))
        ):
            program, delivery = direct
            outcome = Outcome(program.run(views, arguments))
            results = delivery.finished(device, outcome, to_host=self.on_host)
        else:
            with device.current():
                fold, delivery, _ = bound = self._bound(call, views, arguments)
                assert out is None or isinstance(out, View)
                if delivery.noun == "window" and len(delivery.shape) < len(fold.shape):
                    results = self._flat_scan(call, bound, out)
                else:
                    results = _results(bound, self._device_for(bound), out, call.progress)
        results = delivery.placed(results)
        if out:
            return _written(call, views, device, results[0])
        return self.request.gather([r[()] for r in results] if self.on_host else results)
