"""Medians, quantiles, top-k and histograms of float32."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch

import sycl_reduce as sr
from sycl_reduce._cli.measuring import random_values

from .peers import OURS
from .tables import Bench, Work, main

LAYOUTS = {
    "one long axis": ((-1,), 0),
    "rows of 1,001": ((-1, 1001), 1),
    "columns 30 deep": ((30, -1), 0),
    "columns 400 deep": ((400, -1), 0),
    "rows of 50,000": ((-1, 50_000), 1),  # only for top-k
}


def layouts(bench: Bench, *names: str, values: Any = None) -> Iterator[tuple[str, Any, int]]:
    if values is None:
        values = bench.put(random_values(256 if bench.is_cuda else 128))
    for name in names or list(LAYOUTS)[:-1]:
        shape, axis = LAYOUTS[name]
        yield name, values[: values.size - values.size % -math.prod(shape)].reshape(shape), axis


def _torch_median(x: torch.Tensor, axis: int) -> Any:
    return torch.median(x) if x.ndim == 1 else torch.median(x, axis)


def medians(bench: Bench) -> Work:
    for label, x, axis in layouts(bench):
        calls = {
            OURS: partial(sr.median, x, axis),
            "PyTorch": partial(_torch_median, bench.tensor(x), axis),
            bench.arrays.__name__: partial(bench.arrays.median, x, axis),
        }
        if not bench.is_cuda:
            import bottleneck
            import numbagg

            calls["Bottleneck"] = partial(bottleneck.median, x, axis)
            calls["numbagg"] = partial(numbagg.nanmedian, x, axis=axis)
        yield label, calls


def nanquantiles(bench: Bench) -> Work:
    """NumPy takes a loop in Python over the slices, and PyTorch refuses so many values."""
    import numbagg

    for label, x, axis in layouts(bench):
        gaps, q = np.where(abs(x) < 0.02, np.nan, x), [0.1, 0.5, 0.9]
        theirs = partial(numbagg.nanquantile, gaps, q, axis=axis)
        yield label, {OURS: partial(sr.nanquantile, gaps, q, axis), "numbagg": theirs}


def orders(bench: Bench) -> Work:
    """The peer is our own median of random data."""
    arrays = bench.arrays
    for label, x, axis in layouts(bench, "one long axis", "rows of 1,001", "columns 30 deep"):
        rising = arrays.ascontiguousarray(arrays.sort(x, axis))
        kinds = {
            "sorted": rising,
            "reversed": -rising,
            "constant": x * 0 + 1,
            "tied": arrays.round(x),
        }
        for kind, own in kinds.items():
            yield (
                f"{label}, {kind}",
                {OURS: partial(sr.median, own, axis), "random": partial(sr.median, x, axis)},
            )


def awkward(bench: Bench) -> Work:
    """These are the cases in which NumPy's partition is at its best."""
    x = bench.values("f8")
    kinds = {
        "sorted": np.sort(x) * 1e6,
        "tied": np.round(2 * x),
        "mostly zero": np.where(x > 1.3, 1e6 * x, 0),
    }
    for (kind, values), dtype, count in product(kinds.items(), ("f4", "f8", "i8"), (1, 21)):
        given = values.astype(dtype), np.linspace(0, 100, count + 2)[1:-1]
        calls = {OURS: partial(sr.percentile, *given), "NumPy": partial(np.percentile, *given)}
        yield f"{count} of {kind} {given[0].dtype}", calls
    for dtype, spread in (("u1", 20), ("i2", 5000)):
        given = (128 + spread * x).astype(dtype), np.arange(101)
        calls = {OURS: partial(sr.percentile, *given), "NumPy": partial(np.percentile, *given)}
        yield f"101 of {given[0].dtype}", calls


def top(bench: Bench) -> Work:
    for label, x, axis in layouts(bench, *LAYOUTS):
        k = 100 if x.ndim == 1 else 40 if x.shape[axis] > 10_000 else 5
        calls = {
            OURS: partial(sr.top_k, x, k, axis=axis),
            "PyTorch": partial(torch.topk, bench.tensor(x), k, axis),
            "(one read)": partial(sr.max, x),
        }
        calls |= {} if bench.is_cuda else {"NumPy": partial(np.argpartition, x, -k, axis)}
        yield f"top {k} of {label}", calls


def _scattered_counts(x: torch.Tensor, bins: int, axis: int) -> torch.Tensor:
    """No peer has a histogram along an axis."""
    places = ((x + 6) * (bins / 12)).long()
    counts = places.new_zeros((*x.shape[:axis], bins, *x.shape[axis + 1 :]))
    return counts.scatter_add_(axis, places, places.new_ones(()).expand_as(places))


def histograms(bench: Bench) -> Work:
    for label, x, axis in layouts(bench):
        bins, tensor = 256 if x.ndim == 1 else 16, bench.tensor(x)
        calls = {
            OURS: partial(sr.histogram, x, bins, (-6, 6), axis=axis),
            "(one read)": partial(sr.max, x),
        }
        if x.ndim == 1:
            calls["PyTorch"] = partial(torch.histc, tensor, bins, -6, 6)
            calls[bench.arrays.__name__] = partial(bench.arrays.histogram, x, bins, (-6, 6))
        else:
            calls["PyTorch's scatter"] = partial(_scattered_counts, tensor, bins, axis)
        yield f"{bins} bins of {label}", calls


if __name__ == "__main__":
    shared = {"medians": medians, "orders": orders, "top": top, "histograms": histograms}
    main(__doc__, shared | {"nanquantiles": nanquantiles, "awkward": awkward}, shared)
