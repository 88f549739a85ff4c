"""NumPy's arguments and result dtypes."""

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import arrays, available, dtypes, get, put
from ..reference import ALL_DTYPES, check, precise, sample

pytestmark = pytest.mark.sampled


def same_as_numpy(name, x, *arguments, rtol=1e-6, **options):
    value = np.asarray(getattr(np, name)(x, *arguments, **options))
    result = get(getattr(sr, name)(put(x), *arguments, **options))
    assert (result.dtype, result.shape) == (available(value.dtype), value.shape)
    if value.dtype.kind in "fc":
        np.testing.assert_allclose(result, value, rtol=max(rtol, np.finfo(value.dtype).eps))
    else:
        np.testing.assert_array_equal(result, value)


@pytest.mark.parametrize("dtype", dtypes(ALL_DTYPES), ids=str)
def test_every_dtype(dtype):
    x = sample((3, 1001), dtype)
    for name in ("sum", "max", "argmax", "count_nonzero", "mean_var"):
        check(name, x, 1)


def test_results_are_of_the_inputs_kind():
    assert isinstance(sr.sum(put([1, 2], "f4")), arrays().ndarray)
    assert type(sr.sum(np.ones(3, "f4"))) is np.float32
    assert type(sr.sum([[1, 2]], axis=0)) is np.ndarray
    assert sr.max(5) == 5


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (2, 0), ()])
@pytest.mark.parametrize("keepdims", [False, True])
def test_axes_and_keepdims(axis, keepdims):
    same_as_numpy("max", sample((2, 3, 4), "f4"), axis, keepdims=keepdims)


def test_rank_up_to_numpys_limit():
    shape = (2,) * 13 + (1,) * 19
    x = sample(shape, "f4").transpose(np.random.default_rng(0).permutation(32))
    check("argmax", x, tuple(range(0, 32, 2)), on=x)


@pytest.mark.parametrize("name", ["sum", "prod", "mean"])
@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        ("i4", "i1"),
        ("u1", "f4"),
        ("f4", "i4"),
        ("f2", "f4"),
        ("f4", "f2"),
        ("f4", "f8"),
        ("f4", "c8"),
        ("i2", "u8"),
    ],
)
def test_dtype(name, source, dtype):
    same_as_numpy(name, np.array([[1.5, 2.5, 3], [7, 1, 2.75]]).astype(source), 1, dtype)


@pytest.mark.parametrize("name", ["sum", "prod"])
def test_bool_dtype(name):
    same_as_numpy(name, np.array([[1, -1], [0, 2], [0, 0], [256, 256]]), 1, bool)


def test_nan_is_skipped_before_a_cast_to_integers():
    same_as_numpy("nansum", np.array([1.5, np.nan, 2.5], "f4"), dtype="i4")
    same_as_numpy("nanprod", np.array([3.5, np.nan, 2.5], "f4"), dtype="i4")


def test_complex_to_real_warns():
    with pytest.warns(np.exceptions.ComplexWarning):
        assert get(sr.sum(put([1 + 2j, 3j], "c8"), dtype="f4")) == 1


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "nansum", "nanmax"])
@pytest.mark.parametrize("dtype", ["i1", "u8", "f4", "c8"])
def test_initial(name, dtype):
    x = np.array([[1, 2, 4], [5, 7, 9]], dtype)
    same_as_numpy(name, x, 1, initial=6, where=np.array([[True], [False]]))
    same_as_numpy(name, x[:, :0], 1, initial=6)


def test_initial_counts_once_in_a_split_reduction():
    assert get(sr.sum(put(np.ones(1 << 20, "f4")), initial=5)) == (1 << 20) + 5


def test_nan_as_initial():
    x = np.array([1, np.nan], "f4")
    same_as_numpy("nanmax", x, initial=np.nan)
    same_as_numpy("max", x[:1], initial=np.nan)


def test_out_may_be_strided_of_another_dtype_or_part_of_the_input():
    x = sample((40, 40), "i2")
    out = put(np.zeros(80, "f4"))
    assert sr.sum(put(x), 1, out=(every_other := out[::2])) is every_other
    np.testing.assert_array_equal(get(out).reshape(40, 2), np.stack([x.sum(1), [0] * 40], 1))
    for both in (put(x), x.copy()):
        sr.max(both, axis=1, out=both[0])
        np.testing.assert_array_equal(get(both)[0], x.max(1))


@pytest.mark.parametrize("name", ["var", "std", "nanvar", "nanstd"])
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_ddof_and_mean(name, dtype):
    x = sample((6, 50), dtype, nans=0.1 * name.startswith("nan"))
    same_as_numpy(name, x, 1, correction=1.5, rtol=1e-5)
    same_as_numpy(name, x, 1, ddof=1, mean=sample((6, 1), dtype), rtol=1e-5)


@pytest.mark.parametrize("ddof", [3, 3.5])
def test_no_freedom_gives_nan(ddof):
    assert np.isnan(get(sr.std(put([1, 2, 6], "f4"), ddof=ddof)))


def test_slices_of_only_nan():
    x = np.array([[np.nan, np.nan], [np.nan, -np.inf]], "f4")
    check("describe", x, 1, skipna=True)
    check("nansum", x, 1)
    check("nanprod", x, 1)
    assert get(sr.nanargmax(put(x[1]))) == 1
    with pytest.raises(ValueError, match="All-NaN"):
        sr.nanargmin(put(x), axis=1)


@pytest.mark.parametrize("name", ["nanargmin", "nanargmax"])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_nanarg(name, axis):
    check(name, sample((90, 301), "f4", nans=0.3), axis)


@pytest.mark.parametrize("dtype", ["i1", "u8", "f2", "f4", "c8"])
def test_ptp(dtype):
    check("ptp", sample((5, 70), dtype), 1)


@pytest.mark.parametrize(
    ("axis", "shape"),
    [(None, (4, 30, 5)), (1, (30,)), (-1, (5,)), ((2, 0), (5, 4)), (1, (4, 30, 5))],
)
@pytest.mark.parametrize(("dtype", "weight_dtype"), [("f4", "f4"), ("i2", "u1"), ("c8", "c8")])
def test_average(axis, shape, dtype, weight_dtype):
    x, weights = (
        abs(sample((4, 30, 5), dtype) / 2).astype(dtype),
        sample(shape, weight_dtype) / 2 + 3,
    )
    weights = weights.astype(weight_dtype)
    values = np.average(x, axis, weights, returned=True)
    for result, value in zip(
        sr.average(put(x), axis, put(weights), returned=True), values, strict=True
    ):
        assert result.dtype == available(value.dtype)
        np.testing.assert_allclose(get(result), value, rtol=1e-5)


def test_average_broadcasts_counts_and_refuses_zero_weights():
    x = put([[1, 2], [3, 6]], "f4")
    assert get(sr.average(x, weights=put([[3, 1]], "f4"))) == 2.5
    assert [get(part).tolist() for part in sr.average(x, 0, returned=True)] == [[2, 4], [2, 2]]
    assert get(sr.average(put([1, 3], "c8"), weights=put([1j, 1j], "c8"))) == 2
    with pytest.raises(ZeroDivisionError):
        sr.average(x, 1, put([1, -1], "f4"))


@pytest.mark.parametrize(
    ("first", "second", "axis"),
    [
        ((9, 700), (700,), -1),
        ((700,), (9, 700), -1),
        ((33, 1, 6), (20, 6), -1),
        ((300, 21), (300, 21), 0),
    ],
)
@pytest.mark.parametrize("types", ["f4 f4", "c8 c8", "f4 c8", "i1 i1", "u4 i2", "? ?", "f2 u1"])
def test_vecdot(first, second, axis, types):
    a, b = (
        sample(s, t, seed)
        for seed, (s, t) in enumerate(zip((first, second), types.split(), strict=True))
    )
    result, value = get(sr.vecdot(put(a), put(b), axis=axis)), np.vecdot(a, b, axis=axis)
    assert result.dtype == value.dtype
    if value.dtype.kind in "fc":
        a, b = precise(a), precise(b)
        bound = 4 * np.finfo(value.dtype).eps * np.vecdot(abs(a), abs(b), axis=axis)
        assert np.all(abs(result - np.vecdot(a, b, axis=axis)) <= bound)
    else:
        np.testing.assert_array_equal(result, value)


def test_vecdot_keeps_the_axis_where_it_was():
    a = sample((5, 3), "i4") // 10**6
    same_as_numpy("vecdot", a, a, axis=0, keepdims=True)


def test_a_repeated_call_is_told_from_a_similar_one():
    x = sample((6, 6), "f4")
    on = put(x)
    for _ in range(2):
        for axis, ddof in ((0, 1), (1, 1), (1, 0)):
            check("var", x, axis, on=on, ddof=ddof)
        check("var", x.T, 1, on=on.T, ddof=0)
        check("var", x[1:], 1, on=on[1:], ddof=0)
        check("var", x[:-1], 1, on=on[:-1], ddof=0)
        assert sr.sum(on, 1).shape == (6,)
        assert sr.sum(on, keepdims=1).shape == (1, 1)
        assert sr.sum(on, (1,)).shape == (6,)
        for axis in (True, (True,), (1.0,), ([1],), (([1],),)):
            with pytest.raises(TypeError):
                sr.sum(on, axis)


@pytest.mark.parametrize("dtype", ["i1", "i4", "f4"])
def test_vecdot_in_a_narrower_dtype(dtype):
    a = sample(10_000, "i8") % 7
    same_as_numpy("vecdot", a, a, dtype=dtype)


def test_a_dtype_of_the_other_byte_order():
    for result in (sr.vecdot([1.0, 2], [3.0, 4], dtype=">f4"), sr.sum([5.0, 6], dtype=">f4")):
        assert result == 11
