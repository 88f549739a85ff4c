"""What a call costs besides reading: a small call, a new process, and memory."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median

import dpctl
import dpnp
import numpy as np

import sycl_reduce as sr
from sycl_reduce._backends import select
from sycl_reduce._cli.measuring import LAYOUTS, median_seconds, shaped
from sycl_reduce._kernels.abi.records import flattened
from sycl_reduce._pack import disk_cache

SCRIPT = """
import numpy as np, sycl_reduce as sr
x = np.ones((4096, 500), "f4")
sr.sum(x), sr.var(x, axis=0), sr.argmax(x, axis=1), sr.median(x, axis=1), sr.cumsum(x, axis=0)
"""
SMALL_CALLS = {
    "sum": sr.sum,
    "var(axis=0, ddof=1.0)": partial(sr.var, axis=0, ddof=1.0),
    'sum(axis=(0,), dtype="f4", keepdims=True)': partial(
        sr.sum, axis=(0,), dtype="f4", keepdims=True
    ),
    "max(initial=0.5)": partial(sr.max, initial=0.5),
}


def bare_launch(x: np.ndarray) -> partial:
    """dpctl's submit and wait of the kernel of `sum(x)`, with its arguments ready."""
    device, (launch,) = select.for_host_data("cpu"), sr.plan(sr.sum, x, device="cpu").launches
    table, result = np.array(launch.table, "i8"), np.empty((), x.dtype)
    given = {"x": x.ctypes.data, "sum": result.ctypes.data, None: 0}
    own = [given.get(word, word) for word in flattened(launch.arguments)]
    words = np.array([table.ctypes.data, 0, *own], "i8").tobytes()
    arguments = [dpctl.RawKernelArg(words), dpctl.LocalAccessor("i8", (1,))]
    submit = partial(device.queue.submit_async, device._build(launch), arguments, [1], [1])
    return partial(lambda *_: submit().wait(), table, result)


def small_calls() -> None:
    host = np.ones(1000, "f4")
    on_device, bare = dpnp.asarray(host, device="cpu"), bare_launch(host)
    wait = on_device.sycl_queue.wait
    for name, call in SMALL_CALLS.items():
        turns = {
            "bare launch": bare,
            "NumPy input": partial(call, host),
            "dpnp input": lambda call=call: (call(on_device), wait()),
        }
        seconds = median_seconds(turns, lambda: None, repeats=5000)
        cells = (
            f"{n} {s * 1e6:.1f} us ({s / seconds['bare launch']:.1f})" for n, s in seconds.items()
        )
        print(f"{name} of 1,000 values:", ", ".join(cells))


def new_processes() -> None:
    def seconds(script: str, cache: str) -> float:
        environment = os.environ | {disk_cache.FOLDER_SETTING: cache}
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", script], check=True, env=environment)
        return time.perf_counter() - start

    scripts = {"import numpy": "import numpy", "first run": SCRIPT, "second run": SCRIPT}
    times: dict[str, list[float]] = {name: [] for name in scripts}
    for _ in range(7):
        with tempfile.TemporaryDirectory() as cache:
            for name, script in scripts.items():
                times[name].append(seconds(script, cache))
    cells = (f"{name} {median(each):.2f} s" for name, each in times.items())
    print("a process that makes five different calls:", ", ".join(cells))


def main() -> None:
    small_calls()
    new_processes()
    values = np.empty(1 << 26, "f4")
    scratch = max(
        sr.plan(op, shaped(values, trailing), axis=axis).scratch_bytes
        for op in (sr.sum, sr.max, sr.argmax, sr.var, sr.describe)
        for trailing, axis in LAYOUTS.values()
    )
    print(f"most scratch on the six layouts at 256 MiB: {scratch / 2**20:.2f} MiB")


if __name__ == "__main__":
    main()
