"""Which device an array is on, or is to be reduced on."""

import functools
import re
import sys
import threading
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._errors import DeviceError
from .device import Array, Device
from .forks import check_not_forked

REQUIRES = {"sycl": "dpnp", "cuda": "cupy"}
# Devices are compared by identity, and two threads that miss a cache together would make two.
_one_device_each = threading.Lock()


@functools.cache
def backend(name: str) -> Any:
    try:
        return import_module(f".{name}", __package__)
    except ImportError as error:
        raise DeviceError(f"the {name} back end needs {REQUIRES[name]}: {error}") from error


def is_installed(name: str) -> bool:
    return find_spec(REQUIRES[name]) is not None


def home_of(array: Array) -> Device | None:
    """None for host data."""
    if "dpnp" in sys.modules and isinstance(array, backend("sycl").ARRAY_TYPES):
        check_not_forked()
        with _one_device_each:
            return backend("sycl").on_queue(array.sycl_queue)
    if "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray):
        with _one_device_each:
            return backend("cuda").on_card(array.device.id)
    return None


def _cuda_number(device: Any) -> int | None:
    if isinstance(device, str):
        match = re.fullmatch(r"cuda(?::(\d+))?", device)
        return int(match[1] or 0) if match else None
    is_card = "cupy" in sys.modules and isinstance(device, sys.modules["cupy"].cuda.Device)
    return device.id if is_card else None


@functools.cache
def _has_only_cuda() -> bool:
    return not is_installed("sycl") and is_installed("cuda")


def for_host_data(device: Any = None, *, needs_fp64: bool = False) -> Device:
    if device is None and _has_only_cuda():
        device = "cuda"
    if (number := _cuda_number(device)) is not None:
        with _one_device_each:
            return backend("cuda").on_card(number)
    check_not_forked()
    sycl = backend("sycl")
    queue = sycl.default_queue(needs_fp64) if device is None else sycl.queue_for(device)
    with _one_device_each:
        return sycl.for_host_data(queue)


def nearest_to_host() -> Device:
    """For work on a few host bytes a result, which a GPU's copies would only slow down."""
    check_not_forked()
    return for_host_data(
        backend("sycl").cpu_queue() if is_installed("sycl") else None, needs_fp64=True
    )


def _names(device: Any, home: Device) -> bool:
    """Whether a `device=` argument means the device that an array is already on."""
    named = for_host_data(device)
    if hasattr(named, "queue") and hasattr(home, "queue"):
        return bool(named.queue.sycl_device == home.queue.sycl_device)
    return named is home


def device_for(home: Device | None, device: Any, *, needs_fp64: bool) -> Device:
    """Where data with this home is reduced, given the call's `device=`."""
    if home is None:
        return for_host_data(device, needs_fp64=needs_fp64)
    if device is not None and not _names(device, home):
        raise ValueError(f"device={device!r} is for host data; this array is on {home.limits.name}")
    return home


def namespace_of(array: Array) -> Any:
    """The module whose functions take this array."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    return import_module("dpnp" if hasattr(array, "sycl_queue") else "cupy")


def is_writable(array: Array) -> bool:
    """NumPy and dpnp spell the flag differently, and CuPy has none."""
    return bool(getattr(array.flags, "writeable", getattr(array.flags, "writable", True)))
