"""A public function only states its call. Running it, planning it and Dask are uses of that."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec

from .._execution.calls import run
from .._ops.operation import Call, Parts, Reduction

P = ParamSpec("P")
Use = Callable[[Call], Any]


class Divided(NamedTuple):
    """The call of `op`, for each of the parts."""

    op: Any
    x: Any
    options: dict[str, Any]
    parts: Parts


_statements: dict[Callable, Callable[..., Call | Divided]] = {}


def _used(stated: Call | Divided, use: Use) -> Any:
    if isinstance(stated, Call):
        return use(stated)
    op, x, options, parts = stated
    return apply(
        op, reductions_only(op, lambda call: use(call._replace(parts=parts))), x, **options
    )


def public(state: Callable[P, Call | Divided]) -> Callable[P, Any]:
    @functools.wraps(state)
    def function(*arguments: Any, **options: Any) -> Any:
        stated = state(*arguments, **options)
        return run(stated) if type(stated) is Call else _used(stated, run)

    function.__annotations__ = state.__annotations__ | {"return": Any}
    _statements[function] = state
    return function


class Stating:
    """An object whose `__call__` states a call, and hands it to `self._use`."""

    _use: Use = staticmethod(run)


def _refusal(op: Any) -> TypeError:
    return TypeError(f"op must be one of sycl_reduce's reductions or a Reducer, not {op!r}")


def reductions_only(op: Any, use: Use) -> Use:
    def checked(call: Call) -> Any:
        if call.parts or not isinstance(call.operation, Reduction):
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
    if not callable(op) or op not in _statements:
        raise _refusal(op)
    return _used(_statements[op](*arguments, **options), use)
