"""The scripts in `programs`, which know nothing of us, under Python and under `sycl-reduce run`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import xarray as xr
from tabulate import tabulate

from sycl_reduce._pack import disk_cache

from .summary import sentence

PROGRAMS = Path(__file__).with_name("programs")
RUN = "-m", "sycl_reduce", "run"
REPEATS = 3
# It is a process of its own, so that the peak memory of a child does not count its parent's.
MEASURED = (
    "import os, subprocess, sys; "
    "_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0); "
    "print(usage.ru_maxrss); sys.exit(bool(status))"
)


class Run(NamedTuple):
    seconds: float
    megabytes: float
    printed: list[float]


def _with_gaps(shape: tuple[int, ...], mean: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    values = rng.standard_normal(shape, "f4") * 5 + mean
    values[rng.random(shape, "f4") < 0.01] = np.nan
    return values


def _write_inputs(folder: Path) -> None:
    coords = {
        "time": pd.date_range("2001-01-01", "2010-12-31"),
        "lat": np.linspace(-89, 89, 90),
        "lon": np.arange(0, 360, 2.0),
    }
    tas = xr.DataArray(_with_gaps(tuple(map(len, coords.values())), 288), coords, name="tas")
    tas.to_netcdf(folder / "climate.nc")
    np.save(folder / "stack.npy", _with_gaps((40, 1200, 1300), 100))


def _run(cache: str, *arguments: object) -> Run:
    command = [sys.executable, "-c", MEASURED, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    output = subprocess.check_output(command, env=os.environ | {disk_cache.FOLDER_SETTING: cache})
    *printed, kilobytes = map(float, output.split())
    return Run(time.perf_counter() - start, kilobytes / 1024, printed)


def _compared(name: str, *arguments: object) -> tuple[list[str], float]:
    script, plain, second = (PROGRAMS / f"{name}.py", *arguments), [], []
    with tempfile.TemporaryDirectory() as cache:
        first = _run(cache, *RUN, *script)
        for _ in range(REPEATS):
            plain.append(_run(cache, *script))
            second.append(_run(cache, *RUN, *script))
    np.testing.assert_allclose(second[0].printed, plain[0].printed, rtol=1e-3)
    theirs, ours = (median(run.seconds for run in runs) for runs in (plain, second))
    times = (f"{figure:.2f}" for figure in (theirs, first.seconds, ours, theirs / ours))
    return [name, *times, f"{plain[0].megabytes:.0f}", f"{second[0].megabytes:.0f}"], theirs / ours


def _without_numbagg(name: str, *arguments: object) -> tuple[list[str], float]:
    """numbagg compiles its functions in every process, which is much of a plain run's time."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, PYTHONPATH=folder):
        Path(folder, "sitecustomize.py").write_text("import sys; sys.modules['numbagg'] = None")
        (_, *figures), ratio = _compared(name, *arguments)
    return [f"{name} without numbagg", *figures], ratio


def _start_up() -> float:
    """The seconds that `run` adds to a script which only imports NumPy."""
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "empty.py")).write_text("import numpy")
        return median(
            _run(folder, *RUN, script).seconds - _run(folder, script).seconds for _ in range(31)
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        _write_inputs(folder := Path(name))
        results = {
            "climate": _compared("climate", folder / "climate.nc"),
            "climate without numbagg": _without_numbagg("climate", folder / "climate.nc"),
            "stack": _compared("stack", folder / "stack.npy"),
            "small": _compared("small"),
        }
    headers = ["script", "plain, s", "first run, s", "second run, s", "plain over second"]
    headers += ["plain, MiB", "patched, MiB"]
    print(tabulate([row for row, _ in results.values()], headers, "github", disable_numparse=True))
    print(sentence({name: ratio for name, (_, ratio) in results.items()}))
    print(f"Starting through `run` adds {_start_up() * 1e3:.0f} ms, with the patch of NumPy.")


if __name__ == "__main__":
    main()
