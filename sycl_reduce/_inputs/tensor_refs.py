"""CUTLASS's TensorRefArray: one launch's view of arrays in unrelated allocations."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import host_address
from .._kernels.abi.tasks import Span
from .._planning.dtypes import checked_dtype, is_bfloat16
from .expressions import Expression, lazy, masked
from .views import View, view_of


def _as_operand(data: Any) -> Any:
    kind: type = type(data)
    if select.is_plain_array(kind):
        return data
    if (expression := lazy(data))._term.name != "array":
        raise TypeError("a batch takes arrays, not an Expression")
    return expression


def _native(dtype: np.dtype) -> np.dtype:
    return dtype if is_bfloat16(dtype) else checked_dtype(dtype)


def _plain_runs(members: tuple) -> Span | None:
    """For C-ordered NumPy arrays of one dtype. A loop in Python would outlast their reduction."""
    if set(map(type, members)) != {np.ndarray} or len(set(map(attrgetter("dtype"), members))) > 1:
        return None
    if not all(map(attrgetter("flags.c_contiguous"), members)):
        return None
    sizes, addresses = (
        np.fromiter(map(measure, members), "i8") for measure in (attrgetter("size"), host_address)
    )
    return Span(0, sizes, x=addresses, stride=members[0].itemsize, index_stride=1)


class TensorRefArray(Sequence):
    """A sequence of arrays that is prepared for repeated calls of `reduce_batch`.

    It keeps the arrays alive, and keeps tables of their addresses, extents and strides on the
    device, so that later calls need not build those again.

    It remembers each array's address and shape, and sees new values that are written there. If you
    replace an array, as PyTorch's `zero_grad()` does with gradients, make a new `TensorRefArray`.

    Args:
        arrays: The arrays, which must have one dtype and be on one queue. They may have any shapes
            and strides.
        device: The device that reduces host arrays, such as "cpu" or "cuda". The default is the
            largest SYCL GPU that has float64, or else the CPU.

    Example:
        >>> refs = sr.TensorRefArray([np.ones((2, 3)), np.arange(4.0)[::-1]])
        >>> print(refs[1])
        [3. 2. 1. 0.]
        >>> print(sr.reduce_batch(sr.sum, refs))
        [6. 6.]
    """

    def __init__(self, arrays: Iterable[Any], *, device: Any = None) -> None:
        self._members = members = tuple(arrays)
        self._plain = _plain_runs(members)
        self._is_masked, self._first = False, members[0] if members else np.empty(0)
        if self._plain:
            self._shapes = list(map(attrgetter("shape"), members))
        else:
            self._read_members()
        home, self._dtype = (first := self._first_view).home, _native(first.dtype)
        self._named_device, self._device = device, select.device_for(home, device, needs_fp64=True)
        self._partitions: dict[Any, Any] = {}  # the tables, by request

    @cached_property
    def _views(self) -> tuple[View, ...]:
        """A view keeps its shape, even if NumPy changes the array's in place."""
        return tuple(map(view_of, map(np.reshape, self._members, self._shapes)))

    @property
    def _first_view(self) -> View:
        return view_of(self._first) if self._plain or not self._members else self._views[0]

    def _read_members(self) -> None:
        given = [(data, _as_operand(data)) for data in self._members]
        self._members = tuple(
            operand._term.value
            if isinstance(data, list | tuple) and not operand._is_masked
            else data
            for data, operand in given
        )
        self._is_masked = any(
            type(operand) is Expression and operand._is_masked for _, operand in given
        )
        self._views = tuple(
            view_of(o._term.value if type(o) is Expression else o) for _, o in given
        )
        # It stands for all in a call, so it has a mask if any has.
        self._first = self._members[0] if given else self._first
        if self._is_masked:
            self._first = masked(lazy(self._first), lazy(False))
        home, dtype = self._first_view.home, _native(self._first_view.dtype)
        for number, view in enumerate(self._views):
            if view.home is not home:
                raise ValueError(f"members 0 and {number} are on different queues or devices")
            if view.dtype != dtype and _native(view.dtype) != dtype:
                raise TypeError(f"member {number} has dtype {view.dtype}, but member 0 has {dtype}")

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, index: Any) -> Any:
        return self._members[index]

    def __repr__(self) -> str:
        return f"<TensorRefArray of {len(self)} {self._dtype} on {self._device.limits.name}>"

    def __reduce__(self) -> tuple:
        # The tables hold addresses, which mean nothing to a copy.
        device = self._named_device if isinstance(self._named_device, str) else None
        return partial(TensorRefArray, device=device), (self._members,)
