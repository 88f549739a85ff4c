"""The labels of pandas and xarray objects. Arrays meet by position, so a mismatch is a warning."""

import warnings
from collections.abc import Hashable
from itertools import zip_longest
from typing import Any, NamedTuple


class Coordinate(NamedTuple):
    dimension: Hashable  # xarray's name for the axis, or None
    entries: Any  # a pandas index, or None

    def differs_from(self, other: "Coordinate") -> bool:
        if None not in (self.dimension, other.dimension) and self.dimension != other.dimension:
            return True
        has_both = self.entries is not None and other.entries is not None
        return has_both and not self.entries.equals(other.entries)


# The coordinates of an array's last axes, as broadcasting lines them up. An axis may have none.
Coordinates = tuple[Coordinate | None, ...]
NONE: Coordinates = ()


def of(data: Any) -> Coordinates:
    """Return the labels of each axis. An axis of length 1 is broadcast, so its label is ignored."""
    if hasattr(data, "dims") and hasattr(data, "indexes"):
        axes = [Coordinate(name, data.indexes.get(name)) for name in data.dims]
    elif hasattr(data, "iloc"):
        axes = [Coordinate(None, index) for index in data.axes]
    else:
        return NONE
    return tuple(axis if n != 1 else None for axis, n in zip(axes, data.shape, strict=True))


def joined(first: Coordinates, second: Coordinates) -> Coordinates:
    pairs = list(zip_longest(reversed(first), reversed(second)))[::-1]
    if any(a and b and a.differs_from(b) for a, b in pairs):
        warnings.warn(
            "these arrays have different labels, but are matched by position: "
            "align them first, or pass their values",
            UserWarning,
            stacklevel=2,
        )
    return tuple(a or b for a, b in pairs)
