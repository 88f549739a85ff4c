"""The methods of `.sr`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray

from ..._functions import extremes, higher_moments, totals
from . import statistics
from .keys import keys_of
from .labelled import Dims, Request, Statistic, reduced
from .statistics import extreme, plain, skipping, total, twins


def _method(
    statistic: Statistic, doc: str, *, is_scan: bool = False, of_dates: str | None = None
) -> Callable[..., Any]:
    def method(self: "Accessor", dim: Dims = None, **options: Any) -> Any:
        return self._reduce(statistic, dim, options, is_scan=is_scan, of_dates=of_dates)

    method.__doc__ = f"{doc} The keywords are in the accessor's own docstring."
    return method


def _window_of(options: dict[str, Any]) -> dict[str, Any]:
    """It takes a window's arguments out of the options."""
    if "window" not in options:
        return {}
    window = {name: options.pop(name) for name in ("window", "center") if name in options}
    return window | {"min_count": options.pop("min_periods", options.pop("min_count", None))}


class Accessor:
    """Reductions of a `DataArray`, or of each numeric variable of a `Dataset`, by dimension.

    Each method takes the dimensions, and these keywords. Others go to the function of its name.

    Args:
        skipna: By default NaNs are skipped.
        weights: A `DataArray` without NaNs, aligned and broadcast as in xarray. So is `where`.
        by: A name such as "time.month", a `DataArray`, a list of those, or a dict from names to
            xarray's groupers. The values of each key become a dimension.
        window: A result at every place, from so many values. It takes `min_periods` and `center`.
        keep_attrs: By default they are kept, unless xarray's option of that name says otherwise.
    """

    def __init__(self, labelled: xarray.DataArray | xarray.Dataset) -> None:
        self._labelled = labelled

    def _reduce(
        self,
        statistic: Statistic,
        dim: Dims,
        options: dict[str, Any],
        *,
        is_scan: bool = False,
        of_dates: str | None = None,
    ) -> Any:
        """`of_dates` names xarray's own method, which reduces a `Dataset`'s dates."""
        labelled = self._labelled
        options = {name: value for name, value in options.items() if value is not None}
        keeps_attrs = options.pop("keep_attrs", xarray.get_options()["keep_attrs"])
        keys = keys_of(labelled, options.pop("by")) if "by" in options else []
        if isinstance(options.get("weights"), xarray.DataArray):
            # xarray refuses a NaN among them, and for a Dask array it waits until that is computed.
            options["weights"] = labelled.weighted(options["weights"]).weights
        request = Request(statistic, options, keys, _window_of(options), is_scan)
        if isinstance(labelled, xarray.DataArray):
            result = reduced(labelled, dim, request)
        else:
            result = _of_dataset(labelled, dim, request, of_dates)
            for name, array in result.data_vars.items():
                if keeps_attrs:
                    array.attrs = dict(labelled[name].attrs)
        return result.assign_attrs(labelled.attrs if keeps_attrs else {})

    sum = _method(total("sum"), "The sum, perhaps weighted.")
    prod = _method(total("prod"), "The product.")
    mean = _method(twins("mean"), "The mean.", of_dates="mean")
    var = _method(twins("var"), "The variance.")
    std = _method(twins("std"), "The standard deviation.")
    min = _method(extreme("min"), "The minimum.", of_dates="min")
    max = _method(extreme("max"), "The maximum.", of_dates="max")
    argmin = _method(twins("argmin"), "The index of the minimum.")
    argmax = _method(twins("argmax"), "The index of the maximum.")
    first = _method(skipping(extremes.first), "The first value.")
    last = _method(skipping(extremes.last), "The last value.")
    any = _method(plain(totals.any), "Whether some value is not zero.")
    all = _method(plain(totals.all), "Whether no value is zero.")
    count = _method(statistics.count, "How many values are not NaN.", of_dates="count")
    median = _method(twins("median"), "The median.")
    skew = _method(skipping(higher_moments.skew), "The skewness.")
    kurtosis = _method(skipping(higher_moments.kurtosis), "The kurtosis.")
    cumsum = _method(twins("cumsum"), "The running sum.", is_scan=True)
    cumprod = _method(twins("cumprod"), "The running product.", is_scan=True)

    def quantile(self, q: Any, dim: Dims = None, **options: Any) -> Any:
        """Quantiles, along a new first dimension unless `q` is one number."""
        options["q"] = np.atleast_1d(np.asarray(q, "f8"))
        result = self._reduce(twins("quantile"), dim, options)
        return result if np.ndim(q) else result.squeeze("quantile")

    def covariance(self, other: xarray.DataArray, dim: Dims = None, **options: Any) -> Any:
        """As `xarray.cov`, whose `ddof` is 1."""
        return self._reduce(statistics.covariance, dim, {"keep_attrs": False, "y": other} | options)

    def correlation(self, other: xarray.DataArray, dim: Dims = None, **options: Any) -> Any:
        """As `xarray.corr`."""
        statistic = skipping(higher_moments.correlation)
        return self._reduce(statistic, dim, {"keep_attrs": False, "y": other} | options)


def _of_dataset(
    dataset: xarray.Dataset, dim: Dims, request: Request, of_dates: str | None
) -> xarray.Dataset:
    """A variable that cannot be reduced is dropped if it has one of the dimensions."""
    chosen, operands = request.dims(dim, dataset.sizes), request.operands()
    weighted = operands["weights"].dims if request.is_plain and "weights" in operands else ()
    results = {}
    for name, array in dataset.data_vars.items():
        present = [each for each in chosen if each in array.dims]
        if array.dtype.kind in "biufc" and (present or request.is_plain):
            results[name] = reduced(
                array, [d for d in chosen if d in (*present, *weighted)], request
            )
        elif not present:
            results[name] = array
        elif array.dtype.kind in "mM" and of_dates and request.is_plain and not operands:
            options = {} if of_dates == "count" else {"skipna": request.options.get("skipna")}
            results[name] = getattr(array, of_dates)(present, keep_attrs=False, **options)
    return xarray.Dataset(results).assign_coords(
        dataset.coords.to_dataset().drop_dims(chosen, errors="ignore").coords
    )
