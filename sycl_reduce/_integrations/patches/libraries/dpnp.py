"""dpnp's own reductions. The methods of its arrays call these functions, so they follow."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dpnp

from ...deferred import ours
from ..admission import leaving_on
from ..mechanism import LeftError, Offer, Patch, Rerun, Seam

SAME_NAMES = """sum nansum prod nanprod any all min max nanmin nanmax argmin argmax nanargmin
    nanargmax ptp mean nanmean var nanvar std nanstd average vecdot logsumexp median nanmedian
    cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod count_nonzero histogram
    bincount"""
OUR_NAMES = {name: name for name in SAME_NAMES.split()} | {
    "amax": "max",
    "amin": "min",
    "cumlogsumexp": "logcumsumexp",
    "linalg.vecdot": "vecdot",
    "linalg.vector_norm": "vector_norm",
    "linalg.norm": "vector_norm",
}
SECOND_INPUTS = "x2", "weights", "mean"
WARN_OF_NANS = "nanmin", "nanmax", "nanmedian"


def _norm(x: Any, options: dict[str, Any]) -> None:
    """Only some cases of `linalg.norm` are vector norms."""
    axis, order = options.get("axis"), options.get("ord")
    rank = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
    if axis is not None and (x.ndim == 0 or isinstance(axis, list)):
        raise LeftError("dpnp takes no such axis")
    if (order is None and (axis is None or rank in (1, 2))) or (
        order in ("fro", "f") and rank == 2
    ):
        options["ord"] = 2
    elif rank != 1 or isinstance(order, str):
        raise LeftError("this is no vector norm, nor the Frobenius norm")


def _bincount(x: Any, _options: dict[str, Any]) -> None:
    if x.ndim != 1 or x.dtype.kind == "f":
        raise LeftError("dpnp takes only integers along one axis")


def _histogram(x: Any, options: dict[str, Any]) -> None:
    weights = options.get("weights")
    if weights is not None and weights.dtype.kind in "biu" and weights.dtype.itemsize < 8:
        raise LeftError("dpnp gives the totals of narrow integer weights in their own dtype")
    if getattr(options.get("bins"), "sycl_queue", x.sycl_queue) != x.sycl_queue:
        raise LeftError("the bins are on another queue")


def _count_nonzero(_x: Any, options: dict[str, Any]) -> None:
    if "out" in options:
        raise LeftError("dpnp has its own rules for the dtype of out")


# Each refuses what dpnp does differently, and may change the options.
ADAPTERS: dict[str, Callable[[Any, dict[str, Any]], None]] = {
    "linalg.norm": _norm,
    "bincount": _bincount,
    "histogram": _histogram,
    "count_nonzero": _count_nonzero,
}


def take(name: str, _offer: Offer, **options: Any) -> Any:
    x = options.pop(first := next(iter(options)))
    if not isinstance(x, dpnp.ndarray | dpnp.tensor.usm_ndarray):
        raise LeftError("the input is not a dpnp array")
    for second in map(options.get, SECOND_INPUTS):
        if second is not None and getattr(second, "usm_type", None) != x.usm_type:
            raise LeftError("the inputs are in different kinds of memory")
    with leaving_on(TypeError, ValueError, ArithmeticError):
        if name in ADAPTERS:
            ADAPTERS[name](x, options)
        inputs = [x, options.pop("x2")] if "x2" in options else [x]
        result = getattr(ours, OUR_NAMES[name])(*inputs, **options)
    if isinstance(result, dpnp.tensor.usm_ndarray):  # It was given as `out`.
        result = dpnp.asarray(result, copy=False)
    if name in WARN_OF_NANS and x.size and ours.any(dpnp.isnan(result)):
        empty = dpnp.full(1, dpnp.nan, dtype=x.dtype, sycl_queue=x.sycl_queue)
        unset = {"axis": None, "out": None, "initial": None, "where": True}
        return Rerun({first: empty} | unset, result)
    return result


PATCH = Patch(
    "dpnp", ("0.20", "0.20"), [Seam(f"dpnp:{name}", partial(take, name)) for name in OUR_NAMES]
)
