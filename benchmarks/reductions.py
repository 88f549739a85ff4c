"""Whole calls beside the roof and every peer, in GB/s of input."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from tabulate import tabulate

from sycl_reduce._backends import select
from sycl_reduce._cli.measuring import LAYOUTS, median_seconds, random_values, shaped

from . import peers
from .peers import OURS
from .summary import sentence

ODD_LAYOUTS = {
    "rows of 3": ((3,), 1),
    "3 columns": ((3,), 0),
    "rows of 50": ((50,), 1),
    "50 columns": ((50,), 0),
    "rows of 1001": ((1001,), 1),
    "1001 columns": ((1001,), 0),
    "NHWC": ((56, 56, 96), (0, 1, 2)),
    "middle axis": ((333, 777), 1),
}
CORE = ["sum", "max", "argmax", "var"]
SUITES = {
    "core": (CORE, LAYOUTS),
    "odd": (CORE, ODD_LAYOUTS),
    "nan": (["nanmean", "nanvar", "nanmax"], LAYOUTS),
    "more": (["prod", "vector_norm", "logsumexp", "vecdot"], LAYOUTS),
    "alone": (["describe", "exact"], LAYOUTS),
}
BIG_THREE = ("NumPy", "PyTorch", "JAX", "CuPy")
ROOFS = ("roof", "4 streams")
SLOW_SECONDS = 0.1

Cell = dict[str, Any]


def _values(suite: str, mib: int, dtype: str) -> np.ndarray:
    if np.dtype(dtype).kind != "f":
        return np.random.default_rng(0).integers(
            0, 100, (mib << 20) // np.dtype(dtype).itemsize, dtype
        )
    values = random_values(mib, dtype)
    if suite == "nan":
        values[np.random.default_rng(1).random(values.size, "f4") < 0.01] = np.nan
    return values


def timed(
    calls: dict[str, Callable[[], object]], wait: Callable[[], None], options: argparse.Namespace
) -> dict[str, float]:
    """Medians. A peer that takes over SLOW_SECONDS is timed once, after a first call."""
    seconds, quick = {}, {}
    for name, call in calls.items():
        try:
            once = median_seconds({name: call}, wait, repeats=1)[name]
        except (TypeError, ValueError, RuntimeError, AttributeError):
            if name == OURS:
                raise
            continue  # the peer lacks this operation for these axes or this dtype
        seconds[name] = once
        if once < SLOW_SECONDS or name == OURS:
            quick[name] = call
    if not options.cuda:
        return seconds | median_seconds(quick, wait, options.repeats, pause=0.01)
    # In turns, a call that follows a much slower one would find the host cold.
    return seconds | {
        n: median_seconds({n: call}, wait, options.repeats)[n] for n, call in quick.items()
    }


def measure(suite: str, options: argparse.Namespace, rivals: dict[str, peers.Peer]) -> list[Cell]:
    ops, layouts = SUITES[suite]
    values, cells = _values(suite, options.mib, options.dtype), []
    roofs = {} if options.cuda else peers.roofs()
    for layout, (trailing, axis) in layouts.items():
        host = shaped(values, trailing)
        first = {name: peer.put(host) for name, peer in rivals.items()}
        wait = select.home_of(first[OURS]).drain
        for op in ops:
            if (op == "vecdot" and isinstance(axis, tuple)) or op not in (options.ops or ops):
                continue
            inputs = 2 if op == "vecdot" else 1
            calls = {
                name: partial(
                    peer.ops[op], first[name], peer.put(host.copy()) if inputs == 2 else None, axis
                )
                for name, peer in rivals.items()
                if op in peer.ops
            }
            calls |= {name: partial(read, first[OURS]) for name, read in roofs.items()}
            seconds = timed(calls, wait, options)
            speeds = {
                n: host.nbytes * (1 if n in ROOFS else inputs) / s / 1e9 for n, s in seconds.items()
            }
            cells.append({"op": op, "layout": layout, **speeds})
    return sorted(cells, key=lambda cell: ops.index(cell["op"]))


def _ratios(cell: Cell) -> dict[str, float]:
    others = {name: speed for name, speed in cell.items() if name not in ("op", "layout", OURS)}
    rivals = [speed for name, speed in others.items() if name not in ROOFS]
    against = {name: others[name] for name in (*ROOFS, "dpnp") if name in others}
    if big := [others[name] for name in BIG_THREE if name in others]:
        against["best library"] = max(big)
    if "numbagg" in others:
        against["best of all"] = max(rivals)
    return {f"/ {name}": cell[OURS] / speed for name, speed in against.items()}


def report(cells: list[Cell]) -> str:
    ratios = [_ratios(cell) for cell in cells]
    columns = list(dict.fromkeys(name for row in ratios for name in row))
    rows = [
        {name: f"{v:.1f}" if isinstance(v, float) else v for name, v in cell.items()}
        | {n: f"{v:.2f}" for n, v in row.items()}
        for cell, row in zip(cells, ratios, strict=True)
    ]
    for label, summarise in (("geometric mean", geometric_mean), ("worst", min)):
        rows.append(
            {"op": label}
            | {c: f"{summarise([row[c] for row in ratios if c in row]):.2f}" for c in columns}
        )
    beside_peers = {
        f"{cell['op']}, {cell['layout']}": min(over_peers)
        for cell, row in zip(cells, ratios, strict=True)
        if (over_peers := [ratio for name, ratio in row.items() if name[2:] not in ROOFS])
    }
    table = tabulate(rows, "keys", tablefmt="github", disable_numparse=True)
    return f"{table}\n{sentence(beside_peers) if beside_peers else ''}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", default=["core"], help=f"of {list(SUITES)}"
    )
    parser.add_argument("--cuda", action="store_true")
    parser.add_argument("--mib", type=int, default=256)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--ops", nargs="+", help="only these operations")
    parser.add_argument("--no-peers", action="store_true", help="only the roofs")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--save", type=Path, help="write the cells as JSON")
    parser.add_argument("--chart", type=Path, help="draw the first suite; needs matplotlib")
    options = parser.parse_args()
    rivals = peers.on_cuda() if options.cuda else peers.on_cpu()
    rivals = {OURS: rivals[OURS]} if options.no_peers else rivals
    device, saved = select.for_host_data("cuda" if options.cuda else "cpu").limits.name, {}
    for suite in options.suites:
        saved[suite] = measure(suite, options, rivals)
        print(f"\n{options.mib} MiB of {options.dtype}, with medians of {options.repeats}:\n")
        print(report(saved[suite]), flush=True)
    if options.save:
        options.save.write_text(json.dumps({"device": device, "mib": options.mib, **saved}))
    if options.chart:
        title = f"{options.mib} MiB of {options.dtype} on {device}"
        import_module(".chart", __package__).draw(saved[options.suites[0]], title, options.chart)


if __name__ == "__main__":
    main()
