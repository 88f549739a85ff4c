"""Stores of packets by address, prefetches, local accessors, barriers and integer atomics."""

import operator
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from ..packets.flow import when
from ..packets.packet import I32, I64, Packet, load, maximum
from ..switches import task_switches
from .llvm_writer import GLOBAL, LANE_INDEX, LOCAL, builder, call, llvm_type

BARRIER_BUILTIN = "_Z22__spirv_ControlBarrierjjj"
COMBINE = {"add": operator.add, "max": maximum}
U32 = np.dtype("u4")
WORK_GROUP, LOCAL_MEMORY_IN_ORDER = 2, 0x110


@dataclass
class Local:
    """A local accessor, as packet code sees it."""

    data: ir.Value

    def _pointer(self, offset: Packet, pointee: ir.Type) -> ir.Value:
        start = builder().bitcast(self.data, ir.IntType(8).as_pointer(LOCAL))
        return builder().bitcast(builder().gep(start, [offset.value]), pointee.as_pointer(LOCAL))

    @property
    def address(self) -> Packet:
        """The accessor's address as a number, which a state can hold."""
        return Packet(builder().ptrtoint(self.data, ir.IntType(64)), I64)

    @staticmethod
    def at(address: Packet) -> "Local":
        return Local(builder().inttoptr(address.value, ir.IntType(8).as_pointer(LOCAL)))

    def after(self, offset: Packet) -> "Local":
        return Local(self._pointer(offset, ir.IntType(8)))

    def load(self, offset: Packet, dtype: np.dtype, width: int) -> Packet:
        pointer = self._pointer(offset, llvm_type(dtype, width))
        return Packet(builder().load(pointer, align=dtype.itemsize), dtype, width)

    def store(self, offset: Packet, packet: Packet) -> None:
        pointer = self._pointer(offset, packet.value.type)
        builder().store(packet.value, pointer, align=packet.dtype.itemsize)

    def add(self, offset: Packet, amount: Packet, how: str = "add") -> Packet:
        """Add an amount and return the old value. This is atomic unless the team has one member."""

        def alone() -> Packet:
            self.store(offset, COMBINE[how](old := self.load(offset, amount.dtype, 1), amount))
            return old

        assert amount.dtype.itemsize == 4, "see add_wide"
        pointer = self._pointer(offset, amount.value.type)
        return when(task_switches.team > 1, lambda: _atomic(how, pointer, amount), alone)

    def add_wide(self, offset: Packet, amount: Packet) -> None:
        """Add to a 64-bit integer, whose total is right once the team has met at a barrier.

        Before Xe2, only Max among Intel's GPUs has 64-bit atomics in local memory. The others take
        one spin lock for the whole work-group. So each half is added alone, with the carry.
        """

        def alone() -> None:
            self.store(offset, self.load(offset, I64, 1) + amount)

        def in_halves() -> None:
            low = amount.astype(U32)
            carry = (self.add(offset, low) + low) < low
            self.add(offset + 4, (amount >> 32).astype(I32) + carry.astype(I32))

        when(task_switches.team > 1, in_halves, alone)


def _atomic(how: str, pointer: ir.Value, amount: Packet) -> Packet:
    return amount.like(builder().atomic_rmw(how, pointer, amount.value, "monotonic"))


def atomic_add(address: Packet, amount: Packet, how: str = "add") -> Packet:
    """Add to an integer in global memory, and return the old value.

    Only integers are added in this way, since their order cannot show in a total.
    """
    return _atomic(
        how, builder().inttoptr(address.value, amount.value.type.as_pointer(GLOBAL)), amount
    )


def barrier() -> None:
    """Wait at a barrier for local memory. A team of one work-item shares none, and skips it."""

    def wait() -> None:
        scopes = map(LANE_INDEX, (WORK_GROUP, WORK_GROUP, LOCAL_MEMORY_IN_ORDER))
        call(BARRIER_BUILTIN, ir.VoidType(), *scopes, pure=False).callee.attributes.add(
            "convergent"
        )

    when(task_switches.team > 1, wait)


class _VolatileLoad(ir.LoadInstr):
    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("load", "load volatile", 1)


def poll(address: Packet) -> Packet:
    """Load a word that another work-group may have written meanwhile."""
    word = load(address, I64)
    word.value.__class__ = _VolatileLoad
    return word


def store(address: Packet, packet: Packet, *, align: int = 0, bypasses_cache: bool = False) -> None:
    pointer = builder().inttoptr(address.value, packet.value.type.as_pointer(GLOBAL))
    stored = builder().store(packet.value, pointer, align=align or packet.dtype.itemsize)
    if bypasses_cache:
        stored.set_metadata("nontemporal", builder().module.add_metadata([LANE_INDEX(1)]))


def prefetch(address: Packet) -> None:
    """Ask a CPU for a cache line. Any address will do: a prefetch cannot fault."""
    pointer = builder().inttoptr(address.value, ir.IntType(8).as_pointer(GLOBAL))
    call(
        "llvm.prefetch.p1i8",
        ir.VoidType(),
        pointer,
        LANE_INDEX(0),
        LANE_INDEX(3),
        LANE_INDEX(1),
        pure=False,
    )
