"""xarray's reductions and scans over axes. We give it a function of arrays; it does the rest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xarray.core import duck_array_ops
from xarray.core.utils import module_available

from ..._functions import extremes, ranks, totals
from ..._inputs.arguments import checked_axes
from ..patches import exactness, thresholds
from ..patches.mechanism import NEVER, LeftError, Offer
from .arrays import TWINS, Taken, is_across_rows, only, skips_nan, uses, with_enough

SCANS = "cumsum", "cumprod"
SPREADS = "var", "std"
# xarray's own function for each.
NAMES = {
    getattr(duck_array_ops, f"array_{name}" if name in ("any", "all") else name): name
    for name in TWINS
    if name != "quantile"
}


def name_of(function: Any) -> str:
    name = function if isinstance(function, str) else NAMES.get(function)
    if name not in NAMES.values():
        raise LeftError("the function is not one of xarray's reductions")
    return str(name)


def result_type(name: str, taken: Taken, *, is_scalar: bool) -> np.dtype | None:
    """That of a float32 reduction which skips NaNs, where xarray's helpers give float64."""
    if taken.data.dtype != np.float32:
        return None
    if not taken.is_numpy:
        # Dask's median uses numbagg if that is installed, whatever xarray's options say.
        is_numbaggs = taken.is_lazy and name == "median" and module_available("numbagg")
        return np.dtype("f8") if is_numbaggs else None
    if uses("numbagg"):
        return np.dtype("f8") if name == "median" else None
    is_bottlenecks = name in ("mean", "var", "std", "min", "max", "median")
    return np.dtype("f8") if is_scalar and is_bottlenecks and uses("bottleneck") else None


def _scanned(taken: Taken, op: Callable[..., Any], axis: Any) -> Any:
    result = taken.data
    for number in range(result.ndim) if axis is None else np.atleast_1d(axis).tolist():
        result = taken.run("reduce", op, x=result, axis=number)
    return result


def _as_from_numpy(name: str, taken: Taken, result: Any, axes: tuple[int, ...]) -> Any:
    x = taken.data
    exactness.has_nan_without_warning(
        name, x, np.take(result, -1, axes[-1]) if name in SCANS else result, taken.device
    )
    kept = [step for axis, step in enumerate(x.strides) if axis not in axes or name in SCANS]
    # NumPy moves the axis to find an index, so those results are always in C order.
    return result if name.startswith("arg") else exactness.in_order(result, tuple(kept))


def reduced(
    offer: Offer, name: str, values: Any, axis: Any = None, skipna: Any = None, **named: Any
) -> Any:
    """It stands in for xarray's function of that name."""
    allowed = ["ddof"] * (name in SPREADS) + ["min_count"] * (name in ("sum", "prod"))
    options, skips = only(named, *allowed), skips_nan(values, skipna)
    threshold = thresholds.THRESHOLDS[
        f"nan{name}" if skips and TWINS[name][0] is not TWINS[name][1] else name
    ]
    if skips and name != "median" and name not in SCANS and uses("numbagg"):
        is_across = is_across_rows(values, axis)
        threshold = thresholds.ACROSS_ROWS if is_across else max(threshold, thresholds.ALONG_ROWS)
    taken, op = Taken(offer, values, threshold), TWINS[name][skips]
    if skipna and not skips:
        raise LeftError("xarray has its own dtypes for integers that skip NaNs")
    if values.dtype == bool and name not in ("sum", "mean", "any", "all", "count", "cumsum"):
        raise LeftError("NumPy has a faster or a different way for bools")
    if not (axes := checked_axes(axis, values.ndim)) or (
        name.startswith("arg") and isinstance(axis, tuple)
    ):
        raise LeftError("xarray has its own rules for such axes")
    exactness.check_depth(offer, values, axis)
    min_count = options.pop("min_count", None)
    result = (
        _scanned(taken, op, axis)
        if name in SCANS
        else taken.run("reduce", op, axis=axis, **options)
    )
    if taken.is_numpy:
        if options.get("ddof") and not skips and np.isnan(result).any():
            raise LeftError("a NaN may need the original's warning")
        result = _as_from_numpy(name, taken, result, axes)
    if min_count is not None and skips:
        if not np.ndim(result):
            raise LeftError("xarray has its own dtype for one result with a min_count")
        result = with_enough(result, taken.run("reduce", totals.count, axis=axis), min_count)
    dtype = result_type(
        name,
        taken,
        is_scalar=not np.ndim(result) and (name == "median" or not isinstance(axis, tuple)),
    )
    return result.astype(dtype) if skips and dtype else result


def take_reduce(offer: Offer, variable: Any, func: Any, *arguments: Any, **options: Any) -> Any:
    return offer.original(variable, partial(reduced, offer, name_of(func)), *arguments, **options)


def take_coarsen(
    offer: Offer, variable: Any, windows: Any, func: Any, *arguments: Any, **options: Any
) -> Any:
    if not any(dim in variable.dims for dim in windows):
        raise LeftError("it has none of the dimensions")
    return offer.original(
        variable, windows, partial(reduced, offer, name_of(func)), *arguments, **options
    )


def take_quantile(
    skips: bool, offer: Offer, values: Any, /, *, q: Any, axis: Any, method: str
) -> Any:
    taken = Taken(offer, values, thresholds.THRESHOLDS["quantile"], floats=True)
    if not axis or np.ndim(q) != 1 or (method != "linear" and not taken.is_numpy):
        raise LeftError("xarray has its own rules for such a quantile")
    result = taken.run("reduce", TWINS["quantile"][skips], q=q, axis=axis, method=method)
    if not taken.is_numpy or not exactness.has_nan_without_warning(
        "quantile", values, result, taken.device
    ):
        return result
    if skips and not (uses("numbagg") and method == "linear"):
        exactness.warn_of_empty_slices(np.nanquantile, values.dtype, result, q)
    return result


def take_rank(offer: Offer, variable: Any, dim: Any, pct: bool = False) -> Any:
    if not module_available("bottleneck") or dim not in variable.dims:
        raise LeftError("xarray will refuse it")
    taken, axis = Taken(offer, variable.data, thresholds.RANKED), variable.get_axis_num(dim)
    if variable.dtype == bool or (taken.is_lazy and len(variable.chunks[axis]) > 1):
        raise LeftError("xarray has its own rules for bools, and for chunks along the dimension")
    found = taken.run("reduce", ranks.rank, axis=axis)
    if pct:
        counts = taken.run("reduce", totals.count, axis=axis, keepdims=True)
        with np.errstate(invalid="ignore"):
            found = found / counts
    # One value for each slice is enough for xarray to say which attributes it keeps.
    trial = offer.original(variable[{name: slice(1) for name in variable.dims}], dim, pct)
    return type(trial)(trial.dims, found, trial.attrs)


def take_push(offer: Offer, array: Any, n: int | None, axis: int, method: str = "blelloch") -> Any:
    """It is `ffill`: the last value that is no NaN, from at most `n` places back."""
    if not (uses("numbagg") or uses("bottleneck")):
        raise LeftError("xarray may refuse it")
    # numbagg fills about as fast as memory allows, unless it must go across the rows.
    is_across = is_across_rows(array, axis)
    taken = Taken(offer, array, thresholds.FILLED if is_across else NEVER, floats=True)
    options: dict[str, Any] = {"axis": axis, "min_count": 0, "skipna": True}
    if n is None or n >= array.shape[axis]:
        return taken.run("reduce_prefixes", extremes.last, **options)
    return taken.run("reduce_windows", extremes.last, n + 1, **options)
