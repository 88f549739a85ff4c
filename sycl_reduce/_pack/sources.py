"""The texts that kernels are made from."""

import functools
import hashlib
import os
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "_kernels"
LOCK = "toolchain.lock"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _texts(folder: Path) -> dict[str, bytes]:
    """By dotted module name. Git may have given them either kind of line ending."""
    found = {}
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py") or entry.name == LOCK:
            with open(entry.path, "rb") as file:
                found[entry.name.removesuffix(".py")] = file.read().replace(b"\r\n", b"\n")
        elif entry.name != "__pycache__" and entry.is_dir():
            found |= {f"{entry.name}.{name}": text for name, text in _texts(Path(entry)).items()}
    return found


def hash_of(texts: dict[str, bytes]) -> str:
    return digest(list(texts), hashlib.sha256(b"\0".join(texts.values())).hexdigest())


def kernel_texts() -> dict[str, bytes]:
    return _texts(FOLDER)


@functools.cache
def specialiser_hash() -> str:
    """Of the code that writes a call's switches into a packed kernel."""
    return hash_of(_texts(Path(__file__).parent))
