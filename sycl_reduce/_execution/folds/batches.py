"""A result for each member of a batch."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._backends.device import Device
from ..._inputs.computed import Operands
from ..._inputs.views import View
from ..._ops.operation import Reduction
from ..._ops.parts import ByMember
from ..._planning.arguments import member_operand
from ..._planning.collections import members
from ..._planning.cuts import Block, Region, Shape, neighbours_that_fit
from ..._planning.plan import Add, Builder, StatePlace
from ..._planning.policy import TilePolicy
from ..cache import cached
from ..fetching import copied_bytes, needs_copies, piece_bytes
from ..operands import operand_views, without_masks
from ..partitions import Launches, Partition
from ..work import Work, finding_values, forms_of, stored_of, uploaded
from .base import BlockFold, Piece
from .sliced import AxesFold, SlicedFold

MAX_KEPT_TABLES = 16  # by one TensorRefArray, each for another reduction


def _described(member: Operands) -> members.Member:
    addresses = {name: view.address for name, view in member.items()}
    return members.Member(member["x"].shape, stored_of(member), addresses)


def _listed(work: Work, runs: members.Runs, models: dict[str, View]) -> Launches:
    """The members' operands have the dtypes of the models."""

    def policy_for(key: Hashable, add: Add) -> TilePolicy:
        return cached(("policy", work, key), work.plan, add, models).policy

    dtypes = {name: view.dtype for name, view in models.items()}
    key, add, tables = members.listed(work.request, work.device.limits, runs, dtypes, policy_for)
    return Launches(key, lambda builder, _: add(builder), models | uploaded(work.device, tables))


@dataclass(eq=False)
class ByTable(Partition):
    """A table has the members' addresses. One that it cannot describe has launches of its own."""

    work: Work
    listed: Launches
    find_empty: Callable[[], Any]
    shape: Shape

    def launches(self) -> Launches:
        return self.listed

    def is_empty(self) -> np.ndarray:
        return self.find_empty()


def _tabled(work: Work, batch: Sequence[Operands], first: View) -> ByTable:
    """`first` says what kind of memory the results are in."""
    models = {name: view.arrays[0] for name, view in (batch[0] if batch else {}).items()}
    models["x"] = first._replace(dtype=models.get("x", first).dtype)
    described = list(map(_described, batch))
    runs, alone = members.runs_of(work.request, described, {n: v.dtype for n, v in models.items()})
    listed = _listed(work, runs, models) if not alone or len(alone) < len(batch) else None
    views = {member_operand(name, n): view for n in alone for name, view in batch[n].items()}

    def add(builder: Builder, into: StatePlace) -> None:
        if listed:
            listed.add(builder, into)
        for number in alone:
            members.add_alone(builder, work.request, number, described[number])

    def is_empty() -> np.ndarray:
        found = np.array([not member["x"].size for member in batch], bool)
        if masked := [number for number, member in enumerate(batch) if "mask" in member]:
            masks = [{"x": batch[number]["mask"]} for number in masked]
            found[masked] = _tabled(finding_values(work.device), masks, first).is_false()
        return found

    key = listed and listed.key, forms_of(views)
    kept_bytes = sum(view.kept_bytes for member in batch for view in member.values())
    views |= {"x": first, "members": first._replace(owner=batch, kept_bytes=kept_bytes)}
    launches = Launches(key, add, {**(listed.views if listed else {}), **views})
    return ByTable(work, launches, is_empty, (len(batch),))


@dataclass
class BatchFold(SlicedFold):
    """Its operands are those of the first member, which stands for all.

    Members that must be copied go a few at a time, and a large one goes as any array does.
    """

    operation: Reduction
    batch: ByMember
    copies: Sequence[Operands] = ()  # The fold of a block has these members, which are fetched.

    @property
    def result_shape(self) -> Shape:
        return self.shape

    @cached_property
    def _members(self) -> list[Operands]:
        refs, batch = self.batch.members, list[Operands]()
        if not (self.batch.others or refs._is_masked):
            return [{"x": view} for view in refs._views]
        for number in range(len(refs)):
            inputs = {name: each[number] for name, each in {"x": refs, **self.batch.others}.items()}
            operation, inputs, _ = without_masks(self.operation, inputs, None, False)
            views = operand_views(operation.parameters, inputs, refs._named_device)
            batch.append(operation.arranged(views, None, False)[0])
        return batch

    def _kept(self, device: Device) -> Partition | None:
        return None if self.batch.others else self.batch.members._partitions.get(self.work(device))

    @property
    def _is_plain(self) -> bool:
        return bool(self.batch.members._plain) and not (self.batch.others or self.request.cast_to)

    def fits(self, device: Device, operands: Operands) -> bool:
        if self.request.sorts_slices:  # Each member has a sort of its own.
            return not self.batch.members
        if self._is_plain:
            return not needs_copies(device, operands)
        return bool(self._kept(device)) or not any(needs_copies(device, m) for m in self._members)

    def cut(self, device: Device, operands: Operands) -> Iterator[BlockFold]:
        sizes = [member["x"].size * copied_bytes(device, member) for member in self._members]
        room = piece_bytes(device, self._members[0])
        sizes = [room + 1] * len(sizes) if self.request.sorts_slices else sizes
        for numbers in neighbours_that_fit(np.cumsum([0, *sizes]).tolist(), room):
            batch = self._members[place := slice(numbers.start, numbers.stop)]
            if sizes[numbers.start] <= room:
                yield BlockFold(Block((place,), [()]), replace(self, copies=batch), {})
                continue
            shape, settings = batch[0]["x"].shape, (self.request, self.policy)
            alone = AxesFold(*settings, shape, tuple(range(len(shape))), self.finds_empty)
            ((block, fold, member),) = replace(alone, arguments=self.arguments).cut(
                device, batch[0]
            )
            yield BlockFold(block._replace(place=(place,)), fold, member)

    def operands_at(self, operands: Operands, region: Region) -> Operands:
        return {member_operand(k, n): m[k] for n, m in enumerate(self.copies) for k in m}

    def partition(self, piece: Piece) -> Partition:
        work, refs, views = self.work(piece.device), self.batch.members, piece.operands
        if self.copies:
            batch = [{k: views[member_operand(k, n)] for k in m} for n, m in enumerate(self.copies)]
            return _tabled(work, batch, batch[0]["x"].arrays[0])
        if partition := self._kept(piece.device):
            return partition
        first = views["x"].arrays[0]
        if self._is_plain and refs._plain:
            runs = members.Runs(refs._plain, np.arange(len(refs)), len(refs))
            key, add, views = _listed(work, runs, {"x": first})
            launches = Launches(key, add, {**views, "members": first._replace(owner=refs._members)})
            partition = ByTable(work, launches, (refs._plain.length == 0).copy, (len(refs),))
        else:
            partition = _tabled(work, self._members, first)
        if not (self.batch.others or refs._is_masked):
            kept = list(refs._partitions.items())[1 - MAX_KEPT_TABLES :]
            refs._partitions = dict([*kept, (work, partition)])
        return partition
