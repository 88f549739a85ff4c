"""Which values of one piece each result is of, and the launches that reduce them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backends.device import Array, Device
from .._errors import refuse_changed_data
from .._inputs.arguments import result_shape
from .._inputs.computed import Operands
from .._inputs.views import View, view_of
from .._ops.types import types_of
from .._planning.arguments import ERROR, INITIAL, TICKET
from .._planning.axes.reductions import add_reduction
from .._planning.cuts import Shape
from .._planning.order.agents import Slices
from .._planning.order.rounds import CHANGED
from .._planning.plan import Add, Builder, Plan, StatePlace
from .._planning.problem import Problem, simplify
from .programs import KernelArguments, Program, tickets
from .work import Work, finding_values, forms_of, stored_of


class ErrorFlag(NamedTuple):
    """Kernels check labels and offsets as they use them, and leave the ticket if one is bad."""

    device: Device
    view: View
    ticket: int
    refuse: Callable[[], object]  # It raises, if it finds the culprit.

    @staticmethod
    def new(device: Device, refuse: Callable[[], object]) -> "ErrorFlag":
        return ErrorFlag(device, view_of(device.empty_flag()), next(tickets), refuse)

    def run(self, program: Program, views: Operands, arguments: KernelArguments) -> list[Array]:
        return program.run({**views, ERROR: self.view}, {**arguments, TICKET: self.ticket})

    def check(self) -> None:
        if self.device.read_flag(self.view.owner) == self.ticket:
            self.refuse()
            raise refuse_changed_data()  # The kernels saw what is no longer there.


class Launches(NamedTuple):
    key: Hashable  # all that their plan depends on, besides the work
    add: Callable[[Builder, StatePlace], object]
    views: Operands


class Partition(ABC):
    work: Work
    shape: Shape  # of the slices
    depth = 0  # the values of each slice, if all have the same number
    flag: ErrorFlag | None = None
    earlier: Plan | None = None  # that made its tables

    @abstractmethod
    def launches(self) -> Launches: ...

    @abstractmethod
    def is_empty(self) -> np.ndarray:
        """Which slices have no value, along the leading axes of their shape."""

    def slices(self) -> tuple[Hashable, Slices, Operands]:
        """What a round of a radix select reads, in the place of the launches."""
        raise NotImplementedError

    def _adding_results(self, launches: Launches) -> Add:
        request = self.work.request
        return lambda builder: launches.add(builder, builder.add_results(request, self.shape))

    def _run(
        self, program: Program, views: Operands, arguments: KernelArguments, *, waits: bool = False
    ) -> list[Array]:
        flag = self.flag
        if waits and CHANGED in program.plan._buffers and not program.checks_reads:
            flag = flag or ErrorFlag.new(self.work.device, tuple)
            views = {**views, CHANGED: flag.view}
        if not flag:
            return program.run(views, arguments)
        results = flag.run(program, views, arguments)
        flag.check()
        return results

    def plan(self) -> Plan:
        plan = self.work.plan(self._adding_results(launches := self.launches()), launches.views)
        return plan._after(self.earlier) if self.earlier else plan

    def program(self, launches: Launches) -> Program:
        return self.work.program(
            (launches.key, self.shape), self._adding_results(launches), launches.views
        )

    def results(self, arguments: KernelArguments, *, waits: bool = False) -> list[Array]:
        """A caller that `waits` for them anyway is told if two reads of the data disagreed."""
        launches = self.launches()
        return self._run(self.program(launches), launches.views, arguments, waits=waits)

    def write_states(self, into: StatePlace, states: View, arguments: KernelArguments) -> None:
        key, add, views = self.launches()
        key, views = (key, "states", into), {**views, "states": states}
        self._run(self.work.program(key, lambda b: add(b, into), views), views, arguments)

    def is_false(self) -> np.ndarray:
        """For the partition of a mask."""
        return ~self.work.device.to_host(self.results({})[0])


class ByAxes(Partition):
    def __init__(self, work: Work, operands: Operands, axes: Shape, whole: Shape | None) -> None:
        """Indices count in an array of the shape `whole`, of which this may be a piece."""
        self.work, self.operands, self.axes, self.whole = work, operands, axes, whole
        self.shape = result_shape(operands["x"].shape, axes, keepdims=True)
        self.depth = prod([operands["x"].shape[axis] for axis in axes])
        self.key = forms_of(operands), axes, whole

    def _problem(self) -> Problem:
        shape, stored = self.operands["x"].shape, stored_of(self.operands)
        return simplify(self.work.request, shape, stored, self.axes, self.whole)

    def launches(self) -> Launches:
        def add(builder: Builder, into: StatePlace) -> None:
            problem = self._problem()
            start = problem.start._replace(out=problem.start.out + into.first)
            add_reduction(builder, problem._replace(start=start), into.plane)

        return Launches(self.key, add, self.operands)

    def slices(self) -> tuple[Hashable, Slices, Operands]:
        return self.key, Slices(self._problem()), self.operands

    def is_empty(self) -> np.ndarray:
        if mask := self.operands.get("mask"):
            of_mask = ByAxes(finding_values(self.work.device), {"x": mask}, self.axes, None)
            of_mask.shape = self.shape
            return of_mask.is_false()
        return np.array(not self.depth and bool(prod(self.shape)))


def probe(device: Device, bind: Any, views: Operands, **options: Any) -> list[Any]:
    """The results of a reduction over all axes, as Python numbers. Any `initial` is 0."""
    request = bind(types_of(views, has_fp64=device.limits.has_fp64), **options)
    partition = ByAxes(Work(device, request), views, tuple(range(len(views["x"].shape))), None)
    return [
        device.to_host(result).item() for result in partition.results(dict.fromkeys(INITIAL, 0))
    ]
