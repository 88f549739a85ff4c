"""Long runs, and several processes at once."""

import gc
from concurrent.futures import ThreadPoolExecutor

import dpnp
import numpy as np
import psutil
import pytest

import sycl_reduce as sr
from sycl_reduce._execution.programs import CACHED_PLANS
from sycl_reduce._pack import toolchain

from .test_processes import python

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
def test_memory_is_flat_over_many_shapes(shapes):
    values = dpnp.ones(1 << 18, dtype="f4")

    def step(turn):
        rows, columns = 130 + turn // 100, 130 + turn % 100
        x = values[: rows * columns].reshape(rows, columns)
        assert sr.sum(x, axis=turn % 2)[-1] == x.shape[turn % 2]

    assert growth(step, 2 * CACHED_PLANS, shapes) < ALLOWED_GROWTH


@pytest.mark.compiles
def test_two_processes_fill_one_kernel_cache(tmp_path):
    installed, cache = toolchain.install(), tmp_path / "sycl_reduce"
    cache.mkdir()
    (cache / installed.name).symlink_to(installed)
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy as np, sycl_reduce as sr\n"
        "from sycl_reduce._pack import toolchain\n"
        "compile_kernels = toolchain.compile_kernels\n"
        "toolchain.compile_kernels = lambda keys: print('compiled') or compile_kernels(keys)\n"
        "def add(a, b):\n"
        "    return a + b\n"
        "def zero():\n"
        "    return np.float32(0)\n"
        "print(sr.Reducer(zero, add, add)(np.ones(100, 'f4')))\n"
    )
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: python(script, XDG_CACHE_HOME=str(tmp_path)), range(2)))
    assert sorted(run.stdout for run in runs) == ["100.0\n", "compiled\n100.0\n"]
    assert len(list((cache / "kernels").rglob("*.xz"))) == 1
