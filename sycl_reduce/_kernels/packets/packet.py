"""Packets: SIMD values whose operators write instructions.

numba-dpex has no vector types, and it widens mixed arithmetic to 64 bits. A packet keeps its
type: a Python number beside it takes that type, and a packet of one lane is broadcast.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .writer import Value, writer

BOOL, I8, I32, I64, U64 = map(np.dtype, ("?", "i1", "i4", "i8", "u8"))
F32, F64 = np.dtype("f4"), np.dtype("f8")


def _written(name: str, dtype: np.dtype, *packets: Packet) -> Packet:
    return Packet(writer().operate(name, dtype, *packets), dtype, packets[0].width)


def _arithmetic(name: str, *, swap: bool = False) -> Any:
    def method(self: Packet, other: Any) -> Any:
        if isinstance(other, tuple):
            return NotImplemented
        return _written(name, self.dtype, *(aligned(other, self) if swap else aligned(self, other)))

    return method


def _comparison(symbol: str) -> Any:
    return lambda self, other: _written(symbol, BOOL, *aligned(self, other))


class Packet:
    """`width` lanes of `dtype`. Integer division truncates, and integer overflow wraps."""

    __array_ufunc__ = None

    def __init__(self, value: Value, dtype: np.dtype, width: int = 1) -> None:
        self.value, self.dtype, self.width = value, dtype, width

    __add__ = __radd__ = _arithmetic("add")
    __mul__ = __rmul__ = _arithmetic("mul")
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", swap=True)
    __truediv__ = __floordiv__ = _arithmetic("div")
    __rtruediv__ = _arithmetic("div", swap=True)
    __and__ = __rand__ = _arithmetic("and")
    __or__ = __ror__ = _arithmetic("or")
    __xor__ = _arithmetic("xor")
    __lshift__, __rlshift__ = _arithmetic("shl"), _arithmetic("shl", swap=True)
    __rshift__ = _arithmetic("shr")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("a packet has no truth value while compiling; use where() or when()")

    def __neg__(self) -> Packet:
        return _math("neg", self) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Packet:
        return self ^ (True if self.dtype == BOOL else -1)

    def __abs__(self) -> Packet:
        return _math("fabs", self) if self.dtype.kind == "f" else where(self < 0, -self, self)

    def like(self, value: Value) -> Packet:
        return Packet(value, self.dtype, self.width)

    def astype(self, dtype: np.dtype) -> Packet:
        """Convert each lane's value."""
        source = self.dtype
        if dtype == source:
            return self
        if dtype == BOOL:
            return self != 0
        if source == BOOL:
            return where(self, constant(1, dtype), 0)
        if source.kind != "f" != dtype.kind and source.itemsize == dtype.itemsize:
            return self.view(dtype)
        return _written("convert", dtype, self)

    def view(self, dtype: np.dtype) -> Packet:
        """Read each lane's bits as another type of the same size."""
        return self if dtype == self.dtype else _written("view", dtype, self)

    @property
    def bits(self) -> Packet:
        return self.view(np.dtype(f"i{self.dtype.itemsize}"))

    def lane(self, index: int) -> Packet:
        return self if self.width == 1 else Packet(writer().lane(self, index), self.dtype)

    def broadcast(self, width: int) -> Packet:
        if self.width == width:
            return self
        if self.width != 1:
            raise TypeError(f"cannot broadcast {self.width} lanes to {width}")
        return Packet(writer().broadcast(self, width), self.dtype, width)


def constant(number: Any, dtype: np.dtype) -> Packet:
    number = float(number) if dtype.kind == "f" else int(number)
    return Packet(writer().constant([number], dtype), dtype)


def lane_numbers(width: int) -> Packet:
    return Packet(writer().constant(range(width), I32), I32, width)


def load(address: Packet, dtype: np.dtype, width: int = 1, *, align: int = 0) -> Packet:
    return Packet(writer().load(address, dtype, width, align or dtype.itemsize), dtype, width)


def aligned(*operands: Any) -> list[Packet]:
    """The operands as packets of one type and width."""
    packets = [operand for operand in operands if isinstance(operand, Packet)]
    dtype, width = packets[0].dtype, max(packet.width for packet in packets)
    if any(packet.dtype != dtype for packet in packets):
        raise TypeError(f"mixed packet types: {[str(packet.dtype) for packet in packets]}")
    return [(o if isinstance(o, Packet) else constant(o, dtype)).broadcast(width) for o in operands]


def rebuild(template: tuple, items: Sequence[Any]) -> Any:
    """A tuple of `items`, named like `template` if that is a named tuple."""
    return type(template)(*items) if hasattr(template, "_fields") else tuple(items)


def flatten(tree: Any) -> list[Any]:
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in flatten(branch)]
    return [] if tree is None else [tree]


def each(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` leaf by leaf to nested tuples. A leaf in `others` serves a whole branch."""
    if not isinstance(tree, tuple | list):
        return None if tree is None else function(tree, *others)
    branches = [
        each(function, branch, *(o[i] if isinstance(o, tuple | list) else o for o in others))
        for i, branch in enumerate(tree)
    ]
    return rebuild(tree, branches) if isinstance(tree, tuple) else branches


def where(condition: Packet, chosen: Any, otherwise: Any) -> Any:
    """Select lane by lane, between packets or between whole states."""

    def select(a: Any, b: Any) -> Packet:
        a, b = aligned(a, b)
        width = max(a.width, condition.width)
        a, b = a.broadcast(width), b.broadcast(width)
        return _written("select", a.dtype, condition.broadcast(width), a, b)

    if isinstance(chosen, tuple | list):
        return each(select, chosen, otherwise)
    return each(lambda b, a: select(a, b), otherwise, chosen)


def maximum(a: Any, b: Any) -> Packet:
    """Return the larger value, or `b` if either is NaN, as on x86."""
    return where(a > b, a, b)


def minimum(a: Any, b: Any) -> Packet:
    """Return the smaller value, or `b` if either is NaN, as on x86."""
    return where(a < b, a, b)


def shuffle(a: Packet, b: Packet, picks: Sequence[int]) -> Packet:
    """Pick lanes by number, from those of `a` followed by those of `b`."""
    if len(picks) == 1:
        return (a, b)[picks[0] // a.width].lane(picks[0] % a.width)
    return Packet(writer().shuffle(a, b, picks), a.dtype, len(picks))


def join(packets: Sequence[Packet]) -> Packet:
    """Make one packet with the lanes of all the packets, whose count must be a power of two."""
    first = packets[0]
    if len(packets) == 1:
        return first
    if first.width == 1:
        return Packet(writer().join(packets), first.dtype, len(packets))
    low, high = join(packets[: len(packets) // 2]), join(packets[len(packets) // 2 :])
    return shuffle(low, high, range(2 * low.width))


def _math(name: str, *operands: Any) -> Packet:
    packets = aligned(*operands)
    return _written(name, packets[0].dtype, *packets)


def fma(a: Any, b: Any, c: Any) -> Packet:
    return _math("fma", a, b, c)


def sqrt(a: Packet) -> Packet:
    return _math("sqrt", a)


def floor(a: Packet) -> Packet:
    return _math("floor", a)


def ceil(a: Packet) -> Packet:
    return _math("ceil", a)


def rint(a: Packet) -> Packet:
    return _math("rint", a)


def any_lane(mask: Packet) -> Packet:
    return mask if mask.width == 1 else Packet(writer().any_lane(mask), BOOL)


def across(combine: Callable[[Any, Any], Any], tree: Any) -> Any:
    """Combine the lanes of a packet, or of a tuple of them, into one."""
    while (width := flatten(tree)[0].width // 2) > 0:
        low, high = (
            each(lambda packet, picks=picks: shuffle(packet, packet, picks), tree)
            for picks in (range(width), range(width, 2 * width))
        )
        tree = combine(low, high)
    return tree
