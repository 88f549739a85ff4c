"""Calls that each chunk can answer alone, since it has whole slices or is a part of a sum."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from ..._backends.select import home_of
from ..._execution import calls
from ..._execution.masked_results import TALLIES
from ..._ops.operation import Call, Parts, Reduction
from ..._planning.requests import Request
from .chunks import Boxed, Chunked, Reader, unboxed


def _bare(bind: Callable[..., Request], *given: Any, **options: Any) -> Request:
    """Its results as they are, with their own axes last."""
    return bind(*given, **options)._replace(gather=tuple, each_at="back")


class _Task(NamedTuple):
    reader: Reader
    call: Call  # with no arrays

    def answer(self, *blocks: Any) -> Boxed:
        inputs, names = self.reader.inputs(blocks), dict(self.reader.request.results)
        arrays = {self.reader.parameters[name]: own for name, own in inputs.items()}
        results = calls.run(self.call._replace(arguments=self.call.arguments | arrays))
        on_host = (home.to_host(r) if (home := home_of(r)) else np.asanyarray(r) for r in results)
        return Boxed(dict(zip(names, on_host, strict=True)))


def blockwise(
    chunked: Chunked, along: Sequence[int] | None = None, parts: Parts | None = None, **changes: Any
) -> list[da.Array]:
    """`along` has the results' chunks on the reduced axis. By default a chunk gives one place."""
    (operation, arguments, *_), reader = chunked.call, chunked.reader
    assert isinstance(operation, Reduction)
    bare = Reduction(
        partial(_bare, operation.bind),
        operation.arrays,
        original=operation if chunked.is_masked else None,
    )
    arguments = arguments | dict.fromkeys(operation.arrays.values()) | {"where": True}
    arguments |= {"axis": None if parts else reader.axes, "keepdims": not parts} | changes
    boxes = chunked.mapped(_Task(reader, Call(bare, arguments, parts)).answer)
    chunks = [
        tuple(along) if along and axis in reader.axes else own
        for axis, own in enumerate(boxes.chunks)
    ]
    request, is_masked = reader.request, chunked.is_masked
    if request.delivered_as is not None:
        request = request._replace(results=((request.results[0][0], request.delivered_as),))
    return unboxed(
        boxes,
        request,
        chunks,
        [name for name, _ in request.results if is_masked and name not in TALLIES],
    )
