"""The arithmetic of the accessor's methods, with xarray's rules for NaNs and weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xarray.core import duck_array_ops

from ..._functions import totals
from ..._inputs.expressions import lazy
from .arrays import TWINS
from .conventions import covariance_as_in_xarray, skips_nan, with_enough
from .labelled import Run, Statistic


def _mask_of(options: dict[str, Any]) -> dict[str, Any]:
    return {"where": options["where"]} if "where" in options else {}


def plain(op: Callable[..., Any]) -> Statistic:
    return lambda run, x, options: run(op, x, **options)


def twins(name: str) -> Statistic:
    """It is the function of that name, or its twin that skips NaNs."""

    def statistic(run: Run, x: Any, options: dict[str, Any]) -> Any:
        return run(TWINS[name][skips_nan(x, options.pop("skipna", None))], x, **options)

    return statistic


def _with_skipna(x: Any, options: dict[str, Any]) -> dict[str, Any]:
    # Of a pair, the other array may have the NaNs.
    decisive = x if x.dtype.kind in "fc" else options.get("y", x)
    return options | {"skipna": skips_nan(decisive, options.get("skipna"))}


def skipping(op: Callable[..., Any]) -> Statistic:
    return lambda run, x, options: run(op, x, **_with_skipna(x, options))


def total(name: str) -> Statistic:
    def statistic(run: Run, x: Any, options: dict[str, Any]) -> Any:
        min_count, terms = options.pop("min_count", None), x
        if name == "sum" and "weights" in options:
            weights, terms = options.pop("weights"), lazy(x)
            if x.dtype.kind in "iu" and lazy(weights).dtype.kind in "iu":
                # A product of narrow integers would wrap before it is added.
                terms = terms.astype(np.zeros(0, x.dtype).sum().dtype)
            terms = terms * weights
        skips = skips_nan(terms, options.pop("skipna", None))
        result = run(TWINS[name][skips], terms, **options)
        if min_count is None or not skips:
            return result
        return with_enough(result, run(totals.count, x, **_mask_of(options)), min_count)

    return statistic


def extreme(name: str) -> Statistic:
    """A slice with nothing inside the mask is NaN."""

    def statistic(run: Run, x: Any, options: dict[str, Any]) -> Any:
        if "where" not in options:
            return twins(name)(run, x, options)
        mask, skips = lazy(options.pop("where")), skips_nan(x, options.pop("skipna", None))
        result = run(TWINS[name][True], np.where(mask, lazy(x), np.nan), **options)
        if skips or x.dtype.kind != "f":
            return result
        has_nan = run(totals.any, np.where(mask, np.isnan(lazy(x)), False))
        return duck_array_ops.where(has_nan != 0, np.nan, result)

    return statistic


def count(run: Run, x: Any, options: dict[str, Any]) -> Any:
    """In a window, a NaN must not count towards `min_periods` either."""
    if run.kind == "reduce_windows":
        options["where"] = (lazy(x) == x) & options.get("where", True)
    return run(totals.count, x, **options)


def covariance(run: Run, x: Any, options: dict[str, Any]) -> Any:
    ddof = options.pop("ddof", 1)
    return covariance_as_in_xarray(run, x, ddof, _with_skipna(x, options))
