"""States of the describe reducer, kept compactly on the host."""

from typing import NamedTuple

import numpy as np

from .._execution.states import Planes
from .._ops.types import I64, U64

# The stored format's name for each of the reducer's sums.
SUMS = {
    f"{name}{suffix}": f"{field}.{half}"
    for name, field in {
        "sum": "total.0.ordinary",
        "huge_sum": "total.0.huge",
        "count": "spread.0.size",
        "mean": "spread.0.mean",
        "squares": "spread.0.squares",
    }.items()
    for suffix, half in (("", "high"), ("_low", "low"))
} | {"unit": "spread.0.unit"}
EXTREMES = ("extremes.low", "extremes.high")
# Leading bytes that are kept. A unit is a power of two; a float64 pair is left with 73 bits.
LEADING_BYTES = {"unit": 2, "sum_low": 4, "mean_low": 4, "squares_low": 4}
SIGN_BIT = np.iinfo(I64).min  # the reducer flips it, to order uint64 as int64


def _compact(plane: np.ndarray, nbytes: int) -> np.ndarray:
    if plane[0] == plane[-1] and (plane == plane[0]).all():
        return plane[:1].copy()
    step = plane.itemsize // nbytes
    return (plane.view(f"u{nbytes}")[step - 1 :: step] if step > 1 else plane).copy()


class Summary(NamedTuple):
    """A block of outputs. A field that they all share has one entry."""

    floating: np.dtype
    sums: dict[str, np.ndarray]
    extremes: np.ndarray  # minima and maxima, in the data's dtype

    @staticmethod
    def of(planes: Planes, dtype: np.dtype) -> "Summary":
        sums = {name: planes[field].reshape(-1) for name, field in SUMS.items()}
        extremes = np.stack([planes[field].reshape(-1) for field in EXTREMES])
        extremes = extremes ^ SIGN_BIT if dtype == U64 else extremes
        return Summary(sums["sum"].dtype, sums, extremes.astype(dtype, copy=False))

    def compacted(self) -> "Summary":
        size = self.floating.itemsize
        sums = {name: _compact(self.field(name), LEADING_BYTES.get(name, size)) for name in SUMS}
        return self._replace(sums=sums)

    def field(self, name: str) -> np.ndarray:
        if (plane := self.sums[name]).dtype != self.floating:
            bits = plane.astype(f"u{self.floating.itemsize}")
            bits <<= 8 * (bits.itemsize - plane.itemsize)
            plane = bits.view(self.floating)
        return np.broadcast_to(plane, self.extremes.shape[1:])

    def planes(self, dtype: np.dtype) -> Planes:
        """For a reducer of that dtype, which is no narrower than its own."""
        extremes = self.extremes.astype(I64) ^ SIGN_BIT if dtype == U64 else self.extremes
        sums = {field: self.field(name) for name, field in SUMS.items()}
        if self.extremes.dtype.kind != "f" and not (counts := self.field("count")).all():
            # A narrow integer could not hold the extremes of no values.
            is_float = dtype.kind == "f"
            nothing = [[np.inf], [-np.inf]] if is_float else [[~SIGN_BIT], [SIGN_BIT]]
            extremes = np.where(counts == 0, np.array(nothing), extremes)
        return sums | dict(zip(EXTREMES, extremes, strict=True))
