"""What a call will launch, and the builder of it."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from .._errors import KernelError
from .._kernels.abi import interfaces
from .._kernels.abi.axes import TileSwitches
from .._kernels.abi.loads import LoadSwitches
from .._kernels.abi.records import Switches, flattened
from .._kernels.abi.tasks import CACHE_LINE, Arguments, Layout, TaskSwitches
from .._kernels.catalog import ROWS, KernelKey, ReducerSpec
from .arguments import RUN_WORDS
from .hardware import watchdog
from .order_statistics import Histogram
from .policy import TilePolicy
from .problem import UNIT_AXIS, Axis, Limits, Problem, ceil_div, round_up, size_of
from .requests import Request

PLANE_ALIGNMENT = 16
MAX_ITEMS = (1 << 31) - 1  # of one submission: dpctl's limit, and within CUDA's
ONE_BY_ONE = TilePolicy(1, 1, 1, 1, 1)

# Tuned policies, by reducer and regime.
Winners = Mapping[tuple[str, str | None], TilePolicy]
Records = Sequence[tuple]  # of switches


class Hints(NamedTuple):
    """How a driver had best build a kernel."""

    scatters: bool = False  # its loops store to places that the data decides
    few_registers: bool = False  # many resident work-items matter more than a few spills


class Launch(NamedTuple):
    spec: ReducerSpec
    traversal: str
    groups: int
    group_size: int
    local_bytes: int
    switches: Switches
    hints: Hints
    table: tuple[int, ...]
    arguments: Arguments
    groups_per_submission: int  # a launch that is too large or too long goes in several
    steps: int = 1  # of a work-item, as the watchdog's module counts them

    @property
    def kernel(self) -> KernelKey:
        return KernelKey(self.spec.name, self.traversal)

    def __repr__(self) -> str:
        submissions = ceil_div(self.groups, self.groups_per_submission)
        return (
            f"{self.traversal} of {self.spec.name}: {self.groups} groups of "
            f"{self.group_size}, {self.local_bytes} B of local memory"
        ) + f", in {submissions} submissions" * (submissions > 1)


class Result(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    is_aligned: bool = False  # to MAX_ALIGNMENT, for stores that go past the caches
    takes_atomics: bool = False
    axes: tuple[int, ...] = ()  # the transposition that the caller gets, if any

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


class StatePlace(NamedTuple):
    """Where launches write states: from number `first` on, in planes that each hold `plane`."""

    plane: int
    first: int = 0


RESULTS = StatePlace(0)  # Launches that are given this write results, and no states.


class Allocation(NamedTuple):
    """Of scratch memory, for several buffers."""

    nbytes: int
    offsets: tuple[tuple[str, int], ...]  # by the buffers' names


@dataclass(frozen=True)
class Plan:
    """A description of how a call would run. `plan` makes one, and printing it gives a table.

    Attributes:
        device: The name of the device.
        kept: The extents of the axes that are not reduced, with the fastest-varying first. Axes
            that follow one another in memory are merged into one.
        reduced: The extents of the reduced axes, in the same form.
        traversal: The way that the main kernel goes through the data, such as "inner", "outer" or
            "panel".
        policy: The `TilePolicy` of that kernel. Passing it as `policy=` gives this plan again.
        launches: One entry for each kernel launch, in order.
        scratch_bytes: The bytes of memory for what passes between the launches.

    Example:
        >>> plan = sr.plan(sr.sum, np.zeros((8, 6, 4)), axis=0)
        >>> print(plan.kept)
        (24,)
        >>> print(plan.reduced)
        (8,)
    """

    device: str
    kept: tuple[int, ...]
    reduced: tuple[int, ...]
    traversal: str
    policy: TilePolicy
    launches: tuple[Launch, ...]
    scratch_bytes: int
    _scratch: tuple[Allocation, ...] = field(default=(), repr=False)
    _results: tuple[Result, ...] = field(default=(), repr=False)
    _inputs: frozenset = field(default=frozenset(), repr=False)  # the words that a run supplies

    @property
    def _buffers(self) -> list[str]:
        return [name for allocation in self._scratch for name, _ in allocation.offsets]

    def _with(self, allocation: Allocation) -> "Plan":
        """For show: memory that its caller allocates counts as scratch."""
        scratch = (*self._scratch, allocation)
        return replace(self, scratch_bytes=self.scratch_bytes + allocation.nbytes, _scratch=scratch)

    def _after(self, earlier: "Plan") -> "Plan":
        """For show: the results of the earlier one count as scratch."""
        passed = [Allocation(r.nbytes, ((r.name, 0),)) for r in earlier._results]
        scratch = (*passed, *earlier._scratch, *self._scratch)
        return replace(
            self,
            launches=earlier.launches + self.launches,
            scratch_bytes=sum(allocation.nbytes for allocation in scratch),
            _scratch=scratch,
        )

    def __str__(self) -> str:
        names = ", ".join(self._buffers)
        rows = [
            ("device", self.device),
            ("axes", f"kept {self.kept}, reduced {self.reduced}"),
            ("traversal", self.traversal),
            ("policy", self.policy),
            *((f"launch {number}", launch) for number, launch in enumerate(self.launches, 1)),
            ("scratch", f"{self.scratch_bytes} B" + (names and f" for {names}")),
        ]
        return "\n".join(f"{label:<10} {value}" for label, value in rows)


class FirstStep(NamedTuple):
    """A first step as a traversal lays it out, before the reduced axes are split."""

    traversal: str
    layout: Layout  # its steps, tasks and strides of `out` are still to be set
    loads: LoadSwitches
    tiles: TileSwitches
    kept: tuple[Axis, ...]  # for the outer traversal, the lane axis is first
    run: Axis
    other_reduced: tuple[Axis, ...]
    wanted_tasks: int  # enough to fill the device
    team: int = 1
    group_size: int = 1
    local_bytes: int = 0
    follows_results: bool = False  # its tasks go in their order, and not in that of x


def moving(axes: Sequence[Axis]) -> list[Axis]:
    """An axis of extent 1 would only cost a division."""
    return [axis for axis in axes if axis.extent > 1] or list(axes[:1])


def check_allocation(limits: Limits, nbytes: int, purpose: str) -> None:
    if nbytes > limits.max_allocation:
        raise MemoryError(
            f"{limits.name} has no room for {purpose}: it needs {nbytes:,} bytes, "
            f"and one allocation may have {limits.max_allocation:,}"
        )


def _checked(
    spec: ReducerSpec, traversal: str, switches: Records, arguments: Arguments
) -> Switches:
    """Return all of a kernel's switches, with the defaults of the records that are not given."""
    if traversal not in spec.traversals:
        raise KernelError(f"{spec.name} is not built for the traversal {traversal}")
    interface = getattr(interfaces, traversal)
    for record in (arguments, *switches):
        if type(record) not in (interface.arguments, *interface.switches):
            raise TypeError(f"the kernel {traversal} takes no {type(record).__name__}")
    return Switches(map(Switches(switches).of, interface.switches))


class Builder:
    """Gathers launches, and the named buffers that they pass on."""

    def __init__(
        self, limits: Limits, forced: TilePolicy | None = None, tuned: Winners | None = None
    ) -> None:
        self.limits, self.forced, self.tuned = limits, forced, tuned or {}
        self.launches: list[Launch] = []
        self._results: list[Result] = []
        self._scratch: dict[str, int] = {}
        self._headline: tuple | None = None

    def given_policy(self, problem: Problem, regime: str | None) -> TilePolicy | None:
        """`regime` is the family of large problems that one tuned policy serves."""
        is_large = problem.nbytes >= 1 << 24
        return self.forced or self.tuned.get((problem.spec.name, regime if is_large else None))

    def headline(self, problem: Problem, traversal: str, policy: TilePolicy) -> None:
        """What the plan says of itself. The first one stands."""
        extents = (tuple(a.extent for a in axes) for axes in (problem.kept, problem.reduced))
        self._headline = self._headline or (self.limits.name, *extents, traversal, policy)

    def untiled(self, name: str) -> None:
        """The headline of launches that no policy shapes."""
        self._headline = self._headline or (self.limits.name, (), (), name, ONE_BY_ONE)

    def add_result(self, result: Result) -> None:
        check_allocation(self.limits, result.nbytes, f"a result of shape {result.shape}")
        self._results.append(result)

    def add_results(self, request: Request, shape: tuple[int, ...]) -> StatePlace:
        """Add those of slices of that shape, and return where launches must write them."""
        if request.gives_states:
            self.add_result(Result("states", (*shape, request.spec.state_bytes), np.dtype("u1")))
            return StatePlace(max(1, prod(shape)))
        statistic = request.statistic
        takes_atomics = isinstance(statistic, Histogram) and statistic.adds_into_result
        for name, dtype in request.results:
            self.add_result(Result(name, shape + request.each, dtype, takes_atomics=takes_atomics))
        return RESULTS

    def scratch(self, name: str, nbytes: int) -> None:
        """Launches that ask for one name share its memory."""
        self._scratch[name] = max(self._scratch.get(name, 0), round_up(nbytes, CACHE_LINE))

    def partials(self, count: int, state_bytes: int) -> int:
        """Make room for states, and give the number that a field's plane holds."""
        plane = round_up(count, PLANE_ALIGNMENT)
        self.scratch("partials", plane * state_bytes)
        return plane

    def launch(
        self,
        spec: ReducerSpec,
        traversal: str,
        layout: Layout,
        switches: Records,
        arguments: Arguments,
        task_axes: Sequence[Axis],
        step_axes: Sequence[Axis] = (UNIT_AXIS,),
        *,
        group_size: int = 1,
        local_bytes: int = 0,
        hints: Hints = Hints(),  # noqa: B008
        known_ranks: int = 0,
        details: Sequence[int] = (),
        task_values: int = 1,
        most_groups: int = MAX_ITEMS,
    ) -> None:
        """Up to `known_ranks` axes become a switch: without its loops a kernel saves registers.

        A task goes through about `task_values` values. At most `most_groups` run at a time.
        """
        if not (tasks := size_of(task_axes)):
            return
        task_axes, step_axes = moving(task_axes), moving(step_axes)
        ranks: dict[str, Any] = {"task_rank": len(task_axes), "step_rank": len(step_axes)}
        known = {name: rank for name, rank in ranks.items() if rank <= known_ranks}
        given = Switches(switches)
        records = given.of(TaskSwitches)._replace(**known), *switches
        layout = layout._replace(tasks=tasks, **ranks)
        table = [*layout.start, *layout.run, *layout.lane, *layout[3:]]
        for extent, stride in task_axes + step_axes:
            table += [extent, *stride]
        groups = ceil_div(tasks, layout.tasks_per_group)
        item_values = ceil_div(max(1, task_values) * layout.tasks_per_group, group_size)
        steps = item_values * watchdog.steps_per_value(
            dict(given.of(LoadSwitches).formulas).values()
        )
        most_items = min(MAX_ITEMS, watchdog.most_items(self.limits, steps))
        at_once = min(groups, most_groups, max(1, most_items // group_size))
        shape, table = (groups, group_size, local_bytes), [*table, *details]
        checked = _checked(spec, traversal, records, arguments)
        self.launches.append(
            Launch(spec, traversal, *shape, checked, hints, tuple(table), arguments, at_once, steps)
        )

    def primitive(
        self,
        kernel: str,
        table: Sequence[int],
        arguments: Arguments,
        groups: int,
        team: int,
        switches: Records = (),
        local_bytes: int = 0,
    ) -> None:
        """A launch with a table of its own kind, whose work-groups are each one team."""
        if groups:
            shape, hints = (groups, team, local_bytes), Hints(scatters=True)
            checked = _checked(ROWS, kernel, [TaskSwitches(team), *switches], arguments)
            at_once = min(groups, max(1, MAX_ITEMS // team))
            self.launches.append(
                Launch(ROWS, kernel, *shape, checked, hints, tuple(table), arguments, at_once)
            )

    def _allocations(self) -> tuple[Allocation, ...]:
        """One, unless the device allows none so large."""
        found = [Allocation(0, ())]
        for name, nbytes in filter(itemgetter(1), self._scratch.items()):
            check_allocation(self.limits, nbytes, f"the scratch memory of this call ({name})")
            if found[-1].nbytes + nbytes > self.limits.max_allocation:
                found.append(Allocation(0, ()))
            used, offsets = found[-1]
            found[-1] = Allocation(used + nbytes, (*offsets, (name, used)))
        return tuple(found) if found[0].offsets else ()

    def _inputs(self, supplied: Container) -> frozenset:
        """Return the names that are no buffer of the plan, each of which a run must supply."""
        own, inputs = {*self._scratch, *(result.name for result in self._results)}, set()
        for launch in self.launches:
            names = {w for w in flattened(launch.arguments) if isinstance(w, str | tuple)} - own
            if unbound := [name for name in names - RUN_WORDS if name not in supplied]:
                raise KernelError(f"nothing is bound to the argument {unbound[0]!r} of {launch}")
            inputs |= names
        return frozenset(inputs)

    def plan(self, supplied: Container) -> Plan:
        """`supplied` names the operands and the tables that each run will be given."""
        assert self._headline is not None
        device, kept, reduced, traversal, policy = self._headline
        launches, nbytes = tuple(self.launches), sum(self._scratch.values())
        buffers = self._allocations(), tuple(self._results), self._inputs(supplied)
        return Plan(device, kept, reduced, traversal, policy, launches, nbytes, *buffers)


Add = Callable[[Builder], object]  # It adds launches to a plan.
