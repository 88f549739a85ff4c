"""The SYCL back end, through dpctl. Host data on the CPU device needs no dpnp."""

import functools
import math
import operator
import os
from typing import Any

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np

from .._errors import DeviceError, KernelError
from .._kernels.abi.tasks import CACHE_LINE, ENTRY
from .._pack import disk_cache, store
from .._planning.plan import Launch
from .._planning.problem import Limits, round_up
from . import cpu_binaries, guest, level_zero, limits
from .device import BYTE, WORD, Array, Device, Launcher, built, host_address
from .forks import check_not_forked
from .opencl_setup import why_no_device, withdraw_cpu_runtime

# Without the first two, Intel's GPU compiler addresses buffers with 32 bits and divides to 2.5 ulp.
# The third lets it choose the large register file, with half the threads, kernel by kernel.
GPU_BUILD_OPTIONS = {
    "level_zero": (
        "-ze-opt-greater-than-4GB-buffer-required -ze-fp32-correctly-rounded-divide-sqrt "
        "-ze-intel-enable-auto-large-GRF-mode"
    ),
    "opencl": (
        "-cl-intel-greater-than-4GB-buffer-required -cl-fp32-correctly-rounded-divide-sqrt "
        "-cl-intel-enable-auto-large-GRF-mode"
    ),
}
CPU_BUILD_OPTIONS = ""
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
        memory_bytes=device.global_mem_size,
        # On the CPU, NumPy allocates for host data, and the runtime's limit does not bind it.
        max_allocation=device.global_mem_size if device.is_cpu else device.max_mem_alloc_size,
        has_watchdog=not device.is_cpu,  # SYCL cannot tell, and Intel's drivers have one by default
    )


@functools.cache
def _all_devices() -> list[dpctl.SyclDevice]:
    with guest.starting(limits.LOADING_BYTES):
        return list(dpctl.get_devices())


@functools.lru_cache(maxsize=64)
def _queue_of(device: str | dpctl.SyclDevice) -> dpctl.SyclQueue:
    """A filter string without a number means the best of the usable devices that it matches."""
    usable = usable_devices()
    if isinstance(device, str):
        fields = set(device.split(":"))
        device = next((d for d in usable if fields <= {*d.filter_string.split(":")[:2]}), device)
    with guest.starting(limits.STARTING_BYTES):
        return dpctl.get_device_cached_queue(device)


def _has_known_driver(device: dpctl.SyclDevice) -> bool:
    """Others take SPIR-V too, but PoCL, for one, runs our sorts wrongly."""
    is_intels = device.sycl_platform.vendor.startswith("Intel")
    return is_intels and device.backend.name in GPU_BUILD_OPTIONS


def usable_devices() -> list[dpctl.SyclDevice]:
    """Best first: GPUs, by size, and Level Zero before OpenCL."""
    found = [d for d in _all_devices() if _has_known_driver(d) and (d.is_gpu or d.is_cpu)]
    return sorted(found, key=lambda d: (d.is_cpu, -d.max_compute_units, d.backend.name))


def device_names() -> list[str]:
    return [device.filter_string for device in usable_devices()]


@functools.cache
def default_queue(needs_fp64: bool = False) -> dpctl.SyclQueue:
    found = usable_devices()
    if not found:
        raise DeviceError(f"no SYCL device was found: {why_no_device()}")
    best = next((device for device in found if device.has_aspect_fp64 or not needs_fp64), found[0])
    return _queue_of(best)


@functools.cache
def cpu_queue() -> dpctl.SyclQueue | None:
    return next((_queue_of(d) for d in usable_devices() if d.is_cpu), None)


def queue_for(device: Any) -> dpctl.SyclQueue:
    """From a filter string, a dpctl device or queue, or an array's `.device`."""
    if isinstance(queue := getattr(device, "sycl_queue", device), dpctl.SyclQueue):
        return queue
    if not isinstance(device, str | dpctl.SyclDevice):
        raise TypeError(f"device must be a filter string, a device or a queue, not {device!r}")
    try:
        return _queue_of(device)
    except (dpctl.SyclDeviceCreationError, dpctl.SyclQueueCreationError) as error:
        names = device_names()
        advice = f"the devices are {names}" if names else why_no_device()
        raise DeviceError(f"no SYCL device matches {device!r}: {advice}") from error


class SyclDevice(Device):
    def __init__(self, queue: dpctl.SyclQueue) -> None:
        if not _has_known_driver(device := queue.sycl_device):
            raise DeviceError(
                f"our kernels are known to be right only on Intel's drivers, and {device.name} is "
                f"on {device.sycl_platform.name}; the devices are {device_names()}"
            )
        self.queue, self.limits = queue, read_limits(queue.sycl_device)
        withdraw_cpu_runtime()

    def _specialised(self, launch: Launch) -> bytes:
        from .._pack import spirv, spirv_words  # Kernels from the disk cache need neither.

        packed = store.binary(launch.spec, launch.traversal, "spv")
        is_scalar = launch.hints.scatters and self.queue.sycl_device.is_cpu
        binary = spirv.specialise(
            packed, launch.switches, for_cpu=self.limits.is_cpu, scalar=is_scalar
        )
        if spirv_words.declares_float64(binary) and not self.limits.has_fp64:
            raise KernelError(
                f"the reducer computes in float64, which {self.limits.name} lacks: "
                "write its constants as np.float32(...), and convert integers before dividing"
            )
        return binary

    def _from_spirv(self, launch: Launch, binary: bytes, options: str) -> dpctl.program.SyclKernel:
        try:
            program = dpctl.program.create_program_from_spirv(self.queue, binary, options)
        except dpctl.program.SyclProgramCompilationError as error:
            message = f"the driver of {self.limits.name} could not build {launch}"
            raise KernelError(message) from error
        return program.get_sycl_kernel(ENTRY)

    def _build_for_cpu(self, launch: Launch, key: disk_cache.Key) -> dpctl.program.SyclKernel:
        """The CPU runtime has no cache of its own, so we keep its native code."""
        key = (*key, CPU_BUILD_OPTIONS, *cpu_binaries.target())
        native = disk_cache.read(key)
        if native and (program := cpu_binaries.loaded(self.queue, native, CPU_BUILD_OPTIONS)):
            return program.get_sycl_kernel(ENTRY)
        kernel = self._from_spirv(launch, self._specialised(launch), CPU_BUILD_OPTIONS)
        if disk_cache.folder() and (native := cpu_binaries.saved(kernel)):
            disk_cache.write(key, native)
        return kernel

    def _build(self, launch: Launch) -> dpctl.program.SyclKernel:
        device = self.queue.sycl_device
        backend = device.backend.name
        limits.require_address_space(limits.BUILDING_BYTES)
        code = store.specialised_key(launch.spec, launch.traversal, launch.switches)
        key = (*code, launch.hints, self.limits.name, self.limits.driver)
        if device.is_cpu:
            cpu_binaries.release_spare_references(kernel := self._build_for_cpu(launch, key))
            return kernel
        # Intel's GPU driver keeps native code itself, under a hash of this SPIR-V and the options.
        binary = disk_cache.kept(key, lambda: self._specialised(launch))
        kernel = self._from_spirv(launch, binary, GPU_BUILD_OPTIONS[backend])
        if backend == "level_zero":
            level_zero.allow_indirect_access(kernel)
        return kernel

    def launcher(self, launch: Launch) -> Launcher:
        queue = self.queue
        key = queue.sycl_context, queue.sycl_device, launch.kernel, launch.switches, launch.hints
        kernel = built(key, lambda: self._build(launch))
        if launch.group_size > kernel.handle.work_group_size:
            raise ValueError(
                f"the policy needs {launch.group_size} work-items in a group; the max work-group "
                f"size of this kernel on {self.limits.name} is {kernel.handle.work_group_size}"
            )
        words = np.array(launch.table, "i8").view("u1")
        memory = dpctl.memory.MemoryUSMDevice(words.size, queue=queue)
        memory.copy_from_host(words)
        table = WORD.pack(address_of(memory)), memory
        local = dpctl.LocalAccessor("i8", (max(1, -(-launch.local_bytes // 8)),))
        items, group = [launch.groups * launch.group_size], [launch.group_size]

        def run(arguments: bytes, after: Any) -> Any:
            packed = dpctl.RawKernelArg(table[0] + arguments)
            return [queue.submit_async(kernel.handle, [packed, local], items, group, after)]

        return run

    def drain(self) -> None:
        self.queue.wait()


def _cache_lines(nbytes: int) -> tuple[np.ndarray, int]:
    """NumPy's memory starts within a cache line, and then many packets would straddle two."""
    memory = np.empty(nbytes + CACHE_LINE, BYTE)
    return memory, round_up(host_address(memory), CACHE_LINE)


class InPlaceDevice(SyclDevice):
    """A CPU device with NumPy arrays, which it reads and writes where they are. Calls wait."""

    arrays, holds_host_arrays = np, True

    def empty(
        self, shape: tuple[int, ...], dtype: np.dtype, like: Array = None, is_aligned: bool = False
    ) -> tuple[Array, int]:
        if not is_aligned:
            return (array := np.empty(shape, dtype)), host_address(array)
        memory, address = _cache_lines(math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, memory, address - host_address(memory)), address

    def scratch(self, nbytes: int) -> tuple[Any, int]:
        return _cache_lines(nbytes)

    def stage(self, array: Array, dtype: np.dtype) -> Array:
        return array.astype(dtype, order="K")

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def pending(self) -> list:
        check_not_forked()
        return []

    def launcher(self, launch: Launch) -> Launcher:
        enqueue = super().launcher(launch)

        def run(arguments: bytes, after: Any) -> Any:
            # The thread that waits takes part in the work, but only in that which it waits for.
            enqueue(arguments, after)[0].wait()
            return after

        return run

    def retire(self, events: Any, used: object, nbytes: int) -> None:
        pass

    def wait(self) -> None:
        pass


@functools.lru_cache(maxsize=64)
def in_place(queue: dpctl.SyclQueue) -> InPlaceDevice | None:
    device = InPlaceDevice(queue)
    is_host = device.limits.is_cpu and queue.sycl_device.has_aspect_usm_system_allocations
    return device if is_host else None
