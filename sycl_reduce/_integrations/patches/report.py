"""Saying what became of the calls that were offered to us."""

import sys
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

TAKEN, LEFT, FAILED = "taken", "left", "failed"
MAX_REASON_LENGTH = 90


class Event(NamedTuple):
    function: str
    outcome: str
    reason: str
    seconds: float
    calls: int  # It is 0 for the time of a call that has been counted already.


observers: list[Callable[[Event], None]] = []
unpatched: dict[str, str] = {}  # why a function has no seam in this process


def tell(function: str, outcome: str, reason: str, seconds: float, calls: int = 1) -> None:
    for observe in observers:
        observe(Event(function, outcome, reason, seconds, calls))


def log(function: str, message: str) -> None:
    """Only if our logger has a level of its own. The root's is for the program's lines."""
    get_logger = getattr(sys.modules.get("logging"), "getLogger", None)
    if get_logger and (logger := get_logger("sycl_reduce")).level:
        logger.info("%s: %s", function, message)


class Report:
    """The calls of each function, and their time, by what became of them."""

    def __init__(self) -> None:
        self.calls: Counter[tuple[str, str, str]] = Counter()
        self.seconds: dict[tuple[str, str, str], float] = {}

    def note(self, event: Event) -> None:
        row = event.function, event.outcome, " ".join(event.reason.split())[:MAX_REASON_LENGTH]
        self.calls[row] += event.calls
        self.seconds[row] = self.seconds.get(row, 0) + event.seconds

    def show(self) -> None:
        rows = [
            (function, outcome, count, self.seconds[function, outcome, reason], reason)
            for (function, outcome, reason), count in sorted(self.calls.items())
        ]
        headers = ["function", "calls were", "calls", "seconds", "reason"]
        table = import_module("tabulate").tabulate(rows, headers, floatfmt=".3f")
        print(table if rows else "No patched function was called.", file=sys.stderr)
        for function, reason in sorted(unpatched.items()):
            print(f"{function} is not patched: {reason}.", file=sys.stderr)


of_process = Report()
