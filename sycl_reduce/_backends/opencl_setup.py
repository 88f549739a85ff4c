"""Making the CPU OpenCL runtime that pip installed visible."""

import os
from importlib.util import find_spec
from pathlib import Path

VARIABLE = "OCL_ICD_FILENAMES"


def bundled_runtime() -> Path | None:
    """Intel's wheels put it in the `lib` above the site-packages that holds dpctl."""
    dpctl = find_spec("dpctl")
    folders = Path(dpctl.origin).parents[3:4] if dpctl and dpctl.origin else ()
    return next((p for folder in folders if (p := folder / "libintelocl.so").exists()), None)


def register_cpu_runtime() -> None:
    """The wheel's own .icd file names a path that does not exist.

    The loader reads the variable once, at the first device query, and adds what it names to the
    drivers that the system has registered.
    """
    if VARIABLE not in os.environ and (runtime := bundled_runtime()):
        os.environ[VARIABLE] = str(runtime)


def why_no_device() -> str:
    runtime = bundled_runtime()
    if selector := os.environ.get("ONEAPI_DEVICE_SELECTOR"):
        return f"ONEAPI_DEVICE_SELECTOR={selector!r} hides the others; unset it"
    if runtime is None:
        return "install intel-opencl-rt (the CPU runtime) with pip or conda, or an Intel GPU driver"
    if str(runtime) not in os.environ.get(VARIABLE, ""):
        return f"{VARIABLE} does not name the CPU runtime; unset it, or add {runtime}"
    return "import sycl_reduce before anything asks dpctl for a device; the CPU must be x86-64"
