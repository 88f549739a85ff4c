"""Inputs on which other libraries went wrong."""

import numpy as np
import pytest
from numpy import inf, nan

import sycl_reduce as sr

from .devices import arrays, available, get, put


def changed(x, index, value):
    x[index] = value
    return x


def case(report, op, x, value, dtype=None, marks=(), **options):
    return pytest.param(
        op, np.asarray(x, dtype), options, value, id=f"{report}-{op.__name__}", marks=marks
    )


FP64 = pytest.mark.fp64
CASES = [
    case(
        "numpy#22956", sr.sum, changed(np.ones((1025, 2), "f4"), 0, 2**24), [16778240] * 2, axis=0
    ),
    case("numpy#14691", sr.std, np.full((50000, 2), 1000.1, "f4"), [0, 0], axis=0),
    case(
        "bottleneck#462", sr.nanmean, changed(np.full(100000, 3001, "f4"), np.s_[::1000], nan), 3001
    ),
    case("numpy#8786", sr.sum, [1e16, 3, -1e16, 4], 7, exact=True),
    case(
        "flox#422",
        sr.var,
        3e9 + np.array([[0, 1, 2, 3], [10, 10, 14, 14]]),
        [1.25, 4],
        marks=FP64,
        axis=1,
    ),
    case("datatable#314", sr.mean, [2, inf, 5], inf),
    case("cumo#430", sr.var, [[4, 6, inf], [inf, 4, 6]], [nan, nan], axis=1),
    case("torch-xpu-ops#3330", sr.std, [-3e20, 3e20], 3e20, "f4"),
    case("pytorch#44350", sr.mean, [2e38] * 4, 2e38, "f4"),
    case("dpnp#1635", sr.var, [1, 2, 6], nan, ddof=5),
    case(
        "numpy#19097", sr.vector_norm, [[3e25, 4e25], [3e-25, 4e-25]], [5e25, 5e-25], "f4", axis=1
    ),
    case("numpy#19097-half", sr.vector_norm, [300, 400], 500, "f2"),
    case(
        "jax#1626", sr.logsumexp, [[-inf] * 3, [inf, 1, 1], [-inf, -inf, 2]], [-inf, inf, 2], axis=1
    ),
    case("numpy#21941", sr.var, [-20, 20] * 200, 400, "f2"),
    case("pytorch#10370", sr.argmax, changed(np.zeros(5000), [37, 2048, 4999], 9), 37),
    case("jax#6764", sr.argmax, [7, 9, nan, 11, nan], 2),
    case("jax#6764", sr.argmin, [7, 9, nan, 11, nan], 2),
    case("cupy#7424", sr.argmax, [-inf] * 3, 0),
    case("cupy#7424", sr.argmin, [255] * 3, 0, "u1"),
    case("dpnp#1352", sr.sum, np.zeros((3, 0)), [0] * 3, axis=1),
    case("dpnp#1352", sr.all, np.zeros((3, 0)), [True] * 3, axis=1),
    case("dpnp#1352", sr.mean, np.zeros((3, 0)), [nan] * 3, axis=1),
    case("dpctl#1456", sr.max, np.zeros((0, 5)), [], axis=1),
    case(
        "dpctl#1455",
        sr.max,
        np.arange(30).reshape(5, 2, 3) * 7 % 11,
        [[9, 10, 10], [10, 9, 9]],
        axis=0,
    ),
    case("bottleneck#83", sr.sum, [10**9] * 3, 3_000_000_000, "i4"),
    case("bottleneck#83", sr.mean, [2**62] * 4, 2**62, "i8"),
]


@pytest.mark.parametrize("policy", [None, sr.TilePolicy(4, 2, 16, 2, 1)], ids=["default", "panel"])
@pytest.mark.parametrize(("op", "x", "options", "value"), CASES)
def test_case(op, x, options, value, policy):
    result = get(op(put(x), policy=policy, **options))
    value = np.asarray(value, result.dtype)
    if op is sr.vector_norm:
        np.testing.assert_array_max_ulp(result, value, 1)
    else:
        np.testing.assert_array_equal(result, value, strict=True)


def test_describe_gives_an_infinite_mean():
    assert get(sr.describe(put([2, inf, 5])).mean) == inf


def test_max_over_an_empty_axis():
    with pytest.raises(ValueError, match="zero-size"):
        sr.max(put(np.zeros((0, 5))), axis=0)


def test_reversed_input_and_out():
    out = put(np.empty(4))[::-1]
    sr.max(put(np.arange(12.0).reshape(3, 4))[::-1, ::-1], axis=0, out=out)
    assert get(out).tolist() == [11, 10, 9, 8]


def test_integer_variance_is_in_the_widest_float():
    result = get(sr.var(put([1, 2, 4], "i4")))
    assert result.dtype == available("f8")
    assert result == pytest.approx(1.5555556, rel=2e-7)


@pytest.mark.full
def test_index_past_31_bits():
    x = arrays().zeros(2**31 + 9, dtype="i1")
    x[-1] = 1
    assert get(sr.argmax(x)) == 2147483656


@pytest.mark.slow
def test_more_than_32_bits_of_values():
    x = arrays().ones(2**32 + 11, dtype="u1")
    x[-2] = 7
    assert get(sr.argmax(x)) == 2**32 + 9
    assert get(sr.sum(x)) == 2**32 + 17
    assert get(sr.describe(x).count) == 2**32 + 11
