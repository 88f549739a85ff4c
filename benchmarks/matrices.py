"""Matrices of correlations, beside the four products that an array library needs for the gaps."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import sycl_reduce as sr

from .peers import OURS
from .tables import Bench, Work, main

# The observations and the variables of a tall, a usual, a square and a wide table.
ON_CPU = (200_003, 51), (15_001, 301), (2001, 2003), (251, 4001)
ON_GPU = (4_000_003, 51), (300_001, 301), (6001, 6003), (251, 12_001)


def _products(values: Any, present: Any, squares: Any) -> tuple:
    return values.T @ values, present.T @ present, values.T @ present, squares.T @ present


def _work(bench: Bench, shape: tuple[int, int], dtype: str, share: float) -> tuple[str, dict]:
    rng = bench.arrays.random.default_rng(0)
    values, present = rng.standard_normal(shape, dtype), rng.random(shape, "f4") >= share
    table, values = bench.arrays.where(present, values, np.nan), values * present
    calls = {
        OURS: partial(sr.correlation_matrix, table, skipna=True),
        "four products": partial(_products, values, present.astype(dtype), values * values),
    }
    if not bench.is_cuda and shape[1] < 1000:  # For the others, it takes over ten seconds a call.
        calls["(numbagg)"] = partial(import_module("numbagg").nancorrmatrix, table.T.copy())
    return f"{table.dtype}, {shape[0]:,} x {shape[1]:,}, {share:.0%} gaps", calls


def correlations(bench: Bench) -> Work:
    shapes = ON_GPU if bench.is_cuda else ON_CPU
    for dtype in ("f8", "f4"):
        for shape in shapes:
            yield _work(bench, shape, dtype, 0.05)
        yield _work(bench, shapes[1], dtype, 0.4)


if __name__ == "__main__":
    main(__doc__, {"correlations": correlations}, {"correlations": correlations})
