"""The CUDA back end: the same kernels as PTX, launched through CuPy on the current stream."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import cupy
import numpy as np

from .._errors import DeviceError
from .._kernels.abi import ENTRY, Switches
from .._kernels.catalog import KernelKey, spec_of
from .._pack import specialise, store
from .._planning.plan import Launch
from .._planning.problem import Limits
from .device import WORDS, Array, Device, Launcher

MAX_DYNAMIC_SHARED_SIZE = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
OLDEST_CAPABILITY = (7, 5)  # of the packed PTX
PACKED_WORDS = np.dtype(f"V{WORDS.size}")
# Left alone, the driver gives a small reducer twice the registers and half the threads.
SMALL_STATE_BYTES, SMALL_STATE_THREADS = 32, 1024


class CudaDevice(Device):
    """CuPy's pool reuses memory in stream order, so nothing needs keeping alive."""

    def __init__(self, number: int) -> None:
        self.number, self.card = number, cupy.cuda.Device(number)
        self.kernels: dict[tuple, Any] = {}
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
        )

    def locate(self, array: Array) -> tuple[int, tuple[int, ...]]:
        return array.data.ptr, array.strides

    def _on_card(self, function: Any, *arguments: Any) -> Any:
        if cupy.cuda.runtime.getDevice() == self.number:
            return function(*arguments)
        with self.card:
            return function(*arguments)

    def empty(
        self, shape: tuple[int, ...], dtype: np.dtype, like: Array = None
    ) -> tuple[Array, int]:
        array = self._on_card(cupy.ndarray, shape, dtype)
        return array, array.data.ptr

    def scratch(self, nbytes: int) -> tuple[Any, int]:
        memory = self._on_card(cupy.cuda.alloc, nbytes)
        return memory, memory.ptr

    def stage(self, array: Array, dtype: np.dtype) -> Array:
        with self.card:
            return cupy.asarray(array.astype(dtype, order="K"))

    @functools.cached_property
    def _copy_stream(self) -> Any:
        return cupy.cuda.Stream(non_blocking=True)

    def stage_early(self, array: Array, dtype: np.dtype) -> Array:
        if not isinstance(array, np.ndarray):
            return self.stage(array, dtype)
        with self.card, self._copy_stream as stream:
            copy = cupy.asarray(array.astype(dtype, order="K", copy=False))
            stream.synchronize()
        return copy

    def to_host(self, array: Array) -> np.ndarray:
        return self._on_card(cupy.asnumpy, array)

    def current(self) -> AbstractContextManager:
        return cupy.cuda.Device(self.number)

    def _load(self, key: KernelKey, switches: Switches, group_size: int) -> Any:
        if (entry := (key, switches, group_size)) not in self.kernels:
            module = cupy.cuda.Module()
            # A layer's second sweep would spill under that bound.
            is_reduction = switches.whole_tiles and key.traversal != "normalise_panel"
            is_small = is_reduction and spec_of(key.reducer).state_bytes <= SMALL_STATE_BYTES
            groups = min(32, SMALL_STATE_THREADS // max(32, group_size)) if is_small else 0
            module.load(specialise.ptx(store.binary(key, "ptx"), switches, group_size, groups))
            kernel = module.get_function(ENTRY)
            cupy.cuda.driver.funcSetAttribute(
                kernel.ptr, MAX_DYNAMIC_SHARED_SIZE, self.limits.local_bytes
            )
            self.kernels[entry] = kernel
        return self.kernels[entry]

    def launcher(self, launch: Launch) -> Launcher:
        with self.card:
            kernel = self._load(launch.kernel, launch.switches, launch.group_size)
            table = cupy.asarray(np.array(launch.table, "i8"))
            # Any stream may use the table from now on.
            cupy.cuda.get_current_stream().synchronize()
        grid, block = (launch.groups,), (launch.group_size,)

        def run(arguments: Sequence[int], after: list) -> list:
            words = np.frombuffer(WORDS.pack(table.data.ptr, *arguments), PACKED_WORDS)
            self._on_card(kernel, grid, block, (words,), launch.local_bytes)
            return after

        return run

    def retire(self, events: list, arrays: tuple, others: tuple, large: object = None) -> None:
        pass

    def wait(self) -> None:
        cupy.cuda.get_current_stream(self.number).synchronize()


@functools.cache
def on_card(number: int) -> CudaDevice:
    try:
        return CudaDevice(number)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(f"CUDA device {number} cannot be used: {error}") from error


def device_names() -> list[str]:
    count = cupy.cuda.runtime.getDeviceCount() if cupy.cuda.is_available() else 0
    return [f"cuda:{number}" for number in range(count)]
