"""Sorting short runs of items in local memory, by Batcher's bitonic network.

On the CPU each lane of a packet has a run of its own. On a GPU a team shares several runs, which
lie one after another. Every comparison puts the lower item first, so padding stays at the end.
"""

from typing import Any, NamedTuple

import numba_dpex as dpex

from ..abi.order import ITEM_BYTES, Ranking
from ..abi.tasks import Arguments, Layout
from ..dpex.bridge import packet_func
from ..dpex.memory import Local, barrier, store
from ..packets.flow import iterate, over, when
from ..packets.packet import I32, I64, Packet, constant, load, minimum, where
from ..reducers.base import NO_INDEX
from ..switches import order_switches, task_switches
from ..traversals.geometry import details_of, group_of, read_layout, record_at, tasks_of, team_size
from .keys import Item

CACHED_CELLS = 128
PLACE_BITS = 16  # A packed word has its place in this many low bits.


def _is_packed() -> Packet:
    return order_switches.packs_items != 0


class LocalItems(NamedTuple):
    """Items in local memory.

    A cell holds an item of each lane. A packed item is one word, and has no second plane.
    """

    local: Local
    width: int

    def _offset(self, cell: Packet) -> Packet:
        size = where(_is_packed(), constant(8 * self.width, cell.dtype), 16 * self.width)
        return (cell * size).astype(I64)

    def get(self, cell: Packet, lane: Any = 0, width: int = 0) -> Item:
        offset, width = self._offset(cell) + 8 * lane, width or self.width
        second = when(
            _is_packed(),
            lambda: constant(0, I64),
            lambda: self.local.load(offset + 8 * self.width, I64, width),
        )
        return Item(self.local.load(offset, I64, width), second)

    def put(self, cell: Packet, item: Item, lane: Any = 0) -> None:
        self.local.store(offset := self._offset(cell) + 8 * lane, item.key)
        when(~_is_packed(), lambda: self.local.store(offset + 8 * self.width, item.place))


def _network(held: LocalItems, cells: Packet, run: Packet, member: Packet) -> None:
    # A GPU takes two instructions for most of its arithmetic on 64 bits.
    cells, run, member = (number.astype(I32) for number in (cells, run, member))

    # On the CPU, all the layers within a stretch are done while it is in the first cache.
    stretch = minimum(cells, CACHED_CELLS) if held.width > 1 else cells

    def layers(first: Packet, size: Packet, half: Packet, gap: Packet) -> Packet:
        """Run the network's layers from `gap` down, on `size` cells from `first`.

        Return the next gap, for the call that takes over if layers are left.
        """

        def layer(gap: Packet) -> Packet:
            # The first layer mirrors the second half, which makes the two a bitonic sequence.
            flip = where(gap == half, 2 * half - 1, gap)

            def compare(pair: Packet) -> None:
                low = first + 2 * pair - (pair & (gap - 1))
                a, b = held.get(low), held.get(low ^ flip)
                is_swapped = b.precedes(a)
                held.put(low, where(is_swapped, b, a))
                held.put(low ^ flip, where(is_swapped, a, b))

            over(member, size >> 1, task_switches.team, compare)
            barrier()
            return gap >> 1

        last = where(size > stretch, stretch, 1)
        return iterate(layer, gap, lambda gap: gap >= last)

    def merge_halves(half: Packet) -> Packet:
        zero = constant(0, I32)
        gap = when(half >= stretch, lambda: layers(zero, cells, half, half), half)
        over(zero, cells, stretch, lambda first, _: layers(first, stretch, half, gap), gap)
        return 2 * half

    iterate(merge_halves, constant(1, I32), lambda half: half < run)


def sort_runs_kernel(width: int) -> Any:
    """Make the kernel. The table's `run_length` counts all the runs, and a task takes `block`."""

    @packet_func
    def sort_task(
        arguments: Arguments, layout: Layout, task: Packet, member: Packet, local: Local
    ) -> None:
        ranking, held = record_at(Ranking, details_of(arguments, layout)), LocalItems(local, width)
        items, run, zero = ranking.items, ranking.run, constant(0, I64)
        runs_in_slice = (items + run - 1) >> ranking.shift

        def extent(number: Packet) -> tuple[Packet, Packet]:
            """Return the first item of one of the task's runs, and how many items the run has."""
            run_number = task * layout.block + number
            slice_number = when(
                runs_in_slice == 1, lambda: run_number, lambda: run_number // runs_in_slice
            )
            skipped = (run_number - slice_number * runs_in_slice) * run
            length = where(run_number < layout.run_length, minimum(run, items - skipped), 0)
            return slice_number * items + skipped, length

        def item_at(number: Packet) -> Item:
            address = arguments.items + ITEM_BYTES * number
            return Item(load(address, I64), load(address + 8, I64))

        def fetch(cell: Packet, lane: Any, first: Packet, length: Packet) -> None:
            place = cell & (run - 1)

            def fetched() -> Item:
                item = item_at(first + place)
                return where(_is_packed(), item._replace(key=item.key << PLACE_BITS | place), item)

            last = constant(NO_INDEX, I64)
            held.put(cell, when(place < length, fetched, Item(last, last)), lane)

        def deliver(cell: Packet, lane: Any, first: Packet, length: Packet) -> None:
            def write() -> None:
                item = held.get(cell, lane, 1)
                place = item.key & ((1 << PLACE_BITS) - 1)
                item = when(_is_packed(), lambda: item_at(first + place), item)
                address = arguments.sorted + ITEM_BYTES * (first + (cell & (run - 1)))
                for word, field in enumerate(item):
                    store(address + 8 * word, field)

            when((cell & (run - 1)) < length, write)

        cells = run if width > 1 else run * layout.block

        def over_cells(move: Any) -> None:
            def of_lane(lane: Packet) -> None:
                ends = extent(lane)
                over(zero, run, 1, lambda cell: move(cell, lane, *ends))

            if width > 1:
                over(zero, width, 1, of_lane)
            else:
                over(member, cells, team_size(), lambda n: move(n, 0, *extent(n >> ranking.shift)))
            barrier()

        over_cells(fetch)
        _network(held, cells, run, member)
        over_cells(deliver)

    @dpex.kernel
    def sort_runs(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first, last = tasks_of(layout, group_of(item, arguments))
        for task in range(first, last):
            sort_task(arguments, layout, task, item.get_local_id(0), scratch)

    return sort_runs
