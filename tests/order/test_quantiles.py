"""Medians and quantiles, against NumPy where it is right."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sycl_reduce as sr
from sycl_reduce._ops.quantiles import METHODS

from ..devices import available, dtypes, get, has_fp64, put

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore:All-NaN")]
RNG = np.random.default_rng(0)
# Slices in local memory, along and across, and then some that go in rounds.
LAYOUTS = [
    ((5, 3), 0),
    ((37, 1001), 1),
    ((41, 37), 0),
    ((70, 30), 1),
    ((6, 5, 40), (0, 2)),
    ((2, 70_001), 1),
    ((6500, 19), 0),
]


def close(result, expected, dtype="f4"):
    eps = np.finfo(available(dtype)).eps
    np.testing.assert_allclose(get(result), expected, rtol=4 * eps, atol=4 * eps)


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_layouts_with_nans_and_a_mask(shape, axis):
    x, q = RNG.standard_normal(shape, "f4"), np.array([0.9, 0, 0.5, 1, 0.3], "f4")
    gaps = np.where(RNG.random(shape) < 0.1, np.copysign(np.nan, x), x)
    close(sr.median(put(x), axis), np.median(x, axis))
    close(sr.median(put(gaps), axis), np.median(gaps, axis))
    expected = np.nanquantile(gaps.astype("f8"), q.astype("f8"), axis, keepdims=True)
    close(sr.nanquantile(put(gaps), q, axis, keepdims=True), expected)
    close(sr.quantile(put(x), q, axis, keepdims=True, where=put(gaps == gaps)), expected)
    close(sr.median(abs(sr.lazy(put(x)[::-1]) - 1), axis), np.median(abs(x[::-1] - 1), axis))


@pytest.mark.parametrize("method", METHODS)
def test_methods_at_every_count(method):
    x = RNG.permuted(np.tile(np.arange(41, dtype="f4") ** 2, (41, 1)), axis=1)
    x[np.triu_indices(41, 1)] = np.nan
    q = np.concatenate([np.linspace(0, 1, 21), [1 / 3, 1 / 7, 1e-300, 1 - 2**-53, 0.07, 0.28]])
    expected = np.nanquantile(x.astype("f8"), q, 1, method=method)
    result = sr.nanquantile(put(x), q, 1, method=method)
    np.testing.assert_allclose(
        get(result), expected, rtol=1e-12 if has_fp64() else 1e-6, atol=1e-10
    )
    long = RNG.permutation(100_010).astype("f4")
    expected = np.quantile(long.astype("f8"), q[2:6], method=method)
    np.testing.assert_allclose(
        get(sr.quantile(put(long), q[2:6], method=method)), expected, rtol=2e-7
    )


@pytest.mark.parametrize("dtype", dtypes("? i1 u2 i4 u4 i8 u8 f2 f4 f8"))
@pytest.mark.parametrize("repeats", [1, 20_000])
def test_the_ends_of_every_type(dtype, repeats):
    info = np.finfo(dtype) if dtype.kind == "f" else dtype.kind == "b" or np.iinfo(dtype)
    low, high = (False, True) if dtype.kind == "b" else (info.min, info.max)
    x = put(np.tile(np.array([high, low, low, high], dtype), repeats))
    ends = get(sr.quantile(x, [0, 0.4, 0.7, 1], method="nearest"))
    assert (ends.dtype, ends.tolist()) == (dtype, [low, low, high, high])
    median = get(sr.median(x))
    assert median.dtype == available(dtype if dtype.kind == "f" else "f8")
    assert median == median.dtype.type((Fraction(ends[0].item()) + Fraction(ends[-1].item())) / 2)


@pytest.mark.parametrize(
    ("x", "q", "options", "expected"),
    [
        ([3, 5, 7, np.inf, np.inf], [0.5, 0.625, 1], {}, [7, np.inf, np.inf]),  # numpy#21091
        ([-np.inf, 1, np.inf], [0.25, 0.5, 0.75], {}, [-np.inf, 1, np.inf]),
        ([-np.inf, np.inf], [0, 0.5], {}, [-np.inf, np.nan]),
        ([-(2.0**127), 2.0**127], 0.75, {}, 2.0**126),
        ([1e-45, 1e-45, 3e-45, 3e-45], 0, {}, np.float32(1e-45)),
        (np.full(3, 0.3), np.linspace(0, 1, 101), {}, np.float32(0.3)),  # numpy#14685
        ([1, 4, 6, 9], [0, 1], {"weights": [0, 2, 1, 0], "method": "inverted_cdf"}, [4, 6]),
        ([], [0.5], {}, [np.nan]),
    ],
)
def test_hard_cases(x, q, options, expected):
    np.testing.assert_array_equal(get(sr.quantile(put(x, "f4"), q, **options)), expected)


@pytest.mark.fp64
@pytest.mark.parametrize("size", [301, 70_001])
def test_negative_doubles_keep_their_order(size):
    x = -RNG.random(size)
    assert get(sr.quantile(put(x), 0.2, method="lower")) == np.quantile(x, 0.2, method="lower")
    np.testing.assert_array_equal(get(sr.top_k(put(x), 3)[0]), np.sort(x)[:-4:-1])


def test_zeros_and_half_precision():
    assert np.signbit(get(sr.quantile(put([0.0, -0.0], "f4"), [0, 1]))).tolist() == [True, False]
    x = put((np.arange(80_001) // 100).astype("f2"))
    assert get(sr.quantile(x, np.array([0.75], "f2"))) == 600  # numpy#31487


@settings(max_examples=25)
@given(st.sampled_from([(7,), (40, 21), (9000, 2)]), st.integers(1, 9), st.integers(0, 99))
def test_weights_are_frequencies(shape, distinct, seed):
    rng, q = np.random.default_rng(seed), [0, 0.1, 0.3, 0.5, 1]
    x, weights = rng.integers(0, distinct**3, shape).astype("f4"), rng.integers(1, 4, shape[0])
    weights[rng.random(shape[0]) < 0.2 * (seed % 2)] = 0
    weights[0] = 1
    expected = np.quantile(np.repeat(x, weights, 0), q, 0, method="inverted_cdf")
    for scale in (1, 2.0**-100):
        own = put(weights * scale, "f4")
        result = sr.quantile(put(x), q, 0, weights=own, method="inverted_cdf")
        np.testing.assert_array_equal(get(result), expected)


def test_shapes_dtypes_and_out():
    x = RNG.standard_normal((4, 6), "f4")
    assert sr.percentile(put(x), [[10, 20, 30]], 0).shape == (1, 3, 6)
    assert sr.quantile(put(x), [], 0).shape == (0, 6)
    assert sr.median(put(x[:0]), 1).shape == (0,)
    assert sr.quantile(put(x), 0.3).dtype == "f4"
    assert sr.quantile(put(x), [0.3]).dtype == available("f8")
    out, before = put(np.zeros((2, 4), "f4")), put(x)
    assert sr.nanpercentile(before, put([25, 75], "f4"), 1, out, True) is out
    close(out, np.percentile(x, [25, 75], 1))
    np.testing.assert_array_equal(get(before), x)


def test_masked_arrays():
    x = np.ma.masked_equal([[1, 0, 5], [2, 0, 0], [9, 0, 7]], 0)
    assert sr.median(x, 0).tolist() == [2, None, 6]
    assert sr.quantile(x, [0, 1], 0, method="lower").tolist() == [[1, None, 5], [9, None, 7]]


@pytest.mark.parametrize("row", [(), (3,), (19,)])
def test_segments_groups_and_batches(row):
    lengths = [3, 0, 100, 1, 70_000 // math.prod(row), 17]
    x, offsets = RNG.standard_normal((sum(lengths), *row), "f4"), np.cumsum([0, *lengths])
    parts, q = np.split(x, offsets[1:-1]), np.array([0.25, 0.5], "f4")
    blank = np.full((2, *row), np.nan)
    expected = np.stack([np.quantile(part, q, 0) if len(part) else blank for part in parts], 1)
    close(sr.reduce_segments(sr.quantile, put(x), offsets, q=q), expected)
    order, labels = RNG.permutation(len(x)), np.repeat(np.arange(6), lengths)
    grouped = sr.reduce_groups(sr.quantile, put(x[order].T), labels[order], q=q, axis=-1)
    close(grouped, np.moveaxis(expected, 1, -1))
    medians = sr.reduce_batch(sr.median, [put(part) for part in parts], fill_value=7)
    close(medians, [np.median(part) if len(part) else 7 for part in parts])


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (ValueError, r"range \[0, 1\]", lambda x: sr.quantile(x, [0.5, np.nan])),
        (ValueError, r"range \[0, 100\]", lambda x: sr.percentile(x, -1)),
        (ValueError, "not a valid method", lambda x: sr.quantile(x, 0.5, method="mean")),
        (ValueError, "Only method 'inverted_cdf'", lambda x: sr.quantile(x, 0.5, weights=x)),
        (
            ValueError,
            "non-negative",
            lambda x: sr.quantile(x, 0.5, weights=-x, method="inverted_cdf"),
        ),
        (
            ValueError,
            "all zero",
            lambda x: sr.quantile(x, 0.5, weights=0 * x, method="inverted_cdf"),
        ),
        (TypeError, "complex", lambda x: sr.median(x.astype("c8"))),
        (TypeError, "q must be real", lambda x: sr.quantile(x, "half")),
        (ValueError, "no identity", lambda x: sr.quantile(x[:0].astype("i4"), 0, method="lower")),
        (ValueError, "out has shape", lambda x: sr.quantile(x, [0, 1], out=x)),
    ],
)
def test_bad_input(error, cause, call):
    with pytest.raises(error, match=cause):
        call(put([1, 2, 3], "f4"))


@pytest.mark.parametrize(
    ("shape", "axis"), [((1 << 28,), 0), ((1 << 14, 1 << 16), 1), ((400, 1 << 20), 0)]
)
def test_scratch_is_bounded(shape, axis):
    x = np.broadcast_to(np.float32(1), shape)
    assert sr.plan(sr.quantile, x, np.linspace(0, 1, 9), axis).scratch_bytes <= 48 << 20
