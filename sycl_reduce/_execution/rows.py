"""Calls that give a result for each segment or group of an array's rows."""

import operator
from collections.abc import Iterable, Iterator
from functools import partial
from math import prod

import numpy as np

from .._backends.device import Device
from .._inputs.arguments import checked_dtype
from .._inputs.computed import Operands
from .._inputs.views import View, copied, view_of
from .._ops.extremes import MINMAX
from .._ops.operation import Parts
from .._ops.types import I64
from .._planning import spans
from .._planning.groups import add_groups
from .._planning.plan import Builder
from .._planning.problem import by_rows
from . import span_tables
from .cache import cached
from .collections import CollectionJob, Division, check_room, span_policy, stored_of
from .fetching import fetched, piece_bytes, staging
from .pieces import Accumulator, Gathered, Pieces
from .programs import Program, Words, planned
from .work import Outcome, Slot, Work, emptiness, forms_of, probe

MAX_GROUPS = 1 << 40


def _range_of(device: Device, **views: View) -> list[int]:
    """The least and the greatest of x, or of x - y."""
    return probe(device, MINMAX.bind, views, skipna=False)


def _some(operands: Operands, rows: range) -> Operands:
    rank = len(operands["x"].shape)
    window = slice(rows.start, rows.stop), *[slice(None)] * (rank - 1)
    return {name: view.window(window) for name, view in operands.items()}


class RowsJob(CollectionJob):
    keys_name: str
    axis = 0

    def _checked(self, views: Operands) -> tuple[Operands, View]:
        """The operands, and the offsets or labels."""
        (keys,), name = views["keys"].arrays, self.keys_name
        if not views["x"].shape:
            raise ValueError(f"x needs a first axis to be reduced by {self.noun}")
        if keys.dtype.kind not in "iu" and keys.size:
            raise TypeError(f"{name} must be integers, not {keys.dtype}")
        if len(keys.shape) != 1:
            raise ValueError(f"{name} must have one axis, not shape {keys.shape}")
        operands, _ = self.operation.arranged(views, 0, False)
        return operands, keys if keys.size else keys.within_reach(self.device, I64)

    def _rows_in_a_piece(self, operands: Operands) -> int | None:
        """None if the device reads them all where they are."""
        if not (copied_bytes := staging(self.device, operands)):
            return None
        row_bytes = copied_bytes * max(1, prod(operands["x"].shape[1:]))
        return max(1, piece_bytes(self.device, operands) // row_bytes)

    def _fetched(self, operands: Operands, pieces: Iterable[range]) -> Iterator[Operands]:
        return fetched(self.device, map(partial(_some, operands), pieces))


def _by_offsets(work: Work, operands: Operands, offsets: View) -> Division:
    device, shape, forms = work.device, operands["x"].shape, forms_of(operands)
    rows, count = shape[0], offsets.size - 1
    ends = {"x": offsets.window([slice(1, None)]), "y": offsets.window([slice(-1)])}
    shortest, longest = _range_of(device, **ends) if count else (1, 0)
    if shortest < 0:
        _refuse_a_fall(device.to_host(offsets.owner))
    problem = cached((work, forms), lambda: by_rows(work.request, shape, stored_of(operands)))
    policy, listed = span_policy(work, problem, rows // max(1, count)), None
    views = {**operands, "offsets": offsets}
    if longest > (limit := spans.longest_span(policy)) and problem.outputs:
        listed, tables = span_tables.long_segments(device, offsets, rows, problem.outputs, limit)
        views |= tables

    def is_empty() -> np.ndarray:
        if mask := operands.get("mask"):
            return _by_offsets(emptiness(device), {"x": mask}, offsets).is_false()
        return np.diff(device.to_host(offsets.owner)) == 0 if shortest == 0 else np.array(False)

    def add(builder: Builder) -> None:
        spans.add_segments(builder, problem, policy, count, listed)

    return Division(work, (forms, policy, listed), add, (count, *shape[1:]), views, is_empty)


def _refuse_a_fall(offsets: np.ndarray) -> None:
    if (falls := np.diff(offsets) < 0).any():
        place = falls.argmax()
        raise ValueError(f"offsets must not fall, but do from entry {place} to {place + 1}")


def _lots(offsets: np.ndarray, most_rows: int) -> Iterator[range]:
    """Neighbouring segments that have no more rows together, or one that has."""
    _refuse_a_fall(offsets)
    first = 0
    while first < len(offsets) - 1:
        last = int(np.searchsorted(offsets, offsets[first] + most_rows, "right")) - 1
        yield (lot := range(first, max(first + 1, last)))
        first = lot.stop


class SegmentsJob(RowsJob):
    noun, keys_name = "segment", "offsets"

    def _with_offsets(self, views: Operands) -> tuple[Operands, View]:
        device, (operands, offsets) = self.device, self._checked(views)
        if not offsets.size:
            raise ValueError("offsets needs at least one entry: one more than there are segments")
        offsets = offsets.within_reach(device, checked_dtype(offsets.dtype))
        rows = operands["x"].shape[0]
        low, high = _range_of(device, x=offsets)
        if low < 0 or high > rows:
            raise ValueError(f"offset {low if low < 0 else high} is outside x's {rows} rows")
        if offsets.dtype != I64 or offsets.strides != (8,):
            offsets = view_of(device.arrays.ascontiguousarray(offsets.owner, dtype=I64))
        return operands, offsets

    def _lot(self, piece: Operands, ends: np.ndarray) -> Division:
        return _by_offsets(self.work, piece, view_of(ends - ends[0]).within_reach(self.device))

    def _first_division(self, parts: Parts, views: Operands) -> Division:
        operands, offsets = self._with_offsets(views)
        if (most := self._rows_in_a_piece(operands)) is None:
            return _by_offsets(self.work, operands, offsets)
        ends = self.device.to_host(offsets.owner)
        ends = np.minimum(ends[: next(_lots(ends, most), range(0)).stop + 1], ends[0] + most)
        (piece,) = self._fetched(operands, [range(ends[0], ends[-1])])
        return self._lot(piece, ends)

    def _reduce(self, parts: Parts, views: Operands, words: Words, *, asks_empty: bool) -> Outcome:
        operands, offsets = self._with_offsets(views)
        if (most := self._rows_in_a_piece(operands)) is None:
            return _by_offsets(self.work, operands, offsets).run(words, asks_empty=asks_empty)
        ends, row = self.device.to_host(offsets.owner), operands["x"].shape[1:]
        gathered = Gathered(self.work, (len(ends) - 1, *row))
        rows_of = {lot: range(ends[lot.start], ends[lot.stop]) for lot in _lots(ends, most)}
        fitting = {lot: rows for lot, rows in rows_of.items() if len(rows) <= most}
        for lot, piece in zip(fitting, self._fetched(operands, fitting.values()), strict=True):
            division = self._lot(piece, ends[lot.start : lot.stop + 1])
            own = {**words, "first_index": fitting[lot].start}
            gathered.put(slice(lot.start, lot.stop), division.run(own, asks_empty=asks_empty))
        for lot in rows_of.keys() - fitting.keys():
            pieces = Pieces(self.work._replace(axes=(0,)), _some(operands, rows_of[lot]))
            outcome = pieces.run((1, *row), words, rows_of[lot].start, asks_empty=asks_empty)
            gathered.put(slice(lot.start, lot.stop), outcome)
        return gathered.outcome


def _by_label(work: Work, views: Operands, count: int, into: Slot = Slot(0)) -> Division:  # noqa: B008
    """`views` has the labels too."""
    shape, labels = views["x"].shape, views["labels"]

    def add(builder: Builder) -> None:
        add_groups(builder, by_rows(work.request, shape, stored_of(views)), count, *into)

    def is_empty() -> np.ndarray:
        if (mask := views.get("mask")) is None:
            rows = labels.with_axes([0])
            true = copied(view_of(True), work.device).broadcast_to(rows.shape, "x")
            return _by_label(emptiness(work.device), {"x": true, "labels": rows}, count).is_false()
        return _by_label(emptiness(work.device), {"x": mask, "labels": labels}, count).is_false()

    return Division(work, (forms_of(views), into), add, (count, *shape[1:]), views, is_empty)


def _into_states(work: Work, views: Operands, count: int, into: Slot) -> Program:
    division = _by_label(work, views, count, into)
    key = "states", work, division.facts, count
    return cached(key, lambda: work.loaded(planned(work.device, work.policy, division.add)))


class GroupsJob(RowsJob):
    noun, keys_name = "group", "labels"

    def _with_labels(self, parts: Parts, views: Operands) -> tuple[Operands, int]:
        """And the number of groups."""
        operands, labels = self._checked(views)
        if labels.size != (shape := operands["x"].shape)[0]:
            raise ValueError(f"there are {labels.size} labels for x's {shape[0]} rows")
        largest = -1
        if labels.size and labels.is_readable(self.device):
            largest = _range_of(self.device, x=labels)[1]
        elif labels.size:
            largest = int(labels.to_numpy().max())
        asked = parts.num_groups
        count = max(0, largest + 1) if asked is None else operator.index(asked)
        if not 0 <= count <= MAX_GROUPS:
            raise ValueError(f"the number of groups must be from 0 to 2**40, not {count}")
        if largest >= count:
            raise ValueError(f"label {largest} is past num_groups={count}")
        return {**operands, "labels": labels.with_axes([0, *[None] * len(shape[1:])])}, count

    def _pieces(self, operands: Operands, count: int) -> list[range] | None:
        """Each costs a merge of every group's state, so it has at least as many rows."""
        if (most := self._rows_in_a_piece(operands)) is None:
            return None
        rows, most = operands["x"].shape[0], max(most, count)
        return [range(first, first + most) for first in range(0, max(1, rows), most)]

    def _first_division(self, parts: Parts, views: Operands) -> Division:
        operands, count = self._with_labels(parts, views)
        if pieces := self._pieces(operands, count):
            (operands,) = self._fetched(operands, pieces[:1])
        return _by_label(self.work, operands, count)

    def _reduce(self, parts: Parts, views: Operands, words: Words, *, asks_empty: bool) -> Outcome:
        operands, count = self._with_labels(parts, views)
        if (pieces := self._pieces(operands, count)) is None:
            return _by_label(self.work, operands, count).run(words, asks_empty=asks_empty)
        shape, is_empty = (count, *operands["x"].shape[1:]), np.array(True)
        check_room(self.work, shape)
        total = Accumulator(self.work, shape)
        for rows, piece in zip(pieces, self._fetched(operands, pieces), strict=True):
            total.add(partial(_into_states, self.work, piece, count), piece, rows.start)
            if asks_empty:
                is_empty = is_empty & _by_label(self.work, piece, count).is_empty()
        return Outcome(total.finish(shape, words), is_empty)
