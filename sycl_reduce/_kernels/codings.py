"""Stored forms that no device computes in: the other byte order, and bfloat16."""

import numpy as np

from .packets.packet import F32, I32, Packet, where

I16, U16, U32 = map(np.dtype, ("i2", "u2", "u4"))


def byte_swapped(raw: Packet) -> Packet:
    """Reverse the byte order by swapping neighbouring bytes, then pairs of them, and so on."""
    size = raw.dtype.itemsize
    bits = raw.view(np.dtype(f"u{size}")).astype(np.dtype(f"u{max(size, 4)}"))
    for step in (n for n in (1, 2, 4) if n < size):
        lower = int.from_bytes((b"\xff" * step + b"\0" * step) * (size // step // 2), "little")
        bits = ((bits & lower) << 8 * step) | ((bits >> 8 * step) & lower)
    return bits.astype(raw.dtype)


def from_bfloat16(raw: Packet) -> Packet:
    """Widen a bfloat16, which is the top half of a float32."""
    return (raw.view(U16).astype(I32) << 16).view(F32)


def to_bfloat16(value: Packet) -> Packet:
    """Return the bits of the nearest bfloat16, with ties to even."""
    bits = value.astype(F32).view(U32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return where(value != value, 0x7FC0, rounded).astype(I16)


def decoded(raw: Packet, stored: np.dtype) -> Packet:
    """Read bits in the native byte order as a value of the stored type."""
    return from_bfloat16(raw) if stored.kind == "V" else raw.view(stored.newbyteorder("="))
