"""Seeded random calls give under the patch what they give in plain pandas."""

import random

import numpy as np
import pandas as pd
import pytest

import sycl_reduce as sr

from .outcomes import SEEDS, calls_seen, compare, count_taken, taken

CALLS_PER_SEED = 40
ROWS = 50


def random_table(pick, rng):
    values = rng.normal(5, 2, (ROWS, pick([4, 4, 19]))).round(pick([0, 6]))
    values[rng.random(values.shape) < pick([0, 0.1, 0.5])] = np.nan
    for place in pick([[], [], [np.s_[:, 1]], [np.s_[:9, 0], np.s_[20:35, 2]]]):
        values[place] = pick([np.nan, np.nan, 3, np.inf])
    times = pd.Timestamp("2020") + pd.to_timedelta(np.sort(rng.integers(0, 90, ROWS)), "D")
    columns = pick([None, [f"c{n % 18}" for n in range(values.shape[1])]])
    table = pd.DataFrame(values, times, columns, pick(["f8", "f8", "f4", "Float64"]))
    if pick([False, False, True]):
        table.isetitem(3, rng.integers(0, 9, ROWS).astype(pick(["i8", "u1", "bool"])))
    table.attrs["by"] = "us"
    return pick([table, table, table.iloc[:, pick([0, 3])]])


def random_call(pick):
    least, closed = pick([None, None, 0, 1, 3]), pick(["right", "left", "both", "neither"])
    moving = pick(
        [
            f"rolling({pick([3, 4, 11, 70])}, {least}, {pick([False, True])})",
            f"rolling({pick([1, 4, 5])}, {least}, {pick([False, True])}, closed={closed!r})",
            f"rolling('9D', {least}, closed={pick([None, closed])!r})",
            "reset_index().rolling('6D', on='index')",
            f"expanding({least or 0})",
        ]
    )
    method = pick(["linear", "lower", "higher", "midpoint", "nearest"])
    name = pick(["sum", "mean", "min", "max", "median", "count", "var", "std"])
    ranks = {
        "method": pick(["average", "min", "max", "first", "dense"]),
        "ascending": pick([True, False]),
        "pct": pick([True, False]),
    }
    decay = {"min_periods": least or 0, "adjust": pick([True, True, False])}
    by_time = f"halflife='3D', times=x.index{pick(['', '.to_numpy()', '[::-1]'])}"
    rate = pick(["span=9", "alpha=0.02", "com=0", "com=1", by_time, by_time, f"com=2, {by_time}"])
    keys = pick(["x.index.day % 3", "x.index.day.where(x.index.day > 9)", "level=0"])
    return pick(
        [
            f"x.{moving}.{name}()",
            f"x.{moving}.{name}()",
            f"x.{moving}.{pick(['var', 'std'])}(ddof={pick([0, 2])})",
            f"x.{moving}.quantile({pick([0, 0.3, 0.75, 1])}, {method!r})",
            f"x.{moving}.rank(**{ranks})",
            f"x.groupby({keys}, dropna={pick([False, True])}).rank(**{ranks})",
            f"x.ewm({rate}, **{decay}).mean()",
            f"x.rank(x.ndim - {pick([1, 'x.ndim'])}, **{ranks})",
            f"x.quantile({pick([0.3, [0.1, 1]])}, interpolation={method!r})",
            f"x.median(axis=x.ndim - {pick([1, 'x.ndim'])})",
            f"pd.DataFrame(x).corr({pick(['pearson', 'spearman'])!r}, {pick([None, 0, 1, 20])})",
            f"x.{pick(['corr', 'cov'])}(x.shift() ** 2, min_periods={pick([None, 20])})",
            f"pd.DataFrame(x).cov({pick([None, 0, 20])})",
        ]
    )


@pytest.mark.long
@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_calls(seed):
    pick, rng = random.Random(seed).choice, np.random.default_rng(seed)
    calls = (
        (random_call(pick), {"pd": pd, "x": random_table(pick, rng)}) for _ in range(CALLS_PER_SEED)
    )
    assert count_taken("pandas", calls) >= CALLS_PER_SEED // 5


@pytest.mark.parametrize("gaps", [[], [3, 11, 12, 25]])
def test_a_flat_price_is_never_above_its_own_mean(gaps):
    values = np.random.default_rng(0).uniform(1, 99, 40).round(2) * np.ones((30, 1))
    prices = pd.DataFrame(values, pd.date_range("2020", periods=30))
    quoted = prices.copy()
    quoted.iloc[gaps] = np.nan
    windows = [quoted.rolling(7, 1), quoted.rolling(7, 1, center=True), quoted.rolling("7D")]
    windows += [quoted.rolling(7, 1, closed="left"), quoted.rolling("7D", closed="left")]
    windows += [quoted.expanding(), quoted.ewm(span=5), quoted.ewm(span=5, adjust=False)]
    with sr.patch("pandas", min_size=0), calls_seen() as events:
        means = [each.mean() for each in windows]
    assert len(taken(events)) == len(windows)
    assert all(mean[1:].equals(prices[1:]) for mean in means)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.rolling(1500).median(),
        lambda x: x.rolling("1h", closed="left").quantile(0.9),
        lambda x: x.expanding().median(),
        lambda x: x.rolling(1500, 10).rank(pct=True),
        lambda x: x.ewm(halflife="1min", times=x.index).mean(),
        lambda x: x.assign(key=x.index.second).groupby("key").rank(ascending=False, pct=True),
        lambda x: x.assign(key=x.index.second).groupby("key", as_index=False)["a"].rank("first"),
        lambda x: (x.fillna(0) * 1e18).astype("i8").groupby(x.index.second).rank("dense"),
        lambda x: (x.fillna(0).mul(1e3).astype("i8") + 2**62).groupby(x["a"].round(2)).rank(),
    ],
)
def test_the_windows_and_ranks_of_a_long_series_are_taken(call):
    values = np.random.default_rng(0).random((5000, 2)).round(3)
    values[values < 0.1] = np.nan
    table = pd.DataFrame(values, pd.date_range("2020", periods=5000, freq="s"), ["a", "b"])
    assert compare(lambda: call(table), "pandas")


def test_pandas_keeps_its_own_rules_for_the_min_periods_of_a_matrix():
    apart = pd.DataFrame({"a": [1, 2, np.nan, np.nan], "b": [np.nan, np.nan, 6, 7]})
    assert not compare(lambda: apart.cov(min_periods=0), "pandas")
    assert not compare(lambda: apart.fillna(0).corr("spearman", None), "pandas")


def test_an_empty_table_is_left():
    assert not compare(lambda: pd.DataFrame().rolling("1s").sum(), "pandas")


def test_a_mean_of_zero_is_no_neighbour_of_any_nan():
    values = np.zeros(ROWS)
    values.view("i8")[9] = -1  # FITS writes its NaNs so.
    with sr.patch("pandas", min_size=0), calls_seen() as events:
        assert not pd.Series(values).rolling(3, 1).mean().any(skipna=False)
    assert taken(events)
