"""What a request becomes when it moves along an axis: its frame, and what short windows give."""

from typing import Any

import numpy as np

from .._inputs.arguments import checked_fill_value
from .._inputs.views import words_of
from .._planning.order_statistics import Quantiles
from .._planning.requests import Request
from .._planning.rolling import MAX_RANKED_WINDOW
from .._planning.scans import MAX_WINDOW, Frame
from .parts import ByWindow
from .quantiles import as_floats
from .types import F32, F64, I64


def _frame_of(moving: ByWindow, length: int) -> Frame:
    """A window is cut down to what the axis can fill. One that always has its start is a scan."""
    lead = min((moving.window - 1) // 2, length) if moving.center else -moving.with_initial
    back = min(moving.window - 1 - (moving.window - 1) // 2 * moving.center, length)
    window = back + lead + 1 if moving.window and (moving.center or back < length) else 0
    if window > MAX_WINDOW:
        raise ValueError(f"a window may take {MAX_WINDOW} values of an axis, not {window}")
    min_count = min(moving.min_count, length + 1, MAX_WINDOW + 1)
    return Frame(length + moving.with_initial, window, lead, min_count, reverse=moving.reverse)


def moving_request(request: Request, *, has_fp64: bool) -> Request:
    if not (statistic := request.statistic):
        return request
    if not isinstance(statistic, Quantiles) or statistic.is_weighted:
        raise TypeError("of the order statistics, only unweighted quantiles can move along an axis")
    return as_floats(request, has_fp64)


def _filled(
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
    if isinstance(statistic := request.statistic, Quantiles):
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


def framed(
    request: Request, parts: ByWindow, length: int, *, has_fp64: bool
) -> tuple[Request, Frame]:
    """For an axis of that length."""
    frame = _frame_of(parts, length)
    if request.statistic and (frame.window or length) > MAX_RANKED_WINDOW:
        raise ValueError(f"a moving quantile's window may take {MAX_RANKED_WINDOW} values at most")
    if request.statistic and not frame.window:
        # A quantile has no state to carry on, so its prefix is a window that reaches the start.
        frame = frame._replace(window=max(1, length - frame.lead))
    return _filled(request, frame, parts.fill_value, has_fp64=has_fp64)
