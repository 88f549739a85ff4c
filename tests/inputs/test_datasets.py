"""What is not in memory is read piece by piece, along its chunks."""

import threading
import tracemalloc
from collections import deque
from itertools import pairwise

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._execution.programs import Program

from ..containers import Chunked
from ..reference import check, check_each, sample

small_pieces = pytest.mark.usefixtures("small_pieces")


def times_read(dataset):
    counts = np.zeros(dataset.shape, int)
    for cuts in dataset.reads[1:]:  # the first is one value, for its dtype
        counts[cuts] += 1
    return counts


@small_pieces
@pytest.mark.parametrize("axis", [None, 0, (1, 2)])
@pytest.mark.parametrize("is_masked", [False, True])
def test_each_chunk_is_read_once_and_whole(axis, is_masked):
    x = sample((50, 23, 31), "f4")
    dataset = Chunked(np.ma.array(x, mask=False) if is_masked else x, (7, 5, 4))
    check("var", x, axis, on=dataset)
    assert (times_read(dataset) == 1).all()
    starts = np.array([[cut.start for cut in cuts] for cuts in dataset.reads[1:]])
    assert len(starts) > 30
    assert not (starts % dataset.chunks).any()


@small_pieces
def test_any_operand_may_be_a_dataset():
    x, y, w = sample((300, 20), "f4"), sample((300, 20), "f4", 1), np.arange(300, dtype="f4")
    result = sr.correlation(x, Chunked(y, (16, 8)), 0, weights=Chunked(w, (100,)))
    np.testing.assert_allclose(result, sr.correlation(x, y, 0, weights=w), atol=1e-6)
    np.testing.assert_allclose(sr.vecdot(Chunked(x, (9, 9)), w, axis=0), w @ x, atol=1e-2)


@small_pieces
def test_the_next_read_goes_on_during_a_kernel(monkeypatch):
    run, has_started = Program.run, threading.Event()

    class Watched(Chunked):
        def __getitem__(self, cuts):
            if cuts[0].start:
                has_started.set()
            return super().__getitem__(cuts)

    def waiting_for_it(*arguments):
        assert has_started.wait(20)
        return run(*arguments)

    monkeypatch.setattr(Program, "run", waiting_for_it)
    assert sr.sum(Watched(np.ones(3000, "f4"), (1000,))) == 3000


@small_pieces
def test_an_error_of_the_reader_comes_through():
    class Broken(Chunked):
        def __getitem__(self, cuts):
            if cuts[0].start:
                raise OSError("bad chunk")
            return super().__getitem__(cuts)

    with pytest.raises(OSError, match="bad chunk"):
        sr.sum(Broken(np.ones(3000, "f4"), (1000,)))


WAYS = pytest.mark.parametrize("held", [np.asarray, lambda x: Chunked(x, (5,) * x.ndim)])


@pytest.mark.sampled
@small_pieces
@WAYS
@pytest.mark.parametrize("name", ["argmax", "describe"])
def test_collections_in_pieces(held, name):
    x, op, offsets = sample((2000, 3), "f4"), getattr(sr, name), [5, 9, 300, 310, 1500, 1501, 1990]
    rows = [np.arange(*ends) for ends in pairwise(offsets)]
    check_each(name, sr.reduce_segments(op, held(x), offsets), [x[r] for r in rows], rows_of=rows)
    members = [x[r] for r in rows]
    check_each(name, sr.reduce_batch(op, list(map(held, members))), members, axis=None)
    rows = [np.arange(label, 2000, 7) for label in range(7)]
    grouped = sr.reduce_groups(op, held(x), np.arange(2000) % 7)
    check_each(name, grouped, [x[r] for r in rows], rows_of=rows)


@small_pieces
@WAYS
def test_empty_parts_and_bad_offsets_in_pieces(held):
    x = held(np.arange(3000, dtype="f4"))
    assert sr.reduce_segments(sr.min, x, [1, 1, 2900, 2900], fill_value=-1).tolist() == [-1, 1, -1]
    labels = np.arange(3000) // 2000 * 2
    assert sr.reduce_groups(sr.min, x, labels, fill_value=-1).tolist() == [0, -1, 2000]
    with pytest.raises(ValueError, match="from entry 2 to 3"):
        sr.reduce_segments(sr.sum, x, [0, 2000, 2900, 2800])


@small_pieces
@WAYS
def test_layers_in_pieces(held):
    x, weight = sample((30, 12, 20), "f4"), sample(12, "f4", 1)
    exact = x.astype("f8")

    def standardised(values, axis):
        return (values - values.mean(axis, keepdims=True)) / values.std(axis, keepdims=True)

    output, mean, _ = sr.nn.group_norm(held(x), 3, weight, eps=0, return_stats=True)
    groups = exact.reshape(30, 3, -1)
    expected = standardised(groups, 2).reshape(x.shape) * weight[:, None]
    np.testing.assert_allclose(output, expected, atol=1e-5)
    np.testing.assert_allclose(mean, groups.mean(2), atol=1e-6)
    running = np.zeros(12, "f4"), np.ones(12, "f4")
    output = sr.nn.batch_norm(held(x), *running, weight, training=True, momentum=1, eps=0)
    np.testing.assert_allclose(output, standardised(exact, (0, 2)) * weight[:, None], atol=1e-5)
    np.testing.assert_allclose(running[0], exact.mean((0, 2)), atol=1e-6)
    expected = (exact - running[0][:, None]) / np.sqrt(running[1][:, None])
    np.testing.assert_allclose(sr.nn.batch_norm(held(x), *running, eps=0), expected, atol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: sr.mean(x, 0),
        lambda x: sr.reduce_segments(sr.mean, x, [0, 9, 1 << 15, 5 << 15]),
        lambda x: sr.reduce_groups(sr.mean, x, np.arange(5 << 15) % 12),
    ],
)
def test_a_dataset_of_ten_times_the_memory(call):
    cap = 64 << 20
    dataset = Chunked(np.broadcast_to(np.float32(3), (10 * cap // 4096, 1024)), (512, 512))
    call(dataset)
    tracemalloc.start()
    result = call(dataset)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result == 3).all()
    assert peak < cap


DAYS = np.arange(8 * 73) % 73


@pytest.mark.sampled
@pytest.mark.sampled
@pytest.mark.parametrize("chunks", [(1, 20_000), (73, 500), None])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: sr.reduce_groups(sr.mean, x, DAYS),
        lambda x: sr.reduce_groups(sr.argmax, x, DAYS),
        lambda x: sr.reduce_groups(sr.quantile, x, DAYS, q=0.9),
        lambda x: sr.reduce_segments(sr.var, x, [0, 5, 584]),
        lambda x: sr.median(x, 0),
        lambda x: sr.top_k(x, 9, axis=0)[0],
        lambda x: sr.histogram(x, 20, (0, 9), axis=0)[0],
        lambda x: sr.reduce_windows(sr.mean, x, 30),
        lambda x: sr.cumsum(x, 0),
        lambda x: sr.nn.softmax(x, 0),
    ],
)
def test_memory_is_the_result_and_a_multiple_of_a_piece(call, chunks, monkeypatch):
    monkeypatch.setattr("sycl_reduce._planning.cuts.DATASET_PIECE_BYTES", piece := 256 << 10)
    values = np.broadcast_to(np.float32(3), (len(DAYS), 20_000))
    call(Chunked(values, chunks))
    dataset = Chunked(values, chunks)
    dataset.reads = deque(maxlen=1)
    tracemalloc.start()
    result = call(dataset)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.nbytes + 48 * piece


@small_pieces
@pytest.mark.parametrize("op", [sr.mean, sr.median])
def test_wide_chunks_are_read_once_a_few_groups_at_a_time(op):
    x, labels = sample((60, 1000), "f4"), np.arange(60) % 31 - 1
    weights = {"weights": np.arange(60, dtype="f4") + 1} if op is sr.mean else {}
    dataset = Chunked(x, (1, 1000))
    found = sr.reduce_groups(op, dataset, labels, **weights)
    np.testing.assert_allclose(found, sr.reduce_groups(op, x, labels, **weights), atol=1e-6)
    assert times_read(dataset)[:, 1:].max() == 1
