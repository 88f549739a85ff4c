"""Each reducer in the catalog, through each of its traversals."""

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._kernels.catalog import CPU_TRAVERSALS, PRIMITIVES
from sycl_reduce._pack import store

from ..devices import arrays, available, get, has_fp64, is_cpu, put
from ..reference import check_each, comoment, compare, precise, sample

pytestmark = [pytest.mark.sampled, pytest.mark.usefixtures("small_boxes")]

PANEL = sr.TilePolicy(wg_n=8, wg_m=4, k=32, sg_n=4, sg_m=2)
INNER = sr.TilePolicy(wg_n=8, wg_m=1, k=64, sg_n=8, sg_m=1)
OUTER = sr.TilePolicy(wg_n=1, wg_m=32, k=16, sg_n=1, sg_m=32)
SPLITTING = sr.TilePolicy(wg_n=2, wg_m=256, k=8, sg_n=1, sg_m=256)

CALLS = {
    "sum": ("sum", {}),
    "integer_sum": ("sum", {}),
    "exact_sum": ("sum", {"exact": True}),
    "average": ("nanmean", {}),
    "count": ("count_nonzero", {}),
    "product": ("prod", {}),
    "extremes": ("minmax", {}),
    "arg": ("argmin", {}),
    "welford": ("std", {"ddof": 1}),
    "narrow_moments": ("std", {"ddof": 1}),
    "describe": ("describe", {}),
    "squares": ("vector_norm", {}),
    "power_norm": ("vector_norm", {"ord": 3.5}),
    "logsumexp": ("logsumexp", {}),
    "ends": ("last", {}),
    "shape": ("kurtosis", {}),
}
# The function, the keyword of its second input if it has one, and the reference.
TWO_INPUTS = {
    "dot": (sr.vecdot, None, np.vecdot),
    "weighted_mean": (sr.average, "weights", lambda x, y, axis: np.average(x, axis, y)),
    "weighted_spread": (sr.var, "weights", lambda x, y, axis: comoment(x, x, axis, y).real),
    "comoments": (sr.covariance, "y", comoment),
}
LAYERS = {"standardise": "layer_norm", "root_mean_square": "rms_norm", "softmax": "softmax"}
SERIAL = {
    f"{kind}_{family}": name
    for kind in ("wide", "serial")
    for family, name in (("sum", "nansum"), ("mean", "nanmean"), ("spread", "nanstd"))
}
LEAN = {"lean_extreme": "max", "lean_sum": "mean", "lean_wide_sum": "mean", "lean_pair_sum": "mean"}
DECAYED = {"decayed_mean": sr.mean, "decayed_moments": sr.var}
DECAYED |= {"recursive_mean": sr.mean, "recursive_moments": sr.var}
MATRICES = "centred_products", "matrix_moments"
WITHOUT_FLOAT64 = "describe-i8_f4", *(f"{family}-f4" for family in DECAYED)
INPUTS = {"b1": "f4", "i4": "i2", "i4_f8": "u2", "i8": "u8", "i8_f4": "i2", "i8_f8": "u8"}


def specs(families):
    def runs_here(spec):
        if spec.name in WITHOUT_FLOAT64:
            return spec.family in families and not has_fp64()
        return spec.family in families and available(spec.number_type) == spec.number_type

    found = [
        spec for spec in store.catalog().values() if spec.family in families and runs_here(spec)
    ]
    return pytest.mark.parametrize("spec", found, ids=lambda spec: spec.name)


class Reach(set):
    """Makes calls, and gathers the kernels of their plans."""

    def __call__(self, function, *arguments, **options):
        self.update(launch.kernel for launch in sr.plan(function, *arguments, **options).launches)
        return function(*arguments, **options)

    def missed(self, spec):
        """The panels of scans, windows and pairs are left to the GPUs, real or simulated."""
        elsewhere = (
            [
                "scan_panel",
                "window_panel",
                "box_panel",
                "pairs_panel",
                "conclude_panel",
                "centre_panel",
                "products_panel",
                "gaps_panel",
            ]
            if is_cpu()
            else CPU_TRAVERSALS
        )
        here = (name for name in spec.traversals if name not in elsewhere)
        return {name for name in here if (spec.name, name) not in self}


def over_axes(dtype, nans=0.0, length=200_003):
    """(values, axis, policy) for every traversal over axes."""
    long = sample((3, length // dtype.itemsize if is_cpu() else 2_503), dtype, nans=nans)
    yield long[:, :2_503], 1, PANEL
    yield sample((77, 43), dtype), 0, OUTER if is_cpu() else None
    if is_cpu():
        yield long, 1, INNER
        # A split leaves states for many neighbouring outputs.
        yield sample((2100, 67), dtype), 0, SPLITTING


def last_of(results):
    return tuple(map(last_of, results)) if isinstance(results, tuple) else get(results)[-1:]


def in_groups(values):
    """A hundred rows, for each of the two ranges kernels."""
    return values[:100], values[:1700].reshape(100, 17)


def in_a_box(call, op, x, **options):
    """The last result of a 2 x 3 filter, and the indices of its window in the flat image."""
    image = put(x[:60].reshape(3, 20))
    found = call(sr.reduce_windows, op, image, (2, 3), axis=(0, 1), fill_value=0, **options)
    fields = [get(field)[-1, -1:] for field in (found if isinstance(found, tuple) else [found])]
    return tuple(fields) if fields[1:] else fields[0], np.array([37, 38, 39, 57, 58, 59])


@pytest.fixture
def no_lean_reducers(monkeypatch):
    """In most windows, they would take the place of others."""
    monkeypatch.setattr("sycl_reduce._ops.windows.with_lean_reducers", lambda request, *_: request)


@pytest.fixture
def no_serial_reducers(monkeypatch, no_lean_reducers):
    """In one piece, they would take the place of three others."""
    monkeypatch.setattr(
        "sycl_reduce._planning.problem.Problem.serially", lambda self, *_, **__: self
    )


def test_calls_cover_the_catalog():
    assert {*CALLS, *TWO_INPUTS, *LAYERS, *SERIAL, *LEAN, *DECAYED, *MATRICES, *PRIMITIVES} == {
        spec.family for spec in store.catalog().values()
    }


@pytest.mark.long
@specs(CALLS)
@pytest.mark.usefixtures("no_serial_reducers")
def test_reducer_on_every_traversal(spec):
    (name, options), call = CALLS[spec.family], Reach()
    dtype, op = np.dtype(INPUTS.get(spec.element, spec.element)), getattr(sr, name)
    is_exact = spec.family == "exact_sum"
    if is_exact and "_" in spec.element:
        dtype, options = np.dtype("i8"), options | {"dtype": spec.number_type}
    for x, axis, policy in over_axes(
        dtype, 0.1 * (name == "nanmean"), 20_003 if is_exact else 200_003
    ):
        if name == "prod":
            x = (1 + x / 300).astype(dtype) if dtype.kind in "fc" else x | 1
        compare(name, call(op, put(x), axis=axis, policy=policy, **options), x, axis, **options)
    wide, labels = sample((77, 43), dtype), np.arange(77) % 3
    rows = [np.flatnonzero(labels == label) for label in range(3)]
    grouped = call(sr.reduce_groups, op, put(wide[:, :2]), put(labels), **options)
    check_each(name, grouped, [wide[r, :2] for r in rows], rows_of=rows, **options)
    # With this many groups, no table has queues.
    many = call(sr.reduce_groups, op, put(wide[:, 0]), put(labels), 20_000, fill_value=0, **options)
    first = tuple(field[:3] for field in many) if isinstance(many, tuple) else many[:3]
    check_each(name, first, [wide[r, 0] for r in rows], rows_of=rows, **options)
    long, ends = sample((2500,), dtype), np.array([0, 999, 2499])
    long = (1 + long / 300).astype(dtype) if name == "prod" and dtype.kind in "fc" else long
    running = call(sr.reduce_prefixes, op, put(long), **options)
    some = (
        tuple(get(r)[ends] for r in running) if isinstance(running, tuple) else get(running)[ends]
    )
    check_each(name, some, [long[: end + 1] for end in ends], **options)
    if "window_panel" in spec.traversals and not is_cpu():
        for window in (11, 2400):
            moving = call(sr.reduce_windows, op, put(long), window, fill_value=0, **options)
            rows = np.arange(2500 - window, 2500)
            check_each(name, last_of(moving), [long[rows]], rows_of=[rows], **options)
    if "pairs_panel" in spec.traversals:
        a, taken = long[:2130].reshape(30, 1, 71), sample((1, 37, 71), "f4") > 0
        rows = arrays().broadcast_to(put(a), (30, 37, 71))
        pairs = call(op, rows, axis=2, where=put(taken), **options)
        last = tuple(get(p)[-1] for p in pairs) if isinstance(pairs, tuple) else get(pairs)[-1]
        check_each(name, last, [a[-1, 0, row] for row in taken[0]], **options)
    corner, rows = in_a_box(call, op, long, **options)
    check_each(name, corner, [long[rows]], rows_of=[rows], **options)
    for x in in_groups(long[:1700]):
        if ("ranges_stream" if is_cpu() and x.ndim == 1 else "ranges_panel") not in spec.traversals:
            continue  # Only a serial reducer goes there.
        running = call(sr.reduce_prefixes, op, put(x), groups=np.arange(100) % 2, **options)
        last = (
            tuple(get(r)[98:99] for r in running)
            if isinstance(running, tuple)
            else get(running)[98:99]
        )
        check_each(name, last, [x[::2]], rows_of=[np.arange(0, 100, 2)], **options)
    assert call.missed(spec) == set()


@specs(SERIAL)
@pytest.mark.usefixtures("no_lean_reducers")
def test_serial_reducer_on_every_traversal(spec):
    name, call = SERIAL[spec.family], Reach()
    op, policy = getattr(sr, name), None if "groups" in spec.traversals else PANEL
    x, labels = sample((9000,), spec.element, nans=0.1), np.arange(9000) % 3
    grouped = call(sr.reduce_groups, op, put(x), put(labels))
    check_each(name, grouped, [x[label::3] for label in range(3)])
    running, ends = get(call(sr.reduce_prefixes, op, put(x), policy=policy)), [9, 999, 8999]
    check_each(name, running[ends], [x[: end + 1] for end in ends])
    moving = call(sr.reduce_windows, op, put(x), 99, min_count=1, policy=policy)
    check_each(name, last_of(moving), [x[-99:]])
    corner, rows = in_a_box(call, op, x, min_count=1, policy=policy)
    check_each(name, corner, [x[rows]])
    for rows in in_groups(x):
        running = get(call(sr.reduce_prefixes, op, put(rows), groups=labels[:100], policy=policy))
        check_each(name, running[99:], [rows[::3]])
    assert (spec.family.startswith("wide") and not is_cpu()) or call.missed(spec) == set()


@specs(LEAN)
def test_lean_reducer_on_every_traversal(spec):
    name, call, element = LEAN[spec.family], Reach(), spec.element.partition("_")[0]
    op, is_sum = getattr(sr, name), spec.family == "lean_sum"
    x = sample((9000,), {"u2": "u1", "i4": "i2"}[element] if is_sum else element)
    options = {"dtype": spec.number_type} if is_sum else {}
    policy = None if "box_stream" in spec.traversals else PANEL
    corner, rows = in_a_box(call, op, x, policy=policy, **options)
    check_each(name, corner, [x[rows]], **options)
    if "window_panel" in spec.traversals:
        for window in (2400, 9001):
            moving = call(sr.reduce_windows, op, put(x), window, min_count=1, **options)
            check_each(name, last_of(moving), [x[-window:]], **options)
        for rows in in_groups(x):
            moving = call(sr.reduce_windows, op, put(rows), 9, groups=np.arange(100) % 3, **options)
            check_each(name, last_of(moving), [rows[75::3]], **options)
    assert call.missed(spec) == set()


@specs(DECAYED)
def test_decayed_reducer_on_every_traversal(spec):
    op, call, x = DECAYED[spec.family], Reach(), sample((9000,), spec.element)
    adjust = spec.family.startswith("decayed")
    for rows, step in ((x, 1), *((rows, 3) for rows in in_groups(x))):
        groups, taken = (np.arange(100) % 3, rows[::3]) if step > 1 else (None, rows)
        found = get(call(sr.reduce_decayed, op, put(rows), 0.25, groups=groups, adjust=adjust))[-1]
        weights = 0.75 ** np.arange(len(taken))[::-1]
        weights[0] *= 1 if adjust else 4
        expected = np.average(taken, 0, weights)
        if op is sr.var:
            expected = np.average((taken - expected) ** 2, 0, weights)
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    assert call.missed(spec) == set()


@pytest.mark.long
@specs(TWO_INPUTS)
def test_reducer_of_two_inputs_on_every_traversal(spec):
    call, dtype, (op, keyword, reference) = Reach(), np.dtype(spec.element), TWO_INPUTS[spec.family]

    def second(x):
        y = (x + sample(x.shape, dtype, seed=1)).astype(dtype)
        return y.real if op is sr.var else y

    for x, axis, policy in over_axes(dtype):
        y = second(x := x + 9)
        given, named = ((), {keyword: put(y)}) if keyword else ((put(y),), {})
        result = call(op, put(x), *given, axis=axis, policy=policy, **named)
        np.testing.assert_allclose(get(result), reference(precise(x), y, axis=axis), rtol=2e-6)
    if spec.family in ("dot", "comoments"):
        x, y = sample((40, 1, 71), dtype) + 9, sample((1, 37, 71), dtype, seed=1) + 9
        expected = reference(*np.broadcast_arrays(precise(x), y), axis=2)
        np.testing.assert_allclose(get(call(op, put(x), put(y), axis=2)), expected, 2e-6, 1e-6)
    if keyword:
        x, labels = sample((77, 43), dtype) + 9, np.arange(77) % 3
        grouped = call(sr.reduce_groups, op, put(x), put(labels), **{keyword: put(y := second(x))})
        each = [reference(precise(x[n::3]), y[n::3], axis=0) for n in range(3)]
        np.testing.assert_allclose(get(grouped), each, rtol=2e-6)
        grouped = call(sr.reduce_groups, op, put(x[:, 0]), put(labels), **{keyword: put(y[:, 0])})
        np.testing.assert_allclose(get(grouped), np.array(each)[:, 0], rtol=2e-6)
        x, y = x.ravel(), y.ravel()
        running = get(call(sr.reduce_prefixes, op, put(x), **{keyword: put(y)}))
        np.testing.assert_allclose(running[-1], reference(precise(x), y, axis=0), rtol=2e-6)
        moving = get(call(sr.reduce_windows, op, put(x), 99, **{keyword: put(y)}))
        expected = reference(precise(x[-99:]), y[-99:], axis=0)
        np.testing.assert_allclose(moving[-1], expected, rtol=2e-6)
        corner, rows = in_a_box(call, op, x, **{keyword: put(y[:60].reshape(3, 20))})
        np.testing.assert_allclose(corner, reference(precise(x[rows]), y[rows], axis=0), rtol=2e-6)
        for a, b in zip(in_groups(x), in_groups(y), strict=True):
            running = call(
                sr.reduce_prefixes, op, put(a), groups=np.arange(100) % 3, **{keyword: put(b)}
            )
            np.testing.assert_allclose(
                get(running)[-1], reference(precise(a[::3]), b[::3], axis=0), rtol=2e-6
            )
    assert call.missed(spec) == set()


@specs(MATRICES)
def test_reducer_of_matrices_on_every_traversal(spec):
    call = Reach()
    for columns in (2, 40):
        x = sample((9000, columns), spec.element)
        found = get(call(sr.covariance_matrix, put(x), ddof=1, skipna=True))
        np.testing.assert_allclose(found, np.cov(x.T), atol=1e-6)
    assert call.missed(spec) == set()


@pytest.mark.long
@specs(LAYERS)
def test_a_layer_gives_the_same_under_every_policy(spec):
    layer, call = getattr(sr.nn, LAYERS[spec.family]), Reach()
    for x in (sample((40, 300), spec.element), np.asfortranarray(sample((67, 2100), spec.element))):
        last = -1 if spec.family == "softmax" else x.shape[1]
        on = put(x) if x.flags.c_contiguous else put(x.T).T
        for policy in (PANEL, INNER, OUTER, SPLITTING):
            result = call(layer, on, last, policy=policy)
            np.testing.assert_allclose(get(result), get(layer(on, last)), rtol=1e-5, atol=1e-6)
    assert call.missed(spec) <= {"channels", "second_step", "inner"}
