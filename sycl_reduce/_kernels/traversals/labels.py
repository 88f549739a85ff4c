"""Reading labels, and checking them on the way."""

import operator

from ..abi import STORED_TYPES, Arguments, Position
from ..dpex.control import switches
from ..dpex.memory import store
from ..numerics import pairwise
from ..packets.flow import when
from ..packets.packet import I64, U64, Packet
from .loads import Places


def labels_at(start: Position, run: Position, offsets: list[Packet]) -> list[Packet]:
    return Places(start, run, offsets, 1).numbers("labels", I64)


def has_group(label: Packet, count: Packet) -> Packet:
    return label.view(U64) < count.view(U64)


def report_if_past(arguments: Arguments, labels: list[Packet], count: Packet) -> None:
    """Set the flag if a label is `count` or more.

    A negative label is only skipped, but a uint64 that looks negative is too large.
    """
    is_unsigned = switches().labels_type == STORED_TYPES.index("u8")
    # Each label is compared, and not their maximum: Intel's CPU runtime (2026.2) moves a chain
    # of maxima into vector registers, and the loads' addresses with it.
    marks = [(label >= count) | (is_unsigned & (label < 0)) for label in labels]
    when(pairwise(marks, operator.or_), lambda: store(arguments.flag, arguments.ticket))
