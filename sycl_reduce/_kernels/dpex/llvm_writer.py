"""Packet code as LLVM instructions."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

import numpy as np
from llvmlite import ir

from ..packets.packet import BOOL, I32, Packet, constant, shuffle, where
from ..packets.writer import Writer, writer, writing_to

GLOBAL, LOCAL = 1, 3
LANE_INDEX = ir.IntType(32)
# Each operation has an instruction for floats, one for signed integers, and one for the rest.
INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "neg": ("fneg", "", ""),
    "select": ("select",) * 3,
    "!=": ("fcmp_unordered", "icmp_signed", "icmp_unsigned"),
    **dict.fromkeys(("<", "<=", ">", ">=", "=="), ("fcmp_ordered", "icmp_signed", "icmp_unsigned")),
}


def llvm_type(dtype: np.dtype, width: int = 1) -> ir.Type:
    if dtype.kind == "f":
        lane = {2: ir.HalfType, 4: ir.FloatType, 8: ir.DoubleType}[dtype.itemsize]()
    else:
        lane = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return lane if width == 1 else ir.VectorType(lane, width)


def _conversion(source: np.dtype, target: np.dtype) -> str:
    grows = target.itemsize > source.itemsize
    if source.kind == "f":
        return {"f": "fpext" if grows else "fptrunc", "i": "fptosi", "u": "fptoui"}[target.kind]
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    return ("sext" if source.kind == "i" else "zext") if grows else "trunc"


class LlvmWriter(Writer):
    def __init__(self, emit: ir.IRBuilder) -> None:
        self.emit = emit

    @property
    def block(self) -> ir.Block:
        return self.emit.block

    @block.setter
    def block(self, block: ir.Block) -> None:
        self.emit.position_at_end(block)

    def constant(self, lanes: Sequence[Any], dtype: np.dtype) -> ir.Value:
        return llvm_type(dtype, len(lanes))(lanes[0] if len(lanes) == 1 else list(lanes))

    def operate(self, name: str, dtype: np.dtype, *operands: Packet) -> ir.Value:
        last, values = operands[-1], [operand.value for operand in operands]
        result = llvm_type(dtype, last.width)
        if name in ("convert", "view"):
            method = "bitcast" if name == "view" else _conversion(last.dtype, dtype)
            return getattr(self.emit, method)(*values, result)
        if name not in INSTRUCTIONS:
            lanes = f"v{last.width}" if last.width > 1 else ""
            return call(f"llvm.{name}.{lanes}f{8 * dtype.itemsize}", result, *values)
        method = INSTRUCTIONS[name]["fi".find(last.dtype.kind)]
        return getattr(self.emit, method)(*([name] if "cmp" in method else []), *values)

    def any_lane(self, mask: Packet) -> ir.Value:
        flags, width = where(mask, constant(-1, I32), 0), mask.width
        if width <= 8:
            return (Packet(call(f"_Z3anyDv{width}_i", LANE_INDEX, flags.value), I32) != 0).value
        # The CPU runtime makes one test of this, and of any() only if it spans one register.
        while (width := width // 2) > 0:
            flags |= shuffle(flags, flags, [lane ^ width for lane in range(mask.width)])
        return (flags.lane(0) != 0).value

    def lane(self, packet: Packet, index: int) -> ir.Value:
        return self.emit.extract_element(packet.value, LANE_INDEX(index))

    def join(self, scalars: Sequence[Packet]) -> ir.Value:
        value = llvm_type(scalars[0].dtype, len(scalars))(None)
        for place, scalar in enumerate(scalars):
            value = self.emit.insert_element(value, scalar.value, LANE_INDEX(place))
        return value

    def broadcast(self, scalar: Packet, width: int) -> ir.Value:
        vector = llvm_type(scalar.dtype, width)
        if isinstance(scalar.value, ir.Constant):
            return vector([scalar.value] * width)
        first = self.emit.insert_element(vector(None), scalar.value, LANE_INDEX(0))
        packet = Packet(first, scalar.dtype, width)
        return self.shuffle(packet, packet, [0] * width)

    def shuffle(self, a: Packet, b: Packet, picks: Sequence[int]) -> ir.Value:
        return self.emit.shuffle_vector(a.value, b.value, self.constant(picks, I32))

    def load(self, address: Packet, dtype: np.dtype, width: int, align: int) -> ir.Value:
        pointer = self.emit.inttoptr(address.value, llvm_type(dtype, width).as_pointer(GLOBAL))
        return self.emit.load(pointer, align=align)

    def new_block(self) -> ir.Block:
        return self.emit.append_basic_block()

    def jump(self, target: ir.Block) -> None:
        self.emit.branch(target)

    def branch(self, condition: Packet, yes: ir.Block, no: ir.Block) -> None:
        self.emit.cbranch(condition.value, yes, no)

    def phi(self, like: Packet) -> ir.Value:
        return self.emit.phi(like.value.type)

    def arrive(self, phi: Packet, packet: Packet, source: ir.Block) -> None:
        phi.value.add_incoming(packet.value, source)


def builder() -> ir.IRBuilder:
    return cast(LlvmWriter, writer()).emit


def emitting_to(target: ir.IRBuilder) -> AbstractContextManager:
    return writing_to(LlvmWriter(target))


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


def lane_at(packet: Packet, index: Packet) -> Packet:
    return Packet(builder().extract_element(packet.value, index.value), packet.dtype)


def bit_count(word: Packet) -> Packet:
    return word.like(call(f"llvm.ctpop.i{8 * word.dtype.itemsize}", word.value.type, word.value))
