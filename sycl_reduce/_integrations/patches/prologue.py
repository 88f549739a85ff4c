"""Giving a function a prologue, while the function itself stays the same object.

Its code is compiled again from its source, at the same file and lines, much as if it read:

    def nanmean(a, axis=None):
        if answer := gate.called(a, axis):
            if answer.arguments is None:
                return answer.finish(None)
            a, axis = answer.arguments
        ...
        return answer.finish(result) if answer else result

So its identity, signature and pickle are untouched, names that were imported earlier are patched
too, and a call that the gate leaves has no frame of ours on its stack.
"""

import ast
import linecache
from collections.abc import Callable
from inspect import CO_COROUTINE, CO_GENERATOR, CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FunctionType
from typing import Any, NamedTuple

ANSWER = "_sycl_reduce_answer"
ADDED_NAMES = {ANSWER, "None", "arguments", "finish", "size"}
ADDED_NAMES |= {"type_of", "plain_type", "floor", "observers", "called"}


class Answer(NamedTuple):
    """What a gate returns, unless it returns None and so leaves the call alone."""

    finish: Callable[[Any], Any]  # It is given the body's result, and returns the call's.
    arguments: tuple | None = None  # The body runs on these. With None, it does not run.


class Gate:
    """The prologue itself lets small arrays pass, since a call would take five times as long."""

    def __init__(self, observers: list, plain_type: type | None = None) -> None:
        self.type_of, self.plain_type, self.floor = type, plain_type, 0  # of the first argument
        self.observers = observers  # While there are any, no call passes.

    def called(self, *values: Any) -> Answer | None:
        raise NotImplementedError


class UnpatchableError(Exception):
    """The function is not one that we know, or its source is not at hand."""


def parameters_of(code: CodeType) -> tuple[str, ...]:
    """In the order in which the gate gets their values. `*args` and `**kwargs` come last."""
    starred = bool(code.co_flags & CO_VARARGS) + bool(code.co_flags & CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def _enclosure_of(code: CodeType) -> str:
    """It gives a closure its cells, and a method its private names and the cell for `super()`."""
    *_, owner, _ = "", *code.co_qualname.split(".")
    if owner == "<locals>":
        return f"def enclosure({', '.join(code.co_freevars)}):"
    return f"class {owner}:" if owner else "if True:"


def _source_of(function: FunctionType) -> str:
    """Only its own lines, since parsing NumPy's whole modules would take ten times as long."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    first, end = code.co_firstlineno - 1, max(end or 0 for _, end, _, _ in code.co_positions())
    if len(lines) < end:
        raise UnpatchableError("its source is missing")
    indent = _indent_of(lines[first])
    while end < len(lines) and (not lines[end].strip() or _indent_of(lines[end]) > indent):
        end += 1
    return "".join([_enclosure_of(code) * bool(indent), "\n", *lines[first:end]])


def _moved(code: CodeType, lines: int) -> CodeType:
    inner = (_moved(each, lines) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_firstlineno=code.co_firstlineno + lines, co_consts=tuple(inner))


def _compiled(tree: ast.Module, like: CodeType) -> CodeType:
    # With the old flags, `from __future__ import annotations` still holds.
    flags = like.co_flags & 1 << 24
    code = compile(tree, like.co_filename, "exec", flags, dont_inherit=True)
    names = "enclosure", *like.co_qualname.split(".")
    while code.co_name != like.co_name:
        inner = [each for each in code.co_consts if isinstance(each, CodeType)]
        if not (named := [each for each in inner if each.co_name in names]):
            raise UnpatchableError("it is defined in a way that we do not know")
        code = named[-1]
    code = code.replace(co_qualname=like.co_qualname)
    return _moved(code, like.co_firstlineno - code.co_firstlineno)


def _spelled(constant: object) -> str:
    """A set's order depends on the hash seed, and on whether it came from a `.pyc` file."""
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)


def _gist(code: CodeType) -> set:
    """Its names and constants. The instructions depend on what else the module holds."""
    constants = (_spelled(each) for each in code.co_consts if not isinstance(each, CodeType))
    return {*code.co_varnames, *code.co_freevars, *code.co_names, *constants}


def _finished(value: ast.expr | None, at: ast.stmt) -> ast.Return:
    """`return answer.finish(value) if answer else value`"""
    place: Any = {"lineno": at.lineno, "end_lineno": at.lineno, "col_offset": at.col_offset}
    place["end_col_offset"] = at.col_offset
    value, answer = value or ast.Constant(None, **place), ast.Name(ANSWER, ast.Load(), **place)
    call = ast.Call(ast.Attribute(answer, "finish", ast.Load(), **place), [value], [], **place)
    return ast.Return(ast.IfExp(answer, call, value, **place), **place)


def _finish_returns(block: list[Any]) -> None:
    """Those of the function itself, not of the functions and classes inside it."""
    for number, node in enumerate(block):
        if isinstance(node, ast.Return):
            block[number] = _finished(node.value, node)
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for field in ("body", "orelse", "finalbody", "handlers", "cases"):
                if inner := getattr(node, field, None):
                    _finish_returns(inner)


def with_prologue(function: FunctionType, gate: Gate) -> CodeType:
    """Code for the function's `__code__`. The gate becomes a private name of its module."""
    old = function.__code__
    if old.co_flags & (CO_GENERATOR | CO_COROUTINE):
        raise UnpatchableError("it is a generator or a coroutine")
    try:
        tree = ast.parse(_source_of(function))
        definition: Any = tree.body[0]
        is_enclosed = getattr(definition, "name", None) != old.co_name
        body = (definition.body[0] if is_enclosed else definition).body
    except (SyntaxError, LookupError, AttributeError) as error:
        raise UnpatchableError("its source cannot be read") from error
    # Wrappers share their code, and each has the name of what it wraps.
    name = "_sycl_reduce_" + "".join(c if c.isalnum() else "_" for c in function.__qualname__)
    parameters = parameters_of(old)
    first, listed = parameters[0], ", ".join(parameters)
    is_small = f"{name}.type_of({first}) is {name}.plain_type and {first}.size < {name}.floor"
    prologue = f"""
if {ANSWER} := None if {is_small} and not {name}.observers else {name}.called({listed}):
    if {ANSWER}.arguments is None: return {ANSWER}.finish(None)
    {listed}, = {ANSWER}.arguments"""
    if not isinstance(body[-1], ast.Return):
        body.append(ast.copy_location(ast.Return(), body[-1]))
    _finish_returns(body)
    has_help = isinstance(body[0], ast.Expr) and isinstance(body[0].value, ast.Constant)
    body.insert(has_help, ast.parse(prologue).body[0])
    new = _compiled(tree, old)
    if new.co_freevars != old.co_freevars or not _gist(new) ^ _gist(old) <= {name, *ADDED_NAMES}:
        raise UnpatchableError("its source differs from the code that is running")
    function.__globals__[name] = gate
    return new
