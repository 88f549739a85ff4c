"""Reducing an array in bounded pieces, when the device cannot read it as it is."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod

import numpy as np

from .._backends.device import Array, Device
from .._backends.select import namespace_of
from .._planning.problem import c_strides
from . import programs
from .accumulator import Accumulator
from .programs import Job

CPU_PIECE_BYTES = 2 << 20
GPU_PIECE_BYTES = 64 << 20
IN_PLACE_PIECE_BYTES = 256 << 20


def piece_shape(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    axes: tuple[int, ...],
    values: int,
    outputs: int,
    whole: Sequence[int] = (),
) -> tuple[int, ...]:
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


def _windows(
    shape: tuple[int, ...], piece: tuple[int, ...], among: list[int], within: tuple[slice, ...]
) -> Iterator[tuple[slice, ...]]:
    for starts in product(*(range(0, max(1, shape[axis]), piece[axis]) for axis in among)):
        cuts = {a: slice(s, s + piece[a]) for a, s in zip(among, starts, strict=True)}
        yield tuple(cuts.get(axis, whole) for axis, whole in enumerate(within))


def blocks_of(shape: tuple[int, ...], size: int) -> Iterator[tuple[slice, ...]]:
    """Windows of at most `size` values that follow one another in C order."""
    every = tuple(range(len(shape)))
    piece = piece_shape(shape, tuple(len(shape) - axis for axis in every), every, size, size)
    return (
        _windows(shape, piece, list(every), (slice(None),) * len(shape))
        if prod(shape)
        else iter(())
    )


class Pieces:
    """`staged_as` has the dtype that each operand is copied to, or None to read it in place."""

    def __init__(
        self,
        device: Device,
        job: Job,
        staged_as: tuple[np.dtype | None, ...],
        nan_as: int | None,
        *,
        on_host: bool,
        cuts_outputs: bool = True,
    ) -> None:
        self.device, self.job, self.staged_as, self.on_host = device, job, staged_as, on_host
        self.nan_as, x = nan_as, job.operands[0]
        copied = sum(dtype.itemsize for dtype in staged_as if dtype is not None)
        budget = CPU_PIECE_BYTES if device.limits.is_cpu else GPU_PIECE_BYTES
        values = budget // copied if copied else IN_PLACE_PIECE_BYTES // x.dtype.itemsize
        outputs = budget // (2 * job.recipe.spec.state_bytes)
        self.shape = x.shape
        whole = () if cuts_outputs else [a for a in range(x.ndim) if a not in job.axes]
        self.piece = piece_shape(x.shape, x.strides, job.axes, values, outputs, whole)

    def _job(self, window: tuple[slice, ...]) -> Job:
        def staged(piece: Array, dtype: np.dtype | None) -> Array:
            return piece if dtype is None else self.device.stage_early(piece, dtype)

        cuts = [None if whole is None else whole[(*window, ...)] for whole in self.job.operands]
        if self.nan_as is not None:
            arrays = namespace_of(cuts[0])
            cuts[0] = arrays.where(arrays.isnan(cuts[0]), self.nan_as, cuts[0])
        x, y, mask = map(staged, cuts, self.staged_as)
        return self.job._replace(operands=(x, y, mask))

    def first_job(self) -> Job:
        return self._job(tuple(slice(0, extent) for extent in self.piece))

    def accumulate(
        self, outputs: tuple[slice, ...], progress: Callable[[int], object]
    ) -> Accumulator:
        axes, index_strides = self.job.axes, c_strides(self.shape, self.job.axes)
        extents = [len(range(n)[cut]) for n, cut in zip(self.shape, outputs, strict=True)]
        shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(extents))
        total = Accumulator(self.device, self.job.recipe, shape, self.job.parameter)
        for window in _windows(self.shape, self.piece, list(axes), outputs):
            # This piece is copied while the last one runs. Waiting then bounds what is in flight.
            following = self._job(window)
            self.device.wait()
            job = self._in_flight = following
            total.add(job, self.shape, sum(window[a].start * index_strides[a] for a in axes))
            progress(job.operands[0].size)
        return total

    def run(self, shape: tuple[int, ...], progress: Callable[[int], object]) -> list[Array]:
        job, device, rank = self.job, self.device, len(self.shape)
        kept = [axis for axis in range(rank) if axis not in job.axes]
        full = tuple(self.shape[axis] if axis in kept else 1 for axis in range(rank))
        if self.on_host:
            results = [np.empty(full, dtype) for _, dtype in job.recipe.results]
        else:
            results, _ = programs.allocate_results(device, job.recipe, full, job.operands[0])
        everything = (slice(None),) * rank
        for outputs in _windows(self.shape, self.piece, kept, everything) if prod(full) else ():
            for result, part in zip(
                results, self.accumulate(outputs, progress).results(), strict=True
            ):
                result[outputs] = device.to_host(part) if self.on_host else part
        device.wait()
        return [result.reshape(shape) for result in results]
