"""Asking how a call would run."""

from collections.abc import Callable
from typing import Any

from .._planning.plan import Plan
from .arguments import checked_op
from .sources import Planned, Watched


def plan(op: Callable[..., Any], x: Any, *arguments: Any, **options: Any) -> Plan:
    """How `op(x, ...)` would run, without running it.

    For an array that is reduced in pieces, it is the plan of the first piece.

    Example:
        >>> plan = sr.plan(sr.var, np.zeros((8, 6, 4)), axis=(1, 2))
        >>> plan.kept, plan.reduced, len(plan.launches)
        ((8,), (24,), 1)
    """
    try:
        checked_op(op)(Watched(x, only_plans=True), *arguments, **options)
    except Planned as planned:
        return planned.plan
    raise TypeError(f"{op!r} is not a reduction")
