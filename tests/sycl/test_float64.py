"""Beside a GPU without float64, host data goes to the CPU device whenever float64 is involved."""

import dask.array as da
import dpctl
import numpy as np
import pytest

import sycl_reduce as sr
import sycl_reduce.dask
from sycl_reduce._backends import sycl, sycl_arrays
from sycl_reduce._execution import cache

from ..devices import INTEL_GPUS

LARGE = np.array([100_000_001, 100_000_003])
SINGLES = np.array([2**24, 1], "f4")


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    queue, default_queue = dpctl.SyclQueue("cpu"), sycl.default_queue
    sycl_arrays.on_queue(queue).limits = INTEL_GPUS["iris-xe"]
    in_place = sycl.in_place
    monkeypatch.setattr(sycl, "in_place", lambda own: None if own == queue else in_place(own))
    cache.entries.clear()
    monkeypatch.setattr(
        sycl, "default_queue", lambda needs_fp64=False: default_queue(True) if needs_fp64 else queue
    )
    yield queue
    cache.entries.clear()


def moments(x):
    gathered = sr.Moments()
    gathered.update(x)
    return gathered.result()


def running_mean():
    mean, var = np.array([1 + 2.0**-40]), np.ones(1)
    sr.nn.batch_norm(np.ones((2, 1), "f4"), mean, var, training=True, momentum=0.5)
    return mean[0]


@pytest.mark.parametrize(
    ("call", "value"),
    [
        (lambda: sr.var(LARGE), 1),
        (lambda: sr.describe(LARGE).mean, 100_000_002),
        (lambda: sr.sum(SINGLES, dtype="f8"), 2**24 + 1),
        (lambda: sr.sum(SINGLES, out=np.zeros(()))[()], 2**24 + 1),
        (lambda: sr.vecdot(np.ones(2, "f4"), LARGE.astype("f8")), 200_000_004),
        (lambda: sr.average(np.array([0, 1], "f4"), weights=[2.0**40 - 1, 1]), 2.0**-40),
        (lambda: sr.reduce_batch(sr.var, [LARGE])[0], 1),
        (lambda: sr.reduce_segments(sr.var, LARGE, [0, 2])[0], 1),
        (lambda: sr.reduce_groups(sr.sum, SINGLES, [0, 0], dtype="f8")[0], 2**24 + 1),
        (lambda: sr.dask.reduce(sr.var, da.from_array(LARGE, 1)).compute(), 1),
        (lambda: moments(LARGE).var, 1),
        (running_mean, 1 + 2.0**-41),
    ],
)
def test_float64_is_kept(call, value):
    result = call()
    assert (result, result.dtype) == (value, np.float64)


def test_values_that_float32_would_round():
    assert sr.var(SINGLES[:1], mean=np.float64(2**24 + 0.5)) == 0.25
    assert sr.all([1e-300])
    assert sr.dask.reduce(sr.all, da.full(2, 1e-300)).compute()


def test_the_rest_stays_on_the_gpu(gpu):
    assert {sr.plan(sr.sum, x).device for x in (SINGLES, LARGE)} == {"Iris Xe"}
    assert sr.var(LARGE, device=gpu).dtype == np.float32
