"""Compiling users' scalar functions with numba-dpex, and calling them from packet code."""

import ast
import math
from types import ModuleType
from typing import Any

import numba_dpex as dpex
import numpy as np
from numba import from_dtype, types
from numba.core.errors import NumbaError

from ..abi.results import MATH_FUNCTIONS, USER_ERROR
from ..elementwise.ufuncs import FLOATS
from ..packets.packet import F32, F64, I64, Packet, flatten
from .bridge import context, from_numba, packet_func, to_numba
from .control import is_tracing
from .llvm_writer import builder


def _portable_math() -> ModuleType:
    """Make a `math` module of packet code. numba-dpex's own calls OpenCL, which PTX lacks."""

    def on_floats(name: str) -> Any:
        def function(*numbers: Packet) -> Packet:
            dtype = F32 if all(number.dtype == F32 for number in numbers) else F64
            result = FLOATS[MATH_FUNCTIONS[name]](*(number.astype(dtype) for number in numbers))
            return result.astype(I64) if name in ("floor", "ceil") else result

        return packet_func(function)

    module = ModuleType("math")
    vars(module).update({name: getattr(math, name) for name in ("e", "inf", "nan", "pi", "tau")})
    vars(module).update({name: on_floats(name) for name in MATH_FUNCTIONS})
    return module


def _refusal(function: dict, error: object) -> SystemExit:
    """Numba's message names the line; it cannot for a wrong number of arguments or results."""
    return SystemExit(f'{USER_ERROR}File "{function["file"]}", line {function["line"]}: {error}')


def _attributes_of(tree: ast.AST, names: list[str]) -> list[str]:
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return [node.attr for node in nodes if getattr(node.value, "id", None) in names]


def load_functions(functions: list[dict]) -> list[Any]:
    """Each entry has a function's source and place, and the outside names that it uses."""
    modules = {"math": _portable_math(), "numpy": np}
    loaded: list[Any] = []

    def value_of(kind: str, content: Any) -> Any:
        if kind == "tuple":
            return tuple(value_of(*item) for item in content)
        if kind == "name":
            module, _, attribute = content.partition(".")
            return getattr(modules[module], attribute) if attribute else modules[module]
        return loaded[content] if kind == "function" else np.dtype(kind).type(content)

    for function in functions:
        scope = {name: value_of(*value) for name, value in function["names"].items()}
        try:
            tree = ast.parse(function["source"])
        except SyntaxError as error:  # newer than the toolchain's Python
            raise _refusal(function, error) from error
        for name in _attributes_of(tree, [n for n, v in scope.items() if v is modules["math"]]):
            if not hasattr(modules["math"], name):
                known = ", ".join(n for n in sorted(vars(modules["math"])) if n[0] != "_")
                raise _refusal(function, f"math.{name} is not supported; these are: {known}")
        ast.increment_lineno(tree, function["line"] - 2)
        exec(compile(tree, function["file"], "exec"), scope)
        loaded.append(dpex.device_func(error_model="numpy")(scope[function["name"]]))
        loaded[-1].described = function
    return loaded


def _numba_type(dtypes: Any) -> types.Type:
    if isinstance(dtypes, tuple):
        return types.BaseTuple.from_types([_numba_type(dtype) for dtype in dtypes])
    return from_dtype(dtypes)


class ScalarFunction:
    """A `device_func` at one signature, whose result has as many fields as `returns`."""

    def __init__(self, function: Any, takes: tuple, returns: Any) -> None:
        arguments, self.function = tuple(map(_numba_type, takes)), function
        try:
            function.compile(arguments)
        except (NumbaError, TypeError, NotImplementedError) as error:
            raise self.refusal(error) from error
        self.compiled = function.overloads[arguments]
        found = self.compiled.signature.return_type
        fields = list(found) if isinstance(found, types.BaseTuple) else [found]
        is_numbers = all(isinstance(f, types.Boolean | types.Integer | types.Float) for f in fields)
        if not is_numbers or len(fields) != len(flatten(returns)):
            needed = ", ".join(map(str, flatten(returns)))
            raise self.refusal(f"it gives {found}, where ({needed}) is needed")
        # These are the result's fields in which a float would be cut to an integer.
        self.truncated = [
            place
            for place, (field, dtype) in enumerate(zip(fields, flatten(returns), strict=True))
            if isinstance(field, types.Float) and dtype.kind in "iu"
        ]

    def refusal(self, reason: object) -> SystemExit:
        return _refusal(self.function.described, reason)

    def __call__(self, *arguments: Any) -> Any:
        signature = self.compiled.signature
        if is_tracing():
            return from_numba(signature.return_type, None)
        context.add_linking_libs([self.compiled.library])
        _, result = context.call_internal_no_propagate(
            builder(), self.compiled.fndesc, signature, [to_numba(a) for a in arguments]
        )
        return from_numba(signature.return_type, result)
