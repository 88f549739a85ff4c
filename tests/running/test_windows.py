from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import sycl_reduce as sr

from ..devices import arrays, available, get, put
from .test_scans import PANEL

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
RNG = np.random.default_rng(0)


def windows(x, window, axis, center=False):
    ahead, widths = (window - 1) // 2 * center, [(0, 0)] * x.ndim
    widths[axis] = window - 1 - ahead, ahead
    return sliding_window_view(np.pad(x.astype("f8"), widths, constant_values=np.nan), window, axis)


def moving(reference, x, window, axis, min_count, center=False):
    own = windows(x, window, axis, center)
    return np.where((own == own).sum(-1) >= min_count, reference(own, axis=-1), np.nan)


@pytest.mark.parametrize("window", [1, 3, 30, 100, 777])
@pytest.mark.parametrize(
    ("shape", "axis"), [((9001,), 0), ((19, 203), 1), ((141, 37), 0), ((2500, 3), 0)]
)
def test_layouts(shape, axis, window):
    x = np.where(RNG.random(shape) < 0.05, np.nan, 100 + RNG.standard_normal(shape)).astype("f4")
    for center, policy in ((False, None), (True, None), (window % 2 == 0, PANEL)):
        options = {"axis": axis, "min_count": (window + 9) // 10, "center": center}
        result = sr.reduce_windows(sr.nanvar, put(x), window, policy=policy, **options)
        np.testing.assert_allclose(get(result), moving(np.nanvar, x, window, **options), rtol=2e-6)


@pytest.mark.parametrize("window", [1, 4, 255, 1024])
@pytest.mark.parametrize(("shape", "axis"), [((1300,), 0), ((5, 203), 1), ((141, 17), 0)])
def test_median(shape, axis, window):
    x = np.where(RNG.random(shape) < 0.05, np.nan, RNG.standard_normal(shape)).astype("f4")
    options = {"axis": axis, "min_count": (window + 9) // 10, "center": window == 4}
    result = sr.reduce_windows(sr.nanmedian, put(x), window, **options)
    np.testing.assert_allclose(get(result), moving(np.nanmedian, x, window, **options), atol=1e-7)


def test_quantiles_of_integers_and_their_fill():
    result = sr.reduce_windows(
        sr.quantile, put([4, 1, 9, 3]), 2, q=[0, 1], method="lower", fill_value=-1
    )
    assert get(result).tolist() == [[-1, 1, 1, 3], [-1, 4, 9, 9]]
    medians = sr.reduce_windows(sr.median, put([1, np.nan, 2, 4], "f4"), 2, fill_value=0)
    np.testing.assert_array_equal(get(medians), [0, np.nan, np.nan, 3])


@settings(max_examples=40)
@given(
    st.sampled_from([sr.mean, sr.var, sr.max]),
    st.sampled_from([2, 7, 64, 130]),
    st.sampled_from([3e38, -np.inf, np.nan, 4e15]),
    st.integers(0, 2999),
)
def test_a_value_has_no_effect_outside_its_windows(op, window, odd, place):
    x = np.random.default_rng(place).standard_normal(3000, "f4")
    before = get(sr.reduce_windows(op, put(x), window))
    x[place] = odd
    after = get(sr.reduce_windows(op, put(x), window))
    after[place : place + window] = before[place : place + window]
    assert after.tobytes() == before.tobytes()


@settings(max_examples=20)
@given(st.integers(2, 200), st.integers(0, 99))
def test_a_flat_window_has_no_variance(window, seed):
    rng = np.random.default_rng(seed)
    x = np.repeat(rng.standard_normal(12) * 10 ** rng.uniform(-15, 15, 12), 250).astype("f4")
    is_flat = np.ptp(windows(x, window, 0), axis=-1) == 0
    assert not get(sr.reduce_windows(sr.var, put(x), window))[is_flat].any()


def test_reported_cases():
    spreads = sr.reduce_windows(
        sr.var, put([4e15, 1, 2, 4, 8, 8, 8], "f4"), 3, ddof=1
    )  # pandas#54518
    np.testing.assert_allclose(get(spreads)[3:], [7 / 3, 28 / 3, 16 / 3, 0], rtol=2e-7)
    highs = sr.reduce_windows(sr.max, put([1, np.inf, 3, 5], "f4"), 2)  # pandas#57549
    np.testing.assert_array_equal(get(highs), [np.nan, np.inf, np.inf, 5])


def test_integer_results_become_floats_unless_there_is_a_fill_value():
    x = np.array([-(2**62) - 1, 0, 2**53 + 1, -7, 2**63 - 1])
    np.testing.assert_array_equal(get(sr.reduce_windows(sr.min, put(x), 1)), x, strict=True)
    lows = get(sr.reduce_windows(sr.min, put(np.repeat(x, 2)), 2))[1::2]
    np.testing.assert_array_equal(lows, x.astype(available("f8")), strict=True)
    assert get(sr.reduce_windows(sr.max, put([2**64 - 1, 0], "u8"), 2))[1] == 2.0**64
    sums = get(sr.reduce_windows(sr.sum, put(x[1:4]), 2, fill_value=-1))
    assert sums.tolist() == [-1, 2**53 + 1, 2**53 - 6]
    places = sr.reduce_windows(sr.argmax, put([3, 1, 1, 5], "f4"), 2)
    np.testing.assert_array_equal(get(places), [np.nan, 0, 1, 3])


def test_correlation_weights_masks_and_expressions():
    x, y = RNG.standard_normal((2, 20, 300), "f4")
    y[:, 50] = np.nan
    result = sr.reduce_windows(
        sr.correlation, put(x), 9, axis=1, y=put(y[0]), skipna=True, min_count=9
    )
    a, b = (windows(own, 9, 1) for own in (x, y[:1]))
    expected = ((a * b).mean(-1) - a.mean(-1) * b.mean(-1)) / (a.std(-1) * b.std(-1))
    np.testing.assert_allclose(get(result), expected, atol=2e-6)
    lazy, weights = sr.lazy(put(x)), RNG.random(300, "f4")
    result = sr.reduce_windows(
        sr.mean, lazy**2, 9, axis=1, weights=put(weights), where=lazy > 0, min_count=1
    )
    shares = windows(weights * (x > 0), 9, 1)
    np.testing.assert_allclose(
        get(result), np.nansum(a**2 * shares, -1) / np.nansum(shares, -1), rtol=2e-6
    )


def test_masked_arrays_fused_results_and_out():
    x = np.ma.masked_equal([1.0, 0, 5, 7], 0)
    assert sr.reduce_windows(sr.mean, x, 2).tolist() == [None, None, None, 6]
    low, high = sr.reduce_windows(sr.minmax, x, 2, min_count=1)
    assert (low.tolist(), high.tolist()) == ([1, 1, 5, 5], [1, 1, 5, 7])
    on = put([1, 2, 3], "f4")
    assert sr.reduce_windows(sr.sum, on, 2, min_count=1, out=on) is on
    assert get(on).tolist() == [1, 3, 5]


def test_a_fill_value_stands_where_nothing_has_counted_yet():
    x, where = put([1, 5, 2], "i4"), put([False, True, True], "?")
    assert get(sr.reduce_prefixes(sr.max, x, where=where, fill_value=-1)).tolist() == [-1, 5, 5]
    assert get(sr.reduce_windows(sr.mean, x, 2, dtype="i4", fill_value=0)).tolist() == [0, 3, 3]


def test_the_initial_value_of_a_masked_scan_is_not_masked():
    x = np.ma.masked_equal([[1, 0, 2]], 0)
    assert sr.cumulative_sum(x, axis=1, include_initial=True).tolist() == [[0, 1, None, 3]]
    backwards = sr.cumulative_sum(x[0], include_initial=True, reverse=True)
    assert backwards.tolist() == [3, None, 2, 0]


@pytest.mark.compiles
def test_a_users_reducer():
    negatives = sr.Reducer(lambda: 0, lambda n, x: n + (x < 0), lambda a, b: a + b)
    x = RNG.standard_normal(5000, "f4")
    np.testing.assert_array_equal(get(sr.reduce_prefixes(negatives, put(x))), np.cumsum(x < 0))
    counts = sr.reduce_windows(negatives, put(x), 70)
    np.testing.assert_array_equal(get(counts), windows(x < 0, 70, 0).sum(-1))


@pytest.mark.parametrize("window", [3, 1000, 1 << 20, 1 << 40])
def test_scratch_is_bounded(window):
    x = arrays().broadcast_to(put(1, "f4"), (1 << 27,))
    assert sr.plan(sr.reduce_windows, sr.var, x, window).scratch_bytes <= max(
        32 << 20, 4 * 32 * (window % 2**27)
    )


@pytest.mark.parametrize(
    ("error", "cause", "op", "options"),
    [
        (ValueError, "at least 1", sr.sum, {"window": 0}),
        (ValueError, "min_count must be", sr.sum, {"window": 2, "min_count": 3}),
        (TypeError, "integer", sr.sum, {"window": 2.5}),
        (TypeError, "only ranks and unweighted quantiles", sr.histogram, {"window": 2}),
        (ValueError, "not a value of", sr.argmax, {"window": 2, "fill_value": 0.5}),
        (ValueError, "must be real", sr.sum, {"window": 2, "dtype": "c8", "fill_value": 1j}),
        (ValueError, "pass a fill_value", sr.mean, {"window": 2, "dtype": "i4"}),
        (TypeError, "does not apply", partial(sr.sum, axis=0), {"window": 2}),
    ],
)
def test_bad_input(error, cause, op, options):
    with pytest.raises(error, match=cause):
        sr.reduce_windows(op, put(np.ones(2000, "f4")), **options)
