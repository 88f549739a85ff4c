"""Seeded random (operation, dtype, shape, view, axes) beside dpnp and NumPy, to find cliffs."""

import argparse
import math
import random
import warnings
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import dpnp
import numpy as np
from tabulate import tabulate
from tqdm import tqdm

import sycl_reduce as sr
from sycl_reduce._cli.measuring import median_seconds

SMALLEST, LARGEST, LARGE = 1 << 10, 256 << 20, 16 << 20
ANY_AXES = "sum mean prod max min var std any all count_nonzero nansum nanmean nanmax vector_norm"
ONE_AXIS = "argmax argmin"
OPS = f"{ANY_AXES} {ONE_AXIS}".split()
DTYPES = ["f4", "f4", "f4", "f8", "f8", "f2", "i4", "i8", "i2", "u1", "?", "c8", "c16"]
VIEWS = ["plain", "plain", "transposed", "stepped", "reversed", "inner part", "broadcast"]
SLOW_SECONDS = 0.05


class Case(NamedTuple):
    op: str
    dtype: np.dtype
    shape: tuple[int, ...]
    view: str
    order: tuple[int, ...]  # a permutation of the axes, which the view takes its own from
    axis: int | tuple[int, ...] | None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def stored_shape(self) -> list[int]:
        shape, first = list(self.shape), self.order[0]
        if self.view == "transposed":
            return [shape[self.order.index(axis)] for axis in range(len(shape))]
        stored = {"stepped": 2 * shape[first], "broadcast": 1, "inner part": shape[first] + 3}
        shape[first] = stored.get(self.view, shape[first])
        return shape

    def viewed(self, module: Any, stored: Any) -> Any:
        if self.view == "transposed":
            return stored.transpose(self.order)
        if self.view == "broadcast":
            return module.broadcast_to(stored, self.shape)
        parts = {"stepped": np.s_[::2], "reversed": np.s_[::-1], "inner part": np.s_[1:-2]}
        return stored[(np.s_[:],) * self.order[0] + (parts.get(self.view, np.s_[:]),)]


def random_case(rng: random.Random) -> Case:
    op, dtype, rank = rng.choice(OPS), np.dtype(rng.choice(DTYPES)), rng.randint(1, 4)
    values = SMALLEST * (LARGEST / SMALLEST) ** rng.random() / dtype.itemsize
    # Uneven shares of the size, so that many axes are very short.
    shares = [rng.expovariate(1) for _ in range(rank)]
    shape = [max(2, round(values ** (share / sum(shares)))) for share in shares]
    longest = shape.index(max(shape))
    shape[longest] = max(2, int(values * shape[longest] / math.prod(shape)))
    axes = tuple(sorted(rng.sample(range(rank), rng.randint(1, rank))))
    axis = None if len(axes) == rank else axes[0] if op in ONE_AXIS or len(axes) == 1 else axes
    order = tuple(rng.sample(range(rank), rank))
    return Case(op, dtype, tuple(shape), rng.choice(VIEWS), order, axis)


def values_for(case: Case) -> np.ndarray:
    """`any` gets no true value and `all` no false one, so that they read everything."""
    shape = case.stored_shape()
    if case.op in ("any", "all"):
        return np.full(shape, case.op == "all", case.dtype)
    noise = np.random.default_rng(0).standard_normal(min(math.prod(shape), 1_000_003), "f4")
    if case.dtype.kind in "fc":
        noise = 1 + noise / 1024 if case.op == "prod" else noise
        noise = noise + 1j * noise[::-1] / 1024 if case.dtype.kind == "c" else noise
    else:
        noise = abs(noise * 20).astype("i4") % (2 if case.dtype.kind == "b" else 100)
    return np.resize(noise.astype(case.dtype), shape)


def seconds_of(case: Case) -> dict[str, float]:
    """Medians. A peer that takes over SLOW_SECONDS is timed once, after a first call."""
    host = values_for(case)
    stored = dpnp.asarray(host, device="cpu")
    x = case.viewed(dpnp, stored)
    arrays = {"ours": (sr, x), "dpnp": (dpnp, x), "NumPy": (np, case.viewed(np, host))}
    seconds, quick = {}, {}
    for name, (module, array) in arrays.items():
        owner = module if hasattr(module, case.op) else module.linalg
        call = partial(getattr(owner, case.op), array, axis=case.axis)
        seconds |= median_seconds({name: call}, stored.sycl_queue.wait, repeats=1)
        if name == "ours" or seconds[name] < SLOW_SECONDS:
            quick[name] = call
    repeats = 5 if case.nbytes > LARGE else 15 if max(map(seconds.get, quick)) > 2e-3 else 75
    return seconds | median_seconds(quick, stored.sycl_queue.wait, repeats)


def report(timed: dict[int, tuple[Case, dict[str, float]]], worst: int) -> None:
    summary = []
    for peer, floor in (("dpnp", 0), ("NumPy", LARGE)):
        ratios = {n: t[peer] / t["ours"] for n, (c, t) in timed.items() if c.nbytes > floor}
        if not ratios:
            continue
        rows = [
            [number, *map(str, timed[number][0]), timed[number][1]["ours"] * 1e3, ratios[number]]
            for number in sorted(ratios, key=ratios.get)[:worst]
        ]
        headers = ["case", *Case._fields, "ours, ms", f"{peer} / ours"]
        print(tabulate(rows, headers, "github", floatfmt=".3g"), end="\n\n")
        found = list(ratios.values())
        slower = sum(ratio < 1 for ratio in found)
        name = f"{peer}, above {floor >> 20} MiB" if floor else peer
        summary.append([name, len(found), slower, min(found), geometric_mean(found)])
    headers = ["beside", "cases", "ours is slower", "worst ratio", "geometric mean"]
    print(tabulate(summary, headers, "github", floatfmt=".2f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", metavar="CASE", help="only these numbers")
    parser.add_argument("--worst", type=int, default=30, help="cases to list for each peer")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rng = random.Random(options.seed)
    cases = [random_case(rng) for _ in range(options.cases)]
    numbers = tqdm(options.only or range(options.cases), disable=None)
    report({n: (cases[n], seconds_of(cases[n])) for n in numbers}, options.worst)


if __name__ == "__main__":
    main()
