"""What all the patches share: a patched function is still itself, and our faults stay ours."""

import importlib
import inspect
import itertools
import logging
import multiprocessing
import pickle
import sys
import textwrap
import traceback
from concurrent.futures import ThreadPoolExecutor

import astropy.units as u
import dask.array as da
import numpy as np
import pytest
from numpy import std as imported_earlier

import sycl_reduce as sr
from sycl_reduce._integrations.deferred import ours
from sycl_reduce._integrations.patches import mechanism, prologue, report

from .outcomes import calls_seen, taken

X = np.random.default_rng(0).uniform(0.9, 1.1, (9, 10, 11))


def looks(function):
    return id(function), type(function), inspect.signature(function), pickle.dumps(function)


def test_a_patched_function_is_the_same_object():
    before = looks(np.std)
    with sr.patch("numpy", min_size=0), calls_seen() as events:
        assert looks(np.std) == before
        imported_earlier(X)
    assert taken(events) == ["numpy.std"]


def test_libraries_that_know_numpys_functions_still_do():
    class Own:
        def __array_function__(self, function, *_):
            return function is np.mean

    with sr.patch(min_size=0):
        assert np.mean(Own()) is True
        assert da.ones(10).sum().compute() == 10
        assert np.ptp([12.0, 15, 13] * u.ABmag) == 3 * u.mag


def test_a_call_that_is_left_has_no_frame_of_ours():
    def lines():
        with pytest.raises(ValueError, match="out of bounds") as raised:
            np.median(X, axis=7)
        return [(frame.filename, frame.lineno) for frame in traceback.extract_tb(raised.tb)]

    expected = lines()
    with sr.patch(min_size=0):
        assert lines() == expected


def test_every_seam_goes_in():
    names = "dpnp", "xarray.computation.rolling", "xarray.computation.weighted", "distributed"
    for name in (*names, "xarray.core.groupby", "scipy.stats", "scipy.ndimage", "astropy.stats"):
        importlib.import_module(name)
    with sr.patch():
        assert report.unpatched == {}


def test_patches_nest_and_undo():
    plain = np.mean._implementation.__code__
    with sr.patch_numpy(min_size=10**6), calls_seen() as events:
        with sr.patch("numpy", min_size=0):
            np.mean(X)
        np.mean(X)
    assert [event.reason for event in events] == [
        "",
        "it is below the threshold of 1,000,000 values",
    ]
    assert np.mean._implementation.__code__ is plain
    sr.patch_numpy(), sr.patch()
    assert np.mean._implementation.__code__ is not plain
    sr.unpatch()
    assert np.mean._implementation.__code__ is plain


def test_threads_may_patch_and_call_at_once():
    plain, expected = np.var._implementation.__code__, np.var(X, 0)

    def work(_):
        with sr.patch_numpy(min_size=0):
            return np.var(X, 0)

    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(work, range(40)):
            np.testing.assert_allclose(found, expected)
    assert np.var._implementation.__code__ is plain


def test_our_own_code_is_not_patched():
    with sr.patch_numpy(min_size=0), calls_seen() as events:
        sr.reduce_segments(sr.median, X.ravel(), [0, 5, 990])
        sr.reduce_groups(sr.sum, X, sr.Grouping(list("abcabcabc")))
    assert not events


def test_only_our_loggers_own_level_shows_its_lines(caplog):
    with sr.patch_numpy(min_size=0):
        with caplog.at_level(logging.DEBUG):
            np.std(X)
        assert not caplog.messages
        with caplog.at_level(logging.INFO, "sycl_reduce"):
            np.std(X)
    assert caplog.messages == ["numpy.std: ran in sycl_reduce"]


@pytest.mark.parametrize("error", [TypeError, ValueError, AttributeError, sr.KernelError])
def test_a_fault_of_ours_falls_back_unless_the_patch_is_strict(monkeypatch, error):
    def broken(*_, **__):
        raise error("our own mistake")

    expected = np.median(X)
    monkeypatch.setattr(ours, "median", broken)
    with sr.patch_numpy(min_size=0), calls_seen() as events:
        with pytest.raises(mechanism.SeamFault) as raised:
            np.median(X)
        assert isinstance(raised.value.__cause__, error)
        monkeypatch.setattr(mechanism, "is_strict", False)
        assert np.median(X) == expected
    failure = "numpy.median", "failed", f"{error.__name__}: our own mistake"
    assert [event[:3] for event in events if event.outcome == "failed"] == [failure] * 2


def test_a_machine_with_no_such_device_keeps_numpy():
    with sr.patch_numpy(min_size=0, device="opencl:gpu:77"), calls_seen() as events:
        assert np.ptp(X) == X.max() - X.min()
    assert "no SYCL device matches" in events[-1].reason


def _put_deviations(queue):
    queue.put((np.std(X), da.from_array(X, 5).std().compute(scheduler="synchronous")))


@pytest.mark.linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_the_originals():
    forking = multiprocessing.get_context("fork")
    with sr.patch(min_size=0):
        np.ptp(X)
        child = forking.Process(target=_put_deviations, args=(queue := forking.Queue(),))
        child.start()
        assert queue.get(timeout=60) == pytest.approx([X.std()] * 2)
        child.join()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [(["numpi"], {}, "not 'numpi'"), ([0], {}, "not 0"), ([], {"min_size": -1}, "negative")],
)
def test_a_bad_argument_is_refused(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        sr.patch(*arguments, **options)


SOURCE = """
    class Base:
        def total(self, x): return x

    class Child(Base):
        __kept = 10

        @staticmethod
        def twice(x, /, *others, by=2, **options):
            '''Its help.'''
            def inner():
                return by
            try:
                for _ in others:
                    return -1
            finally:
                options.clear()
            if x:
                return x * inner()

        def total(self, x):
            return super().total(x) + self.__kept

    def scaled(factor):
        def wrapper(x): return x * factor
        return wrapper

    double, triple = scaled(2), scaled(3)
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "example.py").write_text(textwrap.dedent(SOURCE))
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("example")
    del sys.modules["example"]


def gate_of(answer):
    gate = prologue.Gate([])
    gate.called = lambda *_: answer()
    return gate


def test_a_prologue_can_leave_answer_or_rerun_a_call(module):
    answers, function = [], module.Child.twice
    function.__code__ = prologue.with_prologue(function, gate_of(answers.pop))
    answers += [None, prologue.Answer(lambda _: "ours")]
    answers += [
        prologue.Answer(repr, (x, 3, others, {})) for x, others in [(0, ()), (5, ()), (5, (1,))]
    ]
    assert [function(4) for _ in range(5)] == ["-1", "15", "None", "ours", 8]


def test_a_method_keeps_its_class(module):
    function = module.Child.total
    function.__code__ = prologue.with_prologue(function, gate_of(lambda: None))
    assert module.Child().total(1) == 11


def test_a_closure_keeps_its_cells_and_is_patched_apart_from_its_twins(module):
    answer = prologue.Answer(repr, (5,))
    module.double.__code__ = prologue.with_prologue(module.double, gate_of(lambda: answer))
    assert (module.double(1), module.triple(1)) == ("10", 3)


@pytest.mark.parametrize("text", ["", SOURCE.replace("self.__kept", "self.other")])
def test_a_function_whose_source_has_changed_is_not_patched(module, tmp_path, text):
    (tmp_path / "example.py").write_text(textwrap.dedent(text))
    with pytest.raises(prologue.UnpatchableError, match="its source"):
        prologue.with_prologue(module.Child.total, gate_of(print))


def test_the_order_of_a_set_is_no_change_of_the_source():
    def is_round(x):
        return x in {0, 8, 16}

    code, gate = is_round.__code__, prologue.Gate([])
    gate.called = lambda x: None
    # These numbers collide, so a set keeps them in the order of their arrival.
    for order in itertools.permutations([0, 8, 16]):
        constants = (frozenset(order) if type(c) is frozenset else c for c in code.co_consts)
        is_round.__code__ = code.replace(co_consts=tuple(constants))
        is_round.__code__ = prologue.with_prologue(is_round, gate)
        assert (is_round(8), is_round(9)) == (True, False)
