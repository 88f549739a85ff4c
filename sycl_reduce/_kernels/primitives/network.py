"""A quantile of small boxes, by a selection network over a tile of keys in local memory."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..abi.boxes import MAX_NETWORK_ROWS, NETWORK_HOOK, Fractions, Selected
from ..abi.loads import Hook
from ..dpex.control import call_hook, choose, shared
from ..dpex.memory import Local, barrier
from ..numerics import from_bits
from ..packets.flow import over, when
from ..packets.packet import F32, I32, I64, U64, Packet, constant, join, load, where
from ..reducers.base import Tile
from ..reducers.extremes import limits
from ..switches import box_switches, frame_switches, network_switches, request_switches
from ..traversals.regions import Region, region_kernel
from .agents import Agent, Visitor
from .keys import HALF, between, is_nan, key_of, value_of


def _stage(agent: Agent, region: Region, scratch: Local) -> None:
    """A missing value gets the highest key. A NaN gets the lowest, so the least key shows it."""
    planes, line = box_switches.plane_taps.astype(I64), network_switches.line.astype(I64)
    reader = Visitor(agent, lambda state, _: state)

    def keep(row: Packet, cell: Packet, tile_in_plane: Callable[[Packet], Tile]) -> None:
        def of_plane(plane: Packet) -> None:
            tile = tile_in_plane(plane)
            (value,), (is_valid,) = tile.values, tile.valid
            lowest, highest = limits(dtype := key_of(value).dtype)
            at = ((row * planes + plane) * line + cell) * dtype.itemsize
            scratch.store(at, where(is_valid, where(is_nan(value), lowest, key_of(value)), highest))
            count_at = at + network_switches.counts_at.astype(I64)
            when(
                box_switches.has_counts != 0,
                lambda: scratch.store(count_at, is_valid.astype(dtype)),
            )

        over(constant(0, I64), planes, 1, of_plane)

    rows = region.rows + region.box.rows.window - 1
    over(constant(0, I64), rows, 1, lambda row: region.fetch(reader, row, partial(keep, row)))


def _fraction(listed: Packet, size: Packet) -> Packet:
    def of_each_lane() -> Packet:
        return join([load(listed + 8 * size.lane(n).astype(I64), U64) for n in range(size.width)])

    cases = {
        Fractions.NONE: lambda: constant(0, U64),
        Fractions.HALF: lambda: constant(HALF, U64),
        Fractions.LISTED: of_each_lane,
    }
    return choose(network_switches.fractions, cases)


def network_kernel(agent: Agent, width: int) -> Any:
    element, floating = agent.element, agent.floating
    key_type = agent.key_type if element.kind == "f" else element
    fields = len(Selected._fields)
    hook = Hook(NETWORK_HOOK, key_type.str[1:], 0, MAX_NETWORK_ROWS * fields, width, 0, 0)

    @shared
    def interpolated(found: Selected, listed: Packet) -> Packet:
        low, high = (value_of(key, element) for key in found[:2])
        value = between(low, high, _fraction(listed, found.size), floating)
        if element.kind != "f":
            return value
        has_nan = (request_switches.skip_nan == 0) & (found.least == limits(key_type)[0])
        return where(has_nan, math.nan, value)

    def conclude(region: Region, row: Packet, cell: Packet, found: Selected) -> None:
        running = region.box.running
        is_enough = (frame_switches.fills == 0) | (
            found.size.astype(I32) >= running.min_count.astype(I32)
        )

        def write(value: Packet, fill: Packet) -> None:
            region.write(0, row, cell, where(is_enough, value, from_bits(fill, value.dtype)))

        def as_float() -> None:
            fill = running.single_fill if floating == F32 else running.double_fill
            write(interpolated(found, region.entries), fill)

        def as_it_is() -> None:
            write(value_of(found.low, element).astype(I64), running.integer_fill)

        if element.kind == "f":
            return as_float()
        return when(network_switches.interpolates != 0, as_float, as_it_is)

    def serve(region: Region, scratch: Local) -> None:
        windows = network_switches.windows.astype(I64)
        row_cells = (network_switches.line * box_switches.plane_taps).astype(I64)

        def select(row: Packet, cell: Packet, _: Packet) -> None:
            first = scratch.address + (row * row_cells + cell) * key_type.itemsize
            keys = call_hook(hook, [first])
            for number in range(MAX_NETWORK_ROWS):
                found = Selected(*keys[number * fields : (number + 1) * fields])
                is_wanted = (network_switches.windows > number) & (row + number < region.rows)
                when(is_wanted, partial(conclude, region, row + number, cell, found))

        def of_rows(row: Packet) -> None:
            region.sweep(0, region.layout.strip, partial(select, row))

        _stage(agent, region, scratch)
        barrier()
        over(constant(0, I64), region.rows, windows, of_rows)
        barrier()

    return region_kernel(width, serve)
