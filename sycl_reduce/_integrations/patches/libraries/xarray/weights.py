"""xarray's `weighted`, `cov` and `corr`. It labels our result, from one value of each slice."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray
from xarray import DataArray, Variable

from ....deferred import ours
from ....xarray.conventions import covariance_as_in_xarray, data_along, listed_dims, skips_nan
from ... import costs
from ...admission import Admitted, check_ddof
from ...mechanism import LeftError, Offer
from ...trials import trial
from .reductions import check_unchunked


class Aligned:
    """Arrays with the labels that they share, along the dimensions of the first and largest."""

    def __init__(self, offer: Offer, threshold: int, dim: Any, *arrays: DataArray) -> None:
        if xarray.get_options()["arithmetic_join"] != "inner":
            raise LeftError("xarray is to join labels in another way")
        for array in arrays:
            check_unchunked(array)
        self.arrays = offer.ask(xarray.align, *arrays, join="inner", copy=False)
        self.dims = list(max(self.arrays, key=lambda array: array.ndim).dims)
        self.reduced = listed_dims(dim, self.dims)
        named = {*self.reduced}.union(*(array.dims for array in self.arrays))
        if not self.reduced or not named <= set(self.dims):
            raise LeftError("no one array has all the dimensions")
        if len({*self.reduced}) < len(self.reduced) or len({*self.dims}) < len(self.dims):
            raise LeftError("a dimension is named twice")
        self.data = [data_along(array.variable, self.dims) for array in self.arrays]
        largest = max(self.data, key=lambda data: data.size)
        self.offer, self.axes = offer, tuple(map(self.dims.index, self.reduced))
        self.admitted = Admitted(offer, largest, threshold, *self.data, devices=True)
        self.terms = math.prod(largest.shape[axis] for axis in self.axes)

    def require_moderate(self, power: int) -> None:
        narrowest = min((d.dtype for d in self.data if d.dtype.kind == "f"), default=None)
        for data in self.data:
            self.admitted.require_moderate(self.terms, power, values=data, dtype=narrowest)

    def run(self, op: Callable[..., Any], x: Any, **options: Any) -> Any:
        return self.admitted.run(op, x, axis=self.axes, **options)

    def stand_ins(self) -> list[DataArray]:
        """Ones on the host, with one value in each slice."""
        cut = dict.fromkeys(self.reduced, slice(1))
        firsts = (array.isel(cut, missing_dims="ignore") for array in self.arrays)
        return [each.copy(deep=False, data=np.ones(each.shape, each.dtype)) for each in firsts]

    def labelled(self, result: Any, tried: DataArray) -> DataArray:
        found = Variable([name for name in self.dims if name not in self.reduced], result)
        return tried.copy(deep=False, data=found.transpose(*tried.dims).data.astype(tried.dtype))


def _check_weights(aligned: Aligned, weights: Any) -> None:
    if aligned.data[0].dtype.kind != "f" or not (weights >= 0).all():
        raise LeftError("the values are no floats, or a weight is negative or NaN")
    if (
        weights.dtype.kind in "iu"
        and int(weights.max()) * aligned.terms > np.iinfo(weights.dtype).max
    ):
        raise LeftError("xarray adds the weights in their own dtype, which may wrap around")


def take_weighted(name: str, offer: Offer, self: Any, da: Any, dim: Any, skipna: Any) -> DataArray:
    aligned = Aligned(offer, costs.WEIGHTED, dim, da, self.weights)
    (x, weights), skips = aligned.data, skips_nan(da, skipna)
    _check_weights(aligned, weights)
    if x.ndim != da.ndim or not (skips or weights.all()):
        raise LeftError("the weights have another dimension, or a NaN of weight 0 must show")
    one, weight = aligned.stand_ins()
    tried = trial(offer, offer.original, one.weighted(weight), one, dim, skipna)
    aligned.require_moderate(3 if name == "var" else 2)
    # xarray computes in the wider type of the two.
    values = x if x.dtype == tried.dtype else ours.lazy(x).astype(tried.dtype)
    op = getattr(ours, f"nan{name}" if skips else name)
    if name == "sum":
        return aligned.labelled(aligned.run(op, ours.lazy(values) * weights), tried)
    return aligned.labelled(aligned.run(op, values, weights=weights), tried)


def take_pairs(
    offer: Offer, da_a: Any, da_b: Any, weights: Any, dim: Any, ddof: Any, method: Any
) -> DataArray:
    aligned = Aligned(offer, costs.PAIRED, dim, da_a, da_b, *[weights] * (weights is not None))
    x, y, *shares = aligned.data
    options = {"y": y, "skipna": True}
    for share in shares:
        _check_weights(aligned, options.setdefault("weights", share))
        pair = xarray.align(da_a, da_b, join="inner", copy=False)
        if not {*weights.dims} <= {*da_a.dims, *da_b.dims} or any(
            mine.shape != theirs.shape for mine, theirs in zip(aligned.arrays, pair, strict=False)
        ):
            raise LeftError("the weights have another dimension, or lack some labels")
    check_ddof(ddof, 2)

    def original(a: DataArray, b: DataArray, weight: Any = None) -> Any:
        return offer.ask(offer.original, a, b, weights=weight, dim=dim, ddof=ddof, method=method)

    with np.errstate(all="ignore"):
        tried = original(*aligned.stand_ins())
    aligned.require_moderate(2 + len(shares))
    if method == "cov":
        result = covariance_as_in_xarray(aligned.run, x, ddof, options)
    else:
        result = aligned.run(ours.correlation, x, **options)
    if aligned.admitted.is_host and np.isnan(result).any():
        is_pair = (ours.lazy(x) == x) & (ours.lazy(y) == y)
        if not aligned.run(ours.any, is_pair).all():
            # xarray gives whatever warnings it has for a slice without pairs.
            first, *others = aligned.stand_ins()
            first = first.astype(first.dtype if first.dtype.kind == "f" else float)
            first.data.flat[0] = np.nan
            original(first, *others)
    return aligned.labelled(result, tried)
