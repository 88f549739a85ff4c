"""From a call to its job: arrays become views, and the rest becomes a key of the cache."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._inputs.containers import host_array
from .._inputs.views import FORM, View, copied, view_of
from .._ops.operation import Call, Normalisation, Reduction
from .._ops.types import BOOL
from .._planning.plan import Plan
from .._planning.policy import TilePolicy
from .cache import cached
from .collections import JOBS, check_one_input
from .layers import LayerJob
from .reductions import ReductionJob

PLAIN = frozenset([type(None), bool, int, float, str, type, TilePolicy])


def _beside(x: View, data: Any, name: str) -> View:
    """Another operand. Host data follows x to its device."""
    view = view_of(data)
    if view.home is x.home:
        return view
    if x.home is None or view.home is not None:
        raise ValueError(f"{name} and the input are on different queues or devices")
    return copied(view, x.home)


def _mask(x: View, where: Any) -> View:
    mask = _beside(x, where if hasattr(where, "dtype") else host_array(where, BOOL), "where")
    if mask.dtype != BOOL:
        raise TypeError(f"where must be boolean, not {mask.dtype}")
    return mask


def _out(x: View, out: Any) -> View:
    view = view_of(out.view(np.ndarray) if isinstance(out, np.ndarray) else out)
    if (view.home is None) != (x.home is None) or not (view.home or isinstance(out, np.ndarray)):
        raise TypeError(
            f"out must be the same kind of array as the input, not {type(out).__name__}"
        )
    if view.home is not x.home:
        raise ValueError("out and the input are on different queues or devices")
    return view


def options_of(call: Call) -> tuple[Any, dict[str, Any]]:
    """The first input, and the arguments that are not arrays."""
    operation, options = call.operation, call.arguments.copy()
    for name in operation.array_parameters:
        options.pop(name, None)
    if operation.variable in options:
        options[operation.variable] = options[operation.variable] is not None
    return call.arguments[operation.array_parameters[0]], options


def _views(call: Call, first: Any) -> dict[str, View]:
    """By operand, with x first."""
    operation, arguments, parts = call
    views = {"x": (x := view_of(first))}
    for name, parameter in operation.arrays.items():
        if name != "x" and arguments[parameter] is not None:
            views[name] = _beside(x, arguments[parameter], parameter)
    if (where := arguments.get("where", True)) is not True:
        views["mask"] = _mask(x, where)
    if (out := arguments.get("out")) is not None:
        views["out"] = _out(x, out)
    if parts:
        check_one_input(call, f"by {parts.noun}")
        if parts.noun != "member":
            views["keys"] = _beside(x, parts.keys, "the offsets or labels")
    return views


def _typed(values: Any) -> Any:
    """Equal for arguments that mean the same, where (1,) == (True,) would not be."""
    if isinstance(values, tuple | list):
        return tuple([(type(v), v if type(v) in PLAIN else _typed(v)) for v in values])
    # An array as an option may have changed by the next call, so it matches nothing.
    return values if isinstance(values, Hashable) else object()


def _job(call: Call, views: dict[str, View], options: dict[str, Any]) -> Any:
    operation, policy = call.operation, options["policy"]
    if policy is not None and not isinstance(policy, TilePolicy):
        raise TypeError(f"policy must be a TilePolicy, not {policy!r}")
    if isinstance(operation, Reduction):
        return (JOBS[call.parts.noun] if call.parts else ReductionJob)(operation, views, options)
    assert isinstance(operation, Normalisation)
    return LayerJob(operation, views, options)


def prepared(call: Call) -> tuple[Any, dict[str, View]]:
    first, options = options_of(call)
    views, values = _views(call, first), tuple(options.values())
    kinds = tuple(map(type, values))
    if not PLAIN.issuperset(kinds):
        values = _typed(values)
    key: tuple = call.operation, call.parts and call.parts.noun, values, kinds
    for name, view in views.items():
        key += name, view[FORM]
    return cached(key, _job, call, views, options), views


def run(call: Call) -> Any:
    job, views = prepared(call)
    return job.run(call, views)


def plan(call: Call) -> Plan:
    job, views = prepared(call)
    return job.plan(call, views)
