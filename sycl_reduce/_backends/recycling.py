"""Using the CPU device's memory again, once nothing refers to it.

The runtime maps new pages for every allocation, and faulting them in can take longer than the
reduction. glibc keeps freed blocks of up to 32 MiB for the same reason.
"""

import ctypes
import mmap
import sys
from collections import deque
from contextlib import suppress
from typing import Any

import dpctl
from dpctl.memory import MemoryUSMDevice

SMALLEST, MEDIUM, LARGEST = 1 << 15, 4 << 20, 32 << 20
HUGE_PAGE_BYTES = 2 << 20

# A lease may end on any thread and at any moment, so these are changed only by single calls.
_small_blocks: deque[MemoryUSMDevice] = deque(maxlen=8)
_large_blocks: deque[MemoryUSMDevice] = deque(maxlen=2)


class _Lease:
    """Gives its block back when it dies.

    dpnp's kernels hold memory that dpctl owns with no Python reference. Memory that another object
    lends them they hold by reference, so a lease outlives every kernel that uses it.
    """

    def __init__(self, block: MemoryUSMDevice, nbytes: int, shelf: deque) -> None:
        self.block, self.shelf = block, shelf
        self.__sycl_usm_array_interface__ = block.__sycl_usm_array_interface__ | {
            "shape": (nbytes,)
        }

    def __del__(self) -> None:
        self.shelf.append(self.block)


def _new(queue: dpctl.SyclQueue, nbytes: int) -> Any:
    block = MemoryUSMDevice(nbytes, queue=queue, alignment=64)
    if sys.platform == "linux" and nbytes >= 2 * HUGE_PAGE_BYTES:
        first_page = ctypes.c_void_p(block._pointer - block._pointer % mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(first_page, ctypes.c_size_t(nbytes), mmap.MADV_HUGEPAGE)
    return block


def _kept(shelf: deque, queue: dpctl.SyclQueue, nbytes: int) -> Any:
    for block in reversed(shelf.copy()):
        if nbytes <= block.nbytes <= nbytes * 1.25 and block.sycl_queue == queue:
            with suppress(ValueError):  # another thread was quicker
                shelf.remove(block)
                return block
    return None


def take(queue: dpctl.SyclQueue, nbytes: int) -> MemoryUSMDevice:
    if nbytes > LARGEST:
        return _new(queue, nbytes)
    shelf = _small_blocks if nbytes <= MEDIUM else _large_blocks
    block = _kept(shelf, queue, nbytes) or _new(queue, nbytes)
    return MemoryUSMDevice(_Lease(block, nbytes, shelf))
