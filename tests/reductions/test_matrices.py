"""Matrices of covariances and correlations, and other reductions over pairs."""

import numpy as np
import pandas
import pytest

import sycl_reduce as sr

from ..containers import Chunked
from ..devices import arrays, available, dtypes, get, is_cpu, put
from ..reference import comoment, sample

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
SHAPES = [(60, 7), (1, 3), (9, 1), (700, 50), (33, 130), (9000, 5), (150, 19), (131, 37)]


def table(shape, dtype="f4", gaps=0.1, seed=0):
    """Its variables are related, and lie far from zero. Some have only a few values."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape) + rng.standard_normal((*shape[:-1], 1)) + 100
    shares = gaps * rng.choice([0, 1, 1, 8], shape[-1])
    return np.where(rng.random(shape) < shares, np.nan, values).astype(dtype)


def exactly(x, y=None, weights=1, ddof=0):
    """The covariances, the correlations and the scales of the errors, in long double."""
    a, b = np.broadcast_arrays(x[:, :, None], (x if y is None else y)[:, None])
    shares = (a == a) * (b == b) * np.reshape(weights, (-1, 1, 1)).astype(np.longdouble)
    is_empty = shares.sum(0) == 0
    a, b, shares = np.where(shares > 0, a, 0), np.where(shares > 0, b, 0), shares + is_empty
    xx, xy, yy = (comoment(*pair, 0, shares, ddof) for pair in ((a, a), (a, b), (b, b)))
    xy[is_empty | (shares.sum(0) <= ddof)] = np.nan
    return xy, xy / np.sqrt(xx * yy), np.sqrt(xx * yy)


def check(x, y=None, *, weights=None, ddof=0, given=put, **options):
    covariances, correlations, scales = exactly(x, y, 1 if weights is None else weights, ddof)
    inputs = [given(each) for each in (x, y) if each is not None]
    options |= {"skipna": True, "weights": weights if weights is None else given(weights)}
    tolerance = 1e-5 if x.dtype == "f4" else 1e-13
    found = get(sr.covariance_matrix(*inputs, ddof=ddof, **options))
    assert (found.dtype, found.shape) == (x.dtype, covariances.shape)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(covariances))
    floor, is_normal = np.finfo(x.dtype).smallest_normal, scales < np.finfo(x.dtype).max
    assert not (is_normal & (abs(found - covariances) > tolerance * scales + floor)).any()
    ratios = get(sr.correlation_matrix(*inputs, **options))
    if not ddof:
        np.testing.assert_allclose(ratios, correlations.astype("f8"), 0, tolerance)
    if y is None:
        np.testing.assert_array_equal(found, found.T)
        np.testing.assert_array_equal(ratios, ratios.T)
        assert set(np.nan_to_num(ratios.diagonal(), nan=1)) == {1}


@pytest.mark.parametrize("dtype", dtypes("f4 f8"))
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", ["alone", "two", "weights", "columns", "dense"])
def test_each_entry_is_accurate(shape, dtype, form):
    x = table(shape, dtype, gaps=0.1 * (form != "dense"))
    y = table((shape[0], 21), dtype, seed=1) if form == "two" else None
    weights = np.maximum(sample(shape[:1], dtype), 0) * 1e20 if form == "weights" else None
    given = (lambda a: put(a.T).T) if form == "columns" else put
    check(x, y, weights=weights, ddof=int(form == "two"), given=given)


@pytest.mark.fp64
@pytest.mark.parametrize("least", [1, 25])
@pytest.mark.parametrize("seed", range(3))
def test_they_are_pandas(least, seed):
    frame = pandas.DataFrame(table((50, 12), "f8", seed=seed))
    options = {"skipna": True, "min_count": least}
    found = sr.correlation_matrix(frame, **options), sr.covariance_matrix(frame, ddof=1, **options)
    expected = frame.corr(min_periods=least), frame.cov(min_periods=least)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("dtype", dtypes("f4 f8"))
@pytest.mark.parametrize("rows", [200, 20_000])
def test_shared_rows_far_from_the_means(dtype, rows):
    x, info = table((rows, 9), dtype, gaps=0.01), np.finfo(dtype)
    x[::2, 0] += 1 / info.eps / 64
    x[::2, 1], x[1::2, 2] = np.nan, np.nan
    x[:, 3], x[1::2, 4] = 0.1, 0.1
    x[:, 5] *= info.max / 200
    x[:, 6] *= info.smallest_normal
    x[:, 7] = np.where(np.arange(rows) % 4 == 0, 1, -1) * info.max / 4
    x[1::2, 7] = x[1::2, 8] * 1e-3
    check(x)
    found = get(sr.covariance_matrix(put(x), skipna=True))
    assert not np.nan_to_num(found[3]).any()
    assert found[1, 4] == 0


def test_values_that_are_not_finite_spoil_only_their_pairs():
    x = table((40, 5), gaps=0)
    x[3, 0], x[3, 1] = np.inf, np.nan
    kept, skipped = (get(sr.correlation_matrix(put(x), skipna=flag)) for flag in (False, True))
    assert np.isnan(kept[:2]).all()
    np.testing.assert_allclose(kept[2:, 2:], np.corrcoef(x[:, 2:].T), rtol=1e-5)
    assert np.isnan(skipped[0]).tolist() == [True, False, True, True, True]


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_masks_are_gaps(dtype):
    x, hidden = table((50, 6), dtype, gaps=0), sample((50, 6), "f4") > 1
    hidden[::2, 0], hidden[1::2, 1] = True, True
    expected = exactly(np.where(hidden, np.nan, x))[0].astype("f8")
    found = get(sr.covariance_matrix(put(x), where=put(~hidden)))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    masked = sr.covariance_matrix(np.ma.masked_array(x, hidden))
    np.testing.assert_array_equal(masked.mask, np.isnan(expected))
    np.testing.assert_allclose(masked.filled(np.nan), expected, atol=1e-5)


@pytest.mark.sampled
@pytest.mark.parametrize("names", ["weights", "where", "x where", "y weights", "weights where"])
@pytest.mark.parametrize("is_plain_too", [False, True], ids=["alone", "beside a plain where"])
def test_any_array_may_be_masked(names, is_plain_too):
    rng = np.random.default_rng(0)
    x, y, where = table((40, 3), gaps=0), table((40, 3), gaps=0, seed=1), rng.random((40, 3)) < 0.8
    where[:, 2] = False
    given = {"x": x, "y": y, "weights": rng.random(40, "f4"), "where": where}
    if "where" not in names and not is_plain_too:
        given["where"] = where = np.ones((40, 3), bool)
    for name in names.split():
        hidden = rng.random(given[name].shape) < 0.3
        under = True if name == "where" else -999
        given[name] = np.ma.array(np.where(hidden, under, given[name]), mask=hidden)
    x, y, weights, where = given.values()
    if where.all():
        del given["where"]
    pairs = x[:, :, None], y[:, None]
    counts = where[:, :, None] & where[:, None]
    expected = sr.covariance(*pairs, axis=0, weights=weights[:, None, None], where=counts)
    found = sr.covariance_matrix(**given)
    np.testing.assert_array_equal(np.ma.getmaskarray(found), np.ma.getmaskarray(expected))
    np.testing.assert_allclose(found.filled(0), expected.filled(0), atol=1e-5)
    assert found.dtype == np.float32


def test_a_mask_does_not_make_nans_gaps():
    x = np.array([[1, 2], [np.nan, 4], [3, 9], [4, 0]], "f4")
    found = get(sr.covariance_matrix(put(x), where=put([[True]] * 3 + [[False]])))
    np.testing.assert_allclose(found, [[np.nan, np.nan], [np.nan, np.var([2, 4, 9])]], rtol=1e-6)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_further_axes_are_kept_in_front(axis):
    x = table((11, 12, 13))
    found = get(sr.correlation_matrix(put(x)[::-1, :, ::-1], axis=axis, skipna=True))
    moved = np.moveaxis(x[::-1, :, ::-1], axis, -2)
    np.testing.assert_allclose(found, [exactly(m)[1].astype("f8") for m in moved], atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("y", [None, table((3000, 60), seed=1)], ids=["alone", "two"])
def test_bands_and_rounds(monkeypatch, y):
    for name, value in {"CPU_BYTES": 1 << 16, "GPU_BYTES": 1 << 16, "LONGEST_CHUNK": 700}.items():
        monkeypatch.setattr(f"sycl_reduce._planning.pairs.matrices.{name}", value)
    monkeypatch.setattr("sycl_reduce._execution.cache.entries", {})
    check(x := table((3000, 110)), y)
    stack = get(sr.covariance_matrix(put(x.reshape(6, 500, 110)), axis=1, skipna=True))
    np.testing.assert_allclose(stack[4], exactly(x[2000:2500])[0].astype("f8"), atol=1e-4)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_dataset_is_read_in_pieces(monkeypatch, is_weighted):
    monkeypatch.setattr("sycl_reduce._execution.folds.matrices.MOST_VARIABLES", 8)
    weights = abs(sample((2500,), "f4")) if is_weighted else None
    check(table((2500, 20)), weights=weights, given=lambda a: Chunked(a, (100, 4)[: a.ndim]))


@pytest.mark.dask
@pytest.mark.fp64
@pytest.mark.parametrize("is_masked", [False, True])
def test_dask(is_masked):
    import dask.array as da

    import sycl_reduce.dask

    x = table((3000, 9), "f8")
    lazy = da.from_array(np.ma.masked_invalid(x) if is_masked else x, (700, 4))
    found = sycl_reduce.dask.reduce(sr.correlation_matrix, lazy, skipna=True).compute()
    assert np.ma.isMA(found) == is_masked
    np.testing.assert_array_equal(found, found.T)
    np.testing.assert_allclose(found, exactly(x)[1].astype("f8"), atol=1e-13)


ODD_POLICIES = [(1, 1, 1, 1, 1), (24, 30, 50, 2, 3), (60, 60, 7, 3, 1)]


@pytest.mark.parametrize(
    "policy", [*sr.XETLA_PRESETS[3:], *(sr.TilePolicy(*fields) for fields in ODD_POLICIES)]
)
def test_a_policy_steers_the_tiles(policy):
    check(x := table((300, 70)), policy=policy)
    planned = sr.plan(sr.covariance_matrix, put(x), policy=policy)
    assert planned.traversal == "pairs"
    slab = 1 if is_cpu() else planned.policy.wg_m // planned.policy.sg_m
    assert planned.policy.k == -(-policy.k // slab) * slab
    assert sr.plan(sr.covariance_matrix, put(x), policy=planned.policy).policy == planned.policy


@pytest.mark.parametrize("shape", [(301, 10, 257), (70, 64, 96), (1000, 17, 5), (9, 20, 9001)])
@pytest.mark.parametrize("name", ["sum", "max", "vector_norm", "nanmean"])
def test_distances(shape, name):
    points, centres = sample(shape[::2], "f4"), sample(shape[1:], "f4", 1)
    squares = (sr.lazy(put(points[:, None])) - put(centres)) ** 2
    is_tiled = sr.plan(getattr(sr, name), squares, axis=2).traversal == "pairs"
    assert is_tiled == (shape[2] >= 64 or not is_cpu())
    reference = np.linalg.vector_norm if name == "vector_norm" else getattr(np, name)
    expected = reference((points[:, None].astype("f8") - centres) ** 2, axis=2)
    np.testing.assert_allclose(get(getattr(sr, name)(squares, axis=2)), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", dtypes("f4 f8"))
@pytest.mark.parametrize("name", ["sum", "nanmean"])
@pytest.mark.parametrize("policy", [None, sr.TilePolicy(16, 16, 24, 4, 4)], ids=["usual", "steps"])
def test_pairs_with_huge_values(dtype, name, policy):
    points, centres = sample((45, 1, 67), dtype), sample((21, 67), dtype, 1)
    points[3, 0, [0, 8, 40, 66]] = np.array([1, 1, -1, -1]) * np.finfo(dtype).max
    points[9, 0, 65], points[20, 0, 1], centres[17, 30] = np.inf, np.nan, -np.inf
    terms = sr.lazy(put(points)) + put(centres)
    found = get(getattr(sr, name)(terms, axis=2, policy=policy))
    assert sr.plan(getattr(sr, name), terms, axis=2, policy=policy).traversal == "pairs"
    expected = getattr(np, name)((points + centres).astype(np.longdouble), axis=2)
    # Their partial sums overflow, and the small terms beside them may be lost.
    assert (abs(found[3, :17]) < 1e4).all()
    np.testing.assert_allclose(*(np.delete(a, 3, 0) for a in (found, expected)), 1e-6, 1e-5)


def test_broadcast_pairs_take_the_matrix_route():
    x, y = table((200, 9)), table((200, 12), seed=1)
    a, b = put(x)[:, None, ::-1], put(y)[:, :, None]
    assert sr.plan(sr.linregress, a, b, axis=0, skipna=True).traversal == "pairs"
    line = sr.linregress(a, b, axis=0, skipna=True)
    np.testing.assert_allclose(get(line.rvalue), exactly(y, x[:, ::-1])[1].astype("f8"), atol=1e-5)


def test_no_observations_or_no_variables():
    assert np.isnan(get(sr.covariance_matrix(put(np.ones((0, 2), "f4"))))).all()
    assert sr.covariance_matrix(put(np.ones((5, 0), "f4"))).shape == (0, 0)
    assert sr.correlation_matrix(put(np.ones((5, 2), "i1"))).dtype == available("f8")


def test_a_matrix_that_cannot_fit_is_refused():
    x = arrays().broadcast_to(put(1, "f4"), (3, 1 << 20))
    with pytest.raises(MemoryError, match=r"result of shape \(1048576, 1048576\)"):
        sr.correlation_matrix(x)


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("at least two", {"x": np.ones(5, "f4")}),
        ("may differ only in their variables", {"y": np.ones((4, 3), "f4")}),
        ("one value for each", {"weights": np.ones((5, 3), "f4")}),
        ("must not be negative", {"min_count": -1}),
        ("real numbers", {"x": np.ones((5, 3), "c8")}),
        ("must be boolean", {"where": np.ones((5, 3), "f4")}),
        ("cannot be broadcast", {"where": np.ones((2, 5, 3), bool)}),
        ("where of shape", {"where": np.ones(5, bool)}),
        ("as many axes", {"y": np.ones(5, "f4")}),
        ("out of bounds", {"axis": 2}),
        ("one integer", {"axis": None}),
    ],
)
def test_bad_input(cause, options):
    with pytest.raises((TypeError, ValueError), match=cause):
        sr.covariance_matrix(**{"x": np.ones((5, 3), "f4")} | options)
