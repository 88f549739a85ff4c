"""What the calls share that give a result for each member of a batch, segment or group."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from .._backends.device import Array, Device
from .._errors import refuse_changed_data
from .._inputs.arguments import checked_fill_value, refuse_empty_part
from .._inputs.computed import Operands
from .._inputs.views import View, moved_axis, view_of
from .._kernels.abi import Spans
from .._ops.operation import Call, Parts, Reduction
from .._ops.quantiles import TOP_K
from .._ops.types import BOOL, I64
from .._planning import spans
from .._planning.plan import Builder, Plan
from .._planning.problem import Problem
from .cache import cached
from .masked_results import TALLIES, with_masks
from .programs import KernelArguments, Program, planned, tickets
from .reductions import bound, cast, initial_words
from .work import (
    Outcome,
    Shape,
    Slot,
    Work,
    add_results,
    check_results,
    has_missing,
    placed,
)


class Verdict(NamedTuple):
    """Kernels check labels and offsets as they use them, and leave the ticket if one is bad."""

    device: Device
    view: View
    ticket: int
    refuse: Callable[[], object]  # raises, if it finds the culprit

    @staticmethod
    def new(device: Device, refuse: Callable[[], object]) -> "Verdict":
        return Verdict(device, view_of(device.empty((1,), I64)[0]), next(tickets), refuse)

    def run(
        self, program: Program, views: Operands, words: KernelArguments | None = None
    ) -> list[Array]:
        return program.run(
            {**views, "verdict": self.view}, {**(words or {}), "ticket": self.ticket}
        )

    def check(self) -> None:
        if self.device.to_host(self.view.owner)[0] == self.ticket:
            self.refuse()
            raise refuse_changed_data()  # the kernels saw what is no longer there


class Division(NamedTuple):
    """One call's parts, or some of them, once their data has been checked."""

    work: Work
    facts: Hashable  # all that the plan depends on
    add: Callable[..., None]  # to a builder; with a Slot too, launches that write states
    shape: Shape
    views: Operands
    is_empty: Callable[[], np.ndarray]  # for each part, or for each of its results
    verdict: Verdict | None = None
    earlier: Plan | None = None  # which made its views

    def plan(self) -> Plan:
        work = self.work

        def add(builder: Builder) -> None:
            add_results(builder, work.request, self.shape)
            self.add(builder)

        return planned(work.device, work.policy, add)

    def program(self) -> Program:
        return cached((self.work, self.facts, self.shape), lambda: self.work.loaded(self.plan()))

    def _checked(self, program: Program, views: Operands, words: KernelArguments) -> list[Array]:
        if not self.verdict:
            return program.run(views, words)
        results = self.verdict.run(program, views, words)
        self.verdict.check()
        return results

    def run(self, words: KernelArguments, *, asks_empty: bool) -> Outcome:
        results = self._checked(self.program(), self.views, words)
        return Outcome(results, self.is_empty() if asks_empty else np.array(False))

    def write_states(self, into: Slot, states: View, first_index: int) -> None:
        def program() -> Program:
            work = self.work
            return work.loaded(planned(work.device, work.policy, lambda b: self.add(b, into)))

        loaded = cached(("states", self.work, self.facts, self.shape, into), program)
        self._checked(loaded, {**self.views, "states": states}, {"first_index": first_index})

    def is_false(self) -> np.ndarray:
        """For a division of a mask."""
        return ~self.work.device.to_host(self._checked(self.program(), self.views, {})[0])


def span_policy(work: Work, problem: Problem, mean_length: int) -> Any:
    """It decides where spans are cut, so it comes before their tables and their plan."""

    def add(builder: Builder) -> None:
        policy = spans.span_policy(builder, problem, mean_length)
        nothing = spans.Walked(Spans.MEMBERS, 0, mean_length, is_dense=False)
        spans.add_listed(builder, problem, policy, spans.Listed(0, 0, 0), nothing)

    key = "policy", work, mean_length, problem.kept, problem.nbytes, problem.itemsize
    return cached(key, lambda: planned(work.device, work.policy, add).policy)


class CollectionJob(ABC):
    noun: str

    def __init__(self, operation: Reduction, views: Operands, options: dict) -> None:
        for name, default in (("axis", None), ("keepdims", False)):
            if options.pop(name) is not default and not (
                name == "axis" and (operation.original or operation) is TOP_K
            ):
                raise TypeError(f"{name}= does not apply to a reduction by {self.noun}")
        if "out" in views:
            raise TypeError(f"out= is not supported in a reduction by {self.noun}")
        self.work = bound(operation, views, options, has_parts=True)
        self.operation, self.device, self.request = operation, self.work.device, self.work.request

    @abstractmethod
    def _first_division(self, parts: Parts, views: Operands) -> Division:
        """Of the whole, or of its first piece."""

    @abstractmethod
    def _reduce(
        self, parts: Parts, views: Operands, words: KernelArguments, *, asks_empty: bool
    ) -> Outcome:
        """Host data that the device cannot read as it is goes in pieces."""

    def _fill(self, result: Array, places: Array, value: Any) -> None:
        arrays, value = self.device.arrays, checked_fill_value(value, result.dtype)
        if isinstance(result, np.ndarray):
            arrays = np
        else:
            value, places = self.device.stage(value, value.dtype), self.device.stage(places, BOOL)
        places = places.reshape(places.shape + (1,) * (result.ndim - places.ndim))
        arrays.copyto(result, value, where=places)

    def _fill_empty(self, results: list[Array], is_empty: np.ndarray, fill: Any) -> None:
        request = self.request
        # Otherwise only an empty part has no index.
        if request.skip_nan and request.spec.family == "arg" and has_missing(results[0]):
            self._fill(results[0], results[0] < 0, fill)
        for (name, _), result in zip(request.results, results, strict=True):
            if len(results) == 1 or name not in (*TALLIES, "indices"):
                if is_empty.any():
                    self._fill(result, is_empty, fill)
                elif request.lacks_identity:
                    checked_fill_value(fill, result.dtype)

    def plan(self, call: Call, views: Operands) -> Plan:
        assert call.parts is not None
        with self.device.current():
            division = self._first_division(call.parts, views)
        return division.plan()._after(division.earlier) if division.earlier else division.plan()

    def run(self, call: Call, views: Operands) -> Any:
        assert call.parts is not None
        request, fill, on_host = self.request, call.parts.fill_value, views["x"].home is None
        words, is_masked = initial_words(request, call), self.operation.gives_masked and on_host
        asks_empty = fill is not None or bool(request.lacks_identity) or is_masked
        with self.device.current():
            results, is_empty = self._reduce(call.parts, views, words, asks_empty=asks_empty)
            if not on_host:  # pieces gather their results on the host
                results = [
                    self.device.stage(r, r.dtype) if isinstance(r, np.ndarray) else r
                    for r in results
                ]
            results = cast(self.work, results)
            if on_host:
                results = [
                    r if isinstance(r, np.ndarray) else self.device.to_host(r) for r in results
                ]
            if fill is not None:
                self._fill_empty(results, is_empty, fill)
            elif request.lacks_identity and is_empty.any():
                raise refuse_empty_part(self.noun, is_empty, request.lacks_identity)
            else:
                check_results(request, results)
        if is_masked:
            results = with_masks(request, results, is_empty & (fill is None))
        if axis := call.parts.axis:
            rank = results[0].ndim - len(request.each)
            results = [moved_axis(result, 0, axis % rank) for result in results]
        return request.gather(placed(request, results, None))
