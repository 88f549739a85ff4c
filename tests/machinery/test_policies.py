from dataclasses import astuple, replace

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import put
from ..reference import check, sample

FIELDS = ("wg_n", "wg_m", "k", "sg_n", "sg_m")


@pytest.mark.parametrize(
    ("request_", "preset"),
    [
        ((256, 256, 32, 48, 48), 1),
        ((128, 384, 16, 32, 64), 3),
        ((1024, 128, 16, 64, 32), 4),
        ((512, 32, 32, 32, 16), 6),
        ((128, 128, 32, 32, 32), 7),
        ((), 2),
    ],
)
def test_nearest_preset(request_, preset):
    assert (
        sr.TilePolicy.from_dict(dict(zip(FIELDS, request_, strict=False)))
        == sr.XETLA_PRESETS[preset - 1]
    )


def test_own_presets_and_bad_requests():
    own = [sr.TilePolicy(1, 1, 1, 1, 1), sr.TilePolicy(64, 64, 8, 8, 8)]
    assert astuple(sr.TilePolicy.from_dict({}, presets=own)) == (64, 64, 8, 8, 8)
    with pytest.raises(ValueError, match="wg_x"):
        sr.TilePolicy.from_dict({"wg_x": 1})
    with pytest.raises(ValueError, match="k must be positive"):
        sr.TilePolicy(1, 1, 0, 1, 1)


@pytest.mark.sampled
@pytest.mark.parametrize("policy", sr.XETLA_PRESETS, ids=str)
@pytest.mark.parametrize(("shape", "axis"), [((70_001,), None), ((300, 517), 0), ((300, 517), 1)])
def test_xetla_presets_run(policy, shape, axis):
    for name in ("var", "argmax"):
        check(name, sample(shape, "f4"), axis, policy=policy)


@pytest.mark.parametrize("field", FIELDS)
def test_each_number_shapes_the_launch(field):
    x, policy = put(np.zeros((4, 1 << 13), "f4")), sr.TilePolicy(128, 4, 64, 64, 2)
    other = replace(policy, **{field: getattr(policy, field) // 2})
    first, second = (sr.plan(sr.sum, x, axis=1, policy=p).launches[0] for p in (policy, other))
    assert (first.groups, first.group_size) != (second.groups, second.group_size)


@pytest.mark.parametrize(
    ("policy", "limit"),
    [
        (sr.TilePolicy(4096, 4096, 1, 8, 8), "max work-group size of .* is"),
        (sr.TilePolicy(48, 4, 1, 16, 1), "power of two"),
        (sr.TilePolicy(64, 4, 1, 16, 3), "sg_m must divide wg_m"),
        (sr.TilePolicy(64, 4, 1 << 30, 16, 1), "limited"),
    ],
)
def test_a_policy_that_does_not_fit(policy, limit):
    with pytest.raises(ValueError, match=limit):
        sr.sum(put(np.ones(100, "f4")), policy=policy)


def test_a_plan_prints_and_its_policy_gives_it_again():
    x = put(np.zeros((3000, 700), "f4"))
    plan = sr.plan(sr.var, x, axis=0)
    assert sr.plan(sr.var, x, axis=0, policy=plan.policy) == plan
    for word in (plan.traversal, str(plan.policy), "launch 1", "welford-f4", "scratch"):
        assert word in str(plan)
