"""Reductions for SYCL devices: one read, at memory speed, with the same bits every run."""

from . import nn
from ._backends.opencl_setup import register_cpu_runtime as _register_cpu_runtime
from ._errors import DeviceError, KernelError
from ._functions.collections import reduce_batch, reduce_groups, reduce_segments
from ._functions.extremes import (
    argmax,
    argmin,
    first,
    last,
    max,
    min,
    minmax,
    nanargmax,
    nanargmin,
    nanmax,
    nanmin,
    ptp,
)
from ._functions.higher_moments import correlation, covariance, kurtosis, linregress, skew
from ._functions.histograms import bincount, histogram, histogram2d, histogramdd
from ._functions.moments import Moments
from ._functions.norms import logsumexp, vecdot, vector_norm
from ._functions.plans import plan
from ._functions.quantiles import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
    top_k,
)
from ._functions.ranks import mode, rank
from ._functions.reducer import Reducer
from ._functions.running import (
    cummax,
    cummin,
    cumprod,
    cumsum,
    cumulative_prod,
    cumulative_sum,
    logcumsumexp,
    nancumprod,
    nancumsum,
    reduce_decayed,
    reduce_prefixes,
    reduce_windows,
)
from ._functions.statistics import (
    average,
    describe,
    mean,
    mean_var,
    nanmean,
    nanstd,
    nanvar,
    std,
    var,
)
from ._functions.totals import all, any, count, count_nonzero, nanprod, nansum, prod, sum
from ._inputs.expressions import Expression, lazy
from ._inputs.grouping import Grouping
from ._inputs.tensor_refs import TensorRefArray
from ._integrations.patches.for_dpnp import patch_dpnp, unpatch_dpnp
from ._integrations.patches.for_numpy import patch_numpy, unpatch_numpy
from ._integrations.patches.for_xarray import patch_xarray, unpatch_xarray
from ._integrations.patches.programs import load_ipython_extension as load_ipython_extension
from ._integrations.patches.programs import unload_ipython_extension as unload_ipython_extension
from ._ops.higher_moments import LinregressResult
from ._ops.quantiles import TopKResult
from ._ops.ranks import ModeResult
from ._ops.statistics import Description
from ._planning.plan import Plan
from ._planning.policy import XETLA_PRESETS, TilePolicy

__version__ = "0.1.0"

__all__ = [
    "XETLA_PRESETS",
    "Description",
    "DeviceError",
    "Expression",
    "Grouping",
    "KernelError",
    "LinregressResult",
    "ModeResult",
    "Moments",
    "Plan",
    "Reducer",
    "TensorRefArray",
    "TilePolicy",
    "TopKResult",
    "all",
    "any",
    "argmax",
    "argmin",
    "average",
    "bincount",
    "correlation",
    "count",
    "count_nonzero",
    "covariance",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "describe",
    "first",
    "histogram",
    "histogram2d",
    "histogramdd",
    "kurtosis",
    "last",
    "lazy",
    "linregress",
    "logcumsumexp",
    "logsumexp",
    "max",
    "mean",
    "mean_var",
    "median",
    "min",
    "minmax",
    "mode",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "nn",
    "patch_dpnp",
    "patch_numpy",
    "patch_xarray",
    "percentile",
    "plan",
    "prod",
    "ptp",
    "quantile",
    "rank",
    "reduce_batch",
    "reduce_decayed",
    "reduce_groups",
    "reduce_prefixes",
    "reduce_segments",
    "reduce_windows",
    "skew",
    "std",
    "sum",
    "top_k",
    "unpatch_dpnp",
    "unpatch_numpy",
    "unpatch_xarray",
    "var",
    "vecdot",
    "vector_norm",
]

# At import, because the user's next line may be the process's first device query.
_register_cpu_runtime()
