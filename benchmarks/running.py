"""Scans and moving windows."""

from functools import partial
from itertools import product

import numpy as np
import torch

import sycl_reduce as sr

from .peers import OURS
from .quantiles import layouts
from .tables import Bench, Work, main

LAYOUTS = "one long axis", "rows of 1,001", "columns 400 deep"


def scans(bench: Bench) -> Work:
    for label, x, axis in layouts(bench, *LAYOUTS):
        calls = {
            OURS: partial(sr.cumsum, x, axis),
            "PyTorch": partial(torch.cumsum, bench.tensor(x), axis),
            "(copy)": x.copy,
        }
        yield (
            f"cumsum of {label}",
            calls | ({} if bench.is_cuda else {"NumPy": partial(np.cumsum, x, axis)}),
        )


def _windows(bench: Bench, names: tuple[str, ...], dtypes: tuple[str, ...]) -> Work:
    import bottleneck
    import numbagg

    for dtype, name in product(dtypes, names):
        for label, x, axis in layouts(bench, *LAYOUTS, values=bench.values(dtype, with_nans=True)):
            length, options = x.shape[axis], {"axis": axis, "min_count": 1}
            for window in (30,) if name == "median" else (3, 30, 300, length):
                calls = {
                    OURS: partial(
                        sr.reduce_windows, getattr(sr, f"nan{name}"), x, window, **options
                    ),
                    "Bottleneck": partial(
                        getattr(bottleneck, f"move_{name}"), x, window, **options
                    ),
                }
                if theirs := getattr(numbagg, f"move_{name}", None):
                    calls["numbagg"] = partial(theirs, x, window=window, **options)
                yield f"{x.dtype} {name} of {window:,}, {label}", calls


def windows_on_cuda(bench: Bench) -> Work:
    """No peer has them, so it is a copy."""
    values = bench.values("f4", with_nans=True)
    for (label, x, axis), op in product(
        layouts(bench, *LAYOUTS, values=values), (sr.nanmean, sr.nanvar)
    ):
        for window in (w for w in (3, 30, 300, 1000, 10_000) if w < x.shape[axis]):
            ours = partial(sr.reduce_windows, op, x, window, axis=axis, min_count=1)
            yield (
                f"{op.__name__} of {window:,}, {label}",
                {OURS: ours, "copy": bench.tensor(x).clone},
            )


def others_on_cuda(bench: Bench) -> Work:
    for name, dtype, call in (
        ("decayed nanmean", "f4", partial(sr.reduce_decayed, sr.nanmean, alpha=0.1)),
        ("nanmax of 30", "f4", partial(sr.reduce_windows, sr.nanmax, window=30)),
        ("float64 nanmean of 30", "f8", partial(sr.reduce_windows, sr.nanmean, window=30)),
    ):
        for label, x, axis in layouts(bench, *LAYOUTS, values=bench.values(dtype, with_nans=True)):
            calls = {OURS: partial(call, x, axis=axis, min_count=1), "x + 1": partial(x.__add__, 1)}
            yield f"{name}, {label}", calls


if __name__ == "__main__":
    on_cpu = {
        "windows": partial(_windows, names=("mean", "var"), dtypes=("f4", "f8")),
        "deviations": partial(_windows, names=("std",), dtypes=("f4", "f8")),
        "others": partial(_windows, names=("max", "median"), dtypes=("f4",)),
    }
    on_cuda = {"windows": windows_on_cuda, "others": others_on_cuda}
    main(__doc__, {"scans": scans} | on_cpu, {"scans": scans} | on_cuda)
