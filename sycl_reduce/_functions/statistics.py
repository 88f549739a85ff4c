"""Means and variances."""

from typing import Any, NamedTuple

import numpy as np

from .._backends.device import Array
from .._backends.select import namespace_of
from .._planning.policy import TilePolicy
from . import recipes
from .arguments import Axes, as_array, checked_axes, checked_ddof, checked_dtype
from .shortcuts import remembered
from .sources import ArraySource, Source, source_of


class Description(NamedTuple):
    """What `describe` gives. `count` is the number of values that were not skipped."""

    count: Any
    mean: Any
    var: Any
    std: Any
    min: Any
    max: Any


def _check_inexact(types: recipes.Types, result: np.dtype, out: Array, *, skip_nan: bool) -> None:
    if skip_nan and types.dtype.kind in "fc":
        for name, given in (("dtype", result), ("out", getattr(out, "dtype", result))):
            if given.kind not in "fc":
                raise TypeError(f"If a is inexact, then {name} must be inexact")


def _mean(source: Source, dtype: Any, out: Array, *, skip_nan: bool) -> Any:
    types = source.types
    result = types.chosen(dtype, types.inexact, out)
    _check_inexact(types, result, out, skip_nan=skip_nan)
    if result.kind in "fc":
        return source.one(recipes.mean(types, result, skip_nan, source.is_masked))
    whole = types._replace(dtype=result)
    request = recipes.mean(whole, whole.inexact, False, source.is_masked)
    request = request._replace(convert_to=None if types.dtype == result else result)
    return source.deliver(source.cast(source.reduce(request)[0], result))


def _spread(
    name: str, source: Source, dtype: Any, out: Array, ddof: float, mean: Any, *, skip_nan: bool
) -> Any:
    types = source.types
    real = types._replace(dtype=recipes.real_type(types.dtype))
    # The variance of complex numbers is real, so a real dtype discards nothing.
    result = real.chosen(dtype, real.inexact, out)
    _check_inexact(types, result, out, skip_nan=skip_nan)
    floating = recipes.real_type(result) if result.kind in "fc" else real.inexact
    if mean is not None:
        mean = as_array(mean)[0]
        types = types._replace(dtype=np.result_type(types.inexact, checked_dtype(mean.dtype)))
    request = recipes.spread(types, name, floating, skip_nan, mean is not None)
    value = source.reduce(request, ddof, mean)[0]
    return source.deliver(value if result == floating else source.cast(value, result))


@remembered
def mean(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """The mean. It is finite whenever the values are, and NaN for an empty slice.

    Example:
        >>> print(sr.mean(np.full(4, 2e38, 'f4')))
        2e+38
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _mean(source, dtype, out, skip_nan=False)


@remembered
def nanmean(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`mean`, skipping NaNs.

    Example:
        >>> print(sr.nanmean([1, np.nan, 2]))
        1.5
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _mean(source, dtype, out, skip_nan=True)


@remembered
def var(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """The variance, in one read, and accurate far from zero. It is NaN if `ddof >= n`.

    `correction` is another name for `ddof`. `mean` gives the centre to measure from.

    Example:
        >>> print(sr.var(1e6 + np.arange(4, dtype='f4')))
        1.25
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _spread("var", source, dtype, out, checked_ddof(ddof, correction), mean, skip_nan=False)


@remembered
def std(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """The square root of `var`. It does not overflow where only the variance would.

    Example:
        >>> print(sr.std(np.array([-3e20, 3e20], 'f4')))
        3e+20
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _spread("std", source, dtype, out, checked_ddof(ddof, correction), mean, skip_nan=False)


@remembered
def nanvar(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`var`, skipping NaNs.

    Example:
        >>> print(sr.nanvar([1, np.nan, 3], ddof=1))
        2.0
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _spread("var", source, dtype, out, checked_ddof(ddof, correction), mean, skip_nan=True)


@remembered
def nanstd(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`std`, skipping NaNs.

    Example:
        >>> print(sr.nanstd([1, np.nan, 5]))
        2.0
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _spread("std", source, dtype, out, checked_ddof(ddof, correction), mean, skip_nan=True)


def mean_var(
    a: Any,
    axis: Axes = None,
    *,
    ddof: float = 0,
    correction: float | None = None,
    skipna: bool = False,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> tuple[Any, Any]:
    """`(mean, var)` in one read.

    Example:
        >>> print(*sr.mean_var([1, 2, 3, 4]))
        2.5 1.25
    """
    source = source_of(a, axis=axis, keepdims=keepdims, device=device, policy=policy)
    request = recipes.summary(source.types, ("mean", "var"), bool(skipna))
    centre, spread = map(source.deliver, source.reduce(request, checked_ddof(ddof, correction)))
    return centre, spread


def describe(
    x: Any,
    axis: Axes = None,
    *,
    ddof: float = 0,
    skipna: bool = False,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Description:
    """Count, mean, variance, standard deviation, minimum and maximum in one read.

    The extremes have the input's dtype. Like `min`, it raises ValueError for an empty axis.

    Example:
        >>> print(*sr.describe([1, np.nan, 5], skipna=True))
        2 3.0 4.0 2.0 1.0 5.0
    """
    source = source_of(x, axis=axis, keepdims=keepdims, device=device, policy=policy)
    request = recipes.summary(source.types, Description._fields, bool(skipna))
    return Description(*map(source.deliver, source.reduce(request, checked_ddof(ddof, None))))


def _aligned_weights(weights: Array, shape: tuple[int, ...], axis: Axes) -> Array:
    """NumPy's rule first: weights may have just the reduced axes, in the order given."""
    if weights.shape == shape:
        return weights
    if axis is not None:
        checked_axes(axis, len(shape))
        axes = [number % len(shape) for number in np.atleast_1d(axis).tolist()]
        if weights.shape == tuple(shape[number] for number in axes):
            spread_out = [n if number in axes else 1 for number, n in enumerate(shape)]
            return (
                namespace_of(weights)
                .transpose(weights, np.argsort(axes).tolist())
                .reshape(spread_out)
            )
    if weights.ndim == len(shape) and all(
        w in (1, n) for w, n in zip(weights.shape, shape, strict=True)
    ):
        return weights
    if weights.ndim == 0:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")


def average(
    a: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """The weighted mean; with `returned`, also the sum of the weights.

    `weights` has the reduced axes alone, or all of `a`'s, where an extent of 1 is broadcast.
    Weights that sum to zero raise ZeroDivisionError, so a weighted call waits for its result.

    Example:
        >>> print(sr.average([[1, 2], [3, 6]], axis=1, weights=[3, 1]))
        [1.25 3.75]
    """
    source = source_of(a, axis=axis, keepdims=keepdims, device=device, policy=policy)
    types = source.types
    if weights is None and not returned:
        return _mean(source, None, None, skip_nan=False)
    if weights is None:
        result, weight = source.reduce(recipes.average(types, types.inexact))
    elif isinstance(source, ArraySource):
        weights = _aligned_weights(as_array(weights)[0], source.x.shape, axis)
        dtype = types.available(np.result_type(types.inexact, checked_dtype(weights.dtype)))
        request = recipes.average(types._replace(dtype=dtype), dtype, "weighted_mean")
        result, weight = source.reduce(request, None, weights)
        if not ArraySource(weight, device=device).holds("all"):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    else:
        raise TypeError("weights= is not supported in batches, segments, groups or Dask arrays")
    return (source.deliver(result), source.deliver(weight)) if returned else source.deliver(result)
