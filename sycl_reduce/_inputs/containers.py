"""Turning a container into an array without losing what it says about its values."""

from typing import Any

import numpy as np

NUMBERS = (bool, int, float, complex, np.generic)
MASK_ADVICE = "masked arrays are not supported: pass a.data with where=~a.mask"


def _without_mask(data: Any) -> Any:
    """NumPy would drop a mask here, at any depth of a list."""
    if isinstance(data, list | tuple):
        is_flat = all(issubclass(kind, NUMBERS) for kind in set(map(type, data)))
        return data if is_flat else [_without_mask(item) for item in data]
    if isinstance(data, NUMBERS) or type(data) is np.ndarray:
        return data
    if hasattr(data, "__dask_graph__"):
        data = data.compute()
    array = np.asanyarray(data)
    # astropy's Masked is an ndarray with a mask, but no MaskedArray.
    if np.any(getattr(array, "mask", False)):
        raise TypeError(f"this {type(data).__name__} has masked values, and {MASK_ADVICE}")
    return array


def host_array(data: Any, dtype: Any = None) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError(MASK_ADVICE)
    array = np.asarray(_without_mask(data))
    if array.dtype == object and array.ndim == 0 and array.item() is data:
        advice = "; call its toarray()" if hasattr(data, "toarray") else ""
        if not isinstance(data, int):
            raise TypeError(f"expected an array or numbers, not {type(data).__name__}{advice}")
    return array if dtype is None else array.astype(dtype)


def check_labels(labels: Any) -> None:
    categories = getattr(getattr(labels, "dtype", None), "categories", None)
    if categories is not None and categories.dtype.kind == "i" and (categories < 0).any():
        raise ValueError(
            f"the category {categories.min()} would be skipped as a negative label: "
            "pass the categorical's codes"
        )


def as_declared(chunk: Any, dtype: np.dtype) -> Any:
    """A Dask chunk in the dtype that its array claims, if that changes no value."""
    if chunk.dtype == dtype:
        return chunk
    if chunk.dtype.kind != "c" or dtype.kind == "c":
        with np.errstate(all="ignore"):
            converted = chunk.astype(dtype)
            is_kept = (converted == chunk) | (converted != converted)
        if np.can_cast(chunk.dtype, dtype) or is_kept.all():
            return converted
    raise TypeError(
        f"a chunk holds {chunk.dtype} values that its Dask array's {dtype} cannot: "
        "give the array its true dtype"
    )
