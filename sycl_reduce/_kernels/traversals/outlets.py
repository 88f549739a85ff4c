"""How a running reduction's results, or its states, leave the stage for global memory."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..dpex.control import shared
from ..dpex.memory import Local
from ..numerics import number_of
from ..packets.flow import over, when
from ..packets.lanes import QUAD, transposed
from ..packets.packet import I32, I64, Packet, constant, each, flatten, minimum, shuffle
from ..reducers.base import result_size, wanted
from ..switches import running_switches
from . import states
from .cells import in_planes, load_cell, store_cell
from .stage import Stage, Stretch


class Outlet(NamedTuple):
    """A plane of the stage, and the array that it goes to."""

    read: Callable[[Any, Any, int], Any]  # takes a place, a sequence and a width
    size: Packet  # the bytes of a real value in the array
    address: Packet


def _results(stage: Stage, at: Stretch, results: Any, place: Any, sequence: Any, use: Any) -> list:
    has, start = list(map(wanted, range(len(results)))), at.local + at.running.results_at
    return in_planes(start, stage.plane(), stage.cell(place, sequence), results, has, use)


def put_results(stage: Stage, at: Stretch, place: Packet, results: Any) -> None:
    _results(stage, at, stage.wide(results), place, 0, store_cell)


def put_state(stage: Stage, at: Stretch, place: Packet, state: Any) -> None:
    local = Local.at(at.local + at.running.results_at)
    states.store_local(state, local, stage.plane(), stage.cell(place, 0))


@shared
def _write_rows(size: Packet, address: Packet, slot: Packet, pitch: Packet, places: list) -> None:
    """Write four places of each lane, which are neighbours in memory."""
    parts = [transposed(list(part)) for part in zip(*map(flatten, places), strict=True)]
    neighbours = constant(1, I64), constant(QUAD - 1, I64)
    for lane in range(parts[0][0].width):
        picks = range(lane - lane % QUAD, lane - lane % QUAD + QUAD)
        quad = number_of([shuffle(part[lane % QUAD], part[0], picks) for part in parts])
        states.write_result(size, address, slot + pitch * lane, quad, neighbours)


def _deliver_singly(stage: Stage, at: Stretch, outlet: Outlet, sequence: Packet) -> None:
    """Only the last few sequences come here."""
    start = at.origin.out + at.layout.lane.out * sequence

    def write(place: Packet) -> None:
        index, is_inside = stage.index(at, place, sequence, at.running.outputs)
        slot, value = start + at.layout.run.out * index, outlet.read(place, sequence, 1)
        when(is_inside, partial(states.write_result, outlet.size, outlet.address, slot, value))

    over(constant(0, I64), at.length, 1, write)


def _deliver_packets(stage: Stage, at: Stretch, outlet: Outlet) -> None:
    read, size, address = outlet
    run, zero = at.layout.run.out, constant(0, I64)
    lane = at.layout.lane.out + run * at.layout.lane.along
    start, lanes = at.origin.out + at.first * run, (lane, constant(stage.width - 1, I64))

    def by_place(place: Packet) -> None:
        states.write_result(size, address, start + place * run, read(place, 0, stage.width), lanes)

    def by_quad(wanted_first: Packet) -> None:
        first = minimum(wanted_first, at.length - QUAD)
        places = [read(first + n, 0, stage.width) for n in range(QUAD)]
        _write_rows(size, address, start + first, lane, places)

    when(
        (running_switches.writes_rows != 0) & (at.length >= QUAD),
        lambda: over(zero, at.length, QUAD, by_quad),
        lambda: over(zero, at.length, 1, by_place),
    )


def _deliver(stage: Stage, at: Stretch, outlet: Outlet) -> None:
    singly = partial(_deliver_singly, stage, at, outlet)
    has_all = stage.sequences(at) >= stage.width
    is_whole = has_all & (stage.ends(at)[1] + at.length <= at.running.outputs)
    lane_by_lane = partial(over, constant(0, I64), stage.width, 1, singly)
    when(is_whole, partial(_deliver_packets, stage, at, outlet), lane_by_lane)


def deliver_results(stage: Stage, at: Stretch, results: Any) -> None:
    """Copy the staged results to their arrays. `results` serves only to give their types."""

    def read(number: int, place: Any, sequence: Any, width: int) -> Any:
        like = each(lambda packet: constant(0, packet.dtype).broadcast(width), results)
        return _results(stage, at, like, place, sequence, load_cell)[number]

    for number in range(len(results)):
        address = at.arguments.results[number]
        outlet = Outlet(partial(read, number), result_size(number), address)
        when(wanted(number), partial(_deliver, stage, at, outlet))


def deliver_states(stage: Stage, at: Stretch, like: Any) -> None:
    """Copy the staged states to global memory.

    One loop takes all the fields of a size, as integers, so that its code appears only once.
    """
    sizes = [field.dtype.itemsize for field in flatten(like)]

    def field(size: int, bytes_before: Packet) -> None:
        local = Local.at(at.local + at.running.results_at + stage.plane() * bytes_before)

        def read(place: Any, sequence: Any, width: int) -> Packet:
            return local.load(stage.cell(place, sequence) * size, np.dtype(f"i{size}"), width)

        address = at.arguments.states.address + at.arguments.states.plane * bytes_before
        _deliver(stage, at, Outlet(read, constant(size, I32), address))

    for size in sorted(set(sizes)):
        first = sum(other for other in sizes if other > size)
        over(constant(first, I64), first + size * sizes.count(size), size, partial(field, size))
