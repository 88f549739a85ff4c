"""The other byte order and bfloat16, which kernels decode as they load."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import sycl_reduce as sr

from ..devices import dtypes, is_cpu
from ..reference import check, compare, sample

pytestmark = pytest.mark.sampled


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


@pytest.mark.parametrize("dtype", dtypes("i2 u4 u8 f2 f4 f8 c8"), ids=str)
def test_the_other_byte_order(dtype):
    x = sample((67, 132), dtype)
    check("describe", x, 0, on=swapped(x))
    check("sum", x, 1, on=swapped(x))
    check("count_nonzero", x, None, on=swapped(x))
    np.testing.assert_array_equal(sr.first(sr.lazy(swapped(x)) + 0, axis=()), x)


def test_every_operand_has_its_own_byte_order():
    x, w, labels = sample(3000, "f4"), abs(sample(3000, "i2")) // 2, np.arange(3000, dtype="i2") % 3
    expected = sr.reduce_groups(sr.var, x, labels, weights=w)
    for given in ((swapped(x), w, labels), (x, swapped(w), swapped(labels))):
        result = sr.reduce_groups(sr.var, given[0], given[2], weights=given[1])
        np.testing.assert_array_equal(result, expected)
    assert sr.reduce_batch(sr.max, [x, swapped(x)]).tolist() == [x.max()] * 2
    assert sr.reduce_segments(sr.max, swapped(x), swapped(np.array([0, 3000]))) == x.max()


@pytest.mark.parametrize("dtype", [">f4", bfloat16])
def test_it_is_read_in_place(dtype):
    plan = sr.plan(sr.sum, np.zeros(1 << 23, dtype))
    assert plan.reduced == (1 << 23,) or not is_cpu()


def test_bfloat16_accumulates_in_float32():
    total = sr.sum(np.full(4096, 0.5, bfloat16))  # ml_dtypes#63
    assert (total, total.dtype) == (2048, "f4")


@pytest.mark.parametrize("name", ["nanvar", "nanargmax", "count_nonzero", "nanmin"])
def test_bfloat16_counts_as_its_float32(name):
    x = sample((67, 132), "f4", nans=0.1).astype(bfloat16)
    for axis in (0, 1):
        compare(name, getattr(sr, name)(x, axis), x.astype("f4"), axis)


def test_every_bfloat16():
    x = np.arange(1 << 16, dtype="u2").view(bfloat16)
    np.testing.assert_array_equal(sr.first(+sr.lazy(x), axis=()), x.astype("f4"))
    assert sr.count(x) == (1 << 16) - 254
    assert sr.sum(x[16256:16512], dtype=int) == x[16256:16512].astype("f4").astype(int).sum()


@pytest.mark.parametrize("dtype", [bfloat16, ">f4"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_layer_rounds_its_float32_output_once(dtype, order):
    x = np.asarray(sample((40, 68), "f4", nans=0.001), dtype, order=order)
    weight, native = sample(68, "f4", 1).astype(dtype), x.dtype.newbyteorder("=")
    result = sr.nn.layer_norm(x, 68, weight, weight)
    wide = sr.nn.layer_norm(x.astype("f4"), 68, *[weight.astype("f4")] * 2)
    assert result.dtype == native
    np.testing.assert_array_equal(result.astype("f4"), wide.astype(native).astype("f4"))


@pytest.mark.parametrize("dtype", [bfloat16, ">f4"])
def test_running_statistics_are_moved_in_their_own_type(dtype):
    x, mean, var = np.array([[1, 8], [3, 0]], dtype), np.zeros(2, dtype), np.ones(2, dtype)
    sr.nn.batch_norm(x, mean, var, training=True, momentum=0.5)
    assert [mean.astype("f4").tolist(), var.astype("f4").tolist()] == [[1, 2], [1.5, 16.5]]


def test_softmax_casts_to_and_from_bfloat16():
    x = np.ones(4, "f4")
    assert sr.nn.softmax(x, 0, dtype=bfloat16).dtype == bfloat16
    assert sr.nn.softmax(x.astype(bfloat16), 0, dtype="f4").tolist() == [0.25] * 4
