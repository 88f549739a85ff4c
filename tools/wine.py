"""Run Python for Windows under Wine, with a wheel of this checkout installed by Windows' pip.

The arguments are Python's. Intel's CPU runtime for Windows finds a device, and kernels execute.
Needs Debian's apt-get, micromamba and uv.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .downloads import prepared

ROOT = Path(__file__).parents[1]
VERSION = "3.12"
# pip takes markers from this machine, so what only Windows needs is named here.
FOR_TESTS = ["pip", "colorama", "tzdata", "pytest", "hypothesis"]
# Wine 8's own C runtime lacks functions that NumPy calls.
NATIVE_LIBRARIES = "opencl,ucrtbase,msvcp140,msvcp140_1,msvcp140_2,vcruntime140,vcruntime140_1"
# Debian's Wine has no preloader, so a heap placed at random now and then covers an address that
# Windows fixes, and that process fails to start.
WINE = ["setarch", "--addr-no-randomize", "wine"]


def _windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def _wine(home: Path, *command: Any, **settings: str) -> int:
    settings |= {
        "WINEPREFIX": str(home / "wine"),
        "WINEDEBUG": "-all,err+virtual",
        "PYTHONSAFEPATH": "1",  # the wheel is under test, not the checkout
        "WINEDLLOVERRIDES": f"{NATIVE_LIBRARIES}=n,b;winedbg.exe=d",
        "WINEPATH": _windows_path(home / "python"),
    }
    # Windows' Python cannot start with a file or a terminal of ours as a standard stream.
    with subprocess.Popen(
        [*WINE, *command],
        env=os.environ | {"PYTHONPATH": ""} | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        for line in process.stdout:
            sys.stdout.buffer.write(line)
            sys.stdout.flush()
    return process.returncode


def _must(status: int) -> None:
    if status:
        sys.exit(f"setting up Wine failed with status {status}")


def _call(*command: Any) -> None:
    _must(subprocess.run(command, check=False, stdout=sys.stderr).returncode)


def _set_up(home: Path) -> None:
    platform = ["--platform", "win-64", "-c", "conda-forge"]
    _call("micromamba", "create", "-qy", "-p", home / "python", *platform, f"python={VERSION}")
    _must(_wine(home, "winecfg", "-v", "win10"))
    # The `platform` module would ask WMI, which Wine 8 cannot answer.
    startup = home / "python/Lib/site-packages/sitecustomize.py"
    startup.write_text('import sys\n\nsys.modules["_wmi"] = None\n')
    _register_runtime(home)


def _register_runtime(home: Path) -> None:
    """Wine's processes are elevated, and for those the OpenCL loader reads only the registry."""
    runtime = _windows_path(home / "python/Library/bin/intelocl64.dll")
    key = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors"
    _must(_wine(home, "reg", "add", key, "/v", runtime, "/t", "REG_DWORD", "/d", "0", "/f"))


def _install(home: Path) -> None:
    wheels, python = home / "wheels", home / "python/python.exe"
    with tempfile.TemporaryDirectory() as folder:
        _call("uv", "build", "-q", "--wheel", "-o", folder, ROOT)
        (ours,) = Path(folder).glob("*.whl")
        platform = ["--platform", "win_amd64", "--python-version", VERSION, "--only-binary=:all:"]
        download = [sys.executable, "-m", "pip", "download", "-qq", "-d", wheels]
        # pip would read the requirements from an earlier build of the same name.
        (wheels / ours.name).unlink(missing_ok=True)
        _call(*download, *platform, ours, *FOR_TESTS)
        pip = _windows_path(max(wheels.glob("pip-*.whl")))
        install = [python, "-m", "pip", "install", "-qq", "--no-index", "--no-compile"]
        for what in (
            ["--find-links", _windows_path(wheels), _windows_path(ours), *FOR_TESTS[1:]],
            ["--force-reinstall", "--no-deps", _windows_path(ours)],
        ):
            _must(_wine(home, *install, *what, PYTHONPATH=pip))


def main() -> int:
    if not shutil.which("wine"):
        _call("apt-get", "update", "-qq")
        _call("apt-get", "install", "-yqq", "--no-install-recommends", "wine", "wine64")
    home = prepared("wine", _set_up)
    _install(home)
    return _wine(home, home / "python/python.exe", *sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
