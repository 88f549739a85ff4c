"""What the process may use of the machine."""

import os
import sys

from .._errors import DeviceError

# In the address space, with a margin: loading the CPU runtime, starting it, and building a kernel.
LOADING_BYTES, STARTING_BYTES, BUILDING_BYTES = 512 << 20, 256 << 20, 128 << 20
THREAD_BYTES = 72 << 20  # a stack, and an arena of glibc's malloc
# The runtime keeps its share of the address space for good, so a patch may take only so much.
PATCHES_SHARE = 1 / 16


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
