"""Windows over several axes, and what lies beyond an edge, against scipy.ndimage."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import sycl_reduce as sr

from ..devices import arrays, get, put
from .test_scans import PANEL

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
PADS = {"reflect": "symmetric", "nearest": "edge", "mirror": "reflect", "wrap": "wrap"}
LAYOUTS = [
    ((300,), (0,), (7,)),
    ((9,), (0,), (31,)),
    ((700,), (0,), (150,)),
    ((41, 53), (0, 1), (5, 4)),
    ((41, 53), (1, 0), (3, 70)),
    ((23, 19, 3), (0, 1), (3, 3)),
    ((3, 23, 35), (1, 2), (2, 5)),
    ((11, 13, 21), (0, 1, 2), (3, 2, 5)),
    ((1, 2), (0, 1), (3, 5)),
]


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "f4")


def windows(x, window, axes, center, boundary):
    """The values of each window, along one last axis. Without a boundary, NaN is outside."""
    widths = [(0, 0)] * x.ndim
    for axis, length in zip(axes, window, strict=True):
        ahead = (length - 1) // 2 * center
        widths[axis] = length - 1 - ahead, ahead
    options = {"mode": PADS[boundary]} if boundary else {"constant_values": np.nan}
    view = sliding_window_view(np.pad(x.astype("f8"), widths, **options), window, axes)
    return view.reshape(*x.shape, -1)


@pytest.mark.parametrize("boundary", PADS)
@pytest.mark.parametrize(("shape", "axes", "window"), LAYOUTS)
def test_filters_are_scipys(shape, axes, window, boundary):
    x, options = normal(shape), {"axis": axes, "center": True, "boundary": boundary}
    sizes = [window[axes.index(axis)] if axis in axes else 1 for axis in range(x.ndim)]
    means = get(sr.reduce_windows(sr.mean, put(x), window, **options))
    np.testing.assert_allclose(means, ndimage.uniform_filter(x, sizes, mode=boundary), atol=1e-6)
    highs = get(sr.reduce_windows(sr.max, put(x), window, **options))
    np.testing.assert_array_equal(highs, ndimage.maximum_filter(x, sizes, mode=boundary))
    medians = get(sr.reduce_windows(sr.median, put(x), window, **options))
    expected = np.median(windows(x, window, axes, True, boundary), -1)
    np.testing.assert_allclose(medians, expected, atol=1e-7)


@pytest.mark.parametrize("boundary", [None, "mirror"])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(("shape", "axes", "window"), LAYOUTS)
def test_gaps_and_too_few_values(shape, axes, window, center, boundary):
    x = np.where(normal(shape, 1) > 1, np.nan, 100 + normal(shape))
    values = windows(x, window, axes, center, boundary)
    options = {"axis": axes, "center": center, "boundary": boundary, "min_count": 2}
    for name, own in (("nanvar", {}), ("nanvar", {"policy": PANEL}), ("nanmedian", {})):
        expected = np.where((values == values).sum(-1) < 2, np.nan, getattr(np, name)(values, -1))
        found = sr.reduce_windows(getattr(sr, name), put(x), window, **options, **own)
        np.testing.assert_allclose(get(found), expected, rtol=1e-5)


@pytest.mark.parametrize("boundary", [None, "reflect", "wrap"])
def test_an_image_that_goes_in_tiles(monkeypatch, boundary):
    for name in ("CPU_PASS_BYTES", "GPU_PASS_BYTES"):
        monkeypatch.setattr(f"sycl_reduce._planning.running.windows.{name}", 20_000)
    x, options = normal((2, 90, 110)), {"axis": (1, 2), "center": True, "min_count": 1}
    values = windows(x, (5, 3), (1, 2), True, boundary)
    low, high = sr.reduce_windows(sr.minmax, put(x), (5, 3), boundary=boundary, **options)
    np.testing.assert_array_equal(get(low), np.nanmin(values, -1))
    np.testing.assert_array_equal(get(high), np.nanmax(values, -1))
    if boundary is None:
        places = get(sr.reduce_windows(sr.argmax, put(x), (5, 3), fill_value=-1, **options))
        found = np.take_along_axis(x.reshape(2, -1), places.reshape(2, -1), 1)
        np.testing.assert_array_equal(found.reshape(x.shape), np.nanmax(values, -1))


def test_strides_weights_masks_and_expressions():
    x, weights = normal((40, 60)), abs(normal((20, 60), 1))
    part, lazy = x[::-2].T, sr.lazy(put(x)[::-2].T)
    options = {"axis": (0, 1), "boundary": "nearest", "min_count": 1, "where": lazy > -1}
    found = sr.reduce_windows(sr.mean, lazy**2, 3, weights=put(weights).T, **options)
    shares = windows(weights.T * (part > -1), (3, 3), (0, 1), False, "nearest")
    squares = windows(part**2, (3, 3), (0, 1), False, "nearest")
    np.testing.assert_allclose(get(found), (squares * shares).sum(-1) / shares.sum(-1), rtol=2e-6)
    masked = np.ma.masked_equal([[1, 0], [0, 0], [0, 5]], 0)
    sums = sr.reduce_windows(sr.sum, masked, (1, 2), axis=(0, 1), min_count=1)
    assert sums.tolist() == [[1, 1], [None, None], [None, 5]]


@pytest.mark.parametrize("odd", [3e38, np.inf, np.nan])
def test_a_value_has_no_effect_outside_its_windows_and_flat_ones_have_no_variance(odd):
    x = normal((50, 50))
    x[30:, 30:] = 0.1
    before = get(sr.reduce_windows(sr.var, put(x), 5, axis=(0, 1)))
    assert not before[34:, 34:].any()
    x[10, 20] = odd
    after = get(sr.reduce_windows(sr.var, put(x), 5, axis=(0, 1)))
    after[10:15, 20:25] = before[10:15, 20:25]
    assert after.tobytes() == before.tobytes()


def test_scratch_does_not_grow_with_the_image():
    x = arrays().broadcast_to(put(1, "f4"), (1 << 14, 1 << 14))
    plan = sr.plan(sr.reduce_windows, sr.var, x, 9, axis=(0, 1), boundary="reflect")
    assert plan.scratch_bytes <= 800 << 20


@pytest.mark.parametrize(
    ("cause", "op", "options"),
    [
        ("needs 2 axes", sr.sum, {"window": (2, 2)}),
        ("from 1 to 3 axes", sr.sum, {"window": 2, "axis": (0, 1, 2, 3)}),
        ("repeated axis", sr.sum, {"window": 2, "axis": (1, 1)}),
        ("boundary must be", sr.sum, {"window": 2, "boundary": "zeros"}),
        ("repeats places", sr.argmax, {"window": 2, "boundary": "wrap"}),
        ("1024 values at most", sr.median, {"window": 33, "axis": (0, 1)}),
    ],
)
def test_bad_input(cause, op, options):
    with pytest.raises(ValueError, match=cause):
        sr.reduce_windows(op, put(np.ones((40, 40), "f4")), **options)


def test_integers_stay_integers_where_no_window_is_short():
    x = np.array([1, 2, 3], "i2")
    found = get(sr.reduce_windows(sr.max, put(x), 2, boundary="wrap"))
    assert (found.dtype, found.tolist()) == (x.dtype, [3, 2, 3])
    masked = sr.reduce_windows(sr.max, put(x), 2, boundary="wrap", where=put(x < 3))
    np.testing.assert_array_equal(get(masked), [np.nan, 2, np.nan])


def test_a_fractional_window_needs_times():
    with pytest.raises(TypeError, match="span with on="):
        sr.reduce_windows(sr.sum, normal(9), 1.5)
