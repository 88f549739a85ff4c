"""A call as a Dask graph: our kernels on each chunk, and a tree merge of their states."""

from collections.abc import Mapping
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
from .._execution.programs import Words
from .._execution.reductions import check_identity, initial_words
from .._execution.work import Shape, Work, check_results, needs_fp64
from .._inputs.arguments import checked_axes, checked_dtype, refuse_empty, result_shape
from .._inputs.containers import as_declared
from .._inputs.expressions import Expression
from .._inputs.terms import Term
from .._inputs.views import SINGLE, View, view_of
from .._ops.operation import Call, Reduction
from .._ops.types import Types
from .._planning.policy import TilePolicy
from .._planning.problem import c_strides
from .._planning.requests import Request

UNKNOWN = 1 << 62  # stands for an extent that Dask has not computed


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
    parameters: Mapping[str, str]
    operands: dict[str, int | Term]  # each array is there as its place among a chunk's blocks
    dtypes: list[np.dtype]  # of those blocks
    is_wide: bool
    policy: TilePolicy | None
    named_device: Any

    def work(self, home: Device | None = None) -> Work:
        device = select.device_for(home, self.named_device, needs_fp64=self.is_wide)
        if self.is_wide and not device.limits.has_fp64:
            raise DeviceError(f"this reduction needs float64, which {device.limits.name} lacks")
        return Work(device, self.request, self.axes, self.policy)

    def chunk(self, *blocks: Any, block_info: Any = None) -> _Partial:
        arrays = list(map(as_declared, (view_of(block).owner for block in blocks), self.dtypes))
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        inputs = {
            name: Expression(o.over(arrays.__getitem__), shape)
            if isinstance(o, Term)
            else arrays[o]
            for name, o in self.operands.items()
        }
        views = calls.operand_views(self.parameters, inputs, self.named_device)
        views = {name: view.broadcast_to(shape, name) for name, view in views.items()}
        whole, first_index = shape, 0
        if self.request.spec.needs_index:
            places = np.array([block_info[n]["array-location"] for n in range(len(blocks))], "i8")
            corner, whole = places.reshape(len(blocks), -1, 2)[..., 0].max(0), self.shape
            first_index = int(np.dot(corner, c_strides(whole, self.axes)))
        planes = host_states.reduced(self.work(views["x"].home), views, whole, first_index)
        return _Partial(planes, prod(shape[axis] for axis in self.axes))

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


def _as_dask_array(array: Any) -> da.Array:
    # Unlike asarray, this keeps a mask for the chunks to refuse.
    return da.asanyarray(array if hasattr(array, "shape") else view_of(array).owner)


def _stand_in(operand: Any) -> View:
    """Its strides number its axes, so they tell afterwards how it has been arranged."""
    shape = tuple(UNKNOWN if np.isnan(extent) else extent for extent in operand.shape)
    return View(
        None, checked_dtype(operand.dtype), shape, (*range(1, len(shape) + 1),), 0, 0, 0, None
    )


def _arranged(array: Any, rank: int, marks: Shape) -> da.Array:
    """One array of an operand of that rank. It keeps an extent of 1 wherever it is broadcast."""
    array = _as_dask_array(array)
    moved = [mark - 1 for mark in marks if mark]
    dropped = [axis for axis in range(rank) if axis not in moved]
    array = array[(None,) * (rank - array.ndim)].transpose(moved + dropped)
    return array[(*(slice(None) if mark else None for mark in marks), *[0] * len(dropped))]


def _aligned(inputs: dict[str, Any], views: dict[str, View]) -> tuple[dict, list[da.Array]]:
    """The task's operands, and their arrays with matching chunks."""
    arrays: list[da.Array] = []
    places: dict[tuple, int] = {}

    def place(array: Any, name: str) -> int:
        form = inputs[name].ndim, views[name].strides
        if (key := (id(array), *form)) not in places:
            places[key] = len(arrays)
            arrays.append(_arranged(array, *form))
        return places[key]

    operands = {
        name: o._term.over(partial(place, name=name)) if type(o) is Expression else place(o, name)
        for name, o in inputs.items()
    }
    axes = tuple(range(arrays[0].ndim))
    _, unified = da.unify_chunks(*(part for array in arrays for part in (array, axes)))
    return operands, list(unified)


def lazily(call: Call, split_every: Any) -> Any:
    operation, options = call.operation, calls.options_of(call)
    assert isinstance(operation, Reduction)
    if call.arguments.get("out") is not None:
        raise TypeError("out= is not supported in a reduction of a Dask array")
    inputs = {
        n: o if type(o) is Expression else _as_dask_array(o) for n, o in call.inputs().items()
    }
    stand_ins = {name: _stand_in(operand) for name, operand in inputs.items()}
    keepdims, placement = options.pop("keepdims"), (options.pop("policy"), options.pop("device"))
    views, axis = operation.arranged(stand_ins, options.pop("axis"), keepdims)
    shape, (dtype, *_) = views["x"].shape, (view.dtype for view in views.values())
    axes, others = (
        checked_axes(axis, len(shape)),
        {n: v.dtype for n, v in views.items() if n != "x"},
    )
    request = operation.bind(Types(dtype, True, others, "mask" in views), **options)
    if request.spec.needs_index and UNKNOWN in shape:
        raise ValueError("indices need known chunk sizes: call compute_chunk_sizes() first")
    check_identity(request, views, axes)
    operands, arrays = _aligned(inputs, views)
    steps = (step for o in operands.values() if isinstance(o, Term) for step in o.steps)
    is_wide = needs_fp64(request, views) or any(step.dtype in SINGLE for step in steps)
    reading = (
        operation.parameters,
        operands,
        [checked_dtype(array.dtype) for array in arrays],
        is_wide,
    )
    task = _Task(request, initial_words(request, call), axes, shape, *reading, *placement)
    # Along each axis, some array has the whole extent.
    cuts = [
        max(own, key=lambda n: n != (1,)) for own in zip(*(a.chunks for a in arrays), strict=True)
    ]
    chunks = [(1,) * len(n) if axis in axes else n for axis, n in enumerate(cuts)]
    meta = np.empty((0,) * len(shape), object)
    partials = da.map_blocks(task.chunk, *arrays, chunks=chunks, meta=meta)
    fields = np.dtype(list(request.results))
    nothing = (0,) * len(result_shape(shape, axes, keepdims))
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
