"""One scan or moving window: as a single program, or piece by piece."""

from collections.abc import Iterator
from contextlib import closing
from itertools import product
from typing import Any

import numpy as np

from .._backends.device import BYTE, Array
from .._inputs.computed import Operands
from .._inputs.views import View, overlaps, view_of
from .._planning import rolling
from .._planning.plan import Builder, Plan, Result
from .._planning.problem import c_strides
from .._planning.scans import Frame, add_running, along_axis, total_bytes
from . import span_tables
from .cache import cached
from .fetching import Window, cuts_of, fetched, piece_bytes, staging
from .programs import KernelArguments, Program, planned
from .work import Shape, Work, add_results, forms_of, stored_of

ROWS_PER_HALO = 4  # a piece is at least so many windows long


def result_shape(shape: Shape, work: Work, frame: Frame) -> Shape:
    return tuple(frame.outputs if axis in work.axes else n for axis, n in enumerate(shape))


class Pass:
    """One program, for operands that the device reads as they are."""

    def __init__(self, work: Work, views: Operands, frame: Frame, out: View | None = None) -> None:
        (axis,), shape, request = work.axes, views["x"].shape, work.request
        self.work, self.views, self.shape = (
            work,
            dict(views),
            result_shape(shape, work, frame),
        )
        strides = c_strides(self.shape, tuple(range(len(shape))))
        if out:
            self.views[request.results[0][0]] = out
            strides = tuple(stride // out.dtype.itemsize for stride in out.strides)
        self.key = "running", work, forms_of(views), frame, strides, bool(out)
        self.frame, self.has_out = frame, bool(out)
        self.problem = cached(
            self.key, lambda: along_axis(request, shape, stored_of(views), axis, strides, frame)
        )
        if request.statistic:
            self.views["listed"] = span_tables.uploaded(
                work.device, rolling.short_windows(self.problem, self.frame)
            )

    def _add(self, builder: Builder) -> None:
        request = self.work.request
        if not self.has_out:
            add_results(builder, request, self.shape)
        if self.frame.gives_total:
            builder.add_result(Result("total", (total_bytes(request, self.problem.outputs),), BYTE))
        (rolling.add_rolling if request.statistic else add_running)(
            builder, self.problem, self.frame
        )

    def plan(self) -> Plan:
        return planned(self.work.device, self.work.policy, self._add)

    def run(self, words: KernelArguments, **views: View) -> list[Array]:
        program: Program = cached((self.key, "program"), lambda: self.work.loaded(self.plan()))
        return program.run(self.views | views, words)


class RunningPieces:
    """Of host data. A window's piece has its neighbours' edges; a scan's goes on from a total."""

    def __init__(self, work: Work, views: Operands, frame: Frame) -> None:
        self.work, self.views, self.frame, (self.axis,) = work, views, frame, work.axes
        values = piece_bytes(work.device, views) // staging(work.device, views)
        columns = max(1, values // max(ROWS_PER_HALO * frame.window, 16))
        self.cuts = cuts_of(views, work.axes, max(values, ROWS_PER_HALO * frame.window), columns)

    def _parts(self) -> Iterator[tuple[Window, Window, Frame]]:
        """Each piece's place in the results and in the operands."""
        axis, frame, length = self.axis, self.frame, self.views["x"].shape[self.axis]
        along = self.cuts[axis][:: -1 if frame.reverse else 1]
        for block in product(
            *(own if a != axis else [slice(None)] for a, own in enumerate(self.cuts))
        ):
            for number, cut in enumerate(along):
                read, own = cut, frame._replace(outputs=cut.stop - cut.start)
                if frame.window:
                    read = slice(
                        max(0, cut.start + frame.lead - frame.window + 1),
                        min(length, cut.stop + frame.lead),
                    )
                    own = own._replace(lead=cut.start + frame.lead - read.start)
                else:
                    # Only the first piece has a result of no values.
                    extra, skipped = (
                        (frame.outputs - length) * (not number),
                        (frame.outputs - length) * bool(number and not frame.reverse),
                    )
                    own = own._replace(resumes=number > 0, gives_total=number < len(along) - 1)
                    own = own._replace(outputs=own.outputs + extra, lead=-extra)
                    cut = slice(cut.start + skipped, cut.stop + skipped + extra)
                yield *((*block[:axis], s, *block[axis + 1 :]) for s in (cut, read)), own  # type: ignore[misc]

    def passes(self) -> Iterator[tuple[Window, int, Pass]]:
        parts = list(self._parts())
        pieces = (
            {name: view.window(read) for name, view in self.views.items()} for _, read, _ in parts
        )
        with closing(fetched(self.work.device, pieces)) as stream:
            for number, piece in enumerate(stream):
                place, read, frame = parts[number]
                first = read[self.axis].start
                if frame.reverse:
                    first = self.views["x"].shape[self.axis] - read[self.axis].stop
                yield place, first, Pass(self.work, piece, frame)

    def run(self, words: KernelArguments, into: list[np.ndarray]) -> list[np.ndarray]:
        earlier: dict[str, View] = {}
        for place, first_index, own in self.passes():
            results = own.run({**words, "first_index": first_index}, **earlier)
            earlier = {"earlier": view_of(results.pop())} if own.frame.gives_total else {}
            for whole, part in zip(into, results, strict=True):
                whole[place] = self.work.device.to_host(part)
        return into


def _can_write(out: View, work: Work, operands: Operands, frame: Frame) -> bool:
    """Whether kernels can write it as they go. A scan reads a value before it replaces it."""
    (_, dtype), *others = work.request.results
    size, is_scan = out.dtype.itemsize, not (frame.window or frame.lead)
    if others or work.request.statistic or work.request.delivered_as or out.dtype != dtype:
        return False
    return not any(step % size for step in (out.address % size, *out.strides)) and not any(
        overlaps(array, out)
        and not (is_scan and array[:4] == out[:4] and array.address == out.address)
        for view in operands.values()
        for array in view.arrays
    )


def swept(
    work: Work, operands: Operands, frame: Frame, words: KernelArguments, out: Any = None
) -> list[Array]:
    """It writes `out` if it can, and that is then the one result."""
    out = out if out and _can_write(out, work, operands, frame) else None
    if staging(work.device, operands) and operands["x"].size:
        shape = result_shape(operands["x"].shape, work, frame) + work.request.each
        into = [out.owner] if out else [np.empty(shape, dtype) for _, dtype in work.request.results]
        return RunningPieces(work, operands, frame).run(words, into)
    out = out if out and out.is_readable(work.device) else None
    return Pass(work, operands, frame, out).run(words) or [out and out.owner]
