"""The places at which xarray turns to arithmetic on arrays in memory.

Its work on Dask arrays is left to it. Their chunks come to us later, as their tasks run.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from ... import costs
from ...admission import size_of
from ...mechanism import Patch, Seam
from . import groups, reductions, weights, windows

REDUCED = min(costs.THRESHOLDS[name] for name in ("median", "nanvar"))
ROLLING = "xarray.computation.rolling:DataArrayRolling"
WEIGHTED = "xarray.computation.weighted:Weighted._weighted_"
GROUPS = "xarray.core.groupby:{}GroupByBase.reduce"
FILL, PAIRS = "xarray.core.duck_array_ops:_push", "xarray.computation.computation:_cov_corr"


def _largest(labelled: Any) -> int:
    """It reads no file and builds no index. Dask's arrays count, since that takes no time."""
    if hasattr(labelled, "data_vars"):
        return max((each.size for each in labelled.variables.values()), default=-1)
    return getattr(labelled, "size", -1)


def _sizer(place: int, holder: str = "") -> Callable[[tuple], int]:
    return lambda values: _largest(getattr(values[place], holder) if holder else values[place])


def _of_variable(values: tuple) -> int:
    return values[0].size


def _of_pair(values: tuple) -> int:
    return max(map(_largest, values[:2]))


_private = partial(Seam, is_private=True)

PATCH = Patch(
    "xarray",
    ("2025.11", "2026.12"),
    [
        Seam("xarray:Variable.reduce", reductions.take_reduce, _of_variable, REDUCED),
        Seam("xarray:Variable.coarsen", reductions.take_coarsen, _of_variable, REDUCED),
        Seam("xarray:Variable.quantile", reductions.take_quantile, _of_variable, REDUCED),
        Seam("xarray:Variable.rank", reductions.take_rank, _of_variable, costs.RANKED),
        _private(FILL, windows.take_fill, lambda values: size_of(values[0]), costs.FILLED),
        _private(f"{ROLLING}._array_reduce", windows.take_rolling, _sizer(0, "obj"), costs.ROLLING),
        _private(f"{ROLLING}._counts", windows.take_counts, _sizer(0, "obj"), costs.ROLLING),
        *(
            _private(path, groups.take_groups, _sizer(0, "_obj"), costs.GROUPED)
            for path in (GROUPS.format("DataArray"), GROUPS.format("Dataset"))
        ),
        *(
            _private(
                WEIGHTED + name, partial(weights.take_weighted, name), _sizer(1), costs.WEIGHTED
            )
            for name in ("sum", "mean", "var")
        ),
        _private(PAIRS, weights.take_pairs, _of_pair, costs.PAIRED),
    ],
)
