"""Calls that give a result for each segment."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .._inputs.arguments import checked_dtype, checked_offsets
from .._inputs.computed import Operands
from .._inputs.views import View, view_of
from .._ops.operation import Parts
from .._ops.types import I64
from .collections import Division, Verdict
from .pieces import Gathered, Pieces
from .programs import KernelArguments
from .rows import RowsJob, by_offsets, some_rows
from .work import Outcome


def _lots(offsets: np.ndarray, most_rows: int) -> Iterator[range]:
    """Neighbouring segments that have no more rows together, or one that has."""
    first = 0
    while first < len(offsets) - 1:
        last = int(np.searchsorted(offsets, offsets[first] + most_rows, "right")) - 1
        yield (lot := range(first, max(first + 1, last)))
        first = lot.stop


class SegmentsJob(RowsJob):
    noun, keys_name = "segment", "offsets"

    def _offsets(self, parts: Parts, views: Operands) -> View:
        if not (offsets := self._keys(parts.keys, views)).size:
            raise ValueError("offsets needs at least one entry: one more than there are segments")
        return offsets.within_reach(self.device, checked_dtype(offsets.dtype))

    def _on_host(self, operands: Operands, offsets: View) -> np.ndarray:
        return checked_offsets(self.device.to_host(offsets.owner), operands["x"].shape[0])

    def _whole(self, operands: Operands, offsets: View) -> Division:
        device, check = self.device, partial(self._on_host, operands, offsets)
        if offsets.size == 1 or not operands["x"].size:
            check()  # no kernel will
        if offsets.dtype != I64 or offsets.strides != (8,):
            offsets = view_of(device.arrays.ascontiguousarray(offsets.owner, dtype=I64))
        rows, verdict = operands["x"].shape[0], Verdict.new(device, check)
        return by_offsets(self.work, operands, {"offsets": offsets}, rows, verdict)

    def _lot(self, piece: Operands, ends: np.ndarray) -> Division:
        offsets = view_of(ends - ends[0]).within_reach(self.device)
        return by_offsets(self.work, piece, {"offsets": offsets}, piece["x"].shape[0])

    def _first_division(self, parts: Parts, views: Operands) -> Division:
        operands, offsets = self._operands(parts, views), self._offsets(parts, views)
        ends = self._on_host(operands, offsets)
        if (most := self._rows_in_a_piece(operands)) is None:
            return self._whole(operands, offsets)
        ends = np.minimum(ends[: next(_lots(ends, most), range(0)).stop + 1], ends[0] + most)
        (piece,) = self._fetched(operands, [range(ends[0], ends[-1])])
        return self._lot(piece, ends)

    def _reduce(
        self, parts: Parts, views: Operands, words: KernelArguments, *, asks_empty: bool
    ) -> Outcome:
        operands, offsets = self._operands(parts, views), self._offsets(parts, views)
        x = operands["x"]
        self.work.check_room((offsets.size - 1, *x.shape[1:]), on_host=not x.home)
        if (most := self._rows_in_a_piece(operands)) is None:
            return self._whole(operands, offsets).run(words, asks_empty=asks_empty)
        ends, row = self._on_host(operands, offsets), operands["x"].shape[1:]
        if self.request.statistic:

            def divide(piece: Operands, rows: range) -> Division:
                own = view_of(np.clip(ends - rows.start, 0, len(rows))).within_reach(self.device)
                return by_offsets(self.work, piece, {"offsets": own}, len(rows))

            return self._ranked_in_pieces(operands, len(ends) - 1, divide, asks_empty=asks_empty)
        gathered = Gathered(self.work, (len(ends) - 1, *row))
        rows_of = {lot: range(ends[lot.start], ends[lot.stop]) for lot in _lots(ends, most)}
        fitting = {lot: rows for lot, rows in rows_of.items() if len(rows) <= most}
        for lot, piece in zip(fitting, self._fetched(operands, fitting.values()), strict=True):
            division = self._lot(piece, ends[lot.start : lot.stop + 1])
            own = {**words, "first_index": fitting[lot].start}
            gathered.put(slice(lot.start, lot.stop), division.run(own, asks_empty=asks_empty))
        for lot in rows_of.keys() - fitting.keys():
            pieces = Pieces(self.work._replace(axes=(0,)), some_rows(operands, rows_of[lot]))
            outcome = pieces.run((1, *row), words, rows_of[lot].start, asks_empty=asks_empty)
            gathered.put(slice(lot.start, lot.stop), outcome)
        return gathered.outcome
