"""Every operation, in every kind of part, from every kind of source, against the plain array."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import sycl_reduce as sr

from .containers import Chunked
from .devices import get, put

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

RNG = np.random.default_rng(0)
SHAPE, CHUNKS = (40, 4), (14, 2)
X, Y, WEIGHTS = (RNG.integers(1, 7, SHAPE).astype("f4") / 4 for _ in range(3))
GAPS = np.where(RNG.random(SHAPE) < 0.2, np.nan, X).astype("f4")
HIDDEN = (RNG.random(SHAPE) < 0.2) | (np.arange(4) == 3)
# The third segment and the third group are empty.
OFFSETS, LABELS = [1, 4, 9, 9, 39], RNG.choice([-1, 0, 1, 3], 40)

# Each operation's input, its other arrays, and its options.
PLAIN = "sum prod mean var std min max ptp minmax argmin argmax first last any all count"
PLAIN += " count_nonzero describe mean_var logsumexp vector_norm skew kurtosis median mode rank"
SKIPPING = "nansum nanprod nanmean nanvar nanstd nanmin nanmax nanargmin nanargmax nanmedian"
MATRICES = "covariance_matrix", "correlation_matrix"
OPERATIONS = {
    **dict.fromkeys(PLAIN.split(), (X, {}, {})),
    **dict.fromkeys(SKIPPING.split(), (GAPS, {}, {})),
    "average": (X, {"weights": WEIGHTS}, {}),
    "covariance": (X, {"y": Y}, {}),
    "correlation": (X, {"y": Y, "weights": WEIGHTS}, {}),
    **dict.fromkeys(MATRICES, (GAPS, {"y": Y}, {"skipna": True})),
    "linregress": (X, {"y": Y}, {}),
    "histogram2d": (X, {"y": Y}, {"bins": (3, 2), "range": [(0, 2), (0, 1)]}),
    "vecdot": (X, {"x2": Y}, {}),
    "quantile": (X, {}, {"q": np.float32([0.2, 0.7])}),
    "nanquantile": (GAPS, {}, {"q": 0.3, "method": "lower"}),
    "percentile": (X, {"weights": WEIGHTS}, {"q": 40, "method": "inverted_cdf"}),
    "nanpercentile": (GAPS, {}, {"q": 40}),
    "top_k": (X, {}, {"k": 4}),
    "histogram": (X, {"weights": WEIGHTS}, {"bins": 3, "range": (0, 2)}),
    "bincount": ((4 * X).astype("i4"), {}, {"minlength": 7}),
}
SCANS = "cumsum nancumsum cumprod nancumprod cumulative_sum cumulative_prod cummax cummin"
SCANS = [*SCANS.split(), "logcumsumexp"]

# Each kind of part: the function, its arguments after the input, and the options that are tried.
FILLS = [{}, {"fill_value": 1}]
PARTS = {
    "axes": ("reduce", (), [{"axis": 0}]),
    "batches": ("reduce_batch", (), FILLS),
    "segments": ("reduce_segments", (OFFSETS,), FILLS),
    "groups": ("reduce_groups", (LABELS,), FILLS),
    "prefixes": ("reduce_prefixes", (), [{}]),
    "windows": ("reduce_windows", (3,), [{"min_count": 2}]),
}
MOVING = {"prefixes", "windows"}
REFUSED = dict.fromkeys(["vecdot", "histogram2d", *MATRICES], set(PARTS) - {"axes"})
REFUSED |= dict.fromkeys(["top_k", "mode", "histogram", "bincount", "percentile"], MOVING)
REFUSED["rank"] = set(PARTS) - MOVING - {"axes"}


class Failure(NamedTuple):
    kind: type
    message: str


@pytest.fixture(autouse=True)
def a_chunk_to_a_piece(monkeypatch):
    for name in ("CPU", "GPU", "DATASET"):
        monkeypatch.setattr(f"sycl_reduce._planning.cuts.{name}_PIECE_BYTES", 16)


def leaves(results):
    is_nested = isinstance(results, tuple | list)
    return [leaf for part in results for leaf in leaves(part)] if is_nested else [results]


def as_dataset(x):
    return Chunked(x, CHUNKS) if x.size else x


def eagerly(hold, function, op, x, arguments, arrays, options):
    def held(array):
        parts = np.split(array, OFFSETS)[1:-1]
        return list(map(hold, parts)) if function == "reduce_batch" else hold(array)

    options = options | {name: held(array) for name, array in arrays.items()}
    if function != "reduce":
        return getattr(sr, function)(op, held(x), *arguments, **options)
    return op(held(x), *[options.pop("x2")] if "x2" in options else [], **options)


def through_dask(chunks, function, op, x, arguments, arrays, options):
    dask, da = import_module("dask"), import_module("dask.array")
    options = options | {name: da.from_array(array, chunks) for name, array in arrays.items()}
    with dask.config.set({"array.chunk-size": 128, "split_every": 2, "scheduler": "sync"}):
        call = getattr(import_module("sycl_reduce.dask"), function)
        first = da.from_array(x, chunks)
        if "x2" in options and function == "reduce":
            op, first = partial(op, first), options.pop("x2")
        lazy = call(op, first, *arguments, **options)
        lazy = leaves(lazy)
        results = dask.compute(*lazy)
    for declared, result in zip(lazy, results, strict=True):
        assert (declared.shape, declared.dtype) == (result.shape, result.dtype)
    return results


def outcome(route, *call):
    try:
        results = route(*call)
    except (TypeError, ValueError) as error:
        return Failure(type(error), str(error))
    return [get(result) for result in leaves(results)]


def assert_same(found, expected):
    if isinstance(found, Failure) or isinstance(expected, Failure):
        assert (type(found), str(found)) == (type(expected), str(expected))
        return
    for result, wanted in zip(found, expected, strict=True):
        assert (type(result), result.dtype, result.shape) == (
            type(wanted),
            wanted.dtype,
            wanted.shape,
        )
        np.testing.assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(wanted))
        np.testing.assert_allclose(np.ma.filled(result, 0), np.ma.filled(wanted, 0), 2e-5, 2e-6)


ARRAY = partial(eagerly, lambda x: x)
# Each source has routes for plain data, and for masked data.
SOURCES = {
    "device": ([partial(eagerly, put)], []),
    "dataset": ([partial(eagerly, as_dataset)],) * 2,
    "dask": ([partial(through_dask, -1), partial(through_dask, CHUNKS)],) * 2,
}
WITH_AND_WITHOUT_DASK = pytest.mark.parametrize(
    "sources",
    [["device", "dataset"], pytest.param(["dask"], marks=[pytest.mark.dask, pytest.mark.fp64])],
    ids="+".join,
)


def compare_sources(sources, function, op, x, arguments, arrays, options):
    """It gives what the plain array does."""
    for is_masked, data in reversed(list(enumerate([x, np.ma.masked_array(x, HIDDEN)]))):
        call = function, op, data, arguments, arrays, options
        expected = outcome(ARRAY, *call)
        for route in (route for source in sources for route in SOURCES[source][is_masked]):
            if function != "reduce_batch" or route.func is eagerly:
                assert_same(outcome(route, *call), expected)
    return expected


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("parts", PARTS)
@WITH_AND_WITHOUT_DASK
def test_every_source_gives_what_an_array_does(name, parts, sources):
    (x, arrays, options), (function, arguments, variants) = OPERATIONS[name], PARTS[parts]
    op, unmasked = getattr(sr, name), np.ma.masked_array(x, np.zeros(SHAPE, bool))
    for variant in variants:
        expected = compare_sources(sources, function, op, x, arguments, arrays, options | variant)
        is_refused = isinstance(expected, Failure) and expected.kind is TypeError
        assert is_refused == (parts in REFUSED.get(name, ()))
        if not isinstance(expected, Failure):
            masked = outcome(ARRAY, function, op, unmasked, arguments, arrays, options | variant)
            assert_same([np.ma.getdata(result) for result in masked], expected)
    assert is_refused or not isinstance(expected, Failure)


@pytest.mark.parametrize("name", SCANS)
@WITH_AND_WITHOUT_DASK
def test_every_source_gives_the_same_scan(name, sources):
    options = {"axis": 0, "reverse": name.startswith("nan")}
    options |= {"include_initial": True} if name.startswith(("cumulative", "log")) else {}
    x = GAPS if name.startswith("nan") else X
    expected = compare_sources(sources, "reduce", getattr(sr, name), x, (), {}, options)
    assert not isinstance(expected, Failure)


PADDED = sr.Grouping(LABELS.astype(str))
PIXELS = RNG.integers(0, 3, SHAPE)


@pytest.mark.parametrize(
    ("function", "op", "arguments", "options", "error"),
    [
        ("reduce_groups", sr.count, (LABELS % 2,), {"fill_value": np.nan}, None),
        ("reduce_groups", sr.count, (LABELS,), {"fill_value": np.nan}, "fill_value=nan"),
        ("reduce_groups", sr.sum, (LABELS % 2,), {"fill_value": "oops"}, "fill_value='oops'"),
        ("reduce_groups", sr.sum, (PADDED, 6), {"keepdims": True}, None),
        ("reduce_groups", sr.sum, (PADDED, 3), {}, "the Grouping has 4"),
        ("reduce_groups", sr.sum, (LABELS, 3), {}, "label 3 is past"),
        ("reduce_groups", sr.sum, (LABELS[1:],), {}, "39 labels"),
        ("reduce_groups", sr.argmax, (np.sort(LABELS),), {"fill_value": -1}, None),
        ("reduce_groups", sr.top_k, ([1, 0, 1, 1],), {"axis": 1, "k": 2}, None),
        ("reduce_segments", sr.argmax, ([0, 0, 40],), {"fill_value": -1}, None),
        ("reduce_segments", sr.sum, ([0, 3, 2],), {}, "must not fall"),
        ("reduce_segments", sr.sum, ([5],), {}, None),
        ("reduce_windows", sr.median, (99,), {"min_count": 1}, None),
        ("reduce_windows", sr.argmin, (4,), {"center": True, "min_count": 0}, None),
        ("reduce_windows", sr.mean, ((3, 2),), {"axis": (0, 1), "min_count": 1}, None),
        ("reduce_windows", sr.argmax, (2,), {"axis": (1, 0), "min_count": 1}, None),
        ("reduce_windows", sr.max, (3,), {"axis": (0, 1), "boundary": "wrap"}, None),
        ("reduce_windows", sr.median, (3,), {"axis": (0, 1), "boundary": "reflect"}, None),
        ("reduce_windows", sr.var, (4,), {"boundary": "mirror", "center": True}, None),
        ("reduce_windows", sr.sum, (5,), {"on": np.arange(40) ** 1.3}, None),
        ("reduce_windows", sr.argmin, (9,), {"on": np.arange(40) * 2}, None),
        ("reduce_windows", sr.median, (3,), {"groups": LABELS, "min_count": 1}, None),
        ("reduce_windows", sr.sum, (5,), {"on": -np.arange(40)}, "never fall"),
        ("reduce_windows", sr.sum, (5,), {"on": np.arange(40) ** 1.3, "closed": "both"}, None),
        ("reduce_windows", sr.median, (3,), {"closed": "left", "min_count": 1}, None),
        ("reduce_windows", sr.rank, (9,), {"on": np.arange(40) ** 1.3}, None),
        ("reduce", sr.rank, (), {"axis": 0, "groups": LABELS}, None),
        ("reduce_decayed", sr.mean, (), {"halflife": 3, "on": np.arange(40) ** 1.3}, None),
        ("reduce_decayed", sr.var, (0.3,), {"adjust": False}, None),
        ("reduce_decayed", sr.mean, (0.3,), {}, None),
        ("reduce_decayed", sr.std, (0.1,), {"ddof": 1}, None),
        ("reduce_decayed", sr.sum, (0.3,), {"groups": PADDED}, None),
        ("reduce", sr.cumsum, (), {"axis": 0, "groups": LABELS}, None),
        ("reduce", sr.rank, (), {"method": "dense"}, None),
        ("reduce", sr.histogramdd, (), {"bins": 2}, None),
        ("reduce_groups", sr.mean, (PIXELS,), {"axis": (0, 1)}, None),
        ("reduce_groups", sr.argmax, (PIXELS.T,), {"axis": (1, 0)}, None),
        ("reduce_groups", sr.median, (sr.Grouping(PIXELS),), {"axis": (0, 1)}, None),
        ("reduce_prefixes", sr.max, (), {"min_count": 20}, None),
        ("reduce", partial(sr.top_k, axis=None), (), {"k": 50, "mode": "smallest"}, None),
        ("reduce", sr.top_k, (), {"axis": 0, "k": 50}, "k=50 is past"),
        ("reduce", sr.cumsum, (), {}, None),
        ("reduce", sr.mean, (), {"axis": 0, "dtype": "i2", "keepdims": True}, None),
        ("reduce", sr.max, (), {"axis": ()}, None),
    ],
)
@WITH_AND_WITHOUT_DASK
def test_options_and_errors_are_the_same(function, op, arguments, options, error, sources):
    expected = compare_sources(sources, function, op, X, arguments, {}, options)
    assert error in expected.message if error else not isinstance(expected, Failure)


def test_a_filled_part_of_a_masked_array_is_not_masked():
    x = np.ma.masked_array([3, 8], [False, False], "i4")
    assert sr.reduce_segments(sr.argmax, x, [0, 0, 2], fill_value=-1).tolist() == [-1, 1]


def test_every_function_is_tried():
    others = {"nn", "lazy", "plan", *(p[0] for p in PARTS.values())}
    others |= {name for name in sr.__all__ if "patch" in name}
    others |= {"reduce_decayed", "histogramdd"}  # Each has cases of its own, with options.
    assert {name for name in sr.__all__ if name.islower()} - others == {*OPERATIONS, *SCANS}


def test_the_manual_has_the_table_of_what_is_supported():
    rows = {
        "every other reduction, and quantiles": "sum",
        "quantiles with `weights=`": "percentile",
        **{f"`{name}`": name for name in REFUSED if name != "percentile"},
    }
    lines = [["`op`", *PARTS], ["---"] * (1 + len(PARTS))]
    for label, name in reversed(rows.items()):
        lines.append([label, *("no" if p in REFUSED.get(name, ()) else "yes" for p in PARTS)])
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    assert table in (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8"), table
