"""From a call to its job: arrays become views, and the rest becomes a key of the cache."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .._inputs.computed import Computed, Expressions, Operand, Operands
from .._inputs.expressions import Expression
from .._inputs.views import FORM, View, copied, view_of
from .._ops.operation import Call, Normalisation, Reduction
from .._planning.plan import Plan
from .._planning.policy import TilePolicy
from .cache import cached
from .collections import JOBS
from .layers import LayerJob
from .reductions import ReductionJob

PLAIN = frozenset([type(None), bool, int, float, str, type, TilePolicy])


def _beside(x: Operand, view: Operand, name: str) -> Operand:
    """Another operand. Host data follows x to its device."""
    if view.home is x.home:
        return view
    if x.home is None or view.home is not None:
        raise ValueError(f"{name} and the input are on different queues or devices")
    assert not isinstance(view, Computed)
    return copied(view, x.home)


def _out(x: Operand, out: Any) -> View:
    view = view_of(out.view(np.ndarray) if isinstance(out, np.ndarray) else out)
    if (view.home is None) != (x.home is None) or not (view.home or isinstance(out, np.ndarray)):
        raise TypeError(
            f"out must be the same kind of array as the input, not {type(out).__name__}"
        )
    if view.home is not x.home:
        raise ValueError("out and the input are on different queues or devices")
    return view


def options_of(call: Call) -> dict[str, Any]:
    """The arguments that are not arrays."""
    operation, options = call.operation, call.arguments.copy()
    for name in operation.array_parameters:
        options.pop(name, None)
    if operation.variable in options:
        options[operation.variable] = options[operation.variable] is not None
    return options


def operand_views(parameters: Mapping[str, str], inputs: dict[str, Any], named_device: Any) -> dict:
    """Of a call's inputs, with x first. `parameters` has their names for errors."""
    views: dict[str, Operand] = {}
    expressions = None
    for name, data in inputs.items():
        x = views.get("x")
        if type(data) is Expression:
            expressions = expressions or Expressions(named_device)
            view: Operand = expressions.view(data._term, x.home if x else None)
        else:
            view = view_of(data)
        views[name] = _beside(x, view, parameters[name]) if x else view
    return views


def _views(call: Call) -> dict[str, Operand]:
    operation, arguments, parts = call
    views = operand_views(operation.parameters, call.inputs(), arguments["device"])
    if (out := arguments.get("out")) is not None:
        views["out"] = _out(views["x"], out)
    if parts and parts.noun != "member":
        views["keys"] = _beside(views["x"], view_of(parts.keys), "the offsets or labels")
    return views


def _typed(values: Any) -> Any:
    """Equal for arguments that mean the same, where (1,) == (True,) would not be."""
    if isinstance(values, tuple | list):
        return tuple([(type(v), v if type(v) in PLAIN else _typed(v)) for v in values])
    # An array as an option may have changed by the next call, so it matches nothing.
    return values if isinstance(values, Hashable) else object()


def _job(call: Call, views: dict[str, Any], options: dict[str, Any]) -> Any:
    operation, policy = call.operation, options["policy"]
    if policy is not None and not isinstance(policy, TilePolicy):
        raise TypeError(f"policy must be a TilePolicy, not {policy!r}")
    if isinstance(operation, Reduction):
        return (JOBS[call.parts.noun] if call.parts else ReductionJob)(operation, views, options)
    assert isinstance(operation, Normalisation)
    if any(type(view) is Computed for view in views.values()):
        raise TypeError("a layer takes arrays, not an Expression")
    return LayerJob(operation, views, options)


def prepared(call: Call) -> tuple[Any, Operands]:
    options = options_of(call)
    views, values = _views(call), tuple(options.values())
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
