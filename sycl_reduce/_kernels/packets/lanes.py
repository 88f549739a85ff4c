"""Loading packets whose lanes lie in memory in any of the ways of `Access`."""

from collections.abc import Callable

import numpy as np

from ..abi.loads import Access
from .packet import Packet, join, load, minimum, shuffle

QUAD = 4


def fetchers(
    raw: np.dtype, width: int, address: Packet, stride: Packet, last: Packet, *, whole: bool
) -> dict[Access, Callable[[], Packet]]:
    """Give the loads of a CPU packet with lanes `stride` apart. Lanes past `last` repeat it.

    Only a whole tile can be transposed. The gather, which is last, serves any access.
    """
    cases = {
        Access.CONTIGUOUS: lambda: load(address, raw, width, align=1),
        Access.BROADCAST: lambda: load(address, raw, align=1).broadcast(width),
        # The second load starts one value early, so that it ends where the last lane does.
        Access.ALTERNATE: lambda: shuffle(
            load(address, raw, width, align=1),
            load(address + raw.itemsize * (width - 1), raw, width, align=1),
            [2 * lane + (2 * lane >= width) for lane in range(width)],
        ),
    }
    if whole:
        cases[Access.TRANSPOSED] = lambda: join(
            [load(address + stride * row, raw, QUAD, align=1) for row in range(0, width, QUAD)]
        )
    cases[Access.GATHER] = lambda: join(
        [load(address + stride * minimum(last, lane), raw, align=1) for lane in range(width)]
    )
    return cases


def is_dense(raw: np.dtype, width: int, stride: Packet, last: Packet) -> Packet:
    return (stride == raw.itemsize) & (last == width - 1)


def panel_packet(address: Packet, raw: np.dtype, width: int, *, is_aligned: bool) -> Packet:
    """Load a packet for the panel.

    Each lane gets the same value at any alignment, since that decides a result's last bits.
    """
    if is_aligned:
        return load(address, raw, width, align=width * raw.itemsize)
    return join([load(address + lane * raw.itemsize, raw) for lane in range(width)])


def before_transposing(addresses: list[Packet], stride: Packet) -> list[Packet]:
    """Return the addresses at which each packet of a quad reads along its own lanes' rows."""
    return [addresses[k - k % QUAD] + stride * (k % QUAD) for k in range(len(addresses))]


def transposed(packets: list[Packet]) -> list[Packet]:
    """Transpose each 4 x 4 block that four packets hold side by side."""

    def mix(a: Packet, b: Packet, picks: list[tuple[int, int]]) -> Packet:
        blocks = range(0, a.width, QUAD)
        return shuffle(a, b, [side * a.width + block + i for block in blocks for side, i in picks])

    low, high = [(0, 0), (1, 0), (0, 1), (1, 1)], [(0, 2), (1, 2), (0, 3), (1, 3)]
    front, back = [(0, 0), (0, 1), (1, 0), (1, 1)], [(0, 2), (0, 3), (1, 2), (1, 3)]
    return [
        mix(mix(a, b, half), mix(c, d, half), end)
        for a, b, c, d in (packets[first : first + QUAD] for first in range(0, len(packets), QUAD))
        for half in (low, high)
        for end in (front, back)
    ]
