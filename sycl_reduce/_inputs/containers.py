"""Turning a container into an array without losing what it says about its values."""

import math
from typing import Any

import numpy as np

from .._backends.select import home_of
from . import dlpack

NUMBERS = (bool, int, float, complex, np.generic)
NULL_METHODS = (("isna", "dropna"), ("is_null", "drop_nulls"), ("is_null", "drop_null"))
MAX_DENSE_BYTES = 1 << 30  # the error for a sparse matrix suggests toarray() up to this size


class RoundedIntegersError(ValueError):
    def __init__(self, container: Any = None) -> None:
        super().__init__(
            "these integers would be rounded to floats, to go beside a null or a column of floats: "
            "drop or fill the nulls, use a function that skips NaNs, or convert to floats yourself"
        )
        self.container = container


def without_nulls(column: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a pandas, Polars or Arrow column's present values, and a mask of its nulls.

    The values keep their type, whereas NumPy's conversion would make floats or objects of integers
    with a null among them. Anything but such a column gives None.
    """
    for is_null, dropped in NULL_METHODS:
        if hasattr(column, is_null) and hasattr(column, dropped) and np.ndim(column) == 1:
            return np.asarray(getattr(column, dropped)()), np.asarray(getattr(column, is_null)())
    return None


def _nulls_as_nan(table: Any, objects: np.ndarray) -> np.ndarray:
    """Turn a table that NumPy has made objects of into numbers, with NaN for nulls, if possible.

    NumPy makes objects of nullable columns, and of columns that differ in type.
    """
    if hasattr(table, "iloc") and objects.ndim == 2 and objects.size:
        columns = [_as_array(table.iloc[:, number]) for number in range(objects.shape[1])]
        return np.stack(columns).T if all(c.dtype.kind in "biufc" for c in columns) else objects
    if (split := without_nulls(table)) is None or split[0].dtype.kind not in "biuf":
        return objects
    values = np.full(len(objects), np.nan)
    values[~split[1]] = split[0]
    return values


def _has_rounded_integers(table: Any, floats: np.ndarray) -> bool:
    """Whether NumPy's floats for a column, or for a table of columns, have changed an integer."""
    is_column = any(hasattr(table, is_null) for is_null, _ in NULL_METHODS) and floats.ndim == 1
    is_table = floats.ndim == 2 and hasattr(table, "columns") and not isinstance(table, np.ndarray)
    kind = getattr(getattr(table, "dtype", None), "kind", None)
    if not (is_column or is_table) or floats.dtype != np.float64 or kind == "f":
        return False
    if is_column:
        columns = [table]
    elif hasattr(table, "iloc"):
        columns = [
            column for _, column in table.items() if getattr(column.dtype, "kind", "i") != "f"
        ]
    else:  # Polars and Arrow
        columns = table.get_columns() if hasattr(table, "get_columns") else table.columns
    for values, _ in filter(None, map(without_nulls, columns)):
        if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
            with np.errstate(invalid="ignore"):
                if (values.astype("f8").astype(values.dtype) != values).any():
                    return True
    return False


def rounded_floats(data: Any) -> Any:
    """The data, but as floats if it has integers that we would not round unasked."""
    if isinstance(data, list | tuple):
        return [item if isinstance(item, NUMBERS) else rounded_floats(item) for item in data]
    is_tabular = hasattr(data, "columns") or any(hasattr(data, name) for name, _ in NULL_METHODS)
    return array if is_tabular and _has_rounded_integers(data, array := _as_array(data)) else data


def _as_array(data: Any) -> np.ndarray:
    is_exported = hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray)
    array = dlpack.on_host(data) if is_exported else np.asanyarray(data)
    return _nulls_as_nan(data, array) if array.dtype == object else array


def _split_off_mask(data: Any) -> tuple[Any, Any]:
    """Return the values and the mask, which NumPy would drop, at any depth of a list."""
    if isinstance(data, NUMBERS) or type(data) is np.ndarray:
        return data, None
    if isinstance(data, list | tuple):
        if all(issubclass(kind, NUMBERS) for kind in set(map(type, data))):
            return data, None
        values, masks = zip(*map(_split_off_mask, data), strict=True)
        if all(mask is None for mask in masks):
            return values, None
        # The masked constant is a float, which must not widen its neighbours.
        values = tuple(
            False if item is np.ma.masked else v for item, v in zip(data, values, strict=True)
        )
        pairs = zip(values, masks, strict=True)
        return values, [np.broadcast_to(False if m is None else m, np.shape(v)) for v, m in pairs]
    # A wrapper, such as Pint's, has this method whatever it holds.
    if hasattr(data, "__dask_graph__") and data.__dask_graph__() is not None:
        data = data.compute()
    if _has_rounded_integers(data, array := _as_array(data)):
        raise RoundedIntegersError(data)
    # astropy's Masked is an ndarray with a mask, but no MaskedArray.
    return np.asarray(array), getattr(array, "mask", None)


def _advice_for_sparse(matrix: Any) -> str:
    values = math.prod(getattr(matrix, "shape", ()))
    if (
        dense_bytes := values * np.dtype(getattr(matrix, "dtype", None)).itemsize
    ) <= MAX_DENSE_BYTES:
        return "; call its toarray()"
    return (
        f"; it would take {dense_bytes / 1e9:,.1f} GB as a dense array, so use its own methods, "
        "or reduce_segments on the data and indptr of its CSR form"
    )


def values_and_mask(data: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a container's values and its mask.

    The mask is None if the container cannot have one, and it may be a single bool.
    """
    values, mask = _split_off_mask(data)
    array = np.asarray(values)
    if array.dtype == object and array.ndim == 0 and array.item() is data:
        advice = _advice_for_sparse(data) if hasattr(data, "toarray") else ""
        if not isinstance(data, int):
            raise TypeError(f"expected an array or numbers, not {type(data).__name__}{advice}")
    return array, None if mask is None else np.asarray(mask)


def host_array(data: Any) -> np.ndarray:
    """Convert an argument whose masked values cannot be skipped. Raise TypeError if it has any."""
    array, mask = values_and_mask(data)
    if mask is not None and mask.any():
        raise TypeError(
            f"this {type(data).__name__} has masked values, which cannot be skipped here"
        )
    return array


def keys_and_mask(keys: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """As `values_and_mask`, but a null is masked, so that integers stay exact."""
    if (split := without_nulls(keys)) is None or not split[1].any():
        return values_and_mask(keys)
    present, is_null = split
    values = np.zeros(len(is_null), present.dtype)
    values[~is_null] = present
    return values, is_null


def checked_labels(labels: Any) -> Any:
    """Return the labels, with masked or null ones made negative so that their rows are skipped."""
    categories = getattr(getattr(labels, "dtype", None), "categories", None)
    if categories is not None and categories.dtype.kind == "i" and (categories < 0).any():
        raise ValueError(
            f"the category {categories.min()} would be skipped as a negative label: "
            "pass the categorical's codes"
        )
    if home_of(labels) or dlpack.is_foreign(labels):
        return labels
    values, mask = keys_and_mask(labels)
    if mask is None or values.dtype.kind not in "iu" or not mask.any():
        return values
    return np.where(mask, -1, values.astype("i8"))


def as_declared(chunk: Any, dtype: np.dtype) -> Any:
    """Cast a chunk to the dtype that its array claims. Raise TypeError if values would be lost."""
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
