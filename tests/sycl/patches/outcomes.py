"""What a call does, as far as a program can tell."""

import warnings
from collections import Counter
from contextlib import contextmanager

import numpy as np

from sycl_reduce._integrations.patches import report


@contextmanager
def calls_seen():
    events = []
    report.observers.append(observe := lambda event: events.extend([event] * event.calls))
    try:
        yield events
    finally:
        report.observers.remove(observe)


def taken(events):
    return [event.function for event in events if event.outcome == report.TAKEN]


def outcome(call):
    """Its result or exception, and how often it gave each warning from each line."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except Exception as error:
            result = error
    return result, Counter((w.category, str(w.message), w.filename, w.lineno) for w in caught)


# From 2.6 on, NumPy sends these straight to C, so no seam sees them.
COMPILED = ("sum", "prod", "min", "max", "any", "all") * (
    np.lib.NumpyVersion(np.__version__) >= "2.6.0"
)
