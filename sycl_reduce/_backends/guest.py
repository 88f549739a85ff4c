"""Calling the SYCL runtimes as a guest in the user's process.

As they start, they install signal handlers, set environment variables and load TBB. If they run out
of address space, they abort.
"""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from .._imports import when_imported
from .forks import is_loaded
from .limits import WORKERS, require_address_space, runtime_settings
from .opencl_setup import withdraw

# The runtimes' handlers are in these. Any other new handler is the program's, from another thread.
RUNTIMES = b"libintelocl", b"libcommon_clang", b"libigc", b"libopencl-clang", b"libLLVM", b"libpocl"
# The Level Zero adapter and PoCL set these for libraries that have read them before we return.
VARIABLES = "ZES_ENABLE_SYSMAN", "HWLOC_PLUGINS_PATH", WORKERS
TBB = "libtbb.so.12"
NEW_NAMESPACE = -1  # LM_ID_NEWLM

Words = ctypes.c_void_p * 32  # room for a `struct sigaction`, a `stack_t` or a `Dl_info`
_lock = threading.RLock()


def _is_runtimes(libc: ctypes.CDLL, address: int | None) -> bool:
    if not libc.dladdr(ctypes.c_void_p(address), found := Words()):
        return False
    return os.path.basename(ctypes.string_at(found[0] or b"")).startswith(RUNTIMES)


@contextmanager
def _keeping_signals() -> Iterator[None]:
    libc, stack = ctypes.CDLL(None), Words()
    actions = {number: Words() for number in range(1, signal.SIGRTMIN - 2)}
    for number, action in actions.items():
        libc.sigaction(number, None, action)
    libc.sigaltstack(None, stack)
    # LLVM's handler swallows SIGUSR1, so that waits until the program's own is back.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    try:
        yield
    finally:
        for number, action in actions.items():
            libc.sigaction(number, None, now := Words())
            if now[0] != action[0] and _is_runtimes(libc, now[0]):
                libc.sigaction(number, action, None)
        libc.sigaltstack(stack, None)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _restore_variables() -> None:
    """`os.environ` does not see what C code sets, but child processes do."""
    for name in VARIABLES:
        if name in os.environ:
            os.putenv(name, os.environ[name])
        else:
            os.unsetenv(name)


def _hide_tbb(_numba: object) -> None:
    """Numba prefers TBB if it can load it by name, as it now can, and then complains at each fork.

    A new namespace shows whether it could have done so without us.
    """
    libc = ctypes.CDLL(None)
    libc.dlmopen.restype = ctypes.c_void_p
    if handle := libc.dlmopen(ctypes.c_long(NEW_NAMESPACE), TBB.encode(), os.RTLD_LAZY):
        libc.dlclose(ctypes.c_void_p(handle))
    else:
        sys.modules.setdefault("numba.np.ufunc.tbbpool", None)  # type: ignore[arg-type]


def _hide_new_tbb() -> None:
    if is_loaded(TBB) and ("numba" in sys.modules or find_spec("numba")):
        when_imported("numba", _hide_tbb)


@contextmanager
def starting(address_space: int) -> Iterator[None]:
    """For a call that may start a runtime, and that needs so many bytes."""
    require_address_space(address_space)
    with _lock, ExitStack() as afterwards:
        afterwards.callback(_restore_variables)
        withdraw(WORKERS)  # The limit may have changed since we were imported.
        for name, value in runtime_settings().items():
            os.putenv(name, value)
        if sys.platform == "linux":
            if not is_loaded(TBB):
                afterwards.callback(_hide_new_tbb)
            afterwards.enter_context(_keeping_signals())
        yield
