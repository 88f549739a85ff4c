"""The methods of `.sr`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray

from ..._functions import extremes, higher_moments, quantiles, running, statistics, totals
from ..._inputs.expressions import lazy
from .labelled import Asked, Dims, Step, dims_of, key_of, reduced

Steps = Callable[[Any, dict[str, Any]], Step]


def _skips(x: Any, options: dict[str, Any]) -> bool:
    skipna = options.pop("skipna", None)
    return bool(x.dtype.kind in "fc" if skipna is None else skipna)


def _twins(keeping: Callable[..., Any], skipping: Callable[..., Any]) -> Steps:
    return lambda x, options: Step(skipping if _skips(x, options) else keeping, x, options)


def _with_skipna(op: Callable[..., Any], **defaults: Any) -> Steps:
    def step(x: Any, options: dict[str, Any]) -> Step:
        # Of pairs, the other one may have the NaNs.
        skipna = _skips(x if x.dtype.kind in "fc" else options.get("y", x), options)
        return Step(op, x, defaults | options | {"skipna": skipna})

    return step


def _sum(x: Any, options: dict[str, Any]) -> Step:
    if "weights" in options:
        x = lazy(x) * options.pop("weights")
    return _twins(totals.sum, totals.nansum)(x, options)


def _extreme(keeping: Callable[..., Any], skipping: Callable[..., Any]) -> Steps:
    def step(x: Any, options: dict[str, Any]) -> Step:
        if "where" not in options:
            return _twins(keeping, skipping)(x, options)
        options.pop("skipna", None)
        return Step(skipping, np.where(lazy(options.pop("where")), lazy(x), np.nan), options)

    return step


def _count(x: Any, options: dict[str, Any]) -> Step:
    """In a window, a NaN must not count towards `min_periods` either."""
    if "min_count" in options:
        options["where"] = (lazy(x) == x) & options.get("where", True)
    return Step(totals.count, x, options)


def _method(steps: Steps, doc: str, *, keeps_dims: bool = False) -> Callable[..., Any]:
    def method(self: "Accessor", dim: Dims = None, **options: Any) -> Any:
        return self._reduce(steps, dim, keeps_dims=keeps_dims, **options)

    method.__doc__ = f"{doc} The keywords are in the accessor's own docstring."
    return method


class Accessor:
    """Reductions of a `DataArray`, or of each numeric variable of a `Dataset`, by dimension.

    Each method takes the dimensions, and these keywords. Others go to the function of its name.

    Args:
        skipna: By default NaNs are skipped.
        weights: A `DataArray`, aligned and broadcast as in xarray. So is `where`.
        by: A name such as "time.month", or a `DataArray`. Its values become a dimension.
        window: A result at every place, from so many values. It takes `min_periods` and `center`.
        keep_attrs: By default they are kept, unless xarray's option of that name says otherwise.
    """

    def __init__(self, labelled: xarray.DataArray | xarray.Dataset) -> None:
        self._labelled = labelled

    def _reduce(
        self,
        steps: Steps,
        dim: Dims,
        *,
        by: Any = None,
        window: int | None = None,
        keep_attrs: bool | None = None,
        keeps_dims: bool = False,
        **options: Any,
    ) -> Any:
        options = {name: value for name, value in options.items() if value is not None}
        if window is not None:
            options["min_count"] = options.pop("min_periods", options.get("min_count"))
        labelled, keeps = (
            self._labelled,
            xarray.get_options()["keep_attrs"] if keep_attrs is None else keep_attrs,
        )
        asked = Asked(
            steps, options, None if by is None else key_of(labelled, by), window, keeps_dims
        )

        def of_array(array: xarray.DataArray, own: Dims) -> xarray.DataArray:
            return reduced(array, own, asked).assign_attrs(array.attrs if keeps else {})

        if isinstance(labelled, xarray.DataArray):
            return of_array(labelled, dim)
        return _of_dataset(labelled, dim, asked, of_array).assign_attrs(
            labelled.attrs if keeps else {}
        )

    sum = _method(_sum, "The sum, perhaps weighted.")
    prod = _method(_twins(totals.prod, totals.nanprod), "The product.")
    mean = _method(_twins(statistics.mean, statistics.nanmean), "The mean.")
    var = _method(_twins(statistics.var, statistics.nanvar), "The variance.")
    std = _method(_twins(statistics.std, statistics.nanstd), "The standard deviation.")
    min = _method(_extreme(extremes.min, extremes.nanmin), "The minimum.")
    max = _method(_extreme(extremes.max, extremes.nanmax), "The maximum.")
    argmin = _method(_twins(extremes.argmin, extremes.nanargmin), "The index of the minimum.")
    argmax = _method(_twins(extremes.argmax, extremes.nanargmax), "The index of the maximum.")
    first = _method(_with_skipna(extremes.first), "The first value.")
    last = _method(_with_skipna(extremes.last), "The last value.")
    any = _method(partial(Step, totals.any), "Whether some value is not zero.")
    all = _method(partial(Step, totals.all), "Whether no value is zero.")
    count = _method(_count, "How many values are not NaN.")
    median = _method(_twins(quantiles.median, quantiles.nanmedian), "The median.")
    skew = _method(_with_skipna(higher_moments.skew), "The skewness.")
    kurtosis = _method(_with_skipna(higher_moments.kurtosis), "The kurtosis.")
    cumsum = _method(_twins(running.cumsum, running.nancumsum), "The running sum.", keeps_dims=True)
    cumprod = _method(
        _twins(running.cumprod, running.nancumprod), "The running product.", keeps_dims=True
    )

    def quantile(self, q: Any, dim: Dims = None, **options: Any) -> Any:
        """Quantiles, along a new first dimension unless `q` is one number."""
        steps = _twins(quantiles.quantile, quantiles.nanquantile)
        result = self._reduce(steps, dim, q=np.atleast_1d(np.asarray(q, "f8")), **options)
        return result if np.ndim(q) else result.squeeze("quantile")

    def covariance(self, other: xarray.DataArray, dim: Dims = None, **options: Any) -> Any:
        """As `xarray.cov`, whose `ddof` is 1."""
        return self._reduce(
            _with_skipna(higher_moments.covariance, ddof=1), dim, y=other, **options
        )

    def correlation(self, other: xarray.DataArray, dim: Dims = None, **options: Any) -> Any:
        """As `xarray.corr`."""
        return self._reduce(_with_skipna(higher_moments.correlation), dim, y=other, **options)


def _of_dataset(
    dataset: xarray.Dataset, dim: Dims, asked: Asked, of_array: Callable[..., Any]
) -> xarray.Dataset:
    """As in xarray, a variable that is not numeric is dropped if it has one of the dimensions."""
    chosen = dims_of(asked.by.dims if dim is None and asked.by is not None else dim, dataset.sizes)
    is_plain = asked.by is None and asked.window is None and not asked.keeps_dims
    results = {}
    for name, array in dataset.data_vars.items():
        own, is_numeric = [d for d in chosen if d in array.dims], array.dtype.kind in "biufc"
        if is_numeric and (own or is_plain):
            results[name] = of_array(array, own)
        elif not own:
            results[name] = array
    kept = {n: own for n, own in dataset.coords.items() if not set(own.dims) & set(chosen)}
    return xarray.Dataset(results).assign_coords(kept)
