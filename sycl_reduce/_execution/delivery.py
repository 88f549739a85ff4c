"""From what a fold computed to what its caller gets: errors, casts, fills, masks and axes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backends.device import Array, Device
from .._inputs.arguments import checked_fill_value, refuse_empty, refuse_empty_part
from .._inputs.computed import Operands
from .._inputs.views import view_of
from .._ops.extremes import MIN
from .._ops.totals import ALL
from .._ops.types import BOOL
from .._planning.cuts import Block, Region, Shape
from .._planning.order_statistics import Ranks, Top
from .._planning.plan import check_allocation
from .._planning.requests import Layer, Request
from .folds.base import NONE_EMPTY, Fold, Outcome, as_leading
from .partitions import probe
from .work import on_host

# These say that there was no value, so they are neither filled nor masked.
TALLIES = ("count", "weight", "found")
ALWAYS_ON_HOST_BYTES = 1 << 30


def _has_missing(indices: Array) -> bool:
    if (view := view_of(indices)).home is None:
        return bool(view.owner.min(initial=0) < 0)
    return bool(probe(view.home, MIN.bind, {"x": view}, initial=True)[0] < 0)


def _fill(device: Device, result: Array, places: Array, value: Any) -> None:
    arrays, value = np, checked_fill_value(value, result.dtype)
    if not isinstance(result, np.ndarray):
        arrays = device.arrays
        value, places = device.stage(value, value.dtype), device.stage(places, BOOL)
    arrays.copyto(result, value, where=as_leading(places, result.ndim))


def check_room(device: Device, shape: Shape, dtypes: Iterable[np.dtype], *, on_host: bool) -> None:
    """Host data goes to a GPU in pieces, and its results stay behind."""
    for dtype in dtypes:
        nbytes, purpose = prod(shape) * dtype.itemsize, f"a result of shape {shape}"
        if device.limits.is_cpu or not on_host:
            check_allocation(device.limits, nbytes, purpose)
        elif nbytes > ALWAYS_ON_HOST_BYTES:
            # A trial allocation would not tell, since a system may promise more than it has.
            psutil = import_module("psutil")
            if nbytes > psutil.virtual_memory().total + psutil.swap_memory().total:
                raise MemoryError(f"the host has no room for {purpose}: it needs {nbytes:,} bytes")


@dataclass
class Delivery:
    """That of a reduction over axes."""

    request: Request
    shape: Shape  # of the slices, as the caller gets them
    dropped: Shape = ()  # the axes of an outcome that the caller does not get
    axis: int = 0  # the first that is reduced
    is_masked: bool = False
    fill_value: Any = None

    @property
    def result_shape(self) -> Shape:
        """With the axes of a slice's own results."""
        place = self._place_of_each
        return *self.shape[:place], *self.request.each, *self.shape[place:]

    @property
    def _place_of_each(self) -> int:
        return {"front": 0, "axis": self.axis}.get(self.request.finish.each_at, len(self.shape))

    @property
    def dtypes(self) -> list[np.dtype]:
        cast = self.request.finish.delivered_as
        return [dtype if cast is None else cast for _, dtype in self.request.results]

    @property
    def masks(self) -> list[bool]:
        """Whether each result is a masked array."""
        return [self.is_masked and name not in TALLIES for name, _ in self.request.results]

    def _refusal(self, name: str, is_empty: np.ndarray, place: Region) -> Exception:
        return refuse_empty(name)

    def check_not_empty(self, is_empty: np.ndarray, place: Region = ()) -> None:
        name = self.request.finish.lacks_identity
        if is_empty is not NONE_EMPTY and name and is_empty.any():
            raise self._refusal(name, is_empty, place)

    def _check(self, results: list[Array]) -> None:
        """The errors that depend on the values."""
        finish = self.request.finish
        if finish.marks_missing and _has_missing(results[0]):
            raise ValueError(finish.marks_missing)
        if finish.refuses_zero:
            name, error, message = finish.refuses_zero
            view = view_of(results[list(dict(self.request.results)).index(name)])
            if not (probe(view.home, ALL.bind, {"x": view})[0] if view.home else view.owner.all()):
                raise error(message)

    def is_filled(self, name: str) -> bool:
        """Whether an empty part gives the `fill_value` in that result."""
        return len(self.request.results) == 1 or name not in (*TALLIES, "indices")

    def _fill_empty(self, device: Device, results: list[Array], is_empty: np.ndarray) -> None:
        request = self.request
        # Otherwise only an empty part has no index.
        if request.skip_nan and request.finish.gives_index and _has_missing(results[0]):
            _fill(device, results[0], results[0] < 0, self.fill_value)
        for (name, _), result in zip(request.results, results, strict=True):
            if self.is_filled(name) and is_empty.any():
                _fill(device, result, is_empty, self.fill_value)

    def _mask(self, results: list[np.ndarray], is_empty: np.ndarray) -> np.ndarray:
        request, has_no_fill = self.request, self.fill_value is None
        if isinstance(request.statistic, Ranks):
            return np.isnan(results[0])
        if isinstance(request.statistic, Top):
            return (results[-1] < 0) & (~is_empty | has_no_fill)
        mask = is_empty & (has_no_fill and not request.takes_initial)
        return mask | (results[0] < 0) if request.finish.gives_index and has_no_fill else mask

    def finished(
        self, device: Device, outcome: Outcome, place: Region = (), *, to_host: bool
    ) -> list[Array]:
        """The results of the block at that place, still with the axes of an outcome."""
        (results, is_empty, _), cast = outcome, self.request.finish.delivered_as
        if to_host and not device.holds_host_arrays:
            results = [on_host(device, result) for result in results]
        if self.fill_value is None:
            self.check_not_empty(is_empty, place)
            self._check(results)
        if cast is not None:
            results = [r.astype(cast) if to_host else device.stage(r, cast) for r in results]
        if self.fill_value is not None:
            self._fill_empty(device, results, is_empty)
        if not self.is_masked:
            return results
        mask = np.empty(results[0].shape, bool)
        mask[...] = self._mask(results, as_leading(is_empty, mask.ndim))
        pairs = zip(results, self.masks, strict=True)
        return [np.ma.masked_array(r, mask.copy()) if has_mask else r for r, has_mask in pairs]

    def allocated(self, shape: Shape) -> list[np.ndarray]:
        """Host arrays for all the blocks of a fold whose results have that shape."""
        shape, kinds = shape + self.request.each, zip(self.dtypes, self.masks, strict=True)
        return [(np.ma.masked_all if masked else np.empty)(shape, dtype) for dtype, masked in kinds]

    def store(self, results: list[np.ndarray], block: Block, found: list[np.ndarray]) -> None:
        for result, part in zip(results, found, strict=True):
            result[block.place] = part

    def assembled(self, results: list[Array]) -> list[Array]:
        """The results of all the blocks together, which are on the host or on Dask."""
        return results

    def placed(self, results: list[Array]) -> list[Array]:
        """Views with the caller's axes, of arrays of any library."""
        rank, own_rank = len(self.shape), len(self.request.each)
        if results[0].ndim > rank + own_rank:
            results = [result.squeeze(self.dropped) for result in results]
        if own_rank and (place := self._place_of_each) < rank:
            order = *range(place), *range(rank, rank + own_rank), *range(place, rank)
            results = [result.transpose(order) for result in results]
        return results


class MatrixDelivery(Delivery):
    def assembled(self, results: list[Array]) -> list[Array]:
        """The two halves of a symmetric matrix came from different pieces, and may round apart."""
        if not self.request.is_symmetric:
            return results
        (matrix,), ((name, _),) = results, self.request.results
        is_lazy = not isinstance(matrix, np.ndarray)
        arrays = import_module("dask.array") if is_lazy else np
        where = arrays.ma.where if self.is_masked else arrays.where
        numbers = arrays.arange(matrix.shape[-1])
        matrix = where(numbers[:, None] <= numbers, matrix, matrix.swapaxes(-1, -2))
        if name == "correlation":
            matrix = where(numbers[:, None] == numbers, matrix * 0 + 1, matrix)
        return [matrix]


@dataclass
class PartsDelivery(Delivery):
    """The members, segments or groups lie along its axis. The k of top_k come last."""

    noun: str = ""

    @property
    def _place_of_each(self) -> int:
        return 0 if self.request.finish.each_at == "front" else len(self.shape)

    def _refusal(self, name: str, is_empty: np.ndarray, place: Region) -> Exception:
        first = place[self.axis].start if place else 0
        return refuse_empty_part(self.noun, first + is_empty.nonzero()[self.axis].min(), name)


class PlacesDelivery(Delivery):
    """That of scans and windows, whose kernels have written the fills."""

    @property
    def masks(self) -> list[bool]:
        return [self.is_masked] * len(self.request.results)

    def _mask(self, results: list[np.ndarray], is_empty: np.ndarray) -> np.ndarray:
        return is_empty | (isinstance(self.request.statistic, Ranks) and np.isnan(results[0]))


@dataclass(kw_only=True)
class LayerDelivery(Delivery):
    """The output lies in memory as x does. The statistics after it lack the reduced axes."""

    layer: Layer
    output: np.dtype
    order: list[int]  # of the axes in memory

    def _kept(self, values: Sequence) -> tuple:
        return tuple(value for axis, value in enumerate(values) if axis not in self.layer.axes)

    def allocated(self, shape: Shape) -> list[np.ndarray]:
        output = np.empty([shape[axis] for axis in self.order], self.output)
        kept = self._kept(shape) + (self.layer.groups,) * bool(self.layer.groups)
        return [output.transpose(np.argsort(self.order)), *(np.empty(kept, t) for t in self.dtypes)]

    def store(self, results: list[np.ndarray], block: Block, found: list[np.ndarray]) -> None:
        (region,) = block.pieces
        results[0][region] = found[0].view(self.output)
        for whole, statistic in zip(results[1:], found[1:], strict=True):
            whole[self._kept(region)] = statistic


class Bound(NamedTuple):
    fold: Fold
    delivery: Delivery
    operands: Operands  # as the fold takes them
