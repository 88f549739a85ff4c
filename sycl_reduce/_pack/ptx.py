"""Writing a call's switches into a binary."""

import re
from array import array
from collections.abc import Iterator

from .._kernels.abi import Switches

SPIRV_HEADER_WORDS = 5
OP_SPEC_CONSTANT, OP_CONSTANT, OP_FUNCTION, OP_DECORATE = 50, 43, 54, 71
SPEC_ID = 1
OP_STORE, VOLATILE = 62, 1
OP_CAPABILITY, FLOAT64 = 17, 10


def declares_float64(binary: bytes) -> bool:
    """Capabilities are a module's first instructions."""
    return array("I", [2 << 16 | OP_CAPABILITY, FLOAT64]).tobytes() in binary[:256]


def _instructions(words: array) -> Iterator[tuple[int, int, int]]:
    """Each one's opcode, start and length."""
    start = SPIRV_HEADER_WORDS
    while start < len(words):
        length, opcode = divmod(words[start], 1 << 16)
        yield opcode, start, length
        start += length


def spirv(binary: bytes, switches: Switches) -> bytes:
    """dpctl cannot set specialisation constants, so they become plain constants."""
    words = array("I", binary)
    head, numbers = words[:SPIRV_HEADER_WORDS], {}
    for opcode, start, length in _instructions(words):
        instruction = words[start : start + length]
        if opcode == OP_FUNCTION:
            break
        if opcode == OP_DECORATE and instruction[2] == SPEC_ID:
            numbers[instruction[1]] = instruction[3]
            continue
        if opcode == OP_SPEC_CONSTANT:
            instruction[0] += OP_CONSTANT - OP_SPEC_CONSTANT
            instruction[3] = switches[numbers[instruction[2]]]
        head += instruction
    return (head + words[start:]).tobytes()


def with_volatile_stores(binary: bytes) -> bytes:
    """Keeps a loop from being vectorised. A GPU runs the same binary, and needs no such brake.

    Intel's CPU runtime (2026.2) crashes as it vectorises `table[label] += value` on integers.
    """
    words = array("I", binary)
    for opcode, start, length in _instructions(words):
        if opcode == OP_STORE and length > 3:
            words[start + 3] |= VOLATILE
    return words.tobytes()


def ptx(binary: bytes, switches: Switches, group_size: int, resident_groups: int = 0) -> bytes:
    """The driver fits its registers to the group's size, and to how many must run together."""
    text = re.sub(rb"SWITCH_(\d+)_", lambda match: b"%d" % switches[int(match[1])], binary)
    bounds = b" .maxntid %d" % group_size
    if resident_groups:
        bounds += b" .minnctapersm %d" % resident_groups
    return re.sub(rb"\.entry \w+\([^)]*\)", rb"\g<0>" + bounds, text)
