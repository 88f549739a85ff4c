"""What a request becomes when it moves along an axis: its frame, and what short windows give."""

from math import prod
from typing import Any

import numpy as np

from .._inputs.arguments import checked_fill_value
from .._kernels.abi.loads import Boundary
from .._planning.arguments import words_of
from .._planning.order_statistics import Quantiles
from .._planning.requests import Request
from .._planning.running.frames import MAX_WINDOW, Frame, Frames
from .._planning.running.rolling import MAX_RANKED_WINDOW
from .decays import decayed
from .layers import Shape
from .parts import ByWindow
from .quantiles import as_floats
from .types import F32, F64, I64

MOST_REPEATS, SHORT_WINDOW = 8, 1 << 16


def _frame_of(moving: ByWindow, window: int, length: int) -> Frame:
    """Without a boundary, a window is cut down to what the axis can fill."""
    lead = (window - 1) // 2 if moving.center else -moving.with_initial
    back = window - 1 - (window - 1) // 2 * moving.center
    if window and not moving.boundary:
        lead, back = min(lead, length), min(back, length)
        is_prefix = back == length and not moving.center and not isinstance(moving.axis, tuple)
        window = 0 if is_prefix else back + lead + 1
    # A window costs as much as its length, however few values it repeats.
    if moving.boundary and window > (longest := max(MOST_REPEATS * length, SHORT_WINDOW)):
        raise ValueError(
            f"with a boundary, a window over {length} values may take {longest}, not {window}"
        )
    if window > MAX_WINDOW:
        raise ValueError(f"a window may take {MAX_WINDOW} values of an axis, not {window}")
    frame = Frame(length + moving.with_initial, window, lead, reverse=moving.reverse)
    return frame._replace(boundary=moving.boundary if length else Boundary.NONE)


def moving_request(request: Request, *, has_fp64: bool) -> Request:
    if not (statistic := request.statistic):
        return request
    if not isinstance(statistic, Quantiles) or statistic.is_weighted:
        raise TypeError("of the order statistics, only unweighted quantiles can move along an axis")
    return as_floats(request, has_fp64)


def _filled(
    request: Request, frame: Frame, fill_value: Any, *, has_fp64: bool, has_strays: bool
) -> tuple[Request, Frame]:
    """With what a short window gives. For NaN, integer results become floats."""
    if not (frame.min_count or request.statistic or has_strays):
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
    request: Request,
    parts: ByWindow,
    windows: Shape,
    lengths: Shape,
    *,
    has_fp64: bool,
    has_strays: bool,
) -> tuple[Request, Frames]:
    """For axes of those lengths. A stray is a row that is in no group."""
    frames = [_frame_of(parts, *sizes) for sizes in zip(windows, lengths, strict=True)]
    area = prod(frame.window or length for frame, length in zip(frames, lengths, strict=True))
    is_listed = parts.on is not None or parts.groups is not None
    if request.statistic and area > MAX_RANKED_WINDOW and not is_listed:
        raise ValueError(f"a moving quantile's window may take {MAX_RANKED_WINDOW} values at most")
    if frames[1:] and area > MAX_WINDOW:
        raise ValueError(f"a window may take {MAX_WINDOW} values, not {area}")
    if parts.boundary and request.spec.family in ("arg", "ends"):
        raise ValueError(
            "a boundary repeats places, so it cannot go with an op that gives or uses one"
        )
    if parts.alpha is not None:
        request = decayed(request, parts.alpha, has_fp64=has_fp64)
    first = frames[0]._replace(min_count=min(parts.min_count, area + 1, MAX_WINDOW + 1))
    if request.statistic and not first.window:
        # A quantile has no state to carry on, so its prefix is a window that reaches the start.
        first = first._replace(window=max(1, lengths[0] - first.lead))
    request, first = _filled(
        request, first, parts.fill_value, has_fp64=has_fp64, has_strays=has_strays
    )
    fills = {name: getattr(first, name) for name in ("min_count", "fills", "as_floats")}
    return request, (first, *(frame._replace(**fills) for frame in frames[1:]))
