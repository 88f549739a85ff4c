"""Spans of time, decays, and scans and windows within groups, against pandas."""

import datetime

import numpy as np
import pandas as pd
import pytest

import sycl_reduce as sr

from ..devices import available, dtypes, get, put
from .test_scans import PANEL

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
SHAPES = [(3001,), (501, 19), (700, 2)]


def gappy(shape, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < 0.1, np.nan, 5 + rng.standard_normal(shape)).astype("f4")


def frame(x, index=None):
    return pd.DataFrame(x.reshape(len(x), -1).astype("f8"), index)


def assert_like(found, expected, rtol=2e-5):
    found = get(found)
    np.testing.assert_allclose(found, expected.to_numpy().reshape(found.shape), rtol, 1e-6)


def dates(count):
    steps = np.random.default_rng(1).choice(
        [0, 1, 7, 30, 2000], count, p=[0.1, 0.4, 0.3, 0.19, 0.01]
    )
    return np.datetime64("2001-01-01T00") + steps.cumsum().astype("m8[h]")


@pytest.mark.parametrize("span", ["1h", "30D", "3000D"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_span_of_time(shape, span):
    x, on = gappy(shape), dates(shape[0])
    rolling = frame(x, on.astype("M8[s]")).rolling(span)
    assert_like(sr.reduce_windows(sr.nanmean, put(x), span, on=on), rolling.mean())
    assert_like(
        sr.reduce_windows(sr.nanvar, put(x), span, on=on, ddof=1, policy=PANEL), rolling.var()
    )
    assert_like(
        sr.reduce_windows(sr.nanmax, put(x).transpose(), span, on=on, axis=-1).transpose(),
        rolling.max(),
    )
    if span != "3000D":
        assert_like(sr.reduce_windows(sr.nanmedian, put(x), span, on=on), rolling.median())


def test_times_of_every_kind():
    x, days = put([1, 2, 4, 8], "f4"), np.array([0, 1, 3, 4])
    stamps = pd.Timestamp("2020-03-28", tz="UTC") + pd.to_timedelta(days, "D")
    for window, on in (
        (2, days),
        (1.5, put(days)),
        (0.5, days / 4 - 0.5),
        (2, days.astype("u8") + np.uint64(2**63 - 2)),
        ("36h", days.astype("M8[D]")),
        (np.timedelta64(2, "D"), days.astype("m8[D]").astype("m8[ns]")),
        (datetime.timedelta(2), stamps.tz_convert("Europe/Oslo")),
        ("2D", pd.Series(stamps)),
        ("2D", list(stamps.date)),
    ):
        assert get(sr.reduce_windows(sr.sum, x, window, on=on)).tolist() == [1, 3, 4, 12]
    ends = [np.iinfo("i8").min, 0, 1, np.iinfo("i8").max]
    assert get(sr.reduce_windows(sr.sum, x, 2**63, on=ends)).tolist() == [1, 2, 6, 14]


@pytest.mark.parametrize("alpha", [1, 0.3, 0.002])
@pytest.mark.parametrize("shape", [*SHAPES, (70_001,)])
def test_decays(shape, alpha):
    x, y = gappy(shape), gappy(shape, 1)
    decayed, rtol = frame(x).ewm(alpha=alpha), 2e-5
    assert_like(sr.reduce_decayed(sr.nanmean, put(x), alpha), decayed.mean(), rtol)
    assert_like(sr.reduce_decayed(sr.nansum, put(x), alpha, policy=PANEL), decayed.sum(), rtol)
    assert_like(sr.reduce_decayed(sr.nanvar, put(x), alpha), decayed.var(bias=True), rtol)
    if alpha < 1:
        assert_like(sr.reduce_decayed(sr.nanstd, put(x), alpha, ddof=1), decayed.std(), rtol)
        pair = {"y": put(y), "skipna": True, "min_count": 3}
        decayed = frame(x).ewm(alpha=alpha, min_periods=3)
        covariance = sr.reduce_decayed(sr.covariance, put(x), alpha, ddof=1, **pair)
        np.testing.assert_allclose(
            get(covariance).ravel(), np.ravel(decayed.cov(frame(y))), atol=rtol
        )
        correlation = sr.reduce_decayed(sr.correlation, put(x), alpha, **pair)
        np.testing.assert_allclose(
            get(correlation).ravel(), np.ravel(decayed.corr(frame(y))), atol=rtol
        )


def test_a_decay_keeps_its_results_through_a_long_gap():
    x = put(np.r_[1, 3, np.full(200_000, np.nan), 7], "f4")
    means, spreads = (get(sr.reduce_decayed(op, x, 0.5)) for op in (sr.nanmean, sr.nanvar))
    np.testing.assert_allclose(means[[1, -2, -1]], [7 / 3, 7 / 3, 7], rtol=1e-6)
    np.testing.assert_allclose(spreads[[1, -2, -1]], [8 / 9, 8 / 9, 0], rtol=1e-6)
    unbiased = get(sr.reduce_decayed(sr.nanvar, x, 0.5, ddof=1))
    np.testing.assert_allclose(unbiased[-1], (8 / 9 + (14 / 3) ** 2) / 2, rtol=1e-6)


def test_a_decay_forgets_a_huge_value_but_not_an_infinity():
    huge = np.finfo(available("f8")).max
    x = np.r_[huge, -huge, np.tile([1, 2], 2000)].astype(available("f8"))
    for op in (sr.mean, sr.sum, sr.std):
        plain, spoilt = (get(sr.reduce_decayed(op, put(own), 0.5)) for own in (x[2:], x))
        np.testing.assert_allclose(spoilt[-1], plain[-1], rtol=1e-6)
        assert np.isfinite(spoilt).all()
    x[:2] = np.inf
    assert get(sr.reduce_decayed(sr.mean, put(x), 0.5))[-1] == np.inf
    assert get(sr.reduce_decayed(sr.mean, put(x), 1))[-1] == 2
    assert not get(sr.reduce_decayed(sr.var, put(np.full(999, 0.1, "f4")), 0.1)).any()


@pytest.mark.parametrize("policy", [None, PANEL])
@pytest.mark.parametrize("count", [1, 7, 900])
@pytest.mark.parametrize("shape", SHAPES)
def test_within_groups(shape, count, policy):
    x, labels = gappy(shape), np.random.default_rng(2).integers(-1, count, shape[0])
    keys = np.where(labels < 0, np.nan, labels)
    grouped, given = frame(x).groupby(keys), {"groups": put(labels), "policy": policy}

    def each(function):
        return grouped.transform(function)

    assert_like(sr.nancumsum(put(x), 0, **given), each(lambda g: g.fillna(0).cumsum()))
    backwards = sr.nancumsum(put(x), 0, reverse=True, **given)
    assert_like(backwards, each(lambda g: g.fillna(0)[::-1].cumsum()[::-1]))
    given["groups"] = sr.Grouping(keys)
    assert_like(
        sr.reduce_prefixes(sr.nanvar, put(x), **given), each(lambda g: g.expanding().var(0))
    )
    assert_like(
        sr.reduce_decayed(sr.nanmean, put(x), 0.2, **given), each(lambda g: g.ewm(alpha=0.2).mean())
    )
    options = {"min_count": 2, "center": count == 7}
    means = sr.reduce_windows(sr.nanmean, put(x), 4, **options, **given)
    assert_like(means, each(lambda g: g.rolling(4, 2, center=count == 7).mean()))
    medians = sr.reduce_windows(sr.nanmedian, put(x), 4, groups=labels, **options)
    assert_like(medians, each(lambda g: g.rolling(4, 2, center=count == 7).median()))


def test_a_span_within_groups_whose_times_start_again():
    x, options = put([1, 2, 4, 8, 16], "f4"), {"on": [5, 0, 6, 3, 7], "groups": [0, 1, 0, 1, 0]}
    assert get(sr.reduce_windows(sr.sum, x, 2, **options)).tolist() == [1, 2, 5, 8, 20]


def test_a_row_in_no_group_gives_the_fill():
    x = put([1, 2, 4, 8])
    assert get(sr.cumsum(x, groups=[0, 1, 0, 1])).tolist() == [1, 2, 5, 10]
    assert sr.cumsum(x, groups=[0, 1, 0, 1]).dtype == np.int64
    np.testing.assert_array_equal(get(sr.cumsum(x, groups=[0, -1, 0, 1])), [1, np.nan, 5, 8])
    assert get(sr.cummax(x, groups=[0, -1, 0, 1], fill_value=-7)).tolist() == [1, -7, 4, 8]
    masked = np.ma.masked_equal([1, 0, 4, 8], 0)
    assert sr.cumsum(masked, groups=[0, 0, -1, 0]).tolist() == [1, None, None, 9]
    assert sr.cumsum(x[:0], groups=[]).shape == (0,)


def test_running_extremes_can_skip_nan():
    x = put([np.nan, 2, np.nan, 1, 5], "f4")
    np.testing.assert_array_equal(get(sr.cummax(x, skipna=True)), [np.nan, 2, 2, 2, 5])
    np.testing.assert_array_equal(get(sr.cummin(x, skipna=True)), [np.nan, 2, 2, 1, 1])


DAYS = np.arange(3).astype("M8[D]")


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (ValueError, "never fall", lambda x: sr.reduce_windows(sr.sum, x, 2, on=[0, 2, 1])),
        (ValueError, "missing", lambda x: sr.reduce_windows(sr.sum, x, 2, on=[0, np.nan, 1])),
        (
            ValueError,
            "missing",
            lambda x: sr.reduce_windows(sr.sum, x, "1D", on=np.array([0, "NaT", 1], "M8[D]")),
        ),
        (ValueError, "needs the times in on=", lambda x: sr.reduce_windows(sr.sum, x, "30D")),
        (ValueError, "2 times for x's 3", lambda x: sr.reduce_windows(sr.sum, x, 2, on=[0, 1])),
        (ValueError, "positive span", lambda x: sr.reduce_windows(sr.sum, x, "0D", on=DAYS)),
        (ValueError, "not a fixed span", lambda x: sr.reduce_windows(sr.sum, x, "ME", on=DAYS)),
        (TypeError, "must be a span", lambda x: sr.reduce_windows(sr.sum, x, 2, on=DAYS)),
        (
            ValueError,
            "no center",
            lambda x: sr.reduce_windows(sr.sum, x, "1D", on=DAYS, center=True),
        ),
        (ValueError, "alpha must be", lambda x: sr.reduce_decayed(sr.mean, x, 0)),
        (ValueError, "alpha must be", lambda x: sr.reduce_decayed(sr.mean, x, np.nan)),
        (TypeError, "can decay", lambda x: sr.reduce_decayed(sr.max, x, 0.5)),
        (ValueError, "2 labels for x's 3", lambda x: sr.cumsum(x, groups=[0, 1])),
    ],
)
def test_bad_input(error, cause, call):
    with pytest.raises(error, match=cause):
        call(put([1, 2, 3], "f4"))


HOURS = np.arange(0, 200, dtype="M8[h]")


@pytest.mark.parametrize(
    ("span", "hours"),
    [("D", 24), ("h", 1), ("2 days", 48), ("1 days 02:00:00", 26), ("1h 90min", 3), ("P1DT2H", 26)],
)
def test_a_span_as_text(span, hours):
    assert get(sr.reduce_windows(sr.sum, put(np.ones(200, "i4")), span, on=HOURS))[-1] == hours


@pytest.mark.parametrize("span", ["3MS", "MS", "3", "", "1,5h", "3 3D", "1e3s", "P1M", "3ME", "1y"])
def test_text_that_is_no_fixed_span_is_refused(span):
    with pytest.raises(ValueError, match="not a fixed span of time"):
        sr.reduce_windows(sr.sum, put(np.ones(200, "i4")), span, on=HOURS)


@pytest.mark.parametrize(
    "options",
    [
        {"window": 2, "on": [0, 1, 2]},
        {"window": 2, "min_count": 1},
        {"window": 2, "min_count": 1, "groups": [0, 0, 0]},
    ],
)
def test_integers_stay_integers_where_no_window_can_be_short(options):
    big = 2**60
    found = get(sr.reduce_windows(sr.max, put([big + 1, big, big + 3]), **options))
    assert found.tolist() == [big + 1, big + 1, big + 3]
    assert sr.reduce_windows(sr.argmax, put([1, 0, 3], "f4"), **options).dtype == np.int64


@pytest.mark.parametrize("dtype", dtypes("f4 f8"))
@pytest.mark.parametrize("policy", [None, PANEL])
def test_the_decayed_mean_of_a_constant_is_that_constant(dtype, policy):
    weights = put(np.arange(2000) % 7 + 0.3, dtype)
    for value in (19.99, 0.1, np.finfo(dtype).max):
        x = np.full(2000, value, dtype)
        x[5::7] = np.nan
        for options in ({}, {"weights": weights}):
            found = sr.reduce_decayed(sr.nanmean, put(x), 0.01, policy=policy, **options)
            assert set(get(found).tolist()) == {x[0].item()}


@pytest.mark.parametrize("dtype", dtypes("f4 f8"))
@pytest.mark.parametrize("power", [0.9, -0.9])
def test_a_decay_takes_weights_of_any_size(dtype, power):
    x, weights = gappy((900,)).astype(dtype), np.arange(900, dtype=dtype) % 3 + 1
    scale = dtype.type(2.0 ** int(np.finfo(dtype).maxexp * power))
    plain = get(sr.reduce_decayed(sr.nanmean, put(x), 0.1, weights=put(weights)))
    found = sr.reduce_decayed(sr.nanmean, put(x * scale), 0.1, weights=put(weights * scale))
    np.testing.assert_allclose(get(found) / scale, plain, rtol=1e-6)
    sums = (frame(v).ewm(alpha=0.1).sum() for v in (x * weights, np.where(x == x, weights, np.nan)))
    assert_like(plain, next(sums) / next(sums), 1e-6)


@pytest.mark.parametrize("alpha", [1e-3, 1e-5])
def test_a_slow_decay_has_all_the_digits_of_float32(alpha):
    x = gappy((60_000,)) + np.linspace(0, 50, 60_000, dtype="f4")
    x[20_000:22_000] = np.nan
    decayed = frame(x).ewm(alpha=float(np.float32(alpha)))
    for op, expected in (
        (sr.nanmean, decayed.mean()),
        (sr.nansum, decayed.sum()),
        (sr.nanvar, decayed.var(bias=True)),
    ):
        assert_like(sr.reduce_decayed(op, put(x), float(np.float32(alpha))), expected, 1e-6)


def test_a_large_label_costs_no_memory():
    labels = [0, 1, 2**60, 0, -1, 2**60]
    found = sr.cumsum(put(np.ones(6, "i4")), groups=put(labels), fill_value=0)
    assert get(found).tolist() == [1, 1, 1, 2, 0, 2]


def test_a_window_that_repeats_a_few_values_very_often_is_refused():
    with pytest.raises(ValueError, match="a window over 10 values may take 65536"):
        sr.reduce_windows(sr.sum, put(np.ones(10, "f4")), 2**30 - 1, boundary="wrap")
