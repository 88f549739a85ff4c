"""From a call to its job: arrays become views, and the rest becomes a key of the cache."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._backends.select import is_plain_array
from .._inputs import dlpack
from .._inputs.computed import Operand, Operands
from .._inputs.containers import RoundedIntegersError
from .._inputs.datasets import unmasked_view
from .._inputs.expressions import Expression, lazy
from .._inputs.views import FORM, View, view_of
from .._ops.operation import Call, Normalisation
from .._planning.plan import Plan
from .._planning.policy import TilePolicy
from .cache import cached
from .flat_scans import copying, needs_flat_copy, scan_of_copy
from .jobs import Job
from .layers import NOT_AN_ARRAY
from .nullable import run_exactly
from .operands import Inputs, compare_units, operand_views, without_masks
from .weighted_counts import as_grouped_sum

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


def _unmasked(call: Call, inputs: Inputs) -> tuple[Call, Inputs]:
    """The call and its inputs, with datasets as views and masks as `where`."""
    operation, arguments, parts, _ = call
    if isinstance(operation, Normalisation):
        if any(isinstance(data, Expression) for data in inputs.values()):
            raise TypeError(NOT_AN_ARRAY)
        return call, {name: unmasked_view(data) for name, data in inputs.items()}
    if _is_plain(inputs):
        return call, inputs
    inputs = {name: lazy(data) for name, data in inputs.items()}
    compare_units(inputs["x"], arguments)
    where = (parts.axis, False) if parts else (arguments["axis"], arguments["keepdims"])
    operation, inputs, axis = without_masks(operation, inputs, *where)
    arguments = arguments if parts else arguments | {"axis": axis}
    return call._replace(operation=operation, arguments=arguments), inputs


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


def _is_plain(inputs: Inputs) -> bool:
    for data in inputs.values():
        kind: type = type(data)
        if not (data._is_plain if kind is Expression else is_plain_array(kind)):
            return False
    return True


def job_of(call: Call, views: Operands) -> Job:
    values = tuple(call.options().values())
    kinds, parts = tuple(map(type, values)), call.parts
    if not PLAIN.issuperset(kinds):
        values = _typed(values)
    key: tuple = call.operation, parts and (type(parts), parts.key), values, kinds
    for name, view in views.items():
        key += name, view[FORM]
    return cached(key, Job, call, views)


def with_views(call: Call, inputs: Inputs) -> tuple[Call, Operands]:
    call, inputs = _unmasked(call, inputs)
    views = _views(call, inputs)
    return call, views | call.parts.tables() if call.parts else views


def _lenders(call: Call, inputs: Inputs) -> list[Any]:
    given = [*inputs.values(), call.arguments.get("out"), call.parts and call.parts.divider]
    arrays = (a for g in given for a in (g._arrays if type(g) is Expression else [g]))
    return list(filter(dlpack.is_foreign, arrays))


def run(call: Call) -> Any:
    if _is_plain(given := call.inputs()) and not call.parts and call.arguments.get("out") is None:
        views: Operands = _views(call, given)
        job = job_of(call, views)
        if "weights" in views and (grouped := as_grouped_sum(call, job.request, job.device, views)):
            return run(grouped)
        return job.run(call, views)
    try:
        plain_call, views = with_views(call, given)
    except RoundedIntegersError as error:
        return run_exactly(call, run, error)
    try:
        job = job_of(plain_call, views)
        if needs_flat_copy(plain_call, views):
            return scan_of_copy(call, run(copying(call, job.request, views)), run)
        return job.run(plain_call, views)
    finally:
        if (home := views["x"].home) and (lenders := _lenders(call, given)):
            dlpack.give_back(lenders, home)


def plan(call: Call) -> Plan:
    plain_call, views = with_views(call, call.inputs())
    job = job_of(plain_call, views)
    if needs_flat_copy(plain_call, views):
        return plan(copying(call, job.request, views))
    if grouped := as_grouped_sum(call, job.request, job.device, views):
        return plan(grouped)
    return job.plan(plain_call, views)
