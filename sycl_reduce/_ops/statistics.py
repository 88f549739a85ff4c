"""Means and variances."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._inputs.arguments import checked_axes, checked_ddof
from .._inputs.computed import Operand
from .._planning.dtypes import real_type
from .._planning.requests import Request
from .operation import Reduction
from .types import F64, I64, Types, nan_if_empty


class Description(NamedTuple):
    """The named tuple that `describe` and `Moments.result` return.

    Attributes:
        count: The number of values that were not skipped.
        mean: Their arithmetic mean.
        var: Their variance.
        std: Their standard deviation.
        min: The smallest of them.
        max: The largest of them.

    Example:
        >>> print(sr.describe([1, 3, 8]).mean)
        4.0
    """

    count: Any
    mean: Any
    var: Any
    std: Any
    min: Any
    max: Any


# Pickles name the class by this, so it must be the public one.
Description.__module__ = "sycl_reduce"


def _check_inexact(types: Types, result: np.dtype, skip_nan: bool) -> None:
    for name, given in (("dtype", result), ("out", types.others.get("out", result))):
        if skip_nan and types.dtype.kind in "fc" and given.kind not in "fc":
            raise TypeError(f"If a is inexact, then {name} must be inexact")


def weighted(types: Types) -> Types:
    """Weights take part in the result's type, as in `average`."""
    if (weights := types.others.get("weights")) is None:
        return types
    if weights.kind == "c":
        raise TypeError(f"weights must be real, not {weights}")
    return types.of(types.available(np.result_type(types.inexact, weights)))


def _weighted_mean(types: Types, dtype: Any, skip_nan: bool) -> Request:
    types = weighted(types)
    if (result := types.chosen(dtype, types.inexact)).kind not in "fc":
        raise TypeError(f"a weighted mean gives floats, not {result}")
    return types.request(
        "weighted_mean",
        types.working(result),
        {"mean": result},
        skip_nan=skip_nan,
        skips_weightless=True,
        decayed="decayed_moments",
        discards_imaginary=types.discards_imaginary(result),
    )


def _mean(types: Types, dtype: Any, skip_nan: bool = False) -> Request:
    if "weights" in types.others:
        return _weighted_mean(types, dtype, skip_nan)
    result = types.chosen(dtype, types.inexact)
    _check_inexact(types, result, skip_nan)
    given: Any = {"discards_imaginary": types.discards_imaginary(result)}
    if result.kind not in "fc":
        given |= {"cast_to": None if types.dtype == result else result, "delivered_as": result}
        types, result = types.of(result), types.of(result).inexact
    skip_nan = skip_nan and types.dtype.kind in "fc"
    if types.is_narrow and result == F64 and "cast_to" not in given:
        return types.request("narrow_moments", "i4_f8", {"mean": result}, decayed="decayed_mean")
    family = "average" if skip_nan or types.may_be_empty else "sum"
    element = types.working(result)
    return types.request(
        family,
        element,
        {"mean": result},
        skip_nan=skip_nan,
        serial="mean",
        decayed="decayed_mean",
        **given,
    )


def _spread(
    name: str, types: Types, dtype: Any, ddof: float, correction: Any, skip_nan: bool = False
) -> Request:
    types, family = weighted(types), "weighted_spread" if "weights" in types.others else "welford"
    # The variance of complex numbers is real, so a real dtype discards nothing.
    real = types.of(real_type(types.dtype))
    result = real.chosen(dtype, real.inexact)
    _check_inexact(types, result, skip_nan)
    floating = real_type(result) if result.kind in "fc" else real.inexact
    if (centre := types.others.get("y")) is not None:
        if "weights" in types.others:
            raise TypeError("mean= and weights= cannot be given together")
        types, family = types.of(np.result_type(types.inexact, centre)), "squares"
    element = types.working(np.result_type(floating, 1j) if types.dtype.kind == "c" else floating)
    if family == "welford" and types.is_narrow and floating == F64:
        family, element = "narrow_moments", "i4_f8"
    return types.request(
        family,
        element,
        {name: floating},
        skip_nan=skip_nan,
        number=checked_ddof(ddof, correction),
        delivered_as=None if result == floating else result,
        serial="spread" if family == "welford" else None,
        decayed="decayed_moments" if centre is None else "",
    )


def _summary(
    names: tuple[str, ...], types: Types, ddof: float, skipna: bool, correction: Any = None
) -> Request:
    types = weighted(types)
    floating, dtype = types.inexact, types.available(types.dtype)
    real = real_type(floating)
    dtypes = {"count": I64, "mean": floating, "var": real, "std": real, "min": dtype, "max": dtype}
    is_whole = names == Description._fields
    request = types.request(
        "weighted_spread" if "weights" in types.others else "describe",
        ("" if dtype.kind in "fc" else "i8_") + types.working(floating),
        {name: dtypes[name] for name in names},
        skip_nan=skipna,
        number=checked_ddof(ddof, correction),
        lacks_identity="minimum" if is_whole else None,
        gather=Description._make if is_whole else tuple,
    )
    return nan_if_empty(request, types) if is_whole else request


def _states(types: Types, skipna: bool) -> Request:
    """A mask leaves the states as they are, so it needs no say in the request."""
    request = _summary(Description._fields, Types(types.dtype, types.has_fp64), 0, skipna)
    return request._replace(gives_states=True)


def _average(types: Types, returned: bool, skipna: bool) -> Request:
    weights = types.others.get("weights")
    if weights is None and not returned:
        return _mean(types, None, skipna)
    dtype = types.inexact
    if weights is not None:
        dtype = types.available(np.result_type(dtype, weights))
    request = types.request(
        "average" if weights is None else "weighted_mean",
        types.of(dtype).working(dtype),
        {"mean": dtype, "weight": dtype},
        skip_nan=skipna,
    )
    # Where values may be left out, a slice with none is NaN, as it is for a mean.
    if weights is not None and not (skipna or types.may_be_empty):
        error = ZeroDivisionError, "Weights sum to zero, can't be normalized"
        request = request.finished_by(refuses_zero=("weight", *error))
    return request.finished_by(gather=tuple) if returned else request


def _spreads(inner: tuple[int, ...], over: tuple[int, ...]) -> bool:
    return len(inner) == len(over) and all(a in (1, b) for a, b in zip(inner, over, strict=True))


def align_weights(views: dict[str, Operand], axis: Any, keepdims: bool) -> Any:
    """NumPy's rule first: weights may have just the reduced axes, in the order given."""
    shape, weights = views["x"].shape, views.get("weights")
    if weights is None or weights.shape in (shape, ()):
        return axis
    axes = []
    if axis is not None and checked_axes(axis, len(shape)):
        axes = [number % len(shape) for number in np.atleast_1d(axis).tolist()]
    reduced = tuple(shape[number] for number in axes)
    if weights.shape != reduced and _spreads(weights.shape, shape):
        return axis
    if weights.shape == reduced or (len(axes) > 1 and _spreads(weights.shape, reduced)):
        places = [axes.index(number) if number in axes else None for number in range(len(shape))]
        views["weights"] = weights.with_axes(places)
        return axis
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")


WEIGHTED = {"x": "a", "weights": "weights"}
ABOUT_A_MEAN = WEIGHTED | {"y": "mean"}
MEAN = Reduction(_mean, WEIGHTED, align_weights)
NANMEAN = Reduction(partial(_mean, skip_nan=True), WEIGHTED, align_weights)
VAR = Reduction(partial(_spread, "var"), ABOUT_A_MEAN, align_weights)
STD = Reduction(partial(_spread, "std"), ABOUT_A_MEAN, align_weights)
NANVAR = Reduction(partial(_spread, "var", skip_nan=True), ABOUT_A_MEAN, align_weights)
NANSTD = Reduction(partial(_spread, "std", skip_nan=True), ABOUT_A_MEAN, align_weights)
MEAN_VAR = Reduction(partial(_summary, ("mean", "var")), WEIGHTED, align_weights)
DESCRIBE = Reduction(partial(_summary, Description._fields), {"x": "x"})
DESCRIBE_STATES = Reduction(_states, {"x": "x"})
AVERAGE = Reduction(_average, WEIGHTED, align_weights)
