"""Groups, order statistics, scans and windows of Dask arrays, against the same calls in memory."""

import dask
import dask.array as da
import numpy as np
import pytest

import sycl_reduce as sr
import sycl_reduce.dask

pytestmark = pytest.mark.sampled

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
