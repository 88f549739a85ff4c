"""Arrays that are read a window at a time: h5py's, netCDF4's, Zarr's and Dask's."""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from .._backends.device import Device
from .containers import as_declared, values_and_mask
from .views import View, view_of

# netCDF4 crashes if two threads are in it, whatever their files, and h5py may share its HDF5.
HDF5_LOCK = threading.RLock()
NOT_IN_MEMORY = -1  # a dataset's misalignment, so that no array in memory has the same form


def _is_xarray(data: Any) -> bool:
    return hasattr(data, "sizes") and hasattr(data, "dims")


def is_dataset(data: Any) -> bool:
    if _is_xarray(data):
        return hasattr(data, "dtype") and data.chunks is not None
    is_chunked = hasattr(data, "chunks") or hasattr(data, "chunking")
    return is_chunked and hasattr(data, "dtype") and all(getattr(data, "shape", ()) or [0])


def measured(data: Any) -> Any:
    """Return the array with a known shape. Dask may have to compute its chunks' sizes first."""
    data = data.data if _is_xarray(data) else data
    return data.copy().compute_chunk_sizes() if np.isnan(data.shape).any() else data


class Dataset:
    """An array that is read on demand. It caches nothing, so each call sees the present values."""

    def __init__(self, source: Any, *, takes_mask: bool = True) -> None:
        self.source, self.token = source, os.urandom(16).hex()  # the name of its tasks in Dask
        self.shape: tuple[int, ...] = tuple(source.shape)
        # netCDF4 scales what it reads, so only a sample tells the dtype.
        is_lazy = hasattr(source, "__dask_graph__")
        sample = source._meta if is_lazy else self._window((slice(1),) * len(self.shape))
        values, mask = values_and_mask(sample)
        self.dtype = source.dtype if is_lazy else values.dtype
        self.has_mask = takes_mask and (mask is not None or getattr(source, "mask", None) is True)
        self.advice = (
            "give its array a masked meta" if takes_mask else "they cannot be skipped here"
        )
        # With a gap after each axis, a stride or an address names its axis and its index.
        self.strides = tuple(
            prod(n + 1 for n in self.shape[a + 1 :]) for a in range(len(self.shape))
        )

    @property
    def identity(self) -> Hashable:
        return id(self.source), self.shape, self.dtype, self.has_mask

    def chunks(self, axis: int) -> int | tuple[int, ...]:
        """Return the length of the chunks along an axis, as one number or one for each chunk."""
        source = self.source
        chunks = (
            source.chunking() if hasattr(source, "chunking") else getattr(source, "chunks", None)
        )
        return 1 if chunks in (None, "contiguous") else chunks[axis]

    def _window(self, cuts: Any) -> Any:
        uses_hdf5 = type(self.source).__module__.startswith(("netCDF4", "h5py"))
        with HDF5_LOCK if uses_hdf5 else nullcontext():
            return self.source[cuts]

    def read(self, cuts: Any) -> tuple[np.ndarray, np.ndarray]:
        """Read a region, and return its values and its mask."""
        values, mask = values_and_mask(self._window(cuts))
        if mask is not None and not self.has_mask and mask.any():
            raise TypeError(f"a chunk has masked values: {self.advice}")
        mask = np.broadcast_to(False if mask is None else mask, values.shape)
        return as_declared(values, self.dtype), mask


class Column:
    """One column of a dataset with two axes, as a dataset of its own."""

    def __init__(self, table: Dataset, number: int) -> None:
        self.table, self.number = table, number
        self.shape, self.dtype, self.chunks = table.shape[:1], table.dtype, (table.chunks(0),)

    def __getitem__(self, cuts: tuple[slice]) -> np.ndarray:
        values, mask = self.table.read((*cuts, slice(self.number, self.number + 1)))
        return np.ma.masked_array(values[:, 0], mask[:, 0]) if self.table.has_mask else values[:, 0]


class LastWindows:
    """What one call last read of each dataset. A window's values and mask then take one read."""

    def __init__(self) -> None:
        self._by_source: dict[Hashable, tuple] = {}

    def read(self, dataset: Dataset, cuts: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray]:
        if (last := self._by_source.pop(dataset.identity, None)) is None or last[0] != cuts:
            del last  # free its memory before the next window is read
            last = cuts, dataset.read(cuts)
        self._by_source[dataset.identity] = last
        return last[1]


class DatasetView(View):
    """A dataset's values or its mask. Its address and strides count places in the dataset."""

    __slots__ = ()

    @staticmethod
    def of(dataset: Dataset, *, is_mask: bool = False) -> DatasetView:
        dtype, owner = np.dtype("?") if is_mask else dataset.dtype, (dataset, is_mask)
        return DatasetView(None, dtype, dataset.shape, dataset.strides, NOT_IN_MEMORY, 0, 0, owner)

    @property
    def identity(self) -> Hashable:
        dataset, is_mask = self.owner
        return dataset.identity, is_mask, self.address, self.shape, self.strides

    def is_readable(self, device: Device) -> bool:
        return False

    def window(self, cuts: Sequence[slice]) -> View:
        return super().window(cuts)._replace(misalignment=NOT_IN_MEMORY)

    @property
    def _axes(self) -> list[int | None]:
        """The dataset's axis behind each axis of the view, or None for a new or broadcast one."""
        return [self.owner[0].strides.index(step) if step else None for step in self.strides]

    @property
    def _corner(self) -> list[int]:
        dataset = self.owner[0]
        return [
            self.address // s % (n + 1) for s, n in zip(dataset.strides, dataset.shape, strict=True)
        ]

    def chunk_edges(self) -> list[Sequence[int]]:
        found: list[Sequence[int]] = []
        for axis, extent in zip(self._axes, self.shape, strict=True):
            chunks, start = (
                (1, 0) if axis is None else (self.owner[0].chunks(axis), self._corner[axis])
            )
            if isinstance(chunks, tuple):
                found.append(
                    [0, *(e - start for e in accumulate(chunks) if 0 < e - start < extent)]
                )
            else:
                found.append(range(-(start % chunks), extent, chunks))
        return found

    def in_memory(self, windows: LastWindows | None = None) -> View:
        (dataset, is_mask), axes = self.owner, self._axes
        extents = dict(zip(axes, self.shape, strict=True))
        cuts = tuple(slice(at, at + extents.get(axis, 1)) for axis, at in enumerate(self._corner))
        array = (windows or LastWindows()).read(dataset, cuts)[is_mask]
        if array.shape != tuple(cut.stop - cut.start for cut in cuts):
            raise ValueError(f"the dataset no longer has the shape {dataset.shape}")
        return view_of(array).with_axes(axes).broadcast_to(self.shape, "x")


def unmasked_view(data: Any) -> View:
    """Make a view of an argument whose masked values cannot be skipped, and so are an error."""
    if is_dataset(data):
        return DatasetView.of(Dataset(measured(data), takes_mask=False))
    return view_of(data)


class _RowsInOrder:
    """A dataset whose rows are those of a view, in another order."""

    def __init__(self, view: View, axis: int, order: np.ndarray) -> None:
        self.view, self.axis, self.order, self.shape = view, axis, order, view.shape
        counts = zip(view.shape, map(len, view.chunk_edges()), strict=True)
        self.chunks = [1 if a == axis else -(-n // count) for a, (n, count) in enumerate(counts)]

    def __getitem__(self, cuts: tuple[slice, ...]) -> np.ndarray:
        rows, before, after = self.order[cuts[self.axis]], cuts[: self.axis], cuts[self.axis + 1 :]
        found = np.empty(self.view.window(cuts).shape, self.view.dtype)
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
        for start, stop in pairwise([*starts, len(rows)]):
            run = slice(int(rows[start]), int(rows[start]) + stop - start)
            values = self.view.window((*before, run, *after)).in_memory().to_numpy()
            found[(*[slice(None)] * self.axis, slice(start, stop))] = values
        return found


def rows_in_order(view: View, axis: int, order: np.ndarray) -> View:
    """Return a view of the rows in `order`. Nothing is read until a piece of it is needed."""
    is_broadcast = not view.strides[axis]
    return view if is_broadcast else DatasetView.of(Dataset(_RowsInOrder(view, axis, order)))
