"""A public function only states its call. Running it, planning it and Dask are uses of that."""

import copy
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, ParamSpec

import numpy as np

from .._execution.calls import run
from .._inputs.tensor_refs import TensorRefArray
from .._ops.operation import Arguments, Call, Normalisation, Reduction
from .._ops.parts import ByMember, ByWindow, Parts
from .._ops.types import BOOL

P = ParamSpec("P")
Use = Callable[[Call], Any]


# An op, its input, its options, and the parts that it gives a result for.
Divided = tuple[Any, Any, Arguments, Parts]
# For each public function, the same function with another use of its call.
_variants: dict[Callable, Callable[[Use], Callable]] = {}


def _registered(state: Callable, variant: Callable[[Use], Callable]) -> Any:
    function = functools.wraps(state)(variant(run))
    state.__annotations__["return"] = Any
    _variants[function] = variant
    return function


def public(operation: Reduction | Normalisation) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """For a function that gives its own arguments."""
    return lambda state: _registered(
        state, lambda use: lambda *given, **named: use(Call(operation, state(*given, **named)))
    )


def states_call(state: Callable[P, Call]) -> Callable[P, Any]:
    """For a function whose operation depends on its arguments."""
    return _registered(state, lambda use: lambda *given, **named: use(state(*given, **named)))


def like(original: Callable[P, Any], operation: Any) -> Callable[[Callable], Callable[P, Any]]:
    """For a function with another one's parameters, and its own name and docstring."""

    def decorate(documented: Callable) -> Callable[P, Any]:
        own = inspect.unwrap(original)
        state = FunctionType(own.__code__, own.__globals__, documented.__name__, own.__defaults__)
        state.__kwdefaults__, state.__annotations__ = own.__kwdefaults__, own.__annotations__
        state.__qualname__, state.__doc__ = documented.__qualname__, documented.__doc__
        return public(operation)(state)

    return decorate


def _divided(call: Call, parts: Parts) -> Call:
    """A batch's other inputs are batches too. Each one's first member stands for it in the call."""
    if not isinstance(parts, ByMember):
        return Call(call.operation, call.arguments, parts)
    operation, arguments, beside = call.operation, call.arguments.copy(), {}
    for name, parameter in operation.parameters.items():
        given = arguments.get(parameter)
        if name == "x":
            arguments[parameter] = parts.members._first
        elif given is not None and given is not True:
            if not np.iterable(given):
                raise TypeError(f"{parameter} must be a list, with an array for each member")
            refs = beside[name] = TensorRefArray(given, device=arguments["device"])
            if len(refs) != len(parts.members):
                raise ValueError(
                    f"{parameter} has {len(refs)} arrays for {len(parts.members)} members"
                )
            arguments[parameter] = refs._first if refs else np.empty(0, BOOL)
    return Call(operation, arguments, parts._replace(beside=beside) if beside else parts)


def divides(state: Callable[P, Divided]) -> Callable[P, Any]:
    def used(use: Use, op: Any, x: Any, options: Arguments, parts: Parts) -> Any:
        return apply(op, reductions_only(op, lambda c: use(_divided(c, parts))), x, **options)

    return _registered(
        state, lambda use: lambda *given, **named: used(use, *state(*given, **named))
    )


class Stating:
    """An object whose `__call__` states a call, and hands it to `self._use`."""

    _use: Use = staticmethod(run)


def _refusal(op: Any) -> TypeError:
    return TypeError(f"op must be one of sycl_reduce's reductions or a Reducer, not {op!r}")


def reductions_only(op: Any, use: Use, *, or_scans: bool = False) -> Use:
    def checked(call: Call) -> Any:
        is_scan = or_scans and isinstance(call.parts, ByWindow)
        if (call.parts and not is_scan) or not isinstance(call.operation, Reduction):
            raise _refusal(op)
        return use(call)

    return checked


def apply(op: Any, use: Use, /, *arguments: Any, **options: Any) -> Any:
    """`op(*arguments, **options)`, with `use` in the place of running its call."""
    if isinstance(op, functools.partial):
        return apply(op.func, use, *op.args, *arguments, **op.keywords | options)
    if isinstance(op, Stating):
        twin: Any = copy.copy(op)
        twin._use = use
        return twin(*arguments, **options)
    if not callable(op) or op not in _variants:
        raise _refusal(op)
    return _variants[op](use)(*arguments, **options)
