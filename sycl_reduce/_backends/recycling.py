"""Using a layer's output memory again on the CPU device, once nothing refers to it.

The runtime maps new pages for every large allocation, and clearing them takes as long as the
layer itself. glibc keeps freed blocks of up to 32 MiB for the same reason.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import dpctl
from dpctl.utils import SequentialOrderManager

from .lifetimes import are_done

SMALLEST, LARGEST = 1 << 20, 32 << 20

_blocks: deque[tuple[dpctl.SyclQueue, Any]] = deque(maxlen=2)
_lock = threading.Lock()


def _references(entry: tuple) -> int:
    return sys.getrefcount(entry[1])


_UNUSED = _references((None, object()))


def _others_are_idle(queue: dpctl.SyclQueue) -> bool:
    """dpnp's kernels hold memory with no Python reference, and ours follow only `queue`'s."""
    managers = list(SequentialOrderManager._map.get().items())
    return all(other == queue or are_done(manager.submitted_events) for other, manager in managers)


def take(queue: dpctl.SyclQueue, nbytes: int, allocate: Callable[[], Any]) -> Any:
    """A kept block of this size that is free, or else a new one, which is kept."""
    with _lock:
        for entry in _blocks:
            is_free = entry[0] == queue and _references(entry) == _UNUSED
            if is_free and entry[1].nbytes == nbytes and _others_are_idle(queue):
                return entry[1]
        block = allocate()
        _blocks.append((queue, block))
        return block
