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
from .prechecks import ends_of
from .public import like, public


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
    return defaults | arguments | {"q": ops.Fractions.of(q, whole, small_on_host(q))}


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
    """The exact median. The input is neither changed nor copied.

    Example:
        >>> print(sr.median([[7, 1, 3], [2, 9, 4]], axis=1), sr.median([1, 2, 8, 9]))
        [3. 4.] 5.0
    """
    return _stated(locals(), 1)


@like(median, ops.NANQUANTILE)
def nanmedian() -> None:
    """`median`, skipping NaNs.

    Example:
        >>> print(sr.nanmedian([7, np.nan, 1]))
        4.0
    """


@public(ops.QUANTILE)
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
    """Exact quantiles, by any of NumPy's 13 methods. The axes of `q` come first in the result.

    `weights` need the method "inverted_cdf", and the call waits for their check.

    Example:
        >>> print(sr.quantile([3, 5, 7, np.inf, np.inf], [0.25, 0.5, 0.625]))
        [ 5.  7. inf]
    """
    return _stated(locals(), 1)


@like(quantile, ops.NANQUANTILE)
def nanquantile() -> None:
    """`quantile`, skipping NaNs.

    Example:
        >>> print(sr.nanquantile([[0, np.nan], [10, np.nan]], 0.9, axis=0))
        [ 9. nan]
    """


@public(ops.QUANTILE)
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
    """`quantile`, for `q` from 0 to 100.

    Example:
        >>> print(sr.percentile([1, 4, 6, 9], [0, 50], method="higher"))
        [1 6]
    """
    return _stated(locals(), 100)


@like(percentile, ops.NANQUANTILE)
def nanpercentile() -> None:
    """`percentile`, skipping NaNs.

    Example:
        >>> print(sr.nanpercentile([0, np.nan, 10], 30))
        3.0
    """


@public(ops.TOP_K)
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
    """(values, indices) of the `k` largest or smallest along `axis`, the leading one first.

    The first of a tie leads, and a NaN leads in both modes, as in `argmax` and `argmin`. With
    `skipna` it is left out. Where fewer than `k` values count, the other indices are -1.

    Example:
        >>> print(*sr.top_k([1, 7, 7, 3], 3))
        [7 7 3] [1 2 3]
    """
    axis = None if axis is None else operator.index(axis)
    return locals() | {"k": operator.index(k), "keepdims": False, "policy": None}
