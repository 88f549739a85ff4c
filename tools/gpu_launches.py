"""Launches that reach every GPU kernel in the pack, with the switches that the planner gives."""

from collections.abc import Iterator

import numpy as np

import sycl_reduce as sr
from sycl_reduce._inputs.computed import Expressions
from sycl_reduce._kernels.abi.loads import Boundary, LoadSwitches
from sycl_reduce._kernels.abi.order import Amount, Rounding, Share, Ties
from sycl_reduce._kernels.catalog import ROWS, ReducerSpec, on_gpus
from sycl_reduce._pack import store
from sycl_reduce._planning.axes.reductions import add_reduction
from sycl_reduce._planning.collections.sorting import add_sort
from sycl_reduce._planning.collections.spans import Segments, add_segments
from sycl_reduce._planning.normalising.layers import add_layer
from sycl_reduce._planning.order.agents import add_fill
from sycl_reduce._planning.order.values import add_digitizing
from sycl_reduce._planning.order_statistics import Digitizer, Histogram, Mode, Quantiles, Ranks, Top
from sycl_reduce._planning.plan import Builder, Launch
from sycl_reduce._planning.problem import Limits, by_rows, simplify
from sycl_reduce._planning.requests import Layer, Request, Stored
from sycl_reduce._planning.running.frames import Frame, along_axes
from sycl_reduce._planning.running.ranges import add_listing, add_sorted_scan
from sycl_reduce._planning.running.tracts import add_sorted_windows
from sycl_reduce._planning.running.windows import Moving, add_running, add_windows

SHAPE = (4100, 4100)
STRIDES, GROUPS, SCAN = (SHAPE[1], 1), Segments(10, 100, is_indexed=True), Frame(SHAPE[1])
OTHER_OPERANDS = {
    "dot": ["y"],
    "decayed_mean": ["weights"],
    "decayed_moments": ["y"],
    "recursive_mean": ["weights"],
    "recursive_moments": ["y"],
    "comoments": ["y", "weights"],
    "weighted_mean": ["weights"],
    "weighted_spread": ["weights"],
}


def _rows(dtype: str | np.dtype, length: int = SHAPE[1]) -> Stored:
    size = np.dtype(dtype).itemsize
    return Stored(np.dtype(dtype), (length * size, size), 0)


def expressions() -> list[sr.Expression]:
    """Between them, every function and every way of reading."""
    x, n, z, h = (sr.lazy(np.empty(SHAPE, dtype)) for dtype in ("f4", "i2", "c8", "f2"))
    row, column = (sr.lazy(np.empty(shape, "f4")) for shape in (SHAPE[1], (SHAPE[0], 1)))
    waves = np.sin(x) + np.cos(row) + np.arctan2(x, column) + np.hypot(x, h) + np.tanh(x)
    growth = (
        np.exp(x)
        + np.expm1(x)
        + np.log(x)
        + np.log1p(x)
        + np.log2(x)
        + np.log10(x)
        + np.sqrt(x)
        + x**row
        + x**3
    )
    steps = np.floor(x) + np.ceil(x) + np.rint(x) + np.sign(x) + x // row + x % 2
    integers = (~n & 5 | n ^ n // 3) ** n % 7 + np.isnan(x) + np.isinf(x) + np.isfinite(x)
    choices = np.where((x > 0) != (n <= 2), np.clip(-x, row, 1), abs(np.exp(z / z.conj())))
    truths = (x > row) ^ np.isnan(h)
    return [
        (x - row) ** 2,
        waves,
        growth,
        steps + integers,
        choices,
        x.astype("f8") ** column,
        truths,
    ]


def of_expression(expression: sr.Expression, limits: Limits) -> list[Launch]:
    """Its sum along both axes, by groups, and running."""
    name = "count-b1" if expression.dtype == bool else f"sum-{expression.dtype.str[1:]}"
    spec, builder = store.catalog()[name], Builder(limits)
    if spec.needs_fp64 and not limits.has_fp64:
        return []
    request = Request(spec, ((spec.results[0], expression.dtype),))
    operands = {"x": Expressions().view(expression._term, SHAPE).stored}
    for axis in (0, 1):
        add_reduction(builder, simplify(request, SHAPE, operands, (axis,)))
    add_segments(builder, by_rows(request, SHAPE, operands), GROUPS)
    add_running(builder, along_axes(request, SHAPE, operands, (1,), STRIDES), SCAN)
    return [launch for launch in builder.launches if launch.switches.of(LoadSwitches).formulas]


def _order_statistics(spec: ReducerSpec) -> Iterator[Request]:
    values, shares = ("values", np.dtype(spec.element[:2])), (Share(1 << 62, 0, 0, 0),)
    if spec.family == "top":
        results = values, ("indices", np.dtype("i8"))
        yield Request(spec, results, statistic=Top(5, True), each=(5,))
        return
    if spec.family == "modes":
        yield Request(spec, (values, ("count", np.dtype("i8"))), statistic=Mode())
        return
    if spec.family == "ties":
        yield Request(store.catalog()["top-f4"], (values,), statistic=Ranks(Ties.DENSE))
        return
    many = Quantiles(shares * 99, Rounding.NONE, 0, True, False)
    yield Request(spec, (("values", spec.number_type),), statistic=many)
    for is_weighted in (False, True):
        statistic = Quantiles(shares, Rounding.NONE, 0, not is_weighted, is_weighted)
        result = values if is_weighted else ("values", spec.number_type)
        yield Request(spec, (result,), statistic=statistic)
    for amount in (Amount.ONE, Amount.INTEGER, Amount.LIMB):
        result = (
            ("weight", spec.number_type) if amount == Amount.LIMB else ("count", np.dtype("i8"))
        )
        yield Request(spec, (result,), statistic=Histogram(9, (0,) * 17, amount), each=(9,))


def _add_filter(
    builder: Builder, request: Request, operands: dict[str, Stored], window: tuple[int, int]
) -> None:
    mode = Boundary.REFLECT if request.statistic else Boundary.NONE
    frames = tuple(
        Frame(extent, length, length // 2, min_count=1, fills=(0, 0, 0), boundary=mode)
        for extent, length in zip(SHAPE, window, strict=True)
    )
    add_windows(builder, request, Moving(SHAPE, operands, (0, 1), frames, STRIDES, ()))


def _add_primitives(builder: Builder, spec: ReducerSpec) -> None:
    if spec == ROWS:
        add_sort(builder, Stored(np.dtype("i8"), (8,), 0), 1 << 24, 1000)
        request, x = Request(store.catalog()["sum-f4"], ()), Stored(np.dtype("f4"), (4,), 0)
        add_segments(builder, by_rows(request, (1 << 24,), {"x": x}), Segments(10, 1 << 24))
        add_fill(builder, "counts", range(10))
        add_listing(builder, Frame(1 << 24), 1000, 30)
        for family in ("modes", "ties"):
            _add_primitives(builder, store.catalog()[f"{family}-f4"])
        return
    if spec.family == "ranks":
        operands, request = {"x": _rows(spec.element[:2])}, next(_order_statistics(spec))
        median = Quantiles((Share(1 << 62, 0, 0, 0),), Rounding.NONE, -1, True, False)
        for statistic in (request.statistic, median):
            _add_filter(builder, request._replace(statistic=statistic), operands, (5, 5))
        for statistic in (median, Ranks(Ties.AVERAGE)):
            rows = along_axes(request._replace(statistic=statistic), SHAPE, operands, (1,), STRIDES)
            add_sorted_windows(builder, rows, Frame(SHAPE[1], 2000))
    if "digitize" in spec.traversals:
        digitizer = Digitizer("x", spec, 9, (0,) * 17, False)
        add_digitizing(
            builder, simplify(request, SHAPE, operands, ()), digitizer, 81, is_first=False
        )
    for request in _order_statistics(spec):
        for depth in (100, 100_000):
            operands = {"x": _rows(spec.element[:2], depth)}
            amount = getattr(request.statistic, "amount", Amount.ONE)
            if getattr(request.statistic, "is_weighted", amount != Amount.ONE):
                weights = _rows("i2" if amount == Amount.INTEGER else "f4", depth)
                operands |= {"weights": weights, "mask": _rows("?", depth)}
            add_reduction(builder, simplify(request, (64, depth), operands, (1,)))


def _add_running(builder: Builder, request: Request, operands: dict[str, Stored]) -> None:
    """A scan, alone and within groups, a window over two axes, and a long one down columns."""
    rows = along_axes(request, SHAPE, operands, (1,), STRIDES)
    add_running(builder, rows, SCAN)
    if "ranges_panel" in request.spec.traversals:
        add_sorted_scan(builder, along_axes(request, SHAPE, operands, (0,), STRIDES), SCAN, 10)
    else:  # Only a scan in pieces has carries then.
        add_running(builder, rows, SCAN._replace(resumes=True))
    if "window_panel" in request.spec.traversals:
        _add_filter(builder, request, operands, (5, 2000))
        add_running(
            builder, along_axes(request, SHAPE, operands, (0,), STRIDES), Frame(SHAPE[0], 300)
        )


def _add_pairs(builder: Builder, request: Request, operands: dict[str, Stored]) -> None:
    """Two tables, with the variables of one along the rows of the results."""
    x, shape = operands["x"], (SHAPE[0], 70, 90)
    down, across = (
        x._replace(strides=(x.strides[0], *s)) for s in ((x.strides[1], 0), (0, x.strides[1]))
    )
    if "y" in operands:
        add_reduction(builder, simplify(request, shape, {"x": down, "y": across}, (0,)))
    else:
        mask = Stored(np.dtype("?"), (SHAPE[1], 0, 1), 0)
        add_reduction(builder, simplify(request, shape, {"x": down, "mask": mask}, (0,)))


def _add_reducer(builder: Builder, spec: ReducerSpec) -> None:
    x = _rows(spec.element.partition("_")[0])
    names = spec.results if spec.family == "describe" else spec.results[:1]
    request = Request(spec, tuple((name, np.dtype("f4")) for name in names))
    operands = {"x": x} | dict.fromkeys(OTHER_OPERANDS.get(spec.family, ()), x)
    if "scan_panel" in spec.traversals:
        _add_running(builder, request, operands)
    if "box_panel" in spec.traversals:
        _add_filter(builder, request, operands, (3, 3) if spec.state_bytes < 256 else (1, 2))
    if spec.family == "centred_products":
        request = request._replace(spec=store.catalog()[f"comoments-{spec.element}"])
    if {"pairs_panel", "products_panel", "conclude_panel"} & set(spec.traversals):
        products = store.catalog().get(f"centred_products-{spec.element}")
        if "conclude_panel" in request.spec.traversals:
            results = (("correlation", x.dtype),)
            pairs = request._replace(results=results, skip_nan=True, products=products)
            _add_pairs(builder, pairs, operands | {"y": x})
        else:
            _add_pairs(builder, request, operands)
    if "panel" not in spec.traversals:
        return
    for axes in ((0,), (0, 1)):
        add_reduction(builder, simplify(request, SHAPE, operands, axes))
    if "groups" in spec.traversals:
        # The other results, of narrow values with a mask and with NaNs to skip.
        others = Request(spec, tuple((n, np.dtype("f4")) for n in spec.results), skip_nan=True)
        narrow = _rows("f2" if x.dtype.kind in "fb" else "i2" if x.dtype.kind == "i" else x.dtype)
        masked = operands | {"x": narrow, "mask": _rows("?")}
        add_reduction(builder, simplify(others, SHAPE, masked, (1,)))
        add_segments(builder, by_rows(request, SHAPE, operands), GROUPS)
    for name in spec.stops_early:
        alone = Request(spec, ((name, np.dtype("?")),))
        add_reduction(builder, simplify(alone, SHAPE, operands, (0, 1)))
    if "normalise_panel" in spec.traversals:
        for axis in (0, 1):
            add_layer(builder, request._replace(results=(), layer=Layer((axis,))), SHAPE, operands)
    if "channels" in spec.traversals:
        running = dict.fromkeys(("running_mean", "running_var"), x._replace(strides=x.strides[1:]))
        layer = Layer((0,), (1,), running_spec=spec, blends=True)
        add_layer(builder, request._replace(results=(), layer=layer), SHAPE, operands | running)


def of_reducer(spec: ReducerSpec, limits: Limits) -> list[Launch]:
    """Those of a reducer or a family of primitives, each with other switches."""
    if not (spec.runs_on_gpus and on_gpus(spec.traversals)) or (
        spec.needs_fp64 and not limits.has_fp64
    ):
        return []
    builder = Builder(limits)
    (_add_primitives if spec.is_primitive else _add_reducer)(builder, spec)
    distinct = {}
    for launch in builder.launches:
        if launch.spec == spec or spec.family == "top":
            # Second steps differ too little to build each.
            differs = launch.traversal != "second_step" and launch.switches
            distinct[launch.kernel, differs] = launch
    return list(distinct.values())
