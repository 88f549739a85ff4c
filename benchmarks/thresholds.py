"""The sizes from which a patched call is worth taking, and the cost of a call that is left."""

import argparse
import subprocess
import sys
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from statistics import median
from typing import Any

import numpy as np
import xarray as xr
from tabulate import tabulate

import sycl_reduce as sr
from sycl_reduce._cli.measuring import random_values
from sycl_reduce._integrations.patches.libraries.numpy import REDUCTIONS

LOADING_SECONDS = 0.01  # of a kernel, from the disk
PATIENCE_SECONDS = 6  # for one function
EXPONENTS = range(18, 28)
COLUMNS = 1024

# It takes a number of values, and yields a call for each layout and dtype.
Calls = Callable[[int], Iterator[Callable[[], object]]]


@cache
def _values(dtype: str) -> np.ndarray:
    near_one = random_values((4 << EXPONENTS[-1]) >> 20) * np.float32(1e-4) + 1
    return near_one if dtype == "f4" else (near_one * 30_000).astype(dtype)


def _of_numpy(name: str, size: int) -> Iterator[Callable[[], object]]:
    share = [0.9] * ("quantile" in name or "percentile" in name)
    for dtype in ("f4",) if "nan" in name or "prod" in name else ("f4", "u2"):
        x = _values(dtype)[:size]
        if name == "histogram2d":
            yield lambda x=x: np.histogram2d(x, x[::-1], 64)
        elif name == "histogram":
            yield lambda x=x: getattr(np, name)(x)
        else:
            for axis in (None, 1, 0):
                table = x if axis is None else x.reshape(-1, COLUMNS)
                yield lambda x=table, axis=axis: getattr(np, name)(x, *share, axis=axis)


XARRAY: dict[str, Callable[[xr.DataArray, str], object]] = {
    "mean beside numbagg": lambda x, dim: x.mean(dim),
    "std beside numbagg": lambda x, dim: x.std(dim),
    "count": lambda x, dim: x.count(dim),
    "groupby": lambda x, dim: x.groupby((x[dim] % 12).rename("month")).mean(),
    "rolling mean": lambda x, dim: x.rolling({dim: 30}).mean(),
    "rolling max": lambda x, dim: x.rolling({dim: 30}).max(),
    "rolling_exp": lambda x, dim: x.rolling_exp({dim: 30}).mean(),
    "ffill": lambda x, dim: x.ffill(dim),
    "weighted": lambda x, dim: x.weighted(x[dim] + 1.0).mean(dim),
    "corr": lambda x, dim: xr.corr(x, x, dim),
    "rank": lambda x, dim: x.rank(dim),
}


def _of_xarray(name: str, dim: str, size: int) -> Iterator[Callable[[], object]]:
    x = xr.DataArray(_values("f4")[:size].reshape(-1, COLUMNS), dims=["down", "along"])
    yield partial(XARRAY[name], x, dim)


def _pays(call: Callable[[], object], patch: Callable[..., Any]) -> bool:
    if (plain := min(timeit.repeat(call, number=1, repeat=2))) < LOADING_SECONDS:
        return False
    with patch(min_size=0):
        return plain - min(timeit.repeat(call, number=1, repeat=3)) > LOADING_SECONDS


def _least_size(calls: Calls, patch: Callable[..., Any]) -> str:
    for call in calls(1 << EXPONENTS[0]):
        call()  # numbagg compiles here.
    start = time.perf_counter()
    for exponent in EXPONENTS:
        if all(_pays(call, patch) for call in calls(1 << exponent)):
            return f"2^{exponent}"
        if time.perf_counter() - start > PATIENCE_SECONDS:
            return f"over 2^{exponent}"
    return f"over 2^{EXPONENTS[-1]}"


def _cost_of_leaving(call: Callable[[], object], patch: Callable[..., Any]) -> float:
    def seconds() -> float:
        return min(timeit.repeat(call, number=200, repeat=30)) / 200

    plain = seconds()
    with patch():
        return seconds() - plain


def _patching_seconds() -> float:
    code = (
        "import time, numpy, sycl_reduce; start = time.perf_counter(); sycl_reduce.patch(); "
        "print(time.perf_counter() - start)"
    )
    return median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(15))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    print(f"Patching NumPy in a new process takes {_patching_seconds() * 1e3:.0f} ms.")
    small = np.ones(9)
    variable = xr.Variable("x", small)
    for name, call, patch in (
        ("np.sum", lambda: np.sum(small), sr.patch_numpy),
        ("Variable.reduce", lambda: variable.reduce(np.sum), sr.patch_xarray),
    ):
        print(
            f"Leaving a small call of `{name}` costs {_cost_of_leaving(call, patch) * 1e6:.1f} µs."
        )
    names = [*REDUCTIONS, "histogram", "histogram2d"]
    sizes: dict[str, list[str]] = {}
    for name in names:
        if "percentile" not in name and not name.startswith("cumulative") and "min" not in name:
            sizes.setdefault(_least_size(partial(_of_numpy, name), sr.patch_numpy), []).append(name)
    rows = [[size, ", ".join(each)] for size, each in sorted(sizes.items())]
    print(tabulate(rows, ["values", "NumPy's functions"], "github"), end="\n\n", flush=True)
    rows = [
        [
            name,
            *(
                _least_size(partial(_of_xarray, name, d), sr.patch_xarray)
                for d in ("down", "along")
            ),
        ]
        for name in XARRAY
    ]
    print(tabulate(rows, ["xarray's work", "down the columns", "along the rows"], "github"))


if __name__ == "__main__":
    main()
