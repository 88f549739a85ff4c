"""The values of a `Series` or a `DataFrame`, as pandas computes with them."""

from typing import Any

import numpy as np
import pandas

from ...admission import Admitted
from ...mechanism import LeftError, Offer


def table_size(table: Any) -> int:
    if type(table) is pandas.Series:
        return len(table)
    return len(table) * len(table.columns) if type(table) is pandas.DataFrame else -1


def numeric_dtypes(table: Any) -> set[np.dtype]:
    dtypes = {table.dtype} if table.ndim == 1 else set(table.dtypes)
    for dtype in dtypes:
        if not (isinstance(dtype, np.dtype) and dtype.kind in "biuf"):
            raise LeftError(f"the dtype is {dtype}")
    return dtypes


def admitted_floats(offer: Offer, table: Any, threshold: int) -> Admitted:
    """In float64. It is a copy only if the columns are of other types or lie apart."""
    offer.require_size(table_size(table), threshold)
    numeric_dtypes(table)
    return Admitted(offer, table.to_numpy(np.float64), 0)


def has_gaps(x: np.ndarray) -> bool:
    return bool(np.isnan(x.min()))


def require_finite(admitted: Admitted) -> None:
    """This starts the device, so every cheaper reason to leave a call comes first."""
    # pandas takes an infinity for a missing value.
    admitted.require_moderate(len(admitted.data), 2)
