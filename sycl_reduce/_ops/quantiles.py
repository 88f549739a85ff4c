"""Quantiles by NumPy's methods, and the leading values."""

import math
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._kernels.abi.order import Rounding, Share
from .._kernels.catalog import primitive
from .._planning.order_statistics import Quantiles, Top
from .._planning.requests import Request
from .extremes import ordered
from .operation import Reduction
from .statistics import WEIGHTED, align_weights
from .types import F32, I64, Types, nan_if_empty

SMALLEST_SHARE = Fraction(1, 1 << 54)  # a smaller q would land on a rank, and not just past it
HALF, THIRD = Fraction(1, 2), Fraction(1, 3)


class Method(NamedTuple):
    """The place of q among n values is (n + count_shift) * q + offset + slope * q."""

    rounding: Rounding
    count_shift: int = -1
    offset: Fraction = Fraction(0)
    slope: Fraction = Fraction(0)


def _continuous(alpha: Any, beta: Any) -> Method:
    """Hyndman and Fan's plotting positions."""
    return Method(Rounding.NONE, 0, alpha - 1, 1 - alpha - beta)


METHODS = {
    "inverted_cdf": Method(Rounding.UP, 0, Fraction(-1)),
    "averaged_inverted_cdf": Method(Rounding.AVERAGED, 0, Fraction(-1)),
    "closest_observation": Method(Rounding.CLOSEST, 0, -1 - HALF),
    "interpolated_inverted_cdf": _continuous(0, 1),
    "hazen": _continuous(HALF, HALF),
    "weibull": _continuous(0, 0),
    "linear": Method(Rounding.NONE),
    "median_unbiased": _continuous(THIRD, THIRD),
    "normal_unbiased": _continuous(Fraction(3, 8), Fraction(3, 8)),
    "lower": Method(Rounding.DOWN),
    "higher": Method(Rounding.UP),
    "midpoint": Method(Rounding.MIDPOINT),
    "nearest": Method(Rounding.NEAREST),
}
INTERPOLATING = (Rounding.NONE, Rounding.MIDPOINT, Rounding.AVERAGED)


class Probabilities(NamedTuple):
    """A `q` argument, in a form that can key the cache."""

    values: tuple[float, ...]
    shape: tuple[int, ...] = ()
    dtype: np.dtype | None = None  # None for a Python number, which has no say in the result's

    @staticmethod
    def of(q: Any, whole: int, given: np.ndarray) -> "Probabilities":
        if given.dtype.kind not in "biuf":
            raise TypeError(f"q must be real numbers, not {given.dtype}")
        if not ((given >= 0) & (given <= whole)).all():
            noun = "Quantiles" if whole == 1 else "Percentiles"
            raise ValueError(f"{noun} must be in the range [0, {whole}]")
        dtype = None if type(q) in (int, float) else (given / whole).dtype
        return Probabilities(
            tuple((given.astype("f8") / whole).ravel().tolist()), given.shape, dtype
        )


def _words(number: Fraction, unit_bits: int) -> tuple[int, ...]:
    """In fixed point, as two signed words."""
    words = divmod(math.floor(number * 2**unit_bits), 1 << 64)
    return tuple((word + (1 << 63)) % (1 << 64) - (1 << 63) for word in words)


def _share(q: float, method: Method, *, is_weighted: bool) -> Share:
    # NumPy compares q with a rounded share of the weights, which reaches it from halfway below.
    exact = (
        (Fraction(q) + Fraction(math.nextafter(q, 0))) / 2 if is_weighted and q < 1 else Fraction(q)
    )
    exact = (
        max(exact, SMALLEST_SHARE)
        if q and method.rounding != Rounding.NONE and not is_weighted
        else exact
    )
    return Share(*_words(exact, 127), *_words(method.offset + method.slope * exact, 64))


def ranked(types: Types, floating: np.dtype) -> str:
    """The element: a type that holds the values, and a float that is no narrower than this one."""
    element = ordered(types.available(types.dtype))
    wide = types.available(np.result_type(floating, F32 if element[0] == "i" else element)).str[1:]
    return element if wide == element else f"{element}_{wide}"


def refuse_complex(types: Types, name: str) -> None:
    for operand, dtype in (("data", types.dtype), ("weights", types.others.get("weights", F32))):
        if dtype.kind == "c":
            raise ComplexDataError(
                f"{name} needs real {operand}, since complex numbers have no order"
            )


class ComplexDataError(TypeError, ValueError):
    """NumPy raises one or the other."""


def weight_type(types: Types) -> np.dtype:
    return types.of(types.others.get("weights", F32)).inexact


def _narrow_values(dtype: np.dtype) -> range:
    if dtype.kind not in "biu" or dtype.itemsize > 2:
        return range(0)
    bounds = np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
    return range(bounds.min, bounds.max + 1)


def _quantile(types: Types, q: Probabilities, method: str, skip_nan: bool = False) -> Request:
    refuse_complex(types, "a quantile")
    if method not in METHODS:
        raise ValueError(f"{method!r} is not a valid method. Use one of: {', '.join(METHODS)}")
    if (is_weighted := "weights" in types.others) and method != "inverted_cdf":
        raise ValueError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")
    rule, result = METHODS[method], types.available(types.dtype)
    if interpolates := rule.rounding in INTERPOLATING:
        result = types.available(np.result_type(types.inexact, q.dtype or types.inexact))
    shares = tuple(_share(value, rule, is_weighted=is_weighted) for value in q.values)
    narrow, fill = _narrow_values(types.dtype), -1 if result.kind == "f" else 0
    request = types.request(
        "ranks",
        ranked(types, result if interpolates else weight_type(types)),
        {"quantile": result},
        skip_nan=skip_nan,
        statistic=Quantiles(
            shares, rule.rounding, rule.count_shift, interpolates, is_weighted, 1, fill, narrow
        ),
        each=q.shape,
        each_at="front",
    )
    if result.kind == "f":
        return request
    return nan_if_empty(request.finished_by(lacks_identity="quantile"), types)


def as_floats(request: Request, has_fp64: bool) -> Request:
    """The same quantiles in a type that has NaN."""
    (name, dtype), *_ = request.results
    types = Types(dtype, has_fp64)
    spec = request.spec if dtype.kind == "f" else primitive("ranks", ranked(types, types.inexact))
    assert isinstance(request.statistic, Quantiles)
    statistic = request.statistic._replace(interpolates=True)
    return request._replace(spec=spec, results=((name, types.inexact),), statistic=statistic)


def in_dtype(request: Request, types: Types, dtype: np.dtype, counts: range) -> Request:
    """The same quantiles in that type, for windows that have any of those counts of values."""
    statistic, dtype = request.statistic, types.available(dtype)
    assert isinstance(statistic, Quantiles)
    if dtype.kind != "f":
        if not np.can_cast(types.dtype, dtype) or dtype.kind == "c":
            raise TypeError(f"dtype={dtype} cannot hold the quantiles of {types.dtype}")
        numbers = range(len(statistic.shares) * (statistic.rounding in INTERPOLATING))
        for count in counts if numbers else ():
            if any(statistic.place_among(count, number)[1] for number in numbers):
                raise ValueError(
                    f"the quantile of {count} values may lie between two of them, which {dtype} "
                    'cannot hold: use floats, or a method such as "lower"'
                )
    floating = dtype if dtype.kind == "f" else types.inexact
    return request._replace(
        spec=primitive("ranks", ranked(types, floating)),
        results=(("quantile", dtype),),
        statistic=statistic._replace(interpolates=dtype.kind == "f"),
    )


class TopKResult(NamedTuple):
    """The named tuple that `top_k` returns.

    Attributes:
        values: The largest or smallest values, with the most extreme first.
        indices: Their indices along the axis, or -1 where there were too few values.

    Example:
        >>> print(sr.top_k([2, 9, 5], 2).indices)
        [1 2]
    """

    values: Any
    indices: Any


# Pickles name the class by this, so it must be the public one.
TopKResult.__module__ = "sycl_reduce"


def _top(types: Types, k: int, mode: str, skipna: bool) -> Request:
    refuse_complex(types, "top_k")
    if mode not in ("largest", "smallest"):
        raise ValueError(f"mode must be 'largest' or 'smallest', not {mode!r}")
    if k < 0:
        raise ValueError(f"k must not be negative, as {k} is")
    dtype, statistic = types.available(types.dtype), Top(k, mode == "largest")
    results = {"values": dtype, "indices": I64}
    return types.request(
        "top",
        ordered(dtype),
        results,
        statistic=statistic,
        each=(k,),
        each_at="axis",
        skip_nan=skipna,
        gather=TopKResult._make,
    )


QUANTILE = Reduction(_quantile, WEIGHTED, align_weights)
NANQUANTILE = Reduction(partial(_quantile, skip_nan=True), WEIGHTED, align_weights)
TOP_K = Reduction(_top, {"x": "x"})
