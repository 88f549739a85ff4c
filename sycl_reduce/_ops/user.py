"""A user's functions as an operation."""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._inputs.arguments import checked_dtype
from .._kernels.catalog import ReducerSpec
from .._planning.problem import Request
from .function_source import FunctionTable
from .operation import Reduction
from .types import F32, I64, U64, Types

MAX_FIELDS = 32


def _itself(state: Any) -> Any:
    return state


def _real(dtype: Any, what: str) -> np.dtype:
    if (dtype := checked_dtype(dtype)).kind == "c":
        raise TypeError(f"{what} must be real or bool, not {dtype}")
    return dtype


def _computed_in(dtype: np.dtype) -> np.dtype:
    return F32 if dtype == np.float16 else dtype


def _bind(
    definition: dict, fields: list[np.dtype], result: np.dtype, types: Types, skipna: bool
) -> Request:
    dtype = _real(types.available(types.dtype), "a user's reducer takes values that")
    value = _computed_in(dtype) if dtype.kind == "f" else U64 if dtype == U64 else I64
    fields, result = list(map(types.available, fields)), types.available(result)
    named = {"value": value.name, "result": _computed_in(result).name}
    source = json.dumps(definition | named | {"fields": [field.name for field in fields]})
    spec = ReducerSpec(
        f"user{hashlib.sha256(source.encode()).hexdigest()[:20]}",
        value.str[1:].replace("u", "i"),
        ("result",),
        tuple((str(n), "i4" if f.kind == "b" else f.str[1:]) for n, f in enumerate(fields)),
        source=source,
    )
    return Request(spec, (("result", result),), skip_nan=bool(skipna) and value.kind == "f")


def operation_of(
    identity: Callable, update: Callable, merge: Callable, finalize: Callable | None, dtype: Any
) -> Reduction:
    if not callable(identity):
        raise TypeError(f"identity must be a function that gives the first state, not {identity!r}")
    start = identity()
    is_tuple = isinstance(start, tuple)
    values = [np.asarray(field) for field in (start if is_tuple else [start])]
    if not 0 < len(values) <= MAX_FIELDS or any(value.ndim for value in values):
        raise ValueError(
            f"a state is a number, or a tuple of 1 to {MAX_FIELDS} numbers, not {start!r}"
        )
    if is_tuple and finalize is None:
        raise TypeError("a state of several fields needs a finalize")
    fields = [_computed_in(_real(value.dtype, "a state's field")) for value in values]
    result, table = _real(values[0].dtype if dtype is None else dtype, "dtype"), FunctionTable()
    definition = {
        "identity": [value.item() for value in values],
        "is_tuple": is_tuple,
        "has_dtype": dtype is not None,
        "roles": [table.add(function) for function in (update, merge, finalize or _itself)],
        "functions": table.entries,
    }
    return Reduction(partial(_bind, definition, fields, result))
