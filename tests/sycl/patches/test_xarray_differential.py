"""Seeded random calls give under the patches what they give in plain xarray."""

import importlib
import random

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from xarray.groupers import UniqueGrouper

from .outcomes import SEEDS
from .test_xarray import ALONE, compare

pytestmark = pytest.mark.long

CALLS_PER_SEED = 25
DIMS = "time", "lat", "lon"
STATISTICS = "sum", "mean", "var", "std", "min", "max", "median", "count"


def random_array(pick, rng):
    shape = 36, 4, 5
    dtype = np.dtype(pick(["f4"] * 5 + ["f8"] * 5 + [">f4", "i2", "i8", "u1", "bool", "bool"]))
    values = rng.normal(1, 1, shape)
    if dtype.kind == "f":
        values[rng.random(shape) < pick([0, 0.1, 0.1, 0.6])] = np.nan
        for place in pick([[], [], [np.s_[:, 1, 2]], [np.s_[6:20, 0]], [np.s_[3], np.s_[..., 1]]]):
            values[place] = np.nan
        if special := pick([0] * 9 + [np.inf, -np.inf, float(np.finfo(dtype).max)]):
            values[rng.random(shape) < 0.05] = special
    else:
        values = (
            values > 1
            if dtype.kind == "b"
            else abs(values * 50)
            if dtype.kind == "u"
            else values * 50
        )
    coords = {
        "time": pd.date_range("2001-01-01", periods=shape[0], freq="5D"),
        "lat": np.linspace(-60, 60, shape[1]),
        "zone": (("lat", "lon"), rng.integers(0, 3, shape[1:])),
        "kind": ("time", rng.choice([1, 2, 5, np.nan], shape[0])),
    }
    array = xr.DataArray(values.astype(dtype), coords, DIMS, pick(["a", None]), {"units": "K"})
    return array.transpose(*pick([DIMS, DIMS, DIMS[::-1], ("lat", "time", "lon")]))


def random_holder(pick, rng):
    x = random_array(pick, rng)
    if pick([True, False, False, False]):
        other = x.isel(lat=0, lon=0, drop=True).astype("f8")
        extra = pick([{}, {"c": x.lat * 2}, {"crs": 7}])
        x = xr.Dataset({"a": x, "b": other, **extra}, attrs={"by": "us"})
    chunks = pick([None, None, None, {"time": 12}, {"time": -1, "lon": 2}, {"time": 20, "lat": 2}])
    return x.chunk(chunks) if chunks else x


def random_options(pick, name):
    options = {"skipna": pick([None, None, False])} if name not in ("count", "any", "all") else {}
    if name in ("var", "std"):
        options["ddof"] = pick([0, 0, 1, 2])
    if name in ("sum", "prod"):
        options["min_count"] = pick([None, None, 1, 3])
    return options | pick([{}, {}, {"keep_attrs": False}])


def random_call(pick):
    """As source text, so that a failure shows it."""
    dim = pick(["time", "time", "lon", ["lat", "lon"], None])
    name, q = pick(STATISTICS), pick([0.5, [0.1, 0.9], [0, 0.25, 1]])
    options, skipna = random_options(pick, name), pick([None, None, False])
    other = pick(["prod", "any", "all", "cumsum", "cumprod"])
    groups = pick(
        [
            "groupby('time.month')",
            "groupby('time.season')",
            "groupby('kind')",
            "groupby('zone')",
            "groupby(['time.month', 'kind'])",
            "groupby(kind=UniqueGrouper(labels=[1, 3, 5]))",
            "groupby_bins('lat', [-70, -65, 0, 30])",
            "resample(time='MS')",
            "resample(time='4D')",
        ]
    )
    window = pick([{"time": 5}, {"time": 2}, {"lon": 3}, {"time": 4, "lat": 2}])
    rolling = f"rolling({window}, {pick([None, 1, 2])}, {pick([False, True])})"
    ddof = {key: options[key] for key in options.keys() & {"ddof"}}
    weights = pick(["np.cos(np.deg2rad(x.lat))", "x.zone", "(x.lat > 0)", "x.zone.astype('f4')"])
    first = "(x['a'] if isinstance(x, xr.Dataset) else x)"
    # A series is constant along the other dimensions, where xarray's correlation is rounding noise.
    series = [f"{first}.isel(lat=1, lon=0, drop=True)"] * (dim in ("time", None))
    second = pick([f"{first}.shift(time=1)", *series])
    inner = {dim: f"in_{dim}" for dim in window}
    weighted, paired = pick(["sum", "mean", "var", "std"]), pick(["cov", "corr"])
    return pick(
        [
            f"x.{name}({dim!r}, **{options})",
            f"x.{name}({dim!r}, **{options})",
            f"x.{other}({pick(DIMS)!r}, **{random_options(pick, other)})",
            f"x.{pick(['argmax', 'argmin', 'idxmax'])}({pick(['time', 'lat'])!r})",
            f"x.quantile({q}, {dim!r}, skipna={skipna}, method={pick(['linear', 'lower'])!r})",
            f"x.{groups}.{name}({pick(['None', 'None', '...'])}, **{options})",
            f"x.{groups}.{name}(**{options})",
            f"x.{groups}.{pick([f'quantile({q}, skipna={skipna})', 'first()', 'last()'])}",
            f"x.{rolling}.{name}(**{ddof})",
            f"x.{rolling}.{name}()",
            f"x.{rolling}.construct({inner}).{name}('in_{[*window][-1]}')",
            f"x.coarsen(time={pick([4, 7])}, lon=2, boundary={pick(['pad', 'trim'])!r}).{name}()",
            f"x.weighted({weights}).{weighted}({dim!r}, skipna={skipna})",
            f"xr.{paired}({first}, {second}, {dim!r}, weights={pick(['None', weights])})",
            f"x.{pick(['ffill', 'bfill'])}('time', {pick([None, 1, 4])})",
            f"x.polyfit({pick(['time', 'lat'])!r}, 1, full={pick([False, True])})",
            f"x.rank({pick(DIMS)!r}, pct={pick([False, True])})",
            f"x.rolling_exp(time={pick([2, 9])}).{pick(['mean', 'sum', 'var'])}()",
        ]
    )


def check_seed(seed, helpers):
    pick, rng, count = random.Random(seed).choice, np.random.default_rng(seed), 0
    for _ in range(CALLS_PER_SEED):
        x, text = random_holder(pick, rng), random_call(pick)
        settings = {name: helpers and pick([True, False]) for name in ALONE}
        call = eval(f"lambda x: {text}", {"np": np, "xr": xr, "UniqueGrouper": UniqueGrouper})
        try:
            with xr.set_options(**settings):
                # numbagg and Bottleneck take the root of a variance that has cancelled in float32.
                taken = compare(call, x, atol=3e-3 if "std" in text else 2e-5, rtol=1e-3)
        except BaseException as error:
            error.add_note(f"{text}\nwith {settings}\nof {x}")
            raise
        # NumPy's `any` and `all` are taken in nearly every call, as pandas compares labels.
        count += bool(set(taken) - {"numpy.any", "numpy.all", "numpy.min", "numpy.max"})
    assert count >= CALLS_PER_SEED // 5


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_calls_alone(seed):
    check_seed(seed, helpers=False)


@pytest.mark.helpers
@pytest.mark.parametrize("seed", range(SEEDS, 3 * SEEDS))
def test_random_calls_with_flox_numbagg_and_bottleneck(seed):
    # flox can warn as it is imported, which only the first of two calls would see.
    importlib.import_module("flox.xarray")
    check_seed(seed, helpers=True)
