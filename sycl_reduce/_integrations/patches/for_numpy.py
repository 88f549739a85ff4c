"""Sending NumPy's reductions of large arrays through our kernels."""

import copyreg
import inspect
import pkgutil
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from typing import Any

import numpy as np

from ..._functions import extremes, histograms, quantiles, running, statistics, totals
from . import exactness
from .mechanism import LeftError, Offer, Patch, Seam
from .thresholds import THRESHOLDS

SCANS = "cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod"
REDUCTIONS = {
    name: getattr(module, name)
    for module, names in (
        (totals, "sum nansum prod nanprod any all count_nonzero"),
        (extremes, "min max nanmin nanmax argmin argmax nanargmin nanargmax ptp"),
        (statistics, "mean nanmean var nanvar std nanstd average"),
        (quantiles, "median nanmedian quantile nanquantile percentile nanpercentile"),
        (running, SCANS),
    )
    for name in names.split()
}
ALIASES = {"amin": "min", "amax": "max"}
PASSED_ON = {"axis", "dtype", "keepdims", "ddof", "q", "method", "weights", "include_initial"}

_signature = cache(inspect.signature)


def _given(offer: Offer, arguments: tuple, options: dict[str, Any]) -> dict[str, Any]:
    """By name, and without those that have their default."""
    signature = _signature(offer.original)
    given = signature.bind(*arguments, **options).arguments
    return {n: value for n, value in given.items() if value is not signature.parameters[n].default}


def _check_options(name: str, x: np.ndarray, options: dict[str, Any]) -> None:
    if unknown := sorted(options.keys() - PASSED_ON):
        raise LeftError(f"it has the argument {unknown[0]}")
    if "dtype" in options and np.dtype(options["dtype"]) not in (np.float32, np.float64):
        raise LeftError("its dtype argument is no float32 or float64")
    if "weights" in options:
        exactness.check_plain(weights := options["weights"])
        if name != "average" or weights.dtype.kind != "f":
            raise LeftError("it has weights that we count differently")
    if type(options.get("q", 0)) not in (
        int,
        float,
        list,
        tuple,
        np.ndarray,
        np.float32,
        np.float64,
    ):
        raise LeftError(f"q is a {type(options['q']).__name__}")
    if x.dtype == bool and name not in ("sum", "mean", "count_nonzero", "any", "all", "cumsum"):
        raise LeftError("NumPy has a faster or a different way for bools")
    if np.geterr()["under"] != "ignore":
        raise LeftError("NumPy is to report underflows")


def _trial(offer: Offer, x: np.ndarray, options: dict[str, Any]) -> Any:
    """It shows the result's type and order, and it raises what a bad argument would."""
    tiny = {name: value for name, value in options.items() if name != "ddof"}
    if "weights" in tiny:
        tiny["weights"] = exactness.tiny_like(tiny["weights"])
    return offer.original(exactness.tiny_like(x), **tiny)


def _take_reduction(name: str, offer: Offer, /, *arguments: Any, **named: Any) -> Any:
    options = _given(offer, arguments, named)
    x = options.pop(next(iter(options)))
    options.pop("overwrite_input", None)  # Such an input is undefined afterwards, so it may stay.
    exactness.check_plain(x)
    _check_options(name, x, options)
    if x.dtype.kind != "f":
        # Integers have no NaN, so NumPy's twins are as fast for them as its plain functions.
        offer.require_size(x.size, THRESHOLDS[name.removeprefix("nan")])
    trial, device, is_scan = (
        _trial(offer, x, options),
        exactness.host_device(offer),
        name in SCANS.split(),
    )
    exactness.check_depth(offer, x, axis := options.get("axis"))
    if is_scan and axis is None and not x.flags.c_contiguous and offer.min_size is None:
        raise LeftError("the array must be copied to be flattened")
    result = REDUCTIONS[name](x, **options, device=device)
    # Whatever is not finite in a scan lasts until its end.
    last = np.take(result, -1, axis or 0) if is_scan else result
    if exactness.has_nan_without_warning(name, x, last, device):
        if name == "average" or (options.get("ddof") and not name.startswith("nan")):
            raise LeftError("a NaN may need the original's warning")
        if name.startswith("nan") and x.dtype.kind == "f":
            exactness.warn_of_empty_slices(offer.original, x.dtype, last, options.get("q"))
        elif name.startswith("nan"):
            raise LeftError("a NaN may need the original's warning")
    return exactness.like_a_trial(result, trial)


def _check_samples(samples: list[Any], weights: Any, *, is_flat: bool) -> None:
    for sample in samples if weights is None else [*samples, weights]:
        exactness.check_plain(sample)
        if (
            sample.dtype == bool
            or sample.shape != samples[0].shape
            or (is_flat and sample.ndim != 1)
        ):
            raise LeftError("NumPy has its own rules for bools, and for such shapes")


def _check_bins(bins: Any) -> None:
    """Edges of an array's subclass, such as one with units, are NumPy's to handle."""
    for part in bins if isinstance(bins, list | tuple) else [bins]:
        if (
            not isinstance(part, int | float | np.number | list | tuple)
            and type(part) is not np.ndarray
        ):
            raise LeftError(f"the bins are a {type(part).__name__}")


def _finite(results: Any) -> Any:
    if not np.isfinite(results[0] if isinstance(results, tuple) else results).all():
        raise LeftError("a total that is not finite may need the original's warning")
    return results


def _take_histogram(
    offer: Offer,
    /,
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> Any:
    _check_samples([a], weights, is_flat=False)
    _check_bins(bins)
    if weights is not None and weights.dtype not in (np.float32, np.float64, np.int64):
        raise LeftError("NumPy gives the totals of such weights in their own dtype")
    with np.errstate(all="ignore"):
        device = exactness.host_device(offer)
        return _finite(histograms.histogram(a, bins, range, density, weights, device=device))


def _take_joint(name: str, offer: Offer, /, *arguments: Any, **named: Any) -> Any:
    options = _given(offer, arguments, named)
    if name == "histogram2d":
        samples = [options["x"], options["y"]]
    elif type(sample := options["sample"]) is np.ndarray and sample.ndim == 2:
        samples = list(sample.T)
    else:
        samples = list(sample) if isinstance(sample, list | tuple) else [sample]
    _check_samples(samples, options.get("weights"), is_flat=True)
    _check_bins(options.get("bins", 10))
    with np.errstate(all="ignore"):
        return _finite(getattr(histograms, name)(**options, device=exactness.host_device(offer)))


def _take_bincount(offer: Offer, x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    _check_samples([x], weights, is_flat=True)
    if not np.can_cast(x.dtype, np.intp):
        raise LeftError(f"the dtype is {x.dtype}")
    return histograms.bincount(x, weights, minlength, device=exactness.host_device(offer))


def _size(arguments: tuple) -> int:
    return arguments[0].size if arguments and type(arguments[0]) is np.ndarray else -1


def _points(arguments: tuple) -> int:
    is_list = arguments and isinstance(arguments[0], list | tuple)
    return _size(tuple(arguments[0][:1]) if is_list else arguments)


def _seams() -> list[Seam]:
    takers: dict[str, Callable[..., Any]] = {
        name: partial(_take_reduction, ALIASES.get(name, name)) for name in (*REDUCTIONS, *ALIASES)
    }
    takers |= {name: partial(_take_joint, name) for name in ("histogram2d", "histogramdd")}
    takers |= {"histogram": _take_histogram, "bincount": _take_bincount}
    return [
        Seam(
            "numpy",
            name,
            take,
            _points if name == "histogramdd" else _size,
            THRESHOLDS[ALIASES.get(name, name)],
        )
        for name, take in takers.items()
        if hasattr(np, name)  # NumPy 2.0 has no cumulative_sum.
    ]


def _prepare(undo: ExitStack) -> None:
    """Pickle refuses a function that its name no longer leads to, as an original's does not."""
    if not np.__version__.startswith("2."):
        raise AttributeError(f"its version is {np.__version__}")
    originals = {getattr(np, seam.path): f"numpy:{seam.path}" for seam in _seams()}

    def reduce(function: Any) -> Any:
        return (
            (pkgutil.resolve_name, (originals[function],))
            if function in originals
            else function.__reduce__()
        )

    for kind in set(map(type, originals)) - copyreg.dispatch_table.keys():
        if kind.__module__ == "numpy":
            copyreg.pickle(kind, reduce)
            undo.callback(copyreg.dispatch_table.pop, kind)


NUMPY = Patch("numpy", _seams, _prepare)


def patch_numpy(min_size: int | None = None, device: Any = None) -> AbstractContextManager[Any]:
    """Send NumPy's functions, such as `np.nanmedian` and `np.std`, through our kernels.

    Only large plain arrays are taken, and NumPy gets every call that we cannot do exactly. An
    array's own methods, such as `x.mean()`, cannot be patched. The patch is for the whole process.

    Args:
        min_size: The fewest values for which a call is taken. By default it is a measured figure
            for each function, and 0 takes every call that we can.
        device: The device for host data, which is by default the CPU.

    Returns:
        A context manager. In a `with` statement, the patch lasts to the end of the block.

    Example:
        >>> with sr.patch_numpy(min_size=0):
        ...     print(np.mean(np.full(4, 2e38, "f4")) < np.inf)
        True
    """
    return NUMPY.apply(min_size, device)


def unpatch_numpy() -> None:
    """Give NumPy its own functions back. It does nothing if NumPy is not patched.

    Returns:
        None.

    Example:
        >>> _ = sr.patch_numpy()
        >>> sr.unpatch_numpy()
    """
    NUMPY.end()
