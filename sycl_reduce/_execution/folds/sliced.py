"""Folds that give results for slices, whose values may lie in many pieces."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from ..._backends.device import Array, Device
from ..._inputs.arguments import result_shape
from ..._inputs.computed import Operands
from ..._planning.arguments import FIRST_INDEX
from ..._planning.cuts import Block, Needs, Shape, length_of
from ..._planning.order_statistics import Top
from ..._planning.plan import Plan
from ..._planning.problem import c_strides
from ..accumulators import Accumulator, Arrays, Feed, accumulator_for
from ..partitions import ByAxes, Partition
from ..programs import KernelArguments, Program
from .base import NONE_EMPTY, Carry, Fold, Outcome, Piece, as_leading


class Saved(NamedTuple):
    """An accumulator on the host."""

    shape: Shape
    arrays: Arrays
    depth: int
    is_empty: np.ndarray

    @staticmethod
    def of(state: Accumulator) -> "Saved":
        return Saved(state.shape, state.saved(), state.depth, state.is_empty)


@dataclass
class SlicedFold(Fold):
    """Its partition says what the slices are, and its accumulator what is kept of each."""

    @abstractmethod
    def partition(self, piece: Piece) -> Partition: ...

    @property
    def longest(self) -> int:
        """No slice has more values."""
        return prod(self.shape[axis] for axis in self.axes)

    @property
    def slices_in_a_column(self) -> int:
        """Those that are being accumulated at one time."""
        return 1

    def in_operands_order(self, array: Array) -> Array:
        """A view of an array that has a partition's axes."""
        return array

    def needs(self) -> Needs:
        kind, request = accumulator_for(self.request), self.request
        size = request, self.slices_in_a_column, self.longest
        each_bytes = prod(request.each) * sum(dtype.itemsize for _, dtype in request.results)
        result_bytes = self.slices_in_a_column * each_bytes
        if request.sorts_slices:
            return Needs(self.axes, self.longest, 0, result_bytes, least_depth=max(1, self.longest))
        return Needs(self.axes, self.longest, kind.nbytes(*size), result_bytes, kind.rounds(*size))

    def rounds(self, block: Block) -> int:
        if len(block.pieces) == 1:
            return 1
        slices = prod(map(length_of, block.place))
        return accumulator_for(self.request).rounds(self.request, slices, self.longest)

    def plan(self, piece: Piece) -> Plan:
        return self.partition(piece).plan()

    def _arguments(self, piece: Piece) -> KernelArguments:
        if not (piece.region and self.request.spec.needs_index) or self.request.statistic:
            return self.arguments
        strides = c_strides(self.shape, self.axes)
        first_index = sum(piece.region[axis].start * strides[axis] for axis in self.axes)
        return {**self.arguments, FIRST_INDEX: first_index}

    def _results(self, piece: Piece, partition: Partition) -> list[Array]:
        results = partition.results(self._arguments(piece), waits=bool(piece.region))
        if not (piece.region and self.axes and isinstance(self.request.statistic, Top)):
            return results
        # The kernels rank places within the piece, since those of the whole may not fit their keys.
        values, places = map(piece.device.to_host, results)
        extents = [max(1, length_of(piece.region[axis])) for axis in self.axes]
        within = zip(self.axes, np.unravel_index(np.maximum(places, 0), extents), strict=True)
        strides = c_strides(self.shape, self.axes)
        indices = sum((piece.region[axis].start + at) * strides[axis] for axis, at in within)
        return [values, np.where(places < 0, -1, indices)]

    def _is_empty(self, piece: Piece, partition: Partition) -> np.ndarray:
        return partition.is_empty()

    def _outcome(self, results: list[Array], is_empty: np.ndarray) -> Outcome:
        if self.finds_empty:
            is_empty = self.in_operands_order(as_leading(is_empty, len(self.shape)))
        return Outcome(list(map(self.in_operands_order, results)), is_empty)

    def whole(self, piece: Piece, carry: Carry) -> Outcome:
        results = self._results(piece, partition := self.partition(piece))
        return self._outcome(
            results, self._is_empty(piece, partition) if self.finds_empty else NONE_EMPTY
        )

    def _accumulator(self, device: Device, shape: Shape) -> Accumulator:
        return accumulator_for(self.request)(self.work(device), shape, self.longest)

    def read(self, number: int, piece: Piece, state: Accumulator | None) -> Accumulator:
        """Add a piece to the state of its block, in the round of that number."""
        partition = self.partition(piece)
        state = state or self._accumulator(piece.device, partition.shape)
        results = partial(self._results, piece, partition)
        state.read(number, Feed(partition, self._arguments(piece), results))
        if not number:
            state.depth += partition.depth
            if self.finds_empty and state.is_empty.any():
                state.is_empty = state.is_empty & as_leading(
                    self._is_empty(piece, partition), len(self.shape)
                )
        return state

    def merged(self, number: int, device: Device, saved: Sequence[Saved]) -> Accumulator:
        state = self._accumulator(device, saved[0].shape)
        state.load(number, [each.arrays for each in saved])
        for each in saved:
            state.depth += 0 if number else each.depth
            state.is_empty = state.is_empty & each.is_empty
        return state

    def outcome(self, state: Accumulator) -> Outcome:
        """After the last round has been concluded."""
        is_empty = np.asarray(state.is_empty) if self.finds_empty else NONE_EMPTY
        return self._outcome(state.results(self.arguments), is_empty)


@dataclass
class AxesFold(SlicedFold):
    @property
    def result_shape(self) -> Shape:
        return result_shape(self.shape, self.axes, keepdims=True)

    def partition(self, piece: Piece) -> ByAxes:
        has_indices = self.request.spec.needs_index and not self.request.statistic
        whole = self.shape if has_indices else None
        return ByAxes(self.work(piece.device), piece.operands, self.axes, whole)

    def shaped(self, device: Device, operands: Operands, shape: Shape) -> ByAxes:
        partition = self.partition(Piece(device, operands))
        partition.shape = shape
        return partition

    def direct(self, device: Device, operands: Operands, shape: Shape) -> Program | None:
        return (partition := self.shaped(device, operands, shape)).program(partition.launches())


class StatesFold(AxesFold):
    """Its result has the states of all the slices in planes, so it must be one block."""

    def needs(self) -> Needs:
        kept = tuple(axis for axis in range(len(self.shape)) if axis not in self.axes)
        return Needs(kept, columns := prod(self.result_shape), least_depth=max(1, columns))
