"""The one cache: of calls, and of the programs that calls with pieces or parts look up."""

import itertools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from .._backends.device import kernels

T = TypeVar("T")

MAX_ENTRIES = 1024
MAX_KERNELS = 192  # a built kernel lives only as long as some entry that uses it
MAX_BYTES = 64 << 20
WORD_BYTES = 48  # a Python integer, with its place in a tuple and its copy on the device

entries: dict[Hashable, list[Any]] = {}  # each is [its last use, its value, its Weight]
_weights: dict[int, int] = {}
_clock, _lock = itertools.count(), threading.Lock()


class Weight:
    """Words that count against the cache's bytes for as long as this object lives.

    Each entry has one for its key. Each program has one for its tables, since a job may load its
    program long after it was cached.
    """

    def __init__(self, words: int) -> None:
        self._weights = _weights  # the module's names may be gone first, at exit
        _weights[id(self)] = words * WORD_BYTES

    def __del__(self) -> None:
        del self._weights[id(self)]


def _words_in(key: Any) -> int:
    """A job keeps about a word for each of its key's, such as for each edge of a histogram."""
    if isinstance(key, bytes):
        return len(key) // 4
    return len(key) + sum(_words_in(part) for part in key if isinstance(part, tuple | bytes))


def _is_fuller_than(share: float) -> bool:
    nbytes = sum(_weights.copy().values())
    sizes = (len(entries), MAX_ENTRIES), (len(kernels), MAX_KERNELS), (nbytes, MAX_BYTES)
    return any(size > share * most for size, most in sizes)


def _make_room() -> None:
    """An eighth goes at a time, which pays for the sorting."""
    for key in sorted(entries, key=lambda key: entries[key][0])[:-1]:
        if not _is_fuller_than(7 / 8):
            break
        del entries[key]


def cached(key: Hashable, make: Callable[..., T], *arguments: Any) -> T:
    if entry := entries.get(key):
        entry[0] = next(_clock)
        return entry[1]
    made = make(*arguments)
    with _lock:
        entries[key] = [next(_clock), made, Weight(_words_in((key,)))]
        if _is_fuller_than(1):
            _make_room()
    return made
