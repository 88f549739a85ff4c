"""The catalog, which is every class in this package that lists its elements, and the primitives."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..catalog import PAIR_TRAVERSALS, PRIMITIVES, ReducerSpec, primitive
from ..dpex.control import trace
from ..packets.packet import I64, constant
from .base import TileReducer


def _definitions() -> dict[tuple[str, str], type[TileReducer]]:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    members = [m for name in names for m in vars(import_module(f".{name}", __package__)).values()]
    return {
        (member.family, element): member
        for member in members
        if isinstance(member, type) and issubclass(member, TileReducer)
        for element in vars(member).get("elements", "").split()
    }


def _fields(state: Any, *path: str) -> Iterator[tuple[str, str]]:
    if not isinstance(state, tuple):
        yield ".".join(path) or "value", state.dtype.str[1:]
        return
    for name, branch in zip(getattr(state, "_fields", range(len(state))), state, strict=True):
        yield from _fields(branch, *path, str(name))


def _gains_in_pairs(spec: ReducerSpec) -> bool:
    """Registers hold a tile only of small states, and the others wait for arithmetic, not loads."""
    is_plain = "panel" in spec.traversals and "normalise_panel" not in spec.traversals
    is_small = spec.state_bytes <= 6 * spec.value_bytes and spec.element[0] != "c"
    return is_plain and is_small and not spec.needs_index


def _spec(kind: type[TileReducer], element: str) -> ReducerSpec:
    reducer = kind(*map(np.dtype, element.split("_")))
    state = trace(lambda: reducer.given(constant(0, I64)).identity(), ())
    spec = ReducerSpec(
        kind.family,
        element,
        reducer.results,
        tuple(_fields(state)),
        reducer.traversals,
        reducer.needs_index,
        reducer.stops_early,
        definition=f"{kind.__module__.partition('.')[2]}.{kind.__name__}",
        steps_quickly=reducer.steps_quickly,
        most_values=reducer.most_values,
    )
    return spec._replace(traversals=spec.traversals + PAIR_TRAVERSALS * _gains_in_pairs(spec))


def catalog() -> list[ReducerSpec]:
    reducers = [_spec(kind, element) for (_, element), kind in sorted(_definitions().items())]
    primitives = [
        primitive(family, element)
        for family, (elements, *_) in PRIMITIVES.items()
        for element in elements.split()
    ]
    return reducers + primitives
