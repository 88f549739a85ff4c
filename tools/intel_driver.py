"""Run a command with Intel's GPU driver showing a GPU that this machine does not have.

The driver builds kernels, allocates at the card's addresses and checks each launch. It then writes
its commands to a file, so nothing executes and every result is garbage.
Needs Debian's apt-get, and micromamba.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .downloads import prepared

# The driver's name for each family, and its slices, sub-slices and vector engines.
GPUS = {"iris-xe": ("tgllp", "1x6x16"), "arc": ("dg2", "8x4x16"), "max": ("pvc", "8x8x8")}
DEBIAN_PACKAGES = [
    *["intel-opencl-icd", "libigc1", "libigdfcl1", "libigdgmm12"],
    *["libopencl-clang14", "libllvmspirvlib14", "libllvm14", "libclang-cpp14"],
]
# The other receivers that need no card would connect to a simulator's port.
RECEIVER_THAT_WRITES_A_FILE = "1"
COMMANDS_FILE = "AUBDumpCaptureFileName"


def _set_up(home: Path) -> None:
    def call(*command: Any) -> None:
        subprocess.run(command, cwd=home, check=True, stdout=sys.stderr)

    call("apt-get", "update", "-qq")
    call("apt-get", "download", "-qq", *DEBIAN_PACKAGES)
    for package in home.glob("*.deb"):
        call("dpkg", "--extract", package, "driver")
    # The SYCL runtime crashes on Debian 12's Level Zero loader.
    call("micromamba", "create", "-qy", "-p", home / "loader", "-c", "conda-forge", "level-zero")


def run(gpu: str, command: Sequence[str], **options: Any) -> subprocess.CompletedProcess:
    home = prepared("intel-driver", _set_up)
    libraries = home / "driver/usr/lib/x86_64-linux-gnu"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "intel.icd").write_text(f"{libraries}/intel-opencl/libigdrcl.so\n")
        settings = {
            "LD_LIBRARY_PATH": f"{libraries}:{home}/loader/lib",
            "OCL_ICD_VENDORS": folder,
            "NEOReadDebugKeys": "1",
            "SetCommandStreamReceiver": RECEIVER_THAT_WRITES_A_FILE,
            COMMANDS_FILE: f"{folder}/commands.aub",
            "ProductFamilyOverride": GPUS[gpu][0],
            "HardwareInfoOverride": GPUS[gpu][1],
        }
        return subprocess.run(command, env=os.environ | settings, check=False, **options)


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
