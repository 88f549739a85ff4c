"""We are a guest in the user's process, and leave it as we found it."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import sycl_reduce as sr
from sycl_reduce._backends import sycl

from .test_processes import python

pytestmark = [pytest.mark.long, pytest.mark.linux]

STATE = """
import ctypes, locale, os, resource, signal, subprocess, sys
import numpy as np

libc = ctypes.CDLL(None)

def state():
    actions = {n: (ctypes.c_uint64 * 19)() for n in signal.valid_signals()}
    stack, mode = (ctypes.c_uint64 * 3)(), (ctypes.c_uint32 * 8)()
    for number, action in actions.items():
        libc.sigaction(number, None, action)
    libc.sigaltstack(None, stack), ctypes.CDLL("libm.so.6").fegetenv(mode)
    maths = "cos", "exp", "pow", "malloc", "memcpy"
    return {
        # glibc marks each action that it has set with a flag of its own.
        "handlers": {n: (a[0], a[17] & 0xFBFFFFFF) for n, a in actions.items()},
        "signal stack": list(stack),
        "blocked signals": signal.pthread_sigmask(signal.SIG_BLOCK, []),
        "environment": dict(os.environ),
        "a child's environment": sorted(subprocess.check_output(["env", "-0"]).split(b"\\0")),
        "rounding and subnormals": (mode[0] & 0xFFFF, mode[7] & ~63, np.float32(1e-40) * 2),
        "locale": locale.setlocale(locale.LC_ALL),
        "functions": [ctypes.cast(ctypes.CDLL(None)[f], ctypes.c_void_p).value for f in maths],
        "loading": sys.getdlopenflags(),
        "cores": os.sched_getaffinity(0),
        "limits": [resource.getrlimit(n) for n in range(16)],
        "folder": os.getcwd(),
    }

signal.signal(signal.SIGUSR1, print), signal.signal(signal.SIGTERM, print)
before = state()
import sycl_reduce as sr
print(sr.var(np.arange(1e5)) > 0, sr.median(np.arange(9)))
print([name for name, value in state().items() if value != before[name]])
"""


def test_a_first_call_leaves_the_process_as_it_was(tmp_path):
    sr.sum([1])  # This process then lends its children no variable.
    for _ in ("cold", "warm"):
        done = python("-c", STATE, SYCL_REDUCE_CACHE_DIR=str(tmp_path), OMP_NUM_THREADS="1")
        assert (done.stdout, done.stderr) == ("True 4.0\n[]\n", "")


def test_the_programs_handlers_get_their_signals():
    code = """
import os, signal, time, sycl_reduce as sr
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
for number in signal.SIGUSR1, signal.SIGTERM:
    signal.signal(number, lambda number, _: print(signal.Signals(number).name))
sr.sum([1])
for number in signal.SIGUSR1, signal.SIGINT, signal.SIGTERM:
    try:
        signal.raise_signal(number)
    except KeyboardInterrupt:
        print("Ctrl-C")
"""
    assert python("-c", code).stdout.split() == ["SIGUSR1", "Ctrl-C", "SIGTERM"]


def test_a_cache_that_may_not_grow_is_no_reason_to_die(tmp_path):
    code = (
        "import resource, sycl_reduce as sr; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))\n"
        "print(sr.sum([1, 2]))"
    )
    done = python("-B", "-c", code, SYCL_REDUCE_CACHE_DIR=str(tmp_path))
    assert (done.returncode, done.stdout) == (0, "3\n")


def test_too_little_address_space_is_an_error_and_no_abort():
    code = """
import resource, psutil, numpy, dpctl, sycl_reduce as sr
limit = psutil.Process().memory_info().vms + (300 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
try:
    sr.sum([1])
except sr.DeviceError as error:
    print(error)
"""
    assert "ulimit leaves this process only" in python("-c", code).stdout


WORKERS = """
import sycl_reduce as sr, numpy as np, psutil
x = np.random.default_rng(0).random(1 << 23, "f4")
def times(): return {thread.id: thread.user_time for thread in psutil.Process().threads()}
result, before = float(sr.var(x)), times()
for _ in range(600):
    float(sr.var(x))
print(result.hex(), sum(time - before.get(id, 0) > 0.05 for id, time in times().items()))
"""


@pytest.fixture
def busy_cores():
    """Beside an idle core, the runtime's worker takes the work and the waiting thread spins."""
    command = [sys.executable, "-c", "import os\np = os.getppid()\nwhile os.getppid() == p: pass"]
    others = [subprocess.Popen(command) for _ in os.sched_getaffinity(0)]
    yield
    for other in others:
        other.kill()
        other.wait()


@pytest.mark.usefixtures("busy_cores")
def test_threads_can_be_limited_and_the_bits_stay():
    def run(**settings):
        unset = dict.fromkeys(["OMP_NUM_THREADS", "SYCL_REDUCE_NUM_THREADS"], "")
        return python("-c", WORKERS, OPENBLAS_NUM_THREADS="1", **unset | settings).stdout.split()

    bits, _ = run()
    assert run(OMP_NUM_THREADS="1,4") == [bits, "1"]
    assert run(OMP_NUM_THREADS="2", SYCL_REDUCE_NUM_THREADS="1") == [bits, "1"]


@pytest.mark.parametrize(
    ("own", "shared", "expected"),
    [("3", "1", 3), ("", "2,1", 2), ("", "many", None), ("", "0", None)],
)
def test_the_limit_on_threads(monkeypatch, own, shared, expected):
    monkeypatch.setenv("SYCL_REDUCE_NUM_THREADS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", shared)
    assert sycl.limits.thread_limit() == expected


def test_a_bad_limit_on_threads_is_named():
    done = python("-c", "import sycl_reduce as sr; sr.sum([1])", SYCL_REDUCE_NUM_THREADS="two")
    assert "SYCL_REDUCE_NUM_THREADS must be a positive integer, not 'two'" in done.stderr


@pytest.mark.parametrize("module", ["sycl_reduce._functions.totals", "dpctl.memory"])
def test_a_fork_during_another_threads_first_call_raises(module):
    code = f"""
import os, signal, sys, threading, sycl_reduce as sr
is_halfway, has_forked = threading.Event(), threading.Event()
def pause(event, arguments):
    if event == "import" and arguments[0] == {module!r} and not is_halfway.is_set():
        is_halfway.set(), has_forked.wait()
sys.addaudithook(pause)
threading.Thread(target=lambda: print(sr.sum([1]))).start()
is_halfway.wait()
if os.fork() == 0:
    signal.alarm(20)
    try:
        sr.sum([1])
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait(), has_forked.set()
"""
    child, parent = python("-c", code).stdout.splitlines()
    assert "another thread was starting sycl_reduce during fork()" in child
    assert parent == "1"


def test_a_kernel_that_is_dropped_is_freed():
    code = """
import gc, numpy as np, psutil, sycl_reduce as sr
from sycl_reduce._execution import cache
def after(loads):
    for _ in range(loads):
        sr.var(np.ones(1 << 16, "f4")), cache.entries.clear(), gc.collect()
    return psutil.Process().memory_info().rss >> 20
print(-after(5) + after(30))
"""
    assert int(python("-c", code).stdout) < 8  # A kernel takes about 1 MiB.


def test_another_vendors_driver_is_never_chosen(monkeypatch):
    (ours,) = (device for device in sycl.usable_devices() if device.is_cpu)
    platform = SimpleNamespace(vendor="The pocl project", name="Portable Computing Language")
    other = SimpleNamespace(
        sycl_platform=platform, backend=ours.backend, is_cpu=True, is_gpu=False, name="pthread"
    )
    monkeypatch.setattr(sycl, "_all_devices", lambda: [other, ours])
    assert sycl.usable_devices() == [ours]
    with pytest.raises(sr.DeviceError, match="pthread is on Portable Computing Language"):
        sycl.InPlaceDevice(SimpleNamespace(sycl_device=other))
