"""From what a fold computed to what its caller gets: errors, casts, fills, masks and axes."""

from typing import Any, NamedTuple

import numpy as np

from .._backends.device import Array, Device
from .._inputs.arguments import checked_fill_value, refuse_empty, refuse_empty_part
from .._inputs.views import view_of
from .._ops.extremes import MIN
from .._ops.totals import ALL
from .._ops.types import BOOL
from .._planning.cuts import Block, Shape
from .._planning.order_statistics import Ranks
from .._planning.requests import Request
from .folds.base import NONE_EMPTY, Outcome, as_leading
from .partitions import probe
from .work import on_host

# These say that there was no value, so they are neither filled nor masked.
TALLIES = ("count", "weight", "found")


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


class Delivery(NamedTuple):
    request: Request
    shape: Shape  # of the slices, as the caller gets them
    dropped: Shape = ()  # the axes of an outcome that the caller does not get
    axis: int = 0  # the first that is reduced
    noun: str = ""  # for a part, if the call has parts
    fill_value: Any = None
    is_masked: bool = False

    @property
    def result_shape(self) -> Shape:
        """With the axes of a slice's own results."""
        place = self._place_of_each
        return *self.shape[:place], *self.request.each, *self.shape[place:]

    @property
    def _place_of_each(self) -> int:
        """In a collection, the k of top_k come last."""
        places = {"front": 0} if self.noun else {"front": 0, "axis": self.axis}
        return places.get(self.request.each_at, len(self.shape))

    @property
    def dtypes(self) -> list[np.dtype]:
        cast = self.request.delivered_as
        return [dtype if cast is None else cast for _, dtype in self.request.results]

    @property
    def masks(self) -> list[bool]:
        """Whether each result is a masked array."""
        names, are_all = dict(self.request.results), self.noun == "window"
        return [self.is_masked and (are_all or name not in TALLIES) for name in names]

    def first_part_of(self, block: Block) -> int:
        return block.place[self.axis].start if self.noun else 0

    def check_not_empty(self, is_empty: np.ndarray, first_part: int = 0) -> None:
        if is_empty is not NONE_EMPTY and (name := self.request.lacks_identity) and is_empty.any():
            if not self.noun:
                raise refuse_empty(name)
            raise refuse_empty_part(
                self.noun, first_part + is_empty.nonzero()[self.axis].min(), name
            )

    def _check(self, results: list[Array]) -> None:
        """The errors that depend on the values."""
        request = self.request
        if request.marks_missing and _has_missing(results[0]):
            raise ValueError(request.marks_missing)
        if request.refuses_zero:
            name, error, message = request.refuses_zero
            view = view_of(results[list(dict(request.results)).index(name)])
            if not (probe(view.home, ALL.bind, {"x": view})[0] if view.home else view.owner.all()):
                raise error(message)

    def _fill_empty(self, device: Device, results: list[Array], is_empty: np.ndarray) -> None:
        request = self.request
        # Otherwise only an empty part has no index.
        if request.skip_nan and request.spec.family == "arg" and _has_missing(results[0]):
            _fill(device, results[0], results[0] < 0, self.fill_value)
        for (name, _), result in zip(request.results, results, strict=True):
            if is_filled(request, name) and is_empty.any():
                _fill(device, result, is_empty, self.fill_value)

    def _mask(self, results: list[np.ndarray], is_empty: np.ndarray) -> np.ndarray:
        request, is_empty = self.request, as_leading(is_empty, results[0].ndim)
        if self.noun == "window":
            return is_empty
        has_initial = request.initial is not None and request.number is None
        mask = is_empty & (self.fill_value is None and not has_initial)
        if isinstance(request.statistic, Ranks):
            return np.isnan(results[0])
        if request.spec.family == "top":
            return (results[-1] < 0) & (~is_empty | (self.fill_value is None))
        has_no_index = request.spec.family == "arg" and self.fill_value is None
        return mask | (results[-1] < 0) if has_no_index else mask

    def finished(
        self, device: Device, outcome: Outcome, first_part: int = 0, *, to_host: bool
    ) -> list[Array]:
        """A block's results, still with the axes of an outcome."""
        (results, is_empty, _), cast = outcome, self.request.delivered_as
        if to_host and not device.holds_host_arrays:
            results = [on_host(device, result) for result in results]
        if self.fill_value is None:
            self.check_not_empty(is_empty, first_part)
            self._check(results)
        if cast is not None:
            results = [r.astype(cast) if to_host else device.stage(r, cast) for r in results]
        if self.fill_value is not None:
            self._fill_empty(device, results, is_empty)
        if not self.is_masked:
            return results
        mask = np.empty(results[0].shape, bool)
        mask[...] = self._mask(results, is_empty)
        pairs = zip(results, self.masks, strict=True)
        return [np.ma.masked_array(r, mask.copy()) if has_mask else r for r, has_mask in pairs]

    def placed(self, results: list[Array]) -> list[Array]:
        """Views with the caller's axes, of arrays of any library."""
        rank, own_rank = len(self.shape), len(self.request.each)
        if results[0].ndim > rank + own_rank:
            results = [result.squeeze(self.dropped) for result in results]
        if own_rank and (place := self._place_of_each) < rank:
            order = *range(place), *range(rank, rank + own_rank), *range(place, rank)
            results = [result.transpose(order) for result in results]
        return results


def is_filled(request: Request, name: str) -> bool:
    """Whether an empty part gives the `fill_value` in that result."""
    return len(request.results) == 1 or name not in (*TALLIES, "indices")
