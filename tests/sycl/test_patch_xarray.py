"""A patched xarray gives what xarray gave, with and without flox, numbagg and Bottleneck."""

import dpnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sycl_reduce as sr
from sycl_reduce._integrations.patches import for_xarray

from .test_patch_numpy import calls_seen, outcome

pytestmark = pytest.mark.sampled

ALONE = {"use_flox": False, "use_numbagg": False, "use_bottleneck": False}
HELPED = {"use_flox": True, "use_numbagg": True}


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


NAMES = "sum", "prod", "mean", "var", "std", "min", "max", "median", "count"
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
    "Dask": lambda: cube().chunk(time=30),
}


def variables_of(labelled):
    return labelled.data_vars.values() if isinstance(labelled, xr.Dataset) else [labelled]


def compare(call, x):
    """It returns whether we took a part of the call."""
    expected, expected_warnings = outcome(lambda: call(x))
    with sr.patch_xarray(min_size=0), calls_seen() as events:
        found, found_warnings = outcome(lambda: call(x))
    assert type(found) is type(expected), found
    assert found_warnings == expected_warnings
    if isinstance(expected, Exception):
        assert str(found) == str(expected)
        return True
    assert found.attrs == expected.attrs
    for ours, theirs in zip(variables_of(found), variables_of(expected), strict=True):
        assert (type(ours.data), ours.dtype) == (type(theirs.data), theirs.dtype)
        ours, theirs = ours.compute(), theirs.compute()
        xr.testing.assert_identical(ours.copy(data=theirs.data), theirs)
        xr.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=1e-6)
    return any(event.reason is None for event in events)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "helpers", [ALONE, pytest.param(HELPED, marks=pytest.mark.helpers)], ids=["alone", "helped"]
)
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("name", CALLS | PAIRS)
def test_a_call_gives_xarrays_result(name, holder, helpers):
    x = HOLDERS[holder]()
    with xr.set_options(**helpers):
        assert compare(
            (CALLS | PAIRS)[name], x["a"] if name in PAIRS and holder == "Dataset" else x
        )


@pytest.mark.helpers
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("name", NEED_HELPERS)
def test_a_call_that_needs_a_helper_gives_xarrays_result(name, holder):
    assert compare(NEED_HELPERS[name], HOLDERS[holder]())


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.time.max(),
        lambda x: x.astype("c8").mean("time"),
        lambda x: x.reduce(np.ptp, "time"),
        lambda x: x.isel(time=slice(0)).sum("time"),
    ],
)
def test_what_we_cannot_do_exactly_goes_to_xarray(call):
    with xr.set_options(**ALONE):
        assert not compare(call, cube())


def test_device_data_stays_on_its_device():
    x = cube()
    with sr.patch_xarray(min_size=0):
        found = x.copy(data=dpnp.asarray(x.values)).std("time")
    assert isinstance(found.data, dpnp.ndarray)
    np.testing.assert_allclose(found.data.asnumpy(), np.nanstd(x.values, 0), rtol=1e-5)


def test_an_unknown_xarray_is_left_alone(monkeypatch):
    monkeypatch.setattr(xr.Variable, "coarsen", lambda self, other_name: None)
    monkeypatch.setattr(for_xarray.XARRAY, "_has_warned", False)
    original = xr.Variable.reduce
    with pytest.warns(RuntimeWarning, match="Variable.coarsen has the"), sr.patch_xarray():
        assert xr.Variable.reduce is original
