"""Groups, order statistics, scans and windows of Dask arrays, against the same calls in memory."""

import pickle

import cloudpickle
import dask
import dask.array as da
import dpnp
import numpy as np
import pytest

import sycl_reduce as sr
import sycl_reduce.dask
from sycl_reduce._execution import cache

pytestmark = [pytest.mark.long, pytest.mark.sampled]

RNG = np.random.default_rng(0)
X = np.where(RNG.random((60, 22)) < 0.1, np.nan, RNG.integers(-50, 50, (60, 22))).astype("f4")
MASKED, LABELS = np.ma.masked_invalid(X), RNG.integers(-1, 4, 60)
CHUNKS = pytest.mark.parametrize("chunks", [(60, 9), (17, 9)])


def same(lazy, expected):
    lazy, expected = (r if isinstance(r, tuple) else (r,) for r in (lazy, expected))
    assert isinstance(lazy[0], da.Array)
    for own, result, wanted in zip(lazy, dask.compute(*lazy), expected, strict=True):
        assert (
            (own.shape, own.dtype) == (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        )
        np.testing.assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(wanted))
        np.testing.assert_allclose(
            np.ma.filled(result, 0), np.ma.filled(wanted, 0), rtol=1e-6, atol=1e-6
        )


@CHUNKS
@pytest.mark.parametrize(
    ("op", "x", "options"),
    [
        (sr.nanvar, X, {"weights": np.arange(60, dtype="f4")}),
        (sr.correlation, X, {"y": X[::-1, :1], "skipna": True, "where": X > -40}),
        (sr.argmax, X, {"num_groups": 5, "fill_value": -1}),
        (sr.minmax, MASKED, {"num_groups": 5}),
        (sr.nanquantile, X, {"q": [0.1, 0.5]}),
    ],
)
def test_groups(op, x, options, chunks):
    lazy = da.from_array(x, chunks)
    same(
        sr.dask.reduce_groups(op, lazy, LABELS, **options),
        sr.reduce_groups(op, x, LABELS, **options),
    )


def test_groupings_and_segments_along_another_axis():
    lazy, grouping = da.from_array(X.T, (9, 17)), sr.Grouping(LABELS.astype(str))
    same(
        sr.dask.reduce_groups(sr.nansum, lazy, grouping, axis=1),
        sr.reduce_groups(sr.nansum, X.T, grouping, axis=1),
    )
    offsets = [3, 20, 20, 55]
    same(
        sr.dask.reduce_segments(sr.nansum, lazy, offsets, axis=1),
        sr.reduce_segments(sr.nansum, X.T, offsets, axis=1),
    )
    with pytest.raises(ValueError, match="segment 1 is empty"):
        sr.dask.reduce_segments(sr.max, lazy, offsets, axis=1)


@CHUNKS
@pytest.mark.parametrize(
    ("op", "x", "options"),
    [
        (sr.nanquantile, X, {"q": [0.1, 0.5], "axis": 0, "keepdims": True}),
        (sr.median, MASKED, {}),
        (sr.top_k, X, {"k": 4, "axis": 0, "where": X > 40}),
        (sr.top_k, X, {"k": 30, "axis": 0, "mode": "smallest"}),
        (sr.histogram, X, {"bins": 4, "range": (-9, 50), "axis": 0}),
        (sr.nancumsum, X, {"axis": 0, "reverse": True}),
        (sr.nancumsum, X, {}),
        (sr.cumsum, MASKED, {"axis": 0}),
    ],
)
def test_order_statistics_and_scans(op, x, options, chunks):
    same(sr.dask.reduce(op, da.from_array(x, chunks), **options), op(x, **options))


@pytest.mark.parametrize("wrap", [np.asarray, np.ma.masked_invalid])
def test_quantiles_of_long_slices_merge_counts_and_no_chunks(wrap):
    x, q = (
        wrap(
            np.where(
                RNG.random((3, 30_000)) < [[0.1], [0], [1]], np.nan, RNG.random((3, 30_000), "f4")
            )
        ),
        np.linspace(0, 1, 5, dtype="f4"),
    )
    with dask.config.set({"array.chunk-size": "100kB"}):
        lazy = sr.dask.reduce(sr.nanquantile, da.from_array(x, (2, 7000)), 1, q=q)
    assert not any("rechunk" in name for name in lazy.dask.layers)
    same(lazy, sr.nanquantile(x, q, 1))


@CHUNKS
@pytest.mark.parametrize(
    ("op", "x", "options"),
    [
        (sr.nanvar, X, {"window": 20, "min_count": 3}),
        (sr.count_nonzero, X, {"window": 4, "center": True}),
        (sr.mean, MASKED, {"window": 3, "weights": np.arange(22, dtype="f4")[None]}),
        (sr.argmax, X, {"window": 5, "fill_value": -1}),
        (sr.nanmedian, X, {"window": 5, "min_count": 1}),
        (sr.nansum, X, {"window": 99, "min_count": 30}),
    ],
)
def test_windows(op, x, options, chunks):
    same(
        sr.dask.reduce_windows(op, da.from_array(x, chunks), **options),
        sr.reduce_windows(op, x, **options),
    )


def test_rounds_compute_a_sliced_and_rechunked_array_anew():
    x, computed = RNG.random(9000, "f4"), []

    def noted(chunk):
        computed.append(chunk.size)
        return chunk

    lazy = da.from_array(x, 1000).map_blocks(noted, meta=x[:0])[5:].rechunk(700)
    with dask.config.set({"array.chunk-size": "4kB"}):
        same(sr.dask.reduce(sr.median, lazy), np.median(x[5:]))
    assert sum(computed) == 4 * x.size


def test_building_a_graph_computes_nothing():
    def refuse(*_, **__):
        pytest.fail("something was computed")

    x, labels = da.from_array(X, (17, 9)), da.from_array(LABELS, 25)
    with dask.config.set(scheduler=refuse):
        grouped = sr.dask.reduce_groups(sr.nanmax, x, labels, 4)
        bad = sr.dask.reduce(
            sr.nanquantile, x, q=0.5, weights=-da.ones_like(x), method="inverted_cdf"
        )
    same(grouped, sr.reduce_groups(sr.nanmax, X, LABELS))
    with pytest.raises(ValueError, match="non-negative"):
        bad.compute()


@pytest.mark.parametrize(
    "build",
    [
        lambda x: sr.dask.reduce(sr.describe, sr.lazy(x) * 2, 0).var,
        lambda x: sr.dask.reduce(sr.median, x),
        lambda x: sr.dask.reduce(sr.histogram, x, bins=4, range=(0, 9))[0],
        lambda x: sr.dask.reduce_groups(sr.nanmedian, x, sr.Grouping(LABELS)),
        lambda x: sr.dask.reduce_segments(sr.mean, x, [0, 9, 50]),
        lambda x: sr.dask.reduce_prefixes(sr.mean, x),
    ],
)
def test_equal_graphs_have_equal_keys_and_share_their_programs(build):
    with dask.config.set({"array.chunk-size": 1000}):
        first, second, other = (build(da.from_array(x, (17, 9))) for x in (X, X.copy(), X + 1))
    assert set(first.dask) == set(second.dask)
    assert first.name != other.name
    first.compute()
    # The rest of a key has the alignment of a chunk, which may differ from run to run.
    works = {key[0] for key in cache.entries}
    pickle.loads(cloudpickle.dumps(second)).compute()
    assert {key[0] for key in cache.entries} <= works


def test_chunks_on_the_device(monkeypatch):
    # dpnp can hang when several threads use it at once.
    monkeypatch.setitem(dask.config.config, "scheduler", "sync")
    lazy = da.from_array(X, (17, 9)).map_blocks(dpnp.asarray, meta=np.empty((0, 0), "f4"))
    same(sr.dask.reduce(sr.nanvar, lazy, 0), sr.nanvar(X, 0))
    same(sr.dask.reduce_groups(sr.nansum, lazy, LABELS), sr.reduce_groups(sr.nansum, X, LABELS))
    offsets = [0, 20, 25, 60]
    same(
        sr.dask.reduce_segments(sr.nansum, lazy, offsets), sr.reduce_segments(sr.nansum, X, offsets)
    )


def test_the_flat_scan_of_an_empty_array():
    x = np.ones((2, 9, 0), "f4")
    same(sr.dask.reduce(sr.cumsum, da.from_array(x, 4)), sr.cumsum(x))
