"""Packets: SIMD values whose operators emit LLVM instructions.

numba-dpex has no vector types, and it widens mixed arithmetic to 64 bits. A packet keeps its
type: a Python number beside it takes that type, and a packet of one lane is broadcast.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

BOOL, I8, I32, I64, U64 = map(np.dtype, ("?", "i1", "i4", "i8", "u8"))
F32, F64 = np.dtype("f4"), np.dtype("f8")
LANE_INDEX = ir.IntType(32)

_builders: list[ir.IRBuilder] = []


def builder() -> ir.IRBuilder:
    return _builders[-1]


@contextmanager
def emitting_to(target: ir.IRBuilder) -> Iterator[None]:
    _builders.append(target)
    try:
        yield
    finally:
        _builders.pop()


def llvm_type(dtype: np.dtype, width: int = 1) -> ir.Type:
    if dtype.kind == "f":
        lane = {2: ir.HalfType, 4: ir.FloatType, 8: ir.DoubleType}[dtype.itemsize]()
    else:
        lane = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return lane if width == 1 else ir.VectorType(lane, width)


def _arithmetic(floating: str, signed: str, unsigned: str = "", *, swap: bool = False) -> Any:
    def method(self: Packet, other: Any) -> Any:
        if isinstance(other, tuple):
            return NotImplemented
        a, b = aligned(other, self) if swap else aligned(self, other)
        name = {"f": floating, "u": unsigned or signed}.get(a.dtype.kind, signed)
        return a.like(getattr(builder(), name)(a.value, b.value))

    return method


def _comparison(symbol: str) -> Any:
    def method(self: Packet, other: Any) -> Packet:
        a, b = aligned(self, other)
        floating = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": floating, "i": "icmp_signed"}.get(a.dtype.kind, "icmp_unsigned")
        return Packet(getattr(builder(), name)(symbol, a.value, b.value), BOOL, a.width)

    return method


class Packet:
    """`width` lanes of `dtype`. Integer division truncates, and integer overflow wraps."""

    __array_ufunc__ = None

    def __init__(self, value: ir.Value, dtype: np.dtype, width: int = 1) -> None:
        self.value, self.dtype, self.width = value, dtype, width

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__ = _arithmetic("fsub", "sub")
    __rsub__ = _arithmetic("fsub", "sub", swap=True)
    __truediv__ = _arithmetic("fdiv", "")
    __rtruediv__ = _arithmetic("fdiv", "", swap=True)
    __floordiv__ = _arithmetic("", "sdiv", "udiv")
    __and__ = __rand__ = _arithmetic("", "and_")
    __or__ = __ror__ = _arithmetic("", "or_")
    __xor__ = _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")
    __rlshift__ = _arithmetic("", "shl", swap=True)
    __rshift__ = _arithmetic("", "ashr", "lshr")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("a packet has no truth value while compiling; use where() or when()")

    def __neg__(self) -> Packet:
        return self.like(builder().fneg(self.value)) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Packet:
        return self ^ (True if self.dtype == BOOL else -1)

    def __abs__(self) -> Packet:
        return _math("fabs", self) if self.dtype.kind == "f" else where(self < 0, -self, self)

    def like(self, value: ir.Value) -> Packet:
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
        grows = dtype.itemsize > source.itemsize
        if source.kind == "f":
            resize = "fpext" if grows else "fptrunc"
            name = {"f": resize, "i": "fptosi", "u": "fptoui"}[dtype.kind]
        elif dtype.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = ("sext" if source.kind == "i" else "zext") if grows else "trunc"
        value = getattr(builder(), name)(self.value, llvm_type(dtype, self.width))
        return Packet(value, dtype, self.width)

    def view(self, dtype: np.dtype) -> Packet:
        """Read each lane's bits as another type of the same size."""
        value = builder().bitcast(self.value, llvm_type(dtype, self.width))
        return Packet(value, dtype, self.width)

    @property
    def bits(self) -> Packet:
        return self.view(np.dtype(f"i{self.dtype.itemsize}"))

    def lane(self, index: int | Packet) -> Packet:
        if self.width == 1:
            return self
        place = index.value if isinstance(index, Packet) else LANE_INDEX(index)
        return Packet(builder().extract_element(self.value, place), self.dtype)

    def broadcast(self, width: int) -> Packet:
        if self.width == width:
            return self
        if self.width != 1:
            raise TypeError(f"cannot broadcast {self.width} lanes to {width}")
        vector = llvm_type(self.dtype, width)
        if isinstance(self.value, ir.Constant):
            return Packet(vector([self.value] * width), self.dtype, width)
        first = builder().insert_element(vector(None), self.value, LANE_INDEX(0))
        packet = Packet(first, self.dtype, width)
        return shuffle(packet, packet, [0] * width)


def constant(number: Any, dtype: np.dtype) -> Packet:
    return Packet(llvm_type(dtype)(float(number) if dtype.kind == "f" else int(number)), dtype)


def lane_numbers(width: int) -> Packet:
    return Packet(llvm_type(I32, width)(list(range(width))), I32, width)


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


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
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
        return a.like(builder().select(condition.broadcast(width).value, a.value, b.value))

    if isinstance(chosen, tuple | list):
        return each(select, chosen, otherwise)
    return each(lambda b, a: select(a, b), otherwise, chosen)


def maximum(a: Any, b: Any) -> Packet:
    """The larger; `b` if either is NaN, as on x86."""
    return where(a > b, a, b)


def minimum(a: Any, b: Any) -> Packet:
    """The smaller; `b` if either is NaN, as on x86."""
    return where(a < b, a, b)


def shuffle(a: Packet, b: Packet, picks: Sequence[int]) -> Packet:
    """Lanes picked from `a` followed by `b`."""
    if len(picks) == 1:
        return (a, b)[picks[0] // a.width].lane(picks[0] % a.width)
    mask = ir.VectorType(LANE_INDEX, len(picks))(list(picks))
    return Packet(builder().shuffle_vector(a.value, b.value, mask), a.dtype, len(picks))


def join(packets: Sequence[Packet]) -> Packet:
    """One packet with the lanes of all. Their count is a power of two."""
    first = packets[0]
    if len(packets) == 1:
        return first
    if first.width == 1:
        value = llvm_type(first.dtype, len(packets))(None)
        for place, packet in enumerate(packets):
            value = builder().insert_element(value, packet.value, LANE_INDEX(place))
        return Packet(value, first.dtype, len(packets))
    low, high = join(packets[: len(packets) // 2]), join(packets[len(packets) // 2 :])
    return shuffle(low, high, range(2 * low.width))


def call(name: str, returns: ir.Type, *arguments: ir.Value, pure: bool = True) -> ir.Value:
    """Call an LLVM intrinsic or a SPIR-V builtin."""
    module = builder().module
    if name not in module.globals:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = ir.Function(module, signature, name)
        function.attributes.add("nounwind")
        if not name.startswith("llvm."):
            function.calling_convention = "spir_func"
        if pure:
            function.attributes.add("readnone")
    return builder().call(module.globals[name], arguments)


def _math(name: str, *operands: Any) -> Packet:
    packets = aligned(*operands)
    first = packets[0]
    suffix = (f"v{first.width}" if first.width > 1 else "") + f"f{8 * first.dtype.itemsize}"
    return first.like(call(f"llvm.{name}.{suffix}", first.value.type, *(p.value for p in packets)))


def fma(a: Any, b: Any, c: Any) -> Packet:
    return _math("fma", a, b, c)


def sqrt(a: Packet) -> Packet:
    return _math("sqrt", a)


def any_lane(mask: Packet) -> Packet:
    if mask.width == 1:
        return mask
    flags = where(mask, constant(-1, I32), 0)
    while flags.width > 8:
        flags = shuffle(flags, flags, range(8)) | shuffle(flags, flags, range(8, 16))
    return Packet(call(f"_Z3anyDv{flags.width}_i", LANE_INDEX, flags.value), I32) != 0
