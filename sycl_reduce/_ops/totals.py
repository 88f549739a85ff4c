"""Sums, products and counts."""

from functools import partial
from typing import Any

import numpy as np

from .._planning.requests import Request
from .operation import Reduction
from .types import BOOL, F32, F64, I64, Types, widened


def _in_integers(
    types: Types, name: str, result: np.dtype, skip_nan: bool, **given: Any
) -> Request:
    """Integers wrap alike at any width, so only floats and a bool result need a cast first."""
    is_inexact = types.dtype.kind in "fc"
    if is_inexact or (result == BOOL and types.dtype != BOOL):
        given |= {
            "cast_to": result,
            "nan_as": int(name == "product") if skip_nan and is_inexact else None,
        }
        types = types.of(result)
    if name == "product":
        return types.request("product", "i8", {name: result}, **given)
    element = "i4" if types.dtype.itemsize <= 2 and given["initial"] is None else "i8"
    results = {"any" if result == BOOL else name: result}
    given["decayed"] = "" if result == BOOL else "decayed_mean"
    return types.request("integer_sum", element, results, **given)


def _total(
    name: str, types: Types, dtype: Any, initial: bool, exact: bool = False, skip_nan: bool = False
) -> Request:
    result = types.chosen(dtype, widened(types.dtype))
    given: Any = {
        "initial": result if initial else None,
        "discards_imaginary": types.discards_imaginary(result),
    }
    if result.kind not in "fc":
        return _in_integers(types, name, result, skip_nan, **given)
    family, element = name, types.working(result)
    if name == "sum" and not exact:
        given |= {"serial": "sum", "decayed": "decayed_mean"}
    if exact:
        if result not in (F32, F64):
            raise TypeError(f"exact=True needs a float32 or float64 sum, not {result}")
        # No value may be rounded as it is loaded.
        is_long = types.dtype.kind in "iu" and types.dtype.itemsize >= result.itemsize
        family, element = "exact_sum", f"i8_{result.str[1:]}" if is_long else element
    return types.request(family, element, {name: result}, skip_nan=skip_nan, **given)


def truth(name: str, types: Types) -> Request:
    return types.request("count", "b1", {name: I64 if name == "count" else BOOL})


def _count(types: Types) -> Request:
    return truth("count", types)._replace(tests_nan=True)


SUM = Reduction(partial(_total, "sum"))
NANSUM = Reduction(partial(_total, "sum", skip_nan=True))
PROD = Reduction(partial(_total, "product"))
NANPROD = Reduction(partial(_total, "product", skip_nan=True))
ANY = Reduction(partial(truth, "any"))
ALL = Reduction(partial(truth, "all"))
COUNT_NONZERO = Reduction(partial(truth, "count"))
COUNT = Reduction(_count, {"x": "x"})
