"""Stored types and masks beside a native array, and datasets beside their own reading."""

import argparse
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import psutil
import zarr
from ml_dtypes import bfloat16
from tabulate import tabulate

import sycl_reduce as sr
from sycl_reduce._cli.measuring import median_seconds, random_values, shaped

LAYOUTS = {"full": ((), None), "rows": ((1001,), 1), "columns": ((1001,), 0)}
# Each with the native type of its size.
STORED = {">f4": "f4", ">f8": "f8", ">i2": "i2", bfloat16: "f2"}
CHUNK, ROW, CAP_MB = (16, 256, 256), (512, 512), 200


def stored_types() -> None:
    rows = []
    for stored, native in STORED.items():
        values = (random_values(256, native if native != "i2" else "f2") * 100).astype(native)
        both = values, values.astype(stored)
        row = {"stored": str(np.dtype(stored)), "beside": str(np.dtype(native))}
        for name in ("sum", "var"):
            for layout, (trailing, axis) in LAYOUTS.items():
                calls = [partial(getattr(sr, name), shaped(x, trailing), axis) for x in both]
                plain, own = median_seconds(dict(enumerate(calls)), lambda: None, 15).values()
                row[f"{name}, {layout}"] = f"{plain / own:.2f}"
        rows.append(row)
    print(tabulate(rows, "keys", "github", disable_numparse=True), end="\n\n")


def masks() -> None:
    rows, values = [], random_values(128)
    x = np.ma.masked_greater(values, 1.5)
    for name in ("mean", "var", "max"):
        row = {"masked": name}
        for layout, (trailing, axis) in LAYOUTS.items():
            calls = [partial(getattr(own, name), shaped(x, trailing), axis) for own in (sr, np.ma)]
            ours, theirs = median_seconds(dict(enumerate(calls)), lambda: None, 3).values()
            row[layout] = f"{ours * 1e3:.0f} ms ({theirs / ours:.0f})"
        rows.append(row)
    print(tabulate(rows, "keys", "github"), end="\n\n")


def _growth(call: Callable[[], object]) -> tuple[float, float]:
    """Its seconds, and the most megabytes that the process gained."""
    process, is_done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not is_done.wait(0.005):
            sizes.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    is_done.set()
    watcher.join()
    return seconds, (max(sizes) - sizes[0]) / 1e6


def _read_only(dataset: h5py.Dataset) -> None:
    for first in range(0, dataset.shape[0], CHUNK[0]):
        dataset[first : first + CHUNK[0]]


def datasets() -> None:
    shape, block, rows = (10 * CAP_MB, *ROW), shaped(random_values(CHUNK[0]), ROW), []
    with tempfile.TemporaryDirectory() as folder:
        hdf5, netcdf = (
            h5py.File(Path(folder, "x.h5"), "w"),
            netCDF4.Dataset(Path(folder, "x.nc"), "w"),
        )
        axes = [netcdf.createDimension(name, n) for name, n in zip("tyx", shape, strict=True)]
        every = {
            "h5py": hdf5.create_dataset("x", shape, "f4", chunks=CHUNK),
            "netCDF4": netcdf.createVariable("x", "f4", axes, chunksizes=CHUNK),
            "Zarr": zarr.create_array(
                Path(folder, "x.zarr"), shape=shape, dtype="f4", chunks=CHUNK
            ),
        }
        for name, dataset in every.items():
            for first in range(0, shape[0], CHUNK[0]):
                dataset[first : first + CHUNK[0]] = block
            sr.var(np.ma.array(block, mask=False) if name == "netCDF4" else block, 0)
            runs = [_growth(partial(sr.var, dataset, 0)) for _ in range(3)]
            reading = np.median([_growth(partial(_read_only, dataset))[0] for _ in range(3)])
            rows.append([name, np.median([s for s, _ in runs]), reading, max(mb for _, mb in runs)])
        hdf5.close()
        netcdf.close()
    headers = ["dataset", "`var`, s", "reading alone, s", "memory gained, MB"]
    print(tabulate(rows, headers, "github", floatfmt=("", ".2f", ".2f", ".0f")))


if __name__ == "__main__":
    suites = {"types": stored_types, "masks": masks, "datasets": datasets}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(suites), help=f"of {list(suites)}")
    for suite in parser.parse_args().suites:
        suites[suite]()
