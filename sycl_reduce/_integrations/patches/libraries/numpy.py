"""NumPy's reductions, scans and histograms. `bincount` is compiled, so it has no seam."""

from functools import partial
from typing import Any

import numpy as np

from ...deferred import ours
from .. import costs
from ..admission import Admitted, axes_of, first_size, leaving_on, only
from ..costs import THRESHOLDS
from ..mechanism import LeftError, Offer, Patch, Rerun, Seam
from ..reductions import QUANTILES, SCANS, count_empty, reduced, size_or_windows, threshold_of
from ..trials import empty_slices, like, tiny_like, trial

WITH_TWINS = "sum prod min max argmin argmax mean var std median quantile percentile cumsum cumprod"
REDUCTIONS = [
    *(prefix + name for name in WITH_TWINS.split() for prefix in ("", "nan")),
    *("any", "all", "count_nonzero", "ptp", "average", "cumulative_sum", "cumulative_prod"),
]
ALIASES = {"amin": "min", "amax": "max"}
PASSED_ON = "axis", "dtype", "keepdims", "ddof", "q", "method", "weights", "include_initial"
PLAIN_SHARES = int, float, list, tuple, np.ndarray, np.float32, np.float64


def _check_options(name: str, options: dict[str, Any]) -> None:
    if "dtype" in options and options["dtype"] not in (np.float32, np.float64, np.int64):
        raise LeftError("its dtype argument is no float32, float64 or int64")
    if "weights" in options and (name != "average" or options["weights"].dtype.kind != "f"):
        raise LeftError("it has weights that we count differently")
    if type(q := options.get("q", 0)) not in PLAIN_SHARES:
        raise LeftError(f"q is a {type(q).__name__}")
    if np.asarray(q).dtype.char not in "ilqfd" or not np.size(q):
        raise LeftError("q is empty, or of an unusual type")


def _scanned(admitted: Admitted, name: str, tried: np.ndarray, options: dict[str, Any]) -> Any:
    """It is written where the original would have put it, so that it need not be copied."""
    x, axis = admitted.data, options.get("axis")
    if axis is None and not x.flags.c_contiguous and admitted.offer.min_size is None:
        raise LeftError("the array must be copied to be flattened")
    shape = [x.size] if axis is None else list(x.shape)
    shape[axis or 0] += bool(options.get("include_initial"))
    return reduced(admitted, name, out=np.empty_like(tried, shape=shape), **options)


def take_reduction(name: str, offer: Offer, **arguments: Any) -> Any:
    x = arguments.pop(first := next(iter(arguments)))
    if arguments.pop("overwrite_input", False):
        raise LeftError("NumPy reorders the input in its place, which a program can see")
    options, plain = only(arguments, *PASSED_ON), name.removeprefix("nan")
    # Integers have no NaN, so NumPy's twins are as fast for them as its plain functions.
    has_floats = type(x) is np.ndarray and x.dtype.kind == "f"
    weights = [options["weights"]] if "weights" in options else []
    threshold = threshold_of(name if has_floats else plain, x, options.get("axis"))
    admitted = Admitted(offer, x, threshold, *weights, swapped=True)
    tiny = {key: value for key, value in arguments.items() if key != "ddof"}
    if weights:
        tiny["weights"] = tiny_like(*weights)
    tried = trial(offer, offer.original, tiny_like(x), **tiny)
    if "dtype" in options:
        options["dtype"] = np.dtype(options["dtype"])
        if options["dtype"].kind == "i" and (has_floats or plain not in ("sum", "cumsum")):
            raise LeftError("NumPy truncates on its way to such a dtype")
    _check_options(name, options)
    name = "mean" if name == "average" and not weights else name
    if plain in SCANS:
        return _scanned(admitted, name, tried, options)
    result = like(tried, found := reduced(admitted, name, **options))
    if not (empty := count_empty(name, found, np.size(options.get("q", 0)))):
        return result
    repeats = empty if plain in QUANTILES else 1
    slices, axis = empty_slices(name, x, axes_of(options.get("axis"), x.ndim), repeats)
    return Rerun({first: slices, "axis": axis, "q": 0}, result)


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
    return like(tried, found)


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
    if offer.min_size is None:
        costs.check_gain_of_bins(samples[0].size, tried[0])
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


def _points(values: tuple) -> int:
    is_list = isinstance(values[0], list | tuple) and values[0]
    return first_size(tuple(values[0][:1]) if is_list else values)


_seam = partial(Seam, plain_type=np.ndarray)

PATCH = Patch(
    "numpy",
    ("2.0", "2.6"),
    [
        *(
            _seam(
                f"numpy:{alias}", partial(take_reduction, name), size_or_windows, THRESHOLDS[name]
            )
            for alias, name in ({name: name for name in REDUCTIONS} | ALIASES).items()
        ),
        _seam("numpy:histogram", take_histogram, first_size, THRESHOLDS["histogram"]),
        _seam("numpy:histogram2d", take_histogram2d, first_size, THRESHOLDS["histogram2d"]),
        _seam("numpy:histogramdd", take_histogramdd, _points, THRESHOLDS["histogramdd"]),
    ],
)
