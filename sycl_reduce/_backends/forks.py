"""Refusing SYCL in a forked child, where the runtime's threads are gone and a call would hang."""

import os
import sys
from pathlib import Path

from .._errors import DeviceError

# The SYCL runtime loads these at the first device query, whoever makes it.
DRIVERS = ("libur_adapter", "libintelocl", "libigdrcl")

_inherited_runtime = False


def loaded_libraries() -> set[Path]:
    if sys.platform != "linux":
        return set()
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    return {Path(name) for name in {line.split(maxsplit=5)[-1] for line in lines}}


def _note_fork() -> None:
    global _inherited_runtime
    if "dpctl" in sys.modules:
        _inherited_runtime = any(path.name.startswith(DRIVERS) for path in loaded_libraries())


def check_not_forked() -> None:
    if _inherited_runtime:
        raise DeviceError(
            "SYCL cannot be used after fork(); start processes with 'spawn' or 'forkserver'"
        )


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_note_fork)
