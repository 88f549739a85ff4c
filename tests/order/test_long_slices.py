"""Quantiles of slices that are too long to hold, in any order and with any ties."""

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import dtypes, get, put

pytestmark = [pytest.mark.long, pytest.mark.sampled]
RNG = np.random.default_rng(0)
NOISE = RNG.standard_normal(150_001) * 1000
KINDS = {
    "noise": NOISE,
    "rising": np.sort(NOISE),
    "falling": -np.sort(NOISE),
    "tied": NOISE // 900,
    "tied and rising": np.sort(NOISE // 900),
    "zeros of both signs": NOISE * (NOISE > 1500),
    "constant": NOISE * 0 + 7,
    "outliers": np.where(abs(NOISE) > 3500, np.sign(NOISE) * 2e9, 5000 + NOISE / 100),
    "two halves": np.where(np.arange(NOISE.size) % 2, 5000 + abs(NOISE), -abs(NOISE))[1:],
    "two tied halves": np.repeat([3.0, 9], 75_000),
}
SHARES = np.array([0.5, 0, 0.9, 0.001, 0.3, 0.3001, 1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", dtypes("f4 f8 i4 i8"))
def test_any_order_and_any_ties(kind, dtype):
    x = KINDS[kind].astype(dtype)
    expected = np.quantile(x, SHARES, method="higher")
    np.testing.assert_array_equal(get(sr.quantile(put(x), SHARES, method="higher")), expected)
    np.testing.assert_allclose(
        get(sr.quantile(put(x), SHARES)), np.quantile(x.astype("f8"), SHARES), 1e-6
    )


def test_infinities_nans_and_a_mask_over_two_axes():
    x, mask = (
        NOISE[:150_000].astype("f4").reshape(3, 5, 10_000)[:, :, :9001],
        RNG.random(9001) < 0.9,
    )
    x[0, :, :3000], x[0, :, -900:], x[1, 2, ::5], x[2] = np.inf, -np.inf, np.nan, np.nan
    found = get(sr.nanquantile(put(x), SHARES, (1, 2), method="lower", where=put(mask)))
    expected = np.nanquantile(x[:2, :, mask], SHARES, (1, 2), method="lower")
    np.testing.assert_array_equal(found[:, :2], expected)
    assert np.isnan(found[:, 2]).all()
    assert np.isnan(get(sr.median(put(x), (1, 2)))).tolist() == [False, True, True]


def test_the_whole_range_of_unsigned_integers():
    x = RNG.integers(0, 2**64, 70_001, "u8")
    found = get(sr.quantile(put(x), SHARES, method="lower"))
    np.testing.assert_array_equal(found, np.quantile(x, SHARES, method="lower"))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
@pytest.mark.parametrize("points", [101, 3])
def test_percentiles_of_narrow_integers_need_little_memory(dtype, points):
    bounds, q = np.iinfo(dtype), np.linspace(0, 100, points)
    x = RNG.integers(bounds.min, bounds.max + 1, 600_001).astype(dtype)
    expected = np.percentile(x.astype("f8"), q)
    np.testing.assert_allclose(get(sr.percentile(put(x), q)), expected, 1e-6, 1e-2)
    assert sr.plan(sr.percentile, put(x), q).scratch_bytes <= x.nbytes
