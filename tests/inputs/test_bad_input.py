"""Each error names its cause, and comes before any launch."""

import re
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.exceptions import AxisError

import sycl_reduce as sr

from ..containers import Chunked
from ..devices import is_cpu, put

CALLS = [
    (AxisError, "axis 2 is out of bounds", lambda x: sr.sum(x, axis=2)),
    (AxisError, "axis -3", lambda x: sr.argmax(x, axis=(0, -3))),
    (ValueError, "repeated axis", lambda x: sr.var(x, axis=(1, -1))),
    (TypeError, "integer", lambda x: sr.sum(x, axis=1.0)),
    (TypeError, "bool", lambda x: sr.sum(x, axis=True)),
    (ValueError, "zero-size array .* minimum", lambda x: sr.min(x[:0], axis=0)),
    (ValueError, "zero-size", lambda x: sr.describe(x[:0])),
    (ValueError, "argmax of an empty", lambda x: sr.argmax(x[:0])),
    (TypeError, "dtype object", lambda _: sr.sum([1, None])),
    (TypeError, "dtype <U1", lambda _: sr.max(["a", "b"])),
    (TypeError, "datetime64", lambda _: sr.max(np.zeros(2, "M8[s]"))),
    pytest.param(
        TypeError, "float128", lambda _: sr.sum(np.zeros(2, np.longdouble)), marks=pytest.mark.linux
    ),
    (TypeError, "dtype object", lambda x: sr.sum(x, dtype=object)),
    (TypeError, "masked", lambda _: sr.nn.softmax(np.ma.array([1.0], mask=[True]), 0)),
    (TypeError, "only layers give it", lambda x: sr.sum(x, dtype=bfloat16)),
    (ValueError, "inhomogeneous", lambda _: sr.sum([[1], [2, 3]])),
    (ValueError, "simultaneously", lambda x: sr.var(x, ddof=1, correction=1)),
    (TypeError, "ddof", lambda x: sr.var(x, ddof="1")),
    (TypeError, "TilePolicy", lambda x: sr.sum(x, policy=(1, 1, 1, 1, 1))),
    (ValueError, r"out has shape \(2,\)", lambda x: sr.sum(x, axis=0, out=x[:, 0])),
    (TypeError, "same kind of array", lambda x: sr.sum(x, axis=0, out=np.zeros(3))),
    (TypeError, "same kind of array", lambda _: sr.sum([1], out=[0])),
    (ValueError, "read-only", lambda _: sr.sum([[1.0]], 0, out=np.broadcast_to(0.0, 1))),
    (TypeError, "integers", lambda x: sr.argmax(x, axis=0, out=x[0])),
    (TypeError, "boolean", lambda x: sr.sum(x, where=x)),
    (ValueError, "cannot be broadcast", lambda x: sr.sum(x, where=[True] * 5)),
    (ValueError, "specify 'initial'", lambda x: sr.max(x, where=[True] * 3)),
    (ValueError, "single number", lambda x: sr.sum(x, initial=[1, 2])),
    (OverflowError, "out of bounds", lambda _: sr.max(np.zeros(2, "u1"), initial=-1)),
    (TypeError, "inexact", lambda x: sr.nanmean(x, dtype=int)),
    (TypeError, "bool", lambda _: sr.ptp([True])),
    (ValueError, "norm order", lambda x: sr.vector_norm(x, ord="fro")),
    (TypeError, "real numbers", lambda _: sr.logsumexp([1j])),
    (ValueError, "3 and 2", lambda x: sr.vecdot(x, x[:, 0])),
    (ValueError, "different queues", lambda x: sr.vecdot(np.ones(3), x)),
    (TypeError, "x2 must be an array", lambda x: sr.vecdot(x, None)),
    (TypeError, "y must be", lambda x: sr.reduce_windows(sr.covariance, x, 2, y=None)),
    (TypeError, "Axis must be specified", lambda x: sr.average(x, weights=x[0])),
    (ValueError, "Shape of weights", lambda x: sr.average(x, 0, weights=x[0])),
    (TypeError, "reductions", lambda x: sr.plan(np.sum, x)),
]


@pytest.mark.parametrize(("error", "cause", "call"), CALLS)
def test_refused(error, cause, call, monkeypatch):
    monkeypatch.setattr(
        "sycl_reduce._execution.programs.Program.run", lambda *_: pytest.fail("launched")
    )
    with pytest.raises(error, match=cause):
        call(put(np.ones((2, 3), "f4")))


HUGE = np.broadcast_to(np.float32(1), (1 << 20, 1 << 22))


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        (lambda: sr.cumsum(HUGE), (1 << 42,)),
        (lambda: sr.reduce_windows(sr.mean, np.ma.array(HUGE), 3), HUGE.shape),
        (lambda: sr.sum(Chunked(HUGE[..., None], (9, 9, 1)), 2), HUGE.shape),
        (lambda: sr.top_k(HUGE, 1 << 19, axis=0), (1 << 19, 1 << 22)),
        (lambda: sr.histogram(HUGE, 1 << 30, axis=1), (1 << 20, 1 << 30)),
        (lambda: sr.reduce_segments(sr.sum, HUGE, np.arange(1 << 20)), ((1 << 20) - 1, 1 << 22)),
        (lambda: sr.nn.softmax(Chunked(HUGE, (9, 9)), 1), HUGE.shape),
        (lambda: sr.Moments(axis=()).update(HUGE), HUGE.shape),
    ],
)
def test_a_result_with_no_room_is_refused_at_once(call, shape):
    with pytest.raises(MemoryError, match=re.escape(f"no room for a result of shape {shape}")):
        call()


def test_top_k_cannot_move():
    with pytest.raises(TypeError, match="only ranks and unweighted quantiles can move"):
        sr.reduce_windows(sr.top_k, np.ones(9), 3, k=2)


@pytest.mark.parametrize(("side", "advice"), [(100, "call its toarray"), (10**6, "8,000.0 GB")])
def test_a_sparse_matrix_is_made_dense_only_if_it_is_small(side, advice):
    matrix = SimpleNamespace(shape=(side, side), dtype=np.dtype("f8"), toarray=None)
    with pytest.raises(TypeError, match=advice):
        sr.sum(matrix)


@pytest.mark.parametrize("stand_in", [None, ModuleType("broken")])
def test_a_blocked_or_broken_library_is_not_asked(monkeypatch, stand_in):
    class NewKind(list):
        pass

    for name in ("cupy", "torch") if is_cpu() else ("torch",):
        monkeypatch.setitem(sys.modules, name, stand_in)
    assert sr.sum(NewKind([1, 2])) == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda x: sr.sum(x, keepdims="False"),
        lambda x: sr.sum(x, where="False"),
        lambda x: sr.minmax(x, skipna="no"),
        lambda x: sr.cumsum(x, reverse="no"),
        lambda x: sr.reduce_windows(sr.sum, x, 2, center="no"),
        lambda x: sr.histogram(x, density="no"),
        lambda x: sr.Moments(skipna="no"),
    ],
)
def test_text_is_not_taken_for_true(call):
    with pytest.raises(TypeError, match="not the text"):
        call(put([1, 2, 3], "f4"))
