"""Launches for the members of a batch: through a table of their runs, or one by one."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from ..._kernels.abi.tasks import Position, Span, Spans
from ..axes.reductions import add_reduction
from ..plan import Add, Builder
from ..policy import TilePolicy
from ..problem import Axis, Limits, Problem, by_rows, simplify, size_of
from ..requests import Request, Stored
from . import spans
from .span_tables import Tables, ranked_parts, tables_of

HOST_BYTES_PER_RUN = 400  # the memory that a run takes while a batch's tables are built
LONG_RUN = 256
MANY_VALUES = 1 << 20  # enough to repay a launch of their own for the dense members


class Member(NamedTuple):
    shape: tuple[int, ...]
    operands: dict[str, Stored]
    addresses: dict[str, int]

    @property
    def layouts(self) -> tuple[tuple[str, Stored], ...]:
        """The operands' layouts, which are equal for members that differ only in address."""
        return tuple((name, o._replace(misalignment=0)) for name, o in self.operands.items())

    def problem(self, request: Request) -> Problem:
        return simplify(request, self.shape, self.operands, tuple(range(len(self.shape))))


class Runs(NamedTuple):
    """A batch as runs that each go along one axis."""

    runs: Span
    owners: np.ndarray  # the member that each run belongs to
    members: int


@functools.lru_cache(maxsize=4096)
def _member_axes(
    request: Request, shape: tuple, operands: tuple[tuple[str, Stored], ...]
) -> tuple[Position, Axis, tuple[Axis, ...]]:
    """Return a member's start, the axis that its runs go along, and its other axes."""
    problem = simplify(request, shape, dict(operands), tuple(range(len(shape))))
    axes, longest = list(problem.reduced), np.argmax([axis.extent for axis in problem.reduced])
    run = axes.pop(next((i for i, axis in enumerate(axes) if axis.extent >= LONG_RUN), longest))
    return problem.start, run, tuple(axes)


def _runs(address: int, start: Position, run: Axis, others: Sequence[Axis]) -> list[Span]:
    starts = [(address + start.x, start.reduced_index)]
    for extent, step in others:
        starts = [
            (x + n * step.x, i + n * step.reduced_index) for n in range(extent) for x, i in starts
        ]
    return [
        Span(0, run.extent, 0, x, run.stride.x, index, run.stride.reduced_index)
        for x, index in starts
    ]


def _table(rows: Sequence[Span]) -> Span:
    return Span(*np.array(rows, "i8").reshape(-1, len(Span._fields)).T)


def _in_any_runs(request: Request, members: Sequence[Member | None]) -> tuple[Runs, list[int]]:
    """List the members' runs, and the numbers of the members that are left out.

    The members with the most runs are left out, until the table is small beside the data.
    """
    layouts = [m and _member_axes(request, m.shape, m.layouts) for m in members]
    counts = np.array([size_of(layout[2]) if layout else 0 for layout in layouts], "i8")
    nbytes = sum(prod(m.shape) * m.operands["x"].dtype.itemsize for m in members if m)
    order = counts.argsort(kind="stable")
    extra_runs = np.maximum(counts[order] - 1, 0).cumsum()
    counts[order[extra_runs > max(4 << 20, nbytes // 200) // HOST_BYTES_PER_RUN]] = 0
    rows = [
        row
        for member, layout, count in zip(members, layouts, counts, strict=True)
        if member and layout and count
        for row in _runs(member.addresses["x"], *layout)
    ]
    owners = np.repeat(np.arange(len(members)), counts)
    return Runs(_table(rows), owners, len(members)), np.flatnonzero(counts == 0).tolist()


def _as_one_run(request: Request, member: Member) -> Span | None:
    """Return the member as a single run, or None if it is not one.

    A table has a stride for x alone, so the other operands must be contiguous along the run.
    """
    start, run, others = _member_axes(request, member.shape, member.layouts)
    steps = {name: getattr(run.stride, name) for name in member.operands if name != "x"}
    is_even = all(step == member.operands[name].dtype.itemsize for name, step in steps.items())
    if others or not (is_even or run.extent <= 1):
        return None
    addresses = {name: at + getattr(start, name) for name, at in member.addresses.items()}
    indices = {"first_index": start.reduced_index, "index_stride": run.stride.reduced_index}
    return Span(0, run.extent, stride=run.stride.x, **addresses, **indices)


def runs_of(
    request: Request, members: Sequence[Member], dtypes: Mapping[str, np.dtype]
) -> tuple[Runs, list[int]]:
    """List the members' runs in a table for operands of `dtypes`.

    Also return the numbers of the members that the table cannot describe.
    """

    def is_listable(member: Member) -> bool:
        plain = {name: o.dtype for name, o in member.operands.items() if not o.formula}
        return request.cast_to is None and len(plain) == len(member.operands) and plain == dtypes

    listable = [member if is_listable(member) else None for member in members]
    if len(dtypes) == 1 and not request.statistic:
        return _in_any_runs(request, listable)
    found = [member and _as_one_run(request, member) for member in listable]
    table = _table([run or Span(0, 0) for run in found])
    alone = [number for number, run in enumerate(found) if not run]
    return Runs(table, np.arange(len(found)), len(found)), alone


def listed(
    request: Request,
    limits: Limits,
    batch: Runs,
    dtypes: Mapping[str, np.dtype],
    policy_for: Callable[[Hashable, Add], TilePolicy],
) -> tuple[Hashable, Add, Tables]:
    """Plan a batch from its runs.

    Return the plan's cache key, a function that adds its launches, and its tables. `policy_for`
    finds the policy by making a trial plan.
    """
    (runs, owners, count), values = batch, int(batch.runs.length.sum())
    stored = {name: Stored(dtype, (dtype.itemsize,), 0) for name, dtype in dtypes.items()}
    problem = by_rows(request, (values,), stored)
    is_dense = (runs.stride == problem.itemsize) & (runs.length >= request.spec.width)
    span_layout = spans.SpanLayout(
        Spans.MEMBERS, 0, values // max(1, len(owners)), bool(is_dense.all())
    )
    key = tuple(stored.items()), values, span_layout
    if request.statistic:
        span_layout, longest = span_layout._replace(size=count), int(runs.length.max(initial=0))
        ranked, tables = ranked_parts(problem, limits, span_layout, longest, lambda: runs)
        return (key, ranked.key), ranked.add, tables

    def add_trial(builder: Builder) -> None:
        """Plan with no spans, to learn the policy, which decides where spans are cut."""
        policy = spans.span_policy(builder, problem, span_layout.mean_length)
        spans.add_listed(builder, problem, policy, spans.Listed(0, 0, 0), span_layout)

    policy = policy_for(key, add_trial)
    apart = is_dense & (spans.is_in_packets(policy, limits) and values >= MANY_VALUES)
    sizes, tables = tables_of(runs, owners, count, spans.longest_span(policy), apart)
    add = partial(
        spans.add_listed, problem=problem, policy=policy, listed=sizes, span_layout=span_layout
    )
    return (key, policy, sizes), add, tables


def add_alone(builder: Builder, request: Request, number: int, member: Member) -> None:
    """Add the launches of a member that no table describes."""
    problem = member.problem(request)
    start = problem.start._replace(out=number)
    add_reduction(builder, problem._replace(start=start, member=number))
