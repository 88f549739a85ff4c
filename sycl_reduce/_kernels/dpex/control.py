"""Branches, loops and shared functions inside packet code."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, cast

from llvmlite import ir

from ..abi import Switches
from .packet import I32, LANE_INDEX, Packet, builder, call, constant, each, emitting_to, leaves

SWITCH_BUILTIN = "_Z20__spirv_SpecConstantii"


class _Switches:
    def __getattr__(self, name: str) -> Packet:
        number = LANE_INDEX(Switches._fields.index(name))
        return Packet(call(SWITCH_BUILTIN, LANE_INDEX, number, LANE_INDEX(0)), I32)


def switches() -> Switches:
    """The load-time constants. A branch on one costs nothing when the kernel runs."""
    return cast(Switches, _Switches())


def _rejoin(arms: Mapping[ir.Block, Callable[[], Any]]) -> Any:
    """Emit each arm in its block, and give the value of whichever ran."""
    emit = builder()
    done = emit.append_basic_block()
    values, exits = [], []
    for block, arm in arms.items():
        emit.position_at_end(block)
        values.append(arm())
        exits.append(emit.block)
    if values[0] is not None:
        widths = each(lambda *packets: max(p.width for p in packets), *values)
    for place, block in enumerate(exits):
        emit.position_at_end(block)
        if values[place] is not None:
            values[place] = each(Packet.broadcast, values[place], widths)
        emit.branch(done)
    emit.position_at_end(done)

    def phi(*packets: Packet) -> Packet:
        node = emit.phi(packets[0].value.type)
        for packet, block in zip(packets, exits, strict=True):
            node.add_incoming(packet.value, block)
        return packets[0].like(node)

    return None if values[0] is None else each(phi, *values)


def when(condition: Packet, then: Callable[[], Any], otherwise: Any = None) -> Any:
    """`then()` if the one-lane condition holds, else `otherwise`, a value or a function."""
    emit = builder()
    yes, no = emit.append_basic_block(), emit.append_basic_block()
    emit.cbranch(condition.value, yes, no)
    return _rejoin({yes: then, no: otherwise if callable(otherwise) else lambda: otherwise})


def choose(selector: Packet, cases: Mapping[Any, Callable[[], Any]]) -> Any:
    """The case that `selector` names; the last one if it names none."""
    emit = builder()
    blocks = {code: emit.append_basic_block() for code in cases}
    *named, last = blocks
    jump = emit.switch(selector.value, blocks[last])
    for code in named:
        jump.add_case(selector.value.type(int(code)), blocks[code])
    return _rejoin({blocks[code]: case for code, case in cases.items()})


def repeat(times: int, body: Callable[[Packet, Any], Any], carried: Any = ()) -> Any:
    """`carried = body(turn, carried)`, at least once, in a loop that is not unrolled here."""
    emit = builder()
    entry, loop, done = emit.block, emit.append_basic_block(), emit.append_basic_block()
    emit.branch(loop)
    emit.position_at_end(loop)
    first = (constant(0, I32), carried)
    turn, current = nodes = each(lambda packet: packet.like(emit.phi(packet.value.type)), first)
    following = (turn + 1, body(turn, current))
    for node, start, end in zip(leaves(nodes), leaves(first), leaves(following), strict=True):
        node.value.add_incoming(start.value, entry)
        node.value.add_incoming(end.value, emit.block)
    emit.cbranch((following[0] < times).value, loop, done)
    emit.position_at_end(done)
    return following[1]


def trace(function: Callable[..., Any], arguments: Any) -> Any:
    """Run packet code to learn the types that it returns, and discard what it emits."""
    scratch = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "trace")
    with emitting_to(ir.IRBuilder(scratch.append_basic_block())):
        return function(*each(_undefined, arguments))


def is_tracing() -> bool:
    return bool(builder().function.name == "trace")


def _undefined(leaf: Any) -> Any:
    return leaf.like(leaf.value.type(ir.Undefined)) if isinstance(leaf, Packet) else leaf


def _describe(leaf: Any) -> str:
    return f"{leaf.dtype.name}x{leaf.width}" if isinstance(leaf, Packet) else str(leaf)


def shared(function: Callable[..., Any]) -> Callable[..., Any]:
    """Emit `function` once for each signature and call it, which keeps the pack small.

    Arguments that are not packets are part of the signature. The driver inlines the calls.
    """
    returns: dict[str, Any] = {}

    def define(name: str, arguments: tuple, types: list[ir.Type]) -> None:
        result_type = ir.LiteralStructType([p.value.type for p in leaves(returns[name])])
        signature = ir.FunctionType(result_type if result_type.elements else ir.VoidType(), types)
        definition = ir.Function(builder().module, signature, name)
        definition.linkage, definition.calling_convention = "linkonce_odr", "spir_func"
        definition.attributes.add("noinline")
        parameters = iter(definition.args)
        inside = each(lambda a: a.like(next(parameters)) if isinstance(a, Packet) else a, arguments)
        with emitting_to(ir.IRBuilder(definition.append_basic_block())):
            results = leaves(function(*inside))
            packed = result_type(ir.Undefined)
            for place, result in enumerate(results):
                packed = builder().insert_value(packed, result.value, place)
            builder().ret(packed) if results else builder().ret_void()

    @functools.wraps(function)
    def caller(*arguments: Any) -> Any:
        name = "shared." + ".".join([function.__name__, *map(_describe, leaves(arguments))])
        values = [leaf.value for leaf in leaves(arguments) if isinstance(leaf, Packet)]
        if name not in returns:
            returns[name] = trace(function, arguments)
        if is_tracing():
            return each(_undefined, returns[name])
        if name not in builder().module.globals:
            define(name, arguments, [value.type for value in values])
        packed = builder().call(builder().module.globals[name], values)
        places = iter(range(len(leaves(returns[name]))))
        return each(lambda p: p.like(builder().extract_value(packed, next(places))), returns[name])

    return caller
