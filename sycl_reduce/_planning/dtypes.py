"""The types that kernels can read."""

import functools
from typing import Any

import numpy as np

WIDEST = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}


def checked_dtype(dtype: Any) -> np.dtype:
    """Return the dtype in native byte order, or raise TypeError if it cannot be reduced."""
    dtype = np.dtype(dtype)
    if is_bfloat16(dtype):
        raise TypeError("bfloat16 is read as float32, and only layers give it: ask for float32")
    if not 0 < dtype.itemsize <= WIDEST.get(dtype.kind, 0):
        raise TypeError(
            f"cannot reduce dtype {dtype}: only bool, integers, floats of up to 64 bits and "
            "their complex types are supported"
        )
    return dtype if dtype.isnative else dtype.newbyteorder()


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.kind == "V" and dtype.name == "bfloat16"


@functools.lru_cache(maxsize=256)
def value_type(stored: np.dtype) -> np.dtype:
    """Return the type that a stored value has once it has been read."""
    return np.dtype("f4") if is_bfloat16(stored) else checked_dtype(stored)


def real_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
