"""Built kernels on disk, shared by one user's processes.

An entry may be native code, so it is used only if it is whole and nobody else could have written
it. Whatever goes wrong with the disk, the caller builds the kernel again and goes on.
"""

import hashlib
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

OFF_SWITCH, FOLDER_SETTING = "SYCL_REDUCE_NO_CACHE", "SYCL_REDUCE_CACHE_DIR"
MAX_BYTES = 256 << 20
# Each shard is a folder with an equal part of the bound, so a write lists only a few entries.
SHARDS = "0123456789abcdef"
SUFFIX = ".kernel"
SEAL_BYTES = hashlib.sha256().digest_size

# Everything that an entry's content depends on. Its repr must be the same in every process.
Key = tuple


def folder() -> Path | None:
    """None if the cache is turned off, or if the user has no home to keep it in."""
    if os.environ.get(OFF_SWITCH, "").lower() not in ("", "0", "false", "no", "off"):
        return None
    if chosen := os.environ.get(FOLDER_SETTING):
        return Path(chosen).absolute() / "kernels"
    with suppress(RuntimeError):
        if (default := user_cache_path("sycl_reduce")).is_absolute():
            return default / "kernels"
    return None


def path_of(key: Key) -> Path | None:
    name = hashlib.sha256(repr(key).encode()).hexdigest()
    return root / name[0] / f"{name}{SUFFIX}" if (root := folder()) else None


def _seal(path: Path, content: bytes) -> bytes:
    """It covers the name, so one whole entry cannot pass for another."""
    return hashlib.sha256(path.name.encode() + content).digest()


def _is_private(status: os.stat_result) -> bool:
    # On Windows the folder's access list keeps other users out.
    if sys.platform == "win32":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def read(key: Key) -> bytes | None:
    if (path := path_of(key)) is None:
        return None
    try:
        with path.open("rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            seal, content = file.read(SEAL_BYTES), file.read()
    except OSError:
        return None
    if seal != _seal(path, content):
        return None
    with suppress(OSError):
        os.utime(path)  # The entries that were used longest ago are the first to go.
    return content


def _entries(shard: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Drafts that a killed process left behind are among them."""
    for path in shard.glob(f"*{SUFFIX}"):
        with suppress(OSError):  # Another process may have just removed it.
            yield path, path.stat()


def _trim(shard: Path, room: int) -> None:
    for path, status in sorted(_entries(shard), key=lambda entry: -entry[1].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def make_folders(path: Path) -> None:
    path.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.parent.mkdir(0o700, exist_ok=True)


def write(key: Key, content: bytes) -> None:
    room = MAX_BYTES // len(SHARDS) - SEAL_BYTES - len(content)
    if (path := path_of(key)) is None or room < 0:
        return
    draft = path.with_name(f"draft-{os.getpid()}-{threading.get_ident()}-{path.name}")
    with suppress(OSError):
        make_folders(path)
        _trim(path.parent, room)
        try:
            with open(draft, "xb", opener=_open_privately) as file:
                file.write(_seal(path, content) + content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def kept(key: Key, make: Callable[[], bytes]) -> bytes:
    if (content := read(key)) is None:
        write(key, content := make())
    return content


def contents() -> dict[Path, int]:
    """The bytes of each entry."""
    shards = [root / shard for shard in SHARDS] if (root := folder()) else []
    return {path: status.st_size for shard in shards for path, status in _entries(shard)}
