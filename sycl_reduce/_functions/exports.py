"""The public functions and classes. Importing this takes NumPy and most of the library."""

# ruff: noqa: F401
from .._errors import DeviceError, KernelError
from .._inputs.expressions import Expression, lazy
from .._inputs.grouping import Grouping
from .._inputs.tensor_refs import TensorRefArray
from .._ops.higher_moments import LinregressResult
from .._ops.quantiles import TopKResult
from .._ops.ranks import ModeResult
from .._ops.statistics import Description
from .._planning.plan import Plan
from .._planning.policy import XETLA_PRESETS, TilePolicy
from .collections import reduce_batch, reduce_groups, reduce_segments
from .extremes import (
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
from .higher_moments import correlation, covariance, kurtosis, linregress, skew
from .histograms import bincount, histogram, histogram2d, histogramdd
from .matrices import correlation_matrix, covariance_matrix
from .moments import Moments
from .norms import logsumexp, vecdot, vector_norm
from .plans import plan
from .quantiles import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
    top_k,
)
from .ranks import mode, rank
from .reducer import Reducer
from .running import (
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
from .statistics import (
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
from .totals import all, any, count, count_nonzero, nanprod, nansum, prod, sum
