"""The edges of bins, for histograms and for a `Grouping`. No integer or date is rounded."""

import math
import operator
from importlib import import_module
from typing import Any

import numpy as np


def checked_edges(edges: np.ndarray) -> np.ndarray:
    if edges.ndim != 1 or len(edges) < 2:
        raise ValueError(f"`bins` must be 1d, with two edges or more, not of shape {edges.shape}")
    if not (edges[:-1] <= edges[1:]).all():
        raise ValueError("`bins` must increase monotonically, when an array")
    return edges


def equal_edges(
    values: np.ndarray, bins: int, range: Any = None, *, is_joint: bool = False
) -> np.ndarray:
    """Return NumPy's edges for bins of equal width.

    The outer edges are widened if rounding to floats would leave an integer outside them.
    """
    numbers = values.astype("u1") if values.dtype == bool else values
    if is_joint:  # In a joint histogram, the range alone decides the edges' type.
        (edges,) = np.histogramdd(numbers[:, None], [bins], [range])[1]
    else:
        edges = np.histogram_bin_edges(numbers, bins, range)
    if range is None and values.size and values.dtype.kind in "iu":
        if edges[0].item() > values.min().item():
            edges[0] = np.nextafter(edges[0], -np.inf)
        if edges[-1].item() < values.max().item():
            edges[-1] = np.nextafter(edges[-1], np.inf)
    return edges


def float_bounds(edges: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, in `dtype`, each bin's lowest value, the value before it, and the highest of all."""
    nearest = edges.astype(dtype)
    # NumPy would round 64-bit integers to compare them with floats. Python does not.
    rounded, exact = (
        array if edges.dtype.kind == "f" else array.astype(object) for array in (nearest, edges)
    )
    starts = np.where(rounded < exact, np.nextafter(nearest, dtype.type(np.inf)), nearest)[:-1]
    highest = np.where(rounded > exact, np.nextafter(nearest, dtype.type(-np.inf)), nearest)[-1:]
    return starts, np.nextafter(starts, dtype.type(-np.inf)), highest


def _time_zone(keys: np.ndarray) -> Any:
    """Return the keys' time zone, or None. NumPy holds dates with a time zone as objects."""
    return getattr(keys[0], "tzinfo", None) if keys.dtype == object and keys.size else None


def _equal_time_edges(times: np.ndarray, bins: int) -> np.ndarray:
    """Return equally spaced edges in seconds or finer, so that a bin need not be whole days."""
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    dtype = np.result_type(times.dtype, f"{times.dtype.kind}8[s]")
    ticks = times.astype(dtype).view("i8")
    first, last = (int(ticks.min()), int(ticks.max())) if ticks.size else (0, 0)
    span = last - first or bins
    return np.array([first - (-span * number // bins) for number in range(bins + 1)]).view(dtype)


def _given_edges(keys: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Convert edges given as text or objects to the keys' kind, keeping the edges' precision."""
    if zone := _time_zone(keys):
        dates = map(import_module("pandas").Timestamp, edges)
        return np.array([date if date.tz else date.tz_localize(zone) for date in dates], object)
    if edges.dtype.kind in "UO" and keys.dtype.kind in "Mm":
        edges = edges.astype(f"{keys.dtype.kind}8")
        return edges.astype(np.result_type(edges, keys))
    if edges.dtype.kind == "U" and keys.dtype.kind in "iuf":
        return edges.astype("f8" if keys.dtype.kind == "f" else f"{keys.dtype.kind}8")
    return edges


def edges_for(keys: np.ndarray, bins: Any) -> np.ndarray:
    if np.ndim(bins):
        return checked_edges(_given_edges(keys, np.asarray(bins)))
    if _time_zone(keys):
        ends = keys.min(), keys.max()
        return np.asarray(import_module("pandas").date_range(*ends, operator.index(bins) + 1))
    if keys.dtype.kind in "Mm":
        return _equal_time_edges(keys, operator.index(bins))
    return equal_edges(keys, bins)


def bins_of(keys: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each key's bin, or -1 if it is in none. The last bin holds its right edge too."""
    starts, last = edges[:-1], edges[-1]
    # NumPy would compare these as float64.
    if keys.dtype.kind in "iu" and edges.dtype.kind in "iuf":
        low, high = np.iinfo(keys.dtype).min, np.iinfo(keys.dtype).max
        reached = [math.ceil(max(start, low)) for start in starts.tolist() if start <= high]
        starts, last = (
            np.array(reached, keys.dtype),
            math.floor(min(max(last.item(), low - 1), high)),
        )
    elif keys.dtype.kind == "f" and edges.dtype.kind in "iu":
        starts, _, (last,) = float_bounds(edges, keys.dtype)
    return np.where(keys <= last, np.searchsorted(starts, keys, "right") - 1, -1)
