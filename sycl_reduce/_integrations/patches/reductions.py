"""Reductions and scans over axes with NumPy's values, for every library that needs them."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..deferred import ours
from . import costs
from .admission import Admitted, axes_of, check_ddof, largest_safe, leaving_on
from .mechanism import LeftError
from .slabs import along, fill_with_windows

SCANS = frozenset(["cumsum", "cumprod", "cumulative_sum", "cumulative_prod"])
QUANTILES = frozenset(["median", "quantile", "percentile"])
SPREADS = frozenset(["var", "std"])
FOR_BOOLS = frozenset(["sum", "mean", "count", "count_nonzero", "any", "all", "cumsum"])
# The power of the values that the original adds up.
POWERS = {"sum": 1, "mean": 1, "var": 2, "std": 2}
OVER_WINDOWS = frozenset([*POWERS, "min", "max", "count"])


def threshold_of(name: str, x: Any, axis: Any) -> int:
    """Beside NumPy's function of that name."""
    if type(x) is not np.ndarray or not x.ndim:
        return costs.THRESHOLDS[name]
    threshold = costs.of_numpy(name, x, axes := axes_of(axis, x.ndim))
    is_windowed = name.removeprefix("nan") in OVER_WINDOWS and _as_windows(x, axes)
    return min(threshold, costs.WINDOWED) if is_windowed else threshold


def _as_windows(x: Any, axes: tuple[int, ...]) -> tuple[np.ndarray, int] | None:
    """If x is a sliding window view, the array beneath it and the axis along which it slides."""
    if type(x) is not np.ndarray or axes != (x.ndim - 1,) or not x.strides[-1]:
        return None
    *shape, window = x.shape
    for axis, extent in enumerate(shape):
        if extent > 1 and window > 1 and x.strides[axis] == x.strides[-1]:
            shape[axis] += window - 1
            return as_strided(x, shape, x.strides[:-1], writeable=False), axis
    return None


def _over_windows(
    admitted: Admitted,
    name: str,
    base: np.ndarray,
    axis: int,
    keepdims: bool = False,
    **options: Any,
) -> Any:
    """Each value is read once, and not once for each window that holds it."""
    window = admitted.data.shape[-1]
    admitted.require_moderate(window, 2, values=base, dtype=options.get("dtype"))
    *shape, _ = admitted.data.shape
    op, first = getattr(ours, name), admitted.data[(0,) * len(shape)]
    result = np.empty(shape + [1] * keepdims, admitted.run(op, first, **options).dtype)
    fill_with_windows(
        admitted,
        result.reshape(shape),
        lambda n, part: base[along(n, part)],
        {axis: window},
        op,
        **options,
    )
    return result


def _total(admitted: Admitted, name: str, depth: int, **options: Any) -> Any:
    """A second read for huge values would cost all of our gain. So they become infinite instead."""
    x, power = admitted.data, POWERS[name.removeprefix("nan")]
    if np.dtype(options.get("dtype") or x.dtype).itemsize < x.dtype.itemsize:
        admitted.require_moderate(depth, power, dtype=options["dtype"])
    _, exponent = math.frexp(float(np.finfo(x.dtype).max) / largest_safe(x.dtype, depth, power))
    up, down = x.dtype.type(2.0**exponent), x.dtype.type(2.0**-exponent)
    result = admitted.run(getattr(ours, name), ours.lazy(x) * up * down, **options)
    if not np.isfinite(result).all():
        admitted.require_moderate(depth, power)
    return result


def _check_product(admitted: Admitted, name: str, result: Any, axes: Any) -> None:
    """The original keeps no exponent apart, so a product may leave the range on its way."""
    x = admitted.data
    if name.removeprefix("nan") == "prod":
        sizes = abs(ours.lazy(x) if x.dtype.kind == "f" else ours.lazy(x).astype(result.dtype))
        low = admitted.run(ours.nanprod, np.minimum(sizes, 1), axis=axes).min()
        high = admitted.run(ours.nanprod, np.maximum(sizes, 1), axis=axes).max()
    else:
        low, high = admitted.run(ours.minmax, abs(ours.lazy(result)), skipna=True)
    limits = np.finfo(min(result.dtype, np.result_type(x.dtype, "f4")))
    if low < 2 * limits.tiny or high > limits.max / 2:
        raise LeftError("a product may overflow or underflow on its way")
    admitted.require_moderate()


def _check_differences(admitted: Admitted) -> None:
    """NumPy interpolates a quantile from a difference in the data's own type, which may wrap."""
    low, high = map(int, admitted.run(ours.minmax, admitted.data))
    if high - low > np.iinfo(admitted.data.dtype).max:
        raise LeftError("a difference of its integers may wrap around")


def _on_host(admitted: Admitted, name: str, axes: tuple[int, ...], **options: Any) -> Any:
    x, plain = admitted.data, name.removeprefix("nan")
    depth = math.prod(x.shape[axis] for axis in axes)
    is_plain = options.keys() <= {"axis", "keepdims", "ddof", "dtype"}
    if is_plain and plain in OVER_WINDOWS and (view := _as_windows(x, axes)):
        return _over_windows(
            admitted, name, *view, **{n: options[n] for n in options.keys() - {"axis"}}
        )
    quantiles = np.size(options.get("q", 0)) * (plain in QUANTILES)
    costs.check_gain(admitted.offer, name, x, axes, quantiles)
    if quantiles and depth == x.size and costs.is_scattered(x):
        # We read it several times, and the original copies it too.
        admitted.data = x = x.copy(order="K")
    if plain in POWERS and x.dtype.kind == "f":
        return _total(admitted, name, depth, **options)
    if plain in POWERS:
        admitted.require_moderate(depth, POWERS[plain], dtype=options.get("dtype"))
    elif plain in QUANTILES and x.dtype.kind == "i":
        _check_differences(admitted)
    elif plain == "average":
        for values in (x, options["weights"]):
            admitted.require_moderate(depth, 2, values=values)
    elif plain in (*QUANTILES, "cumsum", "cumulative_sum", "ptp") or name.startswith("nanarg"):
        admitted.require_moderate(depth if plain in SCANS else 1, dtype=options.get("dtype"))
    result = admitted.run(getattr(ours, name), x, **options)
    if plain.endswith("prod") and result.dtype.kind == "f":
        _check_product(admitted, name, result, axes)
    return result


def reduced(admitted: Admitted, name: str, **options: Any) -> Any:
    """Our function of that name. The only warnings that remain to be given are for empty slices."""
    x, plain = admitted.data, name.removeprefix("nan")
    axes = axes_of(options.get("axis"), x.ndim)
    depth = math.prod(x.shape[axis] for axis in axes)
    if x.dtype == bool and plain not in FOR_BOOLS:
        raise LeftError("NumPy has a faster or a different way for bools")
    if "ddof" in options:
        check_ddof(options["ddof"], depth)
    if not admitted.is_host:
        return admitted.run(getattr(ours, name), x, **options)
    # These refuse a slice of NaNs, and weights that do not fit or that add up to 0.
    refusals = (ValueError, TypeError, ZeroDivisionError) * (
        plain in ("argmin", "argmax", "average")
    )
    with leaving_on(*refusals):
        return _on_host(admitted, name, axes, **options)


def count_empty(name: str, result: Any, quantiles: int = 1) -> int:
    """The slices for which a function that skips NaNs had too few values, so that NumPy warns."""
    is_total = name.endswith(("sum", "prod"))
    if not name.startswith("nan") or is_total or result.dtype.kind != "f":
        return 0
    return int(np.count_nonzero(np.isnan(result))) // quantiles
