"""Acting when a module is imported, without importing it.

`sycl-reduce run` loads this before the user's program, so it uses only Python's built-in modules.
"""

import sys
from _thread import RLock, get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_actions: "dict[str, list[Callable[[ModuleType], object]]]" = {}
_searches: set[tuple[int, str]] = set()  # by thread and name, since other finders may ask us back
_lock = RLock()

# The threads that work for a patch. Their imports must not run the program's own files.
guarded_threads: set[int] = set()


class HiddenModuleError(Exception):
    """A file beside the program has the name of a standard module that we need."""


class _Loader:
    """It stands in for a module's loader until the module is executed."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        with _lock:
            actions = _actions.pop(module.__spec__.name, [])
        for action in actions:
            action(module)


def _is_beside_program(name: str, spec: "ModuleSpec") -> bool:
    finder = sys.modules["_frozen_importlib_external"].PathFinder
    own = finder.find_spec(name, sys.path[:1])
    return bool(own and own.origin and own.origin == spec.origin)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        is_guarded = get_ident() in guarded_threads and name in sys.stdlib_module_names
        if not (name in _actions or is_guarded) or (search := (get_ident(), name)) in _searches:
            return None
        _searches.add(search)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            _searches.discard(search)
        if spec and is_guarded and _is_beside_program(name, spec):
            raise HiddenModuleError(f"the program's own module {name} hides the standard one")
        if spec and name in _actions and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


def watch_imports() -> None:
    with _lock:
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)


def when_imported(name: str, action: "Callable[[ModuleType], object]") -> None:
    """At once, if the module has been imported already. One that we watch may be halfway there."""
    with _lock:
        if (module := sys.modules.get(name)) is None or name in _actions:
            watch_imports()
            _actions.setdefault(name, []).append(action)
            return
    action(module)
