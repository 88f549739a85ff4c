"""Telling whether the kernel sources are those that the pack was built from."""

import ast
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parents[1] / "_kernels"
LOCK = "toolchain.lock"


def _meaning(node: Any) -> Any:
    """A syntax tree, less its docstrings and the empty fields that vary among Pythons."""
    if isinstance(node, list):
        is_text = [isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant) for n in node]
        return [_meaning(item) for item, skip in zip(node, is_text, strict=True) if not skip]
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, _meaning(v)) for name, v in ast.iter_fields(node) if v not in (None, [], ""))
    return type(node).__name__, *fields


def _hash(view: Callable[[str], object]) -> str:
    texts = {p.relative_to(FOLDER).as_posix(): p.read_text("utf-8") for p in FOLDER.rglob("*.py")}
    content = [(FOLDER / LOCK).read_text(), *((name, view(texts[name])) for name in sorted(texts))]
    return hashlib.sha256(repr(content).encode()).hexdigest()


def text_hash() -> str:
    return _hash(str)


def syntax_hash() -> str:
    """Slower, but a comment or a new layout leaves it as it was."""
    return _hash(lambda text: _meaning(ast.parse(text)))
