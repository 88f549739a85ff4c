"""Giving a function a prologue, while the function itself stays the same object.

Its code is compiled again from its source, at the same file and lines, as if it read:

    def nanmean(a, axis=None):
        if answer := hook(a, axis):
            if answer.arguments is None:
                return answer.finish(None)
            a, axis = answer.arguments
        ...
        return answer.finish(result) if answer else result

So its identity, signature and pickle are untouched, names that were imported earlier are patched
too, and a call that the hook leaves has no frame of ours on its stack.
"""

import ast
import linecache
from collections.abc import Callable
from inspect import CO_COROUTINE, CO_GENERATOR, CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FunctionType
from typing import Any, NamedTuple

ANSWER, RESULT = "_sycl_reduce_answer", "_sycl_reduce_result"


class Answer(NamedTuple):
    """What a hook returns, unless it returns None and so leaves the call alone."""

    finish: Callable[[Any], Any]  # It is given the body's result, and returns the call's.
    arguments: tuple | None = None  # The body runs on these. With None, it does not run.


class UnpatchableError(Exception):
    """The function is not one that we know, or its source is not at hand."""


def parameters_of(code: CodeType) -> tuple[str, ...]:
    """In the order in which the hook gets their values. `*args` and `**kwargs` come last."""
    starred = bool(code.co_flags & CO_VARARGS) + bool(code.co_flags & CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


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
    # The class gives a method its qualified name, and the cell that `super()` needs.
    owner = f"class {code.co_qualname.split('.')[-2]}:" if "." in code.co_qualname else "if True:"
    return "".join([owner * bool(indent), "\n" * first, *lines[first:end]])


def _compiled(tree: ast.Module, like: CodeType) -> CodeType:
    # With the old flags, `from __future__ import annotations` still holds.
    flags = like.co_flags & 1 << 24
    code = compile(tree, like.co_filename, "exec", flags, dont_inherit=True)
    while code.co_qualname != like.co_qualname:
        inner = [each for each in code.co_consts if isinstance(each, CodeType)]
        if not (named := [each for each in inner if each.co_name in like.co_qualname.split(".")]):
            raise UnpatchableError("it is not defined at the top of a module or a class")
        code = named[-1]
    return code


def _gist(code: CodeType) -> tuple:
    """The instructions themselves depend on what else the module holds."""
    constants = {repr(each) for each in code.co_consts if not isinstance(each, CodeType)}
    return code.co_varnames, code.co_freevars, set(code.co_names), constants


def _statements(text: str, place: ast.stmt) -> list[Any]:
    tree = ast.parse(text)
    for node in ast.walk(tree):
        ast.copy_location(node, place)
    return tree.body


def _finish_returns(block: list[Any]) -> None:
    """Those of the function itself, not of the functions and classes inside it."""
    for number, node in reversed(list(enumerate(block))):
        if isinstance(node, ast.Return):
            text = f"{RESULT} = None\nreturn {ANSWER}.finish({RESULT}) if {ANSWER} else {RESULT}"
            block[number : number + 1] = assignment, _ = _statements(text, node)
            assignment.value = node.value or assignment.value
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for field in ("body", "orelse", "finalbody", "handlers", "cases"):
                _finish_returns(getattr(node, field, []))


def with_prologue(function: FunctionType, hook: Callable[..., Answer | None]) -> CodeType:
    """Code for the function's `__code__`. The hook becomes a private name of its module."""
    old = function.__code__
    if old.co_flags & (CO_GENERATOR | CO_COROUTINE):
        raise UnpatchableError("it is a generator or a coroutine")
    try:
        tree = ast.parse(_source_of(function))
    except SyntaxError as error:
        raise UnpatchableError("its source cannot be read") from error
    if _gist(_compiled(tree, old)) != _gist(old):
        raise UnpatchableError("its source differs from the code that is running")
    definition: Any = tree.body[0]
    definition = definition if isinstance(definition, ast.FunctionDef) else definition.body[0]
    name, listed = (
        f"_sycl_reduce_{old.co_qualname.replace('.', '_')}",
        ", ".join(parameters_of(old)),
    )
    prologue = (
        f"if {ANSWER} := {name}({listed}):\n"
        f"    if {ANSWER}.arguments is None: return {ANSWER}.finish(None)\n"
        f"    {listed}, = {ANSWER}.arguments"
    )
    body = definition.body
    if not isinstance(body[-1], ast.Return):
        body += _statements("return", body[-1])
    _finish_returns(body)
    start = int(ast.get_docstring(definition, clean=False) is not None)
    body[start:start] = _statements(prologue, body[start])
    function.__globals__[name] = hook
    return _compiled(tree, old)
