"""The times of a window that reaches back by a span, as integers that keep their order."""

import datetime
import math
import re
import sys
from collections.abc import Iterable
from fractions import Fraction
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .._backends.select import home_of
from . import dlpack, units
from .arguments import small_on_host
from .containers import keys_and_mask

LONGEST_SPAN = (1 << 64) - 1
SPAN = re.compile(
    r"""
    \+?(-?\d+(\.\d+)?\ *[^\W\d]+(,\ )?\ *)*  (\d+:\d\d:\d\d(\.\d+)?)?  # as in "1 days 02:00:00"
    | P(\d+W)?(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?  # ISO 8601, without months and years
    """,
    re.VERBOSE,
)


class Times(NamedTuple):
    """The times of the places along an axis, and the span of a window.

    Place `q` is in the window of a later place `p` if `reaches[p] - keys[q] < span`.
    """

    keys: np.ndarray
    reaches: np.ndarray
    span: int

    def window(self, cut: slice) -> "Times":
        keys = self.keys[cut]
        return Times(keys, keys if self.reaches is self.keys else self.reaches[cut], self.span)

    def start_of(self, place: int) -> int:
        """Return the first place in the window of `place`. The keys must never fall."""
        earliest = int(self.reaches[place]) - self.span + 1
        if earliest <= int(self.keys[0]):
            return 0
        return min(place, int(self.keys.searchsorted(earliest)))


def is_duration(window: Any) -> bool:
    return isinstance(window, str | datetime.timedelta | np.timedelta64)


def float_keys(values: np.ndarray) -> np.ndarray:
    """Map floats to integers in the same order, as the kernels' `tying_key` does."""
    bits = (values + 0).view(f"i{values.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits).astype("i8")


def _as_ticks(times: Any) -> np.ndarray:
    """Dates and durations for which NumPy has no type, or which it leaves as objects."""
    pandas, first = import_module("pandas"), next(iter(times))
    if isinstance(first, pandas.Period):
        return np.asarray(pandas.PeriodIndex(times).to_timestamp())
    if isinstance(first, datetime.timedelta):
        return np.asarray(pandas.to_timedelta(times))
    if hasattr(first, "calendar"):  # cftime's have calendars of their own.
        return np.array([time - first for time in times], "m8[us]")
    return np.asarray(pandas.DatetimeIndex(pandas.to_datetime(times, utc=True)).tz_convert(None))


def _are_times(objects: Iterable[Any]) -> bool:
    """Text is not among them, since "01/02" is one day here and another there."""
    period = getattr(sys.modules.get("pandas"), "Period", ())
    kinds: Any = datetime.date, datetime.timedelta, np.datetime64, period
    return all(issubclass(k, kinds) or hasattr(k, "calendar") for k in set(map(type, objects)))


def _checked_times(on: Any) -> np.ndarray:
    if home_of(on) or dlpack.is_foreign(on):
        on = small_on_host(on)
    dtype = getattr(on, "dtype", None)
    is_pandas = hasattr(on, "isna") and (hasattr(dtype, "tz") or hasattr(dtype, "freq"))
    if is_pandas and len(on) and not on.isna().any():
        on = _as_ticks(on)  # pandas' own types need not become objects first.
    elif isinstance(on, list | tuple) and _are_times(time for time in on if time is not None):
        is_numpys = all(isinstance(time, np.datetime64) for time in on)
        on = on if is_numpys else np.fromiter(on, object, len(on))
    values, mask = keys_and_mask(on)
    if values.dtype == object and values.ndim == 1:
        mask = import_module("pandas").isna(values) | (False if mask is None else mask)
        if mask.any():
            values = np.zeros(len(values))
        elif values.size and _are_times(values):
            values = _as_ticks(values)
    if values.ndim != 1:
        raise ValueError(f"on must have one axis, not shape {values.shape}")
    if values.dtype.kind not in "iufMm":
        raise TypeError(f"on must hold numbers or dates, not {values.dtype}")
    is_missing = mask
    if values.dtype.kind in "fMm" and (mask is None or not mask.any()):
        is_missing = ~np.isfinite(values)
    if is_missing is not None and is_missing.any():
        raise ValueError(f"on has a missing or infinite time, at place {is_missing.argmax()}")
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _one_tick(dtype: np.dtype) -> np.timedelta64:
    unit: Any = np.datetime_data(dtype)
    return np.timedelta64(1, unit)


def _spelled_out(text: str) -> str:
    """A span as pandas' `Timedelta` should read it. That guesses at much which it does not know."""
    if (text := text.strip()).isalpha() and not text.startswith("P"):
        text = f"1{text}"
    # In pandas' frequencies "MS" is the start of a month, and `Timedelta` ignores the case.
    if not SPAN.fullmatch(text) or not text or re.search(r"\d\s*(MS|Ms|mS)\b", text):
        raise ValueError("write numbers with their units, such as '30D' or '1h 30min'")
    return text


def _ticks(window: Any, dtype: np.dtype, name: str) -> Fraction:
    """Return the window's span in the time unit of `dtype`."""
    if not is_duration(window):
        raise TypeError(
            f"on holds {dtype}, so the {name} must be a span such as '30D', not {window!r}"
        )
    if not isinstance(window, np.timedelta64):
        try:
            span = _spelled_out(window) if isinstance(window, str) else window
            window = import_module("pandas").Timedelta(span).to_timedelta64()
        except ValueError as error:
            raise ValueError(
                f"the {name} {window!r} is not a fixed span of time: {error}"
            ) from None
    if np.isnat(window) or np.datetime_data(window.dtype)[0] in ("Y", "M", "generic"):
        raise ValueError(f"the {name} {window!r} is not a fixed span of time")
    tick, unit = (_one_tick(time) for time in (dtype, window.dtype))
    common = np.result_type(tick, unit)
    tick_size, unit_size = (int(time.astype(common).astype("i8")) for time in (tick, unit))
    return Fraction(int(window.astype("i8")) * unit_size, tick_size)


def times_and_span(on: Any, window: Any, name: str) -> tuple[np.ndarray, Any]:
    """Return the times as float64 or as int64, and the span in their unit."""
    units.within([on, window], f"on= and the {name}")
    values = _checked_times(on)
    if values.dtype.kind in "Mm":
        if np.datetime_data(values.dtype)[0] in ("Y", "M"):
            values = values.astype(f"{values.dtype.kind}8[D]")
        values, span = values.view("i8"), _ticks(window, values.dtype, name)
    elif is_duration(window):
        raise TypeError(f"on holds {values.dtype}, so the {name} must be a number, not {window!r}")
    else:
        span = window
    if not span > 0:
        raise ValueError(f"the {name} must be a positive span, not {window!r}")
    if values.dtype.kind == "f":
        return values.astype("f8", copy=False), span
    if values.dtype == np.uint64:
        values = values.view("i8") ^ np.iinfo("i8").min
    return np.ascontiguousarray(values, "i8"), span


def times_of(values: np.ndarray, span: Any, *, has_start: bool = False) -> Times:
    """With `has_start`, a window also has the times that are exactly a span old."""
    if values.dtype.kind == "f":
        return Times(float_keys(values), float_keys(values - span), int(has_start))
    span = min(span, LONGEST_SPAN - has_start)
    return Times(values, values, math.floor(span) + 1 if has_start else math.ceil(span))


def halvings_of(values: np.ndarray, span: Any, labels: np.ndarray | None) -> np.ndarray:
    """Return how many half-lives lie between each place and the one before it in its group."""
    order = slice(None) if labels is None else labels.argsort(kind="stable")
    steps = np.diff(ordered := values[order], prepend=ordered[:1])
    halvings = np.empty(len(values))
    with np.errstate(over="ignore"):
        # Where a group starts, the step means nothing, and no value is there to age by it.
        halvings[order] = abs(steps if steps.dtype.kind == "f" else steps.view("u8")) / float(span)
    return halvings


def check_order(times: Times, labels: np.ndarray | None = None) -> None:
    """Raise ValueError if the times ever fall. With labels, each group is checked alone."""
    keys, places = times.keys, None
    falls = keys[1:] < keys[:-1]
    if labels is not None and falls.any():
        places = labels.argsort(kind="stable")
        keys, labels = keys[places], labels[places]
        falls = (keys[1:] < keys[:-1]) & (labels[1:] == labels[:-1]) & (labels[1:] >= 0)
    if falls.any():
        first = falls.argmax()
        before, after = (first, first + 1) if places is None else places[first : first + 2]
        raise ValueError(
            f"the times in on= must never fall, but do from place {before} to place {after}; "
            "sort the rows by time first"
        )
