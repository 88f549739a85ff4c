"""Scans and moving windows of float32."""

from functools import partial

import numpy as np
import torch

import sycl_reduce as sr

from .peers import OURS
from .quantiles import layouts
from .tables import Bench, Work, main

LAYOUTS = "one long axis", "rows of 1,001", "columns 400 deep"
WINDOWS = 3, 30, 1000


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


def _windows(bench: Bench, names: tuple[str, ...], windows: tuple[int, ...]) -> Work:
    import bottleneck
    import numbagg

    for label, x, axis in layouts(bench, *LAYOUTS):
        for name in names:
            for window in (min(own, x.shape[axis]) for own in windows):  # Bottleneck's limit
                calls = {
                    OURS: partial(
                        sr.reduce_windows, getattr(sr, f"nan{name}"), x, window, axis=axis
                    ),
                    "Bottleneck": partial(
                        getattr(bottleneck, f"move_{name}"), x, window, axis=axis
                    ),
                    "(copy)": x.copy,
                }
                if theirs := getattr(numbagg, f"move_{name}", None):
                    calls["numbagg"] = partial(theirs, x, window=window, axis=axis)
                yield f"{name} of {window}, {label}", calls


def windows_on_cuda(bench: Bench) -> Work:
    """No peer has them, so it is a copy."""
    for label, x, axis in layouts(bench, *LAYOUTS):
        for window in WINDOWS:
            ours = partial(sr.reduce_windows, sr.nanvar, x, window, axis=axis)
            yield f"var of {window}, {label}", {OURS: ours, "copy": x.copy}


if __name__ == "__main__":
    on_cpu = {
        "windows": partial(_windows, names=("mean", "var", "max"), windows=WINDOWS),
        "medians": partial(_windows, names=("median",), windows=(30,)),
    }
    main(__doc__, {"scans": scans} | on_cpu, {"scans": scans, "windows": windows_on_cuda})
