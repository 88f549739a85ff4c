"""A patched NumPy gives what NumPy gave, and the mechanism that all the patches share holds."""

import logging
import multiprocessing
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._integrations.patches import for_numpy, mechanism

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
}
SHARES = {"quantile": [0.1, 0.5], "percentile": 30}


@contextmanager
def calls_seen():
    mechanism.observers.append((events := []).append)
    try:
        yield events
    finally:
        mechanism.observers.pop()


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except Exception as error:
            result = error
    return result, {(each.category, str(each.message)) for each in caught}


def memory_order(x):
    return sorted((axis for axis in range(x.ndim) if x.shape[axis] > 1), key=x.strides.__getitem__)


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, Exception):
        assert str(found) == str(expected)
    elif isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        found, expected = np.asanyarray(found), np.asanyarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.flags.writeable == expected.flags.writeable
        assert memory_order(found) == memory_order(expected)
        np.testing.assert_allclose(found, expected, rtol=2e-4, atol=1e-6)


def compare(call):
    """It returns whether we took the call."""
    expected, expected_warnings = outcome(call)
    with sr.patch_numpy(min_size=0), calls_seen() as events:
        found, found_warnings = outcome(call)
    assert_same(found, expected)
    assert found_warnings == expected_warnings
    return bool(events) and events[-1].reason is None


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ARRAYS)
@pytest.mark.parametrize("name", [name for name in for_numpy.REDUCTIONS if hasattr(np, name)])
def test_a_function_gives_numpys_result_and_warnings(name, kind):
    share = [SHARES[name.removeprefix("nan")]] if name.removeprefix("nan") in SHARES else []
    taken = [
        compare(lambda options=options: getattr(np, name)(ARRAYS[kind], *share, **options))
        for options in ({}, {"axis": 0}, {"axis": -1}, {"axis": (0, 2), "keepdims": True})
    ]
    assert any(taken) or kind != "float32"


@pytest.mark.parametrize(
    "call",
    [
        lambda: np.histogram(CUBE),
        lambda: np.histogram(CUBE.astype("f4"), 7, (0.95, 1.2), density=True),
        lambda: np.histogram(CUBE, [0.9, 0.93, 1.5], weights=CUBE),
        lambda: np.histogram2d(CUBE.ravel(), CUBE.ravel()[::-1], (3, 4)),
        lambda: np.histogramdd(CUBE.reshape(-1, 3), 4),
        lambda: np.bincount((CUBE * 20).astype(int).ravel(), minlength=30),
        lambda: np.average(CUBE, 1, weights=CUBE),
        lambda: np.std(CUBE.astype("f4"), 0, "f8", ddof=1),
        lambda: np.quantile(CUBE, 0.3, 1, method="nearest"),
    ],
)
def test_other_arguments_are_taken(call):
    assert compare(call)


@pytest.mark.parametrize(
    "call",
    [
        lambda: np.mean(np.ma.masked_greater(CUBE, 1), 0),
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
        lambda: np.bincount(np.array([1, -1])),
    ],
)
def test_what_we_cannot_do_exactly_goes_to_numpy(call):
    assert not compare(call)


def test_a_sum_that_numpy_rounds_badly_is_right():
    x = np.full((1 << 20, 2), 0.1, "f4")
    assert abs(np.mean(x, 0)[0] - 0.1) > 1e-4
    with sr.patch_numpy(min_size=0):
        assert np.mean(x, 0)[0] == np.float32(0.1)


def test_by_default_only_large_arrays_are_taken():
    with sr.patch_numpy(), calls_seen() as events:
        np.nanmedian(CUBE)
        assert {event.reason for event in events} == {mechanism.SMALL}
        assert np.nanmedian(np.ones(1 << 22, "f4")) == 1
    assert events[-1][:2] == ("numpy.nanmedian", None)


def test_patches_nest_and_undo():
    original = np.mean
    with sr.patch_numpy(min_size=10**6), calls_seen() as events:
        with sr.patch_numpy(min_size=0):
            np.mean(CUBE)
        np.mean(CUBE)
        assert np.mean is not original
        kept = np.mean
    assert [event.reason for event in events] == [None, mechanism.SMALL]
    assert np.mean is original
    assert kept(CUBE) == original(CUBE)
    sr.patch_numpy(), sr.patch_numpy()
    sr.unpatch_numpy()
    assert np.mean is original


def test_threads_may_patch_and_call_at_once():
    original, expected = np.var, np.var(CUBE, 0)

    def work(_):
        with sr.patch_numpy(min_size=0):
            return np.var(CUBE, 0)

    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(work, range(40)):
            np.testing.assert_allclose(found, expected)
    assert np.var is original


def test_a_patched_function_passes_for_the_original():
    original = np.nanmean
    with sr.patch_numpy():
        assert {original: 1}[np.nanmean] == 1
        assert (np.nanmean.__name__, np.nanmean.__doc__) == (original.__name__, original.__doc__)
        pickles = pickle.dumps(np.nanmean), pickle.dumps(original)
    assert all(pickle.loads(each) is original for each in pickles)


def test_our_own_code_is_not_patched(caplog):
    with sr.patch_numpy(min_size=0), caplog.at_level(logging.INFO, "sycl_reduce"):
        sr.reduce_segments(sr.median, CUBE.ravel(), [0, 5, 990])
        sr.reduce_groups(sr.sum, CUBE, sr.Grouping(list("abcabcabc")))
    assert "ran in" not in caplog.text


def test_a_machine_with_no_such_device_keeps_numpy():
    with sr.patch_numpy(min_size=0, device="opencl:gpu:77"), calls_seen() as events:
        assert np.max(CUBE) == CUBE.max()
    assert events[-1].reason


def _put_maximum(queue):
    queue.put(np.max(CUBE))


@pytest.mark.linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_numpy():
    forking = multiprocessing.get_context("fork")
    with sr.patch_numpy(min_size=0):
        np.max(CUBE)
        child = forking.Process(target=_put_maximum, args=(queue := forking.Queue(),))
        child.start()
        assert queue.get(timeout=60) == CUBE.max()
        child.join()


def test_an_unknown_numpy_is_left_alone_with_one_warning(monkeypatch):
    monkeypatch.setattr(np, "__version__", "3.0.0")
    monkeypatch.setattr(for_numpy.NUMPY, "_has_warned", False)
    original = np.mean
    with pytest.warns(RuntimeWarning, match="does not recognise this numpy") as caught:
        sr.patch_numpy(), sr.unpatch_numpy(), sr.patch_numpy()
    assert np.mean is original
    assert len(caught) == 1
    sr.unpatch_numpy()


def test_a_negative_min_size_is_refused():
    with pytest.raises(ValueError, match="min_size must not be negative"):
        sr.patch_numpy(-1)
