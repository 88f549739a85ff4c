"""Work that goes through an array a slab at a time, so that its copies stay small."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..deferred import ours
from .admission import Admitted

SLAB_BYTES = 3 << 19
WINDOWS_PER_SLAB = 8  # Neighbouring slabs overlap by one, and that work is done twice.


def along(axis: int, part: Any) -> tuple:
    return (*[slice(None)] * axis, part)


def _slab_values(result: np.ndarray) -> int:
    # Narrow integers are summed in wider ones.
    return max(SLAB_BYTES // max(result.itemsize, 4), 1)


def slabs_of(result: np.ndarray, whole_axis: int) -> list[tuple]:
    """Indices that cut it along the first other axis that is long enough."""
    shape, count = result.shape, -(-result.size // _slab_values(result))
    others = [axis for axis in range(len(shape)) if axis != whole_axis]
    if not others:
        return [()]
    across = max(others, key=lambda axis: min(shape[axis], count))
    step = -(-shape[across] // count)
    return [along(across, slice(start, start + step)) for start in range(0, shape[across], step)]


def fill_with_windows(
    admitted: Admitted,
    result: np.ndarray,
    beneath: Callable[[int, slice], np.ndarray],
    lengths: dict[int, int],
    op: Any,
    **options: Any,
) -> None:
    """Each window lies inside the input, which is longer than the result by a window less one.

    `beneath` gives a part of the input along one axis.
    """
    across = max(range(result.ndim), key=lambda axis: result.shape[axis] // lengths.get(axis, 1))
    extent, window = result.shape[across], lengths.get(across, 1)
    rows = max(_slab_values(result) * extent // result.size, WINDOWS_PER_SLAB * window)
    step = -(-extent // -(-extent // rows))
    whole = tuple(slice(lengths.get(axis, 1) - 1, None) for axis in range(result.ndim))
    place = {"window": tuple(lengths.values()), "axis": tuple(lengths), "min_count": 0}
    moving = partial(admitted.run, ours.reduce_windows, op, **place, **options)
    for start in range(0, extent, step):
        part = slice(start, start + step + window - 1)
        result[along(across, slice(start, start + step))] = moving(beneath(across, part))[whole]
