"""Timing each piece of work beside its peers, as a table."""

import argparse
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

from sycl_reduce._backends import select
from sycl_reduce._cli.measuring import median_seconds, random_values

from .peers import OURS
from .summary import sentence

# A label, and each library's call. A name in brackets is shown, but is no rival.
Work = Iterator[tuple[str, dict[str, Callable[[], object]]]]


class Bench:
    def __init__(self, is_cuda: bool) -> None:
        self.is_cuda, self.arrays = is_cuda, import_module("cupy") if is_cuda else np

    def put(self, host: np.ndarray) -> Any:
        return self.arrays.asarray(host)

    def values(self, dtype: Any, *, with_nans: bool = False) -> Any:
        """2 ** 24 normal values, or on a GPU four times as many. The NaNs are 1 in 20 of them."""
        values = random_values(256 if self.is_cuda else 64).astype(dtype)
        if with_nans:
            values[values > 1.645] = np.nan
        return self.put(values)

    def tensor(self, array: Any) -> torch.Tensor:
        """The same memory."""
        return torch.from_dlpack(array)

    def report(self, title: str, work: Work) -> None:
        wait = select.home_of(self.arrays.ones(1)).drain if self.is_cuda else lambda: None
        rows, ratios = [], {}
        for label, calls in work:
            seconds = median_seconds(
                calls, wait, 7 if self.is_cuda else 3, 0 if self.is_cuda else 0.01
            )
            ours, rivals = seconds.pop(OURS), [name for name in seconds if name[0] != "("]
            best = min(rivals, key=seconds.__getitem__)
            ratios[label] = seconds[best] / ours
            beside = ", ".join(
                f"{name[1:-1]} {s / ours:.2f}" for name, s in seconds.items() if name not in rivals
            )
            rows.append([label, f"{ours * 1e3:.3g}", f"{ratios[label]:.2f} ({best})", beside])
        headers = [title, "ours, ms", "best peer's time over ours", "others' over ours"]
        print(tabulate(rows, headers, "github", disable_numparse=True))
        print(sentence(ratios), flush=True)


def main(description: str, on_cpu: Mapping[str, Any], on_cuda: Mapping[str, Any]) -> None:
    """Each entry is a function from a `Bench` to its work."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--cuda", action="store_true", help="on an NVIDIA card")
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join({**on_cpu, **on_cuda})}")
    options = parser.parse_args()
    bench, tables = Bench(options.cuda), on_cuda if options.cuda else on_cpu
    for name in options.tables or tables:
        bench.report(name, tables[name](bench))
