"""xarray's reductions, scans, quantiles and ranks of a `Variable`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray

from ....deferred import ours
from ....xarray.conventions import listed_dims, skips_nan, with_enough
from ... import costs
from ...admission import Admitted, axes_of, only
from ...mechanism import LeftError, Offer
from ...reductions import SPREADS, count_empty, reduced, threshold_of
from ...trials import conformed, empty_slices, tiny_like, trial

WITH_TWINS = "sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "median"
SCANS = "cumsum", "cumprod"
NAMES = {name: name for name in (*WITH_TWINS, *SCANS, "count")}
NAMES |= {"array_any": "any", "array_all": "all"}


def name_of(function: Any) -> str:
    module = sys.modules.get("xarray.core.duck_array_ops")
    for theirs, name in NAMES.items():
        if function is getattr(module, theirs, None):
            return name
    raise LeftError("the function is not one of xarray's reductions")


def uses(library: str) -> bool:
    """Whether xarray may hand work to numbagg or Bottleneck."""
    options: Any = xarray.get_options()
    return bool(options[f"use_{library}"] and xarray.core.utils.module_available(library))


def check_unchunked(variable: Any) -> None:
    if variable.chunks is not None:
        raise LeftError("it is in chunks, which are offered one by one")


def in_memory(variable: Any) -> Any:
    """It may read a file, so each seam asks only once."""
    check_unchunked(variable)
    return variable.data


class XarrayReduction:
    """One of xarray's functions of arrays with its options, and our function for it."""

    def __init__(self, function: Callable[..., Any], values: Any, options: dict[str, Any]) -> None:
        self.plain = name_of(function)
        has_twin = self.plain in (*WITH_TWINS, *SCANS)
        allowed = ["skipna"] * has_twin + ["ddof"] * (self.plain in SPREADS)
        self.options = only(options, *allowed, *["min_count"] * (self.plain in ("sum", "prod")))
        skipna, min_count = self.options.pop("skipna", None), self.options.pop("min_count", None)
        self.skips = has_twin and skips_nan(values, skipna)
        if skipna and not self.skips:
            raise LeftError("xarray has its own ways for integers that skip NaNs")
        self.name = f"nan{self.plain}" if self.skips else self.plain
        self.min_count = min_count if self.skips else None
        self.theirs = partial(function, **options)
        self._without_ddof = partial(function, **{n: v for n, v in options.items() if n != "ddof"})

    def trial(self, offer: Offer, values: Any, **place: Any) -> Any:
        """It shows the dtype, which depends on the helpers that xarray has and is set to use."""
        self._has_several_axes = isinstance(place.get("axis"), tuple)
        return trial(offer, self._without_ddof, tiny_like(values), **place)

    def widened(self, tried: Any, values: Any) -> tuple[str, dict[str, Any]]:
        """Our function's name and options, so that a median has all the digits of its dtype."""
        if self.plain == "median" and values.dtype.kind == "f" and tried.dtype == np.float64:
            return self.name.replace("median", "quantile"), {"q": np.array(0.5)}
        return self.name, self.options

    def warn(self, offer: Offer, values: Any, axes: tuple[int, ...], result: Any) -> None:
        """xarray's own function gives whatever warnings it has for slices without values."""
        if count_empty(self.name, result):
            slices, axis = empty_slices(self.name, values, axes)
            # xarray passes over Bottleneck, which never warns, if the axis is a tuple.
            offer.ask(self.theirs, slices, axis=(axis or 0,) if self._has_several_axes else axis)


def _threshold(reduction: XarrayReduction, values: Any, axis: Any) -> int:
    is_numbaggs = reduction.plain in ("mean", "var", "std", "min", "max", "argmin", "argmax")
    if reduction.skips and is_numbaggs and uses("numbagg"):
        return costs.BESIDE_NUMBAGG
    return threshold_of(reduction.name, values, axis)


def _reduced(offer: Offer, function: Any, values: Any, **options: Any) -> Any:
    """It stands in for that function of xarray's."""
    place = {"axis": options.pop("axis")} if "axis" in options else {}
    admitted = Admitted(offer, values, 0, devices=True)
    reduction = XarrayReduction(function, values, options)
    axes = axes_of(place.get("axis"), values.ndim)
    offer.require_size(values.size, _threshold(reduction, values, axes))
    tried = reduction.trial(offer, values, **place)
    if reduction.plain in SCANS:
        if axes[1:]:
            raise LeftError("it goes along several dimensions")
        out = {"out": np.empty_like(tried, shape=values.shape)} if admitted.is_host else {}
        return reduced(admitted, reduction.name, axis=axes[0], **out)
    name, options = reduction.widened(tried, values)
    result = reduced(admitted, name, axis=axes, **options)
    if reduction.min_count is not None:
        result = with_enough(result, reduced(admitted, "count", axis=axes), reduction.min_count)
    delivered = conformed(tried, result)
    if admitted.is_host:
        reduction.warn(offer, values, axes, result)
    return delivered


def take_reduce(offer: Offer, self: Any, func: Any, **options: Any) -> Any:
    name_of(func)
    check_unchunked(self)
    return offer.ask(offer.original, self, partial(_reduced, offer, func), **options)


def take_coarsen(offer: Offer, self: Any, windows: Any, func: Any, **options: Any) -> Any:
    func = getattr(xarray.core.duck_array_ops, func, None) if isinstance(func, str) else func
    name_of(func)
    check_unchunked(self)
    if not any(dim in self.dims for dim in windows):
        raise LeftError("it has none of the dimensions")
    return offer.ask(offer.original, self, windows, partial(_reduced, offer, func), **options)


def _tiny(variable: Any, values: Any) -> xarray.Variable:
    return xarray.Variable(variable.dims, tiny_like(values), variable.attrs)


def take_quantile(offer: Offer, self: Any, q: Any, dim: Any, skipna: Any, **options: Any) -> Any:
    values, options = in_memory(self), only(options, "method", "keep_attrs")
    skips = skips_nan(values, skipna)
    name = "nan" * skips + "quantile"
    threshold = costs.BESIDE_NUMBAGG if skips and uses("numbagg") else costs.THRESHOLDS[name]
    admitted = Admitted(offer, values, threshold, floats=True, devices=True)
    original = partial(offer.original, dim=dim, skipna=skipna, **options)
    tried = trial(offer, original, _tiny(self, values), q)
    axes = axes_of(self.get_axis_num(listed_dims(dim, self.dims)), self.ndim)
    if not (shares := np.asarray(q, np.float64)).size:
        raise LeftError("q is empty")
    method = options.get("method", "linear")
    found = reduced(admitted, name, q=shares, axis=axes, method=method)
    if admitted.is_host and count_empty(name, found):
        slices, _ = empty_slices(name, values, axes)
        gaps = xarray.Variable(["slice", "along"][-slices.ndim :], slices)
        offer.ask(original, gaps, 0, dim="along")
    return type(tried)(tried.dims, found.astype(tried.dtype, copy=False), tried.attrs)


def take_rank(offer: Offer, self: Any, dim: Any, pct: bool) -> Any:
    admitted = Admitted(offer, values := in_memory(self), costs.RANKED, devices=True)
    tried = trial(offer, offer.original, _tiny(self, values), dim, pct)
    if values.dtype == bool:
        raise LeftError("Bottleneck has its own rules for bools")
    found = admitted.run(ours.rank, values, axis=(axis := self.get_axis_num(dim)))
    if pct:
        with np.errstate(invalid="ignore"):
            found /= admitted.run(ours.count, values, axis=axis, keepdims=True)
    return type(tried)(tried.dims, found.astype(tried.dtype, copy=False), tried.attrs)
