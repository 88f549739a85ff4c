"""Writing a call's switches into PTX."""

import re

from .._kernels.abi import Switches


def specialise(binary: bytes, switches: Switches, group_size: int, resident_groups: int) -> bytes:
    """The driver fits its registers to the group's size, and to how many must run together."""
    text = re.sub(rb"SWITCH_(\d+)_", lambda match: b"%d" % switches[int(match[1])], binary)
    bounds = b" .maxntid %d" % group_size
    if resident_groups:
        bounds += b" .minnctapersm %d" % resident_groups
    return re.sub(rb"\.entry \w+\([^)]*\)", rb"\g<0>" + bounds, text)
