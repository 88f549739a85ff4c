"""A GPU's scans and windows, at the seams of its blocks, teams, chunks and parts."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import sycl_reduce as sr
from sycl_reduce._planning.running import blocks

from ..devices import get, put
from ..reference import sample
from .test_scans import PANEL

pytestmark = [pytest.mark.long, pytest.mark.sampled]

LAYOUTS = pytest.mark.parametrize(
    ("shape", "axis"),
    [((30_011,), 0), ((5, 1001), 1), ((300, 7), 1), ((1003, 37), 0), ((4001, 5), 0)],
    ids=str,
)


def whole_numbers(shape):
    """Their sums are exact in float32."""
    return np.random.default_rng(0).integers(-99, 99, shape).astype("f4")


def moving_sums(x, window, axis, lead=0):
    totals = np.cumulative_sum(x, axis=axis, include_initial=True)
    stops = np.arange(x.shape[axis]) + 1 + lead
    starts, stops = (np.clip(ends, 0, x.shape[axis]) for ends in (stops - window, stops))
    return totals.take(stops, axis) - totals.take(starts, axis)


@LAYOUTS
@pytest.mark.parametrize("window", [1, 2, 3, 5, 7, 8, 9, 15, 16, 23, 65, 130, 255, 1021, 9000])
def test_a_window_of_any_length(shape, axis, window):
    x = whole_numbers(shape)
    for center in (False, True):
        options = {"axis": axis, "center": center, "min_count": 0, "policy": PANEL}
        expected = moving_sums(x, window, axis, (window - 1) // 2 * center)
        np.testing.assert_array_equal(
            get(sr.reduce_windows(sr.sum, put(x), window, **options)), expected
        )


@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 400_001), 1), ((9001, 3, 13), 0), ((3001, 301), 0)], ids=str
)
def test_a_long_window_goes_in_parts_that_share_their_scratch(monkeypatch, shape, axis):
    monkeypatch.setattr(blocks, "CORE_BYTES", 1 << 13)
    monkeypatch.setattr("sycl_reduce._execution.cache.entries", {})
    x, options = whole_numbers(shape), {"axis": axis, "min_count": 0, "policy": PANEL}
    plan = sr.plan(sr.reduce_windows, sr.sum, put(x), 2501, **options)
    assert len(plan.launches) > 12
    assert plan.scratch_bytes <= 1 << 13
    found = sr.reduce_windows(sr.sum, put(x), 2501, **options)
    np.testing.assert_array_equal(get(found), moving_sums(x, 2501, axis))


@pytest.mark.parametrize("window", [30, 128, 200])
def test_a_large_state_down_columns(window):
    x = whole_numbers((700, 37))
    found = sr.reduce_windows(sr.covariance, put(x), window, y=put(x * x), policy=PANEL)
    of_x, of_y, of_both = (moving_sums(x.astype("f8") ** n, window, 0) / window for n in (1, 2, 3))
    expected = (of_both - of_x * of_y)[window - 1 :]
    np.testing.assert_allclose(get(found)[window - 1 :], expected, rtol=1e-5, atol=0.5)


@pytest.mark.parametrize(
    ("shape", "window"), [((5000,), 3000), ((601, 33), 100), ((601, 33), 777)], ids=str
)
@pytest.mark.parametrize(("boundary", "mode"), [("wrap", "wrap"), ("reflect", "symmetric")])
def test_a_long_window_past_the_ends(shape, window, boundary, mode):
    x, pads = whole_numbers(shape), [(window // 2, (window - 1) // 2), (0, 0)]
    found = sr.reduce_windows(sr.sum, put(x), window, center=True, boundary=boundary, policy=PANEL)
    expected = moving_sums(np.pad(x, pads[: x.ndim], mode), window, 0)[window - 1 :]
    np.testing.assert_array_equal(get(found), expected)


@pytest.mark.parametrize("window", [100, 300])
@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_a_long_window_over_the_states_of_another(window, axes):
    x, lengths = whole_numbers((700, 41)), [(window, 3)[axis] for axis in axes]
    found = sr.reduce_windows(sr.sum, put(x), lengths, axis=axes, min_count=0, policy=PANEL)
    np.testing.assert_array_equal(get(found), moving_sums(moving_sums(x, window, 0), 3, 1))


WINDOWS = pytest.mark.parametrize(
    ("shape", "window"),
    [((9000,), 5), ((9000,), 77), ((9000,), 4000), ((1500, 33), 100), ((1500, 33), 500)],
    ids=str,
)


@WINDOWS
@pytest.mark.parametrize("step", [1, -1])
def test_the_first_of_tied_values_wins(shape, window, step):
    x = (whole_numbers(shape) // 20)[::step]
    on_device = put(x[::step])[::step]
    found = sr.reduce_windows(sr.argmax, on_device, window, fill_value=-1, policy=PANEL)
    expected = (sliding_window_view(x.T, window, -1).argmax(-1) + np.arange(len(x) - window + 1)).T
    np.testing.assert_array_equal(get(found)[window - 1 :], expected)


@pytest.mark.parametrize("op", [sr.nanmean, sr.nanvar])
@WINDOWS
@pytest.mark.parametrize("odd", [3e38, 1e-30, np.inf])
def test_an_odd_value_changes_no_bit_outside_its_windows(op, shape, window, odd):
    x = sample(shape, "f4", nans=0.1)
    spoiled, others = x.copy(), np.r_[:603, 603 + window : len(x)]
    spoiled[603] = odd
    clean, found = (
        get(sr.reduce_windows(op, put(each), window, min_count=1, policy=PANEL))
        for each in (x, spoiled)
    )
    np.testing.assert_array_equal(found[others], clean[others])


@pytest.mark.parametrize("window", [6, 8, 15, 64, 191, 500, 6000])
@pytest.mark.parametrize("shape", [(9000,), (6100, 32)], ids=str)
def test_a_variance_beside_outliers(shape, window):
    x = (1e4 + sample(shape, "f4")).astype("f4")
    x[::997] = 1e6
    found = get(sr.reduce_windows(sr.var, put(x), window, policy=PANEL))[window - 1 :: 7]
    expected = sliding_window_view(x.astype("f8"), window, 0)[::7].var(-1)
    np.testing.assert_allclose(found, expected, rtol=5e-6)


@pytest.mark.parametrize(("shape", "axis"), [((600_001,), 0), ((20_001, 5), 0)], ids=str)
@pytest.mark.parametrize("huge", [1, 1e30])
def test_a_running_sum_meets_itself_at_every_seam(monkeypatch, shape, axis, huge):
    monkeypatch.setattr(blocks, "LEAST_SHARE", 1 << 10)
    monkeypatch.setattr(blocks, "WAVES", 1 << 10)
    monkeypatch.setattr("sycl_reduce._execution.cache.entries", {})
    rng = np.random.default_rng(0)
    x = (rng.lognormal(0, 4, shape) * (rng.random(shape) < 0.5)).astype("f4")
    x[len(x) // 2 :: 5000] *= huge
    assert len(sr.plan(sr.cumsum, put(x), axis, policy=PANEL).launches) == 4
    found = get(sr.cumsum(put(x), axis, policy=PANEL))
    rises = np.diff(found, axis=axis)
    assert (rises >= 0).all()
    assert not rises[x[1:] == 0].any()
    np.testing.assert_allclose(found, x.cumsum(axis, "f8"), rtol=4 * np.finfo("f4").eps)
