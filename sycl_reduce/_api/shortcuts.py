"""Repeating a plain call on a device array without checking its arguments again.

On a fast GPU those checks take a twentieth as long as reducing a gibibyte.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec

from .._backends.device import Array
from .._backends.select import home_of
from .._execution import programs
from .._execution.programs import Parameter, Program
from .._planning.policy import TilePolicy
from .._planning.problem import MAX_ALIGNMENT
from .recipes import Request
from .sources import ArraySource, Source, Wrapped, parameter

P = ParamSpec("P")
# Equal arguments of these types mean the same. Not so floats: 0.0 equals -0.0.
PLAIN_TYPES = frozenset([type(None), bool, int, tuple, TilePolicy])


class Shortcut(NamedTuple):
    program: Program
    parameter: Parameter
    shape: tuple[int, ...]


known: dict[tuple, Shortcut] = {}


class _Recorded(ArraySource):
    result: Array = None

    def reduce(self, request: Request, number: Any = None, second: Any = None) -> list[Array]:
        results = super().reduce(request, number, second)
        if second is None and request.convert_to is None and not self.is_masked:
            job = programs.Job(
                request.recipe,
                (self.x, None, None),
                self.axes,
                self.policy,
                parameter(request, number),
            )
            self.shortcut = Shortcut(programs.prepare(self.device, job), job.parameter, self.shape)
            self.result = results[0]
        return results


class _Recorder(Wrapped):
    def __init__(self, a: Array) -> None:
        self.a = a

    def source(self, **options: Any) -> Source:
        self.recorded = _Recorded(self.a, **options)
        return self.recorded


def remembered(function: Callable[P, Any]) -> Callable[P, Any]:
    """For a function that returns the one result of one reduction, and checks nothing after."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        home = home_of(arguments[0]) if arguments else None
        values = (*arguments[1:], *options.values())
        types = tuple(map(type, values))
        if tuple in types:
            types += tuple(type(item) for v in values if type(v) is tuple for item in v)
        if home is None or not PLAIN_TYPES.issuperset(types) or tuple in types[len(values) :]:
            return function(*arguments, **options)
        a = arguments[0]
        address, strides = home.locate(a)
        key = (
            function,
            home,
            a.dtype,
            a.shape,
            strides,
            address % MAX_ALIGNMENT,
            values,
            types,
            *options,
        )
        if shortcut := known.get(key):
            inputs = (address, 0, 0, 0, *shortcut.parameter)
            return programs.enqueue(home, shortcut.program, (a,), inputs, shortcut.shape)[0]
        recorder: Any = _Recorder(a)
        result = function(*(recorder, *arguments[1:]), **options)
        if result is recorder.recorded.result:
            if len(known) >= programs.CACHED_PLANS:
                known.clear()
            known[key] = recorder.recorded.shortcut
        return result

    return call
