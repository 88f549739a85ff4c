"""Each reducer in the catalog, through each traversal."""

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._kernels.catalog import CPU_TRAVERSALS, LAYERS, PORTABLE_TRAVERSALS, REDUCERS

from .devices import available, has_fp64, is_cpu, put
from .reference import check, check_each, sample

PANEL = sr.TilePolicy(wg_n=8, wg_m=4, k=32, sg_n=4, sg_m=2)
INNER = sr.TilePolicy(wg_n=8, wg_m=1, k=64, sg_n=8, sg_m=1)
OUTER = sr.TilePolicy(wg_n=1, wg_m=32, k=16, sg_n=1, sg_m=32)

CALLS = {
    "sum": ("sum", {}),
    "integer_sum": ("sum", {}),
    "exact_sum": ("sum", {"exact": True}),
    "average": ("nanmean", {}),
    "count": ("count_nonzero", {}),
    "product": ("prod", {}),
    "extremes": ("minmax", {}),
    "arg": ("argmin", {}),
    "welford": ("std", {"ddof": 1}),
    "describe": ("describe", {}),
    "squares": ("vector_norm", {}),
    "power_norm": ("vector_norm", {"ord": 3.5}),
    "logsumexp": ("logsumexp", {}),
}
ELSEWHERE = (*LAYERS, "dot", "weighted_mean")  # in test_layers.py and test_range_and_rounding.py
INPUTS = {"b1": "f4", "i4": "i2", "i8": "u8", "i8_f4": "i2", "i8_f8": "u8"}


def runs_here(spec):
    if spec.family in ELSEWHERE:
        return False
    if spec.element.startswith("i8_"):
        return (spec.element == "i8_f8") == has_fp64() and spec.family == "describe"
    return available(spec.element) == spec.element


def test_calls_cover_the_catalog():
    assert {*CALLS, *ELSEWHERE} == {spec.family for spec in REDUCERS.values()}


@pytest.mark.parametrize(
    "spec", list(filter(runs_here, REDUCERS.values())), ids=lambda spec: spec.name
)
def test_reducer_on_every_traversal(spec):
    name, options = CALLS[spec.family]
    dtype = np.dtype(INPUTS.get(spec.element, spec.element))
    shape = (
        (3, 200_003 // dtype.itemsize) if is_cpu() and spec.family != "exact_sum" else (3, 2_503)
    )
    long, wide = sample(shape, dtype, nans=0.1 * (name == "nanmean")), sample((77, 43), dtype)
    if name == "prod":
        long = (1 + long / 300).astype(dtype) if dtype.kind in "fc" else long | 1
    cases = [(long[:, :2_503], 1, PANEL), (wide, 0, OUTER if is_cpu() else None)]
    if is_cpu():
        cases.append((long, 1, INNER))
    reached = set()
    for x, axis, policy in cases:
        check(name, x, axis, policy=policy, **options)
        plan = sr.plan(getattr(sr, name), put(x), axis=axis, policy=policy, **options)
        reached |= {launch.kernel for launch in plan.launches}
    labels = np.arange(len(wide)) % 3
    grouped = sr.reduce_groups(getattr(sr, name), put(wide), put(labels), **options)
    rows = [np.flatnonzero(labels == label) for label in range(3)]
    check_each(name, grouped, [wide[r] for r in rows], rows_of=rows, **options)
    # With this many groups, no table has queues.
    many = sr.reduce_groups(
        getattr(sr, name), put(wide[:, 0]), put(labels), 20_000, fill_value=0, **options
    )
    first = tuple(field[:3] for field in many) if isinstance(many, tuple) else many[:3]
    check_each(name, first, [wide[r, 0] for r in rows], rows_of=rows, **options)
    reached.add((spec.name, "groups"))
    traversals = PORTABLE_TRAVERSALS + (CPU_TRAVERSALS if is_cpu() else ())
    assert reached == {(spec.name, traversal) for traversal in traversals}
