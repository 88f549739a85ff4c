"""Refusing SYCL in a forked child, where the runtime's threads are gone and a call would hang."""

import os
import sys
from _thread import get_ident

from .._errors import DeviceError

# The SYCL runtime loads these at the first device query, whoever makes it.
DRIVERS = ("libur_adapter", "libintelocl", "libigdrcl")
NEEDED = "sycl_reduce", "dpctl", "dpnp"
ADVICE = "start processes with 'spawn' or 'forkserver'"

_inherited_runtime = _inherited_import = False


def loaded_libraries() -> set[str]:
    if sys.platform != "linux":
        return set()
    with open("/proc/self/maps", "rb") as maps:
        return {os.fsdecode(line.split(maxsplit=5)[-1].rstrip(b"\n")) for line in maps}


def is_loaded(*prefixes: str) -> bool:
    return any(os.path.basename(path).startswith(prefixes) for path in loaded_libraries())


def _note_fork() -> None:
    global _inherited_runtime, _inherited_import
    _inherited_runtime = "dpctl" in sys.modules and is_loaded(*DRIVERS)
    # The thread that was importing is gone, and its lock on the module is held for ever.
    _inherited_import = any(
        name.startswith(NEEDED) and lock.owner not in (None, get_ident())
        for name, reference in sys.modules["_frozen_importlib"]._module_locks.items()
        if (lock := reference())
    )


def check_importable() -> None:
    if _inherited_import:
        raise DeviceError(f"another thread was starting sycl_reduce during fork(); {ADVICE}")


def check_not_forked() -> None:
    if _inherited_runtime:
        raise DeviceError(f"SYCL cannot be used after fork(); {ADVICE}")
    check_importable()


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_note_fork)
