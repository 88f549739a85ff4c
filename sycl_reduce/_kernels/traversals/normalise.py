"""Normalisation layers: a task's statistics, then a second sweep over it while it is in cache.

Without the switch `fused`, an earlier launch has stored the coefficients and only the sweep runs.
A position's `y` is the weight, `mask` the bias, `reduced_index` the output in elements, and `out`
the coefficients.
"""

from functools import partial
from typing import Any

import numba_dpex as dpex

from ..abi import LAYER_OUTPUT, PANEL_PACKET, TILE_DEPTH, Access, Arguments, Layout, Position
from ..catalog import ReducerSpec
from ..dpex.bridge import packet_func
from ..dpex.control import switches, when
from ..dpex.memory import load
from ..dpex.packet import I64, Packet, constant, each, fma, join, maximum, minimum, where
from ..numerics import exp
from ..reducers.base import Reducer
from ..reducers.layers import Coefficients
from . import states
from .geometry import (
    length_of_block,
    locate_step,
    locate_task,
    read_layout,
    steps_of,
    tasks_of,
    team_size,
)
from .inner import merge_lanes, row_reducer
from .loads import Places
from .panel import share_reducer
from .teams import team_kernel

IN_FLIGHT = 4  # packets that a work-item loads before it stores any

is_fused = packet_func(lambda: switches().fused != 0)


def _stored(reducer: Reducer, arguments: Arguments, places: Places) -> list[Coefficients]:
    size, stride = reducer.real.itemsize, places.run.out

    def read(table: Packet, offset: Packet) -> Packet:
        address = table + (places.start.out + stride * offset) * size
        if places.width == 1:
            return load(address, reducer.real)
        last = places.width - 1 if places.last_lane is None else places.last_lane
        lanes = [minimum(constant(lane, I64), last) for lane in range(places.width)]
        return when(
            switches().coefficient_access == Access.CONTIGUOUS,
            lambda: load(address, reducer.real, places.width),
            lambda: when(
                switches().coefficient_access == Access.BROADCAST,
                lambda: load(address, reducer.real),
                lambda: join(
                    [load(address + lane * stride * size, reducer.real) for lane in lanes]
                ),
            ),
        )

    tables = arguments.result0, arguments.result1, arguments.result2
    return [Coefficients(*(read(table, offset) for table in tables)) for offset in places.offsets]


def _normalise(reducer: Reducer, arguments: Arguments, known: Coefficients, places: Places) -> None:
    count, real = len(places.offsets), reducer.real
    coefficients = when(
        switches().fused != 0, lambda: [known] * count, lambda: _stored(reducer, arguments, places)
    )
    weights, biases = (
        when(
            getattr(switches(), f"{operand}_access") != Access.ABSENT,
            partial(places.numbers, operand, real),
            [constant(neutral, real)] * count,
        )
        for operand, neutral in (("y", 1), ("bias", -0.0))
    )
    values = zip(
        places.offsets, places.numbers("x", real), coefficients, weights, biases, strict=True
    )
    for offset, x, (shift, remainder, factor), weight, bias in values:
        centred = (x - shift) - remainder
        shaped = when(switches().exponentiates != 0, partial(exp, centred), centred)
        slot = places.start.reduced_index + places.run.reduced_index * offset
        lanes = None if places.last_lane is None else (places.run.reduced_index, places.last_lane)
        states.write_result(
            LAYER_OUTPUT, arguments.result5, slot, fma(shaped * factor, weight, bias), lanes
        )


def _finalizer(reducer: Reducer, width: int) -> Any:
    @packet_func
    def coefficients(
        state: Any, arguments: Arguments, layout: Layout, origin: Position, member: Packet
    ) -> Coefficients:
        bound = states.bound(reducer, arguments)
        state = merge_lanes(bound, state, width)
        writes = (switches().fused != 0) & (member == 0)
        when(
            writes,
            lambda: states.finish(reducer, state, arguments, layout.reduced_count, origin.out),
        )
        return Coefficients(*bound.finalize(state, layout.reduced_count)[:3])

    return coefficients


def _sweeper(normalise: Any, span_of: Any) -> Any:
    @dpex.device_func
    def sweep(
        known: Coefficients, arguments: Arguments, layout: Layout, origin: Position, member: int
    ) -> None:
        step, last_step = steps_of(layout, origin)
        while step < last_step:
            position = locate_step(arguments, layout, origin, step)
            done, length = 0, length_of_block(layout, position)
            while done < length:
                normalise(known, arguments, layout, position, member, done, length)
                done += span_of()
            step += 1

    return sweep


def stream_kernel(reducer: Reducer, spec: ReducerSpec) -> Any:
    width = spec.width

    @packet_func
    def normalise(
        known: Coefficients,
        arguments: Arguments,
        layout: Layout,
        at: Position,
        _: Packet,
        done: Packet,
        length: Packet,
    ) -> None:
        # The last packets move back to fit, and store the same values again.
        offsets = [
            maximum(minimum(done + width * n, length - width), -at.along) for n in range(IN_FLIGHT)
        ]
        gathers = switches().x_access == Access.GATHER
        last_lane = where(gathers, minimum(layout.run_length, width), width) - 1
        _normalise(
            reducer, arguments, known, Places(at, layout.run, offsets, width, layout.run, last_lane)
        )

    identity = packet_func(lambda arguments: states.identity(reducer, arguments, width))
    reduce_block, coefficients = row_reducer(reducer, width), _finalizer(reducer, width)
    sweep = _sweeper(normalise, packet_func(lambda: constant(IN_FLIGHT * width, I64)))

    @dpex.kernel
    def normalise_stream(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        task, last_task = tasks_of(layout, item.get_group().get_group_id(0))
        while task < last_task:
            origin, state = locate_task(arguments, layout, task), identity(arguments)
            step, last_step = steps_of(layout, origin)
            while is_fused() and step < last_step:
                position = locate_step(arguments, layout, origin, step)
                state = reduce_block(state, arguments, layout, position, 0, TILE_DEPTH * width)
                step += 1
            sweep(coefficients(state, arguments, layout, origin, 0), arguments, layout, origin, 0)
            task += 1

    return normalise_stream


def panel_kernel(reducer: Reducer, spec: ReducerSpec) -> Any:
    def packet_width() -> Packet:
        return where(switches().packed == 2, constant(PANEL_PACKET, I64), 1)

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
        def by(width: int) -> None:
            starts = [done + (member + team_size() * n) * width for n in range(IN_FLIGHT)]
            offsets = each(lambda start: minimum(start, length - width), starts)
            _normalise(reducer, arguments, known, Places(at, layout.run, offsets, width))

        when(switches().packed == 2, lambda: by(PANEL_PACKET), lambda: by(1))

    reduce_share, coefficients = share_reducer(reducer, spec.panel_depth), _finalizer(reducer, 1)
    sweep = _sweeper(normalise, packet_func(lambda: IN_FLIGHT * team_size() * packet_width()))

    @dpex.device_func
    def reduce_if_fused(
        state: Any, arguments: Arguments, layout: Layout, origin: Position, member: int
    ) -> Any:
        return reduce_share(state, arguments, layout, origin, member) if is_fused() else state

    @dpex.device_func
    def conclude(
        state: Any, arguments: Arguments, layout: Layout, origin: Position, member: int
    ) -> None:
        sweep(
            coefficients(state, arguments, layout, origin, member),
            arguments,
            layout,
            origin,
            member,
        )

    return team_kernel(reducer, reduce_if_fused, conclude)
