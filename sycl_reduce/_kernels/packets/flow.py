"""Branches and loops inside packet code."""

from collections.abc import Callable, Mapping
from typing import Any

from .packet import I32, Packet, constant, each, flatten, where
from .writer import Block, writer


def rejoin(arms: Mapping[Block, Callable[[], Any]]) -> Any:
    """Write each arm in its block, and give the value of whichever ran."""
    out = writer()
    done = out.new_block()
    values, exits = [], []
    for block, arm in arms.items():
        out.block = block
        values.append(arm())
        exits.append(out.block)
    if values[0] is not None:
        widths = each(lambda *packets: max(p.width for p in packets), *values)
    for place, block in enumerate(exits):
        out.block = block
        if values[place] is not None:
            values[place] = each(Packet.broadcast, values[place], widths)
        out.jump(done)
    out.block = done

    def phi(*packets: Packet) -> Packet:
        node = packets[0].like(out.phi(packets[0]))
        for packet, block in zip(packets, exits, strict=True):
            out.arrive(node, packet, block)
        return node

    return None if values[0] is None else each(phi, *values)


def when(condition: Packet, then: Callable[[], Any], otherwise: Any = None) -> Any:
    """Give `then()` if the one-lane condition holds, else `otherwise`, a value or a function."""
    yes, no = writer().new_block(), writer().new_block()
    writer().branch(condition, yes, no)
    return rejoin({yes: then, no: otherwise if callable(otherwise) else lambda: otherwise})


def iterate(body: Callable[[Any], Any], carried: Any, goes_on: Callable[[Any], Packet]) -> Any:
    """Do `carried = body(carried)` once and then while `goes_on(carried)`, without unrolling."""
    out = writer()
    entry, loop = out.block, out.new_block()
    out.jump(loop)
    out.block = loop
    nodes = each(lambda packet: packet.like(out.phi(packet)), carried)
    following = body(nodes)
    condition, done = goes_on(following), out.new_block()
    for node, start, end in zip(flatten(nodes), flatten(carried), flatten(following), strict=True):
        out.arrive(node, start, entry)
        out.arrive(node, end, out.block)
    out.branch(condition, loop, done)
    out.block = done
    return following


def repeat(times: int, body: Callable[[Packet, Any], Any], carried: Any = ()) -> Any:
    """Do `carried = body(turn, carried)` `times` times, but at least once."""
    first = constant(0, I32), carried
    return iterate(lambda now: (now[0] + 1, body(*now)), first, lambda now: now[0] < times)[1]


def over(first: Packet, last: Any, step: Any, body: Callable[..., Any], carried: Any = None) -> Any:
    """Do `carried = body(n, carried)` for each n of the range, or `body(n)` if none is carried."""

    def turn(now: tuple) -> tuple:
        return now[0] + step, body(now[0]) if carried is None else body(*now)

    def loop() -> Any:
        return iterate(turn, (first, carried), lambda now: now[0] < last)[1]

    return when(first < last, loop, carried)


def first_true(holds: Callable[[Packet], Packet], low: Packet, high: Packet) -> Packet:
    """Find by bisection the first number from `low` for which `holds` is true, or else `high`."""

    def halved(ends: tuple[Packet, Packet]) -> tuple[Packet, Packet]:
        middle = (ends[0] + ends[1]) >> 1
        return where(holds(middle), (ends[0], middle), (middle + 1, ends[1]))

    return when(low < high, lambda: iterate(halved, (low, high), lambda e: e[0] < e[1])[0], low)
