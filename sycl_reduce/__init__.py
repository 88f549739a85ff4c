"""Reductions for SYCL devices: one read, at memory speed, with the same bits every run."""

from . import nn
from ._api.collections import reduce_batch, reduce_groups, reduce_segments
from ._api.dropin import patch_dpnp, unpatch_dpnp
from ._api.extremes import (
    argmax,
    argmin,
    max,
    min,
    minmax,
    nanargmax,
    nanargmin,
    nanmax,
    nanmin,
    ptp,
)
from ._api.moments import Moments
from ._api.norms import logsumexp, vecdot, vector_norm
from ._api.plans import plan
from ._api.reducer import Reducer
from ._api.statistics import (
    Description,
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
from ._api.tensor_refs import TensorRefArray
from ._api.totals import all, any, count_nonzero, nanprod, nansum, prod, sum
from ._backends.opencl_setup import register_cpu_runtime as _register_cpu_runtime
from ._errors import DeviceError, KernelError
from ._planning.plan import Plan
from ._planning.policy import XETLA_PRESETS, TilePolicy

__version__ = "0.1.0"

__all__ = [
    "XETLA_PRESETS",
    "Description",
    "DeviceError",
    "KernelError",
    "Moments",
    "Plan",
    "Reducer",
    "TensorRefArray",
    "TilePolicy",
    "all",
    "any",
    "argmax",
    "argmin",
    "average",
    "count_nonzero",
    "describe",
    "logsumexp",
    "max",
    "mean",
    "mean_var",
    "min",
    "minmax",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "nn",
    "patch_dpnp",
    "plan",
    "prod",
    "ptp",
    "reduce_batch",
    "reduce_groups",
    "reduce_segments",
    "std",
    "sum",
    "unpatch_dpnp",
    "var",
    "vecdot",
    "vector_norm",
]

# At import, because the user's next line may be the process's first device query.
_register_cpu_runtime()
