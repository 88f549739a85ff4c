"""Keeping memory alive while SYCL kernels use it."""

import atexit
import threading
from collections import deque

import dpctl

# A host task frees memory on time, but takes longer than a small reduction. Small arrays wait
# here instead, until a later call finds their kernels done.
SMALL_BYTES = 1 << 22
MAX_WAITING = 16

COMPLETE = {dpctl.event_status_type.complete}

_waiting: deque[tuple[list, object]] = deque()
_lock = threading.Lock()


def _are_done(events: list) -> bool:
    return {event.execution_status for event in events} <= COMPLETE


def hold(queue: dpctl.SyclQueue, events: list, objects: object, nbytes: int) -> list:
    """Keep `objects` until `events` are done. Gives the event of the host task, if one is used."""
    with _lock:
        while _waiting and _are_done(_waiting[0][0]):
            _waiting.popleft()
        if nbytes <= SMALL_BYTES and len(_waiting) < MAX_WAITING:
            _waiting.append((events, objects))
            return []
    return [queue._submit_keep_args_alive(objects, events)]


@atexit.register
def _drain() -> None:
    for events, _ in _waiting:
        dpctl.SyclEvent.wait_for(events)
