"""Which reducer serves each function, and with NumPy's result dtypes."""

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np

from .._planning.problem import Recipe
from .arguments import checked_dtype

BOOL, I64, U64 = np.dtype("?"), np.dtype("i8"), np.dtype("u8")
F32, F64 = np.dtype("f4"), np.dtype("f8")
SINGLE = {F64: F32, np.dtype("c16"): np.dtype("c8")}


class Types(NamedTuple):
    """The input's dtype, and whether the device has float64."""

    dtype: np.dtype
    has_fp64: bool

    def available(self, dtype: np.dtype) -> np.dtype:
        return dtype if self.has_fp64 else SINGLE.get(dtype, dtype)

    @property
    def inexact(self) -> np.dtype:
        """The type of a mean."""
        return self.available(self.dtype if self.dtype.kind in "fc" else F64)

    def working(self, result: np.dtype) -> str:
        """The element type: no narrower than the input or the result, nor than float32."""
        widest = self.available(np.result_type(real_type(self.dtype), real_type(result), F32))
        return (np.result_type(widest, 1j) if result.kind == "c" else widest).str[1:]

    def no_narrower_than(self, out: Any, dtype: np.dtype) -> np.dtype:
        """A type that loses nothing which `out` could hold."""
        if out is None or dtype == BOOL:
            return self.available(dtype)
        if dtype.kind in "iu" and out.dtype.kind in "iub":
            return widened(dtype) if out.dtype.itemsize > dtype.itemsize else dtype
        return self.available(np.result_type(dtype, checked_dtype(out.dtype)))

    def chosen(self, dtype: Any, default: np.dtype, out: Any) -> np.dtype:
        """The type to reduce in, from the `dtype` and `out` arguments."""
        if dtype is None:
            return self.no_narrower_than(out, default)
        dtype = self.available(checked_dtype(dtype))
        if self.dtype.kind == "c" and dtype.kind not in "cb":
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=4)
        return dtype


class Request(NamedTuple):
    recipe: Recipe
    convert_to: np.dtype | None = None  # a cast of each value that no kernel makes
    nan_as: int | None = None  # what a NaN becomes before that cast
    lacks_identity: str | None = None  # the operation's name, if it needs a value
    has_fp64_state: bool = False  # beyond what its element type says

    def needs_fp64(self, *operands: Any) -> bool:
        dtypes = [checked_dtype(operand.dtype) for operand in operands if operand is not None]
        dtypes += [dtype for _, dtype in self.recipe.results]
        is_wide = self.recipe.spec.element.endswith(("f8", "c16")) or self.has_fp64_state
        return is_wide or any(dtype in SINGLE for dtype in dtypes)


def real_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def widened(dtype: np.dtype) -> np.dtype:
    """The type of a sum or a product."""
    return {"b": I64, "i": I64, "u": U64}.get(dtype.kind, dtype)


def _ordered(dtype: np.dtype) -> str:
    """An element type that holds every value of `dtype`, in order."""
    if dtype.kind in "fc":
        return np.result_type(dtype, F32).str[1:]
    return "i4" if np.can_cast(dtype, "i4") else "i8"


def _request(
    family: str,
    element: str,
    results: dict[str, np.dtype],
    *,
    skip_nan: bool = False,
    magnitude: int = 0,
    initial: bool = False,
    **options: Any,
) -> Request:
    skip_nan = skip_nan and element[0] in "fc"
    return Request(
        Recipe(f"{family}-{element}", tuple(results.items()), skip_nan, magnitude, initial),
        **options,
    )


@functools.cache
def truth(result: str) -> Request:
    return _request("count", "b1", {result: I64 if result == "count" else BOOL})


def _in_integers(
    family: str, types: Types, result: np.dtype, skip_nan: bool, **options: Any
) -> Request:
    """Integers wrap alike at any width, so only floats and a bool result need a cast first."""
    needs_cast = types.dtype.kind in "fc" or (result == BOOL and types.dtype != BOOL)
    source = result if needs_cast else types.dtype
    is_narrow = family == "integer_sum" and source.itemsize <= 2 and not options["initial"]
    name = "product" if family == "product" else "any" if result == BOOL else "sum"
    request = _request(family, "i4" if is_narrow else "i8", {name: result}, **options)
    if skip_nan and types.dtype.kind in "fc":
        return request._replace(convert_to=result, nan_as=int(family == "product"))
    return request._replace(convert_to=result if needs_cast else None)


@functools.cache
def total(
    types: Types, result: np.dtype, skip_nan: bool, initial: bool, exact: bool = False
) -> Request:
    if result.kind not in "fc":
        return _in_integers("integer_sum", types, result, skip_nan, initial=initial)
    if not exact:
        return _request(
            "sum", types.working(result), {"sum": result}, skip_nan=skip_nan, initial=initial
        )
    if result not in (F32, F64):
        raise TypeError(f"exact=True needs a float32 or float64 sum, not {result}")
    # No value may be rounded as it is loaded.
    is_long_integer = types.dtype.kind in "iu" and types.dtype.itemsize >= result.itemsize
    element = f"i8_{result.str[1:]}" if is_long_integer else types.working(result)
    return _request("exact_sum", element, {"sum": result}, skip_nan=skip_nan, initial=initial)


@functools.cache
def product(types: Types, result: np.dtype, skip_nan: bool, initial: bool) -> Request:
    if result.kind not in "fc":
        return _in_integers("product", types, result, skip_nan, initial=initial)
    return _request(
        "product", types.working(result), {"product": result}, skip_nan=skip_nan, initial=initial
    )


@functools.cache
def extremes(types: Types, names: tuple[str, ...], skip_nan: bool, initial: bool) -> Request:
    dtype = types.available(types.dtype)
    operation = {"min": "minimum", "max": "maximum"}.get(names[0], "maximum")
    if dtype == BOOL and names in (("min",), ("max",)) and not initial:
        # These read bytes as they are, and stop at the first value that decides.
        return truth("all" if names == ("min",) else "any")._replace(lacks_identity=operation)
    return _request(
        "extremes",
        _ordered(dtype),
        dict.fromkeys(names, dtype),
        skip_nan=skip_nan,
        initial=initial,
        lacks_identity=None if initial else operation,
    )


@functools.cache
def peak_to_peak(types: Types, result: np.dtype) -> Request:
    element = "i8" if result == U64 else _ordered(result)
    return _request("extremes", element, {"ptp": result}, lacks_identity="maximum")


@functools.cache
def arg(types: Types, name: str, skip_nan: bool) -> Request:
    element = _ordered(types.available(types.dtype))
    return _request("arg", element, {name: I64}, skip_nan=skip_nan, lacks_identity=name)


@functools.cache
def mean(types: Types, result: np.dtype, skip_nan: bool, is_masked: bool) -> Request:
    counts = is_masked or (skip_nan and types.dtype.kind in "fc")
    family = "average" if counts else "sum"
    return _request(family, types.working(result), {"mean": result}, skip_nan=skip_nan and counts)


@functools.cache
def average(types: Types, result: np.dtype, family: str = "average") -> Request:
    return _request(family, types.working(result), {"mean": result, "weight": result})


@functools.cache
def spread(types: Types, name: str, result: np.dtype, skip_nan: bool, about_mean: bool) -> Request:
    element = types.working(np.result_type(result, 1j) if types.dtype.kind == "c" else result)
    family = "squares" if about_mean else "welford"
    return _request(family, element, {name: result}, skip_nan=skip_nan)


@functools.cache
def summary(types: Types, names: tuple[str, ...], skip_nan: bool) -> Request:
    floating, dtype = types.inexact, types.available(types.dtype)
    real = real_type(floating)
    dtypes = {"count": I64, "mean": floating, "var": real, "std": real, "min": dtype, "max": dtype}
    element = ("" if dtype.kind in "fc" else "i8_") + types.working(floating)
    return _request(
        "describe",
        element,
        {name: dtypes[name] for name in names},
        skip_nan=skip_nan,
        lacks_identity="minimum" if "min" in names else None,
    )


@functools.cache
def dot(types: Types, result: np.dtype) -> Request:
    if result.kind in "fc":
        return _request("dot", types.working(result), {"sum": result})
    # 32-bit lanes wrap, which a result of up to 32 bits does anyway.
    element = "i4" if np.can_cast(np.result_type(types.dtype, result), "i4") else "i8"
    return _request("integer_sum", element, {"any" if result == BOOL else "sum": result})


@functools.lru_cache(maxsize=256)
def norm(types: Types, order: float) -> Request:
    result = real_type(types.inexact)
    element = types.working(result)
    if order == 2:
        return _request("squares", types.working(types.inexact), {"norm": result})
    if order in (0, 1):
        return _request("sum", element, {"sum": result}, magnitude=1 if order else 2)
    if order == np.inf:
        return _request("extremes", element, {"max": result}, magnitude=True, initial=True)
    if order == -np.inf:
        return _request(
            "extremes", element, {"min": result}, magnitude=True, lacks_identity="minimum"
        )
    return _request("power_norm", element, {"norm": result}, magnitude=True)


@functools.cache
def logsumexp(types: Types, result: np.dtype) -> Request:
    if result.kind != "f":
        raise TypeError(f"logsumexp gives a real float, not {result}")
    return _request("logsumexp", types.working(result), {"logsumexp": result})
