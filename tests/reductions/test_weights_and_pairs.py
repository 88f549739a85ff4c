"""Weights, masks and the higher moments."""

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import dtypes, get, put
from ..reference import comoment, compare, precise, sample, standard_moment

pytestmark = pytest.mark.sampled

NAN, INF = np.nan, np.inf


def near(result, expected, rtol=1e-5, atol=0):
    np.testing.assert_allclose(get(result), np.asarray(expected, "c16"), rtol, atol)


def floats(values):
    return put(values, "f4")


def test_a_value_of_weight_0_is_skipped():
    x, w = floats([2, NAN, 6, INF]), floats([1, 0, 3, 0])
    results = sr.mean(x, weights=w), sr.var(x, weights=w), sr.std(x, ddof=1, weights=w)
    assert list(map(get, results)) == [5, 3, 2]
    assert list(map(get, sr.mean_var(x, weights=w))) == [5, 3]
    assert get(sr.covariance(x, x, weights=w)) == 3
    assert np.isnan(get(sr.average(x, weights=w)))  # as in NumPy


def test_whole_weights_are_repetitions():
    x, times = sample((50, 9), "f4", nans=0.1), np.arange(50, dtype="u1") % 4
    for name, options in (("nanmean", {}), ("nanvar", {"ddof": 1}), ("nanstd", {})):
        result = getattr(sr, name)(put(x), 0, weights=put(times), **options)
        compare(name, result, x.repeat(times, 0), 0, **options)


@pytest.mark.parametrize("shape", [(5, 6), (5, 1), (1, 5, 1), (4, 5, 6), ()])
def test_weights_have_the_reduced_axes_or_all(shape):
    x, w = sample((4, 5, 6), "f4"), abs(sample(shape, "f4", 1)) + np.float32(1)
    near(sr.var(put(x), (1, 2), weights=put(w)), comoment(x, x, (1, 2), w))


@pytest.mark.parametrize("weights", [[0, 0, 0], [1, -1, 3], [1, NAN, 1]])
def test_weights_that_are_no_frequencies_give_nan(weights):
    assert np.isnan(get(sr.var(floats([1, 2, 4]), weights=floats(weights))))


@pytest.mark.parametrize("dtype", dtypes("f4 f8"), ids=str)
@pytest.mark.parametrize("power", [-0.9, 0, 0.7])
@pytest.mark.parametrize(("shape", "axis"), [((60_001,), 0), ((700, 33), 0), ((33, 700), 1)])
@pytest.mark.linux
def test_moments_are_right_far_from_zero_and_at_any_scale(dtype, power, shape, axis):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    scale, tolerance = 2.0 ** int(power * info.maxexp), 64 * info.eps
    noise = rng.exponential(size=shape)
    x, y = (((1e6 + n) * scale).astype(dtype) for n in (noise, rng.random(shape) - noise))
    w = (np.exp(rng.normal(0, 3, shape)) * scale).astype(dtype)
    xx, xy, yy = (comoment(a, b, axis, w) for a, b in ((x, x), (x, y), (y, y)))
    near(sr.std(put(x), axis, weights=put(w)), np.sqrt(xx), tolerance)
    near(sr.mean(put(x), axis, weights=put(w)), np.average(precise(x), axis, w), tolerance)
    near(sr.correlation(put(x), put(y), axis, weights=put(w)), xy / np.sqrt(xx * yy), tolerance)
    near(sr.skew(put(x), axis), standard_moment(x, axis, 3), tolerance)
    near(sr.kurtosis(put(x), axis, fisher=False), standard_moment(x, axis, 4), tolerance)
    small = (precise(y) / scale / scale).astype(dtype) if power > 0 else (y / scale).astype(dtype)
    near(sr.covariance(put(x), put(small), axis, ddof=1), comoment(x, small, axis, 1, 1), tolerance)


@pytest.mark.parametrize("order", ["rising", "falling", "outlier first", "outlier last"])
def test_moments_are_right_in_any_order(order):
    x = np.sort(np.random.default_rng(0).exponential(size=100_000)).astype("f4") ** 3
    x[-1] *= 1e4 if "outlier" in order else 1
    x = x if order in ("rising", "outlier last") else x[::-1].copy()
    w = x + np.float32(1e-9)
    near(sr.kurtosis(put(x), fisher=False), standard_moment(x, 0, 4))
    near(sr.var(put(x), weights=put(w)), comoment(x, x, 0, w))


def test_a_correlation_never_passes_1():
    x = sample((3000, 11), "f4")
    slopes = sample((3000, 1), "f4", 1) + np.float32(0.1)
    result = get(sr.correlation(put(x), sr.lazy(put(x)) * put(slopes), 1))
    assert abs(result).max() == 1
    near(result, np.sign(slopes[:, 0]))
    assert (get(sr.correlation(put(x), put(x), 1)) == 1).all()


@pytest.mark.parametrize("value", [0, 0.1, 3e38])
def test_a_constant_has_no_shape_and_no_correlation(value):
    x, y = floats(np.full(5001, value)), floats(np.arange(1, 5002))
    assert np.isnan([get(r) for r in (sr.skew(x), sr.kurtosis(x), sr.correlation(x, y))]).all()
    assert get(sr.covariance(x, y)) == get(sr.var(x, weights=y)) == 0


def test_the_estimates_without_bias():
    x, n = sample(9, "f4"), 9
    skew, excess = standard_moment(x, 0, 3), standard_moment(x, 0, 4) - 3
    near(sr.skew(put(x), bias=False), skew * np.sqrt(n * (n - 1)) / (n - 2))
    near(sr.kurtosis(put(x), bias=False), ((n + 1) * excess + 6) * (n - 1) / (n - 2) / (n - 3))


def test_skipna_drops_the_pair():
    x, y = sample((300, 4), "f4", nans=0.1), sample((300, 1), "f4", 1, nans=0.1)
    result = sr.covariance(put(x), put(y), 0, ddof=1, skipna=True, keepdims=True)
    both = ~np.isnan(x + y)
    near(result, [comoment(np.nan_to_num(x), np.nan_to_num(y), 0, both, 1)], atol=1e-6)
    assert np.isnan(get(sr.covariance(put(x), put(y), 0))).all()


def test_average_leaves_out_what_it_is_told_to():
    x, w = floats([[1, NAN, 4], [NAN, NAN, 7]]), floats([2, 5, 1])
    mean, weight = sr.average(x, 1, w, True, skipna=True, where=put([True, True, False]))
    np.testing.assert_array_equal([get(mean), get(weight)], [[1, NAN], [2, 0]])
    assert get(sr.average(x, skipna=True)) == 4


@pytest.mark.parametrize("dtype", dtypes("f2 f4 c8 u2"), ids=str)
def test_count_first_and_last(dtype):
    x = sample((41, 300), dtype, nans=0.5)
    own, kept = put(x)[::-1], ~np.isnan(x[::-1]) & (mask := np.arange(300) % 7 > 0)
    np.testing.assert_array_equal(get(sr.count(own, 1, where=put(mask))), kept.sum(1))
    for op, end in ((sr.first, 0), (sr.last, -1)):
        ends = [row[ok][end] for row, ok in zip(x[::-1], kept, strict=True)]
        np.testing.assert_array_equal(get(op(own, 1, skipna=True, where=put(mask))), ends)
        np.testing.assert_array_equal(get(op(own)), x[::-1].flat[end])


MASKED = "count_nonzero minmax ptp describe mean_var vector_norm kurtosis last"


@pytest.mark.parametrize("name", MASKED.split())
def test_where_leaves_values_out(name):
    x, mask = sample((6, 500), "f4"), sample(500, "?")
    spoiled = put(np.where(mask, x, np.float32(NAN)))
    compare(name, getattr(sr, name)(spoiled, axis=1, where=put(mask)), x[:, mask], 1)


def test_where_in_an_index_and_a_dot_product():
    x, mask = put([[9, 1, 5], [0, 7, 3]]), put([[False, True, True], [True, False, True]])
    assert get(sr.argmax(x, 1, where=mask)).tolist() == [2, 2]
    assert get(sr.vecdot(x, x, where=mask)).tolist() == [26, 9]
    assert get(sr.vecdot(x, x, axis=0, where=mask)).tolist() == [0, 1, 34]
    assert [get(end).tolist() for end in sr.minmax(x, 1, where=mask)] == [[1, 0], [5, 3]]


@pytest.mark.parametrize("name", ["minmax", "ptp", "describe", "first", "argmin"])
def test_a_slice_with_no_value_is_nan_or_an_error(name):
    op, mask = getattr(sr, name), put([[True], [False]])
    with pytest.raises(ValueError, match="where leaves a slice with no value"):
        op(put([[1, 2], [3, 4]]), 1, where=mask)
    if name != "argmin":
        result = op(floats([[1, 2], [3, 4]]), 1, where=mask)
        last = result[-1] if isinstance(result, tuple) else result
        assert np.isnan(get(last)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("act", "error", "words"),
    [
        (lambda x: sr.var(x, weights=x, mean=0), TypeError, "mean= and weights="),
        (lambda x: sr.mean(x, weights=x * 1j), TypeError, "weights must be real"),
        (lambda x: sr.mean(x, dtype=int, weights=x), TypeError, "gives floats"),
        (lambda x: sr.std(x, 0, weights=[1, 2]), ValueError, "Shape of weights"),
        (lambda x: sr.correlation(x, [1, 2]), ValueError, r"\(3,\) and y of shape \(2,\)"),
        (lambda x: sr.covariance(x, None), TypeError, "y must be an array"),
        (lambda x: sr.skew(x * 1j), TypeError, "needs real numbers"),
        (lambda x: sr.first(x[:0]), ValueError, "zero-size array"),
    ],
)
def test_an_error_names_its_cause(act, error, words):
    with pytest.raises(error, match=words):
        act(np.ones(3, "f4"))
