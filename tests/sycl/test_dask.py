import os
import signal
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray
from dask.distributed import Client, LocalCluster

import sycl_reduce as sr
import sycl_reduce.dask

from ..reference import compare, sample

pytestmark = pytest.mark.sampled

CHUNKS = ((1, 0, 40, 3, 6), (5, 2), (9, 0))


def computed(result, **options):
    return (
        da.compute(*result, **options) if isinstance(result, tuple) else result.compute(**options)
    )


@pytest.mark.parametrize("axis", [None, 0, (0, 1)])
@pytest.mark.parametrize(
    "name", ["sum", "mean", "argmax", "nanvar", "any", "describe", "logsumexp"]
)
def test_uneven_and_empty_chunks(name, axis):
    x = sample((50, 7, 9), "f4", nans=0.05 * name.startswith("nan"))
    result = sr.dask.reduce(getattr(sr, name), da.from_array(x, CHUNKS), axis, split_every=2)
    compare(name, computed(result), x, axis)


def test_options_and_unknown_sizes():
    x = da.arange(10, chunks=3)
    assert sr.dask.reduce(sr.sum, x, initial=5, keepdims=True).compute().tolist() == [50]
    assert sr.dask.reduce(sr.mean, x[x > 4]).compute() == 7
    with pytest.raises(ValueError, match="known chunk sizes"):
        sr.dask.reduce(sr.argmax, x[x > 4])
    with pytest.raises(ValueError, match="zero-size"):
        sr.dask.reduce(sr.max, x[x > 99]).compute()


def test_an_exact_sum_has_the_same_bits_for_any_chunking():
    x = sample(3000, "f8") * 2.0 ** np.random.default_rng(0).integers(-500, 500, 3000)
    for size in (3000, 701, 97):
        compare(
            "sum",
            sr.dask.reduce(sr.sum, da.from_array(x, size), exact=True).compute(),
            x,
            None,
            exact=True,
        )


def test_xarray_stays_lazy():
    x = sample((50, 7, 9), "f4", nans=0.1)
    labelled = xarray.DataArray(da.from_array(x, 4), dims=["time", "y", "x"])
    result = labelled.reduce(partial(sr.dask.reduce, sr.nanstd), dim=["time", "x"], ddof=1)
    assert (result.dims, type(result.data)) == (("y",), da.Array)
    compare("nanstd", result.values, x, (0, 2), ddof=1)


@pytest.mark.long
def test_a_worker_that_dies_in_mid_run_changes_nothing(tmp_path):
    def die_once(block, block_id=None):
        if block_id == (7, 0) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    x = da.from_array(sample((1200, 40), "f4"), (100, 40))
    expected = sr.dask.reduce(sr.var, x, 0).compute(scheduler="synchronous")
    risky = sr.dask.reduce(sr.var, x.map_blocks(die_once, meta=x._meta), 0)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster):
        assert risky.compute().tobytes() == expected.tobytes()
    assert (tmp_path / "died").exists()


def test_masked_chunks_are_skipped():
    masked = np.ma.masked_equal([1, 2, -999.0], -999)
    lazy = da.ma.masked_equal(da.from_array(masked.data, 2), -999)  # dask#2301
    assert sr.mean(lazy) == 1.5
    for data in (lazy, masked, [masked], sr.lazy(np.ones((2, 1))) * lazy):
        assert sr.dask.reduce(sr.mean, data).compute() == 1.5


def test_a_slice_of_masked_chunks_is_masked():
    x = np.ma.masked_less(sample((9, 8), "i2"), 0)
    x[:, 3] = np.ma.masked
    for name in ("max", "sum"):
        result = sr.dask.reduce(getattr(sr, name), da.from_array(x, (2, 3)), 0).compute()
        assert result.tolist() == getattr(x, name)(0).tolist()


def test_a_mask_that_the_array_does_not_declare_is_refused():
    hiding = da.arange(4, chunks=2).map_blocks(np.ma.masked_equal, 1, meta=np.empty(0, int))
    for call in (lambda: sr.sum(hiding), lambda: sr.dask.reduce(sr.sum, hiding).compute()):
        with pytest.raises(TypeError, match="masked values"):
            call()


def test_chunks_of_another_dtype_than_their_array_claims():
    def claiming(x, dtype):
        return x.map_blocks(lambda block: block, dtype=dtype)

    x = da.arange(20.0, chunks=4)
    for dtype in ("f4", "i2", "c8"):
        assert sr.dask.reduce(sr.mean, claiming(x, dtype)).compute() == 9.5
    assert sr.dask.reduce(sr.max, claiming(x.astype("u8"), "i8")).compute() == 19
    for dtype in ("f4", "i8"):
        with pytest.raises(TypeError, match="holds float64"):
            sr.dask.reduce(sr.mean, claiming(x + 0.1, dtype)).compute()


def test_the_axis_of_a_partial_is_kept():
    assert sr.dask.reduce(partial(sr.sum, axis=0), da.ones((2, 3))).shape == (3,)


def test_a_negative_category_is_refused():
    x = [1.0, 2, 3, 4]
    for labels in (pd.Categorical([-1, 1, -1, 1]), pd.Series([-1, 1, -1, 1], dtype="category")):
        with pytest.raises(ValueError, match="category -1"):
            sr.reduce_groups(sr.mean, x, labels)
    assert sr.reduce_groups(sr.mean, x, pd.Categorical([0, 1, 0, 1])).tolist() == [2, 3]


def test_expressions_of_differently_chunked_arrays():
    x, y = sample((40, 1, 9), "f4"), sample((6, 9), "f4", 1)
    own = sr.lazy(da.from_array(x, (7, 1, 4))) - da.from_array(y, (4, 5))
    for name, axis in (("var", (0, 2)), ("argmax", None), ("last", (0, 1))):
        compare(name, sr.dask.reduce(getattr(sr, name), own * 2, axis).compute(), (x - y) * 2, axis)


@pytest.mark.long
def test_second_inputs_weights_and_masks():
    x, y, w = sample((40, 9), "f4"), sample((40, 1), "f4", 1), np.arange(40, dtype="f4")
    own = da.from_array(x, (7, 4))
    for op, given in ((sr.correlation, {"y": y}), (sr.std, {}), (sr.average, {})):
        result = sr.dask.reduce(
            op, own, 0, weights=da.from_array(w, 11), where=sr.lazy(own) > -1, **given
        )
        expected = op(x, axis=0, weights=w, where=x > -1, **given)
        np.testing.assert_allclose(result.compute(), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["sum", "argmax", "describe"])
def test_shallow_chunks_with_many_outputs_are_joined(name):
    x = sample((11, 150_000), "f4").round()
    lazy = da.from_array(x, ((2, 1, 0, 2, 2, 2, 2), -1))
    result = sr.dask.reduce(getattr(sr, name), lazy, 0)
    graph = (result[0] if isinstance(result, tuple) else result).dask
    assert any(layer.startswith("rechunk") for layer in graph.layers)
    compare(name, computed(result), x, 0)


def test_chunks_that_are_joined_keep_their_values():
    """Dask gives a joined chunk the dtype of its first part."""
    x = np.arange(4.0)[:, None] * 0.5 + np.zeros(100_000)
    parts = da.from_array(x, (1, -1))
    lazy = parts.map_blocks(lambda part: part if part.any() else part.astype("i1"), dtype="f8")
    for name in ("mean", "median"):
        assert (sr.dask.reduce(getattr(sr, name), lazy, 0).compute() == 0.75).all()
    assert sr.dask.reduce_windows(sr.sum, lazy, 2, axis=0).compute()[1:, 0].tolist() == [
        0.5,
        1.5,
        2.5,
    ]
