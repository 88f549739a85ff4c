"""Filling PTX's hooks with packet code. A packet is a tuple of registers, one for each lane."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._kernels.abi.loads import Hook
from .._kernels.abi.records import Switches
from .._kernels.packets.packet import BOOL, I64, Packet
from .._kernels.packets.writer import Writer, bits_of, writing_to
from .hooks import evaluate, reads_local_memory

Registers = tuple[str, ...]

MAX_LOAD_BYTES = 16
RELATIONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
# A rounding mode also keeps the driver from fusing a product and a sum.
FLOAT_NAMES = {
    **{name: f"{name}.rn.{{0}}" for name in ("add", "sub", "mul", "div", "fma", "sqrt")},
    "neg": "neg.{0}",
    "fabs": "abs.{0}",
    "floor": "cvt.rmi.{0}.{0}",
    "ceil": "cvt.rpi.{0}.{0}",
    "rint": "cvt.rni.{0}.{0}",
}


def _register_type(dtype: np.dtype) -> str:
    return "pred" if dtype == BOOL else f"b{8 * max(2, dtype.itemsize)}"


def _type(dtype: np.dtype) -> str:
    return f"{dtype.kind.replace('i', 's')}{8 * dtype.itemsize}"


def _conversion(source: np.dtype, target: np.dtype) -> str:
    rounding = ".rzi" if source.kind == "f" else ""
    if target.kind == "f":
        rounding = "" if source.kind == "f" and source.itemsize < target.itemsize else ".rn"
    return f"cvt{rounding}.{_type(target)}.{_type(source)}"


def _instruction(name: str, source: np.dtype, target: np.dtype) -> str:
    if name == "convert":
        return _conversion(source, target)
    if name in RELATIONS and source != BOOL:
        is_unordered = name == "!=" and source.kind == "f"
        return f"setp.{RELATIONS[name]}{'u' * is_unordered}.{_type(source)}"
    if source.kind == "f":
        return FLOAT_NAMES[name].format(_type(source))
    if name in ("and", "or", "xor", "shl", "!="):
        return f"{name.replace('!=', 'xor')}.{_register_type(source)}"
    return f"{name}{'.lo' * (name == 'mul')}.{_type(source)}"


class PtxBlock:
    def __init__(self, label: str) -> None:
        self.label, self.lines, self.ending = label, list[str](), list[str]()


class PtxWriter(Writer):
    def __init__(self, prefix: str) -> None:
        self.prefix, self.blocks, self.counts = prefix, list[PtxBlock](), dict[str, int]()
        self.arrivals: dict[Registers, Registers] = {}
        self.block, self.space = self.new_block(), "global"

    def _new(self, dtype: np.dtype) -> str:
        kind = _register_type(dtype)
        self.counts[kind] = self.counts.get(kind, 0) + 1
        return f"%{self.prefix}{kind}_{self.counts[kind] - 1}"

    def _add(self, instruction: str, dtype: np.dtype, *operands: str) -> str:
        result = self._new(dtype)
        self.block.lines.append(f"{instruction} {', '.join([result, *operands])};")
        return result

    def constant(self, lanes: Sequence[Any], dtype: np.dtype) -> Registers:
        move = f"mov.{_register_type(dtype)}"
        return tuple(self._add(move, dtype, hex(bits_of(lane, dtype))) for lane in lanes)

    def _operate(self, name: str, source: np.dtype, dtype: np.dtype, *values: str) -> str:
        if name == "select" and dtype == BOOL:
            differs = self._add("xor.pred", BOOL, *values[1:])
            return self._add(
                "xor.pred", BOOL, values[2], self._add("and.pred", BOOL, values[0], differs)
            )
        if name == "select":
            return self._add(f"selp.{_register_type(dtype)}", dtype, *values[1:], values[0])
        if name in ("shl", "shr") and dtype.itemsize == 8:
            values = values[0], self._add("cvt.u32.u64", np.dtype("u4"), values[1])
        return self._add(_instruction(name, source, dtype), dtype, *values)

    def operate(self, name: str, dtype: np.dtype, *operands: Packet) -> Registers:
        if name == "view":
            return operands[0].value
        lanes = zip(*(operand.value for operand in operands), strict=True)
        return tuple(self._operate(name, operands[-1].dtype, dtype, *lane) for lane in lanes)

    def any_lane(self, mask: Packet) -> Registers:
        found, *others = mask.value
        for other in others:
            found = self._add("or.pred", BOOL, found, other)
        return (found,)

    def lane(self, packet: Packet, index: int) -> Registers:
        return (packet.value[index],)

    def join(self, scalars: Sequence[Packet]) -> Registers:
        return tuple(scalar.value[0] for scalar in scalars)

    def shuffle(self, a: Packet, b: Packet, picks: Sequence[int]) -> Registers:
        return tuple((a.value + b.value)[pick] for pick in picks)

    def load(self, address: Packet, dtype: np.dtype, width: int, align: int) -> Registers:
        lanes = tuple(self._new(dtype) for _ in range(width))
        step = min(width, min(align, MAX_LOAD_BYTES) // dtype.itemsize)
        for first in range(0, width, step):
            registers = ", ".join(lanes[first : first + step])
            shape, into = (f".v{step}", f"{{{registers}}}") if step > 1 else ("", registers)
            place = f"[{address.value[0]}+{first * dtype.itemsize}]"
            self.block.lines.append(
                f"ld.{self.space}{shape}.u{8 * dtype.itemsize} {into}, {place};"
            )
        return lanes

    def new_block(self) -> PtxBlock:
        self.blocks.append(PtxBlock(f"{self.prefix}block{len(self.blocks)}"))
        return self.blocks[-1]

    def jump(self, target: PtxBlock) -> None:
        self.block.ending = [f"bra {target.label};"]

    def branch(self, condition: Packet, yes: PtxBlock, no: PtxBlock) -> None:
        self.block.ending = [f"@{condition.value[0]} bra {yes.label};", f"bra {no.label};"]

    def phi(self, like: Packet) -> Registers:
        # Arrivals have registers of their own, so that they change nothing on another way out.
        arrivals = tuple(self._new(like.dtype) for _ in range(like.width))
        move = f"mov.{_register_type(like.dtype)}"
        value = tuple(self._add(move, like.dtype, arrival) for arrival in arrivals)
        self.arrivals[value] = arrivals
        return value

    def arrive(self, phi: Packet, packet: Packet, source: PtxBlock) -> None:
        for arrival, value in zip(self.arrivals[phi.value], packet.value, strict=True):
            source.lines.append(f"mov.{_register_type(phi.dtype)} {arrival}, {value};")

    def filled(self, hook: Hook, switches: Switches, registers: list[str]) -> str:
        """`registers` are those of the results, and then those of the hook's inputs."""
        count = hook.count * hook.width
        self.space = "shared" if reads_local_memory(hook) else "global"
        with writing_to(self):
            tile = evaluate(hook, switches, [Packet((name,), I64) for name in registers[count:]])
        lanes = (lane for packet in tile for lane in packet.value)
        move = f"mov.{_register_type(hook.returned)}"
        self.block.lines += [f"{move} {a}, {b};" for a, b in zip(registers, lanes, strict=False)]
        self.jump(self.new_block())
        lines = [f".reg .{kind} %{self.prefix}{kind}_<{n}>;" for kind, n in self.counts.items()]
        for block in self.blocks:
            lines += [f"{block.label}:", *block.lines, *block.ending]
        return "\n".join(["{", *lines, "}"])
