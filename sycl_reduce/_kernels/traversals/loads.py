"""From stored bytes to packets of a reducer's element type."""

import operator
from functools import partial
from typing import Any

import numpy as np

from ..abi import STORED_TYPES, Access
from ..dpex.control import choose, shared, switches
from ..numerics import Complex, hypot
from ..packets.flow import when
from ..packets.packet import BOOL, I32, I64, Packet, constant, join, load, minimum, shuffle, where

QUAD = 4


def _readable(stored: np.dtype, element: np.dtype) -> bool:
    if element.kind == "i":
        return stored.kind != "f" and (element == I64 or np.can_cast(stored, element))
    # A float32 kernel must not mention float64, which some GPUs lack.
    return element == BOOL or stored.kind != "f" or stored.itemsize <= element.itemsize


def _decode(raw: Packet, stored: np.dtype, element: np.dtype) -> Packet:
    if element == BOOL and stored.kind == "f":
        return (raw << 1) != 0
    if stored == BOOL or element == BOOL:
        return (raw != 0).astype(element)
    return raw.view(stored).astype(element)


def _access(operand: str) -> Packet:
    return getattr(switches(), f"{operand}_access")


@shared
def _fetch(
    operand: str,
    raw: np.dtype,
    width: int,
    whole: bool,
    address: Packet,
    stride: Packet,
    last: Packet,
) -> Packet:
    """A CPU packet whose lanes are `stride` apart. Lanes past `last` repeat that one."""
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
    access, is_dense = _access(operand), (stride == raw.itemsize) & (last == width - 1)
    return choose(where((access == Access.MIXED) & is_dense, Access.CONTIGUOUS, access), cases)


def _panel_packet(address: Packet, raw: np.dtype, width: int) -> Packet:
    """The same values at any address, since which lane takes which decides the last bits."""
    if width == 1:
        return load(address, raw)
    return when(
        switches().misaligned != 0,
        lambda: join([load(address + lane * raw.itemsize, raw) for lane in range(width)]),
        lambda: load(address, raw, width, align=width * raw.itemsize),
    )


@shared
def _convert(
    operand: str, element: np.dtype, width: int, whole: bool, addresses: list[Packet], lanes: tuple
) -> list[Packet]:
    """`lanes` is (stride, last) on the CPU, and empty for the panel's packets."""

    def read(stored: np.dtype) -> list[Packet]:
        raw = np.dtype(f"i{stored.itemsize}")
        if lanes:
            # Each is decoded before the next is loaded: a tile of wide values would be spilled.
            packets = (_fetch(operand, raw, width, whole, a, *lanes) for a in addresses)
        else:
            packets = (_panel_packet(address, raw, width) for address in addresses)
        return [_decode(packet, stored, element) for packet in packets]

    if operand == "mask":
        return read(BOOL)
    cases = {
        code: lambda stored=stored: read(stored)
        for code, stored in enumerate(map(np.dtype, STORED_TYPES))
        if _readable(stored, element)
    }
    return choose(getattr(switches(), f"{operand}_type"), cases)


def _transposed(quads: list[Packet]) -> list[Packet]:
    """Transpose each 4 x 4 block that four packets hold side by side."""

    def mix(a: Packet, b: Packet, picks: list[tuple[int, int]]) -> Packet:
        blocks = range(0, a.width, QUAD)
        return shuffle(a, b, [side * a.width + block + i for block in blocks for side, i in picks])

    low, high = [(0, 0), (1, 0), (0, 1), (1, 1)], [(0, 2), (1, 2), (0, 3), (1, 3)]
    front, back = [(0, 0), (0, 1), (1, 0), (1, 1)], [(0, 2), (0, 3), (1, 2), (1, 3)]
    return [
        mix(mix(quads[0], quads[1], half), mix(quads[2], quads[3], half), end)
        for half in (low, high)
        for end in (front, back)
    ]


class Places:
    """Where a tile's packets lie: `offsets` steps of `run` from `start`, all of them Positions."""

    def __init__(
        self,
        start: Any,
        run: Any,
        offsets: list[Packet],
        width: int,
        lane: Any = None,
        last_lane: Packet | None = None,
        *,
        transposable: bool = False,
    ) -> None:
        self.start, self.run, self.offsets, self.width = start, run, offsets, width
        self.lane, self.last_lane, self.transposable = lane, last_lane, transposable

    def _part(self, operand: str, element: np.dtype, skip: Any = 0) -> list[Packet]:
        start, run = getattr(self.start, operand) + skip, getattr(self.run, operand)
        addresses = [start + run * offset for offset in self.offsets]
        if self.lane is None:
            packets = partial(_convert, operand, element, self.width, False, addresses, ())
            if operand == "x" or self.width == 1:
                return packets()
            singles = partial(_convert, operand, element, 1, False, addresses, ())
            return when(_access(operand) == Access.BROADCAST, singles, packets)
        stride = getattr(self.lane, operand)
        transposed = _access(operand) == Access.TRANSPOSED
        if self.transposable:
            addresses = [
                where(transposed, addresses[k - k % QUAD] + stride * (k % QUAD), address)
                for k, address in enumerate(addresses)
            ]
        lanes = (stride, self.last_lane)
        packets = _convert(operand, element, self.width, self.transposable, addresses, lanes)
        if not self.transposable:
            return packets
        quads = [packets[first : first + QUAD] for first in range(0, len(packets), QUAD)]
        return when(transposed, lambda: [p for quad in quads for p in _transposed(quad)], packets)

    def _imaginary(self, operand: str, element: np.dtype) -> list[Packet]:
        is_double = getattr(switches(), f"{operand}_type") == STORED_TYPES.index("f8")
        skip = where(is_double, constant(8, I32), 4).astype(I64)
        return when(
            getattr(switches(), f"{operand}_complex") != 0,
            lambda: self._part(operand, element, skip),
            [constant(0, element)] * len(self.offsets),
        )

    def mask(self) -> list[Packet]:
        everywhere = [constant(True, BOOL)] * len(self.offsets)
        return when(_access("mask") != Access.ABSENT, lambda: self._part("mask", BOOL), everywhere)

    def numbers(self, operand: str, element: np.dtype, *, magnitude: bool = False) -> list[Any]:
        if element.kind == "c":
            real = np.dtype(f"f{element.itemsize // 2}")
            return list(map(Complex, self._part(operand, real), self._imaginary(operand, real)))
        values = self._part(operand, element)
        if element == BOOL:
            return list(map(operator.or_, values, self._imaginary(operand, element)))
        if not magnitude or element.kind != "f":
            return values

        def magnitudes() -> list[Packet]:
            sizes = when(
                switches().x_complex != 0,
                lambda: list(map(shared(hypot), values, self._imaginary(operand, element))),
                lambda: list(map(abs, values)),
            )
            return where(
                switches().magnitude == 2, [(s != 0).astype(element) for s in sizes], sizes
            )

        return when(switches().magnitude != 0, magnitudes, values)
