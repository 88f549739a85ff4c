"""The places at which xarray turns to arithmetic, and where we can do that for it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..patches import thresholds
from ..patches.mechanism import Seam
from . import groups, reductions, weights, windows
from .arrays import size_of

REDUCED = min(thresholds.THRESHOLDS[name] for name in ("median", "nanvar"))
ROLLING, WEIGHTED = "xarray.computation.rolling", "xarray.computation.weighted"


def _largest(labelled: Any) -> int:
    """It reads no file and builds no index."""
    if (variable := getattr(labelled, "_variable", labelled)) is labelled and hasattr(
        labelled, "_variables"
    ):
        return max([each.size for each in labelled._variables.values()], default=-1)
    return getattr(variable, "size", -1)


def _sizer(place: int, holder: str = "") -> Callable[[tuple], int]:
    def size(arguments: tuple) -> int:
        if len(arguments) <= place:
            return -1
        return _largest(getattr(arguments[place], holder) if holder else arguments[place])

    return size


def _of_array(arguments: tuple) -> int:
    return size_of(arguments[0]) if arguments else -1


def _of_variable(arguments: tuple) -> int:
    return getattr(arguments[0]._data, "size", -1) if arguments else -1


def _of_pair(arguments: tuple) -> int:
    return max(map(_largest, arguments[:2]), default=-1)


SEAMS = [
    Seam(
        "xarray.core.variable",
        "Variable.reduce",
        reductions.take_reduce,
        _of_variable,
        REDUCED,
        "self func dim axis",
    ),
    Seam(
        "xarray.core.variable",
        "Variable.coarsen",
        reductions.take_coarsen,
        _of_variable,
        REDUCED,
        "self windows func",
    ),
    Seam(
        "xarray.core.variable",
        "Variable.rank",
        reductions.take_rank,
        _of_variable,
        thresholds.RANKED,
        "self dim pct",
    ),
    Seam(
        "xarray.core.nputils",
        "nanquantile",
        partial(reductions.take_quantile, True),
        _of_array,
        REDUCED,
    ),
    Seam(
        "xarray.core.duck_array_ops",
        "quantile",
        partial(reductions.take_quantile, False),
        _of_array,
        REDUCED,
    ),
    Seam(
        "xarray.core.missing",
        "push",
        reductions.take_push,
        _of_array,
        thresholds.FILLED,
        "array n axis",
    ),
    Seam(
        ROLLING,
        "DataArrayRolling._array_reduce",
        windows.take_rolling,
        _sizer(0, "obj"),
        thresholds.ROLLING,
        "self array_agg_func",
    ),
    Seam(
        ROLLING,
        "DataArrayRolling._counts",
        windows.take_counts,
        _sizer(0, "obj"),
        thresholds.ROLLING,
        "self keep_attrs",
    ),
    Seam(
        f"{ROLLING}_exp",
        "apply_ufunc",
        windows.take_decay,
        _sizer(1),
        thresholds.DECAYED,
        "func args",
    ),
    *(
        Seam(
            "xarray.core.groupby",
            f"{kind}GroupByBase.reduce",
            groups.take_groups,
            _sizer(0, "_obj"),
            thresholds.GROUPED,
            "self func dim",
        )
        for kind in ("DataArray", "Dataset")
    ),
    *(
        Seam(
            WEIGHTED,
            f"Weighted._weighted_{name}",
            partial(weights.take_weighted, name),
            _sizer(1),
            thresholds.WEIGHTED,
            "self da dim skipna",
        )
        for name in ("sum", "mean", "var")
    ),
    Seam(
        "xarray.computation.computation",
        "_cov_corr",
        weights.take_pairs,
        _of_pair,
        thresholds.PAIRED,
        "da_a da_b weights dim ddof method",
    ),
    Seam(
        "flox.xarray",
        "groupby_reduce",
        groups.take_flox,
        _of_array,
        thresholds.GROUPED,
        "array by func",
    ),
]
