"""Order statistics, scans and windows of data that is never whole on the device."""

import numpy as np
import pytest

import sycl_reduce as sr

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("small_pieces")]
RNG = np.random.default_rng(0)


class Chunked:
    """As h5py's datasets are. It notes its largest read."""

    def __init__(self, values, chunks):
        self.values, self.chunks, self.largest = values, chunks, 0
        self.shape, self.dtype = values.shape, values.dtype

    def __getitem__(self, window):
        self.largest = max(self.largest, self.values[window].size)
        return self.values[window].copy()


def same(call, x, chunks, **tolerance):
    """Whether pieces give what the whole does."""
    own = Chunked(x, chunks)
    results, expected = (r if isinstance(r, tuple) else (r,) for r in map(call, (own, x)))
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, **{"rtol": 0, "strict": True} | tolerance)
    assert own.largest <= 8192


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [((20_000,), (500,)), ((30, 700), (30, 10)), ((30, 700), (1, 700)), ((9000, 3), (100, 3))],
)
def test_order_statistics(shape, chunks):
    x = np.round(RNG.standard_normal(shape, "f4"), 2)
    np.testing.assert_array_equal(sr.median(Chunked(x, chunks), 0), np.median(x, 0))
    same(lambda a: sr.top_k(a, 3, axis=0), x, chunks)
    same(lambda a: sr.histogram(a, 5, (-2, 2), axis=0), x, chunks)


@pytest.mark.parametrize(("shape", "chunks"), [((20_000,), (500,)), ((300, 70), (300, 2))])
def test_medians_of_groups_and_segments(shape, chunks):
    x, labels = RNG.standard_normal(shape, "f4"), RNG.integers(-1, 3, shape[0])
    same(lambda a: sr.reduce_groups(sr.median, a, labels, 4, fill_value=9), x, chunks)
    same(lambda a: sr.reduce_segments(sr.median, a, [5, 8, 8, shape[0]]), x, chunks)


@pytest.mark.sampled
@pytest.mark.parametrize(("shape", "chunks"), [((5000,), (500,)), ((130, 70), (2, 70))])
def test_scans_and_windows(shape, chunks):
    x = RNG.integers(-9, 9, shape).astype("f4")
    same(lambda a: sr.cumsum(a, 0, reverse=True), x, chunks)
    same(sr.cumsum, x, chunks)
    for reverse in (False, True):
        same(
            lambda a, r=reverse: sr.cumulative_sum(a, axis=0, include_initial=True, reverse=r),
            x,
            chunks,
        )
    same(lambda a: sr.reduce_windows(sr.argmax, a, 8, center=True), x, chunks)
    same(lambda a: sr.reduce_windows(sr.median, a, 5, min_count=2), x, chunks)
    same(lambda a: sr.reduce_windows(sr.sum, a, 10_000, min_count=40), x, chunks)


def test_a_running_sum_meets_exactly_where_pieces_do():
    x = (10 ** RNG.uniform(-9, 9, 50_000) * (RNG.random(50_000) < 0.3)).astype("f4")
    sums = sr.cumsum(Chunked(x, (100,)))
    assert (sums[1:] >= sums[:-1]).all()
    assert (sums[1:] == sums[:-1])[x[1:] == 0].all()


def test_an_expanding_quantile_goes_through_every_piece():
    x = RNG.standard_normal((40, 300), "f4")
    expected = [np.median(x[: n + 1], 0) for n in range(40)]
    np.testing.assert_allclose(
        sr.reduce_prefixes(sr.median, Chunked(x, (2, 300))), expected, atol=1e-6
    )
    found = sr.reduce_windows(sr.median, Chunked(x, (2, 300)), 99, min_count=1)
    np.testing.assert_allclose(found, expected, atol=1e-6)
