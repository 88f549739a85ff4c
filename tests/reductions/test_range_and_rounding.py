"""Terms that are far apart, or out of range, on the way to a result that is neither."""

from fractions import Fraction

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import available, dtypes, get, put
from ..reference import precise, rounded, rows
from .test_accuracy import FLOATS, LAYOUTS, normal

pytestmark = [pytest.mark.long, pytest.mark.sampled]


def assert_within(result, value, eps):
    info = np.finfo(get(result).dtype)
    np.testing.assert_allclose(get(result), value, rtol=eps * info.eps, atol=0)


def with_one_in_each_slice(x, axis, value, seed=0):
    table = np.moveaxis(x, axis, -1) if axis is not None else x.reshape(1, -1)
    places = np.random.default_rng(seed).integers(0, table.shape[-1], table.shape[:-1])
    np.put_along_axis(table, places[..., None], value, -1)
    return x


def log_of_sum(x, axis):
    terms = np.sort(np.exp(precise(rows(x, axis))), -1)
    return np.log1p(terms[..., :-1].sum(-1))


def test_reported_values():
    assert_within(sr.logsumexp(put([0, -17], "f4")), 4.1399376e-8, 4)  # scipy#18295
    tiny = put([1e-25, 1e-25], "f4")
    assert_within(sr.average(put([1e-25, 3e-25], "f4"), weights=tiny), 2e-25, 4)
    ends = sr.nn.layer_norm(put([3e38, -3e38, 3e38], "f4"), 3)
    assert_within(ends, [0.5**0.5, -(2**0.5), 0.5**0.5], 8)


@LAYOUTS
@FLOATS
def test_small_terms_beside_a_dominant_one(shape, axis, policy, dtype):
    x = with_one_in_each_slice((normal(shape) - 60).astype(dtype), axis, 0)
    assert_within(sr.logsumexp(put(x), axis, policy=policy), log_of_sum(x, axis), 8)
    if axis is not None:
        top = get(sr.nn.log_softmax(put(x), axis)).max(axis)
        assert_within(top, -log_of_sum(x, axis), 8)


def test_a_dominant_term_in_a_group_or_segment():
    x = put([-17, 0, 0, -20, 0, 0], "f4")
    value = np.log1p([np.exp(-17), np.exp(-20), 1])
    assert_within(sr.reduce_segments(sr.logsumexp, x, [0, 2, 4, 6]), value, 4)
    assert_within(sr.reduce_groups(sr.logsumexp, x, [0, 0, 1, 1, 2, 2]), value, 4)


@LAYOUTS
@pytest.mark.parametrize("dtype", dtypes("f4 f8 c8"), ids=str)
def test_a_product_is_rounded_about_once(shape, axis, policy, dtype):
    x = (1 + 1e-4 * normal(shape) + 1e-4j * normal(shape, 1)).astype("c16")
    x = (x if dtype.kind == "c" else x.real).astype(dtype)
    # Long double's own roundings show beside float64.
    bound = 1 + rows(x, axis).shape[-1] * (1e-4 if dtype == "f8" else np.finfo(dtype).eps)
    assert_within(sr.prod(put(x), axis, policy=policy), precise(rows(x, axis)).prod(-1), bound)


def test_a_product_keeps_zeros_and_infinities():
    x = np.array([[-0.0, 3.3], [np.inf, -1.1], [np.inf, 0], [1e-30, -1e-30]], "f4")
    result = get(sr.prod(put(x), 1))
    np.testing.assert_array_equal(result, [0, -np.inf, np.nan, 0])
    assert np.signbit(result[[0, 3]]).all()


@LAYOUTS
@pytest.mark.parametrize("dtype", dtypes("f4 f8 c8"), ids=str)
def test_weights_at_any_scale(shape, axis, policy, dtype):
    values, weights = 4 + normal(shape), 1 + normal(shape, 1) ** 2
    if dtype.kind == "c":
        values, weights = values * (1 + 2j), weights * (3 - 1j)
    far = float(np.finfo(dtype).max) ** 0.7
    mixed = np.where(normal(shape, 2) > 1, far, 1)
    for x_scale, weight_scale in [(far, far), (1 / far, 1 / far), (far, mixed), (1, 1)]:
        x, w = (values * x_scale).astype(dtype), (weights * weight_scale).astype(dtype)
        value = (precise(rows(x, axis)) * rows(w, axis)).sum(-1) / precise(rows(w, axis)).sum(-1)
        assert_within(sr.average(put(x), axis, put(w), policy=policy), value, 8)


@FLOATS
@pytest.mark.parametrize("length", [4, 100, 300_000])
def test_products_that_overflow_and_cancel_or_underflow_and_add_up(dtype, length):
    info = np.finfo(dtype)
    x, y = np.zeros((2, length), dtype)
    x[[0, -1]], y[[0, -1]] = 2.0 ** (info.maxexp - 2), [256, -255]
    assert get(sr.vecdot(put(x), put(y))) == x[0]
    x[:], y[:] = info.smallest_normal, info.eps / 4
    assert get(sr.vecdot(put(x), put(y))) == info.smallest_subnormal * (length // 4)
    x[-1] = np.inf
    assert get(sr.vecdot(put(x), put(y))) == np.inf


@pytest.mark.parametrize("dtype", dtypes("i4 u4 i8 u8 f8"), ids=str)
@pytest.mark.parametrize("result", dtypes("f4 f8"), ids=str)
def test_an_exact_sum_rounds_no_value(dtype, result):
    big = 2 ** min(53, 8 * dtype.itemsize - 2)
    cases = [[big + 1, -big], [2**24, 1, 2.0**-40], [2**24, 1], [2**24 + 2, 1, -(2.0**-40)]]
    if dtype.kind != "f":
        ends = np.iinfo(dtype)
        cases = [
            [big + 1, -big if ends.min else 1],
            [ends.max] * 999 + [ends.min] * 998,
            [2**24, 1],
        ]
    for values in cases:
        value = rounded(sum(map(Fraction, np.array(values, dtype).tolist()), Fraction(2)), result)
        assert get(sr.sum(put(values, dtype), dtype=result, exact=True, initial=2)) == value


@pytest.mark.parametrize(
    ("call", "x", "out", "value"),
    [
        (sr.ptp, np.array([-30000, 9, 10000], "i2"), "i4", 40000),  # numpy#16234
        (sr.ptp, np.array([-100, 100], "i1"), "f4", 200),
        (sr.ptp, np.array([-(2**63), 2**63 - 1]), "u8", 2**64 - 1),
        (sr.ptp, np.array([-60000, 60000], "f2"), "f4", 120000),
        (sr.ptp, np.array([-60000, 60000], "f2"), "i4", 120000),
        (sr.sum, np.array([60000, 60000], "f2"), "i4", 120000),
        (sr.prod, np.array([300, 300], "f2"), "f4", 90000),
        (sr.var, np.array([-300, 300], "f2"), "i4", 90000),
        (lambda x, out: sr.vecdot(x, x, out), np.array([100, 100], "i1"), "i4", 20000),
        (lambda x, out: sr.vecdot(x, x, out), np.array([100, 100], "u1"), "f4", 20000),
        (lambda x, out: sr.vecdot(x, x, out), np.array([300, 300], "f2"), "f4", 180000),
        (lambda x, out: sr.max(x, out=out, initial=70000), np.array([1], "f2"), "f4", 70000),
    ],
)
def test_nothing_is_computed_in_a_narrower_type_than_out(call, x, out, value):
    assert get(call(put(x), out=put(0, out))).item() == value


@FLOATS
@pytest.mark.parametrize("length", [3, 3000])
def test_layers_at_the_ends_of_the_range(dtype, length):
    signs = np.where(np.arange(2 * length).reshape(2, length) % 3 == 1, -1, 1)
    largest = np.finfo(dtype).max * dtype.type(0.9)
    x, value = put(signs * largest, dtype), np.where(signs > 0, 0.5**0.5, -(2**0.5))
    assert_within(sr.nn.layer_norm(x, length), value, 16)
    assert_within(sr.nn.batch_norm(x.T, None, None, training=True), value.T, 16)
    assert_within(sr.nn.rms_norm(x, length), signs, 16)
    mean, var = put([largest] * length, dtype), put([16] * length, dtype)
    assert_within(sr.nn.batch_norm(x, mean, var, eps=0), (signs - 1) / 4 * largest, 4)


@pytest.mark.fp64
def test_float32_inference_keeps_a_float64_mean():
    result = sr.nn.batch_norm(put([[1e6]], "f4"), put([1e6 + 0.01]), put([1.0]), eps=0)
    assert_within(result, [[-0.01]], 4)


def test_the_0_norm_counts_past_float32s_integers():
    x = np.broadcast_to(np.array([0, -0.0, np.nan, 1e-45], "f4"), (2**24 + 2, 4))
    result = sr.vector_norm(x, ord=0)
    assert (result, result.dtype) == (2**25 + 4, available("f4"))


@pytest.mark.parametrize("dtype", dtypes("f4 f8"))
@pytest.mark.parametrize(
    "route",
    [
        lambda op, x, **options: op(x, **options),
        lambda op, x, **options: op(x[:77], **{name: w[:77] for name, w in options.items()}),
        sr.reduce_prefixes,
        lambda op, x, **options: sr.reduce_windows(op, x, 300, min_count=1, **options),
        lambda op, x, **options: sr.reduce_groups(op, x, np.arange(3000) % 7, **options),
        lambda op, x, **options: sr.reduce_decayed(op, x, 0.25, **options),
    ],
    ids=["all", "few", "prefixes", "windows", "groups", "decay"],
)
def test_the_largest_floats_have_a_finite_mean_and_deviation(route, dtype):
    x, weights = np.full(3000, np.finfo(dtype).max), put(np.arange(3000) % 7 / 3 + 1, dtype)
    for options in ({}, {"weights": weights}):
        np.testing.assert_allclose(get(route(sr.mean, put(x), **options)), x[0], rtol=1e-6)
    x[::2] *= -1
    assert np.isfinite(get(route(sr.std, put(x)))).all()
