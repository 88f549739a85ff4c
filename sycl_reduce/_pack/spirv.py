"""Writing a call's switches into a SPIR-V module, and dropping the code that they rule out.

A driver would drop it too, but only after it has translated and inlined all of it.
"""

import functools
import operator
from array import array
from collections.abc import Callable, Iterator
from heapq import heappop, heappush

from .._kernels.abi.axes import TileSwitches
from .._kernels.abi.boxes import spliced_hooks
from .._kernels.abi.loads import Hook
from .._kernels.abi.records import Switches
from .spirv_words import (
    AND,
    BRANCH,
    BRANCH_IF,
    CALL,
    CONSTANT,
    DECORATE,
    ENTRY_POINT,
    FALSE,
    FUNCTION,
    LABEL,
    LINKAGE,
    NULL,
    OR,
    PHI,
    SELECT,
    SPEC_CONSTANT,
    SPEC_ID,
    STORE,
    SWITCH,
    TRUE,
    VECTOR_TYPE,
    VOLATILE,
    XOR,
    Instruction,
    assemble,
    parse,
)

# What conditions on switches are made of. All their integers are small and not negative.
FOLDS: dict[int, Callable[..., int]] = {
    **dict.fromkeys((113, 114), int),
    **dict.fromkeys((164, 170), operator.eq),
    **dict.fromkeys((XOR, 171), operator.ne),
    **dict.fromkeys((172, 173), operator.gt),
    **dict.fromkeys((176, 177), operator.lt),
    **dict.fromkeys((194, 195), operator.rshift),
    OR: operator.or_,
    AND: operator.and_,
    168: operator.not_,
    199: operator.and_,
}


def _split(instructions: list[Instruction], opcode: int) -> Iterator[list[Instruction]]:
    """What comes before the first such instruction, and then the run that each one starts."""
    starts = [place for place, words in enumerate(instructions) if words[0] == opcode]
    return map(instructions.__getitem__, map(slice, [0, *starts], [*starts, None]))


def _folder(instructions: list[Instruction]) -> Callable[[int], int | None]:
    """A function from an id to its value, where the switches settle it."""
    foldable = {*FOLDS, TRUE, FALSE, CONSTANT, SELECT}
    definitions = {words[2]: words for words in instructions if words[0] in foldable}

    @functools.cache
    def value(name: int) -> int | None:
        opcode, _, _, *operands = definitions.get(name, [0, 0, 0])
        if opcode in (TRUE, FALSE):
            return opcode == TRUE
        if opcode == CONSTANT:
            return operands[0] if operands[0] < 1 << 31 and not any(operands[1:]) else None
        known = list(map(value, operands))
        if opcode == SELECT:
            return None if known[0] is None else known[1 if known[0] else 2]
        if opcode in (OR, AND) and (opcode == OR) in known:
            return opcode == OR
        return None if not opcode or None in known else FOLDS[opcode](*known)

    return value


def _targets(jump: Instruction, value: Callable[[int], int | None]) -> list[int]:
    """Where a block's last instruction may lead. One that is settled becomes a plain branch."""
    if jump[0] in (BRANCH_IF, SWITCH) and (known := value(jump[1])) is not None:
        if jump[0] == BRANCH_IF:
            jump[:] = BRANCH, jump[2 if known else 3]
        else:
            jump[:] = BRANCH, dict(zip(jump[3::2], jump[4::2], strict=True)).get(known, jump[2])
    return {BRANCH: jump[1:], BRANCH_IF: jump[2:4], SWITCH: jump[2::2]}.get(jump[0], [])


def _reachable(
    function: list[Instruction], value: Callable[[int], int | None]
) -> list[Instruction]:
    """A block must come after its dominators, so it waits until one that leads to it is out."""
    head, *blocks = _split(function[:-1], LABEL)
    places = {block[0][1]: place for place, block in enumerate(blocks)}
    sources: dict[int, set[int]] = {block[0][1]: set() for block in blocks[:1]}
    waiting = [places[label] for label in sources]
    while waiting:
        head += (block := blocks[heappop(waiting)])
        for target in _targets(block[-1], value):
            if target not in sources:
                heappush(waiting, places[target])
            sources.setdefault(target, set()).add(block[0][1])
    for words in head:
        if words[0] == LABEL:
            arrivals = sources[words[1]]
        elif words[0] == PHI:
            pairs = zip(words[3::2], words[4::2], strict=True)
            words[3:] = [word for pair in pairs if pair[1] in arrivals for word in pair]
    return [*head, function[-1]]


def _with_constants(declarations: list[Instruction], switches: Switches) -> list[Instruction]:
    """dpctl cannot set specialisation constants, so they become plain constants."""
    values, numbers, kept = switches.by_number(), {}, []
    for words in declarations:
        if words[0] == DECORATE and words[2] == SPEC_ID:
            numbers[words[1]] = words[3]
        elif words[0] == SPEC_CONSTANT:
            kept.append([CONSTANT, *words[1:3], values[numbers[words[2]]]])
        else:
            kept.append(words)
    return kept


def _spliced(
    header: list[int],
    declarations: list[Instruction],
    called: dict[int, list],
    switches: Switches,
    for_cpu: bool,
) -> dict[int, list[Instruction]]:
    """The hooks that are called, with bodies. They are no longer declared as imports."""
    from .spirv_writer import SpirvWriter  # most processes have no expression

    # A call costs a CPU next to nothing, but a GPU would have to keep a stack for it.
    writer, filled = SpirvWriter(header, declarations, has_subroutines=for_cpu), {}
    for words in [w for w in declarations if w[0] == DECORATE and w[2] == LINKAGE]:
        name = array("I", words[3:-1]).tobytes().rstrip(b"\0").decode()
        if name.startswith("hook.") and words[1] in called:
            declarations.remove(words)
            filled[words[1]] = writer.filled(Hook.named(name), switches, called.pop(words[1]))
    return filled | writer.subroutines


def _without_vector_xor(
    header: list[int], declarations: list[Instruction], code: list[Instruction]
) -> Iterator[Instruction]:
    """Intel's GPU compiler (22.43) crashes as it reads one on bools, but it takes a select."""
    vectors = {words[1] for words in declarations if words[0] == VECTOR_TYPE}
    for words in code:
        if words[0] != XOR or words[1] not in vectors:
            yield words
            continue
        _, kind, result, *pair = words
        false, both, either = range(header[3], header[3] + 3)
        header[3] += 3
        declarations.append([NULL, kind, false])
        yield from ([AND, kind, both, *pair], [OR, kind, either, *pair])
        yield [SELECT, kind, result, both, false, either]


def specialise(
    binary: bytes, switches: Switches, *, for_cpu: bool = False, scalar: bool = False
) -> bytes:
    header, instructions = parse(binary)
    declarations, *functions = _split(instructions, FUNCTION)
    declarations = _with_constants(declarations, switches)
    value, by_name = _folder(declarations + instructions), {f[0][2]: f for f in functions}
    waiting, called = [words[2] for words in declarations if words[0] == ENTRY_POINT], {}
    while waiting:
        if (name := waiting.pop()) not in called:
            called[name] = _reachable(by_name[name], value)
            waiting += [words[3] for words in called[name] if words[0] == CALL]
    has_hooks = spliced_hooks(switches)
    hooks = _spliced(header, declarations, called, switches, for_cpu) if has_hooks else {}
    functions = [called[name] for name in by_name if name in called] + list(hooks.values())
    code = [words for function in functions for words in function]
    if switches.of(TileSwitches).packed:
        code = list(_without_vector_xor(header, declarations, code))
    for words in code if scalar else ():
        # Intel's CPU runtime (2026.2) crashes as it vectorises `table[label] += value` on integers.
        if words[0] == STORE and len(words) > 3:
            words[3] |= VOLATILE
    live = {words[2] for words in declarations + code if len(words) > 2 and words[0] != DECORATE}
    kept = [words for words in declarations if words[0] != DECORATE or words[1] in live]
    return assemble(header, kept + code)
