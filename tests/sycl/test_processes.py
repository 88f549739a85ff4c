"""What only a new process can show."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from sycl_reduce._backends import opencl_setup

pytestmark = [pytest.mark.long, pytest.mark.sampled]

EXAMPLES = Path(__file__).parents[2] / "examples"


def python(*arguments, **settings):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize("imports", ["dpnp, sycl_reduce as sr", "sycl_reduce as sr, dpnp"])
def test_a_device_is_found_with_no_setting_and_no_numba(imports):
    code = f"import sys, {imports}; print(sr.sum(dpnp.arange(5)), 'numba' in sys.modules)"
    assert python("-c", code).stdout == "10 False\n"


def test_importing_loads_no_back_end_and_keeps_the_users_setting():
    code = "import os, sys, sycl_reduce\n"
    code += "print(os.environ['OCL_ICD_FILENAMES'], 'dpctl' in sys.modules)"
    assert python("-c", code, OCL_ICD_FILENAMES="mine.so").stdout == "mine.so False\n"


def test_the_installed_command_describes_real_data():
    command = shutil.which("sycl-reduce", path=sysconfig.get_path("scripts"))
    table = subprocess.check_output([command, "describe", EXAMPLES / "wine.npy", "--axis", "0"])
    x, rows = np.load(EXAMPLES / "wine.npy"), np.loadtxt(table.decode().splitlines()[2:])
    columns = [range(13), [178] * 13, x.mean(0), x.var(0), x.std(0), x.min(0), x.max(0)]
    np.testing.assert_allclose(rows.T, columns, rtol=1e-6)


@pytest.mark.parametrize("selector", ["opencl:*", "opencl:cpu", "*:cpu"])
def test_a_selector_that_admits_the_cpu_finds_it(selector):
    code = "import sycl_reduce as sr; print(sr.sum([1, 2]))"
    assert python("-c", code, ONEAPI_DEVICE_SELECTOR=selector).stdout == "3\n"


def test_the_loaders_setting_does_not_outlive_its_use():
    code = (
        "import os, sycl_reduce as sr; sr.sum([1]); print([n for n in os.environ if 'ICD_F' in n])"
    )
    assert python("-c", code).stdout == "[]\n"


def test_another_environments_setting_is_replaced():
    inherited = dict.fromkeys(
        [opencl_setup.VARIABLE, opencl_setup.TWINS[opencl_setup.VARIABLE]], "elsewhere.so"
    )
    assert python("-c", "import sycl_reduce as sr; print(sr.sum([1]))", **inherited).stdout == "1\n"


@pytest.mark.linux
def test_a_loader_that_came_first_is_named(monkeypatch):
    monkeypatch.setattr(opencl_setup, "loaded_libraries", lambda: {"/other/libOpenCL.so.1"})
    advice = opencl_setup.why_no_device()
    assert "/other/libOpenCL.so.1" in advice
    assert advice.endswith(f"OCL_ICD_VENDORS={opencl_setup.bundled_runtime()}")


@pytest.mark.parametrize("command", [["devices"], ["describe", str(EXAMPLES / "wine.npy")]])
def test_no_device_says_why(command):
    done = python("-m", "sycl_reduce", *command, ONEAPI_DEVICE_SELECTOR="opencl:99")
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert "ONEAPI_DEVICE_SELECTOR" in done.stderr.splitlines()[-1]


def test_a_home_that_cannot_be_written():
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], os.devnull)
    nowhere["SYCL_REDUCE_CACHE_DIR"] = ""
    done = python("-c", "import sycl_reduce as sr; print(sr.sum([1, 2]))", **nowhere)
    assert (done.stdout, done.stderr) == ("3\n", "")


@pytest.mark.parametrize("size", [100, 1 << 24])
def test_exit_with_work_pending(size):
    code = f"import sycl_reduce as sr, dpnp; x = dpnp.ones({size}); [sr.var(x) for _ in range(20)]"
    done = python("-c", code)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.linux
def test_interrupts_leave_the_device_usable():
    code = """
import signal, numpy as np, sycl_reduce as sr, dpnp
signal.signal(signal.SIGALRM, signal.default_int_handler)
for x in np.ones((3000, 700), "f4"), dpnp.ones((3000, 700), dtype="f4"):
    sr.sum(x, axis=0)
    for turn in range(1, 60):
        try:
            signal.setitimer(signal.ITIMER_REAL, turn * 3e-5)
            while True:
                float(sr.sum(x, axis=0)[0])
        except KeyboardInterrupt:
            pass
    print(float(sr.sum(x, axis=0)[0]))
"""
    assert python("-c", code).stdout == "3000.0\n3000.0\n"


@pytest.mark.linux
@pytest.mark.parametrize(
    ("before", "outcome"),
    [("sr.sum([1.0])", "after fork()"), ("dpnp.ones(9).sum()", "after fork()"), ("pass", "1.0")],
)
@pytest.mark.parametrize("selector", ["*:*", "opencl:*"])
def test_use_after_fork_works_or_is_an_error(before, outcome, selector):
    code = f"""
import os, dpnp, sycl_reduce as sr
{before}
if os.fork() == 0:
    try:
        print(sr.sum([1.0]), flush=True)
    except sr.DeviceError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert outcome in python("-c", code, ONEAPI_DEVICE_SELECTOR=selector).stdout


@pytest.mark.compiles
@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_example_runs(example):
    done = python(str(example))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout


@pytest.mark.full
def test_bench_prints_a_row_for_each_cell():
    lines = python("-m", "sycl_reduce", "bench", "--mib", "16").stdout.splitlines()
    assert len(lines) == 3 + 3 * 6
    assert all(float(line.split()[-3]) > 0 for line in lines[3:])


def test_dask_with_query_planning():
    code = """
import dask.array as da, sycl_reduce as sr, sycl_reduce.dask
x = da.arange(12.0, chunks=2)
print(sr.dask.reduce(sr.argmax, x, split_every=2).compute())
print(sr.dask.reduce(sr.describe, da.stack([x, x + 2]), 0, keepdims=True).var.compute().sum())
print(sr.dask.reduce(sr.max, da.stack([x, x + 2]), 1).compute())
print(sr.dask.reduce_groups(sr.median, x, [0, 1] * 6).compute())
print(sr.dask.reduce(sr.quantile, x, q=0.5, weights=x, method="inverted_cdf").compute())
print((sr.dask.reduce(sr.cumsum, x, where=sr.lazy(x) > 9)[-2:] + 1).compute())
print(sr.dask.reduce_windows(sr.max, x, 9)[-1].compute())
"""
    lines = python("-c", code, DASK_ARRAY__QUERY_PLANNING="True").stdout.splitlines()
    assert lines == ["11", "12.0", "[11. 13.]", "[5. 6.]", "8.0", "[11. 22.]", "11.0"]


def test_host_data_on_the_cpu_needs_no_dpnp():
    code = "import sys, sycl_reduce as sr; print(sr.var([1, 3]), 'dpnp' in sys.modules)"
    assert python("-c", code).stdout == "1.0 False\n"


def test_a_dataset_in_a_thread_that_outlives_the_main_one():
    code = (
        "import threading, numpy as np, sycl_reduce as sr\n"
        "class Dataset:\n"
        "    shape, dtype, chunks = (9,), np.dtype('f4'), (3,)\n"
        "    def __getitem__(self, cuts): return np.ones(9, 'f4')[cuts]\n"
        "def reduce(): threading.main_thread().join(); print(sr.sum(Dataset()))\n"
        "threading.Thread(target=reduce).start()"
    )
    assert python("-c", code).stdout == "9.0\n"
