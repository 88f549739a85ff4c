"""What each reduction should give, from NumPy in long double, and how near we must come."""

import math
import warnings
from fractions import Fraction

import numpy as np

import sycl_reduce as sr

from .devices import available, get, put

ALL_DTYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16"
EXACT = {"min", "max", "ptp", "any", "all", "count_nonzero", "argmin", "argmax"}


def sample(shape, dtype, seed=0, nans=0.0):
    """Values of both signs over the type's range, with ties."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.7)
    if dtype.kind in "iu":
        return np.asarray(
            rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        )
    values = np.where(
        rng.random(shape) < 0.3, rng.integers(-4, 5, shape), rng.standard_normal(shape)
    )
    if dtype.kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.where(rng.random(shape) < nans, np.nan, values).astype(dtype)


def precise(x):
    return x.astype(np.clongdouble if x.dtype.kind == "c" else np.longdouble)


def _axes(x, axis):
    return (
        tuple(range(x.ndim))
        if axis is None
        else tuple(sorted(np.atleast_1d(axis).astype(int) % max(1, x.ndim)))
    )


def rows(x, axis):
    """The reduced axes flattened into the last."""
    axes = _axes(x, axis)
    kept = [a for a in range(x.ndim) if a not in axes]
    count = math.prod(x.shape[a] for a in axes)
    return x.transpose([*kept, *axes]).reshape([*(x.shape[a] for a in kept), count])


def rounded(number, dtype):
    """A fraction's nearest float, ties to even."""
    info = np.finfo(dtype)
    if number == 0:
        return dtype.type(0)
    exponent = abs(number).numerator.bit_length() - abs(number).denominator.bit_length()
    exponent -= abs(number) < Fraction(2) ** exponent
    ulp = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    nearest = round(number / ulp) * ulp
    if abs(nearest) > Fraction(float(info.max)):
        return dtype.type(math.inf if number > 0 else -math.inf)
    return dtype.type(float(nearest))


def exact_sum(x, axis, dtype):
    table = rows(x, axis)
    sums = [
        rounded(sum(map(Fraction, table[index].tolist()), Fraction()), dtype)
        for index in np.ndindex(table.shape[:-1])
    ]
    return np.array(sums, dtype).reshape(table.shape[:-1])


def _logsumexp(x, axis, where=True):
    return np.logaddexp.reduce(rows(np.where(where, x, -np.inf), axis), axis=-1, initial=-np.inf)


def deviations(x, axis, weights=1):
    x, weights = np.broadcast_arrays(precise(x), weights)
    # The first pass is only a pivot, so that the second loses nothing far from zero.
    for _ in range(2):
        x = x - np.average(x, axis, weights, keepdims=True)
    return x


def comoment(x, y, axis, weights=1, ddof=0):
    x, y, weights = np.broadcast_arrays(x, y, precise(np.asarray(weights)))
    products = deviations(x, axis, weights) * deviations(y, axis, weights).conj()
    return (weights * products).sum(axis) / (weights.sum(axis) - ddof)


def standard_moment(x, axis, power):
    centred = deviations(x, axis)
    return (centred**power).mean(axis) / (centred**2).mean(axis) ** (power / 2)


def expected(name, x, axis, **options):
    """(value, dtype, tolerance)"""
    if name in ("first", "last"):
        return rows(x, axis)[..., -(name == "last")], available(x.dtype), 0
    if name == "kurtosis":
        value = standard_moment(x, axis, 4)
        return value - 3, x.dtype, 32 * np.finfo(x.dtype).eps * value
    base = name.removeprefix("nan")
    if base in ("argmin", "argmax"):
        return getattr(np, name)(rows(x, axis), axis=-1), np.dtype("i8"), 0
    numpy = {"vector_norm": np.linalg.vector_norm, "logsumexp": _logsumexp}.get(name) or getattr(
        np, name
    )
    if name == "logsumexp":
        dtype = x.dtype if x.dtype.kind == "f" else np.dtype("f8")
    else:
        plain = numpy(x, axis=axis, **options)
        dtype = np.asarray(plain).dtype
        if base in EXACT or dtype.kind not in "fc":
            return plain, available(dtype), 0
    # Along contiguous rows NumPy sums pairwise, which the reference needs to beat float64.
    if "where" in options:
        options["where"] = rows(np.broadcast_to(options["where"], x.shape), axis)
    x, axis = rows(x, axis).copy(), -1
    value, dtype = numpy(precise(x), axis=axis, **options), available(dtype)
    info, where = np.finfo(dtype), options.get("where", True)
    if base in ("sum", "mean"):
        scale = getattr(np, f"nan{base}")(abs(precise(x)), axis=axis, where=where)
        tolerance = 4 * info.eps * (scale + abs(options.get("initial", 0)))
    elif base == "prod":
        tolerance = 2 * info.eps * rows(x, axis).shape[-1] * abs(value)
    elif base in ("var", "std"):
        tolerance = (
            1e-5 if info.bits == 32 else 2 * info.eps if info.bits == 16 else 1e-13
        ) * value
        if x.dtype.kind in "iu":  # integers are rounded to floats first, as in NumPy
            rounding = (
                float(info.eps)
                * abs(precise(x)).max(initial=0)
                * (np.iinfo(x.dtype).bits > info.nmant)
            )
            tolerance += 2 * rounding * (np.sqrt(value) + rounding if base == "var" else 1)
    else:
        tolerance = (
            8
            * info.eps
            * (abs(value) + (name == "logsumexp"))
            / min(1, abs(options.get("ord", 1) or 1))
        )
    return value, dtype, tolerance + info.smallest_subnormal


def assert_near(result, value, dtype, tolerance):
    result = get(result)
    assert (result.dtype, result.shape) == (dtype, np.shape(value))
    if np.ndim(tolerance) == 0 and tolerance == 0:
        np.testing.assert_array_equal(result, value)
        return
    with np.errstate(all="ignore"):
        narrowed = np.asarray(value).astype(dtype)
        same = (result == narrowed) | (np.isnan(result) & np.isnan(narrowed))
        error = abs(precise(np.asarray(result)) - value)
        assert np.all(same | (error <= tolerance)), (
            f"{result} for {value}: {error / tolerance} tolerances"
        )


def compare(name, result, x, axis, **options):
    fused = {
        "minmax": ("min", "max"),
        "mean_var": ("mean", "var"),
        "describe": sr.Description._fields,
    }
    prefix = "nan" if options.pop("skipna", False) else ""
    parts = zip(fused[name], result, strict=True) if name in fused else [(name, result)]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for part, found in parts:
            if part == "count":
                assert_near(found, (~np.isnan(x) | (not prefix)).sum(axis), np.dtype("i8"), 0)
            elif options.get("exact"):
                dtype = options.get("dtype", x.dtype)
                assert_near(found, exact_sum(x, axis, dtype), dtype, 0)
            else:
                own = options if name not in fused or part in ("var", "std") else {}
                assert_near(found, *expected(prefix + part, x, axis, **own))


def check(name, x, axis=None, *, on=None, policy=None, **options):
    """`on` is the array to reduce, if not a device copy of `x`."""
    result = getattr(sr, name)(put(x) if on is None else on, axis=axis, policy=policy, **options)
    compare(name, result, x, axis, **options)


def check_each(name, results, parts, axis=0, rows_of=None, **options):
    """A collection's results against a plain loop. `rows_of` has each part's rows in the whole."""
    fields = [get(field) for field in (results if isinstance(results, tuple) else [results])]
    assert {len(field) for field in fields} == {len(parts)}
    for number, part in enumerate(parts):
        found = [field[number] for field in fields]
        if "arg" in name and rows_of is not None:
            assert np.isin(found[0], rows_of[number]).all()
            found[0] = np.searchsorted(rows_of[number], found[0])
        compare(name, found if len(found) > 1 else found[0], part, axis, **options)
