"""Our functions on the arrays that xarray holds, which may be on the host, a device or Dask."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._backends.device import is_instance
from ..._functions import collections, extremes, quantiles, running, statistics, totals
from ..._functions.public import apply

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
DIVIDING: dict[str, Any] = {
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
    """`kind` is a key of `DIVIDING`, or "reduce" to apply the op that comes first as it is."""
    function, *given = (DIVIDING[kind], *arguments) if kind in DIVIDING else arguments
    if not lazily:
        return function(*given, **options)
    from ..dask import graphs  # Only its users have Dask.

    return apply(function, partial(graphs.lazily, split_every=None), *given, **options)


def joint_labels(codes: Sequence[Any], counts: Sequence[int]) -> np.ndarray:
    """One label for each combination of the keys."""
    labels = np.zeros((), np.intp)
    for each, count in zip(codes, counts, strict=True):
        labels = np.where((labels < 0) | (each < 0), -1, labels * count + each)
    return labels
