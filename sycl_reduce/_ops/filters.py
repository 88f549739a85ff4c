"""What a window of a known size may use in the place of its op's usual reducer."""

import numpy as np

from .._pack import store
from .._planning.requests import Request
from .extremes import ordered
from .types import BOOL, F64


def _first_choice(request: Request, *names: str) -> Request:
    catalog = store.catalog()
    specs = [catalog[name] for name in dict.fromkeys(names) if name in catalog]
    return request._replace(serial=(*specs, *request.serial))


def _in_integers(request: Request, dtype: np.dtype, area: int) -> Request:
    """The kernel then truncates a mean itself, where the host would cast one of floats."""
    ((name, result),), cast = request.results, request.finish.delivered_as
    floating = "f8" if result == F64 and cast is None else "f4"
    spec = store.catalog()[f"lean_sum-i4_{floating}"]
    keeps_values = request.cast_to is None or np.can_cast(dtype, request.cast_to)
    if area > spec.most_values or not keeps_values or result.kind == "c" or cast == BOOL:
        return request
    if cast is not None:
        name, result = "truncated_mean", cast
    request = request._replace(spec=spec, results=((name, result),), cast_to=None, serial=())
    request = request.finished_by(delivered_as=None)
    return (
        _first_choice(request, f"lean_sum-u2_{floating}") if np.can_cast(dtype, "u1") else request
    )


def with_lean_reducers(request: Request, dtype: np.dtype, area: int) -> Request:
    """`dtype` is that of the one input, and `area` is the most values that a window has."""
    (name, _), *others = request.results
    if others or request.initial is not None or request.magnitude or request.tests_nan:
        return request
    family, narrow = request.spec.family, dtype.str[1:].replace("b", "u")
    if (family == "extremes" and name != "ptp") or (name in ("all", "any") and dtype == BOOL):
        return _first_choice(request, f"lean_extreme-{narrow}", f"lean_extreme-{ordered(dtype)}")
    if name not in ("sum", "mean") or family not in (
        "integer_sum",
        "narrow_moments",
        "sum",
        "average",
    ):
        return request
    if dtype.kind in "biu" and dtype.itemsize <= 2 and (name == "mean" or family == "integer_sum"):
        return _in_integers(request, dtype, area)
    element = request.spec.element
    return _first_choice(request, f"lean_wide_sum-{element}", f"lean_pair_sum-{element}")
