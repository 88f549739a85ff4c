"""Telling Level Zero that a kernel reads memory which is not among its pointer arguments.

Only then does the driver make host and shared memory resident, and move shared pages to the GPU.
The SYCL runtime asks for this, but its adapter passes over kernels that were made from native
handles, as dpctl's are.
"""

import ctypes
import sys

import dpctl.program

from .._errors import DeviceError

HOST_DEVICE_AND_SHARED = 0b111
# Both libraries are loaded already. The symbol is sycl::kernel::getNative.
if sys.platform == "win32":
    RUNTIME, LOADER = "sycl9.dll", "ze_loader.dll"
    GET_NATIVE = "?getNative@kernel@_V1@sycl@@AEBA_KXZ"
else:
    RUNTIME, LOADER = "libsycl.so.9", "libze_loader.so.1"
    GET_NATIVE = "_ZNK4sycl3_V16kernel9getNativeEv"


def native_handle(kernel: dpctl.program.SyclKernel) -> ctypes.c_void_p:
    get_native = ctypes.CDLL(RUNTIME)[GET_NATIVE]
    get_native.restype = ctypes.c_void_p
    return ctypes.c_void_p(get_native(ctypes.c_void_p(kernel.addressof_ref())))


def allow_indirect_access(kernel: dpctl.program.SyclKernel) -> None:
    allow = ctypes.CDLL(LOADER).zeKernelSetIndirectAccess
    if status := allow(native_handle(kernel), HOST_DEVICE_AND_SHARED):
        raise DeviceError(f"Level Zero refused a kernel indirect access to memory: {status:#x}")
