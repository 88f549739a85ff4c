"""The times of a window that reaches back by a span, as integers that keep their order."""

import datetime
import math
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .._backends.select import home_of
from . import dlpack
from .arguments import small_on_host
from .containers import keys_and_mask

LONGEST_SPAN = (1 << 64) - 1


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


def _holds_date_objects(on: Any) -> bool:
    """Whether `on` holds dates that need pandas to convert them.

    NumPy has no type for dates with a time zone, nor does it convert Python's dates.
    """
    dtype = getattr(on, "dtype", np.dtype(object))
    has_objects = dtype == np.dtype(object) and np.iterable(on)
    return hasattr(dtype, "tz") or (
        has_objects and any(isinstance(time, datetime.date) for time in on)
    )


def _checked_times(on: Any) -> np.ndarray:
    if home_of(on) or dlpack.is_foreign(on):
        on = small_on_host(on)
    if _holds_date_objects(on):
        pandas = import_module("pandas")
        on = pandas.DatetimeIndex(pandas.to_datetime(on, utc=True)).tz_convert(None).to_numpy()
    values, mask = keys_and_mask(on)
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


def _ticks(window: Any, dtype: np.dtype) -> int:
    """Return the window's span in the time unit of `dtype`, rounded up."""
    if not is_duration(window):
        raise TypeError(
            f"on holds {dtype}, so the window must be a span such as '30D', not {window!r}"
        )
    if not isinstance(window, np.timedelta64):
        try:
            window = import_module("pandas").Timedelta(window).to_timedelta64()
        except ValueError as error:
            raise ValueError(
                f"the window {window!r} is not a fixed span of time: {error}"
            ) from None
    if np.isnat(window) or np.datetime_data(window.dtype)[0] in ("Y", "M", "generic"):
        raise ValueError(f"the window {window!r} is not a fixed span of time")
    tick, unit = (_one_tick(time) for time in (dtype, window.dtype))
    common = np.result_type(tick, unit)
    tick_size, unit_size = (int(time.astype(common).astype("i8")) for time in (tick, unit))
    return -(-int(window.astype("i8")) * unit_size // tick_size)


def times_of(on: Any, window: Any) -> Times:
    values = _checked_times(on)
    if values.dtype.kind in "Mm":
        if np.datetime_data(values.dtype)[0] in ("Y", "M"):
            values = values.astype(f"{values.dtype.kind}8[D]")
        values, span = values.view("i8"), _ticks(window, values.dtype)
    elif is_duration(window):
        raise TypeError(f"on holds {values.dtype}, so the window must be a number, not {window!r}")
    else:
        span = window
    if not span > 0:
        raise ValueError(f"the window must be a positive span, not {window!r}")
    if values.dtype.kind == "f":
        values = values.astype("f8", copy=False)
        return Times(float_keys(values), float_keys(values - span), 0)
    if values.dtype == np.uint64:
        values = values.view("i8") ^ np.iinfo("i8").min
    keys = np.ascontiguousarray(values, "i8")
    return Times(keys, keys, math.ceil(min(span, LONGEST_SPAN)))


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
