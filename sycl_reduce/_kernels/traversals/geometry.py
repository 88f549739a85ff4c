"""Reading a launch's table, and finding tasks and steps in it."""

from itertools import count
from typing import Any

import numba_dpex as dpex

from ..abi.loads import OPERANDS, ROW_BITS, Boundary
from ..abi.records import shape_of
from ..abi.tasks import AXIS_WORDS, LAYOUT_WORDS, POSITION_WORDS, Arguments, Flag, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.memory import store
from ..packets.flow import when
from ..packets.packet import (
    I64,
    U64,
    Packet,
    constant,
    each,
    load,
    maximum,
    minimum,
    rebuild,
    where,
)
from ..switches import load_switches, task_switches, tile_switches

AXIS_BYTES = 8 * AXIS_WORDS


def words_at(address: Packet, count: int) -> list[Packet]:
    return [load(address + 8 * place, I64) for place in range(count)]


def moved(position: Position, stride: Position, times: Packet) -> Position:
    return each(lambda start, step: start + step * times, position, stride)


advance = packet_func(moved)
smaller = packet_func(minimum)
larger = packet_func(maximum)


@packet_func
def divide(a: Packet, b: Packet) -> tuple[Packet, Packet]:
    """Do divmod for non-negative numbers, without Python's checks of sign and zero."""
    quotient = (a.view(U64) // b.view(U64)).view(I64)
    return quotient, a - quotient * b


def details_of(arguments: Arguments, layout: Layout) -> Packet:
    """The address of what follows the axes in a table."""
    return arguments.table + 8 * LAYOUT_WORDS + (layout.task_rank + layout.step_rank) * AXIS_BYTES


def record_at(kind: Any, table: Packet, number: Any = 0) -> Any:
    return kind(*words_at(table + 8 * len(kind._fields) * number, len(kind._fields)))


def read_details(kind: Any, arguments: Arguments, layout: Layout) -> tuple[Any, Packet]:
    """Read a record of records from after the axes, and give the address of what follows it."""
    address, numbers = details_of(arguments, layout), count()

    def read(shape: Any) -> Any:
        if shape is None:
            return load(address + 8 * next(numbers), I64)
        return rebuild(shape, list(map(read, shape)))

    return read(shape_of(kind)), address + 8 * next(numbers)


def table_reader(kind: Any) -> Any:
    """Make a function that reads a primitive's table, which is one named tuple."""
    return packet_func(lambda table: record_at(kind, table))


@packet_func
def read_layout(table: Packet) -> Layout:
    words, size = words_at(table, LAYOUT_WORDS), POSITION_WORDS
    start, run, lane = (Position(*words[size * i : size * (i + 1)]) for i in range(3))
    layout, known = Layout(start, run, lane, *words[3 * size :]), task_switches
    # What the driver knows as a constant takes no register, and folds into addresses.
    return layout._replace(
        run=run._replace(
            x=where(known.run_step != 0, known.run_step.astype(I64), run.x), along=constant(1, I64)
        ),
        task_rank=where(known.task_rank != 0, known.task_rank.astype(I64), layout.task_rank),
        step_rank=where(known.step_rank != 0, known.step_rank.astype(I64), layout.step_rank),
    )


def team_size() -> Packet:
    return task_switches.team.astype(I64)


team = packet_func(team_size)


def listed_rows(arguments: Arguments, position: Position, offsets: list[Packet]) -> list[Packet]:
    """Return the offsets of the rows themselves, if the run's rows come from a list."""

    def listed(offset: Packet) -> Packet:
        word = load(arguments.loads.order + 8 * (position.along + offset), I64)
        return (word & ((1 << ROW_BITS) - 1)) - position.along

    return when(load_switches.indexed != 0, lambda: list(map(listed, offsets)), offsets)


def within_axis(boundary: Packet, index: Packet, length: Packet) -> Packet:
    """Return the index of the value that the boundary mode puts at `index`."""
    # The far side repeats the edge's own value, unless it is a mirror.
    last_repeat = 2 * length - where(boundary == Boundary.MIRROR, constant(2, I64), 1)
    period = where(boundary == Boundary.MIRROR, maximum(last_repeat, 1), 2 * length)
    period = where(boundary == Boundary.WRAP, length, period)

    def moved_inside() -> Packet:
        rest = index - index // period * period
        rest = where(rest < 0, rest + period, rest)
        nearest = maximum(minimum(index, length - 1), 0)
        repeated = where(rest < length, rest, last_repeat - rest)
        return where(boundary == Boundary.NEAREST, nearest, repeated)

    is_outside = (boundary != Boundary.NONE) & (index.view(U64) >= length.view(U64))
    return when(is_outside, moved_inside, index)


def earliest_index(layout: Layout, position: Position) -> Packet:
    """Return a lower bound for the indices of the run's values from this position on."""
    rises = (layout.run.reduced_index > 0) & (load_switches.indexed == 0)
    return where(rises, position.reduced_index, -1)


@packet_func
def _read_axis(address: Packet) -> tuple[Packet, Position]:
    extent, *stride = words_at(address, AXIS_WORDS)
    return extent, Position(*stride)


@packet_func
def _start(arguments: Arguments, layout: Layout) -> Position:
    start, zero = layout.start, constant(0, I64)
    if loads := getattr(arguments, "loads", None):
        addresses = zip(OPERANDS, loads.operands, strict=True)
        start = start._replace(
            **{name: address + getattr(start, name) for name, address in addresses},
            reduced_index=loads.first_index + start.reduced_index,
        )
    return start._replace(**dict.fromkeys(("along", "across", "step", "band"), zero))


@dpex.device_func
def _locate(position: Position, axes: int, rank: int, number: int) -> Position:
    """Unravel `number` over `rank` axes, of which there is at least one."""
    last = axes + (rank - 1) * AXIS_BYTES
    while axes < last:
        extent, stride = _read_axis(axes)
        number, place = divide(number, extent)
        position = advance(position, stride, place)
        axes += AXIS_BYTES
    return advance(position, _read_axis(last)[1], number)


@dpex.device_func
def locate_task(arguments: Arguments, layout: Layout, task: int) -> Position:
    return _locate(
        _start(arguments, layout), arguments.table + 8 * LAYOUT_WORDS, layout.task_rank, task
    )


@dpex.device_func
def locate_step(arguments: Arguments, layout: Layout, origin: Position, step: int) -> Position:
    axes = arguments.table + 8 * LAYOUT_WORDS + layout.task_rank * AXIS_BYTES
    return _locate(origin, axes, layout.step_rank, step)


@dpex.device_func
def group_of(item: Any, arguments: Arguments) -> int:
    """The work-group's number in the whole launch, and not only in its submission."""
    return arguments.first_group + item.get_group().get_group_id(0)


def raise_flag(flag: Flag, condition: Packet) -> None:
    when(condition, lambda: store(flag.address, flag.ticket))


@packet_func
def tasks_of(layout: Layout, group: Packet) -> tuple[Packet, Packet]:
    first = group * layout.tasks_per_group
    return first, minimum(first + layout.tasks_per_group, layout.tasks)


@packet_func
def steps_of(layout: Layout, origin: Position) -> tuple[Packet, Packet]:
    first = where(task_switches.only_block != 0, 0, origin.step)
    last = minimum(first + layout.steps_per_task, layout.steps)
    return first, where(task_switches.only_block != 0, 1, last)


def over_steps(visit: Any) -> Any:
    """Make a device function that calls `visit` for each step of a task.

    The call is `state = visit(state, arguments, layout, position, member)`.
    """

    @dpex.device_func
    def walk(
        state: Any, arguments: Arguments, layout: Layout, origin: Position, member: int
    ) -> Any:
        step, last_step = steps_of(layout, origin)
        while step < last_step:
            position = locate_step(arguments, layout, origin, step)
            state = visit(state, arguments, layout, position, member)
            step += 1
        return state

    return walk


@packet_func
def length_of_block(layout: Layout, position: Position) -> Packet:
    is_short = (tile_switches.interleaved != 0) & (position.band >= layout.full_bands)
    length = minimum(layout.block, layout.run_length - position.along) - is_short.astype(I64)
    return where(task_switches.only_block != 0, task_switches.only_block.astype(I64), length)
