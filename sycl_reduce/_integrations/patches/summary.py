"""The report that a user reads: where a program's time went, and why calls were left."""

import sys
import time
from _thread import RLock, get_ident
from collections import defaultdict
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

from .call_sites import call_site
from .report import FAILED, LEFT, TAKEN, Event, unpatched

MAX_REASON_LENGTH = 90
# A row is folded if it has less than this share of the time, and is not among the first few.
TRIVIAL_SHARE, MIN_ROWS = 0.005, 5


class Row(NamedTuple):
    name: str
    outcome: str
    place: str
    reason: str


@dataclass
class Totals:
    calls: int = 0
    seconds: float = 0
    largest: int = -1


class Digest:
    """An observer of the calls since `start`, which is a reading of `time.perf_counter`."""

    def __init__(self, start: float) -> None:
        self._start, self._lock = start, RLock()
        self._rows: defaultdict[Row, Totals] = defaultdict(Totals)
        self._seconds = dict.fromkeys((TAKEN, LEFT, FAILED), 0.0)
        self._threads: set[int] = set()

    def note(self, event: Event) -> None:
        name, place = call_site()
        reason = " ".join(event.reason.split())[:MAX_REASON_LENGTH]
        with self._lock:
            totals = self._rows[Row(name or event.function, event.outcome, place, reason)]
            self._threads.add(get_ident())
            totals.calls += event.calls
            totals.seconds += event.seconds
            totals.largest = max(totals.largest, event.size)
            self._seconds[event.outcome] += event.seconds

    def _times(self, total: float) -> str:
        taken, left = self._seconds[TAKEN], self._seconds[LEFT] + self._seconds[FAILED]
        calls = f"The total time is {total:.2f} s. Calls that we took had {taken:.2f} s, "
        calls += f"and calls that we left had {left:.2f} s"
        if len(self._threads) > 1:
            return f"{calls}, added over {len(self._threads)} threads."
        return f"{calls}. The other {max(total - taken - left, 0):.2f} s are beyond the patches."

    def _table(self, total: float) -> str:
        shown: list[list[object]] = []
        folded: list[Totals] = []
        for row, totals in sorted(self._rows.items(), key=lambda item: -item[1].seconds):
            is_trivial = totals.seconds < TRIVIAL_SHARE * total and row.outcome != FAILED
            if is_trivial and len(shown) >= MIN_ROWS:
                folded.append(totals)
                continue
            size = f"{totals.largest:,}" * (totals.largest >= 0)
            figures = totals.calls, f"{totals.seconds:.3f}", size
            shown.append([row.name, row.outcome, *figures, row.place, row.reason])
        if folded:
            calls, seconds = sum(t.calls for t in folded), sum(t.seconds for t in folded)
            shown.append([f"({len(folded)} more)", "", calls, f"{seconds:.3f}", "", "", ""])
        headers = ["call", "was", "calls", "seconds", "most values", "line", "reason"]
        sides = ["left"] * 2 + ["right"] * 3 + ["left"] * 2
        tabulate = import_module("tabulate").tabulate
        return str(tabulate(shown, headers, disable_numparse=True, colalign=sides))

    def show(self) -> None:
        total = time.perf_counter() - self._start
        with self._lock:
            table = self._table(total) if self._rows else "No patched function was called."
            lost = [f"{name} is not patched: {why}." for name, why in sorted(unpatched.items())]
            print(self._times(total), table, *lost, sep="\n", file=sys.stderr)
