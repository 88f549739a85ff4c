"""Keeping states in memory, and turning them into results.

Stored states are a structure of arrays: one plane for each field, the widest types first.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..abi.results import BFLOAT16_SIZE, States
from ..abi.tasks import Arguments
from ..codings import to_bfloat16
from ..dpex.control import choose, shared
from ..dpex.llvm_writer import lane_at
from ..dpex.memory import Local, store
from ..packets.flow import repeat, when
from ..packets.packet import I64, Packet, constant, each, flatten, load, minimum
from ..reducers.base import TileReducer, result_size, wanted
from ..switches import request_switches


def bound(reducer: TileReducer, arguments: Arguments) -> TileReducer:
    """Give the reducer its parameters. The kernels that only visit tiles have none."""
    return reducer.given(*arguments.parameters) if hasattr(arguments, "parameters") else reducer


def identity(reducer: TileReducer, arguments: Arguments, width: int) -> Any:
    return each(lambda field: field.broadcast(width), bound(reducer, arguments).identity())


def size_of(state: Any) -> int:
    return sum(field.dtype.itemsize for field in flatten(state))


def _by_field(
    visit: Callable[[Packet, Packet], Any], state: Any, plane: Packet, slot: Packet
) -> Any:
    """Call `visit(field, byte offset)` for each field of the state in `slot`."""
    sizes = [field.dtype.itemsize for field in flatten(state)]
    before = iter(
        sum(other for j, other in enumerate(sizes) if (-other, j) < (-size, i))
        for i, size in enumerate(sizes)
    )
    return each(lambda f: visit(f, plane * next(before) + slot * f.dtype.itemsize), state)


def load_local(like: Any, scratch: Local, plane: Packet, slot: Packet) -> Any:
    return _by_field(lambda f, offset: scratch.load(offset, f.dtype, f.width), like, plane, slot)


def store_local(state: Any, scratch: Local, plane: Packet, slot: Packet) -> None:
    _by_field(lambda field, offset: scratch.store(offset, field), state, plane, slot)


def _by_record_field(visit: Callable[[Packet, Packet], Any], state: Any, record: Packet) -> Any:
    """Call `visit(field, address)` for each field of a state whose fields lie together."""
    return _by_field(
        lambda f, offset: visit(f, record + offset), state, constant(1, I64), constant(0, I64)
    )


def load_record(like: Any, record: Packet) -> Any:
    return _by_record_field(lambda field, address: load(address, field.dtype), like, record)


def store_record(state: Any, record: Packet, unless_in: Any = ()) -> None:
    """Store a state, except for the fields that are the very same packets as in `unless_in`."""
    unchanged = set(map(id, flatten(unless_in)))

    def store_field(field: Packet, address: Packet) -> None:
        if id(field) not in unchanged:
            store(address, field)

    _by_record_field(store_field, state, record)


def load_global(like: Any, stored: States, slot: Packet) -> Any:
    address, plane = stored
    return _by_field(lambda f, offset: load(address + offset, f.dtype, f.width), like, plane, slot)


def store_global(state: Any, stored: States, slot: Packet) -> None:
    address, plane = stored
    _by_field(lambda field, offset: store(address + offset, field), state, plane, slot)


@shared
def _scatter(address: Packet, packet: Packet, stride: Packet, last: Packet) -> None:
    """Store lanes `stride` elements apart. Lanes past `last` are copies of that one."""
    size = packet.dtype.itemsize

    def store_lane(lane: Packet, _: tuple) -> tuple:
        store(address + minimum(lane.astype(I64), last) * stride * size, lane_at(packet, lane))
        return ()

    def lane_by_lane() -> None:
        repeat(packet.width, store_lane)

    when((stride == 1) & (last == packet.width - 1), lambda: store(address, packet), lane_by_lane)


def _write(address: Packet, packet: Packet, lanes: tuple[Packet, Packet] | None) -> None:
    if lanes is None:
        store(address, packet, align=packet.width * packet.dtype.itemsize)
    else:
        _scatter(address, packet, *lanes)


def write_result(
    size: Packet,
    address: Packet,
    slot: Packet,
    number: Any,
    lanes: Any = None,
    *,
    of_layer: bool = False,
) -> None:
    """Narrow a result to the size in bytes that the host asked for, and store it."""
    parts = flatten(number)
    kind, widest = parts[0].dtype.kind, parts[0].dtype.itemsize
    sizes = (1, 2, 4, 8) if kind == "i" else [s for s in (2, 4, 8) if s <= widest]
    spaced = lanes and (lanes[0] * len(parts), lanes[1])

    def write(size: int) -> None:
        for number, part in enumerate(parts):
            narrowed = part.astype(np.dtype(f"{kind}{size}"))
            _write(address + (slot * len(parts) + number) * size, narrowed, spaced)

    cases = {option: partial(write, option) for option in sizes}
    if of_layer:
        cases = {
            BFLOAT16_SIZE: lambda: _write(address + slot * 2, to_bfloat16(number), lanes),  # type: ignore
            **cases,
        }
    choose(size, cases)


def write_if_wanted(
    arguments: Arguments, place: int, slot: Packet, result: Any, lanes: Any = None
) -> None:
    address = arguments.results[place]
    when(wanted(place), partial(write_result, result_size(place), address, slot, result, lanes))


def results(reducer: TileReducer, state: Any, arguments: Arguments, count: Packet) -> tuple:
    reducer, width = bound(reducer, arguments), flatten(state)[0].width
    if reducer.takes_initial:
        words = arguments.parameters
        state = when(
            request_switches.initial != 0, partial(reducer.with_initial, state, words, width), state
        )
    return reducer.finalize(state, count)


def write_results(
    reducer: TileReducer,
    state: Any,
    arguments: Arguments,
    count: Packet,
    slot: Packet,
    lanes: tuple[Packet, Packet] | None = None,
) -> None:
    """`lanes` is (stride, last lane) for a wide state."""
    for place, result in enumerate(results(reducer, state, arguments, count)):
        write_if_wanted(arguments, place, slot, result, lanes)


def finish(
    reducer: TileReducer,
    state: Any,
    arguments: Arguments,
    count: Packet,
    slot: Packet,
    lanes: tuple[Packet, Packet] | None = None,
) -> None:
    """Write a finished state, or its results."""

    def write_state() -> None:
        address, plane = arguments.states
        _by_field(lambda field, offset: _write(address + offset, field, lanes), state, plane, slot)

    finalize = partial(write_results, reducer, state, arguments, count, slot, lanes)
    when(request_switches.writes_states != 0, write_state, finalize)
