"""Telling observers what became of the calls that were offered to us."""

import sys
import time
from _thread import _local
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

TAKEN, LEFT, FAILED = "taken", "left", "failed"
LOG_LINES = {TAKEN: "ran in sycl_reduce", LEFT: "left to {library}: ", FAILED: "failed: "}


class Event(NamedTuple):
    function: str  # the seam
    outcome: str
    reason: str
    seconds: float  # without those of the calls inside it that have their own events
    calls: int  # It is 0 for the time of a call that has been counted already.
    size: int  # of the input, or -1


class _Thread(_local):
    seconds = 0.0  # of all its events
    left_call: tuple[int, Any] | None = None  # Holding the frame itself would keep its arrays.


observers: list[Callable[[Event], None]] = []
unpatched: dict[str, str] = {}  # why a function has no seam in this process
_thread = _Thread()


def _is_inside_left_call(frame: FrameType) -> bool:
    """A call that raised never said that it ended, so only the stack can tell."""
    outer = frame.f_back if _thread.left_call else None
    while outer and (id(outer), outer.f_code) != _thread.left_call:
        outer = outer.f_back
    return outer is not None


class OfferedCall:
    """One offered call, from now to its end."""

    def __init__(self, function: str, size: int = -1, *, is_logged: bool = True) -> None:
        self._function, self._size, self._is_logged = function, size, is_logged
        self._start = time.perf_counter() - _thread.seconds

    def _log(self, outcome: str, reason: str) -> None:
        """Only if our logger has a level of its own. The root's is for the program's lines."""
        get_logger = getattr(sys.modules.get("logging"), "getLogger", None)
        if self._is_logged and get_logger and (logger := get_logger("sycl_reduce")).level:
            line = LOG_LINES[outcome].format(library=self._function.partition(".")[0])
            logger.info("%s: %s", self._function, line + reason)

    def _send(self, outcome: str, reason: str, calls: int) -> None:
        seconds = max(time.perf_counter() - _thread.seconds - self._start, 0)
        began = time.perf_counter()
        for observe in observers:
            observe(Event(self._function, outcome, reason, seconds, calls, self._size))
        _thread.seconds += seconds + time.perf_counter() - began

    def tell(self, outcome: str, reason: str = "") -> None:
        self._log(outcome, reason)
        self._send(outcome, reason, calls=1)

    def leave(self, outcome: str, reason: str, frame: FrameType) -> Callable[[Any], Any] | None:
        """It is counted now, as the original may raise. Pass the original's result through this.

        A call that the original makes and that we leave too, as `np.std` calls `x.std`, is part
        of this one.
        """
        if not observers or (outcome == LEFT and _is_inside_left_call(frame)):
            self._log(outcome, reason)
            return None
        self.tell(outcome, reason)
        _thread.left_call = id(frame), frame.f_code

        def finish(result: Any) -> Any:
            _thread.left_call = None
            self._send(outcome, reason, calls=0)
            return result

        return finish
