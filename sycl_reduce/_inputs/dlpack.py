"""Other libraries' arrays, read where they are."""

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import BYTE, Array, Device, is_tensor

# The back end for each of DLPack's device types: CUDA, CUDA's managed memory, and oneAPI.
BACKENDS = {2: "cuda", 13: "cuda", 14: "sycl_arrays"}


def is_foreign(data: Any) -> bool:
    """Whether `data` is an array on a device, but neither dpnp's nor CuPy's."""
    kind: type = type(data)
    is_candidate = hasattr(kind, "__dlpack_device__") and not select.locator(kind)
    return is_candidate and data.__dlpack_device__()[0] in BACKENDS


def _exportable(data: Any) -> tuple[Any, np.dtype | None]:
    """Prepare a PyTorch tensor for export, and let anything else through.

    A bfloat16 tensor is exported as int16, and its true dtype is returned beside it.
    """
    if not is_tensor(data):
        return data, None
    if data.requires_grad:
        raise TypeError("this tensor requires a gradient, which would be lost: pass its detach()")
    if data.layout != (torch := sys.modules["torch"]).strided:
        raise TypeError(f"a tensor of layout {data.layout} is not supported: pass its to_dense()")
    data = data.resolve_conj().resolve_neg()
    if data.dtype != torch.bfloat16:
        return data, None
    return data.view(torch.int16), np.dtype(import_module("ml_dtypes").bfloat16)


def on_host(data: Any) -> np.ndarray:
    data, dtype = _exportable(data)
    array = np.asanyarray(data) if hasattr(data, "__array__") else np.from_dlpack(data)
    return array if dtype is None else array.view(dtype)


def borrowed(data: Any) -> tuple[Array, np.dtype]:
    """Return the same memory as a dpnp or CuPy array, and its dtype.

    Work on that array waits for the work that the lending library has enqueued.
    """
    (data, dtype), (kind, number) = _exportable(data), data.__dlpack_device__()
    try:
        array = select.backend(BACKENDS[kind]).from_dlpack(data, number)
    except BufferError as error:
        raise TypeError(f"this {type(data).__name__} cannot be read in place: {error}") from error
    return array, array.dtype if dtype is None else dtype


def give_back(lenders: Iterable[Any], device: Device) -> None:
    """Make what the lenders do next, such as freeing their arrays, wait for our kernels."""
    if all(is_tensor(lender) and lender.is_cuda for lender in lenders):
        # By the protocol, PyTorch's current stream now waits for ours.
        with device.current():
            sys.modules["torch"].from_dlpack(device.empty((1,), BYTE)[0])
    else:
        device.wait()
