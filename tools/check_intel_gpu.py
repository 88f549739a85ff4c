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

import sycl_reduce as sr
from sycl_reduce import Expression
from sycl_reduce._backends.sycl import build_options
from sycl_reduce._inputs.computed import Expressions
from sycl_reduce._kernels.abi import Rounding, Share
from sycl_reduce._kernels.catalog import ROWS, ReducerSpec
from sycl_reduce._pack import spirv, store
from sycl_reduce._planning.crews import add_fill
from sycl_reduce._planning.layers import Layer, add_layer
from sycl_reduce._planning.plan import Builder, Launch
from sycl_reduce._planning.problem import Limits, by_rows, simplify
from sycl_reduce._planning.questions import Histogram, Quantiles, Top
from sycl_reduce._planning.reductions import add_reduction
from sycl_reduce._planning.requests import Request, Stored
from sycl_reduce._planning.running import Sweep, add_running, along_axis
from sycl_reduce._planning.sorting import add_sort
from sycl_reduce._planning.spans import Segments, add_segments
from tests.devices import INTEL_GPUS

TARGETS = {"tgllp": INTEL_GPUS["iris-xe"], "acm-g10": INTEL_GPUS["arc"], "pvc": INTEL_GPUS["max"]}
SHAPE = (4100, 4100)
STRIDES, GROUPS, SCAN = (SHAPE[1], 1), Segments(10, 100, is_indexed=True), Sweep(SHAPE[1])
OTHER_OPERANDS = {
    "dot": ["y"],
    "comoments": ["y", "weights"],
    "weighted_mean": ["weights"],
    "weighted_spread": ["weights"],
}


def _run(binary: bytes, *command: str) -> tuple[int, str, bytes]:
    """(status, messages, the files that it wrote)"""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.spv").write_bytes(binary)
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        written = b"".join(path.read_bytes() for path in Path(folder).glob("*.bin"))
    return done.returncode, done.stdout + done.stderr, written


def _specialised(launch: Launch) -> bytes:
    return spirv.specialise(store.binary(launch.spec, launch.traversal, "spv"), launch.switches)


def validate() -> Iterator[str]:
    for spec, traversal in store.kernels():
        binary = store.binary(spec, traversal, "spv")
        status, messages, _ = _run(binary, "spirv-val", "kernel.spv")
        if status:
            yield f"{spec.name}.{traversal} is not valid: {messages}"
        if spirv.declares_float64(binary) and not spec.needs_fp64:
            yield f"{spec.name}.{traversal} declares Float64"


def expressions() -> list[Expression]:
    """Between them, every function and every way of reading."""
    x, n, z, h = (sr.lazy(np.empty(SHAPE, dtype)) for dtype in ("f4", "i2", "c8", "f2"))
    row, column = (sr.lazy(np.empty(shape, "f4")) for shape in (SHAPE[1], (SHAPE[0], 1)))
    waves = np.sin(x) + np.cos(row) + np.arctan2(x, column) + np.hypot(x, h) + np.tanh(x)
    growth = np.exp(x) + np.expm1(x) + np.log(x) + np.log1p(x) + np.sqrt(x) + x**row + x**3
    steps = np.floor(x) + np.ceil(x) + np.rint(x) + np.sign(x) + x // row + x % 2
    integers = (~n & 5 | n ^ n // 3) ** n % 7 + np.isnan(x) + np.isinf(x) + np.isfinite(x)
    choices = np.where((x > 0) != (n <= 2), np.clip(-x, row, 1), abs(np.exp(z / z.conj())))
    return [(x - row) ** 2, waves, growth, steps + integers, choices, x.astype("f8") ** column]


def spliced(expression: Expression, limits: Limits) -> list[Launch]:
    """Its sum along both axes, by groups, and running."""
    spec = store.catalog()[f"sum-{expression.dtype.str[1:]}"]
    request, builder = Request(spec, (("sum", expression.dtype),)), Builder(limits)
    operands = {"x": Expressions().view(expression._term, SHAPE).stored}
    if spec.needs_fp64 and not limits.has_fp64:
        return []
    for axis in (0, 1):
        add_reduction(builder, simplify(request, SHAPE, operands, (axis,)))
    add_segments(builder, by_rows(request, SHAPE, operands), GROUPS)
    add_running(builder, along_axis(request, SHAPE, operands, 1, STRIDES, SCAN), SCAN)
    return [launch for launch in builder.launches if launch.switches.formulas]


def validate_spliced() -> Iterator[str]:
    cpu = TARGETS["pvc"]._replace(is_cpu=True)
    for expression in expressions():
        for launch in spliced(expression, cpu) + spliced(expression, TARGETS["pvc"]):
            binary = _specialised(launch)
            status, messages, _ = _run(binary, "spirv-val", "kernel.spv")
            if status or spirv.declares_float64(binary) != launch.spec.needs_fp64:
                yield f"{launch} with {expression} is not valid, or declares Float64: {messages}"


def _requests(spec: ReducerSpec) -> Iterator[Request]:
    """Of an order statistic."""
    values, shares = ("values", np.dtype(spec.element[:2])), (Share(1 << 62, 0, 0, 0),)
    if spec.family == "top":
        results = values, ("indices", np.dtype("i8"))
        yield Request(spec, results, question=Top(5, True), each=(5,))
        return
    for is_weighted in (False, True):
        question = Quantiles(shares, Rounding.NONE, 0, not is_weighted, is_weighted)
        yield Request(
            spec, (values if is_weighted else ("values", spec.number_type),), question=question
        )
        results = (("weight", spec.number_type) if is_weighted else ("count", np.dtype("i8")),)
        yield Request(spec, results, question=Histogram(9, (0,) * 17, is_weighted), each=(9,))


def _of_primitive(spec: ReducerSpec, builder: Builder) -> list[Launch]:
    if spec == ROWS:
        add_sort(builder, Stored(np.dtype("i8"), (8,), 0), 1 << 24, 1000)
        request, x = Request(store.catalog()["sum-f4"], ()), Stored(np.dtype("f4"), (4,), 0)
        add_segments(builder, by_rows(request, (1 << 24,), {"x": x}), Segments(10, 1 << 24))
        add_fill(builder, "counts", range(10))
    for request in () if spec == ROWS else _requests(spec):
        for depth in (100, 100_000):
            dtype = np.dtype(spec.element[:2])
            x = Stored(dtype, (depth * dtype.itemsize, dtype.itemsize), 0)
            operands = (
                {"x": x, "weights": x}
                if getattr(request.question, "is_weighted", False)
                else {"x": x}
            )
            add_reduction(builder, simplify(request, (64, depth), operands, (1,)))
    own = (launch for launch in builder.launches if launch.spec == spec or spec.family == "top")
    return list({(launch.kernel, launch.switches): launch for launch in own}.values())


def launches(spec: ReducerSpec, target: str) -> list[Launch]:
    """A launch or two of each GPU kernel, as the planner has them."""
    stored, builder = np.dtype(spec.element.partition("_")[0]), Builder(TARGETS[target])
    if spec.is_primitive:
        return _of_primitive(spec, builder)
    x = Stored(stored, (SHAPE[1] * stored.itemsize, stored.itemsize), 0)
    results = spec.results if spec.family == "describe" else spec.results[:1]
    request = Request(spec, tuple((name, np.dtype("f4")) for name in results))
    operands = {"x": x} | dict.fromkeys(OTHER_OPERANDS.get(spec.family, ()), x)
    for axis in (0, 1):
        add_reduction(builder, simplify(request, SHAPE, operands, (axis,)))
    if "groups" in spec.traversals:
        add_segments(builder, by_rows(request, SHAPE, operands), GROUPS)
        for axis, sweep in ((0, Sweep(SHAPE[0], 100, min_count=1)), (1, SCAN)):
            add_running(builder, along_axis(request, SHAPE, operands, axis, STRIDES, sweep), sweep)
    if "normalise_panel" in spec.traversals:
        add_layer(builder, Layer(request._replace(results=()), (1,)), SHAPE, operands)
    if "channels" in spec.traversals:
        running = dict.fromkeys(("running_mean", "running_var"), x._replace(strides=x.strides[1:]))
        layer = Layer(request._replace(results=()), (0,), (1,), running_spec=spec, blends=True)
        add_layer(builder, layer, SHAPE, operands | running)
    # Second steps differ too little to build each.
    return list({n if n.traversal != "second_step" else 0: n for n in builder.launches}.values())


def build(target: str, launch: Launch) -> tuple[str | None, int]:
    """(what is wrong, bytes of spilled registers)"""
    binary = _specialised(launch)
    status, messages, _ = _run(binary, "spirv-val", "kernel.spv")
    if status:
        return f"is not valid once specialised: {messages}", 0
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
    parser.add_argument("reducers", nargs="*", default=list(store.catalog()))
    options = parser.parse_args()
    faults, builds = [*validate(), *validate_spliced()], []
    for number, spec in enumerate(store.catalog()[name] for name in options.reducers):
        targets = [t for t, limits in TARGETS.items() if limits.has_fp64 or not spec.needs_fp64]
        every = [(target, launch) for target in targets for launch in launches(spec, target)]
        builds += [every[number % len(every)]] if options.sample else every
    for number, expression in enumerate(expressions()):
        every = [(t, launch) for t in TARGETS for launch in spliced(expression, TARGETS[t])]
        builds += [every[4 * number % len(every)]] if options.sample else every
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
        f"{len(store.kernels())} kernels validated, {len(builds)} built, {len(faults)} faults",
        sep="\n",
    )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
