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


def floats_of(offer: Offer, table: Any, threshold: int) -> np.ndarray:
    """In float64. It is a copy only if the columns are of other types or lie apart."""
    offer.require_size(table_size(table), threshold)
    if table.empty:
        raise LeftError("the table has no value")
    for dtype in [table.dtype] if table.ndim == 1 else set(table.dtypes):
        if not (isinstance(dtype, np.dtype) and dtype.kind in "biuf"):
            raise LeftError(f"the dtype is {dtype}")
    return table.to_numpy(np.float64)


def has_gaps(x: np.ndarray) -> bool:
    return bool(np.isnan(x.min()))


def admit(offer: Offer, x: np.ndarray) -> Admitted:
    """This starts the device, so every cheaper reason to leave a call comes first."""
    admitted = Admitted(offer, x, 0)
    # pandas takes an infinity for a missing value.
    admitted.require_moderate(len(x), 2)
    return admitted
