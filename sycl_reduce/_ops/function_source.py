"""Plain Python functions as data, for a compiler that runs on another version of Python."""

import ast
import inspect
import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from .._kernels.abi.results import MATH_FUNCTIONS

MODULES = {"math": math, "numpy": np}


def _node_of(function: FunctionType) -> tuple[ast.FunctionDef | ast.Lambda, str]:
    code = function.__code__
    try:
        text = "".join(inspect.findsource(function)[0])
    except OSError:
        raise TypeError(
            f"the source of {code.co_name} cannot be found: define it in a file or a notebook"
        ) from None
    places = [(line, column) for line, _, column, end in code.co_positions() if end]

    def holds_the_code(node: ast.AST) -> bool:
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            return (node.name, first) == (code.co_name, code.co_firstlineno)
        if not isinstance(node, ast.Lambda) or node.lineno != code.co_firstlineno:
            return False
        # Several lambdas may share a line.
        start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
        return all(start <= place <= end for place in places)

    # The deepest first, since a lambda also holds the code of those inside it.
    for node in reversed(list(ast.walk(ast.parse(text)))):
        if holds_the_code(node) and isinstance(node, ast.FunctionDef | ast.Lambda):
            return node, text
    raise TypeError(f"the source of {code.co_name} has changed since it was loaded")


def _source_of(function: FunctionType) -> dict[str, Any]:
    """A definition whose body keeps its lines, without decorators or annotations."""
    node, text = _node_of(function)
    if node.args.defaults or node.args.kwonlyargs or node.args.vararg or node.args.kwarg:
        raise TypeError(f"{function.__name__} may have only plain positional parameters")
    names = ", ".join(argument.arg for argument in node.args.posonlyargs + node.args.args)
    if isinstance(node, ast.Lambda):
        body = f" return ({ast.get_source_segment(text, node.body)})"
        line, name = node.body.lineno, "function"
    else:
        first, name = node.body[0], node.name
        lines = text.split("\n")[first.lineno - 1 : node.end_lineno]
        before = lines[0].encode()[: first.col_offset]
        if before.strip():  # the body is on the line of the `def`
            lines[0] = " " + lines[0].encode()[first.col_offset :].decode()
        body, line = "\n".join(lines), first.lineno
    source = f"def {name}({names}):\n{body}\n"
    return {"name": name, "source": source, "file": function.__code__.co_filename, "line": line}


class FunctionTable:
    """Functions in an order where each comes after those that it calls."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self._numbers: dict[FunctionType, int | None] = {}

    def _encoded(self, name: str, value: Any, user: FunctionType) -> tuple[str, Any]:
        if isinstance(value, FunctionType):
            return "function", self.add(value)
        if isinstance(value, tuple):
            return "tuple", [self._encoded(name, item, user) for item in value]
        if isinstance(value, bool | int | float | np.bool_ | np.integer | np.floating):
            return np.asarray(value).dtype.name, np.asarray(value).item()
        known = {**MODULES, **{f"math.{n}": getattr(math, n) for n in MATH_FUNCTIONS}}
        if isinstance(value, type) and issubclass(value, np.number):
            return "name", f"numpy.{np.dtype(value).name}"
        for path, candidate in known.items():
            if value is candidate:
                return "name", path
        raise TypeError(
            f"{user.__name__} uses {name}, a {type(value).__name__}; a reducer may use numbers, "
            "tuples, NumPy's scalar types, other plain functions, and from math: "
            + ", ".join(sorted(MATH_FUNCTIONS))
        )

    def add(self, function: Callable[..., Any]) -> int:
        if not isinstance(function, FunctionType):
            raise TypeError(f"a reducer is made of plain Python functions, not {function!r}")
        if function not in self._numbers:
            self._numbers[function] = None
            entry, outside = _source_of(function), inspect.getclosurevars(function)
            used = {n.id for n in ast.walk(ast.parse(entry["source"])) if isinstance(n, ast.Name)}
            values = {**outside.globals, **outside.nonlocals}
            entry["names"] = {
                n: self._encoded(n, v, function) for n, v in sorted(values.items()) if n in used
            }
            self.entries.append(entry)
            self._numbers[function] = len(self.entries) - 1
        if (number := self._numbers[function]) is None:
            raise TypeError(f"{function.__name__} calls itself, which a kernel cannot")
        return number
