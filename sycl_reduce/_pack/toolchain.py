"""The locked environment in which numba-dpex runs, and the compiler process."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from .._errors import KernelError
from .._kernels.abi import USER_ERROR
from .._kernels.catalog import KernelKey, spec_of

SOURCES = Path(__file__).parents[1] / "_kernels"
LOCK = SOURCES / "toolchain.lock"
# Settings that would change what is compiled, or hide the toolchain's own device from it.
FOREIGN_SETTINGS = ("NUMBA_", "PYTHON", "ONEAPI_", "SYCL_", "OCL_ICD_")


def cache_folder() -> Path:
    return user_cache_path("sycl_reduce")


def _prefix() -> Path:
    return cache_folder() / f"toolchain-{hashlib.sha256(LOCK.read_bytes()).hexdigest()[:12]}"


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


def compile_kernels(
    keys: Sequence[KernelKey], on_done: Callable[[], object] = lambda: None
) -> dict[str, bytes]:
    """Every format of every key, by file name."""
    _check_platform()
    users = [spec for key in keys if (spec := spec_of(key.reducer)).source]
    if not is_installed():
        need = "a Reducer is compiled on first use" if users else "the kernel sources were edited"
        raise KernelError(
            f"{need}, and the compiler is not set up: "
            "run `sycl-reduce toolchain` (a large download)"
        )
    prefix = _prefix()
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+") as log,
        tempfile.TemporaryFile("w+") as specs,
    ):
        json.dump(users, specs)
        specs.seek(0)
        command = [prefix / "bin" / "python", "-P", SOURCES / "worker.py", folder]
        with subprocess.Popen(
            [*map(str, command), *(".".join(key) for key in keys)],
            env=_environment(prefix),
            stdin=specs,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as worker:
            for _ in worker.stdout or ():
                on_done()
        if worker.returncode:
            log.seek(0)
            _, is_users, message = log.read().rpartition(USER_ERROR)
            what = "the reducer does not compile" if is_users else "the kernel compiler failed"
            raise KernelError(f"{what}:\n{message}")
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}
