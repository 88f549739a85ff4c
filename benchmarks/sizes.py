"""Calls on 4 kB to 128 MB, again and again on one array, beside the best library in each cell."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from statistics import geometric_mean, median

import numpy as np
from tabulate import tabulate

from sycl_reduce._cli.measuring import median_seconds

from . import peers
from .peers import OURS
from .reductions import BIG_THREE, CORE
from .summary import sentence

KILOBYTES = [4, 64, 256, 1024, 2048, 4096, 12_288, 32_768, 131_072]
LAYOUTS = {"full": None, "rows": 1, "columns": 0}
COLUMNS, BURST_SECONDS, BURSTS = 512, 0.02, 3


def _seconds(calls: dict[str, Callable[[], object]], wait: Callable[[], None]) -> dict[str, float]:
    """Each library has bursts of its own, after a pause for the last one's threads to rest."""
    once = {name: median_seconds({name: call}, wait, 1)[name] for name, call in calls.items()}
    best = min(seconds for name, seconds in once.items() if name != OURS)
    rivals = [name for name in calls if name == OURS or once[name] < 4 * best + 1e-3]
    bursts: dict[str, list[float]] = {name: [] for name in rivals}
    for name in rivals * BURSTS:
        time.sleep(0.01)
        repeats = max(3, int(BURST_SECONDS / once[name]))
        bursts[name].append(median_seconds({name: calls[name]}, wait, repeats)[name])
    return {name: median(times) for name, times in bursts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", action="store_true")
    parser.add_argument("--kilobytes", type=int, nargs="+", default=KILOBYTES)
    parser.add_argument("--cells", action="store_true", help="also print each cell's microseconds")
    options = parser.parse_args()
    rivals = peers.on_cuda() if options.cuda else peers.on_cpu()
    rivals = {name: peer for name, peer in rivals.items() if name in (OURS, *BIG_THREE)}
    wait = import_module("cupy").cuda.Device().synchronize if options.cuda else lambda: None
    rows, cases = [], {}
    for kilobytes in options.kilobytes:
        host = np.random.default_rng(0).standard_normal((kilobytes * 256 // COLUMNS, COLUMNS), "f4")
        arrays = {name: peer.put(host) for name, peer in rivals.items()}
        arrays[OURS] = arrays[OURS] if options.cuda else host
        ratios: dict[str, list[float]] = {op: [] for op in CORE}
        for op in CORE:
            for layout, axis in LAYOUTS.items():
                calls = {
                    name: partial(
                        peer.ops[op],
                        arrays[name].reshape(-1) if axis is None else arrays[name],
                        None,
                        axis,
                    )
                    for name, peer in rivals.items()
                }
                seconds = _seconds(calls, wait)
                if options.cells:
                    print(kilobytes, op, layout, {n: round(s * 1e6) for n, s in seconds.items()})
                ours = seconds.pop(OURS)
                ratios[op].append(min(seconds.values()) / ours)
                cases[f"{op} of {kilobytes:,} KiB, {layout}"] = ratios[op][-1]
        every = [ratio for op in CORE for ratio in ratios[op]]
        rows.append([kilobytes, *map(geometric_mean, [*ratios.values(), every]), min(every)])
    print(tabulate(rows, ["KiB", *CORE, "all", "worst"], tablefmt="github", floatfmt=".2f"))
    print(sentence(cases))


if __name__ == "__main__":
    main()
