"""Which calls we do faster than the original, and in no more memory. A `min_size` overrides it.

A threshold is the size from which a call, once its kernel is loaded, is clearly faster and saves a
millisecond or so. Programs repeat their calls, and load each kernel only once.
`python -m benchmarks.gains` checks them on awkward data.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .admission import axes_of
from .mechanism import NEVER, LeftError, Offer

# No smaller call is taken, however slow, so a script of small arrays never starts the device.
SMALLEST = 1 << 16


def _by_exponent(names: dict[int, str]) -> dict[str, int]:
    return {name: 1 << exponent for exponent, each in names.items() for name in each.split()}


THRESHOLDS = _by_exponent(
    {
        23: "sum prod ptp nanmin nanmax mean",
        22: "cumprod cumulative_prod count average",
        21: "nansum nanprod nanargmin nanargmax cumsum cumulative_sum nancumprod var std",
        20: "nanmean nancumsum nanvar nanstd",
        19: "median nanmedian quantile percentile histogram",
        18: "nanquantile nanpercentile",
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

MASKED = _by_exponent({23: "min max", 22: "sum mean", 20: "var std", 18: "median"})
BESIDE_BOTTLENECK = _by_exponent(
    {22: "nanmean nansum", 21: "nanvar nanstd nanmin nanmax", 20: "nanmedian"}
)
STATISTICS = _by_exponent(
    {
        21: "zscore moment iqr",
        20: "skew kurtosis mode",
        19: "describe median_abs_deviation",
        18: "rankdata binned_statistic_dd",
    }
)
FILTERS = _by_exponent({20: "mean", 19: "extreme", 18: "rank"})
NETWORK_AREA, SHORT_RANKED_BYTES = 128, 256  # of a window whose rank a network finds quickly
REGIONS = 1 << 19
MOVING_TABLES = _by_exponent(
    {20: "mean", 19: "sum count var std min max", 17: "median quantile rank"}
)
DECAYED_TABLES = TABLE_MEDIANS = 1 << 20
RANKED, RANKED_GROUPS = 1 << 18, 16  # In fewer groups, pandas ranks sorted or tied values as fast.
VOTERS = 64  # SciPy finds the mode of more values as fast, since few of them differ.
SPANNED_COLUMNS = 8  # Fewer do not pay for our work on the times.
MATRIX_COLUMNS = 4  # Fewer leave most of our lanes empty.

# xarray's other work, beside flox and Bottleneck.
GROUPED, ROLLING = 1 << 19, 1 << 18
WEIGHTED = 1 << 22
PAIRED, FITTED = 1 << 19, 1 << 17
WINDOWED = 1 << 20  # in a sliding window view, whose every window the original reads
# numbagg compiles each loop for a second or more, in every process. That outweighs any call.
BESIDE_NUMBAGG = SMALLEST
# With fewer values behind each result, a cheap reduction is mostly the writing of its results.
MIN_DEPTH = 8

# `python -m benchmarks.gains --all` shows the cases behind these. We go through a slice again for
# each quantile, and through a long one in rounds, with a table of counts for each quantile.
MAX_QUANTILES, LONG_SLICE, COUNTS_BYTES, MIN_DISORDER = 5, 4000, 4096, 0.25
NARROWED_SLICE = (
    12_000  # From this length, order and ties along memory slow us less than they do NumPy.
)
TIED_MEDIAN_WINDOW = 40  # Beyond it, a pair of heaps is faster than we are for heavily tied values.
LARGEST_QUANTILE_BOX = 1024  # Over several axes, our kernels take no more.
WITHOUT_SCRATCH = "sum", "mean", "prod", "nanmin", "nanmax"  # NumPy needs only their result.
FEW_RESULTS = 1 << 19
VALUES_PER_EDGE = 128  # The host's work on an edge of a bin takes what we save on so many values.


def _by_stride(data: Any) -> list[int]:
    long_axes = (axis for axis, extent in enumerate(data.shape) if extent > 1)
    return sorted(long_axes, key=lambda axis: abs(data.strides[axis])) or [0]


def is_across_rows(data: Any, axis: Any) -> bool:
    """Whether neighbours in memory belong to different results."""
    return _by_stride(data)[0] not in axes_of(axis, data.ndim)


def is_scattered(x: np.ndarray) -> bool:
    """Whether most of each cache line holds other values, as for a column of a wide table."""
    return abs(x.strides[_by_stride(x)[0]]) > 2 * x.itemsize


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


def of_matrix(columns: int) -> int:
    return max(SMALLEST, (1 << 21) // max(columns, 1))


def gains_on_times(table: np.ndarray) -> bool:
    return table.size >= SPANNED_COLUMNS * len(table)


def gains_on_moving_sums(data: Any, axis: Any) -> bool:
    """Beside numbagg and Bottleneck, which subtract the value that leaves."""
    return not isinstance(data, np.ndarray) or is_across_rows(data, axis)


def check_depth(offer: Offer, depth: Any) -> None:
    offer.require_gain(depth >= MIN_DEPTH, f"each result is of fewer than {MIN_DEPTH} values")


def _sampled_runs(x: np.ndarray, axes: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Rows of neighbouring values, from fixed places in each of a few slices."""
    kept = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
    slices = np.moveaxis(x, axes, range(-len(axes), 0))
    for number in np.linspace(0, math.prod(kept) - 1, 5, dtype=int):
        values = slices[np.unravel_index(number, kept) if kept else ()]
        length = min(values.size, 32)
        starts = np.linspace(0, values.size - length, 32, dtype=int)
        yield values.flat[starts[:, None] + np.arange(length)]


def require_rough(offer: Offer, x: np.ndarray, axes: tuple[int, ...]) -> None:
    """Two thirds of the values of noise are peaks or troughs, and few of sorted or tied ones."""
    if offer.min_size is None:
        runs = np.concatenate([*_sampled_runs(x, axes)])
        rises, falls = runs[:, 1:] > runs[:, :-1], runs[:, 1:] < runs[:, :-1]
        turns = (rises[:, 1:] & falls[:, :-1]) | (falls[:, 1:] & rises[:, :-1])
        is_known = runs == runs
        known = is_known[:, :-2] & is_known[:, 1:-1] & is_known[:, 2:]
        is_rough = turns.sum() >= MIN_DISORDER * known.sum()
        offer.require_gain(is_rough, "the original is as fast for sorted or tied values")


def check_gain_of_ranks(offer: Offer, x: np.ndarray, axes: tuple[int, ...]) -> None:
    check_depth(offer, math.prod(x.shape[axis] for axis in axes))
    require_rough(offer, x, axes)


def check_quantile_window(axes: tuple[int, ...], area: int) -> None:
    if axes[1:] and area > LARGEST_QUANTILE_BOX:
        raise LeftError(f"its window has several axes and over {LARGEST_QUANTILE_BOX:,} values")


def check_gain_of_filter(
    offer: Offer, kind: str, image: np.ndarray, axes: tuple[int, ...], area: int, dtype: np.dtype
) -> None:
    """`kind` is a key of `FILTERS`, `axes` are those of the box, and `dtype` is the result's."""
    is_along_rows, is_narrow = axes == (_by_stride(image)[0],), image.itemsize <= 2
    if kind == "mean":
        offer.require_gain(is_narrow or not is_along_rows, "SciPy is as fast along the rows")
        is_lean = (is_narrow or image.dtype.char == "f") and dtype.itemsize <= 4
        offer.require_gain(is_lean, f"SciPy is as fast for {image.dtype} into {dtype}")
    is_long = image.ndim == 1 and area * image.itemsize > SHORT_RANKED_BYTES
    is_searched = kind == "rank" and (is_long or (image.itemsize > 4 and area > NETWORK_AREA))
    if is_searched or (kind == "extreme" and is_along_rows and not is_narrow):
        require_rough(offer, image, axes[-1:])


def _disorder(x: np.ndarray, axes: tuple[int, ...]) -> float:
    """How often neighbours lie on different sides of their slice's median, in a fixed sample.

    It is about 0.5 for noise, and near 0 for sorted, smooth or heavily tied values.
    """
    rates = []
    for runs in _sampled_runs(x, axes):
        if (known := np.sort(runs[runs == runs])).size:
            sides = runs < known[known.size // 2], runs <= known[known.size // 2]
            rates.append(max((side[:, 1:] != side[:, :-1]).mean() for side in sides))
    return float(np.mean(rates)) if rates else 0.5


def _is_narrowed(x: np.ndarray, axes: tuple[int, ...]) -> bool:
    is_long = math.prod(x.shape[axis] for axis in axes) >= NARROWED_SLICE
    return is_long and not (is_across_rows(x, axes) or is_scattered(x))


def _has_few_values(x: np.ndarray, depth: int) -> bool:
    """We then count each possible value, in less memory than the original's copy takes."""
    return x.dtype.kind in "iu" and x.itemsize <= 2 and depth >= 16 << 8 * x.itemsize


def check_gain_of_quantiles(offer: Offer, x: np.ndarray, axes: tuple[int, ...], count: int) -> None:
    """Beside a partition in compiled code, which is fast where its branches can be predicted."""
    depth = math.prod(x.shape[axis] for axis in axes)
    if count > MAX_QUANTILES and _has_few_values(x, depth):
        return
    offer.require_gain(count <= MAX_QUANTILES, f"it has more than {MAX_QUANTILES} quantiles")
    is_lean = depth <= LONG_SLICE or depth * x.itemsize >= count * COUNTS_BYTES
    offer.require_gain(is_lean, "our counts would take more memory than the original's copy")
    is_close = count > 3 or (depth > LONG_SLICE and (x.dtype.char != "f" or is_scattered(x)))
    if is_close and depth >= 32 and not _is_narrowed(x, axes) and offer.min_size is None:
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
    is_close = x.itemsize > 4 or LONG_SLICE < depth < x.size
    if quantiles and is_close and not (name.startswith("nan") or _is_narrowed(x, axes)):
        require_rough(offer, x, axes)


def check_gain_of_bins(offer: Offer, size: int, counts: np.ndarray) -> None:
    is_few = sum(counts.shape) * VALUES_PER_EDGE <= size and 2 * counts.size <= size
    offer.require_gain(is_few, f"the original is faster for {counts.size:,} bins")
