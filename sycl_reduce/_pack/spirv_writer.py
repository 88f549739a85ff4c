"""Filling a SPIR-V module's hooks with packet code."""

import struct
from collections.abc import Callable, Hashable, Sequence
from itertools import count
from typing import Any

import numpy as np

from .._kernels.abi.loads import Hook
from .._kernels.abi.records import Switches
from .._kernels.packets.packet import BOOL, I64, Packet, each, flatten
from .._kernels.packets.writer import Writer, bits_of, writing_to
from .hooks import evaluate, is_long, reads_local_memory
from .spirv_words import (
    BRANCH,
    BRANCH_IF,
    CALL,
    CAPABILITY,
    CONSTANT,
    FALSE,
    FLOAT64,
    FUNCTION,
    FUNCTION_END,
    LABEL,
    PHI,
    TRUE,
    VECTOR_TYPE,
    Instruction,
)

EXTENSION_IMPORT, EXTENDED, BOOL_TYPE, INT_TYPE, FLOAT_TYPE = 11, 12, 20, 21, 22
POINTER_TYPE, COMPOSITE_CONSTANT, LOAD, SHUFFLE, CONSTRUCT, EXTRACT = 32, 44, 61, 79, 80, 81
TO_POINTER, BITCAST, ANY, RETURN_VALUE = 120, 124, 154, 254
STRUCTURE_TYPE, FUNCTION_TYPE, PARAMETER = 30, 33, 55
GLOBAL, LOCAL, ALIGNED, INLINE, DONT_INLINE, VECTOR16 = 5, 4, 2, 1, 2, 7
CAPABILITIES = {"i1": 39, "i2": 22, "f2": 9, "f8": FLOAT64}
# For floats, signed integers, unsigned ones and bools.
OPCODES = {
    "add": (129, 128, 128),
    "sub": (131, 130, 130),
    "mul": (133, 132, 132),
    "div": (136, 135, 134),
    "and": (0, 199, 199, 167),
    "or": (0, 197, 197, 166),
    "xor": (0, 198, 198, 165),
    "shl": (0, 196, 196),
    "shr": (0, 195, 194),
    "neg": (127,),
    "==": (180, 170, 170, 164),
    "!=": (183, 171, 171, 165),
    "<": (184, 177, 176),
    "<=": (188, 179, 178),
    ">": (186, 173, 172),
    ">=": (190, 175, 174),
    "select": (169,) * 4,
}
CONVERSIONS = {"ff": 115, "fi": 110, "fu": 109, "if": 111, "uf": 112, "ii": 114, "iu": 114}
UNSIGNED_CONVERSION = 113
# In OpenCL's extended instructions.
FUNCTIONS = {"ceil": 12, "fabs": 23, "floor": 25, "fma": 26, "rint": 53, "sqrt": 61}


class SpirvWriter(Writer):
    """It adds to `declarations`, and to the header's count of ids."""

    def __init__(
        self, header: list[int], declarations: list[Instruction], has_subroutines: bool
    ) -> None:
        self.header, self.declarations = header, declarations
        self.has_subroutines = has_subroutines
        self.blocks: dict[int, list[Instruction]] = {}  # by label
        self.phis: dict[int, Instruction] = {}
        self.block, self.storage = 0, GLOBAL
        self.subroutines: dict[int, list[Instruction]] = {}  # by id
        self.defined: dict[tuple, tuple[int, Any]] = {}  # by name and the types of the inputs
        types = (w for w in declarations if BOOL_TYPE <= w[0] <= FUNCTION_TYPE)
        self.known = {(words[0], *words[2:]): words[1] for words in types}
        self.functions = next(words[1] for words in declarations if words[0] == EXTENSION_IMPORT)

    def _new_id(self) -> int:
        self.header[3] += 1
        return self.header[3] - 1

    def _declared(self, opcode: int, *operands: int, of_type: int = 0) -> int:
        key = (opcode, *operands, *filter(None, [of_type]))
        if key not in self.known:
            self.known[key] = name = self._new_id()
            self.declarations.append([opcode, *filter(None, [of_type]), name, *operands])
        return self.known[key]

    def _require(self, capability: int | None) -> None:
        if capability and [CAPABILITY, capability] not in self.declarations[:16]:
            self.declarations.insert(0, [CAPABILITY, capability])

    def _type(self, dtype: np.dtype, width: int = 1) -> int:
        if width > 1:
            self._require(VECTOR16 if width > 4 else None)
            return self._declared(VECTOR_TYPE, self._type(dtype), width)
        if dtype == BOOL:
            return self._declared(BOOL_TYPE)
        self._require(CAPABILITIES.get(dtype.str[1:].replace("u", "i")))
        if dtype.kind == "f":
            return self._declared(FLOAT_TYPE, 8 * dtype.itemsize)
        return self._declared(INT_TYPE, 8 * dtype.itemsize, 0)

    def _write(self, *words: int) -> None:
        self.blocks[self.block].append(list(words))

    def _add(self, opcode: int, result_type: int, *operands: int) -> int:
        self._write(opcode, result_type, name := self._new_id(), *operands)
        return name

    def constant(self, lanes: Sequence[Any], dtype: np.dtype) -> int:
        if len(lanes) > 1:
            parts = [self.constant([lane], dtype) for lane in lanes]
            return self._declared(COMPOSITE_CONSTANT, *parts, of_type=self._type(dtype, len(lanes)))
        if dtype == BOOL:
            return self._declared(TRUE if lanes[0] else FALSE, of_type=self._type(dtype))
        bits = bits_of(lanes[0], dtype)
        words = struct.unpack("2I", struct.pack("Q", bits)) if dtype.itemsize == 8 else (bits,)
        return self._declared(CONSTANT, *words, of_type=self._type(dtype))

    def operate(self, name: str, dtype: np.dtype, *operands: Packet) -> int:
        last, values = operands[-1], [operand.value for operand in operands]
        result = self._type(dtype, last.width)
        if name in FUNCTIONS:
            return self._add(EXTENDED, result, self.functions, FUNCTIONS[name], *values)
        if name == "view":
            is_same = result == self._type(last.dtype, last.width)
            return last.value if is_same else self._add(BITCAST, result, *values)
        if name == "convert":
            opcode = CONVERSIONS.get(last.dtype.kind + dtype.kind, UNSIGNED_CONVERSION)
            return self._add(opcode, result, *values)
        return self._add(OPCODES[name]["fiub".index(last.dtype.kind)], result, *values)

    def any_lane(self, mask: Packet) -> int:
        return self._add(ANY, self._type(BOOL), mask.value)

    def lane(self, packet: Packet, index: int) -> int:
        return self._add(EXTRACT, self._type(packet.dtype), packet.value, index)

    def join(self, scalars: Sequence[Packet]) -> int:
        vector = self._type(scalars[0].dtype, len(scalars))
        return self._add(CONSTRUCT, vector, *(scalar.value for scalar in scalars))

    def shuffle(self, a: Packet, b: Packet, picks: Sequence[int]) -> int:
        return self._add(SHUFFLE, self._type(a.dtype, len(picks)), a.value, b.value, *picks)

    def load(self, address: Packet, dtype: np.dtype, width: int, align: int) -> int:
        loaded = self._type(dtype, width)
        pointer_type = self._declared(POINTER_TYPE, self.storage, loaded)
        pointer = self._add(TO_POINTER, pointer_type, address.value)
        return self._add(LOAD, loaded, pointer, ALIGNED, align)

    def new_block(self) -> int:
        label = self._new_id()
        self.blocks[label] = [[LABEL, label]]
        return label

    def jump(self, target: int) -> None:
        self._write(BRANCH, target)

    def branch(self, condition: Packet, yes: int, no: int) -> None:
        self._write(BRANCH_IF, condition.value, yes, no)

    def phi(self, like: Packet) -> int:
        name = self._add(PHI, self._type(like.dtype, like.width))
        self.phis[name] = self.blocks[self.block][-1]
        return name

    def arrive(self, phi: Packet, packet: Packet, source: int) -> None:
        self.phis[phi.value] += packet.value, source

    def _structure(self, packets: Sequence[Packet]) -> int:
        return self._declared(STRUCTURE_TYPE, *(self._type(p.dtype, p.width) for p in packets))

    def _body(self, returned: int, compute: Callable[[], Any]) -> tuple[list[Instruction], Any]:
        """The rest of a function that returns the packets of `compute()`, and their tree."""
        caller = self.blocks, self.phis, self.block
        self.blocks, self.phis = {}, {}
        self.block = self.new_block()
        with writing_to(self):
            result = compute()
        packets = flatten(result)
        values = (packet.value for packet in packets)
        self._write(
            RETURN_VALUE, self._add(CONSTRUCT, returned or self._structure(packets), *values)
        )
        body = [words for block in self.blocks.values() for words in block]
        self.blocks, self.phis, self.block = caller
        return [*body, [FUNCTION_END]], result

    def _define(self, function: Callable[[Any], Any], like: Any) -> tuple[int, Any]:
        """A new subroutine's id, and a tree like its result."""
        inputs = each(lambda packet: packet.like(self._new_id()), like)
        parameters = [[PARAMETER, self._type(p.dtype, p.width), p.value] for p in flatten(inputs)]
        body, result = self._body(0, lambda: function(inputs))
        returned, name = self._structure(flatten(result)), self._new_id()
        signature = self._declared(FUNCTION_TYPE, returned, *(words[1] for words in parameters))
        head = [FUNCTION, returned, name, DONT_INLINE, signature]
        self.subroutines[name] = [head, *parameters, *body]
        return name, result

    def call(self, name: Hashable, function: Callable[[Any], Any], inputs: Any) -> Any:
        if not self.has_subroutines:
            return function(inputs)
        packets = flatten(inputs)
        key = name, *((packet.dtype, packet.width) for packet in packets)
        if key not in self.defined:
            self.defined[key] = self._define(function, inputs)
        callee, like = self.defined[key]
        given = (packet.value for packet in packets)
        returned, fields = self._add(CALL, self._structure(flatten(like)), callee, *given), count()

        def field(packet: Packet) -> Packet:
            kind = self._type(packet.dtype, packet.width)
            return packet.like(self._add(EXTRACT, kind, returned, next(fields)))

        return each(field, like)

    def filled(
        self, hook: Hook, switches: Switches, function: list[Instruction]
    ) -> list[Instruction]:
        """A declared function, with a body."""
        (opcode, returned, name, _, signature), *parameters, _ = function
        self.storage = LOCAL if reads_local_memory(hook) else GLOBAL
        given = [Packet(words[2], I64) for words in parameters]
        body, _ = self._body(returned, lambda: evaluate(hook, switches, given))
        control = DONT_INLINE if self.has_subroutines and is_long(hook, switches) else INLINE
        return [[opcode, returned, name, control, signature], *parameters, *body]
