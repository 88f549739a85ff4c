"""Launch every public function through Intel's GPU driver, on five targets. Nothing executes.

Each call is first rehearsed on the CPU device under the GPU's limits, where its values are checked.
What it reads back there is replayed on the GPU, so that it takes the same path.
"""

import argparse
import os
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

# This driver's OpenCL side aborts on any copy to Max.
TARGETS = [
    *((gpu, "level_zero") for gpu in ("iris-xe", "arc", "max")),
    *((gpu, "opencl") for gpu in ("iris-xe", "arc")),
]
# The main reductions and every traversal. A sample deals the other cases out among the targets.
ON_EVERY_TARGET = {
    *["sum of x, all", "max of x, rows", "argmax of x, rows", "var of x, columns"],
    *["reduce_batch of a TensorRefArray", "reduce_segments", "reduce_groups", "batch_norm"],
    *["median of x, all", "nanmedian of gaps, rows", "top_k, all", "cumsum of x, all"],
}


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
    call()
    gpu.wait()
    return time.perf_counter() - start


def _check_residency(gpu: dpctl.SyclQueue) -> None:
    """The driver copies into its file whatever it makes resident for a launch."""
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


def _inside_driver(number: int, *, sample: bool) -> None:
    name, backend = TARGETS[number]
    gpu, twin = dpctl.SyclQueue(f"{backend}:gpu"), dpctl.SyclQueue("cpu")
    sycl_arrays.on_queue(twin).limits = limits = sycl_arrays.on_queue(gpu).limits
    in_place = sycl.in_place
    sycl.in_place = lambda queue: None if queue == twin else in_place(queue)
    _check_residency(gpu)
    if not limits.has_fp64 and sr.var([100_000_001, 100_000_003]) != 1:
        sys.exit("host data lost float64, which the CPU device has")
    inputs, seconds = make_inputs(16), {}
    for place, case in enumerate(CASES + MORE_CASES):
        if not sample or case.name in ON_EVERY_TARGET or place % len(TARGETS) == number:
            seconds[case.name] = _launch(case, inputs, gpu, twin)
    slowest = max(seconds, key=seconds.__getitem__)
    print(
        f"{name} on {backend}: {len(seconds)} calls launched; the first of each took "
        f"{median(seconds.values()):.1f} s, and at most {seconds[slowest]:.1f} s ({slowest})"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true", help="most calls on one target only")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="1 for true times")
    parser.add_argument("--inside", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside is not None:
        _inside_driver(options.inside, sample=options.sample)
        return 0
    toolchain.install()

    def failure(number: int) -> int:
        command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], f"--inside={number}"]
        return intel_driver.run(TARGETS[number][0], command).returncode

    with ThreadPoolExecutor(options.jobs) as pool:
        statuses = list(pool.map(failure, range(len(TARGETS))))
    for target, status in zip(TARGETS, statuses, strict=True):
        if status:
            print(*target, f"failed with status {status}")
    return any(statuses)


if __name__ == "__main__":
    sys.exit(main())
