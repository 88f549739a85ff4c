"""Calls that give a result for each member of a batch, each segment, or each group."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._backends.device import Array, Device
from .._inputs.arguments import checked_fill_value
from .._inputs.computed import Operand, Operands
from .._inputs.tensor_refs import TensorRefArray
from .._inputs.views import View, copied, view_of
from .._kernels.abi import Spans
from .._ops.extremes import MINMAX
from .._ops.operation import Call, Parts, Reduction
from .._ops.totals import ANY
from .._ops.types import BOOL, I64, Types
from .._planning import spans
from .._planning.groups import add_groups
from .._planning.plan import Builder, Plan
from .._planning.problem import Problem, by_rows, simplify
from .._planning.reductions import add_reduction
from .._planning.requests import Stored
from . import span_tables
from .cache import cached
from .programs import planned
from .reductions import bound, cast, initial_words
from .work import Shape, Work, add_results, check_results, forms_of, has_missing, probe

MAX_GROUPS = 1 << 40
# Beside other results, these say that there was no value, so they are not filled.
TALLIES = ("count", "weight", "found")


class Division(NamedTuple):
    """One call's parts, once their data has been checked."""

    facts: Hashable  # all that the plan depends on
    add: Callable[[Builder], None]
    shape: Shape
    views: Operands
    is_empty: Callable[[], np.ndarray] | None = None  # for each part, if that takes no reduction


def divided(call: Call, parts: Parts) -> Call:
    """A batch's other inputs are batches too. Each one's first member stands for it in the call."""
    operation, arguments, beside = call.operation, call.arguments.copy(), {}
    for name, parameter in operation.parameters.items() if parts.noun == "member" else ():
        given = arguments.get(parameter)
        if name != "x" and given is not None and given is not True:
            refs = beside[name] = TensorRefArray(given, device=arguments["device"])
            if len(refs) != len(parts.keys):
                raise ValueError(
                    f"{parameter} has {len(refs)} arrays for {len(parts.keys)} members"
                )
            arguments[parameter] = refs._first if refs else np.empty(0, BOOL)
    return Call(operation, arguments, parts._replace(beside=beside))


def _stored(views: Operands) -> dict[str, Stored]:
    return {name: view.stored for name, view in views.items()}


def _range_of(device: Device, **views: View) -> list[int]:
    """The least and the greatest of x, or of x - y."""
    return probe(device, MINMAX.bind, views, skipna=False)


def _program(work: Work, division: Division) -> Any:
    key = work, division.facts, division.shape
    return cached(key, lambda: work.loaded(_plan(work, division)))


def _plan(work: Work, division: Division) -> Plan:
    limits, dtypes = work.device.limits, dict(work.request.results).values()
    if prod(division.shape) * sum(dtype.itemsize for dtype in dtypes) > limits.memory_bytes:
        raise MemoryError(f"{limits.name} has no room for results of shape {division.shape}")

    def add(builder: Builder) -> None:
        add_results(builder, work.request, division.shape)
        division.add(builder)

    return planned(work.device, work.policy, add)


class CollectionJob(ABC):
    noun: str

    def __init__(self, operation: Reduction, views: Operands, options: dict) -> None:
        for name, default in (("axis", None), ("keepdims", False)):
            if options.pop(name) is not default:
                raise TypeError(f"{name}= does not apply to a reduction by {self.noun}")
        if "out" in views:
            raise TypeError(f"out= is not supported in a reduction by {self.noun}")
        operands = {name: view for name, view in views.items() if name != "keys"}
        self.work = bound(operation, operands, options, has_parts=True)
        self.operation, self.device, self.request = operation, self.work.device, self.work.request
        if self.request.nan_as is not None:
            raise TypeError(f"a reduction by {self.noun} cannot skip NaNs with an integer dtype=")

    @abstractmethod
    def _divide(self, work: Work, parts: Parts, views: Operands) -> Division: ...

    @abstractmethod
    def _mask_of(self, parts: Parts, views: Operands) -> tuple[Parts, Operands]:
        """The same division of the values that count, as its x."""

    def _is_empty(self, division: Division, parts: Parts, views: Operands) -> np.ndarray:
        if division.is_empty and "mask" not in views:
            return division.is_empty()
        seeing = Work(self.device, ANY.bind(Types(BOOL, False)))
        seen = self._divide(seeing, *self._mask_of(parts, views))
        return ~self.device.to_host(_program(seeing, seen).run(seen.views)[0])

    def _span_policy(self, work: Work, problem: Problem, mean_length: int) -> Any:
        """It decides where spans are cut, so it comes before their tables and their plan."""

        def add(builder: Builder) -> None:
            policy = spans.span_policy(builder, problem, mean_length)
            spans.add_segments(builder, problem, policy, 0, None)

        key = self, work, mean_length, problem.nbytes
        return cached(key, lambda: planned(self.device, work.policy, add).policy)

    def _fill(self, result: Array, places: Array, value: Any) -> None:
        arrays, value = self.device.arrays, checked_fill_value(value, result.dtype)
        if isinstance(result, np.ndarray):
            arrays = np
        else:
            value, places = self.device.stage(value, value.dtype), self.device.stage(places, BOOL)
        places = places.reshape(places.shape + (1,) * (result.ndim - places.ndim))
        arrays.copyto(result, value, where=places)

    def plan(self, call: Call, views: Operands) -> Plan:
        assert call.parts is not None
        with self.device.current():
            return _plan(self.work, self._divide(self.work, call.parts, views))

    def run(self, call: Call, views: Operands) -> Any:
        assert call.parts is not None
        request, fill = self.request, call.parts.fill_value
        words = initial_words(request, call)
        with self.device.current():
            division = self._divide(self.work, call.parts, views)
            program = _program(self.work, division)
            is_empty = np.zeros(0, bool)
            if fill is not None or request.lacks_identity:
                is_empty = self._is_empty(division, call.parts, views)
            if is_empty.any() and fill is None:
                raise ValueError(
                    f"{self.noun} {np.argwhere(is_empty)[0, 0]} is empty, and "
                    f"{request.lacks_identity} has no identity: pass fill_value="
                )
            results = cast(self.work, program.run(division.views, words))
            if views["x"].home is None:
                results = list(map(self.device.to_host, results))
            if fill is None:
                check_results(request, results)
                return request.gather(results)
            if request.marks_missing and has_missing(results[0]):
                self._fill(results[0], results[0] < 0, fill)
            for (name, _), result in zip(request.results, results, strict=True):
                if len(results) == 1 or name not in TALLIES:
                    if is_empty.any():
                        self._fill(result, is_empty, fill)
                    elif request.lacks_identity:
                        checked_fill_value(fill, result.dtype)
        return request.gather(results)


class BatchJob(CollectionJob):
    noun = "member"

    def _tabled(self, work: Work, members: list[dict[str, View]], like: Operand) -> Division:
        """A table has one address for a member, so one with more operands is reduced alone."""
        request, dtype = work.request, members[0]["x"].dtype if members else like.dtype
        xs = [member["x"] for member in members]
        is_listed = all(len(member) == 1 for member in members)
        runs, owners, scattered = span_tables.runs_of(request, xs, is_listed=is_listed)
        values = int(runs.length.sum())
        problem = by_rows(request, (values,), {"x": Stored(dtype, (dtype.itemsize,), 0)})
        policy = self._span_policy(work, problem, values // max(1, len(owners)))
        outs, longest = np.arange(len(members)), spans.longest_span(policy)
        listed, tables = span_tables.tables_of(self.device, runs, owners, outs, longest)
        has_packets = (runs.stride == dtype.itemsize) & (runs.length >= request.spec.width)
        is_dense = bool(has_packets.all())
        alone = {f"{name} {n}": view for n in scattered for name, view in members[n].items()}

        def add(builder: Builder) -> None:
            spans.add_listed(builder, problem, policy, listed, Spans.MEMBERS, is_dense=is_dense)
            for number in scattered:
                shape, operands = xs[number].shape, _stored(members[number])
                own = simplify(request, shape, operands, tuple(range(len(shape))))
                words: Any = {name: f"{name} {number}" for name in operands}
                add_reduction(builder, own._replace(start=own.start._replace(out=number)), **words)

        kept_bytes = sum(view.kept_bytes for member in members for view in member.values())
        held = like.arrays[0]._replace(owner=members, kept_bytes=kept_bytes)
        facts = dtype, values, policy, listed, is_dense, *forms_of(alone)
        views = {"x": like, "members": held, **tables, **alone}
        is_empty = np.array([not view.size for view in xs], bool)
        return Division(facts, add, (len(members),), views, is_empty.copy)

    def _members(self, work: Work, parts: Parts) -> list[dict[str, View]]:
        members = [
            {"x": view.within_reach(self.device, work.request.cast_to)}
            for view in parts.keys._views
        ]
        for name, refs in parts.beside.items():
            for member, view in zip(members, refs._views, strict=True):
                member[name] = view.within_reach(self.device)
        return (
            [self.operation.arranged(m, None, False)[0] for m in members]
            if parts.beside
            else members
        )

    def _divide(self, work: Work, parts: Parts, views: Operands) -> Division:
        refs = parts.keys
        if parts.beside or (division := refs._divisions.get(work)) is None:
            members = self._members(work, parts)
            division = self._tabled(work, members, views["x"])
            # Copies would go stale.
            is_in_place = all(map(operator.is_, (m["x"] for m in members), refs._views))
            if is_in_place and not parts.beside:
                refs._divisions[work] = division
        return division

    def _mask_of(self, parts: Parts, views: Operands) -> tuple[Parts, Operands]:
        masks = tuple(member["mask"] for member in self._members(self.work, parts))
        refs = SimpleNamespace(_views=masks, _divisions={})
        return parts._replace(keys=refs, beside={}), {"x": views["mask"]}


class RowsJob(CollectionJob):
    keys_name: str

    def _checked(self, work: Work, views: Operands) -> tuple[Operands, View]:
        """The operands, and the offsets or labels, where the device can read them."""
        (keys,), name = views["keys"].arrays, self.keys_name
        if not views["x"].shape:
            raise ValueError(f"x needs a first axis to be reduced by {self.noun}")
        if keys.dtype.kind not in "iu" and keys.size:
            raise TypeError(f"{name} must be integers, not {keys.dtype}")
        if len(keys.shape) != 1:
            raise ValueError(f"{name} must have one axis, not shape {keys.shape}")
        operands: Operands = {
            name: view.within_reach(self.device, work.request.cast_to if name == "x" else None)
            for name, view in views.items()
            if name != "keys"
        }
        if work is self.work:
            operands, _ = self.operation.arranged(operands, 0, False)
        return operands, keys.within_reach(self.device, None if keys.size else I64)

    def _mask_of(self, parts: Parts, views: Operands) -> tuple[Parts, Operands]:
        operands, keys = self._checked(self.work, views)
        if (mask := operands.get("mask")) is None:
            mask = copied(view_of(True), self.device).broadcast_to(keys.shape, "x")
        return parts, {"x": mask, "keys": keys}


class SegmentsJob(RowsJob):
    noun, keys_name = "segment", "offsets"

    def _divide(self, work: Work, parts: Parts, views: Operands) -> Division:
        device, (operands, offsets) = self.device, self._checked(work, views)
        shape, forms = operands["x"].shape, forms_of(operands)
        rows, count = shape[0], offsets.size - 1
        if count < 0:
            raise ValueError("offsets needs at least one entry: one more than there are segments")
        low, high = _range_of(device, x=offsets)
        if low < 0 or high > rows:
            raise ValueError(f"offset {low if low < 0 else high} is outside x's {rows} rows")
        if offsets.dtype != I64 or offsets.strides != (8,):
            offsets = view_of(device.arrays.ascontiguousarray(offsets.owner, dtype=I64))
        ends = {"x": offsets.window([slice(1, None)]), "y": offsets.window([slice(-1)])}
        shortest, longest = _range_of(device, **ends) if count else (1, 0)

        def lengths() -> np.ndarray:
            return np.diff(device.to_host(offsets.owner))

        if shortest < 0:
            place = np.argmax(lengths() < 0)
            raise ValueError(f"offsets must not fall, but do from entry {place} to {place + 1}")
        problem = cached((work, forms), lambda: by_rows(work.request, shape, _stored(operands)))
        policy, listed = self._span_policy(work, problem, rows // max(1, count)), None
        views = {**operands, "offsets": offsets}
        if longest > (limit := spans.longest_span(policy)) and problem.outputs:
            listed, tables = span_tables.long_segments(
                device, offsets, rows, problem.outputs, limit
            )
            views = {**views, **tables}
        return Division(
            (forms, policy, listed),
            lambda builder: spans.add_segments(builder, problem, policy, count, listed),
            (count, *shape[1:]),
            views,
            lambda: lengths() == 0 if shortest == 0 else np.zeros(0, bool),
        )


class GroupsJob(RowsJob):
    noun, keys_name = "group", "labels"

    def _divide(self, work: Work, parts: Parts, views: Operands) -> Division:
        operands, labels = self._checked(work, views)
        if labels.size != (shape := operands["x"].shape)[0]:
            raise ValueError(f"there are {labels.size} labels for x's {shape[0]} rows")
        largest = _range_of(self.device, x=labels)[1] if labels.size else -1
        asked = parts.num_groups
        count = max(0, largest + 1) if asked is None else operator.index(asked)
        if not 0 <= count <= MAX_GROUPS:
            raise ValueError(f"the number of groups must be from 0 to 2**40, not {count}")
        if largest >= count:
            raise ValueError(f"label {largest} is past num_groups={count}")
        views = {**operands, "labels": labels.with_axes([0, *[None] * len(shape[1:])])}

        def add(builder: Builder) -> None:
            add_groups(builder, by_rows(work.request, shape, _stored(views)), count)

        return Division(forms_of(views), add, (count, *shape[1:]), views)


JOBS = {job.noun: job for job in (BatchJob, SegmentsJob, GroupsJob)}
