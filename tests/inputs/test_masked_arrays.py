"""numpy.ma is the reference."""

import pickle

import numpy as np
import pytest

import sycl_reduce as sr

from ..containers import Chunked
from ..devices import get, put
from ..reference import sample

pytestmark = pytest.mark.sampled


def masked(shape, dtype, seed=0):
    """Column 1 and row 2 have no value, and what is hidden would spoil any result."""
    mask = np.random.default_rng(seed + 9).random(shape) < 0.3
    mask[2], mask[:, 1] = True, True
    spoiler = np.nan if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max
    return np.ma.array(np.where(mask, spoiler, sample(shape, dtype, seed)), dtype, mask=mask)


def assert_like(result, expected):
    assert isinstance(result, np.ma.MaskedArray)
    np.testing.assert_array_equal(result.mask, np.ma.getmaskarray(expected))
    np.testing.assert_allclose(result.filled(0), expected.filled(0), rtol=2e-5, atol=1e-5)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["sum", "mean", "var", "min", "ptp", "all"])
@pytest.mark.parametrize(("dtype", "axis"), [("f4", 0), ("u1", 1)])
def test_a_slice_with_no_value_is_masked(name, dtype, axis):
    x = masked((70, 67), dtype)
    for data in (x, Chunked(x, (8, 16))):
        assert_like(getattr(sr, name)(data, axis), getattr(np.ma, name)(x, axis))


def test_single_results():
    x = masked((5, 4), "i2")
    assert (type(sr.max(x)), sr.max(x)) == (np.int16, x.max())
    assert sr.max(x[2]) is sr.sum(x[:0]) is sr.argmin(x[:, 1]) is np.ma.masked
    assert sr.max(x[2], initial=3) == 3


def test_counts_are_not_masked():
    x = masked((9, 5), "f4")
    found = sr.describe(x, 0, keepdims=True)
    assert found.count.tolist() == [x.count(0).tolist()] == [sr.count(x, 0).tolist()]
    assert_like(found.max, x.max(0, keepdims=True))
    assert_like(sr.argmax(x, 0), np.ma.array(x.argmax(0), mask=x.mask.all(0)))


def test_an_array_with_no_mask_gives_a_masked_array():
    assert_like(sr.sum(x := np.ma.array([[1, 2], [3, 4]]), 0), x.sum(0))


def test_each_operands_mask_moves_with_it():
    x, y, w = masked((6, 6), "f4"), masked((6, 6), "f4", 1), np.ma.masked_equal(np.arange(6.0), 4)
    w, where = w.astype("f4"), np.ma.array(np.arange(6) > 0, mask=np.arange(6) == 5)
    visible = np.ma.array(x, mask=~where.filled(False) | x.mask)
    assert_like(sr.mean(x, 0, weights=w, where=where), np.ma.average(visible, 0, w))
    assert_like(sr.vecdot(x, w, axis=0), (x * w[:, None]).sum(0))
    assert_like(sr.covariance(x, y, 1), (x * y).mean(1) - (x + 0 * y).mean(1) * (y + 0 * x).mean(1))


def test_an_expression_is_masked_where_it_reads_a_masked_value():
    x, y = masked((8, 7), "f4"), masked((8, 7), "f4", 1)[3]
    assert_like(sr.sum(abs(sr.lazy(x) - y), 0), abs(x - y).sum(0))
    chosen = np.arange(8)[:, None] % 2 == 0
    assert_like(sr.sum(np.where(chosen, sr.lazy(x), 1), 0), np.ma.where(chosen, x, 1).sum(0))


def test_a_device_array_skips_what_its_weights_hide():
    weights = np.ma.masked_equal(np.array([1, -9, 3], "f4"), -9)
    assert get(sr.mean(put([2, 100, 6], "f4"), weights=weights)) == 5


def test_out_must_be_able_to_hold_the_mask():
    x, out = masked((5, 4), "f4"), np.ma.masked_all(4, "f4")
    assert sr.sum(x, 0, out=out) is out
    assert_like(out, x.sum(0))
    with pytest.raises(ValueError, match="out must be a masked array"):
        sr.sum(x, 0, out=np.zeros(4, "f4"))


@pytest.mark.usefixtures("small_pieces")
def test_collections():
    x, offsets = masked((900, 3), "i2"), [0, 2, 3, 3, 900]
    parts = [x[:2], x[2:3], x[3:3], x[3:]]
    expected = np.ma.stack([p.max(0) if len(p) else np.ma.masked_all(3, "i2") for p in parts])
    labels = np.ma.array(np.repeat([0, 1, 3], [2, 1, 897]))
    for data in (x, Chunked(x, (50, 3))):
        assert_like(sr.reduce_segments(sr.max, data, offsets), expected)
        assert_like(sr.reduce_groups(sr.max, data, labels), expected)
    filled = sr.reduce_segments(sr.max, x, offsets, fill_value=-1)
    assert filled.tolist() == expected.filled(-1).tolist()
    by_member = sr.reduce_batch(sr.max, [x.data[:1, 0], *parts])
    assert by_member.tolist() == [x.data[0, 0], *expected.max(1).tolist()]


def test_a_masked_label_skips_its_row_and_a_masked_offset_is_refused():
    keys = np.ma.masked_equal(np.array([0, 255, 1], "u1"), 255)
    assert sr.reduce_groups(sr.sum, [1, 2, 4], keys).tolist() == [1, 4]
    with pytest.raises(TypeError, match="masked"):
        sr.reduce_segments(sr.sum, [1, 2, 4], keys)


@pytest.mark.fp64
@pytest.mark.parametrize("later", ["i2", "f4"])
def test_moments_remember_an_output_with_no_value(later):
    first, moments = masked((5, 4), "i2"), sr.Moments(axis=0)
    moments.update(first)
    moments = pickle.loads(pickle.dumps(moments))
    assert_like(moments.result().min, first.min(0))
    moments.update(second := np.array([[7, 300, 7, 7]], later))
    for name in ("min", "max", "mean"):
        expected = getattr(np.ma.vstack([first, second]), name)(0)
        np.testing.assert_allclose(getattr(moments.result(), name), expected, rtol=1e-6)
