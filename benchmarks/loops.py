"""Groups, windows, top-k and variances beside the plain C loops of loops.c, which must agree."""

import ctypes
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

import sycl_reduce as sr

from .peers import OURS, compiled
from .tables import Bench, Work, main

FLOATS = np.dtype("f4"), np.dtype("f8")
TABLE_WORDS = 4  # for each group and thread


@cache
def _library(dtype: np.dtype) -> Any:
    name = {4: "float", 8: "double"}[dtype.itemsize]
    return compiled("loops.c", f"-DVALUE={name}", f"-DWIDTH={dtype.itemsize}", "-fno-trapping-math")


def _loop(name: str, shape: Any, dtype: np.dtype, *arguments: Any) -> np.ndarray:
    out = np.empty(shape, dtype)
    words = (ctypes.c_int64(a if isinstance(a, int) else a.ctypes.data) for a in (*arguments, out))
    getattr(_library(dtype), name)(*words)
    return out


def _group_loop(name: str, x: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    tables = np.empty(TABLE_WORDS * (count + 16) * (os.cpu_count() or 1))
    return _loop(f"group_{name}", count, x.dtype, x, labels, x.size, count, tables)


def _agreeing(ours: Callable[[], Any], loop: Callable[[], Any]) -> dict[str, Callable[[], Any]]:
    np.testing.assert_allclose(ours(), loop(), rtol=1e-4, atol=1e-5)
    return {OURS: ours, "the loop": loop}


def _of_type(bench: Bench, dtype: np.dtype) -> Work:
    values, gappy = bench.values(dtype), bench.values(dtype, with_nans=True)
    for count in (7, 1000, 100_000, 2_000_000):
        labels = np.random.default_rng(0).integers(0, count, gappy.size)
        for name in ("mean", "var"):
            ours = partial(sr.reduce_groups, getattr(sr, f"nan{name}"), gappy, labels, count)
            loop = partial(_group_loop, name, gappy, labels, count)
            yield f"{dtype} nan{name} in {count:,} groups", _agreeing(ours, loop)
    for rows, window in ((400, 30), (4000, 1000)):
        x = gappy[: gappy.size // rows * rows].reshape(rows, -1)
        ours = partial(sr.reduce_windows, sr.nanmean, x, window, min_count=1)
        loop = partial(_loop, "window_mean", x.shape, dtype, x, *x.shape, window)
        yield f"{dtype} nanmean of {window:,} down {rows:,} rows", _agreeing(ours, loop)
    for length, k in ((values.size // 2, 100), (50_304, 40)):
        x = values[: values.size // length * length].reshape(-1, length)
        loop = partial(_loop, "top_k", (len(x), k), dtype, x, *x.shape, k)
        yield (
            f"{dtype} top {k} of rows of {length:,}",
            _agreeing(lambda x=x, k=k: sr.top_k(x, k).values, loop),
        )
    for columns in (4096, 1001):
        x = values[: values.size // (4 * columns) * 4 * columns].reshape(-1, columns)
        loop = partial(_loop, "column_var", columns, dtype, x, *x.shape)
        yield f"{dtype} var down {columns:,} columns", _agreeing(partial(sr.var, x, 0), loop)


def loops(bench: Bench) -> Work:
    for dtype in FLOATS:
        yield from _of_type(bench, dtype)
    frames = np.random.default_rng(0).integers(0, 1 << 16, (64, 1 << 20), "u2")
    loop = partial(_loop, "word_var", len(frames), FLOATS[1], frames, *frames.shape)
    yield "uint16 var of 64 frames", _agreeing(partial(sr.var, frames, 1), loop)


if __name__ == "__main__":
    main(__doc__, {"loops": loops}, {})
