"""The CUDA back end: the same kernels as PTX, launched through CuPy on the current stream."""

import ctypes
import functools
import threading
from contextlib import AbstractContextManager
from typing import Any

import cupy
import numpy as np

from .._errors import DeviceError
from .._kernels.abi.tasks import ENTRY
from .._pack import disk_cache, ptx, store
from .._planning.plan import Launch
from .._planning.problem import Limits
from .device import WORD, Array, Device, Launcher, Location, built

ARRAY_TYPES = (cupy.ndarray,)
MAX_DYNAMIC_SHARED_SIZE = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
OLDEST_CAPABILITY = (7, 5)  # of the packed PTX
# Left alone, the driver gives a small reducer twice the registers and half the threads.
SMALL_STATE_THREADS = 1024
MAX_ARGUMENT_BYTES = 4096  # CUDA's own limit
KEPT_SCRATCH_BYTES = 1 << 20


class _PerThread(threading.local):
    device: Any = None
    stream: Any = None
    scratch: Any = None
    has_context = False

    def __init__(self) -> None:
        # A launch's one argument, and the list of its address. The driver copies it at once.
        self.words = ctypes.create_string_buffer(MAX_ARGUMENT_BYTES)
        self.pointer = ctypes.c_void_p(ctypes.addressof(self.words))
        self.address = ctypes.addressof(self.pointer)


_own = _PerThread()


class CudaDevice(Device):
    """CuPy's pool reuses memory in stream order, so nothing needs keeping alive."""

    arrays = cupy

    def __init__(self, number: int) -> None:
        # A late kernel may write a flag that was dropped, so their memory serves nothing else.
        self.number, self._flags = number, cupy.cuda.PinnedMemoryPool()
        card = cupy.cuda.runtime.getDeviceProperties(number)
        if (capability := (card["major"], card["minor"])) < OLDEST_CAPABILITY:
            raise DeviceError(
                f"{card['name'].decode()} has compute capability {capability[0]}.{capability[1]}; "
                "the kernels need 7.5 or later"
            )
        self.limits = Limits(
            name=card["name"].decode(),
            driver=f"cuda {cupy.cuda.runtime.driverGetVersion()}",
            is_cpu=False,
            compute_units=card["multiProcessorCount"],
            resident_items=card["multiProcessorCount"] * SMALL_STATE_THREADS,
            max_group_size=card["maxThreadsPerBlock"],
            local_bytes=card["sharedMemPerBlockOptin"],
            # No kernel depends on the warp's size, so a policy may use part of one.
            sub_group_sizes=(8, 16, 32),
            has_fp64=True,
            memory_bytes=card["totalGlobalMem"],
            max_allocation=card["totalGlobalMem"],
            has_watchdog=bool(cupy.cuda.Device(number).attributes["KernelExecTimeout"]),
        )

    def _on_card(self, function: Any, *arguments: Any) -> Any:
        if _own.has_context and cupy.cuda.runtime.getDevice() == self.number:
            return function(*arguments)
        with self.current():
            return function(*arguments)

    def empty(
        self, shape: tuple[int, ...], dtype: np.dtype, like: Array = None, is_aligned: bool = False
    ) -> tuple[Array, int]:
        array = self._on_card(cupy.ndarray, shape, dtype)
        return array, array.data.ptr

    def scratch(self, nbytes: int) -> tuple[Any, int]:
        if nbytes > KEPT_SCRATCH_BYTES:
            memory = self._on_card(cupy.cuda.alloc, nbytes)
            return memory, memory.ptr
        # One thread's calls on one stream follow each other, so they can share.
        stream = self.pending()
        if _own.device is not self or _own.stream is not stream:
            _own.device, _own.stream = self, stream
            _own.scratch = self._on_card(cupy.cuda.alloc, KEPT_SCRATCH_BYTES)
        return _own.scratch, _own.scratch.ptr

    def empty_flag(self) -> Array:
        """It is in pinned host memory, since a copy from the card would cost more than a launch."""
        return np.frombuffer(self._on_card(self._flags.malloc, WORD.size), np.int64, 1)

    def read_flag(self, flag: Array) -> int:
        self.wait()
        return int(flag[0])

    def stage(self, array: Array, dtype: np.dtype) -> Array:
        with self.current():
            return cupy.asarray(array.astype(dtype, order="K"))

    @functools.cached_property
    def _copy_stream(self) -> Any:
        return cupy.cuda.Stream(non_blocking=True)

    def stage_early(self, array: Array, dtype: np.dtype) -> Array:
        if not isinstance(array, np.ndarray):
            return self.stage(array, dtype)
        with self.current(), self._copy_stream as stream:
            copy = cupy.asarray(array.astype(dtype, order="K", copy=False))
            stream.synchronize()
        return copy

    def to_host(self, array: Array) -> np.ndarray:
        return self._on_card(cupy.asnumpy, array)

    def current(self) -> AbstractContextManager:
        # We call the driver itself, which needs a context. A new thread gets one only from a call
        # of the runtime, and CuPy makes none if the card is that thread's default.
        if not _own.has_context and cupy.cuda.runtime.getDevice() == self.number:
            cupy.cuda.runtime.setDevice(self.number)
            _own.has_context = True
        return cupy.cuda.Device(self.number)

    def _build(self, launch: Launch) -> Any:
        groups = min(32, SMALL_STATE_THREADS // max(32, launch.group_size))
        bounds = launch.group_size, groups * launch.hints.few_registers

        def specialised() -> bytes:
            packed = store.binary(launch.spec, launch.traversal, "ptx")
            return ptx.specialise(packed, launch.switches, *bounds)

        # The driver keeps native code itself, under a hash of this PTX.
        code = store.specialised_key(launch.spec, launch.traversal, launch.switches)
        module = cupy.cuda.Module()
        module.load(disk_cache.kept((*code, "ptx", bounds), specialised))
        kernel = module.get_function(ENTRY)
        local_bytes = self.limits.local_bytes
        cupy.cuda.driver.funcSetAttribute(kernel.ptr, MAX_DYNAMIC_SHARED_SIZE, local_bytes)
        return kernel

    def launcher(self, launch: Launch) -> Launcher:
        key = self.number, launch.kernel, launch.switches, launch.hints, launch.group_size
        with self.current():
            kernel = built(key, lambda: self._build(launch))
            table = cupy.asarray(np.array(launch.table, "i8"))
            # Any stream may use the table from now on.
            cupy.cuda.get_current_stream().synchronize()
        # CuPy's own launch would take longer to convert its arguments than to enqueue them.
        shape = kernel.handle.ptr, launch.groups, 1, 1, launch.group_size, 1, 1, launch.local_bytes
        kept = WORD.pack(table.data.ptr), table, kernel

        def run(arguments: bytes, stream: Any) -> Any:
            _own.words.raw = kept[0] + arguments
            self._on_card(cupy.cuda.driver.launchKernel, *shape, stream.ptr, _own.address, 0)
            return stream

        return run

    def pending(self) -> Any:
        return cupy.cuda.get_current_stream(self.number)

    def retire(self, events: Any, used: object, nbytes: int) -> None:
        pass

    def wait(self) -> None:
        cupy.cuda.get_current_stream(self.number).synchronize()


# Devices are compared by identity, so two threads must not each make one.
_cards: dict[int, CudaDevice] = {}


def on_card(number: int) -> CudaDevice:
    try:
        return _cards.get(number) or _cards.setdefault(number, CudaDevice(number))
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(f"CUDA device {number} cannot be used: {error}") from error


def locate(array: Array) -> Location:
    memory = array.data
    return on_card(memory.device_id), array.dtype, array.shape, array.strides, memory.ptr, 0


def device_names() -> list[str]:
    count = cupy.cuda.runtime.getDeviceCount() if cupy.cuda.is_available() else 0
    return [f"cuda:{number}" for number in range(count)]


def from_dlpack(data: Array, number: int) -> Array:
    """The producer makes the card's current stream wait for its own."""
    with on_card(number).current():
        return cupy.from_dlpack(data)
