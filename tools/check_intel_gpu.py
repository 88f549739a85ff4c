"""Check the kernel pack with Khronos's validator and Intel's GPU compiler. Nothing is run.

Needs `spirv-val` (Debian: spirv-tools). The compiler, `ocloc`, comes with the current driver.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from tabulate import tabulate
from tqdm import tqdm

from sycl_reduce._backends.sycl import GPU_BUILD_OPTIONS
from sycl_reduce._kernels.abi.loads import LoadSwitches
from sycl_reduce._kernels.catalog import CPU_TRAVERSALS, ReducerSpec
from sycl_reduce._pack import spirv, spirv_words, store
from sycl_reduce._planning.plan import Launch
from tests.devices import INTEL_GPUS

from . import gpu_launches, intel_driver

HANG_SECONDS = 180
BOOL_TYPE, INT_TYPE, STRUCT_TYPE, POINTER_TYPE, FUNCTION_TYPE = 20, 21, 30, 32, 33
LOCAL_MEMORY, ATOMICS = 4, range(227, 243)


class Build(NamedTuple):
    gpu: str
    launch: Launch
    fault: str = ""
    spilled_bytes: int = 0  # of one hardware thread
    registers: int = 0
    seconds: float = 0

    def __str__(self) -> str:
        of_expression = " of an expression" * bool(self.launch.switches.of(LoadSwitches).formulas)
        return f"{'.'.join(self.launch.kernel)}{of_expression}"


def _run(binary: bytes, *command: str) -> tuple[str, bytes]:
    """(what went wrong, the files that it wrote)"""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.spv").write_bytes(binary)
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=HANG_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"no end after {HANG_SECONDS} s", b""
        written = b"".join(path.read_bytes() for path in Path(folder).glob("*.bin"))
    fault = f"status {done.returncode}: {done.stdout}{done.stderr}" if done.returncode else ""
    return fault, written


def _forbidden_constructs(binary: bytes) -> Iterator[str]:
    """Valid code that Intel's GPU compiler crashes on, or makes very slow."""
    _, instructions = spirv_words.parse(binary)
    bools = {w[1] for w in instructions if w[0] == BOOL_TYPE}
    bools |= {w[1] for w in instructions if w[0] == spirv_words.VECTOR_TYPE and w[2] in bools}
    if any(w[0] in (STRUCT_TYPE, FUNCTION_TYPE) and bools & set(w[2:]) for w in instructions):
        yield "has a bool in a structure or a function's signature"
    longs = {w[1] for w in instructions if w[0] == INT_TYPE and w[2] == 64}
    local = {w[1] for w in instructions if w[0] == POINTER_TYPE and w[2] == LOCAL_MEMORY}
    pointers = {w[2] for w in instructions if len(w) > 2 and w[1] in local and w[0] > FUNCTION_TYPE}
    if any(w[0] in ATOMICS and w[1] in longs and w[3] in pointers for w in instructions):
        yield "has a 64-bit atomic in local memory"


def _faults_of(binary: bytes, spec: ReducerSpec) -> list[str]:
    faults = list(_forbidden_constructs(binary))
    if invalid := _run(binary, "spirv-val", "kernel.spv")[0]:
        faults.append(f"is not valid: {invalid}")
    if spirv_words.declares_float64(binary) and not spec.needs_fp64:
        faults.append("declares Float64")
    return faults


def _specialised(launch: Launch) -> bytes:
    return spirv.specialise(store.binary(launch.spec, launch.traversal, "spv"), launch.switches)


def _validated(kernel: tuple[ReducerSpec, str]) -> list[str]:
    spec, traversal = kernel
    faults = _faults_of(store.binary(spec, traversal, "spv"), spec)
    return [f"{spec.name}.{traversal} {fault}" for fault in faults]


def _validated_expression(launch: Launch) -> list[str]:
    binary = _specialised(launch)
    faults = _faults_of(binary, launch.spec)
    if launch.spec.needs_fp64 and not spirv_words.declares_float64(binary):
        faults.append("does not declare Float64")
    return [
        f"{launch} with {launch.switches.of(LoadSwitches).formulas} {fault}" for fault in faults
    ]


def _unreached() -> list[str]:
    limits, specs = INTEL_GPUS["battlemage"], store.catalog().values()
    reached = {own.kernel for spec in specs for own in gpu_launches.of_reducer(spec, limits)}
    return [
        f"{spec.name}.{traversal} has no launch in tools/gpu_launches.py"
        for spec, traversal in store.kernels()
        if spec.runs_on_gpus
        and traversal not in CPU_TRAVERSALS
        and (spec.name, traversal) not in reached
    ]


def _built(build: Build) -> Build:
    binary = _specialised(build.launch)
    if faults := _faults_of(binary, build.launch.spec):
        return build._replace(fault=f"once specialised, {faults[0]}")
    device, options = intel_driver.GPUS[build.gpu].ocloc_device, GPU_BUILD_OPTIONS["level_zero"]
    arguments = "-spirv_input", "-file", "kernel.spv", "-device", device, "-options", options
    command, start = intel_driver.ocloc("compile", *arguments), perf_counter()
    fault, built = _run(binary, *command)

    def reported(name: bytes) -> int:
        return int(found[1]) if (found := re.search(name + rb": +(\d+)", built)) else 0

    return build._replace(
        fault=fault and f"does not build: {fault}",
        spilled_bytes=reported(b"spill_size"),
        registers=reported(b"grf_count"),
        seconds=perf_counter() - start,
    )


def _every_build(gpus: Sequence[str], reducers: Sequence[str]) -> Iterator[Build]:
    for gpu in gpus:
        for name in reducers:
            for launch in gpu_launches.of_reducer(store.catalog()[name], INTEL_GPUS[gpu]):
                yield Build(gpu, launch)
        for expression in gpu_launches.expressions():
            for launch in gpu_launches.of_expression(expression, INTEL_GPUS[gpu]):
                yield Build(gpu, launch)


def _sample(builds: list[Build]) -> list[Build]:
    """One for each family and traversal, and for each expression. The GPUs take turns."""
    kinds = defaultdict(list)
    for build in builds:
        launch = build.launch
        formulas = tuple(formula for _, formula in launch.switches.of(LoadSwitches).formulas)
        kinds[formulas or (launch.spec.family, launch.traversal)].append(build)
    chosen, gpus = [], cycle(dict.fromkeys(build.gpu for build in builds))
    for turn, (own, gpu) in enumerate(zip(kinds.values(), gpus, strict=False)):
        on_gpu = [build for build in own if build.gpu == gpu] or own
        chosen.append(on_gpu[turn % len(on_gpu)])
    return chosen


def _summary(builds: list[Build], gpus: Sequence[str]) -> str:
    rows = []
    for gpu in gpus:
        if own := [build for build in builds if build.gpu == gpu]:
            worst = max(own, key=lambda build: build.spilled_bytes)
            rows.append(
                {
                    "GPU": gpu,
                    "builds": len(own),
                    "over 128 registers": sum(build.registers > 128 for build in own),
                    "spill": sum(build.spilled_bytes > 0 for build in own),
                    "worst spill": f"{worst.spilled_bytes} B, {worst}" * bool(worst.spilled_bytes),
                    "median s": median(build.seconds for build in own),
                    "longest s": max(build.seconds for build in own),
                }
            )
    return tabulate(rows, "keys", "github", floatfmt=".1f")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sample", action="store_true", help="build each family in each traversal only once"
    )
    parser.add_argument("--gpus", nargs="+", choices=INTEL_GPUS, default=list(INTEL_GPUS))
    parser.add_argument("--spills", action="store_true", help="list every build that spills")
    parser.add_argument("reducers", nargs="*", default=list(store.catalog()))
    options = parser.parse_args()
    builds = list(_every_build(options.gpus, options.reducers))
    builds = _sample(builds) if options.sample else builds
    gpu = INTEL_GPUS["battlemage"]
    spliced = [
        launch
        for expression in gpu_launches.expressions()
        for limits in (gpu, gpu._replace(is_cpu=True))
        for launch in gpu_launches.of_expression(expression, limits)
    ]
    faults = _unreached()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for own in (
            *pool.map(_validated, store.kernels()),
            *pool.map(_validated_expression, spliced),
        ):
            faults += own
        builds = list(tqdm(pool.map(_built, builds), total=len(builds), disable=None))
    for build in builds:
        if build.fault:
            faults.append(f"{build} for {build.gpu} {build.fault}")
        elif build.spilled_bytes and options.spills:
            print(f"{build} for {build.gpu} spills {build.spilled_bytes} bytes")
    print(_summary(builds, options.gpus), *faults, sep="\n")
    print(f"{len(store.kernels())} kernels validated, {len(builds)} built, {len(faults)} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
