import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import dtypes, get, put

pytestmark = pytest.mark.sampled

RNG = np.random.default_rng(0)


def leading(x, k, axis, mode):
    """By a stable sort of dense ranks, with NaN first."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    ranks = np.where(x != x, -x.size - 1, -ranks if mode == "largest" else ranks)
    indices = np.argsort(ranks, axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def check(results, expected):
    (values, indices), (wanted, places) = map(get, results), expected
    np.testing.assert_array_equal(indices, places)
    np.testing.assert_array_equal(values, wanted, strict=True)
    np.testing.assert_array_equal(np.signbit(values[values == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("mode", ["largest", "smallest"])
@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [
        ((7,), 0, 7),
        ((37, 1001), 1, 9),
        ((41, 37), 0, 5),
        ((3, 70_001), 1, 100),
        ((3000, 19), 0, 37),
        ((5000,), 0, 4999),
    ],
)
def test_random_tied_and_constant_data(shape, axis, k, mode):
    noise = RNG.standard_normal(shape, "f4")
    odd = np.where(RNG.random(shape) < 2 / shape[axis], np.copysign(np.nan, noise), noise)
    for x in (odd, np.round(noise / 3), np.zeros_like(noise)):
        check(sr.top_k(put(x), k, axis=axis, mode=mode), leading(x, k, axis, mode))
    check(sr.top_k(put(odd)[::-1], k, axis=axis, mode=mode), leading(odd[::-1], k, axis, mode))


@pytest.mark.parametrize("dtype", dtypes("f4 f8 u4 i8"))
@pytest.mark.parametrize(("shape", "k"), [((5, 20_001), 17), ((1, 700_003), 64), ((9, 601), 1)])
def test_a_few_of_long_rows_in_any_order(dtype, shape, k):
    steps = np.broadcast_to(np.arange(shape[1]), shape)
    ends = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    patterns = [steps, steps[:, ::-1], steps // 999, steps % 129, RNG.permuted(steps, axis=1)]
    for x in [*(p.astype(dtype) for p in patterns), np.full(shape, ends.min, dtype)]:
        check(sr.top_k(put(x), k), leading(x, k, 1, "largest"))
        check(sr.top_k(put(x)[::-1, ::-1], k), leading(x[::-1, ::-1], k, 1, "largest"))


@pytest.mark.parametrize("dtype", dtypes("? i1 i4 u4 i8 u8 f2 f8"))
def test_the_ends_of_every_type(dtype):
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo("u1" if dtype.kind == "b" else dtype)
    for size, k in ((9, 9), (900, 800), (9000, 30)):
        x = np.array([info.min, info.max, 0, 1], dtype)[RNG.integers(0, 4, size)]
        mode = "largest" if dtype.itemsize % 8 else "smallest"
        check(sr.top_k(put(x), k, mode=mode), leading(x, k, 0, mode))


def test_ties_flat_indices_and_nothing():
    assert get(sr.top_k(put(np.tile([1, 7, 7, 3], 10)), 3)[1]).tolist() == [
        1,
        2,
        5,
    ]  # pytorch#27542
    x = RNG.standard_normal((30, 40), "f4")
    check(sr.top_k(put(x).T, 4, axis=None), leading(x.T.ravel(), 4, 0, "largest"))
    assert sr.top_k(put(x), 0, axis=0)[0].shape == (0, 40)


@pytest.mark.parametrize("length", [6, 70_000])
def test_a_mask_may_leave_too_few(length):
    x = np.arange(length, dtype="f4")
    values, indices = sr.top_k(put(x), 4, where=put((x == 1) | (x == 3)))
    np.testing.assert_array_equal(get(values), [3, 1, np.nan, np.nan])
    assert get(indices).tolist() == [3, 1, -1, -1]
    assert sr.top_k(np.ma.masked_greater(x, 1), 3)[0].tolist() == [1, 0, None]


def test_of_groups():
    x, labels = RNG.standard_normal(90_000, "f4"), (RNG.random(90_000) < 0.001).astype("i1")
    values, indices = map(get, sr.reduce_groups(sr.top_k, put(x), put(labels), 3, k=2))
    for label in (0, 1):
        check(
            (values[label], indices[label]),
            leading(np.where(labels == label, x, -9), 2, 0, "largest"),
        )
    assert indices[2].tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("past the axis", {"k": 4}),
        ("negative", {"k": -1}),
        ("mode must be", {"k": 1, "mode": "top"}),
    ],
)
def test_bad_input(cause, options):
    with pytest.raises(ValueError, match=cause):
        sr.top_k(put([1, 2, 3]), **options)
