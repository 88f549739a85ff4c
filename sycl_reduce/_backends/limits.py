"""What the process may use of the machine."""

import os
import sys

from .._errors import DeviceError

THREADS_SETTING, WORKERS = "SYCL_REDUCE_NUM_THREADS", "CL_CONFIG_CPU_TBB_NUM_WORKERS"
# In the address space, with a margin: loading the CPU runtime, starting it, and building a kernel.
LOADING_BYTES, STARTING_BYTES, BUILDING_BYTES = 512 << 20, 256 << 20, 128 << 20
THREAD_BYTES = 72 << 20  # a stack, and an arena of glibc's malloc
# The runtime keeps its share of the address space for good, so a patch may take only so much.
PATCHES_SHARE = 1 / 16


def thread_limit() -> int | None:
    """The most threads that kernels may use on the CPU."""
    if own := os.environ.get(THREADS_SETTING, "").strip():
        if not (own.isdecimal() and int(own)):
            raise DeviceError(f"{THREADS_SETTING} must be a positive integer, not {own!r}")
        return int(own)
    # OpenMP's may list a number for each level of nesting, and a bad one is ignored.
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(shared) or None if shared.isdecimal() else None


def runtime_settings() -> dict[str, str]:
    """The CPU runtime reads these as it starts. Its workers include the thread that waits."""
    limit = thread_limit()
    is_open = limit is not None and limit < (os.cpu_count() or 1) and WORKERS not in os.environ
    return {WORKERS: str(limit)} if is_open else {}


def _address_limits() -> list[tuple[int, int]]:
    """Those that `ulimit -v` and `ulimit -d` have set, each with the bytes that are in use."""
    if sys.platform != "linux":
        return []
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    if set(limits) == {resource.RLIM_INFINITY}:
        return []
    import psutil

    used = psutil.Process().memory_info()
    pairs = zip(limits, (used.vms, used.data), strict=True)
    return [pair for pair in pairs if pair[0] != resource.RLIM_INFINITY]


def require_address_space(nbytes: int) -> None:
    for limit, used in _address_limits():
        if limit - used < nbytes:
            raise DeviceError(
                f"the SYCL runtime needs {nbytes >> 20} MiB, but ulimit leaves this process only "
                f"{max(0, limit - used) >> 20} MiB of address space"
            )


def leaves_room_for_runtime() -> bool:
    """Whether a program that knows nothing of us is unlikely to miss what the runtime takes."""
    footprint = LOADING_BYTES + THREAD_BYTES * (os.cpu_count() or 1)
    return all(footprint <= limit * PATCHES_SHARE for limit, _ in _address_limits())
