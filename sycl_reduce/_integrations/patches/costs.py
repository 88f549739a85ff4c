"""Which calls we do faster than the original, and in no more memory. A `min_size` overrides it.

Each threshold is the size at which we save the 10 ms that a kernel takes to load from disk, in the
layout that suits the original best. `python -m benchmarks.thresholds` measures them.
"""

import math
from typing import Any

import numpy as np

from .admission import axes_of
from .mechanism import NEVER, LeftError

_BY_EXPONENT = {
    27: "sum prod ptp nanmin nanmax mean average",
    25: "cumprod cumulative_prod",
    24: "count nansum nanprod nanargmin nanargmax",
    23: "var std nanmean nancumprod",
    22: "nanvar nanstd quantile percentile cumsum nancumsum cumulative_sum",
    21: "median nanmedian nanquantile nanpercentile histogram",
    18: "histogram2d histogramdd",
}
THRESHOLDS = {
    name: 1 << exponent for exponent, names in _BY_EXPONENT.items() for name in names.split()
}
# NumPy reads these at about the speed of memory, or stops at the first value that decides them.
THRESHOLDS |= dict.fromkeys(("min", "max", "argmin", "argmax", "count_nonzero"), NEVER)
THRESHOLDS |= dict.fromkeys(("any", "all"), NEVER)

# xarray's other work, beside flox, numbagg and Bottleneck.
GROUPED = ROLLING = WEIGHTED = FILLED = 1 << 22
WINDOWED = 1 << 23  # in a sliding window view, whose every window the original reads
PAIRED, RANKED = 1 << 21, 1 << 20
# numbagg is slow across the rows of an array, and fast along them.
ACROSS_ROWS, ALONG_ROWS = 1 << 22, 1 << 26
# With fewer values behind each result, a cheap reduction is mostly the writing of its results.
MIN_DEPTH = 8

# `python -m benchmarks.gains --all` shows the cases behind these. We go through a slice again for
# each quantile, and through a long one in rounds, with a table of counts for each quantile.
MAX_QUANTILES, LONG_SLICE, COUNTS_BYTES, MIN_DISORDER = 5, 4000, 4096, 0.25
WITHOUT_SCRATCH = "sum", "mean", "prod", "nanmin", "nanmax"  # NumPy needs only their result.
FEW_RESULTS = 1 << 19
VALUES_PER_EDGE = 128  # The host's work on an edge of a bin takes what we save on so many values.


def is_across_rows(data: Any, axis: Any) -> bool:
    """Whether neighbours in memory belong to different results."""
    long_axes = [number for number in range(data.ndim) if data.shape[number] > 1]
    fastest = min(long_axes, key=lambda number: abs(data.strides[number]), default=0)
    return fastest not in axes_of(axis, data.ndim)


def _disorder(x: np.ndarray, axes: tuple[int, ...]) -> float:
    """How often neighbours lie on different sides of their slice's median, in a fixed sample.

    It is about 0.5 for noise, and near 0 for sorted, smooth or heavily tied values.
    """
    kept = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
    slices, rates = np.moveaxis(x, axes, range(-len(axes), 0)), []
    for number in np.linspace(0, math.prod(kept) - 1, 5, dtype=int):
        values = slices[np.unravel_index(number, kept) if kept else ()]
        runs = values.flat[np.linspace(0, values.size - 32, 32, dtype=int)[:, None] + np.arange(32)]
        if (known := np.sort(runs[runs == runs])).size:
            sides = runs < known[known.size // 2], runs <= known[known.size // 2]
            rates.append(max((side[:, 1:] != side[:, :-1]).mean() for side in sides))
    return float(np.mean(rates)) if rates else 0.5


def check_gain_of_quantiles(x: np.ndarray, axes: tuple[int, ...], count: int) -> None:
    """Beside a partition in compiled code, which is fast where its branches can be predicted."""
    depth = math.prod(x.shape[axis] for axis in axes)
    if count > MAX_QUANTILES:
        raise LeftError("the original is faster for so many quantiles")
    if depth > LONG_SLICE and depth * x.itemsize < count * COUNTS_BYTES:
        raise LeftError("our counts would take more memory than the original's copy")
    is_close = count > 3 or (depth > LONG_SLICE and x.dtype.char != "f")
    if is_close and depth >= 32 and _disorder(x, axes) < MIN_DISORDER:
        raise LeftError("the original is faster for sorted or tied values")


def check_gain(name: str, x: np.ndarray, axes: tuple[int, ...], quantiles: int) -> None:
    """Beside NumPy's function of that name."""
    depth = math.prod(x.shape[axis] for axis in axes)
    if depth < MIN_DEPTH:
        raise LeftError("each result is of only a few values")
    if (
        name.startswith(("cum", "nancum"))
        and x.dtype.char in "lLqQ"
        and not is_across_rows(x, axes)
    ):
        raise LeftError("NumPy scans such integers as fast along the rows")
    steps = [abs(x.strides[n]) for n in range(x.ndim) if n not in axes and x.shape[n] > 1]
    if name in WITHOUT_SCRATCH and steps != sorted(steps)[::-1] and x.size // depth > FEW_RESULTS:
        raise LeftError("our result would have to be copied into NumPy's order")
    # For these, NumPy goes through the slices in Python, and that takes most of its time.
    is_looped = name in ("nanquantile", "nanpercentile") and x.dtype.kind == "f" and depth <= 1024
    if quantiles and not is_looped:
        check_gain_of_quantiles(x, axes, quantiles)


def check_gain_of_bins(size: int, counts: np.ndarray) -> None:
    if sum(counts.shape) * VALUES_PER_EDGE > size or 2 * counts.size > size:
        raise LeftError("the original is faster for so many bins")


def check_gain_of_groups(name: str, x: Any, groups: Any) -> None:
    """The groups lie along the last axis."""
    if name not in ("median", "quantile") and not is_across_rows(x, -1) and x.size < ALONG_ROWS:
        raise LeftError("the original is as fast along the rows")
