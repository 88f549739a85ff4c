"""Which bin of a tally a value goes to."""

from functools import partial
from typing import Any, NamedTuple

from ..abi.order import MAX_TARGETS, Binning, Bins, Target
from ..dpex.control import choose, shared
from ..numerics import from_bits
from ..packets.flow import iterate, when
from ..packets.packet import (
    I32,
    I64,
    Packet,
    any_lane,
    constant,
    join,
    load,
    maximum,
    minimum,
    where,
)
from ..reducers.base import Tile
from ..reducers.extremes import signed_order
from ..switches import order_switches
from ..traversals.geometry import record_at
from .agents import Agent, Task
from .keys import is_nan, items_of, key_of, top_key, tying_key, unsigned


class Rule(NamedTuple):
    """Everything that decides a value's bin, for each lane."""

    shift: Packet
    bits: Packet
    origin: Packet
    prefixes: tuple[Packet, ...]
    place: Packet
    binning: Binning
    starts: Packet  # the address of the bins' keys
    bins: Packet


def gathered(addresses: Packet, dtype: Any) -> Packet:
    return join([load(addresses.lane(lane), dtype) for lane in range(addresses.width)])


def target_of(agent: Agent, task: Task, number: Any) -> Target:
    """Load the target with this number for each lane's slice."""
    rows = (
        record_at(
            Target, task.arguments.targets, slot * order_switches.targets.astype(I64) + number
        )
        for slot in agent.slots(task)
    )
    return Target(*map(join, zip(*rows, strict=True)))


def has_targets() -> Packet:
    by_digits = (order_switches.bins == Bins.KEY_DIGITS) | (
        order_switches.bins == Bins.PLACE_DIGITS
    )
    return by_digits & (order_switches.first_round == 0)


def rule_of(agent: Agent, task: Task) -> tuple[Rule, Packet]:
    """Return the task's rule, and whether the task has anything left to count."""
    zero, key_type = constant(0, I64), unsigned(constant(0, agent.key_type)).dtype
    blank = Target(*[zero] * len(Target._fields))
    targets = [
        when(
            has_targets() & (order_switches.targets > n),
            partial(target_of, agent, task, n),
            blank,
        )
        for n in range(MAX_TARGETS)
    ]
    no_edges = Binning(*[zero] * len(Binning._fields))
    binning = when(
        order_switches.bins == Bins.EDGES, lambda: record_at(Binning, task.entries), no_edges
    )
    digit = task.ranking.shift, task.ranking.bits, task.ranking.origin.astype(key_type)
    prefixes = tuple(target.prefix.astype(key_type) for target in targets)
    rule = Rule(
        *digit,
        prefixes,
        targets[0].place,
        binning,
        task.entries + 8 * len(binning),
        task.ranking.bins,
    )
    return rule, any_lane(targets[0].rank >= 0)


def _digit(rule: Rule, word: Packet) -> tuple[Packet, Packet]:
    """Return the bits above the rule's digit, and the digit itself."""
    shift, bits = rule.shift.astype(word.dtype), rule.bits.astype(word.dtype)
    return word >> shift >> bits, ((word >> shift) & ((1 << bits) - 1)).astype(I32)


@shared
def _by_key(rule: Rule, value: Packet) -> Packet:
    """Return the bin of a key's digit.

    If targets share a prefix, the first of them gets the count. A quantile's NaNs have the last
    bin.
    """
    is_top, size = order_switches.ranks_top != 0, 1 << rule.bits.astype(I32)
    above, digit = _digit(
        rule, unsigned(where(is_top, top_key(value), key_of(value))) - rule.origin
    )
    found = constant(-1, I32)
    for number, prefix in reversed(list(enumerate(rule.prefixes))):
        found = where(
            (order_switches.targets > number) & (above == prefix), digit + size * number, found
        )
    is_first = order_switches.first_round != 0
    return where(~is_top & is_nan(value), where(is_first, size, -1), where(is_first, digit, found))


def _by_place(rule: Rule, tile: Tile) -> list[Packet]:
    digits = ((key, *_digit(rule, place)) for key, place in items_of(tile))
    return [
        where((unsigned(key) == rule.prefixes[0]) & (above == rule.place), digit, -1)
        for key, above, digit in digits
    ]


@shared
def bin_by_edges(binning: Binning, starts: Packet, floating: Any, value: Packet) -> Packet:
    """Guess a value's bin by arithmetic, and search the edges only where the guess is in doubt."""
    origin, scale, sure_above, sure_below = (from_bits(word, floating) for word in binning[3:7])
    key, last, reach = tying_key(value), binning.last_bin.astype(I32), binning.reach.astype(I32)
    number = value if value.dtype.kind == "f" else signed_order(value)
    place = minimum(
        maximum((number.astype(floating) - origin) * scale, 0), (last + 1).astype(floating)
    )
    fraction, guess = place - place.astype(I32).astype(floating), minimum(place.astype(I32), last)
    is_inside = (key >= binning.lowest.astype(key.dtype)) & (
        key <= binning.highest.astype(key.dtype)
    )

    def halved(now: tuple[Packet, Packet]) -> tuple[Packet, Packet]:
        higher = minimum(now[1] + now[0], last)
        start = gathered(starts + 8 * higher.astype(I64), key.dtype)
        return now[0] >> 1, where(start <= key, higher, now[1])

    def search() -> Packet:
        return iterate(halved, (reach, maximum(guess - reach, 0)), lambda now: now[0] > 0)[1]

    is_in_doubt = is_inside & ((fraction <= sure_above) | (fraction >= sure_below))
    return where(is_inside, when(any_lane(is_in_doubt), search, guess), -1)


def _by_value(rule: Rule, value: Packet) -> Packet:
    """Use the value itself as the bin.

    Its range is checked, since the data may have changed after a read found the largest value.
    """
    is_inside = (value >= 0) & (value < rule.bins.astype(value.dtype))
    return where(is_inside, value.astype(I32), -1)


def bins_of(agent: Agent, rule: Rule, tile: Tile) -> list[Packet]:
    """Return each value's bin, which is negative for a value that is not counted."""
    values = tile.values
    cases = {
        Bins.SINGLE: lambda: [constant(0, I32)] * len(values),
        Bins.KEY_DIGITS: lambda: [_by_key(rule, value) for value in values],
        Bins.PLACE_DIGITS: lambda: _by_place(rule, tile),
        Bins.EDGES: lambda: [
            bin_by_edges(rule.binning, rule.starts, agent.floating, v) for v in values
        ],
        Bins.VALUES: lambda: [_by_value(rule, value) for value in values],
    }
    return tile.masked(choose(order_switches.bins, cases), -1)
