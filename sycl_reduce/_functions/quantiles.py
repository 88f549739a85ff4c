"""Medians, quantiles and the leading values."""

import operator
from functools import partial
from typing import Any

import numpy as np

from .._backends.device import Array
from .._inputs.arguments import Axes, small_on_host
from .._inputs.tensor_refs import TensorRefArray
from .._ops import quantiles as ops
from .._ops.operation import Arguments, Precheck
from .docstrings import QUANTILES
from .prechecks import ends_of
from .public import public, same_parameters


def _check_weights(lightest: Any, heaviest: Any) -> None:
    if lightest < 0:
        raise ValueError("Weights must be non-negative.")
    if not 0 < heaviest < np.inf:
        raise ValueError("Weights included NaN, inf or were all zero.")


def _stated(arguments: Arguments, whole: int) -> Arguments:
    """The input is never changed, so `overwrite_input` has no meaning."""
    q, _ = arguments.get("q", 0.5), arguments.pop("overwrite_input")
    if (weights := arguments.get("weights")) is not None:
        weights = TensorRefArray(weights) if isinstance(arguments["a"], TensorRefArray) else weights
        find_ends = partial(ends_of, weights, True, arguments["device"])
        arguments["precheck"] = Precheck(weights, find_ends, _check_weights)
    defaults = {"method": "linear", "weights": None, "policy": None}
    return defaults | arguments | {"q": ops.Probabilities.of(q, whole, small_on_host(q))}


@public(ops.QUANTILE)
def median(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    where: Any = True,
    device: Any = None,
) -> Arguments:
    """Find the exact median along the given axes.

    Returns:
        The median of each slice, as a float. It is NaN if the slice is empty or has a NaN.

    Example:
        >>> print(sr.median([[7, 1, 3], [2, 9, 4]], axis=1))
        [3. 4.]
        >>> print(sr.median([1, 2, 8, 9]))
        5.0
    """
    return _stated(locals(), 1)


@same_parameters(median, ops.NANQUANTILE)
def nanmedian() -> None:
    """Find the exact median along the given axes, skipping NaNs.

    Returns:
        The median of each slice, as a float. It is NaN if the slice has only NaNs.

    Example:
        >>> print(sr.nanmedian([7, np.nan, 1]))
        4.0
    """


@public(ops.QUANTILE, shared=QUANTILES)
def quantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Array = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
    where: Any = True,
    device: Any = None,
) -> Arguments:
    """Find exact quantiles along the given axes.

    Args:
        q: The quantile to find, from 0 to 1, or an array of them.

    Returns:
        The quantiles of each slice, with the axes of `q` first. A slice with a NaN gives NaN.

    Example:
        >>> print(sr.quantile([3, 5, 7, np.inf, np.inf], [0.25, 0.5, 0.625]))
        [ 5.  7. inf]
    """
    return _stated(locals(), 1)


@same_parameters(quantile, ops.NANQUANTILE)
def nanquantile() -> None:
    """Find exact quantiles along the given axes, skipping NaNs.

    Returns:
        The quantiles of each slice, with the axes of `q` first. A slice of only NaNs gives NaN.

    Example:
        >>> print(sr.nanquantile([[0, np.nan], [10, np.nan]], 0.9, axis=0))
        [ 9. nan]
    """


@public(ops.QUANTILE, shared=QUANTILES)
def percentile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Array = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
    where: Any = True,
    device: Any = None,
) -> Arguments:
    """Find exact percentiles along the given axes.

    Args:
        q: The percentile to find, from 0 to 100, or an array of them.

    Returns:
        The percentiles of each slice, with the axes of `q` first. A slice with a NaN gives NaN.

    Example:
        >>> print(sr.percentile([1, 4, 6, 9], [0, 50], method="higher"))
        [1 6]
    """
    return _stated(locals(), 100)


@same_parameters(percentile, ops.NANQUANTILE)
def nanpercentile() -> None:
    """Find exact percentiles along the given axes, skipping NaNs.

    Returns:
        The percentiles of each slice, with the axes of `q` first. A slice of only NaNs gives NaN.

    Example:
        >>> print(sr.nanpercentile([0, np.nan, 10], 30))
        3.0
    """


@public(ops.TOP_K, returns=ops.TopKResult)
def top_k(
    x: Any,
    k: int,
    *,
    axis: int | None = -1,
    mode: str = "largest",
    skipna: bool = False,
    where: Any = True,
    device: Any = None,
) -> Arguments:
    """Find the `k` largest or smallest values along an axis, and their indices.

    Of equal values, the earlier one comes first. A NaN that is not skipped comes first in both
    modes, just as it wins in `argmax` and `argmin`.

    Args:
        k: How many values to find. It may not exceed the length of the axis.
        axis: The axis to search along. With None, the flattened array is searched.
        mode: Either "largest" or "smallest".

    Returns:
        A `TopKResult`, which is the named tuple `(values, indices)`. The `k` results take the place
        of the axis, with the most extreme first. Where fewer than `k` values count, the remaining
        indices are -1, and their values are NaN, or 0 for integers.

    Example:
        >>> print(*sr.top_k([1, 7, 7, 3], 3))
        [7 7 3] [1 2 3]
    """
    axis = None if axis is None else operator.index(axis)
    return locals() | {"k": operator.index(k), "keepdims": False, "policy": None}


QUANTILE_FUNCTIONS = median, nanmedian, quantile, nanquantile, percentile, nanpercentile
