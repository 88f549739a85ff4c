"""Calls that reduce arrays over axes."""

import warnings
from collections.abc import Mapping
from copy import copy
from functools import partial
from math import prod
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import Array
from .._inputs.arguments import checked_axes, checked_initial, refuse_empty, result_shape
from .._inputs.computed import Operands
from .._inputs.views import is_writable
from .._ops.operation import Call, Reduction
from .._planning.order_statistics import Top
from .._planning.plan import Plan
from .._planning.requests import Request
from .fetching import staging
from .masked_results import lenient, with_masks
from .pieces import Pieces
from .programs import KernelArguments, Program, number_words
from .rankings import RankedPieces
from .work import Work, check_results, needs_fp64, placed, types_of


def initial_words(request: Request, call: Call) -> KernelArguments:
    """Also the warning that every call owes."""
    if request.discards_imaginary:
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=5)
    if request.initial is None or request.number is not None:
        return {}
    initial = checked_initial(call.arguments["initial"], request.initial)
    return number_words(initial, request.spec.number_type)


def bound(operation: Reduction, views: Operands, options: dict, *, has_parts: bool) -> Work:
    """The request and its device. It takes the options that it uses."""
    named, policy = options.pop("device"), options.pop("policy")
    types = types_of(views, named, may_be_empty=has_parts or "mask" in views)
    request = operation.bind(types, **options)
    if operation.gives_masked and views["x"].home is None:
        request = lenient(request)
    device = select.device_for(views["x"].home, named, needs_fp64=needs_fp64(request, views))
    return Work(device, request, (), policy)


def check_identity(request: Request, operands: Mapping[str, Any], axes: tuple[int, ...]) -> None:
    depth = prod(operands["x"].shape[axis] for axis in axes)
    if isinstance(top := request.statistic, Top) and top.k > depth:
        raise ValueError(f"k={top.k} is past the axis, which has {depth} values")
    if request.lacks_identity and "mask" in operands and not request.marks_empty:
        raise ValueError(
            f"reduction operation '{request.lacks_identity}' does not have an identity, "
            "so to use a where mask one has to specify 'initial'"
        )
    if request.lacks_identity and not depth:
        raise refuse_empty(request.lacks_identity)


def pieces_of(work: Work, operands: Operands, progress: Any = None) -> Pieces | RankedPieces:
    return (
        RankedPieces(work, operands) if work.request.statistic else Pieces(work, operands, progress)
    )


def cast(work: Work, results: list[Array]) -> list[Array]:
    if (dtype := work.request.delivered_as) is None:
        return results
    (result,) = results
    return [
        result.astype(dtype) if isinstance(result, np.ndarray) else work.device.stage(result, dtype)
    ]


def written(call: Call, views: Operands, work: Work, result: Array) -> Array:
    """The call's `out`. The result is complete before this copy, so that may overlap the input."""
    out, target, home = call.arguments["out"], views["out"].owner, views["x"].home
    if isinstance(out, np.ma.MaskedArray):
        out.mask = np.ma.getmaskarray(result)
    elif np.ma.is_masked(result):
        raise ValueError("a slice has only masked values, so out must be a masked array")
    if result is not target:
        with work.device.current():
            (home.arrays if home else np).copyto(target, result, "unsafe")
    return out


class ReductionJob:
    """What the calls of one form share."""

    def __init__(self, operation: Reduction, views: Operands, options: dict) -> None:
        axis, keepdims = options.pop("axis"), options.pop("keepdims")
        # A cached job must keep no array alive.
        self.arranged = partial(operation.arranged, axis=copy(axis), keepdims=keepdims)
        operands, axis = self.arranged(views)
        axes = checked_axes(axis, len((x := operands["x"]).shape))
        self.shape, self.on_host = result_shape(x.shape, axes, keepdims), x.home is None
        self.work = bound(operation, views, options, has_parts=False)._replace(axes=axes)
        request = self.request = self.work.request
        if (out := views.get("out")) and out.shape != (shape := request.each + self.shape):
            raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
        check_identity(request, operands, axes)
        self.work.check_room(self.shape, on_host=self.on_host, axis=min(axes, default=0))
        self.is_direct = not staging(self.work.device, operands)
        self.has_chores = request.discards_imaginary or request.initial is not None
        self.program: Program | None = None
        self.is_masked = operation.gives_masked and self.on_host
        checks = (
            request.marks_missing,
            request.refuses_zero,
            request.delivered_as is not None,
            request.each,
        )
        self.is_plain = not (out or self.is_masked or any(checks))

    def plan(self, call: Call, views: Operands) -> Plan:
        operands, _ = self.arranged(views)
        if self.is_direct:
            return self.work.plan(operands, self.shape)
        piece = pieces_of(self.work, operands).first()
        return self.work.plan(piece, result_shape(piece["x"].shape, self.work.axes, keepdims=True))

    def _delivered(self, call: Call, views: Operands, results: list, is_empty: Any) -> Any:
        check_results(self.request, results)
        results = cast(self.work, results)
        if self.is_masked:
            results = with_masks(self.request, results, is_empty)
        results = placed(self.request, results, min(self.work.axes, default=0))
        if "out" not in views:
            return self.request.gather([r[()] for r in results] if self.on_host else results)
        return written(call, views, self.work, results[0])

    def run(self, call: Call, views: Operands) -> Any:
        request, work, is_empty = self.request, self.work, None
        words = initial_words(request, call) if self.has_chores else None
        if "out" in views and not is_writable(views["out"].owner):
            raise ValueError("out is read-only")
        if self.is_direct and not call.progress:
            self.program = self.program or work.loaded(self.plan(call, views))
            results = self.program.run(views, words)
            if self.is_masked:
                is_empty = work.is_empty(self.arranged(views)[0]).reshape(self.shape)
        else:
            pieces = pieces_of(work, self.arranged(views)[0], call.progress)
            with work.device.current():
                results, is_empty = pieces.run(self.shape, words or {}, asks_empty=self.is_masked)
        if not self.is_plain:
            return self._delivered(call, views, results, is_empty)
        return request.gather([result[()] for result in results] if self.on_host else results)
