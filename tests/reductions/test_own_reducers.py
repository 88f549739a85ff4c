"""These compile, so the compiler is set up for them: a large download, once."""

import linecache
import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._pack import store, toolchain

from ..devices import get, put
from ..reference import sample

pytestmark = pytest.mark.compiles
EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_reducers.py"))


def skew(x, axis=0):
    centred = x - x.mean(axis, "f8", keepdims=True)
    return (centred**3).mean(axis) / centred.std(axis) ** 3


def test_inf_and_nan_flags():
    x = sample((4, 3000), "f4")
    x[1, 2999], x[2, 5], x[3, [0, 1700]] = -np.inf, np.nan, [np.nan, np.inf]
    flags = EXAMPLE["odd_values"]
    result = get(flags(put(x), axis=1))
    assert (result.tolist(), result.dtype) == ([0, 1, 2, 3], np.int32)
    assert get(flags(put(x), axis=1, skipna=True, where=np.arange(3000) < 2999)).tolist() == [
        0,
        0,
        0,
        1,
    ]


@pytest.mark.fp64
def test_skewness_over_axes_batches_segments_and_groups():
    skewness, x = EXAMPLE["skewness"], np.exp(sample((30_000, 9), "f4"))
    thirds = [skew(part) for part in np.split(x, 3)]
    for result, value in [
        (skewness(put(x)), skew(x.ravel())),
        (skewness(put(x), axis=0), skew(x)),
        (skewness(put(x), axis=0, policy=sr.TilePolicy(8, 4, 32, 4, 2)), skew(x)),
        (
            sr.reduce_batch(skewness, [put(x[:, 0]), put(x[:50, 1])]),
            [skew(x[:, 0]), skew(x[:50, 1])],
        ),
        (sr.reduce_segments(skewness, put(x), [0, 10_000, 20_000, 30_000]), thirds),
        (sr.reduce_groups(skewness, put(x), np.arange(30_000) // 10_000), thirds),
    ]:
        assert result.dtype == np.float32
        np.testing.assert_allclose(get(result), value, rtol=1e-6)


class Subclass(sr.Reducer):
    pass


def above(limit):
    return Subclass(lambda: False, lambda seen, x: seen or x > limit, lambda a, b: a or b)


def test_outside_values_are_part_of_a_reducer_and_the_disk_cache_serves_the_next(monkeypatch):
    x = put([3, 2**63 + 1], "u8")
    limits = [np.uint64(2**63), np.uint64(2**63 + 1)]
    assert [get(above(limit)(x)).item() for limit in limits] == [True, False]
    monkeypatch.setattr(toolchain, "run", lambda _: pytest.fail("compiled again"))
    (launch,) = sr.plan(above(limits[0]), x).launches
    assert store.binary(launch.spec, launch.traversal, "spv")


def test_functions_from_a_notebook_cell(monkeypatch):
    cell, name = "def add(total, x): return total + x\n", "<cell 1>"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, [cell], name))
    exec(compile(cell, name, "exec"), scope := {})
    assert (
        get(sr.Reducer(lambda: np.float32(0), scope["add"], scope["add"])(put([1, 2], "f4"))) == 3
    )


def test_a_compile_error_points_at_the_users_line():
    def update(total, x):
        total += 1
        return total + x.no_such_thing

    line = update.__code__.co_firstlineno + 2
    with pytest.raises(
        sr.KernelError, match=rf'(?s)no_such_thing.*test_own_reducers.py", line {line}'
    ):
        sr.Reducer(lambda: 0, update, lambda a, b: a + b)(put([1], "f4"))


def test_without_the_toolchain_the_error_names_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(sr.KernelError, match="sycl-reduce toolchain"):
        above(17)(put([1], "f4"))


def test_what_cannot_be_a_reducer():
    table = [1, 2]
    for cause, parts in [
        ("plain Python functions", (lambda: 0, max, max)),
        ("uses table, a list", (lambda: 0, lambda n, x: n + table[0], lambda a, b: a + b)),
        ("needs a finalize", (lambda: (0, 0), lambda n, x: n, lambda a, b: a)),
        ("real or bool", (lambda: 0j, lambda n, x: n, lambda a, b: a)),
        ("cannot be found", (lambda: 0, eval("lambda n, x: n"), lambda a, b: a)),
    ]:
        with pytest.raises(TypeError, match=cause):
            sr.Reducer(*parts)


def test_a_float_is_never_cut_to_an_integer_unasked():
    def add(a, b):
        return a[0] + b[0], a[1] + b[1]

    def mean(count_first, **options):
        update = (
            (lambda s, x: (s[0] + 1, s[1] + x)) if count_first else (lambda s, x: add(s, (x, 1)))
        )
        return sr.Reducer(lambda: (0, 0.0), update, add, lambda s: s[1] / s[0], **options)

    x = put([0.5, 0.5, 0.5, 1.5], "f4")
    for reducer, cause in [
        (sr.Reducer(lambda: 0, lambda s, x: s + x * x, lambda a, b: a + b), "update .* field 0"),
        (mean(count_first=False), "update .* field 0"),
        (mean(count_first=True), "finalize .* dtype="),
    ]:
        with pytest.raises(sr.KernelError, match=cause):
            reducer(x)
    assert get(mean(count_first=True, dtype="f4")(x)) == 0.75


def test_lambdas_inside_a_lambda():
    made = (lambda: sr.Reducer(lambda: np.float32(0), lambda s, x: s + x * x, lambda a, b: a + b))()
    assert get(made(put([1, 2], "f4"))) == 5


def test_an_unsupported_math_function_lists_the_others():
    with pytest.raises(sr.KernelError, match=r"math.gamma is not supported; .*exp.*sqrt"):
        sr.Reducer(lambda: 0.0, lambda s, x: s + math.gamma(x), lambda a, b: a + b)(put([1], "f4"))


def test_a_subclass_may_wrap_the_call():
    class Doubled(sr.Reducer):
        def __call__(self, a, **options):
            return 2 * super().__call__(a, skipna=True, **options)

    doubled = Doubled(lambda: np.float32(0), lambda s, x: s + x * x, lambda a, b: a + b)
    assert get(sr.reduce_groups(doubled, put([1, np.nan, 3], "f4"), [0, 1, 1])).tolist() == [2, 18]


def test_a_tuple_of_results():
    def update(state, x):
        return state[0] + 1, state[1] + np.float32(x)

    def merge(a, b):
        return a[0] + b[0], a[1] + b[1]

    def finalize(state):
        return state[0], state[1] / np.float32(state[0]), state[1] > 0

    summary, x = (
        sr.Reducer(lambda: (0, np.float32(0)), update, merge, finalize),
        put([1, 2, 6], "f4"),
    )
    results = list(map(get, summary(sr.lazy(x) * 2)))
    assert (results, [result.dtype for result in results]) == ([3, 6, True], ["i8", "f4", "?"])
    with pytest.raises(TypeError, match="out= cannot hold a tuple"):
        summary(x, out=put(0))


def test_the_math_functions_of_expressions():
    def curves(x):
        waves = math.sin(x) + math.cos(x) + math.tanh(x) + math.atan2(x, x * x) + math.hypot(x, x)
        steps = np.float32(math.floor(x) + math.ceil(x))
        return waves + math.expm1(x) + math.log1p(x) + math.pow(x, x) + steps

    total = sr.Reducer(lambda: np.float32(0), lambda s, x: s + curves(x), lambda a, b: a + b)
    x = np.linspace(0.1, 3, 50, dtype="f4")
    expected = list(map(curves, x.tolist()))
    np.testing.assert_allclose(get(total(put(x[:, None]), 1)), expected, rtol=1e-6)
