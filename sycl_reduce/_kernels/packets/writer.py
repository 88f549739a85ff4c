"""Where packet code's instructions go."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

import numpy as np

Packet = TypeVar("Packet")  # The class is defined in terms of a writer.
# What a writer calls one of its results, and one of its basic blocks.
Value = Any
Block = Any


class Writer(ABC, Generic[Packet]):
    """A writer emits LLVM IR in the compiler, and SPIR-V or PTX when an expression is spliced."""

    block: Block  # the block that instructions are added to

    @abstractmethod
    def constant(self, lanes: Sequence[Any], dtype: np.dtype) -> Value: ...

    @abstractmethod
    def operate(self, name: str, dtype: np.dtype, *operands: Packet) -> Value:
        """Operate on each lane, giving `dtype`. The last operand's type picks the instruction.

        The names are add sub mul div and or xor shl shr < <= > >= == != select convert view, and
        for floats neg fabs fma sqrt floor ceil rint.
        """

    @abstractmethod
    def any_lane(self, mask: Packet) -> Value: ...

    @abstractmethod
    def lane(self, packet: Packet, index: int) -> Value: ...

    @abstractmethod
    def join(self, scalars: Sequence[Packet]) -> Value: ...

    def broadcast(self, scalar: Packet, width: int) -> Value:
        return self.join([scalar] * width)

    @abstractmethod
    def shuffle(self, a: Packet, b: Packet, picks: Sequence[int]) -> Value: ...

    @abstractmethod
    def load(self, address: Packet, dtype: np.dtype, width: int, align: int) -> Value: ...

    @abstractmethod
    def new_block(self) -> Block: ...

    @abstractmethod
    def jump(self, target: Block) -> None: ...

    @abstractmethod
    def branch(self, condition: Packet, yes: Block, no: Block) -> None: ...

    @abstractmethod
    def phi(self, like: Packet) -> Value: ...

    @abstractmethod
    def arrive(self, phi: Packet, packet: Packet, source: Block) -> None:
        """Give the phi the value `packet` for when control comes from the block `source`."""

    def call(self, name: Hashable, function: Callable[[Any], Any], inputs: Any) -> Any:
        """Call `function(inputs)` on trees of packets. Calls of one name may share their code."""
        return function(inputs)


_current: ContextVar[Writer] = ContextVar("writer")
writer = _current.get


@contextmanager
def writing_to(target: Writer) -> Iterator[None]:
    token = _current.set(target)
    try:
        yield
    finally:
        _current.reset(token)


def bits_of(number: float, dtype: np.dtype) -> int:
    """A constant as an unsigned integer of its own size."""
    if dtype.kind == "f":
        return int(np.array(number, dtype).view(f"u{dtype.itemsize}"))
    return int(number) % (1 << 8 * dtype.itemsize)
