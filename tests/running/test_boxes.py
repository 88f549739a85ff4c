"""Windows that one launch takes as boxes, against each window's own values."""

import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import sycl_reduce as sr
from sycl_reduce._planning.running.box_networks import MAX_AREA

from ..containers import Chunked
from ..devices import available, dtypes, get, is_cpu, put
from ..reference import sample
from .test_scans import PANEL

pytestmark = [
    pytest.mark.sampled,
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("small_boxes"),
]
PADS = {"reflect": "symmetric", "nearest": "edge", "mirror": "reflect", "wrap": "wrap"}
MODES = *PADS, "constant", None
IMAGE = {"axis": (0, 1), "center": True, "boundary": "reflect"}
LAYOUTS = [
    ((37, 45), (0, 1), (3, 3)),
    ((37, 45), (1, 0), (5, 2)),
    ((45, 83), (0, 1), (7, 11)),
    ((23, 19, 3), (0, 1), (3, 4)),
    ((3, 23, 35), (1, 2), (2, 5)),
    ((9, 11, 37), (0, 1), (3, 2)),
    ((7, 13, 21), (0, 1, 2), (3, 3, 3)),
    ((70, 33), (0,), (5,)),
    ((3, 300), (1,), (4,)),
    ((5000,), (0,), (5,)),
]
METHODS = (
    "inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen "
    "weibull linear median_unbiased normal_unbiased lower higher midpoint nearest"
)


def windows(x, window, axis, boundary, center=True, origin=0, constant=0, where=True):
    """A masked array with the values of each window along one last axis."""
    values, counts = x, np.broadcast_to(where, x.shape)
    sides = list(np.broadcast(axis, window, np.array(boundary, object), origin))
    for along, length, mode, shift in sides:
        widths, ahead = [(0, 0)] * x.ndim, (length - 1) // 2 * center - shift
        widths[along] = length - 1 - ahead, ahead
        if mode in PADS:
            values, counts = (np.pad(each, widths, PADS[mode]) for each in (values, counts))
        else:
            values = np.pad(values, widths, constant_values=constant)
            counts = np.pad(counts, widths, constant_values=True)
    # Where a constant meets an axis with no boundary, there is no value.
    for along, length, mode, shift in sides:
        if mode is None:
            first = length - 1 - ((length - 1) // 2 * center - shift)
            places = np.arange(counts.shape[along]) - first
            inside = (places >= 0) & (places < x.shape[along])
            counts = counts & inside.reshape(-1, *[1] * (x.ndim - 1 - along))
    lengths = np.broadcast_to(window, len(axis))
    values, counts = (sliding_window_view(a, lengths, axis) for a in (values, counts))
    return np.ma.masked_array(values.reshape(*x.shape, -1), ~counts.reshape(*x.shape, -1))


def traversal_of(*arguments, **options):
    (launch,) = sr.plan(sr.reduce_windows, *arguments, **options).launches
    return launch.traversal.partition("_")[0]


def expected(name, values, least, **options):
    precise = values.astype("f8").filled(np.nan)
    has_nan = np.isnan(values.astype("f8").filled(0)).any(-1) & (not name.startswith("nan"))
    counts = (precise == precise).sum(-1) if name.startswith("nan") else values.count(-1)
    found = getattr(np, "nan" + name.removeprefix("nan"))(precise, axis=-1, **options)
    return np.where(has_nan | (counts < least), np.nan, found)


def random_call(seed, names):
    pick, rng = random.Random(seed).choice, np.random.default_rng(seed)
    shape, axis, window = LAYOUTS[seed % len(LAYOUTS)]
    dtype = available(pick(["u1", "i1", "u2", "i2", "i4", "f4", "f4", "f8"]))
    x = sample(shape, dtype, seed, nans=pick([0, 0.05]))
    box = {"axis": axis, "center": pick([True, True, False]), "constant": 7}
    box["boundary"] = pick([pick(MODES), tuple(pick(MODES) for _ in axis)])
    box["origin"] = pick([0, 0, -1]) if min(window) > 2 else 0
    box["where"] = pick([True, True, rng.random(shape) < 0.8])
    least = pick([1, 3, int(np.prod(window))])
    values, name = windows(x, window, **box), pick(names)
    box["where"] = box["where"] is True or put(box["where"])
    return name, x, window, box | {"min_count": least}, values


@pytest.mark.parametrize("seed", range(100))
def test_reducers(seed):
    names = ["min", "max", "nanmin", "nanmax", "mean", "nanmean", "sum", "nansum", "nanvar"]
    name, x, window, options, values = random_call(seed, names)
    options["policy"], op = PANEL if seed % 3 == 1 else None, getattr(sr, name)
    # A GPU's work-item keeps a ring of only a few rows.
    if len(window) > 1 and (window[0] <= 5 or (is_cpu() and not options["policy"])):
        assert traversal_of(op, put(x), window, **options) == "box"
    found = get(sr.reduce_windows(op, put(x), window, **options))
    right = expected(name, values, options["min_count"])
    scale = np.nanmax(abs(x.astype("f8"))) * ("sum" in name or "mean" in name)
    np.testing.assert_allclose(found, right, rtol=2e-6, atol=1e-6 * scale)


@pytest.mark.parametrize("seed", range(100))
def test_quantiles(seed):
    name, x, window, options, values = random_call(seed, ["quantile", "nanquantile"])
    pick = random.Random(-seed).choice
    rule = {"q": pick([0.5, 0.5, 0, 0.25, 0.3, 0.9, 1]), "method": pick(METHODS.split())}
    rule["method"], op = pick([rule["method"], "linear"]), getattr(sr, name)
    options |= rule
    assert traversal_of(op, put(x), window, **options) == "network"
    found = get(sr.reduce_windows(op, put(x), window, **options))
    right = expected(name, values, options["min_count"], **rule)
    np.testing.assert_allclose(found, right, rtol=2e-6, atol=1e-6 * np.nanmax(abs(x.astype("f8"))))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "u8", "?"])
@pytest.mark.parametrize("side", [3, 7, 13])
def test_a_median_keeps_its_type(dtype, side):
    x = sample((40, 50), dtype)
    found = get(sr.reduce_windows(sr.median, put(x), side, dtype=dtype, **IMAGE))
    ordered = np.sort(windows(x, side, **IMAGE).data)
    np.testing.assert_array_equal(found, ordered[..., side * side // 2], strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2"])
@pytest.mark.parametrize("boundary", ["reflect", None])
def test_the_largest_network_counts_all_of_its_values(dtype, boundary):
    x, box, window = sample((20, 50), dtype), IMAGE | {"boundary": boundary}, (8, MAX_AREA // 8)
    options = box | {"q": 0.1, "min_count": 1}
    assert traversal_of(sr.quantile, put(x), window, **options) == "network"
    found = get(sr.reduce_windows(sr.quantile, put(x), window, **options))
    right = expected("quantile", windows(x, window, **box), 1, q=0.1)
    np.testing.assert_allclose(found, right, atol=1e-6 * np.iinfo(dtype).max)


@pytest.mark.parametrize("side", [3, 13])
def test_short_windows_of_an_integer_quantile(side):
    x, box = sample((30, 40), "i2"), IMAGE | {"boundary": None}
    options = box | {"q": 0.5, "method": "lower", "dtype": "i2", "min_count": side * side - side}
    found = get(sr.reduce_windows(sr.quantile, put(x), side, fill_value=-7, **options))
    right = expected(
        "quantile", windows(x, side, **box), options["min_count"], q=0.5, method="lower"
    )
    np.testing.assert_array_equal(found, np.nan_to_num(right, nan=-7).astype("i2"), strict=True)
    masked = sr.reduce_windows(sr.quantile, np.ma.masked_array(x), side, **options)
    np.testing.assert_array_equal(masked.filled(-7), found, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
@pytest.mark.parametrize("window", [(3, 3), (1, 257), (2, 129), (37, 101), (181, 181)])
def test_narrow_sums_are_exact_to_the_end_of_the_range(dtype, window):
    x, bounds = sample((200, 300), dtype), np.iinfo(dtype)
    x[:100], x[100:, 200:] = bounds.max, bounds.min
    padded = np.pad(x.astype("i8"), [(n // 2, (n - 1) // 2) for n in window], "symmetric")
    sums = sliding_window_view(sliding_window_view(padded, window[0], 0).sum(-1), window[1], 1)
    sums, area = sums.sum(-1), np.prod(window)
    np.testing.assert_array_equal(get(sr.reduce_windows(sr.sum, put(x), window, **IMAGE)), sums)
    means = get(sr.reduce_windows(sr.mean, put(x), window, dtype=dtype, **IMAGE))
    np.testing.assert_array_equal(means, (sums / area).astype(dtype), strict=True)


@pytest.mark.parametrize("window", [(6, 8), (8, 29), (41, 53), (13, 350), (101, 1)])
@pytest.mark.parametrize("dtype", ["u1", "f4", "?"])
def test_long_windows_in_several_strips_and_bands(monkeypatch, window, dtype):
    monkeypatch.setattr("sycl_reduce._planning.running.box_merges.CPU_LINE_BYTES", 100)
    x = sample((230, 1500), dtype)
    x = x & sample(x.shape, "?", 1) & (np.arange(1500) % 97 == 0) if dtype == "?" else x
    padded = np.pad(x, [(n // 2, (n - 1) // 2) for n in window], "symmetric")
    highs = sliding_window_view(sliding_window_view(padded, window[0], 0).max(-1), window[1], 1)
    assert not is_cpu() or traversal_of(sr.max, put(x), window, **IMAGE) == "box"
    found = get(sr.reduce_windows(sr.max, put(x), window, **IMAGE))
    np.testing.assert_array_equal(found, highs.max(-1), strict=True)


@pytest.mark.parametrize("op", [sr.mean, sr.var, sr.min, sr.median])
@pytest.mark.parametrize("odd", [3e38, -np.inf, np.nan])
def test_a_value_has_no_effect_outside_its_windows(op, odd):
    x = sample((50, 50), "f4")
    before = get(sr.reduce_windows(op, put(x), 7, **IMAGE))
    x[10, 20] = odd
    after = get(sr.reduce_windows(op, put(x), 7, **IMAGE))
    assert np.isnan(after[7:14, 17:24]).all() or not np.isnan(odd)
    after[7:14, 17:24] = before[7:14, 17:24]
    assert after.tobytes() == before.tobytes()


@pytest.mark.parametrize("dtype", dtypes("f4 f8"))
@pytest.mark.parametrize("policy", [None, PANEL])
def test_sums_hold_the_whole_range(dtype, policy):
    info, x = np.finfo(dtype), np.zeros((20, 40), dtype)
    x[:5], x[5:10] = info.max, 3 * info.smallest_subnormal
    means = get(sr.reduce_windows(sr.mean, put(x), (3, 2), policy=policy, **IMAGE))
    np.testing.assert_allclose(means[:4], info.max, rtol=info.eps)
    assert (means[6:9] == 3 * info.smallest_subnormal).all()
    x[2, ::2] = -info.max
    sums = get(sr.reduce_windows(sr.sum, put(x), (1, 4), policy=policy, **IMAGE))
    assert (sums[1] == np.inf).all()
    assert not sums[2, 2:-2].any()


@pytest.mark.parametrize("name", ["max", "mean", "median"])
@pytest.mark.parametrize("form", ["transposed", "reversed", "strided", "expression", "swapped"])
def test_any_form_of_input(name, form):
    x = sample((60, 70), "u2")
    view = {
        "transposed": lambda a: a.T,
        "reversed": lambda a: a[::-1, ::-1],
        "strided": lambda a: a[::3, ::2],
        "expression": lambda a: (a if isinstance(a, np.ndarray) else sr.lazy(a)) // 2,
    }.get(form, lambda a: a)
    given = x.astype(">u2") if form == "swapped" else view(put(x))
    found = get(sr.reduce_windows(getattr(sr, name), given, (3, 5), **IMAGE))
    np.testing.assert_allclose(found, expected(name, windows(view(x), (3, 5), **IMAGE), 1), 1e-6)


@pytest.mark.parametrize("name", ["nanmax", "nanmean", "nanmedian"])
@pytest.mark.parametrize("boundary", [("constant", "wrap"), (None, "constant"), "constant"])
@pytest.mark.parametrize("constant", [-2.5, np.nan])
@pytest.mark.parametrize("route", ["box", "padded", "pieces"])
def test_constants_and_mixed_boundaries(request, monkeypatch, name, boundary, constant, route):
    if route == "padded":
        monkeypatch.setattr("sycl_reduce._planning.running.boxes.MIN_RESULTS", 1 << 30)
    x = sample((90, 70), "f4", nans=0.1)
    x = np.ma.masked_array(x, sample(x.shape, "f4", 1) > 1)
    box = IMAGE | {"boundary": boundary, "constant": constant}
    right = expected(name, windows(x.data, (4, 3), where=~x.mask, **box), 2)
    options = box | {"min_count": 2, "fill_value": np.nan}
    if route == "pieces":
        request.getfixturevalue("small_pieces")
        x, options["where"] = Chunked(x.data, (16, 16)), ~x.mask
    found = sr.reduce_windows(getattr(sr, name), x, (4, 3), **options)
    np.testing.assert_allclose(found, right, atol=1e-6)


def test_a_constant_counts_as_a_value_of_the_input():
    x, box = np.array([3, -4, 0], "i1"), {"center": True, "boundary": "constant"}
    assert get(sr.reduce_windows(sr.sum, put(x), 9, constant=2, **box)).tolist() == [11] * 3
    norms = sr.reduce_windows(sr.vector_norm, put(np.tile(x, 9)), 3, constant=-5, ord=1, **box)
    assert get(norms)[[0, 1, -1]].tolist() == [12, 7, 9]
    masked = sr.reduce_windows(sr.sum, np.ma.masked_equal(x, 0), 3, constant=1, **box)
    assert masked.tolist() == [0, None, None]


def test_indices_count_from_the_start_of_the_image():
    x, box = sample((30, 40), "f4"), {"axis": (0, 1), "center": True, "min_count": 1}
    assert traversal_of(sr.argmin, put(x), 3, **box) == "box"
    places = get(sr.reduce_windows(sr.argmin, put(x), 3, **box))
    numbers = windows(np.arange(x.size).reshape(x.shape), 3, (0, 1), None).data
    first = windows(x, 3, (0, 1), None).argmin(-1, keepdims=True)
    np.testing.assert_array_equal(places, np.take_along_axis(numbers, first, -1)[..., 0])


@pytest.mark.parametrize(
    ("cause", "op", "options"),
    [
        ("between two", sr.median, {"window": (2, 3), "dtype": "u1", **IMAGE}),
        ("between two", sr.median, {"window": 3, "dtype": "u1", "min_count": 1}),
        ("between two", sr.quantile, {"window": 3, "q": 0.3, "dtype": "u1", **IMAGE}),
        ("cannot hold the quantiles", sr.median, {"window": 3, "dtype": "i1", **IMAGE}),
        ("pass a fill_value", sr.median, {"window": 3, "dtype": "u1"}),
        ("not a value of the input", sr.max, {"window": 3, "boundary": "constant", "constant": -1}),
        ("one number", sr.max, {"window": 3, "boundary": "constant", "constant": [1, 2]}),
        ("second input or weights", sr.mean, {"window": 3, "boundary": "constant", "weights": 1}),
        ("2 entries for a window over 1", sr.max, {"window": 3, "boundary": ("wrap", "wrap")}),
        ("off its own place", sr.max, {"window": 3, "center": True, "origin": 2}),
    ],
)
def test_bad_input(cause, op, options):
    with pytest.raises((TypeError, ValueError), match=cause):
        sr.reduce_windows(op, put(np.ones((40, 40), "u1")), **options)
