"""xarray's rules for NaNs, dimensions and counts, which the accessor and the patch share."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import xarray

from ..deferred import ours


def skips_nan(data: Any, skipna: bool | None) -> bool:
    return data.dtype.kind in "fc" and (skipna is None or bool(skipna))


def with_enough(result: Any, counts: Any, min_count: int) -> Any:
    """A result of fewer values than that becomes NaN."""
    enough = xarray.core.duck_array_ops.where(counts >= min_count, result, np.nan)
    return enough.astype(result.dtype)


def listed_dims(dim: Any, present: Iterable[Hashable]) -> list[Hashable]:
    """xarray's `dim` argument as a list. None and `...` stand for all that are present."""
    if dim is None or dim is ...:
        return list(present)
    return [dim] if isinstance(dim, str) or not isinstance(dim, Iterable) else list(dim)


def data_along(variable: xarray.Variable, dims: list[Hashable]) -> Any:
    """With an extent of 1 for each dimension that it lacks."""
    ordered = variable.transpose(*(name for name in dims if name in variable.dims))
    return ordered.data[
        tuple(slice(None) if name in variable.dims else None for name in dims) or ...
    ]


def covariance_as_in_xarray(
    run: Callable[..., Any], x: Any, ddof: float, options: dict[str, Any]
) -> Any:
    """xarray's freedom is from the number of pairs, whatever their weights."""
    if not ddof or "weights" not in options:
        return run(ours.covariance, x, ddof=ddof, **options)
    is_pair = (
        (ours.lazy(x) == x) & (ours.lazy(options["y"]) == options["y"]) & options.get("where", True)
    )
    pairs = run(ours.count_nonzero, is_pair)
    biased = run(ours.covariance, x, **options)
    with np.errstate(all="ignore"):
        return (biased * (pairs / (pairs - ddof))).astype(biased.dtype)
