"""What Dask computes from one chunk.

The graph stays Dask's own, so its names and chunks do too, and it runs on workers that lack this
package. Each task is offered to us where it runs, and falls back by itself. The tasks that only
call NumPy, numbagg or flox are offered by those libraries' seams.
"""

from typing import Any

import numpy as np

from ..admission import Admitted, host_size
from ..costs import THRESHOLDS
from ..mechanism import LeftError, Offer, Patch, Seam
from ..reductions import count_empty, reduced
from ..trials import conformed, tiny_like, trial

LONGEST_TRIAL = 1 << 12


def _moments(offer: Offer, x: Any, names: tuple[str, ...], **options: Any) -> dict[str, Any]:
    """The count and those reductions, with the types that Dask gives a chunk's moments."""
    if options["sum"] not in (np.sum, np.nansum) or options["keepdims"] is not True:
        raise LeftError("it is no plain mean or variance")
    prefix = "nan" * (options["sum"] is np.nansum)
    if options["numel"].__name__ != f"{prefix}numel":
        raise LeftError("it counts in its own way")
    admitted = Admitted(offer, x, THRESHOLDS[prefix + names[-1]], floats=True)
    tried = trial(offer, offer.original, tiny_like(x), **options)
    if tried["total"].dtype != x.dtype:
        raise LeftError(f"it asks for {tried['total'].dtype}")
    place = {"axis": options["axis"], "keepdims": True}
    found = {name: reduced(admitted, prefix + name, **place) for name in names}
    counts = reduced(admitted, "count", **place) if prefix else options["numel"](x, **place)
    return found | {
        "n": conformed(tried["n"], counts),
        "total": conformed(tried["total"], found["sum"]),
    }


def take_mean(
    offer: Offer, x: Any, sum: Any, numel: Any, dtype: Any, axis: Any = None, keepdims: Any = False
) -> Any:
    options = {"sum": sum, "numel": numel, "dtype": dtype, "axis": axis, "keepdims": keepdims}
    if sum is np.sum:
        return None
    found = _moments(offer, x, ("sum",), **options)
    return {"n": found["n"], "total": found["total"]}


def take_variance(
    offer: Offer, A: Any, sum: Any, numel: Any, dtype: Any, axis: Any = None, keepdims: Any = False
) -> Any:
    options = {"sum": sum, "numel": numel, "dtype": dtype, "axis": axis, "keepdims": keepdims}
    found = _moments(offer, A, ("sum", "var"), **options)
    squares = np.where(found["n"] > 0, found["var"], 0) * found["n"].astype(A.dtype)
    return {"total": found["total"], "n": found["n"], "M": squares[..., None]}


def take_quantile(offer: Offer, a: Any, q: Any, axis: Any, method: str) -> Any:
    admitted = Admitted(offer, a, THRESHOLDS["nanquantile"], q, floats=True)
    # Dask has two ways, by the length of a slice, so the trial's slices are as long.
    tiny = np.ones([n if number in axis else 1 for number, n in enumerate(a.shape)], a.dtype)
    if method != "linear" or len(axis) == a.ndim or tiny.size > LONGEST_TRIAL:
        return None  # Dask hands these to NumPy.
    tried = trial(offer, offer.original, tiny, q, axis=axis)
    found = reduced(admitted, "nanquantile", q=q, axis=axis).astype(tried.dtype, copy=False)
    if count_empty("nanquantile", found):
        offer.ask(offer.original, tiny * np.nan, q, axis=axis)
    return found


PATCH = Patch(
    "dask",
    ("2025.12", "2026.11"),
    [
        Seam(f"dask.array.reductions:{name}", take, host_size, THRESHOLDS[of], is_private=True)
        for name, take, of in (
            ("mean_chunk", take_mean, "nansum"),
            ("moment_chunk", take_variance, "nanvar"),
            ("_custom_nanquantile", take_quantile, "nanquantile"),
        )
    ],
)
