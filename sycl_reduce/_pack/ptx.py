"""Writing a call's switches and expressions into PTX."""

import re

from .._kernels.abi.boxes import spliced_hooks
from .._kernels.abi.loads import Hook
from .._kernels.abi.records import Switches


def _filled(match: re.Match[bytes], switches: Switches) -> bytes:
    name, *registers = match[1].decode().split()
    if (hook := Hook.named(name)).operand not in spliced_hooks(switches):
        return b""
    from .ptx_writer import PtxWriter  # most processes have no expression

    return PtxWriter(f"hook{match.start()}").filled(hook, switches, registers).encode()


def specialise(binary: bytes, switches: Switches, group_size: int, resident_groups: int) -> bytes:
    """The driver fits its registers to the group's size, and to how many must run together."""
    values = switches.by_number()
    text = re.sub(rb"SWITCH_(\d+)_", lambda match: b"%d" % values[int(match[1])], binary)
    text = re.sub(rb"(hook\.[^;]*);", lambda match: _filled(match, switches), text)
    bounds = b" .maxntid %d" % group_size
    if resident_groups:
        bounds += b" .minnctapersm %d" % resident_groups
    return re.sub(rb"\.entry \w+\([^)]*\)", rb"\g<0>" + bounds, text)
