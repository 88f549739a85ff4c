"""Our functions on the arrays that xarray holds, which may be on the host, a device or Dask."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from importlib import import_module
from math import prod
from typing import Any

import numpy as np
import xarray

from ..._backends.device import is_instance
from ..._backends.select import home_of
from ..._functions import collections, extremes, quantiles, running, statistics, totals
from ..._inputs.arguments import checked_axes
from ..patches import exactness
from ..patches.mechanism import LeftError, Offer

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
    return is_instance(data, "dask.array", "Array")


def compute(kind: str, *arguments: Any, lazily: bool, **options: Any) -> Any:
    """`kind` names a function of `sycl_reduce.dask`."""
    function = getattr(import_module("sycl_reduce.dask"), kind) if lazily else EAGER[kind]
    return function(*arguments, **options)


def skips_nan(data: Any, skipna: bool | None) -> bool:
    return data.dtype.kind in "fc" and (skipna is None or bool(skipna))


def uses(library: str) -> bool:
    """Whether xarray would hand work to numbagg or Bottleneck, which decide some dtypes."""
    options: Any = xarray.get_options()
    return bool(options[f"use_{library}"] and xarray.core.utils.module_available(library))


def size_of(data: Any) -> int:
    """On Dask it is that of a chunk, since each is a call of its own."""
    try:
        return prod(data.chunksize) if hasattr(data, "chunksize") else data.size
    except (AttributeError, TypeError):
        return -1


def is_across_rows(data: Any, axis: Any) -> bool:
    """Whether neighbours in memory belong to different results. Dask's chunks count as C order."""
    steps = getattr(data, "strides", None) or range(data.ndim, 0, -1)
    long_axes = [number for number in range(data.ndim) if data.shape[number] > 1]
    fastest = min(long_axes, key=lambda number: abs(steps[number]), default=0)
    return fastest not in checked_axes(axis, data.ndim)


class Taken:
    """An array that we may reduce for xarray. Making one raises if we may not."""

    def __init__(
        self, offer: Offer, data: Any, threshold: int, *others: Any, floats: bool = False
    ) -> None:
        offer.require_size(size_of(data), threshold)
        arrays = [data, *others]
        chunks = [array._meta if is_lazy(array) else array for array in arrays]
        for array, chunk in zip(arrays, chunks, strict=True):
            if type(chunk) is not np.ndarray and not home_of(chunk):
                raise LeftError(f"the data is a {type(chunk).__name__}")
            if np.isnan(array.size):
                raise LeftError("the sizes of its chunks are unknown")
            exactness.check_values(array)
        if floats and data.dtype.kind != "f":
            raise LeftError(f"the dtype is {data.dtype}")
        self.data, self.is_lazy = data, any(map(is_lazy, arrays))
        self.is_numpy = type(data) is np.ndarray and not self.is_lazy
        is_on_device = any(map(home_of, chunks))
        if is_on_device and self.is_lazy:
            raise LeftError("our results from Dask would be on the host")
        self.device = None if is_on_device else exactness.host_device(offer)

    def run(
        self, kind: str, op: Callable[..., Any], *arguments: Any, x: Any = None, **options: Any
    ) -> Any:
        x = self.data if x is None else x
        return compute(kind, op, x, *arguments, lazily=self.is_lazy, device=self.device, **options)


def only(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """The options that are set, which must be among those."""
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := sorted(given.keys() - set(names)):
        raise LeftError(f"it has the argument {unknown[0]}")
    return given


def with_enough(result: Any, counts: Any, min_count: int) -> Any:
    """A result of fewer values than that becomes NaN."""
    enough = xarray.core.duck_array_ops.where(counts >= min_count, result, np.nan)
    return enough.astype(result.dtype)


def listed_dims(dim: Any, present: Iterable[Hashable]) -> list[Hashable]:
    """xarray's `dim` argument as a list. None and `...` stand for all that are present."""
    if dim is None or dim is ...:
        return list(present)
    return [dim] if isinstance(dim, str) or not isinstance(dim, Iterable) else list(dim)


def data_along(variable: xarray.Variable, dims: list[Hashable]) -> Any:
    """With an extent of 1 for each dimension that it lacks."""
    ordered = variable.transpose(*(name for name in dims if name in variable.dims))
    return ordered.data[
        tuple(slice(None) if name in variable.dims else None for name in dims) or ...
    ]


def joint_labels(codes: Sequence[Any], counts: Sequence[int]) -> np.ndarray:
    """One label for each combination of the keys."""
    if not all(type(each) is np.ndarray and each.dtype.kind == "i" for each in codes):
        raise LeftError("the groups are not known yet")
    labels = np.zeros((), np.intp)
    for each, count in zip(codes, counts, strict=True):
        labels = np.where((labels < 0) | (each < 0), -1, labels * count + each)
    return labels
