"""Long runs, and several processes at once."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import dpnp
import numpy as np
import psutil
import pytest

import sycl_reduce as sr
from sycl_reduce._backends.device import kernels
from sycl_reduce._execution import cache

from .test_processes import python

pytestmark = pytest.mark.long

ALLOWED_GROWTH = 4 << 20


def growth(step, warm_up, calls):
    """Bytes by which this process grows over `calls` more steps."""

    def resident_after(turns):
        for turn in turns:
            step(turn)
        dpnp.ones(1).sycl_queue.wait()
        gc.collect()
        return psutil.Process().memory_info().rss

    before = resident_after(range(warm_up))
    return resident_after(range(warm_up, warm_up + calls)) - before


@pytest.mark.parametrize("calls", [10_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_memory_is_flat_over_many_calls(calls):
    small, split, host = dpnp.ones((30, 40), dtype="f4"), dpnp.ones(1 << 19), np.ones(100, "f4")
    kinds = [
        lambda: sr.sum(small, axis=0),
        lambda: sr.var(host),
        lambda: sr.nn.layer_norm(small, 40),
        lambda: float(sr.max(split)),
        lambda: sr.describe(small, axis=1),
    ]
    assert growth(lambda turn: kinds[turn % len(kinds)](), 2_000, calls) < ALLOWED_GROWTH


@pytest.mark.parametrize("shapes", [2_000, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.full
def test_memory_is_flat_over_many_shapes(shapes):
    values = dpnp.ones(1 << 18, dtype="f4")

    def step(turn):
        rows, columns = 130 + turn // 100, 130 + turn % 100
        x = values[: rows * columns].reshape(rows, columns)
        assert sr.sum(x, axis=turn % 2)[-1] == x.shape[turn % 2]

    assert growth(step, 2 * cache.MAX_ENTRIES, shapes) < ALLOWED_GROWTH


@pytest.mark.full
def test_built_kernels_are_bounded(monkeypatch):
    monkeypatch.setattr(cache, "MAX_KERNELS", 24)
    for dtype, op in product("?bBhHiIefd", (sr.sum, sr.max, sr.min, sr.any)):
        assert op(np.ones(1, dtype)) == 1
        assert len(kernels) <= 26


def test_the_cache_keeps_no_array_alive():
    x = np.ones((2, 3), "f4")
    watch = weakref.ref(x)
    sr.var(x, mean=x, where=x > 0, out=x[0, 0, ...])
    sr.nn.layer_norm(x, (2, 3), x)
    sr.reduce_segments(sr.sum, x, [0, 2])
    sr.reduce_batch(sr.sum, [x])
    del x
    assert watch() is None


@pytest.mark.compiles
def test_two_processes_fill_one_kernel_cache(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy as np, sycl_reduce as sr\n"
        "from sycl_reduce._pack import toolchain\n"
        "run = toolchain.run\n"
        "toolchain.run = lambda kernels: print('compiled') or run(kernels)\n"
        "def add(a, b):\n"
        "    return a + b\n"
        "def zero():\n"
        "    return np.float32(0)\n"
        "print(sr.Reducer(zero, add, add)(np.ones(100, 'f4')))\n"
    )
    with ThreadPoolExecutor(2) as pool:
        runs = list(
            pool.map(lambda _: python(script, SYCL_REDUCE_CACHE_DIR=str(tmp_path)), range(2))
        )
    assert sorted(run.stdout for run in runs) == ["100.0\n", "compiled\n100.0\n"]


def test_the_cache_is_bounded_in_bytes():
    def step(turn):
        assert sr.histogram(np.ones(9), 1 << 16, (0, 2 + turn))[0].sum() == 9

    assert growth(step, 1, 40) < cache.MAX_BYTES + ALLOWED_GROWTH
