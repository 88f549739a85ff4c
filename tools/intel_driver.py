"""Run a command with Intel's GPU driver showing a GPU that this machine does not have.

The driver builds kernels, allocates at the card's addresses and checks each launch. It then drops
its commands, so nothing executes and every result is garbage. The driver is the one in Debian
testing. It is unpacked into a cache folder, and nothing is installed. Needs Debian's apt-get.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .downloads import prepared


class Gpu(NamedTuple):
    family: str  # the driver's name for it
    slices: str  # its slices, sub-slices and vector engines
    ocloc_device: str


GPUS = {
    "iris-xe": Gpu("tgllp", "1x6x16", "tgllp"),
    "arc": Gpu("dg2", "8x4x16", "acm-g10"),
    "max": Gpu("pvc", "8x8x8", "pvc"),
    "meteor-lake": Gpu("mtl", "2x4x16", "mtl-h"),
    "lunar-lake": Gpu("lnl", "2x4x8", "lnl-m"),
    "battlemage": Gpu("bmg", "5x4x8", "bmg-g21"),
    "panther-lake": Gpu("ptl", "2x6x8", "ptl-h"),
}
DEBIAN_SUITE = "forky"
PACKAGES = ["intel-opencl-icd", "libze-intel-gpu1", "libze1", "intel-ocloc"]
# Debian 12's driver, 22.43. Only it can write its commands to a file, which shows residency.
OLD_PACKAGES = [
    *["intel-opencl-icd", "libigc1", "libigdfcl1", "libigdgmm12"],
    *["libopencl-clang14", "libllvmspirvlib14", "libllvm14", "libclang-cpp14"],
]
OLD_GPUS = ("iris-xe", "arc", "max")
LIBRARIES = "driver/usr/lib/x86_64-linux-gnu"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# The other receivers that need no card would connect to a simulator's port.
RECEIVER_THAT_WRITES_A_FILE = "1"
COMMANDS_FILE = "AUBDumpCaptureFileName"
# Debian testing's build has no file writer, and without one it refuses to make memory resident on
# request. Bindless heaps ask for that, and so does the SYCL runtime's second Level Zero adapter.
WITHOUT_A_FILE_WRITER = {
    "UseAubStream": "0",
    "UseExternalAllocatorForSshAndDsh": "0",
    "SYCL_UR_USE_LEVEL_ZERO_V2": "0",
}


def _call(folder: Path, *command: Any) -> None:
    subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)


def _debian_mirror() -> str:
    """The one that this machine's own packages come from."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    own_suite = Path("/etc/os-release").read_text().partition("VERSION_CODENAME=")[2].split()[0]
    sources = map(str.split, subprocess.check_output(query, text=True).splitlines())
    return next(address for suite, address in sources if suite == own_suite)


def _set_up_current(home: Path) -> None:
    for folder in ("lists/partial", "cache/archives/partial"):
        (home / folder).mkdir(parents=True)
    source = f"deb [signed-by={KEYRING}] {_debian_mirror()} {DEBIAN_SUITE} main\n"
    (home / "sources.list").write_text(source)
    # With nothing listed as installed, every dependency comes too. The driver needs a newer libc.
    (home / "status").touch()
    apt = [
        *["apt-get", "-qq", "-oAPT::Sandbox::User=root", "-oDir::Etc::SourceParts=/dev/null"],
        *[f"-oDir::Etc::SourceList={home}/sources.list", f"-oDir::State::Lists={home}/lists"],
        *[f"-oDir::Cache={home}/cache", f"-oDir::State::Status={home}/status"],
    ]
    _call(home, *apt, "update")
    _call(home, *apt, "install", "-y", "--download-only", "--no-install-recommends", *PACKAGES)
    for package in home.glob("cache/archives/*.deb"):
        _call(home, "dpkg", "--extract", package, "driver")
    # Debian's OpenCL loader would hide the CPU runtime.
    for loader in (home / LIBRARIES).glob("libOpenCL.so*"):
        loader.unlink()


def _set_up_old(home: Path) -> None:
    _call(home, "apt-get", "update", "-qq")
    _call(home, "apt-get", "download", "-qq", *OLD_PACKAGES)
    for package in home.glob("*.deb"):
        _call(home, "dpkg", "--extract", package, "driver")
    # The SYCL runtime crashes on Debian 12's Level Zero loader.
    _call(home, "micromamba", "create", "-qy", "-p", "./loader", "-c", "conda-forge", "level-zero")


def _current() -> Path:
    return prepared(f"intel-driver-{DEBIAN_SUITE}", _set_up_current)


def _under_its_libc(program: str | Path, *arguments: str) -> list[str]:
    libraries = _current() / LIBRARIES
    search_path = f"{libraries}:{sys.base_prefix}/lib"
    loader = [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", search_path]
    return [*loader, str(program), *arguments]


def ocloc(*arguments: str) -> list[str]:
    """The command that runs the current driver's offline compiler."""
    return _under_its_libc(min(_current().glob("driver/usr/bin/ocloc-*")), *arguments)


def _run_as(
    gpu: str, libraries: Path, command: Sequence[str], settings: dict[str, str], **options: Any
) -> subprocess.CompletedProcess:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "intel.icd").write_text(f"{libraries}/intel-opencl/libigdrcl.so\n")
        showing_the_gpu = {
            "OCL_ICD_VENDORS": folder,
            "NEOReadDebugKeys": "1",
            "SetCommandStreamReceiver": RECEIVER_THAT_WRITES_A_FILE,
            COMMANDS_FILE: f"{folder}/commands.aub",
            "ProductFamilyOverride": GPUS[gpu].family,
            "HardwareInfoOverride": GPUS[gpu].slices,
        }
        environment = os.environ | showing_the_gpu | settings
        return subprocess.run(command, env=environment, check=False, **options)


def run(gpu: str, command: Sequence[str], **options: Any) -> subprocess.CompletedProcess:
    """The command must be a program, such as Python, and not a script."""
    libraries = _current() / LIBRARIES
    level_zero = {"ZE_ENABLE_ALT_DRIVERS": f"{libraries}/libze_intel_gpu.so.1"}
    program, *arguments = command
    loaded = _under_its_libc(shutil.which(program) or program, *arguments)
    return _run_as(gpu, libraries, loaded, WITHOUT_A_FILE_WRITER | level_zero, **options)


def run_with_old_driver(
    gpu: str, command: Sequence[str], **options: Any
) -> subprocess.CompletedProcess:
    """Its commands go to the file that the variable COMMANDS_FILE names. Needs micromamba."""
    home = prepared("intel-driver", _set_up_old)
    settings = {"LD_LIBRARY_PATH": f"{home / LIBRARIES}:{home}/loader/lib"}
    return _run_as(gpu, home / LIBRARIES, command, settings, **options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpu", choices=GPUS)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.command:
        parser.error("name a command to run")
    return run(options.gpu, options.command).returncode


if __name__ == "__main__":
    sys.exit(main())
