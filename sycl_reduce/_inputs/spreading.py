"""From a result for each group to a result for each row."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._backends.device import is_instance
from .._backends.select import home_of
from . import dlpack
from .arguments import axis_number, checked_fill_value
from .containers import values_and_mask
from .views import available


def _as_array(results: Any) -> Any:
    if dlpack.is_foreign(results):
        return dlpack.borrowed(results)[0]
    if home_of(results) or is_instance(results, "dask.array", "Array"):
        return results
    values, mask = values_and_mask(results)
    return (
        values if mask is None else np.ma.masked_array(values, np.broadcast_to(mask, values.shape))
    )


def _as_floats(results: Any, dtype: np.dtype) -> Any:
    floats = results.astype(dtype)
    if results.dtype.itemsize >= dtype.itemsize and (floats.astype(results.dtype) != results).any():
        raise ValueError(
            "a NaN for the rows in no group would round the results: pass a fill_value"
        )
    return floats


def _with_fill(results: Any, is_skipped: Any, fill_value: Any, has_fp64: bool) -> Any:
    """The results are a new array, with a place for each row."""
    if hasattr(results, "map_blocks"):
        meta = _with_fill(results._meta.copy(), np.array(False), fill_value, has_fp64)
        marks = (np.zeros_like(results, bool) | is_skipped).rechunk(results.chunks)
        return results.map_blocks(_with_fill, marks, fill_value, has_fp64, meta=meta)
    is_masked = np.ma.isMaskedArray(results)
    if fill_value is not None:
        fill = checked_fill_value(fill_value, results.dtype).item()
    elif is_masked:
        return np.ma.masked_where(np.broadcast_to(is_skipped, results.shape), results)
    else:
        fill = np.nan
        if results.dtype.kind not in "fc":
            results = _as_floats(results, available(np.dtype("f8"), has_fp64))
    arrays = home.arrays if (home := home_of(results)) else np.ma if is_masked else np
    return arrays.where(is_skipped, fill, results).astype(results.dtype, copy=False)


def spread(results: Any, labels: np.ndarray, groups: int, axis: Any, fill_value: Any) -> Any:
    results = _as_array(results)
    axis = normalize_axis_index(axis_number(axis), results.ndim)
    if results.shape[axis] != groups:
        raise ValueError(
            f"there are {results.shape[axis]} results along axis {axis}, for {groups} groups"
        )
    home, rows = home_of(results), labels.ravel()
    before, after = results.shape[:axis], results.shape[axis + 1 :]
    is_skipped = (rows < 0).reshape(-1, *[1] * len(after))
    skips_rows, rows = bool(is_skipped.any()), np.maximum(rows, 0)
    with home.current() if home else nullcontext():
        if home:
            rows, is_skipped = (home.stage(each, each.dtype) for each in (rows, is_skipped))
        arrays = home.arrays if home else np
        if groups:
            taken = results[(*[slice(None)] * axis, rows)]
        else:
            taken = arrays.zeros_like(results, shape=(*before, len(rows), *after))
        if skips_rows:
            taken = _with_fill(taken, is_skipped, fill_value, not home or home.limits.has_fp64)
        return taken.reshape(*before, *labels.shape, *after)
