"""Normalisation layers: a task's statistics, then a second sweep over it while it is in cache.

Without the switch `fused`, an earlier launch has stored the coefficients and only the sweep runs.
"""

from functools import partial
from typing import Any

import numba_dpex as dpex
from numba_dpex import kernel_api as kapi

from ..abi.axes import PANEL_PACKET
from ..abi.layers import IN_FLIGHT, Coefficients
from ..abi.loads import Access
from ..abi.tasks import Arguments, Layout, Position
from ..catalog import ReducerSpec
from ..dpex.bridge import packet_func
from ..dpex.control import choose
from ..dpex.memory import prefetch, store
from ..packets.flow import when
from ..packets.lanes import QUAD
from ..packets.packet import I64, Packet, across, constant, fma, join, load, maximum, minimum, where
from ..reducers.base import TileReducer
from ..switches import load_switches, sweep_switches, tile_switches
from . import states
from .geometry import (
    group_of,
    length_of_block,
    locate_task,
    over_steps,
    read_layout,
    tasks_of,
    team_size,
)
from .inner import row_reducer
from .loads import Places
from .panel import share_reducer
from .teams import team_kernel


def _is_fused() -> Packet:
    return sweep_switches.fused != 0


is_fused = packet_func(_is_fused)


def _stored(
    reducer: TileReducer, arguments: Arguments, places: Places, offset: Packet
) -> Coefficients:
    real, width, stride = reducer.real, places.width, places.run.out
    last = width - 1 if places.last_lane is None else places.last_lane
    align = real.itemsize * (width if places.lane is None else 1)

    def read(table: Packet) -> Packet:
        first = table + (places.start.out + stride * offset) * real.itemsize

        def address(lane: int) -> Packet:
            return first + stride * minimum(constant(lane, I64), last) * real.itemsize

        cases = {
            Access.CONTIGUOUS: lambda: load(first, real, width, align=align),
            Access.BROADCAST: lambda: load(first, real),
            Access.GATHER: lambda: join([load(address(lane), real) for lane in range(width)]),
        }
        return choose(sweep_switches.coefficient_access, cases)

    return Coefficients(*map(read, arguments.coefficients))


def _known_run(run: Position) -> Position:
    """Make strides of 0 constants, so that the driver loads such a value once for all packets."""
    accesses = {
        "weights": load_switches.weights_access,
        "bias": load_switches.bias_access,
        "out": sweep_switches.coefficient_access,
    }

    def stride(field: str) -> Packet:
        is_broadcast = accesses[field] == Access.BROADCAST
        return where(is_broadcast | (sweep_switches.packets_across != 0), 0, getattr(run, field))

    return run._replace(**{field: stride(field) for field in accesses})


def _normalise(
    reducer: Any, arguments: Arguments, known: Coefficients, places: Places, write: Any
) -> None:
    count, real = len(places.offsets), reducer.real
    coefficients = when(
        _is_fused(),
        lambda: [known] * count,
        lambda: [_stored(reducer, arguments, places, offset) for offset in places.offsets],
    )
    weights, biases = (
        when(
            getattr(load_switches, f"{operand}_access") != Access.ABSENT,
            partial(places.numbers, operand, real),
            [constant(neutral, real)] * count,
        )
        for operand, neutral in (("weights", 1), ("bias", -0.0))
    )
    values = zip(
        places.offsets, places.numbers("x", real), coefficients, weights, biases, strict=True
    )
    for offset, x, coefficient, weight, bias in values:
        slot = places.start.output + places.run.output * offset
        lanes = None if places.last_lane is None else (places.run.output, places.last_lane)
        write(arguments, slot, fma(reducer.normalised(x, coefficient), weight, bias), lanes)


def _write(arguments: Arguments, slot: Packet, output: Packet, lanes: Any) -> None:
    states.write_result(
        sweep_switches.output_size, arguments.output, slot, output, lanes, of_layer=True
    )


def _write_past_caches(arguments: Arguments, slot: Packet, output: Packet, lanes: Any) -> None:
    """Store past the caches, if the switch asks for it.

    A CPU reads a line before it writes it, unless it is told that all of the line will change.
    """
    size = output.dtype.itemsize
    cases = {
        align: partial(
            store,
            arguments.output + slot * size,
            output,
            align=min(align, size * output.width),
            bypasses_cache=True,
        )
        for align in (16, 32)
    }
    choose(
        sweep_switches.bypass_alignment,
        cases | {0: partial(_write, arguments, slot, output, lanes)},
    )


def _finalizer(reducer: TileReducer) -> Any:
    @packet_func
    def coefficients(
        state: Any, arguments: Arguments, layout: Layout, origin: Position, member: Packet
    ) -> Coefficients:
        bound = states.bound(reducer, arguments)
        state = across(bound.merge, state)
        writes = _is_fused() & (member == 0)
        when(
            writes,
            lambda: states.write_results(
                reducer, state, arguments, layout.reduced_count, origin.out
            ),
        )
        return Coefficients(*bound.finalize(state, layout.reduced_count)[:3])

    return coefficients


def stream_kernel(reducer: TileReducer, spec: ReducerSpec) -> Any:
    width, flight = spec.width, IN_FLIGHT * spec.width

    def normalise(
        known: Coefficients,
        arguments: Arguments,
        layout: Layout,
        at: Position,
        offsets: list[Packet],
        lanes: int,
    ) -> None:
        gathers, run = load_switches.x_access == Access.GATHER, _known_run(layout.run)
        last_lane = where(gathers, minimum(layout.run_length, lanes), lanes) - 1
        for offset in offsets[::2]:
            prefetch(at.x + run.x * offset + layout.ahead)
        places = Places(at, run, offsets, lanes, run, last_lane)
        _normalise(reducer, arguments, known, places, _write_past_caches)

    @packet_func
    def normalise_flight(
        known: Coefficients, arguments: Arguments, layout: Layout, at: Position, done: Packet
    ) -> None:
        normalise(known, arguments, layout, at, [done + width * n for n in range(IN_FLIGHT)], width)

    @packet_func
    def normalise_quad(
        known: Coefficients, arguments: Arguments, layout: Layout, at: Position, done: Packet
    ) -> None:
        # The last quad moves back to fit, and stores some of the same values again.
        offset = maximum(minimum(done, layout.run_length - at.along - QUAD), -at.along)
        normalise(known, arguments, layout, at, [offset], QUAD)

    @over_steps
    @dpex.device_func
    def sweep(
        known: Coefficients, arguments: Arguments, layout: Layout, position: Position, member: int
    ) -> Coefficients:
        done, length = 0, length_of_block(layout, position)
        while done + flight <= length:
            normalise_flight(known, arguments, layout, position, done)
            done += flight
        while done < length:
            normalise_quad(known, arguments, layout, position, done)
            done += QUAD
        return known

    identity = packet_func(lambda arguments: states.identity(reducer, arguments, width))
    reduce_task, coefficients = row_reducer(reducer, width), _finalizer(reducer)

    @dpex.kernel
    def normalise_stream(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        task, last_task = tasks_of(layout, group_of(item, arguments))
        while task < last_task:
            origin, state = locate_task(arguments, layout, task), identity(arguments)
            if is_fused():
                state = reduce_task(state, arguments, layout, origin, 0)
            sweep(coefficients(state, arguments, layout, origin, 0), arguments, layout, origin, 0)
            task += 1
        # Stores that bypass the caches are otherwise unordered.
        kapi.atomic_fence(kapi.MemoryOrder.SEQ_CST, kapi.MemoryScope.DEVICE)

    return normalise_stream


def panel_kernel(reducer: TileReducer, spec: ReducerSpec) -> Any:
    def pitch() -> Packet:
        """Return how many places along the run a packet covers."""
        is_along = (tile_switches.packed == 2) & (sweep_switches.packets_across == 0)
        return where(is_along, constant(PANEL_PACKET, I64), 1)

    @packet_func
    def normalise(
        known: Coefficients,
        arguments: Arguments,
        layout: Layout,
        at: Position,
        member: Packet,
        done: Packet,
        length: Packet,
    ) -> None:
        starts = [done + (member + team_size() * n) * pitch() for n in range(IN_FLIGHT)]
        offsets = [minimum(start, length - pitch()) for start in starts]

        def by(width: int) -> None:
            places = Places(at, _known_run(layout.run), offsets, width)
            _normalise(reducer, arguments, known, places, _write)

        when(tile_switches.packed == 2, lambda: by(PANEL_PACKET), lambda: by(1))

    reduce_share, coefficients = share_reducer(reducer, spec.panel_depth), _finalizer(reducer)
    flight = packet_func(lambda: IN_FLIGHT * team_size() * pitch())

    @over_steps
    @dpex.device_func
    def sweep(
        known: Coefficients, arguments: Arguments, layout: Layout, position: Position, member: int
    ) -> Coefficients:
        done, length = 0, length_of_block(layout, position)
        while done < length:
            normalise(known, arguments, layout, position, member, done, length)
            done += flight()
        return known

    @dpex.device_func
    def reduce_if_fused(
        state: Any, arguments: Arguments, layout: Layout, origin: Position, member: int
    ) -> Any:
        return reduce_share(state, arguments, layout, origin, member) if is_fused() else state

    @dpex.device_func
    def conclude(
        state: Any, arguments: Arguments, layout: Layout, origin: Position, member: int
    ) -> None:
        known = coefficients(state, arguments, layout, origin, member)
        sweep(known, arguments, layout, origin, member)

    return team_kernel(reducer, reduce_if_fused, conclude, _is_fused)
