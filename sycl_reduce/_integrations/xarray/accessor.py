"""The methods of `.sr`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray

from ..._functions import extremes, higher_moments, totals
from ..._functions.docstrings import F, documented, entries_of
from . import statistics
from .keys import keys_of
from .labelled import Dims, Statistic, StatisticCall, reduced
from .statistics import extreme, plain, skipping, total, twins

_ENTRIES = entries_of("""
    dim: The name of the dimension to reduce, or a list of names. None means all of them, or
        with `by`, those of the key.
    other: The second value of each pair, as a `DataArray`. The two are aligned on the labels
        that they share, and broadcast by dimension.
    **options: The keywords below. Any others, such as `device`, go to the function of the same
        name in `sycl_reduce`.
    skipna: Whether NaNs are left out. By default they are.
    min_count: The fewest values that are not NaN for which there is a result. With fewer it is NaN.
    ddof: The divisor is the number of values, or the sum of their weights, less `ddof`. By default
        it is 0.
    weights: A `DataArray` of weights without NaNs, which is aligned and broadcast as in xarray.
    where: A `DataArray` of booleans. Only the values where it is true count.
    by: The key of groups that each get a result: a name such as "time.month", a `DataArray`, a
        list of those, or a dict from names to xarray's groupers. Each key becomes a dimension.
    window: The length of a moving window along one dimension, which gives a result at every
        place. It cannot go with `by`.
    min_periods: The fewest values in a window that give a result. By default it is the whole
        window.
    center: If true, a window lies around its place. By default it ends there.
    keep_attrs: Whether the result keeps the attributes. By default xarray's option of that name
        decides, which normally keeps them, but `covariance` and `correlation` drop them.
""")
_SCAN_ENTRIES = _ENTRIES | entries_of("""
    dim: The name of the dimension to run along. It may be None if there is only one.
""")
_FLAT_INDEX = """

Unlike in xarray, several dimensions give one flat index, in C order, and a window gives a place
along the whole dimension."""
_REDUCED = """\
    A `DataArray`, or a `Dataset` for a `Dataset`, without the reduced dimensions. With `by`, the
    keys take their place, and with `window` they stay. Data on Dask stays lazy."""
_SCANNED = """\
    A `DataArray`, or a `Dataset` for a `Dataset`, with the same dimensions. Data on Dask stays
    lazy."""
_HELP = """{summary}

Returns:
{returns}

Example:
    >>> import xarray, sycl_reduce.xarray
    >>> rain = xarray.DataArray([2, 1, np.nan, 6, 3], dims="day")
    >>> print(rain.sr.{name}("day").values)
    {prints}
"""


def _with_keywords(keywords: str, *, is_scan: bool = False) -> Callable[[F], F]:
    """Complete a method's help, with these keywords and those that all such methods take."""
    common = "where keep_attrs" if is_scan else "where by window min_periods center keep_attrs"
    section = "\n".join(_ENTRIES[name] for name in f"{keywords} {common}".split())

    def decorate(method: F) -> F:
        if text := documented(method, _SCAN_ENTRIES if is_scan else _ENTRIES).__doc__:
            method.__doc__ = text.replace("\nReturns:", f"\nKeyword Args:\n{section}\n\nReturns:")
        return method

    return decorate


def _method(
    name: str,
    statistic: Statistic,
    action: str,
    *,
    prints: str,
    keywords: str = "",
    note: str = "",
    is_scan: bool = False,
    of_dates: str | None = None,
) -> Callable[..., Any]:
    """Make a method. Its help starts with `action`, and `prints` is the output of its example."""

    def method(self: "Accessor", dim: Dims = None, **options: Any) -> Any:
        return self._reduce(statistic, dim, options, is_scan=is_scan, of_dates=of_dates)

    summary = f"{action} along {'a dimension' if is_scan else 'the given dimensions'}.{note}"
    returns = _SCANNED if is_scan else _REDUCED
    method.__name__, method.__qualname__ = name, f"Accessor.{name}"
    method.__doc__ = _HELP.format(summary=summary, returns=returns, name=name, prints=prints)
    return _with_keywords(keywords, is_scan=is_scan)(method)


def _window_of(options: dict[str, Any]) -> dict[str, Any]:
    """It takes a window's arguments out of the options."""
    if "window" not in options:
        return {}
    window = {name: options.pop(name) for name in ("window", "center") if name in options}
    return window | {"min_count": options.pop("min_periods", options.pop("min_count", None))}


class Accessor:
    """Reductions of a `DataArray`, or of each numeric variable of a `Dataset`, by dimension.

    `import sycl_reduce.xarray` adds this to both classes as the attribute `.sr`. A method can
    combine weights, a mask, and groups or a window in one read. As in xarray, NaNs are skipped by
    default. The help of each method lists its keywords.

    Args:
        labelled: The `DataArray` or `Dataset`. xarray passes it when you use `.sr`.

    Example:
        >>> import xarray, sycl_reduce.xarray
        >>> rain = xarray.DataArray([2, 1, np.nan, 6, 3], dims="day")
        >>> print(rain.sr.max("day", window=2, min_periods=1).values)
        [2. 2. 1. 6. 6.]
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
        request = StatisticCall(statistic, options, keys, _window_of(options), is_scan)
        if isinstance(labelled, xarray.DataArray):
            result = reduced(labelled, dim, request)
        else:
            result = _of_dataset(labelled, dim, request, of_dates)
            for name, array in result.data_vars.items():
                if keeps_attrs:
                    array.attrs = dict(labelled[name].attrs)
        return result.assign_attrs(labelled.attrs if keeps_attrs else {})

    sum = _method(
        "sum", total("sum"), "Add up the values", keywords="skipna min_count weights", prints="12.0"
    )
    prod = _method(
        "prod", total("prod"), "Multiply the values", keywords="skipna min_count", prints="36.0"
    )
    mean = _method(
        "mean",
        twins("mean"),
        "Compute the arithmetic mean",
        keywords="skipna weights",
        prints="3.0",
        of_dates="mean",
    )
    var = _method(
        "var", twins("var"), "Compute the variance", keywords="skipna ddof weights", prints="3.5"
    )
    std = _method(
        "std",
        twins("std"),
        "Compute the standard deviation",
        keywords="skipna ddof weights",
        prints="1.870828...",
    )
    min = _method(
        "min",
        extreme("min"),
        "Find the smallest value",
        keywords="skipna",
        prints="1.0",
        of_dates="min",
    )
    max = _method(
        "max",
        extreme("max"),
        "Find the largest value",
        keywords="skipna",
        prints="6.0",
        of_dates="max",
    )
    argmin = _method(
        "argmin",
        twins("argmin"),
        "Find the index of the first minimum",
        keywords="skipna",
        prints="1",
        note=_FLAT_INDEX,
    )
    argmax = _method(
        "argmax",
        twins("argmax"),
        "Find the index of the first maximum",
        keywords="skipna",
        prints="3",
        note=_FLAT_INDEX,
    )
    first = _method(
        "first",
        skipping(extremes.first),
        "Take the first value that is not left out",
        keywords="skipna",
        prints="2.0",
    )
    last = _method(
        "last",
        skipping(extremes.last),
        "Take the last value that is not left out",
        keywords="skipna",
        prints="3.0",
    )
    any = _method("any", plain(totals.any), "Test whether any value is not zero", prints="True")
    all = _method("all", plain(totals.all), "Test whether no value is zero", prints="True")
    count = _method(
        "count", statistics.count, "Count the values that are not NaN", prints="4", of_dates="count"
    )
    median = _method(
        "median", twins("median"), "Find the exact median", keywords="skipna", prints="2.5"
    )
    skew = _method(
        "skew",
        skipping(higher_moments.skew),
        "Compute the skewness, as SciPy defines it,",
        keywords="skipna",
        prints="0.687243...",
    )
    kurtosis = _method(
        "kurtosis",
        skipping(higher_moments.kurtosis),
        "Compute the kurtosis less 3, as SciPy does,",
        keywords="skipna",
        prints="-1.0",
    )
    cumsum = _method(
        "cumsum",
        twins("cumsum"),
        "Compute the running sum",
        keywords="skipna",
        prints="[ 2.  3.  3.  9. 12.]",
        is_scan=True,
    )
    cumprod = _method(
        "cumprod",
        twins("cumprod"),
        "Compute the running product",
        keywords="skipna",
        prints="[ 2.  2.  2. 12. 36.]",
        is_scan=True,
    )

    @_with_keywords("skipna weights")
    def quantile(self, q: Any, dim: Dims = None, **options: Any) -> Any:
        """Find exact quantiles along the given dimensions.

        The keyword `method` takes NumPy's methods. Weights follow NumPy's rules and not xarray's,
        so they need `method="inverted_cdf"`.

        Args:
            q: The quantile to find, from 0 to 1, or a list of them.

        Returns:
            A `DataArray`, or a `Dataset` for a `Dataset`, without the reduced dimensions. Unless
            `q` is one number, it has a new first dimension, "quantile".

        Example:
            >>> import xarray, sycl_reduce.xarray
            >>> rain = xarray.DataArray([2, 1, np.nan, 6, 3], dims="day")
            >>> print(rain.sr.quantile([0.5, 1], "day").values)
            [2.5 6. ]
        """
        options["q"] = np.atleast_1d(np.asarray(q, "f8"))
        result = self._reduce(twins("quantile"), dim, options)
        return result if np.ndim(q) else result.squeeze("quantile")

    @_with_keywords("skipna weights")
    def covariance(self, other: xarray.DataArray, dim: Dims = None, **options: Any) -> Any:
        """Compute the covariance with another array along the given dimensions, like `xarray.cov`.

        As there, the keyword `ddof` is 1 by default.

        Returns:
            A `DataArray`, or a `Dataset` for a `Dataset`, without the reduced dimensions.

        Example:
            >>> import xarray, sycl_reduce.xarray
            >>> rain = xarray.DataArray([2, 1, np.nan, 6, 3], dims="day")
            >>> print(rain.sr.covariance(3 * rain, "day").values.round(6))
            14.0
        """
        return self._reduce(statistics.covariance, dim, {"keep_attrs": False, "y": other} | options)

    @_with_keywords("skipna weights")
    def correlation(self, other: xarray.DataArray, dim: Dims = None, **options: Any) -> Any:
        """Compute Pearson's correlation with another array, like `xarray.corr`.

        Returns:
            A `DataArray`, or a `Dataset` for a `Dataset`, without the reduced dimensions.

        Example:
            >>> import xarray, sycl_reduce.xarray
            >>> rain = xarray.DataArray([2, 1, np.nan, 6, 3], dims="day")
            >>> print(rain.sr.correlation(-rain, "day").values.round(6))
            -1.0
        """
        statistic = skipping(higher_moments.correlation)
        return self._reduce(statistic, dim, {"keep_attrs": False, "y": other} | options)


def _of_dataset(
    dataset: xarray.Dataset, dim: Dims, request: StatisticCall, of_dates: str | None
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
