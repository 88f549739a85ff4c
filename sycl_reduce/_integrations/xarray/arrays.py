"""Our functions on the arrays that xarray holds, which may be on the host, a device or Dask."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from ..._backends.device import is_instance
from ..._functions import collections, extremes, quantiles, running, statistics, totals

# Each function that keeps NaNs, and its twin that skips them.
TWINS = {
    name: (getattr(module, name), getattr(module, f"nan{name}"))
    for module, names in (
        (totals, "sum prod"),
        (statistics, "mean var std"),
        (extremes, "min max argmin argmax"),
        (quantiles, "median quantile"),
        (running, "cumsum cumprod"),
    )
    for name in names.split()
} | {name: (getattr(totals, name),) * 2 for name in ("count", "any", "all")}
EAGER: dict[str, Any] = {
    "reduce": lambda op, x, **options: op(x, **options),
    "reduce_groups": collections.reduce_groups,
    "reduce_windows": running.reduce_windows,
    "reduce_prefixes": running.reduce_prefixes,
    "reduce_decayed": running.reduce_decayed,
}


def is_lazy(data: Any) -> bool:
    if is_instance(data, "dask.array", "Array"):
        return True
    if hasattr(data, "chunks") and hasattr(data, "compute"):
        raise TypeError(
            f"the accessor cannot keep {type(data).__module__.partition('.')[0]}'s arrays lazy: "
            "use dask.array's, or call compute() first"
        )
    return False


def compute(kind: str, *arguments: Any, lazily: bool, **options: Any) -> Any:
    """`kind` names a function of `sycl_reduce.dask`."""
    function = getattr(import_module("sycl_reduce.dask"), kind) if lazily else EAGER[kind]
    return function(*arguments, **options)


def joint_labels(codes: Sequence[Any], counts: Sequence[int]) -> np.ndarray:
    """One label for each combination of the keys."""
    labels = np.zeros((), np.intp)
    for each, count in zip(codes, counts, strict=True):
        labels = np.where((labels < 0) | (each < 0), -1, labels * count + each)
    return labels
