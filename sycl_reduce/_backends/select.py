"""Which device an array is on, or is to be reduced on."""

import functools
import re
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._errors import DeviceError
from .device import Array, Device, Location, is_instance
from .forks import check_importable, check_not_forked

REQUIRES = {"sycl": "dpnp", "cuda": "cupy"}
# The module that takes each library's arrays.
ARRAY_BACKENDS = {"dpnp": "sycl_arrays", "cupy": "cuda"}


@functools.cache
def backend(name: str) -> Any:
    check_importable()
    try:
        return import_module(f".{name}", __package__)
    except ImportError as error:
        family = name.partition("_")[0]
        raise DeviceError(f"the {family} back end needs {REQUIRES[family]}: {error}") from error


@functools.cache
def is_installed(name: str) -> bool:
    return find_spec(REQUIRES[name]) is not None


@functools.lru_cache(maxsize=256)
def locator(kind: type) -> Callable[[Array], Location] | None:
    """What finds the arrays of this type on their device; None for host data."""
    # Only the type's own libraries are asked, since another may be blocked or broken.
    libraries = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    loaded = (backend(name) for library, name in ARRAY_BACKENDS.items() if library in libraries)
    return next((module.locate for module in loaded if issubclass(kind, module.ARRAY_TYPES)), None)


def is_plain_array(kind: type) -> bool:
    """Whether arrays of this type hold their values and nothing else, such as a mask."""
    return kind is np.ndarray or locator(kind) is not None


def home_of(array: Array) -> Device | None:
    kind: type = type(array)
    return locate(array)[0] if (locate := locator(kind)) else None


def _cuda_number(device: Any) -> int | None:
    if device is None:
        return 0 if not is_installed("sycl") and is_installed("cuda") else None
    if isinstance(device, str):
        match = re.fullmatch(r"cuda(?::(\d+))?", device)
        return int(match[1] or 0) if match else None
    return device.id if is_instance(device, "cupy.cuda", "Device") else None


def for_host_data(device: Any = None, *, needs_fp64: bool = False) -> Device:
    if (number := _cuda_number(device)) is not None:
        return backend("cuda").on_card(number)
    check_not_forked()
    sycl = backend("sycl")
    queue = sycl.default_queue(needs_fp64) if device is None else sycl.queue_for(device)
    return sycl.in_place(queue) or backend("sycl_arrays").on_queue(queue)


def nearest_to_host() -> Device:
    """For work on a few host bytes a result, which a GPU's copies would only slow down."""
    check_not_forked()
    queue = backend("sycl").cpu_queue() if is_installed("sycl") else None
    return for_host_data(queue, needs_fp64=True)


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
