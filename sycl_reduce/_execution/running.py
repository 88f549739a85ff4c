"""Calls that give a result at every place along an axis: scans and moving windows."""

from collections.abc import Iterator
from contextlib import closing
from itertools import product
from math import prod
from typing import Any

import numpy as np

from .._backends.device import BYTE, Array
from .._inputs.arguments import checked_axes, checked_fill_value
from .._inputs.computed import Operands
from .._inputs.views import View, flattened, is_writable, overlaps, view_of, words_of
from .._ops.operation import Call, Moving, Reduction
from .._ops.quantiles import as_floats
from .._ops.types import F32, F64, I64
from .._planning import rolling
from .._planning.plan import Builder, Plan, Result
from .._planning.problem import c_strides
from .._planning.questions import Quantiles
from .._planning.running import MAX_WINDOW, Sweep, add_running, along_axis, total_bytes
from . import span_tables
from .cache import cached
from .fetching import Window, cuts_of, fetched, piece_bytes, staging
from .masked_results import lenient
from .programs import Program, Words, planned
from .reductions import bound, cast, initial_words
from .work import Work, emptiness, forms_of, placed, stored_of

ROWS_PER_HALO = 4  # a piece is at least so many windows long


def sweep_of(moving: Moving, length: int) -> Sweep:
    """A window is cut down to what the axis can fill. One that always has its start is a scan."""
    lead = min((moving.window - 1) // 2, length) if moving.center else -moving.with_initial
    back = min(moving.window - 1 - (moving.window - 1) // 2 * moving.center, length)
    window = back + lead + 1 if moving.window and (moving.center or back < length) else 0
    if window > MAX_WINDOW:
        raise ValueError(f"a window may take {MAX_WINDOW} values of an axis, not {window}")
    min_count = min(moving.min_count, length + 1, MAX_WINDOW + 1)
    return Sweep(length + moving.with_initial, window, lead, min_count, reverse=moving.reverse)


def filled(work: Work, sweep: Sweep, fill_value: Any) -> tuple[Work, Sweep]:
    """With what a short window gives. For NaN, integer results become floats."""
    request, floating = work.request, F64 if work.device.limits.has_fp64 else F32
    if not sweep.min_count and not request.question:
        return work, sweep
    for _, dtype in request.results if fill_value is not None else ():
        checked_fill_value(fill_value, dtype)
    value = np.asarray(np.nan if fill_value is None else fill_value).real
    with np.errstate(all="ignore"):
        single, double, integer = (words_of(value.astype(dtype))[0] for dtype in (F32, F64, I64))
    if isinstance(question := request.question, Quantiles):
        fill = single if request.spec.number_type == F32 else double
        question = question._replace(min_count=max(1, sweep.min_count), fill=fill)
        return work._replace(request=request._replace(question=question)), sweep
    if fill_value is None and any(dtype.kind not in "fc" for _, dtype in request.results):
        results = tuple(
            (name, dtype if dtype.kind in "fc" else floating) for name, dtype in request.results
        )
        work, sweep = (
            work._replace(request=request._replace(results=results)),
            sweep._replace(as_floats=floating.itemsize),
        )
        integer = single if floating == F32 else double
    return work, sweep._replace(fills=(single, double, integer))


class Pass:
    """One program, for operands that the device reads as they are."""

    def __init__(self, work: Work, views: Operands, sweep: Sweep, out: View | None = None) -> None:
        (axis,), shape, request = work.axes, views["x"].shape, work.request
        self.work, self.views, self.shape = (
            work,
            dict(views),
            (*shape[:axis], sweep.outputs, *shape[axis + 1 :]),
        )
        strides = c_strides(self.shape, tuple(range(len(shape))))
        if out:
            self.views[request.results[0][0]] = out
            strides = tuple(stride // out.dtype.itemsize for stride in out.strides)
        self.key = "running", work, forms_of(views), sweep, strides, bool(out)
        self.sweep, self.has_out = sweep, bool(out)
        self.problem = cached(
            self.key, lambda: along_axis(request, shape, stored_of(views), axis, strides, sweep)
        )
        if request.question:
            self.sweep = sweep._replace(window=sweep.window or max(1, shape[axis] - sweep.lead))
            self.views["listed"] = span_tables.uploaded(
                work.device, rolling.short_windows(self.problem, self.sweep)
            )

    def _add(self, builder: Builder) -> None:
        request = self.work.request
        if not self.has_out:
            builder.results += [
                Result(name, self.shape + request.each, dtype) for name, dtype in request.results
            ]
        if self.sweep.gives_total:
            builder.results.append(
                Result("total", (total_bytes(request, self.problem.outputs),), BYTE)
            )
        (rolling.add_rolling if request.question else add_running)(
            builder, self.problem, self.sweep
        )

    def plan(self) -> Plan:
        return planned(self.work.device, self.work.policy, self._add)

    def run(self, words: Words, **views: View) -> list[Array]:
        program: Program = cached((self.key, "program"), lambda: self.work.loaded(self.plan()))
        return program.run(self.views | views, words)


class RunningPieces:
    """Of host data. A window's piece has its neighbours' edges; a scan's goes on from a total."""

    def __init__(self, work: Work, views: Operands, sweep: Sweep) -> None:
        self.work, self.views, self.sweep, (self.axis,) = work, views, sweep, work.axes
        values = piece_bytes(work.device, views) // staging(work.device, views)
        columns = max(1, values // max(ROWS_PER_HALO * sweep.window, 16))
        self.cuts = cuts_of(views, work.axes, max(values, ROWS_PER_HALO * sweep.window), columns)

    def _parts(self) -> Iterator[tuple[Window, Window, Sweep]]:
        """Each piece's place in the results and in the operands."""
        axis, sweep, length = self.axis, self.sweep, self.views["x"].shape[self.axis]
        along = self.cuts[axis][:: -1 if sweep.reverse else 1]
        for block in product(
            *(own if a != axis else [slice(None)] for a, own in enumerate(self.cuts))
        ):
            for number, cut in enumerate(along):
                read, own = cut, sweep._replace(outputs=cut.stop - cut.start)
                if sweep.window:
                    read = slice(
                        max(0, cut.start + sweep.lead - sweep.window + 1),
                        min(length, cut.stop + sweep.lead),
                    )
                    own = own._replace(lead=cut.start + sweep.lead - read.start)
                else:
                    extra = sweep.outputs - length
                    own = own._replace(resumes=number > 0, gives_total=number < len(along) - 1)
                    own = own._replace(outputs=own.outputs + extra)
                    cut = slice(cut.start, cut.stop + extra)
                yield *((*block[:axis], s, *block[axis + 1 :]) for s in (cut, read)), own  # type: ignore[misc]

    def passes(self) -> Iterator[tuple[Window, int, Pass]]:
        parts = list(self._parts())
        pieces = (
            {name: view.window(read) for name, view in self.views.items()} for _, read, _ in parts
        )
        with closing(fetched(self.work.device, pieces)) as stream:
            for number, piece in enumerate(stream):
                place, read, sweep = parts[number]
                first = read[self.axis].start
                if sweep.reverse:
                    first = self.views["x"].shape[self.axis] - read[self.axis].stop
                yield place, first, Pass(self.work, piece, sweep)

    def run(self, words: Words, into: list[np.ndarray]) -> list[np.ndarray]:
        earlier: dict[str, View] = {}
        for place, first_index, own in self.passes():
            results = own.run({**words, "first_index": first_index}, **earlier)
            earlier = {"earlier": view_of(results.pop())} if own.sweep.gives_total else {}
            for whole, part in zip(into, results, strict=True):
                whole[place] = self.work.device.to_host(part)
        return into


def _can_write(out: View, work: Work, operands: Operands, sweep: Sweep) -> bool:
    """Whether kernels can write it as they go. A scan reads a value before it replaces it."""
    (_, dtype), *others = work.request.results
    size, is_scan = out.dtype.itemsize, not (sweep.window or sweep.lead)
    if others or work.request.question or work.request.delivered_as or out.dtype != dtype:
        return False
    return not any(step % size for step in (out.address % size, *out.strides)) and not any(
        overlaps(array, out)
        and not (is_scan and array[:4] == out[:4] and array.address == out.address)
        for view in operands.values()
        for array in view.arrays
    )


class RunningJob:
    noun = "place"

    def __init__(self, operation: Reduction, views: Operands, options: dict) -> None:
        if options.pop("axis") is not None or options.pop("keepdims"):
            raise TypeError("the op's own axis= and keepdims= do not apply to a scan or a window")
        self.operation, self.options = operation, options
        self.work = self._bound(views)
        self.on_host = views["x"].home is None

    def _bound(self, views: Operands) -> Work:
        work = bound(self.operation, views, dict(self.options), has_parts=True)
        if question := work.request.question:
            if not isinstance(question, Quantiles) or question.is_weighted:
                raise TypeError(
                    "of the order statistics, only unweighted quantiles can move along an axis"
                )
            work = work._replace(request=as_floats(work.request, work.device.limits.has_fp64))
        return work._replace(request=lenient(work.request))

    def _arranged(self, call: Call, views: Operands) -> tuple[Work, dict[str, Any], Sweep]:
        """With no axis, the operands are flattened if that needs no copy."""
        assert call.parts is not None
        operands, axis = self.operation.arranged(views, call.parts.axis, False)
        if axis is None or not operands["x"].shape:
            flat = {name: flattened(view) for name, view in operands.items()}
            operands, axis = (flat, axis or 0) if all(flat.values()) else (operands, -1)
        (axis,) = checked_axes(axis, len(shape := operands["x"].shape))
        sweep = sweep_of(call.parts.keys, shape[axis])
        if self.work.request.question and (sweep.window or shape[axis]) > rolling.MAX_RANKED_WINDOW:
            raise ValueError(
                f"a moving quantile's window may take {rolling.MAX_RANKED_WINDOW} values at most"
            )
        work, sweep = filled(self.work._replace(axes=(axis,)), sweep, call.parts.fill_value)
        return work, operands, sweep

    def plan(self, call: Call, views: Operands) -> Plan:
        work, operands, sweep = self._arranged(call, views)
        with work.device.current():
            if staging(work.device, operands):
                return next(RunningPieces(work, operands, sweep).passes())[2].plan()
            return Pass(work, operands, sweep).plan()

    def _swept(
        self, work: Work, operands: Operands, sweep: Sweep, words: Words, out: View | None = None
    ) -> list[Array]:
        (axis,), shape = work.axes, operands["x"].shape
        out = out if out and _can_write(out, work, operands, sweep) else None
        if staging(work.device, operands):
            shape = (*shape[:axis], sweep.outputs, *shape[axis + 1 :], *work.request.each)
            into = (
                [out.owner]
                if out
                else [np.empty(shape, dtype) for _, dtype in work.request.results]
            )
            return RunningPieces(work, operands, sweep).run(words, into)
        return Pass(work, operands, sweep, out).run(words) or [out and out.owner]

    def _flat(
        self, call: Call, work: Work, operands: Operands, words: Words, out: View | None
    ) -> list[Array]:
        """Each value alone goes into the result, in C order, and the scan is of that."""
        assert call.parts is not None
        (single,) = self._swept(work, operands, Sweep(operands["x"].shape[-1], 1), words)
        flat = view_of(single.reshape(-1))
        own, sweep = (
            self._bound({"x": flat})._replace(axes=(0,)),
            sweep_of(call.parts.keys, flat.size),
        )
        return self._swept(own, {"x": flat}, sweep, words, out or (None if sweep.lead else flat))

    def _mask(self, work: Work, operands: Operands, sweep: Sweep, call: Call) -> Any:
        """A scan keeps its input's mask, and a window that is too short is masked."""
        assert call.parts is not None
        if "mask" not in operands and not sweep.min_count:
            return False
        mask = operands.get("mask") or view_of(True).broadcast_to(operands["x"].shape, "x")
        own = sweep._replace(as_floats=0, fills=(0, 0, 0), min_count=max(1, sweep.min_count))
        own = own if sweep.min_count else own._replace(window=1, min_count=0)
        # Only what the mask lets through counts.
        views = {"x": mask, "mask": mask}
        (counts,) = self._swept(emptiness(work.device)._replace(axes=work.axes), views, own, {})
        return ~(counts if isinstance(counts, np.ndarray) else work.device.to_host(counts))

    def run(self, call: Call, views: Operands) -> Any:
        assert call.parts is not None
        (work, operands, sweep), out = self._arranged(call, views), views.get("out")
        assert out is None or isinstance(out, View)
        request, words, shape = work.request, initial_words(work.request, call), operands["x"].shape
        is_flat = call.parts.axis is None and len(shape) > 1
        own = [prod(shape) + call.parts.keys.with_initial] if is_flat else list(shape)
        own[0 if is_flat else work.axes[0]] += 0 if is_flat else call.parts.keys.with_initial
        if out and out.shape != (*request.each, *own):
            raise ValueError(
                f"out has shape {out.shape}, but the result has shape {(*request.each, *own)}"
            )
        if out and not is_writable(out.owner):
            raise ValueError("out is read-only")
        with work.device.current():
            results = (
                self._flat(call, work, operands, words, out)
                if is_flat
                else self._swept(work, operands, sweep, words, out)
            )
            results = placed(request, cast(work, results), None)
            if out and results[0] is not out.owner:
                (np if self.on_host else work.device.arrays).copyto(out.owner, results[0], "unsafe")
            if self.operation.gives_masked and self.on_host and call.parts.fill_value is None:
                mask = np.reshape(
                    self._mask(work, operands, sweep, call),
                    own if "mask" in operands or sweep.min_count else (),
                )
                if isinstance(given := call.arguments.get("out"), np.ma.MaskedArray):
                    given.mask = mask
                results = [
                    np.ma.masked_array(r, np.broadcast_to(mask, r.shape).copy()) for r in results
                ]
        return call.arguments["out"] if out else request.gather(results)
