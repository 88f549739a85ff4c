"""Columns of integers that NumPy would round, as it makes floats of them to hold a null."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._inputs.containers import RoundedIntegersError, rounded_floats, without_nulls
from .._ops.operation import Call, Reduction
from .._ops.types import BOOL, F64, I64, Types
from .._planning.order_statistics import Mode

Run = Callable[[Call], Any]


def _with_input(call: Call, x: Any) -> Call:
    return call._replace(arguments=call.arguments | {call.operation.arrays["x"]: x})


def _unmasked(result: Any) -> Any:
    """The caller gave no mask, so the result has one only where an integer has no value."""
    if isinstance(result, tuple):
        fields = list(map(_unmasked, result))
        return result._make(fields) if hasattr(result, "_make") else tuple(fields)
    if not np.ma.isMaskedArray(result):
        return result
    if result.dtype.kind == "f":
        return np.ma.filled(result, np.nan)[()]
    return result if np.ma.is_masked(result) else result.data


def run_exactly(call: Call, run: Run, error: RoundedIntegersError) -> Any:
    """A null is a NaN. Where that is skipped, it is masked instead, and the integers stay."""
    if not isinstance(operation := call.operation, Reduction):
        raise error
    inputs = call.inputs()
    others = {name: BOOL if name == "mask" else F64 for name in inputs if name != "x"}
    of_integers, of_floats = (
        operation.request(Types(dtype, True, others), (), call.options()) for dtype in (I64, F64)
    )
    if not of_integers.spec.element.startswith("i"):  # It computes in floats in any case.
        floats = {operation.parameters[name]: rounded_floats(data) for name, data in inputs.items()}
        return run(call._replace(arguments=call.arguments | floats))
    if (column := without_nulls(inputs["x"])) is None or inputs["x"] is not error.container:
        raise error
    present, is_null = column
    masked = np.ma.masked_all(len(is_null), present.dtype)
    masked[~is_null] = present
    if of_floats.skip_nan:
        return _unmasked(run(_with_input(call, masked)))
    if isinstance(of_floats.statistic, Mode):
        # The nulls count as one value, which loses a tie.
        if np.ma.filled((found := run(_with_input(call, masked))).count >= is_null.sum(), 0).all():
            return _unmasked(found)
    else:
        found = run(_with_input(call, rounded_floats(inputs["x"])))
        if not isinstance(found, tuple) and np.isnan(found).all():  # Each result has met a null.
            return found
    raise error
