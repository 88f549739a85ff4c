"""What only the compiler's packet code has: switches, hooks and shared functions."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, cast

from llvmlite import ir

from ..abi.loads import Hook
from ..abi.records import Record, switch_number
from ..packets.flow import rejoin
from ..packets.packet import BOOL, I32, Packet, each, flatten
from .llvm_writer import LANE_INDEX, builder, call, emitting_to, llvm_type

SWITCH_BUILTIN = "_Z20__spirv_SpecConstantii"


class _SwitchReader:
    def __init__(self, record: Any) -> None:
        self._record = record

    def __getattr__(self, name: str) -> Packet:
        if name not in self._record._fields:
            raise AttributeError(f"{self._record.__name__} has no switch {name!r}")
        number = LANE_INDEX(switch_number(self._record, name))
        return Packet(call(SWITCH_BUILTIN, LANE_INDEX, number, LANE_INDEX(0)), I32)


def switches_of(record: type[Record]) -> Record:
    """Return an object whose attributes are that record's constants, as packets."""
    return cast(Record, _SwitchReader(record))


def call_hook(hook: Hook, words: list[Packet]) -> list[Packet]:
    returned = ir.LiteralStructType([llvm_type(hook.returned, hook.width)] * hook.count)
    tile = call(hook.name, returned, *(word.value for word in words))
    values = (builder().extract_value(tile, place) for place in range(hook.count))
    return [Packet(value, hook.returned, hook.width) for value in values]


def choose(selector: Packet, cases: Mapping[Any, Callable[[], Any]]) -> Any:
    """Run the case that `selector` names, or the last one if it names none."""
    emit = builder()
    blocks = {code: emit.append_basic_block() for code in cases}
    *named, last = blocks
    jump = emit.switch(selector.value, blocks[last])
    for code in named:
        jump.add_case(selector.value.type(int(code)), blocks[code])
    return rejoin({blocks[code]: case for code, case in cases.items()})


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


def _passed(packet: Packet) -> ir.Value:
    """A bool enters and leaves a function as an integer.

    Intel's GPU compiler (2.40) widens the bools of a signature to bytes. For a vector in a
    structure it writes an invalid cast, on which a later pass crashes or loops for ever.
    """
    return (packet.astype(I32) if packet.dtype == BOOL else packet).value


def _passed_type(packet: Packet) -> ir.Type:
    return llvm_type(I32, packet.width) if packet.dtype == BOOL else packet.value.type


def _received(like: Packet, value: ir.Value) -> Packet:
    return Packet(value, I32, like.width) != 0 if like.dtype == BOOL else like.like(value)


def shared(function: Callable[..., Any]) -> Callable[..., Any]:
    """Emit `function` once for each signature and call it, which keeps the pack small.

    Arguments that are not packets are part of the signature. The driver inlines the calls.
    """
    returns: dict[str, Any] = {}

    def define(name: str, arguments: tuple, types: list[ir.Type]) -> None:
        result_type = ir.LiteralStructType(list(map(_passed_type, flatten(returns[name]))))
        signature = ir.FunctionType(result_type if result_type.elements else ir.VoidType(), types)
        definition = ir.Function(builder().module, signature, name)
        definition.linkage, definition.calling_convention = "linkonce_odr", "spir_func"
        definition.attributes.add("noinline")
        parameters = iter(definition.args)

        def inside(argument: Any) -> Any:
            is_packet = isinstance(argument, Packet)
            return _received(argument, next(parameters)) if is_packet else argument

        with emitting_to(ir.IRBuilder(definition.append_basic_block())):
            results = flatten(function(*each(inside, arguments)))
            packed = result_type(ir.Undefined)
            for place, result in enumerate(results):
                packed = builder().insert_value(packed, _passed(result), place)
            builder().ret(packed) if results else builder().ret_void()

    @functools.wraps(function)
    def caller(*arguments: Any) -> Any:
        name = "shared." + ".".join([function.__name__, *map(_describe, flatten(arguments))])
        if name not in returns:
            returns[name] = trace(function, arguments)
        if is_tracing():
            return each(_undefined, returns[name])
        values = [_passed(leaf) for leaf in flatten(arguments) if isinstance(leaf, Packet)]
        if name not in builder().module.globals:
            define(name, arguments, [value.type for value in values])
        packed = builder().call(builder().module.globals[name], values)
        places = iter(range(len(flatten(returns[name]))))
        return each(
            lambda like: _received(like, builder().extract_value(packed, next(places))),
            returns[name],
        )

    return caller
