"""Calls that reduce arrays over axes."""

import warnings
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import Array
from .._inputs.arguments import checked_axes, checked_initial, refuse_empty, result_shape
from .._inputs.computed import Operands
from .._inputs.views import is_writable
from .._ops.operation import Call, Reduction
from .._planning.plan import Plan
from .._planning.requests import Request
from .pieces import Pieces, staging
from .programs import Program, Words, number_words
from .work import Work, check_results, needs_fp64, types_of


def initial_words(request: Request, call: Call) -> Words:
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
    device = select.device_for(views["x"].home, named, needs_fp64=needs_fp64(request, views))
    return Work(device, request, (), policy)


def check_identity(request: Request, operands: Operands, axes: tuple[int, ...]) -> None:
    if request.lacks_identity and "mask" in operands and not request.marks_empty:
        raise ValueError(
            f"reduction operation '{request.lacks_identity}' does not have an identity, "
            "so to use a where mask one has to specify 'initial'"
        )
    if request.lacks_identity and not all(operands["x"].shape[axis] for axis in axes):
        raise refuse_empty(request.lacks_identity)


def cast(work: Work, results: list[Array]) -> list[Array]:
    if (dtype := work.request.delivered_as) is None:
        return results
    (result,) = results
    return [
        result.astype(dtype) if isinstance(result, np.ndarray) else work.device.stage(result, dtype)
    ]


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
        if (out := views.get("out")) and out.shape != self.shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {self.shape}")
        request = self.request = self.work.request
        check_identity(request, operands, axes)
        self.is_direct = not staging(self.work, operands)
        self.has_chores = request.discards_imaginary or request.initial is not None
        self.program: Program | None = None
        self.is_plain = not out and not any(
            [request.marks_missing, request.refuses_zero, request.delivered_as is not None]
        )

    def _pieces(self, views: Operands) -> Pieces:
        return Pieces(self.work, self.arranged(views)[0])

    def plan(self, call: Call, views: Operands) -> Plan:
        if self.is_direct:
            return self.work.plan(self.arranged(views)[0], self.shape)
        pieces = self._pieces(views)
        return self.work.plan(pieces.at(tuple(map(slice, pieces.piece))), self.shape)

    def run(self, call: Call, views: Operands, progress: Callable | None = None) -> Any:
        request = self.request
        words = initial_words(request, call) if self.has_chores else None
        if "out" in views and not is_writable(views["out"].owner):
            raise ValueError("out is read-only")
        if self.is_direct and not progress:
            self.program = self.program or self.work.loaded(self.plan(call, views))
            results = self.program.run(views, words)
        else:
            with self.work.device.current():
                results = self._pieces(views).run(self.shape, words or {}, progress or bool)
        if not self.is_plain:
            check_results(request, results)
            results, home = cast(self.work, results), views["x"].home
            if "out" in views:
                # The result is complete before this copy, so `out` may overlap the input.
                with self.work.device.current():
                    (home.arrays if home else np).copyto(views["out"].owner, results[0], "unsafe")
                return call.arguments["out"]
        return request.gather([result[()] for result in results] if self.on_host else results)
