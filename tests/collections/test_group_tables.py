"""Unsorted groups on the CPU: tables of states, their bands, and values that move."""

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import dtypes, get, is_cpu, put

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
RNG = np.random.default_rng(0)


def labels_of(kind, rows, groups):
    uniform = RNG.integers(0, groups, rows)
    in_order = np.sort(uniform)
    return {
        "uniform": uniform,
        "skewed": (RNG.random(rows) ** 8 * groups).astype("i8"),
        "sorted": in_order,
        "runs": np.repeat(uniform, 37)[:rows],
        "with skipped rows": np.where(RNG.random(rows) < 0.2, -1, uniform),
        "sorted after skipped rows": np.where(np.arange(rows) < 99, -1, in_order),
        "sorted between skipped rows": np.where(RNG.random(rows) < 0.2, -1, in_order),
        "sorted but for one": np.where(np.arange(rows) == rows // 3, groups - 1, in_order),
        "falling": in_order[::-1].copy(),
    }[kind]


KINDS = pytest.mark.parametrize(
    "kind",
    [
        "uniform",
        "skewed",
        "sorted",
        "runs",
        "with skipped rows",
        "sorted after skipped rows",
        "sorted between skipped rows",
        "sorted but for one",
        "falling",
    ],
)


def with_gaps(shape, dtype):
    return np.where(RNG.random(shape) < 0.1, np.nan, 1000 + RNG.standard_normal(shape)).astype(
        dtype
    )


def moments(x, labels, groups):
    counts = (labels >= 0) & ~np.isnan(x)
    x, labels = x[counts].astype("f8"), labels[counts]
    sizes = np.bincount(labels, minlength=groups)
    means = np.bincount(labels, x, groups) / sizes
    return means, np.bincount(labels, (x - means[labels]) ** 2, groups) / sizes


@KINDS
@pytest.mark.parametrize("groups", [3, 700, 600_000])
@pytest.mark.parametrize("dtype", dtypes("f8 f4"))
def test_means_and_variances(kind, groups, dtype):
    x, labels = with_gaps(200_003, dtype), labels_of(kind, 200_003, groups)
    for op, expected in zip((sr.nanmean, sr.nanvar), moments(x, labels, groups), strict=True):
        found = get(sr.reduce_groups(op, put(x), put(labels), groups))
        np.testing.assert_allclose(found, expected, 1e-5 if dtype == "f4" else 1e-9)


@pytest.mark.parametrize("kind", ["sorted", "uniform"])
def test_very_many_groups_of_several_columns(kind):
    x, labels = RNG.integers(0, 9, (50_001, 3)).astype("f4"), labels_of(kind, 50_001, 700_000)
    expected = np.full((700_000, 3), 5.0)
    np.add.at(expected, labels, x[:, ::-1])
    found = sr.reduce_groups(sr.sum, put(x)[:, ::-1], put(labels), 700_000, initial=5)
    np.testing.assert_array_equal(get(found), expected)


@pytest.mark.parametrize("place", [0, 4000, -1])
@pytest.mark.parametrize(("op", "groups"), [(sr.mean, 9), (sr.mean, 900_000), (sr.median, 9)])
def test_a_label_past_the_last_group_among_sorted_ones(place, op, groups):
    labels = labels_of("sorted", 9001, groups)
    labels[place] = groups
    with pytest.raises(ValueError, match=f"label {groups} is past"):
        sr.reduce_groups(op, put(np.ones(9001, "f4")), put(labels), groups)


@pytest.mark.parametrize("dtype", dtypes("f8"))
@pytest.mark.parametrize("scale", [1e-200, 1e153, 1e307])
def test_values_that_need_a_scale_beside_nans_and_ordinary_ones(dtype, scale):
    labels, base = np.arange(4096) // 4 % 4, 1 + RNG.random(4096)
    x = base * np.array([scale, np.nan, 1, 1])[labels]
    for op in ("mean", "std"):
        found = get(sr.reduce_groups(getattr(sr, op), put(x), put(labels), 4))
        expected = np.array([getattr(np, op)(base[labels == n]) for n in range(4)])
        np.testing.assert_allclose(found, expected * [scale, np.nan, 1, 1], 1e-12)


@pytest.mark.parametrize("dtype", dtypes("f8"))
@pytest.mark.parametrize("kind", ["uniform", "runs"])
def test_a_variance_whose_first_value_is_an_outlier(dtype, kind):
    x, labels = 1e6 + RNG.standard_normal(400_000), labels_of(kind, 400_000, 3)
    x[np.unique(labels, return_index=True)[1]] = 1e6 + 500
    expected = [x[labels == n].astype(np.longdouble).var() for n in range(3)]
    np.testing.assert_allclose(get(sr.reduce_groups(sr.var, put(x), put(labels))), expected, 1e-12)


@KINDS
@pytest.mark.parametrize(("groups", "columns"), [(3, ()), (40, (2,)), (9000, ())])
def test_medians(kind, groups, columns):
    x, labels = with_gaps((60_001, *columns), "f4"), labels_of(kind, 60_001, groups)
    found, some = get(sr.reduce_groups(sr.nanmedian, put(x), put(labels), groups)), np.r_[:20, -1]
    expected = [np.nanmedian(x[labels == n], 0) for n in some % groups]
    np.testing.assert_allclose(found[some % groups], expected, 2e-7)


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f2", "i8"])
def test_all_the_operands_of_a_quantile_move_with_their_rows(dtype):
    x, labels = RNG.integers(0, 99, (9001, 3)).astype(dtype)[::-1], labels_of("uniform", 9001, 5)
    shift, weights, mask = np.arange(3, dtype="i1"), RNG.integers(1, 9, (9001, 1)), x > 9
    options = {"q": 0.3, "method": "inverted_cdf"}
    found = sr.reduce_groups(
        sr.quantile, sr.lazy(x) + shift, labels, weights=weights, where=mask, **options
    )
    for label, column in np.ndindex(5, 3):
        rows = (labels == label) & mask[:, column]
        values = x[rows, column].astype("f8") + column
        assert found[label, column] == np.quantile(values, weights=weights[rows, 0], **options)


def test_medians_take_less_memory_than_their_input():
    x, labels = with_gaps(400_000, "f4"), labels_of("uniform", 400_000, 1000)
    plan = sr.plan(sr.reduce_groups, sr.nanmedian, put(x), put(labels), 1000)
    assert ("move_values" in [launch.traversal for launch in plan.launches]) == is_cpu()
    assert not is_cpu() or x.nbytes <= plan.scratch_bytes <= 1.1 * x.nbytes


@pytest.mark.parametrize("dtype", dtypes("f8 f4 i2"))
def test_a_bincount_with_weights(dtype):
    labels, weights = (
        labels_of("uniform", 9001, 50).astype("u2"),
        RNG.uniform(-99, 99, 9001).astype(dtype),
    )
    if weights.dtype.kind == "f":
        weights[:4], labels[:4] = [np.inf, np.inf, -np.inf, np.nan], [0, 1, 1, 2]
    found = get(sr.bincount(put(labels), put(weights), minlength=60))
    assert found.dtype == put(np.ones(1)).dtype
    np.testing.assert_allclose(found, np.bincount(labels, weights, 60), 1e-6, 1e-3)
