"""Moving windows that lie wholly inside their input, a slab at a time so that copies stay small."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..deferred import ours
from .admission import Admitted

SLAB_VALUES = 1 << 19
WINDOWS_PER_SLAB = 8  # Neighbouring slabs overlap by one, and that work is done twice.


def along(axis: int, part: Any) -> tuple:
    return (*[slice(None)] * axis, part)


def fill_with_windows(
    admitted: Admitted,
    result: np.ndarray,
    beneath: Callable[[int, slice], np.ndarray],
    lengths: dict[int, int],
    op: Any,
    finish: Callable[[np.ndarray], np.ndarray] = lambda found: found,
    **options: Any,
) -> None:
    """The input is longer than the result by a window less one, along each axis in `lengths`.

    `beneath` gives a part of it along one axis.
    """
    across = max(range(result.ndim), key=lambda axis: result.shape[axis] // lengths.get(axis, 1))
    extent, window = result.shape[across], lengths.get(across, 1)
    rows = max(SLAB_VALUES * extent // result.size, WINDOWS_PER_SLAB * window)
    step = -(-extent // -(-extent // rows))
    whole = tuple(slice(lengths.get(axis, 1) - 1, None) for axis in range(result.ndim))
    place = {"window": tuple(lengths.values()), "axis": tuple(lengths), "min_count": 0}
    for start in range(0, extent, step):
        slab = beneath(across, slice(start, start + step + window - 1))
        found = admitted.run(ours.reduce_windows, op, slab, **place, **options)
        result[along(across, slice(start, start + step))] = finish(found[whole])
