"""The accessor, against xarray's own results."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sycl_reduce.xarray  # noqa: F401

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
RNG = np.random.default_rng(0)
VALUES = np.where(RNG.random((5, 90, 4)) < 0.1, np.nan, RNG.random((5, 90, 4)) + 1).astype("f4")
COORDS = {
    "lat": np.linspace(-60, 60, 5),
    "time": pd.date_range("2001-11-01", periods=90),
    "zone": (("lat", "lon"), RNG.choice(["sea", "land"], (5, 4))),
    "height": 2.0,
}
CUBE = xr.DataArray(VALUES, COORDS, ("lat", "time", "lon"), "rain", {"units": "mm"})
AREA, INDEX = np.cos(np.deg2rad(CUBE.lat)), xr.DataArray(RNG.random(90), {"time": CUBE.time})[7:]
PLANE = ["lat", "lon"]
PAIRS = {
    **{
        name: (lambda x, n=name: getattr(x.sr, n)("time"), lambda x, n=name: getattr(x, n)("time"))
        for name in ("sum", "mean", "std", "min", "argmax", "any", "count", "median", "cumsum")
    },
    "all dimensions": (lambda x: x.sr.var(ddof=1), lambda x: x.var(ddof=1)),
    "NaN kept": (lambda x: x.sr.max(PLANE, skipna=False), lambda x: x.max(PLANE, skipna=False)),
    "where": (lambda x: x.sr.min("time", where=x > 1.97), lambda x: x.where(x > 1.97).min("time")),
    "no attributes": (lambda x: x.sr.mean(keep_attrs=False), lambda x: x.mean(keep_attrs=False)),
    "weighted std": (
        lambda x: x.sr.std(PLANE, weights=AREA),
        lambda x: x.weighted(AREA).std(PLANE),
    ),
    "weighted sum": (
        lambda x: x.sr.sum("lat", weights=AREA),
        lambda x: x.weighted(AREA).sum("lat"),
    ),
    "quantile": (lambda x: x.sr.quantile(0.9, "time"), lambda x: x.quantile(0.9, "time")),
    "quantiles": (lambda x: x.sr.quantile([0, 0.3], PLANE), lambda x: x.quantile([0, 0.3], PLANE)),
    "by month": (
        lambda x: x.sr.mean("time", by="time.month"),
        lambda x: x.groupby("time.month").mean(),
    ),
    "by a map": (
        lambda x: x.sr.max(by="zone"),
        lambda x: x.groupby("zone").max().transpose("zone", ...),
    ),
    "window": (lambda x: x.sr.max("time", window=3), lambda x: x.rolling(time=3).max()),
    "centred window": (
        lambda x: x.sr.mean("time", window=30, center=True, min_periods=9),
        lambda x: x.rolling(time=30, center=True, min_periods=9).mean(),
    ),
    "count in a window": (
        lambda x: x.sr.count("time", window=3, min_periods=2),
        lambda x: x.rolling(time=3, min_periods=2).count(),
    ),
    "correlation": (lambda x: x.sr.correlation(INDEX, "time"), lambda x: xr.corr(x, INDEX, "time")),
    "covariance": (lambda x: x.sr.covariance(INDEX, "time"), lambda x: xr.cov(x, INDEX, "time")),
}


@pytest.fixture(autouse=True)
def plain_reference():
    """Where they are installed, numbagg is slow to compile, and flox keeps other coordinates."""
    with xr.set_options(use_numbagg=False, use_flox=False):
        yield


@pytest.mark.parametrize("chunks", [None, {"time": 40, "lat": 3}], ids=["memory", "dask"])
@pytest.mark.parametrize("name", PAIRS)
def test_as_in_xarray(name, chunks):
    ours, theirs = PAIRS[name]
    result, expected = ours(CUBE.chunk(chunks) if chunks else CUBE), theirs(CUBE)
    if "quantile" in name:  # xarray drops scalar coordinates there, and only there
        expected = expected.assign_coords(height=2.0)
    assert (result.chunks is None) == (chunks is None)
    xr.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)
    if not name.startswith("co") or name.startswith("count"):
        assert (result.name, result.attrs) == (expected.name, expected.attrs)


def test_a_dataset():
    dataset = xr.Dataset(
        {"rain": CUBE, "area": AREA, "note": ("time", ["x"] * 90)}, attrs={"by": "us"}
    )
    xr.testing.assert_allclose(result := dataset.sr.mean("time"), dataset.mean("time"))
    assert (result.attrs, result.rain.attrs) == ({"by": "us"}, {"units": "mm"})
    grouped = dataset.sr.quantile(0.5, by="time.month")
    expected = CUBE.groupby("time.month").quantile(0.5).assign_coords(height=2.0)
    xr.testing.assert_allclose(grouped.rain, expected)
    assert set(grouped) == {"rain", "area"}


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (ValueError, r"\['depth'\] are not among", lambda: CUBE.sr.mean("depth")),
        (TypeError, "weights must be a DataArray", lambda: CUBE.sr.mean("lat", weights=np.ones(5))),
        (ValueError, "its key's dimensions", lambda: CUBE.sr.mean("lat", by="time.month")),
        (ValueError, "along one dimension", lambda: CUBE.sr.mean(window=3)),
    ],
)
def test_bad_input(error, cause, call):
    with pytest.raises(error, match=cause):
        call()


def _line(values, **options):
    return xr.DataArray(np.array(values), dims="x", **options)


@pytest.mark.parametrize("scale", [1, 1e-3, 50])
def test_a_weighted_covariance_is_xarrays_at_any_scale(scale):
    a, weights = _line([1.0, 2, 4]), _line([0.2, 0.3, 0.5]) * scale
    assert a.sr.covariance(a, weights=weights).item() == pytest.approx(2.34)


def test_a_variable_that_lacks_the_weights_dimension_is_summed_over_it():
    data, weights = xr.Dataset({"a": _line([1.0, 2]), "b": ("y", [3.0, 4])}), _line([2.0, 5])
    xr.testing.assert_identical(data.sr.sum("x", weights=weights), data.weighted(weights).sum("x"))


def test_a_nan_inside_a_mask_shows_if_it_is_not_skipped():
    a = _line([1, np.nan, 3])
    assert np.isnan(a.sr.max(where=_line([True, True, False]), skipna=False))
    assert a.sr.max(where=_line([True, False, False]), skipna=False) == 1


def test_a_total_of_too_few_values_is_nan():
    a = xr.DataArray([[np.nan, 1], [np.nan, 2]], dims=["x", "y"])
    xr.testing.assert_identical(a.sr.sum("x", min_count=1), a.sum("x", min_count=1))


@pytest.mark.parametrize(
    "by", ["size", ["size", "side"], {"x": xr.groupers.BinGrouper([-1, 1, 1.5, 9])}]
)
def test_keys_are_those_of_xarrays_groupby(by):
    sizes = pd.Categorical(["low", "high", "mid", "low"], ["low", "mid", "high"], ordered=True)
    coords = {"x": np.arange(4), "size": ("x", sizes), "side": ("x", [1, 0, 1, 0])}
    a = _line([1.0, 2, 4, 8], coords=coords)
    with xr.set_options(use_flox=False):
        found, expected = a.sr.sum(by=by), a.groupby(by).sum()
    np.testing.assert_array_equal(found, expected)
    assert {n: list(found[n].values) for n in found.dims} == {
        n: list(expected[n].values) for n in expected.dims
    }


def test_a_resampler_is_a_key():
    a = xr.DataArray([1.0, 2, 4], {"time": pd.to_datetime(["2001-01", "2001-03", "2001-03"])})
    found = a.sr.mean(by={"time": xr.groupers.TimeResampler("MS")})
    xr.testing.assert_identical(found, a.resample(time="MS").mean())


def test_dates_and_indexes_survive_and_units_of_a_correlation_do_not():
    data = xr.Dataset(
        {"a": (("x", "y"), np.eye(2), {"units": "K"}), "when": ("x", np.array([3, 9], "M8[ns]"))},
        {"code": ("y", [7, 5])},
    ).set_xindex("code")
    found = data.sr.max("x")
    xr.testing.assert_identical(found, data.max("x"))
    assert "code" in found.xindexes
    assert "code" in data.a.sr.max("x").xindexes
    assert data.a.sr.correlation(data.a, "x").attrs == {}


@pytest.mark.parametrize("name", ["sum", "mean"])
def test_a_nan_weight_is_refused(name):
    with pytest.raises(ValueError, match="cannot contain missing values"):
        getattr(_line([1.0, 2]).sr, name)(weights=_line([1, np.nan]))


def test_a_weighted_sum_of_narrow_integers_does_not_wrap():
    assert _line(np.int16([1500, 800])).sr.sum(weights=_line(np.int16([31, 28]))) == 68900
