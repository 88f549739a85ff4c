"""Calls that give a result for each member of a batch, each segment, or each group."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backends.device import Array, Device
from .._inputs.arguments import checked_fill_value
from .._inputs.views import FORM, View, copied, view_of, within_reach
from .._kernels.abi import Spans
from .._ops.extremes import MINMAX
from .._ops.operation import Call, Parts, Reduction
from .._ops.totals import ANY
from .._ops.types import BOOL, I64, Types
from .._planning import spans
from .._planning.groups import add_groups
from .._planning.plan import Builder, Plan
from .._planning.problem import Problem, Stored, by_rows, simplify
from .._planning.reductions import add_reduction
from . import span_tables
from .cache import cached
from .programs import planned
from .reductions import bound, cast, initial_words
from .work import Shape, Work, add_results, check_results, has_missing, probe

MAX_GROUPS = 1 << 40
# Beside other results, these say that there was no value, so they are not filled.
TALLIES = ("count", "weight")


class Division(NamedTuple):
    """One call's parts, once their data has been checked."""

    facts: Hashable  # all that the plan depends on
    add: Callable[[Builder], None]
    shape: Shape
    views: dict[str, View]
    is_empty: Callable[[], np.ndarray]  # for each part


def check_one_input(call: Call, how: str) -> None:
    _, *others = call.operation.arrays.values()
    for name, absent in (dict.fromkeys([*others, "out"]) | {"where": True}).items():
        if call.arguments.get(name, absent) is not absent:
            raise TypeError(f"a reduction {how} has one input, so {name}= is not supported")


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

    def __init__(self, operation: Reduction, views: dict[str, View], options: dict) -> None:
        for name, default in (("axis", None), ("keepdims", False)):
            if options.pop(name) is not default:
                raise TypeError(f"{name}= does not apply to a reduction by {self.noun}")
        self.work = bound(operation, {"x": views["x"]}, options, has_parts=True)
        self.device, self.request = self.work.device, self.work.request
        if self.request.nan_as is not None:
            raise TypeError(f"a reduction by {self.noun} cannot skip NaNs with an integer dtype=")

    @abstractmethod
    def _divide(self, parts: Parts, views: dict[str, View]) -> Division: ...

    def _span_policy(self, problem: Problem, mean_length: int) -> Any:
        """It decides where spans are cut, so it comes before their tables and their plan."""

        def add(builder: Builder) -> None:
            policy = spans.span_policy(builder, problem, mean_length)
            spans.add_segments(builder, problem, policy, 0, None)

        key = self, mean_length, problem.nbytes
        return cached(key, lambda: planned(self.device, self.work.policy, add).policy)

    def _fill(self, result: Array, places: Array, value: Any) -> None:
        arrays, value = self.device.arrays, checked_fill_value(value, result.dtype)
        if isinstance(result, np.ndarray):
            arrays = np
        else:
            value, places = self.device.stage(value, value.dtype), self.device.stage(places, BOOL)
        places = places.reshape(places.shape + (1,) * (result.ndim - places.ndim))
        arrays.copyto(result, value, where=places)

    def plan(self, call: Call, views: dict[str, View]) -> Plan:
        assert call.parts is not None
        with self.device.current():
            return _plan(self.work, self._divide(call.parts, views))

    def run(self, call: Call, views: dict[str, View]) -> Any:
        assert call.parts is not None
        request, fill = self.request, call.parts.fill_value
        words = initial_words(request, call)
        with self.device.current():
            division = self._divide(call.parts, views)
            program = _program(self.work, division)
            is_asked = fill is not None or request.lacks_identity
            is_empty = division.is_empty() if is_asked else np.zeros(0, bool)
            if is_empty.any() and fill is None:
                raise ValueError(
                    f"{self.noun} {is_empty.argmax()} is empty, and {request.lacks_identity} has "
                    "no identity: pass fill_value="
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

    def _tabled(self, members: tuple[View, ...], like: View) -> Division:
        request, dtype = self.request, members[0].dtype if members else like.dtype
        runs, owners, scattered = span_tables.runs_of(request, members)
        values = int(runs.length.sum())
        problem = by_rows(request, (values,), {"x": Stored(dtype, (dtype.itemsize,), 0)})
        policy = self._span_policy(problem, values // max(1, len(owners)))
        outs, longest = np.arange(len(members)), spans.longest_span(policy)
        listed, tables = span_tables.tables_of(self.device, runs, owners, outs, longest)
        has_packets = (runs.stride == dtype.itemsize) & (runs.length >= request.spec.width)
        is_dense = bool(has_packets.all())
        alone = {f"member {number}": members[number] for number in scattered}

        def add(builder: Builder) -> None:
            spans.add_listed(builder, problem, policy, listed, Spans.MEMBERS, is_dense=is_dense)
            for number, (name, x) in zip(scattered, alone.items(), strict=True):
                own = simplify(request, x.shape, {"x": x.stored}, tuple(range(len(x.shape))))
                add_reduction(builder, own._replace(start=own.start._replace(out=number)), x=name)

        held = like._replace(owner=members, kept_bytes=sum(view.kept_bytes for view in members))
        facts = dtype, values, policy, listed, is_dense, *[(n, x[FORM]) for n, x in alone.items()]
        views = {"x": like, "members": held, **tables, **alone}
        is_empty = np.array([not view.size for view in members], bool)
        return Division(facts, add, (len(members),), views, is_empty.copy)

    def _divide(self, parts: Parts, views: dict[str, View]) -> Division:
        refs, cast_to = parts.keys, self.request.cast_to
        if (division := refs._divisions.get(self.work)) is None:
            members = tuple(within_reach(view, self.device, cast_to) for view in refs._views)
            division = self._tabled(members, views["x"])
            # Copies would go stale.
            if all(map(operator.is_, members, refs._views)):
                refs._divisions[self.work] = division
        return division


class RowsJob(CollectionJob):
    keys_name: str

    def _checked(self, views: dict[str, View]) -> tuple[View, View]:
        """x, and the offsets or labels, where the device can read them."""
        x, keys, name = views["x"], views["keys"], self.keys_name
        if not x.shape:
            raise ValueError(f"x needs a first axis to be reduced by {self.noun}")
        if keys.dtype.kind not in "iu" and keys.size:
            raise TypeError(f"{name} must be integers, not {keys.dtype}")
        if len(keys.shape) != 1:
            raise ValueError(f"{name} must have one axis, not shape {keys.shape}")
        keys = within_reach(keys, self.device, None if keys.size else I64)
        return within_reach(x, self.device, self.request.cast_to), keys


class SegmentsJob(RowsJob):
    noun, keys_name = "segment", "offsets"

    def _divide(self, parts: Parts, views: dict[str, View]) -> Division:
        device, (x, offsets) = self.device, self._checked(views)
        rows, count = x.shape[0], offsets.size - 1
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
        problem = cached((self, x[FORM]), by_rows, self.request, x.shape, {"x": x.stored})
        policy, listed = self._span_policy(problem, rows // max(1, count)), None
        views = {"x": x, "offsets": offsets}
        if longest > (limit := spans.longest_span(policy)) and problem.outputs:
            listed, tables = span_tables.long_segments(
                device, offsets, rows, problem.outputs, limit
            )
            views |= tables
        return Division(
            (x[FORM], policy, listed),
            lambda builder: spans.add_segments(builder, problem, policy, count, listed),
            (count, *x.shape[1:]),
            views,
            lambda: lengths() == 0 if shortest == 0 else np.zeros(0, bool),
        )


class GroupsJob(RowsJob):
    noun, keys_name = "group", "labels"

    def _by_label(self, work: Work, x: View, labels: View, count: int) -> Division:
        def add(builder: Builder) -> None:
            strides = labels.strides + (0,) * (len(x.shape) - 1)
            operands = {"x": x.stored, "labels": labels.stored._replace(strides=strides)}
            add_groups(builder, by_rows(work.request, x.shape, operands), count)

        def is_empty() -> np.ndarray:
            true = copied(view_of(True), self.device).broadcast_to(labels.shape, "x")
            seeing = Work(self.device, ANY.bind(Types(BOOL, False)))
            seen = self._by_label(seeing, true, labels, count)
            return ~self.device.to_host(_program(seeing, seen).run(seen.views)[0])

        views = {"x": x, "labels": labels}
        return Division((x[FORM], labels[FORM]), add, (count, *x.shape[1:]), views, is_empty)

    def _divide(self, parts: Parts, views: dict[str, View]) -> Division:
        x, labels = self._checked(views)
        if labels.size != x.shape[0]:
            raise ValueError(f"there are {labels.size} labels for x's {x.shape[0]} rows")
        largest = _range_of(self.device, x=labels)[1] if labels.size else -1
        asked = parts.num_groups
        count = max(0, largest + 1) if asked is None else operator.index(asked)
        if not 0 <= count <= MAX_GROUPS:
            raise ValueError(f"the number of groups must be from 0 to 2**40, not {count}")
        if largest >= count:
            raise ValueError(f"label {largest} is past num_groups={count}")
        return self._by_label(self.work, x, labels, count)


JOBS = {job.noun: job for job in (BatchJob, SegmentsJob, GroupsJob)}
