"""Ways through memory that the planner takes only for arrays larger than the property tests'."""

import math
import random

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._kernels.abi.axes import TileSwitches

from ..devices import dtypes, get, is_cpu, put
from ..reference import check, sample

pytestmark = pytest.mark.sampled

NAMES = pytest.mark.parametrize("name", ["sum", "argmax", "describe"])


@NAMES
@pytest.mark.parametrize("shape", [(333, 777), (337, 300), (56, 1024), (2, 1024, 100), (40, 4100)])
def test_interleaved_bands(name, shape):
    x = sample(shape, "f4").round()  # ties, which the first must win
    first, *_ = sr.plan(getattr(sr, name), put(x), axis=-2).launches
    assert first.switches.of(TileSwitches).interleaved == is_cpu()
    check(name, x, -2)
    check(name, x[..., ::-1, :], -2, on=put(x)[..., ::-1, :])


@NAMES
@pytest.mark.parametrize("rows", [8200, 8215])
def test_rows_in_distant_lanes(name, rows):
    x = sample((rows, 257), "f4")
    first, *_ = sr.plan(getattr(sr, name), put(x), axis=1).launches
    assert (first.switches.of(TileSwitches).short_rows == 2) == is_cpu()
    check(name, x, 1)


@pytest.mark.parametrize("name", ["sum", "max", "describe"])
@pytest.mark.parametrize("shape", [(3, 300, 5, 2), (2, 40_000, 2, 3), (1, 129, 70, 32)])
def test_a_short_axis_left_to_the_second_step(name, shape):
    x = sample(shape, "f4")
    assert len(sr.plan(getattr(sr, name), put(x), axis=(1, 3)).launches) == 2
    check(name, x, (1, 3))
    check(name, x[:, :, ::-1, ::-1], (1, 3), on=put(x)[:, :, ::-1, ::-1])


@pytest.mark.parametrize("dtype", dtypes("u1 i2 f4 f8 c8 c16"), ids=str)
def test_every_other_value(dtype):
    x, step = sample((70, 201), dtype), 1 if dtype.kind == "c" else 2
    for axis in (0, 1):
        check("sum", x[:, ::step], axis, on=put(x)[:, ::step])


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("place", [0, 1234, -1])
def test_stopping_early_misses_nothing(axis, place):
    x = np.zeros((1500, 1500), bool)
    x[place, 1:], x[1:, place] = True, True
    for ours, theirs in ((sr.any, np.any), (sr.max, np.max), (sr.count_nonzero, np.count_nonzero)):
        np.testing.assert_array_equal(get(ours(put(x), axis=axis)), theirs(x, axis=axis))
    for ours, theirs in ((sr.all, np.all), (sr.min, np.min)):
        np.testing.assert_array_equal(get(ours(put(~x), axis=axis)), theirs(~x, axis=axis))
    check("argmax", x, axis)
    check("argmin", ~x, axis)


def test_operands_in_opposite_orders_with_one_packet_of_outputs():
    x = sample((100_000, 8), "i1").astype("f4")
    other, mask = put(x.T.copy()).T, put((x > 0).T.copy()).T
    check("sum", x, 0, on=other, policy=sr.TilePolicy(1, 8, 65_536, 1, 8))
    np.testing.assert_array_equal(get(sr.sum(put(x), 0, where=mask)), x.sum(0, where=x > 0))
    np.testing.assert_allclose(get(sr.vecdot(put(x), other, axis=0)), (x * x).sum(0, "f8"), 1e-6)


EXTENTS = [2, 3, 4, 8, 8, 16, 19, 32, 50, 64, 257, 1024, 4096, 8215, 70_001, 500_000]


def stored_anyhow(rng, values):
    """A device view of `values`, with its axes in any order and direction, and perhaps a step."""
    order = (
        rng.sample(range(values.ndim), values.ndim) if rng.random() < 0.6 else range(values.ndim)
    )
    steps = [rng.choice([1, 1, 1, 1, 1, -1, 2]) for _ in order]
    window = tuple(slice(None, None, step) for step in steps)
    moved = values.transpose(order)
    whole = np.ones(
        [n * abs(step) for n, step in zip(moved.shape, steps, strict=True)], moved.dtype
    )
    whole[window] = moved
    return put(whole)[window].transpose(np.argsort(order).tolist())


def large_case(seed):
    """Small whole numbers, so that every result is exact."""
    rng, shape = random.Random(seed), []
    while math.prod(shape) < 200_000:
        shape.append(rng.choice([n for n in EXTENTS if n * math.prod(shape) <= 3_000_000]))
    rng.shuffle(shape)
    axes = tuple(sorted(rng.sample(range(len(shape)), rng.randint(1, max(1, len(shape) - 1)))))
    values = np.random.default_rng(seed).integers(-2, 3, (2, *shape), "i1")
    return rng, *values.astype(rng.choice(dtypes("i2 f4 f4 f8 c8"))), axes


@pytest.mark.parametrize("seed", range(40))
def test_any_large_layout_of_each_operand(seed):
    rng, x, y, axes = large_case(seed)
    outputs, depth = rng.choice([8, 24, 512]), rng.choice([8, 16, 40, 65_536])
    forced = sr.TilePolicy(1, outputs, depth, 1, outputs)
    on, policy = stored_anyhow(rng, x), forced if is_cpu() and rng.random() < 0.3 else None
    same = np.testing.assert_array_equal
    same(get(sr.sum(on, axes, policy=policy)), x.sum(axes))
    mask = stored_anyhow(rng, y.real > 0)
    same(get(sr.sum(on, axes, where=mask, policy=policy)), x.sum(axes, where=y.real > 0))
    product = sr.vecdot(on, stored_anyhow(rng, y), axis=axes[0], policy=policy)
    same(get(product), np.vecdot(x, y, axis=axes[0]))
    same(get(sr.argmax(on, axes[-1], policy=policy)), x.argmax(axes[-1]))


@pytest.mark.parametrize("name", ["sum", "argmax"])
@pytest.mark.parametrize("shape", [(1024, 37, 2), (1501, 9, 3)])
def test_a_few_fortran_planes(name, shape):
    x = sample(shape[::-1], "f4")
    check(name, x.T, 2, on=put(x).transpose())


@pytest.mark.parametrize("length", [1, 2, 3, 5, 8, 9, 16, 17])
def test_many_short_rows(length):
    x = sample((20_011, length), "f4").round()
    for name in ("argmin", "var"):
        check(name, x, 1)
    check("var", np.ascontiguousarray(x.T), 0)


@pytest.mark.parametrize("dtype", dtypes("? u1 i1 i2 u2"), ids=str)
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_extreme_of_a_narrow_type_wins(name, dtype):
    """A slice has its type's limit in a few places, so most tiles tie with the leader or lose."""
    rng = np.random.default_rng(0)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    best, rest = (high, low) if name == "argmax" else (low, high)
    x = np.where(rng.random((1201, 2003)) < 0.002, best, rest).astype(dtype)
    x[7], x[:, 11] = rest, rest
    for axis in (None, 0, 1):
        check(name, x, axis)
        check(name, x[::-1, ::-1], axis, on=put(x)[::-1, ::-1])
    check(name, x.T, None, on=put(x).T)
    keep = rng.random(x.shape) < 0.5
    wanted = getattr(np, name)(np.where(keep, x, 2.0 * rest - best), 1)
    np.testing.assert_array_equal(get(getattr(sr, name)(put(x), 1, where=put(keep))), wanted)
