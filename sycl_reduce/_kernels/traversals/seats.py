"""Where each work-item of a GPU's scan or window sits: on its sequence, and in local memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba_dpex as dpex
import numpy as np

from ..abi.running import Running
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.memory import Local
from ..packets.flow import over
from ..packets.packet import (
    I32,
    I64,
    Packet,
    constant,
    minimum,
    where,
)
from ..switches import block_switches
from . import states
from .counting import Counted
from .geometry import (
    details_of,
    group_of,
    locate_task,
    moved,
    read_layout,
    record_at,
)


class Seat(NamedTuple):
    """A work-item's place in its team, and the sequence that it has there.

    Places in the team and in its local memory are 32-bit.
    """

    arguments: Arguments
    layout: Layout
    running: Running
    origin: Position  # of the sequence, at index 0
    is_used: Packet  # A seat past the last sequence repeats that one, and writes nothing.
    member: Packet
    sequence: Packet  # among those of the team
    block: Packet  # among those of the stretch
    local: Packet  # the address of local memory
    shelf: Any = 0  # Of the blocks of cells that a lone work-item has, the one that it fills.


class Cell(NamedTuple):
    """A cell's number is the sum of these. Kept apart, the second folds into an instruction."""

    own: Packet  # It differs among work-items.
    later: Any = 0

    def after(self, cells: Any) -> "Cell":
        return self._replace(later=self.later + cells)

    def load(self, like: Counted, start: Packet, plane: Packet) -> Counted:
        return states.load_local(like, _From(Local.at(start).data, self.own), plane, self.later)

    def store(self, state: Counted, start: Packet, plane: Packet) -> None:
        states.store_local(state, _From(Local.at(start).data, self.own), plane, self.later)

    def with_own(self, use: Callable) -> Callable:
        return lambda local, *rest: use(_From(local.data, self.own), *rest)


@dataclass
class _From(Local):
    """Local memory whose planes all start some cells later."""

    cells: Packet

    def load(self, offset: Packet, dtype: np.dtype, width: int) -> Packet:
        return self.after(self.cells * dtype.itemsize).load(offset, dtype, width)

    def store(self, offset: Packet, packet: Packet) -> None:
        self.after(self.cells * packet.dtype.itemsize).store(offset, packet)


def depth() -> Packet:
    return 1 << block_switches.depth_bits


def breadth() -> Packet:
    return 1 << block_switches.breadth_bits


def is_along() -> Packet:
    return block_switches.along != 0


def pace() -> Packet:
    """The cells from a place to the next, and the work-items from a block to the next."""
    return where(is_along(), 1, breadth())


def block_kernel(serve: Callable[[Seat, Packet], None]) -> Any:
    """A team's task is a strip of sequences over a chunk. `serve` is told where that starts."""

    @packet_func
    def take(
        arguments: Arguments, layout: Layout, task: Position, member: Packet, local: Local
    ) -> None:
        running, number = record_at(Running, details_of(arguments, layout)), member.astype(I32)
        bits = where(is_along(), block_switches.depth_bits, block_switches.breadth_bits)
        slow, fast = number >> bits, number & ((1 << bits) - 1)
        sequence, block = where(is_along(), (slow, fast), (fast, slow))
        sequence, block = where(breadth() > 1, sequence, 0), where(depth() > 1, block, 0)
        count = minimum(layout.strip, layout.lane_length - task.across)

        def side_by_side(first: Packet) -> None:
            own = first + sequence.astype(I64)
            origin = moved(task, layout.lane, minimum(own, count - 1))
            place = own < count, number, sequence, block, local.address
            serve(Seat(arguments, layout, running, origin, *place), task.along)

        over(constant(0, I64), count, breadth().astype(I64), side_by_side)

    @dpex.kernel
    def blocks(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        task = locate_task(arguments, layout, group_of(item, arguments))
        take(arguments, layout, task, item.get_local_id(0), scratch)

    return blocks
