"""The promised bounds, on data chosen to break them, on every kind of layout."""

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import arrays, dtypes, get, put
from ..reference import check, sample

pytestmark = pytest.mark.sampled

LAYOUTS = pytest.mark.parametrize(
    ("shape", "axis", "policy"),
    [
        ((700_001,), None, None),
        ((19, 3001), 1, None),
        ((4001, 37), 0, None),
        ((60_001, 3), 0, None),
        ((2001, 11), 1, None),
        ((5, 20_011), 1, sr.TilePolicy(8, 2, 64, 4, 1)),
    ],
    ids=["full", "rows", "columns", "tall", "short", "panel"],
)
FLOATS = pytest.mark.parametrize("dtype", dtypes("f4 f8"), ids=str)


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def ramp(shape):
    return np.linspace(0, 1, np.prod(shape)).reshape(shape)


@LAYOUTS
@FLOATS
def test_sum_is_within_four_eps(shape, axis, policy, dtype):
    dominated = np.full(shape, 0.49 * np.finfo(dtype).eps)
    dominated[(0,) * len(shape)] = 1
    for values in (np.full(shape, 0.1), dominated, np.exp(5 * normal(shape))):
        check("sum", values.astype(dtype), axis, policy=policy)


@LAYOUTS
def test_variance_far_from_zero(shape, axis, policy):
    outlier = normal(shape)
    outlier[(0,) * len(shape)] = 1e5
    for values in (
        1e6 + normal(shape),
        -1e6 + 3 * ramp(shape),
        outlier,
        2.0 ** (120 * ramp(shape) - 60),
    ):
        check("var", values.astype("f4"), axis, policy=policy)


def test_bounds_hold_for_a_billion_values():
    pattern = (1e6 + normal(4099)).astype("f4")
    mean, variance = sr.mean_var(arrays().broadcast_to(put(pattern), (1 << 18, pattern.size)))
    assert get(mean) == pytest.approx(pattern.mean(dtype="f8"), rel=1e-7)
    assert get(variance) == pytest.approx(pattern.var(dtype="f8"), rel=1e-5)


@LAYOUTS
@FLOATS
@pytest.mark.parametrize("name", ["mean", "std", "vector_norm"])
def test_no_needless_overflow_or_underflow(name, shape, axis, policy, dtype):
    info, values = np.finfo(dtype), np.clip(normal(shape), -4, 4) + 1
    largest = float(info.max) / (6 if name != "vector_norm" else 5000)
    late = values * np.where(ramp(shape) > 0.7, largest, 1)
    for scaled in (values * largest, values * float(info.smallest_normal) * 8, late):
        check(name, scaled.astype(dtype), axis, policy=policy)


@LAYOUTS
@pytest.mark.parametrize("name", ["describe", "sum", "argmax", "logsumexp", "vector_norm"])
def test_an_odd_value_counts_wherever_it_falls(name, shape, axis, policy):
    rng, x = np.random.default_rng(1), (normal(shape) * 5e37).astype("f4")
    for odd in ([np.inf], [-np.inf], [np.nan, np.nan], [np.inf, -np.inf], [np.inf, np.nan]):
        for places in ([0, 1], [-1, -2], rng.integers(0, x.size, 2)):
            spoiled = x.copy()
            spoiled.flat[places[: len(odd)]] = odd
            check(name, spoiled, axis, policy=policy)


@pytest.mark.long
@LAYOUTS
@pytest.mark.parametrize("odd", [[np.nan], [np.inf], [np.inf, -np.inf], [np.inf, np.nan]], ids=str)
def test_odd_values_decide_their_own_slices_and_no_other(shape, axis, policy, odd):
    rng, clean = np.random.default_rng(2), (normal(shape) * 1e9 ** ramp(shape)).astype("f4")
    is_odd = rng.random(shape) < 0.02
    if axis is not None:
        np.moveaxis(is_odd, axis, -1)[::2] = False
    x = np.where(is_odd, rng.choice(odd, shape), clean).astype("f4")
    is_spoiled, other = is_odd.any(axis), put(rng.uniform(1, 2, shape).astype("f4"))
    with np.errstate(invalid="ignore"):
        total, length = np.where(is_odd, x, 0).sum(axis), np.where(is_odd, x * x, 0).sum(axis)
    for function, options, spoiled in (
        (sr.var, {}, np.nan),
        (sr.vector_norm, {}, length),
        (sr.kurtosis, {}, np.nan),
        (sr.correlation, {"y": other}, np.nan),
        (sr.mean, {"weights": other}, total),
        (lambda *given, **named: sr.mean_var(*given, **named)[0], {"weights": other}, total),
        (sr.var, {"weights": other}, np.nan),
    ):
        got, usual = (
            get(function(put(a), axis=axis, policy=policy, **options)) for a in (x, clean)
        )
        np.testing.assert_array_equal(got, np.where(is_spoiled, spoiled, usual))


@LAYOUTS
@pytest.mark.parametrize("name", ["argmin", "argmax"])
def test_the_first_of_a_tie_wins(name, shape, axis, policy):
    x = np.random.default_rng(2).integers(-2, 3, shape).astype("f4")
    backwards = (slice(None, None, -1),) * x.ndim
    check(name, x, axis, policy=policy)
    check(name, x[backwards], axis, on=put(x)[backwards], policy=policy)


@LAYOUTS
@FLOATS
def test_logsumexp_of_sorted_and_huge_values(shape, axis, policy, dtype):
    for values in (30 * ramp(shape), 1e30 * normal(shape), normal(shape) - 500):
        check("logsumexp", values.astype(dtype), axis, policy=policy)


@FLOATS
def test_product_survives_its_order(dtype):
    big = np.finfo(dtype).max ** 0.75
    check("prod", np.tile(np.array([big, 1 / big], dtype), 501))
    tiny = np.finfo(dtype).smallest_subnormal
    check("prod", np.array([tiny] * 4 + [np.finfo(dtype).max] * 4, dtype))


@LAYOUTS
def test_the_same_bits_every_run(shape, axis, policy):
    x = put(sample(shape, "f4"))
    runs = {
        b"".join(get(f).tobytes() for f in sr.describe(x, axis, policy=policy)) for _ in range(10)
    }
    assert len(runs) == 1


@pytest.mark.parametrize("policy", [None, sr.TilePolicy(32, 2, 16, 16, 1)], ids=["own", "panel"])
@pytest.mark.parametrize("dtype", dtypes("f2 f4 f8"), ids=str)
def test_the_same_bits_at_any_address(policy, dtype):
    values, runs = sample((40, 2048), dtype) ** 3, set()
    for skip in (0, 1, 2, 4):
        x = put(np.concatenate([np.zeros(skip, dtype), values.ravel()]))[skip:].reshape(40, -1)
        results = (
            sr.sum(x, 1, policy=policy),
            sr.var(x, 1, policy=policy),
            sr.nn.layer_norm(x, 2048),
        )
        runs.add(b"".join(get(result).tobytes() for result in results))
    assert len(runs) == 1
