"""The one form in which the library sees any array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._backends.device import Array, Device, host_address
from .._backends.select import locator
from .._planning.problem import MAX_ALIGNMENT
from .._planning.requests import Stored
from . import dlpack
from .arguments import checked_dtype, is_bfloat16, value_type
from .containers import host_array

# The fields of a view that a plan depends on.
FORM = slice(5)


class View(NamedTuple):
    home: Device | None  # None for host data
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # bytes
    misalignment: int
    address: int
    kept_bytes: int  # of device memory that `owner` keeps alive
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
        """Its axes in that order, with a new one for each None."""
        shape = tuple(1 if axis is None else self.shape[axis] for axis in axes)
        strides = tuple(0 if axis is None else self.strides[axis] for axis in axes)
        return self._replace(shape=shape, strides=strides)

    def broadcast_to(self, shape: tuple[int, ...], name: str) -> View:
        if shape == self.shape:
            return self
        new = len(shape) - len(self.shape)
        padded = self.with_axes([*[None] * new, *range(len(self.shape))])
        if new < 0 or any(
            extent not in (1, n) for extent, n in zip(padded.shape, shape, strict=True)
        ):
            raise ValueError(f"{name} of shape {self.shape} cannot be broadcast to {shape}")
        axes = zip(padded.strides, padded.shape, shape, strict=True)
        return self._replace(shape=shape, strides=tuple(step * (a == b) for step, a, b in axes))

    def window(self, cuts: Sequence[slice]) -> View:
        """Slices with no step."""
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
        """Host data as it is now arranged, with no copy."""
        fields = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        interface = fields | {"data": (self.address, True), "version": 3}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))
        return array.view(self.dtype)

    def chunk_edges(self) -> list[Sequence[int]]:
        """Along each axis, where a piece had best start."""
        return list(map(range, self.shape))

    def in_memory(self, windows: Any = None) -> View:
        return self


SINGLE = {np.dtype("f8"): np.dtype("f4"), np.dtype("c16"): np.dtype("c8")}


def available(dtype: np.dtype, has_fp64: bool) -> np.dtype:
    """The type that stands for this one on a device."""
    dtype = checked_dtype(dtype)
    return dtype if has_fp64 else SINGLE.get(dtype, dtype)


def stored_on(device: Device, dtype: np.dtype) -> np.dtype:
    """Kernels decode any stored type, unless it is too wide for the device."""
    value = value_type(dtype)
    return dtype if device.limits.has_fp64 else SINGLE.get(value, dtype)


new: Any = tuple.__new__  # a named tuple's own constructor is a Python function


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
    form = None, data.dtype, data.shape, data.strides, address % MAX_ALIGNMENT, address, 0, data
    return new(View, form)


def copied(
    view: View, device: Device, dtype: np.dtype | None = None, *, early: bool = False
) -> View:
    """A copy that the device can read. A device array must not have been rearranged.

    An early one is made while earlier kernels run.
    """
    dtype = stored_on(device, view.dtype if dtype is None else dtype)
    if view.home:
        return view_of(_converted(view, device, dtype))
    once = view.window([slice(None if step else 1) for step in view.strides])
    array = once.in_memory().to_numpy()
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


def words_of(number: np.ndarray) -> list[int]:
    """Each real part's bits, in the low bytes of a word."""
    parts = (number.real, number.imag) if number.dtype.kind == "c" else (number,)
    return [int.from_bytes(part.tobytes(), "little", signed=True) for part in parts]


def is_writable(array: Array) -> bool:
    """NumPy and dpnp spell the flag differently, and CuPy has none."""
    return bool(getattr(array.flags, "writeable", getattr(array.flags, "writable", True)))


def even_step(view: View, rank: int) -> int | None:
    """The stride that goes through its first axes in C order, if one does."""
    axes = [axis for axis in zip(view.shape[:rank], view.strides, strict=False) if axis[0] != 1]
    is_even = all(outer == extent * inner for (_, outer), (extent, inner) in pairwise(axes))
    return (axes[-1][1] if axes else 0) if is_even or not view.size else None


def flattened(operand: Any) -> Any:
    """A view or an expression along one axis, in C order, or None if that would take a copy."""
    rank = len(operand.shape)
    if None in (even_step(view, rank) for view in operand.arrays):
        return None
    return operand.mapped(lambda v: v._replace(shape=(v.size,), strides=(even_step(v, rank),)))


def overlaps(a: View, b: View) -> bool:
    """Whether their bounds do."""

    def bounds(view: View) -> tuple[int, int]:
        reaches = [
            (extent - 1) * step for extent, step in zip(view.shape, view.strides, strict=True)
        ]
        low, high = (sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
        return view.address + low, view.address + high + view.dtype.itemsize

    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return a_low < b_high and b_low < a_high
