"""Counts: their exclusive scan, and filling a buffer before they are added up."""

from typing import Any

import numba_dpex as dpex

from ..abi.tasks import Arguments
from ..dpex.bridge import packet_func
from ..dpex.memory import Local, barrier, store
from ..packets.flow import over
from ..packets.packet import I32, I64, Packet, constant, load, minimum
from ..traversals.geometry import group_of, team, team_size, words_at


@packet_func
def _share(arguments: Arguments, row: Packet, member: Packet) -> tuple[Packet, Packet]:
    """Return the addresses between which a member's counts lie. The table holds a row's length."""
    length = load(arguments.table, I64)
    each, start = (length + team_size() - 1) // team_size(), arguments.counts + 4 * row * length
    return start + 4 * minimum(member * each, length), start + 4 * minimum(
        (member + 1) * each, length
    )


@packet_func
def _sum_before(scratch: Local, member: Packet, first: Packet, last: Packet) -> Packet:
    """Return the sum of the earlier members' counts."""
    zero = constant(0, I32)
    scratch.store(4 * member, over(first, last, 4, lambda at, total: total + load(at, I32), zero))
    barrier()
    return over(constant(0, I64), member, 1, lambda n, sum: sum + scratch.load(4 * n, I32, 1), zero)


@packet_func
def _rewrite(first: Packet, last: Packet, before: Packet) -> Packet:
    def step(address: Packet, total: Packet) -> Packet:
        count = load(address, I32)
        store(address, total)
        return total + count

    return over(first, last, 4, step, before)


_store = packet_func(store)


@dpex.kernel
def scan(item: Any, scratch: Any, arguments: Arguments) -> None:
    """Scan 32-bit counts in place. A work-group takes a row, and stores the row's total."""
    row, member = group_of(item, arguments), item.get_local_id(0)
    first, last = _share(arguments, row, member)
    total = _rewrite(first, last, _sum_before(scratch, member, first, last))
    if member == team() - 1:
        _store(arguments.totals + 4 * row, total)


@packet_func
def _fill(arguments: Arguments, group: Packet, member: Packet) -> None:
    start, stop, per_group, word = words_at(arguments.table, 4)
    last = minimum((first := start + group * per_group) + per_group, stop)
    over(
        first + member,
        last,
        team_size(),
        lambda n: store(arguments.target + 8 * n, word),
    )


@dpex.kernel
def fill(item: Any, scratch: Any, arguments: Arguments) -> None:
    """Fill a range with one word. The table is (start, stop, words for each work-group, word)."""
    _fill(arguments, group_of(item, arguments), item.get_local_id(0))
