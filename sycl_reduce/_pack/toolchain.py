"""The locked environment in which numba-dpex runs, and the compiler process."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from .._errors import KernelError
from .._kernels.abi.results import USER_ERROR
from .._kernels.catalog import ReducerSpec
from . import disk_cache, sources

LOCK = sources.FOLDER / sources.LOCK
# Settings that would change what is compiled, or hide the toolchain's own device from it.
FOREIGN_SETTINGS = ("NUMBA_", "PYTHON", "ONEAPI_", "SYCL_", "OCL_ICD_")


def _prefix() -> Path:
    lock_hash = hashlib.sha256(LOCK.read_bytes()).hexdigest()[:12]
    return user_cache_path("sycl_reduce") / f"toolchain-{lock_hash}"


def is_installed() -> bool:
    return (_prefix() / "complete").exists()


def _check_platform() -> None:
    if sys.platform != "linux":
        raise KernelError(
            "the kernel compiler runs only on Linux (or WSL), and a Reducer of your own needs it; "
            "the built-in functions do not"
        )


def install() -> Path:
    """Create the environment unless it exists. uv finds or fetches Python 3.11."""
    _check_platform()
    prefix = _prefix()
    with FileLock(f"{prefix}.lock"):
        if is_installed():
            return prefix
        if find_spec("uv") is None:
            raise KernelError("setting up the kernel compiler needs uv: pip install uv")
        for command in (
            ["venv", "--clear", "--no-project", "--python", "3.11", str(prefix)],
            ["pip", "sync", "--python", str(prefix), str(LOCK)],
        ):
            if subprocess.run([sys.executable, "-m", "uv", *command], check=False).returncode:
                raise KernelError(f"could not set up the kernel compiler: uv {command[0]} failed")
        (prefix / "complete").touch()
    return prefix


def _environment(prefix: Path) -> dict[str, str]:
    return {
        **{k: v for k, v in os.environ.items() if not k.startswith(FOREIGN_SETTINGS)},
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        # numba-dpex asks for a device as it is imported.
        "OCL_ICD_FILENAMES": str(prefix / "lib" / "libintelocl.so"),
        "NUMBA_DPEX_OPT": "0",
        "NUMBA_DISABLE_INTEL_SVML": "1",
        "NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING": "1",
        "PYTHONHASHSEED": "0",
    }


def run(
    kernels: Sequence[tuple[ReducerSpec, str]], on_done: Callable[[], object] = lambda: None
) -> dict[str, bytes]:
    """Every format of every kernel, by file name; or for no kernels, the catalog."""
    _check_platform()
    if not is_installed():
        is_users = any(spec.source for spec, _ in kernels)
        need = (
            "a Reducer is compiled on first use" if is_users else "the kernel sources were edited"
        )
        raise KernelError(
            f"{need}, and the compiler is not set up: "
            "run `sycl-reduce toolchain` (a large download)"
        )
    prefix = _prefix()
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+") as log,
        tempfile.TemporaryFile("w+") as order,
    ):
        json.dump(kernels, order)
        order.seek(0)
        command = [prefix / "bin" / "python", "-P", sources.FOLDER / "worker.py", folder]
        with subprocess.Popen(
            list(map(str, command)),
            env=_environment(prefix),
            stdin=order,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as worker:
            for _ in worker.stdout or ():
                on_done()
        if worker.returncode:
            log.seek(0)
            _, marker, message = log.read().rpartition(USER_ERROR)
            what = "the reducer does not compile" if marker else "the kernel compiler failed"
            raise KernelError(f"{what}:\n{message}")
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@contextmanager
def turn_to_compile(key: disk_cache.Key) -> Iterator[None]:
    """Processes that need the same kernel wait for the first, and then find it on disk."""
    with ExitStack() as stack:
        if path := disk_cache.path_of(key):
            with suppress(OSError):
                disk_cache.make_folders(path)
                stack.enter_context(FileLock(path.with_name("compiling.lock")))
        yield
