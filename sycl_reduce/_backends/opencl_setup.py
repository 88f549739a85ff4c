"""Making the CPU OpenCL runtime that pip installed visible, to this process alone."""

import ctypes
import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from .._errors import DeviceError
from . import limits
from .forks import loaded_libraries

VARIABLE = "OCL_ICD_FILENAMES"
# Each twin holds the same value while that is ours, so a child can tell it from its user's own.
TWINS = {VARIABLE: "SYCL_REDUCE_ICD_FILENAMES", limits.WORKERS: "SYCL_REDUCE_TBB_NUM_WORKERS"}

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
        _lend(VARIABLE, str(runtime))
    with suppress(DeviceError):  # The first call says what is wrong with the limit.
        for name, value in limits.runtime_settings().items():
            _lend(name, value)  # It may be dpnp that starts the runtime.


def _lend(name: str, value: str) -> None:
    if name not in os.environ:
        os.environ[name] = os.environ[TWINS[name]] = value


def withdraw(name: str) -> None:
    if (ours := os.environ.pop(TWINS[name], None)) and os.environ.get(name) == ours:
        os.environ.pop(name, None)


def withdraw_cpu_runtime() -> None:
    """Once the runtime has read the variables, they could only mislead a child process."""
    for name in TWINS:
        withdraw(name)


def why_no_device() -> str:
    runtime, libraries = bundled_runtime(), map(Path, loaded_libraries())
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
