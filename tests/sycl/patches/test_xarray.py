"""A patched xarray gives what xarray gave, with and without flox, numbagg and Bottleneck."""

import cloudpickle
import dpnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from xarray.groupers import UniqueGrouper

import sycl_reduce as sr
from sycl_reduce._integrations.patches import mechanism
from sycl_reduce._integrations.patches.libraries.xarray import groups

from .outcomes import COMPILED, calls_seen, outcome, taken

pytestmark = pytest.mark.sampled

ALONE = {"use_flox": False, "use_numbagg": False, "use_bottleneck": False}
HELPED = {"use_flox": True, "use_numbagg": True}
HELPER_SETS = [ALONE | HELPED, ALONE | {"use_bottleneck": True}, dict.fromkeys(ALONE, True)]


def cube(dtype="f4"):
    rng = np.random.default_rng(0)
    values = rng.uniform(0.9, 1.1, (80, 6, 8)).astype(dtype)
    values[rng.random(values.shape) < 0.1] = np.nan
    coords = {
        "time": pd.date_range("2001-01-01", periods=80, freq="5D"),
        "lat": ("lat", np.linspace(-50, 50, 6), {"units": "degrees"}),
        "lon": np.arange(8.0),
        "zone": (("lat", "lon"), rng.integers(0, 3, (6, 8))),
    }
    return xr.DataArray(values, coords, ["time", "lat", "lon"], "heat", {"units": "K"})


def area(x):
    return np.cos(np.deg2rad(x.lat))


NAMES = "sum", "mean", "var", "std", "min", "max", "median", "count"
CALLS = {
    **{name: lambda x, name=name: getattr(x, name)("time") for name in NAMES},
    **{f"{n} by month": lambda x, n=n: getattr(x.groupby("time.month"), n)() for n in NAMES},
    **{
        f"rolling {n}": lambda x, n=n: getattr(x.rolling(time=7, min_periods=2), n)() for n in NAMES
    },
    **{
        f"weighted {n}": lambda x, n=n: getattr(x.weighted(area(x)), n)(["lat", "lon"])
        for n in ("sum", "mean", "var", "std")
    },
    "prod": lambda x: x.prod("time"),
    "mean of all": lambda x: x.mean(),
    "max with NaNs": lambda x: x.max(["lat", "lon"], skipna=False, keep_attrs=False),
    "sum with min_count": lambda x: x.sum("lat", min_count=6),
    "std with ddof": lambda x: x.std("lon", ddof=1),
    "quantile": lambda x: x.quantile([0.1, 0.9], "lon"),
    "one quantile": lambda x: x.quantile(0.5, ["lat", "lon"], skipna=False),
    "cumsum": lambda x: x.cumsum("time"),
    "cumprod": lambda x: x.cumprod("lat", skipna=False),
    "cumulative": lambda x: x.cumulative("time").max(),
    "idxmax": lambda x: x.idxmax("time"),
    "argmin": lambda x: x.argmin("time"),
    "seasons": lambda x: x.groupby("time.season").mean(...),
    "zones": lambda x: x.groupby("zone").mean(),
    "bins": lambda x: x.groupby_bins("lat", [-60, -40, -35, 0, 40]).mean(),
    "resample": lambda x: x.resample(time="MS").max(),
    "resample with gaps": lambda x: x.resample(time="4D").sum(),
    "coarsen": lambda x: x.coarsen(time=7, lon=2, boundary="pad").mean(),
    "centred": lambda x: x.rolling(lat=3, lon=4, center=True).mean(),
}
PAIRS = {
    "corr": lambda x: xr.corr(x, x.shift(time=1), "time"),
    "cov": lambda x: xr.cov(x, x.isel(lat=0, lon=0, drop=True), "time"),
    "weighted cov": lambda x: xr.cov(x, x**2, ["lat", "lon"], weights=area(x)),
}
NEED_HELPERS = {
    "rank": lambda x: x.rank("lon", pct=True),
    "ffill": lambda x: x.ffill("time"),
    "bfill with a limit": lambda x: x.bfill("time", limit=1),
    "rolling_exp": lambda x: x.rolling_exp(lon=3).mean(),
    "quantile by month": lambda x: x.groupby("time.month").quantile(0.9),
    "two keys": lambda x: x.groupby(["time.month", "time.year"]).mean(),
}
HOLDERS = {
    "float32": cube,
    "float64, transposed": lambda: cube("f8").transpose("lon", "time", "lat"),
    "Dataset": lambda: xr.Dataset({"a": cube(), "b": cube("f8") * 2}, attrs={"by": "us"}),
}


def variables_of(labelled):
    return labelled.data_vars.values() if isinstance(labelled, xr.Dataset) else [labelled]


def _seen_by_a_program(call, x):
    """The result's layout before it is computed, and then the result."""
    result = call(x)
    layouts = [(type(each.data), each.dtype, each.chunks) for each in variables_of(result)]
    return layouts, result.compute(scheduler="synchronous")


def compare(call, x, libraries=("xarray", "numpy"), **tolerances):
    """It returns the calls that we took. If the original raises, none counts."""
    expected, expected_warnings = outcome(lambda: _seen_by_a_program(call, x))
    with sr.patch(*libraries, min_size=0), calls_seen() as events:
        found, found_warnings = outcome(lambda: _seen_by_a_program(call, x))
    assert type(found) is type(expected), (found, expected)
    assert found_warnings.keys() == expected_warnings.keys()
    if isinstance(expected, Exception):
        assert str(found) == str(expected)
        return []
    (layouts, found), (expected_layouts, expected) = found, expected
    assert layouts == expected_layouts
    assert found.attrs == expected.attrs
    for ours, theirs in zip(variables_of(found), variables_of(expected), strict=True):
        assert (ours.dtype, ours.dims, ours.encoding) == (
            theirs.dtype,
            theirs.dims,
            theirs.encoding,
        )
        xr.testing.assert_identical(ours.copy(data=theirs.data), theirs)
        if theirs.dtype == object and {*map(type, theirs.values.flat)} <= {float, np.float64}:
            ours, theirs = ours.astype(float), theirs.astype(float)  # Shifted bools give these.
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, **{"rtol": 2e-4, "atol": 1e-6} | tolerances)
        else:
            np.testing.assert_array_equal(ours, theirs)
    return taken(events)


@pytest.mark.parametrize(
    "helpers", [ALONE, pytest.param(HELPED, marks=pytest.mark.helpers)], ids=["alone", "helped"]
)
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("name", CALLS | PAIRS)
def test_a_call_gives_xarrays_result(name, holder, helpers):
    x = HOLDERS[holder]()
    x = x["a"] if name in PAIRS and holder == "Dataset" else x
    with xr.set_options(**helpers):
        assert compare((CALLS | PAIRS)[name], x, ["xarray"])


@pytest.mark.helpers
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("name", NEED_HELPERS)
def test_a_call_that_needs_a_helper_gives_xarrays_result(name, holder):
    found = compare(NEED_HELPERS[name], HOLDERS[holder](), ["xarray"])
    assert bool(found) == (name != "rolling_exp")  # numbagg keeps that on the host.


@pytest.mark.parametrize(
    ("name", "seam"),
    [
        ("mean", "dask.mean_chunk"),
        ("std", "dask.moment_chunk"),
        *[("sum", "numpy.sum"), ("rolling mean", "numpy.sum")] * ("sum" not in COMPILED),
        ("quantile", "dask._custom_nanquantile"),
        ("rolling std", "dask.moment_chunk"),
        pytest.param("mean by month", "numbagg.groupndreduce.__call__", marks=pytest.mark.helpers),
        pytest.param("std by month", "flox.var_chunk", marks=pytest.mark.helpers),
    ],
)
def test_the_chunks_of_a_dask_array_are_taken(name, seam):
    with xr.set_options(**HELPED if "month" in name else ALONE):
        assert seam in compare(CALLS[name], cube().chunk(time=30))


def test_a_private_name_that_has_changed_is_our_fault_and_not_the_programs(monkeypatch):
    def missing(_):
        raise AttributeError("no attribute 'group_indices'")

    monkeypatch.setattr(groups, "occupied_labels", missing)
    monkeypatch.setattr(mechanism, "is_strict", False)
    with xr.set_options(**ALONE), calls_seen() as events:
        compare(CALLS["mean by month"], cube())
    assert [e.function for e in events if e.outcome == "failed"] == [
        "xarray.DataArrayGroupByBase.reduce"
    ]


def test_a_dask_graph_is_the_one_that_xarray_builds():
    x = cube().chunk(time=30)
    plain = x.std("time").data
    with sr.patch(min_size=0):
        patched = x.std("time").data
    assert patched.name == plain.name
    assert b"sycl_reduce" not in cloudpickle.dumps(patched)


def _with_series(x):
    return xr.Dataset({"a": x, "b": x.isel(lat=0, lon=0, drop=True)})


def _with(x, value, **place):
    x = x.copy()
    x[place] = value
    return x


@pytest.mark.parametrize(
    "helpers",
    [ALONE, *(pytest.param(h, marks=pytest.mark.helpers) for h in HELPER_SETS)],
    ids=lambda helpers: "+".join(name[4:] for name in helpers if helpers[name]),
)
@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.chunk(5).copy(data=np.full(x.shape, x.chunk(5).equals(x))),
        lambda x: x.chunk(time=5) + x.chunk(time=7, lat=2),
        lambda x: _with(x, np.inf, lat=0).weighted(x.lat > -50).mean("lat"),
        lambda x: x.groupby((x.lon // 2).rename("pair")).var(ddof=2),
        lambda x: x.groupby((x.lon // 2).rename("pair")).var(ddof=2, skipna=False),
        lambda x: _with(x, np.inf, lon=7).quantile([0.5, 6 / 7, 1], "lon"),
        lambda x: _with(x, np.inf, time=9).rolling(time=3).mean(),
        lambda x: x.rename(None).chunk(time=30).rolling(time=3).mean(),
        lambda x: _with_series(x).chunk(time=30).rolling(time=3).mean(),
        lambda x: x.rolling(time=4, min_periods=1).median(),
        lambda x: x.groupby("time.month").mean(...),
        lambda x: x.astype(">f4").median("time"),
        lambda x: _with(x, np.nan, lat=2).chunk(time=30).std("time"),
        lambda x: xr.corr(_with(x, np.nan, lat=2), x**2, "time"),
        lambda x: xr.cov(_with(x, 3e38, lat=2), x**2, "time"),
    ],
)
def test_an_awkward_call_behaves_as_before(call, helpers):
    with xr.set_options(**helpers):
        assert isinstance(outcome(lambda: call(cube()))[0], xr.DataArray | xr.Dataset)
        compare(call, cube())


@pytest.mark.helpers
def test_a_label_that_no_key_has_gets_nan():
    def call(x):
        return x.groupby(zone=UniqueGrouper(labels=[0, 1, 7])).sum()

    assert compare(call, cube())
    with sr.patch(min_size=0):
        assert call(cube()).sel(zone=7).isnull().all()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.time.max(),
        lambda x: x.astype("c8").mean("time"),
        lambda x: x.reduce(np.ptp, "time"),
        lambda x: x.isel(time=slice(0)).sum("time"),
        lambda x: x.mean("nowhere"),
    ],
)
def test_what_we_cannot_do_exactly_goes_to_xarray(call):
    with xr.set_options(**ALONE):
        assert not compare(call, cube(), ["xarray"])


@pytest.mark.parametrize(
    "name",
    [
        *("std", "cumsum", "quantile", "mean by month", "rolling mean", "rolling count", "corr"),
        *(pytest.param(name, marks=pytest.mark.helpers) for name in ("ffill", "rolling_exp")),
    ],
)
def test_device_data_stays_on_its_device(name):
    x, call = cube(), (CALLS | PAIRS | NEED_HELPERS)[name]
    with sr.patch_xarray(min_size=0), calls_seen() as events:
        found = call(x.copy(data=dpnp.asarray(x.values)))
    assert taken(events)
    np.testing.assert_allclose(found.data.asnumpy(), call(x), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_a_scalar_variable_is_reduced_in_each_group(name):
    with xr.set_options(**ALONE):
        assert compare(CALLS[f"{name} by month"], cube().to_dataset().assign(crs=7), ["xarray"])


@pytest.mark.parametrize("name", ["mean", "var"])
def test_a_narrow_sum_of_weights_wraps_as_in_xarray(name):
    land = xr.DataArray(np.full((80, 6), 2, "u1"), dims=["time", "lat"])
    assert compare(lambda x: getattr(x.weighted(land), name)("time"), cube(), ["xarray"])
    compare(lambda x: getattr(x.weighted(land), name)(["time", "lat"]), cube(), ["xarray"])
