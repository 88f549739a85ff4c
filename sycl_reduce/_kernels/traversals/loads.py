"""From stored bytes to packets of a reducer's element type."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..abi.loads import COMPUTABLE, LEAVES, OPERANDS, STORED_TYPES, Access, Hook
from ..codings import byte_swapped, decoded
from ..dpex.control import call_hook, choose, shared
from ..numerics import Complex, hypot
from ..packets import lanes as packed
from ..packets.flow import when
from ..packets.packet import BOOL, I32, I64, Packet, constant, where
from ..switches import load_switches


def _readable(stored: np.dtype, element: np.dtype) -> bool:
    if element.kind == "i":
        return stored.kind not in "fV" and (element == I64 or np.can_cast(stored, element))
    # A float32 kernel must not mention float64, which some GPUs lack.
    return element == BOOL or stored.kind != "f" or stored.itemsize <= element.itemsize


def _decode(operand: str, raw: Packet, stored: np.dtype, element: np.dtype) -> Packet:
    if element != BOOL:
        return (raw != 0 if stored == BOOL else decoded(raw, stored)).astype(element)
    is_nonzero, is_nan = raw != 0, constant(False, BOOL)
    if stored.kind in "fV":
        infinity = 0x7F80 if stored.kind == "V" else int(np.array(np.inf, stored).view(raw.dtype))
        is_nonzero, is_nan = (raw << 1) != 0, (raw & np.iinfo(raw.dtype).max) > infinity
    return where(load_switches.tests_nan != 0, is_nan, is_nonzero) if operand == "x" else is_nonzero


def _access(operand: str) -> Packet:
    return getattr(load_switches, f"{operand}_access")


def _part_bytes(operand: str) -> Packet:
    is_double = getattr(load_switches, f"{operand}_type") == STORED_TYPES.index("f8")
    return where(is_double, constant(8, I32), 4).astype(I64)


@shared
def _in_order(operand: str, raw: Packet) -> Packet:
    is_swapped = (load_switches.swapped & (1 << OPERANDS.index(operand))) != 0
    return when(is_swapped, partial(byte_swapped, raw), raw)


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
    cases = packed.fetchers(raw, width, address, stride, last, whole=whole)
    access, is_dense = _access(operand), packed.is_dense(raw, width, stride, last)
    return choose(where((access == Access.MIXED) & is_dense, Access.CONTIGUOUS, access), cases)


def _panel_packet(address: Packet, raw: np.dtype, width: int) -> Packet:
    fetch = partial(packed.panel_packet, address, raw, width)
    if width == 1:
        return fetch(is_aligned=True)
    return when(
        load_switches.misaligned != 0,
        partial(fetch, is_aligned=False),
        partial(fetch, is_aligned=True),
    )


@shared
def _convert(
    operand: str, element: np.dtype, width: int, whole: bool, addresses: list[Packet], lanes: tuple
) -> list[Packet]:
    """Load and decode packets. `lanes` is (stride, last) on the CPU, and empty for the panel."""

    def read(stored: np.dtype) -> list[Packet]:
        raw = np.dtype(f"i{stored.itemsize}")
        if lanes:
            # Each is decoded before the next is loaded: a tile of wide values would be spilled.
            packets = (_fetch(operand, raw, width, whole, a, *lanes) for a in addresses)
        else:
            packets = (_panel_packet(address, raw, width) for address in addresses)
        if raw.itemsize > 1:
            packets = (_in_order(operand, packet) for packet in packets)
        return [_decode(operand, packet, stored, element) for packet in packets]

    if operand == "mask":
        return read(BOOL)
    cases = {
        code: lambda stored=stored: read(stored)
        for code, stored in enumerate(map(np.dtype, STORED_TYPES))
        if _readable(stored, element)
    }
    return choose(getattr(load_switches, f"{operand}_type"), cases)


class Places:
    """Where a tile's packets lie: `offsets` steps of `run` from `start`, all of them Positions.

    With `scalars`, an operand may be an expression.
    """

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
        scalars: Sequence[Packet] = (),
    ) -> None:
        self.start, self.run, self.offsets, self.width = start, run, offsets, width
        self.lane, self.last_lane, self.transposable = lane, last_lane, transposable
        self.scalars = scalars

    def _computed(self, operand: str, element: np.dtype, part: int) -> list[Packet]:
        has_lanes = self.lane is not None
        shape = len(self.offsets), self.width, int(has_lanes), int(self.transposable)
        positions = [self.start, self.run, *[self.lane] * has_lanes]
        words = [getattr(position, leaf) for position in positions for leaf in LEAVES]
        words += [*[self.last_lane] * has_lanes, *self.offsets, *self.scalars]
        packets = call_hook(Hook(operand, element.str[1:], part, *shape), words)
        return [packet.astype(element) for packet in packets]

    def _part(self, operand: str, element: np.dtype, part: int = 0) -> list[Packet]:
        stored = partial(self._stored, operand, element, part)
        if not self.scalars:
            return stored()
        is_computed = (load_switches.computed & (1 << COMPUTABLE.index(operand))) != 0
        return when(is_computed, partial(self._computed, operand, element, part), stored)

    def _stored(self, operand: str, element: np.dtype, part: int) -> list[Packet]:
        skip = _part_bytes(operand) if part else 0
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
            addresses = where(transposed, packed.before_transposing(addresses, stride), addresses)
        lanes = (stride, self.last_lane)
        packets = _convert(operand, element, self.width, self.transposable, addresses, lanes)
        if not self.transposable:
            return packets
        return when(transposed, lambda: packed.transposed(packets), packets)

    def _imaginary(self, operand: str, element: np.dtype) -> list[Packet]:
        return when(
            getattr(load_switches, f"{operand}_complex") != 0,
            lambda: self._part(operand, element, 1),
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
                load_switches.x_complex != 0,
                lambda: list(map(shared(hypot), values, self._imaginary(operand, element))),
                lambda: list(map(abs, values)),
            )
            return where(
                load_switches.magnitude == 2, [(s != 0).astype(element) for s in sizes], sizes
            )

        return when(load_switches.magnitude != 0, magnitudes, values)
