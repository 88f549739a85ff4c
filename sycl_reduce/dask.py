"""Reductions of Dask arrays: our kernels on each chunk, and a tree merge of their states.

It needs the extra `dask`.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.core import flatten

from ._api.arguments import Axes, as_array, checked_axes, checked_dtype, checked_op, result_shape
from ._api.containers import as_declared
from ._api.recipes import Request, Types
from ._api.sources import Source, Wrapped, check_one_input, parameter, refuse_empty, within_reach
from ._backends import select
from ._backends.device import Device
from ._errors import DeviceError
from ._execution import host_states
from ._execution.host_states import HostStates
from ._execution.programs import Job, Parameter
from ._kernels.catalog import USER_REDUCERS, ReducerSpec
from ._planning.policy import TilePolicy
from ._planning.problem import c_strides

__all__ = ["reduce"]


class _Partial:
    """Not a tuple, which Dask would look inside."""

    def __init__(self, states: HostStates) -> None:
        self.states = states

    def __sizeof__(self) -> int:
        return self.states.planes.nbytes


class _Work(NamedTuple):
    """What a worker needs to know."""

    request: Request
    spec: ReducerSpec
    parameter: Parameter
    axes: tuple[int, ...]
    shape: tuple[int, ...]
    policy: TilePolicy | None
    named_device: Any
    needs_fp64: bool
    dtype: np.dtype

    def device(self, home: Device | None = None) -> Device:
        if self.spec.source:
            USER_REDUCERS.setdefault(self.spec.name, self.spec)
        device = select.device_for(home, self.named_device, needs_fp64=self.needs_fp64)
        if self.needs_fp64 and not device.limits.has_fp64:
            raise DeviceError(f"this reduction needs float64, which {device.limits.name} lacks")
        return device

    def chunk(self, block: Any, block_info: Any = None) -> _Partial:
        x, home = as_array(block)
        x = as_declared(x, self.dtype)
        device, types = self.device(home), Types(checked_dtype(x.dtype), True)
        x = within_reach(device, home, types, x, self.request.convert_to)
        job = Job(self.request.recipe, (x, None, None), self.axes, self.policy, self.parameter)
        if not job.recipe.needs_index:
            return _Partial(host_states.of_job(device, job, x.shape))
        corner = [start for start, _ in block_info[0]["array-location"]]
        first_index = int(np.dot(corner, c_strides(self.shape, self.axes)))
        return _Partial(host_states.of_job(device, job, self.shape, first_index))

    def combine(self, parts: Any, computing_meta: bool = False, **_: Any) -> Any:
        if computing_meta:
            return np.empty((0,) * len(self.shape), object)
        return _Partial(
            host_states.merged(self.device(), self.request.recipe, _states(parts), self.parameter)
        )

    def aggregate(
        self, parts: Any, keepdims: bool = False, computing_meta: bool = False, **_: Any
    ) -> np.ndarray:
        if computing_meta:
            return parts
        recipe, states = self.request.recipe, _states(parts)
        if self.request.lacks_identity and not any(part.depth for part in states):
            raise refuse_empty(self.request.lacks_identity)
        fields = host_states.results(self.device(), recipe, states, self.parameter)
        if recipe.skip_nan and self.spec.family == "arg" and (fields[0] < 0).any():
            raise ValueError("All-NaN slice encountered")
        records = np.empty(result_shape(fields[0].shape, self.axes, keepdims), list(recipe.results))
        for (name, _dtype), field in zip(recipe.results, fields, strict=True):
            records[name] = field.reshape(records.shape)
        return records


def _states(parts: Any) -> list[HostStates]:
    return [part.states for part in flatten([parts])]


def _as_it_is(part: _Partial, **_: Any) -> _Partial:
    return part


class _Lazy(Source, Wrapped):
    def __init__(self, array: da.Array, split_every: Any) -> None:
        self.array, self.split_every = array, split_every
        self.types = Types(checked_dtype(array.dtype), True)

    def source(self, **options: Any) -> Source:
        if options.get("out") is not None or options.get("where", True) is not True:
            raise TypeError("out= and where= do not apply to a Dask array")
        self.axes, self.options = checked_axes(options["axis"], self.array.ndim), options
        return self

    def reduce(self, request: Request, number: Any = None, second: Any = None) -> list[Any]:
        check_one_input(request, second, "of a Dask array")
        array, recipe, options = self.array, request.recipe, self.options
        if recipe.needs_index and np.isnan(array.shape).any():
            raise ValueError("indices need known chunk sizes: call compute_chunk_sizes() first")
        if request.lacks_identity and 0 in [array.shape[axis] for axis in self.axes]:
            raise refuse_empty(request.lacks_identity)
        work = _Work(
            request,
            recipe.spec,
            parameter(request, number),
            self.axes,
            array.shape,
            options["policy"],
            options["device"],
            request.needs_fp64(array),
            array.dtype,
        )
        chunks = [
            (1,) * len(sizes) if axis in self.axes else sizes
            for axis, sizes in enumerate(array.chunks)
        ]
        partials = array.map_blocks(
            work.chunk, chunks=chunks, meta=np.empty((0,) * array.ndim, object)
        )
        dtype = np.dtype(list(recipe.results))
        rank = array.ndim if options["keepdims"] else array.ndim - len(self.axes)
        records = da.reduction(
            partials,
            _as_it_is,
            partial(_Work.aggregate, work),
            axis=self.axes,
            keepdims=options["keepdims"],
            dtype=dtype,
            split_every=self.split_every,
            combine=partial(_Work.combine, work),
            name="sycl-reduce",
            concatenate=False,
            meta=np.empty((0,) * rank, dtype),
        )
        return [
            records.map_blocks(itemgetter(name), meta=np.empty((0,) * rank, dtype))
            for name, dtype in recipe.results
        ]


def reduce(
    op: Callable[..., Any],
    array: Any,
    axis: Axes = None,
    *,
    split_every: Any = None,
    **options: Any,
) -> Any:
    """`op` of a Dask array, as a lazy Dask array, or a tuple of them for a fused reduction.

    Each worker uses its own default device. `options` go to `op`, and `split_every` to Dask.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce(sr.var, da.arange(10.0, chunks=3)).compute())
        8.25
    """
    if not isinstance(array, da.Array):
        # Unlike asarray, this keeps a mask for the chunks to refuse.
        array = da.asanyarray(array if hasattr(array, "shape") else as_array(array)[0])
    options |= {} if axis is None else {"axis": axis}
    return checked_op(op)(_Lazy(array, split_every), **options)
