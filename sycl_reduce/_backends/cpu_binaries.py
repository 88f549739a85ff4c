"""Taking native code out of the CPU OpenCL runtime, and giving it back in a later process."""

import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_size_t, sizeof
from typing import Any

import dpctl
import dpctl.program
from numpy._core._multiarray_umath import __cpu_features__

from .sycl_runtime import Handle, native_handle, wrapped_program

LOADER = "OpenCL.dll" if sys.platform == "win32" else "libOpenCL.so.1"
KERNEL_PROGRAM, BINARY_SIZES, BINARIES = 0x1194, 0x1165, 0x1166
KERNEL_REFERENCES, PROGRAM_REFERENCES = 0x1192, 0x1160
# Variables with these names steer the runtime's compiler.
COMPILER_SETTINGS = ("CL_CONFIG_", "VOLCANO_")


@functools.cache
def target() -> tuple:
    """What native code depends on besides the device's name, which a virtual machine may blur."""
    features = sorted(name for name, is_present in __cpu_features__.items() if is_present)
    settings = sorted(item for item in os.environ.items() if item[0].startswith(COMPILER_SETTINGS))
    return sys.platform, features, settings


@functools.cache
def _opencl() -> Any:
    library = ctypes.CDLL(LOADER)
    library.clCreateProgramWithBinary.restype = Handle
    return library


@contextmanager
def _borrowed(wrapper: Any, release: Any) -> Iterator[Handle]:
    handle = native_handle(wrapper)
    try:
        yield handle
    finally:
        release(handle)


def _answers(get_info: Any, handle: Handle, question: int, answer: Any) -> bool:
    return not get_info(handle, question, c_size_t(sizeof(answer)), byref(answer), None)


def _references(get_info: Any, handle: Handle, question: int) -> int:
    return count.value if _answers(get_info, handle, question, count := ctypes.c_uint()) else 0


def release_spare_references(kernel: dpctl.program.SyclKernel) -> None:
    """The SYCL runtime takes references of its own, and dpctl never releases those of the maker.

    So a kernel would never be freed. Its SyclProgram must be gone, so that the counts tell.
    """
    opencl, program = _opencl(), Handle()
    with _borrowed(kernel, opencl.clReleaseKernel) as handle:
        # These are the maker's, the runtime's, and this borrowed one.
        if _references(opencl.clGetKernelInfo, handle, KERNEL_REFERENCES) == 3:
            opencl.clReleaseKernel(handle)
        _answers(opencl.clGetKernelInfo, handle, KERNEL_PROGRAM, program)
        # These are the maker's, and one that the runtime took for the kernel and never releases.
        # OpenCL itself keeps a program for as long as it has a kernel.
        if program and _references(opencl.clGetProgramInfo, program, PROGRAM_REFERENCES) == 2:
            opencl.clReleaseProgram(program)
            opencl.clReleaseProgram(program)


def saved(kernel: dpctl.program.SyclKernel) -> bytes | None:
    """None if the runtime will not give it, as when its context has several devices."""
    opencl, program, size = _opencl(), Handle(), c_size_t()
    with _borrowed(kernel, opencl.clReleaseKernel) as handle:
        if not _answers(opencl.clGetKernelInfo, handle, KERNEL_PROGRAM, program):
            return None
    if not _answers(opencl.clGetProgramInfo, program, BINARY_SIZES, size):
        return None
    binary = ctypes.create_string_buffer(size.value)
    address = Handle(ctypes.addressof(binary))
    return binary.raw if _answers(opencl.clGetProgramInfo, program, BINARIES, address) else None


def loaded(queue: dpctl.SyclQueue, binary: bytes, options: str) -> dpctl.program.SyclProgram | None:
    """None if the runtime refuses it."""
    opencl, size, content = _opencl(), c_size_t(len(binary)), ctypes.c_char_p(binary)
    with (
        _borrowed(queue.sycl_context, opencl.clReleaseContext) as context,
        _borrowed(queue.sycl_device, opencl.clReleaseDevice) as device,
    ):
        create = opencl.clCreateProgramWithBinary
        program = Handle(create(context, 1, byref(device), byref(size), byref(content), None, None))
        if not program:
            return None
        if opencl.clBuildProgram(program, 1, byref(device), options.encode(), None, None):
            opencl.clReleaseProgram(program)
            return None
    return wrapped_program(program, queue.sycl_context)
