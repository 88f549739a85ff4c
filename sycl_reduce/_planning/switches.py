"""The switches and arguments that follow from a request and its operands alone."""

from typing import Any

import numpy as np

from .._kernels.abi import STORED_TYPES, Switches
from .problem import Request, Stored, real_type


def operand_switches(operands: dict[str, Stored]) -> dict[str, int]:
    found = {}
    for name, stored in operands.items():
        found[f"{name}_type"] = STORED_TYPES.index(real_type(stored.dtype).str[1:])
        found[f"{name}_complex"] = int(stored.dtype.kind == "c")
    return {name: value for name, value in found.items() if name in Switches._fields}


def result_sizes(dtypes: dict[int, np.dtype]) -> int:
    return sum(real_type(dtype).itemsize << 4 * place for place, dtype in dtypes.items())


def request_switches(request: Request, *, writes_states: bool) -> dict[str, int]:
    places = {request.spec.results.index(name): dtype for name, dtype in request.results}
    return {
        "unsigned": int(request.unsigned),
        "exponentiates": int(request.exponentiates),
        "skip_nan": int(request.skip_nan),
        "initial": int(request.initial is not None and not writes_states),
        "result_sizes": result_sizes(places),
        "writes_states": int(writes_states),
    }


def reading_switches(request: Request, operands: dict[str, Stored], *, writes_states: bool) -> Any:
    """For a launch that reads the operands."""
    own = request_switches(request, writes_states=writes_states)
    return own | operand_switches(operands) | {"magnitude": request.magnitude}


def destination(request: Request, plane: int, buffer: str = "states") -> dict[str, Any]:
    """The arguments of a launch that writes states with such planes, or for 0, results."""
    if plane:
        return {"states": buffer, "states_plane": plane}
    return {f"result{request.spec.results.index(name)}": name for name, _ in request.results}
