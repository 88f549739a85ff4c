"""The steps of an expression, typed by NumPy's rules."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from .._backends.device import host_address
from .._kernels.abi.loads import MAX_LEAVES
from .._planning.dtypes import real_type
from .datasets import DatasetView

MAX_STEPS = 100
APART = "the arrays of an expression are on different queues or devices"
BOOL = np.dtype("?")
WEAK = (int, float, complex)  # Python's numbers, which take the type of what they meet


def identity(array: Any) -> Hashable:
    """Return a key that is equal for two uses of one array.

    A container may give a new view of the array each time, so `id` is not enough.
    """
    if type(array) is np.ndarray:
        return host_address(array), array.shape, array.strides, array.dtype
    return array.identity if isinstance(array, DatasetView) else id(array)


class Term:
    """An array, a scalar, or a function of other terms. It is compared by identity."""

    __slots__ = ("arrays", "dtype", "earlier", "inputs", "name", "value")

    def __init__(
        self, name: str, dtype: np.dtype, inputs: tuple[Term, ...] = (), value: Any = None
    ) -> None:
        self.name, self.dtype, self.inputs, self.value = name, dtype, inputs, value
        # `earlier` holds the terms that this one depends on, each after its own inputs. `arrays`
        # holds their arrays, by identity.
        self.earlier: dict[Term, None] = {}
        self.arrays: dict[Hashable, Any] = {identity(value): value} if name == "array" else {}
        for term in inputs:
            self.earlier |= term.earlier
            self.earlier[term] = None
            self.arrays |= term.arrays

    def __reduce__(self) -> tuple:
        return Term, (self.name, self.dtype, self.inputs, self.value)

    @property
    def steps(self) -> tuple[Term, ...]:
        return *self.earlier, self

    def over(self, replace: Callable[[Any], Any]) -> Term:
        """Return the same steps, with `replace(array)` in the place of each array."""
        twins: dict[Term, Term] = {}
        for term in self.steps:
            value = replace(term.value) if term.name == "array" else term.value
            twins[term] = Term(term.name, term.dtype, tuple(twins[t] for t in term.inputs), value)
        return twins[self]


TermOrNumber = Term | int | float | complex


def check_arrays(arrays: Mapping[Hashable, Any]) -> None:
    if len(arrays) > MAX_LEAVES:
        raise ValueError(
            f"the expressions of a call may read {MAX_LEAVES} arrays, not {len(arrays)}: "
            "compute a part of them first"
        )


def checked(term: Term) -> Term:
    if len(term.earlier) >= MAX_STEPS:
        raise ValueError(
            f"an expression may have {MAX_STEPS} nodes, counting its arrays, scalars and casts: "
            "compute a part of it first"
        )
    check_arrays(term.arrays)
    return term


def scalar(value: Any, dtype: Any = None) -> Term:
    number = np.array(value, dtype)
    return Term("scalar", number.dtype, (), number)


def cast(operand: TermOrNumber, dtype: np.dtype) -> Term:
    if not isinstance(operand, Term):
        return scalar(operand, dtype)
    if operand.dtype == dtype:
        return operand
    if operand.name == "scalar":
        return scalar(operand.value.astype(dtype))
    return Term("astype", dtype, (operand,))


def _ufuncs_by_kind() -> Mapping[str, Mapping[str, Any]]:
    from .._kernels.elementwise.ufuncs import BY_KIND  # imported late, as few processes need it

    return BY_KIND


def unsupported(name: str) -> TypeError:
    known = {"where", "clip"}.union(*_ufuncs_by_kind().values())
    return TypeError(
        f"{name} is not supported in an expression. Apply it to the array before sr.lazy, or "
        f"reduce the expression with sycl_reduce. These of NumPy's are: {', '.join(sorted(known))}"
    )


@functools.lru_cache(maxsize=4096)
def _loop(ufunc: np.ufunc, *kinds: Any) -> tuple[np.dtype, ...]:
    """The types that NumPy casts the inputs to, and then the result's."""
    name, tables = ufunc.__name__, _ufuncs_by_kind()
    if getattr(np, name, None) is not ufunc or all(name not in t for t in tables.values()):
        raise unsupported(name)
    loop = ufunc.resolve_dtypes((*(k[0] if isinstance(k, tuple) else k for k in kinds), None))
    if name not in tables[loop[0].kind]:
        raise TypeError(f"{name} of {loop[0]} is not supported in an expression")
    return loop


def _fits(number: int, dtype: np.dtype) -> bool:
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def _comparable(operand: TermOrNumber, dtype: np.dtype) -> TermOrNumber:
    """Replace a Python integer that `dtype` cannot hold by an infinity, which compares alike."""
    if type(operand) is not int or dtype.kind not in "iu" or _fits(operand, dtype):
        return operand
    return scalar(math.inf if operand > 0 else -math.inf, "f4")


def applied(ufunc: np.ufunc, *operands: TermOrNumber) -> Term:
    # A dtype compares equal to the matching Python type, so the cache's key wraps it in a tuple.
    kinds: list[Any] = [(o.dtype,) if type(o) is Term else type(o) for o in operands]
    if ufunc is np.power and kinds[1] in (int, float) and operands[1] in (2, 0.5):
        base = cast(operands[0], _loop(np.multiply, *kinds)[-1])
        return applied(np.square if operands[1] == 2 else np.sqrt, base)
    *dtypes, result = _loop(ufunc, *kinds)
    if result.kind == "b" and int in kinds:
        compared = list(map(_comparable, operands, dtypes))
        if compared != list(operands):
            return applied(ufunc, *compared)
    inputs = tuple(map(cast, operands, dtypes))
    if ufunc is np.power and result.kind == "i" and inputs[1].name == "scalar":
        np.power(1, inputs[1].value)  # raises NumPy's error if the exponent is negative
    return Term(ufunc.__name__, result, inputs)


def chosen(condition: TermOrNumber, yes: TermOrNumber, no: TermOrNumber) -> Term:
    dtype = np.result_type(*(o.dtype if isinstance(o, Term) else o for o in (yes, no)))
    return Term("where", dtype, (cast(condition, BOOL), cast(yes, dtype), cast(no, dtype)))


def clipped(term: TermOrNumber, low: TermOrNumber | None, high: TermOrNumber | None) -> Term:
    term = term if isinstance(term, Term) else scalar(term)
    if term.dtype.kind in "iu":
        # As in NumPy, a bound beyond the type's range is no bound.
        low = None if type(low) is int and low < np.iinfo(term.dtype).min else low
        high = None if type(high) is int and high > np.iinfo(term.dtype).max else high
    bounds = [
        (f, bound) for f, bound in ((np.maximum, low), (np.minimum, high)) if bound is not None
    ]
    dtype = np.result_type(term.dtype, *(getattr(bound, "dtype", bound) for _, bound in bounds))
    term = cast(term, dtype)
    for ufunc, bound in bounds:
        term = applied(ufunc, term, cast(bound, dtype))
    return term


def part(name: str, term: Term) -> Term:
    """Return the real or the imaginary part of a term, as `name` says."""
    return Term(name, real_type(term.dtype), (term,))
