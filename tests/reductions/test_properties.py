"""Random shapes, views, axes, dtypes and policies, with decoys just outside each view."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sycl_reduce as sr

from ..devices import arrays, dtypes, put
from ..reference import ALL_DTYPES, check, sample

pytestmark = pytest.mark.long

EXTENTS = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 50, 64, 129, 300, 1031, 5003, 40_001]
POLICIES = [
    *[None] * 6,
    sr.TilePolicy(1, 16, 8, 1, 16),
    sr.TilePolicy(8, 2, 8, 8, 2),
    sr.TilePolicy(4, 6, 16, 2, 3),
]
PLAIN = "sum prod min max argmin argmax mean var std any all count_nonzero minmax mean_var describe"
SKIPPING = "nansum nanmin nanmax nanmean nanvar nanstd"


@st.composite
def cases(draw, names):
    """(values, the same view on the device, axes, policy)"""
    dtype, shape = draw(st.sampled_from(dtypes(names))), []
    for _ in range(draw(st.integers(1, 4))):
        room = 130_000 // math.prod(shape)
        shape.append(draw(st.sampled_from([n for n in EXTENTS if n <= room])))
    steps = [draw(st.sampled_from([1, 1, 1, 1, -1, 2, -3])) for _ in shape]
    margins = [draw(st.sampled_from([0, 0, 1])) for _ in shape]
    margins[0] = 1
    window = tuple(slice(m, m + n * abs(s)) for n, s, m in zip(shape, steps, margins, strict=True))
    whole = [n * abs(s) + 2 * m for n, s, m in zip(shape, steps, margins, strict=True)]
    order = draw(st.permutations(range(len(shape))))
    repeats = draw(st.sampled_from([0, 0, 0, 0, 3]))

    def view(array, module):
        array = array[window][tuple(slice(None, None, step) for step in steps)]
        array = array.transpose(order)
        return module.broadcast_to(array, (repeats, *array.shape)) if repeats else array

    base = np.full(
        whole,
        np.inf if dtype.kind in "fc" else np.iinfo(dtype).max if dtype.kind in "iu" else 1,
        dtype,
    )
    values = sample(
        shape, dtype, draw(st.integers(0, 9)), draw(st.sampled_from([0, 0, 0.0005, 0.3]))
    )
    base[window][tuple(slice(None, None, step) for step in steps)] = (
        values // 2 if dtype.kind in "iu" else values
    )
    x = view(base, np)
    axes = draw(st.none() | st.sets(st.integers(0, x.ndim - 1)).map(tuple))
    on = x if draw(st.integers(0, 4)) == 0 else view(put(base), arrays())
    return x, on, axes, draw(st.sampled_from(POLICIES))


def _check(name, case, **options):
    x, on, axes, policy = case
    check(name, x, axes, on=on, policy=policy, **options)


@settings(max_examples=150)
@given(st.sampled_from(["sum", "argmax", "describe"]), cases("f4"))
def test_any_layout(name, case):
    _check(name, case)


@pytest.mark.full
@settings(max_examples=120)
@given(st.sampled_from(PLAIN.split()), cases(ALL_DTYPES))
def test_any_dtype(name, case):
    _check(name, case)


@settings(max_examples=40)
@given(st.sampled_from(SKIPPING.split()), cases("f2 f4 f8 c8"))
def test_skipping_nan(name, case):
    _check(name, case)


@settings(max_examples=40)
@given(st.sampled_from(["sum", "mean", "var", "any", "all"]), cases("i2 f4 c8"), st.data())
def test_any_mask(name, case, data):
    shape = [data.draw(st.sampled_from([1, n, n])) for n in case[0].shape]
    _check(name, case, where=sample(shape, bool))


@settings(max_examples=30)
@given(st.sampled_from([0, 1, 2, 3, 0.5, -1, np.inf, -np.inf]), cases("i1 f2 f4 f8 c8"))
def test_any_norm(order, case):
    if case[2] != ():
        _check("vector_norm", case, ord=order)
