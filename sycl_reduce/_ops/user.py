"""A user's functions as an operation."""

import contextlib
import hashlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._kernels.abi.results import MAX_RESULTS
from .._kernels.catalog import GENERAL_TRAVERSALS, USER_REDUCER, ReducerSpec
from .._planning.dtypes import checked_dtype
from .._planning.requests import Request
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


def _tried(finalize: Callable, fields: list[Any], *, is_tuple: bool) -> Any:
    """What it gives in Python, for the identity or else for a state of ones."""
    for state in (tuple(fields), tuple(type(field)(1) for field in fields)):
        # Any real fault is for the compiler to explain.
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            return finalize(state if is_tuple else state[0])
    return None


def _result_types(dtype: Any, tried: Any, first_field: np.dtype) -> Any:
    """A dtype, or a tuple of them."""
    if isinstance(dtype, tuple | list):
        dtypes = dtype
    elif isinstance(tried, tuple):
        dtypes = [np.asarray(value).dtype if dtype is None else dtype for value in tried]
    else:
        return _real(first_field if dtype is None else dtype, "dtype")
    if not 0 < len(dtypes) <= MAX_RESULTS:
        raise ValueError(f"a reducer may give 1 to {MAX_RESULTS} results, not {len(dtypes)}")
    return tuple(_real(each, "dtype") for each in dtypes)


def _bind(
    definition: dict, fields: list[np.dtype], gives: Any, types: Types, skipna: bool
) -> Request:
    if (is_tuple := isinstance(gives, tuple)) and "out" in types.others:
        raise TypeError("out= cannot hold a tuple of results")
    dtype = _real(types.available(types.dtype), "a user's reducer takes values that")
    value = _computed_in(dtype) if dtype.kind == "f" else U64 if dtype == U64 else I64
    fields = list(map(types.available, fields))
    results = {
        f"value{n}": types.available(t) for n, t in enumerate(gives if is_tuple else [gives])
    }
    named = {"value": value.name, "results": [_computed_in(t).name for t in results.values()]}
    source = json.dumps(definition | named | {"fields": [field.name for field in fields]})
    spec = ReducerSpec(
        f"user{hashlib.sha256(source.encode()).hexdigest()[:20]}",
        value.str[1:].replace("u", "i"),
        tuple(results),
        tuple((str(n), "i4" if f.kind == "b" else f.str[1:]) for n, f in enumerate(fields)),
        GENERAL_TRAVERSALS,
        source=source,
        definition=USER_REDUCER,
    )
    request = Request(spec, tuple(results.items()), skip_nan=bool(skipna) and value.kind == "f")
    return request.finished_by(gather=tuple) if is_tuple else request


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
    table, finalize = FunctionTable(), finalize or _itself
    roles = [table.add(function) for function in (update, merge, finalize)]
    tried = _tried(finalize, [value[()] for value in values], is_tuple=is_tuple)
    gives = _result_types(dtype, tried, values[0].dtype)
    definition = {
        "identity": [value.item() for value in values],
        "is_tuple": is_tuple,
        "has_dtype": dtype is not None or isinstance(gives, tuple),
        "roles": roles,
        "functions": table.entries,
    }
    return Reduction(partial(_bind, definition, fields, gives))
