"""What a call does, as far as a program can tell."""

import os
import warnings
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pandas as pd

import sycl_reduce as sr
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


def memory_order(x):
    return sorted((axis for axis in range(x.ndim) if x.shape[axis] > 1), key=x.strides.__getitem__)


def assert_same(found, expected):
    assert type(found) is type(expected), found
    if isinstance(expected, Exception):
        assert str(found) == str(expected)
    elif isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, pd.DataFrame | pd.Series):
        check = (
            pd.testing.assert_frame_equal if expected.ndim == 2 else pd.testing.assert_series_equal
        )
        check(found, expected, check_index_type=True, rtol=1e-6, atol=1e-7)
        assert found.attrs == expected.attrs
    elif expected is np.ma.masked:
        assert found is expected
    elif isinstance(expected, np.ma.MaskedArray):
        assert (found.fill_value, found.hardmask) == (expected.fill_value, expected.hardmask)
        assert_same(found.mask, expected.mask)
        assert_same(found.data.copy("K"), expected.data)
    else:
        assert getattr(found, "unit", None) == getattr(expected, "unit", None)
        found, expected = np.asarray(found), np.asarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.flags.writeable == expected.flags.writeable
        assert found.flags.owndata >= expected.flags.owndata
        assert memory_order(found) == memory_order(expected)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=2e-4, atol=1e-6)
        else:
            np.testing.assert_array_equal(found, expected)


def compare(call, library="numpy", *, anywhere=False):
    """It returns whether we took the first call that was offered, or with `anywhere`, any."""
    expected, expected_warnings = outcome(call)
    with sr.patch(library, min_size=0), calls_seen() as events:
        found, found_warnings = outcome(call)
    assert_same(found, expected)
    assert found_warnings == expected_warnings
    return bool(taken(events if anywhere else events[:1]))


def count_taken(library, calls):
    """Each call is source text with the names that it uses, so that a failure shows it."""
    count = 0
    for text, names in calls:
        try:
            count += compare(eval(f"lambda: {text}", names), library, anywhere=True)
        except BaseException as error:
            shown = {name: value for name, value in names.items() if hasattr(value, "shape")}
            error.add_note(f"{text}\nwith {shown}")
            raise
    return count


SEEDS = int(os.environ.get("DIFFERENTIAL_SEEDS", 6))  # Set it for a longer search.

# From 2.6 on, NumPy sends these straight to C, so no seam sees them.
COMPILED = ("sum", "prod", "min", "max", "any", "all") * (
    np.lib.NumpyVersion(np.__version__) >= "2.6.0"
)
