"""Launch every public function through Intel's GPU driver, as seven GPUs. Nothing executes.

Each call is first rehearsed on the CPU device under the GPU's limits, where its values are checked.
What it reads back there is replayed on the GPU, so that it takes the same path.
"""

import argparse
import faulthandler
import os
import subprocess
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import dask.array as da
import dpctl
import dpnp
import numpy as np

import sycl_reduce as sr
import sycl_reduce.dask
from sycl_reduce._backends import sycl, sycl_arrays
from sycl_reduce._cli.cases import CASES, Case, make_inputs
from sycl_reduce._cli.check import bound, problem_with
from sycl_reduce._pack import toolchain

from . import intel_driver

TARGETS = [
    *((gpu, "level_zero") for gpu in intel_driver.GPUS),
    *((gpu, "opencl") for gpu in ("arc", "battlemage")),
]
# The old driver's OpenCL side aborts on any copy to Max.
RESIDENCY_TARGETS = [
    *((gpu, "level_zero") for gpu in intel_driver.OLD_GPUS),
    *((gpu, "opencl") for gpu in ("iris-xe", "arc")),
]
# A sample launches these everywhere, and deals the other cases out among the targets.
ON_EVERY_TARGET = {"sum of x, all", "all of mask, rows", "reduce_groups", "cumsum of x, all"}
HANG_SECONDS = 180


def _patched(x: Any) -> Any:
    with sr.patch_dpnp():
        return x.sum()


def _lazily(x: np.ndarray, device: Any) -> Any:
    lazy = sr.dask.reduce(sr.sum, da.from_array(x, (2000, -1)), device=device)
    return lazy.compute(scheduler="synchronous")


LARGEST = sr.Reducer(lambda: np.float32(0), lambda a, b: max(a, b), lambda a, b: max(a, b))
# These need more than `sycl-reduce check` may assume is installed.
MORE_CASES = [
    Case("patch_dpnp", ("x",), _patched, np.sum),
    Case("dask.reduce", ("x",), _lazily, np.sum, on_host=True),
    Case("Reducer", ("x",), LARGEST, np.max),
]


def _launch(case: Case, inputs: dict, gpu: dpctl.SyclQueue, twin: dpctl.SyclQueue) -> float:
    """The seconds of the first call on the GPU."""
    read, to_host = deque(), sycl_arrays.DpnpDevice.to_host
    on_gpu, on_twin = sycl_arrays.on_queue(gpu), sycl_arrays.on_queue(twin)
    on_twin.to_host = lambda array: read.append(to_host(on_twin, array)) or read[-1]
    on_gpu.to_host = lambda array: (to_host(on_gpu, array), read.popleft())[1]
    if problem := problem_with(case, bound(case, inputs, twin)(), inputs):
        sys.exit(f"{case.name}, rehearsed: {problem}")
    call, start = bound(case, inputs, gpu), time.perf_counter()
    # A build that hangs ends the process, as one that crashes does.
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    call()
    gpu.wait()
    faulthandler.cancel_dump_traceback_later()
    return time.perf_counter() - start


def _check_residency(backend: str) -> None:
    """The old driver copies into its file whatever it makes resident for a launch."""
    gpu = dpctl.SyclQueue(f"{backend}:gpu")
    folder = Path(os.environ[intel_driver.COMMANDS_FILE]).parent
    for usm_type in ("host", "shared"):
        x = dpnp.empty(1 << 20, dtype="f4", usm_type=usm_type, sycl_queue=gpu)
        mark = memoryview(x.get_array().usm_data)[:64] = os.urandom(64)
        is_resident = [any(mark in file.read_bytes() for file in folder.glob("*.aub"))]
        sr.sum(x)
        gpu.wait()
        is_resident.append(any(mark in file.read_bytes() for file in folder.glob("*.aub")))
        if is_resident != [False, True]:
            sys.exit(f"{usm_type} memory is resident before and after a launch: {is_resident}")


def _launch_past_the_limits(gpu: dpctl.SyclQueue) -> None:
    """Calls that would take 2^31 work-items, or 4 GiB of scratch, if they went in one piece."""
    x, labels = (dpnp.empty(600_000_000, dtype=dtype, sycl_queue=gpu) for dtype in ("f4", "i2"))
    sr.reduce_windows(sr.median, x[:140_000_000], 1024)
    sr.reduce_windows(sr.median, x[:140_000_000].reshape(2, -1), (2, 512), axis=(0, 1))
    sr.reduce_groups(sr.sum, x, labels, 1000)
    gpu.wait()


def _launch_cases(name: str, backend: str, *, sample: bool) -> None:
    gpu, twin = dpctl.SyclQueue(f"{backend}:gpu"), dpctl.SyclQueue("cpu")
    sycl_arrays.on_queue(twin).limits = limits = sycl_arrays.on_queue(gpu).limits
    in_place = sycl.in_place
    sycl.in_place = lambda queue: None if queue == twin else in_place(queue)
    if not limits.has_fp64 and sr.var([100_000_001, 100_000_003]) != 1:
        sys.exit("host data lost float64, which the CPU device has")
    if name == "arc":
        _launch_past_the_limits(gpu)
    inputs, seconds, turn = make_inputs(16), {}, TARGETS.index((name, backend))
    for place, case in enumerate(CASES + MORE_CASES):
        if not sample or case.name in ON_EVERY_TARGET or place % len(TARGETS) == turn:
            print(case.name, file=sys.stderr, flush=True)
            seconds[case.name] = _launch(case, inputs, gpu, twin)
    slowest = max(seconds, key=seconds.__getitem__)
    print(
        f"{name} on {limits.driver}: {len(seconds)} calls launched; the first of each took "
        f"{median(seconds.values()):.1f} s, and at most {seconds[slowest]:.1f} s ({slowest})"
    )


def _passes(check: str, gpu: str, backend: str) -> bool:
    """It runs in a process of its own, whose last messages say where it failed."""
    run = intel_driver.run_with_old_driver if check == "residency" else intel_driver.run
    command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--inside", check, gpu, backend]
    done = run(gpu, command, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        print(f"{check} failed as {gpu} on {backend}, with status {done.returncode}:")
        print(*done.stderr.splitlines()[-40:], sep="\n")
    return not done.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true", help="most calls on one target only")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="1 for true times")
    parser.add_argument("--inside", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        check, gpu, backend = options.inside
        faulthandler.enable()
        if check == "residency":
            _check_residency(backend)
        else:
            _launch_cases(gpu, backend, sample=options.sample)
        return 0
    toolchain.install()
    # The driver must build every kernel, and not find it in its own cache.
    os.environ["NEO_CACHE_PERSISTENT"] = "0"
    checks = [("launch", *target) for target in TARGETS]
    checks += [("residency", *target) for target in RESIDENCY_TARGETS]
    with ThreadPoolExecutor(options.jobs) as pool:
        return not all(list(pool.map(lambda check: _passes(*check), checks)))


if __name__ == "__main__":
    sys.exit(main())
