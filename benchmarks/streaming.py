"""A 2 GiB Dask array beside Dask's own reductions, wide `Moments`, and `describe` on files."""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from itertools import product
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
from dask.distributed import Client, LocalCluster, wait

import sycl_reduce as sr
import sycl_reduce.dask
from sycl_reduce._cli.measuring import median_seconds, random_values


def dask_reductions() -> None:
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster):
        x = da.random.default_rng(0).random((1 << 17, 4096), "f4", chunks=(1 << 13, 4096))
        x = da.where(x < 0.01, np.float32("nan"), x).persist()
        wait(x)
        for name in ("var", "nanmean"):
            lazy = {"ours": sr.dask.reduce(getattr(sr, name), x), "Dask": getattr(da, name)(x)}
            seconds = median_seconds({n: v.compute for n, v in lazy.items()}, lambda: None, 3)
            ours, theirs = seconds.values()
            print(f"{name} of 2 GiB: {ours:.2f} s; Dask {theirs:.2f} s ({theirs / ours:.1f} times)")


def describe_file(gib: int) -> None:
    block = random_values(256)
    with tempfile.TemporaryDirectory() as folder:
        with (file := Path(folder, "x.npy")).open("wb") as stream:
            header = {"descr": "<f4", "fortran_order": False, "shape": (gib << 16, 4096)}
            np.lib.format.write_array_header_1_0(stream, header)
            stream.writelines([block.data] * 4 * gib)
        start, private = time.perf_counter(), 0
        command = [sys.executable, "-m", "sycl_reduce", "describe", str(file), "--axis", "0"]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            memory = process.memory_info()
            private = max(private, memory.rss - memory.shared)
            time.sleep(0.02)
        seconds = time.perf_counter() - start
    print(f"describe of {gib} GiB: {seconds:.1f} s, {private >> 20} MiB besides mapped files")


def wide_moments(rows: int, dtype: str) -> None:
    x = np.random.default_rng(0).standard_normal((rows, 4_000_000), dtype)
    moments = sr.Moments(axis=0)
    calls = {
        "update": lambda: moments.update(x),
        "result": moments.result,
        "NumPy": lambda: (x.mean(0), x.var(0), x.min(0), x.max(0)),
    }
    times = ", ".join(f"{n} {s:.2f} s" for n, s in median_seconds(calls, lambda: None, 5).items())
    tracemalloc.start()
    moments = sr.Moments(axis=0)
    for call in (calls["update"], calls["update"], moments.result):
        call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"Moments of {rows} rows of 4 million {dtype}: {times}; at most {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    for chunk in product((4, 16), ("f4", "f8")):
        wide_moments(*chunk)
    dask_reductions()
    for size in (1, 10):
        describe_file(size)
