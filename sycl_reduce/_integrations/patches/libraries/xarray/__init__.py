"""The places at which xarray turns to arithmetic on arrays in memory.

Its work on Dask arrays is left to it. Their chunks come to us later, as their tasks run.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

from ... import costs
from ...admission import host_size, size_of
from ...mechanism import Patch, Seam
from . import fits, groups, reductions, weights, windows

FIT = "xarray.core.nputils:least_squares"
ROLLING = "xarray.computation.rolling:DataArrayRolling"
WEIGHTED = "xarray.computation.weighted:Weighted._weighted_"
GROUPS = "xarray.core.groupby:{}GroupByBase.reduce"
FILL, PAIRS = "xarray.core.duck_array_ops:_push", "xarray.computation.computation:_cov_corr"


def _largest(labelled: Any) -> int:
    """It reads no file and builds no index. Dask's arrays count, since that takes no time."""
    if hasattr(labelled, "data_vars"):
        return max((each.size for each in labelled.variables.values()), default=-1)
    return getattr(labelled, "size", -1)


def _private(path: str, take: Any, threshold: int, data_of: Callable[[tuple], Any]) -> Seam:
    return Seam(path, take, _largest, threshold, data_of, is_private=True)


def _holder(name: str) -> Callable[[tuple], Any]:
    return lambda values: getattr(values[0], name)


PATCH = Patch(
    "xarray",
    ("2025.11", "2026.12"),
    [
        Seam("xarray:Variable.reduce", reductions.take_reduce, _largest, costs.SMALLEST),
        Seam("xarray:Variable.coarsen", reductions.take_coarsen, _largest, costs.SMALLEST),
        Seam("xarray:Variable.quantile", reductions.take_quantile, _largest, costs.SMALLEST),
        Seam("xarray:Variable.rank", reductions.take_rank, _largest, costs.RANKED),
        Seam(FILL, windows.take_fill, size_of, costs.ROLLING, is_private=True),
        Seam(FIT, fits.take_line, host_size, costs.FITTED, itemgetter(1), is_private=True),
        _private(f"{ROLLING}._array_reduce", windows.take_rolling, costs.ROLLING, _holder("obj")),
        _private(f"{ROLLING}._counts", windows.take_counts, costs.ROLLING, _holder("obj")),
        *(
            _private(GROUPS.format(kind), groups.take_groups, costs.GROUPED, _holder("_obj"))
            for kind in ("DataArray", "Dataset")
        ),
        *(
            _private(
                WEIGHTED + name, partial(weights.take_weighted, name), costs.WEIGHTED, itemgetter(1)
            )
            for name in ("sum", "mean", "var")
        ),
        _private(
            PAIRS, weights.take_pairs, costs.PAIRED, lambda values: max(values[:2], key=_largest)
        ),
    ],
)
