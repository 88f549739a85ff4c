"""Lets a numba-dpex kernel call packet code, as an intrinsic."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model
from numba.np.numpy_support import as_dtype
from numba_dpex.core.descriptor import dpex_kernel_target
from numba_dpex.core.types.kernel_api.local_accessor import LocalAccessorType
from numba_dpex.kernel_api_impl.spirv.target import SPIRV_TARGET_NAME

from ..packets.packet import Packet
from .control import trace
from .llvm_writer import LOCAL, builder, emitting_to, llvm_type
from .memory import Local

# Without this, `range` has no lowering when no kernel was ever launched.
cpu_target.target_context.refresh()


class PacketType(types.Type):
    def __init__(self, dtype: np.dtype, width: int) -> None:
        self.lane_dtype, self.width = dtype, width
        super().__init__(f"{dtype.name}x{width}")


@register_model(PacketType)
class PacketModel(models.PrimitiveModel):
    def __init__(self, manager: Any, packet: PacketType) -> None:
        super().__init__(manager, packet, llvm_type(packet.lane_dtype, packet.width))


context = dpex_kernel_target.target_context
context.data_model_manager.register(PacketType, PacketModel)


def _numba_type(tree: Any) -> types.Type:
    if tree is None:
        return types.none
    if isinstance(tree, Packet):
        return from_dtype(tree.dtype) if tree.width == 1 else PacketType(tree.dtype, tree.width)
    return types.BaseTuple.from_types([_numba_type(branch) for branch in tree], type(tree))


def from_numba(kind: types.Type, value: ir.Value | None) -> Any:
    """A kernel's value as packet code sees it. With no value, a stand-in of the same type."""
    if isinstance(kind, types.BaseTuple):
        parts = [None] * len(kind) if value is None else cgutils.unpack_tuple(builder(), value)
        branches = [from_numba(*pair) for pair in zip(kind.types, parts, strict=True)]
        named = isinstance(kind, types.BaseNamedTuple)
        return kind.instance_class(*branches) if named else tuple(branches)
    if isinstance(kind, LocalAccessorType):
        if value is None:
            return Local(ir.IntType(8).as_pointer(LOCAL)(ir.Undefined))
        return Local(context.data_model_manager[kind].get(builder(), value, "data"))
    if isinstance(kind, PacketType):
        dtype, width = kind.lane_dtype, kind.width
    else:
        dtype, width = as_dtype(types.unliteral(kind)), 1
    return Packet(llvm_type(dtype, width)(ir.Undefined) if value is None else value, dtype, width)


def to_numba(tree: Any) -> ir.Value:
    if tree is None:
        return context.get_dummy_value()
    if isinstance(tree, Packet):
        return tree.value
    return context.make_tuple(builder(), _numba_type(tree), [to_numba(b) for b in tree])


def packet_func(function: Callable[..., Any]) -> Any:
    """Make packet code callable from a kernel or a `device_func`.

    `function` runs once, while compiling, so its Python loops unroll. It takes and returns
    packets and tuples of them; a kernel's scalars are packets of one lane.
    """

    @functools.cache
    def return_type(arguments: types.BaseTuple) -> types.Type:
        return _numba_type(trace(function, from_numba(arguments, None)))

    def lower(_context: Any, emit: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        with emitting_to(emit):
            return to_numba(function(*from_numba(signature.args[0], values[0])))

    def signature(_typing_context: Any, *arguments: types.Type) -> Any:
        packed = types.StarArgTuple.from_types([types.unliteral(a) for a in arguments])
        return return_type(packed)(packed), lower

    signature.__name__ = function.__name__
    return intrinsic(target=SPIRV_TARGET_NAME)(signature)
