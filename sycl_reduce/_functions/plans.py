"""Asking how a call would run."""

from collections.abc import Callable
from typing import Any

from .._execution import calls
from .._planning.plan import Plan
from .public import apply


def plan(op: Callable[..., Any], x: Any, *arguments: Any, **options: Any) -> Plan:
    """How `op(x, ...)` would run, without running it.

    `op` is a reduction, a layer, or a function such as `reduce_groups`, whose labels are then
    read. For an array that is reduced in pieces, it is the plan of the first piece.

    Example:
        >>> plan = sr.plan(sr.var, np.zeros((8, 6, 4)), axis=(1, 2))
        >>> plan.kept, plan.reduced, len(plan.launches)
        ((8,), (24,), 1)
    """
    return apply(op, calls.plan, x, *arguments, **options)
