"""A day-of-year mean and quantile: of a file under a memory cap, and through Dask beside flox."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import h5py
import numpy as np

import sycl_reduce as sr
from sycl_reduce._cli.measuring import median_seconds

DAYS, SHARE, SLOW_SECONDS = 365, 0.9, 10
FILE_YEARS, FILE_COLUMNS = 60, 70_000
CHUNKS = {"a day": (1, FILE_COLUMNS), "a year of 1,000 columns": (DAYS, 1000)}
STATISTICS = {"mean": sr.nanmean, "quantile": partial(sr.nanquantile, q=SHARE)}


def a_year(columns: int, seed: int = 0) -> np.ndarray:
    values = np.random.default_rng(seed).random((DAYS, columns), "f4")
    return np.where(values < 0.01, np.float32("nan"), values)


def reduce_under_cap(path: str, name: str) -> None:
    """The cap is a tenth of the dataset, and covers all the memory that the process writes to."""
    with h5py.File(path) as file:
        dataset = file["x"]
        labels, cap = np.arange(len(dataset)) % DAYS, dataset.nbytes // 10
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        start = time.perf_counter()
        result = sr.reduce_groups(STATISTICS[name], dataset, labels)
        seconds = time.perf_counter() - start
        expected = getattr(np, f"nan{name}")(
            dataset[7::DAYS, :9], *[SHARE] * (name != "mean"), axis=0
        )
        np.testing.assert_allclose(result[7, :9], expected, rtol=1e-5)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    sizes = f"cap {cap / 1e6:.0f} MB, result {result.nbytes / 1e6:.0f} MB, peak {peak / 1e6:.0f} MB"
    print(f"  {name}: {seconds:.1f} s; {sizes}")


def files() -> None:
    year = a_year(FILE_COLUMNS)
    for label, chunks in CHUNKS.items():
        with tempfile.TemporaryDirectory() as folder:
            with h5py.File(path := Path(folder, "x.h5"), "w") as file:
                dataset = file.create_dataset(
                    "x", (FILE_YEARS * DAYS, FILE_COLUMNS), "f4", chunks=chunks
                )
                for number in range(FILE_YEARS):
                    dataset[number * DAYS : (number + 1) * DAYS] = year + number
                print(f"{dataset.nbytes / 1e9:.1f} GB in chunks of {label}", flush=True)
            for name in STATISTICS:
                command = [sys.executable, "-m", __spec__.name, "--capped", str(path), name]
                subprocess.run(command, check=True)


def through_dask(years: int, columns: int) -> None:
    """flox runs with each of its engines, and the best counts. Its quantile needs whole slices."""
    import dask.array as da  # The capped process must not pay for these.
    import flox

    import sycl_reduce.dask  # noqa: F401

    x = da.concatenate([da.from_array(a_year(columns, n), -1) for n in range(years)]).persist()
    labels = np.arange(len(x)) % DAYS
    whole, by_flox = (
        x.rechunk((-1, "auto")).T,
        partial(flox.groupby_reduce, expected_groups=np.arange(DAYS)),
    )
    quantile = {"func": "nanquantile", "finalize_kwargs": {"q": SHARE}, "method": "blockwise"}
    peers = {
        "mean": {
            e: by_flox(x.T, labels, func="nanmean", engine=e) for e in ("flox", "numpy", "numbagg")
        },
        "quantile": {"flox": by_flox(whole, labels, **quantile)},
    }
    for name, op in STATISTICS.items():
        ours = sr.dask.reduce_groups(op, x, labels)
        calls = {engine: lazy.compute for engine, (lazy, _) in peers[name].items()}
        start = time.perf_counter()
        np.testing.assert_allclose(calls["flox"]().T, ours.compute(), rtol=1e-5)
        checked = time.perf_counter() - start
        # A peer that takes so long is timed only that once, with our own time taken off.
        is_slow = checked > SLOW_SECONDS and len(calls) == 1
        seconds = median_seconds(
            {"ours": ours.compute} | ({} if is_slow else calls), lambda: None, 3
        )
        seconds.setdefault("flox", checked - seconds["ours"])
        own, best = seconds.pop("ours"), min(seconds, key=seconds.__getitem__)
        beside = (
            f"flox {seconds[best]:.2f} s with its {best} engine ({seconds[best] / own:.1f} times)"
        )
        print(f"{name} of {years} years of {columns} columns: {own:.2f} s; {beside}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["files", "dask"], help="files, dask or both")
    parser.add_argument("--capped", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    if options.capped:
        reduce_under_cap(*options.capped)
        sys.exit()
    if "files" in options.tables:
        files()
    for size in [(4, 30_000), (30, 10_000)] if "dask" in options.tables else []:
        through_dask(*size)
