"""Sending dpnp's own reductions through our kernels."""

import inspect
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from importlib import import_module
from typing import Any

from ..._backends import select
from ..._functions import extremes, histograms, norms, quantiles, running, statistics, totals
from .mechanism import Offer, Patch, Seam


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """The cases of `linalg.norm` that are vector norms."""
    rank = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
    is_euclidean = (ord is None and (axis is None or rank in (1, 2))) or (
        ord in ("fro", "f") and rank == 2
    )
    if axis is not None and (x.ndim == 0 or isinstance(axis, list)):
        raise ValueError("dpnp takes no such axis")
    if not is_euclidean and (rank != 1 or isinstance(ord, str)):
        raise ValueError("this is no vector norm, nor the Frobenius norm")
    return norms.vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if is_euclidean else ord)


def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    if x.ndim != 1 or x.dtype.kind == "f":
        raise ValueError("dpnp takes only integers along one axis")
    return histograms.bincount(x, weights, minlength)


def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if weights is not None and weights.dtype.kind in "biu" and weights.dtype.itemsize < 8:
        raise ValueError("dpnp gives the totals of narrow integer weights in their own dtype")
    return histograms.histogram(a, bins, range, density, weights)


def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False, out: Any = None) -> Any:
    if out is not None:
        raise ValueError("dpnp has its own rules for the dtype of out")
    return totals.count_nonzero(a, axis, keepdims=keepdims)


# dpnp's array methods look these functions up on every call, so they follow.
REPLACEMENTS: dict[str, dict[str, Callable[..., Any]]] = {
    "dpnp": {
        "amax": extremes.max,
        "amin": extremes.min,
        "bincount": _bincount,
        "count_nonzero": _count_nonzero,
        "histogram": _histogram,
        "cumlogsumexp": running.logcumsumexp,
        **{
            name: getattr(module, name)
            for module, names in (
                (totals, "sum nansum prod nanprod any all"),
                (extremes, "min max nanmin nanmax argmin argmax nanargmin nanargmax ptp"),
                (statistics, "mean nanmean var nanvar std nanstd average"),
                (norms, "vecdot logsumexp"),
                (quantiles, "median nanmedian"),
                (running, "cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod"),
            )
            for name in names.split()
        },
    },
    "dpnp.linalg": {"norm": _norm, "vecdot": norms.vecdot, "vector_norm": norms.vector_norm},
}
SECOND_INPUTS = ("x2", "weights", "mean")

WARN_OF_NANS = extremes.nanmin, extremes.nanmax, quantiles.nanmedian
_signature = cache(inspect.signature)


def _take(ours: Callable[..., Any], offer: Offer, /, *arguments: Any, **options: Any) -> Any:
    given = _signature(offer.original).bind(*arguments, **options).arguments
    first = next(iter(given.values()))
    if not isinstance(first, select.backend("sycl_arrays").ARRAY_TYPES):
        raise TypeError("the input is not a dpnp array")
    for second in (given.get(parameter) for parameter in SECOND_INPUTS):
        if second is not None and getattr(second, "usm_type", None) != first.usm_type:
            raise TypeError("the inputs are in different kinds of memory")
    if getattr(given.get("bins"), "sycl_queue", first.sycl_queue) != first.sycl_queue:
        raise TypeError("the bins are on another queue")
    result = ours(*arguments, **options)
    dpnp = import_module("dpnp")
    if isinstance(result, dpnp.tensor.usm_ndarray):  # it was given as `out`
        result = dpnp.ndarray._create_from_usm_ndarray(result)
    if ours in WARN_OF_NANS and first.size and totals.any(dpnp.isnan(result)):
        warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=3)
    return result


def _seams() -> list[Seam]:
    return [
        Seam(module, name, partial(_take, ours))
        for module, functions in REPLACEMENTS.items()
        for name, ours in functions.items()
    ]


DPNP = Patch("dpnp", _seams)


def patch_dpnp() -> AbstractContextManager[Any]:
    """Send dpnp's reductions, functions and array methods alike, through sycl_reduce.

    A call that sycl_reduce refuses goes to dpnp's own function. The logger "sycl_reduce" says at
    level INFO which one ran. The patch is for the whole process, but a name that was imported from
    dpnp earlier is not affected.

    Returns:
        A context manager. In a `with` statement, the patch lasts to the end of the block. Otherwise
        it lasts until `unpatch_dpnp` is called.

    Example:
        >>> import dpnp
        >>> with sr.patch_dpnp():
        ...     print(dpnp.full(4, 2e38, dtype="f4").mean() < np.inf)
        True
    """
    select.backend("sycl_arrays")
    return DPNP.apply()


def unpatch_dpnp() -> None:
    """Give dpnp its own functions back. It does nothing if dpnp is not patched.

    Returns:
        None.

    Example:
        >>> _ = sr.patch_dpnp()
        >>> sr.unpatch_dpnp()
    """
    DPNP.end()
