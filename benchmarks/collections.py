"""Batches, segments, groups and a user's reducer."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch

import sycl_reduce as sr
from sycl_reduce._cli.measuring import random_values

from . import peers
from .peers import OURS
from .tables import Bench, Work, main


def batches(bench: Bench) -> Work:
    rng = np.random.default_rng(0)
    members = [bench.put(rng.standard_normal(n, "f4")) for n in rng.integers(1, 20_001, 1000)]
    ours = partial(sr.reduce_batch, sr.vector_norm, sr.TensorRefArray(members))
    theirs = partial(torch._foreach_norm, list(map(bench.tensor, members)))
    yield "norms of 1,000 tensors in a TensorRefArray", {OURS: ours, "PyTorch": theirs}
    small = [bench.put(rng.standard_normal(n, "f4")) for n in rng.integers(1, 100, 10_000)]
    calls = {
        OURS: partial(sr.reduce_batch, sr.sum, small),
        "a loop": lambda: [a.sum() for a in small],
    }
    yield "sums of a list of 10,000 small arrays", calls


def _values(bench: Bench) -> Any:
    return bench.put(random_values(256 if bench.is_cuda else 64))


def segments(bench: Bench) -> Work:
    x, rng = _values(bench), np.random.default_rng(0)
    means = {
        f"mean length {n:,}": rng.geometric(1 / n, 2 * x.size // n) for n in (2, 30, 1000, 10**6)
    }
    tiny = rng.geometric(1 / 4, x.size // 4)
    for label, lengths in (
        means | {"a giant among tiny ones": np.insert(tiny, 999, x.size // 2)}
    ).items():
        starts = np.cumsum(lengths)
        offsets = bench.put(np.concatenate([[0], starts[starts < x.size], [x.size]]))
        theirs = partial(
            torch.segment_reduce, bench.tensor(x), "sum", offsets=bench.tensor(offsets)
        )
        peer = (
            {"PyTorch": theirs}
            if bench.is_cuda
            else {"NumPy": partial(np.add.reduceat, x, offsets[:-1])}
        )
        yield label, {OURS: partial(sr.reduce_segments, sr.sum, x, offsets), **peer}
    for rows, columns in () if bench.is_cuda else ((3, 2), (3, 5), (10, 3)):
        table = x[: x.size // (rows * columns) * rows * columns].reshape(-1, columns)
        offsets = np.arange(0, len(table) + 1, rows)
        ours = partial(sr.reduce_segments, sr.sum, table, offsets)
        yield (
            f"{rows} rows of {columns}",
            {OURS: ours, "NumPy": partial(np.add.reduceat, table, offsets[:-1])},
        )


def _labels(bench: Bench, rows: int) -> Any:
    """In the skewed ones, the first hundredth of the groups has over half of the rows."""
    arrays = bench.arrays
    shares = arrays.random.default_rng(0).random(rows)
    for count in (2, 1000, 100_000, rows // 4):
        uniform, skewed = ((own * count).astype("i8") for own in (shares, shares**8))
        for kind, labels in (
            ("uniform", uniform),
            ("sorted", arrays.sort(uniform)),
            ("skewed", skewed),
        ):
            yield f"{count:,} {kind}", labels, count


def _group_peers(x: np.ndarray, labels: np.ndarray, count: int, names: list[str]) -> dict[str, Any]:
    """Each finds all the named statistics."""
    import flox
    import numbagg
    import pandas
    import polars

    frame = polars.DataFrame({"x": x, "label": labels}, nan_to_null=True)
    columns = [getattr(polars.col("x"), name)().alias(name) for name in names]
    expected = {"expected_groups": pandas.RangeIndex(count), "fill_value": np.nan}
    calls = {"Polars": lambda: frame.group_by("label").agg(columns)}
    if "median" not in names:  # numbagg has none, and flox's takes many times as long as Polars'
        functions = [getattr(numbagg, f"group_nan{name}") for name in names]
        calls["numbagg"] = lambda: [find(x, labels, num_labels=count) for find in functions]
        calls["flox"] = lambda: [
            flox.groupby_reduce(x, labels, func=f"nan{name}", **expected) for name in names
        ]
    return calls


def groups(bench: Bench) -> Work:
    for dtype in ("f4", "f8"):
        x = bench.values(dtype, with_nans=True)
        for (label, labels, count), name in product(_labels(bench, x.size), ("mean", "var")):
            ours = partial(sr.reduce_groups, getattr(sr, f"nan{name}"), x, labels, count)
            yield (
                f"{x.dtype} {name} of {label}",
                {OURS: ours} | _group_peers(x, labels, count, [name]),
            )


def medians(bench: Bench) -> Work:
    for dtype in ("f4", "f8"):
        x = bench.values(dtype, with_nans=True)
        for label, labels, count in _labels(bench, x.size):
            ours = partial(sr.reduce_groups, sr.nanmedian, x, labels, count)
            yield (
                f"{x.dtype} median of {label}",
                {OURS: ours} | _group_peers(x, labels, count, ["median"]),
            )


def bincounts(bench: Bench) -> Work:
    for dtype, bins in product(("f4", "f8"), (100, 10_000, 100_000, 1_000_000)):
        weights = bench.values(dtype)
        given = np.random.default_rng(0).integers(0, bins, weights.size), weights
        calls = {OURS: partial(sr.bincount, *given), "NumPy": partial(np.bincount, *given)}
        yield f"{weights.dtype} weights in {bins:,} bins", calls


def statistics(bench: Bench) -> Work:
    """Four statistics over one Grouping, which is made beforehand."""
    x, names = bench.values("f8", with_nans=True), ["mean", "std", "min", "max"]
    for label, labels, count in _labels(bench, x.size):
        if "uniform" not in label and count != 1000:
            continue
        ours = partial(_each_statistic, x, sr.Grouping(labels), names)
        yield f"four of {label}", {OURS: ours} | _group_peers(x, labels, count, names)


def _each_statistic(x: np.ndarray, grouping: sr.Grouping, names: list[str]) -> list[Any]:
    return [sr.reduce_groups(getattr(sr, f"nan{name}"), x, grouping) for name in names]


def _index_add(x: torch.Tensor, labels: torch.Tensor, count: int, *, is_deterministic: bool) -> Any:
    torch.use_deterministic_algorithms(is_deterministic)
    return x.new_zeros(count).index_add_(0, labels, x)


def groups_on_cuda(bench: Bench) -> Work:
    x = _values(bench)
    for label, labels, count in _labels(bench, x.size):
        theirs = partial(_index_add, bench.tensor(x), bench.tensor(labels), count)
        calls = {
            OURS: partial(sr.reduce_groups, sr.sum, x, labels, count),
            "index_add_": partial(theirs, is_deterministic=False),
        }
        if count > 2:  # it takes seconds over two groups
            calls["(deterministic)"] = partial(theirs, is_deterministic=True)
        yield f"sum of {label}", calls


def reused_on_cuda(bench: Bench) -> Work:
    x = _values(bench)
    for label, labels, count in _labels(bench, x.size):
        theirs = partial(
            _index_add, bench.tensor(x), bench.tensor(labels), count, is_deterministic=False
        )
        yield (
            f"sum of {label}",
            {OURS: partial(sr.reduce_groups, sr.sum, x, sr.Grouping(labels)), "index_add_": theirs},
        )


def cube(bench: Bench) -> Work:
    import dpnp
    import numbagg

    x = random_values(256)[: 1461 * 181 * 251].reshape(1461, 181, 251)
    months = np.arange("2001", "2005", dtype="M8[D]").astype("M8[M]").astype("i8") % 12
    calls = {
        OURS: partial(sr.reduce_groups, sr.nanmean, x, months),
        "numbagg": partial(numbagg.group_nanmean, x, months, axis=0),
        "(roof)": partial(peers.roofs()["roof"], dpnp.asarray(x)),
    }
    yield "monthly means of 1461 x 181 x 251", calls


def growth(bench: Bench) -> Work:
    """Here the peer is the same call on a tenth of the rows and groups, ten times over."""
    for op, rows_per_group in ((sr.sum, 4), (sr.median, 100)):
        calls = {}
        for name, rows, times in ((OURS, 20_000_000, 1), ("a tenth", 2_000_000, 10)):
            rng, count = np.random.default_rng(0), rows // rows_per_group
            x, labels = bench.put(rng.random(rows, "f4")), bench.put(rng.integers(0, count, rows))
            call = partial(sr.reduce_groups, op, x, labels, count)
            calls[name] = lambda call=call, times=times: [call().size for _ in range(times)]
            extra = sr.plan(*[call.func, *call.args]).scratch_bytes
            print(f"{op.__name__} of {rows:,} rows: {extra / rows:.1f} extra bytes a row")
        yield f"{op.__name__} of groups of {rows_per_group}", calls


def own_reducer(bench: Bench) -> Work:
    x = random_values(256)
    total = sr.Reducer(lambda: np.float32(0), lambda s, value: s + value, lambda a, b: a + b)
    yield "a user's sum", {OURS: partial(total, x), "built-in": partial(sr.sum, x)}


if __name__ == "__main__":
    shared = {"batches": batches, "segments": segments, "growth": growth}
    on_cpu = {"groups": groups, "statistics": statistics, "cube": cube, "reducer": own_reducer}
    on_cpu |= {"medians": medians, "bincounts": bincounts}
    main(__doc__, shared | on_cpu, shared | {"groups": groups_on_cuda, "reused": reused_on_cuda})
