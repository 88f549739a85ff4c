"""Moving the axes of inputs before they are views, as an operation would move a view's."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .expressions import Expression
from .terms import identity
from .views import View, view_of

UNKNOWN = 1 << 62  # stands for an extent that Dask has not computed

# For each axis, its number before the move, or None for a new one.
Moves = list[int | None]
Move = Callable[[Any, Moves], Any]


def stand_in(operand: Expression) -> View:
    """Its strides number its axes, so they tell afterwards how it has been arranged."""
    shape = tuple(UNKNOWN if np.isnan(extent) else extent for extent in operand.shape)
    return View(None, operand.dtype, shape, (*range(1, len(shape) + 1),), 0, 0, 0, None)


def moved_view(array: Any, moves: Moves) -> View:
    return view_of(array).with_axes(moves)


class Mover:
    """An array that is moved twice in the same way stays one array."""

    def __init__(self, arranged: Mapping[str, View], move: Move) -> None:
        """`arranged` has the stand-ins. An array keeps an extent of 1 wherever it is broadcast."""
        self.arranged, self.move, self.moved = arranged, move, dict[tuple, Any]()

    def _array(self, name: str, rank: int, array: Any) -> Any:
        lacking = rank - len(array.shape)
        marks = self.arranged[name].strides
        moves = [mark - 1 - lacking if mark > lacking else None for mark in marks]
        if (key := (identity(array), *moves)) not in self.moved:
            self.moved[key] = self.move(array, moves)
        return self.moved[key]

    def __call__(self, name: str, rank: int, expression: Expression) -> Expression:
        """It is the operand of that name and rank, or a mask of it."""
        term = expression._term.over(partial(self._array, name, rank))
        return Expression(term, self.arranged[name].shape)
