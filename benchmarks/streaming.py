"""A 2 GiB Dask array beside Dask's own reductions, and `describe` on files of 1 and 10 GiB."""

import subprocess
import sys
import tempfile
import time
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


if __name__ == "__main__":
    dask_reductions()
    for size in (1, 10):
        describe_file(size)
