"""Histograms, and the table with which a kernel finds a value's bin."""

import math
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from .._backends.select import home_of
from .._inputs.computed import Operand
from .._inputs.edges import float_bounds
from .._inputs.times import float_keys
from .._inputs.views import stored_on
from .._kernels.abi.order import Amount, Binning
from .._kernels.catalog import primitive
from .._planning.arguments import words_of
from .._planning.order_statistics import Digitizer, Histogram
from .._planning.problem import power_of_two_above
from .._planning.requests import Request
from .operation import Reduction
from .quantiles import ranked, refuse_complex, weight_type
from .statistics import WEIGHTED, align_weights
from .types import F32, F64, I64, U64, Types, widened

MAX_BINS = (1 << 31) - 2


class Edges(NamedTuple):
    """In a form that can key the cache."""

    content: bytes
    dtype: np.dtype

    def array(self) -> np.ndarray:
        return np.frombuffer(self.content, self.dtype).copy()


def _keys(values: np.ndarray) -> np.ndarray:
    return float_keys(values) if values.dtype.kind == "f" else values.astype(I64)


def _integer_bounds(edges: np.ndarray, dtype: np.dtype, shift: int) -> tuple[np.ndarray, ...]:
    """The same, less the bins that no value reaches. `shift` brings uint64 into signed order."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    *firsts, last = (min(max(edge, low + shift - 1), high + shift + 1) for edge in edges.tolist())
    starts = [max(low, start) for edge in firsts if (start := math.ceil(edge) - shift) <= high]
    if not starts or (highest := min(high, math.floor(last) - shift)) < low:
        starts, highest = [high], low
    before = [max(low, start - 1) for start in starts]
    return np.array(starts, dtype), np.array(before, dtype), np.array([highest], dtype)


def _binning(
    edges: np.ndarray, element: np.dtype, floating: np.dtype, shift: int
) -> tuple[int, ...]:
    """The guess never falls as a value grows, so its errors at the edges bound all others."""
    is_float = element.kind == "f"
    starts, before, highest = (
        float_bounds(edges, element) if is_float else _integer_bounds(edges, element, shift)
    )
    first, last = float(edges[0]) - shift, float(edges[-1]) - shift
    # Integers lie on their edges, and a nudge keeps rounding from putting them just below.
    origin = floating.type(first - (0 if is_float else 2**-8))
    scale = floating.type((len(edges) - 1) / np.float64(last - first))
    if not (np.isfinite(origin) and np.isfinite(scale) and scale > 0):
        origin, scale = floating.type(0), floating.type(1)

    def errors(values: np.ndarray) -> np.ndarray:
        guesses = np.clip(
            (values[1:].astype(floating) - origin) * scale, 0, floating.type(len(starts))
        )
        return guesses.astype(F64) - np.arange(1, len(starts))

    over, under = errors(before).max(initial=-1), errors(starts).min(initial=0)
    sure_above = (
        np.nextafter(floating.type(over), floating.type(np.inf)) if over >= 0 else floating.type(-1)
    )
    sure_below = (
        np.nextafter(floating.type(1 + under), floating.type(-np.inf))
        if under < 0
        else floating.type(2)
    )
    floats = (words_of(np.asarray(number))[0] for number in (origin, scale, sure_above, sure_below))
    keys, reach = _keys(starts).tolist(), power_of_two_above(math.floor(max(over, -under, 0)) + 2)
    return *Binning._make((keys[0], _keys(highest).item(), len(keys) - 1, *floats, reach)), *keys


def _on_device_of(counts: Any, array: np.ndarray) -> Any:
    return home.stage(array, stored_on(home, array.dtype)) if (home := home_of(counts)) else array


def _widths(edges: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.diff(edges.astype(object)).astype(dtype)  # The edges' own type could overflow.


def _with_edges(edges: Edges, density: np.dtype | None, results: list) -> tuple:
    (counts,), bounds = results, edges.array()
    if density is not None:
        counts = counts.astype(density)
        counts = (
            counts
            / _on_device_of(counts, _widths(bounds, density))
            / counts.sum(axis=-1, keepdims=True)
        )
    return counts, _on_device_of(counts, bounds)


def _as_grid(
    edges: tuple[Edges, ...], dtype: np.dtype, density: bool, is_2d: bool, results: list
) -> tuple:
    """The last bin has the samples that are outside the grid."""
    arrays, counts = [each.array() for each in edges], results[0][..., :-1].astype(dtype)
    if density:
        volumes = reduce(np.multiply.outer, (_widths(each, dtype) for each in arrays)).ravel()
        counts = counts / _on_device_of(counts, volumes) / counts.sum(axis=-1, keepdims=True)
    grid = counts.reshape(*counts.shape[:-1], *(len(each) - 1 for each in arrays))
    arrays = [_on_device_of(grid, each) for each in arrays]
    return (grid, *arrays) if is_2d else (grid, arrays)


def _table(types: Types, element: str, edges: np.ndarray) -> tuple[int, ...]:
    stored, computed = np.dtype(element[:2]), np.dtype(element[-2:])
    with np.errstate(all="ignore"):
        return _binning(edges, stored, computed, (types.dtype == U64) << 63)


def _request(
    types: Types, bins: int, edges: np.ndarray | None, result: np.dtype, **given: Any
) -> Request:
    if bins > MAX_BINS:
        raise ValueError(f"there may be {MAX_BINS} bins, not {bins}")
    amount, floating = Amount.ONE, F32
    if "weights" in types.others and result.kind == "f":
        amount, floating = Amount.LIMB, np.result_type(result, weight_type(types))
    elif "weights" in types.others:
        amount = Amount.INTEGER
    element = ranked(types, floating)
    binning = () if edges is None else _table(types, element, edges)
    return types.request(
        "ranks",
        element,
        {"weight" if amount == Amount.LIMB else "count": result},
        statistic=Histogram(bins, binning, amount),
        each=(bins,),
        **given,
    )


def _histogram(types: Types, edges: Edges, density: bool) -> Request:
    refuse_complex(types, "a histogram")
    result = widened(types.available(types.others.get("weights", I64)))
    gather = partial(_with_edges, edges, types.available(F64) if density else None)
    bounds = edges.array()
    return _request(types, len(bounds) - 1, bounds, result, gather=gather)


def _bincount(types: Types, bins: int) -> Request:
    refuse_complex(types, "bincount")
    result = types.available(F64) if "weights" in types.others else I64
    return _request(types.of(I64) if types.dtype.kind == "f" else types, bins, None, result)


def _joint(types: Types, edges: tuple[Edges, ...], density: bool, is_2d: bool) -> Request:
    digitizers = []
    for number, each in enumerate(edges):
        operand = f"x{number or ''}"
        refuse_complex(of_axis := types.of(types.others.get(operand, types.dtype)), "a histogram")
        element, array = ranked(of_axis, F32), each.array()
        table, spec = _table(of_axis, element, array), primitive("ranks", element)
        digitizers.append(Digitizer(operand, spec, len(array) - 1, table, of_axis.dtype == U64))
    floating, cells = types.available(F64), math.prod(each.bins for each in digitizers)
    gather = partial(_as_grid, edges, floating, density, is_2d)
    result = floating if "weights" in types.others else I64
    request = _request(types.of(np.dtype("i4")), cells + 1, None, result, gather=gather)
    assert isinstance(request.statistic, Histogram)
    return request._replace(statistic=request.statistic._replace(digitizers=tuple(digitizers)))


def _align_samples(views: dict[str, Operand], axis: Any, keepdims: bool) -> Any:
    shapes = [view.shape for name, view in views.items() if name[0] == "x"]
    if len(set(shapes)) > 1:
        raise ValueError(f"the samples' coordinates must have one shape, not {shapes}")
    return align_weights(views, axis, keepdims)


@cache
def joint_histogram(dimensions: int) -> Reduction:
    """Its parameters are x0, x1 and so on."""
    samples = {f"x{number or ''}": f"x{number}" for number in range(dimensions)}
    return Reduction(_joint, samples | {"weights": "weights"}, _align_samples)


HISTOGRAM = Reduction(_histogram, WEIGHTED, align_weights)
BINCOUNT = Reduction(_bincount, {"x": "x", "weights": "weights"}, align_weights)
