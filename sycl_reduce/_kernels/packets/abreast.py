"""Several packets as one, so that their instructions take turns.

A function such as exp is one long chain, and a CPU core looks too few instructions ahead to start
the next packet's chain while it waits.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from ..catalog import MAX_LANES
from .packet import Packet, any_lane, each, join, shuffle
from .writer import Block, Value, Writer, writer, writing_to


def _together(*parts: Packet) -> Packet:
    return Packet(list(parts), parts[0].dtype, len(parts) * parts[0].width)


def _part(tree: Any, number: int) -> Any:
    return each(lambda packet: packet if packet.width == 1 else packet.value[number], tree)


class _Abreast(Writer):
    """The value of a packet with more than one lane is a list of the target's packets."""

    def __init__(self, target: Writer, count: int) -> None:
        self.target, self.count = target, count

    @property
    def block(self) -> Block:
        return self.target.block

    @block.setter
    def block(self, block: Block) -> None:
        self.target.block = block

    def _by_part(self, write: Callable[..., Value], dtype: np.dtype, *packets: Packet) -> Value:
        if packets[0].width == 1:
            return write(*packets)
        parts = zip(*(packet.value for packet in packets), strict=True)
        return [Packet(write(*part), dtype, part[0].width) for part in parts]

    def constant(self, lanes: Sequence[Any], dtype: np.dtype) -> Value:
        return self.target.constant(lanes, dtype)

    def operate(self, name: str, dtype: np.dtype, *operands: Packet) -> Value:
        return self._by_part(
            lambda *parts: self.target.operate(name, dtype, *parts), dtype, *operands
        )

    def any_lane(self, mask: Packet) -> Value:
        with writing_to(self.target):
            return any_lane(reduce(operator.or_, mask.value)).value

    def broadcast(self, scalar: Packet, width: int) -> Value:
        with writing_to(self.target):
            return [scalar.broadcast(width // self.count)] * self.count

    def new_block(self) -> Block:
        return self.target.new_block()

    def jump(self, target: Block) -> None:
        self.target.jump(target)

    def branch(self, condition: Packet, yes: Block, no: Block) -> None:
        self.target.branch(condition, yes, no)

    def phi(self, like: Packet) -> Value:
        return self._by_part(self.target.phi, like.dtype, like)

    def arrive(self, phi: Packet, packet: Packet, source: Block) -> None:
        self._by_part(partial(self.target.arrive, source=source), phi.dtype, phi, packet)

    def call(self, name: Hashable, function: Callable[[Any], Any], inputs: Any) -> Any:
        def on_one_part(part: Any) -> Any:
            with writing_to(self.target):
                return function(part)

        parts = [self.target.call(name, on_one_part, _part(inputs, n)) for n in range(self.count)]
        return each(
            lambda *packets: packets[0] if packets[0].width == 1 else _together(*packets), *parts
        )

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("only work within each lane can go abreast")

    lane = join = shuffle = load = _refuse


def _in_turns(function: Callable[[Any], Any], inputs: Sequence[Any]) -> list[Any]:
    with writing_to(_Abreast(writer(), len(inputs))):
        result = function(each(_together, *inputs))
    return [_part(result, number) for number in range(len(inputs))]


def abreast(function: Callable[[Any], Any], inputs: Sequence[Any], width: int) -> list[Any]:
    """Do `map(function, inputs)` with the instructions of the calls interleaved.

    The inputs are an even number of trees of packets, each with up to `width` lanes.
    """
    inputs = each(lambda packet: packet.broadcast(width), list(inputs))
    if 2 * width > MAX_LANES:
        return _in_turns(function, inputs)

    def half(packet: Packet, first: int) -> Packet:
        return packet if packet.width == 1 else shuffle(packet, packet, range(first, first + width))

    pairs = [
        each(lambda *two: join(two), a, b) for a, b in zip(inputs[::2], inputs[1::2], strict=True)
    ]
    results = _in_turns(function, pairs)
    return [each(partial(half, first=first), both) for both in results for first in (0, width)]
