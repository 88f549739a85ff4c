"""Kernels that give a word or an item for each value: its bin, or what a sort puts in order."""

import math
from collections.abc import Callable
from typing import Any

import numba_dpex as dpex

from ..abi.order import ITEM_BYTES, Binning, ItemKind, Ranking
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.control import choose
from ..dpex.memory import store
from ..packets.flow import over, when
from ..packets.packet import I32, I64, Packet, constant, load, minimum, where
from ..reducers.base import NO_INDEX, Tile
from ..switches import load_switches, order_switches
from ..traversals.geometry import (
    details_of,
    group_of,
    locate_task,
    moved,
    read_layout,
    record_at,
    tasks_of,
)
from ..traversals.labels import has_group, labels_at, report_if_past
from ..traversals.tiles import single_tile
from .agents import Agent, Visitor
from .binning import bin_by_edges
from .keys import Item, is_nan, items_of, key_of, tying_key

LEFT_OUT = 1 << 62  # This bit marks the place of a value that has no rank.

# A visit takes the arguments, the layout, the details' address, a value's position and its tile.
Visit = Callable[[Arguments, Layout, Packet, Position, Tile], None]


def _each_value_kernel(agent: Agent, visit: Visit) -> Any:
    """Make a kernel that calls `visit` for each value.

    A task is a block of the run. A position's `state` is where its value's word goes.
    """
    reader = Visitor(agent, lambda state, _: state)

    @packet_func
    def take_block(arguments: Arguments, layout: Layout, origin: Position) -> None:
        def take(number: Packet) -> None:
            at = moved(origin, layout.run, number)
            tile = single_tile(reader, arguments, layout, at)
            visit(arguments, layout, details_of(arguments, layout), at, tile)

        over(constant(0, I64), minimum(layout.block, layout.run_length - origin.along), 1, take)

    @dpex.kernel
    def each_value(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first, last = tasks_of(layout, group_of(item, arguments))
        for task in range(first + item.get_local_id(0), last, item.get_local_range(0)):
            take_block(arguments, layout, locate_task(arguments, layout, task))

    return each_value


def digitize_kernel(agent: Agent) -> Any:
    """Make the kernel that appends a value's bin to its cell's number, as the last digit.

    The ranking's `count` is the cell of the values that are outside the bins.
    """

    def digitize(
        arguments: Arguments, _: Layout, details: Packet, at: Position, tile: Tile
    ) -> None:
        ranking, address = record_at(Ranking, details), arguments.cells + 4 * at.state
        binning = record_at(Binning, entries := details + 8 * len(ranking))
        bin = bin_by_edges(binning, entries + 8 * len(binning), agent.floating, tile.values[0])
        cell = when(order_switches.starts_cells == 0, lambda: load(address, I32), constant(0, I32))
        outside = ranking.count.astype(I32)
        is_inside = (bin >= 0) & (cell != outside)
        store(address, where(is_inside, cell * ranking.bins.astype(I32) + bin, outside))

    return _each_value_kernel(agent, digitize)


def _placed(at: Position, tile: Tile) -> Item:
    item = Item(tying_key(tile.values[0]).astype(I64), at.reduced_index)
    # A key of 32 bits must leave room for a place in its word.
    last_key = NO_INDEX if tile.values[0].dtype.itemsize == 8 else 1 << 31
    return where(tile.valid[0], item, Item(constant(last_key, I64), item.place | LEFT_OUT))


def _leader(tile: Tile) -> Item:
    ((key, place),) = items_of(tile)
    nothing = Item.nothing(key.dtype).key.astype(I64) + int(key.dtype != I64)
    return where(
        tile.valid[0], Item(key.astype(I64), place), Item(nothing, constant(NO_INDEX, I64))
    )


def _key(value: Packet) -> Packet:
    """Return a value's key. All NaNs have one key, which follows that of every number."""
    if value.dtype.kind == "f":
        value = where(is_nan(value), math.nan, value)
    return where(order_switches.unites_zeros != 0, tying_key(value), key_of(value)).astype(I64)


def _labelled(arguments: Arguments, layout: Layout, at: Position, tile: Tile) -> Item:
    def own_label() -> Packet:
        (label,) = labels_at(at, layout.run, [constant(0, I64)])
        report_if_past(arguments.bad_label, [label], layout.label_count)
        return label

    label = when(load_switches.labels_access != 0, own_label, constant(0, I64))
    counts = tile.valid[0] & has_group(label, layout.label_count)
    return Item(where(counts, label, layout.label_count), _key(tile.values[0]))


def _weighted(tile: Tile) -> Item:
    (weight,) = tile.masked(tile.operand("weights"), 0)
    return Item(where(tile.valid[0], _key(tile.values[0]), NO_INDEX), abs(weight).bits.astype(I64))


def list_items_kernel(agent: Agent) -> Any:
    def list_item(
        arguments: Arguments, layout: Layout, _: Packet, at: Position, tile: Tile
    ) -> None:
        cases = {
            ItemKind.LEADERS: lambda: _leader(tile),
            ItemKind.PLACES: lambda: _placed(at, tile),
            ItemKind.VALUES: lambda: _labelled(arguments, layout, at, tile),
            ItemKind.WEIGHTS: lambda: _weighted(tile),
        }
        for word, field in enumerate(choose(order_switches.items, cases)):
            store(arguments.items + ITEM_BYTES * at.state + 8 * word, field)

    return _each_value_kernel(agent, list_item)
