"""What scans and windows add to a reducer: a count of its values, and a fill for too few."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

from ..abi.running import Running
from ..abi.tasks import Arguments
from ..dpex.control import shared
from ..numerics import float_bits, from_bits
from ..packets.flow import when
from ..packets.packet import BOOL, F32, I32, I64, Packet, constant, each, flatten, minimum, where
from ..reducers.base import Tile, TileReducer, is_unsigned
from ..switches import frame_switches
from . import states

MAX_COUNT = 1 << 30
DEFAULTS = {"for_result": "appended", "appended": "merge", "brief_merge": "merge"}


class Counted(NamedTuple):
    state: Any
    size: Any  # This is an empty tuple if the reducer keeps its own count.


Form = Callable[[Counted], Counted]  # It gives a state with its guards, or without them.


def _fits(state: Counted) -> Packet:
    """Whether no guard would have acted on an unguarded state."""
    flags = (leaf for leaf in flatten(state) if leaf.dtype == BOOL)
    return reduce(operator.and_, flags, constant(True, BOOL))


class Counting:
    """A reducer together with a count of its values.

    Its ways to merge are the reducer's, but take the launch's arguments first.
    """

    def __init__(self, reducer: TileReducer) -> None:
        self.reducer = reducer
        self.merge, self.brief_merge, self.appended, self.for_result = map(
            self._joining, ("merge", *reversed(DEFAULTS))
        )

    def _joining(self, name: str) -> Callable[[Arguments, Counted, Counted], Counted]:
        # A method that only calls another shares that one's code.
        for method, default in DEFAULTS.items():
            if name == method and getattr(type(self.reducer), name) is getattr(TileReducer, name):
                name = default

        def join(numbers: tuple, a: Counted, b: Counted) -> Counted:
            sizes = each(lambda one, other: minimum(one + other, MAX_COUNT), a.size, b.size)
            return Counted(getattr(self.reducer.given(*numbers), name)(a.state, b.state), sizes)

        join.__name__ = name
        call = shared(join)
        return lambda arguments, a, b: call(arguments.parameters, a, b)

    def identity(self, arguments: Arguments, width: int) -> Counted:
        state = states.identity(self.reducer, arguments, width)
        is_counted = self.reducer.size_in(state) is not None
        return Counted(state, () if is_counted else constant(0, I32).broadcast(width))

    def update(self, arguments: Arguments, so_far: Counted, tile: Tile) -> Counted:
        reducer = states.bound(self.reducer, arguments)
        size = each(lambda n: n + reducer.counted(tile).count(I32), so_far.size)
        return Counted(reducer.update(so_far.state, tile), size)

    def unguarded(self, state: Counted) -> Counted:
        return state._replace(state=self.reducer.unguarded(state.state))

    def guarded(self, state: Counted) -> Counted:
        one = constant(1, self.reducer.real)
        return each(lambda leaf: one.broadcast(leaf.width) if leaf.dtype == BOOL else leaf, state)

    def has_guards(self, state: Counted) -> bool:
        return any(leaf.dtype == BOOL for leaf in flatten(self.unguarded(state)))

    def is_ordinary(self, state: Counted) -> Packet:
        return _fits(self.unguarded(state))

    def are_ordinary(self, arguments: Arguments, value: Any) -> Packet:
        """Mark the lanes whose value needs no guard. The compiler drops all but the flag."""
        identity = self.identity(arguments, flatten(value)[0].width)
        if not self.has_guards(identity):
            return constant(True, BOOL)
        alone = replace(Tile.of(value), is_due=False)
        return _fits(self.update(arguments, self.unguarded(identity), alone))

    def results(self, arguments: Arguments, running: Running, whole: Counted) -> list:
        def filled(result: Any) -> Any:
            first, *others = flatten(result)
            if first.dtype.kind == "f":
                fill = running.single_fill if first.dtype == F32 else running.double_fill
                parts = iter([from_bits(fill, first.dtype), *[0] * len(others)])
                return each(lambda part: where(is_enough, part, next(parts)), result)
            number = result.astype(I64)
            as_float = partial(float_bits, number, is_unsigned(), frame_switches.as_floats)
            number = when(frame_switches.as_floats != 0, as_float, number)
            return where(is_enough, number, running.integer_fill)

        (size,) = flatten(whole.size) or [self.reducer.size_in(whole.state)]
        is_enough = (frame_switches.fills == 0) | (
            size >= running.min_count.astype(I32).astype(size.dtype)
        )
        results = states.results(self.reducer, whole.state, arguments, size.astype(I64))
        return list(map(filled, results))
