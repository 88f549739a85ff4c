"""Batches, segments, groups and a user's reducer, in float32. Milliseconds for a whole call."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

import sycl_reduce as sr
from sycl_reduce._backends import select
from sycl_reduce._cli.measuring import median_seconds, random_values

from . import peers
from .peers import OURS

Work = Iterator[tuple[str, dict[str, Callable[[], object]]]]


def batches(arrays: Any, torch_device: str) -> Work:
    rng = np.random.default_rng(0)
    hosts = [rng.standard_normal(size, "f4") for size in rng.integers(1, 20_001, 1000)]
    refs = sr.TensorRefArray(map(arrays.asarray, hosts))
    tensors = [torch.from_numpy(host).to(torch_device) for host in hosts]
    yield (
        "norms of 1,000 tensors",
        {
            OURS: partial(sr.reduce_batch, sr.vector_norm, refs),
            f"{arrays.__name__} loop": lambda: [arrays.linalg.norm(member) for member in refs],
            "PyTorch": partial(torch._foreach_norm, tensors),
        },
    )
    yield (
        "sums of 1,000 tensors",
        {
            OURS: partial(sr.reduce_batch, sr.sum, refs),
            f"{arrays.__name__} loop": lambda: [arrays.sum(member) for member in refs],
        },
    )


def segments(dpnp: Any) -> Work:
    host, rng = random_values(256), np.random.default_rng(0)
    x, roof = dpnp.asarray(host), peers.roofs()["roof"]
    for label, lengths in {
        "mean length 8": rng.geometric(1 / 8, host.size // 7),
        "mean length 1,000": rng.geometric(1 / 1000, host.size // 900),
        "heavy-tailed": np.ceil(4 * rng.pareto(1.05, host.size // 8)).astype("i8"),
    }.items():
        starts = np.cumsum(lengths)
        offsets = np.concatenate([[0], starts[starts < host.size], [host.size]])
        yield (
            f"segment sums, {label}",
            {
                OURS: partial(sr.reduce_segments, sr.sum, x, dpnp.asarray(offsets)),
                "NumPy": partial(np.add.reduceat, host, offsets[:-1]),
                "PyTorch": partial(
                    torch.segment_reduce,
                    torch.from_numpy(host),
                    "sum",
                    offsets=torch.from_numpy(offsets),
                ),
                "roof": partial(roof, x),
            },
        )


def groups(dpnp: Any) -> Work:
    import numbagg
    import pandas

    host = random_values(128)
    x, series = dpnp.asarray(host), pandas.Series(host)
    for count in (100, 100_000):
        labels = np.random.default_rng(0).integers(0, count, host.size)
        categories = pandas.Categorical.from_codes(labels, range(count))
        for name in ("mean", "var"):
            yield (
                f"{name} of {count:,} groups",
                {
                    OURS: partial(
                        sr.reduce_groups, getattr(sr, name), x, dpnp.asarray(labels), count
                    ),
                    "numbagg": partial(
                        getattr(numbagg, f"group_nan{name}"), host, labels, num_labels=count
                    ),
                    "pandas": lambda keys=categories, name=name: series.groupby(keys).agg(name),
                },
            )


def own_reducer(dpnp: Any) -> Work:
    x = dpnp.asarray(random_values(256))
    total = sr.Reducer(lambda: np.float32(0), lambda s, value: s + value, lambda a, b: a + b)
    yield "a user's sum", {OURS: partial(total, x), "built-in": partial(sr.sum, x)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", action="store_true", help="batches only, on an NVIDIA card")
    cuda = parser.parse_args().cuda
    arrays = import_module("cupy" if cuda else "dpnp")
    wait = select.home_of(arrays.ones(1)).drain
    works = [batches(arrays, "cuda" if cuda else "cpu")]
    works += [] if cuda else [segments(arrays), groups(arrays), own_reducer(arrays)]
    rows = []
    for work in works:
        for label, calls in work:
            seconds = median_seconds(
                calls, wait, repeats=21 if cuda else 5, pause=0 if cuda else 0.01
            )
            ours = seconds.pop(OURS)
            others = ", ".join(
                f"{name} {s * 1e3:.3g} ({s / ours:.2f})" for name, s in seconds.items()
            )
            rows.append([label, f"{ours * 1e3:.3g}", others])
    print(
        tabulate(
            rows,
            ["work", "ours, ms", "others, ms (and over ours)"],
            "github",
            disable_numparse=True,
        )
    )


if __name__ == "__main__":
    main()
