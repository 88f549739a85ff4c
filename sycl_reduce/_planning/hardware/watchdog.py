"""Keeping a GPU's launches short. A desktop's watchdog resets one that is busy for 2 s.

Work is counted in steps. A step is one value that one work-item reads and adds to its state. With
every work-item busy, Iris Xe's memory allows about a million steps a second for each.
"""

from collections.abc import Iterable

from ..._kernels.abi.loads import Formula
from ..problem import Limits

MAX_STEPS = 1 << 19  # the most steps of each resident work-item in one submission
# One work-item goes through the whole of a listed window. An H200 takes 0.3 s for this.
MAX_WATCHED_WINDOW = 1 << 18
OPERATIONS_PER_STEP = 4
UNLIMITED = 1 << 62


def steps_per_value(formulas: Iterable[Formula]) -> int:
    operations = sum(
        node.name not in ("array", "scalar") for formula in formulas for node in formula
    )
    return 1 + operations // OPERATIONS_PER_STEP


def most_values(limits: Limits, formulas: Iterable[Formula]) -> int:
    """How many values one work-item may take in a launch."""
    return MAX_STEPS // steps_per_value(formulas) if limits.has_watchdog else UNLIMITED


def longest_window(limits: Limits, formulas: Iterable[Formula]) -> int:
    return MAX_WATCHED_WINDOW // steps_per_value(formulas) if limits.has_watchdog else UNLIMITED


def most_items(limits: Limits, steps: int) -> int:
    """Return how many work-items one submission may have, if each takes `steps` steps.

    The number is always enough to fill the GPU.
    """
    return limits.resident_items * max(1, MAX_STEPS // steps) if limits.has_watchdog else UNLIMITED
