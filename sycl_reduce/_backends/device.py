"""What execution needs from a back end."""

import ctypes
import struct
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .._planning.plan import Launch
from .._planning.problem import Limits

WORD = struct.Struct("q")
BYTE = np.dtype("u1")

# A NumPy, dpnp or CuPy array.
Array = Any
# Enqueues a launch, given its arguments after the table and what it must follow: SYCL's events,
# or a CUDA stream. It gives what the next one must follow.
Launcher = Callable[[bytes, Any], Any]


def host_address(array: np.ndarray) -> int:
    """NumPy's C structure starts with it. `array.ctypes.data` takes a tenth of a small call."""
    return ctypes.c_ssize_t.from_address(id(array) + object.__basicsize__).value


def is_instance(value: Any, module: str, name: str) -> bool:
    """It imports nothing. A module that is blocked or half imported has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_tensor(data: Any) -> bool:
    return is_instance(data, "torch", "Tensor")


class Kernel:
    """A built kernel. It lives as long as some launcher does."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle


kernels: weakref.WeakValueDictionary[Hashable, Kernel] = weakref.WeakValueDictionary()


def built(key: Hashable, build: Callable[[], Any]) -> Kernel:
    return kernels.get(key) or kernels.setdefault(key, Kernel(build()))


class Device(ABC):
    """A queue or stream, with the kind of array that lives on it. Addresses are signed words."""

    limits: Limits
    arrays: Any  # the module whose functions take those arrays
    holds_host_arrays = False

    @abstractmethod
    def empty(
        self, shape: tuple[int, ...], dtype: np.dtype, like: Array = None, is_aligned: bool = False
    ) -> tuple[Array, int]:
        """A new C-ordered array in the same kind of memory as `like`, and its address."""

    def in_memory_like(self, array: Array, like: Array) -> Array:
        """One of its own arrays, in the same kind of memory as `like`."""
        return array

    def scratch(self, nbytes: int) -> tuple[Any, int]:
        """Something that owns `nbytes` of memory, and their address."""
        return self.empty((nbytes,), BYTE)

    def empty_flag(self) -> Array:
        """An array of one word, which kernels may write for `read_flag`."""
        return self.empty((1,), np.dtype(np.int64))[0]

    def read_flag(self, flag: Array) -> int:
        """Wait for the work so far, and return the word."""
        return int(self.to_host(flag)[0])

    @abstractmethod
    def stage(self, array: Array, dtype: np.dtype) -> Array:
        """A copy on this device, as `dtype`, of a host array or one of its own."""

    def stage_early(self, array: Array, dtype: np.dtype) -> Array:
        """`stage`, while earlier kernels run. Keep the copy until its own kernels are done."""
        return self.stage(array, dtype)

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray: ...

    @abstractmethod
    def launcher(self, launch: Launch) -> Launcher:
        """Load a launch's kernel and its table."""

    def current(self) -> AbstractContextManager:
        """Inside this, the array library's own functions run on this device."""
        return nullcontext()

    @abstractmethod
    def pending(self) -> Any:
        """What new work must follow."""

    @abstractmethod
    def retire(self, events: Any, used: object, nbytes: int) -> None:
        """Order later work after `events`, and until then keep alive those bytes that they use."""

    @abstractmethod
    def wait(self) -> None: ...

    def drain(self) -> None:
        """After an error or Ctrl-C, wait for kernels that nothing keeps memory alive for."""
        self.wait()


# Of an array on a device: (home, dtype, shape, strides in bytes, address, bytes that it keeps).
Location = tuple[Device, np.dtype, tuple[int, ...], tuple[int, ...], int, int]
