"""A `bincount` with weights is a sum in groups, which the CPU finds in one read."""

from .._backends.device import Device
from .._backends.select import is_plain_array
from .._inputs.computed import Operands
from .._ops.histograms import BINCOUNT
from .._ops.operation import Call
from .._ops.parts import ByGroup
from .._ops.totals import SUM
from .._planning.requests import Request


def as_grouped_sum(call: Call, request: Request, device: Device, views: Operands) -> Call | None:
    """Return the other call, if all the values are counted together and can serve as labels."""
    if call.operation is not BINCOUNT or "weights" not in views or not device.limits.is_cpu:
        return None
    arguments, x = call.arguments, views["x"]
    are_arrays = all(is_plain_array(type(arguments[name])) for name in ("x", "weights"))
    are_alike = len(x.shape) == 1 and views["weights"].shape == x.shape
    is_whole = arguments["axis"] is None and "mask" not in views and not call.parts
    if not (are_arrays and are_alike and is_whole and x.size and x.dtype.kind in "iu"):
        return None
    ((_, dtype),) = request.results
    given = {
        "a": arguments["weights"],
        "axis": None,
        "dtype": dtype,
        "out": None,
        "keepdims": False,
        "initial": None,
        "where": True,
        "exact": False,
        "device": arguments["device"],
        "policy": None,
    }
    return Call(SUM, given, ByGroup(arguments["x"], arguments["bins"], None, 0))
