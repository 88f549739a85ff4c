"""xarray's `rolling`, `ffill` and `bfill`. numbagg's own seams serve `rolling_exp`."""

import math
from typing import Any

import numpy as np
import xarray

from ....deferred import ours
from ... import costs
from ...admission import Admitted, check_ddof, only
from ...mechanism import NEVER, LeftError, Offer
from ...reductions import SPREADS
from ...trials import trial
from ..numbagg import check_moving
from .reductions import in_memory, name_of, uses

HELPERS = "bottleneck_move_func", "numbagg_move_func", "fillna", "sliding_window_view_kwargs"


def _window_options(rolling: Any) -> dict[str, Any]:
    axes, lengths = rolling.obj.get_axis_num(rolling.dim), tuple(rolling.window)
    if len(set(rolling.center)) > 1 or len(axes) > 3:
        raise LeftError("only some of its dimensions are centred, or it has more than three")
    if not all(isinstance(n, int | np.integer) for n in (*lengths, rolling.min_periods)):
        raise LeftError("its lengths are no integers")
    is_long = any(n > rolling.obj.shape[axis] for n, axis in zip(lengths, axes, strict=True))
    if is_long or rolling.min_periods > math.prod(lengths):
        raise LeftError("a window is longer than its dimension, or shorter than min_periods")
    return {"window": lengths, "axis": tuple(axes), "center": bool(rolling.center[0])}


def _threshold(name: str, data: Any, axis: tuple[int, ...]) -> int:
    has_helper = uses("numbagg") or uses("bottleneck")
    if not has_helper or type(data) is not np.ndarray or axis[1:] or data.dtype == bool:
        return costs.ROLLING
    is_faster = name in ("min", "max", "median") or costs.gains_on_moving_sums(data, axis)
    return costs.ROLLING if is_faster or (name in SPREADS and not uses("bottleneck")) else NEVER


def _tiny(rolling: Any, value: float) -> Any:
    """The same kind of window, over a few equal values."""
    array = rolling.obj
    data = np.full([min(2, extent) for extent in array.shape], value, array.dtype)
    lengths = {dim: min(2, n) for dim, n in zip(rolling.dim, rolling.window, strict=True)}
    tiny = xarray.DataArray(data, dims=array.dims, name=array.name, attrs=array.attrs)
    return tiny.rolling(lengths, 1, rolling.center[0])


def _labelled(array: Any, tried: Any, found: Any) -> Any:
    found = found.astype(tried.dtype, copy=False)
    return type(array)(found, array.coords, array.dims, tried.name, tried.attrs)


def take_rolling(
    offer: Offer,
    self: Any,
    array_agg_func: Any,
    rolling_agg_func: Any,
    keep_attrs: Any,
    **named: Any,
) -> Any:
    helpers = {key: named.pop(key) for key in HELPERS if key in named}
    name = rolling_agg_func.__name__.lstrip("_") if rolling_agg_func else name_of(array_agg_func)
    if name not in ("sum", "mean", "var", "std", "min", "max", "median"):
        raise LeftError(f"xarray has its own rules for a moving {name}")
    x, place = in_memory(self.obj), _window_options(self)
    admitted = Admitted(offer, x, 0, devices=True)
    if x.dtype.kind != "f" and name not in ("sum", "mean", "min", "max"):
        raise LeftError(f"the dtype is {x.dtype}")
    offer.require_size(x.size, _threshold(name, x, place["axis"]))
    options, area = only(named, *["ddof"] * (name in SPREADS)), math.prod(place["window"])
    if uses("numbagg"):
        check_moving(name, admitted)
    if name == "median":
        costs.check_quantile_window(place["axis"], area)
        has_heaps = admitted.is_host and uses("bottleneck") and not place["axis"][1:]
        if has_heaps and area > costs.TIED_MEDIAN_WINDOW:
            costs.require_rough(offer, x, place["axis"])
    check_ddof(ddof := options.get("ddof", 0))
    if ddof and uses("bottleneck"):
        raise LeftError("xarray does not pass ddof on to Bottleneck")
    helpers |= {"array_agg_func": array_agg_func, "rolling_agg_func": rolling_agg_func}
    tried = trial(offer, offer.original, _tiny(self, 1), keep_attrs=keep_attrs, **helpers)
    admitted.require_moderate(area, 1 + (name in SPREADS))

    def moving(op: Any, values: Any = x, **options: Any) -> Any:
        return admitted.run(ours.reduce_windows, op, values, **place, **options)

    if name == "median" and tried.dtype == np.float64:
        op, options = ours.nanquantile, {"q": np.array(0.5)}
    else:
        op = getattr(ours, f"nan{name}")
    if tried.dtype.kind != "f":
        raise LeftError(f"xarray gives it as {tried.dtype}")
    values = x if x.dtype.kind == "f" else ours.lazy(x).astype(tried.dtype)
    found = moving(op, values, min_count=self.min_periods, **options)
    # Some versions warn of a window with too few values, even where min_periods hides it.
    if name in SPREADS and admitted.is_host and not uses("bottleneck"):
        is_value = ours.lazy(x) == x
        if moving(ours.sum, is_value, min_count=0, dtype="f4").min() <= ddof:
            offer.ask(
                offer.original, _tiny(self, np.nan), keep_attrs=keep_attrs, **helpers, **named
            )
    return _labelled(self.obj, tried, found)


def take_counts(offer: Offer, self: Any, keep_attrs: Any) -> Any:
    x, place = in_memory(self.obj), _window_options(self)
    admitted = Admitted(offer, x, costs.ROLLING, devices=True)
    tried = trial(offer, offer.original, _tiny(self, 1), keep_attrs)
    found = admitted.run(ours.reduce_windows, ours.count, ours.lazy(x), min_count=0, **place)
    return _labelled(self.obj, tried, found)


def take_fill(offer: Offer, array: Any, n: Any, axis: int) -> Any:
    """It is `ffill`: the last value that is no NaN, from at most `n` places back."""
    admitted = Admitted(offer, array, 0, floats=True, devices=True)
    if not (uses("numbagg") or uses("bottleneck")):
        raise LeftError("xarray may refuse it")
    if n is not None and not (isinstance(n, int | np.integer) and n >= 0):
        raise LeftError("its limit is no count")
    # numbagg fills about as fast as the host's memory allows.
    offer.require_size(array.size, NEVER if admitted.is_host else costs.ROLLING)
    options: dict[str, Any] = {"axis": axis, "min_count": 0, "skipna": True}
    if n is None or n >= array.shape[axis]:
        return admitted.run(ours.reduce_prefixes, ours.last, array, **options)
    return admitted.run(ours.reduce_windows, ours.last, array, n + 1, **options)
