"""Minima, maxima and their indices, and first and last values."""

from functools import partial
from typing import Any

import numpy as np

from .._planning.requests import Request
from .operation import Reduction
from .totals import truth
from .types import BOOL, F32, I64, NO_VALUE, U64, Types, nan_if_empty


def ordered(dtype: np.dtype) -> str:
    """An element type that holds every value of `dtype`, in order."""
    if dtype.kind in "fc":
        return np.result_type(dtype, F32).str[1:]
    return "i4" if np.can_cast(dtype, "i4") else "i8"


def _extreme(name: str, types: Types, initial: bool, skip_nan: bool = False) -> Request:
    dtype, operation = types.available(types.dtype), f"{name}imum"
    if dtype == BOOL and not initial:
        # These read bytes as they are, and stop at the first value that decides.
        return truth("all" if name == "min" else "any", types).finished_by(lacks_identity=operation)
    if initial and dtype.kind == types.others.get("out", BOOL).kind == "f":
        dtype = types.chosen(None, dtype)
    given: Any = {"initial": dtype} if initial else {"lacks_identity": operation}
    return types.request("extremes", ordered(dtype), {name: dtype}, skip_nan=skip_nan, **given)


def _first_two(results: list) -> tuple:
    return results[0], results[1]


def _both(types: Types, skipna: bool) -> Request:
    dtype = types.available(types.dtype)
    # With a second input they are those of the differences, which int64 alone computes.
    element = "i8" if "y" in types.others else ordered(dtype)
    results = {"min": dtype, "max": dtype}
    request = types.request(
        "extremes", element, results, skip_nan=skipna, lacks_identity="minimum", gather=_first_two
    )
    return nan_if_empty(request, types)


def _peak_to_peak(types: Types) -> Request:
    dtype = types.available(types.dtype)
    if dtype == BOOL:
        raise TypeError("ptp subtracts, which is not defined for bool")
    out = types.others.get("out", dtype)
    if out != dtype and dtype.kind in "iu":
        dtype = U64  # which holds every difference
    elif dtype.kind == "c" or out.kind != "c":
        dtype = types.chosen(None, dtype)
    request = types.request("extremes", ordered(dtype), {"ptp": dtype}, lacks_identity="maximum")
    return nan_if_empty(request, types)


def _index(name: str, types: Types, skip_nan: bool = False) -> Request:
    if not np.can_cast(out := types.others.get("out", I64), I64):
        raise TypeError(f"out must hold integers that fit int64, not {out}")
    element = ordered(types.available(types.dtype))
    request = types.request(
        "arg",
        element,
        {name: I64},
        skip_nan=skip_nan,
        is_positional=True,
        gives_index=True,
        lacks_identity=name,
    )
    if types.is_masked:
        return request._replace(marks_empty=True).finished_by(marks_missing=NO_VALUE)
    return request.finished_by(marks_missing="All-NaN slice encountered" * request.skip_nan)


def _end(name: str, types: Types, skipna: bool) -> Request:
    dtype = types.available(types.dtype)
    request = types.request(
        "ends",
        ordered(dtype),
        {name: dtype},
        skip_nan=skipna,
        is_positional=True,
        lacks_identity=name,
    )
    return nan_if_empty(request, types)


MIN = Reduction(partial(_extreme, "min"))
MAX = Reduction(partial(_extreme, "max"))
NANMIN = Reduction(partial(_extreme, "min", skip_nan=True))
NANMAX = Reduction(partial(_extreme, "max", skip_nan=True))
MINMAX = Reduction(_both)
PTP = Reduction(_peak_to_peak)
ARGMIN = Reduction(partial(_index, "argmin"))
ARGMAX = Reduction(partial(_index, "argmax"))
NANARGMIN = Reduction(partial(_index, "argmin", skip_nan=True))
NANARGMAX = Reduction(partial(_index, "argmax", skip_nan=True))
FIRST = Reduction(partial(_end, "first"), {"x": "x"})
LAST = Reduction(partial(_end, "last"), {"x": "x"})
