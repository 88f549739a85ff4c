"""Patched calls of each library at the least size at which they are taken, beside the original."""

import argparse
import subprocess
import sys
import timeit
import warnings
from collections.abc import Callable
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from astropy.stats import nanfunctions
from scipy import ndimage, stats
from tabulate import tabulate

import sycl_reduce as sr
from sycl_reduce._integrations.patches import report

from .gains import PATTERNS, SLACK_BYTES, cost, values

EXPONENTS, LARGE = range(16, 25), 1 << 22
COLUMNS = 257
MODULES = {"np": np, "pd": pd, "ndimage": ndimage, "stats": stats, "astropy": nanfunctions}

# The dtypes of each call. `x` is an array of rows, and `_names` makes the others from it.
CALLS = {
    "x.mean()": "f4 f8 u2",
    "x.reshape(-1, 4).max(0)": "f4 f8 u1",
    "x.std(0)": "f4 f8 u2",
    "np.nanmean(x, 1)": "f4 f8",
    "np.cumsum(x, 0)": "f4 f8",
    "np.median(x, 0)": "f4 f8 u2",
    "np.median(list(x.reshape(16, -1)), 0)": "f4 f8 u2",
    "np.nanpercentile(x, [25, 75], 0)": "f4 f8",
    "np.nanpercentile(x.reshape(-1, 8)[:, 0], [25, 75])": "f4 f8",
    "np.histogram(x, 100)": "f4 f8 u2",
    "masked.sum(0)": "f4 f8 u2",
    "masked.max(0)": "f4 f8 u2",
    "masked.mean(0)": "f4 f8 u2",
    "masked.std(0)": "f4 f8 u2",
    "np.ma.median(masked, 0)": "f4 f8 u2",
    "ndimage.uniform_filter(image, 5)": "f4 f8 u2",
    "ndimage.uniform_filter1d(image, 31, 0)": "f4 f8 u2",
    "ndimage.minimum_filter(image, 3)": "f4 f8 u1",
    "ndimage.minimum_filter(image, 41)": "f4 f8 u2",
    "ndimage.maximum_filter1d(image, 9)": "f4 f8 u2",
    "ndimage.median_filter(image, 3)": "f4 f8 u1",
    "ndimage.percentile_filter(image, 20, 7)": "f4 f8 u2",
    "ndimage.mean(x, labels, range(99))": "f4 f8 u2",
    "ndimage.variance(x, labels, range(99))": "f4 f8 u2",
    "ndimage.maximum(x, labels, range(99))": "f4 f8 u1",
    "ndimage.median(x, labels, range(99))": "f4 f8 u1",
    "stats.skew(x)": "f4 f8",
    "stats.moment(x, 2)": "f4 f8",
    "stats.describe(x)": "f4 f8",
    "stats.zscore(x)": "f4 f8",
    "stats.rankdata(x)": "f4 f8 u1",
    "stats.mode(x.reshape(16, -1) % 7)": "f8 u1 i8",
    "stats.median_abs_deviation(x)": "f4 f8",
    "stats.iqr(x, 0)": "f4 f8",
    "stats.binned_statistic(labels.ravel(), x.ravel(), 'median', 50)": "f8",
    "stats.binned_statistic(labels.ravel(), x.ravel(), 'max', 50)": "f8",
    "astropy.nanmean(gappy)": "f8",
    "astropy.nanmax(gappy, axis=0)": "f8",
    "astropy.nanstd(gappy)": "f8",
    "astropy.nanmedian(gappy)": "f8",
    "astropy.nanmedian(gappy.reshape(16, -1), axis=0)": "f8",
    "series.rolling(30, 1).sum()": "f8",
    "pd.Series(x.ravel(), copy=False).rolling(30).mean()": "f8",
    "pd.DataFrame(x, copy=False).rolling(30).mean()": "f4 f8",
    "series.rolling(101, 1).median()": "f8",
    "series.expanding().max()": "f8",
    "series.ewm(span=20).mean()": "f8",
    "series.corr(series)": "f8",
    "table.rolling(30, 1).mean()": "f4 f8",
    "table.rolling('30s').mean()": "f8",
    "table.rolling('30s').std()": "f8",
    "table.rolling(30, 1).std()": "f8",
    "table.rolling(200, 1).max()": "f8",
    "table.rolling(30, 1).count()": "f8",
    "table.rolling(21, 1).median()": "f8",
    "table.rolling(101, 1).quantile(0.9)": "f8",
    "table.expanding().std()": "f8",
    "table.ewm(span=20).mean()": "f8",
    "table.rank()": "f8",
    "table.rank(axis=1)": "f8",
    "table.quantile(0.9)": "f8",
    "table.median()": "f8",
    "table.corr()": "f8",
    "pd.DataFrame(gappy.reshape(-1, 4)).corr()": "f8",
    "field.mean('time')": "f4 f8",
    "field.std('place')": "f4 f8",
    "field.quantile(0.9, 'time')": "f4 f8",
    "field.groupby('month').mean()": "f4 f8",
    "(field > 1).groupby('month').sum()": "f4",
    "field.rolling(time=30).mean()": "f4 f8",
    "field.rolling(time=30).max()": "f4 f8",
    "(field > 1).rolling(time=5).sum()": "f4",
    "field.rolling(time=30).construct('w').mean('w')": "f4 f8",
    "field.weighted(field.month + 1.0).mean('time')": "f4 f8",
    "field.polyfit('time', 1)": "f4",
}


def _names(size: int, dtype: str, pattern: str) -> dict[str, Any]:
    rows = -(-size // (16 * COLUMNS)) * 16
    x = values(rows * COLUMNS, dtype, pattern).reshape(rows, COLUMNS)
    is_gap = np.random.default_rng(1).random(x.shape, "f4") < 0.02
    gappy, side = np.where(is_gap, np.nan, x) if x.dtype.kind == "f" else x, int(size**0.5) + 1
    coords = {"time": np.arange(rows), "month": ("time", np.arange(rows) // 20 % 12)}
    return MODULES | {
        "x": x,
        "gappy": gappy,
        "image": np.resize(x, (side, side)),
        "labels": (np.arange(x.size, dtype="i4") // 40 % 99).reshape(x.shape),
        "masked": np.ma.array(x, mask=is_gap),
        "table": pd.DataFrame(gappy, np.arange(rows).astype("M8[s]")),
        "series": pd.Series(gappy.ravel()),
        "field": xr.DataArray(gappy, coords, ["time", "place"]),
    }


def _is_taken(call: Callable[[], object]) -> bool:
    report.observers.append((events := []).append)
    call()
    report.observers.pop()
    return any(event.outcome == report.TAKEN for event in events)


def _compared(call: Callable[[], object], min_size: int | None) -> tuple[float, bool] | None:
    """Our speed over the original's, and whether we need more memory. None if it is left."""
    with sr.patch(min_size=min_size):
        if not _is_taken(call):
            return None
        seconds, peak = cost(call)
    plain_seconds, plain_peak = cost(call)
    return plain_seconds / seconds, peak > plain_peak + SLACK_BYTES


def _call(text: str, size: int, dtype: str, pattern: str) -> Callable[[], object]:
    return eval(f"lambda: {text}", _names(size, dtype, pattern))


def _least_size(text: str, dtype: str) -> int | None:
    with sr.patch():
        sizes = (1 << exponent for exponent in EXPONENTS)
        return next((n for n in sizes if _is_taken(_call(text, n, dtype, PATTERNS[0]))), None)


def _row(text: str) -> tuple[list[str], float | None]:
    sizes = {dtype: size for dtype in CALLS[text].split() if (size := _least_size(text, dtype))}
    if not sizes:
        return [f"`{text}`", "never"], None
    least = {
        f"{dtype}, {pattern}": found
        for dtype, size in sizes.items()
        for pattern in PATTERNS
        if (found := _compared(_call(text, size, dtype, pattern), None))
    }
    dtype, worst = next(iter(sizes)), min(least, key=least.__getitem__)
    large = _compared(_call(text, max(LARGE, sizes[dtype]), dtype, PATTERNS[0]), None)
    exponents = sorted({f"2^{size.bit_length() - 1}" for size in sizes.values()})
    typical = median(ratio for ratio, _ in least.values())
    figures = f"{typical:.1f}", f"{least[worst][0]:.1f} ({worst})", large and f"{large[0]:.1f}"
    is_hungrier = any(found[1] for found in (*least.values(), large) if found)
    return [f"`{text}`", " or ".join(exponents), *figures, "more" * is_hungrier], typical


def _cost_of_leaving(call: Callable[[], object]) -> float:
    def seconds() -> float:
        return min(timeit.repeat(call, number=200, repeat=30)) / 200

    plain = seconds()
    with sr.patch():
        return seconds() - plain


def _print_overheads() -> None:
    code = (
        "import time, numpy, sycl_reduce; start = time.perf_counter(); sycl_reduce.patch(); "
        "print(time.perf_counter() - start)"
    )
    runs = (float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(15))
    print(f"Patching NumPy in a new process takes {median(runs) * 1e3:.0f} ms.")
    variable = xr.Variable("x", small := np.ones(9))
    for name, call in {"np.std": lambda: np.std(small), "Variable.sum": variable.sum}.items():
        print(f"Leaving a small call of `{name}` costs {_cost_of_leaving(call) * 1e6:.1f} µs.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the calls that have one of these")
    words = parser.parse_args().words
    warnings.simplefilter("ignore")
    if not words:
        _print_overheads()
    rows = [_row(text) for text in CALLS if any(word in text for word in words or [""])]
    headers = ["call", "taken from", "median gain there", "worst", "gain at 2^22 or more", "memory"]
    print(tabulate([row for row, _ in rows], headers, "github", disable_numparse=True))
    gains = [gain for _, gain in rows if gain]
    print(f"At their thresholds, the geometric mean of the gains is {geometric_mean(gains):.1f}.")


if __name__ == "__main__":
    main()
