"""What the sort of each slice serves: ranks, modes, many quantiles and a large k."""

import numpy as np
import pytest
from scipy import stats

import sycl_reduce as sr
from sycl_reduce._ops.ranks import RANK
from sycl_reduce._ops.slices import check_sortable
from sycl_reduce._ops.types import Types

from ..devices import dtypes, get, put

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
LAYOUTS = [
    ((5003,), 0),
    ((37, 203), 1),
    ((30, 451), 0),
    ((3, 1500, 2), 1),
    ((7, 9), None),
    ((4, 1), 1),
]


def tied(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.integers(-20, 20, shape).astype(dtype)
    if x.dtype.kind == "f":
        odd = rng.choice(np.array([np.nan, -0.0, np.inf, 0.5], dtype), shape)
        return np.where(rng.random(shape) < 0.1, odd, x)
    return np.where(rng.random(shape) < 0.1, np.iinfo(dtype).max, x).astype(dtype)


@pytest.mark.parametrize("dtype", dtypes("f4 f8 i4 u8"))
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_ranks_are_scipys(shape, axis, dtype):
    x = tied(shape, dtype)
    for method in ("average", "min", "max", "dense", "ordinal"):
        expected = stats.rankdata(x[::-1], method, axis=axis, nan_policy="omit")
        np.testing.assert_array_equal(get(sr.rank(put(x)[::-1], axis, method=method)), expected)


def test_a_masked_value_has_no_rank():
    x = np.array([2**31 - 1, 5, 2**31 - 1, 3], "i4")
    found = get(sr.rank(put(x), where=put([False, True, True, True], "?")))
    np.testing.assert_array_equal(found, [np.nan, 2, 3, 1])
    assert sr.rank(np.ma.masked_equal(x, 5)).tolist() == [2.5, None, 2.5, 1]
    assert sr.rank(put(np.ones((0, 3), "f4")), 0).shape == (0, 3)


@pytest.mark.parametrize("dtype", dtypes("f4 f8 i2 u8"))
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_modes_are_scipys(shape, axis, dtype):
    x = tied(shape, dtype)
    for skipna in (False, True) if x.shape[-1] > 1 else (False,):
        expected = stats.mode(x, axis, nan_policy="omit" if skipna else "propagate")
        found = sr.mode(put(x), axis, skipna=skipna)
        np.testing.assert_array_equal(get(found.mode), expected.mode)
        np.testing.assert_array_equal(get(found.count), expected.count)
        assert found.mode.dtype == x.dtype


@pytest.mark.parametrize("shape", [(4001,), (900, 5)])
def test_the_mode_of_each_part(shape):
    x, labels = tied(shape, "i4"), np.random.default_rng(1).integers(-1, 6, shape[0])
    expected = [stats.mode(x[labels == label]) for label in range(6)]
    for given in (put(labels), sr.Grouping(np.where(labels < 0, np.nan, labels))):
        modes, counts = map(get, sr.reduce_groups(sr.mode, put(x), given, 7, fill_value=-99))
        np.testing.assert_array_equal(modes[:6], [each.mode for each in expected])
        np.testing.assert_array_equal(counts[:6], [each.count for each in expected])
        assert (modes[6] == -99).all()
        assert not counts[6].any()
    found = sr.reduce_segments(sr.mode, put(x), [3, 50, 800]).mode
    np.testing.assert_array_equal(
        get(found), [stats.mode(x[3:50]).mode, stats.mode(x[50:800]).mode]
    )
    assert get(sr.reduce_batch(sr.mode, [put([1, 2, 2]), put([5])]).mode).tolist() == [2, 5]


def test_the_mode_of_nothing():
    assert [get(part).tolist() for part in sr.mode(put(np.ones((0, 2), "i4")), 0)] == [[0, 0]] * 2
    assert np.isnan(get(sr.mode(put([np.nan], "f4"), skipna=True).mode))


@pytest.mark.parametrize("method", ["linear", "nearest", "hazen"])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_many_quantiles_are_those_of_a_few(shape, axis, method):
    x, q = put(tied(shape, "f4")), np.linspace(0, 1, 101, dtype="f4")
    assert sr.plan(sr.quantile, x, q, axis).traversal == "sort_runs"
    for op in (sr.nanquantile, sr.quantile):
        many, few = (get(op(x, own, axis, method=method)) for own in (q, q[::33]))
        np.testing.assert_array_equal(many[::33], few)


@pytest.mark.parametrize("mode", ["largest", "smallest"])
@pytest.mark.parametrize("dtype", dtypes("f4 i8"))
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS[:2])
def test_a_large_k(shape, axis, dtype, mode):
    x, k = tied(shape, dtype), shape[axis] - 5
    found = sr.top_k(put(x), k, axis=axis, mode=mode)
    keys = np.where(
        x != x,
        -np.inf,
        stats.rankdata(-x if mode == "largest" else x, "min", axis=axis, nan_policy="omit"),
    )
    expected = keys.argsort(axis, kind="stable").take(range(k), axis)
    np.testing.assert_array_equal(get(found.indices), expected)
    np.testing.assert_array_equal(get(found.values), np.take_along_axis(x, expected, axis))


def test_top_k_can_skip_nan():
    values, indices = map(get, sr.top_k(put([1, np.nan, 3], "f4"), 3, skipna=True))
    np.testing.assert_array_equal(values, [3, 1, np.nan])
    assert indices.tolist() == [2, 0, -1]


def test_weighted_quantiles_of_tiny_slices_take_little_memory():
    x = put(np.ones((1 << 20, 5), "f4"))
    plan = sr.plan(sr.quantile, x, 0.5, 1, weights=x, method="inverted_cdf")
    assert plan.scratch_bytes <= 8 * x.nbytes


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (ValueError, "not a valid method", lambda x: sr.rank(x, method="first")),
        (TypeError, "no order", lambda x: sr.mode(x.astype("c8"))),
        (TypeError, "rank cannot be the op", lambda x: sr.reduce_groups(sr.rank, x, [0, 0])),
        (
            TypeError,
            "only ranks and unweighted quantiles",
            lambda x: sr.reduce_windows(sr.mode, x, 2),
        ),
    ],
)
def test_bad_input(error, cause, call):
    with pytest.raises(error, match=cause):
        call(put([1, 2], "f4"))


@pytest.mark.parametrize(("method", "length"), [("average", 2**23 + 1), ("min", 2**24 + 1)])
def test_ranks_that_float32_would_round_need_float64(method, length):
    request = RANK.bind(Types(np.dtype("f4"), has_fp64=False), method, length)
    check_sortable(request, length - 1)
    with pytest.raises(ValueError, match="without float64, a rank is exact for"):
        check_sortable(request, length)
