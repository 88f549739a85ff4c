"""Batches, segments and groups, against a plain loop."""

import copy
import gc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sycl_reduce as sr
from sycl_reduce._execution import programs

from ..devices import dtypes, get, put
from ..reference import check_each, sample

pytestmark = pytest.mark.sampled

WITH_IDENTITY = ["sum", "mean", "var", "nanmean", "all", "vector_norm"]
WITHOUT_IDENTITY = ["max", "argmax", "describe"]
NAMES = st.sampled_from(WITH_IDENTITY + WITHOUT_IDENTITY)
DTYPES = st.sampled_from(dtypes("f4 f4 f4 i2 f8 c8"))
TRAILING = st.sampled_from([(), (), (), (1,), (3,), (5,), (2, 9)])
LENGTHS = st.lists(
    st.sampled_from([0, 1, 2, 3, 7, 8, 9, 64, 100, 1500, 70_001]), min_size=1, max_size=7
)
VIEWS = st.sampled_from([np.s_[...], np.s_[...], np.s_[::-1], np.s_[::2], np.s_[..., ::-1]])


def usable(name, lengths, trailing=()):
    lengths = [min(n, 9001) for n in lengths] if trailing else lengths
    return [max(n, name in WITHOUT_IDENTITY) for n in lengths]


def viewed(shape, dtype, view, on_host=False):
    """(values, the same view where they are reduced)"""
    base = sample((shape[0] * (2 if view == np.s_[::2] else 1), *shape[1:]), dtype, nans=1e-4)
    return base[view], (base if on_host else put(base))[view]


@settings(max_examples=50)
@given(NAMES, DTYPES, LENGTHS, st.data())
def test_batch(name, dtype, lengths, data):
    on_host = data.draw(st.booleans())
    pairs = []
    for length in usable(name, lengths):
        x, on = viewed((length, *data.draw(TRAILING)), dtype, data.draw(VIEWS), on_host)
        pairs.append((x.transpose(), on.transpose()) if data.draw(st.booleans()) else (x, on))
    members, placed = zip(*pairs, strict=True)
    check_each(name, sr.reduce_batch(getattr(sr, name), placed), members, axis=None)


@settings(max_examples=60)
@given(NAMES, DTYPES, LENGTHS, TRAILING, VIEWS, st.sampled_from([0, 0, 3]), st.booleans())
def test_segments(name, dtype, lengths, trailing, view, margin, on_host):
    offsets = margin + np.cumsum([0, *usable(name, lengths, trailing)])
    x, on = viewed((offsets[-1] + margin, *trailing), dtype, view, on_host)
    results = sr.reduce_segments(getattr(sr, name), on, offsets if on_host else put(offsets, "i4"))
    rows = [np.arange(start, stop) for start, stop in pairwise(offsets)]
    check_each(name, results, [x[r] for r in rows], rows_of=rows)


@settings(max_examples=50)
@given(NAMES, DTYPES, LENGTHS, TRAILING, VIEWS, st.sampled_from(["i1", "i8"]), st.booleans())
def test_groups(name, dtype, lengths, trailing, view, label_dtype, on_host):
    lengths = usable(name, lengths, trailing)
    labels = np.repeat(np.arange(-1, len(lengths)), [5, *lengths]).astype(label_dtype)
    np.random.default_rng(0).shuffle(labels)
    x, on = viewed((len(labels), *trailing), dtype, view, on_host)
    results = sr.reduce_groups(
        getattr(sr, name), on, labels if on_host else put(labels), len(lengths)
    )
    rows = [np.flatnonzero(labels == label) for label in range(len(lengths))]
    check_each(name, results, [x[r] for r in rows], rows_of=rows)


def three_ways(op, parts, **options):
    parts = [np.asarray(part, "f4") for part in parts]
    lengths, x = [len(part) for part in parts], put(np.concatenate(parts))
    yield lambda: sr.reduce_batch(op, [put(part) for part in parts], **options)
    yield lambda: sr.reduce_segments(op, x, np.cumsum([0, *lengths]), **options)
    yield lambda: sr.reduce_groups(
        op, x, np.repeat(range(len(parts)), lengths), len(parts), **options
    )


@pytest.mark.parametrize(
    ("op", "options", "value"),
    [
        (sr.sum, {}, [11, 0, 7]),
        (sr.sum, {"exact": True, "initial": 1}, [12, 1, 8]),
        (sr.sum, {"dtype": "i4"}, [11, 0, 7]),
        (sr.prod, {}, [30, 1, 7]),
        (sr.std, {"ddof": 1}, [np.float32(0.5**0.5), np.nan, np.nan]),
        (sr.average, {}, [5.5, np.nan, 7]),
        (sr.count_nonzero, {}, [2, 0, 1]),
        (sr.vector_norm, {"ord": np.inf}, [6, 0, 7]),
        (sr.sum, {"fill_value": np.nan}, [11, np.nan, 7]),
        (sr.mean, {"fill_value": 0}, [5.5, 0, 7]),
        (sr.count_nonzero, {"fill_value": -1}, [2, -1, 1]),
        (sr.min, {"fill_value": -1, "initial": 6}, [5, -1, 6]),
        (sr.min, {"fill_value": -1}, [5, -1, 7]),
        (sr.min, {"initial": 6}, [5, 6, 6]),
        (sr.ptp, {"fill_value": np.nan}, [1, np.nan, 0]),
    ],
)
def test_options_and_an_empty_part(op, options, value):
    for call in three_ways(op, [[5, 6], [], [7]], **options):
        np.testing.assert_array_equal(get(call()), value)


def test_no_identity_and_no_fill_value():
    for call in three_ways(sr.argmin, [[5], []]):
        with pytest.raises(ValueError, match=r" 1 is empty.*fill_value"):
            call()
    for call in three_ways(sr.nanargmin, [[5], [np.nan]]):
        with pytest.raises(ValueError, match="All-NaN"):
            call()
    for call in three_ways(sr.nanargmin, [[np.nan, 5], [np.nan], []], fill_value=-9):
        assert get(call()).tolist() == [1, -9, -9]


def test_nothing_to_reduce():
    assert sr.reduce_batch(sr.sum, []).shape == (0,)
    assert sr.reduce_segments(sr.max, put(np.ones((4, 2), "f4")), [2]).shape == (0, 2)
    assert sr.reduce_groups(sr.max, put([], "f4"), []).shape == (0,)
    assert get(sr.reduce_groups(sr.sum, put([], "f4"), [], 2)).tolist() == [0, 0]


@pytest.mark.fp64
def test_group_variance_far_from_zero():  # flox#422
    x = put(3e9 + np.array([0, 1, 2, 3, 10, 10, 14, 14]))
    assert get(sr.reduce_groups(sr.var, x, [0] * 4 + [1] * 4)).tolist() == [1.25, 4]


def test_float32_groups_are_stable_and_repeatable():
    rng = np.random.default_rng(0)
    x, labels = (1e6 + rng.standard_normal(2_000_000)).astype("f4"), rng.integers(0, 3, 2_000_000)
    first, second = (get(sr.reduce_groups(sr.var, put(x), put(labels))) for _ in range(2))
    assert first.tobytes() == second.tobytes()
    check_each("var", first, [x[labels == label] for label in range(3)])


def test_many_groups():
    labels = np.random.default_rng(0).integers(0, 1_000_000, 20_000)
    counts = sr.reduce_groups(sr.sum, put(np.ones(len(labels), "f4")), put(labels), 1_000_000)
    np.testing.assert_array_equal(get(counts), np.bincount(labels, minlength=1_000_000))


def test_short_and_strided_members_among_long_ones():
    members = [put(np.arange(n) % 7, "f4") for n in (3, 500, 2, 1 << 20, 0, 900)]
    members += [member[::2] for member in members]
    expected = [get(member).sum() for member in members]
    assert get(sr.reduce_batch(sr.sum, members)).tolist() == expected


def test_refs_keep_members_alive_and_read_them_anew():
    refs = sr.TensorRefArray(put(np.full(n, n, "f4")) for n in (1, 300_000, 20))
    gc.collect()
    assert [member.size for member in refs] == [1, 300_000, 20]
    assert get(sr.reduce_batch(sr.max, refs)).tolist() == [1, 300_000, 20]
    refs[-1][3] = 99
    assert get(sr.reduce_batch(sr.max, refs)).tolist() == [1, 300_000, 99]
    assert len(sr.plan(sr.reduce_batch, sr.max, refs).launches) == 2


def test_a_copy_of_refs_reads_its_own_members():
    refs = sr.TensorRefArray([np.ones(3, "f4"), np.ones(3, ">f4")])
    sr.reduce_batch(sr.sum, refs)
    twin = copy.deepcopy(refs)
    twin[0][0] = 5
    assert (sr.reduce_batch(sr.sum, refs).tolist(), sr.reduce_batch(sr.sum, twin).tolist()) == (
        [3, 3],
        [7, 3],
    )


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (ValueError, "from entry 1 to 2", lambda x: sr.reduce_segments(sr.sum, x, [0, 3, 2, 4])),
        (ValueError, "offset 5 is outside", lambda x: sr.reduce_segments(sr.sum, x, [0, 5])),
        (ValueError, "offset -1", lambda x: sr.reduce_segments(sr.sum, x, [-1, 2])),
        (
            ValueError,
            "outside",
            lambda x: sr.reduce_segments(sr.sum, x, np.array([0, 2**63], "u8")),
        ),
        (ValueError, "at least one", lambda x: sr.reduce_segments(sr.sum, x, [])),
        (TypeError, "integers", lambda x: sr.reduce_segments(sr.sum, x, [0.0, 1.0])),
        (ValueError, "one axis", lambda x: sr.reduce_segments(sr.sum, x, [[0, 1]])),
        (ValueError, "needs an axis", lambda x: sr.reduce_segments(sr.sum, x[0], [0])),
        (ValueError, "label 2 is past", lambda x: sr.reduce_groups(sr.sum, x, [0, 1, 2, 0], 2)),
        (ValueError, "3 labels for x's 4", lambda x: sr.reduce_groups(sr.sum, x, [0, 1, 2])),
        (ValueError, "no room", lambda x: sr.reduce_groups(sr.sum, x, [0, 0, 0, 2**62])),
        (ValueError, "different queues", lambda x: sr.reduce_groups(sr.sum, np.ones(1), put([0]))),
        (TypeError, "member 1 has dtype", lambda x: sr.TensorRefArray([x, put([1], "i4")])),
        (ValueError, "different queues", lambda x: sr.TensorRefArray([x, np.ones(1, "f4")])),
        (
            TypeError,
            "keepdims= does",
            lambda x: sr.reduce_batch(sr.sum, [x], keepdims=True),
        ),
        (TypeError, "out= is not", lambda x: sr.reduce_batch(sr.sum, [x], out=x[:1])),
        (ValueError, "fill_value=nan", lambda x: sr.reduce_batch(sr.any, [[]], fill_value=np.nan)),
        (TypeError, "axis= does not apply", lambda x: sr.reduce_batch(sr.sum, [x], axis=0)),
        (TypeError, "reductions", lambda x: sr.reduce_batch(np.sum, [x])),
        (TypeError, "reductions", lambda x: sr.reduce_batch(sr.plan, [x])),
        (ValueError, "fill_value=0.5", lambda x: sr.reduce_batch(sr.argmin, [x], fill_value=0.5)),
        (ValueError, "fill_value=-1", lambda _: sr.reduce_batch(sr.min, [[True]], fill_value=-1)),
        (TypeError, "reductions", lambda x: sr.reduce_batch(sr.nn.softmax, [x])),
        (MemoryError, "no room", lambda x: sr.reduce_groups(sr.sum, x, [0, 0, 0, 2**39])),
        (TypeError, "mean must be a list", lambda x: sr.reduce_batch(sr.var, [x], mean=0.0)),
    ],
)
def test_refused(error, cause, call):
    with pytest.raises(error, match=cause):
        call(put(np.ones(4, "f4")))


@pytest.mark.parametrize(("op", "fill"), [(sr.min, False), (sr.max, True)])
def test_an_empty_segment_of_bools_takes_the_fill_value(op, fill):
    result = sr.reduce_segments(op, put([not fill] * 2), [0, 0, 2], fill_value=fill)
    assert get(result).tolist() == [fill, not fill]


def test_a_fill_value_leaves_the_count_of_a_description():
    for call in three_ways(sr.describe, [[], [4]], fill_value=-1):
        assert [get(field)[0] for field in call()] == [0, -1, -1, -1, -1, -1]


@pytest.mark.parametrize("name", ["sum", "argmax"])
def test_a_member_in_too_many_runs_to_list(name):
    window, whole = (slice(4),) * 9, sample((5,) * 9, "u1")
    members = [put(whole)[window], put(whole[0, 0, 0]), put(whole)[window][::-1]]
    results = sr.reduce_batch(getattr(sr, name), members)
    check_each(name, results, [whole[window], whole[0, 0, 0], whole[window][::-1]], axis=None)


def test_groups_in_several_passes():
    labels = np.array([0, 2_999_999, 1_048_063, 1_048_064, 0, 2_999_999])
    x = np.arange(12, dtype="f4").reshape(6, 2) ** 2
    result = get(sr.reduce_groups(sr.var, put(x), put(labels)))
    check_each("var", result[np.unique(labels)], [x[labels == n] for n in np.unique(labels)])
    assert np.isnan(result).sum() == 2 * (3_000_000 - 4)


def test_a_repeated_call_is_not_planned_again(monkeypatch):
    calls = list(three_ways(sr.max, [[5, 6], [], np.arange(70_000)], fill_value=-1))
    first = [get(call()).tolist() for call in calls]
    monkeypatch.setattr(programs, "Builder", None)
    assert [get(call()).tolist() for call in calls] == first == [[6, -1, 69_999]] * 3


@pytest.mark.parametrize("trailing", [(), (12,)])
def test_plans_print_and_policies_shape_them(trailing):
    x, labels = sample((9000, *trailing), "f4"), np.arange(9000) // 3000
    parts, on = np.split(x, 3), put(x)
    for call, axis in [
        ((sr.reduce_batch, sr.var, [put(part) for part in parts]), None),
        ((sr.reduce_segments, sr.var, on, [0, 3000, 6000, 9000]), 0),
        ((sr.reduce_groups, sr.var, on, put(labels)), 0),
    ]:
        own = sr.plan(*call)
        reducer = "wide_spread" if own.traversal == "groups" else "welford"
        assert f"{own.traversal} of {reducer}-f4" in str(own)
        assert sr.plan(*call, policy=own.policy) == own
        for policy in (sr.TilePolicy(8, 4, 128, 4, 2), sr.TilePolicy(1, 2, 1024, 1, 2)):
            assert sr.plan(*call, policy=policy).launches != own.launches
            check_each("var", call[0](*call[1:], policy=policy), parts, axis)


def test_a_huge_label_in_the_other_byte_order_is_not_taken_for_a_negative_one():
    x = np.ones(2, "f4")
    with pytest.raises(ValueError, match=f"label {2**63} is past"):
        sr.reduce_groups(sr.sum, x, np.array([0, 2**63], ">u8"), 2)
    assert sr.reduce_segments(sr.sum, x, np.array([0, 2], ">u8")).tolist() == [2]
