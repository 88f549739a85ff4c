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
from .._execution.masked_results import lenient, with_masks
from .._execution.operands import Inputs, arranged_with_masks, operand_views
from .._execution.programs import Words
from .._execution.reductions import check_identity, initial_words
from .._execution.work import Shape, Work, check_results, needs_fp64
from .._inputs.arguments import checked_axes, refuse_empty, result_shape
from .._inputs.arranging import UNKNOWN, Moves
from .._inputs.containers import as_declared, host_array
from .._inputs.datasets import Dataset, DatasetView
from .._inputs.expressions import Expression, lazy, of_dataset
from .._inputs.terms import Term
from .._inputs.views import SINGLE
from .._ops.operation import Call, Reduction
from .._ops.totals import ANY
from .._ops.types import BOOL, Types
from .._planning.policy import TilePolicy
from .._planning.problem import c_strides
from .._planning.requests import Request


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
    operands: dict[str, Term]  # each array is there as its place among a chunk's blocks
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
        arrays = [block if select.home_of(block) else host_array(block) for block in blocks]
        arrays = list(map(as_declared, arrays, self.dtypes))
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        inputs = {
            n: Expression(o.over(arrays.__getitem__), shape) for n, o in self.operands.items()
        }
        views = operand_views(self.parameters, inputs, self.named_device)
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


def _as_expression(data: Any) -> Expression:
    """Unlike `lazy`, it leaves unknown sizes of chunks unknown."""
    return of_dataset(Dataset(data)) if isinstance(data, da.Array) else lazy(data)


def _moved(array: Any, moves: Moves) -> da.Array:
    if isinstance(array, DatasetView):
        dataset, is_mask = array.owner
        if not isinstance(array := dataset.source, da.Array):
            # netCDF4 takes no threads, and its own dtype is the one before scaling.
            array = da.from_array(array, asarray=False, lock=True).astype(dataset.dtype)
        if dataset.has_mask:
            array = (da.ma.getmaskarray if is_mask else da.ma.getdata)(array)
    array = da.asanyarray(array)
    if moves == list(range(array.ndim)):
        return array
    kept = [axis for axis in moves if axis is not None]
    dropped = [axis for axis in range(array.ndim) if axis not in kept]
    index = [None if axis is None else slice(None) for axis in moves]
    return array.transpose(kept + dropped)[(*index, *[0] * len(dropped))]


def _aligned(inputs: Inputs) -> tuple[dict[str, Term], list[da.Array]]:
    """The task's operands, and their arrays with matching chunks."""
    arrays = {id(array): array for own in inputs.values() for array in own._arrays}
    operands = {
        name: own._term.over(lambda array: list(arrays).index(id(array)))
        for name, own in inputs.items()
    }
    unified, axes = list(arrays.values()), tuple(range(inputs["x"].ndim))
    if len(unified) > 1:  # Dask's query planner lacks this function
        _, unified = da.unify_chunks(*(part for array in unified for part in (array, axes)))
    return operands, list(unified)


def lazily(call: Call, split_every: Any) -> Any:
    operation, options = call.operation, calls.options_of(call)
    assert isinstance(operation, Reduction)
    if call.arguments.get("out") is not None:
        raise TypeError("out= is not supported in a reduction of a Dask array")
    inputs = {name: _as_expression(data) for name, data in call.inputs().items()}
    is_masked, keepdims = any(own._is_masked for own in inputs.values()), options.pop("keepdims")
    inputs, axis = arranged_with_masks(operation, inputs, options.pop("axis"), keepdims, _moved)
    axes, placement = (
        checked_axes(axis, inputs["x"].ndim),
        (options.pop("policy"), options.pop("device")),
    )
    dtypes = {name: own.dtype for name, own in inputs.items()}
    request = operation.bind(Types(dtypes.pop("x"), True, dtypes, "mask" in inputs), **options)
    request = lenient(request) if is_masked else request
    check_identity(request, inputs, axes)
    graph = partial(_graph, operation.parameters, axes, keepdims, placement, split_every)
    results = graph(request, initial_words(request, call), inputs)
    if request.delivered_as is not None:
        results = [results[0].astype(request.delivered_as)]
    if is_masked:
        # With no mask, a slice has a value if it has a place.
        counts = inputs["mask"] if "mask" in inputs else (inputs["x"] == 0) | True
        (has_value,) = graph(ANY.bind(Types(BOOL, False)), {}, {"x": counts})
        results = with_masks(request, results, ~has_value, da)
    return request.gather(results)


def _graph(
    parameters: Mapping[str, str],
    axes: Shape,
    keepdims: bool,
    placement: tuple,
    split_every: Any,
    request: Request,
    words: Words,
    inputs: Inputs,
) -> list[da.Array]:
    shape, (operands, arrays) = inputs["x"].shape, _aligned(inputs)
    if request.spec.needs_index and UNKNOWN in shape:
        raise ValueError("indices need known chunk sizes: call compute_chunk_sizes() first")
    steps = (step for term in operands.values() for step in term.steps)
    is_wide = needs_fp64(request, {}) or any(step.dtype in SINGLE for step in steps)
    reading = parameters, operands, [array.dtype for array in arrays], is_wide
    task = _Task(request, words, axes, shape, *reading, *placement)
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
    return [
        records.map_blocks(itemgetter(n), meta=np.empty(nothing, t)) for n, t in request.results
    ]
