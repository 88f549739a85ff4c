"""Folders that a tool fills once and keeps."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


def prepared(name: str, set_up: Callable[[Path], None]) -> Path:
    home = user_cache_path("sycl_reduce-tools") / name
    with FileLock(f"{home}.lock"):
        if not (home / "complete").exists():
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir()
            set_up(home)
            (home / "complete").touch()
    return home
