"""Calls that give a result at every place along an axis: scans and moving windows."""

from math import prod
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import Array, Device
from .._inputs.arguments import checked_axes, checked_fill_value, value_type
from .._inputs.computed import Operands
from .._inputs.views import flattened, is_writable, view_of, words_of
from .._ops.operation import Call, Moving, Parts, Reduction
from .._ops.quantiles import TOP_K, as_floats
from .._ops.types import F32, F64, I64
from .._planning import rolling, watchdog
from .._planning.order_statistics import Quantiles
from .._planning.plan import Plan
from .._planning.requests import Request
from .._planning.scans import MAX_WINDOW, Frame
from .fetching import staging
from .masked_results import lenient
from .passes import Pass, RunningPieces, result_shape, swept
from .programs import KernelArguments
from .reductions import bound, cast, initial_words, written
from .work import Shape, Work, emptiness, placed


def frame_of(moving: Moving, length: int) -> Frame:
    """A window is cut down to what the axis can fill. One that always has its start is a scan."""
    lead = min((moving.window - 1) // 2, length) if moving.center else -moving.with_initial
    back = min(moving.window - 1 - (moving.window - 1) // 2 * moving.center, length)
    window = back + lead + 1 if moving.window and (moving.center or back < length) else 0
    if window > MAX_WINDOW:
        raise ValueError(f"a window may take {MAX_WINDOW} values of an axis, not {window}")
    min_count = min(moving.min_count, length + 1, MAX_WINDOW + 1)
    return Frame(length + moving.with_initial, window, lead, min_count, reverse=moving.reverse)


def _cannot_move() -> TypeError:
    return TypeError("of the order statistics, only unweighted quantiles can move along an axis")


def moving_request(request: Request, *, has_fp64: bool) -> Request:
    if not (statistic := request.statistic):
        return request
    if not isinstance(statistic, Quantiles) or statistic.is_weighted:
        raise _cannot_move()
    return as_floats(request, has_fp64)


def filled(
    request: Request, frame: Frame, fill_value: Any, *, has_fp64: bool
) -> tuple[Request, Frame]:
    """With what a short window gives. For NaN, integer results become floats."""
    if not frame.min_count and not request.statistic:
        return request, frame
    cast_to, floating = request.delivered_as, F64 if has_fp64 else F32
    if fill_value is not None:
        for _, dtype in request.results:
            checked_fill_value(fill_value, dtype if cast_to is None else cast_to)
    elif cast_to is not None and cast_to.kind not in "fc":
        raise ValueError(f"{cast_to} has no NaN for a short window, so pass a fill_value")
    value = np.asarray(np.nan if fill_value is None else fill_value)
    if value.imag != 0:
        raise ValueError(f"a window's fill_value must be real, not {fill_value!r}")
    value = value.real
    with np.errstate(all="ignore"):
        single, double, integer = (words_of(value.astype(dtype))[0] for dtype in (F32, F64, I64))
    if statistic := request.statistic:
        fill = single if request.spec.number_type == F32 else double
        return request._replace(
            statistic=statistic._replace(min_count=max(1, frame.min_count), fill=fill)
        ), frame
    if fill_value is None and any(dtype.kind not in "fc" for _, dtype in request.results):
        results = tuple((name, t if t.kind in "fc" else floating) for name, t in request.results)
        request, frame = (
            request._replace(results=results),
            frame._replace(as_floats=floating.itemsize),
        )
        integer = double if has_fp64 else single
    return request, frame._replace(fills=(single, double, integer))


class RunningJob:
    noun = "place"

    def __init__(self, operation: Reduction, views: Operands, options: dict) -> None:
        if (operation.original or operation) is TOP_K:
            raise _cannot_move()
        if options.pop("axis") is not None or options.pop("keepdims"):
            raise TypeError("the op's own axis= and keepdims= do not apply to a scan or a window")
        self.operation, self.options = operation, options
        self.work, self.on_host = self._bound(views), views["x"].home is None

    def _bound(self, views: Operands) -> Work:
        work = bound(self.operation, views, dict(self.options), has_parts=True)
        has_fp64 = work.device.limits.has_fp64
        return work._replace(request=moving_request(lenient(work.request), has_fp64=has_fp64))

    def _arranged(self, parts: Parts, views: Operands) -> tuple[Work, dict[str, Any], Frame]:
        """With no axis, the operands are flattened if that needs no copy."""
        operands, axis = self.operation.arranged(views, parts.axis, False)
        if axis is None or not operands["x"].shape:
            flat = {name: flattened(view) for name, view in operands.items()}
            operands, axis = (flat, axis or 0) if all(flat.values()) else (operands, -1)
        axes, work = checked_axes(axis, len(shape := operands["x"].shape)), self.work
        frame, limit = frame_of(parts.keys, shape[axes[0]]), rolling.MAX_RANKED_WINDOW
        if work.request.statistic and (frame.window or shape[axes[0]]) > limit:
            raise ValueError(f"a moving quantile's window may take {limit} values at most")
        if work.request.statistic and not frame.window:
            # A quantile has no state to carry on, so its prefix is a window that reaches the start.
            frame = frame._replace(window=max(1, shape[axes[0]] - frame.lead))
        request, frame = filled(
            work.request, frame, parts.fill_value, has_fp64=work.device.limits.has_fp64
        )
        device = self._device_for(frame, operands)
        return work._replace(device=device, request=request, axes=axes), operands, frame

    def _device_for(self, frame: Frame, operands: Operands) -> Device:
        """Host data passes over a GPU whose watchdog would not wait for so long a window."""
        device = self.work.device
        if not (frame.window and device.limits.has_watchdog):
            return device
        formulas = [view.stored.formula for view in operands.values()]
        longest = watchdog.longest_window(device.limits, formulas)
        if frame.window > longest and self.on_host and self.options["device"] is None:
            device = select.nearest_to_host()
        if frame.window > longest and device.limits.has_watchdog:
            raise ValueError(
                f"a window of {frame.window} values could keep {device.limits.name} busy until its "
                f"watchdog resets it; the limit there is {longest}, so use the CPU device"
            )
        return device

    def plan(self, call: Call, views: Operands) -> Plan:
        assert call.parts is not None
        work, operands, frame = self._arranged(call.parts, views)
        with work.device.current():
            if staging(work.device, operands) and operands["x"].size:
                return next(RunningPieces(work, operands, frame).passes())[2].plan()
            return Pass(work, operands, frame).plan()

    def _flat(
        self, moving: Moving, work: Work, operands: Operands, words: KernelArguments, out: Any
    ) -> list[Array]:
        """Each value alone goes into the result, in C order, and the scan is of that.

        Where the result's type would round the values, they go into a wider array.
        """
        request, x = work.request, operands["x"]
        ((name, dtype),) = request.results
        is_narrowed = self.options.get("dtype") is not None and dtype.kind in "fc"
        if is_narrowed and not np.can_cast(value_type(x.dtype), dtype):
            request = request._replace(results=((name, request.spec.number_type),))
        (single,) = swept(work._replace(request=request), operands, Frame(x.shape[-1], 1), words)
        flat = view_of(single.reshape(-1))
        own, frame = self._bound({"x": flat})._replace(axes=(0,)), frame_of(moving, flat.size)
        return swept(own, {"x": flat}, frame, words, out or (None if frame.lead else flat))

    def run(self, call: Call, views: Operands) -> Any:
        assert call.parts is not None
        (work, operands, frame), parts, out = (
            self._arranged(call.parts, views),
            call.parts,
            views.get("out"),
        )
        request, words, x = work.request, initial_words(work.request, call), operands["x"]
        is_flat = parts.axis is None and len(x.shape) > 1
        shape = (
            (x.size + parts.keys.with_initial,) if is_flat else result_shape(x.shape, work, frame)
        )
        if out and out.shape != request.each + shape:
            raise ValueError(
                f"out has shape {out.shape}, but the result has shape {request.each + shape}"
            )
        if out and not is_writable(out.owner):
            raise ValueError("out is read-only")
        if not out:
            work.check_room(shape, on_host=self.on_host)
        with work.device.current():
            is_masked = self.operation.gives_masked and self.on_host and parts.fill_value is None
            mask = _short(work, operands, frame, shape) if is_masked else None
            if is_flat:
                results = self._flat(parts.keys, work, operands, words, out)
            else:
                results = swept(work, operands, frame, words, out)
            results = placed(request, cast(work, results), None)
            if self.on_host:
                results = [
                    r if isinstance(r, np.ndarray) else work.device.to_host(r) for r in results
                ]
            if mask is not None:
                results = [
                    np.ma.masked_array(r, np.broadcast_to(mask, r.shape).copy()) for r in results
                ]
            if not out:
                return request.gather(results)
            return written(call, views, work, results[0])


def _short(work: Work, operands: Operands, frame: Frame, shape: Shape) -> np.ndarray:
    """The mask of a result: a scan keeps its input's, and a window is masked if it is too short."""
    mask = operands.get("mask") or view_of(True).broadcast_to(operands["x"].shape, "x")
    own = (
        frame._replace(as_floats=0, fills=(0, 0, 0))
        if frame.min_count
        else Frame(mask.shape[work.axes[0]], 1)
    )
    (has_values,) = swept(
        emptiness(work.device)._replace(axes=work.axes), {"x": mask, "mask": mask}, own, {}
    )
    is_short = ~(
        has_values if isinstance(has_values, np.ndarray) else work.device.to_host(has_values)
    )
    if is_short.size == prod(shape):
        return is_short.reshape(shape)
    axis = min(work.axes[0], len(shape) - 1)
    place = shape[axis] - 1 if frame.reverse else 0
    is_short = is_short.reshape(*shape[:axis], shape[axis] - 1, *shape[axis + 1 :])
    return np.insert(is_short, place, False, axis)
