"""Each row of the tables in docs/equivalents.md gives the same values on both sides."""

import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sycl_reduce as sr

pytestmark = pytest.mark.long

PAGE = Path(__file__).parents[2] / "docs" / "equivalents.md"
ROWS = [
    pytest.param(
        library, theirs, ours, id=theirs, marks=[pytest.mark.helpers] * (library == "Bottleneck")
    )
    for library, _, section in (part.partition("\n") for part in PAGE.read_text().split("\n## "))
    for theirs, ours in re.findall(r"^\| `(.+?)` \| `(.+?)` \|", section, re.MULTILINE)
]
TIMES = pd.date_range("2025-01-20", periods=24)


def values(*shape, seed=0, gaps=False):
    x = np.random.default_rng(seed).normal(size=shape)
    if gaps:
        x.flat[3::11] = np.nan
    return x


def for_numpy():
    x = values(24)
    return {"x": x, "y": values(24, seed=1), "mask": x > 0}


def for_pandas():
    keys = np.array(["b", "a", "c"] * 8)
    return {
        "s": pd.Series(values(24, gaps=True), TIMES),
        "t": pd.Series(values(24, seed=1), TIMES),
        "df": pd.DataFrame(values(24, 3, gaps=True)),
        "keys": keys,
        "g": sr.Grouping(keys),
    }


def for_xarray():
    xr = import_module("xarray")
    import_module("sycl_reduce.xarray")
    da = xr.DataArray(values(24, 3, gaps=True), {"time": TIMES}, ("time", "place"))
    db = da.copy(data=values(24, 3, seed=1))
    return {
        "xr": xr,
        "TimeResampler": xr.groupers.TimeResampler,
        "da": da,
        "db": db,
        "mask": db > 0,
        "w": abs(db),
    }


def for_ndimage():
    return {
        **vars(import_module("scipy.ndimage")),
        "image": values(6, 7),
        "labels": np.arange(42).reshape(6, 7) % 4,
        "like_scipy": {"axis": (0, 1), "center": True, "boundary": "reflect"},
    }


def for_bottleneck():
    return {"bn": import_module("bottleneck"), "x": values(3, 24, gaps=True)}


NAMES = {
    "NumPy": for_numpy,
    "pandas": for_pandas,
    "xarray": for_xarray,
    "scipy.ndimage": for_ndimage,
    "Bottleneck": for_bottleneck,
}


@pytest.mark.fp64
@pytest.mark.sampled
@pytest.mark.parametrize(("library", "theirs", "ours"), ROWS)
def test_row(library, theirs, ours):
    names = {"np": np, "sr": sr, **NAMES[library]()}
    expected = eval(theirs, names)
    if isinstance(expected, pd.Series) and expected.index.nlevels == 2:
        # pandas sorts the windows of groups by key, as the row's note says.
        expected = expected.sort_index(level=1)
    np.testing.assert_allclose(eval(ours, names), expected, rtol=1e-9, atol=1e-12)
