"""The cheaper states of groups, windows and narrow integers keep the usual promises."""

import math
from fractions import Fraction

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import get, put

RNG = np.random.default_rng(0)
pytestmark = pytest.mark.sampled


@pytest.mark.parametrize("first", [0, 1e6, -3e38, np.nan])
def test_a_variance_whose_first_value_is_an_outlier(first):
    x, labels = (1e3 + RNG.standard_normal(1 << 22)).astype("f4"), np.arange(1 << 22) % 2
    x[:2] = first
    exact = x.astype("f8")
    grouped = sr.reduce_groups(sr.nanstd, put(x), put(labels))
    np.testing.assert_allclose(get(grouped), np.nanstd(exact.reshape(-1, 2), 0), rtol=3e-7)
    np.testing.assert_allclose(
        get(sr.reduce_prefixes(sr.nanstd, put(x)))[-1], np.nanstd(exact), 3e-7
    )


def test_a_long_flat_window_has_no_variance():
    x = np.r_[RNG.standard_normal(700) * 1e30, np.full(9000, 0.1)].astype("f4")
    assert not get(sr.reduce_windows(sr.var, put(x), 3000))[3700:].any()


@pytest.mark.fp64
@pytest.mark.parametrize("groups", [2, 50_000])
@pytest.mark.parametrize("dominant", [1.0, 1e300])
def test_small_doubles_in_a_group_are_not_lost(groups, dominant):
    x, labels = np.full(40_000, dominant * 2.0**-55), np.arange(40_000) % 2
    x[:2], x[4:6] = dominant, np.nan
    total = math.fsum(x[::2][~np.isnan(x[::2])])
    for op, expected in ((sr.nansum, total), (sr.nanmean, total / 19_999)):
        found = get(sr.reduce_groups(op, put(x), put(labels), groups))[:2]
        np.testing.assert_allclose(found, expected, rtol=3e-16)


@pytest.mark.fp64
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", ">u2"])
def test_narrow_integers_give_a_variance_that_is_all_but_exact(dtype):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    nearly_flat = np.full(3_000_001, high)
    nearly_flat[77] = high - 1
    for x in (nearly_flat, RNG.choice([low, high], 100_003), np.full(999, low)):
        size, total, squares = len(x), int(x.sum()), int((x * x).sum())
        variance = Fraction(size * squares - total**2, size * (size - 1))
        assert sr.mean(x.astype(dtype)) == pytest.approx(Fraction(total, size), rel=3e-16, abs=0)
        assert sr.var(x.astype(dtype), ddof=1) == pytest.approx(variance, rel=5e-16, abs=0)


@pytest.mark.fp64
def test_a_narrow_variance_of_too_few_values():
    x, nothing = put([[5, 9]], "u1"), put([[False, True]])
    assert np.isnan(get(sr.var(x, 0, ddof=1))).all()
    np.testing.assert_array_equal(get(sr.std(x, 0, where=nothing)), [np.nan, 0])
    np.testing.assert_array_equal(get(sr.mean(x, 0, where=nothing)), [np.nan, 9])


def _exact_variance(values):
    exact = [Fraction(value) for value in values]
    mean = sum(exact) / len(exact)
    return float(sum((value - mean) ** 2 for value in exact) / len(exact))


@pytest.mark.fp64
@pytest.mark.parametrize("first", [0, 1e9, -1e100])
@pytest.mark.parametrize("scale", [1, 1e-140, 1e40])
def test_a_variance_of_doubles_after_an_outlier(first, scale):
    x = np.r_[first, 1e6 + RNG.standard_normal(6000)] * scale
    grouped = sr.reduce_groups(sr.var, put(x), put(np.zeros(len(x), int)))
    np.testing.assert_allclose(get(grouped), _exact_variance(x), rtol=1e-11)
    moving = get(sr.reduce_windows(sr.var, put(x), 5000))
    for end in (5000, 5001, 6001):
        np.testing.assert_allclose(moving[end - 1], _exact_variance(x[end - 5000 : end]), 1e-11)


@pytest.mark.fp64
@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_a_deviation_of_doubles_whose_squares_are_out_of_range(scale):
    plain = RNG.standard_normal(4000)
    grouped = sr.reduce_groups(sr.std, put(plain * scale), put(np.arange(4000) % 2))
    np.testing.assert_allclose(get(grouped) / scale, plain.reshape(-1, 2).std(0), rtol=1e-11)
    moving = sr.reduce_windows(sr.std, put(plain * scale), 100)
    np.testing.assert_allclose(get(moving)[-1] / scale, plain[-100:].std(), rtol=1e-11)
