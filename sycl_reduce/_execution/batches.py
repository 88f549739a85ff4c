"""Calls that give a result for each member of a batch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._inputs.computed import Operands
from .._inputs.tensor_refs import TensorRefArray
from .._inputs.views import View
from .._kernels.abi import Span, Spans
from .._ops.operation import Call, Parts
from .._ops.types import BOOL
from .._planning import spans
from .._planning.plan import Builder
from .._planning.problem import by_rows, simplify
from .._planning.reductions import add_reduction
from .._planning.requests import Stored
from .._planning.switches import leaf_arguments
from . import span_tables
from .collections import CollectionJob, Division, span_policy
from .fetching import piece_bytes, staging
from .operands import opened, operand_views
from .pieces import Gathered
from .programs import KernelArguments
from .reductions import pieces_of
from .work import Outcome, Work, emptiness, forms_of, stored_of

MAX_KEPT_TABLES = 16  # by one TensorRefArray, each for another reduction
MANY_VALUES = 1 << 20  # enough to repay a launch of their own for the dense members


def divided(call: Call, parts: Parts) -> Call:
    """A batch's other inputs are batches too. Each one's first member stands for it in the call."""
    operation, arguments, beside = call.operation, call.arguments.copy(), {}
    for name, parameter in operation.parameters.items() if parts.noun == "member" else ():
        given = arguments.get(parameter)
        if name == "x":
            arguments[parameter] = parts.keys._first
        elif given is not None and given is not True:
            if not np.iterable(given):
                raise TypeError(f"{parameter} must be a list, with an array for each member")
            refs = beside[name] = TensorRefArray(given, device=arguments["device"])
            if len(refs) != len(parts.keys):
                raise ValueError(
                    f"{parameter} has {len(refs)} arrays for {len(parts.keys)} members"
                )
            arguments[parameter] = refs._first if refs else np.empty(0, BOOL)
    return Call(operation, arguments, parts._replace(beside=beside))


def _add_alone(builder: Builder, work: Work, number: int, member: Operands) -> None:
    shape = member["x"].shape
    problem = simplify(work.request, shape, stored_of(member), tuple(range(len(shape))))
    words: dict[str, Any] = {name: f"{name} {number}" for name in member}
    for leaf, source in leaf_arguments(problem.operands).items():
        words[leaf] = words[source] if source in member else (words[source[0]], source[1])
    add_reduction(builder, problem._replace(start=problem.start._replace(out=number)), **words)


def _listed(
    work: Work, runs: Span, owners: np.ndarray, has_none: np.ndarray, like: View, owner: Any
) -> Division:
    """Run i belongs to member `owners[i]`. All are stored as `like` is."""
    request, dtype, values, count = work.request, like.dtype, int(runs.length.sum()), len(has_none)
    problem = by_rows(request, (values,), {"x": Stored(dtype, (dtype.itemsize,), 0)})
    is_dense = (runs.stride == dtype.itemsize) & (runs.length >= request.spec.width)
    walked = spans.Walked(Spans.MEMBERS, 0, values // max(1, len(owners)), bool(is_dense.all()))
    policy = span_policy(work, problem, walked.mean_length)
    longest = spans.longest_span(policy)
    apart = is_dense & (spans.is_in_packets(policy, work.device.limits) and values >= MANY_VALUES)
    listed, tables = span_tables.tables_of(work.device, runs, owners, count, longest, apart)

    def add(builder: Builder) -> None:
        spans.add_listed(builder, problem, policy, listed, walked)

    views = {"x": like, "members": like._replace(owner=owner), **tables}
    return Division(
        work, (dtype, values, policy, listed, walked), add, (count,), views, has_none.copy
    )


def _one_by_one(work: Work, members: Sequence[Operands], like: View) -> Division:
    """An order statistic has no states to merge, so each member has launches of its own."""
    views = {
        f"{name} {n}": view for n, member in enumerate(members) for name, view in member.items()
    }

    def add(builder: Builder) -> None:
        for number, member in enumerate(members):
            _add_alone(builder, work, number, member)
        builder.untiled("select")

    def is_empty() -> np.ndarray:
        whole = (
            work._replace(axes=tuple(range(len(own["x"].shape)))).is_empty(own) for own in members
        )
        return np.array([own.item() for own in whole], bool)

    return Division(work, forms_of(views), add, (len(members),), {"x": like, **views}, is_empty)


def _tabled(work: Work, members: Sequence[Operands], like: View) -> Division:
    """A table has one address for a member, so one that needs more is reduced alone."""
    request, xs = work.request, [member["x"].arrays[0] for member in members]
    dtype, is_cast = xs[0].dtype if xs else like.dtype, request.cast_to is not None
    if request.statistic:
        return _one_by_one(work, members, like)
    is_alone = [
        is_cast or len(member) > 1 or member["x"] is not x or x.dtype != dtype
        for member, x in zip(members, xs, strict=True)
    ]
    runs, owners, scattered = span_tables.runs_of(request, xs, np.array(is_alone, bool))
    has_none = np.array([not x.size for x in xs], bool)
    kept_bytes = sum(view.kept_bytes for member in members for view in member.values())
    listed = _listed(
        work, runs, owners, has_none, like._replace(dtype=dtype, kept_bytes=kept_bytes), members
    )
    alone = {f"{name} {n}": view for n in scattered for name, view in members[n].items()}

    def add(builder: Builder) -> None:
        listed.add(builder)
        for number in scattered:
            _add_alone(builder, work, number, members[number])

    def is_empty() -> np.ndarray:
        found = has_none.copy()
        if masked := [number for number in scattered if "mask" in members[number]]:
            masks = [{"x": members[number]["mask"]} for number in masked]
            found[masked] = _tabled(emptiness(work.device), masks, like).is_false()
        return found

    facts, views = (listed.facts, forms_of(alone)), {**listed.views, **alone}
    return listed._replace(facts=facts, add=add, views=views, is_empty=is_empty)


class BatchJob(CollectionJob):
    noun = "member"

    def _members(self, parts: Parts) -> list[Operands]:
        refs, operation = parts.keys, self.operation.original or self.operation
        if not (parts.beside or refs._is_masked):
            return [{"x": view} for view in refs._views]
        members: list[Operands] = []
        for number in range(len(refs)):
            inputs = {name: own[number] for name, own in {"x": refs, **parts.beside}.items()}
            own, inputs, _ = opened(operation, inputs, None, False)
            views = operand_views(own.parameters, inputs, refs._named_device)
            members.append(own.arranged(views, None, False)[0])
        return members

    def _lots(self, members: list[Operands]) -> Iterator[range]:
        """Neighbours whose copies fit in a piece together, or one that does not."""
        first, filled, budget = 0, 0, piece_bytes(self.device, members[0])
        for number, member in enumerate(members):
            size = member["x"].size * staging(self.device, member)
            if number > first and filled + size > budget:
                yield range(first, number)
                first, filled = number, 0
            filled += size
        yield range(first, len(members))

    def _ready(self, members: Sequence[Operands], like: View) -> Division:
        ready = [{n: view.within_reach(self.device) for n, view in m.items()} for m in members]
        return _tabled(self.work, ready, like)

    def _in_place(self, parts: Parts, like: View) -> Division | list[Operands]:
        """Its division if that needs no copies, which would go stale. Otherwise its members."""
        refs = parts.keys
        if not parts.beside and (division := refs._divisions.get(self.work)):
            return division
        is_plain = refs._plain and not (
            parts.beside or self.request.statistic or self.request.cast_to
        )
        if is_plain and like.is_readable(self.device):
            owners, has_none = np.arange(len(refs)), refs._plain.length == 0
            division = _listed(self.work, refs._plain, owners, has_none, like, refs._members)
        else:
            members = self._members(parts)
            if any(staging(self.device, member) for member in members):
                return members
            division = _tabled(self.work, members, like)
        if not (parts.beside or refs._is_masked):
            kept = list(refs._divisions.items())[1 - MAX_KEPT_TABLES :]
            refs._divisions = dict([*kept, (self.work, division)])
        return division

    def _first_division(self, parts: Parts, views: Operands) -> Division:
        if isinstance(found := self._in_place(parts, like := views["x"].arrays[0]), Division):
            return found
        return self._ready(found[: next(self._lots(found)).stop], like)

    def _reduce(
        self, parts: Parts, views: Operands, words: KernelArguments, *, asks_empty: bool
    ) -> Outcome:
        self.work.check_room((len(parts.keys),), on_host=not views["x"].home)
        if isinstance(found := self._in_place(parts, like := views["x"].arrays[0]), Division):
            return found.run(words, asks_empty=asks_empty)
        gathered = Gathered(self.work, (len(found),))
        for lot in self._lots(found):
            members = found[lot.start : lot.stop]
            if len(lot) == 1:
                whole = self.work._replace(axes=tuple(range(len(members[0]["x"].shape))))
                outcome = pieces_of(whole, members[0]).run((1,), words, asks_empty=asks_empty)
            else:
                outcome = self._ready(members, like).run(words, asks_empty=asks_empty)
            gathered.put(slice(lot.start, lot.stop), outcome)
        return gathered.outcome
