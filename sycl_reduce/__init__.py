"""Reductions for SYCL devices: one read, at memory speed, with the same bits every run."""

# ruff: noqa: F403, F405
# `sycl-reduce run` imports this before the user's program starts. So it imports nothing that the
# program could notice, not even `typing`, and the public names are loaded at their first use.
import os as _os
import sys as _sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import nn
    from ._functions.exports import *
    from ._integrations.patches.interface import *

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
    "correlation_matrix",
    "count",
    "count_nonzero",
    "covariance",
    "covariance_matrix",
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
    "patch",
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
    "unpatch",
    "unpatch_dpnp",
    "unpatch_numpy",
    "unpatch_xarray",
    "var",
    "vecdot",
    "vector_norm",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in __all__ and not name.endswith("load_ipython_extension"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import_module("._backends.forks", __name__).check_importable()
        if name == "nn":
            return import_module(".nn", __name__)
        is_patch = "patch" in name or "ipython" in name
        home = "._integrations.patches.interface" if is_patch else "._functions.exports"
        return globals().setdefault(name, getattr(import_module(home, __name__), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _is_starting_a_program() -> bool:
    """Whether this is the command `run`, or the Python that it has started."""
    if _sys.argv[1:2] == ["run"] and len(_sys.orig_argv) > len(_sys.argv):
        command = _os.path.basename(_sys.orig_argv[-len(_sys.argv)])
        if command in (__name__, "sycl-reduce", "sycl-reduce.exe"):
            return True
    return "SYCL_REDUCE_RUN" in _os.environ


# At import, because the user's next line may be the process's first device query. `run` waits
# until its program needs a device.
if not _is_starting_a_program():
    from ._backends.opencl_setup import register_cpu_runtime as _register_cpu_runtime

    _register_cpu_runtime()
