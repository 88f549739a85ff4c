"""A result for each member of a batch."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._backends.device import Device
from ..._inputs.computed import Operands
from ..._inputs.views import View
from ..._ops.operation import Reduction
from ..._ops.parts import ByMember
from ..._planning.collections import members
from ..._planning.cuts import Needs, Shape, neighbours_that_fit
from ..._planning.plan import Builder, Plan, StatePlace
from ..._planning.policy import TilePolicy
from .. import driver
from ..cache import cached
from ..fetching import copied_bytes, needs_copies, piece_bytes
from ..operands import opened, operand_views
from ..partitions import Launches, Partition
from ..work import Add, Work, finding_values, forms_of, on_host, stored_of, uploaded
from .base import NONE_EMPTY, Carry, Fold, Outcome, Piece
from .sliced import AxesFold

MAX_KEPT_TABLES = 16  # by one TensorRefArray, each for another reduction


def _every_axis(member: Operands) -> Shape:
    return tuple(range(len(member["x"].shape)))


def _described(member: Operands) -> members.Member:
    addresses = {name: view.address for name, view in member.items()}
    return members.Member(member["x"].shape, stored_of(member), addresses)


def _listed(work: Work, runs: members.Runs, like: dict[str, View]) -> Launches:
    """The members' operands have the dtypes of those in `like`."""

    def policy_for(key: Hashable, add: Add) -> TilePolicy:
        return cached(("policy", work, key), work.plan, add).policy

    dtypes = {name: view.dtype for name, view in like.items()}
    key, add, tables = members.listed(work.request, work.device.limits, runs, dtypes, policy_for)
    return Launches(key, lambda builder, _: add(builder), like | uploaded(work.device, tables))


class ByTable(Partition):
    """A table has the members' addresses. One that it cannot describe has launches of its own."""

    def __init__(
        self, work: Work, launches: Launches, find_empty: Callable[[], Any], count: int
    ) -> None:
        self.work, self._launches, self._find_empty = work, launches, find_empty
        self.shape = (count,)

    def launches(self) -> Launches:
        return self._launches

    def is_empty(self) -> np.ndarray:
        return self._find_empty()


def _tabled(work: Work, batch: Sequence[Operands], first: View) -> ByTable:
    """`first` says what kind of memory the results are in."""
    like = {name: view.arrays[0] for name, view in (batch[0] if batch else {}).items()}
    like["x"] = first._replace(dtype=like.get("x", first).dtype)
    described = list(map(_described, batch))
    runs, alone = members.runs_of(work.request, described, {n: v.dtype for n, v in like.items()})
    listed = _listed(work, runs, like) if not alone or len(alone) < len(batch) else None
    views = {f"{name} {n}": view for n in alone for name, view in batch[n].items()}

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
    return ByTable(work, launches, is_empty, len(batch))


@dataclass
class BatchFold(Fold):
    """Its one piece is the first member, which stands for all.

    Members that must be copied go a few at a time, and the driver takes a large one as an array.
    """

    operation: Reduction
    batch: ByMember

    @property
    def result_shape(self) -> Shape:
        return self.shape

    def needs(self) -> Needs:
        return Needs((), 1)

    def fits(self, device: Device, operands: Operands) -> bool:
        return True

    def _members(self) -> list[Operands]:
        refs, batch = self.batch.members, list[Operands]()
        if not (self.batch.beside or refs._is_masked):
            return [{"x": view} for view in refs._views]
        for number in range(len(refs)):
            inputs = {name: each[number] for name, each in {"x": refs, **self.batch.beside}.items()}
            operation, inputs, _ = opened(self.operation, inputs, None, False)
            views = operand_views(operation.parameters, inputs, refs._named_device)
            batch.append(operation.arranged(views, None, False)[0])
        return batch

    def _in_place(self, work: Work, first: View) -> Partition | list[Operands]:
        """Its partition if that needs no copies, which would go stale. Otherwise its members."""
        refs, beside = self.batch.members, self.batch.beside
        if self.request.sorts_slices and refs:
            return self._members()
        if not beside and (partition := refs._partitions.get(work)):
            return partition
        if refs._plain and not (beside or self.request.cast_to) and first.is_readable(work.device):
            runs = members.Runs(refs._plain, np.arange(len(refs)), len(refs))
            key, add, views = _listed(work, runs, {"x": first})
            launches = Launches(key, add, {**views, "members": first._replace(owner=refs._members)})
            partition = ByTable(work, launches, (refs._plain.length == 0).copy, len(refs))
        else:
            batch = self._members()
            if any(needs_copies(work.device, member) for member in batch):
                return batch
            partition = _tabled(work, batch, first)
        if not (beside or refs._is_masked):
            kept = list(refs._partitions.items())[1 - MAX_KEPT_TABLES :]
            refs._partitions = dict([*kept, (work, partition)])
        return partition

    def _blocks(self, piece: Piece) -> Iterable[Partition | Operands]:
        """Each is some members that the device can read, or one that is too large to copy."""
        work, first = self.work(piece.device), piece.operands["x"].arrays[0]
        found = self._in_place(work, first)
        return self._copied(work, found, first) if isinstance(found, list) else [found]

    def _copied(self, work: Work, found: list[Operands], first: View) -> Iterator[Any]:
        device = work.device
        if self.request.sorts_slices:
            yield from found  # Each member has a sort of its own.
            return
        sizes = [member["x"].size * copied_bytes(device, member) for member in found]
        room = piece_bytes(device, found[0])
        for numbers in neighbours_that_fit(np.cumsum([0, *sizes]).tolist(), room):
            batch = found[numbers.start : numbers.stop]
            if sizes[numbers.start] > room:
                yield batch[0]
            else:
                ready = [{n: view.within_reach(device) for n, view in m.items()} for m in batch]
                yield _tabled(work, ready, first)

    def _of_large(self, member: Operands) -> AxesFold:
        settings = self.request, self.policy, self.arguments
        return AxesFold(*settings, member["x"].shape, _every_axis(member), self.finds_empty)

    def _outcome(self, device: Device, block: Partition | Operands) -> Outcome:
        if isinstance(block, Partition):
            results = block.results(self.arguments)
            return Outcome(results, block.is_empty() if self.finds_empty else NONE_EMPTY)
        ((_, (results, is_empty, _)),) = driver.outcomes(self._of_large(block), device, block)
        return Outcome([r.reshape(1, *self.request.each) for r in results], is_empty.reshape(1))

    def whole(self, piece: Piece, carry: Carry) -> Outcome:
        outcomes = [self._outcome(piece.device, block) for block in self._blocks(piece)]
        if len(outcomes) == 1:
            return outcomes[0]
        parts = zip(*(outcome.results for outcome in outcomes), strict=True)
        results = [np.concatenate([on_host(piece.device, r) for r in each]) for each in parts]
        flags = [outcome.is_empty for outcome in outcomes]
        return Outcome(results, np.concatenate(flags) if self.finds_empty else NONE_EMPTY)

    def plan(self, piece: Piece) -> Plan:
        if isinstance(block := next(iter(self._blocks(piece))), Partition):
            return block.plan()
        return driver.plan(self._of_large(block), piece.device, block)
