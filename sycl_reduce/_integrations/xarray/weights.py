"""xarray's `weighted`, `cov` and `corr`. It labels our result, from one value of each slice."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray
from xarray import DataArray, Variable

from ..._functions import higher_moments, statistics, totals
from ..._inputs.expressions import lazy
from ..patches import thresholds
from ..patches.mechanism import LeftError, Offer
from .arrays import Taken, data_along, listed_dims, skips_nan


class Aligned:
    """Arrays with the labels that they share, along the dimensions of the first and largest."""

    def __init__(self, offer: Offer, threshold: int, dim: Any, *arrays: DataArray) -> None:
        if xarray.get_options()["arithmetic_join"] != "inner":
            raise LeftError("xarray is to join labels in another way")
        self.arrays = xarray.align(*arrays, join="inner", copy=False)
        self.dims = list(max(self.arrays, key=lambda array: array.ndim).dims)
        self.reduced = listed_dims(dim, self.dims)
        if not self.reduced or not {*self.reduced}.union(*(a.dims for a in self.arrays)) <= set(
            self.dims
        ):
            raise LeftError("no one array has all the dimensions")
        self.data = [data_along(array.variable, self.dims) for array in self.arrays]
        largest = max(self.data, key=lambda data: data.size)
        self.taken = Taken(offer, largest, threshold, *self.data)

    def run(self, op: Callable[..., Any], x: Any, **options: Any) -> Any:
        axes = tuple(map(self.dims.index, self.reduced))
        return self.taken.run("reduce", op, x=x, axis=axes, **options)

    def labelled(self, result: Any, original: Callable[..., DataArray]) -> DataArray:
        """`original` takes the arrays, and gives xarray's result for them."""
        if self.taken.is_numpy and np.isinf(result).any():
            raise LeftError("an infinity may need the original's warning")
        firsts = [
            a.isel(dict.fromkeys(self.reduced, slice(1)), missing_dims="ignore")
            for a in self.arrays
        ]
        with np.errstate(all="ignore"):
            trial = original(*firsts)
        found = Variable([name for name in self.dims if name not in self.reduced], result)
        return trial.copy(deep=False, data=found.transpose(*trial.dims).data.astype(trial.dtype))


def _check_weights(aligned: Aligned, weights: Any) -> None:
    if aligned.data[0].dtype.kind != "f" or type(weights) is not np.ndarray or (weights < 0).any():
        raise LeftError("the values are no floats, or the weights are lazy or negative")


def take_weighted(
    name: str, offer: Offer, weighted: Any, da: DataArray, dim: Any = None, skipna: Any = None
) -> DataArray:
    aligned = Aligned(offer, thresholds.WEIGHTED, dim, da, weighted.weights)
    (x, weights), skips = aligned.data, skips_nan(da, skipna)
    _check_weights(aligned, weights)
    if x.ndim != da.ndim or not (skips or weights.all()):
        raise LeftError("the weights have another dimension, or a NaN of weight 0 must show")
    if name == "sum":
        result = aligned.run(totals.nansum if skips else totals.sum, lazy(x) * weights)
    else:
        result = aligned.run(
            getattr(statistics, f"nan{name}" if skips else name), x, weights=weights
        )
    return aligned.labelled(
        result, lambda one, weight: offer.original(one.weighted(weight), one, dim, skipna)
    )


def take_pairs(
    offer: Offer,
    da_a: DataArray,
    da_b: DataArray,
    weights: Any = None,
    dim: Any = None,
    ddof: int = 0,
    method: Any = None,
) -> DataArray:
    aligned = Aligned(offer, thresholds.PAIRED, dim, da_a, da_b, *[weights] * (weights is not None))
    x, y, *shares = aligned.data
    options = {"y": y, "skipna": True}
    for share in shares:
        _check_weights(aligned, options.setdefault("weights", share))
        if np.isnan(share).any() or not {*weights.dims} <= {*da_a.dims, *da_b.dims}:
            raise LeftError("the weights have a NaN, or another dimension")
    if ddof > 1:
        raise LeftError("xarray has its own results for fewer pairs than that ddof")
    if method == "cov":
        result = covariance_as_in_xarray(aligned.run, x, ddof, options)
    else:
        result = aligned.run(higher_moments.correlation, x, **options)

    def original(a: DataArray, b: DataArray, weight: Any = None) -> DataArray:
        return offer.original(a, b, weights=weight, dim=dim, ddof=ddof, method=method)

    return aligned.labelled(result, original)


def covariance_as_in_xarray(
    run: Callable[..., Any], x: Any, ddof: float, options: dict[str, Any]
) -> Any:
    """xarray's freedom is from the number of pairs, whatever their weights."""
    if not ddof or "weights" not in options:
        return run(higher_moments.covariance, x, ddof=ddof, **options)
    is_pair = (lazy(x) == x) & (lazy(options["y"]) == options["y"]) & options.get("where", True)
    pairs = run(totals.count_nonzero, is_pair)
    biased = run(higher_moments.covariance, x, **options)
    with np.errstate(all="ignore"):
        return (biased * (pairs / (pairs - ddof))).astype(biased.dtype)
