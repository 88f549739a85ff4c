"""No plan passes a device's limits on work-items, on one allocation or on a launch's time."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sycl_reduce as sr
from sycl_reduce._backends import select
from sycl_reduce._execution import cache
from sycl_reduce._kernels.abi.loads import Boundary, Node
from sycl_reduce._kernels.abi.order import Amount, Rounding, Share
from sycl_reduce._pack import store
from sycl_reduce._planning import plan
from sycl_reduce._planning.axes.reductions import add_reduction
from sycl_reduce._planning.collections import sorting
from sycl_reduce._planning.collections.spans import Segments, add_segments
from sycl_reduce._planning.hardware import watchdog
from sycl_reduce._planning.normalising.layers import add_layer
from sycl_reduce._planning.order_statistics import Histogram, Quantiles, Top
from sycl_reduce._planning.problem import Limits, by_rows, simplify
from sycl_reduce._planning.requests import Layer, Request, Stored
from sycl_reduce._planning.running.frames import Frame
from sycl_reduce._planning.running.windows import Moving, add_windows, tiles_of

from ..devices import INTEL_GPUS, get, put
from ..reference import sample

pytestmark = pytest.mark.long

F4, I8 = np.dtype("f4"), np.dtype("i8")
DEVICES = [
    *INTEL_GPUS.values(),
    Limits("CPU", "", True, 16, 2048, 8192, 256 << 10, (4, 8, 16, 32, 64), True),
    Limits(
        "H100", "", False, 132, 132 << 10, 1024, 227 << 10, (8, 16, 32), True, 80 << 30, 80 << 30
    ),
]
EXTENTS = st.sampled_from([1, 3, 50, 1001, 70_001, 1 << 20, 140_000_000, 600_000_000, 1 << 33])
MEDIAN = Quantiles((Share(1 << 62, 0, 0, 0),), Rounding.NONE, -1, True, False)
LONG_FORMULA = (Node("array", F4, (0,)), *(Node("sin", F4, (n,)) for n in range(90)))


def request_for(name, statistic=None, each=()):
    spec = store.catalog()[name]
    return Request(
        spec, ((spec.results[0] if spec.results else "values", F4),), statistic=statistic, each=each
    )


REDUCERS = [request_for(name) for name in ("sum-f4", "arg-f4", "describe-f4", "exact_sum-f4")]
ORDER_STATISTICS = [
    request_for("ranks-f4", MEDIAN),
    request_for("ranks-f4", MEDIAN._replace(is_weighted=True)),
    request_for("ranks-f4", Histogram(100, (0,) * 108, Amount.LIMB), (100,)),
    request_for("top-f4", Top(1, True), (1,)),
]


def with_result(builder, request, shape):
    builder.add_results(request, shape)


def over_an_axis(builder, shape, x, data):
    request = data.draw(st.sampled_from(REDUCERS + ORDER_STATISTICS))
    axis = data.draw(st.integers(0, 1))
    with_result(builder, request, shape[1 - axis : 2 - axis])
    add_reduction(builder, simplify(request, shape, {"x": x}, (axis,)))


def running(builder, shape, x, data):
    request = data.draw(st.sampled_from([*REDUCERS[:3], ORDER_STATISTICS[0]]))
    axis = data.draw(st.integers(0, 1))
    windows = [3, 1024] if request.statistic else [0, 3, 1000, 100_000, 10_000_000]
    frame = Frame(shape[axis], min(data.draw(st.sampled_from(windows)), shape[axis]))
    with_result(builder, request, shape)
    tile = [cuts[0].stop for cuts in tiles_of(request, builder.limits, shape, (axis,), (frame,))]
    frames = (frame._replace(outputs=tile[axis]),)
    add_windows(builder, request, Moving(tuple(tile), {"x": x}, (axis,), frames, (shape[1], 1), ()))


def by_groups(builder, shape, x, data):
    rows, groups = min(shape[0], sorting.most_rows(builder.limits)), data.draw(EXTENTS)
    request = data.draw(st.sampled_from(REDUCERS))
    with_result(builder, request, (groups + 1, 2 * shape[1]))  # the offsets are as large
    sorting.add_sort(builder, Stored(I8, (8,), 0), rows, groups)
    problem = by_rows(request, (rows, shape[1]), {"x": x})
    add_segments(builder, problem, Segments(groups, rows, is_indexed=True))


def normalising(builder, shape, x, data):
    layer = Layer((data.draw(st.integers(0, 1)),))
    request = Request(store.catalog()["standardise-f4"], (), layer=layer)
    add_layer(builder, request, shape, {"x": Stored(F4, x.strides, 0)})


@settings(max_examples=250)
@given(st.sampled_from(DEVICES), st.tuples(EXTENTS, EXTENTS), st.booleans(), st.data())
@pytest.mark.parametrize("add", [over_an_axis, running, by_groups, normalising])
def test_every_plan_keeps_within_them(add, limits, shape, is_expression, data):
    while math.prod(shape) > 1 << 40:
        shape = shape[0] // 7 + 1, shape[1]
    x, builder = Stored(F4, (4 * shape[1], 4), 0), plan.Builder(limits)
    if is_expression:
        x = x._replace(formula=LONG_FORMULA, leaves=(x,))
    try:
        add(builder, shape, x, data)
        made = builder.plan({"x", ("x", 0), "labels", "listed"})
    except MemoryError as error:
        # Scratch is refused only beside an input that could not be allocated either.
        assert "a result" in str(error) or 4 * math.prod(shape) > limits.max_allocation  # noqa: PT017
        return
    assert all(own.nbytes <= limits.max_allocation for own in made._results + made._scratch)
    for launch in made.launches:
        items = launch.groups_per_submission * launch.group_size
        assert 0 < items < 1 << 31
        if limits.has_watchdog:
            waves = items / limits.resident_items
            assert launch.steps <= 2 * watchdog.MAX_STEPS
            assert waves <= 1 or waves * launch.steps <= watchdog.MAX_STEPS


@settings(max_examples=80)
@given(
    st.sampled_from([limits for limits in DEVICES if not limits.is_cpu]),
    st.sampled_from(["serial_sum-f4", "describe-f4", "describe-c16", "exact_sum-f8"]),
    st.sampled_from([(12, 30_000), (365, 4001), (4001, 365), (400_001, 2)]),
    st.sampled_from([3, 19, 32, 130, 301, 5000]),
    st.sampled_from([Boundary.NONE, Boundary.WRAP]),
    st.integers(0, 1),
)
def test_a_gpu_keeps_a_window_within_its_scratch(limits, name, shape, window, boundary, axis):
    request, builder = request_for(name), plan.Builder(limits)
    window, size = min(window, (25 if boundary else 1) * shape[axis]), request.spec.value_bytes
    x = Stored(np.dtype(request.spec.element), (size * shape[1], size), 0)
    frames = (Frame(shape[axis], window, boundary=boundary),)
    with_result(builder, request, shape)
    add_windows(builder, request, Moving(shape, {"x": x}, (axis,), frames, (shape[1], 1), ()))
    made = builder.plan({"x"})
    assert made.scratch_bytes <= 32 << 20
    assert window > 32 or len(made.launches) == 1


def test_a_submission_reads_no_more_than_memory_gives_in_a_second():
    shape, builder = (1 << 20, 1 << 20), plan.Builder(INTEL_GPUS["iris-xe"])
    add_reduction(builder, simplify(REDUCERS[0], shape, {"x": Stored(F4, (0, 4), 0)}, (0, 1)))
    first = builder.launches[0]
    assert 4 * math.prod(shape) * first.groups_per_submission / first.groups < 50e9


@pytest.fixture
def limited(monkeypatch):
    """Gives the device of an array other limits, and leaves no plan that was made for them."""

    def limit(array, **limits):
        device = select.home_of(array)
        monkeypatch.setattr(device, "limits", device.limits._replace(**limits))
        cache.entries.clear()

    yield limit
    cache.entries.clear()


def test_several_submissions_give_the_same_bits(monkeypatch, limited):
    x, labels = put(sample((3000, 700), "f4")), put(np.arange(3000) * 7 % 2500)
    calls = [
        (sr.var, x, 0),
        (sr.argmax, x, 1),
        (sr.median, x, 1),
        (sr.top_k, x, 99),
        (sr.cumsum, x),
        (sr.reduce_windows, sr.mean, x, 300),
        (sr.reduce_groups, sr.sum, x, labels),
        (sr.nn.softmax, x, 1),
    ]
    expected = [call(*arguments) for call, *arguments in calls]
    for (call, *arguments), whole in zip(calls, expected, strict=True):
        launches = sr.plan(call, *arguments).launches
        monkeypatch.setattr(plan, "MAX_ITEMS", max(launch.group_size for launch in launches))
        limited(x)
        assert "submissions" in str(sr.plan(call, *arguments))
        found = call(*arguments)
        pairs = zip(found, whole, strict=True) if isinstance(whole, tuple) else [(found, whole)]
        for a, b in pairs:
            np.testing.assert_array_equal(get(a), get(b))


@pytest.mark.parametrize("op", [sr.sum, sr.argmax, sr.median])
def test_rows_whose_order_would_not_fit_are_sorted_in_pieces(limited, op):
    x, labels = put(sample((40_000, 4), "i2")), put(np.arange(40_000) * 7 % 5)
    expected = sr.reduce_groups(op, x, labels)
    limited(x, max_allocation=200_000)
    found = sr.reduce_groups(op, x, labels)
    assert type(found) is type(x)
    np.testing.assert_array_equal(get(found), get(expected))


def test_slices_whose_buffers_would_not_fit_go_in_blocks(limited):
    values, weights = sample((30, 7, 11), "f4"), abs(sample((30, 7, 11), "f4", seed=1))
    x, options = put(values)[::-1], {"q": [0.2, 0.7], "axis": 1, "method": "inverted_cdf"}
    limited(x, max_allocation=100_000)
    found = sr.quantile(x, weights=put(weights), **options)
    np.testing.assert_array_equal(get(found), np.quantile(values[::-1], weights=weights, **options))


def test_scratch_that_would_not_fit_goes_in_several_allocations(limited):
    x = put(sample((5000, 2), "f4"))
    expected = get(sr.nn.softmax(x, 1))
    limited(x, max_allocation=45_000)
    assert sr.plan(sr.nn.softmax, x, 1).scratch_bytes > 45_000
    np.testing.assert_array_equal(get(sr.nn.softmax(x, 1)), expected)


def test_a_result_that_cannot_be_allocated_is_refused(limited):
    limited(x := put(np.ones((100, 100), "f4")), max_allocation=30_000)
    with pytest.raises(MemoryError, match=r"shape \(100, 100\).*40,000 bytes.*30,000"):
        sr.cumsum(x, axis=0)


def test_a_watchdog_limits_a_window_only_within_groups(limited):
    limited(x := put(np.ones(3 << 20, "f4")), has_watchdog=True)
    assert get(sr.reduce_windows(sr.sum, x, 2 << 20))[-1] == 2 << 20
    with pytest.raises(ValueError, match="watchdog resets it; the limit there is 262144"):
        sr.reduce_windows(sr.mean, x, 2 << 20, groups=np.zeros(3 << 20, "i1"))
