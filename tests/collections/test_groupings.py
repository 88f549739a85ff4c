"""Keys of every kind, the axis of the rows, and groups at scale."""

import pickle

import numpy as np
import pandas as pd
import pytest

import sycl_reduce as sr
from sycl_reduce._planning.collections.sorting import add_sort
from sycl_reduce._planning.plan import Builder
from sycl_reduce._planning.requests import Stored

from ..devices import INTEL_GPUS, get, put
from ..reference import check_each, sample
from ..running.test_scans import PANEL

pytestmark = pytest.mark.sampled

RNG = np.random.default_rng(0)
DAYS = np.array(["2001-03-01", "2001-01-01", "NaT", "2001-03-01"], "M8[D]")


@pytest.mark.parametrize(
    ("key", "keys"),
    [
        (["b", "a", None, "b"], ["a", "b"]),
        (["b", "a", np.nan, "b"], ["a", "b"]),
        ([2**53 + 1, 2**53, None, 2**53 + 1], [2**53, 2**53 + 1]),
        (pd.array(["b", "a", pd.NA, "b"], "string"), ["a", "b"]),
        (np.ma.masked_equal(np.array(["b", "a", "?", "b"]), "?"), ["a", "b"]),
        (np.array([0.0, -1.5, np.nan, -0.0], ">f4"), [-1.5, 0]),
        (np.array([2, 1, np.nan, 2], "f2"), [1, 2]),
        (np.ma.masked_equal([2**62, -7, 0, 2**62], 0), [-7, 2**62]),
        (pd.Series([True, False, None, True], dtype="boolean"), [False, True]),
        (DAYS, DAYS[[1, 0]]),
        (pd.Categorical(["low", "high", None, "low"], ["high", "never", "low"]), ["high", "low"]),
    ],
)
def test_keys_of_every_kind(key, keys):
    grouping = sr.Grouping(key)
    np.testing.assert_array_equal(grouping.keys, keys)
    assert grouping.sizes.tolist() == [1, 2]
    assert get(sr.reduce_groups(sr.sum, put([1, 10, 100, 1000], "f4"), grouping)).tolist() == [
        10,
        1001,
    ]


def test_several_keys_and_bins():
    grouping = sr.Grouping(
        ["b", "a", "b", None, "b"], put([7, 3, 1, 1, 8], "f4"), bins=[None, [0, 5, 8]]
    )
    assert [key.tolist() for key in grouping.keys] == [["a", "b", "b"], [0, 0, 5]]
    assert grouping.sizes.tolist() == [1, 1, 2]
    binned = sr.Grouping([0, 3, np.nan, 9, -1, 0.5], bins=[0, 1, 2, 3])
    assert (binned.keys.tolist(), binned.sizes.tolist()) == ([0, 1, 2], [2, 0, 1])
    with pytest.raises(ValueError, match="group 1 is empty"):
        sr.reduce_groups(sr.max, put(np.arange(6, dtype="f4")), binned)
    assert sr.Grouping(DAYS, bins=["2001-01-01", "2001-02-01", "2002-01-01"]).sizes.tolist() == [
        1,
        2,
    ]
    assert sr.Grouping([0, 1, 4], bins=2).sizes.tolist() == [2, 1]
    assert len(sr.Grouping([])) == 0


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("row", [(), (40,)])
def test_a_grouping_is_used_again_and_pickled(row, is_sorted):
    keys = RNG.integers(-3, 4, 5000) * 10**12
    keys, x = np.sort(keys) if is_sorted else keys, sample((5000, *row), "f4")
    rows, grouping = [np.flatnonzero(keys == key) for key in np.unique(keys)], sr.Grouping(keys)
    for name in ("var", "argmax", "var"):
        results = sr.reduce_groups(getattr(sr, name), put(x), grouping)
        check_each(name, results, [x[r] for r in rows], rows_of=rows)
    twin = pickle.loads(pickle.dumps(grouping))
    assert get(sr.reduce_groups(sr.var, put(x), twin)).tobytes() == get(results).tobytes()


@pytest.mark.parametrize("axis", [1, -1])
def test_the_rows_may_lie_along_any_axis(axis):
    x, labels, offsets = sample((9, 50, 50), "f4"), np.arange(50) % 4, [0, 7, 50]
    weights = RNG.random(50, "f4")
    grouped = sr.reduce_groups(sr.mean, put(x), labels, axis=axis, weights=put(weights))
    expected = [
        np.average(x.compress(labels == n, axis), axis, weights[labels == n]) for n in range(4)
    ]
    np.testing.assert_allclose(get(grouped), np.stack(expected, axis), atol=1e-6)
    highs = sr.reduce_segments(sr.max, sr.lazy(put(x)) * 2, offsets, axis=axis)
    np.testing.assert_array_equal(get(highs), np.maximum.reduceat(x * 2, offsets[:-1], axis))


@pytest.mark.parametrize("count", [1, 63, 64, 5000, 3_000_000])
def test_sorting_is_stable_for_skewed_labels(count):
    labels = np.where(RNG.random(40_000) < 0.1, -1, RNG.random(40_000) ** 8 * count).astype("i4")
    rows = np.arange(40_000, dtype="f4")
    for op, ufunc, blank in ((sr.first, np.fmin, np.nan), (sr.sum, np.add, 0)):
        expected = np.full(count + 1, blank, "f8")
        ufunc.at(expected, labels, rows)
        result = sr.reduce_groups(op, put(rows), put(labels), count, fill_value=blank, policy=PANEL)
        np.testing.assert_allclose(get(result), expected[:-1], rtol=2e-7)


def test_rows_past_the_sorts_limit_go_in_pieces(monkeypatch):
    monkeypatch.setattr("sycl_reduce._planning.collections.sorting.MAX_SORTED_ROWS", 1000)
    x, labels = sample((3500, 9), "f4"), RNG.integers(0, 3, 3500)
    rows = [np.flatnonzero(labels == label) for label in range(3)]
    check_each(
        "argmin",
        sr.reduce_groups(sr.argmin, put(x), put(labels)),
        [x[r] for r in rows],
        rows_of=rows,
    )
    medians = get(sr.reduce_groups(sr.median, put(x), put(labels)))
    np.testing.assert_array_equal(medians, [np.median(x[r], 0) for r in rows])


@pytest.mark.parametrize("groups", [2, 1 << 22])
def test_a_sort_takes_16_bytes_a_row(groups):
    add_sort(
        builder := Builder(INTEL_GPUS["arc"]), Stored(np.dtype("i8"), (8,), 0), 1 << 26, groups
    )
    plan = builder.plan({"labels"})
    assert plan._after(plan).scratch_bytes - plan.scratch_bytes <= (16.1 * 2**26) + 8 * groups


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (
            ValueError,
            "3 labels for x's 4 rows.*Grouping",
            lambda x: sr.reduce_groups(sr.sum, x, [0, 1, 2]),
        ),
        (
            ValueError,
            "3 labels for x's 4 rows",
            lambda x: sr.reduce_groups(sr.sum, x, sr.Grouping([*"abc"])),
        ),
        (
            MemoryError,
            "label 900000000000 .*Grouping",
            lambda x: sr.reduce_groups(sr.sum, x, [0, 1, 2, 9 * 10**11]),
        ),
        (
            ValueError,
            "label 4611686018427387904 .*Grouping",
            lambda x: sr.reduce_groups(sr.sum, x, [0, 1, 2, 2**62]),
        ),
        (
            ValueError,
            "label 9223372036854775808 is past",
            lambda x: sr.reduce_groups(sr.sum, x, put([0, 1, 2, 2**63], "u8"), 3),
        ),
        (ValueError, "label 7 is past", lambda x: sr.reduce_groups(sr.median, x, [0, 1, 2, 7], 3)),
        (
            TypeError,
            "integers, not <U1.*Grouping",
            lambda x: sr.reduce_groups(sr.sum, x, [*"abab"]),
        ),
        (
            ValueError,
            "different queues.*Grouping",
            lambda x: sr.reduce_groups(sr.sum, get(x), x.astype("i4")),
        ),
        (ValueError, "out of bounds", lambda x: sr.reduce_groups(sr.sum, x, [0] * 4, axis=1)),
        (
            ValueError,
            "has 2 groups",
            lambda x: sr.reduce_groups(sr.sum, x, sr.Grouping([*"abab"]), 1),
        ),
        (ValueError, "different lengths", lambda x: sr.Grouping([1, 2], [1])),
        (
            ValueError,
            "labels",
            lambda x: sr.reduce_groups(sr.sum, x, sr.Grouping([[1, 2], [3, 4]])),
        ),
        (ValueError, "monotonically", lambda x: sr.Grouping([1], bins=[2, 1])),
    ],
)
def test_bad_input(error, cause, call):
    with pytest.raises(error, match=cause):
        call(put([1, 2, 3, 4], "f4"))


def test_results_are_spread_over_the_rows():
    grouping = sr.Grouping(["b", None, "a", "b"])
    means = sr.reduce_groups(sr.mean, put([[1, 0], [9, 9], [2, 4], [5, 2]], "f4"), grouping)
    expected = [[3, 1], [np.nan, np.nan], [2, 4], [3, 1]]
    found = grouping.spread(means)
    assert type(found) is type(means)
    assert found.dtype == np.float32
    np.testing.assert_array_equal(get(found), expected)
    np.testing.assert_array_equal(get(grouping.spread(means.T, axis=-1)).T, expected)
    assert get(grouping.spread(put([7, 8]), fill_value=-1)).tolist() == [8, -1, 7, 8]
    np.testing.assert_array_equal(get(grouping.spread(put([7, 8]))), [8, np.nan, 7, 8])
    assert grouping.spread(np.ma.masked_equal([7, 8], 7)).tolist() == [8, None, None, 8]


def test_a_spread_has_the_shape_of_the_keys():
    regions = sr.Grouping([np.array([4, 4, 9]), np.array([9, 9, 4])])
    assert get(regions.spread(put([1, 2]))).tolist() == [[1, 1, 2], [2, 2, 1]]
    assert np.isnan(sr.Grouping([None, None]).spread(np.empty(0))).tolist() == [True, True]


@pytest.mark.parametrize(
    ("results", "options", "cause"),
    [
        ([1, 2, 3], {}, "3 results along axis 0, for 2 groups"),
        ([1, 2], {"fill_value": 0.5}, "not a value of the result's int64"),
        ([2**60 + 1, 2], {}, "would round the results"),
    ],
)
def test_a_spread_that_cannot_be_right_is_refused(results, options, cause):
    with pytest.raises(ValueError, match=cause):
        sr.Grouping(["b", None, "a"]).spread(put(results), **options)
