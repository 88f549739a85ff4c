"""Telling Level Zero that a kernel reads memory which is not among its pointer arguments.

Only then does the driver make host and shared memory resident, and move shared pages to the GPU.
The SYCL runtime asks for this, but its adapter passes over kernels that were made from native
handles, as dpctl's are.
"""

import ctypes
import sys

import dpctl.program

from .._errors import DeviceError
from .sycl_runtime import native_handle

HOST_DEVICE_AND_SHARED = 0b111
LOADER = "ze_loader.dll" if sys.platform == "win32" else "libze_loader.so.1"


def allow_indirect_access(kernel: dpctl.program.SyclKernel) -> None:
    allow = ctypes.CDLL(LOADER).zeKernelSetIndirectAccess
    if status := allow(native_handle(kernel), HOST_DEVICE_AND_SHARED):
        raise DeviceError(f"Level Zero refused a kernel indirect access to memory: {status:#x}")
