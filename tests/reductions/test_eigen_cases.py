"""The shapes of Eigen's own SYCL reduction tests."""

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import get, put
from ..reference import check, sample

pytestmark = pytest.mark.sampled

POLICIES = pytest.mark.parametrize(
    "policy", [None, sr.TilePolicy(16, 16, 64, 8, 4)], ids=["default", "panel"]
)


@POLICIES
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("name", "shape", "axis"),
    [
        ("sum", (753, 537), None),
        ("min", (876, 953), None),
        ("max", (4096, 4096), None),
        ("sum", (4197, 4097), 0),
        ("sum", (129, 8), 0),
        ("max", (145, 1, 67), 0),
        ("sum", (64, 1, 32), 2),
        ("mean", (64, 32), 1),
        *(("argmax", (9, 3, 5, 7), axis) for axis in range(4)),
    ],
)
def test_shape(name, shape, axis, order, policy):
    check(name, np.asarray(sample(shape, "f4"), order=order), axis, policy=policy)


@POLICIES
def test_mean_of_equal_values(policy):
    assert get(sr.mean(put(np.full(8707, 2.5, "f4")), policy=policy)) == 2.5


@POLICIES
@pytest.mark.parametrize("order", ["C", "F"])
def test_view_at_an_offset_misses_its_decoys(order, policy):
    base = np.full((65, 64), np.inf, "f4", order=order)
    base[0], base[1:-1] = -np.inf, sample((63, 64), "f4")
    check("minmax", base[1:-1], on=put(base)[1:-1], policy=policy)
