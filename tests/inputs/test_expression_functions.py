"""Each function of an expression, value by value."""

import itertools

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import available, dtypes, get, put
from ..reference import sample

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

SMOOTH = "sqrt exp expm1 log log1p log2 log10 sin cos tanh arctan2 hypot power"
EXACT = """add subtract multiply divide floor_divide remainder minimum maximum copysign negative
    absolute square floor ceil rint sign isnan isinf isfinite less greater_equal equal not_equal"""
ON_INTEGERS = """add subtract multiply floor_divide remainder minimum maximum negative absolute
    square sign bitwise_and bitwise_or bitwise_xor invert less_equal greater"""


def values_of(expression):
    """`first` over an axis of one value gives that value's own bits."""
    return get(sr.first(expression, axis=()))


def specials(dtype):
    if dtype.kind != "f":
        info = np.iinfo(dtype)
        small = np.array([0, 1, 2, 3, 7, -1, -2, -7]).astype(dtype)
        return np.append(small, np.array([info.min, info.max], dtype))
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, info.smallest_subnormal, info.tiny, info.max, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


def arguments(dtype, count):
    """Every combination of special values, and then random ones at every scale."""
    rng = np.random.default_rng(0)
    edges = np.array(list(itertools.product(specials(dtype), repeat=count)), dtype).T
    shape = count, 4000
    if dtype.kind != "f":
        return np.hstack([edges, sample(shape, dtype), rng.integers(-9, 9, shape).astype(dtype)])
    any_bits = sample(shape, f"i{dtype.itemsize}").view(dtype)
    ordinary = rng.standard_normal(shape) * 10 ** rng.uniform(-3, 3, shape)
    near_one = 1 + rng.standard_normal(shape) * 10 ** rng.uniform(-7, 0, shape)
    mixed = np.vstack([near_one[:1], ordinary[1:] * 100])
    right_angles = rng.integers(-(10**5), 10**5, shape) * (np.pi / 2)
    return np.hstack(
        [edges, any_bits, ordinary, near_one, -near_one, mixed, right_angles], dtype=dtype
    )


def both_ways(name, dtype):
    function = getattr(np, name)
    inputs = arguments(np.dtype(dtype), function.nin)
    return values_of(function(*(sr.lazy(put(row)) for row in inputs))), function, inputs


def assert_same(result, expected):
    assert result.dtype == available(expected.dtype)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.linux
@pytest.mark.parametrize("dtype", dtypes("f4 f8"), ids=str)
@pytest.mark.parametrize("name", SMOOTH.split())
def test_a_smooth_function_is_within_4_ulp_and_has_numpys_special_values(name, dtype):
    result, function, inputs = both_ways(name, dtype)
    true = function(*inputs.astype(np.longdouble))
    nearest = true.astype(dtype)
    is_special = ~np.isfinite(nearest) | (true == 0)
    assert_same(result[is_special], nearest[is_special])
    assert (np.signbit(result) == np.signbit(nearest))[true == 0].all()
    ulp = np.spacing(np.minimum(abs(nearest), np.finfo(dtype).max / 1.5))
    assert (abs(result - true) / ulp)[~is_special].max() <= 4


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in EXACT.split() for dtype in dtypes("f4")]
    + [(name, dtype) for name in ("floor_divide", "remainder") for dtype in dtypes("f2 f8")],
    ids=str,
)
def test_an_exact_function_of_floats_is_numpys(name, dtype):
    result, function, inputs = both_ways(name, dtype)
    assert_same(result, function(*inputs))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "i1") for name in ON_INTEGERS.split()]
    + list(itertools.product(("floor_divide", "remainder", "absolute"), ("u2", "u4", "i8", "u8"))),
)
def test_integers_wrap_and_divide_by_zero_as_in_numpy(name, dtype):
    result, function, inputs = both_ways(name, dtype)
    assert_same(result, function(*inputs))


@pytest.mark.parametrize("dtype", ["i2", "u8"])
def test_integer_powers_wrap(dtype):
    base, exponent = sample(500, dtype), (np.arange(500) % 70).astype(dtype)
    assert_same(values_of(sr.lazy(put(base)) ** put(exponent)), base**exponent)


@pytest.mark.parametrize("exponent", [2, 0.5, 3, 4.0, -1, 0, 2.5])
def test_a_scalar_power_is_numpys(exponent):
    (x,) = arguments(np.dtype("f4"), 1)
    np.testing.assert_allclose(
        values_of(sr.lazy(put(x)) ** exponent), x**exponent, rtol=4e-7, atol=1e-44
    )


def test_int64_and_uint64_compare_exactly():
    signed, unsigned = np.array([-1, 2**62 + 1, 5]), np.array([2**64 - 1, 2**62, 5], "u8")
    assert_same(values_of(sr.lazy(put(signed)) < put(unsigned)), signed < unsigned)
    assert_same(values_of(sr.lazy(put(unsigned)) <= put(signed)), unsigned <= signed)


@pytest.mark.parametrize("bound", [-1, 255, 256, 2**70])
def test_an_integer_compares_with_a_number_beyond_its_range(bound):
    x = np.arange(256, dtype="u1")
    assert_same(values_of(sr.lazy(put(x)) < bound), x < bound)


@pytest.mark.parametrize(
    "build",
    [
        lambda z, w: z * w.conj() - 2j,
        lambda z, w: z / w,
        lambda z, w: abs(z) + np.real(w) * w.imag,
        lambda z, w: np.exp(z) ** 2,
        lambda z, w: np.where(np.isfinite(z) & (z != w), -z, 1),
    ],
)
def test_complex_values(build):
    z, w = sample(300, "c8", nans=0.02), sample(300, "c8", seed=1)
    result, expected = values_of(build(sr.lazy(put(z)), sr.lazy(put(w)))), build(z, w)
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("source", "target"),
    [("f4", "i1"), ("f4", "?"), ("i8", "f2"), ("u4", "f4"), ("i1", "u8"), ("?", "c8")],
)
def test_astype(source, target):
    x = sample(300, source) if source != "i8" else np.arange(-70_000, 70_000, 333)
    assert_same(values_of(sr.lazy(put(x)).astype(target)), x.astype(target))


def test_clip_ignores_a_bound_beyond_an_integers_range_and_keeps_nan():
    n, x = sample(99, "u1"), sample(99, "f4", nans=0.1)
    assert_same(values_of(np.clip(sr.lazy(put(n)), -5, 100)), np.minimum(n, 100))
    assert_same(values_of(sr.lazy(put(x)).clip(-1, put(x[::-1]))), x.clip(-1, x[::-1]))
