"""Values and results in local memory. Each field has a plane, with a cell for each place."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..dpex.control import trace
from ..dpex.memory import Local
from ..numerics import number_of
from ..packets.flow import when
from ..packets.packet import BOOL, I32, I64, Packet, constant, each, flatten, where
from ..reducers.base import Tile, TileReducer
from ..switches import load_switches


def blank_of(reducer: TileReducer, number: float = 0) -> Any:
    return number_of([constant(number, reducer.real)] * (2 if reducer.element.kind == "c" else 1))


def other_operands(reducer: TileReducer) -> list[str]:
    """Find the operands besides x that the reducer asks its tiles for."""
    names: dict[str, None] = {}

    def update() -> None:
        bound, tile = reducer.given(constant(0, I64)), Tile.of(blank_of(reducer))
        tile.operand = lambda name: names.setdefault(name) or tile.values
        bound.update(bound.identity(), tile)

    trace(update, ())
    return list(names)


def is_given(operand: str) -> Packet:
    return getattr(load_switches, f"{operand}_access") != 0


def entries_of(tile: Tile, others: list[str]) -> list[tuple]:
    """Return each place's value, whether it counts, and its other operands."""
    operands = (when(is_given(name), partial(tile.operand, name), tile.values) for name in others)
    return list(zip(tile.values, tile.valid, *operands, strict=True))


def store_cell(local: Local, offset: Packet, packet: Packet) -> Packet:
    local.store(offset, packet.astype(I32) if packet.dtype == BOOL else packet)
    return packet


def load_cell(local: Local, offset: Packet, like: Packet) -> Packet:
    stored = I32 if like.dtype == BOOL else like.dtype
    return local.load(offset, stored, like.width).astype(like.dtype)


def in_planes(
    start: Packet, plane: Packet, cell: Packet, trees: list, has: list, use: Callable
) -> list:
    """Call `use(local memory, offset, packet)` on each packet of the trees that `has` marks."""
    found = []
    for tree, is_there in zip(trees, has, strict=True):
        sizes = [4 if part.dtype == BOOL else part.dtype.itemsize for part in flatten(tree)]
        offsets = iter([plane * sum(sizes[:n]) + cell * size for n, size in enumerate(sizes)])
        visit = partial(
            each, lambda p, at=start, places=offsets: use(Local.at(at), next(places), p), tree
        )
        found.append(when(is_there, visit, tree))
        start += where(is_there, plane * sum(sizes), 0).astype(I64)
    return found


def input_cell(
    reducer: TileReducer,
    others: list[str],
    has_flags: Packet,
    entry: Any,
    place: tuple,
    use: Callable,
) -> list:
    """Load or store an entry. `place` is the start of the planes, their size, and the cell.

    A value's flag is an integer as wide as the value, so neither changes lanes.
    """
    value, counts, *operands = entry
    has = [constant(True, BOOL), has_flags, *map(is_given, others)]
    flag = where(counts, constant(-1, I64 if reducer.real.itemsize == 8 else I32), 0)
    start, plane, cell = place
    value, flag, *operands = in_planes(start, plane, cell, [value, flag, *operands], has, use)
    return [value, flag < 0, *operands]
