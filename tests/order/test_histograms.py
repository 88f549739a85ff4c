import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sycl_reduce as sr

from ..devices import available, dtypes, get, put

pytestmark = pytest.mark.sampled

RNG = np.random.default_rng(0)


def counted(x, edges):
    """In Python's exact comparisons."""
    values, edges = np.array(x.ravel().tolist(), object), np.array(edges.tolist(), object)
    values = values[(values >= edges[0]) & (values <= edges[-1])]
    return np.bincount(np.searchsorted(edges[:-1], values, "right") - 1, minlength=len(edges) - 1)


@settings(max_examples=60)
@given(
    st.sampled_from(dtypes("f4 f4 f8 i2 i8 u8")),
    st.sampled_from([1, 3, 10, 256, 1000]),
    st.sampled_from(
        [(0, 1), (-7.3, 90.1), (0, 256), (1e6, 1e6 + 500), (-1e30, 1e30), (0, 2.0**64)]
    ),
    st.booleans(),
)
def test_values_on_and_beside_every_edge(dtype, bins, span, is_uniform):
    edges = np.linspace(*span, bins + 1)
    edges = edges if is_uniform else np.sort(RNG.choice(edges, bins + 1))
    if dtype.kind == "f":
        on = edges.astype(dtype)
        x = np.concatenate(
            [on, np.nextafter(on, -np.inf), np.nextafter(on, np.inf), [np.nan, -0.0, np.inf]],
            dtype=dtype,
        )
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        x = np.array([min(max(int(e) + d, low), high) for e in edges for d in (-1, 0, 1)], dtype)
    x = np.resize(x, max(x.size, 2100))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(get(sr.histogram(put(x), edges)[0]), counted(x, edges))


@pytest.mark.parametrize(
    ("shape", "axis", "bins"),
    [
        ((5, 3), 0, 4),
        ((37, 1001), 1, 16),
        ((41, 37), 0, 5),
        ((2, 90_001), 1, 100),
        ((9000,), 0, 200_000),
    ],
)
def test_along_an_axis(shape, axis, bins):
    x, weights = RNG.standard_normal(shape, "f4"), RNG.standard_normal(shape, "f4")
    counts, edges = map(get, sr.histogram(put(x), bins, axis=axis))
    np.testing.assert_array_equal(edges, np.histogram_bin_edges(x, bins), strict=True)
    rows = [np.moveaxis(a, axis, -1).reshape(-1, shape[axis]) for a in (x, weights.astype("f8"))]
    np.testing.assert_array_equal(
        counts.reshape(-1, bins), [np.histogram(r, edges)[0] for r in rows[0]]
    )
    sums = get(sr.histogram(put(x), edges, weights=put(weights), axis=axis)[0]).reshape(-1, bins)
    expected = [np.histogram(r, edges, weights=w)[0] for r, w in zip(*rows, strict=True)]
    np.testing.assert_allclose(sums, expected, rtol=3e-7, atol=1e-9)


def test_each_bin_is_weighed_on_its_own():
    x, edges = put([0.5, 1.5, 2.5], "f4"), [0, 1, 2, 3]
    sums = get(sr.histogram(x, edges, weights=put([1e20, 3, 5], "f4"))[0])  # numpy#6040
    assert sums.tolist() == [np.float32(1e20), 3, 5]
    weights = put([np.inf, 1, np.inf, -np.inf, np.nan, -np.inf, 1e-45], "f4")
    sums = get(sr.bincount(put([0, 0, 1, 1, 2, 3, 4]), weights))
    np.testing.assert_array_equal(sums, [np.inf, np.nan, np.nan, -np.inf, np.float32(1e-45)])


@pytest.mark.fp64
def test_small_weights_beside_a_large_one():
    weights = np.append(RNG.random(300_000) * 1e-16, 1)
    total = get(sr.bincount(put(np.zeros(weights.size, "i1")), put(weights)))
    assert total == pytest.approx(math.fsum(weights), rel=3e-16, abs=0)


def test_counts_are_exact_past_float32():  # pytorch#96613
    counts, _ = sr.histogram(put(np.zeros(2**25 + 3, "f4")), 2, (0, 1))
    assert get(counts).tolist() == [33554435, 0]


@pytest.mark.parametrize(
    ("x", "options"),
    [
        ([], {}),
        ([5, 5], {"bins": 3}),
        ([1, 2, 2, 9], {"bins": [0, 2, 10], "density": True}),
        ([1, 2, 2, 9], {"bins": 2, "weights": [1, 2, 3, 4]}),
        ([1, 2, 2, 9], {"bins": [-np.inf, 2, np.inf]}),
    ],
)
def test_as_in_numpy(x, options):
    for ours, theirs in zip(
        sr.histogram(put(x, "f4"), **options),
        np.histogram(np.array(x, "f4"), **options),
        strict=True,
    ):
        assert ours.dtype == available(theirs.dtype)
        np.testing.assert_allclose(get(ours), theirs, rtol=1e-6)


def test_bincount():
    x = RNG.integers(0, 200, (20, 3000)).astype("u1")
    np.testing.assert_array_equal(get(sr.bincount(put(x))), np.bincount(x.ravel()), strict=True)
    rows = get(sr.bincount(put(x), minlength=256, axis=1))
    np.testing.assert_array_equal(rows, [np.bincount(row, minlength=256) for row in x])
    assert sr.bincount([], minlength=2).tolist() == [0, 0]
    assert sr.bincount(np.ma.masked_less([-1, 2, 0], 0)).tolist() == [1, 0, 1]
    assert sr.bincount([-1, 2], where=[False, False]).tolist() == []


def test_of_segments_and_batches():
    x = put([0, 1, 1, 3, 2, 2], "f4")
    counts, _ = sr.reduce_segments(sr.histogram, x, [0, 3, 3, 6], bins=3)
    assert get(counts).tolist() == [[1, 2, 0], [0, 0, 0], [0, 0, 3]]
    counts, _ = sr.reduce_batch(sr.histogram, [x[:3], x[3:]], bins=3)
    assert get(counts).tolist() == [[1, 2, 0], [0, 0, 3]]


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (ValueError, "increase monotonically", lambda x: sr.histogram(x, [0, 2, 1])),
        (ValueError, "must be positive", lambda x: sr.histogram(x, 0)),
        (ValueError, "max must be larger", lambda x: sr.histogram(x, 2, (1, 0))),
        (ValueError, "not finite", lambda x: sr.histogram(x * np.inf)),
        (ValueError, "complex", lambda x: sr.histogram(x.astype("c8"), [0, 1])),
        (TypeError, "pass a number of bins", lambda x: sr.histogram(x, "auto")),
        (ValueError, "negative elements, but has -3", lambda x: sr.bincount(-x.astype("i4"))),
        (TypeError, "needs integers", sr.bincount),
        (ValueError, "there may be", lambda x: sr.bincount([2**40])),
    ],
)
def test_bad_input(error, cause, call):
    with pytest.raises(error, match=cause):
        call(put([1, 2, 3], "f4"))
