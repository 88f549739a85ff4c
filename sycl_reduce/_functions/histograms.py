"""Histograms."""

import operator
from typing import Any

import numpy as np

from .._backends.select import home_of
from .._inputs.arguments import Axes, small_on_host
from .._inputs.edges import checked_edges, equal_edges
from .._ops import histograms as ops
from .._ops.operation import Arguments
from .prechecks import check_room_for_bins, dtype_of, ends_of
from .public import public


def _edges(a: Any, bins: Any, range: Any, axis: Axes, where: Any, device: Any) -> np.ndarray:
    if isinstance(bins, str):
        raise TypeError(f"bins={bins!r} is not supported: pass a number of bins, or their edges")
    if (bins := small_on_host(bins)).ndim:
        return checked_edges(bins)
    if operator.index(bins) > ops.MAX_BINS:
        raise ValueError(f"there may be {ops.MAX_BINS} bins, not {bins}")
    check_room_for_bins(a, int(bins), axis, device)
    ends = np.empty(0, dtype_of(a)) if range is not None else ends_of(a, where, device)
    range = (
        range
        if range is None
        else [small_on_host(end).item() if home_of(end) else end for end in range]
    )
    return equal_edges(ends.real, int(bins), range)


@public(ops.HISTOGRAM)
def histogram(
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
    *,
    axis: Axes = None,
    where: Any = True,
    device: Any = None,
) -> Arguments:
    """(counts, edges), as in NumPy. With `axis`, each slice has its own counts along the last axis.

    `bins` is a number of equal bins, or their edges. Unless it is given the edges or `range`, the
    call first waits for the extremes of all the data. Each bin's weights are summed on their own.

    Example:
        >>> print(*sr.histogram([[0, 1, 1], [2, 4, 4]], 2, axis=1))
        [[3 0]
         [0 3]] [0. 2. 4.]
    """
    edges = _edges(a, bins, range, axis, where, device)
    given = {"a": a, "weights": weights, "axis": axis, "where": where, "device": device}
    own = {"edges": ops.Edges(edges.tobytes(), edges.dtype), "density": bool(density)}
    return given | own | {"keepdims": False, "policy": None}


@public(ops.BINCOUNT)
def bincount(
    x: Any,
    /,
    weights: Any = None,
    minlength: int = 0,
    *,
    axis: Axes = None,
    where: Any = True,
    device: Any = None,
) -> Arguments:
    """How often each non-negative integer occurs. With `axis`, as in `histogram`.

    The call waits for the largest value, which decides the result's length.

    Example:
        >>> print(sr.bincount([0, 2, 2]), sr.bincount([0, 2, 2], [0.5, 1, 2]))
        [1 0 2] [0.5 0.  3. ]
    """
    if operator.index(minlength) < 0:
        raise ValueError("'minlength' must not be negative")
    if (ends := ends_of(x, where, device)).size and ends.dtype.kind == "f":
        raise TypeError(f"bincount needs integers, not {ends.dtype}")
    if ends.size and ends[0] < 0:
        raise ValueError(f"bincount's input must have no negative elements, but has {ends[0]}")
    bins = max(operator.index(minlength), int(ends[1]) + 1 if ends.size else 0)
    given = {"x": x, "weights": weights, "axis": axis, "where": where, "device": device}
    return given | {"bins": bins, "keepdims": False, "policy": None}
