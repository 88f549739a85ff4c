"""Parts that give a result at each place along an axis: scans, windows, spans and decays."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from .._inputs.arguments import checked_fill_value
from .._inputs.computed import Operands
from .._inputs.times import Times, check_order, halvings_of, times_and_span, times_of
from .._kernels.abi.loads import Boundary
from .._planning.arguments import words_of
from .._planning.cuts import Shape
from .._planning.dtypes import value_type
from .._planning.order_statistics import Quantiles, Ranks
from .._planning.requests import Request
from .._planning.running.frames import MAX_WINDOW, Frame, Frames
from .._planning.running.rolling import MAX_RANKED_WINDOW
from .decays import decayed
from .filters import with_lean_reducers
from .parts import Parts
from .quantiles import as_floats, in_dtype
from .ranks import of_windows
from .slices import check_sortable
from .types import EXACT_FLOATS, F32, F64, I64, Types

MOST_REPEATS, SHORT_WINDOW = 8, 1 << 16


def _exactly(number: Any) -> tuple | None:
    """Return a key for which 0, 0.0 and -0.0 all differ."""
    return None if number is None else (type(number), str(number), np.asarray(number).tobytes())


def _filled(
    request: Request, frame: Frame, fill_value: Any, *, has_fp64: bool, needs_nan: bool
) -> tuple[Request, Frame]:
    """With what a short window gives. For NaN, integer results become floats."""
    cast_to, floating = request.finish.delivered_as, F64 if has_fp64 else F32
    asked_for = request.results[0][1] if request.statistic else cast_to
    if fill_value is not None:
        for _, dtype in request.results:
            checked_fill_value(fill_value, dtype if cast_to is None else cast_to)
    elif asked_for is not None and asked_for.kind not in "fc":
        if needs_nan:
            raise ValueError(f"{asked_for} has no NaN for a short window, so pass a fill_value")
        fill_value = 0
    value = np.asarray(np.nan if fill_value is None else fill_value)
    if value.imag != 0:
        raise ValueError(f"a window's fill_value must be real, not {fill_value!r}")
    value = value.real
    with np.errstate(all="ignore"):
        single, double, integer = (words_of(value.astype(dtype))[0] for dtype in (F32, F64, I64))
    if isinstance(statistic := request.statistic, Quantiles):
        fill = single if request.spec.number_type == F32 else double
        fill = fill if statistic.interpolates else integer
        frame = frame._replace(min_count=max(1, frame.min_count))
        request = request._replace(
            statistic=statistic._replace(min_count=frame.min_count, fill=fill)
        )
    elif fill_value is None and any(dtype.kind not in "fc" for _, dtype in request.results):
        results = tuple((name, t if t.kind in "fc" else floating) for name, t in request.results)
        request, frame = (
            request._replace(results=results),
            frame._replace(as_floats=floating.itemsize),
        )
        integer = double if has_fp64 else single
    return request, frame._replace(fills=(single, double, integer))


def _check_count(times: Times, shape: Shape, axis: int) -> None:
    if (count := len(times.keys)) != shape[axis]:
        raise ValueError(f"on has {count} times for x's {shape[axis]} places along axis {axis}")


def _counts_all(request: Request, operands: Operands) -> bool:
    return not (operands.keys() - {"x"} or request.skip_nan)


@dataclass(eq=False)
class ByPlace(Parts):
    """Unless a subclass says otherwise, a result is of all the values up to its place."""

    axis: Any
    min_count: int
    fill_value: Any
    groups: Any  # labels, a Grouping or None
    # That of a quantile's results. Other ops have a parameter of their own for it.
    dtype: np.dtype | None = field(default=None, kw_only=True)
    noun, takes_out, takes_ranks, are_groups = "window", True, True, False

    def request(self, request: Request, arguments: Mapping[str, Any], *, has_fp64: bool) -> Request:
        request = super().request(request, arguments, has_fp64=has_fp64).tolerating_empty()
        if not (statistic := request.statistic):
            return request
        if isinstance(statistic, Ranks):
            return of_windows(request, has_fp64, are_groups=self.are_groups)
        if not isinstance(statistic, Quantiles) or statistic.is_weighted:
            raise TypeError("of the order statistics, only ranks and unweighted quantiles can move")
        return as_floats(request, has_fp64)

    @property
    def key(self) -> Hashable:
        fill = self.fill_value
        if self.groups is not None or not (fill is None or np.isscalar(fill)):
            return None
        numbers = {name: _exactly(getattr(self, name, None)) for name in ("fill_value", "constant")}
        return tuple((vars(self) | numbers | {"dtype": str(self.dtype)}).values())

    @property
    def divider(self) -> Any:
        return self.groups

    @property
    def has_listed_windows(self) -> bool:
        """Whether the data decides each window's values, which a table must then list."""
        return self.groups is not None

    @property
    def _is_never_short(self) -> bool:
        """Whether every window reaches the `min_count`, provided that every value counts."""
        return self.min_count == 1 and self._has_own_place

    @property
    def _has_own_place(self) -> bool:
        return True

    def times(self, shape: Shape, axis: int) -> Times | None:
        return None

    def _frames(self, shape: Shape, axes: Shape) -> list[Frame]:
        return [Frame(shape[axes[0]])]

    def halvings(self, shape: Shape, axis: int, labels: Callable[[], Any]) -> np.ndarray | None:
        """For a decay by time, the half-lives from each place's predecessor in its group to it."""
        return None

    def _constant(self, operands: Operands) -> np.ndarray:
        return np.array(False)

    def _finally(self, request: Request, operands: Operands, area: int) -> Request:
        return request

    def _moving(self, request: Request, *, has_fp64: bool) -> Request:
        return request

    def _min_count(self, request: Request, operands: Operands) -> int:
        """Integer results get no room for a NaN that cannot occur, since it would round them."""
        dtypes = operands["x"].dtype, *dict(request.results).values()
        has_integers = any(dtype.kind in "biu" for dtype in dtypes)
        is_never_short = self._is_never_short and _counts_all(request, operands)
        return 0 if has_integers and is_never_short else self.min_count

    def _counts(self, request: Request, operands: Operands, area: int) -> range:
        """Return how many values a window that gives a result may have."""
        return range(max(1, self.min_count), area + 1)

    def bind(
        self,
        request: Request,
        operands: Operands,
        axes: Shape,
        *,
        has_fp64: bool,
        skips_rows: bool,
        is_masked: bool,
    ) -> tuple[Request, Frames]:
        """The request that moves, and a frame for each axis. Rows in no group are skipped."""
        shape, min_count = operands["x"].shape, self._min_count(request, operands)
        first, *others = frames = self._frames(shape, axes)
        area = prod(frame.window or shape[axis] for frame, axis in zip(frames, axes, strict=True))
        if isinstance(request.statistic, Ranks):
            if others or not self._has_own_place:
                raise ValueError("a rank's window must have one axis, and must hold its own place")
            check_sortable(request, area if first.boundary else min(area, shape[axes[0]]))
        elif request.statistic and others and area > MAX_RANKED_WINDOW:
            raise ValueError(
                f"a quantile's window over several axes may take {MAX_RANKED_WINDOW} values at most"
            )
        if others and area > MAX_WINDOW:
            raise ValueError(f"a window may take {MAX_WINDOW} values, not {area}")
        request = self._moving(request, has_fp64=has_fp64)
        if self.dtype is not None:
            types = Types(value_type(operands["x"].dtype), has_fp64)
            request = in_dtype(request, types, self.dtype, self._counts(request, operands, area))
        first = first._replace(min_count=min(min_count, area + 1, MAX_WINDOW + 1))
        if request.statistic and not first.window:
            # A quantile has no state to carry on, so its prefix is a window that reaches the start.
            first = first._replace(window=max(1, shape[axes[0]] - first.lead))
        if first.min_count or request.statistic or skips_rows:
            may_be_short = first.min_count or skips_rows or not _counts_all(request, operands)
            needs_nan = bool(may_be_short) and not is_masked
            request, first = _filled(
                request, first, self.fill_value, has_fp64=has_fp64, needs_nan=needs_nan
            )
        places = prod(shape[axis] for axis in axes)
        if request.spec.needs_index and first.as_floats == F32.itemsize and places > EXACT_FLOATS:
            raise ValueError(
                f"without float64, an index past {EXACT_FLOATS} cannot go beside the NaN of a "
                "short window: pass a fill_value, such as -1"
            )
        shared = {name: getattr(first, name) for name in ("min_count", "fills", "as_floats")}
        constant = self._constant(operands)
        shared["constant"] = constant.dtype.str, constant.tobytes()
        frames = [frame._replace(**shared) for frame in (first, *others)]
        return self._finally(request, operands, area), tuple(frames)


@dataclass(eq=False)
class Scan(ByPlace):
    """With no axis, the input is flattened."""

    reverse: bool = False
    with_initial: bool = False  # The first result is of no values.

    def _frames(self, shape: Shape, axes: Shape) -> list[Frame]:
        extra = int(self.with_initial)
        return [Frame(shape[axes[0]] + extra, lead=-extra, reverse=self.reverse)]


@dataclass(eq=False)
class Window(ByPlace):
    """It has a length for its axis, or one for each of a tuple of axes."""

    lengths: Shape
    leads: Shape = (0,)  # from each place to the last one of its window
    boundaries: tuple[Boundary, ...] = (Boundary.NONE,)
    constant: Any = 0

    @property
    def _is_never_short(self) -> bool:
        is_long_enough = self.min_count <= prod(self.lengths)
        return is_long_enough if all(self.boundaries) else super()._is_never_short

    @property
    def _has_own_place(self) -> bool:
        return min(self.leads) >= 0

    def _counts(self, request: Request, operands: Operands, area: int) -> range:
        is_full = all(self.boundaries) and _counts_all(request, operands)
        return range(area, area + 1) if is_full else super()._counts(request, operands, area)

    def _constant(self, operands: Operands) -> np.ndarray:
        if Boundary.CONSTANT not in self.boundaries:
            return super()._constant(operands)
        if operands.keys() - {"x", "mask"}:
            raise ValueError(
                "a constant continues x alone, so it cannot go with a second input or weights"
            )
        dtype = value_type(operands["x"].dtype)
        return checked_fill_value(self.constant, dtype, "constant", "the input's")

    def _finally(self, request: Request, operands: Operands, area: int) -> Request:
        if request.statistic or operands.keys() - {"x", "mask"}:
            return request
        return with_lean_reducers(request, value_type(operands["x"].dtype), area)

    def _frame(self, window: int, lead: int, boundary: Boundary, extent: int) -> Frame:
        """Without a boundary, a window is cut down to what the axis can fill."""
        if not boundary:
            lead, back = min(lead, extent), min(window - 1 - lead, extent)
            is_prefix = back == extent and not (lead or self.lengths[1:])
            window = 0 if is_prefix else back + lead + 1
        elif window > (longest := max(MOST_REPEATS * extent, SHORT_WINDOW)):
            # A window costs as much as its length, however few values it repeats.
            raise ValueError(
                f"with a boundary, a window over {extent} values may take {longest}, not {window}"
            )
        if window > MAX_WINDOW:
            raise ValueError(f"a window may take {MAX_WINDOW} values of an axis, not {window}")
        return Frame(extent, window, lead, boundary=boundary if extent else Boundary.NONE)

    def _frames(self, shape: Shape, axes: Shape) -> list[Frame]:
        order = np.argsort(np.atleast_1d(self.axis) % len(shape))
        return [
            self._frame(self.lengths[n], self.leads[n], self.boundaries[n], shape[axis])
            for n, axis in zip(order, axes, strict=True)
        ]

    def _moving(self, request: Request, *, has_fp64: bool) -> Request:
        if any(self.boundaries) and request.is_positional:
            raise ValueError(
                "a boundary repeats places, so it cannot go with an op that gives or uses one"
            )
        return request


@dataclass(eq=False)
class WholeGroups(ByPlace):
    """Each place's window is all of its group."""

    are_groups = True

    def _frames(self, shape: Shape, axes: Shape) -> list[Frame]:
        return [Frame(length := shape[axes[0]], 2 * length + 1, length)]


@dataclass(eq=False)
class TimeSpan(ByPlace):
    span: Any
    on: Any  # the time of each place
    has_start: bool = False  # whether a window has the times that are exactly a span old
    has_end: bool = True  # and its own place

    @property
    def _has_own_place(self) -> bool:
        return self.has_end

    def _frames(self, shape: Shape, axes: Shape) -> list[Frame]:
        return [Frame(shape[axes[0]], lead=0 if self.has_end else -1)]

    @property
    def key(self) -> None:
        return None

    @property
    def has_listed_windows(self) -> bool:
        return True

    def times(self, shape: Shape, axis: int) -> Times:
        times = times_of(*times_and_span(self.on, self.span, "window"), has_start=self.has_start)
        _check_count(times, shape, axis)
        return times


@dataclass(eq=False)
class Decay(ByPlace):
    alpha: float
    is_recursive: bool = False
    halflife: Any = None  # in the unit of the times, which then decide in the place of alpha
    on: Any = None

    @property
    def key(self) -> Hashable:
        return super().key if self.on is None else None

    def halvings(self, shape: Shape, axis: int, labels: Callable[[], Any]) -> np.ndarray | None:
        if self.on is None:
            return None
        values, span = times_and_span(self.on, self.halflife, "halflife")
        times = times_of(values, span)
        _check_count(times, shape, axis)
        check_order(times, groups := labels())
        return halvings_of(values, span, groups)

    def request(self, request: Request, arguments: Mapping[str, Any], *, has_fp64: bool) -> Request:
        if arguments.get("weights") is not None and (self.is_recursive or self.on is not None):
            raise ValueError("a decay with adjust=False or on= cannot go with weights")
        return super().request(request, arguments, has_fp64=has_fp64)

    def _moving(self, request: Request, *, has_fp64: bool) -> Request:
        request = decayed(request, self.alpha, has_fp64=has_fp64, is_recursive=self.is_recursive)
        return request._replace(has_halvings=self.on is not None)
