"""Regions, ranks, modes, decays, long medians, spans of time and scans within groups."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch

import sycl_reduce as sr

from .peers import OURS
from .tables import Bench, Work, main

LONG_WINDOWS = 301, 3001, 30_001, 100_000


def _image(bench: Bench, dtype: str = "f4") -> Any:
    side = 2001 * (4 if bench.is_cuda else 1)
    return bench.put(np.random.default_rng(0).standard_normal((side, side + 2), dtype))


def _pairs(bench: Bench) -> Work:
    x, options = _image(bench).ravel(), {"bins": 256, "range": [(-4, 4)] * 2}
    y = bench.arrays.roll(x, 1)
    theirs = partial(bench.arrays.histogram2d, x, y, **options)
    calls = {OURS: partial(sr.histogram2d, x, y, **options), bench.arrays.__name__: theirs}
    yield "a 2-D histogram of 256 x 256 bins", calls


def _tied_ranks(x: torch.Tensor) -> torch.Tensor:
    """Neither PyTorch nor CuPy has ranks, so these are made of a sort and two searches."""
    ordered = x.sort(1).values
    return (torch.searchsorted(ordered, x) + torch.searchsorted(ordered, x, right=True) + 1) / 2


def _ranks(bench: Bench) -> Work:
    for dtype in ("f4", "f8"):
        x = _image(bench, dtype).ravel()
        x = x[: x.size // 1001 * 1001].reshape(-1, 1001)
        calls = {OURS: partial(sr.rank, x, 1)}
        if bench.is_cuda:
            calls["PyTorch"] = partial(_tied_ranks, bench.tensor(x))
        else:
            calls["SciPy"] = partial(import_module("scipy.stats").rankdata, x, axis=1)
            calls["Bottleneck"] = partial(import_module("bottleneck").rankdata, x, 1)
        yield f"{x.dtype} ranks of rows of 1,001", calls


def images(bench: Bench) -> Work:
    yield from _pairs(bench)
    yield from _ranks(bench)
    if bench.is_cuda:
        return
    import numbagg
    from scipy import ndimage, stats

    image = _image(bench)
    rows, columns = np.indices(image.shape) // 40
    labels = rows * 64 + columns
    count = labels.max() + 1
    for op, theirs in (
        (sr.mean, ndimage.mean),
        (sr.var, ndimage.variance),
        (sr.max, ndimage.maximum),
    ):
        name = op.__name__
        calls = {
            OURS: partial(sr.reduce_groups, op, image, labels, count, axis=(0, 1), fill_value=0),
            "SciPy": partial(theirs, image, labels, np.arange(count)),
            "numbagg": partial(
                getattr(numbagg, f"group_nan{name}"), image, labels, num_labels=count
            ),
        }
        yield f"{name} of 2,600 regions", calls
    stack = np.random.default_rng(0).integers(0, 12, (30, 401, 403), "i2")
    yield (
        "the mode of a stack of 30",
        {OURS: partial(sr.mode, stack, 0), "SciPy": partial(stats.mode, stack, 0)},
    )


def series(bench: Bench) -> Work:
    import numbagg
    import pandas
    import polars

    x, rng = bench.values("f8", with_nans=True)[: 1 << 22], np.random.default_rng(0)
    times = np.datetime64("1900-01-01", "ms") + rng.integers(0, 3_000_000, x.size).cumsum()
    labels, dated = rng.integers(0, 1000, x.size), pandas.Series(x, times)
    frame = polars.DataFrame({"x": x, "time": times, "label": labels}, nan_to_null=True)
    column, table = polars.col("x"), x.reshape(1024, -1)
    yield (
        "a decayed mean",
        {
            OURS: partial(sr.reduce_decayed, sr.nanmean, x, 0.01),
            "pandas": lambda: dated.ewm(alpha=0.01).mean(),
            "Polars": lambda: frame.select(column.ewm_mean(alpha=0.01)),
            "numbagg": partial(numbagg.move_exp_nanmean, x, alpha=0.01),
        },
    )
    yield (
        "a decayed mean down 4,096 columns",
        {
            OURS: partial(sr.reduce_decayed, sr.nanmean, table, 0.01),
            "numbagg": partial(numbagg.move_exp_nanmean, table, alpha=0.01, axis=0),
        },
    )
    yield (
        "a 30-day mean",
        {
            OURS: partial(sr.reduce_windows, sr.nanmean, x, "30D", on=times),
            "pandas": lambda: dated.rolling("30D").mean(),
            "Polars": lambda: frame.select(column.rolling_mean_by("time", "30d")),
        },
    )
    yield (
        "cumsum within 1,000 groups",
        {
            OURS: partial(sr.nancumsum, x, groups=labels),
            "pandas": lambda: dated.groupby(labels).cumsum(),
            "Polars": lambda: frame.select(column.cum_sum().over("label")),
        },
    )


def _long_series(bench: Bench, dtype: str = "f8") -> Any:
    return bench.values(dtype, with_nans=True)[: (1 << (25 if bench.is_cuda else 21)) + 1]


def medians(bench: Bench) -> Work:
    import bottleneck

    for x in (_long_series(bench, dtype) for dtype in ("f8", "f4")):
        for window in LONG_WINDOWS:
            calls = {
                OURS: partial(sr.reduce_windows, sr.nanmedian, x, window, min_count=1),
                "Bottleneck": partial(bottleneck.move_median, x, window, 1),
            }
            yield f"{x.dtype} moving median of {window:,}", calls


def ranks(bench: Bench) -> Work:
    import bottleneck
    import pandas
    import polars

    x, column = _long_series(bench), polars.col("x")
    frame, values = polars.DataFrame({"x": x}, nan_to_null=True), pandas.Series(x)
    for window in (21, *LONG_WINDOWS):
        calls = {
            OURS: partial(sr.reduce_windows, sr.rank, x, window, min_count=1),
            "pandas": values.rolling(window, 1).rank,
            "Polars": partial(frame.select, column.rolling_rank(window, min_samples=1)),
        }
        if window < 1000:  # Its cost grows as the window does, and pandas is faster from here on.
            calls["Bottleneck"] = partial(bottleneck.move_rank, x, window, 1)
        yield f"moving rank of {window:,}", calls
    for count in (10, 1000, 100_000):
        labels = np.random.default_rng(0).integers(0, count, x.size)
        calls = {
            OURS: partial(sr.rank, x, groups=labels),
            "pandas": lambda labels=labels: values.groupby(labels).rank(),
            "Polars": partial(frame.with_columns(label=labels).select, column.rank().over("label")),
        }
        yield f"ranks within {count:,} groups", calls


def sorted_windows(bench: Bench) -> Work:
    """No library has these on a GPU, so the peer is a sort of the same values."""
    x = _long_series(bench, "f4")
    peer = {"a sort in CuPy": partial(bench.arrays.sort, x)}
    for op in (sr.nanmedian, sr.rank):
        for window in LONG_WINDOWS:
            ours = partial(sr.reduce_windows, op, x, window, min_count=1)
            yield f"moving {op.__name__} of {window:,}", {OURS: ours} | peer
    labels = bench.arrays.random.default_rng(0).integers(0, 1000, x.size)
    yield "ranks within 1,000 groups", {OURS: partial(sr.rank, x, groups=labels)} | peer


def sorts(bench: Bench) -> Work:
    q = np.linspace(0, 1, 1000)
    for size in (100_000, 1_000_000):
        x = bench.values("f4")[:size]
        print(
            f"1,000 quantiles of {size:,}: "
            f"{sr.plan(sr.quantile, x, q).scratch_bytes:,} bytes of scratch"
        )
        calls = {OURS: partial(sr.quantile, x, q), "NumPy": partial(np.quantile, x, q)}
        yield f"1,000 quantiles of {size:,} values", calls
    yield (
        "top 1,000,000 of as many",
        {OURS: partial(sr.top_k, x, size), "NumPy": partial(np.argsort, x, stable=True)},
    )


if __name__ == "__main__":
    shared = {"images": images}
    on_cpu = {"series": series, "medians": medians, "ranks": ranks, "sorts": sorts}
    main(__doc__, shared | on_cpu, shared | {"windows": sorted_windows})
