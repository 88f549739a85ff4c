"""Arrays that end or start at a page which no one may touch, so that a stray access crashes."""

import ctypes
import itertools
import mmap

import numpy as np

_sides = itertools.cycle([True, True, False])


def guarded_empty(shape, dtype):
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = -(-nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), "u1")
    for guard in (0, mmap.PAGESIZE + room):
        page = ctypes.c_void_p(memory.ctypes.data + guard)
        assert ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return np.ndarray(shape, dtype, memory, mmap.PAGESIZE + (room - nbytes) * next(_sides))


def guarded(array):
    """A copy in C order."""
    copy = guarded_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def guard_results_and_scratch(monkeypatch):
    from sycl_reduce._backends.sycl import InPlaceDevice

    plain = InPlaceDevice.empty

    def empty(device, shape, dtype, like=None, is_aligned=False):
        if is_aligned:
            return plain(device, shape, dtype, like, is_aligned)
        return (array := guarded_empty(shape, dtype)), array.ctypes.data

    monkeypatch.setattr(InPlaceDevice, "empty", empty)
    monkeypatch.setattr(InPlaceDevice, "scratch", lambda device, n: empty(device, (n,), "u1"))
    monkeypatch.setattr(
        InPlaceDevice, "stage", lambda _, array, dtype: guarded(array.astype(dtype))
    )
