"""Bringing host data within a device's reach, a bounded piece at a time."""

import threading
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from functools import partial
from math import prod

import numpy as np

from .._backends.device import Device
from .._inputs.computed import Operands
from .._inputs.datasets import DatasetView, LastWindows
from .._inputs.views import View
from .._planning import cuts


def _arrays(views: Operands) -> list[View]:
    return [array for view in views.values() for array in view.arrays]


def datasets_in(views: Operands) -> list[View]:
    return [array for array in _arrays(views) if isinstance(array, DatasetView)]


def needs_copies(device: Device, views: Operands) -> bool:
    return not all(array.is_readable(device) for array in _arrays(views))


def copied_bytes(device: Device | None, views: Operands) -> int:
    """For each value. An array that is broadcast counts for little, since it is copied once."""

    def share(array: View) -> float:
        distinct = prod(n for n, step in zip(array.shape, array.strides, strict=True) if step)
        return array.dtype.itemsize * distinct / max(1, array.size)

    arrays = (
        [a for a in _arrays(views) if not a.is_readable(device)] if device else datasets_in(views)
    )
    return max(round(sum(map(share, arrays))), arrays[0].dtype.itemsize) if arrays else 0


def piece_bytes(device: Device | None, views: Operands) -> int:
    if datasets_in(views) or not device:
        return cuts.DATASET_PIECE_BYTES
    if not needs_copies(device, views):
        return cuts.IN_PLACE_PIECE_BYTES
    return cuts.CPU_PIECE_BYTES if device.limits.is_cpu else cuts.GPU_PIECE_BYTES


def storage_of(device: Device | None, views: Operands) -> cuts.Storage:
    """The chunks are those of the first dataset. With no device, only datasets count as copied."""
    x = views["x"].arrays[0]
    lead = next((view for view in datasets_in(views) if view.shape == x.shape), x)
    value_bytes, usual = copied_bytes(device, views) or x.dtype.itemsize, piece_bytes(device, views)
    layout = x.shape, lead.strides, lead.chunk_edges()
    return cuts.Storage(*layout, value_bytes, usual, cuts.MAX_GROWTH * usual)


class _Reading(threading.Thread):
    """It reads a piece into memory. An executor would take no work once the main thread ends."""

    def __init__(self, piece: Operands, windows: LastWindows) -> None:
        super().__init__()
        self.piece, self.windows = piece, windows
        self.error: Exception | None = None
        try:
            self.start()
        except RuntimeError:  # Python 3.12 starts no thread once the main one has ended.
            self.run()

    def wait(self) -> None:
        if self.ident is not None:
            self.join()

    def run(self) -> None:
        try:
            self.piece = {
                name: view.mapped(lambda array: array.in_memory(self.windows))
                for name, view in self.piece.items()
            }
        except Exception as error:
            self.error = error

    def result(self) -> Operands:
        self.wait()
        if self.error:
            raise self.error
        return self.piece


def _read_ahead(pieces: Iterable[Operands]) -> Generator[Operands, None, None]:
    """A dataset's next piece is read while this one is in use."""
    due, windows = None, LastWindows()
    try:
        for piece in pieces:
            if not (due or datasets_in(piece)):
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
            due.wait()


def fetched(
    device: Device, pieces: Iterable[Operands], casts: Mapping[str, np.dtype]
) -> Generator[Operands, None, None]:
    """Each piece where the device can read it. The caller lets go of one before it takes more."""

    def staged(name: str, array: View) -> View:
        return array.within_reach(device, casts.get(name), early=True)

    def copied(piece: Operands) -> Operands:
        return {name: view.mapped(partial(staged, name)) for name, view in piece.items()}

    with closing(_read_ahead(pieces)) as stream:
        if device.holds_host_arrays:  # Its kernels have ended by the time they return.
            yield from map(copied, stream)
            return
        in_flight = None
        # A piece is copied while the last one runs. Waiting then bounds what is in flight.
        for following in map(copied, stream):
            if in_flight:
                device.wait()
            yield (in_flight := following)
        device.wait()
