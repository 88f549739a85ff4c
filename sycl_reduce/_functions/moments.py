"""Statistics of data that comes in chunks."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backends import select
from .._errors import DeviceError
from .._execution.calls import job_of, with_views
from .._execution.delivery import Delivery, check_room
from .._execution.folds.base import Outcome
from .._execution.states import StateRows, planes_of
from .._execution.work import Work, on_host
from .._inputs import units
from .._inputs.arguments import Axes, checked_axes, checked_ddof, checked_flag, result_shape
from .._inputs.computed import Operands
from .._ops.operation import Call
from .._ops.statistics import DESCRIBE, DESCRIBE_STATES, Description
from .._ops.types import F32, F64, I64, Types
from .._planning.cuts import Shape, regions_in_c_order
from .docstrings import documented
from .summaries import SUMS, Summary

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
    sizes = (cube[window].size for window in regions_in_c_order(shape, BLOCK_OUTPUTS))
    return (slice(*ends) for ends in pairwise(accumulate(sizes, initial=0)))


class Moments:
    """The count, mean, variance and extremes of data that comes in chunks.

    Give each chunk to `update`, and then call `result`. It is as accurate as `describe` of all the
    data at once. Chunks may come from any device, thread or process. The state is on the host, so
    it pickles, and it loads with no device present. Threads may share one `Moments`.

    Args:
        axis: The axis or axes of each chunk to reduce. None reduces all of them.
        skipna: If true, NaNs are left out.

    Example:
        >>> moments = sr.Moments()
        >>> moments.update([1, 3])
        >>> moments.update([5, 7, 9])
        >>> print(moments.result().mean)
        5.0
    """

    def __init__(self, axis: Axes = None, skipna: bool = False) -> None:
        self.axis = tuple(axis) if isinstance(axis, list) else axis
        self.skipna = checked_flag(skipna, "skipna")
        self._unit: units.Unit | None = None  # of the values so far. It is not stored.
        self._state, self._lock = State(), threading.Lock()

    def _follow(self, unit: units.Unit | None) -> None:
        self._unit = units.shared([self._unit, unit], "the values so far and the new ones")

    def _merging(self, dtype: np.dtype, *rows: Summary, ddof: float = 0) -> Work:
        """In the widest float type among these, and for results of that dtype."""
        floating = np.result_type(Types(dtype, True).inexact, F32, *(row.floating for row in rows))
        device = select.nearest_to_host()
        if floating == F64 and not device.limits.has_fp64:
            raise DeviceError(f"Moments merges in float64, which {device.limits.name} lacks")
        requested, wide = (
            DESCRIBE.bind(Types(each, True), ddof=ddof, skipna=self.skipna)
            for each in (dtype, floating if dtype.kind == "f" else dtype)
        )
        return Work(device, wide._replace(results=requested.results))

    def _merged(self, dtype: np.dtype, *rows: Summary) -> Summary:
        planes, shape = [row.planes(dtype) for row in rows], rows[0].extremes.shape[1:]
        return Summary.of(
            StateRows(self._merging(dtype, *rows), shape).load(planes).on_host(), dtype
        )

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

    @staticmethod
    def _summaries(call: Call, views: Operands, axes: Shape, dtype: np.dtype) -> Iterator[Summary]:
        shape = views["x"].shape
        every = range(len(shape))
        for window in regions_in_c_order(result_shape(shape, axes, False), BLOCK_OUTPUTS):
            cuts = dict(zip((axis for axis in every if axis not in axes), window, strict=True))
            whole = [cuts.get(axis, slice(None)) for axis in every]
            block = {name: view.window(whole) for name, view in views.items()}
            job = job_of(call, block)
            states = on_host(job.device, job.run(call, block))
            yield Summary.of(planes_of(job.request.spec, states, states.shape[:-1]), dtype)

    @documented
    def update(self, x: Any) -> None:
        """Add a chunk of data, and wait until it has been read.

        If this raises an error, the state stays as it was.

        Args:
            x: The chunk, as an array, a list, a dataset or an `Expression` of real numbers. Chunks
                may differ in dtype and along the reduced axes, but their other axes must have one
                shape.

        Returns:
            None. The state changes in place.

        Example:
            >>> columns = sr.Moments(axis=0)
            >>> columns.update([[1, 10], [3, 30]])
            >>> print(columns.result().mean)
            [ 2. 20.]
        """
        self._follow(units.within(x, "the values of a list"))
        options = {"axis": self.axis, "keepdims": False, "device": None, "policy": None}
        call = Call(DESCRIBE_STATES, {"x": x, "skipna": self.skipna} | options)
        call, views = with_views(call, call.inputs())
        job, x = job_of(call, views), views["x"]
        axes, dtypes = checked_axes(self.axis, len(x.shape)), dict(job.request.results)
        shape, dtype = result_shape(x.shape, axes, keepdims=False), dtypes["min"]
        if dtype.kind == "c":
            raise TypeError(f"Moments needs real numbers, not {x.dtype}")
        check_room(job.device, shape, dtypes.values(), on_host=True)
        has_values = all(x.shape[axis] for axis in axes)
        self._add(shape, dtype if has_values else None, self._summaries(call, views, axes, dtype))

    def merge(self, other: Moments) -> None:
        """Add all the data that another `Moments` has seen.

        Args:
            other: A `Moments` with the same `skipna` and the same shape of results. It is not
                changed.

        Returns:
            None. The state changes in place.

        Example:
            >>> first, second = sr.Moments(), sr.Moments()
            >>> first.update([1, 3, 8])
            >>> second.update([9, 10, 11, 12])
            >>> first.merge(second)
            >>> print(first.result().count)
            7
        """
        if not isinstance(other, Moments):
            raise TypeError(f"cannot merge Moments with {type(other).__name__}")
        if other.skipna != self.skipna:
            raise ValueError("cannot merge Moments that differ in skipna")
        self._follow(other._unit)
        shape, dtype, blocks = other._state
        if shape is not None:
            self._add(shape, dtype, blocks)

    @documented
    def result(self, ddof: float = 0) -> Description:
        """Give the statistics of all the data so far. You can go on adding chunks afterwards.

        Args:
            ddof: The variance of n values is divided by `n - ddof`. Pass 1 for a sample's variance.

        Returns:
            A `Description` of NumPy arrays or scalars: `(count, mean, var, std, min, max)`. Before
            any value has come, the count is 0 and the others are NaN.

        Example:
            >>> moments = sr.Moments()
            >>> moments.update([1, 3, 5])
            >>> print(moments.result(ddof=1).var)
            4.0
        """
        ddof, (shape, dtype, blocks) = checked_ddof(ddof, None), self._state
        if shape is None or dtype is None:
            nans = (np.full(shape or (), np.nan)[()] for _ in range(5))
            return Description(np.zeros(shape or (), I64)[()], *nans)
        results = self._merging(dtype).request.results
        fields = [np.empty(prod(shape), field_dtype) for _, field_dtype in results]
        for span, block in zip(_spans(shape), blocks, strict=True):
            work, outputs = self._merging(dtype, block, ddof=ddof), block.extremes.shape[1:]
            found = StateRows(work, outputs).load([block.planes(dtype)]).results(0, {})
            for field, part in zip(fields, found, strict=True):
                field[span] = work.device.to_host(part)
        # Only a mask leaves an output with no value and no NaN to say so.
        if not (self.skipna and dtype.kind == "f") and not fields[0].all():
            device, request, _ = self._merging(dtype)
            request = request.finished_by(lacks_identity=None)
            masking = Delivery(request, fields[0].shape, is_masked=True)
            fields = masking.finished(device, Outcome(fields, fields[0] == 0), to_host=True)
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
                name: b"".join(block.field(name).astype("<f8").tobytes() for block in blocks)
                for name in SUMS
            }
            state["dtype"] = dtype.str
            ends = (block.extremes[end] for end in (0, 1) for block in blocks)
            state["extremes"] = b"".join(end.tobytes() for end in ends)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != FORMAT_VERSION:
            raise ValueError(f"these Moments are of format {state['version']}: upgrade sycl_reduce")
        Moments.__init__(self, state["axis"], state["skipna"])
        self._state = State(state["shape"])
        if "sums" in state:
            sums = {name: np.frombuffer(state["sums"][name], "<f8") for name in SUMS}
            extremes = np.frombuffer(state["extremes"], state["dtype"])
            ends = extremes.reshape(2, extremes.size // 2)
            blocks = (
                Summary(F64, {name: sums[name][span] for name in SUMS}, ends[:, span])
                for span in _spans(state["shape"])
            )
            self._state = State(state["shape"], extremes.dtype, tuple(blocks))


# Pickles name the class by this, so it must be the public one.
Moments.__module__ = "sycl_reduce"
