"""Bringing host data within a device's reach, a bounded piece at a time."""

import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise, product
from math import prod

import numpy as np

from .._backends.device import Device
from .._inputs.computed import Operands
from .._inputs.datasets import DatasetView, LastWindows
from .._inputs.views import View, stored_on
from .._planning.problem import ceil_div
from .work import Shape

CPU_PIECE_BYTES = 2 << 20
GPU_PIECE_BYTES = 64 << 20
DATASET_PIECE_BYTES = 16 << 20
MIN_FREE_CHUNK = 1 << 14  # values

Window = tuple[slice, ...]


def _arrays(views: Operands) -> list[View]:
    return [array for view in views.values() for array in view.arrays]


def _datasets(views: Operands) -> list[View]:
    return [array for array in _arrays(views) if isinstance(array, DatasetView)]


def staging(device: Device, views: Operands) -> int:
    """The bytes that are copied for each value."""
    unreadable = (array for array in _arrays(views) if not array.is_readable(device))
    return sum(stored_on(device, array.dtype).itemsize for array in unreadable)


def piece_bytes(device: Device, views: Operands) -> int:
    if _datasets(views):
        return DATASET_PIECE_BYTES
    return CPU_PIECE_BYTES if device.limits.is_cpu else GPU_PIECE_BYTES


def _piece_shape(
    shape: Shape, strides: Shape, axes: Shape, values: int, outputs: int, whole: Sequence[int] = ()
) -> Shape:
    """At most so many values and outputs, filling the fastest-varying axes first.

    The axes in `whole` are not cut, even if that takes more.
    """
    piece = [max(1, extent) if axis in whole else 1 for axis, extent in enumerate(shape)]
    values //= prod(piece)
    for axis in sorted(set(range(len(shape))) - set(whole), key=lambda axis: abs(strides[axis])):
        piece[axis] = max(1, min(shape[axis], values, values if axis in axes else outputs))
        values //= piece[axis]
        outputs //= 1 if axis in axes else piece[axis]
    return tuple(piece)


def _slices(starts: Sequence[int], extent: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *starts[1:], extent])]


def cuts_of(
    views: Operands,
    axes: Shape,
    values: int,
    outputs: int,
    whole: Sequence[int] = (),
    *,
    follows_chunks: bool = True,
) -> list[list[slice]]:
    """Along each axis, for pieces as in `_piece_shape`. They are whole chunks of a dataset."""
    x = views["x"].arrays[0]
    lead = next((view for view in _datasets(views) if view.shape == x.shape), x)
    edges = lead.chunk_edges() if follows_chunks else View.chunk_edges(lead)
    units = [
        ceil_div(extent, max(1, len(own))) or 1 for extent, own in zip(x.shape, edges, strict=True)
    ]
    kept_units = prod(unit for axis, unit in enumerate(units) if axis not in axes)
    grid, sizes = tuple(map(len, edges)), (values // prod(units), outputs // kept_units)
    # Large chunks read as well in any order, and a deep piece has fewer states to merge.
    is_free = prod(units) >= MIN_FREE_CHUNK
    strides = tuple(0 if is_free and a in axes else step for a, step in enumerate(lead.strides))
    piece = _piece_shape(grid, strides, axes, *sizes, whole)
    return [_slices(own[::n], extent) for own, n, extent in zip(edges, piece, x.shape, strict=True)]


def blocks_of(shape: Shape, size: int) -> Iterator[Window]:
    """Windows of at most `size` values that follow one another in C order."""
    every = tuple(range(len(shape)))
    piece = _piece_shape(shape, tuple(len(shape) - axis for axis in every), every, size, size)
    cuts = (_slices(range(0, extent, n), extent) for extent, n in zip(shape, piece, strict=True))
    return product(*cuts) if prod(shape) else iter(())


class _Reading(threading.Thread):
    """It reads a piece into memory. An executor would take no work once the main thread ends."""

    def __init__(self, piece: Operands, windows: LastWindows) -> None:
        super().__init__()
        self.piece, self.windows = piece, windows
        self.error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self.piece = {
                name: view.mapped(lambda array: array.in_memory(self.windows))
                for name, view in self.piece.items()
            }
        except Exception as error:
            self.error = error

    def result(self) -> Operands:
        self.join()
        if self.error:
            raise self.error
        return self.piece


def _read_ahead(pieces: Iterable[Operands]) -> Iterator[Operands]:
    """A dataset's next piece is read while this one is in use."""
    due, windows = None, LastWindows()
    try:
        for piece in pieces:
            if not _datasets(piece):
                yield piece
                continue
            ready = due and due.result()
            due = _Reading(piece, windows)
            if ready:
                yield ready
        if due:
            yield due.result()
    finally:
        if due:
            due.join()


def fetched(
    device: Device, pieces: Iterable[Operands], casts: Mapping[str, np.dtype] | None = None
) -> Generator[Operands, None, None]:
    """Each piece where the device can read it."""

    def staged(name: str, array: View) -> View:
        return array.within_reach(device, casts.get(name) if casts else None, early=True)

    in_flight = None
    for piece in _read_ahead(pieces):
        # This piece is copied while the last one runs. Waiting then bounds what is in flight.
        following = {n: view.mapped(partial(staged, n)) for n, view in piece.items()}
        if in_flight:
            device.wait()
        yield (in_flight := following)
    if in_flight and in_flight["x"].home is not piece["x"].home:
        device.wait()
