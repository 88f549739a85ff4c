"""A call as a Dask graph: our kernels on each chunk, and a tree merge of their states."""

from functools import partial
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.core import flatten

from .._backends import select
from .._backends.device import Device
from .._errors import DeviceError
from .._execution import calls, host_states
from .._execution.collections import check_one_input
from .._execution.programs import Words
from .._execution.reductions import initial_words
from .._execution.work import Shape, Work, check_results, needs_fp64
from .._inputs.arguments import checked_axes, checked_dtype, refuse_empty, result_shape
from .._inputs.containers import as_declared
from .._inputs.views import view_of
from .._ops.operation import Call, Reduction
from .._ops.types import Types
from .._planning.policy import TilePolicy
from .._planning.problem import Request, c_strides


class _Partial:
    """Not a tuple, which Dask would look inside."""

    def __init__(self, planes: host_states.Planes, depth: int) -> None:
        self.planes, self.depth = planes, depth

    def __sizeof__(self) -> int:
        return sum(plane.nbytes for plane in self.planes.values())


def _rows(parts: Any) -> tuple[list[host_states.Planes], Shape, int]:
    """The states, their shape, and the values behind each output."""
    parts = list(flatten([parts]))
    shape = next(iter(parts[0].planes.values())).shape
    return [part.planes for part in parts], shape, sum(part.depth for part in parts)


class _Task(NamedTuple):
    """What a worker needs to know."""

    request: Request
    words: Words
    axes: Shape
    shape: Shape
    dtype: np.dtype
    policy: TilePolicy | None
    named_device: Any

    def work(self, home: Device | None = None) -> Work:
        is_wide = needs_fp64(self.request, Types(self.dtype, True))
        device = select.device_for(home, self.named_device, needs_fp64=is_wide)
        if is_wide and not device.limits.has_fp64:
            raise DeviceError(f"this reduction needs float64, which {device.limits.name} lacks")
        return Work(device, self.request, self.axes, self.policy)

    def chunk(self, block: Any, block_info: Any = None) -> _Partial:
        x = view_of(as_declared(view_of(block).owner, self.dtype))
        whole, first_index = x.shape, 0
        if self.request.spec.needs_index:
            corner, whole = [start for start, _ in block_info[0]["array-location"]], self.shape
            first_index = int(np.dot(corner, c_strides(whole, self.axes)))
        planes = host_states.reduced(self.work(x.home), {"x": x}, whole, first_index)
        return _Partial(planes, prod(x.shape[axis] for axis in self.axes))

    def combine(self, parts: Any, computing_meta: bool = False, **_: Any) -> Any:
        if computing_meta:
            return np.empty((0,) * len(self.shape), object)
        rows, shape, depth = _rows(parts)
        return _Partial(host_states.merged(self.work(), rows, shape), depth)

    def aggregate(
        self, parts: Any, keepdims: bool = False, computing_meta: bool = False, **_: Any
    ) -> np.ndarray:
        if computing_meta:
            return parts
        request, (rows, shape, depth) = self.request, _rows(parts)
        if request.lacks_identity and not depth:
            raise refuse_empty(request.lacks_identity)
        fields = host_states.results(self.work(), rows, shape, depth, self.words)
        check_results(request, fields)
        records = np.empty(result_shape(shape, self.axes, keepdims), list(request.results))
        for (name, _dtype), field in zip(request.results, fields, strict=True):
            records[name] = field.reshape(records.shape)
        return records


def _as_it_is(part: _Partial, **_: Any) -> _Partial:
    return part


def as_dask_array(array: Any) -> da.Array:
    # Unlike asarray, this keeps a mask for the chunks to refuse.
    return da.asanyarray(array if hasattr(array, "shape") else view_of(array).owner)


def lazily(call: Call, split_every: Any) -> Any:
    assert isinstance(call.operation, Reduction)
    array, options = calls.options_of(call)
    check_one_input(call, "of a Dask array")
    axes, keepdims = checked_axes(options.pop("axis"), array.ndim), options.pop("keepdims")
    placement, dtype = (options.pop("policy"), options.pop("device")), checked_dtype(array.dtype)
    request = call.operation.bind(Types(dtype, True), **options)
    if request.spec.needs_index and np.isnan(array.shape).any():
        raise ValueError("indices need known chunk sizes: call compute_chunk_sizes() first")
    if request.lacks_identity and 0 in [array.shape[axis] for axis in axes]:
        raise refuse_empty(request.lacks_identity)
    task = _Task(request, initial_words(request, call), axes, array.shape, dtype, *placement)
    chunks = [(1,) * len(n) if axis in axes else n for axis, n in enumerate(array.chunks)]
    partials = array.map_blocks(task.chunk, chunks=chunks, meta=np.empty((0,) * array.ndim, object))
    fields = np.dtype(list(request.results))
    nothing = (0,) * len(result_shape(array.shape, axes, keepdims))
    records = da.reduction(
        partials,
        _as_it_is,
        partial(_Task.aggregate, task),
        axis=axes,
        keepdims=keepdims,
        dtype=fields,
        split_every=split_every,
        combine=partial(_Task.combine, task),
        name="sycl-reduce",
        concatenate=False,
        meta=np.empty(nothing, fields),
    )
    results = [
        records.map_blocks(itemgetter(n), meta=np.empty(nothing, t)) for n, t in request.results
    ]
    cast = request.delivered_as
    return request.gather(results if cast is None else [results[0].astype(cast)])
