"""xarray's `rolling` and `rolling_exp`."""

from typing import Any

import numpy as np

from ..._functions import statistics, totals
from ..._inputs.expressions import lazy
from ..patches import thresholds
from ..patches.mechanism import NEVER, LeftError, Offer
from .arrays import TWINS, Taken, is_across_rows, only, uses
from .reductions import SPREADS, name_of, result_type

LONG_MEDIAN_WINDOW = 100  # Beyond it, Bottleneck's pair of heaps is faster than we are.
DECAYED: dict[str, Any] = {
    "move_exp_nanmean": (statistics.nanmean, {}),
    "move_exp_nansum": (totals.nansum, {}),
    "move_exp_nanvar": (statistics.nanvar, {"ddof": 1}),
    "move_exp_nanstd": (statistics.nanstd, {"ddof": 1}),
}


def _window_options(rolling: Any) -> dict[str, Any]:
    axes = rolling.obj.get_axis_num(rolling.dim)
    if len(set(rolling.center)) > 1:
        raise LeftError("only some of its dimensions are centred")
    if any(
        window > rolling.obj.shape[axis] for window, axis in zip(rolling.window, axes, strict=True)
    ):
        raise LeftError("a window is longer than its dimension")
    return {"window": tuple(rolling.window), "axis": tuple(axes), "center": bool(rolling.center[0])}


def _threshold(
    name: str, data: Any, window: tuple[int, ...], axis: tuple[int, ...], **_: Any
) -> int:
    if not (uses("numbagg") or uses("bottleneck")) or type(data) is not np.ndarray or axis[1:]:
        return thresholds.ROLLING
    if name == "median":
        return NEVER if window[0] > LONG_MEDIAN_WINDOW else thresholds.ROLLING
    is_faster = name in ("min", "max", "prod") or is_across_rows(data, axis)
    return thresholds.ROLLING if is_faster else NEVER


def take_rolling(
    offer: Offer,
    rolling: Any,
    /,
    *,
    array_agg_func: Any,
    rolling_agg_func: Any,
    keep_attrs: bool,
    **named: Any,
) -> Any:
    for helper in (
        "bottleneck_move_func",
        "numbagg_move_func",
        "fillna",
        "sliding_window_view_kwargs",
    ):
        named.pop(helper, None)
    name = name_of(rolling_agg_func.__name__.lstrip("_") if rolling_agg_func else array_agg_func)
    if name.startswith("arg"):
        raise LeftError("xarray gives a place within the window")
    array, options = (
        rolling.obj,
        _window_options(rolling) | only(named, *["ddof"] * (name in SPREADS)),
    )
    taken = Taken(offer, array.data, _threshold(name, array.data, **options), floats=True)
    window = options.pop("window")
    found = taken.run(
        "reduce_windows", TWINS[name][1], window, min_count=rolling.min_periods, **options
    )
    if dtype := result_type(name, taken, is_scalar=False):
        found = found.astype(dtype)
    attrs = array.attrs if rolling._get_keep_attrs(keep_attrs) else {}
    return type(array)(found, array.coords, array.dims, array.name, attrs)


def take_counts(offer: Offer, rolling: Any, keep_attrs: bool | None) -> Any:
    array, options = rolling.obj, _window_options(rolling)
    taken, window = Taken(offer, array.data, thresholds.ROLLING), options.pop("window")
    x = None if taken.is_lazy else lazy(array.data)
    found = taken.run("reduce_windows", totals.count, window, x=x, min_count=0, **options)
    return type(array)(
        found, array.coords, array.dims, array.name, array.attrs if keep_attrs else {}
    )


def take_decay(offer: Offer, func: Any, *arrays: Any, **options: Any) -> Any:
    """It stands in for the `apply_ufunc` that hands xarray's arrays to numbagg."""
    settings = options.get("kwargs", {})
    if (name := getattr(func, "__name__", None)) not in DECAYED or "min_weight" in settings:
        raise LeftError("we have no such decay")
    if not 0 < settings["alpha"] < 1:
        raise LeftError("numbagg has its own rules for such an alpha")
    op, op_options = DECAYED[name]

    def decayed(data: Any, alpha: float, axis: int) -> Any:
        least = thresholds.DECAYED if is_across_rows(data, axis) else thresholds.DECAYED_ALONG_ROWS
        # Our variances carry exponents of their own, which numbagg's do without.
        taken = Taken(offer, data, NEVER if op_options else least, floats=True)
        if taken.is_lazy and len(data.chunks[axis]) > 1:
            raise LeftError("xarray refuses chunks along the dimension")
        return taken.run("reduce_decayed", op, alpha, axis=axis, **op_options)

    return offer.original(decayed, *arrays, **options | {"dask": "allowed"})
