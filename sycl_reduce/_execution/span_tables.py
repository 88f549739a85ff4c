"""The tables that cut members and long segments into spans."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backends.device import Device
from .._inputs.views import View, view_of
from .._kernels.abi import Position, Span
from .._planning.problem import Axis, simplify, size_of
from .._planning.requests import Request, Stored
from .._planning.spans import Listed

HOST_BYTES_PER_RUN = 400  # while a batch's tables are built
LONG_RUN = 256


class Tables(NamedTuple):
    listed: Listed
    views: dict[str, View]


class Runs(NamedTuple):
    """A batch as runs that each go along one axis."""

    runs: Span
    owners: np.ndarray  # the member of each
    scattered: tuple[
        int, ...
    ]  # members that are not listed, as in too many runs, which are left empty


def uploaded(device: Device, spans: Span) -> View:
    return view_of(device.stage(np.stack(np.broadcast_arrays(*spans), axis=1), np.dtype("i8")))


def cut(runs: Span, longest: int) -> tuple[Span, np.ndarray]:
    """Their spans, and how many each has."""
    counts = -(-runs.length // longest)
    whole = Span(*(np.repeat(np.broadcast_to(column, counts.shape), counts) for column in runs))
    start = (np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)) * longest
    return whole._replace(
        row=whole.row + start, length=np.minimum(whole.length - start, longest)
    ), counts


def _chosen(spans: Span, is_chosen: np.ndarray) -> Span:
    """Each keeps the place of its state."""
    places = np.flatnonzero(is_chosen)
    return Span(*(column[places] for column in spans))._replace(out=places - np.arange(len(places)))


def tables_of(
    device: Device, runs: Span, owners: np.ndarray, parts: int, longest: int, is_dense: np.ndarray
) -> Tables:
    """Run i belongs to part `owners[i]`, which never falls. Dense runs are parted from others."""
    spans, counts = cut(runs, longest)
    partials = np.bincount(owners, counts, parts).astype("i8")
    merges = Span(partials.cumsum() - partials, partials, np.arange(parts))
    listed = Listed(len(spans.row), parts, int(partials.max(initial=0)))
    tables, is_dense = {"listed": spans, "merges": merges}, np.repeat(is_dense, counts)
    if is_dense.any() and not is_dense.all():
        tables |= {"listed": _chosen(spans, ~is_dense), "dense": _chosen(spans, is_dense)}
        listed = listed._replace(dense=int(is_dense.sum()))
    return Tables(listed, {name: uploaded(device, table) for name, table in tables.items()})


@functools.lru_cache(maxsize=4096)
def _axes(
    request: Request, shape: tuple, stored: Stored
) -> tuple[Position, Axis, tuple[Axis, ...]]:
    """A member's start, the axis of its runs, and the others."""
    problem = simplify(request, shape, {"x": stored}, tuple(range(len(shape))))
    axes, longest = list(problem.reduced), np.argmax([axis.extent for axis in problem.reduced])
    run = axes.pop(next((i for i, axis in enumerate(axes) if axis.extent >= LONG_RUN), longest))
    return problem.start, run, tuple(axes)


def _runs(address: int, start: Position, run: Axis, others: Sequence[Axis]) -> list[tuple]:
    starts = [(address + start.x, start.reduced_index)]
    for extent, step in others:
        starts = [
            (x + n * step.x, i + n * step.reduced_index) for n in range(extent) for x, i in starts
        ]
    return [
        Span(0, run.extent, 0, x, run.stride.x, index, run.stride.reduced_index)
        for x, index in starts
    ]


def runs_of(request: Request, members: Sequence[View], is_alone: np.ndarray) -> Runs:
    layouts = [_axes(request, view.shape, view.stored._replace(misalignment=0)) for view in members]
    counts = np.array([size_of(others) for _, _, others in layouts], "i8")
    budget = max(4 << 20, sum(view.size * view.dtype.itemsize for view in members) // 200)
    order = counts.argsort(kind="stable")
    scattered = order[(counts[order] - 1).cumsum() > budget // HOST_BYTES_PER_RUN]
    scattered = np.union1d(scattered, np.flatnonzero(is_alone))
    counts[scattered] = 0
    parts = zip(members, layouts, counts, strict=True)
    rows = [row for view, layout, count in parts if count for row in _runs(view.address, *layout)]
    runs = Span(*np.array(rows, "i8").reshape(-1, len(Span._fields)).T)
    return Runs(runs, np.repeat(np.arange(len(members)), counts), tuple(scattered.tolist()))
