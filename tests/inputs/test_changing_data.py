"""Data may change between two reads. That never writes out of bounds, and raises where it shows."""

import threading
from contextlib import suppress

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._execution import programs

from ..containers import Chunked
from ..devices import is_cpu, put

pytestmark = pytest.mark.long

CHANGED = "changed while it was reduced"


class Drifting(Chunked):
    """As a file that is being written: after so many reads of its start, it has other values."""

    def __init__(self, values, step, calm_reads=0):
        super().__init__(values, (1000,))
        self.step, self.rounds = step, -1 - calm_reads

    def __getitem__(self, cuts):
        self.rounds += not cuts[0].start
        return self.values[cuts] + self.step * max(0, self.rounds - 1)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("step", [1000, -1000])
def test_what_is_read_once_cannot_drift(step):
    x = np.random.default_rng(0).standard_normal(50_000, "f4")
    assert sr.top_k(Drifting(x, step), 10)[1].tolist() == np.argsort(-x)[:10].tolist()
    totals, _ = sr.histogram(x, 4, (-2, 2), weights=Drifting(abs(x), step))
    np.testing.assert_allclose(totals, np.histogram(x, 4, (-2, 2), weights=abs(x))[0], rtol=1e-4)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("step", [1000, -1000])
@pytest.mark.parametrize("calm_reads", [0, 2])
def test_the_median_of_a_dataset_that_drifts(step, calm_reads):
    values = np.random.default_rng(0).standard_normal(50_000, "f4")
    with pytest.raises(RuntimeError, match=CHANGED):
        sr.median(Drifting(values, step, calm_reads))


@pytest.mark.usefixtures("small_pieces")
def test_a_bincount_whose_values_outgrow_its_bins():
    class Growing(Chunked):
        """Its values grow once it has been read to its end."""

        step = 0

        def __getitem__(self, cuts):
            found = self.values[cuts] + self.step
            self.step = 1 << 24 if cuts[0].stop >= len(self.values) else self.step
            return found

    with pytest.raises(RuntimeError, match=CHANGED):
        sr.bincount(Growing(np.arange(50_000, dtype="i4") % 9, (1000,)))


@pytest.mark.parametrize("later_label", [0, 8])
@pytest.mark.parametrize("op", [sr.sum, sr.median])
def test_labels_that_change_inside_the_sort(monkeypatch, later_label, op):
    x, labels, launcher = (
        put(np.ones((9001, 5), "f4")),
        put(np.arange(9001) % 9),
        programs._launcher,
    )

    def changing_before_the_scatter(device, launch):
        submit = launcher(device, launch)

        def change_and_submit(*arguments):
            device.drain()
            labels[:] = later_label
            device.drain()
            return submit(*arguments)

        return change_and_submit if launch.traversal in ("scatter", "move_values") else submit

    monkeypatch.setattr(programs, "_launcher", changing_before_the_scatter)
    monkeypatch.setattr("sycl_reduce._execution.cache.entries", {})
    with pytest.raises(RuntimeError, match=CHANGED):
        sr.reduce_groups(op, x, labels, 9)


def test_arrays_that_another_thread_is_writing():
    x, labels, is_done = np.zeros(1 << 20, "f4"), np.zeros(1 << 20, "i4"), threading.Event()
    calls = [
        lambda: sr.top_k(x, 30)[0].shape == (30,),
        lambda: sr.reduce_groups(sr.sum, x, labels, 4).shape == (4,),
        lambda: sr.reduce_groups(sr.median, x, labels, 4).shape == (4,),
    ]
    assert all(call() for call in calls)

    def write():
        while not is_done.is_set():
            np.add(x, 1, out=x)
            np.bitwise_xor(labels, -(1 << 30), out=labels)

    (writer := threading.Thread(target=write)).start()
    try:
        for call in calls * (20 if is_cpu() else 1):
            with suppress(RuntimeError):
                assert call()
    finally:
        is_done.set()
        writer.join()


def test_a_dataset_that_has_shrunk():
    dataset = Chunked(np.ones((9, 4), "f4"), (3, 4))
    expression, dataset.values = sr.lazy(dataset) + 1, dataset.values[:1]
    with pytest.raises(ValueError, match=r"no longer has the shape \(9, 4\)"):
        sr.sum(expression)


def test_an_expression_reads_a_dataset_again():
    dataset = Chunked(np.ones(9, "f4"), (3,))
    expression = sr.lazy(dataset) * 2
    assert sr.sum(expression) == 18
    dataset.values += 1
    assert sr.sum(expression) == 36


def test_an_expression_reads_the_present_mask():
    x = np.ma.array([1, 2, 4], dtype="f4")
    doubled, chosen = sr.lazy(x) * 2, np.where(sr.lazy(x.data) > 1, sr.lazy(x), 8)
    assert (sr.sum(doubled), sr.sum(chosen)) == (14, 14)
    x[:2] = np.ma.masked
    assert (sr.sum(doubled), sr.sum(chosen)) == (8, 12)
    x.mask = False
    assert sr.sum(doubled) == 14
