"""Check the kernel pack with Khronos's validator and Intel's GPU compiler. Nothing is run.

Needs `spirv-val` and `ocloc` (Debian: spirv-tools, intel-opencl-icd).
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sycl_reduce._backends.sycl import build_options
from sycl_reduce._kernels.catalog import KERNELS, LAYERS, REDUCERS, ReducerSpec
from sycl_reduce._pack import specialise, store
from sycl_reduce._planning.collections import group_launches
from sycl_reduce._planning.layers import Layer, Operands, plan_layer
from sycl_reduce._planning.plan import Launch
from sycl_reduce._planning.planner import make_plan
from sycl_reduce._planning.problem import Recipe, Stored, simplify
from sycl_reduce._planning.sweeps import sweep_launch
from tests.devices import INTEL_GPUS

TARGETS = {"tgllp": INTEL_GPUS["iris-xe"], "acm-g10": INTEL_GPUS["arc"], "pvc": INTEL_GPUS["max"]}
SHAPE = (4100, 4100)


def needs_fp64(spec: ReducerSpec) -> bool:
    return spec.element.endswith(("f8", "c16"))


def _run(binary: bytes, *command: str) -> tuple[int, str, bytes]:
    """(status, messages, the files that it wrote)"""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.spv").write_bytes(binary)
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        written = b"".join(path.read_bytes() for path in Path(folder).glob("*.bin"))
    return done.returncode, done.stdout + done.stderr, written


def validate() -> Iterator[str]:
    for key in KERNELS:
        binary = store.binary(key, "spv")
        status, messages, _ = _run(binary, "spirv-val", "kernel.spv")
        if status:
            yield f"{key} is not valid: {messages}"
        if specialise.declares_float64(binary) and not needs_fp64(REDUCERS[key.reducer]):
            yield f"{key} declares Float64"


def launches(spec: ReducerSpec, target: str) -> list[Launch]:
    """One launch of each GPU kernel, and a second of the panel, as the planner has them."""
    stored = np.dtype(spec.element.partition("_")[0])
    x = Stored(stored, (SHAPE[1] * stored.itemsize, stored.itemsize), 0)
    results = spec.results if spec.family == "describe" else spec.results[:1]
    recipe = Recipe(spec.name, tuple((name, np.dtype("f4")) for name in results))
    limits = TARGETS[target]
    columns, rows = (
        simplify(recipe, SHAPE, (x, None, None), (axis,), SHAPE, (SHAPE[1], 1)) for axis in (0, 1)
    )
    if spec.family in LAYERS:
        special = [sweep_launch(rows, limits, fused=True)]
        if spec.family == "standardise":
            running = x._replace(strides=x.strides[1:])
            layer = Layer(spec.family, SHAPE, (0,), (1,), blends=True)
            plan = plan_layer(layer, Operands(x, None, None, running, running), limits)
            special += [plan.sweep, plan.blend]
    else:
        special = group_launches(
            columns._replace(operands={"x": x, "y": x._replace(dtype=np.dtype("i8"))}),
            limits,
            range(10),
        )[:1]
    return [
        *make_plan(columns, limits, None).launches,
        make_plan(rows, limits, None).launches[0],
        *special,
    ]


def build(target: str, launch: Launch) -> tuple[str | None, int]:
    """(what is wrong, bytes of spilled registers)"""
    binary = specialise.spirv(store.binary(launch.kernel, "spv"), launch.switches)
    command = ["ocloc", "compile", "-spirv_input", "-file", "kernel.spv", "-device", target]
    options = [
        "--format",
        "zebin",
        "-options",
        build_options("level_zero", TARGETS[target]),
    ]
    status, messages, built = _run(binary, *command, *options)
    if status:
        return f"does not build: {messages}", 0
    spilled = re.search(rb"type: +scratch\s+usage: +\w+\s+size: +(\d+)", built)
    return None, int(spilled[1]) if spilled else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sample",
        action="store_true",
        help="build one launch of each reducer, with every launch kind and target in turn",
    )
    parser.add_argument("reducers", nargs="*", default=list(REDUCERS))
    options = parser.parse_args()
    faults, builds = list(validate()), []
    for number, spec in enumerate(REDUCERS[name] for name in options.reducers):
        targets = [t for t, limits in TARGETS.items() if limits.has_fp64 or not needs_fp64(spec)]
        every = [(target, launch) for target in targets for launch in launches(spec, target)]
        builds += [every[number % len(every)]] if options.sample else every
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(
            tqdm(pool.map(lambda pair: build(*pair), builds), total=len(builds), disable=None)
        )
    for (target, launch), (fault, spilled) in zip(builds, outcomes, strict=True):
        label = f"{'.'.join(launch.kernel)} for {target}"
        if fault:
            faults.append(f"{label} {fault}")
        elif spilled:
            print(f"{label} spills {spilled} bytes")
    print(
        *faults,
        f"{len(KERNELS)} kernels validated, {len(builds)} built, {len(faults)} faults",
        sep="\n",
    )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
