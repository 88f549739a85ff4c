"""No integer or date is rounded, and no arithmetic is done in a narrow stored type."""

import datetime
import warnings

import numpy as np
import pandas as pd
import pytest

import sycl_reduce as sr

from ..devices import get, put

pytestmark = pytest.mark.sampled

DAYS = np.arange("2020-01-01", "2020-01-11", dtype="M8[D]")


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (np.ones(700, "u1"), np.uint64(700)),
        (np.ones(700, "?"), np.int64(700)),
        (np.full(700, -100, "i1"), np.int64(-70_000)),
        (np.full(700, 2**53 + 1), np.int64(700 * (2**53 + 1))),
        (np.full(700, 2**54 + 2**32 - 1, "u8"), np.uint64(700 * (2**54 + 2**32 - 1))),
    ],
)
def test_integer_weights_add_up_as_in_sum(weights, expected):
    for given in (put(weights), sr.lazy(put(weights)) | put(weights)):
        counts = get(sr.histogram(put(np.zeros(700, "f4")), [0, 1], weights=given)[0])
        assert (counts.dtype, counts.tolist()) == (expected.dtype, [expected])


@pytest.mark.fp64
def test_floats_meet_integer_edges_exactly():
    edges = np.array([0, 2**53 + 1, 2**54])
    assert sr.histogram([2.0**53], edges)[0].tolist() == [1, 0]
    assert sr.Grouping([2.0**53], bins=edges).sizes.tolist() == [1, 0]


def test_integers_meet_other_edges_exactly():
    assert sr.Grouping([2**53 + 3], bins=[0, 2.0**53 + 4, np.inf]).sizes.tolist() == [1, 0]
    keys, edges = np.array([2**60, 2**60 + 1], "u8"), [-1, 2**60 + 1, 2**61]
    assert sr.Grouping(keys, bins=edges).sizes.tolist() == [1, 1]


def test_the_extremes_are_inside_their_own_range():
    values = np.array([-(2**53) - 1, 2**53 + 1])
    assert (
        sr.histogram(values, 2)[0].tolist() == sr.Grouping(values, bins=2).sizes.tolist() == [1, 1]
    )


def test_a_density_does_not_wrap():
    density, _ = sr.histogram(np.int8([0]), np.int8([-100, 100]), density=True)
    assert density == pytest.approx([1 / 200])


@pytest.mark.parametrize("kind", [str, datetime.datetime.fromisoformat, pd.Timestamp])
def test_edges_keep_their_time_of_day(kind):
    edges = ["2020-01-01T12:00", "2020-01-03T12:00", "2020-01-10T00:00"]
    grouping = sr.Grouping(DAYS, bins=list(map(kind, edges)))
    assert grouping.sizes.tolist() == [2, 7]
    np.testing.assert_array_equal(grouping.keys, np.array(edges[:2], "M8"))


@pytest.mark.parametrize(
    "keys",
    [
        DAYS,
        DAYS - DAYS[0],
        pd.Series(DAYS).dt.tz_localize("UTC"),
        np.arange(2**60, 2**60 + 10).view("M8[ns]"),
    ],
)
def test_times_are_cut_into_equal_bins(keys):
    assert sr.Grouping(keys, bins=3).sizes.tolist() == [3, 3, 4]


def test_text_edges_are_not_cut_short():
    grouping = sr.Grouping(np.array(["a", "b"]), bins=["a", "bb", "c"])
    assert (grouping.keys.tolist(), grouping.sizes.tolist()) == (["a", "bb"], [2, 0])


def test_pandas_nulls():
    frame = pd.DataFrame({"a": [1, None], "b": [2, 6]}, dtype="Int64")
    assert sr.nanmean(frame, axis=0).tolist() == [1, 4]
    assert sr.sum(frame.dropna()).dtype == np.int64
    assert sr.nansum(pd.Series([True, None], dtype="boolean")) == 1
    assert sr.sum(pd.DataFrame({"a": [True], "b": [0.5]})) == 1.5
    keys = pd.Series([2**58 + 1, 2**58 + 2, None], dtype="Int64")
    assert sr.Grouping(keys, bins=[2**58 + 1, 2**58 + 2, 2**59]).sizes.tolist() == [1, 1]
    assert sr.reduce_groups(sr.sum, [1, 2, 4], keys - (2**58 + 1)).tolist() == [1, 2]
    with pytest.raises(TypeError, match="dtype object"):
        sr.sum(pd.DataFrame({"a": [1], "b": ["text"]}))


def test_series_are_matched_by_position_with_a_warning():
    series = pd.Series([1.0, 2, 4])
    keys = pd.Series([0, 0, 1])
    with warnings.catch_warnings(action="error"):
        assert sr.correlation(series, series * 2) == pytest.approx(1)
        assert sr.reduce_groups(sr.sum, series, sr.Grouping(keys)).tolist() == [3, 4]
    with pytest.warns(UserWarning, match="different labels"):
        assert sr.correlation(series, series[::-1]) < 0
    for labels in (keys[::-1], sr.Grouping(keys[::-1])):
        with pytest.warns(UserWarning, match="different labels"):
            assert sr.reduce_groups(sr.sum, series, labels).tolist() == [6, 1]


@pytest.mark.fp64
def test_a_flat_scan_rounds_only_its_results():
    x = np.asfortranarray([[1e40, -1e40], [1, 1]])
    found = sr.cumsum(x, dtype="f4")
    assert (found.dtype, found.tolist()) == (np.float32, [np.inf, 0, 1, 2])
    assert sr.cumprod(np.asfortranarray([[1e50, 1e-50], [2, 3]]), dtype="c8")[1:].tolist() == [
        1,
        2,
        6,
    ]
