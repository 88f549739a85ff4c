"""Dtypes, layouts and sizes on which a general kernel easily loses to a special one."""

from functools import partial
from importlib import import_module

import numpy as np
import torch

import sycl_reduce as sr

from . import tables
from .layers import keep_freed_memory
from .peers import OURS
from .tables import Bench, Work

BYTES = 1 << 27
TORCH_NAMES = {"max": "amax"}


def _calls(op: str, x: np.ndarray, axis: int | None) -> dict:
    calls = {OURS: partial(getattr(sr, op), x, axis), "NumPy": partial(getattr(np, op), x, axis)}
    if x.dtype != bool:
        calls["PyTorch"] = partial(
            getattr(torch, TORCH_NAMES.get(op, op)), torch.from_numpy(x), axis
        )
    return calls | {"(one read)": partial(sr.sum, np.ones(x.nbytes // 4, "f4"))}


def _in_layouts(op: str, name: str, values: np.ndarray) -> Work:
    table = values[: values.size // 1001 * 1001].reshape(-1, 1001)
    yield f"{op} of {name}", _calls(op, values, 0)
    yield f"{op} of {name}, rows", _calls(op, table, 1)
    yield f"{op} of {name}, columns", _calls(op, table, 0)


def narrow(bench: Bench) -> Work:
    rng = np.random.default_rng(0)
    for dtype in map(np.dtype, ("uint8", "int16")):
        values = rng.integers(0, 100, BYTES // dtype.itemsize, dtype)
        for op in ("argmax", "sum"):
            yield from _in_layouts(op, dtype.name, values)
    yield from _in_layouts("argmax", "bools, none true", np.full(BYTES, False))
    yield from _in_layouts("argmax", "bools, 1% true", rng.random(BYTES, "f4") < 0.01)


def layouts(bench: Bench) -> Work:
    values = np.random.default_rng(0).standard_normal(BYTES // 4, "f4")
    for shape in ((4001, 4001, 2), (4096, 4096, 2), (1001, 1001, 16)):
        planes = values[: np.prod(shape)].reshape(shape, order="F")
        yield f"sum over {shape[2]} Fortran planes of {shape[0]}", _calls("sum", planes, 2)
    for op in ("sum", "argmax", "var"):
        for width in (3, 4):
            rows = values[: values.size // width * width].reshape(-1, width)
            yield f"{op} of rows of {width}", _calls(op, rows, 1)


def odd_values(bench: Bench) -> Work:
    """A hundredth of the values are not finite, and none is skipped."""
    clean = np.random.default_rng(0).random(BYTES // 4, "f4")
    for name, call in (
        ("var", sr.var),
        ("vector_norm", sr.vector_norm),
        ("kurtosis", sr.kurtosis),
        ("weighted var", partial(sr.var, weights=clean)),
        ("vecdot", partial(sr.vecdot, clean)),
    ):
        for odd in map(np.float32, ("nan", "inf")):
            x = np.where(clean < 0.01, odd, clean)
            yield f"{name} with {odd}", {OURS: partial(call, x), "without": partial(call, clean)}


def layers(bench: Bench) -> Work:
    keep_freed_memory()
    rng = np.random.default_rng(0)
    for shape in ((8, 96, 55, 55), (16, 192, 27, 27), (32, 384, 13, 13), (8, 64, 56, 56)):
        x, ones = rng.standard_normal(shape, "f4"), np.ones(shape[1], "f4")
        for name, arguments in (
            ("group_norm", (x, 32, ones, ones)),
            ("batch_norm", (x, ones, ones, ones, ones)),
        ):
            tensors = [bench.tensor(a) if isinstance(a, np.ndarray) else a for a in arguments]
            yield (
                f"{name} of {shape}",
                {
                    OURS: partial(getattr(sr.nn, name), *arguments),
                    "PyTorch": partial(getattr(torch.nn.functional, name), *tensors),
                },
            )


def dask(bench: Bench) -> Work:
    arrays, ours = import_module("dask.array"), import_module("sycl_reduce.dask")
    x = arrays.random.default_rng(0).random((64, 1_000_000), "f4", chunks=(4, -1)).persist()
    for op in ("sum", "max", "var"):
        yield (
            f"{op} with a million outputs",
            {
                OURS: ours.reduce(getattr(sr, op), x, 0).compute,
                "Dask": getattr(x, op)(0).compute,
            },
        )


if __name__ == "__main__":
    on_cpu = narrow, layouts, odd_values, layers, dask
    tables.main(__doc__, {table.__name__: table for table in on_cpu}, {})
