"""From a call to its job: arrays become views, and the rest becomes a key of the cache."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._backends.select import locator
from .._inputs import dlpack
from .._inputs.computed import Computed, Operand
from .._inputs.containers import RoundedIntegersError
from .._inputs.datasets import unmasked_view
from .._inputs.expressions import Expression, lazy
from .._inputs.views import FORM, View, view_of
from .._ops.operation import Call, Normalisation, Reduction
from .._ops.parts import ByGroup, BySegment, ByWindow
from .._planning.plan import Plan
from .._planning.policy import TilePolicy
from .cache import cached
from .jobs import ReductionJob
from .layers import LayerJob
from .nullable import run_exactly
from .operands import Inputs, compare_units, opened, operand_views

Job = ReductionJob | LayerJob
PLAIN = frozenset([type(None), bool, int, float, str, type, TilePolicy])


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


def _check_layer(inputs: Inputs) -> None:
    if any(isinstance(data, Expression | Computed) for data in inputs.values()):
        raise TypeError("a layer takes arrays, not an Expression")


def _opened(call: Call, inputs: Inputs) -> tuple[Call, Inputs]:
    """The call and its inputs, with datasets as views and masks as `where`."""
    operation, arguments, parts, _ = call
    if isinstance(operation, Normalisation):
        _check_layer(inputs)
        return call, {name: unmasked_view(data) for name, data in inputs.items()}
    if _is_plain(inputs):
        return call, inputs
    inputs = {name: lazy(data) for name, data in inputs.items()}
    compare_units(inputs["x"], arguments)
    if parts:
        operation, inputs, _ = opened(operation, inputs, parts.axis, False)
        return call._replace(operation=operation), inputs
    operation, inputs, axis = opened(operation, inputs, arguments["axis"], arguments["keepdims"])
    return call._replace(operation=operation, arguments=arguments | {"axis": axis}), inputs


def _views(call: Call, inputs: Inputs) -> dict[str, Operand]:
    operation, arguments, *_ = call
    views = operand_views(operation.parameters, inputs, arguments["device"])
    if (out := arguments.get("out")) is not None:
        views["out"] = _out(views["x"], out)
    return views


def _typed(values: Any) -> Any:
    """Equal for arguments that mean the same, where (1,) == (True,) would not be."""
    if isinstance(values, tuple | list):
        return tuple([(type(v), v if type(v) in PLAIN else _typed(v)) for v in values])
    # An array as an option may have changed by the next call, so it matches nothing.
    return values if isinstance(values, Hashable) else object()


def _job(call: Call, views: dict[str, Any], options: dict[str, Any]) -> Job:
    if isinstance(operation := call.operation, Reduction):
        return ReductionJob(call, views, options)
    _check_layer(views)
    return LayerJob(operation, views, options)


def _is_plain(inputs: Inputs) -> bool:
    for data in inputs.values():
        kind: type = type(data)
        if not (data._is_plain if kind is Expression else kind is np.ndarray or locator(kind)):
            return False
    return True


def prepared(call: Call, inputs: Inputs) -> tuple[Job, Any]:
    options = options_of(call)
    views, values = _views(call, inputs), tuple(options.values())
    kinds = tuple(map(type, values))
    if not PLAIN.issuperset(kinds):
        values = _typed(values)
    key: tuple = call.operation, type(call.parts), values, kinds
    for name, view in views.items():
        key += name, view[FORM]
    return cached(key, _job, call, views, options), views


def _lenders(call: Call, inputs: Inputs) -> list[Any]:
    keys = call.parts[0] if isinstance(call.parts, BySegment | ByGroup) else None
    keys = call.parts.groups if isinstance(call.parts, ByWindow) else keys
    given = [*inputs.values(), call.arguments.get("out"), keys]
    arrays = (a for g in given for a in (g._arrays if type(g) is Expression else [g]))
    return list(filter(dlpack.is_foreign, arrays))


def run(call: Call) -> Any:
    if _is_plain(given := call.inputs()) and not call.parts and call.arguments.get("out") is None:
        job, views = prepared(call, given)
        return job.run(call, views)
    try:
        opened_call, inputs = _opened(call, given)
    except RoundedIntegersError as error:
        return run_exactly(call, options_of(call), run, error)
    job, views = prepared(opened_call, inputs)
    try:
        return job.run(opened_call, views)
    finally:
        if (home := views["x"].home) and (lenders := _lenders(call, given)):
            dlpack.give_back(lenders, home)


def plan(call: Call) -> Plan:
    call, inputs = _opened(call, call.inputs())
    job, views = prepared(call, inputs)
    return job.plan(call, views)
