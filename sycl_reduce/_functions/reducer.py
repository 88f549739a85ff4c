"""Users' own reducers."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends.device import Array
from .._kernels.catalog import USER_REDUCERS, ReducerSpec
from .._planning.policy import TilePolicy
from .._planning.problem import Recipe
from .arguments import Axes, checked_dtype
from .function_source import FunctionTable
from .recipes import F32, F64, I64, U64, Request, Types
from .sources import source_of

MAX_FIELDS = 32


def _itself(state: Any) -> Any:
    return state


def _real(dtype: Any, what: str) -> np.dtype:
    if (dtype := checked_dtype(dtype)).kind == "c":
        raise TypeError(f"{what} must be real or bool, not {dtype}")
    return dtype


def _computed_in(dtype: np.dtype) -> np.dtype:
    return F32 if dtype == np.float16 else dtype


class Reducer:
    """A reduction of your own, called like `sum`, and an `op` for batches, segments and groups.

    Args:
        identity: Gives the state of no values: a number, or a tuple of them. Their types are the
            state's; a Python float is float64 where the device has it, and an int is int64.
        update: `(state, value)` to the next state. A value is float32, float64 or a 64-bit integer.
        merge: `(state, state)` to one state. It must be associative and commutative.
        finalize: `state` to the result. By default the state, a single number, is the result.
        dtype: The result's dtype. By default that of the state's first field.

    The functions are compiled on first use, which needs `sycl-reduce toolchain`, and cached on
    disk. Numbers that they use from outside are read now.

    Example:
        >>> negatives = sr.Reducer(lambda: 0, lambda n, x: n + (x < 0), lambda a, b: a + b)
        >>> print(negatives([[1.0, -2.0], [-3.0, -4.0]], axis=1))
        [1 2]
    """

    def __init__(
        self,
        identity: Callable[[], Any],
        update: Callable[[Any, Any], Any],
        merge: Callable[[Any, Any], Any],
        finalize: Callable[[Any], Any] | None = None,
        *,
        dtype: Any = None,
    ) -> None:
        if not callable(identity):
            raise TypeError(
                f"identity must be a function that gives the first state, not {identity!r}"
            )
        start = identity()
        is_tuple = isinstance(start, tuple)
        fields = [np.asarray(field) for field in (start if is_tuple else [start])]
        if not 0 < len(fields) <= MAX_FIELDS or any(field.ndim for field in fields):
            raise ValueError(
                f"a state is a number, or a tuple of 1 to {MAX_FIELDS} numbers, not {start!r}"
            )
        if is_tuple and finalize is None:
            raise TypeError("a state of several fields needs a finalize")
        self._fields = [_computed_in(_real(field.dtype, "a state's field")) for field in fields]
        self._dtype = _real(fields[0].dtype if dtype is None else dtype, "dtype")
        table = FunctionTable()
        roles = [table.add(function) for function in (update, merge, finalize or _itself)]
        self._definition = {
            "identity": [field.item() for field in fields],
            "is_tuple": is_tuple,
            "has_dtype": dtype is not None,
            "functions": table.entries,
            "roles": roles,
        }
        self._specs: dict[Types, ReducerSpec] = {}

    def _spec(self, types: Types) -> ReducerSpec:
        dtype = _real(types.available(types.dtype), "a user's reducer takes values that")
        value = _computed_in(dtype) if dtype.kind == "f" else U64 if dtype == U64 else I64
        fields = [types.available(field) for field in self._fields]
        source = json.dumps(
            {
                **self._definition,
                "fields": [field.name for field in fields],
                "value": value.name,
                "result": _computed_in(types.available(self._dtype)).name,
            }
        )
        family = f"user{hashlib.sha256(source.encode()).hexdigest()[:20]}"
        state_bytes = sum(4 if field.kind == "b" else field.itemsize for field in fields)
        element = value.str[1:].replace("u", "i")
        # The functions run lane by lane, so more lanes than this only add code.
        return ReducerSpec(
            family, element, ("result",), state_bytes, 8 if len(fields) == 1 else 4, source
        )

    def __call__(
        self,
        a: Any,
        axis: Axes = None,
        *,
        out: Array = None,
        keepdims: bool = False,
        where: Any = True,
        skipna: bool = False,
        device: Any = None,
        policy: TilePolicy | None = None,
    ) -> Any:
        source = source_of(
            a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
        )
        if source.types not in self._specs:
            self._specs[source.types] = self._spec(source.types)
        spec = self._specs[source.types]
        USER_REDUCERS.setdefault(spec.name, spec)
        results = (("result", source.types.available(self._dtype)),)
        recipe = Recipe(spec.name, results, bool(skipna) and spec.element[0] == "f")
        is_wide = any(source.types.available(field) == F64 for field in self._fields)
        return source.one(Request(recipe, has_fp64_state=is_wide))
