import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import dtypes, get, put
from ..reference import check

pytestmark = pytest.mark.sampled

FLOATS = pytest.mark.parametrize("dtype", dtypes("f4 f8"), ids=str)
POLICIES = [None, sr.TilePolicy(4, 2, 16, 2, 1)]


def any_finite(shape, dtype, seed):
    """Uniform in their bits, so every exponent turns up."""
    bits = np.random.default_rng(seed).bytes(int(np.prod(shape)) * dtype.itemsize)
    x = np.frombuffer(bits, dtype).reshape(shape)
    return np.where(np.isfinite(x), x, 0)


@FLOATS
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_any_finite_values(dtype, axis, policy):
    check("sum", any_finite((131, 43), dtype, 0), axis, exact=True, policy=policy)
    check(
        "sum",
        np.random.default_rng(1).standard_normal((131, 43)).astype(dtype),
        axis,
        exact=True,
        policy=policy,
    )


@FLOATS
@pytest.mark.parametrize("policy", POLICIES)
def test_what_cancellation_leaves_in_any_order(dtype, policy):
    x, left = any_finite(20_000, dtype, 2), np.finfo(dtype).smallest_subnormal * 3
    values = np.concatenate([x, -x, [left]])
    for seed in range(3):
        shuffled = np.random.default_rng(seed).permutation(values)
        assert get(sr.sum(put(shuffled), exact=True, policy=policy)) == left


@FLOATS
def test_rounding_is_to_nearest_even_at_every_exponent(dtype):
    info = np.finfo(dtype)
    base = 2.0 ** np.arange(info.minexp, info.maxexp)
    half, tiny = base * (float(info.eps) / 2), np.full_like(base, info.smallest_subnormal)
    odd = base * (1 + float(info.eps))
    top = np.array([[info.max, half[-1], nudge] for nudge in (0, -tiny[0])])
    table = np.concatenate(
        [top, *(np.stack([b, half, n * tiny], 1) for b in (base, odd) for n in (-1, 0, 1))]
    )
    check("sum", np.concatenate([table, -table]).astype(dtype), 1, exact=True)


def test_values_that_are_not_finite():
    x = put([[np.inf, 1, 2], [np.inf, -np.inf, 1], [3e38, 3e38, -np.inf], [np.nan, 1, 2]], "f4")
    np.testing.assert_array_equal(get(sr.sum(x, 1, exact=True)), [np.inf, np.nan, -np.inf, np.nan])
    np.testing.assert_array_equal(get(sr.nansum(x, 1, exact=True)), [np.inf, np.nan, -np.inf, 3])


def test_initial_and_where_are_part_of_the_sum():
    x = put([2.0**30, 1, 5], "f4")
    assert get(sr.sum(x, exact=True, initial=-(2.0**30), where=[True, True, False])) == 1


@pytest.mark.parametrize("dtype", ["f2", "c8"])
def test_other_floats_are_refused(dtype):
    with pytest.raises(TypeError, match="float32 or float64"):
        sr.sum(put([1], dtype), exact=True)
