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
    """Make a view with no data, whose strides number its axes.

    After an operation has arranged the view, its strides tell where each axis went.
    """
    shape = tuple(UNKNOWN if np.isnan(extent) else extent for extent in operand.shape)
    return View(None, operand.dtype, shape, (*range(1, len(shape) + 1),), 0, 0, 0, None)


def moved_view(array: Any, moves: Moves) -> View:
    return view_of(array).with_axes(moves)


class Mover:
    """Moves the axes of an expression's arrays as their stand-ins' axes were moved.

    An array that is moved twice in the same way stays one array.
    """

    def __init__(self, arranged: Mapping[str, View], move: Move) -> None:
        """`arranged` holds the stand-ins. An array keeps an extent of 1 where it is broadcast."""
        self.arranged, self.move, self.moved = arranged, move, dict[tuple, Any]()

    def _array(self, name: str, rank: int, array: Any) -> Any:
        lacking = rank - len(array.shape)
        axis_numbers = self.arranged[name].strides
        moves = [number - 1 - lacking if number > lacking else None for number in axis_numbers]
        if (key := (identity(array), *moves)) not in self.moved:
            self.moved[key] = self.move(array, moves)
        return self.moved[key]

    def __call__(self, name: str, rank: int, expression: Expression) -> Expression:
        """Move `expression`, which is the operand of that name and rank, or that operand's mask."""
        term = expression._term.over(partial(self._array, name, rank))
        return Expression(term, self.arranged[name].shape)
