"""What dpctl has no call for, taken from the SYCL runtime that it has loaded."""

import ctypes
import functools
import sys
from ctypes import PYFUNCTYPE, py_object
from typing import Any

import dpctl.program

Handle = ctypes.c_void_p
OPENCL_BACKEND, EXECUTABLE_STATE = 1, 2  # in sycl::backend and sycl::bundle_state

# The symbols are sycl::<class>::getNative and sycl::detail::make_kernel_bundle.
if sys.platform == "win32":
    RUNTIME, INTERFACE = "sycl9.dll", "DPCTLSyclInterface.dll"
    GET_NATIVE = "?getNative@{name}@_V1@sycl@@AEBA_KXZ"
    MAKE_BUNDLE = (
        "?make_kernel_bundle@detail@_V1@sycl@@YA?AV?$shared_ptr@Vkernel_bundle_impl@detail@_V1@"
        "sycl@@@std@@_KAEBVcontext@23@_NW4bundle_state@23@W4backend@23@@Z"
    )
else:
    # A module's symbols include those of the libraries that it links to.
    RUNTIME, INTERFACE = "libsycl.so.9", dpctl.program._program.__file__
    GET_NATIVE = "_ZNK4sycl3_V1{length}{name}9getNativeEv"
    MAKE_BUNDLE = (
        "_ZN4sycl3_V16detail18make_kernel_bundleEmRKNS0_7contextEbNS0_12bundle_stateENS0_7backendE"
    )


@functools.cache
def _function(library: str, symbol: str) -> Any:
    function = ctypes.CDLL(library)[symbol]
    function.restype = Handle
    return function


def native_handle(wrapper: Any) -> Handle:
    """The driver's handle of a dpctl kernel, context or device. OpenCL's must be released."""
    name = type(wrapper).__name__.removeprefix("Sycl").lower()
    get_native = _function(RUNTIME, GET_NATIVE.format(name=name, length=len(name)))
    return Handle(get_native(Handle(wrapper.addressof_ref())))


@functools.cache
def _program_maker() -> Any:
    """dpctl's C function that copies a kernel bundle into a new SyclProgram."""
    capsule = dpctl.program._program.__pyx_capi__["SyclProgram_Make"]
    name_of = PYFUNCTYPE(ctypes.c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = PYFUNCTYPE(Handle, py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return PYFUNCTYPE(py_object, Handle)(address_of(capsule, name_of(capsule)))


def wrapped_program(program: Handle, context: dpctl.SyclContext) -> dpctl.program.SyclProgram:
    """A built OpenCL program, as dpctl's. The caller's reference is not released."""
    # A bundle is one shared pointer. This copy of an empty one is memory that dpctl can delete.
    bundle = Handle(_function(INTERFACE, "DPCTLKernelBundle_Copy")((Handle * 2)()))
    sycl_context, keep_ownership = Handle(context.addressof_ref()), False
    try:
        # C++ returns an object through a hidden first argument.
        _function(RUNTIME, MAKE_BUNDLE)(
            bundle, program, sycl_context, keep_ownership, EXECUTABLE_STATE, OPENCL_BACKEND
        )
        return _program_maker()(bundle)
    finally:
        _function(INTERFACE, "DPCTLKernelBundle_Delete")(bundle)
