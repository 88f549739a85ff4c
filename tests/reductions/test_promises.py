"""The sentences of docs/accuracy.md that no other test could break, and the memory bound."""

import math
import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sycl_reduce as sr
from sycl_reduce._backends import select
from sycl_reduce._backends.device import Device
from sycl_reduce._kernels.abi.axes import TileSwitches

from ..devices import arrays, get, put
from ..reference import check, precise, rows, sample
from .test_properties import POLICIES

pytestmark = pytest.mark.sampled

SHAPES = st.sampled_from([((3001,), None), ((5, 2503), 1), ((2503, 19), 0), ((700, 3), 1)])


@st.composite
def spread_out(draw, lowest, highest):
    """(float32 values with exponents anywhere in a part of that range, axis, policy)"""
    (shape, axis), rng = draw(SHAPES), np.random.default_rng(draw(st.integers(0, 999)))
    top = draw(st.integers(lowest, highest))
    exponents = rng.uniform(max(lowest, top - draw(st.sampled_from([1, 30, 300]))), top, shape)
    signs = rng.choice(draw(st.sampled_from([[1], [1, -1]])), shape)
    x = (signs * 2.0**exponents).astype("f4")
    order = draw(st.sampled_from([np.asarray, np.sort, lambda x: np.sort(abs(x))[..., ::-1]]))
    return np.ascontiguousarray(order(x)), axis, draw(st.sampled_from(POLICIES[5:]))


@pytest.mark.long
@settings(max_examples=150)
@given(st.sampled_from(["sum", "mean", "std", "vector_norm", "logsumexp"]), spread_out(-120, 127))
def test_bounds_hold_at_any_scale_and_in_any_order(name, case):
    check(name, case[0], case[1], policy=case[2])


@settings(max_examples=60)
@given(spread_out(-140, 127), st.integers(-140, 127))
def test_a_dot_product_is_within_four_eps_of_its_magnitudes(case, exponent):
    x, axis, policy = case
    y = (sample(x.shape, "f4") / 8 * 2.0**exponent).astype("f4")
    terms, info = precise(rows(x, axis)) * rows(y, axis), np.finfo("f4")
    result = get(sr.vecdot(put(x), put(y), axis=axis or 0, policy=policy))
    value, bound = terms.sum(-1), 4 * info.eps * abs(terms).sum(-1) + info.smallest_subnormal
    overflows = np.isinf(result) & (abs(value) + bound > info.max)
    assert np.all(overflows | (abs(result - value) <= bound))


@settings(max_examples=30)
@given(spread_out(-126, 126))
def test_a_product_that_fits_is_found(case):
    x, axis, policy = case
    both = np.concatenate([x, 1 / x], axis or 0)
    value = (precise(rows(x, axis)) * rows(1 / x, axis)).prod(-1)
    result = get(sr.prod(put(both), axis, policy=policy))
    np.testing.assert_allclose(result, value, rtol=np.finfo("f4").eps)


def test_float16_is_accumulated_in_float32():
    x = np.resize(np.array([60_000, 60_000, 0.125, -60_000, -60_000], "f2"), 5000)
    assert (get(sr.sum(put(x))), get(sr.mean(put(x)))) == (125, np.float16(0.025))


def test_an_exact_sum_has_the_same_bits_in_any_order_and_under_any_policy():
    rng = np.random.default_rng(0)
    x = (sample(5000, "f4") * 2.0 ** rng.integers(-100, 100, 5000)).astype("f4")
    sums = {get(sr.sum(put(rng.permutation(x)), exact=True, policy=p)).item() for p in POLICIES}
    assert sums == {np.float32(math.fsum(x))}


def test_the_deliberate_differences():
    x = put([[1, 5], [9, 2]], "f4")
    assert get(sr.argmax(x, (1, 0))) == get(sr.argmax(x, [0, 1])) == 2
    assert get(sr.max(x, initial=None)) == 9
    assert get(sr.nanargmin(put([np.nan, np.inf], "f4"))) == 1
    assert [get(op(put(3, "f4"), axis=0)) for op in (sr.var, sr.argmax, sr.max)] == [0, 0, 3]
    assert get(sr.average(x, weights=2)) == 4.25
    assert get(sr.var(put([0, 1, 1, 4], "f4"), dtype="i4")) == 2
    assert get(sr.sum(put([2049, 2], "f4"), dtype="f2")) == 2052
    with warnings.catch_warnings(action="error"):
        odd = sr.mean(x[:0]), sr.nanmax(put([np.nan], "f4")), sr.var(x, ddof=4)
        assert all(np.isnan(get(result)) for result in odd)


@pytest.fixture
def allocated(monkeypatch):
    """The most bytes that a call takes at once, on the device and on the host."""
    device, sizes = select.home_of(put([0])), []
    empty, scratch = device.empty, device.scratch

    def counted(shape, dtype, *rest):
        sizes.append(math.prod(shape) * dtype.itemsize)
        return empty(shape, dtype, *rest)

    monkeypatch.setattr(device, "empty", counted)
    if type(device).scratch is not Device.scratch:
        monkeypatch.setattr(device, "scratch", lambda n: sizes.append(n) or scratch(n))

    def measure(call):
        call()
        device.wait()  # tracemalloc cannot start or stop beside the runtime's threads
        sizes.clear()
        tracemalloc.start()
        results = call()
        device.wait()
        on_host = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        results = results if isinstance(results, tuple) else [results]
        return sum(sizes) + on_host - sum(result.nbytes for result in results)

    return measure


@pytest.mark.parametrize("shape", [(2, 1 << 22), (1 << 21, 3), (2048, 4096), (300, 9, 3001)])
@pytest.mark.parametrize("axis", [0, 1])
def test_extra_memory_is_the_result_and_bounded_scratch(allocated, shape, axis):
    x = arrays().ones(shape, dtype="f4")
    for call in (
        lambda: sr.describe(x, axis),
        lambda: sr.vector_norm(x, axis=axis, ord=0),
        lambda: sr.nanargmax(x, axis),
        lambda: sr.sum(x, axis, exact=True, where=arrays().ones(1, dtype=bool)),
        lambda: sr.average(x, axis, x, returned=True),
    ):
        assert 0 <= allocated(call) <= 8 << 20


def test_a_scattered_member_takes_little_memory(allocated):
    member = arrays().ones((5,) * 11, dtype="u1")[(slice(4),) * 11]
    assert allocated(lambda: sr.reduce_batch(sr.sum, [member])) <= 8 << 20


@pytest.mark.parametrize(("op", "value"), [(sr.any, True), (sr.all, False), (sr.max, True)])
def test_every_task_stops_once_one_has_decided(op, value):
    x = put(np.full(1 << 24, not value))
    first, _ = sr.plan(op, x).launches
    assert first.switches.of(TileSwitches).shares_flag
    for place in (5, 1 << 23, -1):
        x[place] = value
        assert get(op(x)) == value
        x[place] = not value
        assert get(op(x)) != value  # the last call's flag is still in the scratch
