"""The SYCL back end, through dpctl."""

import functools
import math
import operator
import os
from collections.abc import Sequence
from typing import Any

import dpctl
import dpctl.memory
import dpctl.program
import dpnp
import numpy as np
from dpctl.utils import SequentialOrderManager
from dpnp.tensor import usm_ndarray

from .._errors import DeviceError, KernelError
from .._kernels.abi import ENTRY, Switches
from .._kernels.catalog import KernelKey
from .._pack import specialise, store
from .._planning.plan import Launch
from .._planning.problem import MAX_ALIGNMENT, Limits
from .._planning.sweeps import BYPASS_BYTES
from . import level_zero, lifetimes, recycling
from .device import WORDS, Array, Device, Launcher
from .opencl_setup import why_no_device, withdraw_cpu_runtime

ARRAY_TYPES = (dpnp.ndarray, usm_ndarray)
# Without these, Intel's GPU compiler addresses buffers with 32 bits and divides to 2.5 ulp.
GPU_BUILD_OPTIONS = {
    "level_zero": "-ze-opt-greater-than-4GB-buffer-required -ze-fp32-correctly-rounded-divide-sqrt",
    "opencl": "-cl-intel-greater-than-4GB-buffer-required -cl-fp32-correctly-rounded-divide-sqrt",
}
LARGE_REGISTER_FILE = {
    "level_zero": "-ze-opt-large-register-file",
    "opencl": "-cl-intel-256-GRF-per-thread",
}
# Intel GPUs report vector engines as compute units; each runs 7 or 8 threads of 16 lanes.
ITEMS_PER_GPU_UNIT = 128

pointer_of = operator.attrgetter("_pointer")


def address_of(memory: Any) -> int:
    """As a signed word, like all that a kernel is given. Arc and Max set an address's top bit."""
    pointer = pointer_of(memory)
    return pointer - (pointer >> 63 << 64)


def read_limits(device: dpctl.SyclDevice) -> Limits:
    # Plans decide the last bits, so they are made for all of a CPU's cores, allowed or not.
    units = (device.is_cpu and os.cpu_count()) or device.max_compute_units
    return Limits(
        name=device.name.strip(),
        driver=f"{device.backend.name} {device.driver_version}",
        is_cpu=device.is_cpu,
        compute_units=units,
        resident_items=units * ITEMS_PER_GPU_UNIT,
        max_group_size=device.max_work_group_size,
        local_bytes=device.local_mem_size,
        sub_group_sizes=tuple(device.sub_group_sizes),
        has_fp64=device.has_aspect_fp64,
    )


def build_options(backend: str, limits: Limits) -> str:
    """A GPU with no 8-lane sub-groups fits a tile only in its large register file."""
    is_wide = min(limits.sub_group_sizes) > 8
    return GPU_BUILD_OPTIONS[backend] + (f" {LARGE_REGISTER_FILE[backend]}" if is_wide else "")


def usable_devices() -> list[dpctl.SyclDevice]:
    """Those that take SPIR-V, best first: GPUs, by size, and Level Zero before OpenCL."""
    found = [
        device
        for device in dpctl.get_devices()
        if device.backend.name in GPU_BUILD_OPTIONS and (device.is_gpu or device.is_cpu)
    ]
    return sorted(found, key=lambda d: (d.is_cpu, -d.max_compute_units, d.backend.name))


def device_names() -> list[str]:
    return [device.filter_string for device in usable_devices()]


@functools.cache
def default_queue(needs_fp64: bool = False) -> dpctl.SyclQueue:
    found = usable_devices()
    if not found:
        raise DeviceError(f"no SYCL device was found: {why_no_device()}")
    best = next((device for device in found if device.has_aspect_fp64 or not needs_fp64), found[0])
    return dpctl.get_device_cached_queue(best)


@functools.cache
def cpu_queue() -> dpctl.SyclQueue | None:
    return next((dpctl.get_device_cached_queue(d) for d in usable_devices() if d.is_cpu), None)


def queue_for(device: Any) -> dpctl.SyclQueue:
    """From a filter string, a dpctl device or queue, or an array's `.device`."""
    if isinstance(queue := getattr(device, "sycl_queue", device), dpctl.SyclQueue):
        return queue
    if not isinstance(device, str | dpctl.SyclDevice):
        raise TypeError(f"device must be a filter string, a device or a queue, not {device!r}")
    try:
        return dpctl.get_device_cached_queue(device)
    except (dpctl.SyclDeviceCreationError, dpctl.SyclQueueCreationError) as error:
        names = device_names()
        advice = f"the devices are {names}" if names else why_no_device()
        raise DeviceError(f"no SYCL device matches {device!r}: {advice}") from error


_kernels: dict[tuple, dpctl.program.SyclKernel] = {}


def _load(queue: dpctl.SyclQueue, key: KernelKey, switches: Switches) -> dpctl.program.SyclKernel:
    device = queue.sycl_device
    entry = (queue.sycl_context, device, key, switches)
    if entry not in _kernels:
        if device.backend.name not in GPU_BUILD_OPTIONS:
            raise DeviceError(f"{device.name} does not take SPIR-V: use OpenCL or Level Zero")
        binary = specialise.spirv(store.binary(key, "spv"), switches)
        if device.is_cpu and key.traversal == "groups":
            binary = specialise.with_volatile_stores(binary)
        if specialise.declares_float64(binary) and not read_limits(device).has_fp64:
            raise KernelError(
                f"the reducer computes in float64, which {device.name} lacks: "
                "write its constants as np.float32(...), and convert integers before dividing"
            )
        options = build_options(device.backend.name, read_limits(device)) if device.is_gpu else ""
        try:
            program = dpctl.program.create_program_from_spirv(queue, binary, options)
        except dpctl.program.SyclProgramCompilationError as error:
            raise KernelError(f"the driver of {device.name} could not build {key}") from error
        kernel = program.get_sycl_kernel(ENTRY)
        if device.backend.name == "level_zero":
            level_zero.allow_indirect_access(kernel)
        _kernels[entry] = kernel
    return _kernels[entry]


class SyclDevice(Device):
    """A queue and its dpnp arrays. Work is ordered with dpnp's own, and never waited for."""

    def __init__(self, queue: dpctl.SyclQueue) -> None:
        self.queue, self.limits = queue, read_limits(queue.sycl_device)
        withdraw_cpu_runtime()

    def locate(self, array: Array) -> tuple[int, tuple[int, ...]]:
        usm = dpnp.get_usm_ndarray(array)
        size = usm.itemsize
        return address_of(usm), tuple([stride * size for stride in usm.strides])

    def empty(
        self, shape: tuple[int, ...], dtype: np.dtype, like: Array = None
    ) -> tuple[Array, int]:
        memory, nbytes = getattr(like, "usm_type", "device"), math.prod(shape) * dtype.itemsize
        try:
            if nbytes >= recycling.SMALLEST and self.limits.is_cpu and memory == "device":
                memory = recycling.take(self.queue, nbytes)
            usm = usm_ndarray(shape, dtype, buffer=memory, buffer_ctor_kwargs={"queue": self.queue})
        except (dpctl.memory.USMAllocationError, OverflowError) as error:
            raise MemoryError(f"{self.limits.name} has no room for {shape} of {dtype}") from error
        return dpnp.ndarray._create_from_usm_ndarray(usm), address_of(usm)

    def stage(self, array: Array, dtype: np.dtype) -> Array:
        if isinstance(array, np.ndarray):
            return dpnp.asarray(array.astype(dtype, order="K"), sycl_queue=self.queue)
        return dpnp.astype(array, dtype)

    def stage_early(self, array: Array, dtype: np.dtype) -> Array:
        if self.holds_host_arrays or not isinstance(array, np.ndarray) or not array.size:
            return self.stage(array, dtype)
        order = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
        dense = np.asarray(array.transpose(order), dtype, order="C")
        copy, _ = self.empty(dense.shape, dtype)
        # Unlike dpnp's own copies, this one follows no earlier event.
        self.queue.memcpy(copy.get_array().usm_data, dense.reshape(-1).view("u1"), dense.nbytes)
        return dpnp.transpose(copy, np.argsort(order).tolist())

    def to_host(self, array: Array) -> np.ndarray:
        # dpnp waits for the queue, which returns early while another thread waits for it too.
        dpctl.SyclEvent.wait_for(self.pending())
        return dpnp.asnumpy(array)

    def launcher(self, launch: Launch) -> Launcher:
        kernel = _load(self.queue, launch.kernel, launch.switches)
        if launch.group_size > kernel.work_group_size:
            raise ValueError(
                f"the policy needs {launch.group_size} work-items in a group; the max work-group "
                f"size of this kernel on {self.limits.name} is {kernel.work_group_size}"
            )
        words = np.array(launch.table, "i8").view("u1")
        table = dpctl.memory.MemoryUSMDevice(words.size, queue=self.queue)
        table.copy_from_host(words)
        local = dpctl.LocalAccessor("i8", (max(1, -(-launch.local_bytes // 8)),))
        ranges = [launch.groups * launch.group_size], [launch.group_size]

        def run(arguments: Sequence[int], after: list) -> list:
            packed = dpctl.RawKernelArg(WORDS.pack(address_of(table), *arguments))
            return [self.queue.submit_async(kernel, [packed, local], *ranges, after)]

        return run

    def pending(self) -> list:
        return list(SequentialOrderManager[self.queue].submitted_events)

    def retire(self, events: list, arrays: tuple, others: tuple, large: object = None) -> None:
        nbytes = sum([dpnp.get_usm_ndarray(a).usm_data.nbytes for a in arrays if a is not None])
        is_small = large is None and nbytes <= lifetimes.SMALL_BYTES
        released = lifetimes.hold(self.queue, events, (arrays, others, large), is_small=is_small)
        SequentialOrderManager[self.queue].add_event_pair(released, events)

    def wait(self) -> None:
        SequentialOrderManager[self.queue].wait()

    def drain(self) -> None:
        self.queue.wait()


class InPlaceDevice(SyclDevice):
    """A CPU device with NumPy arrays, which it reads and writes where they are."""

    holds_host_arrays = True

    def locate(self, array: Array) -> tuple[int, tuple[int, ...]]:
        return array.ctypes.data, array.strides

    def empty(
        self, shape: tuple[int, ...], dtype: np.dtype, like: Array = None
    ) -> tuple[Array, int]:
        array = np.empty(shape, dtype)
        return array, array.ctypes.data

    def output_like(self, shape: tuple[int, ...], like: Array) -> tuple[Array, int]:
        if like.nbytes < BYPASS_BYTES:
            return self.empty(shape, like.dtype)
        memory, address = self.scratch(like.nbytes + MAX_ALIGNMENT)
        skip = -address % MAX_ALIGNMENT
        return np.ndarray(shape, like.dtype, memory, skip), address + skip

    def stage(self, array: Array, dtype: np.dtype) -> Array:
        return array.astype(dtype, order="K")

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def retire(self, events: list, arrays: tuple, others: tuple, large: object = None) -> None:
        dpctl.SyclEvent.wait_for(events)


@functools.lru_cache(maxsize=64)
def on_queue(queue: dpctl.SyclQueue) -> SyclDevice:
    return SyclDevice(queue)


@functools.lru_cache(maxsize=64)
def for_host_data(queue: dpctl.SyclQueue) -> SyclDevice:
    in_place = queue.sycl_device.has_aspect_usm_system_allocations and on_queue(queue).limits.is_cpu
    return InPlaceDevice(queue) if in_place else on_queue(queue)
