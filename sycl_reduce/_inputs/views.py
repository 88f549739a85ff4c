"""The one form in which the library sees any array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._backends.device import Array, Device, host_address
from .._backends.select import locator
from .._planning.dtypes import checked_dtype, is_bfloat16, value_type
from .._planning.problem import MAX_ALIGNMENT
from .._planning.requests import Stored
from . import dlpack
from .containers import host_array

# The fields of a view that a plan depends on.
FORM = slice(5)


def check_broadcast(shape: tuple[int, ...], wanted: tuple[int, ...], name: str) -> None:
    added = len(wanted) - len(shape)
    if added < 0 or any(n not in (1, m) for n, m in zip(shape, wanted[added:], strict=True)):
        raise ValueError(f"{name} of shape {shape} cannot be broadcast to {wanted}")


@lru_cache(maxsize=1024)
def _broadcast_strides(
    shape: tuple[int, ...], strides: tuple[int, ...], wanted: tuple[int, ...], name: str
) -> tuple[int, ...]:
    check_broadcast(shape, wanted, name)
    added = len(wanted) - len(shape)
    axes = zip(strides, shape, wanted[added:], strict=True)
    return (0,) * added + tuple(step * (a == b) for step, a, b in axes)


class View(NamedTuple):
    home: Device | None  # None for host data
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # bytes
    misalignment: int
    address: int
    kept_bytes: int  # the bytes of device memory that `owner` keeps alive
    owner: Array  # the array that the view was made from, before any of the changes below

    @property
    def stored(self) -> Stored:
        return Stored(self.dtype, self.strides, self.misalignment)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def arrays(self) -> tuple[View, ...]:
        return (self,)

    @property
    def dtypes(self) -> list[np.dtype]:
        return [value_type(self.dtype)]

    def is_readable(self, device: Device) -> bool:
        """Whether the device's kernels can read it where and as it is."""
        is_within_reach = self.home is not None or device.holds_host_arrays
        return is_within_reach and (
            device.limits.has_fp64 or self.dtype == stored_on(device, self.dtype)
        )

    def mapped(self, change: Callable[[View], View]) -> View:
        return change(self)

    def with_axes(self, axes: Sequence[int | None]) -> View:
        """Return the view with its axes in that order, and a new axis for each None."""
        shape = tuple(1 if axis is None else self.shape[axis] for axis in axes)
        strides = tuple(0 if axis is None else self.strides[axis] for axis in axes)
        return self._replace(shape=shape, strides=strides)

    def broadcast_to(self, shape: tuple[int, ...], name: str) -> View:
        if shape == self.shape:
            return self
        strides = _broadcast_strides(self.shape, self.strides, shape, name)
        return new(type(self), (*self[:2], shape, strides, *self[4:]))

    def window(self, cuts: Sequence[slice]) -> View:
        """Return the view of a region. The slices must have no step."""
        spans = [range(extent)[cut] for extent, cut in zip(self.shape, cuts, strict=True)]
        address = self.address + sum(r.start * s for r, s in zip(spans, self.strides, strict=True))
        return self._replace(
            shape=tuple(map(len, spans)), address=address, misalignment=address % MAX_ALIGNMENT
        )

    def within_reach(
        self, device: Device, cast_to: np.dtype | None = None, *, early: bool = False
    ) -> View:
        is_ready = self.is_readable(device) and (cast_to is None or cast_to == self.dtype)
        return self if is_ready else copied(self, device, cast_to, early=early)

    def to_numpy(self) -> np.ndarray:
        """Return host data as a NumPy array, arranged as the view is, with no copy."""
        fields = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        interface = fields | {"data": (self.address, True), "version": 3}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))
        return array.view(self.dtype)

    def chunk_edges(self) -> list[Sequence[int]]:
        """Return, for each axis, the best places for a piece to start."""
        return list(map(range, self.shape))

    def in_memory(self, windows: Any = None) -> View:
        return self


SINGLE = {np.dtype("f8"): np.dtype("f4"), np.dtype("c16"): np.dtype("c8")}


def available(dtype: np.dtype, has_fp64: bool) -> np.dtype:
    """Return the type that a device uses for `dtype`: single precision if it lacks float64."""
    dtype = checked_dtype(dtype)
    return dtype if has_fp64 else SINGLE.get(dtype, dtype)


def stored_on(device: Device, dtype: np.dtype) -> np.dtype:
    """Return the type in which a device stores `dtype`.

    Kernels decode any stored type, unless it is too wide for the device.
    """
    value = value_type(dtype)
    return dtype if device.limits.has_fp64 else SINGLE.get(value, dtype)


new: Any = tuple.__new__  # faster than a named tuple's constructor, which is a Python function


def view_of(data: Any) -> View:
    kind: type = type(data)
    if kind is not np.ndarray:
        if locate := locator(kind):
            home, dtype, shape, strides, address, kept = locate(data)
            offset = address % MAX_ALIGNMENT
            return new(View, (home, dtype, shape, strides, offset, address, kept, data))
        if isinstance(data, View):
            return data
        if dlpack.is_foreign(data):
            array, dtype = dlpack.borrowed(data)
            return view_of(array)._replace(dtype=dtype)
        data = host_array(data)
    address = host_address(data)
    fields = None, data.dtype, data.shape, data.strides, address % MAX_ALIGNMENT, address, 0, data
    return new(View, fields)


def copied(
    view: View, device: Device, dtype: np.dtype | None = None, *, early: bool = False
) -> View:
    """Make a copy that the device can read. A device array must not have been rearranged.

    If `early` is set, the copy is made while earlier kernels run.
    """
    dtype = stored_on(device, view.dtype if dtype is None else dtype)
    if view.home:
        return view_of(_converted(view, device, dtype))
    unbroadcast = view.window([slice(None if step else 1) for step in view.strides])
    array = unbroadcast.in_memory().to_numpy()
    # The array libraries know neither the other byte order nor bfloat16, so those go as bits.
    plain = np.dtype("i2") if is_bfloat16(dtype) else dtype.newbyteorder("=")
    array = array if plain == dtype else array.astype(dtype, copy=False).view(plain)
    copy = (device.stage_early if early else device.stage)(array, plain)
    strides = zip((staged := view_of(copy)).strides, view.strides, strict=True)
    return staged._replace(
        dtype=dtype, shape=view.shape, strides=tuple(a * bool(b) for a, b in strides)
    )


def _converted(view: View, device: Device, dtype: np.dtype) -> Array:
    array = view.owner
    if array.dtype != view.dtype:  # the bits of bfloat16
        array = (device.stage(array, np.dtype("i4")) << 16).view("f4")
    return device.stage(array, dtype)


def is_writable(array: Array) -> bool:
    """Whether an array may be written. NumPy and dpnp spell the flag differently; CuPy has none."""
    return bool(getattr(array.flags, "writeable", getattr(array.flags, "writable", True)))


def even_step(view: View, rank: int) -> int | None:
    """Return the one stride that goes through the first `rank` axes in C order, or None."""
    axes = [axis for axis in zip(view.shape[:rank], view.strides, strict=False) if axis[0] != 1]
    is_even = all(outer == extent * inner for (_, outer), (extent, inner) in pairwise(axes))
    return (axes[-1][1] if axes else 0) if is_even or not view.size else None


def flattened(operand: Any) -> Any:
    """Flatten a view or an expression in C order. Return None if that would take a copy."""
    rank = len(operand.shape)
    if None in (even_step(view, rank) for view in operand.arrays):
        return None
    return operand.mapped(lambda v: v._replace(shape=(v.size,), strides=(even_step(v, rank),)))


def overlaps(a: View, b: View) -> bool:
    """Whether the ranges of addresses that two views span overlap, even if they share no value."""

    def bounds(view: View) -> tuple[int, int]:
        reaches = [
            (extent - 1) * step for extent, step in zip(view.shape, view.strides, strict=True)
        ]
        low, high = (sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
        return view.address + low, view.address + high + view.dtype.itemsize

    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return a_low < b_high and b_low < a_high
