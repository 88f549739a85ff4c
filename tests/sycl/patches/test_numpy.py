"""A patched NumPy gives what NumPy gave."""

import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import sycl_reduce as sr
from sycl_reduce._integrations.patches.libraries.numpy.functions import REDUCTIONS

from .outcomes import COMPILED, calls_seen, compare, taken

RNG = np.random.default_rng(0)
CUBE = RNG.uniform(0.9, 1.1, (9, 10, 11))
GAPPY = np.where(RNG.random(CUBE.shape) < 0.1, np.nan, CUBE)
GAPPY[:, 3, 4] = np.nan
ARRAYS = {
    "float32": CUBE.astype("f4"),
    "NaNs": GAPPY,
    "Fortran": np.asfortranarray(GAPPY, "f4"),
    "permuted": CUBE.transpose(1, 2, 0)[::-1],
    "int16": (CUBE * 1000 - 1000).astype("i2"),
    "bool": CUBE > 1,
    "big-endian": CUBE.astype(">f4"),
    "infinite": np.where(CUBE > 1.09, np.inf, CUBE),
    "huge": np.where(CUBE > 1, 3e38, -3e38).astype("f4"),
    "extreme int8": np.where(CUBE > 1, 120, -120).astype("i1"),
}
SHARES = {"quantile": [0.1, 0.5], "percentile": 30}


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ARRAYS)
@pytest.mark.parametrize("name", [name for name in REDUCTIONS if hasattr(np, name)])
def test_a_function_gives_numpys_result_and_warnings(name, kind):
    share = [SHARES[name.removeprefix("nan")]] if name.removeprefix("nan") in SHARES else []
    are_taken = [
        compare(lambda options=options: getattr(np, name)(ARRAYS[kind], *share, **options))
        for options in ({}, {"axis": 0}, {"axis": -1}, {"axis": (0, 2), "keepdims": True})
    ]
    assert any(are_taken) or kind != "float32" or name in COMPILED


@pytest.mark.sampled
@pytest.mark.parametrize(
    "call",
    [
        lambda: np.histogram(CUBE),
        lambda: np.histogram(CUBE.astype("f4"), 7, (0.95, 1.2), density=True),
        lambda: np.histogram(CUBE, [0.9, 0.93, 1.5], weights=CUBE),
        lambda: np.histogram2d(CUBE.ravel(), CUBE.ravel()[::-1], (3, 4)),
        lambda: np.histogramdd(CUBE.reshape(-1, 3), 4),
        lambda: np.histogram2d(CUBE.ravel(), CUBE.T.ravel(), 5, weights=CUBE.ravel(), density=True),
        lambda: np.cumsum(CUBE > 1, 0, np.int64),
        lambda: np.nanmedian(np.full((3, 700), np.nan), axis=1),
        lambda: np.nanmean(np.full(3, np.nan)),
        lambda: np.nanstd(GAPPY, 0, ddof=8),
        lambda: np.nanpercentile(np.full((250, 9), np.nan), [5, 50], 1),
        lambda: np.nanmean(sliding_window_view(GAPPY, 4, axis=0), -1),
        lambda: np.std(sliding_window_view(CUBE, 5, axis=1), -1, ddof=1, keepdims=True),
        lambda: np.nansum(sliding_window_view(CUBE > 1, 3, axis=2), -1),
        lambda: np.average(CUBE, 1, weights=CUBE),
        lambda: np.median(list(CUBE), axis=0),
        lambda: np.nanstd((*GAPPY.astype("f4"), CUBE[0]), axis=0),
        lambda: np.percentile(list(CUBE.T), [5, 95], axis=0),
        lambda: np.std(CUBE.astype("f4"), 0, "f8", ddof=1),
        lambda: np.quantile(CUBE, 0.3, 1, method="nearest"),
    ],
)
def test_other_arguments_are_taken(call):
    assert compare(call)


@pytest.mark.parametrize(
    "call",
    [
        lambda: np.median([CUBE, np.ma.masked_greater(CUBE, 1)], 0),
        lambda: np.median([CUBE, CUBE[1:]], 0),
        lambda: CUBE.std(where=CUBE > 1),
        lambda: np.sum(CUBE.tolist()),
        lambda: np.max(np.arange(9).astype("M8[D]")).astype(int),
        lambda: np.sum(CUBE.astype(object)),
        lambda: np.sum(CUBE, 0, out=np.empty((10, 11))),
        lambda: np.mean(CUBE, where=CUBE > 1),
        lambda: np.sum(CUBE, axis=3),
        lambda: np.sum(CUBE, axes=1),
        lambda: np.quantile(CUBE, 2),
        lambda: np.max(np.empty((0, 3))),
        lambda: np.sum(np.full(9, 3e38, "f4")),
        lambda: np.histogram(GAPPY),
        lambda: np.mean(np.array([3e38, 3e38, -3e38, -3e38], "f4")),
        lambda: np.var(np.array([2e19, -2e19], "f4")),
        lambda: np.sum(np.array([1e300, -1e300]), dtype="f4"),
        lambda: np.prod(np.array([1e30, 1e30, 1e-30, 1e-30], "f4")),
        lambda: np.cumprod(np.array([1e-30, 1e-30, 1e30, 1e30], "f4")),
        lambda: np.quantile(np.array([1, 2, np.inf]), 0.5),
        lambda: np.nanargmax(np.array([np.nan, -np.inf])),
        lambda: np.var(CUBE, 0, ddof=9),
        lambda: np.average(CUBE, 0, weights=np.ones(4)),
        lambda: np.average(CUBE, weights=CUBE * 0),
        lambda: np.histogram(CUBE, "auto"),
    ],
)
def test_what_we_cannot_do_exactly_goes_to_numpy(call):
    assert not compare(call)


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ARRAYS)
@pytest.mark.parametrize("name", ["std", "sum", "prod", "min", "max", "mean", "var"])
def test_a_method_gives_numpys_result_and_warnings(name, kind):
    method = getattr(ARRAYS[kind], name)
    are_taken = [
        compare(method),
        compare(lambda: method(1)),
        compare(lambda: method(0, keepdims=True)),
    ]
    assert all(are_taken) or kind != "float32" or name in COMPILED


MASKS = {
    "some": RNG.random(CUBE.shape) < 0.3,
    "whole slices": np.isnan(GAPPY),
    "none": np.ma.nomask,
    "all false": False,
    "all true": True,
}


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ARRAYS)
@pytest.mark.parametrize("name", ["median", "sum", "min", "max", "mean", "var", "std"])
def test_a_masked_array_keeps_its_mask_fill_value_and_hidden_values(name, kind):
    for number, mask in enumerate(MASKS.values()):
        x = np.ma.array(
            ARRAYS[kind], mask=mask, fill_value=[None, 7][number % 2], hard_mask=number == 3
        )
        ddof = {"ddof": 6} if name == "var" else {}
        are_taken = [
            compare(lambda x=x, options=options: getattr(np.ma, name)(x, **options), anywhere=True)
            for options in (
                {},
                {"axis": 0},
                {"axis": -1, **ddof},
                {"axis": (0, 2), "keepdims": True},
            )
        ]
        assert any(are_taken) or kind != "float32" or isinstance(mask, bool)


def test_a_sum_that_numpy_rounds_badly_is_right():
    x = np.full((1 << 20, 2), 0.1, "f4")
    assert abs(np.mean(x, 0)[0] - 0.1) > 1e-4
    with sr.patch_numpy(min_size=0):
        assert np.mean(x, 0)[0] == np.float32(0.1)


@pytest.mark.parametrize("name", ["sum", "mean", "nanmean", "std", "cumsum", "median"])
def test_an_overflow_raises_if_numpy_is_set_to(name):
    with sr.patch_numpy(min_size=0), np.errstate(over="raise"), pytest.raises(FloatingPointError):
        getattr(np, name)(np.full(10, 3e38, "f4"))


def test_a_warning_that_is_an_error_is_raised_by_the_call():
    with sr.patch_numpy(min_size=0), calls_seen() as events, warnings.catch_warnings():
        warnings.filterwarnings("error", module=__name__)
        with pytest.raises(RuntimeWarning, match="Mean of empty slice"):
            np.nanmean(GAPPY, 0)
    assert taken(events)[0] == "numpy.nanmean"


def test_a_result_can_be_resized():
    with sr.patch_numpy(min_size=0):
        found = np.median(CUBE, axis=0)
    found.resize(3, refcheck=False)
    np.testing.assert_allclose(found, np.median(CUBE, axis=0)[0, :3])


def test_by_default_only_large_arrays_are_taken():
    with sr.patch_numpy(), calls_seen() as events:
        np.nanmedian(CUBE)
        assert [event.reason for event in events] == ["it is below the threshold of 524,288 values"]
        assert np.nanmedian(RNG.random(1 << 22, "f4")) == pytest.approx(0.5, abs=0.01)
    assert taken(events) == ["numpy.nanmedian"]


LARGE = (1 << 22) + 9


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: np.percentile(x, np.arange(101)), "more than 5 quantiles"),
        (lambda x: np.median(np.arange(1 << 22).reshape(512, -1), 1), "sorted or tied"),
        (lambda x: np.percentile((x * (x > 230))[::3], [5, 50]), "sorted or tied"),
        (lambda x: np.histogram(x, 10**6), "1,000,000 bins"),
        (lambda x: np.cumsum(x.astype("i8")), "along the rows"),
    ],
)
def test_by_default_numpy_keeps_what_it_does_better(call, reason):
    with sr.patch_numpy(), calls_seen() as events:
        call(RNG.uniform(0, 255, LARGE))
    assert reason in events[0].reason
    assert not taken(events)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.percentile(x.astype("u1"), np.arange(101)),
        lambda x: np.median(np.arange(LARGE)),
        lambda x: np.percentile(x * (x > 230), [5, 50, 95]),
    ],
)
def test_by_default_we_take_long_slices_that_are_narrow_sorted_or_tied(call):
    expected = call(x := RNG.uniform(0, 255, LARGE))
    with sr.patch_numpy(), calls_seen() as events:
        np.testing.assert_allclose(call(x), expected, 1e-14, strict=True)
    assert taken(events)


def test_an_input_that_may_be_overwritten_is_reordered_as_numpy_does_it():
    found, expected = np.arange(99.0)[::-1].copy(), np.arange(99.0)[::-1].copy()
    np.median(expected, overwrite_input=True)
    with sr.patch("numpy", min_size=0):
        assert np.median(found, overwrite_input=True) == 49
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("mask", [[0, 1, 0], [1, 0, 1]])
def test_a_masked_median_of_saturated_pixels_is_numpys(mask):
    pixels = np.ma.array([254, 255, 255], "u1", mask=mask)
    compare(lambda: np.ma.median(pixels))
    assert compare(lambda: np.ma.median(pixels - 1))


def test_a_masked_deviation_that_numpy_takes_in_float64_has_as_many_digits():
    x = np.ma.masked_less(np.arange(64, dtype="f4"), 8)
    expected = x.std()
    with sr.patch("numpy", min_size=0), calls_seen() as events:
        assert x.std() == pytest.approx(expected, rel=np.finfo(expected.dtype).eps * 8)
    assert taken(events)


def test_integers_overflow_in_a_float_dtype_as_in_numpy():
    x = np.arange(1, 201)
    assert not compare(lambda: x.prod(dtype=float))
    assert not compare(lambda: (x * 4 * 10**16).var(dtype="f4"))
    assert compare(lambda: x[:30].prod(dtype=float))
    assert compare(lambda: x.var(dtype="f4"))
