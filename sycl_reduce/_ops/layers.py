"""Checking a layer's arrays and placing them. Both depend on metadata alone, and are cached."""

import functools
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import Array, Device
from .._execution import layers, programs
from .._planning.layers import Operands
from .._planning.problem import Stored
from .arguments import as_array, checked_dtype
from .recipes import F32, SINGLE, Types

Shape = tuple[int, ...]
# A function from the input's shape to a `Layer`, followed by its other arguments.
Form = tuple
RUNNING = Operands._fields[3:]
ABSENT: tuple[Array, None] = (None, None)


@functools.lru_cache(maxsize=256)
def _staged_as(device: Device, *kinds: tuple[Device | None, np.dtype] | None) -> list | None:
    """From each operand's home and dtype, the dtype to copy it to; or None if none needs a copy."""
    assert kinds[0] is not None
    home, x_dtype = kinds[0][0], checked_dtype(kinds[0][1])
    if x_dtype.kind != "f":
        raise TypeError(f"the input must be float16, float32 or float64, not {x_dtype}")
    available = Types(x_dtype, device.limits.has_fp64).available
    real = np.promote_types(available(x_dtype), F32)

    def copy_for(name: str, own_home: Device | None, stored: np.dtype) -> np.dtype | None:
        if own_home is not None and own_home is not home:
            raise ValueError(f"{name} and the input are on different queues or devices")
        if (dtype := available(checked_dtype(stored))).kind == "c":
            raise TypeError(f"{name} must be real, not {stored}")
        if dtype.kind == "f" and dtype.itemsize > real.itemsize and name not in RUNNING:
            dtype = real
        is_within_reach = own_home is not None or device.holds_host_arrays
        return None if is_within_reach and dtype == stored else dtype

    copies = [k and copy_for(name, *k) for name, k in zip(Operands._fields, kinds, strict=True)]
    return copies if any(dtype is not None for dtype in copies) else None


@functools.lru_cache(maxsize=programs.CACHED_PLANS)
def _schedule(
    device: Device, form: Form, shapes: tuple, stored: tuple, blends: bool, return_stats: bool
) -> layers.Schedule:
    describe, *arguments = form
    layer = describe(shapes[0], *arguments)._replace(blends=blends, returns_statistics=return_stats)
    needed = tuple(layer.shape[axis] for axis in layer.weight_axes)
    for name, shape in zip(Operands._fields[1:], shapes[1:], strict=True):
        if shape not in (None, needed):
            raise ValueError(f"{name} has shape {shape}, but the input needs {needed}")
    return layers.schedule(device, layer, Operands(*(each and Stored(*each) for each in stored)))


def _check_running(running: Any, own_home: Device | None, home: Device | None, name: str) -> None:
    is_array = own_home is not None or isinstance(running, np.ndarray)
    if not is_array or own_home is not home or running.dtype.kind != "f":
        raise TypeError(f"{name} is updated in place, so it must be a float array beside the input")
    if not select.is_writable(running):
        raise ValueError(f"{name} is read-only")


def apply_layer(
    form: Form,
    operands: tuple,
    device: Any,
    eps: float | None = 0,
    return_stats: bool = False,
    momentum: float | None = None,
) -> Any:
    """The output, or that with the mean and the inverse deviation.

    `operands` are in the order of `Operands`. With a momentum, the running statistics move.
    """
    if eps is not None and not float(eps) >= 0:
        raise ValueError(f"eps must not be negative, but is {eps}")
    found = [as_array(operands[0]), *[ABSENT if o is None else as_array(o) for o in operands[1:]]]
    home = found[0][1]
    if home is None or device is not None:
        needs_fp64 = any(a is not None and checked_dtype(a.dtype) in SINGLE for a, _ in found)
        target = select.device_for(home, device, needs_fp64=needs_fp64)
    else:
        target = home
    copies = _staged_as(target, *[None if a is None else (at, a.dtype) for a, at in found])
    if momentum is not None:
        for name, running, (_, own_home) in zip(RUNNING, operands[3:], found[3:], strict=True):
            _check_running(running, own_home, home, name)
    arrays: list[Array] = [array for array, _ in found]
    if copies:
        arrays = [
            a if to is None else target.stage(a, to) for a, to in zip(arrays, copies, strict=True)
        ]
    addresses, stored = programs.survey(target, arrays)
    shapes = tuple([None if array is None else array.shape for array in arrays])
    schedule = _schedule(target, form, shapes, stored, momentum is not None, bool(return_stats))
    eps = float(np.finfo(schedule.plan.real).eps if eps is None else eps)
    output, statistics = layers.run(target, schedule, arrays, addresses, eps, momentum or 0)

    def back(array: Array) -> Array:
        return array if home else target.to_host(array)

    if copies and momentum is not None:
        for running, moved, copy in zip(operands[3:], arrays[3:], copies[3:], strict=True):
            if copy is not None:
                running[...] = back(moved)
    if return_stats:
        return back(output), back(statistics[0, ...]), back(statistics[2, ...])
    return back(output)
