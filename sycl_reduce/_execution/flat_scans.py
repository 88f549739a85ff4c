"""A scan with no axis, of operands that only a copy can flatten. It is two calls."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from .._backends.device import Array
from .._inputs.arguments import check_out
from .._inputs.computed import Operands
from .._inputs.views import flattened
from .._ops.operation import Call, Reduction
from .._ops.windows import Scan, Window
from .._planning.dtypes import value_type
from .._planning.requests import Request


def needs_flat_copy(call: Call, views: Operands) -> bool:
    operation, _, parts, _ = call
    if not (type(parts) is Scan and parts.axis is None and isinstance(operation, Reduction)):
        return False
    is_even = len(views["x"].shape) < 2
    return not (is_even or all(map(flattened, operation.arranged(views, None, False)[0].values())))


def copying(call: Call, request: Request, views: Operands) -> Call:
    """Each value alone is a window. If the result's type would round it, a wider one holds it."""
    scan = call.parts
    assert isinstance(scan, Scan)
    if out := views.get("out"):
        check_out(out.shape, (prod(views["x"].shape) + scan.with_initial,))
    ((_, dtype),), arguments = request.results, call.arguments | {"out": None}
    is_narrowed = arguments.get("dtype") is not None and dtype.kind in "fc"
    if is_narrowed and not np.can_cast(value_type(views["x"].dtype), dtype):
        dtype = request.spec.number_type
    arguments |= {"dtype": dtype} if "dtype" in arguments else {}
    return Call(call.operation, arguments, Window(-1, 0, scan.fill_value, None, (1,)))


def scan_of_copy(call: Call, copy: Array, run: Callable[[Call], Any]) -> Array:
    """The results take the copy's place, where they fit it."""
    assert isinstance(call.parts, Scan)
    flat, arguments = copy.reshape(-1), call.arguments
    is_alike = arguments.get("dtype") is None or arguments["dtype"] == flat.dtype
    if arguments["out"] is None and is_alike and not (call.parts.with_initial or np.ma.isMA(flat)):
        arguments = arguments | {"out": flat}
    return run(
        call._replace(arguments=arguments | {call.operation.arrays["x"]: flat, "where": True})
    )
