"""Finding a binary that matches today's kernel sources."""

import functools
import hashlib
import io
import json
import lzma
import tarfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from .._errors import KernelError
from .._kernels.catalog import REDUCERS, KernelKey
from . import toolchain

PACK = Path(__file__).parent / "data"
MANIFEST = "manifest.json"


@functools.cache
def source_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted([toolchain.LOCK, *toolchain.SOURCES.rglob("*.py")]):
        name = path.relative_to(toolchain.SOURCES).as_posix()
        digest.update(f"{name}\0{path.read_text('utf-8')}\0".encode())
    return digest.hexdigest()


def _damaged(path: Path, error: Exception) -> KernelError:
    return KernelError(f"the kernel pack is damaged ({path}: {error}); reinstall sycl_reduce")


@functools.cache
def pack_is_current() -> bool:
    try:
        return bool(json.loads((PACK / MANIFEST).read_bytes())["sources"] == source_hash())
    except (OSError, ValueError, KeyError) as error:
        raise _damaged(PACK / MANIFEST, error) from error


def archive_of(key: KernelKey) -> str:
    return f"{REDUCERS[key.reducer].family}.tar.xz"


def file_name(key: KernelKey, suffix: str) -> str:
    return ".".join([*key, suffix])


@functools.lru_cache(maxsize=4)
def unpack(archive: str) -> dict[str, bytes]:
    try:
        # Decompressing in one call checks the stream's checksum before anything is used.
        content = io.BytesIO(lzma.decompress((PACK / archive).read_bytes()))
        with tarfile.open(fileobj=content) as tar:
            return {m.name: file.read() for m in tar if (file := tar.extractfile(m))}
    except (OSError, lzma.LZMAError, tarfile.TarError) as error:
        raise _damaged(PACK / archive, error) from error


def _compiled_on_demand(key: KernelKey, suffix: str) -> bytes:
    path = (
        toolchain.cache_folder() / "kernels" / source_hash()[:16] / f"{file_name(key, suffix)}.xz"
    )
    try:
        with FileLock(f"{path}.lock"):
            with suppress(FileNotFoundError, lzma.LZMAError):
                return lzma.decompress(path.read_bytes())
            built = toolchain.compile_kernels([key])[file_name(key, suffix)]
            path.write_bytes(lzma.compress(built))
            return built
    except OSError as error:
        raise KernelError(f"cannot use the kernel cache: {error}") from error


def binary(key: KernelKey, suffix: str) -> bytes:
    if key.reducer in REDUCERS and pack_is_current():
        return unpack(archive_of(key))[file_name(key, suffix)]
    return _compiled_on_demand(key, suffix)
