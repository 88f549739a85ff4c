"""The catalog, which is every class in this package that lists its elements."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..catalog import ReducerSpec
from ..dpex.control import trace
from ..packets.packet import I64, constant
from .base import Reducer
from .user import UserReducer


def _definitions() -> dict[tuple[str, str], type[Reducer]]:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    members = [m for name in names for m in vars(import_module(f".{name}", __package__)).values()]
    return {
        (member.family, element): member
        for member in members
        if isinstance(member, type) and issubclass(member, Reducer)
        for element in vars(member).get("elements", "").split()
    }


def reducer_for(family: str, element: str, source: str = "") -> Reducer:
    if source:
        return UserReducer(np.dtype(element), source)
    return _definitions()[family, element](*map(np.dtype, element.split("_")))


def _fields(state: Any, *path: str) -> Iterator[tuple[str, str]]:
    if not isinstance(state, tuple):
        yield ".".join(path) or "value", state.dtype.str[1:]
        return
    for name, branch in zip(getattr(state, "_fields", range(len(state))), state, strict=True):
        yield from _fields(branch, *path, str(name))


def _spec(family: str, element: str) -> ReducerSpec:
    reducer = reducer_for(family, element)
    state = trace(lambda: reducer.given(constant(0, I64)).identity(), ())
    traits = reducer.traversals, reducer.needs_index, reducer.stops_early
    return ReducerSpec(family, element, reducer.results, tuple(_fields(state)), *traits)


def catalog() -> list[ReducerSpec]:
    return [_spec(*name) for name in sorted(_definitions())]
