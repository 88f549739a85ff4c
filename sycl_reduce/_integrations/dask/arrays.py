"""A call whose operands are Dask arrays, bound as any other call is."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask.array import core, ma
from dask.array.core import Array
from dask.utils import SerializableLock

from ..._execution.binding import Binder
from ..._execution.delivery import Delivery
from ..._execution.folds.base import Fold
from ..._execution.folds.groups import GroupsFold
from ..._execution.folds.segments import SegmentsFold
from ..._execution.operands import Inputs, arranged_with_masks, compare_coordinates, compare_units
from ..._inputs.arguments import small_on_host
from ..._inputs.arranging import UNKNOWN, Moves, stand_in
from ..._inputs.containers import as_declared, checked_labels
from ..._inputs.datasets import Dataset, DatasetView
from ..._inputs.expressions import Expression, lazy, of_dataset
from ..._inputs.grouping import Grouping
from ..._inputs.terms import Term
from ..._inputs.views import View
from ..._ops.operation import Call, Reduction
from ..._ops.parts import ByGroup, BySegment, Parts
from ..._ops.windows import ByPlace
from .planner import classic, is_dask


def as_expression(data: Any) -> Expression:
    """Unlike `lazy`, it leaves unknown sizes of chunks unknown."""
    return of_dataset(Dataset(data)) if is_dask(data) else lazy(data)


class _Windows:
    """A dataset as Dask's `from_array` takes it, in the dtype that it has once it is read."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype
        self.ndim = len(self.shape)
        self.chunks = tuple(map(dataset.chunks, range(self.ndim)))

    def __getitem__(self, cuts: Any) -> np.ndarray:
        values, mask = self.dataset.read(cuts)
        return np.ma.masked_array(values, mask) if self.dataset.has_mask else values


def _as_dask(dataset: Dataset) -> Array:
    """Its values and its mask come from the same tasks, which read one at a time."""
    if is_dask(dataset.source):
        return classic(dataset.source)
    meta = (np.ma if dataset.has_mask else np).empty((0,) * len(dataset.shape), dataset.dtype)
    name = f"dataset-{dataset.token}"
    options = {"asarray": False, "fancy": False, "lock": SerializableLock(name), "meta": meta}
    return core.from_array(_Windows(dataset), name=name, **options)


def _moved(array: Any, moves: Moves) -> Array:
    if isinstance(array, DatasetView):
        dataset, is_mask = array.owner
        array = _as_dask(dataset)
        if dataset.has_mask:
            array = (ma.getmaskarray if is_mask else ma.getdata)(array)
    array = core.asanyarray(array)
    if moves == list(range(array.ndim)):
        return array
    kept = [axis for axis in moves if axis is not None]
    dropped = [axis for axis in range(array.ndim) if axis not in kept]
    index = [None if axis is None else slice(None) for axis in moves]
    return array.transpose(kept + dropped)[(*index, *[0] * len(dropped))]


def declared(array: Array) -> Array:
    """Dask casts chunks that it joins to the dtype of the first, whatever that loses."""
    return array.map_blocks(as_declared, array.dtype, meta=array._meta)


class Chunked(NamedTuple):
    """Its arrays have one rank and matching chunks, or an extent of 1."""

    operands: dict[str, Term]  # Each array is there as its place among the arrays.
    arrays: list[Array]

    @staticmethod
    def of(inputs: Inputs) -> "Chunked":
        arrays = {id(array): array for each in inputs.values() for array in each._arrays}
        operands = {
            name: expression._term.over(lambda array: list(arrays).index(id(array)))
            for name, expression in inputs.items()
        }
        axes = tuple(range(inputs["x"].ndim))
        _, unified = core.unify_chunks(*(part for a in arrays.values() for part in (a, axes)))
        return Chunked(operands, list(unified))

    @property
    def chunks(self) -> list[tuple[int, ...]]:
        """Along each axis, some array has the whole extent."""
        along = zip(*(array.chunks for array in self.arrays), strict=True)
        return [max(each, key=lambda sizes: sizes != (1,)) for each in along]


def _flattened(inputs: Inputs) -> Inputs:
    chunked, shape = Chunked.of(inputs), inputs["x"].shape
    if not inputs["x"].size:  # Dask cannot reshape an empty array that has several chunks.
        flat = [core.from_array(np.empty(0, array.dtype)) for array in chunked.arrays]
    else:
        spread = (core.broadcast_to(declared(a), shape, chunked.chunks) for a in chunked.arrays)
        flat = [array.ravel() for array in spread]
    terms = chunked.operands.items()
    return {name: Expression(term.over(flat.__getitem__), flat[0].shape) for name, term in terms}


def _with_keys_on_host(parts: Parts | None) -> Parts | None:
    """Labels can stay lazy, unless they decide the number of groups."""
    if isinstance(parts, BySegment):
        return replace(parts, offsets=small_on_host(parts.offsets))
    if isinstance(parts, ByPlace) and not isinstance(parts.groups, Grouping | None):
        return replace(parts, groups=small_on_host(checked_labels(parts.groups)))
    if not isinstance(parts, ByGroup) or isinstance(labels := parts.labels, Grouping):
        return parts
    is_lazy = is_dask(labels) and type(labels._meta) is np.ndarray
    if is_lazy and parts.num_groups is not None and not np.isnan(labels.size):
        return replace(parts, labels=stand_in(as_expression(labels)))
    return replace(parts, labels=small_on_host(checked_labels(labels)))


def _labels_of(parts: Any, cut: View, axes: tuple[int, ...]) -> Expression:
    """The labels that the fold cuts are the caller's, unless it has made its own."""
    is_made = cut.owner is not None
    labels = core.from_array(cut.owner, -1) if is_made else classic(parts.labels)
    given = [axis % len(cut.shape) for axis in np.atleast_1d(parts.axis).tolist()]
    column = _moved(labels, [given.index(a) if a in axes else None for a in range(len(cut.shape))])
    return Expression(Term("array", column.dtype, (), column), cut.shape)


def _check_known_parts(fold: Fold, delivery: Delivery, operands: Any) -> None:
    """Offsets and labels in memory show an empty part before anything is computed."""
    labels, rank = operands.get("labels"), len(fold.shape)
    if isinstance(fold, SegmentsFold):
        is_empty = np.diff(fold.offsets) == 0
    elif isinstance(fold, GroupsFold) and labels.owner is not None:
        is_empty = np.bincount(labels.owner[labels.owner >= 0].astype("i8"), None, fold.parts) == 0
    else:
        return
    delivery.check_not_empty(
        is_empty.reshape([-1 if a == fold.axes[0] else 1 for a in range(rank)])
    )


def bind(call: Call) -> tuple[Fold, Delivery, Chunked]:
    operation, arguments, parts, _ = call
    assert isinstance(operation, Reduction)
    if arguments.get("out") is not None:
        raise TypeError("out= is not supported in a reduction of a Dask array")
    inputs = {name: as_expression(data) for name, data in call.inputs().items()}
    is_masked = any(expression._is_masked for expression in inputs.values())
    axis, keepdims = (parts.axis, False) if parts else (arguments["axis"], arguments["keepdims"])
    compare_coordinates(operation, inputs, axis, keepdims)
    compare_units(inputs["x"], arguments)
    inputs, axis = arranged_with_masks(operation, inputs, axis, keepdims, _moved)
    arranged = (
        operation.for_masked_arrays if is_masked else Reduction(operation.bind, operation.arrays)
    )
    call = Call(
        arranged, arguments if parts else arguments | {"axis": axis}, _with_keys_on_host(parts)
    )
    views = {name: stand_in(expression) for name, expression in inputs.items()}
    request = call.request(views, has_fp64=True)
    if UNKNOWN in views["x"].shape and (parts or request.statistic or request.spec.needs_index):
        raise ValueError("this needs known chunk sizes: call compute_chunk_sizes() first")
    if isinstance(parts, ByPlace) and (parts.axis is None or not inputs["x"].ndim):
        inputs = _flattened(inputs)
        views = {name: stand_in(expression) for name, expression in inputs.items()}
    fold, delivery, operands = Binder(call, views, request, None).bound()
    fold.arguments = call.words(request, views)
    fold, operands = fold.for_pieces(operands)
    if request.finish.lacks_identity and delivery.fill_value is None:
        _check_known_parts(fold, delivery, operands)
    if "labels" in operands:
        inputs["labels"] = _labels_of(parts, operands["labels"].arrays[0], fold.axes)
    return fold, delivery, Chunked.of(inputs)
