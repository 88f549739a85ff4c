"""What execution needs from a back end."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .._kernels.abi import Arguments
from .._planning.plan import Launch
from .._planning.problem import Limits

WORDS = struct.Struct(f"{len(Arguments._fields)}q")

# A NumPy, dpnp or CuPy array.
Array = Any
# Enqueues a launch with these arguments after these events, and gives the events to wait on next.
Launcher = Callable[[Sequence[int], list], list]


class Device(ABC):
    """A queue or stream, with the kind of array that lives on it."""

    limits: Limits
    holds_host_arrays = False

    @abstractmethod
    def locate(self, array: Array) -> tuple[int, tuple[int, ...]]:
        """The address of the first element, as a signed word, and the strides in bytes."""

    @abstractmethod
    def empty(
        self, shape: tuple[int, ...], dtype: np.dtype, like: Array = None
    ) -> tuple[Array, int]:
        """A new C-ordered array in the same kind of memory as `like`, and its address."""

    def output_like(self, shape: tuple[int, ...], like: Array) -> tuple[Array, int]:
        """`empty`, for a result as large as the input. From BYPASS_BYTES, it has MAX_ALIGNMENT."""
        return self.empty(shape, like.dtype, like)

    def scratch(self, nbytes: int) -> tuple[Any, int]:
        """Something that owns `nbytes` of memory, and their address."""
        return self.empty((nbytes,), np.dtype("u1"))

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
        """Load a launch's kernel and its table. The launcher takes the other arguments."""

    def current(self) -> AbstractContextManager:
        """Inside this, the array library's own functions run on this device."""
        return nullcontext()

    def pending(self) -> list:
        """The events that new work must follow."""
        return []

    @abstractmethod
    def retire(self, events: list, arrays: tuple, others: tuple, large: object = None) -> None:
        """Order later work after `events`, and keep what they use alive until then."""

    @abstractmethod
    def wait(self) -> None: ...

    def drain(self) -> None:
        """After an error or Ctrl-C, wait for kernels that nothing keeps memory alive for."""
        self.wait()
