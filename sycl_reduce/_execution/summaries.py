"""States of the describe reducer, kept compactly on the host."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._execution.host_states import HostStates
from .recipes import I64, U64

# The stored format's fields, which today are those of the describe reducer, in its order.
SUMS = (
    *("sum", "sum_low", "huge_sum", "huge_sum_low", "count", "count_low"),
    *("unit", "mean", "mean_low", "squares", "squares_low"),
)
# Leading bytes that are kept. A unit is a power of two; a float64 pair is left with 73 bits.
LEADING_BYTES = {"unit": 2, "sum_low": 4, "mean_low": 4, "squares_low": 4}
SIGN_BIT = np.iinfo(I64).min


def _record(dtype: np.dtype, floating: np.dtype, *shape: int) -> np.dtype:
    """How the kernels lay out that many states."""
    ordered = floating if dtype.kind == "f" else I64
    fields = [("sums", floating, (len(SUMS), *shape)), ("extremes", ordered, (2, *shape))]
    return np.dtype(sorted(fields, key=lambda field: -field[1].itemsize))


def _compact(plane: np.ndarray, name: str) -> np.ndarray:
    if plane[0] == plane[-1] and (plane == plane[0]).all():
        return plane[:1].copy()
    step = plane.itemsize // LEADING_BYTES.get(name, plane.itemsize)
    return (
        plane.view(f"u{plane.itemsize // step}")[step - 1 :: step] if step > 1 else plane
    ).copy()


def _whole(plane: np.ndarray, floating: np.dtype) -> np.ndarray:
    if plane.dtype == floating:
        return plane
    bits = plane.astype(f"u{floating.itemsize}")
    bits <<= 8 * (floating.itemsize - plane.itemsize)
    return bits.view(floating)


class Summary(NamedTuple):
    """A block of outputs. A field that they all share has one entry."""

    floating: np.dtype
    sums: tuple[np.ndarray, ...]
    extremes: np.ndarray  # minima and maxima, in the data's dtype

    @staticmethod
    def of(states: HostStates, floating: np.dtype) -> "Summary":
        """A view of the states."""
        dtype = states.x_dtype
        (planes,) = np.ndarray(
            1, _record(dtype, floating, np.prod(states.shape, dtype=int)), states.planes
        )
        extremes = planes["extremes"] ^ SIGN_BIT if dtype == U64 else planes["extremes"]
        return Summary(floating, tuple(planes["sums"]), extremes.astype(dtype))

    def compacted(self) -> "Summary":
        return self._replace(sums=tuple(map(_compact, self.sums, SUMS)))

    def field(self, place: int) -> np.ndarray:
        return np.broadcast_to(_whole(self.sums[place], self.floating), self.extremes.shape[1:])


def stacked(rows: Sequence[Summary], dtype: np.dtype, floating: np.dtype) -> HostStates:
    """As rows of states for a merge, in types no narrower than their own."""
    outputs = rows[0].extremes.shape[1]
    memory = np.empty(1, _record(dtype, floating, len(rows), outputs))
    (planes,) = memory
    for number, row in enumerate(rows):
        for place in range(len(SUMS)):
            planes["sums"][place, number] = row.field(place)
        planes["extremes"][:, number] = row.extremes
    if dtype == U64:
        planes["extremes"] ^= SIGN_BIT
    return HostStates(memory.view("u1"), (outputs,), 0, dtype, len(rows))
