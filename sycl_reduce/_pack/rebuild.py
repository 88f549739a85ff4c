"""Writing the kernel pack, and checking it against its sources."""

import json
import lzma
import os
import random
import zlib
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from .._errors import KernelError
from .._kernels.catalog import KernelKey, ReducerSpec
from . import renaming, sources, store, toolchain

MAX_PACK_BYTES = 10_000_000
# A compiler process slows down as it fills with Numba's registrations.
KERNELS_PER_PROCESS = 15

Kernels = Sequence[tuple[ReducerSpec, str]]


def _compile(kernels: Kernels) -> dict[str, bytes]:
    cores = os.cpu_count() or 1
    count = min(len(kernels), max(cores, -(-len(kernels) // KERNELS_PER_PROCESS)))
    with (
        tqdm(total=len(kernels), unit="kernel", disable=None) as bar,
        ThreadPoolExecutor(cores) as pool,
    ):
        shares = pool.map(lambda i: toolchain.run(kernels[i::count], bar.update), range(count))
        return {name: binary for share in shares for name, binary in share.items()}


def _files(kernels: Kernels) -> list[tuple[str, ReducerSpec, str, str]]:
    return [
        (f"{spec.name}.{traversal}.{suffix}", spec, traversal, suffix)
        for spec, traversal in kernels
        for suffix in KernelKey(spec.name, traversal).formats
    ]


def size() -> int:
    return sum(path.stat().st_size for path in store.PACK.iterdir())


def _write_manifest(manifest: dict) -> None:
    (store.PACK / store.MANIFEST).write_text(json.dumps(manifest) + "\n")


def rebuild() -> None:
    hashes = {"text": sources.text_hash(), "syntax": sources.syntax_hash()}
    if (old := store.manifest()) and old["text"] != hashes["text"]:
        # Only comments changed. The new hash spares every process the slower comparison.
        _write_manifest(old | hashes)
        return
    toolchain.install()
    # An archive is read only as far as the kernel that is wanted, so float32 goes first.
    kernels = sorted(store.kernels(), key=lambda k: (k[0].element != "f4", "running" in k[1]))
    catalog, built = list(store.catalog().values()), _compile(kernels)
    archives: dict[str, bytearray] = defaultdict(bytearray)
    files = {}
    for name, spec, _, suffix in _files(kernels):
        archive = archives[store.archive_of(spec, suffix)]
        start = len(archive)
        archive += renaming.encoded(built[name], suffix)
        files[name] = start, len(archive), zlib.crc32(built[name])
    for path in store.PACK.glob("*.xz"):
        path.unlink()
    for name, archive in archives.items():
        (store.PACK / name).write_bytes(lzma.compress(archive))
    _write_manifest(hashes | {"catalog": catalog, "files": files})


def check(sample_size: int) -> None:
    """Raise unless the pack is current and small, and a rebuilt sample has the same bytes."""
    if not store.manifest():
        raise KernelError("the kernel pack is stale: run `sycl-reduce pack`")
    if size() > MAX_PACK_BYTES:
        raise KernelError(f"the kernel pack has {size()} bytes, over {MAX_PACK_BYTES}")
    toolchain.install()
    kernels = store.kernels()
    sample = random.Random(sources.syntax_hash()).sample(kernels, min(sample_size, len(kernels)))
    built = _compile(sample)
    for name, spec, traversal, suffix in _files(sample):
        if built[name] != store.binary(spec, traversal, suffix):
            raise KernelError(f"{name} differs from its sources: run `sycl-reduce pack`")
