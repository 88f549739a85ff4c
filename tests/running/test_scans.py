import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sycl_reduce as sr

from ..devices import available, dtypes, get, put

pytestmark = pytest.mark.sampled

RNG = np.random.default_rng(0)
PANEL = sr.TilePolicy(wg_n=8, wg_m=4, k=32, sg_n=4, sg_m=2)
LAYOUTS = [
    ((7,), 0),
    ((150_001,), 0),
    ((37, 203), 1),
    ((41, 150), 0),
    ((9001, 3), 0),
    ((9001, 17), 0),
    ((3, 5000, 2), 1),
]
EPS = np.finfo("f4").eps


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_every_prefix_has_the_bound_of_a_sum(shape, axis):
    x = (RNG.standard_normal(shape) * 10 ** RNG.uniform(-3, 3, shape) + 1).astype("f4")
    exact, bound = (np.cumsum(own, axis, "f8") for own in (x, abs(x)))
    for policy in (None, PANEL):
        result = get(sr.cumsum(put(x), axis, policy=policy))
        assert (abs(result - exact) <= 4 * EPS * bound).all()
        assert result.tobytes() == get(sr.cumsum(put(x), axis, policy=policy)).tobytes()
    backwards = np.flip(get(sr.cumsum(put(np.flip(x, axis)), axis, reverse=True)), axis)
    assert (abs(backwards - exact) <= 4 * EPS * bound).all()


@settings(max_examples=30)
@given(
    st.integers(0, 999),
    st.sampled_from([0, 0.5, 0.999]),
    st.sampled_from([1, 8, 36]),
    st.booleans(),
)
def test_a_sum_of_non_negative_values_never_falls_or_moves_at_a_zero(
    seed, zeros, decades, is_panel
):
    rng = np.random.default_rng(seed)
    x = (10 ** rng.uniform(-decades, decades, 100_003) * (rng.random(100_003) >= zeros)).astype(
        "f4"
    )
    result = get(sr.cumsum(put(x), policy=PANEL if is_panel else None))
    assert (result[1:] >= result[:-1]).all()
    assert (result[1:] == result[:-1])[x[1:] == 0].all()


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        (
            "logcumsumexp",
            [-np.inf, -np.inf, 0, 1000, np.inf, np.inf, np.nan, 1],
            [-np.inf, -np.inf, 0, 1000, np.inf, np.inf, np.nan, np.nan],
        ),  # pytorch#52213
        ("cummax", [2, np.nan, 5, 1], [2, np.nan, np.nan, np.nan]),  # mlx#4274
        ("cummin", [2, 3, -np.inf, 1], [2, 2, -np.inf, -np.inf]),
        ("cumsum", [3e38, 3e38, -3e38], [3e38, np.inf, 3e38]),
        ("nancumsum", [np.nan, 1, np.nan, 2], [0, 1, 1, 3]),
        ("cumprod", [2.0**100, 2.0**100, 2.0**-120], [2.0**100, np.inf, 2.0**80]),
        ("nancumprod", [np.nan, 3, 2], [1, 3, 6]),
    ],
)
def test_hard_cases(name, x, expected):
    np.testing.assert_array_equal(get(getattr(sr, name)(put(x, "f4"))), np.float32(expected))


def test_a_narrow_sum_does_not_stall():  # numpy#24443
    assert get(sr.cumsum(put(np.r_[2**24, np.ones(1000)], "f4")))[-1] == 16778216
    assert get(sr.cumsum(put(np.full(6000, 0.5, "f2"))))[-1] == 3000


@pytest.mark.parametrize("dtype", dtypes("? i1 u8 f2 f8 c8"))
def test_dtypes_are_numpys(dtype):
    x = RNG.integers(0, 3, (40, 37)).astype(dtype)
    np.testing.assert_array_equal(get(sr.cumsum(put(x), 1)), np.cumsum(x, 1), strict=True)
    np.testing.assert_array_equal(get(sr.cummax(put(x), 0)), np.maximum.accumulate(x), strict=True)


def test_flattening_in_c_order():
    x = RNG.integers(-9, 9, (30, 70), "i4")
    for own, on in (
        (x, put(x)),
        (x.T, put(x).T),
        (x[:, ::3], put(x)[:, ::3]),
        (x[0, 0], put(x[0, 0])),
    ):
        np.testing.assert_array_equal(get(sr.cumsum(on)), np.cumsum(own), strict=True)
    lazy = sr.lazy(put(x)) * put(x[0])
    expected = np.cumsum((x * x[0] * (x > 0)).ravel()[::-1])[::-1]
    np.testing.assert_array_equal(get(sr.cumsum(lazy, where=put(x > 0), reverse=True)), expected)


def test_a_wrong_out_is_refused_before_the_flat_copy():
    x, out = put(np.ones((6, 4), "f4")).T, put(np.zeros(5, "f4"))
    with pytest.raises(ValueError, match=r"out has shape \(5,\), but the result has shape \(24,\)"):
        sr.plan(sr.cumsum, x, out=out)


def test_a_fill_value_that_no_result_needs_stays_on_its_device():
    found = sr.cumsum(put(np.ones(3, "f4")), 0, fill_value=put(0, "f4"))
    assert get(found).tolist() == [1, 2, 3]


@pytest.mark.parametrize("shape", [(0,), (5,), (0, 3), (3, 0), (2000, 9)])
def test_include_initial(shape):
    x = RNG.integers(1, 3, shape)
    for name in ("cumulative_sum", "cumulative_prod"):
        expected = getattr(np, name)(x, axis=0, include_initial=True)
        np.testing.assert_array_equal(
            get(getattr(sr, name)(put(x), axis=0, include_initial=True)), expected
        )


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_out_may_be_the_input(shape, axis):
    x = RNG.integers(-9, 9, shape).astype("f4")
    on = put(x)
    assert sr.cumsum(on, axis, out=on) is on
    np.testing.assert_array_equal(get(on), np.cumsum(x, axis))


def test_out_may_overlap_or_have_another_type():
    x = np.arange(5000, dtype="f4") % 3
    on, wide = put(x), put(np.zeros(10_000, "i4"))
    sr.cumsum(on[:-1], out=on[1:])
    np.testing.assert_array_equal(get(on)[1:], np.cumsum(x[:-1]))
    sr.cumsum(put(x), out=wide[::-2])
    np.testing.assert_array_equal(get(wide)[::-2], np.cumsum(x))


def test_masked_values_stay_masked():
    x = np.ma.masked_equal([[1, 0], [5, 2]], 0)
    assert sr.cumsum(x).tolist() == [1, None, 6, 8]
    assert sr.cummax(x.T).tolist() == [1, 5, None, 5]
    assert sr.cumsum(x, 0, reverse=True).tolist() == [[6, None], [5, 2]]


def test_any_reduction_can_be_a_scan():
    x = RNG.standard_normal(3000, "f4")
    best = get(sr.reduce_prefixes(sr.argmax, put(x)))
    np.testing.assert_array_equal(x[best], np.maximum.accumulate(x))
    means = get(sr.reduce_prefixes(sr.mean, put(x), weights=put(np.ones_like(x)), min_count=2))
    expected = np.cumsum(x, dtype="f8") / np.arange(1, 3001)
    np.testing.assert_allclose(means, np.r_[np.nan, expected[1:]], atol=1e-6)
    assert sr.reduce_prefixes(sr.sum, put([1, 2]), min_count=1).dtype == np.int64
    assert sr.reduce_prefixes(sr.sum, put([1, 2]), min_count=2).dtype == available("f8")


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (ValueError, "axis is required", lambda x: sr.cumulative_sum(x.reshape(2, 2))),
        (ValueError, "out of bounds", lambda x: sr.cumsum(x, 1)),
        (TypeError, "integer", lambda x: sr.cumsum(x, (0,))),
        (ValueError, "out has shape", lambda x: sr.cumsum(x, out=x[1:])),
        (TypeError, "op must be", lambda x: sr.reduce_prefixes(sr.cumsum, x)),
    ],
)
def test_bad_input(error, cause, call):
    with pytest.raises(error, match=cause):
        call(put([1, 2, 3, 4], "f4"))
