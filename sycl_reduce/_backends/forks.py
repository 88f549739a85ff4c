"""Refusing SYCL in a forked child, where the runtime's threads are gone and a call would hang."""

import os
import sys
from pathlib import Path

from .._errors import DeviceError

_inherited_runtime = False


def _note_fork() -> None:
    global _inherited_runtime
    # The runtime loads its adapters at the first device query, whoever makes it.
    if "dpctl" in sys.modules:
        _inherited_runtime = b"libur_adapter" in Path("/proc/self/maps").read_bytes()


def check_not_forked() -> None:
    if _inherited_runtime:
        raise DeviceError(
            "SYCL cannot be used after fork(); start processes with 'spawn' or 'forkserver'"
        )


os.register_at_fork(after_in_child=_note_fork)
