"""The switches and arguments that follow from a request and its operands alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.abi import (
    BFLOAT16_SIZE,
    COMPUTABLE,
    LEAVES,
    OPERANDS,
    STORED_TYPES,
    Access,
    Leaf,
    Switches,
)
from .problem import real_type
from .requests import Request, Stored


def operand_switches(operands: dict[str, Stored]) -> dict[str, Any]:
    formulas = tuple((name, stored.formula) for name, stored in operands.items() if stored.formula)
    computed = sum(1 << COMPUTABLE.index(name) for name, _ in formulas)
    found: dict[str, Any] = {"formulas": formulas, "computed": computed}
    swapped = [name for name, stored in operands.items() if not stored.dtype.isnative]
    found["swapped"] = sum(1 << OPERANDS.index(name) for name in swapped)
    for name, stored in operands.items():
        dtype = stored.formula[-1].dtype if stored.formula else stored.dtype
        found[f"{name}_type"] = STORED_TYPES.index(real_type(dtype).str[1:])
        found[f"{name}_complex"] = int(dtype.kind == "c")
    return {name: value for name, value in found.items() if name in Switches._fields}


def access_switches(operands: dict[str, Stored], access_of: Callable[[str], Access]) -> Switches:
    accesses: Any = {f"{name}_access": access_of(name) for name in operands if name not in LEAVES}
    leaves = (Leaf(operands[name].dtype, access_of(name)) for name in LEAVES if name in operands)
    return Switches(
        **{n: accesses[n] for n in accesses if n in Switches._fields}, leaves=tuple(leaves)
    )


def leaf_arguments(operands: dict[str, Stored]) -> dict[str, Any]:
    return {name: operands[name].source for name in LEAVES if name in operands}


def size_code(dtype: np.dtype) -> int:
    return BFLOAT16_SIZE if dtype.kind == "V" else real_type(dtype).itemsize


def result_sizes(dtypes: dict[int, np.dtype]) -> int:
    return sum(size_code(dtype) << 4 * place for place, dtype in dtypes.items())


def request_switches(request: Request, *, writes_states: int) -> dict[str, Any]:
    places = {request.spec.results.index(name): dtype for name, dtype in request.results}
    return {
        "unsigned": int(request.unsigned),
        "exponentiates": int(request.exponentiates),
        "skip_nan": int(request.skip_nan),
        "marks_empty": int(request.marks_empty),
        "initial": int(request.initial is not None and not writes_states),
        "result_sizes": result_sizes(places),
        "writes_states": int(writes_states),
    }


def reading_switches(request: Request, operands: dict[str, Stored], *, writes_states: int) -> Any:
    """Return the switches of a launch that reads the operands."""
    of_request = request_switches(request, writes_states=writes_states)
    loading = {n: int(getattr(request, n)) for n in ("magnitude", "tests_nan", "skips_weightless")}
    return of_request | operand_switches(operands) | loading


def destination(request: Request, plane: int, buffer: str = "states") -> dict[str, Any]:
    """Return the arguments that tell a launch where to write.

    It writes states into `buffer`, with `plane` of them in each field's plane. If `plane` is 0, it
    writes results.
    """
    if plane:
        return {"states": buffer, "states_plane": plane}
    return {f"result{request.spec.results.index(name)}": name for name, _ in request.results}
