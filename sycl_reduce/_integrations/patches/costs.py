"""Which calls we do faster than the original, and in no more memory. A `min_size` overrides it.

A threshold is the size from which a call, once its kernel is loaded, is clearly faster and saves a
millisecond or so. Programs repeat their calls, and load each kernel only once.
`python -m benchmarks.gains` checks them on awkward data.
"""

import math
from typing import Any

import numpy as np

from .admission import Admitted, axes_of
from .mechanism import NEVER, Offer

# No smaller call is taken, however slow, so a script of small arrays never starts the device.
SMALLEST = 1 << 16


def _by_exponent(names: dict[int, str]) -> dict[str, int]:
    return {name: 1 << exponent for exponent, each in names.items() for name in each.split()}


THRESHOLDS = _by_exponent(
    {
        23: "sum prod ptp nanmin nanmax mean",
        22: "cumprod cumulative_prod count average",
        21: "nansum nanprod nanargmin nanargmax cumsum cumulative_sum nancumprod",
        20: "var std nanmean nancumsum",
        19: "nanvar nanstd quantile percentile histogram",
        18: "median nanmedian nanquantile nanpercentile",
        17: "histogram2d histogramdd",
    }
)
# NumPy reads these at about the speed of memory, or stops at the first value that decides them.
THRESHOLDS |= dict.fromkeys(("min", "max", "argmin", "argmax", "count_nonzero"), NEVER)
THRESHOLDS |= dict.fromkeys(("any", "all"), NEVER)
# It is slow, though, where its inner loop is short, and it copies the array for indices of columns.
CHEAP = frozenset(
    ["sum", "prod", "ptp", "mean", "min", "max", "nanmin", "nanmax", "argmin", "argmax"]
)
AWKWARD, SHORT_LOOP = 1 << 21, 48

MASKED = _by_exponent({21: "sum min max", 20: "mean", 18: "var std", 16: "median"})
BESIDE_BOTTLENECK = _by_exponent(
    {22: "nanmean nansum", 20: "nanvar nanstd nanmin nanmax", 18: "nanmedian"}
)
STATISTICS = _by_exponent(
    {
        19: "zscore moment",
        18: "skew kurtosis median_abs_deviation iqr mode",
        17: "describe rankdata binned_statistic_dd",
    }
)
REGION_SUMS, REGION_ORDERS = 1 << 18, 1 << 17
MOVING_TABLES = _by_exponent({18: "sum mean count var std min max", 16: "median quantile"})
DECAYED_TABLES = _by_exponent({19: "mean", 18: "var"})
RANKED = 1 << 17

# xarray's other work, beside flox and Bottleneck.
GROUPED = ROLLING = WEIGHTED = FILLED = 1 << 18
PAIRED = FITTED = 1 << 18
WINDOWED = 1 << 20  # in a sliding window view, whose every window the original reads
# numbagg compiles each loop for a second or more, in every process. That outweighs any call.
BESIDE_NUMBAGG = SMALLEST
# With fewer values behind each result, a cheap reduction is mostly the writing of its results.
MIN_DEPTH = 8

# `python -m benchmarks.gains --all` shows the cases behind these. We go through a slice again for
# each quantile, and through a long one in rounds, with a table of counts for each quantile.
MAX_QUANTILES, LONG_SLICE, COUNTS_BYTES, MIN_DISORDER = 5, 4000, 4096, 0.25
LONGEST_QUANTILE_WINDOW = 1024  # Our kernels take no more.
WITHOUT_SCRATCH = "sum", "mean", "prod", "nanmin", "nanmax"  # NumPy needs only their result.
FEW_RESULTS = 1 << 19
VALUES_PER_EDGE = 128  # The host's work on an edge of a bin takes what we save on so many values.


def _by_stride(data: Any) -> list[int]:
    long_axes = (axis for axis, extent in enumerate(data.shape) if extent > 1)
    return sorted(long_axes, key=lambda axis: abs(data.strides[axis])) or [0]


def is_across_rows(data: Any, axis: Any) -> bool:
    """Whether neighbours in memory belong to different results."""
    return _by_stride(data)[0] not in axes_of(axis, data.ndim)


def lowest_threshold(name: str) -> int:
    return min(THRESHOLDS[name], AWKWARD if name in CHEAP else NEVER)


def of_numpy(name: str, x: np.ndarray, axes: tuple[int, ...]) -> int:
    if name not in CHEAP:
        return THRESHOLDS[name]
    fastest, *others = _by_stride(x)
    loop = x.shape[fastest]
    for axis in others:
        if (axis in axes) != (fastest in axes):
            break
        loop *= x.shape[axis]
    is_widened = name == "mean" and x.dtype.kind != "f"
    is_copied = name.startswith("arg") and fastest not in axes
    return AWKWARD if loop < SHORT_LOOP or is_widened or is_copied else THRESHOLDS[name]


def of_filter(kind: str, lengths: dict[int, int], image: np.ndarray, dtype: np.dtype) -> int:
    """`kind` is "mean", "extreme" or "rank", and `dtype` is the result's."""
    return SMALLEST if kind == "rank" else 1 << 18


def of_matrix(columns: int) -> int:
    return max(SMALLEST, (1 << 21) // max(columns, 1))


def are_spans_faster(name: str) -> bool:
    return True


def check_gain_of_moving_quantiles(offer: Offer, window: int) -> None:
    pass


def check_gain_of_ranks(offer: Offer, x: np.ndarray, axes: tuple[int, ...]) -> None:
    pass


def check_gain_of_moving_sums(admitted: Admitted, axis: Any) -> None:
    """Beside numbagg and Bottleneck, which subtract the value that leaves."""
    is_slow = not admitted.is_host or is_across_rows(admitted.data, axis)
    admitted.offer.require_gain(is_slow, "the original is as fast along the rows")


def check_depth(offer: Offer, depth: Any) -> None:
    offer.require_gain(depth >= MIN_DEPTH, f"each result is of fewer than {MIN_DEPTH} values")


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


def check_gain_of_quantiles(offer: Offer, x: np.ndarray, axes: tuple[int, ...], count: int) -> None:
    """Beside a partition in compiled code, which is fast where its branches can be predicted."""
    depth = math.prod(x.shape[axis] for axis in axes)
    offer.require_gain(count <= MAX_QUANTILES, f"it has more than {MAX_QUANTILES} quantiles")
    is_lean = depth <= LONG_SLICE or depth * x.itemsize >= count * COUNTS_BYTES
    offer.require_gain(is_lean, "our counts would take more memory than the original's copy")
    is_close = count > 3 or (depth > LONG_SLICE and x.dtype.char != "f")
    if is_close and depth >= 32 and offer.min_size is None:
        is_noisy = _disorder(x, axes) >= MIN_DISORDER
        offer.require_gain(is_noisy, "the original is faster for sorted or tied values")


def check_gain(
    offer: Offer, name: str, x: np.ndarray, axes: tuple[int, ...], quantiles: int
) -> None:
    """Beside NumPy's function of that name."""
    depth = math.prod(x.shape[axis] for axis in axes)
    check_depth(offer, depth)
    if name.startswith(("cum", "nancum")) and x.dtype.char in "lLqQ":
        offer.require_gain(
            is_across_rows(x, axes), "NumPy scans such integers as fast along the rows"
        )
    steps = [abs(x.strides[n]) for n in range(x.ndim) if n not in axes and x.shape[n] > 1]
    if name in WITHOUT_SCRATCH and x.size // depth > FEW_RESULTS:
        is_in_order = steps == sorted(steps)[::-1]
        offer.require_gain(is_in_order, "our result would have to be copied into NumPy's order")
    # For these, NumPy goes through the slices in Python, and that takes most of its time.
    is_looped = name in ("nanquantile", "nanpercentile") and x.dtype.kind == "f" and depth <= 1024
    if quantiles and not is_looped:
        check_gain_of_quantiles(offer, x, axes, quantiles)


def check_gain_of_bins(offer: Offer, size: int, counts: np.ndarray) -> None:
    is_few = sum(counts.shape) * VALUES_PER_EDGE <= size and 2 * counts.size <= size
    offer.require_gain(is_few, f"the original is faster for {counts.size:,} bins")
