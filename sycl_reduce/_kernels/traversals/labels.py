"""Reading labels, and checking them on the way."""

import operator

from ..abi.loads import STORED_TYPES
from ..abi.tasks import Flag, Position
from ..numerics import pairwise
from ..packets.packet import I64, U64, Packet
from ..switches import load_switches
from .geometry import raise_flag
from .loads import Places


def labels_at(start: Position, run: Position, offsets: list[Packet]) -> list[Packet]:
    return Places(start, run, offsets, 1).numbers("labels", I64)


def has_group(label: Packet, count: Packet) -> Packet:
    return label.view(U64) < count.view(U64)


def _is_unsigned() -> Packet:
    return load_switches.labels_type == STORED_TYPES.index("u8")


def is_skipped(label: Packet) -> Packet:
    """A negative label is only skipped, but a uint64 that looks negative is too large."""
    return ~_is_unsigned() & (label < 0)


def report_if_past(flag: Flag, labels: list[Packet], count: Packet) -> None:
    """Set the flag if a label is `count` or more."""
    # Each label is compared, and not their maximum: Intel's CPU runtime (2026.2) moves a chain
    # of maxima into vector registers, and the loads' addresses with it.
    marks = [(label >= count) | (_is_unsigned() & (label < 0)) for label in labels]
    raise_flag(flag, pairwise(marks, operator.or_))
