"""What a function must know of its data before it can be stated."""

from itertools import repeat
from typing import Any

import numpy as np

from .._backends import select
from .._execution.delivery import check_room
from .._inputs.arguments import checked_axes, result_shape, small_on_host
from .._inputs.datasets import Column, Dataset, DatasetView, is_dataset
from .._inputs.expressions import Expression, lazy
from .._inputs.tensor_refs import TensorRefArray
from .._ops.quantiles import refuse_complex
from .._ops.types import Types
from .extremes import minmax
from .totals import count_nonzero

FEW_BINS = 1 << 12  # their edges cost nothing, and the call itself checks for room


def dtype_of(x: Any) -> np.dtype:
    return lazy(x._first if isinstance(x, TensorRefArray) else x).dtype


def refuse_batch(x: Any, name: str) -> None:
    """For a function whose call depends on the shape of x, which a batch does not have."""
    if isinstance(x, TensorRefArray):
        raise TypeError(f"{name} cannot be taken of each member of a batch")


def check_room_for_bins(x: Any, bins: int, axis: Any, device: Any, bin_bytes: int = 4) -> None:
    """Before the data is read for its extremes, and before the edges are made."""
    if bins <= FEW_BINS:
        return
    values = lazy(x._first if isinstance(x, TensorRefArray) else x)
    if any(isinstance(array, DatasetView) for array in values._arrays):
        axis = None  # through Dask, the result need never be whole
    shape = *result_shape(values.shape, checked_axes(axis, values.ndim), keepdims=False), bins
    on = select.device_for(values._home, device, needs_fp64=False)
    check_room(on, shape, [np.dtype(f"V{bin_bytes}")], on_host=values._home is None)


def _has_values(x: Expression, where: Any, device: Any) -> bool:
    """Only the masks are read, so this adds nothing to an expression that is at its limits."""
    missing = x._missing()
    if not x.size or (missing is None and where is True):
        return bool(x.size)
    if missing is None or where is True:
        counts = where if missing is None else ~missing
    else:
        counts = ~missing & lazy(where).astype(bool)
    return bool(small_on_host(count_nonzero(counts, device=device)))


def ends_of(x: Any, where: Any, device: Any) -> np.ndarray:
    """The least and the greatest value that counts, or nothing. It waits for them."""
    refuse_complex(Types(dtype := dtype_of(x), True), "an order statistic")
    if isinstance(x, TensorRefArray):
        masks = repeat(True) if where is True else where
        found = np.concatenate([np.empty(0, dtype), *map(ends_of, x, masks, repeat(device))])
        return np.array([found.min(), found.max()]) if found.size else found
    if not _has_values(values := lazy(x), where, device):
        return np.empty(0, dtype)
    return np.stack([small_on_host(end) for end in minmax(values, where=where, device=device)])


def columns_of(sample: Any) -> list[Any]:
    """The coordinates of a joint histogram's points, by NumPy's rule. No dataset is read."""
    if isinstance(sample, list | tuple):
        is_nested = bool(sample) and bool(lazy(sample[0]).ndim)
        return list(sample) if is_nested else [sample]
    if (points := lazy(sample)).ndim == 1:
        return [sample]
    if points.ndim != 2 or not points.shape[1]:
        raise ValueError(
            "sample must have a row for each point and a column for each coordinate, "
            f"not shape {points.shape}"
        )
    if isinstance(sample, Expression):
        raise TypeError(
            "an Expression cannot be split into columns: pass a list, with one for each coordinate"
        )
    if is_dataset(sample) and not hasattr(sample, "__dask_graph__"):
        table = Dataset(sample)
        return [Column(table, number) for number in range(points.shape[1])]
    rows = getattr(sample, "iloc", sample)
    return [rows[:, number] for number in range(points.shape[1])]
