"""Calls that reach every function, reducer family and traversal, each with its reference."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import sycl_reduce as sr

COLUMNS, GROUPS, EPS = 1032, 12, 1e-5
LAYOUTS = {"all": None, "rows": 1, "columns": 0}
FILTERED = (
    ("mean", "x"),
    ("mean", "integers"),
    ("max", "x"),
    ("median", "x"),
    ("median", "integers"),
)
IMAGE = (-1, 12, 2, 43)  # a row, as channels and a plane


class Case(NamedTuple):
    """Both functions take the named inputs: `call` on the device, `reference` in float64."""

    name: str
    inputs: tuple[str, ...]
    call: Callable[..., Any]
    reference: Callable[..., Any]
    on_host: bool = False  # `call` takes host data, and then the device


def make_inputs(mib: int) -> dict[str, np.ndarray]:
    """Means are far enough from zero for every result to have a relative error."""
    rng, rows = np.random.default_rng(0), (mib << 18) // COLUMNS
    noise = rng.standard_normal((rows, COLUMNS), "f4")
    lengths = rng.integers(1, 600, noise.size // 700)
    return {
        "x": noise + 3,
        "y": rng.random(noise.shape, "f4") + 1,
        "gaps": np.where(rng.random(noise.shape, "f4") < 0.01, np.nan, noise + 3),
        # Powers of two keep a product exact, so a fault cannot hide in its rounding.
        "factors": np.copysign(np.where(abs(noise) > 3, 2, 1).astype("f4"), noise),
        "integers": rng.integers(-1000, 30_000, noise.shape, "i2"),
        "complex": noise[:, ::2] + 3 + 1j * noise[:, 1::2],
        "mask": noise > -3,
        "labels": rng.integers(0, GROUPS, noise.size, "i4"),
        "offsets": np.append(np.cumsum([0, *lengths]), noise.size),
        "weight": rng.random(COLUMNS, "f4") + 1,
    }


def _like_numpy(name: str, data: str, layout: str, reference: Any = None, **options: Any) -> Case:
    settings = "".join(f", {option}={value}" for option, value in options.items() if option != "q")
    return Case(
        f"{name} of {data}, {layout}{settings}",
        (data,),
        partial(getattr(sr, name), axis=LAYOUTS[layout], **options),
        partial(reference or partial(getattr(np, name), **options), axis=LAYOUTS[layout]),
    )


def _several(*names: str) -> Callable[..., tuple]:
    return lambda x, axis: tuple(getattr(np, name)(x, axis) for name in names)


def _description(x: np.ndarray, axis: int | None) -> tuple:
    return np.ones_like(x).sum(axis), *_several("mean", "var", "std", "min", "max")(x, axis)


def _logsumexp(x: np.ndarray, axis: int | None) -> np.ndarray:
    return np.log(np.exp(x).sum(axis))


def _reductions() -> list[Case]:
    core = ("sum", "max", "argmax", "var")
    norm = np.linalg.vector_norm
    return [
        *(_like_numpy(name, "x", layout) for name in core for layout in LAYOUTS),
        *(_like_numpy(name, "x", "rows") for name in ("mean", "std", "min", "argmin", "ptp")),
        *(_like_numpy(f"nan{name}", "gaps", "columns") for name in (*core, "mean", "std")),
        *(_like_numpy(f"nan{name}", "gaps", "rows") for name in ("min", "argmin")),
        *(_like_numpy(name, "factors", "rows") for name in ("prod", "nanprod")),
        *(_like_numpy(name, "mask", "rows") for name in ("any", "all", "count_nonzero")),
        *(_like_numpy(name, "integers", "all") for name in ("sum", "mean", "var")),
        _like_numpy("var", "complex", "columns"),
        _like_numpy("sum", "x", "all", np.sum, exact=True),
        _like_numpy("minmax", "x", "columns", _several("min", "max")),
        _like_numpy("mean_var", "x", "rows", _several("mean", "var")),
        _like_numpy("describe", "x", "columns", _description),
        _like_numpy("logsumexp", "x", "rows", _logsumexp),
        _like_numpy("vector_norm", "x", "columns", norm),
        _like_numpy("vector_norm", "x", "rows", partial(norm, ord=3), ord=3),
        Case("vecdot, rows", ("x", "y"), sr.vecdot, np.vecdot),
        Case(
            "average, columns",
            ("x", "y"),
            lambda x, y: sr.average(x, 0, y),
            lambda x, y: np.average(x, 0, y),
        ),
        Case(
            "sum with a mask, all",
            ("x", "mask"),
            lambda x, mask: sr.sum(x, where=mask),
            lambda x, mask: np.sum(x, where=mask),
        ),
        Case(
            "var of host data, columns",
            ("x",),
            lambda x, device: sr.var(x, 0, device=device),
            partial(np.var, axis=0),
            on_host=True,
        ),
    ]


def _central(x: np.ndarray, axis: int | None, power: int, weights: Any = None) -> np.ndarray:
    return np.average((x - np.average(x, axis, weights, keepdims=True)) ** power, axis, weights)


def _standard_moment(x: np.ndarray, axis: int | None, power: int) -> np.ndarray:
    return _central(x, axis, power) / _central(x, axis, 2) ** (power / 2)


def _covariance(x: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
    return (x * y).mean(axis) - x.mean(axis) * y.mean(axis)


def _curves(x: Any, y: Any) -> Any:
    waves = np.sin(x) * np.cos(y) + np.tanh(x) + np.arctan2(x, y) + np.hypot(x, y)
    return waves + np.log1p(np.exp(-x * y)) + np.log(y) + np.expm1(y) + y**x + np.sqrt(y)


def _both_ways(name: str, inputs: tuple[str, ...], call: Callable[..., Any]) -> Case:
    """`call` takes the library that reduces, and then the inputs."""
    return Case(name, inputs, lambda *arrays: call(sr, *map(sr.lazy, arrays)), partial(call, np))


def _expressions() -> list[Case]:
    return [
        _both_ways("mean of (x - y) ** 2, all", ("x", "y"), lambda m, x, y: m.mean((x - y) ** 2)),
        _both_ways("sum of curves, rows", ("x", "y"), lambda m, x, y: m.sum(_curves(x, y), 1)),
        _both_ways(
            "sum of a broadcast quotient where, columns",
            ("integers", "weight"),
            lambda m, n, w: m.sum(n // 7 * w, 0, where=n % 3 == 0),
        ),
    ]


def _higher_moments() -> list[Case]:
    return [
        _like_numpy("count", "gaps", "rows", lambda x, axis: np.isfinite(x).sum(axis)),
        _like_numpy("first", "x", "columns", partial(np.take, indices=0)),
        _like_numpy("last", "x", "rows", partial(np.take, indices=-1)),
        _like_numpy("kurtosis", "x", "rows", partial(_standard_moment, power=4), fisher=False),
        Case(
            "skew, all",
            ("x",),
            lambda x: sr.skew(sr.lazy(x) ** 2),
            lambda x: _standard_moment(x**2, None, 3),
        ),
        Case(
            "weighted var, columns",
            ("x", "y"),
            lambda x, y: sr.var(x, 0, weights=y),
            lambda x, y: _central(x, 0, 2, y),
        ),
        Case(
            "covariance, rows",
            ("x", "y"),
            lambda x, y: sr.covariance(x, sr.lazy(x) + y, 1),
            lambda x, y: _covariance(x, x + y, 1),
        ),
        Case(
            "correlation, columns",
            ("x", "factors"),
            lambda x, y: sr.correlation(x, y, 0),
            lambda x, y: _covariance(x, y, 0) / (x.std(0) * y.std(0)),
        ),
    ]


def _members(x: Any) -> list[Any]:
    return [x[:3], x[3:9, ::-2], x[9:]]


def _moments(x: Any) -> sr.Description:
    moments = sr.Moments(axis=0)
    moments.update(x[:5])
    moments.update(x[5:])
    return moments.result()


def _collections() -> list[Case]:
    return [
        Case(
            "reduce_batch of a TensorRefArray",
            ("x",),
            lambda x: sr.reduce_batch(sr.var, sr.TensorRefArray(_members(x))),
            lambda x: np.array([member.var() for member in _members(x)]),
        ),
        Case(
            "reduce_segments",
            ("x", "offsets"),
            lambda x, offsets: sr.reduce_segments(sr.sum, x.reshape(-1), offsets),
            lambda x, offsets: np.array([x.ravel()[a:b].sum() for a, b in pairwise(offsets)]),
        ),
        Case(
            "reduce_groups",
            ("x", "labels"),
            lambda x, labels: sr.reduce_groups(sr.mean, x.reshape(-1), labels, GROUPS),
            lambda x, labels: np.bincount(labels, x.ravel()) / np.bincount(labels),
        ),
        Case("Moments, columns", ("x",), _moments, partial(_description, axis=0)),
    ]


def _order_statistics() -> list[Case]:
    q = np.array([0.1, 0.9], "f4")
    return [
        _like_numpy("median", "x", "all"),
        _like_numpy("nanmedian", "gaps", "rows"),
        _like_numpy("quantile", "x", "rows", q=q),
        _like_numpy("nanquantile", "gaps", "all", q=q),
        _like_numpy("percentile", "integers", "columns", q=90, method="lower"),
        _like_numpy("nanpercentile", "gaps", "all", q=90),
        Case("top_k, rows", ("x",), lambda x: sr.top_k(x, 3)[0], lambda x: -np.sort(-x)[:, :3]),
        Case(
            "top_k, all",
            ("x",),
            lambda x: sr.top_k(x, 999, axis=None)[0],
            lambda x: -np.sort(-x, None)[:999],
        ),
        Case(
            "top_k, columns",
            ("x",),
            lambda x: sr.top_k(x[:500], 3, axis=0)[0],
            lambda x: -np.sort(-x[:500], 0)[:3],
        ),
        Case(
            "histogram",
            ("x",),
            lambda x: sr.histogram(x, 64, (0, 8)),
            lambda x: np.histogram(x, 64, (0, 8)),
        ),
        Case(
            "bincount with weights",
            ("labels", "x"),
            lambda labels, x: sr.bincount(labels, x.reshape(-1), axis=0),
            lambda labels, x: np.bincount(labels, x.ravel()),
        ),
        Case(
            "maxima of rows by reduce_groups",
            ("x", "labels"),
            lambda x, labels: sr.reduce_groups(sr.max, x.reshape(-1, 4), labels[::4], GROUPS),
            lambda x, labels: np.array(
                [x.reshape(-1, 4)[labels[::4] == n].max(0) for n in range(GROUPS)]
            ),
        ),
        Case(
            "median by reduce_groups",
            ("x", "labels"),
            lambda x, labels: sr.reduce_groups(sr.median, x.reshape(-1), labels, GROUPS),
            lambda x, labels: np.array([np.median(x.ravel()[labels == n]) for n in range(GROUPS)]),
        ),
    ]


def _moving_mean(x: np.ndarray, window: int) -> np.ndarray:
    totals = np.cumsum(x, 0)
    totals[window:] -= totals[:-window].copy()
    return totals / np.minimum(np.arange(1, len(x) + 1), window)[:, None]


def _running() -> list[Case]:
    return [
        _like_numpy("cumsum", "x", "all"),
        _like_numpy("nancumsum", "gaps", "columns"),
        _like_numpy("cumulative_sum", "integers", "rows", include_initial=True),
        *(
            _like_numpy(name, "factors", "rows")
            for name in ("cumprod", "nancumprod", "cumulative_prod")
        ),
        _like_numpy("cummax", "x", "columns", np.maximum.accumulate),
        _like_numpy("cummin", "x", "rows", np.minimum.accumulate),
        _like_numpy("logcumsumexp", "x", "rows", np.logaddexp.accumulate),
        Case(
            "reduce_windows of 100",
            ("x",),
            lambda x: sr.reduce_windows(sr.mean, x, 100, min_count=1),
            partial(_moving_mean, window=100),
        ),
        Case(
            "reduce_windows of 9, var",
            ("x",),
            lambda x: sr.reduce_windows(sr.var, x, 9)[8:],
            lambda x: np.lib.stride_tricks.sliding_window_view(x, 9, 0).var(-1),
        ),
        Case(
            "reduce_prefixes",
            ("x",),
            partial(sr.reduce_prefixes, sr.mean),
            lambda x: _moving_mean(x, len(x)),
        ),
    ]


def _filtered(x: np.ndarray, reduce: Callable[..., np.ndarray]) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, "symmetric"), (3, 3))
    return reduce(windows, (2, 3))


def _decayed_mean(x: np.ndarray) -> np.ndarray:
    return np.average(x, 0, 0.9 ** np.arange(len(x))[::-1])


def _sums_within_groups(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    sums = np.empty_like(x)
    for label in range(GROUPS):
        sums[labels == label] = x[labels == label].cumsum()
    return sums


def _sequences() -> list[Case]:
    square: dict[str, Any] = {"axis": (0, 1), "center": True, "boundary": "reflect"}
    return [
        *(
            Case(
                f"reduce_windows of 3 x 3, {name} of {rows} rows of {data}",
                (data,),
                lambda x, name=name, rows=rows: sr.reduce_windows(
                    getattr(sr, name), x[:rows], 3, **square
                ),
                lambda x, name=name, rows=rows: _filtered(x[:rows], getattr(np, name)),
            )
            for name, data in FILTERED
            for rows in (9, 99)  # Only the larger image is taken in boxes.
        ),
        Case(
            "reduce_windows of 3 x 3, mean of quotients",
            ("integers",),
            lambda n: sr.reduce_windows(sr.mean, sr.lazy(n[:99]) / 8, 3, **square),
            lambda n: _filtered(n[:99] / 8, np.mean),
        ),
        Case(
            "reduce_windows over a span",
            ("x",),
            lambda x: sr.reduce_windows(sr.mean, x, 10, on=2 * np.arange(len(x))),
            partial(_moving_mean, window=5),
        ),
        Case(
            "reduce_decayed",
            ("x",),
            lambda x: sr.reduce_decayed(sr.mean, x, 0.1)[-1],
            _decayed_mean,
        ),
        Case(
            "reduce_decayed, var",
            ("x",),
            lambda x: sr.reduce_decayed(sr.var, x, 0.1)[-1],
            lambda x: _decayed_mean((x - _decayed_mean(x)) ** 2),
        ),
        Case(
            "reduce_decayed, recursive",
            ("x",),
            lambda x: sr.reduce_decayed(sr.mean, x[:20], 0.1, adjust=False)[-1],
            lambda x: _recursive_mean(x[:20]),
        ),
        Case(
            "reduce_decayed, recursive var",
            ("x",),
            lambda x: sr.reduce_decayed(sr.var, x[:20], 0.1, adjust=False)[-1],
            lambda x: _recursive_mean((x[:20] - _recursive_mean(x[:20])) ** 2),
        ),
        Case(
            "reduce_windows of 2001, median",
            ("x",),
            lambda x: sr.reduce_windows(sr.median, x[:9].reshape(-1), 2001)[2000::99],
            lambda x: np.median(
                np.lib.stride_tricks.sliding_window_view(x[:9].ravel(), 2001)[::99], 1
            ),
        ),
        Case(
            "cumsum within groups",
            ("x", "labels"),
            lambda x, labels: sr.cumsum(x.reshape(-1), groups=labels),
            lambda x, labels: _sums_within_groups(x.ravel(), labels),
        ),
    ]


def _recursive_mean(x: np.ndarray) -> np.ndarray:
    return _decayed_mean(np.concatenate([x[:1].repeat(400, 0), x]))


def _ordinal_ranks(x: np.ndarray, axis: int | None) -> np.ndarray:
    return 1.0 + x.argsort(axis, kind="stable").argsort(axis)


def _mode(x: np.ndarray, axis: None) -> tuple:
    values, counts = np.unique(x, return_counts=True)
    return values[counts.argmax()], counts.max()


def _covariances(x: np.ndarray) -> np.ndarray:
    present, values = np.isfinite(x).astype(float), np.nan_to_num(x)
    means = values.T @ present / (counts := present.T @ present)
    return values.T @ values / counts - means * means.T


def _sorts_and_pairs() -> list[Case]:
    grid: Any = {"bins": 16, "range": [(0, 8), (0, 2)]}
    return [
        _like_numpy("rank", "integers", "rows", _ordinal_ranks, method="ordinal"),
        _like_numpy("mode", "integers", "all", _mode),
        _like_numpy("quantile", "x", "columns", q=np.linspace(0, 1, 65, dtype="f4")),
        Case(
            "histogram2d",
            ("x", "y"),
            partial(sr.histogram2d, **grid),
            lambda x, y: np.histogram2d(x.ravel(), y.ravel(), **grid),
        ),
        Case(
            "histogramdd",
            ("x", "y"),
            lambda *xy: sr.histogramdd(xy, **grid)[0],
            lambda x, y: np.histogramdd([x.ravel(), y.ravel()], **grid)[0],
        ),
        Case(
            "linregress, rows",
            ("x", "y"),
            lambda x, y: sr.linregress(x, sr.lazy(x) + y, 1).slope,
            lambda x, y: _covariance(x, x + y, 1) / x.var(1),
        ),
        Case(
            "covariance_matrix",
            ("gaps", "x"),
            lambda gaps, x: sr.covariance_matrix(sr.lazy(gaps[:, :70]) + x[:, 99:100], skipna=True),
            lambda gaps, x: _covariances(gaps[:, :70] + x[:, 99:100]),
        ),
        Case(
            "correlation_matrix",
            ("x",),
            lambda x: sr.correlation_matrix(sr.lazy(x[:, :70]) + x[:, 99:100]),
            lambda x: np.corrcoef((x[:, :70] + x[:, 99:100]).T),
        ),
        Case(
            "distances of pairs",
            ("x", "y"),
            lambda x, y: sr.sum((sr.lazy(x[:99, None]) - y[:21]) ** 2, 2),
            lambda x, y: ((x[:99, None] - y[:21]) ** 2).sum(2),
        ),
    ]


def _standardised(x: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + EPS)


def _batch_norm(x: Any, weight: Any) -> tuple:
    mean, var = weight.copy(), weight.copy()
    return sr.nn.batch_norm(x, mean, var, training=True, momentum=0.5), mean


def _layers() -> list[Case]:
    return [
        Case(
            "layer_norm",
            ("x", "weight"),
            lambda x, weight: sr.nn.layer_norm(x, COLUMNS, weight, weight),
            lambda x, weight: (_standardised(x, 1) + 1) * weight,
        ),
        Case(
            "rms_norm",
            ("x",),
            lambda x: sr.nn.rms_norm(x, COLUMNS, eps=0),
            lambda x: x / np.sqrt((x * x).mean(1, keepdims=True)),
        ),
        Case(
            "group_norm",
            ("x",),
            lambda x: sr.nn.group_norm(x.reshape(IMAGE), 3),
            lambda x: _standardised(x.reshape(len(x), 3, -1), 2).reshape(IMAGE),
        ),
        Case(
            "batch_norm",
            ("x", "weight"),
            _batch_norm,
            lambda x, weight: (_standardised(x, 0), (weight + x.mean(0)) / 2),
        ),
        Case(
            "softmax",
            ("x",),
            lambda x: sr.nn.softmax(x, 1),
            lambda x: np.exp(x - _logsumexp(x, 1)[:, None]),
        ),
        Case(
            "log_softmax", ("x",), lambda x: sr.nn.log_softmax(x, 0), lambda x: x - _logsumexp(x, 0)
        ),
    ]


CASES = [
    *_reductions(),
    *_expressions(),
    *_higher_moments(),
    *_collections(),
    *_order_statistics(),
    *_sorts_and_pairs(),
    *_running(),
    *_sequences(),
    *_layers(),
]
