"""The one cache: of calls, and of the programs that calls with pieces or parts look up."""

import itertools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from .._backends.device import kernels

T = TypeVar("T")

MAX_ENTRIES = 1024
MAX_KERNELS = 192  # a built kernel lives only as long as some entry that uses it

entries: dict[Hashable, list[Any]] = {}  # each is [its last use, its value]
_clock, _lock = itertools.count(), threading.Lock()


def _make_room() -> None:
    """An eighth goes at a time, which pays for the sorting."""
    for key in sorted(entries, key=lambda key: entries[key][0])[:-1]:
        if len(entries) < MAX_ENTRIES * 7 // 8 and len(kernels) < MAX_KERNELS * 7 // 8:
            break
        del entries[key]


def cached(key: Hashable, make: Callable[..., T], *arguments: Any) -> T:
    if entry := entries.get(key):
        entry[0] = next(_clock)
        return entry[1]
    made = make(*arguments)
    with _lock:
        entries[key] = [next(_clock), made]
        if len(entries) > MAX_ENTRIES or len(kernels) > MAX_KERNELS:
            _make_room()
    return made
