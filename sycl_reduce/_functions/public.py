"""A public function only states its call. Running it, planning it and Dask are uses of that."""

import copy
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, ParamSpec, TypeAlias, TypeVar, overload

import numpy as np

from .._execution.calls import run
from .._inputs.tensor_refs import TensorRefArray
from .._ops.operation import Arguments, Call, Operation, Reduction
from .._ops.parts import ByMember, Parts
from .._ops.types import BOOL
from .._ops.windows import ByPlace
from .docstrings import SCANS, SHARED, Entries, described_by, documented

P = ParamSpec("P")
R = TypeVar("R")
Use = Callable[[Call], Any]

# A result is a NumPy array or scalar, a masked array, or a dpnp, CuPy or Dask array. The input
# decides which, and a union would make every user narrow it, so type checkers must allow anything.
ArrayResult: TypeAlias = Any

# An op, its input, its options, and the parts that it gives a result for.
Divided = tuple[Any, Any, Arguments, Parts]
# For each public function, the same function with another use of its call.
_variants: dict[Callable, Callable[[Use], Callable]] = {}


def _registered(
    state: Callable, variant: Callable[[Use], Callable], returns: Any, shared: Entries = SHARED
) -> Any:
    """Make the function that users call. Its help and signature show the result, not the call."""
    function = functools.wraps(documented(state, shared))(variant(run))
    function.__annotations__ = state.__annotations__ = state.__annotations__ | {"return": returns}
    _variants[function] = variant
    return function


@overload
def public(
    operation: Operation, *, shared: Entries = SHARED
) -> Callable[[Callable[P, Any]], Callable[P, ArrayResult]]: ...
@overload
def public(
    operation: Operation, *, returns: type[R]
) -> Callable[[Callable[P, Any]], Callable[P, R]]: ...
def public(operation: Any, *, returns: Any = ArrayResult, shared: Entries = SHARED) -> Any:
    """Decorate a function that returns its arguments, so that it runs `operation` on them."""
    return lambda state: _registered(
        state,
        lambda use: lambda *given, **named: use(Call(operation, state(*given, **named))),
        returns,
        shared,
    )


def states_call(*, returns: type[R]) -> Callable[[Callable[P, Call]], Callable[P, R]]:
    """Decorate a function that returns a whole call, as its operation depends on its arguments."""
    return lambda state: _registered(
        state, lambda use: lambda *given, **named: use(state(*given, **named)), returns
    )


def same_parameters(
    original: Callable[P, R], operation: Operation
) -> Callable[[Callable], Callable[P, R]]:
    """Decorate a name and a docstring, to give them the parameters and the body of `original`."""

    def decorate(stub: Callable) -> Callable[P, R]:
        model = inspect.unwrap(original)
        state = FunctionType(model.__code__, model.__globals__, stub.__name__, model.__defaults__)
        state.__kwdefaults__, state.__annotations__ = model.__kwdefaults__, model.__annotations__
        state.__qualname__, state.__doc__ = stub.__qualname__, stub.__doc__
        documented(state, described_by(original))
        return public(operation, returns=model.__annotations__["return"])(state)

    return decorate


def _divided(call: Call, parts: Parts) -> Call:
    """A batch's other inputs are batches too. Each one's first member stands for it in the call."""
    if not isinstance(parts, ByMember):
        return Call(call.operation, call.arguments, parts)
    operation, arguments, others = call.operation, call.arguments.copy(), {}
    for name, parameter in operation.parameters.items():
        given = arguments.get(parameter)
        if name == "x":
            arguments[parameter] = parts.members._first
        elif given is not None and given is not True:
            if not np.iterable(given):
                raise TypeError(f"{parameter} must be a list, with an array for each member")
            refs = others[name] = TensorRefArray(given, device=arguments["device"])
            if len(refs) != len(parts.members):
                raise ValueError(
                    f"{parameter} has {len(refs)} arrays for {len(parts.members)} members"
                )
            arguments[parameter] = refs._first if refs else np.empty(0, BOOL)
    return Call(operation, arguments, ByMember(parts.members, parts.fill_value, others))


def divides(state: Callable[P, Divided], shared: Entries = SHARED) -> Callable[P, Any]:
    """Decorate a function that applies an `op` to parts. The `op` decides the result's type."""

    def used(use: Use, op: Any, x: Any, options: Arguments, parts: Parts) -> Any:
        return apply(op, reductions_only(op, lambda c: use(_divided(c, parts))), x, **options)

    return _registered(
        state, lambda use: lambda *given, **named: used(use, *state(*given, **named)), Any, shared
    )


def scans(state: Callable[P, Divided]) -> Callable[P, ArrayResult]:
    """Decorate a named scan, such as `cumsum`."""
    return divides(state, SCANS)


class Redirectable:
    """An object whose `__call__` states a call, and hands it to `self._use`."""

    _use: Use = staticmethod(run)


def _refusal(op: Any) -> TypeError:
    return TypeError(f"op must be one of sycl_reduce's reductions or a Reducer, not {op!r}")


def reductions_only(op: Any, use: Use, *, or_scans: bool = False) -> Use:
    def checked(call: Call) -> Any:
        is_scan = or_scans and isinstance(call.parts, ByPlace)
        if (call.parts and not is_scan) or not isinstance(call.operation, Reduction):
            raise _refusal(op)
        return use(call)

    return checked


def apply(op: Any, use: Use, /, *arguments: Any, **options: Any) -> Any:
    """`op(*arguments, **options)`, with `use` in the place of running its call."""
    if isinstance(op, functools.partial):
        return apply(op.func, use, *op.args, *arguments, **op.keywords | options)
    if isinstance(op, Redirectable):
        twin: Any = copy.copy(op)
        twin._use = use
        return twin(*arguments, **options)
    if not callable(op) or op not in _variants:
        raise _refusal(op)
    return _variants[op](use)(*arguments, **options)
