"""Means and variances."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._inputs.arguments import checked_axes, checked_ddof
from .._inputs.views import View
from .._planning.problem import Request, real_type
from .operation import Reduction
from .types import I64, Types


class Description(NamedTuple):
    """What `describe` gives. `count` is the number of values that were not skipped."""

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


def _mean(types: Types, dtype: Any, skip_nan: bool = False) -> Request:
    result = types.chosen(dtype, types.inexact)
    _check_inexact(types, result, skip_nan)
    given: Any = {"discards_imaginary": types.discards_imaginary(result)}
    if result.kind not in "fc":
        given |= {"cast_to": None if types.dtype == result else result, "delivered_as": result}
        types, result = types.of(result), types.of(result).inexact
    skip_nan = skip_nan and types.dtype.kind in "fc"
    family = "average" if skip_nan or types.may_be_empty else "sum"
    element = types.working(result)
    return types.request(family, element, {"mean": result}, skip_nan=skip_nan, **given)


def _spread(
    name: str, types: Types, dtype: Any, ddof: float, correction: Any, skip_nan: bool = False
) -> Request:
    # The variance of complex numbers is real, so a real dtype discards nothing.
    real = types.of(real_type(types.dtype))
    result = real.chosen(dtype, real.inexact)
    _check_inexact(types, result, skip_nan)
    floating = real_type(result) if result.kind in "fc" else real.inexact
    if (centre := types.others.get("y")) is not None:
        types = types.of(np.result_type(types.inexact, centre))
    return types.request(
        "welford" if centre is None else "squares",
        types.working(np.result_type(floating, 1j) if types.dtype.kind == "c" else floating),
        {name: floating},
        skip_nan=skip_nan,
        number=checked_ddof(ddof, correction),
        delivered_as=None if result == floating else result,
    )


def _summary(
    names: tuple[str, ...], types: Types, ddof: float, skipna: bool, correction: Any = None
) -> Request:
    floating, dtype = types.inexact, types.available(types.dtype)
    real = real_type(floating)
    dtypes = {"count": I64, "mean": floating, "var": real, "std": real, "min": dtype, "max": dtype}
    is_whole = names == Description._fields
    return types.request(
        "describe",
        ("" if dtype.kind in "fc" else "i8_") + types.working(floating),
        {name: dtypes[name] for name in names},
        skip_nan=skipna,
        number=checked_ddof(ddof, correction),
        lacks_identity="minimum" if is_whole else None,
        gather=Description._make if is_whole else tuple,
    )


def _average(types: Types, returned: bool) -> Request:
    weights = types.others.get("weights")
    if weights is None and not returned:
        return _mean(types, None)
    dtype = types.inexact
    if weights is not None:
        dtype = types.available(np.result_type(dtype, weights))
    request = types.request(
        "average" if weights is None else "weighted_mean",
        types.of(dtype).working(dtype),
        {"mean": dtype, "weight": dtype},
        checks_weight=weights is not None,
    )
    return request._replace(gather=tuple) if returned else request


def _align_weights(views: dict[str, View], axis: Any, keepdims: bool) -> Any:
    """NumPy's rule first: weights may have just the reduced axes, in the order given."""
    shape, weights = views["x"].shape, views.get("weights")
    if weights is None or weights.shape in (shape, ()):
        return axis
    if axis is not None and checked_axes(axis, len(shape)):
        axes = [number % len(shape) for number in np.atleast_1d(axis).tolist()]
        if weights.shape == tuple(shape[number] for number in axes):
            places = [
                axes.index(number) if number in axes else None for number in range(len(shape))
            ]
            views["weights"] = weights.with_axes(places)
            return axis
    pairs = zip(weights.shape, shape, strict=False)
    if len(weights.shape) == len(shape) and all(own in (1, extent) for own, extent in pairs):
        return axis
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")


ABOUT_A_MEAN = {"x": "a", "y": "mean"}
MEAN = Reduction(_mean)
NANMEAN = Reduction(partial(_mean, skip_nan=True))
VAR = Reduction(partial(_spread, "var"), ABOUT_A_MEAN)
STD = Reduction(partial(_spread, "std"), ABOUT_A_MEAN)
NANVAR = Reduction(partial(_spread, "var", skip_nan=True), ABOUT_A_MEAN)
NANSTD = Reduction(partial(_spread, "std", skip_nan=True), ABOUT_A_MEAN)
MEAN_VAR = Reduction(partial(_summary, ("mean", "var")))
DESCRIBE = Reduction(partial(_summary, Description._fields), {"x": "x"})
AVERAGE = Reduction(_average, {"x": "a", "weights": "weights"}, _align_weights)
