"""Scans and moving windows along an axis that lies in several chunks."""

from functools import partial
from typing import Any, NamedTuple

import dask.array as da

from ..._execution.masked_results import lenient
from ..._execution.passes import Pass
from ..._execution.programs import KernelArguments
from ..._execution.reductions import initial_words
from ..._execution.running import filled, frame_of, moving_request
from ..._inputs.views import view_of
from ..._ops.operation import Parts
from ..._planning.scans import Frame
from .blockwise import blockwise
from .chunks import Boxed, Chunked, Reader, unboxed


class _Link(NamedTuple):
    """A chunk of a scan, which goes on from the total of the one before."""

    reader: Reader
    frame: Frame
    words: KernelArguments

    def scan(self, *given: Any) -> Boxed:
        earlier, blocks = given[: self.frame.resumes], given[self.frame.resumes :]
        work, views = self.reader.staged(blocks)
        with work.device.current():
            totals = {}
            if earlier:
                totals["earlier"] = view_of(earlier[0].arrays["total"]).within_reach(work.device)
            results = map(
                work.device.to_host, Pass(work, views, self.frame).run(self.words, **totals)
            )
            return Boxed(dict(zip([*dict(work.request.results), "total"], results, strict=True)))


def _block(axis: int, number: int, array: da.Array) -> da.Array:
    return array.blocks[(*[slice(None)] * axis, number)] if array.numblocks[axis] > 1 else array


def _chained(chunked: Chunked, frame: Frame) -> list[da.Array]:
    (axis,), request, chunks = chunked.reader.axes, chunked.reader.request, chunked.chunks
    words, earlier, parts, done = initial_words(request, chunked.call), list[da.Array](), [], 0
    order = slice(None, None, -1 if frame.reverse else 1)
    for number, length in list(enumerate(chunks[axis]))[order]:
        if length:
            part = chunked.with_arrays(partial(_block, axis, number))
            own = frame._replace(outputs=length, resumes=bool(earlier), gives_total=True)
            earlier = [
                part.mapped(_Link(part.reader, own, {**words, "first_index": done}).scan, *earlier)
            ]
            parts.append(unboxed(earlier[0], request, part.chunks))
            done += length
    return [da.concatenate(own[order], axis) for own in zip(*parts, strict=True)]


def _overlapped(chunked: Chunked, parts: Parts, frame: Frame) -> list[da.Array]:
    (axis,) = chunked.reader.axes
    depths = {axis: (frame.window - 1 - frame.lead, frame.lead)}
    wider = chunked.with_arrays(
        lambda a: da.overlap.overlap(a, depths, "none") if a.numblocks[axis] > 1 else a
    )
    return [
        da.overlap.trim_internal(own, depths, "none")
        for own in blockwise(wider, wider.chunks[axis], parts)
    ]


def along(chunked: Chunked, parts: Parts) -> list[da.Array]:
    chunked = (
        chunked.flattened() if parts.axis is None and len(chunked.reader.shape) != 1 else chunked
    )
    (axis,), shape = chunked.reader.axes, chunked.reader.shape
    request = moving_request(lenient(chunked.reader.request), has_fp64=True)
    request, frame = filled(
        request, frame_of(parts.keys, shape[axis]), parts.fill_value, has_fp64=True
    )
    chunked, parts = (
        chunked._replace(reader=chunked.reader._replace(request=request)),
        parts._replace(axis=axis),
    )
    if shape[axis] and not chunked.has_whole_slices:
        # An index must count from the axis's start.
        if 0 < frame.window <= shape[axis] and request.spec.family != "arg":
            return _overlapped(chunked, parts, frame)
        if not (
            frame.window
            or frame.lead
            or request.statistic
            or request.delivered_as
            or chunked.is_masked
        ):
            return _chained(chunked, frame)
    return blockwise(chunked.in_whole_slices(), [frame.outputs], parts)
