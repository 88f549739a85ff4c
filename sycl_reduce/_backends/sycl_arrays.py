"""SYCL queues with dpnp arrays. Work is ordered with dpnp's own, and never waited for."""

import functools
import math
import sys
import threading

import dpctl
import dpnp
import numpy as np
from dpctl.memory import MemoryUSMDevice, MemoryUSMHost, MemoryUSMShared
from dpctl.utils import SequentialOrderManager
from dpnp.tensor import usm_ndarray

from .._planning.dtypes import is_bfloat16
from . import lifetimes, recycling
from .device import Array, Location, is_tensor
from .forks import check_not_forked
from .sycl import SyclDevice, address_of

ARRAY_TYPES = (dpnp.ndarray, usm_ndarray)
MEMORIES = {"device": MemoryUSMDevice, "shared": MemoryUSMShared, "host": MemoryUSMHost}


class DpnpDevice(SyclDevice):
    arrays = dpnp

    def empty(
        self, shape: tuple[int, ...], dtype: np.dtype, like: Array = None, is_aligned: bool = False
    ) -> tuple[Array, int]:
        """dpnp has no bfloat16, so such an array holds its bits."""
        kind, nbytes = getattr(like, "usm_type", "device"), math.prod(shape) * dtype.itemsize
        try:
            if nbytes >= recycling.SMALLEST and self.limits.is_cpu and kind == "device":
                memory = recycling.take(self.queue, nbytes)
            else:
                memory = MEMORIES[kind](nbytes or dtype.itemsize, queue=self.queue)
            usm = usm_ndarray(shape, "i2" if is_bfloat16(dtype) else dtype, buffer=memory)
        except (dpctl.memory.USMAllocationError, OverflowError) as error:
            raise MemoryError(f"{self.limits.name} has no room for {shape} of {dtype}") from error
        return dpnp.ndarray._create_from_usm_ndarray(usm), address_of(usm)

    def in_memory_like(self, array: Array, like: Array) -> Array:
        return dpnp.asarray(array, usm_type=getattr(like, "usm_type", "device"))

    def stage(self, array: Array, dtype: np.dtype) -> Array:
        if isinstance(array, np.ndarray):
            return dpnp.asarray(array.astype(dtype, order="K"), sycl_queue=self.queue)
        return dpnp.astype(array, dtype)

    def stage_early(self, array: Array, dtype: np.dtype) -> Array:
        if not isinstance(array, np.ndarray) or not array.size:
            return self.stage(array, dtype)
        order = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
        dense = np.asarray(array.transpose(order), dtype, order="C")
        copy, _ = self.empty(dense.shape, dtype)
        # Unlike dpnp's own copies, this one follows no earlier event.
        self.queue.memcpy(copy.get_array().usm_data, dense.reshape(-1).view("u1"), dense.nbytes)
        return dpnp.transpose(copy, np.argsort(order).tolist())

    def to_host(self, array: Array) -> np.ndarray:
        # dpnp waits for the queue, which returns early while another thread waits for it too.
        dpctl.SyclEvent.wait_for(self.pending())
        return dpnp.asnumpy(array)

    def pending(self) -> list:
        return SequentialOrderManager[self.queue].submitted_events

    def retire(self, events: list, used: object, nbytes: int) -> None:
        released = lifetimes.hold(self.queue, events, used, nbytes)
        SequentialOrderManager[self.queue].add_event_pair(released, events)

    def wait(self) -> None:
        SequentialOrderManager[self.queue].wait()


# Devices are compared by identity, and two threads that miss the cache together would make two.
_one_device_each = threading.Lock()
_device = functools.lru_cache(maxsize=64)(DpnpDevice)


def on_queue(queue: dpctl.SyclQueue) -> DpnpDevice:
    check_not_forked()
    with _one_device_each:
        return _device(queue)


def locate(array: Array) -> Location:
    usm = array if type(array) is usm_ndarray else array.get_array()
    size = (dtype := usm.dtype).itemsize
    strides = tuple([stride * size for stride in usm.strides])
    return on_queue(usm.sycl_queue), dtype, usm.shape, strides, address_of(usm), usm.usm_data.nbytes


def from_dlpack(data: Array, number: int) -> Array:
    array = dpnp.from_dlpack(data)
    if is_tensor(data):
        # PyTorch takes no queue as a stream.
        sys.modules["torch"].xpu.current_stream(data.device).synchronize()
    else:
        # dpnp names no stream. Given one, the producer makes it wait for its own.
        data.__dlpack__(stream=array.sycl_queue, max_version=(1, 0))
    return array
