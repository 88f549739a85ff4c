"""What a call costs besides reading: a small call, the first call, and memory."""

import subprocess
import sys
from functools import partial
from statistics import median

import dpnp
import numpy as np

import sycl_reduce as sr
from sycl_reduce._cli.measuring import LAYOUTS, median_seconds, shaped

FIRST_CALL = """
import time, dpnp, numpy, sycl_reduce as sr
start = time.perf_counter()
x = dpnp.asarray(numpy.ones((4096, 500), "f4"))
sr.{op}(x, axis=0)
x.sycl_queue.wait()
print(time.perf_counter() - start)
"""


def main() -> None:
    small = dpnp.ones(1000, dtype="f4")
    calls = {"sycl_reduce": partial(sr.sum, small), "dpnp": partial(dpnp.sum, small)}
    for name, seconds in median_seconds(calls, small.sycl_queue.wait, repeats=3000).items():
        print(f"sum of 1,000 values, waited for, {name}: {seconds * 1e6:.0f} us")
    for op in ("sum", "var", "describe"):
        command = [sys.executable, "-c", FIRST_CALL.format(op=op)]
        seconds = median(float(subprocess.check_output(command)) for _ in range(5))
        print(f"first {op} in a new process, with finding the device: {seconds:.2f} s")
    values = np.empty(1 << 26, "f4")
    scratch = max(
        sr.plan(op, shaped(values, trailing), axis=axis).scratch_bytes
        for op in (sr.sum, sr.max, sr.argmax, sr.var, sr.describe)
        for trailing, axis in LAYOUTS.values()
    )
    print(f"most scratch on the six layouts at 256 MiB: {scratch / 2**20:.2f} MiB")


if __name__ == "__main__":
    main()
