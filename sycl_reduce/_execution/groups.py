"""Calls that give a result for each group: through tables of states, or as sorted segments."""

import operator
from functools import partial
from typing import Any

import numpy as np

from .._backends.device import Device
from .._inputs.computed import Operands
from .._inputs.grouping import Grouping
from .._inputs.views import FORM, View, copied, view_of
from .._ops.operation import Parts
from .._planning import sorting
from .._planning.groups import add_groups, suits_tables
from .._planning.plan import Builder, Plan, check_allocation
from .cache import cached
from .collections import Division, Verdict
from .pieces import Accumulator
from .programs import KernelArguments, Program, planned
from .rows import IN_RESULTS, RowsJob, by_offsets, problem_of, range_of
from .work import Outcome, Shape, Slot, Work, emptiness, forms_of

ADVICE = "; a Grouping takes keys of any kind or size, from any device"


class TooManyGroupsError(ValueError, MemoryError):
    """It is a bad value, and the reason is memory."""


def check_label_count(labels: int, rows: int, axis: int | None) -> None:
    if labels != rows:
        raise ValueError(
            f"there are {labels} labels for x's {rows} rows along axis {axis}; "
            "labels, and the keys of a Grouping, need one for each"
        )


def _largest(device: Device, labels: View) -> int:
    if not labels.size:
        return -1
    return (
        range_of(device, labels)[1] if labels.is_readable(device) else int(labels.to_numpy().max())
    )


def _refuse_largest(device: Device, labels: View, count: int) -> None:
    if (largest := _largest(device, labels)) >= count:
        raise ValueError(f"label {largest} is past num_groups={count}")


def _sorted(
    device: Device, labels: View, count: int, verdict: Verdict
) -> tuple[dict[str, View], Plan]:
    def add(builder: Builder) -> None:
        sorting.add_sort(builder, labels.stored, labels.size, count)

    key = "sort", device, labels[FORM], count
    program = cached(key, lambda: Program(device, planned(device, None, add), {}))
    order, offsets = map(view_of, verdict.run(program, {"labels": labels}))
    return {"order": order, "offsets": offsets}, program.plan


def _in_tables(
    work: Work, operands: Operands, labels: View, count: int, verdict: Verdict | None
) -> Division:
    shape = operands["x"].shape
    views = {**operands, "labels": labels.with_axes([0, *[None] * len(shape[1:])])}

    def add(builder: Builder, into: Slot = IN_RESULTS) -> None:
        add_groups(builder, problem_of(work, views), count, *into)

    def is_empty() -> np.ndarray:
        mask = operands.get("mask") or copied(view_of(True), work.device).broadcast_to(
            shape[:1], "x"
        )
        return _in_tables(emptiness(work.device), {"x": mask}, labels, count, None).is_false()

    return Division(work, forms_of(views), add, (count, *shape[1:]), views, is_empty, verdict)


def _has_tables(work: Work, operands: Operands, count: int) -> bool:
    return suits_tables(problem_of(work, operands), work.device.limits, count, work.policy)


def by_label(work: Work, operands: Operands, labels: View, count: int) -> Division:
    """All are within the device's reach."""
    check_label_count(labels.size, operands["x"].shape[0], 0)  # Dask's chunks may not be as stated
    verdict = Verdict.new(work.device, partial(_refuse_largest, work.device, labels, count))
    if _has_tables(work, operands, count):
        return _in_tables(work, operands, labels, count, verdict)
    tables, plan = _sorted(work.device, labels, count, verdict)
    return by_offsets(work, operands, tables, labels.size, verdict, plan)


def _by_grouping(work: Work, operands: Operands, grouping: Grouping) -> Division:
    """It keeps its tables on each device, and they need no check."""
    device, count = work.device, len(grouping)

    def kept(name: str, make: Any) -> Any:
        if (device, name) not in grouping._on_devices:
            made = make()
            device.wait()  # any stream may use it from now on
            grouping._on_devices[device, name] = made
        return grouping._on_devices[device, name]

    def labels() -> View:
        return view_of(grouping._labels).within_reach(device)

    def tables() -> dict[str, View]:
        if grouping._offsets is not None:
            return {"offsets": view_of(grouping._offsets).within_reach(device)}
        return _sorted(device, labels(), count, Verdict.new(device, tuple))[0]

    if grouping._offsets is None and _has_tables(work, operands, count):
        division = _in_tables(work, operands, kept("labels", labels), count, None)
    else:
        division = by_offsets(work, operands, kept("tables", tables), grouping._largest)
    return (
        division if "mask" in operands else division._replace(is_empty=lambda: grouping._is_empty)
    )


class GroupsJob(RowsJob):
    noun, keys_name, advice = "group", "labels", ADVICE

    def _count(self, parts: Parts, labels: View, row: Shape, *, on_host: bool) -> int:
        asked = None if parts.num_groups is None else operator.index(parts.num_groups)
        if isinstance(parts.keys, Grouping):
            if asked not in (None, count := len(parts.keys)):
                raise ValueError(f"num_groups={asked}, but the Grouping has {count} groups")
        elif (count := max(0, _largest(self.device, labels) + 1) if asked is None else asked) < 0:
            raise ValueError(f"the number of groups must not be negative, as {count} is")
        try:
            self.work.check_room((count, *row), on_host=on_host)
            check_allocation(self.device.limits, 8 * count, f"the offsets of {count} groups")
            if count > sorting.MAX_GROUPS:
                raise MemoryError(f"there may be {sorting.MAX_GROUPS} groups")
        except MemoryError as error:
            culprit = f"label {count - 1}" if asked is None else f"num_groups={count}"
            raise TooManyGroupsError(
                f"{culprit} is too large: {error}; a Grouping numbers only the keys that occur"
            ) from None
        return count

    def _checked(self, parts: Parts, views: Operands) -> tuple[Operands, View, int]:
        """The operands, the labels and the number of groups."""
        operands, keys = self._operands(parts, views), parts.keys
        labels = view_of(keys._labels) if isinstance(keys, Grouping) else self._keys(keys, views)
        check_label_count(labels.size, (shape := operands["x"].shape)[0], parts.axis)
        return operands, labels, self._count(parts, labels, shape[1:], on_host=not views["x"].home)

    def _pieces(self, parts: Parts, operands: Operands, labels: View, count: int) -> list[range]:
        """Each costs a merge of every group's state, so it has at least as many rows."""
        rows, limit = labels.size, sorting.most_rows(self.device.limits)
        most = self._rows_in_a_piece(operands)
        has_labels = isinstance(parts.keys, Grouping) or labels.is_readable(self.device)
        is_in_order = isinstance(parts.keys, Grouping) and parts.keys._offsets is not None
        if most is None and (rows <= limit or is_in_order) and has_labels:
            return []
        most = min(max(most or limit, count), limit)
        return [range(first, first + most) for first in range(0, max(1, rows), most)]

    def _divisions(self, operands: Operands, labels: View, count: int, pieces: list[range]) -> Any:
        for rows, piece in zip(pieces, self._fetched(operands, pieces), strict=True):
            yield self._divided(labels, count, piece, rows)

    def _divided(self, labels: View, count: int, piece: Operands, rows: range) -> Division:
        own = labels.window([slice(rows.start, rows.stop)]).within_reach(self.device)
        return by_label(self.work, piece, own, count)

    def _whole(self, parts: Parts, operands: Operands, labels: View, count: int) -> Division:
        if isinstance(parts.keys, Grouping):
            return _by_grouping(self.work, operands, parts.keys)
        return by_label(self.work, operands, labels, count)

    def _first_division(self, parts: Parts, views: Operands) -> Division:
        checked = self._checked(parts, views)
        if pieces := self._pieces(parts, *checked):
            (division,) = self._divisions(*checked, pieces[:1])
            return division
        return self._whole(parts, *checked)

    def _reduce(
        self, parts: Parts, views: Operands, words: KernelArguments, *, asks_empty: bool
    ) -> Outcome:
        operands, labels, count = checked = self._checked(parts, views)
        if not (pieces := self._pieces(parts, *checked)):
            return self._whole(parts, *checked).run(words, asks_empty=asks_empty)
        shape, is_empty = (count, *operands["x"].shape[1:]), np.array(True)
        if self.request.statistic:
            divide = partial(self._divided, labels, count)
            return self._ranked_in_pieces(operands, count, divide, asks_empty=asks_empty)
        total = Accumulator(self.work, shape)
        for rows, division in zip(pieces, self._divisions(*checked, pieces), strict=True):
            total.add(partial(division.write_states, first_index=rows.start))
            if asks_empty:
                is_empty = is_empty & division.is_empty()
        return Outcome(total.finish(shape, words), is_empty)
