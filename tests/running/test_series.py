"""Long moving quantiles, moving ranks, open windows and decays by time, against pandas."""

import numpy as np
import pandas
import pytest
from scipy import ndimage

import sycl_reduce as sr

from ..containers import Chunked
from ..devices import available, dtypes, get, has_fp64, put
from ..reference import sample

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
CLOSED = "right", "left", "both", "neither"
KINDS = {
    "noise": lambda x: x,
    "sorted": np.sort,
    "two values": lambda x: np.sign(x + 0.1),
    # The top bits of these keys say next to nothing.
    "clustered": lambda x: np.where(np.arange(len(x)) % 999, 1 + x * 1e-5, x * 1e30),
}


def series(size, dtype="f4", seed=0):
    return sample((size,), dtype, seed, nans=0.1)


def times(size):
    """Some repeat, and some are exactly an hour apart."""
    minutes = np.random.default_rng(1).choice([0, 1, 1, 2, 30], size).cumsum()
    return np.datetime64("2020-01-01T00:00", "s") + minutes * 60


def labels(size, count=3):
    return np.random.default_rng(2).integers(-1, count, size)


def in_groups(x, groups, function, index=None):
    found = np.full(len(x), np.nan)
    for label in range(groups.max() + 1):
        rows = groups == label
        found[rows] = function(pandas.Series(x[rows], None if index is None else index[rows], "f8"))
    return found


def assert_like(found, expected, tolerance=2e-6):
    np.testing.assert_allclose(get(found), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", dtypes("f4 f8"))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("window", [2, 300, 2501, 30_000])
def test_long_medians(window, kind, dtype):
    x = KINDS[kind](series(20_000, dtype)).astype(dtype)
    found = sr.reduce_windows(sr.nanmedian, put(x), window, min_count=2, center=True)
    expected = pandas.Series(x).rolling(window, 2, center=True).median().astype(dtype)
    np.testing.assert_allclose(get(found), expected, rtol=np.finfo(dtype).eps)


def test_several_quantiles_of_prefixes_of_several_columns():
    x = sample((3000, 3), "f4", nans=0.1)
    found = sr.reduce_prefixes(sr.nanquantile, put(x), q=[0, 0.31, 1], min_count=1)
    assert_like(found, [pandas.DataFrame(x).expanding().quantile(q) for q in (0, 0.31, 1)])


def test_a_nan_spoils_only_its_own_windows():
    x = np.arange(5000, dtype="f4")
    x[2000] = np.nan
    assert_like(sr.reduce_windows(sr.median, put(x), 1500), pandas.Series(x).rolling(1500).median())


@pytest.mark.parametrize("boundary", ["reflect", "wrap", "constant"])
@pytest.mark.parametrize("dtype", ["u1", "i8", "u8"])
def test_a_long_median_of_integers_with_a_boundary(boundary, dtype):
    x = sample((4000,), dtype) // (1 if dtype == "u1" else 1 << 11) << 11 * (dtype != "u1")
    found = sr.reduce_windows(sr.median, put(x), 1201, center=True, boundary=boundary, dtype=dtype)
    expected = ndimage.median_filter(x.astype("f8"), 1201, mode=boundary).astype(dtype)
    np.testing.assert_array_equal(get(found), expected, strict=True)


@pytest.mark.parametrize("method", ["average", "min", "max"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("window", [1, 7, 2000])
def test_moving_ranks(window, kind, method):
    x = KINDS[kind](series(9000))
    found = sr.reduce_windows(sr.rank, put(x), window, min_count=min(3, window), method=method)
    expected = pandas.Series(x).rolling(window, min(3, window)).rank(method)
    np.testing.assert_array_equal(get(found), expected.astype(available("f8")), strict=True)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("given", [put, lambda x: Chunked(x, (100,))], ids=["array", "dataset"])
@pytest.mark.parametrize("boundary", ["nearest", "constant"])
def test_a_centred_rank_is_that_of_its_own_place(given, boundary):
    x = sample((5000,), "f4")
    padded = np.pad(x, 4, "edge" if boundary == "nearest" else boundary)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 9)
    found = sr.reduce_windows(sr.rank, given(x), 9, center=True, boundary=boundary, method="min")
    np.testing.assert_array_equal(get(found), 1 + (windows < x[:, None]).sum(1))


@pytest.mark.parametrize("method", ["average", "min", "max", "dense", "ordinal"])
@pytest.mark.parametrize("count", [1, 5, 3000])
def test_ranks_in_groups(method, count):
    x, groups = sample((2, 12_000), "f4", nans=0.1), labels(12_000, count)
    grouped = pandas.DataFrame(x.T).groupby(np.where(groups < 0, np.nan, groups))
    expected = grouped.rank(method.replace("ordinal", "first")).T
    np.testing.assert_array_equal(get(sr.rank(put(x), 1, groups=groups, method=method)), expected)


def test_a_masked_value_has_no_rank():
    x = np.ma.masked_equal([5, 0, 3, 9, 3], 0)
    assert sr.rank(x, groups=sr.Grouping(list("aaaba"))).tolist() == [3, None, 1.5, 1, 1.5]
    assert sr.reduce_windows(sr.rank, x, 3, min_count=2).tolist() == [None, None, 1, 2, 1.5]


@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize("name", ["sum", "max", "var", "median"])
@pytest.mark.parametrize(
    ("window", "center"), [(2, False), (5, True), (200, False), (50_000, False)]
)
def test_closed_windows(closed, name, window, center):
    x, op = series(40_000), getattr(sr, f"nan{name}")
    rolling = pandas.Series(x).rolling(window, 1, center, closed=closed)
    found = sr.reduce_windows(op, put(x), window, min_count=1, center=center, closed=closed)
    assert_like(found, getattr(rolling, name)(**{"ddof": 0} if name == "var" else {}), 1e-4)


@pytest.mark.parametrize("closed", CLOSED)
def test_a_closed_window_needs_as_many_values_as_in_pandas(closed):
    x = np.arange(7, dtype="i2")
    for least in (None, 1):
        found = sr.reduce_windows(sr.max, put(x), 3, closed=closed, min_count=least)
        assert_like(found, pandas.Series(x).rolling(3, least, closed=closed).max())


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize("name", ["sum", "median"])
@pytest.mark.parametrize("window", ["1h", "3D", 30])
@pytest.mark.parametrize("route", ["array", "dataset", "groups"])
def test_closed_spans_and_groups(closed, name, window, route):
    x, on = series(6000), None if window == 30 else times(6000)
    groups = labels(6000) if route == "groups" else None
    given = Chunked(x, (100,)) if route == "dataset" else put(x)
    options = {"on": on, "groups": groups, "closed": closed, "min_count": 1}
    found = sr.reduce_windows(getattr(sr, f"nan{name}"), given, window, **options)

    def rolled(rows):
        return getattr(rows.rolling(window, 1, closed=closed), name)()

    assert_like(
        found, in_groups(x, np.zeros(6000, int) if groups is None else groups, rolled, on), 1e-5
    )


@pytest.mark.parametrize(("op", "of_none"), [(sr.sum, 0), (sr.median, -7)])
def test_an_empty_window_is_not_a_row_in_no_group(op, of_none):
    options = {"groups": [0, -1, 1, 0], "closed": "left", "min_count": 0, "fill_value": -7}
    found = sr.reduce_windows(op, put([1, 2, 4, 8], "f4"), 2, **options)
    np.testing.assert_array_equal(get(found), [of_none, -7, of_none, 1])


def test_a_span_of_numbers_can_have_its_start():
    x = put([1, 2, 4], "f4")
    for on, span in (([0, 0.5, 1.5], 0.5), ([0, 2, 5], 2), ([0, 2, 5], 2.5)):
        assert_like(sr.reduce_windows(sr.sum, x, span, on=on, closed="both"), [1, 3, 4])


def test_moving_ranks_over_a_span_within_groups():
    x, on, groups = series(6000), times(6000), labels(6000)
    found = sr.reduce_windows(sr.rank, put(x), "1D", on=on, groups=groups)
    assert_like(found, in_groups(x, groups, lambda rows: rows.rolling("1D").rank(), on))


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["mean", "var"])
@pytest.mark.parametrize("rate", [{"alpha": 0.3}, {"alpha": 1}, {"halflife": 40.5}])
@pytest.mark.parametrize("route", ["array", "dataset", "groups"])
def test_recursive_decays(name, rate, route):
    x, groups = series(9000) + 5, labels(9000) if route == "groups" else None
    x[:3], x[100:170] = np.nan, np.nan
    given = Chunked(x, (100,)) if route == "dataset" else put(x)
    ddof = {"ddof": 1} if name == "var" else {}
    found = sr.reduce_decayed(
        getattr(sr, f"nan{name}"), given, adjust=False, groups=groups, **rate, **ddof
    )

    def decayed(rows):
        return getattr(rows.ewm(adjust=False, **rate), name)()

    assert_like(
        found, in_groups(x, np.zeros(9000, int) if groups is None else groups, decayed), 1e-5
    )


def test_a_recursive_correlation():
    x, y = series(500), series(500, seed=1)
    found = sr.reduce_decayed(sr.correlation, put(x), 0.1, y=put(y), adjust=False, skipna=True)
    expected = pandas.Series(x).ewm(alpha=0.1, adjust=False).corr(pandas.Series(y))
    assert_like(get(found)[9:], expected[9:], 1e-5)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("adjust", [True, False])
@pytest.mark.parametrize("route", ["array", "dataset", "groups"])
def test_decays_by_time(adjust, route):
    x, on, groups = series(9000), times(9000), labels(9000) if route == "groups" else None
    given = Chunked(x, (100,)) if route == "dataset" else put(x)
    found = sr.reduce_decayed(
        sr.nanmean, given, halflife="20min", on=on, adjust=adjust, groups=groups
    )

    def decayed(rows):
        return rows.ewm(halflife="20min", times=rows.index, adjust=adjust).mean()

    assert_like(found, in_groups(x, np.zeros(9000, int) if groups is None else groups, decayed, on))


def test_sums_and_variances_by_time():
    x, on = series(300), np.cumsum(abs(sample((300,), "f8", 1)))
    weights = np.tril(0.5 ** ((on[:, None] - on) / 3)) * (x == x)
    sums = weights @ np.nan_to_num(x)
    assert_like(sr.reduce_decayed(sr.nansum, put(x), halflife=3, on=on, min_count=0), sums, 1e-5)
    squares = (weights * (np.nan_to_num(x) - (sums / weights.sum(1))[:, None]) ** 2).sum(1)
    assert_like(
        sr.reduce_decayed(sr.nanvar, put(x), halflife=3, on=on), squares / weights.sum(1), 1e-5
    )


def test_a_long_wait_takes_away_even_a_huge_value():
    x = put([1e300 if has_fp64() else 1e30, 1, 3], "f8")
    assert_like(sr.reduce_decayed(sr.mean, x, halflife=1, on=[0, 1e9, 1e9])[1:], [1, 2])


@pytest.mark.parametrize(
    ("cause", "call"),
    [
        ("closed must be one of", lambda x: sr.reduce_windows(sr.sum, x, 2, closed="open")),
        ("closed must be one of", lambda x: sr.reduce_windows(sr.sum, x, 2, on=range(4), closed=1)),
        ("along one axis", lambda x: sr.reduce_windows(sr.sum, x, 2, axis=(0, 1), closed="left")),
        ("with no value", lambda x: sr.reduce_windows(sr.sum, x, 1, closed="neither")),
        ("its own place", lambda x: sr.reduce_windows(sr.rank, x, 2, closed="left")),
        ("one axis", lambda x: sr.reduce_windows(sr.rank, x, 2, axis=(0, 1))),
        ('no method "dense"', lambda x: sr.reduce_windows(sr.rank, x, 2, method="dense")),
        ("member of a batch", lambda x: sr.rank(sr.TensorRefArray([x, x]))),
        ("needs an axis", lambda x: sr.rank(x, groups=[0] * 4)),
        ("not both", lambda x: sr.reduce_decayed(sr.mean, x, 0.5, halflife=2)),
        ("alpha or halflife", lambda x: sr.reduce_decayed(sr.mean, x)),
        ("needs a halflife", lambda x: sr.reduce_decayed(sr.mean, x, 0.5, on=range(4))),
        ("needs the times", lambda x: sr.reduce_decayed(sr.mean, x, halflife="1D")),
        ("must be positive", lambda x: sr.reduce_decayed(sr.mean, x, halflife=0)),
        (
            "halflife must be a positive span",
            lambda x: sr.reduce_decayed(sr.mean, x, halflife=0, on=range(4)),
        ),
        ("never fall", lambda x: sr.reduce_decayed(sr.mean, x, halflife=1, on=[0, 2, 1, 3])),
        ("3 times for", lambda x: sr.reduce_decayed(sr.mean, x, halflife=1, on=range(3))),
        ("no recursive form", lambda x: sr.reduce_decayed(sr.sum, x, 0.5, adjust=False)),
        ("with weights", lambda x: sr.reduce_decayed(sr.mean, x, 0.5, adjust=False, weights=x)),
    ],
)
def test_bad_input(cause, call):
    with pytest.raises((TypeError, ValueError), match=cause):
        call(put(np.ones((4, 4), "f4")))
