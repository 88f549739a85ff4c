"""Other libraries' times, nullable integers and quantities keep their meaning."""

import datetime

import astropy.units as u
import cftime
import dask.array as da
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import sycl_reduce as sr
import sycl_reduce.xarray

DAYS = pd.to_datetime(["2025-02-27", "2025-02-28", "2025-03-02", "2025-03-09"])
ZONED = DAYS.tz_localize("Europe/Oslo")


@pytest.mark.parametrize(
    "on",
    [
        pa.array(ZONED),
        pa.chunked_array([pa.array(DAYS.date)]),
        pd.Series(ZONED, dtype=pd.ArrowDtype(pa.timestamp("us", "Europe/Oslo"))),
        pd.Series(DAYS.date, dtype=pd.ArrowDtype(pa.date32())),
        pl.Series(list(ZONED)),
        pl.Series(list(DAYS.date)),
        DAYS.to_period("D"),
        pd.Series(DAYS.to_period("h")),
        list(DAYS.to_period("D")),
        [datetime.timedelta(days) for days in (0, 1, 3, 10)],
        [cftime.Datetime360Day(2025, *day) for day in ((2, 29), (2, 30), (3, 2), (3, 9))],
        xr.date_range("0001-02-27", periods=11, calendar="noleap", use_cftime=True)[[0, 1, 3, 10]],
    ],
    ids=lambda on: type(on).__name__,
)
def test_times_of_any_kind(on):
    assert sr.reduce_windows(sr.sum, [1, 2, 4, 8], "3D", on=on).tolist() == [1, 3, 6, 8]


@pytest.mark.parametrize(
    ("on", "error", "cause"),
    [
        (pa.array([ZONED[0], None]), ValueError, "missing or infinite time, at place 1"),
        (pd.PeriodIndex(["2025-01", None], freq="M"), ValueError, "missing or infinite time"),
        ([datetime.date(2025, 1, 1), "01/02/2025"], TypeError, "numbers or dates"),
    ],
)
def test_what_is_no_time_is_refused(on, error, cause):
    with pytest.raises(error, match=cause):
        sr.reduce_windows(sr.sum, [1, 2], "3D", on=on)


BIG = 2**60
IDS = [BIG + 1, None, BIG + 1, BIG + 2]
COLUMNS = [
    pd.Series(IDS, dtype="Int64"),
    pd.array(IDS, dtype="UInt64"),
    pd.Series(IDS, dtype="int64[pyarrow]"),
    pl.Series(IDS),
    pa.array(IDS),
]


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: type(column).__name__)
def test_large_integers_stay_exact_beside_a_null(column):
    ranks = sr.rank(column)
    assert type(ranks) is np.ndarray
    np.testing.assert_array_equal(ranks, [1.5, np.nan, 1.5, 3])
    assert list(map(int, sr.mode(column))) == [BIG + 1, 2]
    assert [int(op(column)) for op in (sr.nanmax, sr.nansum)] == [BIG + 2, 3 * BIG + 4]
    assert sr.nanargmax(column) == 3
    assert sr.top_k(column, 2, skipna=True).values.tolist() == [BIG + 2, BIG + 1]
    assert sr.reduce_groups(sr.nanmin, column, [0, 1, 0, 2]).tolist() == [BIG + 1, None, BIG + 2]
    assert np.isnan([sr.sum(column), sr.max(column), sr.mean(column), sr.median(column)]).all()
    assert (sr.nanmean(column), sr.count(column)) == (BIG, 3)
    assert sr.nanmean([column, column]) == BIG


@pytest.mark.parametrize(
    "call",
    [
        lambda: sr.cumsum(COLUMNS[0]),
        lambda: sr.reduce_groups(sr.max, COLUMNS[0], [0, 1, 0, 0]),
        lambda: sr.lazy(COLUMNS[0]) == BIG + 1,
        lambda: sr.mode(pd.Series([BIG + 1, None, None, BIG + 2], dtype="Int64")),
        lambda: sr.rank(pd.DataFrame({"id": [BIG + 1, BIG], "price": [0.5, 1]}), axis=0),
        lambda: sr.rank(pl.DataFrame({"id": [BIG + 1, BIG], "price": [0.5, 1]}), axis=0),
    ],
)
def test_integers_that_would_be_rounded_are_refused(call):
    with pytest.raises(ValueError, match="these integers would be rounded"):
        call()


def test_integers_that_floats_can_hold_become_floats():
    assert sr.nanmax(pd.Series([3, None, BIG], dtype="Int64")).dtype == np.float64
    assert sr.mean(pd.DataFrame({"id": [BIG + 1, BIG], "price": [0.5, 1]}), 0)[1] == 0.75


PINT = pint.UnitRegistry()
X = np.array([1.0, 2, 4])


@pytest.fixture(params=["astropy", "Pint"])
def of(request):
    return u.Quantity if request.param == "astropy" else PINT.Quantity


def updated(*parts):
    moments = sr.Moments()
    for part in parts:
        moments.update(part)


@pytest.mark.filterwarnings("ignore:The unit of the quantity is stripped")
@pytest.mark.parametrize(
    "call",
    [
        lambda of: sr.lazy(of(X, "km")) + of(X, "m"),
        lambda of: sr.lazy(of(X, "km")) - of(X, "kg"),
        lambda of: sr.lazy(of(X, "km")) > of(5, "m"),
        lambda of: np.maximum(sr.lazy(of(X, "km")) * 2, sr.lazy(of(X, "m"))),
        lambda of: np.where(sr.lazy(X) > 1, sr.lazy(of(X, "km")), sr.lazy(of(X, "m"))),
        lambda of: sr.lazy(of(X, "km")).clip(of(5, "m")),
        lambda of: sr.lazy(of(X, "m")) ** 2 + of(X, "m"),
        lambda of: np.exp(sr.lazy(of(X, "km")) / of(X, "m")),
        lambda of: np.sin(sr.lazy(of(X, "degree"))),
        lambda of: sr.sum([of(1, "km"), of(1, "m")]),
        lambda of: sr.max(of(X, "km"), initial=of(5, "m")),
        lambda of: sr.var(of(X, "km"), mean=of(5, "m")),
        lambda of: sr.histogram(of(X, "km"), of(X, "m")),
        lambda of: sr.histogram(of(X, "km"), 2, (of(0, "m"), of(9, "m"))),
        lambda of: sr.Grouping(of(X, "km"), bins=of(X, "m")),
        lambda of: sr.reduce_windows(sr.sum, X, of(1, "h"), on=of(X, "s")),
        lambda of: updated(of(X, "km"), of(X, "m")),
    ],
)
def test_units_that_would_need_a_conversion_are_refused(call, of):
    with pytest.raises(ValueError, match="converts no units"):
        call(of)


@pytest.mark.filterwarnings("ignore:The unit of the quantity is stripped")
def test_units_that_need_none_give_the_bare_numbers(of):
    length, time = sr.lazy(of(X, "km")), of(X, "s")
    assert sr.sum(length + of(X, "km") - 1) == 11
    assert sr.sum(length / time + of(X, "km / s")) == 10
    assert sr.sum(np.sqrt(length**2) + length, where=length > 1) == 12
    assert sr.mean(of(X, "km"), weights=time) == 3
    assert sr.sum(np.log2(length)) == pytest.approx(3)


def test_results_on_dask_are_spread_lazily():
    grouping = sr.Grouping(["a", None, "b", "a"])
    found = grouping.spread(da.from_array(np.array([[1, 2], [3, 4]]), 1), axis=1)
    assert isinstance(found, da.Array)
    assert found.dtype == np.float64
    np.testing.assert_array_equal(found.compute(), [[1, np.nan, 2, 1], [3, np.nan, 4, 3]])


def test_the_accessor_refuses_a_lazy_array_that_it_would_compute():
    class Other(np.lib.mixins.NDArrayOperatorsMixin):
        shape, ndim, dtype, chunks = (3,), 1, np.dtype(float), ((3,),)
        __array_ufunc__ = __array_function__ = compute = None

    with pytest.raises(TypeError, match=r"cannot keep .* arrays lazy"):
        xr.DataArray(Other(), dims="x").sr.mean()
