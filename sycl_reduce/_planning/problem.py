"""A reduction as the planner sees it: a few kept axes and a few reduced ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import prod
from operator import attrgetter
from typing import NamedTuple

from .._kernels.abi.loads import LEAVES, Formula
from .._kernels.abi.tasks import Position
from .._kernels.catalog import ReducerSpec
from .requests import Request, Stored, with_leaves


class Limits(NamedTuple):
    """What the planner knows of a device."""

    name: str
    driver: str
    is_cpu: bool
    compute_units: int
    resident_items: int  # work-items that can be in flight at once
    max_group_size: int
    local_bytes: int
    sub_group_sizes: tuple[int, ...]
    has_fp64: bool
    memory_bytes: int = 1 << 40
    max_allocation: int = 1 << 40  # bytes
    has_watchdog: bool = False  # the device is reset if a launch takes too long


TINY_VALUES = 2048
MAX_BLOCK = 1 << 24  # offsets inside a block are 32-bit
MAX_ALIGNMENT = 32
DEFERRED_BYTES, MIN_DEFERRED_DEPTH = 256, 128
# The words of a Position that say where a value is read.
READ = slice(Position._fields.index("out"))
_other_strides = attrgetter("y", "weights", *LEAVES)


class Axis(NamedTuple):
    extent: int
    stride: Position


UNIT_AXIS = Axis(1, Position())


def times(stride: Position, factor: int) -> Position:
    return Position._make([step * factor for step in stride])


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def power_of_two_below(n: int) -> int:
    return 1 << (max(n, 1).bit_length() - 1)


def power_of_two_above(n: int) -> int:
    return 1 << (max(n, 1) - 1).bit_length()


def size_of(axes: Iterable[Axis]) -> int:
    return prod(axis.extent for axis in axes)


def blocks_of(run: Axis, block: int) -> Axis:
    """Return the axis that goes from one block of a run to the next."""
    return Axis(ceil_div(run.extent, block), times(run.stride._replace(along=1), block))


def without(axes: tuple[Axis, ...], axis: Axis) -> tuple[Axis, ...]:
    place = axes.index(axis)
    return axes[:place] + axes[place + 1 :]


class Problem(NamedTuple):
    """A request on merged axes.

    Both lists of axes are in memory order, fastest first, and neither is empty.
    """

    request: Request
    operands: dict[str, Stored]
    start: Position
    kept: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    member: int | None = None  # of a batch, whose operands have its number in their names

    @property
    def spec(self) -> ReducerSpec:
        return self.request.spec

    @property
    def outputs(self) -> int:
        return size_of(self.kept)

    @property
    def depth(self) -> int:
        """The number of values that each output reduces."""
        return size_of(self.reduced)

    @property
    def itemsize(self) -> int:
        return self.operands["x"].dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.outputs * self.depth * self.itemsize

    @property
    def formulas(self) -> list[Formula]:
        return [stored.formula for stored in self.operands.values()]

    @property
    def affordable_partials(self) -> int:
        """How many partial states each output may have, within 4 MiB or 0.5% of the input."""
        budget = max(4 << 20, self.nbytes // 200)
        return budget // (self.outputs * self.spec.state_bytes)

    @property
    def is_tiny(self) -> bool:
        """Whether the problem is too small for a specialised kernel, which takes 0.1 s to load."""
        return self.outputs * self.depth <= TINY_VALUES

    @property
    def runs_along_rows(self) -> bool:
        """Whether the fastest-varying axis is a reduced one."""
        return pace(self.reduced[0]) <= pace(self.kept[0])

    @property
    def deferred(self) -> Axis:
        """A short, fastest reduced axis that is best left to the second step, or the unit axis.

        It and the kept axis around it are then one axis of lanes, as in channels-last groups.
        """
        short, around = self.reduced[0], self.kept[0]
        if (
            0 < short.extent * short.stride.x <= DEFERRED_BYTES
            and times(short.stride, short.extent)[READ] == around.stride[READ]
            and not self.spec.needs_index
            and self.depth >= MIN_DEFERRED_DEPTH * short.extent
            and self.affordable_partials >= short.extent
            and not self.is_tiny
        ):
            return short
        return UNIT_AXIS

    def serially(self, limits: Limits, traversal: str, most_values: int = 0) -> Problem:
        """Return the problem with the first of the request's serial reducers that suits, if any.

        Use this only for a traversal that takes one value at a time, and whose states no other
        launch or piece reads.
        """
        for spec in self.request.serial:
            has_types = limits.has_fp64 or not spec.needs_fp64
            if has_types and traversal in spec.traversals and most_values <= spec.most_values:
                return self._replace(request=self.request._replace(spec=spec))
        return self

    def less_deferred(self) -> Problem:
        """Return the problem of the first step, in which the deferred axis counts as kept."""
        if (short := self.deferred) == UNIT_AXIS:
            return self
        lanes = Axis(short.extent * self.kept[0].extent, short.stride)
        return self._replace(kept=(lanes, *self.kept[1:]), reduced=self.reduced[1:])


def moved(start: Position, stride: Position, steps: int) -> Position:
    return Position(*map(sum, zip(start, times(stride, steps), strict=True)))


def halves(problem: Problem) -> Iterator[Problem]:
    """Split the outputs in two, so that the results of each half lie together."""
    moving = (axis for axis in problem.kept if axis.extent > 1)
    slowest = max(moving, key=lambda axis: abs(axis.stride.out))
    middle = slowest.extent // 2
    for first, extent in ((0, middle), (middle, slowest.extent - middle)):
        kept = (axis._replace(extent=extent) if axis is slowest else axis for axis in problem.kept)
        yield problem._replace(start=moved(problem.start, slowest.stride, first), kept=tuple(kept))


def pace(axis: Axis) -> float:
    """Return a key that sorts axes by how fast they move through memory.

    An axis along which no operand moves comes last. If only x stands still, the axis wins a tie,
    because x is then used again while it is in cache.
    """
    return axis.stride.x or abs(next(filter(None, _other_strides(axis.stride)), float("inf"))) - 0.5


def c_strides(shape: tuple[int, ...], among: tuple[int, ...]) -> tuple[int, ...]:
    """Return the element strides of a C-ordered array of the axes `among`, and 0 for the others."""
    return tuple(
        prod(shape[later] for later in among if later > axis) if axis in among else 0
        for axis in range(len(shape))
    )


def merged_axes(axes: list[Axis]) -> tuple[Axis, ...]:
    merged: list[Axis] = []
    for axis in sorted(axes, key=pace):
        if merged and times(merged[-1].stride, merged[-1].extent) == axis.stride:
            merged[-1] = Axis(merged[-1].extent * axis.extent, merged[-1].stride)
        else:
            merged.append(axis)
    return tuple(merged) or (UNIT_AXIS,)


def simplify(
    request: Request,
    shape: tuple[int, ...],
    operands: dict[str, Stored],
    axes: tuple[int, ...],
    whole_shape: tuple[int, ...] | None = None,
    output: tuple[int, ...] | None = None,
    index_strides: tuple[int, ...] | None = None,
) -> Problem:
    """Make a problem: walk reversed axes forwards, sort the axes by stride and merge neighbours.

    Indices refer to an array of `whole_shape`, of which this may be a piece, unless `index_strides`
    is given. `output` holds the strides of a layer's output.
    """
    operands = with_leaves(request, operands)
    strides_by_field = {name: stored.strides for name, stored in operands.items()}
    strides_by_field["out"] = c_strides(shape, tuple(a for a in range(len(shape)) if a not in axes))
    if request.spec.needs_index:
        strides_by_field["reduced_index"] = index_strides or c_strides(whole_shape or shape, axes)
    if output:
        strides_by_field["output"] = output
    start = Position()
    kept: list[Axis] = []
    reduced: list[Axis] = []
    for number, extent in enumerate(shape):
        stride = Position(**{name: strides[number] for name, strides in strides_by_field.items()})
        if stride.x < 0 and extent > 1:
            ends = (s + step * (extent - 1) for s, step in zip(start, stride, strict=True))
            start = Position(*ends)
            stride = times(stride, -1)
        if extent != 1:
            (reduced if number in axes else kept).append(Axis(extent, stride))
    if not size_of(reduced):
        reduced = [Axis(0, Position())]
    return Problem(request, operands, start, merged_axes(kept), merged_axes(reduced))


def by_rows(request: Request, shape: tuple[int, ...], operands: dict[str, Stored]) -> Problem:
    """Make a problem that reduces only the first axis, and keeps that axis's direction."""
    row = simplify(request, (1, *shape[1:]), operands, (0,))
    run = Position(**{name: o.strides[0] for name, o in row.operands.items()}, reduced_index=1)
    return row._replace(reduced=(Axis(shape[0], run),))
