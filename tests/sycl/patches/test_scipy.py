"""Seeded random calls give under the patch what they give in plain SciPy."""

import random

import numpy as np
import pytest
from scipy import ndimage, stats

import sycl_reduce as sr

from .outcomes import SEEDS, calls_seen, compare, count_taken, taken

CALLS_PER_SEED = 30
MODES = "reflect", "mirror", "nearest", "wrap", "constant", "grid-wrap"
OF_REGIONS = "sum_labels", "mean", "variance", "standard_deviation"
OF_REGIONS += "minimum", "maximum", "median", "extrema"
NAMES = {"np": np, "ndimage": ndimage, "stats": stats}


def random_array(pick, rng, shape, dtypes):
    dtype = np.dtype(pick(dtypes))
    values = rng.uniform(1 if dtype.kind == "u" else -60, 120, shape)
    if dtype.kind == "f" and (special := pick([0] * 6 + [np.nan] * 3 + [np.inf])):
        values[rng.random(shape) < 0.05] = special
    return (values > 30 if dtype.kind == "b" else values).astype(dtype, order=pick("CCF"))


def random_filter(pick, rng):
    shape = pick([(40,), (13, 17), (13, 17), (6, 7, 9)])
    x = random_array(pick, rng, shape, ["u1", "u2", "u2", "i2", "i8", "f4", "f8", ">f4", "bool"])
    axes = pick([None, None, (-1,), tuple(range(x.ndim))[::-1][:2]])
    count = x.ndim if axes is None else len(axes)
    size = pick([3, 4, 5, 41, [pick([1, 2, 3, 6]) for _ in range(count)]])
    options = {"mode": pick([*MODES, [pick(MODES) for _ in range(count)]])}
    options |= pick([{}, {}, {"origin": 1}, {"origin": -1}, {"cval": 7}, {"cval": 0.5}])
    output = pick(["None"] * 3 + ["float", "np.uint8", "np.ones(x.shape, 'f4', 'F')", "y"])
    if x.ndim == 1:  # There SciPy's rank filters write past the end of a narrower output.
        output = pick(["None", "y"])
    box = pick([f"size={size}"] * 3 + [f"footprint=np.ones({(3, 2, 4)[:count]})"])
    name = pick(["uniform", "minimum", "maximum"])
    extreme = pick(["minimum_filter", "grey_dilation"])
    rest = f"output={output}, **{options})"
    text = pick(
        [
            f"uniform_filter(y := x.copy('K'), {size}, axes={axes}, {rest}",
            f"{name}_filter1d(y := x.copy('K'), {pick([2, 5])}, {pick([0, -1])}, {rest}",
            f"{extreme}(y := x.copy('K'), {box}, axes={axes}, {rest}",
            f"median_filter(y := x.copy('K'), {box}, axes={axes}, {rest}",
            f"rank_filter(y := x.copy('K'), {pick([0, 1, -2, 99])}, {box}, axes={axes}, {rest}",
            f"percentile_filter(y := x.copy('K'), {pick([30, -20.5])}, {box}, axes={axes}, {rest}",
        ]
    )
    return f"(ndimage.{text}, y)", NAMES | {"x": x}


def random_regions(pick, rng):
    x = random_array(pick, rng, (15, 20), ["u2", "i8", "f4", "f8", "bool"])
    labels = rng.choice(pick([range(5), range(3), [1, 2, 6], [-1, 0, 2]]), x.shape).astype(
        pick(["i4", "i1"])
    )
    name = pick(OF_REGIONS)
    index = pick([[1, 2], [2, 0, 2], [[1, 3], [9, -1]]] * 2 + [2, None])
    return f"ndimage.{name}(x, labels, {index})", NAMES | {"x": x, "labels": labels}


def random_statistic(pick, rng):
    shape = pick([(60,), (30, 7), (30, 7), (9, 8, 3)])
    x = random_array(pick, rng, shape, ["f8", "f8", "f4", "i8", "u1"])
    if pick([False] * 7 + [True]):
        x[..., 0] = pick([5, x.flat[0]])
    place = {
        "axis": pick([0, 0, -1, None]),
        "nan_policy": pick(["propagate", "omit", "omit", "raise"]),
    }
    kept, bias = place | pick([{}, {"keepdims": True}]), pick([True, False])
    kept |= pick([{}] * 4 + [{"axis": (0, -1)}])
    text = pick(
        [
            f"skew(x, bias={bias}, **{kept})",
            f"kurtosis(a=x, fisher={pick([True, False])}, bias={bias}, **{kept})",
            f"moment(x, {pick([2, 3, 4, [2, 3]])}, **{kept})",
            f"describe(x, ddof={pick([0, 1])}, bias={bias}, **{place})",
            f"zscore(x, ddof={pick([0, 1])}, **{place})",
            f"rankdata(x.round(-1), {pick(['average', 'min', 'dense', 'ordinal'])!r}, **{place})",
            f"mode(x.round(-1), **{kept})",
            f"median_abs_deviation(x, scale={pick([1.0, 'normal'])!r}, **{kept})",
            f"iqr(x, rng={pick([(25, 75), (90, 20)])}, scale={pick([1.0, 'normal'])!r}, **{kept})",
            f"binned_statistic(np.arange(x.size) % 17, x.ravel(), {pick(['median', 'max'])!r}, 20)",
            "binned_statistic_2d(*np.divmod(np.arange(x.size), 9), [x.ravel()] * 2, np.min, 3)",
        ]
    )
    return f"stats.{text}", NAMES | {"x": x}


@pytest.mark.long
@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", [random_filter, random_regions, random_statistic])
def test_random_calls(kind, seed):
    pick, rng = random.Random(seed).choice, np.random.default_rng(seed)
    assert count_taken("scipy", (kind(pick, rng) for _ in range(CALLS_PER_SEED))) >= 3


@pytest.mark.long
@pytest.mark.parametrize("mode", ["reflect", "wrap", "constant"])
def test_a_filter_has_no_seams_between_its_slabs(monkeypatch, mode):
    monkeypatch.setattr("sycl_reduce._integrations.patches.slabs.SLAB_BYTES", 1)
    x = np.random.default_rng(0).integers(0, 60_000, (131, 23), "u2")
    for function in (ndimage.uniform_filter, ndimage.median_filter, ndimage.minimum_filter):
        assert compare(lambda f=function: f(x, (4, 3), mode=mode, cval=9, origin=(1, 0)), "scipy")


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: ndimage.minimum_filter(x, 5), ""),
        (lambda x: ndimage.uniform_filter(x, 5), "as fast for float64"),
        (lambda x: ndimage.uniform_filter1d(x.astype("f4"), 5), "along the rows"),
        (lambda x: ndimage.maximum_filter1d(x.cumsum(1), 5), "sorted or tied"),
        (lambda x: ndimage.median_filter(x * (x > 0.9), 3), ""),
        (lambda x: ndimage.median_filter((x * (x > 0.9)).ravel(), 301), "sorted or tied"),
        (lambda x: stats.rankdata(x[:256].cumsum()), "sorted or tied"),
        (lambda x: stats.mode(x), "over 64 values"),
    ],
)
def test_by_default_scipy_keeps_what_it_does_as_well(call, reason):
    with sr.patch("scipy"), calls_seen() as events:
        call(np.random.default_rng(0).random((1024, 1024)))
    assert reason in events[0].reason
    assert bool(taken(events)) == (not reason)


@pytest.mark.parametrize("index", [[1], [0, 1], np.array([[0, 1], [1, 1]]).T])
def test_a_region_of_nans_is_not_an_empty_one(index):
    labels = np.arange(32) // 16
    image = np.where(labels, np.arange(32.0), np.nan)
    assert compare(lambda: ndimage.variance(image, labels, index), "scipy")


@pytest.mark.parametrize(
    "options", [{"cval": None}, {"axes": np.array(0)}, {"origin": True}, {"output": np.floating}]
)
def test_a_filter_refuses_what_scipy_refuses(options):
    assert not compare(lambda: ndimage.median_filter(np.eye(8), 3, **options), "scipy")
