"""NumPy's reductions and scans, as functions and as methods."""

from functools import partial
from typing import Any

import numpy as np

from ... import costs
from ...admission import Admitted, axes_of, only
from ...mechanism import LeftError, Offer, Rerun, Seam
from ...reductions import QUANTILES, SCANS, count_empty, reduced, threshold_of
from ...trials import conformed, empty_slices, tiny_like, trial

WITH_TWINS = "sum prod min max argmin argmax mean var std median quantile percentile cumsum cumprod"
REDUCTIONS = [
    *(prefix + name for name in WITH_TWINS.split() for prefix in ("", "nan")),
    *("any", "all", "count_nonzero", "ptp", "average", "cumulative_sum", "cumulative_prod"),
]
ALIASES = {"amin": "min", "amax": "max"}
METHODS = "sum", "prod", "amin", "amax", "mean", "var", "std"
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
    is_direct = axis is not None or x.flags.c_contiguous
    admitted.offer.require_gain(is_direct, "the array must be copied to be flattened")
    shape = [x.size] if axis is None else list(x.shape)
    shape[axis or 0] += bool(options.get("include_initial"))
    return reduced(admitted, name, out=np.empty_like(tried, shape=shape), **options)


def _stacked(arrays: list[Any]) -> np.ndarray:
    """As NumPy would. It then copies the stack again, or makes more of its size."""
    if any(type(each) is not np.ndarray or each.shape != arrays[0].shape for each in arrays):
        raise LeftError("the list is not of plain arrays of one shape")
    if any(each.dtype.kind not in "biuf" for each in arrays):
        raise LeftError("the list is not of real numbers")
    return np.asarray(arrays)


def take_reduction(name: str, offer: Offer, **arguments: Any) -> Any:
    x = arguments.pop(first := next(iter(arguments)))
    if arguments.pop("overwrite_input", False):
        raise LeftError("NumPy reorders the input in its place, which a program can see")
    options, plain = only(arguments, *PASSED_ON), name.removeprefix("nan")
    x = x if type(x) is np.ndarray else _stacked(x)
    # Integers have no NaN, so NumPy's twins are as fast for them as its plain functions.
    has_floats = x.dtype.kind == "f"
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
    result = conformed(tried, found := reduced(admitted, name, **options))
    if not (empty := count_empty(name, found, np.size(options.get("q", 0)))):
        return result
    repeats = empty if plain in QUANTILES else 1
    slices, axis = empty_slices(name, x, axes_of(options.get("axis"), x.ndim), repeats)
    return Rerun({first: slices, "axis": axis, "q": 0}, result)


def _size(name: str, x: Any) -> int:
    """A list of arrays counts, unless stacking them is most of the original's work."""
    if type(x) is np.ndarray:
        return x.size
    if type(x) in (list, tuple) and x and type(x[0]) is np.ndarray and name not in costs.CHEAP:
        return len(x) * x[0].size
    return -1


def _seam(path: str, name: str, *, is_private: bool = False) -> Seam:
    take, size_of = partial(take_reduction, name), partial(_size, name)
    threshold = costs.lowest_threshold(name)
    return Seam(path, take, size_of, threshold, plain_type=np.ndarray, is_private=is_private)


SEAMS = [
    *(_seam(f"numpy:{name}", name) for name in REDUCTIONS),
    *(_seam(f"numpy:{alias}", name) for alias, name in ALIASES.items()),
    # An array's methods are compiled, but these hand their work to Python.
    *(_seam(f"numpy._core._methods:_{m}", ALIASES.get(m, m), is_private=True) for m in METHODS),
]
