"""Histograms."""

import math
import operator
from typing import Any

import numpy as np

from .._backends.select import home_of
from .._inputs import units
from .._inputs.arguments import Axes, checked_flag, small_on_host
from .._inputs.edges import checked_edges, equal_edges
from .._ops import histograms as ops
from .._ops.operation import Arguments, Call
from .prechecks import check_room_for_bins, columns_of, dtype_of, ends_of, refuse_batch
from .public import ArrayResult, public, states_call

JOINT_BIN_BYTES = 16  # Each bin is counted in an int64, and then returned as a float64.


def _edges(
    a: Any,
    bins: Any,
    range: Any,
    axis: Axes,
    where: Any,
    device: Any,
    joint_type: np.dtype | None = None,
) -> np.ndarray:
    """The coordinates of a joint histogram have their edges in one type, as in NumPy."""
    if isinstance(bins, str):
        raise TypeError(f"bins={bins!r} is not supported: pass a number of bins, or their edges")
    units.within([a, bins, range], "the values and their bins")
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
    if joint_type is None:
        return equal_edges(ends.real, int(bins), range)
    return equal_edges(ends.astype(joint_type).real, int(bins), range, is_joint=True)


@public(ops.HISTOGRAM, returns=tuple[ArrayResult, ArrayResult])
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
    """Count the values that fall in each bin, as `numpy.histogram` does.

    Each bin includes its left edge, and the last one also includes its right edge.

    Args:
        bins: The number of equal bins, or an array of their edges. Names such as "auto" are
            refused.
        range: The pair `(low, high)` that equal bins cover. Values outside it are not counted. By
            default the call first waits for the minimum and the maximum of all the data.
        weights: A weight for each value, which is added to its bin in the place of 1.
        axis: The axis or axes whose values are counted together, or None for all of them. Each
            slice gets its own counts, and all slices share the same bins.

    Returns:
        The tuple `(counts, edges)`. The bins lie along the last axis of `counts`, and there is one
        more edge than there are bins.

    Example:
        >>> counts, edges = sr.histogram([[0, 1, 1], [2, 4, 4]], 2, axis=1)
        >>> print(counts)
        [[3 0]
         [0 3]]
        >>> print(edges)
        [0. 2. 4.]
    """
    edges = _edges(a, bins, range, axis, where, device)
    given = {"a": a, "weights": weights, "axis": axis, "where": where, "device": device}
    options = {
        "edges": ops.Edges(edges.tobytes(), edges.dtype),
        "density": checked_flag(density, "density"),
    }
    return given | options | {"keepdims": False, "policy": None}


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
    """Count how often each non-negative integer occurs, as `numpy.bincount` does.

    The call waits for the largest value, since that decides the length of the result.

    Args:
        x: The integers, as an array, a list, a dataset or an `Expression`. None may be negative.
        weights: A weight for each value, which is added to its bin in the place of 1.
        minlength: The fewest bins that the result has.
        axis: The axis or axes whose values are counted together, or None for all of them. Each
            slice gets its own counts, and all slices share the same bins.

    Returns:
        The counts of 0, 1, 2 and so on, along the last axis. They are floats if there are weights.

    Example:
        >>> print(sr.bincount([0, 2, 2]))
        [1 0 2]
        >>> print(sr.bincount([0, 2, 2], weights=[0.5, 1, 2]))
        [0.5 0.  3. ]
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


def _per_dimension(given: Any, dimensions: int, name: str) -> list[Any]:
    if not isinstance(given, list | tuple) and not np.ndim(given):
        return [given] * dimensions
    if len(given) != dimensions:
        raise ValueError(f"{name} must have an entry for each of the {dimensions} dimensions")
    return list(given)


def _joint_call(
    samples: list[Any], bins: Any, ranges: Any, given: Arguments, *, is_2d: bool
) -> Call:
    refuse_batch(samples[0], "a joint histogram")
    bins, ranges = (
        _per_dimension(each, len(samples), name)
        for each, name in ((bins, "bins"), (ranges, "range"))
    )
    counts = [
        len(each) - 1 if np.ndim(each) else each for each in bins if not isinstance(each, str)
    ]
    axis, where, device = given["axis"], given["where"], given["device"]
    if (cells := math.prod(map(operator.index, counts))) >= ops.MAX_BINS:
        raise ValueError(f"there may be {ops.MAX_BINS - 1} bins in all, not {cells}")
    check_room_for_bins(samples[0], cells, axis, device, JOINT_BIN_BYTES)
    edges, joint_type = [], np.result_type(*map(dtype_of, samples))
    for sample, its_bins, its_range in zip(samples, bins, ranges, strict=True):
        found = _edges(sample, its_bins, its_range, axis, where, device, joint_type)
        edges.append(ops.Edges(found.tobytes(), found.dtype))
    arguments = {f"x{number}": sample for number, sample in enumerate(samples)}
    arguments |= {name: given[name] for name in ("weights", "axis", "where", "device")}
    arguments |= {
        "edges": tuple(edges),
        "density": checked_flag(given["density"], "density"),
        "is_2d": is_2d,
    }
    return Call(ops.joint_histogram(len(samples)), arguments | {"keepdims": False, "policy": None})


@states_call(returns=tuple[ArrayResult, ArrayResult, ArrayResult])
def histogram2d(
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
    *,
    axis: Axes = None,
    where: Any = True,
    device: Any = None,
) -> Call:
    """Count the points that fall in each cell of a grid, as `numpy.histogram2d` does.

    Args:
        x: The first coordinate of each point, as an array, a list, a dataset or an `Expression`.
        y: The second coordinate of each point, in the shape of `x`.
        bins: The number of equal bins or an array of edges, for both coordinates; or a pair of
            those, with one for each.
        range: The limits of equal bins, as `[(x_low, x_high), (y_low, y_high)]`. By default the
            call first waits for the extremes of the data.
        weights: A weight for each value, which is added to its bin in the place of 1.
        axis: The axis or axes whose values are counted together, or None for all of them. Each
            slice gets its own counts, and all slices share the same bins.

    Returns:
        The tuple `(counts, x_edges, y_edges)`. The counts are floats, and the grid lies along their
        last two axes.

    Example:
        >>> print(sr.histogram2d([0, 1, 1], [0, 1, 1], 2)[0])
        [[1. 0.]
         [0. 2.]]
    """
    if hasattr(bins, "__len__") and getattr(bins, "shape", None) != () and len(bins) != 2:
        bins = [bins, bins]  # These are the edges of both.
    return _joint_call([x, y], bins, range, locals(), is_2d=True)


@states_call(returns=tuple[ArrayResult, list[ArrayResult]])
def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
    *,
    axis: Axes = None,
    where: Any = True,
    device: Any = None,
) -> Call:
    """Count points with any number of coordinates in a grid of bins, as `numpy.histogramdd` does.

    Args:
        sample: An array with a row for each point, or a list with an array for each coordinate.
        bins: The number of equal bins for every coordinate, or a list with a number or an array of
            edges for each.
        range: A list with the limits `(low, high)` of each coordinate's equal bins. By default the
            call first waits for the extremes of the data.
        weights: A weight for each value, which is added to its bin in the place of 1.
        axis: The axis or axes whose values are counted together, or None for all of them. Each
            slice gets its own counts, and all slices share the same bins.

    Returns:
        The tuple `(counts, edges)`. The counts are floats, with the grid along their last axes, and
        `edges` is a list with an array for each coordinate.

    Example:
        >>> print(sr.histogramdd(np.eye(3), 2)[0].ravel())
        [0. 1. 1. 0. 1. 0. 0. 0.]
    """
    return _joint_call(columns_of(sample), bins, range, locals(), is_2d=False)
