"""Which definitions in the kernel sources a kernel is compiled from, and a hash of just those.

A definition is a top-level function, class, assignment or import. It depends on every top-level
name that it mentions, so the answer may hold too much but never too little. A name that is looked
up from a string is not seen, and must be given as a root.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from .._kernels.catalog import ReducerSpec
from .sources import LOCK, digest

# These turn any kernel into its binaries.
COMPILER_ROOTS = ("worker", "build", "catalog.ReducerSpec")
# What `dpex` registers with Numba acts on kernels that never mention it.
ALWAYS_USED_PACKAGE = "dpex."


def _meaning(node: Any) -> Any:
    """A syntax tree, less its docstrings and the empty fields that vary among Pythons."""
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _is_text(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, _meaning(v)) for name, v in ast.iter_fields(node) if v not in (None, [], ""))
    return type(node).__name__, *fields


def _is_text(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _defined_by(statement: ast.stmt) -> list[str]:
    """Empty for a statement that may change something else, such as `table[key] = value`."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        parts = [node for target in targets for node in ast.walk(target)]
        if not any(isinstance(node, ast.Attribute | ast.Subscript) for node in parts):
            return [node.id for node in parts if isinstance(node, ast.Name)]
    return []


def _imported_by(statement: ast.AST, module: str) -> Iterator[tuple[str, str]]:
    """Pairs of a local name and a dotted one. Those from outside the package start with a dot."""
    if isinstance(statement, ast.Import):
        for alias in statement.names:
            yield alias.asname or alias.name.partition(".")[0], f".{alias.name}"
    elif isinstance(statement, ast.ImportFrom):
        package = module.split(".")[: -statement.level] if statement.level else [""]
        origin = [*package, *filter(None, [statement.module])]
        for alias in statement.names:
            yield alias.asname or alias.name, ".".join([*origin, alias.name])


class Definitions:
    """The kernel sources as a graph of dotted names. A module's name stands for all of it."""

    def __init__(self, texts: dict[str, bytes]) -> None:
        trees = {name: ast.parse(text) for name, text in texts.items() if name != LOCK}
        self.modules = set(trees)
        self.lock = digest(texts[LOCK])
        self.hashes: dict[str, list[str]] = defaultdict(list)
        self.uses: dict[str, set[str]] = defaultdict(set)
        self._hash_from = cache(self._walk_from)  # A family's kernels share their roots.
        self.always_used = {name for name in trees if name.startswith(ALWAYS_USED_PACKAGE)}
        for module, tree in trees.items():
            self._add_module(module, [item for item in tree.body if not _is_text(item)])

    def _add_module(self, module: str, statements: list[ast.stmt]) -> None:
        imports = [pair for statement in statements for pair in _imported_by(statement, module)]
        modules = {name: origin for name, origin in imports if origin in self.modules}
        for name, origin in imports:
            self._add(module, name, origin, {origin})
        for statement in statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                continue
            if not (names := _defined_by(statement)):
                names = ["<statements>"]
                self.always_used.add(f"{module}.<statements>")
            used = set(self._mentioned(statement, module, modules))
            for name in names:
                self._add(module, name, digest(_meaning(statement)), used)

    def _add(self, module: str, name: str, content_hash: str, used: set[str]) -> None:
        self.hashes[f"{module}.{name}"].append(content_hash)
        self.uses[f"{module}.{name}"] |= used
        self.uses[module].add(f"{module}.{name}")

    def _mentioned(self, node: ast.AST, module: str, modules: dict[str, str]) -> Iterator[str]:
        match node:
            case ast.Attribute(value=ast.Name(id=name), attr=member) if name in modules:
                yield f"{modules[name]}.{member}"
            case ast.Name(id=name):
                yield f"{module}.{name}"
            case _:
                yield from (origin for _, origin in _imported_by(node, module))
                for child in ast.iter_child_nodes(node):
                    yield from self._mentioned(child, module, modules)

    def _walk_from(self, *roots: str) -> str:
        reached: set[str] = set()
        waiting = [*roots, *COMPILER_ROOTS, *self.always_used]
        while waiting:
            if (name := waiting.pop()) not in reached:
                reached.add(name)
                waiting += self.uses.get(name, ())
        defined = sorted(reached & self.hashes.keys())
        return digest(self.lock, [(name, self.hashes[name]) for name in defined])

    def of_kernel(self, spec: ReducerSpec, traversal: str) -> str:
        roots = f"entries.{traversal}", f"abi.interfaces.{traversal}", spec.definition
        return digest(spec, traversal, self._hash_from(*roots))

    def of_catalog(self) -> str:
        """The catalog is found by looking through every module of reducers."""
        return self._hash_from(*(name for name in self.modules if name.startswith("reducers.")))
