"""Asking how a call would run."""

from collections.abc import Callable
from typing import Any

from .._execution import calls
from .._planning.plan import Plan
from .docstrings import documented
from .public import apply


@documented
def plan(op: Callable[..., Any], x: Any, *arguments: Any, **options: Any) -> Plan:
    """Show how the call `op(x, *arguments, **options)` would run, without running it.

    What decides the plan is still read, such as the labels of `reduce_groups`.

    Args:
        op: A reduction, a layer, or a function such as `reduce_groups`.
        x: The first argument of `op`. That is the input, or for `reduce_groups` and its relatives,
            the function that they apply.
        *arguments: The other positional arguments of `op`.
        **options: The keyword arguments of `op`.

    Returns:
        A `Plan`, which you can print. For an array that is reduced in pieces, it is the plan of the
        first piece.

    Example:
        >>> plan = sr.plan(sr.var, np.zeros((8, 6, 4)), axis=(1, 2))
        >>> plan.kept, plan.reduced, len(plan.launches)
        ((8,), (24,), 1)
    """
    return apply(op, calls.plan, x, *arguments, **options)
