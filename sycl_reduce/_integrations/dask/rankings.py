"""Order statistics of slices that lie in several chunks."""

from functools import partial
from math import prod
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.graph_manipulation import bind

from ..._execution.masked_results import with_masks
from ..._execution.rankings import InRounds, piece_of_slices
from ..._execution.work import Shape, Work
from ..._functions.quantiles import top_k
from ..._inputs.arguments import result_shape
from ..._inputs.views import view_of
from ..._planning.crews import Slots
from ..._planning.order_statistics import Histogram, Top
from ..._planning.rounds import DIGIT_BITS, Extent, round_count
from .blockwise import blockwise
from .chunks import Boxed, Chunked, Reader, unboxed
from .states import as_it_is, is_empty

MIN_CHUNK_DEPTH = 4096  # a shallower chunk would be smaller than its counts
MAX_WHOLE_SLICE = 1 << 24


class _Round(NamedTuple):
    """A box holds the buffers of a block of slices: the counts, or else all the others."""

    reader: Reader
    number: int

    def _resumed(self, work: Work, kept: Shape, *boxes: Boxed) -> InRounds:
        depth = prod(self.reader.shape[axis] for axis in self.reader.axes)
        rounds = InRounds(work, Extent(Slots(prod(kept)), depth, DIGIT_BITS), kept)
        for box in boxes:
            rounds.views |= {
                name: view_of(work.device.stage(own, own.dtype)) for name, own in box.arrays.items()
            }
        return rounds

    def tally(self, *given: Any) -> Boxed:
        earlier, blocks = given[: self.number > 0], given[self.number > 0 :]
        work, views = self.reader.staged(blocks)
        kept = result_shape(views["x"].shape, work.axes, keepdims=True)
        with work.device.current():
            (rounds := self._resumed(work, kept, *earlier)).clear(self.number)
            rounds.read(self.number, piece_of_slices(work, views, views["x"].shape, 0))
            counts = work.device.to_host(rounds.views["counts"].owner)
        return Boxed({"counts": counts.view("i8").reshape(*kept, -1)})

    def narrow(self, counts: Boxed, *earlier: Boxed) -> Boxed:
        work = self.reader.work()
        with work.device.current():
            rounds = self._resumed(work, counts.arrays["counts"].shape[:-1], counts, *earlier)
            rounds.conclude(self.number)
            return Boxed(
                {
                    n: work.device.to_host(view.owner)
                    for n, view in rounds.views.items()
                    if n != "counts"
                }
            )


def _added(boxes: Any, computing_meta: bool = False, **_: Any) -> Any:
    if computing_meta:
        return boxes
    return Boxed({"counts": sum(box.arrays["counts"] for box in flatten([boxes]))})


def _in_rounds(chunked: Chunked, split_every: Any) -> list[da.Array]:
    reader, earlier = chunked.reader, list[da.Array]()
    meta = np.empty((0,) * len(reader.shape), object)
    for number in range(round_count(reader.request)):
        own = _Round(reader, number)
        # Each round computes the chunks anew, so that they need not all stay in memory.
        again = chunked._replace(arrays=list(bind(chunked.arrays, earlier))) if earlier else chunked
        options = {"keepdims": True, "split_every": split_every, "concatenate": False, "meta": meta}
        counts = da.reduction(
            again.mapped(own.tally, *earlier),
            as_it_is,
            _added,
            reader.axes,
            dtype=object,
            **options,
        )
        earlier = [da.map_blocks(own.narrow, counts, *earlier, meta=meta)]
    return unboxed(earlier[0], reader.request, earlier[0].chunks)


def _leading(select: Any, k: int, axis: int, values: np.ndarray, indices: np.ndarray) -> Boxed:
    """Of the chunks' own leaders, which lie in order along `axis` and then along the last."""
    values, indices = (
        np.moveaxis(own, axis, -2).reshape(*own.shape[:axis], 1, *own.shape[axis + 1 : -1], -1)
        for own in (values, indices)
    )
    values, places = select(np.ma.getdata(values), k, where=np.ma.getdata(indices) >= 0)
    return Boxed(
        {
            "values": values,
            "indices": np.where(places < 0, -1, np.take_along_axis(indices, places, -1)),
        }
    )


def _top(chunked: Chunked) -> list[da.Array]:
    request, (axis,) = chunked.reader.request, chunked.reader.axes
    values, indices = (own.rechunk({axis: -1}) for own in blockwise(chunked))
    starts = np.cumsum([0, *chunked.chunks[axis][:-1]]).reshape(-1, *[1] * (values.ndim - axis - 1))
    chunks = [(1,) if number == axis else own for number, own in enumerate(values.chunks[:-1])]
    own = partial(top_k, mode=chunked.call.arguments["mode"], device=chunked.reader.named_device)
    meta, indices = (
        np.empty((0,) * len(chunks), object),
        da.where(indices < 0, -1, indices + starts),
    )
    leaders = partial(_leading, own, request.statistic.k, axis)
    boxes = da.map_blocks(
        leaders, values, indices, chunks=chunks, drop_axis=values.ndim - 1, meta=meta
    )
    return unboxed(boxes, request, chunks)


def ranked(chunked: Chunked, split_every: Any) -> list[da.Array]:
    """With the reduced axes kept."""
    request, axes, chunks = chunked.reader.request, chunked.reader.axes, chunked.chunks
    if isinstance(statistic := request.statistic, Histogram):
        (counts,) = blockwise(chunked)
        return [counts.sum(axes, counts.dtype, True, split_every)]
    if isinstance(statistic, Top):
        is_divisible = (
            len(axes) == 1 and min(chunks[axes[0]]) >= statistic.k and not chunked.is_masked
        )
        return _top(chunked) if is_divisible else blockwise(chunked.in_whole_slices())
    is_shallow = prod(max(chunks[axis]) for axis in axes) < MIN_CHUNK_DEPTH
    is_short = prod(chunked.reader.shape[axis] for axis in axes) <= MAX_WHOLE_SLICE
    # Those need more than sums of counts.
    needs_more = statistic.is_weighted or len(request.results) > 1 or not all(request.each)
    if needs_more or (is_shallow and is_short):
        return blockwise(chunked.in_whole_slices())
    results = _in_rounds(chunked, split_every)
    return (
        with_masks(request, results, is_empty(chunked, True, split_every), da)
        if chunked.is_masked
        else results
    )
