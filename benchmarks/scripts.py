"""The scripts in `programs`, which know nothing of us, under Python and under `sycl-reduce run`."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from sycl_reduce._pack import disk_cache

from . import program_inputs
from .summary import sentence

PROGRAMS = Path(__file__).with_name("programs")
SETS = {
    "programs": ["microscopy", "ccd", "indices", "climatology", "market", "features"],
    "extremes": ["climate", "climate without numbagg", "stack", "small"],
}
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


def _run(folder: Path, *arguments: object) -> Run:
    """The folder gets the kernel cache and the script's files, and is on its path."""
    command = [sys.executable, "-c", MEASURED, sys.executable, *map(str, arguments)]
    settings = {disk_cache.FOLDER_SETTING: str(folder / "kernels"), "PYTHONPATH": str(folder)}
    start = time.perf_counter()
    output = subprocess.check_output(command, cwd=folder, env=os.environ | settings)
    *printed, kilobytes = map(float, output.split())
    return Run(time.perf_counter() - start, kilobytes / 1024, printed)


def _compared(case: str) -> tuple[list[str], float]:
    (name, _, hidden), plain, second = case.partition(" without "), [], []
    with tempfile.TemporaryDirectory() as inputs, tempfile.TemporaryDirectory() as outputs:
        script = PROGRAMS / f"{name}.py", getattr(program_inputs, name)(Path(inputs))
        folder = Path(outputs)
        if hidden:
            (folder / "sitecustomize.py").write_text(f"import sys; sys.modules[{hidden!r}] = None")
        first = _run(folder, *RUN, *script)
        for _ in range(REPEATS):
            plain.append(_run(folder, *script))
            second.append(_run(folder, *RUN, *script))
    np.testing.assert_allclose(second[0].printed, plain[0].printed, rtol=1e-3)
    theirs, ours = (median(run.seconds for run in runs) for runs in (plain, second))
    times = (f"{figure:.2f}" for figure in (theirs, first.seconds, ours, theirs / ours))
    peaks = (f"{median(run.megabytes for run in runs):.0f}" for runs in (plain, second))
    return [case, *times, *peaks], theirs / ours


def _start_up() -> float:
    """The seconds that `run` adds to a script which only imports NumPy."""
    with tempfile.TemporaryDirectory() as name:
        (script := (folder := Path(name)) / "empty.py").write_text("import numpy")
        return median(
            _run(folder, *RUN, script).seconds - _run(folder, script).seconds for _ in range(31)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="+", help=f"a set ({', '.join(SETS)}), or some scripts")
    names = parser.parse_args().scripts
    results = {case: _compared(case) for name in names for case in SETS.get(name, [name])}
    headers = ["script", "plain, s", "first run, s", "second run, s", "plain over second"]
    headers += ["plain, MiB", "patched, MiB"]
    print(tabulate([row for row, _ in results.values()], headers, "github", disable_numparse=True))
    print(sentence({name: ratio for name, (_, ratio) in results.items()}))
    if "small" in results:
        print(f"Starting through `run` adds {_start_up() * 1e3:.0f} ms, with the patch of NumPy.")


if __name__ == "__main__":
    main()
