"""Our own functions, imported at their first use. A program of small arrays never needs them."""

from importlib import import_module
from typing import Any

from .._backends.forks import check_importable


class Deferred:
    """A module of this package, by its name within it."""

    def __init__(self, name: str) -> None:
        self._name = f"{__name__.partition('.')[0]}.{name}"

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        check_importable()
        setattr(self, attribute, value := getattr(import_module(self._name), attribute))
        return value


ours = Deferred("_functions.exports")
