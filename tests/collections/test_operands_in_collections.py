"""Second inputs, weights, masks and expressions are cut like x."""

from itertools import pairwise

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import get, put
from ..guard_pages import guarded
from ..reference import comoment, sample

pytestmark = pytest.mark.long

OFFSETS = [0, 3, 40, 200, 70_000, 70_009]


def collect(kind, op, x, **options):
    """The same parts as segments, as groups or as a batch."""
    if kind == "segments":
        return sr.reduce_segments(op, x, put(OFFSETS), **options)
    if kind == "groups":
        labels = np.repeat(np.arange(len(OFFSETS) - 1), np.diff(OFFSETS))
        return sr.reduce_groups(op, x, put(labels), **options)

    def cut(array):
        return [array[a:b] for a, b in pairwise(OFFSETS)] if hasattr(array, "shape") else array

    return sr.reduce_batch(op, cut(x), **{name: cut(value) for name, value in options.items()})


def each(function, *arrays):
    return [function(*(array[a:b] for array in arrays)) for a, b in pairwise(OFFSETS)]


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ["segments", "groups", "batch"])
def test_pairs_with_weights_and_a_mask(kind):
    x, y, w = (sample(OFFSETS[-1], "f4", seed) + 9 for seed in range(3))
    mask = np.arange(len(x)) % 5 > 0
    result = collect(kind, sr.covariance, put(x), y=put(x + y), weights=put(w), where=put(mask))
    expected = each(lambda x, y, w: comoment(x, y, 0, w), x, x + y, w * mask)
    np.testing.assert_allclose(get(result), expected, rtol=1e-5)


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ["segments", "groups"])
@pytest.mark.parametrize("columns", [1, 3, 19])
def test_expressions_with_a_weight_for_each_row(kind, columns):
    x, y = sample((OFFSETS[-1], columns), "f4"), sample(columns, "f4", 1)
    w, own = abs(sample(len(x), "f4", 2)) + 1, sr.lazy(put(x))
    result = collect(
        kind, sr.mean, abs(own - put(y)), weights=sr.lazy(put(w)) * 2, where=own > -4.5
    )
    expected = each(
        lambda d, w: np.average(d, 0, w), abs(x - y).astype("f8"), w[:, None] * (x > -4.5)
    )
    np.testing.assert_allclose(get(result), expected, rtol=1e-5)


@pytest.mark.parametrize("kind", ["segments", "groups", "batch"])
def test_a_mask_can_leave_a_part_empty(kind):
    x, mask = sample(OFFSETS[-1], "i2"), np.arange(OFFSETS[-1]) % 40 == 39
    with pytest.raises(ValueError, match=r"0 is empty.*fill_value"):
        collect(kind, sr.max, put(x), where=put(mask))
    for op, pick in ((sr.max, max), (sr.first, lambda values: values[0])):
        result = collect(kind, op, put(x), where=put(mask), fill_value=-7)
        kept = each(np.compress, mask, x)
        assert get(result).tolist() == [pick(values) if values.size else -7 for values in kept]


def test_a_mask_can_leave_one_column_of_a_part_empty():
    x = put([[1, 2], [3, 4], [5, 6]])
    result = sr.reduce_segments(sr.min, x, [0, 2, 3], where=sr.lazy(x) % 5 > 0, fill_value=-1)
    assert get(result).tolist() == [[1, 2], [-1, 6]]


def test_a_batch_needs_an_array_for_each_member():
    with pytest.raises(ValueError, match="weights has 1 arrays for 2 members"):
        sr.reduce_batch(sr.mean, [[1.0], [2.0]], weights=[[1.0]])


@pytest.mark.sampled
@pytest.mark.parametrize("longest", [12, 300, 90_000])
@pytest.mark.parametrize(
    ("op", "options", "others"),
    [
        (sr.var, {}, ["weights"]),
        (sr.correlation, {}, ["y", "weights", "where"]),
        (sr.median, {}, []),
        (sr.quantile, {"q": [0.1, 0.8], "method": "inverted_cdf"}, ["weights"]),
        (sr.top_k, {"k": 3}, ["where"]),
        (sr.histogram, {"bins": 3, "range": (0, 1)}, ["weights"]),
    ],
)
def test_the_launches_of_a_batch_do_not_grow_with_its_members(op, options, others, longest):
    rng = np.random.default_rng(0)
    sizes = [longest, *rng.integers(3, min(longest, 300), 49)]
    arrays = {name: [rng.random(n, "f4") for n in sizes] for name in ["x", *others]}
    if "where" in arrays:
        arrays["where"] = [(mask < 0.7) | (np.arange(mask.size) < 3) for mask in arrays["where"]]
    given = {name: list(map(put, members)) for name, members in arrays.items()}
    members = given.pop("x")
    assert len(sr.plan(sr.reduce_batch, op, members, **options, **given).launches) < 30
    # One that is reversed needs launches of its own.
    members[7] = members[7][::-1]
    found = sr.reduce_batch(op, members, **options, **given)
    found = get(found[0] if isinstance(found, tuple) else found)
    for number, member in enumerate(members):
        expected = op(member, **options, **{name: each[number] for name, each in given.items()})
        expected = get(expected[0] if isinstance(expected, tuple) else expected)
        result = found[:, number] if op is sr.quantile else found[number]
        np.testing.assert_allclose(result, expected, rtol=2e-5, atol=1e-6)


@pytest.mark.linux
@pytest.mark.parametrize("longest", [20, 400])
def test_no_operand_of_a_member_is_read_past_its_ends(longest):
    sizes = [*range(1, 20), *[longest] * 30]
    x, y, weights = ([guarded(sample(n, "f4", seed) ** 2) for n in sizes] for seed in range(3))
    found = sr.reduce_batch(sr.covariance, x, y=y, weights=weights)
    expected = [sr.covariance(a, b, weights=w) for a, b, w in zip(x, y, weights, strict=True)]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_array_equal(sr.reduce_batch(sr.median, x), list(map(sr.median, x)))
