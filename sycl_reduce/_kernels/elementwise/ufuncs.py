"""Each function of an expression, by NumPy's name and the kind of its inputs."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..numerics import Complex, copysign, hypot, is_finite, is_nan, multiply, pairwise
from ..packets import packet
from ..packets.packet import BOOL, F32, I32, I64, U64, Packet, constant, each, flatten, where
from . import angles, division, exponentials

Table = dict[str, Callable[..., Any]]


def _working(dtype: np.dtype) -> np.dtype:
    """Narrow types are computed in 32 bits, and wrapped or rounded after each step."""
    return dtype if dtype.itemsize >= 4 or dtype == BOOL else F32 if dtype.kind == "f" else I32


def widened(value: Packet) -> Packet:
    return value.astype(_working(value.dtype))


def cast(value: Any, dtype: np.dtype) -> Any:
    if dtype == BOOL:
        return pairwise([part.astype(BOOL) for part in flatten(value)], operator.or_)
    if dtype.kind == "c":
        real = np.dtype(f"f{dtype.itemsize // 2}")
        parts = [cast(part, real) for part in flatten(value)]
        return Complex(*[*parts, constant(0, real)][:2])
    value = flatten(value)[0]
    if value.dtype.kind == "f" and dtype.kind != "f" and dtype != U64:
        # As on x86, a float that fits the next wider integer wraps.
        value = value.astype(I32 if np.can_cast(dtype, I32) else I64)
    return widened(value.astype(dtype))


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Packet, Packet], Packet]:
    def exactly(a: Packet, b: Packet) -> Packet:
        if a.dtype == b.dtype:
            return compare(a, b)
        # No type holds both int64 and uint64.
        signed, if_negative = (a, compare(0, 1)) if a.dtype == I64 else (b, compare(1, 0))
        return where(signed < 0, if_negative, compare(a.view(U64), b.view(U64)))

    return exactly


def _itself(a: Any) -> Any:
    return a


def _complex_exp(a: Complex) -> Complex:
    size = exponentials.exp(a.real)
    turned = Complex(size * angles.cos(a.imag), size * angles.sin(a.imag))
    return where(a.imag == 0, Complex(size, a.imag), turned)


COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
ANY_KIND: Table = {
    "add": lambda a, b: each(operator.add, a, b),
    "subtract": lambda a, b: each(operator.sub, a, b),
    "multiply": multiply,
    "square": lambda a: multiply(a, a),
    "negative": lambda a: each(operator.neg, a),
    "positive": _itself,
    "isnan": is_nan,
    "real": lambda a: flatten(a)[0],
}
REAL: Table = {
    **ANY_KIND,
    **{name: _comparison(compare) for name, compare in COMPARISONS.items()},
    "absolute": abs,
    "conjugate": _itself,
    "imag": lambda a: constant(0, a.dtype),
    "minimum": lambda a, b: where((a < b) | is_nan(a), a, b),
    "maximum": lambda a, b: where((a > b) | is_nan(a), a, b),
    "sign": lambda a: where(a > 0, 1, where(a < 0, -1, abs(a))),
    "floor_divide": lambda a, b: division.divmod(a, b)[0],
    "remainder": lambda a, b: division.divmod(a, b)[1],
}
INTEGERS: Table = {
    **REAL,
    **dict.fromkeys(("floor", "ceil"), _itself),
    "power": division.integer_power,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "isinf": lambda _: constant(False, BOOL),
    "isfinite": lambda _: constant(True, BOOL),
}
FLOATS: Table = {
    **REAL,
    **{name: getattr(packet, name) for name in ("sqrt", "floor", "ceil", "rint")},
    **{n: getattr(exponentials, n) for n in ("exp", "expm1", "log", "log1p", "tanh", "power")},
    **{name: getattr(exponentials, name) for name in ("log2", "log10")},
    **{name: getattr(angles, name) for name in ("sin", "cos", "arctan2")},
    "divide": operator.truediv,
    "hypot": hypot,
    "copysign": copysign,
    "fabs": abs,
    "isinf": lambda a: abs(a) == math.inf,
    "isfinite": is_finite,
}
COMPLEX: Table = {
    **ANY_KIND,
    "divide": division.complex_quotient,
    "absolute": lambda a: hypot(*a),
    "conjugate": lambda a: Complex(a.real, -a.imag),
    "imag": lambda a: a.imag,
    "exp": _complex_exp,
    "equal": lambda a, b: (a.real == b.real) & (a.imag == b.imag),
    "not_equal": lambda a, b: (a.real != b.real) | (a.imag != b.imag),
    "isinf": lambda a: (abs(a.real) == math.inf) | (abs(a.imag) == math.inf),
    "isfinite": lambda a: is_finite(a.real) & is_finite(a.imag),
}
BY_KIND = {"b": INTEGERS, "i": INTEGERS, "u": INTEGERS, "f": FLOATS, "c": COMPLEX}
LENGTHS = {
    **dict.fromkeys(("exp", "expm1", "log", "log1p", "tanh", "arctan2"), 35),
    **dict.fromkeys(("power", "sin", "cos", "floor_divide", "remainder"), 150),
    **dict.fromkeys(("log2", "log10"), 100),
    "hypot": 20,
}
COMPLEX_LENGTHS = {"exp": 350, "divide": 20}
LOGIC = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")


def length_of(name: str, dtype: np.dtype) -> int:
    """Roughly how many instructions a long function is; 0 for the others."""
    return (COMPLEX_LENGTHS if dtype.kind == "c" else LENGTHS).get(name, 0)


def apply(name: str, dtype: np.dtype, inputs: list[Any]) -> Any:
    """The inputs have the types that NumPy would cast them to, and the result has `dtype`."""
    if name == "where":
        return where(*inputs)
    if name == "astype":
        return cast(inputs[0], dtype)
    kind = "c" if isinstance(inputs[0], Complex) else inputs[0].dtype.kind
    if kind == "b" and name not in LOGIC:
        inputs = [value.astype(I32) for value in inputs]
    return cast(BY_KIND[kind][name](*inputs), dtype)
