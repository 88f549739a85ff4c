"""Writing the kernel pack, and checking it against its sources."""

import io
import json
import lzma
import os
import random
import tarfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from tqdm import tqdm

from .._errors import KernelError
from .._kernels.catalog import KERNELS, KernelKey
from . import store, toolchain

MAX_PACK_BYTES = 10_000_000
# A compiler process slows down as it fills with Numba's registrations.
KERNELS_PER_PROCESS = 15


def _compile(keys: Sequence[KernelKey]) -> dict[str, bytes]:
    toolchain.install()
    cores = os.cpu_count() or 1
    count = min(len(keys), max(cores, -(-len(keys) // KERNELS_PER_PROCESS)))
    with (
        tqdm(total=len(keys), unit="kernel", disable=None) as bar,
        ThreadPoolExecutor(cores) as pool,
    ):
        shares = pool.map(
            lambda i: toolchain.compile_kernels(keys[i::count], bar.update), range(count)
        )
        return {name: binary for share in shares for name, binary in share.items()}


def _archive(files: dict[str, bytes]) -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        # Like beside like compresses best.
        for name in sorted(files, key=lambda name: name.split(".")[::-1]):
            entry = tarfile.TarInfo(name)
            entry.size = len(files[name])
            tar.addfile(entry, io.BytesIO(files[name]))
    return lzma.compress(content.getvalue())


def size() -> int:
    return sum(path.stat().st_size for path in store.PACK.iterdir())


def rebuild() -> None:
    sources, built = store.source_hash(), _compile(KERNELS)
    for old in store.PACK.glob("*.tar.xz"):
        old.unlink()
    for archive, keys in groupby(KERNELS, store.archive_of):
        names = [store.file_name(key, suffix) for key in keys for suffix in key.formats]
        (store.PACK / archive).write_bytes(_archive({name: built[name] for name in names}))
    (store.PACK / store.MANIFEST).write_text(json.dumps({"sources": sources}) + "\n")


def check(sample_size: int) -> None:
    """Raise unless the pack is current and small, and a rebuilt sample has the same bytes."""
    if not store.pack_is_current():
        raise KernelError("the kernel pack is stale: run `sycl-reduce pack`")
    if size() > MAX_PACK_BYTES:
        raise KernelError(f"the kernel pack has {size()} bytes, over {MAX_PACK_BYTES}")
    sample = random.Random(store.source_hash()).sample(KERNELS, min(sample_size, len(KERNELS)))
    built = _compile(sample)
    for key in sample:
        for suffix in key.formats:
            if built[name := store.file_name(key, suffix)] != store.binary(key, suffix):
                raise KernelError(f"{name} differs from its sources: run `sycl-reduce pack`")
