"""However an array was made, it gives what a clean one gives."""

import tracemalloc

import numpy as np
import pytest

import sycl_reduce as sr

from ..containers import Chunked
from ..reference import check, sample


def unaligned(x):
    copy = np.frombuffer(bytearray(x.nbytes + 1), x.dtype, offset=1).reshape(x.shape)
    copy[...] = x
    return copy


def field_of_records(x):
    records = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def big_endian(x):
    return x.astype(x.dtype.newbyteorder())


@pytest.mark.parametrize(
    "made", [unaligned, field_of_records, read_only, big_endian, np.asfortranarray]
)
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_odd_storage(made, axis):
    x = sample((301, 45), "f4")
    check("describe", x, axis, on=made(x))


def test_memory_map(tmp_path):
    np.save(tmp_path / "x.npy", x := sample((301, 45), "i2"))
    check("sum", x, 0, on=np.load(tmp_path / "x.npy", mmap_mode="r"))


def test_any_byte_but_zero_is_true():
    x = np.array([0, 2, 1, 255], "u1").view(bool)
    assert (sr.sum(x), sr.argmax(x), sr.mean(x)) == (3, 1, 0.75)


@pytest.mark.sampled
@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["describe", "argmax", "mean"])
@pytest.mark.parametrize("axis", [None, 0, 2, (0, 2), ()])
@pytest.mark.parametrize("order", ["C", "F"])
def test_in_pieces(name, axis, order):
    x = np.asarray(sample((50, 7, 31), "f4"), order=order)
    check(name, x, axis, on=big_endian(x))
    check(name, x, axis, on=Chunked(x, (3, 7, 8)))


@pytest.mark.usefixtures("small_pieces")
def test_in_pieces_with_options_or_empty():
    x = sample((300, 20), "f4")
    check("sum", x, 0, on=Chunked(x, (7, 9)), initial=3, where=sample(x.shape, bool))
    check("sum", x[:0], 0, on=big_endian(x[:0]))
    check("sum", x[:0], 1, on=big_endian(x[:0]))


@pytest.mark.parametrize("made", [np.asarray, big_endian])
def test_no_temporary_of_the_inputs_size(made):
    x = made(np.ones((1 << 20, 64), "f4"))
    sr.var(x, axis=0)
    tracemalloc.start()
    sr.var(x, axis=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    in_place = sr.plan(sr.var, x, axis=0).traversal != "panel"
    assert peak < (8 << 20 if in_place else x.nbytes * 0.6)
