"""Statistics of data that comes in chunks."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backends import select
from .._backends.device import Device
from .._errors import DeviceError
from .._execution import host_states
from .._execution.pieces import blocks_of
from .._execution.programs import NO_PARAMETER, Job
from . import recipes
from .arguments import Axes, checked_ddof
from .recipes import F32, F64, I64, Request, Types
from .sources import ArraySource, parameter, readable
from .statistics import Description
from .summaries import SUMS, Summary, stacked

FORMAT_VERSION = 1
BLOCK_OUTPUTS = 1 << 15  # whose states stay in cache from one pass over them to the next


class State(NamedTuple):
    """Never changed, only replaced."""

    shape: tuple[int, ...] | None = None  # of the kept axes
    dtype: np.dtype | None = None  # of the values, once there are any
    blocks: tuple[Summary, ...] = ()


def _spans(shape: tuple[int, ...]) -> Iterator[slice]:
    """Each block's place among the outputs, in C order."""
    cube = np.broadcast_to(0, shape)
    sizes = (cube[window].size for window in blocks_of(shape, BLOCK_OUTPUTS))
    return (slice(*ends) for ends in pairwise(accumulate(sizes, initial=0)))


class Moments:
    """`describe` for data that comes in chunks, from any device, thread or process.

    Chunks may differ in dtype and along the reduced axes. The state is on the host: it pickles,
    and loads with no device present. Threads may share one. Complex data is refused.

    Example:
        >>> first, second = sr.Moments(), sr.Moments()
        >>> first.update([1, 3, 8])
        >>> second.update([9, 10, 11, 12])
        >>> first.merge(second)
        >>> print(first.result().count, round(first.result().var, 7))
        7 14.7755102
    """

    def __init__(self, axis: Axes = None, skipna: bool = False) -> None:
        self.axis = tuple(axis) if isinstance(axis, list) else axis
        self.skipna = bool(skipna)
        self._state, self._lock = State(), threading.Lock()

    def _request(self, types: Types) -> Request:
        return recipes.summary(types, Description._fields, self.skipna)

    def _merging(self, dtype: np.dtype, *rows: Summary) -> tuple[Device, Request, np.dtype]:
        """Where and how these merge, and in which float type."""
        least = Types(dtype, True).inexact
        floating = np.result_type(least, F32, *(row.floating for row in rows))
        device = select.nearest_to_host()
        if floating == F64 and not device.limits.has_fp64:
            raise DeviceError(f"Moments merges in float64, which {device.limits.name} lacks")
        types = Types(floating if dtype.kind == "f" else dtype, True)
        return device, self._request(types), floating

    def _merged(self, dtype: np.dtype, *rows: Summary) -> Summary:
        device, request, floating = self._merging(dtype, *rows)
        parts = [stacked(rows, dtype, floating)]
        return Summary.of(host_states.merged(device, request.recipe, parts, NO_PARAMETER), floating)

    def _add(self, shape: tuple[int, ...], dtype: np.dtype | None, blocks: Iterable) -> None:
        with self._lock:
            old = self._state
            if old.shape not in (None, shape):
                raise ValueError(
                    f"the kept axes have shape {shape}, but so far they had {old.shape}"
                )
            if dtype is None:
                self._state = old._replace(shape=shape)
                return
            if old.dtype is not None:
                dtype = np.result_type(old.dtype, dtype)
                blocks = (self._merged(dtype, *two) for two in zip(old.blocks, blocks, strict=True))
            self._state = State(shape, dtype, tuple(block.compacted() for block in blocks))

    def _summaries(self, source: ArraySource) -> Iterator[Summary]:
        types, request = source.types, self._request(source.types)
        source.place(request)
        kept = [axis for axis in range(source.x.ndim) if axis not in source.axes]
        for window in blocks_of(source.shape, BLOCK_OUTPUTS):
            cuts = dict(zip(kept, window, strict=True))
            x = source.x[(*(cuts.get(axis, slice(None)) for axis in range(source.x.ndim)), ...)]
            job = Job(request.recipe, (x, None, None), source.axes, None, NO_PARAMETER)
            if readable(source.device, source.home, types, x):
                states = host_states.of_job(source.device, job, x.shape)
            else:
                states = host_states.of_copies(source.device, job, types.available(types.dtype))
            yield Summary.of(states, np.result_type(types.inexact, F32))

    def update(self, x: Any) -> None:
        """Take in a chunk, and wait for it. If this raises, the state is as it was."""
        source = ArraySource(x, axis=self.axis)
        dtype = source.types.available(source.types.dtype)
        if dtype.kind == "c":
            raise TypeError(f"Moments needs real numbers, not {source.types.dtype}")
        has_values = all(source.x.shape[axis] for axis in source.axes)
        self._add(source.shape, dtype if has_values else None, self._summaries(source))

    def merge(self, other: Moments) -> None:
        """Take in everything that `other` has seen, and leave `other` as it is."""
        if not isinstance(other, Moments):
            raise TypeError(f"cannot merge Moments with {type(other).__name__}")
        if other.skipna != self.skipna:
            raise ValueError("cannot merge Moments that differ in skipna")
        shape, dtype, blocks = other._state
        if shape is not None:
            self._add(shape, dtype, blocks)

    def result(self, ddof: float = 0) -> Description:
        """What `describe` gives for all the data, in NumPy arrays; before any, 0 and NaNs."""
        ddof, (shape, dtype, blocks) = checked_ddof(ddof, None), self._state
        if shape is None or dtype is None:
            nans = (np.full(shape or (), np.nan)[()] for _ in range(5))
            return Description(np.zeros(shape or (), I64)[()], *nans)
        results = self._request(Types(dtype, True)).recipe.results
        fields = [np.empty(prod(shape), field_dtype) for _, field_dtype in results]
        for span, block in zip(_spans(shape), blocks, strict=True):
            device, request, floating = self._merging(dtype, block)
            recipe, parts = (
                request.recipe._replace(results=results),
                [stacked([block], dtype, floating)],
            )
            found = host_states.results(device, recipe, parts, parameter(request, ddof))
            for field, part in zip(fields, found, strict=True):
                field[span] = part
        return Description(*(field.reshape(shape)[()] for field in fields))

    def __getstate__(self) -> dict[str, Any]:
        shape, dtype, blocks = self._state
        state: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "axis": self.axis,
            "skipna": self.skipna,
            "shape": shape,
        }
        if dtype is not None:
            state["sums"] = {
                name: b"".join(block.field(place).astype("<f8").tobytes() for block in blocks)
                for place, name in enumerate(SUMS)
            }
            state["dtype"] = dtype.str
            state["extremes"] = b"".join(
                b.extremes[end].tobytes() for end in (0, 1) for b in blocks
            )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != FORMAT_VERSION:
            raise ValueError(f"these Moments are of format {state['version']}: upgrade sycl_reduce")
        Moments.__init__(self, state["axis"], state["skipna"])
        self._state = State(state["shape"])
        if "sums" in state:
            sums = [np.frombuffer(state["sums"][name], "<f8") for name in SUMS]
            extremes = np.frombuffer(state["extremes"], state["dtype"])
            ends = extremes.reshape(2, extremes.size // 2)
            blocks = (
                Summary(F64, tuple(field[span] for field in sums), ends[:, span])
                for span in _spans(state["shape"])
            )
            self._state = State(state["shape"], extremes.dtype, tuple(blocks))


# Pickles name the class by this, so it must be the public one.
Moments.__module__ = "sycl_reduce"
