"""The planner needs no device, so it is tried on sizes that no test could allocate."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sycl_reduce as sr
from sycl_reduce._pack import store
from sycl_reduce._planning.axes.reductions import add_reduction
from sycl_reduce._planning.plan import Builder
from sycl_reduce._planning.problem import Limits, c_strides, simplify
from sycl_reduce._planning.requests import Request, Stored

from ..devices import INTEL_GPUS

DEVICES = [
    Limits("small CPU", "", True, 2, 256, 8192, 32 << 10, (4, 8, 16, 32, 64), True),
    Limits("large CPU", "", True, 224, 28672, 8192, 256 << 10, (4, 8, 16, 32, 64), True),
    Limits("H100", "", False, 132, 132 * 2048, 1024, 227 << 10, (8, 16, 32), True),
    *INTEL_GPUS.values(),
]


def planned(shape, axes, limits=DEVICES[0], reducer="sum-f4", policy=None, itemsize=4):
    strides = tuple(itemsize * s for s in c_strides(shape, tuple(range(len(shape)))))
    x = Stored(np.dtype(f"i{itemsize}"), strides, 0)
    builder = Builder(limits, policy)
    add_reduction(builder, simplify(Request(store.catalog()[reducer], ()), shape, {"x": x}, axes))
    return builder.plan({"x"})


@settings(max_examples=1500)
@given(
    st.lists(
        st.sampled_from([0, 1, 2, 3, 8, 13, 50, 300, 1001, 4096, 70_001, 1 << 23]), max_size=5
    ),
    st.sampled_from(DEVICES),
    st.sampled_from([name for name, spec in store.catalog().items() if "outer" in spec.traversals]),
    st.sampled_from([1, 4, 8]),
    st.data(),
)
def test_every_plan_fits_its_device_and_its_memory_bound(shape, limits, reducer, itemsize, data):
    while math.prod(filter(None, shape)) > 1 << 36:
        shape.pop()
    axes = tuple(axis for axis in range(len(shape)) if data.draw(st.booleans()))
    plan = planned(tuple(shape), axes, limits, reducer, itemsize=itemsize)
    assert len(plan.launches) <= 2
    assert plan.scratch_bytes <= max(8 << 20, math.prod(shape) * itemsize // 100)
    for launch in plan.launches:
        assert 0 < launch.group_size <= limits.max_group_size
        assert launch.local_bytes <= limits.local_bytes
        assert 0 < launch.groups < 1 << 31


def test_neighbouring_axes_merge():
    plan = planned((5, 6, 7, 8, 9), (0, 3, 4))
    assert (plan.kept, plan.reduced) == ((42,), (72, 5))


@pytest.mark.parametrize("limits", DEVICES[2:], ids=lambda limits: limits.name)
def test_a_gpu_splits_only_when_outputs_cannot_fill_it(limits):
    assert len(planned((1 << 20, 256), (1,), limits).launches) == 1
    first, _ = planned((4, 1 << 26), (1,), limits).launches
    assert 0.9 < first.groups * first.group_size / limits.resident_items <= 1  # one full wave


@pytest.mark.parametrize("limits", INTEL_GPUS.values(), ids=lambda limits: limits.name)
def test_xetla_presets_fit_intel_gpus(limits):
    for policy in sr.XETLA_PRESETS:
        first, *_ = planned((999, 999), (0,), limits, "welford-f4", policy).launches
        sub_groups = policy.wg_n // policy.sg_n * policy.wg_m // policy.sg_m
        assert first.group_size // sub_groups in limits.sub_group_sizes
        assert first.group_size <= limits.max_group_size
        assert 0 < first.local_bytes <= limits.local_bytes


def test_local_memory_is_named_when_it_is_the_limit():
    with pytest.raises(ValueError, match="local memory size of Iris Xe is 65536"):
        planned((999, 999), (0,), INTEL_GPUS["iris-xe"], "exact_sum-f8", sr.XETLA_PRESETS[0])


@pytest.mark.parametrize("rows", [256, 1024, 2048, 20_000])
@pytest.mark.parametrize("reducer", ["sum-f4", "describe-i8_f8"])
def test_folded_rows_stay_within_the_memory_bound(rows, reducer):
    plan = planned((100_000, rows, 3), (1,), reducer=reducer, itemsize=1)
    assert plan.scratch_bytes <= max(8 << 20, 100_000 * rows * 3 // 100)
