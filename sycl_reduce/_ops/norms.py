"""Norms, dot products and logsumexp."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._inputs.computed import Operand
from .._planning.dtypes import real_type
from .._planning.requests import Request
from .operation import Reduction
from .types import BOOL, Types


def _norm(types: Types, ord: Any) -> Request:
    ord = 2 if ord is None else ord
    if not isinstance(ord, Real) or math.isnan(ord):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    result = real_type(types.inexact)
    if ord == 2:
        return types.request("squares", types.working(types.inexact), {"norm": result})
    choices: dict[Any, tuple[str, str, dict]] = {
        0: ("sum", "sum", {"magnitude": 2}),
        1: ("sum", "sum", {}),
        # The largest magnitude starts from 0, so that an empty vector has a norm.
        math.inf: ("extremes", "max", {"initial": result, "number": 0}),
        -math.inf: (
            "extremes",
            "min",
            {"lacks_identity": "minimum", "marks_empty": types.is_masked},
        ),
    }
    family, name, given = choices.get(ord, ("power_norm", "norm", {"number": float(ord)}))
    return types.request(family, types.working(result), {name: result}, **{"magnitude": 1} | given)


def _logsumexp(types: Types, dtype: Any) -> Request:
    if types.dtype.kind == "c":
        raise TypeError(f"logsumexp needs real numbers, not {types.dtype}")
    if (result := types.chosen(dtype, types.inexact)).kind != "f":
        raise TypeError(f"logsumexp gives a real float, not {result}")
    return types.request("logsumexp", types.working(result), {"logsumexp": result})


def _dot(types: Types, dtype: Any) -> Request:
    types = types.of(np.result_type(types.dtype, types.others["y"]))
    asked = types.available(types.dtype if dtype is None else dtype)
    if not np.can_cast(types.dtype, asked, "same_kind"):
        raise TypeError(f"cannot compute a vecdot of {types.dtype} in {np.dtype(dtype)}")
    if not np.can_cast(asked, out := types.others.get("out", asked), "same_kind"):
        raise TypeError(f"cannot store a vecdot of {asked} in out of {out}")
    if (result := types.chosen(dtype, types.dtype)).kind in "fc":
        return types.request("dot", types.working(result), {"sum": result})
    # 32-bit lanes wrap, which a result of up to 32 bits does anyway.
    element = "i4" if np.can_cast(np.result_type(types.dtype, result), "i4") else "i8"
    return types.request("integer_sum", element, {"any" if result == BOOL else "sum": result})


def _moved(view: Operand, source: int, target: int) -> Operand:
    axes = list(range(len(view.shape)))
    axes.insert(target % len(axes), axes.pop(normalize_axis_index(source, len(axes))))
    return view.with_axes(axes)


def _align_vectors(views: dict[str, Operand], axis: int, keepdims: bool) -> int:
    if not (views["x"].shape and views["y"].shape):
        raise ValueError("vecdot needs inputs with at least one dimension")
    x, y = (_moved(views[name], axis, -1) for name in "xy")
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"vecdot needs vectors of one length, not {x.shape[-1]} and {y.shape[-1]}")
    shape, place = np.broadcast_shapes(x.shape, y.shape), axis if keepdims else -1
    views["x"], views["y"] = (_moved(v.broadcast_to(shape, "x"), -1, place) for v in (x, y))
    if mask := views.get("mask"):
        # It has the inputs' shape, with the vectors along `axis`.
        rank = max(len(mask.shape), len(shape))
        mask = mask.broadcast_to((1,) * (rank - len(mask.shape)) + mask.shape, "where")
        views["mask"] = _moved(_moved(mask, axis, -1), -1, place)
    return place


VECTOR_NORM = Reduction(_norm, {"x": "x"})
LOGSUMEXP = Reduction(_logsumexp, {"x": "x"})
VECDOT = Reduction(_dot, {"x": "x1", "y": "x2"}, _align_vectors, required=("y",))
