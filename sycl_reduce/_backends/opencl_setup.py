"""Making the CPU OpenCL runtime that pip installed visible, to this process alone."""

import ctypes
import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from .forks import loaded_libraries

VARIABLE = "OCL_ICD_FILENAMES"
# Holds the same value while that is ours, so that a child can tell it from its user's own.
OURS = "SYCL_REDUCE_ICD_FILENAMES"

# The wheels' folder, from the one that holds dpctl. The loader comes after what it needs, which
# it cannot find by itself.
if sys.platform == "win32":
    FOLDER, RUNTIME, LOADER = "../../../Library/bin", "intelocl64.dll", ["OpenCL.dll"]
else:
    FOLDER, RUNTIME = "../../..", "libintelocl.so"
    LOADER = ["libintlc.so.5", "libsvml.so", "libimf.so", "libirng.so", "libOpenCL.so.1"]


def bundled_runtime() -> Path | None:
    dpctl = find_spec("dpctl")
    if dpctl is None or dpctl.origin is None:
        return None
    runtime = Path(os.path.normpath(Path(dpctl.origin).parent / FOLDER / RUNTIME))
    return runtime if runtime.exists() else None


def register_cpu_runtime() -> None:
    """The wheel's own .icd file names a path that does not exist.

    The loader reads the variable once, at the first device query, and adds what it names to the
    drivers that the system has registered.
    """
    withdraw_cpu_runtime()
    if runtime := bundled_runtime():
        for name in LOADER:
            with suppress(OSError):  # conda's loader needs none of them
                ctypes.CDLL(str(runtime.with_name(name)))
        if VARIABLE not in os.environ:
            os.environ[VARIABLE] = os.environ[OURS] = str(runtime)


def withdraw_cpu_runtime() -> None:
    """Once the loader has read the variable, it could only mislead another environment's child."""
    if (ours := os.environ.pop(OURS, None)) and os.environ.get(VARIABLE) == ours:
        os.environ.pop(VARIABLE, None)


def why_no_device() -> str:
    runtime, libraries = bundled_runtime(), loaded_libraries()
    if runtime is None:
        return "install intel-opencl-rt (the CPU runtime) with pip or conda, or an Intel GPU driver"
    if selector := os.environ.get("ONEAPI_DEVICE_SELECTOR"):
        return f"ONEAPI_DEVICE_SELECTOR={selector!r} may hide the others; unset it"
    loader = next((path for path in libraries if "libOpenCL" in path.name), runtime)
    if loader.parent != runtime.parent.resolve() and loader != runtime:
        return (
            f"the OpenCL loader {loader} was loaded first, and may ignore {VARIABLE}; "
            f"import sycl_reduce earlier, or set OCL_ICD_VENDORS={runtime}"
        )
    if str(runtime) not in os.environ.get(VARIABLE, str(runtime)):
        return f"{VARIABLE} does not name the CPU runtime; unset it, or add {runtime}"
    if sys.platform == "win32" and ctypes.windll.shell32.IsUserAnAdmin():
        return (
            "with an administrator's rights, OpenCL loads only registered drivers; run without "
            rf"them, or add a DWORD named {runtime} to HKLM\SOFTWARE\Khronos\OpenCL\Vendors"
        )
    return "import sycl_reduce before anything asks dpctl for a device; the CPU must be x86-64"
