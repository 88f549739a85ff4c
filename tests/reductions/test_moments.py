import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sycl_reduce as sr

from ..containers import Chunked
from ..devices import put
from ..reference import compare, sample

pytestmark = [pytest.mark.sampled, pytest.mark.fp64]


def fed(*chunks, **options):
    moments = sr.Moments(**options)
    for chunk in chunks:
        moments.update(chunk)
    return moments


@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize(("axis", "skipna"), [(None, True), (0, False), ((0, 2), True)])
def test_uneven_and_empty_chunks_from_host_and_device(dtype, axis, skipna):
    x = sample((3000, 4, 3), dtype, nans=1e-4)
    chunks = np.split(x, [0, 1, 1, 2990])
    moments = fed(*chunks[:3], axis=axis, skipna=skipna)
    moments.merge(pickle.loads(pickle.dumps(fed(*map(put, chunks[3:]), axis=axis, skipna=skipna))))
    compare("describe", moments.result(ddof=1), x, axis, ddof=1, skipna=skipna)


def test_as_accurate_as_one_call():
    rng = np.random.default_rng(0)
    for x in (1e6 + rng.standard_normal(100_000), 3e37 * rng.standard_normal(100_000)):
        x = x.astype("f4")
        compare("describe", fed(x[:1], *np.array_split(x[1:], 200)).result(), x, None)


def test_dtypes_are_promoted():
    chunks = np.array([200], "u1"), np.array([-3], "i1"), np.array([0.5], "f4")
    compare("describe", fed(*chunks[:2]).result(), np.concatenate(chunks[:2]), None)
    compare("describe", fed(*chunks).result(), np.concatenate(chunks), None)


def test_before_any_value():
    result = fed(np.zeros((0, 2)), axis=0).result()
    assert result.count.tolist() == [0, 0]
    assert np.isnan(result[1:]).all()
    assert sr.Moments().result().count == 0


def test_a_refused_call_changes_nothing():
    moments = fed(np.ones((2, 3)), axis=0)
    before = pickle.dumps(moments)
    for error, cause, call in [
        (ValueError, r"shape \(4,\)", lambda: moments.update(np.ones((2, 4)))),
        (ValueError, r"shape \(\)", lambda: moments.merge(fed([1]))),
        (ValueError, "skipna", lambda: moments.merge(sr.Moments(0, skipna=True))),
        (TypeError, "real", lambda: moments.update(np.ones((2, 3), "c8"))),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert pickle.dumps(moments) == before


def test_a_version_1_pickle_loads_with_no_device_and_goes_on(monkeypatch):
    with monkeypatch.context() as without_devices:
        without_devices.setattr("sycl_reduce._backends.select.backend", pytest.fail)
        moments = pickle.loads(
            (Path(__file__).parents[1] / "stored" / "moments-1.pickle").read_bytes()
        )
    moments.update(np.array([[9, 2], [10, 2], [11, 2], [12, 2]], "f4"))
    x = np.array([[1, 3, 8, 9, 10, 11, 12], [3e38, np.nan, 3e38, 2, 2, 2, 2]], "f4").T
    compare("describe", moments.result(), x, 0, skipna=True)
    assert moments.result().var[0] == pytest.approx(14.7755102)  # scikit-learn#16448


@pytest.mark.parametrize("axis", [None, 0, (0, 2)])
def test_a_dataset_goes_in_pieces(small_pieces, axis):
    x = sample((700, 4, 3), "f4")
    compare("describe", fed(dataset := Chunked(x, (1, 1, 1)), axis=axis).result(), x, axis)
    sizes = [x[cuts].nbytes for cuts in dataset.reads[1:]]
    assert (sum(sizes), max(sizes) <= 4096) == (x.nbytes, True)


def test_threads_share_one():
    moments = sr.Moments(0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: moments.update(np.full((3, 2), n % 4, "f4")), range(400)))
    assert [field[0] for field in moments.result()[:3]] == [1200, 1.5, 1.25]


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@pytest.mark.parametrize("shape", [(70_001,), (3, 250, 100), (0, 4)])
def test_outputs_in_several_blocks(shape, dtype):
    x = sample((7, *shape), dtype)
    moments = pickle.loads(pickle.dumps(fed(x[:2], np.asfortranarray(x[2:4]), axis=0)))
    moments.merge(fed(put(x[4:]), axis=0))
    compare("describe", moments.result(), x, 0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_memory_for_each_output(dtype):
    x = sample((3, 1 << 21), dtype)
    tracemalloc.start()
    fed(x, x, axis=0).result()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120 * x.shape[1]  # 480 MB for 4 million


def test_a_description_from_an_earlier_release_loads():
    stored = b"csycl_reduce._api.statistics\nDescription\n(I1\nI2\nI3\nI4\nI5\nI6\ntR."
    assert pickle.loads(stored) == pickle.loads(pickle.dumps(sr.Description(*range(1, 7))))
