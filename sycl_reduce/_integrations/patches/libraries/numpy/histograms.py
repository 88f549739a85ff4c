"""NumPy's histograms."""

from functools import partial
from typing import Any

import numpy as np

from ....deferred import ours
from ... import costs
from ...admission import Admitted, host_size, leaving_on, only
from ...costs import THRESHOLDS
from ...mechanism import LeftError, Offer, Seam
from ...trials import conformed, trial


def _check_bins(bins: Any) -> None:
    """Edges of an array's subclass, such as one with units, are NumPy's to handle."""
    for part in bins if isinstance(bins, list | tuple) else [bins]:
        if type(part) is np.ndarray and part.dtype.char in "bBhHiIlLqQfd":
            continue
        if isinstance(part, list | tuple):
            _check_bins(part)
        elif not isinstance(part, int | float | np.integer | np.float32):
            raise LeftError(f"the bins or the range have a {type(part).__name__}")


def _like_each(tried: Any, found: Any) -> Any:
    if isinstance(tried, tuple | list):
        return type(tried)(map(_like_each, tried, found))
    return conformed(tried, found)


def _histogram(name: str, offer: Offer, samples: list[Any], options: dict[str, Any]) -> Any:
    options = only(options, "bins", "range", "density", "weights")
    weights = [options.pop("weights")] if "weights" in options else []
    admitted = Admitted(offer, samples[0], THRESHOLDS[name], *samples[1:], *weights, swapped=True)
    for array in (*samples, *weights):
        if array.dtype == bool or array.shape != samples[0].shape:
            raise LeftError("NumPy has its own rules for bools, and for such shapes")
    if name != "histogram" and samples[0].ndim != 1:
        raise LeftError("NumPy has its own rules for such shapes")
    if any(array.dtype not in (np.float32, np.float64, np.int64) for array in weights):
        raise LeftError("NumPy gives the totals of such weights in their own dtype")
    _check_bins([options.get("bins", 10), options.get("range", [])])

    def call(function: Any, arrays: list[Any]) -> Any:
        given = arrays[: len(samples)]
        extra = {"weights": arrays[-1]} if weights else {}
        return function(*([given] if name == "histogramdd" else given), **options, **extra)

    tried = call(
        partial(trial, offer, offer.original), [np.ones(2, a.dtype) for a in (*samples, *weights)]
    )
    costs.check_gain_of_bins(offer, samples[0].size, tried[0])
    for array in weights:
        admitted.require_moderate(array.size, values=array)
    # It refuses a range that is not finite, or that is too narrow for its bins.
    with np.errstate(all="ignore"), leaving_on(ValueError):
        found = call(partial(admitted.run, getattr(ours, name)), [*samples, *weights])
    if not np.isfinite(found[0]).all():
        raise LeftError("a total that is not finite may need the original's warning")
    return _like_each(tried, found)


def take_histogram(offer: Offer, a: Any, **options: Any) -> Any:
    return _histogram("histogram", offer, [a], options)


def take_histogram2d(offer: Offer, x: Any, y: Any, **options: Any) -> Any:
    return _histogram("histogram2d", offer, [x, y], options)


def take_histogramdd(offer: Offer, sample: Any, **options: Any) -> Any:
    if type(sample) is np.ndarray:
        sample = list(sample.T) if sample.ndim == 2 else [sample]
    if not isinstance(sample, list | tuple) or not sample:
        raise LeftError("the sample is no array, nor a list of them")
    return _histogram("histogramdd", offer, list(sample), options)


def _points(sample: Any) -> int:
    return host_size(sample[0] if isinstance(sample, list | tuple) and sample else sample)


SEAMS = [
    Seam(f"numpy:{name}", take, size_of, THRESHOLDS[name], plain_type=np.ndarray)
    for name, take, size_of in (
        ("histogram", take_histogram, host_size),
        ("histogram2d", take_histogram2d, host_size),
        ("histogramdd", take_histogramdd, _points),
    )
]
