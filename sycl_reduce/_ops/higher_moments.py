"""Skewness, kurtosis, and the moments of pairs."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._inputs.arguments import checked_ddof
from .._inputs.computed import Operand
from .._pack import store
from .._planning.requests import Request
from .operation import Reduction
from .statistics import align_weights, weighted
from .types import Types


def _request(family: str, name: str, types: Types, skipna: bool, number: float) -> Request:
    if (result := types.inexact).kind == "c":
        raise TypeError(f"{name} needs real numbers, not {types.dtype}")
    element = types.working(result)
    return types.request(family, element, {name: result}, skip_nan=skipna, number=number)


def _shape(name: str, types: Types, bias: bool, skipna: bool, fisher: bool = True) -> Request:
    return _request("shape", name, types, skipna, number=(not bias) + 2 * (not fisher))


def of_pairs(name: str, types: Types, skipna: bool, ddof: float = 0) -> Request:
    types = weighted(types.of(np.result_type(types.dtype, types.others["y"])))
    request = _request("comoments", name, types, skipna, checked_ddof(ddof, None))
    products = store.catalog()[f"centred_products-{request.spec.element}"]
    return request._replace(decayed="decayed_moments", products=products)


class LinregressResult(NamedTuple):
    """The named tuple that `linregress` returns, for the line `y = slope * x + intercept`.

    Attributes:
        slope: How much the line rises for each unit of `x`.
        intercept: The line's value where `x` is 0.
        rvalue: Pearson's correlation of `x` and `y`.

    Example:
        >>> print(sr.linregress([0, 1, 2], [1, 3, 5]).slope)
        2.0
    """

    slope: Any
    intercept: Any
    rvalue: Any


# Pickles name the class by this, so it must be the public one.
LinregressResult.__module__ = "sycl_reduce"


def _line(types: Types, skipna: bool) -> Request:
    request = of_pairs("linregress", types, skipna)
    ((_, dtype),) = request.results
    results = tuple((name, dtype) for name in ("slope", "intercept", "correlation"))
    return request._replace(results=results).finished_by(gather=LinregressResult._make)


def _align_pairs(views: dict[str, Operand], axis: Any, keepdims: bool) -> Any:
    shapes = views["x"].shape, views["y"].shape
    try:
        views["x"] = views["x"].broadcast_to(np.broadcast_shapes(*shapes), "x")
    except ValueError:
        raise ValueError(
            "x of shape {} and y of shape {} cannot be broadcast".format(*shapes)
        ) from None
    return align_weights(views, axis, keepdims)


PAIRS = {"x": "x", "y": "y", "weights": "weights"}
SKEW = Reduction(partial(_shape, "skew"), {"x": "x"})
KURTOSIS = Reduction(partial(_shape, "kurtosis"), {"x": "x"})
COVARIANCE = Reduction(partial(of_pairs, "covariance"), PAIRS, _align_pairs, required=("y",))
CORRELATION = Reduction(partial(of_pairs, "correlation"), PAIRS, _align_pairs, required=("y",))
LINREGRESS = Reduction(_line, PAIRS, _align_pairs, required=("y",))
