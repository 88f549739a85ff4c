"""Which calls we do faster than the original, and in no more memory. A `min_size` overrides it.

Each threshold is the size at which we save the 10 ms that a kernel takes to load from disk, in the
layout that suits the original best. `python -m benchmarks.thresholds` measures them.
"""

import math
from typing import Any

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
GROUPED = ROLLING = WEIGHTED = DECAYED = FILLED = 1 << 22
PAIRED, RANKED = 1 << 21, 1 << 20
# numbagg is slow across the rows of an array, and fast along them.
ACROSS_ROWS, ALONG_ROWS, DECAYED_ALONG_ROWS = 1 << 22, 1 << 26, 1 << 27
# With fewer values behind each result, a cheap reduction is mostly the writing of its results.
MIN_DEPTH = 8


def is_across_rows(data: Any, axis: Any) -> bool:
    """Whether neighbours in memory belong to different results."""
    long_axes = [number for number in range(data.ndim) if data.shape[number] > 1]
    fastest = min(long_axes, key=lambda number: abs(data.strides[number]), default=0)
    return fastest not in axes_of(axis, data.ndim)


def check_gain(name: str, x: Any, axes: tuple[int, ...], quantiles: int) -> None:
    if math.prod(x.shape[axis] for axis in axes) < MIN_DEPTH:
        raise LeftError("each result is of only a few values")


def check_gain_of_groups(name: str, x: Any, groups: Any) -> None:
    """The groups lie along the last axis."""
    if name not in ("median", "quantile") and not is_across_rows(x, -1) and x.size < ALONG_ROWS:
        raise LeftError("the original is as fast along the rows")
