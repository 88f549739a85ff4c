"""The switches that follow from a request and its operands alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.abi.loads import (
    COMPUTABLE,
    LEAVES,
    OPERANDS,
    STORED_TYPES,
    Access,
    Leaf,
    LoadSwitches,
)
from .._kernels.abi.results import BFLOAT16_SIZE, RequestSwitches
from .dtypes import is_bfloat16, real_type
from .problem import Problem
from .requests import Request, Stored


def storage_switches(operands: dict[str, Stored]) -> LoadSwitches:
    """Return the switches that say how each operand's values are stored or computed."""
    formulas = tuple((name, stored.formula) for name, stored in operands.items() if stored.formula)
    computed = sum(1 << COMPUTABLE.index(name) for name, _ in formulas)
    found: dict[str, Any] = {"formulas": formulas, "computed": computed}
    swapped = [name for name, stored in operands.items() if not stored.dtype.isnative]
    found["swapped"] = sum(1 << OPERANDS.index(name) for name in swapped)
    for name, stored in operands.items():
        dtype = stored.formula[-1].dtype if stored.formula else stored.dtype
        found[f"{name}_type"] = STORED_TYPES.index(real_type(dtype).str[1:])
        found[f"{name}_complex"] = int(dtype.kind == "c")
    return LoadSwitches(**{name: found[name] for name in found if name in LoadSwitches._fields})


def load_switches(
    problem: Problem, access_of: Callable[[str], Access] = lambda _: Access.GATHER
) -> LoadSwitches:
    request, operands = problem.request, problem.operands
    accesses: Any = {f"{name}_access": access_of(name) for name in operands if name not in LEAVES}
    leaves = (Leaf(operands[name].dtype, access_of(name)) for name in LEAVES if name in operands)
    return storage_switches(operands)._replace(
        **accesses,
        leaves=tuple(leaves),
        magnitude=request.magnitude,
        tests_nan=int(request.tests_nan),
    )


def size_code(dtype: np.dtype) -> int:
    return BFLOAT16_SIZE if is_bfloat16(dtype) else real_type(dtype).itemsize


def result_sizes(dtypes: dict[int, np.dtype]) -> int:
    return sum(size_code(dtype) << 4 * place for place, dtype in dtypes.items())


def result_switches(request: Request) -> RequestSwitches:
    """Return those of a kernel that has no reducer and reads no operand."""
    sizes = result_sizes({request.place_of(name): dtype for name, dtype in request.results})
    return RequestSwitches(sizes, int(request.unsigned))


def request_switches(request: Request, *, writes_states: bool = False) -> RequestSwitches:
    return result_switches(request)._replace(
        skip_nan=int(request.skip_nan),
        skips_weightless=int(request.skips_weightless),
        marks_empty=int(request.marks_empty),
        exponentiates=int(request.exponentiates),
        initial=int(request.initial is not None and not writes_states),
        has_halvings=int(request.has_halvings),
        writes_states=int(writes_states),
    )
