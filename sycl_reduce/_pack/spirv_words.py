"""A SPIR-V module as lists of words, and the opcodes that we know."""

from array import array

HEADER_WORDS = 5
CAPABILITY, FLOAT64, DECORATE, SPEC_ID, VOLATILE = 17, 10, 71, 1, 1
TRUE, FALSE, CONSTANT, SPEC_CONSTANT = 41, 42, 43, 50
FUNCTION, FUNCTION_END, CALL, STORE, SELECT = 54, 56, 57, 62, 169
PHI, LABEL, BRANCH, BRANCH_IF, SWITCH = 245, 248, 249, 250, 251
ENTRY_POINT, VECTOR_TYPE, NULL, XOR, OR, AND, LINKAGE = 15, 23, 46, 165, 166, 167, 41

Instruction = list[int]  # the opcode, and then the operands


def parse(binary: bytes) -> tuple[list[int], list[Instruction]]:
    words, start, instructions = array("I", binary).tolist(), HEADER_WORDS, []
    while start < len(words):
        length, words[start] = divmod(words[start], 1 << 16)
        instructions.append(words[start : start + length])
        start += length
    return words[:HEADER_WORDS], instructions


def assemble(header: list[int], instructions: list[Instruction]) -> bytes:
    words = array("I", header)
    for opcode, *operands in instructions:
        words.extend([len(operands) + 1 << 16 | opcode, *operands])
    return words.tobytes()


def declares_float64(binary: bytes) -> bool:
    """Capabilities are a module's first instructions."""
    return array("I", [2 << 16 | CAPABILITY, FLOAT64]).tobytes() in binary[:256]
