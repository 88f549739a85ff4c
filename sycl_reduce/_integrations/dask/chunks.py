"""A call whose arrays are Dask's, and what a worker needs to take up a chunk of it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.utils import SerializableLock

from ..._backends import select
from ..._backends.device import Device
from ..._errors import DeviceError
from ..._execution import calls
from ..._execution.masked_results import lenient
from ..._execution.operands import Inputs, arranged_with_masks, compare_coordinates, operand_views
from ..._execution.work import Shape, Work, needs_fp64
from ..._inputs.arguments import checked_axes
from ..._inputs.arranging import UNKNOWN, Moves
from ..._inputs.containers import as_declared, host_array
from ..._inputs.datasets import Dataset, DatasetView
from ..._inputs.expressions import Expression, lazy, of_dataset
from ..._inputs.terms import Term
from ..._inputs.views import SINGLE
from ..._ops.operation import Call, Reduction
from ..._ops.types import Types
from ..._planning.policy import TilePolicy
from ..._planning.problem import c_strides
from ..._planning.requests import Request

HEAVY_STATE_BYTES, JOINED_BYTES = 1 << 20, 128 << 20


class Boxed:
    """What passes between tasks. It is not a tuple, which Dask would look inside."""

    def __init__(self, arrays: Any, depth: int = 0) -> None:
        self.arrays, self.depth = arrays, depth

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


def _as_expression(data: Any) -> Expression:
    """Unlike `lazy`, it leaves unknown sizes of chunks unknown."""
    return of_dataset(Dataset(data)) if isinstance(data, da.Array) else lazy(data)


class _Windows:
    """A dataset as Dask's `from_array` takes it, in the dtype that it has once it is read."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype
        self.ndim = len(self.shape)
        self.chunks = tuple(map(dataset.chunks, range(self.ndim)))

    def __getitem__(self, cuts: Any) -> np.ndarray:
        values, mask = self.dataset.read(cuts)
        return np.ma.masked_array(values, mask) if self.dataset.has_mask else values


def _as_dask(dataset: Dataset) -> da.Array:
    """Its values and its mask come from the same tasks, which read one at a time."""
    if isinstance(dataset.source, da.Array):
        return dataset.source
    meta = (np.ma if dataset.has_mask else np).empty((0,) * len(dataset.shape), dataset.dtype)
    name = f"dataset-{dataset.token}"
    options = {"asarray": False, "fancy": False, "lock": SerializableLock(name), "meta": meta}
    return da.from_array(_Windows(dataset), name=name, **options)


def _moved(array: Any, moves: Moves) -> da.Array:
    if isinstance(array, DatasetView):
        dataset, is_mask = array.owner
        array = _as_dask(dataset)
        if dataset.has_mask:
            array = (da.ma.getmaskarray if is_mask else da.ma.getdata)(array)
    array = da.asanyarray(array)
    if moves == list(range(array.ndim)):
        return array
    kept = [axis for axis in moves if axis is not None]
    dropped = [axis for axis in range(array.ndim) if axis not in kept]
    index = [None if axis is None else slice(None) for axis in moves]
    return array.transpose(kept + dropped)[(*index, *[0] * len(dropped))]


class Reader(NamedTuple):
    """From a task's blocks to operands, on the worker's own device."""

    request: Request
    axes: Shape
    shape: Shape
    parameters: Mapping[str, str]
    operands: dict[str, Term]  # each array is there as its place among the blocks
    dtypes: list[np.dtype]  # of those blocks
    policy: TilePolicy | None
    named_device: Any

    def work(self, home: Device | None = None) -> Work:
        steps = (step for term in self.operands.values() for step in term.steps)
        is_wide = needs_fp64(self.request, {}) or any(step.dtype in SINGLE for step in steps)
        device = select.device_for(home, self.named_device, needs_fp64=is_wide)
        if is_wide and not device.limits.has_fp64:
            raise DeviceError(f"this reduction needs float64, which {device.limits.name} lacks")
        return Work(device, self.request, self.axes, self.policy)

    def inputs(self, blocks: Sequence) -> Inputs:
        arrays = [block if select.home_of(block) else host_array(block) for block in blocks]
        arrays = list(map(as_declared, arrays, self.dtypes))
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        return {n: Expression(o.over(arrays.__getitem__), shape) for n, o in self.operands.items()}

    def views(self, blocks: Sequence) -> dict[str, Any]:
        return operand_views(self.parameters, self.inputs(blocks), self.named_device)

    def staged(self, blocks: Sequence) -> tuple[Work, dict[str, Any]]:
        work = self.work((views := self.views(blocks))["x"].home)
        return work, {name: view.within_reach(work.device) for name, view in views.items()}

    def first_index(self, block_info: Any, first_block: int = 0) -> int:
        """That of the chunk's first value."""
        numbers = range(first_block, first_block + len(self.dtypes))
        places = np.array([block_info[n]["array-location"] for n in numbers], "i8")
        corner = places.reshape(len(numbers), -1, 2)[..., 0].max(0)
        return int(np.dot(corner, c_strides(self.shape, self.axes)))


class Chunked(NamedTuple):
    """Its arrays have one rank and matching chunks, or an extent of 1."""

    call: Call
    reader: Reader
    arrays: list[da.Array]
    is_masked: bool

    @staticmethod
    def of(call: Call) -> "Chunked":
        operation, options = call.operation, calls.options_of(call)
        assert isinstance(operation, Reduction)
        if call.arguments.get("out") is not None:
            raise TypeError("out= is not supported in a reduction of a Dask array")
        inputs = {name: _as_expression(data) for name, data in call.inputs().items()}
        is_masked, axis = any(own._is_masked for own in inputs.values()), options.pop("axis")
        axis, keepdims = call.parts.axis if call.parts else axis, options.pop("keepdims")
        compare_coordinates(operation, inputs, axis, keepdims)
        inputs, axis = arranged_with_masks(operation, inputs, axis, keepdims, _moved)
        placement, dtypes = (
            (options.pop("policy"), options.pop("device")),
            {n: own.dtype for n, own in inputs.items()},
        )
        types = Types(dtypes.pop("x"), True, dtypes, "mask" in inputs or bool(call.parts))
        request, x = operation.bind(types, **options), inputs["x"]
        head = lenient(request) if is_masked else request, checked_axes(axis, x.ndim), x.shape
        return Chunked(
            call, Reader(*head, operation.parameters, {}, [], *placement), [], is_masked
        ).reading(inputs)

    def reading(self, inputs: Inputs) -> "Chunked":
        arrays = {id(array): array for own in inputs.values() for array in own._arrays}
        operands = {
            name: own._term.over(lambda array: list(arrays).index(id(array)))
            for name, own in inputs.items()
        }
        unified, axes = list(arrays.values()), tuple(range(inputs["x"].ndim))
        if len(unified) > 1:  # Dask's query planner lacks this function
            _, unified = da.unify_chunks(*(part for array in unified for part in (array, axes)))
        reader = self.reader._replace(operands=operands, dtypes=[array.dtype for array in unified])
        return self._replace(reader=reader, arrays=list(unified))

    @property
    def inputs(self) -> Inputs:
        operands, shape = self.reader.operands, self.reader.shape
        return {
            n: Expression(term.over(self.arrays.__getitem__), shape) for n, term in operands.items()
        }

    @property
    def chunks(self) -> list[tuple[int, ...]]:
        """Along each axis, some array has the whole extent."""
        along = zip(*(array.chunks for array in self.arrays), strict=True)
        return [max(own, key=lambda sizes: sizes != (1,)) for own in along]

    @property
    def has_whole_slices(self) -> bool:
        return all(len(self.chunks[axis]) == 1 for axis in self.reader.axes)

    def with_arrays(self, change: Callable[[da.Array], da.Array], **fields: Any) -> "Chunked":
        # Dask casts chunks that it joins to the dtype of the first, whatever that loses.
        arrays = [change(a.map_blocks(as_declared, a.dtype, meta=a._meta)) for a in self.arrays]
        return self._replace(arrays=arrays, reader=self.reader._replace(**fields))

    def in_whole_slices(self) -> "Chunked":
        if self.has_whole_slices:
            return self
        shape, axes = self.reader.shape, self.reader.axes
        wanted = tuple(-1 if axis in axes else "auto" for axis in range(len(shape)))
        chunks = da.core.normalize_chunks(
            wanted, shape, dtype=self.arrays[0].dtype, previous_chunks=self.chunks
        )
        return self.with_arrays(
            lambda array: array.rechunk(
                [own if n > 1 else (n,) for own, n in zip(chunks, array.shape, strict=True)]
            )
        )

    def deepened(self) -> "Chunked":
        """With neighbouring chunks joined, where their states would weigh as much as they do."""
        axes, chunks = self.reader.axes, self.chunks
        is_on_host = all(isinstance(array._meta, np.ndarray) for array in self.arrays)
        if not axes or not is_on_host or UNKNOWN in self.reader.shape:
            return self
        extents = [max(sizes) for sizes in chunks]
        own_bytes = prod(extents) * sum(dtype.itemsize for dtype in self.reader.dtypes)
        outputs = prod(extent for axis, extent in enumerate(extents) if axis not in axes)
        state_bytes = outputs * self.reader.request.spec.state_bytes
        if state_bytes < HEAVY_STATE_BYTES or not 0 < own_bytes <= 2 * state_bytes:
            return self
        axis = max(axes, key=lambda axis: len(chunks[axis]))
        joined = max(1, min(8 * state_bytes, JOINED_BYTES) // own_bytes)
        sizes = tuple(
            sum(chunks[axis][n : n + joined]) for n in range(0, len(chunks[axis]), joined)
        )
        return self.with_arrays(
            lambda array: array.rechunk({axis: sizes}) if array.shape[axis] > 1 else array
        )

    def flattened(self) -> "Chunked":
        shape = self.reader.shape
        return self.with_arrays(
            lambda array: da.broadcast_to(array, shape, self.chunks).ravel(),
            axes=(0,),
            shape=(int(np.prod(shape)),),
        )

    def mapped(self, task: Callable[..., Boxed], *before: da.Array) -> da.Array:
        """Of boxes: one for each chunk, which counts as one place along the reduced axes."""
        chunks = [
            (1,) * len(n) if axis in self.reader.axes else n for axis, n in enumerate(self.chunks)
        ]
        return da.map_blocks(
            task, *before, *self.arrays, chunks=chunks, meta=np.empty((0,) * len(chunks), object)
        )


def _opened(box: Boxed, name: str) -> np.ndarray:
    return box.arrays[name]


def unboxed(
    boxes: da.Array, request: Request, chunks: Sequence, masked: Sequence[str] = ()
) -> list[da.Array]:
    """Each result, with its own axes last. `chunks` are those of the others."""
    new = list(range(len(chunks), rank := len(chunks) + len(request.each)))
    return [
        boxes.map_blocks(
            partial(_opened, name=name),
            chunks=(*chunks, *((extent,) for extent in request.each)),
            new_axis=new,
            meta=(np.ma if name in masked else np).empty((0,) * rank, dtype),
        )
        for name, dtype in request.results
    ]
