"""Normalisation layers in float32, beside PyTorch and the same formula in dpnp or CuPy."""

import argparse
import ctypes
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

import sycl_reduce as sr
from sycl_reduce._backends import select
from sycl_reduce._cli.measuring import median_seconds

from .summary import sentence

TOKENS = [(8192, 768), (2048, 4096)]
SCORES = [(96, 512, 512), (512, 32_000)]
IMAGES = [(32, 64, 56, 56), (32, 1024, 14, 14)]
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def formula(arrays: Any, name: str, x: Any, *arguments: Any) -> Any:
    if "softmax" in name:
        centred = x - x.max(axis=-1, keepdims=True)
        powers = arrays.exp(centred)
        total = powers.sum(axis=-1, keepdims=True)
        return powers / total if name == "softmax" else centred - arrays.log(total)
    if name == "rms_norm":
        return x / arrays.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5) * arguments[1]
    rows = x.reshape(len(x), arguments[0], -1) if name == "group_norm" else x
    axis = (0, 2, 3) if name == "batch_norm" else -1
    weight, bias = arguments[2:4] if name == "batch_norm" else arguments[1:3]
    if name != "layer_norm":
        weight, bias = weight[:, None, None], bias[:, None, None]
    if name == "batch_norm" and not arguments[4]:
        mean, var = (running[:, None, None] for running in arguments[:2])
    else:
        mean, var = rows.mean(axis=axis, keepdims=True), rows.var(axis=axis, keepdims=True)
    return ((rows - mean) / arrays.sqrt(var + 1e-5)).reshape(x.shape) * weight + bias


def cases(scale: int) -> Iterator[tuple[str, str, np.ndarray, tuple]]:
    def values(shape: tuple[int, ...]) -> np.ndarray:
        return np.random.default_rng(0).standard_normal((shape[0] * scale, *shape[1:]), "f4")

    for shape in TOKENS:
        ones = np.ones(shape[-1], "f4")
        yield "layer_norm", "", values(shape), (shape[-1:], ones, ones)
        yield "rms_norm", "", values(shape), (shape[-1:], ones)
    for shape in SCORES:
        for name in ("softmax", "log_softmax"):
            yield name, "", values(shape), (-1,)
    for shape in IMAGES:
        first, ones = values(shape), np.ones(shape[1], "f4")
        last = np.ascontiguousarray(first.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
        for x, order in ((first, ""), (last, ", channels last")):
            yield "group_norm", order, x, (32, ones, ones)
            yield "batch_norm", f", training{order}", x, (ones, ones, ones, ones, True)
            yield "batch_norm", f", inference{order}", x, (ones, ones, ones, ones, False)


def keep_freed_memory() -> None:
    """Lets PyTorch use its outputs' pages again, as we do. Left to glibc, that comes and goes."""
    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
    libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it takes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cuda", action="store_true", help="on an NVIDIA card, with 8 times the batch"
    )
    cuda = parser.parse_args().cuda
    keep_freed_memory()
    arrays = import_module("cupy" if cuda else "dpnp")
    wait = select.home_of(arrays.ones(1)).drain

    def ours(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        order = np.argsort(value.strides)[::-1].tolist()
        return arrays.asarray(value.transpose(order)).transpose(np.argsort(order).tolist())

    def theirs(value: Any) -> Any:
        is_array = isinstance(value, np.ndarray)
        return (
            torch.from_numpy(value).to("cuda" if cuda else "cpu", copy=True) if is_array else value
        )

    rows, ratios = [], []
    for name, variant, x, arguments in cases(8 if cuda else 1):
        placed = [ours(value) for value in (x, *arguments)]
        calls = {
            "ours": partial(getattr(sr.nn, name), *placed),
            "PyTorch": partial(getattr(torch.nn.functional, name), *map(theirs, (x, *arguments))),
        }
        seconds = median_seconds(calls, wait, 21 if cuda else 9, pause=0 if cuda else 0.01)
        seconds |= median_seconds({"formula": partial(formula, arrays, name, *placed)}, wait, 1)
        ratios.append([seconds[peer] / seconds["ours"] for peer in ("PyTorch", "formula")])
        rows.append(
            [
                name + variant,
                x.shape,
                f"{seconds['ours'] * 1e3:.3g}",
                *(f"{r:.2f}" for r in ratios[-1]),
            ]
        )
    rows.append(
        ["geometric mean", "", "", *(f"{geometric_mean(c):.2f}" for c in zip(*ratios, strict=True))]
    )
    headers = ["layer", "shape", "ours, ms", "PyTorch / ours", f"{arrays.__name__} / ours"]
    print(tabulate(rows, headers, "github", disable_numparse=True))
    print(sentence({f"{row[0]} of {row[1]}": r[0] for row, r in zip(rows, ratios, strict=False)}))


if __name__ == "__main__":
    main()
