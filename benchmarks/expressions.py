"""Expressions, weights and pairs beside every peer, in GB/s of the arrays that they read."""

import argparse
from collections.abc import Callable
from functools import partial
from importlib import import_module
from statistics import geometric_mean
from typing import Any

import numpy as np
from tabulate import tabulate

import sycl_reduce as sr
from sycl_reduce._backends import select
from sycl_reduce._cli.measuring import median_seconds, random_values, shaped

from . import peers
from .peers import OURS
from .reductions import timed
from .summary import sentence

LAYOUTS = {
    "long": ((), 0),
    "rows": ((4096,), 1),
    "columns": ((4096,), 0),
    "rows of 1001": ((1001,), 1),
    "1001 columns": ((1001,), 0),
}
# Text, so that every library is given the same formula. All are summed.
ARITHMETIC = ["(x - y) ** 2", "abs(x - y)", "x * y + z", "where(x > 0, x * y, 0)"]
LOGISTIC, DISTANCES = "log1p(exp(-x * y))", "(x - y) ** 2"
CENTRES = [(16, 8), (64, 32), (10, 257)]  # how many, and of what length
MOMENTS = {"weighted var": 2, "correlation": 2, "kurtosis": 1}
REUSED = "ours, reused"  # the expression is built once, as a compiled function is

Calls = dict[str, Callable[[], object]]


def _function(text: str, module: Any) -> Callable[..., Any]:
    names = {name: getattr(module, name) for name in ("exp", "log1p", "where")}
    return eval(f"lambda x, y, z=None: {text}", names)


def _jitted(function: Callable[..., Any], arrays: list[np.ndarray]) -> Callable[[], object]:
    jax = import_module("jax")
    jitted, given = jax.jit(function), list(map(jax.numpy.asarray, arrays))
    return lambda: jitted(*given).block_until_ready()


def _summed(text: str, module: Any, axis: int) -> Callable[..., Any]:
    function = _function(text, module)
    return lambda *arrays: function(*arrays).sum(axis)


def expression_calls(text: str, arrays: list, ours: list, axis: int, *, cuda: bool) -> Calls:
    torch, build = import_module("torch"), _function(text, np)
    calls: Calls = {OURS: lambda: sr.sum(build(*map(sr.lazy, ours)), axis)}
    tensors = [torch.from_numpy(array).to("cuda" if cuda else "cpu") for array in arrays]
    calls["PyTorch"] = partial(_summed(text, torch, axis), *tensors)
    if cuda:
        torch.compiler.reset()
        compiled = torch.compile(_summed(text, torch, axis), dynamic=False)
        reused = partial(sr.sum, build(*map(sr.lazy, ours)), axis)
        return calls | {"torch.compile": partial(compiled, *tensors), REUSED: reused}
    evaluate = partial(
        import_module("numexpr").evaluate, local_dict=dict(zip("xyz", arrays, strict=False))
    )
    return calls | {
        "NumPy": partial(_summed(text, np, axis), *arrays),
        # Its own sum() has one thread, and is slower than this.
        "numexpr": lambda: evaluate(text).sum(axis),
        "JAX": _jitted(_summed(text, import_module("jax.numpy"), axis), arrays),
    }


def _moment(name: str, module: Any, axis: int, x: Any, y: Any = None) -> Any:
    if name == "weighted var":
        centre = module.average(x, axis, y, keepdims=True)
        return module.average((x - centre) ** 2, axis, y)
    x = x - x.mean(axis, keepdims=True)
    if name == "kurtosis":
        return ((squares := x * x) * squares).mean(axis) / squares.mean(axis) ** 2 - 3
    y = y - y.mean(axis, keepdims=True)
    return (x * y).sum(axis) / module.sqrt((x * x).sum(axis) * (y * y).sum(axis))


def moment_calls(name: str, arrays: list, ours: list, axis: int, *, cuda: bool) -> Calls:
    own = {
        "weighted var": lambda x, y: sr.var(x, axis, weights=y),
        "correlation": partial(sr.correlation, axis=axis),
        "kurtosis": partial(sr.kurtosis, axis=axis),
    }
    calls: Calls = {OURS: partial(own[name], *ours)}
    if cuda:
        return calls | {"CuPy": partial(_moment, name, import_module("cupy"), axis, *ours)}
    stats = import_module("scipy.stats")
    if theirs := {"correlation": stats.pearsonr, "kurtosis": stats.kurtosis}.get(name):
        calls["SciPy"] = partial(theirs, *arrays, axis=axis)
    return calls | {
        "NumPy": partial(_moment, name, np, axis, *arrays),
        "JAX": _jitted(partial(_moment, name, import_module("jax.numpy"), axis), arrays),
    }


def _cell(make: Callable[..., Calls], arrays: list, axis: int, options: argparse.Namespace) -> dict:
    library = import_module("cupy" if options.cuda else "dpnp")
    ours = list(map(library.asarray, arrays))
    calls = make(arrays, ours, axis, cuda=options.cuda)
    wait, nbytes = select.home_of(ours[0]).drain, sum(array.nbytes for array in arrays)
    if options.no_peers:
        calls = {OURS: calls[OURS]}
    if not options.cuda:
        calls["roof"] = lambda: [options.roof(array) for array in ours]
    median_seconds({OURS: calls[OURS]}, wait, repeats=1)
    speeds = {name: nbytes / s / 1e9 for name, s in timed(calls, wait, options).items()}
    rivals = [speed for name, speed in speeds.items() if name not in (OURS, REUSED, "roof")]
    against = {"/ roof": speeds.get("roof"), "/ best peer": max(rivals, default=None)}
    return speeds | {name: speeds[OURS] / speed for name, speed in against.items() if speed}


def measure(suite: str, options: argparse.Namespace) -> list[dict]:
    values, cells = random_values(options.mib), []
    inputs = [values, abs(values[::-1]) + 0.5, np.roll(values, 1)]
    works = {name: (partial(moment_calls, name), count) for name, count in MOMENTS.items()}
    if suite != "moments":
        texts = ARITHMETIC if suite == "arithmetic" else [LOGISTIC]
        works = {text: (partial(expression_calls, text), 2 + ("z" in text)) for text in texts}
    for name, (make, count) in works.items():
        for layout in options.layouts:
            trailing, axis = LAYOUTS[layout]
            arrays = [shaped(array, trailing) for array in inputs[:count]]
            cells.append(
                {"work": name if name in MOMENTS else f"`{name}`", "layout": layout}
                | _cell(make, arrays, axis, options)
            )
    for count, length in CENTRES if suite == "heavy" else ():
        # The differences would be twice as large as one of the other arrays.
        points = shaped(values[: 2 * values.size // count], (1, length))
        arrays = [points, shaped(inputs[1][: count * length], (length,))]
        cell = _cell(partial(expression_calls, DISTANCES), arrays, 2, options)
        cell.pop("/ roof", None)
        cells.append({"work": "distances", "layout": f"{count} centres of {length}"} | cell)
    return cells


def _summary(cells: list[dict]) -> list[dict]:
    columns = [name for name in ("/ roof", "/ best peer") if name in cells[0]]
    return [
        {"work": label} | {c: summarise([cell[c] for cell in cells if c in cell]) for c in columns}
        for label, summarise in (("geometric mean", geometric_mean), ("worst", min))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    suites = ["arithmetic", "heavy", "moments"]
    parser.add_argument("suites", nargs="*", metavar="SUITE", default=suites, help=f"of {suites}")
    parser.add_argument("--layouts", nargs="+", default=list(LAYOUTS), choices=LAYOUTS)
    parser.add_argument("--cuda", action="store_true")
    parser.add_argument("--mib", type=int, default=128, help="of each float32 array")
    parser.add_argument("--no-peers", action="store_true", help="only the roof")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    options.roof = None if options.cuda else peers.roofs()["roof"]
    for suite in options.suites:
        cells = measure(suite, options)
        print(f"\nArrays of {options.mib} MiB, with medians of {options.repeats}:\n")
        print(tabulate(cells + _summary(cells), "keys", "github", floatfmt=".2f"), flush=True)
        if not options.no_peers:
            print(sentence({f"{c['work']}, {c['layout']}": c["/ best peer"] for c in cells}))


if __name__ == "__main__":
    main()
