"""The calls that the NumPy patch takes by default, on awkward data, beside NumPy's own.

None should be slower, or need more memory. It lists those that are.
"""

import argparse
import timeit
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from statistics import geometric_mean

import numpy as np
from tabulate import tabulate

import sycl_reduce as sr
from sycl_reduce._integrations.patches import report
from sycl_reduce._integrations.patches.costs import THRESHOLDS
from sycl_reduce._integrations.patches.mechanism import NEVER

SLACK_BYTES = 4 << 20  # Less than this makes no program hungrier.
DTYPES = "f4", "f8", "u1", "u2", "i8"
# The length of the last axis, and the reduced axis.
LAYOUTS = {"all": (1000, None), "rows": (1000, 1), "columns": (1000, 0), "short rows": (12, 1)}
PATTERNS = "random", "sorted", "mostly zeros"
PERCENTILES = 1, 3, 5, 21, 101


@lru_cache(4)
def values(size: int, dtype: str, pattern: str) -> np.ndarray:
    rng = np.random.default_rng(0)
    found = rng.random(size, "f4") * {"u1": 255, "u2": 60_000, "i8": 1e9}.get(dtype, 2)
    if pattern == "sorted":
        found.sort()
    elif pattern == "mostly zeros":
        found[rng.random(size, "f4") < 0.9] = 0
    return found.astype(dtype)


def _calls(name: str) -> Iterator[tuple[str, Callable[[], object]]]:
    function, is_order = getattr(np, name), "median" in name or "percentile" in name
    for dtype in DTYPES[:2] if name.startswith("nan") else DTYPES:
        for pattern in PATTERNS if is_order or "histogram" in name else PATTERNS[:1]:
            flat = values(THRESHOLDS[name] + 12_000, dtype, pattern)
            if "histogram" in name:
                samples = [flat, flat[::-1]][: 1 + (name != "histogram")]
                for bins in (10, 256) if samples[1:] else (10, 16_000, 1_000_000):
                    yield f"{dtype}, {pattern}, {bins} bins", partial(function, *samples, bins)
                continue
            for layout, (columns, axis) in LAYOUTS.items():
                x = flat[: flat.size // columns * columns].reshape(-1, columns)
                if name == "nanpercentile" and layout == "short rows":
                    continue  # NumPy takes ten seconds for each.
                for count in PERCENTILES if "percentile" in name else [0]:
                    shares = [np.linspace(5, 95, count)] * bool(count)
                    label = f"{dtype}, {pattern}, {layout}" + f", {count} points" * bool(count)
                    yield label, partial(function, x, *shares, axis=axis)


def cost(call: Callable[[], object]) -> tuple[float, int]:
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return min(timeit.repeat(call, number=1, repeat=3)), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of NumPy's functions (default: one of each kind)")
    parser.add_argument("--all", action="store_true", help="take and list every call")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    report.observers.append((events := []).append)
    twins = "min", "quantile", "cumulative", "std", "histogramdd", "count"
    names = [n for n, size in THRESHOLDS.items() if size < NEVER and not any(t in n for t in twins)]
    rows, ratios = [], []
    for name in options.names or names:
        for label, call in _calls(name):
            with sr.patch("numpy", min_size=0 if options.all else None):
                events.clear()
                call()
                if events[0].outcome != report.TAKEN:
                    continue
                seconds, peak = cost(call)
            plain_seconds, plain_peak = cost(call)
            ratios.append(ratio := plain_seconds / seconds)
            if options.all or ratio < 1 or peak > plain_peak + SLACK_BYTES:
                rows.append([name, label, ratio, peak >> 20, plain_peak >> 20])
    headers = ["function", "case", "NumPy over ours", "our MiB", "NumPy's MiB"]
    print(tabulate(rows, headers, "github", floatfmt=".2f") + "\n" if rows else "")
    print(
        f"Of {len(ratios)} taken calls, the geometric mean is {geometric_mean(ratios):.2f} "
        f"and the worst is {min(ratios):.2f}."
    )


if __name__ == "__main__":
    main()
