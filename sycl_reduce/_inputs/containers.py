"""Turning a container into an array without losing what it says about its values."""

from typing import Any

import numpy as np

from .._backends.select import home_of
from . import dlpack

NUMBERS = (bool, int, float, complex, np.generic)


def _split(data: Any) -> tuple[Any, Any]:
    """NumPy would drop a mask here, at any depth of a list."""
    if isinstance(data, NUMBERS) or type(data) is np.ndarray:
        return data, None
    if isinstance(data, list | tuple):
        if all(issubclass(kind, NUMBERS) for kind in set(map(type, data))):
            return data, None
        values, masks = zip(*map(_split, data), strict=True)
        if all(mask is None for mask in masks):
            return values, None
        # The masked constant is a float, which must not widen its neighbours.
        values = tuple(
            False if item is np.ma.masked else v for item, v in zip(data, values, strict=True)
        )
        pairs = zip(values, masks, strict=True)
        return values, [np.broadcast_to(False if m is None else m, np.shape(v)) for v, m in pairs]
    if hasattr(data, "__dask_graph__"):
        data = data.compute()
    is_exported = hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray)
    array = dlpack.on_host(data) if is_exported else np.asanyarray(data)
    # astropy's Masked is an ndarray with a mask, but no MaskedArray.
    return np.asarray(array), getattr(array, "mask", None)


def values_and_mask(data: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The mask is None if the container cannot have one. It may be a single bool."""
    values, mask = _split(data)
    array = np.asarray(values)
    if array.dtype == object and array.ndim == 0 and array.item() is data:
        advice = "; call its toarray()" if hasattr(data, "toarray") else ""
        if not isinstance(data, int):
            raise TypeError(f"expected an array or numbers, not {type(data).__name__}{advice}")
    return array, None if mask is None else np.asarray(mask)


def host_array(data: Any) -> np.ndarray:
    """For an argument whose mask could not be honoured."""
    array, mask = values_and_mask(data)
    if mask is not None and mask.any():
        raise TypeError(
            f"this {type(data).__name__} has masked values, which cannot be skipped here"
        )
    return array


def checked_labels(labels: Any) -> Any:
    """A masked one becomes negative, so that its row is skipped."""
    categories = getattr(getattr(labels, "dtype", None), "categories", None)
    if categories is not None and categories.dtype.kind == "i" and (categories < 0).any():
        raise ValueError(
            f"the category {categories.min()} would be skipped as a negative label: "
            "pass the categorical's codes"
        )
    if home_of(labels) or dlpack.is_foreign(labels):
        return labels
    values, mask = values_and_mask(labels)
    if mask is None or values.dtype.kind not in "iu" or not mask.any():
        return values
    return np.where(mask, -1, values.astype("i8"))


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
